"""Matches the shape of an input to the shape that a model declares."""

import math
from collections.abc import Callable, Sequence
from typing import Any

Shape = tuple[int | None, ...]
"""The sides of one input. None is a side that a model leaves open."""


def _fits(shape: Sequence[int], expected: Sequence[int | None]) -> bool:
    return len(shape) == len(expected) and all(
        wanted in (None, side) for side, wanted in zip(shape, expected, strict=True)
    )


def has_channels_first(shape: Shape) -> bool:
    return len(shape) == 3 and shape[0] in (1, 3) and shape[2] not in (1, 3, 4)


def layout(shape: tuple[int, ...], expected: Shape | None) -> Callable[[Any, Any], Any] | None:
    """How to arrange inputs of `shape` for a model, or None if they cannot fit.

    The result takes an array library and a batch. It only makes unambiguous changes: a channel
    axis of one added, dropped or flattened, or the channels moved first.
    """
    if expected is None:
        return lambda ops, batch: batch
    can_turn = len(shape) == 3 and _fits((shape[2], *shape[:2]), expected)
    # A colour picture of height 3 also fits a model with open sides that takes channels first.
    if _fits(shape, expected) and not (can_turn and has_channels_first(expected)):
        return lambda ops, batch: batch
    if can_turn:
        return lambda ops, batch: ops.transpose(batch, (0, 3, 1, 2))
    plain = shape[:2] if len(shape) == 3 and shape[2] == 1 else shape
    options = [plain, (*plain, 1), (1, *plain), *[()] * (plain == (1,))]
    if len(plain) == 2:
        options.append((plain[0] * plain[1],))
    for option in options:
        if _fits(option, expected):
            return lambda ops, batch: ops.reshape(batch, (-1, *option))
    return None


def image_shape(expected: Shape | None) -> Shape:
    """Height, width and channels, as far as a model's input shape tells them."""
    if expected and len(expected) == 3:
        return (*expected[1:], expected[0]) if has_channels_first(expected) else expected
    if expected and len(expected) == 2:
        return (*expected, 1)
    width = expected[0] if expected and len(expected) == 1 else None
    side = math.isqrt(width or 0)
    return (side, side, 1) if side**2 == width else (None, None, None)
