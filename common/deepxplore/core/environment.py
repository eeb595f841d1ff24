"""The process's environment: the frameworks' switches and logs. The user's own settings win."""

import ctypes
import json
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .errors import InputError

KERAS_BACKENDS = ("tensorflow", "torch", "jax")


def set_defaults() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow leaves oneDNN off without AVX-512, yet it triples convolution speed on AVX2.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """glibc maps each large tensor afresh, and its page faults can take a third of a pass."""
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        yield
        return
    libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
    libc.mallopt(mmap_threshold, 2**28)
    libc.mallopt(trim_threshold, 2**30)
    try:
        yield
    finally:  # To where glibc's own adjustment ends.
        libc.mallopt(mmap_threshold, 2**25)
        libc.mallopt(trim_threshold, 2**26)
        libc.malloc_trim(0)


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


class QuietTensorFlow:
    """In `sys.meta_path`, it also mutes the import of TensorFlow by a user's model file."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> Any:
        if name != "tensorflow":
            return None
        others: list[Any] = [finder for finder in sys.meta_path if finder is not QuietTensorFlow]
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and spec.loader:
            spec.loader.exec_module = native_logs_muted()(spec.loader.exec_module)
        return spec


def keras_backends() -> list[str]:
    """The back end that KERAS_BACKEND names, or else the installed ones, keras.json's first."""
    installed = [name for name in KERAS_BACKENDS if find_spec(name)]
    asked = os.environ.get("KERAS_BACKEND")
    if not installed:
        raise InputError("Keras needs TensorFlow, PyTorch or JAX. Install one of them.")
    if asked and asked not in installed:
        raise InputError(
            f"KERAS_BACKEND is {asked}, but DeepXplore can run Keras here only on "
            f"{' or '.join(installed)}. Set it to one of those, or install the back end."
        )
    try:
        folder = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser()
        preferred = json.loads((folder / "keras.json").read_bytes()).get("backend")
    except (OSError, ValueError):  # Keras, too, does without a missing or damaged file.
        preferred = None
    return [asked] if asked else sorted(installed, key=lambda name: name != preferred)


def offline() -> bool:
    return os.environ.get("DEEPXPLORE_OFFLINE", "").lower() not in ("", "0", "false", "no")
