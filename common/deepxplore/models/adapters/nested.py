"""Tensors inside dicts, lists and tuples, such as a batch of several inputs."""

from collections.abc import Callable
from typing import Any


def leaves(nested: Any) -> list[Any]:
    if isinstance(nested, dict):
        nested = [*nested.values()]
    if isinstance(nested, list | tuple):
        return [leaf for item in nested for leaf in leaves(item)]
    return [nested]


def mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, dict):
        return {key: mapped(function, item) for key, item in nested.items()}
    if type(nested) in (list, tuple):
        return type(nested)(mapped(function, item) for item in nested)
    return function(nested)


def row_count(batch: Any) -> int:
    return len(leaves(batch)[0])
