"""Defaults that TensorFlow reads once, when it is imported. The user's own settings win."""

import os
import platform


def set_defaults() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow leaves oneDNN off without AVX-512, yet it triples convolution speed on AVX2.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def offline() -> bool:
    return os.environ.get("DEEPXPLORE_OFFLINE", "").lower() not in ("", "0", "false", "no")
