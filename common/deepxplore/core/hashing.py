"""Hashes that another process arrives at too, unlike a pickle's, which holds addresses and paths.

They may miss a change, but must not show one where there is none. So state that changes with each
call is left out, and an object of a library that shows no weights counts only by its type.
"""

import hashlib
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from .user_code import fixed_attributes, fixed_variables, is_library, members

_NOT_FITTED_STATE = ("_sklearn_version", "cv_results_", "refit_time_")


def stable_hash(value: Any) -> str:
    """Of a function or an estimator. Earlier releases' hashes lack the prefix."""
    return f"fn:{data_hash(value)}"


def data_hash(value: Any) -> str:
    """Run folders store it, so it must stay the same for numbers, texts and their collections."""
    return _digest(value, {}).hex()


def _digest(value: Any, seen: dict[int, tuple[Any, bytes]]) -> bytes:
    if isinstance(value, str) and PurePath(value).is_absolute():
        value = PurePath(value).name  # The project may move.
    if isinstance(value, int | float | complex | str | bytes | range | slice | None):
        return hashlib.sha256(repr(value).encode()).digest()
    if id(value) not in seen:
        seen[id(value)] = value, b"cycle"  # Holding the value keeps its id from being used again.
        digest = hashlib.sha256(type(value).__name__.encode())
        with suppress(Exception):  # Users' objects may raise on any access.
            if isinstance(value, np.ndarray) and value.dtype.kind not in "OV":
                digest.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
            else:
                parts = [_digest(part, seen) for part in _parts(value)]
                unordered = isinstance(value, set | frozenset)
                digest.update(b"".join(sorted(parts) if unordered else parts))
        seen[id(value)] = value, digest.digest()
    return seen[id(value)][1]


def _parts(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, dict):
        return sorted(value.items(), key=lambda item: repr(item[0]).partition(" at 0x")[0])
    if isinstance(value, np.ndarray):  # The bytes of objects, and of records' padding, are random.
        return [value.tolist()]
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, FunctionType) and not is_library(value.__globals__.get("__name__", "")):
        return value.__code__, fixed_variables(value)
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if hasattr(kind, "__array__"):
        return [np.asarray(value)]
    for weights in ("fingerprint", "state_dict", "get_weights"):
        if hasattr(kind, weights):
            return members(kind, FunctionType), getattr(value, weights)()
    if hasattr(kind, "get_params") or kind.__module__.startswith("sklearn."):
        return [{k: v for k, v in value.__getstate__().items() if k not in _NOT_FITTED_STATE}]
    if isinstance(value, SimpleNamespace) or not is_library(kind.__module__):
        return members(kind, FunctionType), fixed_attributes(value)
    return [getattr(value, "__wrapped__", None) or getattr(value, "__name__", None)]
