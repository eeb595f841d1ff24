"""The process's environment: TensorFlow's switches and logs. The user's own settings win."""

import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def set_defaults() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow leaves oneDNN off without AVX-512, yet it triples convolution speed on AVX2.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


@contextmanager
def native_logs_muted() -> Iterator[None]:
    """Drop what native code writes to stderr before any log level applies."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as sink:  # noqa: PTH123
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


def offline() -> bool:
    return os.environ.get("DEEPXPLORE_OFFLINE", "").lower() not in ("", "0", "false", "no")
