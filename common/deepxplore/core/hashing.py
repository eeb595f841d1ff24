"""Hashes users' functions and objects so that another process arrives at the same hash.

A pickle would not do: it holds addresses, paths and counters. What cannot be hashed stably, such as
another library's session, counts by its type alone.
"""

import dis
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_DEEPEST = 40
_STORES = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")
_GROWING = ("append", "add", "extend", "update", "setdefault")
_BUILDING = ("__init__", "__post_init__", "bind", "fit", "load")


def stable_hash(value: Any) -> str:
    return _hash(value, {}, 0).hex()


def own_settings(thing: Any) -> dict[str, Any]:
    """The attributes of a user's object, without those that it changes as it works."""
    members = _class_members(type(thing))
    changing = {
        changed
        for name, own in members.items()
        if isinstance(own, FunctionType) and name not in _BUILDING
        for changed in _changed_names(own.__code__)
    }
    constants = {name: own for name, own in members.items() if isinstance(own, int | float | str)}
    named = constants | getattr(thing, "__dict__", {})
    return {
        name: named[name] for name in sorted(named) if name not in changing and name[:2] != "__"
    }


def _hash(value: Any, seen: dict[int, tuple[Any, bytes]], depth: int) -> bytes:
    if isinstance(value, str) and PurePath(value).is_absolute():
        value = PurePath(value).name  # The project may move.
    if isinstance(value, int | float | complex | str | bytes | range | slice | None):
        return hashlib.sha256(repr(value).encode()).digest()
    if id(value) not in seen and depth < _DEEPEST:
        seen[id(value)] = value, b"cycle"  # Holding the value keeps its id from being used again.
        digest = hashlib.sha256(type(value).__name__.encode())
        with suppress(Exception):  # Users' objects may raise on any access.
            if isinstance(value, np.ndarray) and value.dtype.kind not in "OV":
                digest.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
            else:
                parts = [_hash(part, seen, depth + 1) for part in _parts(value)]
                digest.update(
                    b"".join(sorted(parts) if isinstance(value, set | frozenset) else parts)
                )
        seen[id(value)] = value, digest.digest()
    return seen[id(value)][1] if id(value) in seen else b""


def _parts(value: Any) -> Iterator[Any]:
    """What makes this value what it is."""
    if isinstance(value, list | tuple | set | frozenset):
        yield from value
    elif isinstance(value, dict):
        yield from sorted(value.items(), key=lambda item: repr(item[0]).partition(" at 0x")[0])
    elif isinstance(value, np.ndarray):  # Records have padding, which holds anything.
        yield from (value[name] for name in value.dtype.names or ())
        yield None if value.dtype.names else value.tolist()
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names)
    elif isinstance(value, FunctionType):
        yield from _function_parts(value)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, type):
        members = _class_members(value).items()
        yield value.__name__, {name: own for name, own in members if isinstance(own, FunctionType)}
    else:
        yield from _object_parts(value)


def _function_parts(function: FunctionType) -> Iterator[Any]:
    code = function.__code__
    if _is_library(function.__globals__.get("__name__", "")):
        yield from (function.__qualname__, getattr(function, "__wrapped__", None))
        return
    yield from (code, function.__defaults__, function.__kwdefaults__)
    changing = set(_changed_names(code))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # An empty cell.
            yield None if name in changing else cell.cell_contents
    loads = (step.argval for step in _instructions(code) if step.opname == "LOAD_GLOBAL")
    yield from (function.__globals__.get(name) for name in loads if name not in changing)


def _object_parts(value: Any) -> Iterator[Any]:
    kind = type(value)
    if isinstance(value, ModuleType):
        yield value.__name__
    elif hasattr(kind, "__array__"):
        yield np.asarray(value)
    elif hasattr(kind, "fingerprint"):
        yield value.fingerprint()
    elif hasattr(kind, "state_dict"):
        yield kind, dict(value.state_dict())
    elif hasattr(kind, "get_weights"):
        yield kind, value.get_weights()
    elif hasattr(kind, "get_params") or kind.__module__.startswith("sklearn."):
        state = value.__getstate__()  # A search for parameters also keeps how long each fit took.
        varying = ("_sklearn_version", "cv_results_", "refit_time_")
        yield kind, {name: own for name, own in state.items() if name not in varying}
    elif isinstance(value, SimpleNamespace) or not _is_library(kind.__module__):
        yield kind, own_settings(value)
    elif isinstance(value, Mapping):
        yield dict(value)
    else:  # A compiled function or a decorator's result.
        yield getattr(value, "__wrapped__", None) or getattr(value, "__name__", None)


def _class_members(kind: type) -> dict[str, Any]:
    classes = (own for own in reversed(kind.__mro__) if not _is_library(own.__module__))
    return {name: member for own in classes for name, member in vars(own).items()}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _changed_names(code: CodeType) -> Iterator[str]:
    """What this code assigns or adds to: counters, logs and caches are no part of a model."""
    steps = [*_instructions(code)]
    for step, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        grows = second.opname in ("LOAD_METHOD", "LOAD_ATTR") and second.argval in _GROWING
        sets_item = second.opname.startswith("LOAD") and (
            third.opname == "STORE_SUBSCR" or (third.opname, third.arg) == ("COPY", 2)  # As in +=.
        )
        if isinstance(step.argval, str) and (step.opname in _STORES or grows or sets_item):
            yield step.argval


@cache
def _is_library(module: str) -> bool:
    if module.partition(".")[0] in ("deepxplore", *sys.stdlib_module_names):
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    folders = (sysconfig.get_path("purelib"), site.getusersitepackages(), *site.getsitepackages())
    return module != "__main__" and file.startswith(folders)
