"""The built-in conditions, with their units and limits."""

import math
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...spaces import Space
from ..parameters import Parameter
from ..windows import check_picture
from . import effects, first_effects
from .transform import Transforming

# In the order in which they are applied, each with the widest limits that a user may set.
_POSSIBLE = (
    Parameter("scale", 0.1, 10, 1, "times", ("smaller", "larger")),
    Parameter("rotation", -180, 180, 0, "degrees", ("clockwise", "anticlockwise")),
    Parameter("shift_x", -1e5, 1e5, 0, "pixels", ("left", "right"), step=1),
    Parameter("shift_y", -1e5, 1e5, 0, "pixels", ("up", "down"), step=1),
    Parameter("rain", 0, 90, 0, "% covered"),
    Parameter("fog", 0, 99, 0, "% opaque"),
    Parameter("blur", 0, 1000, 0, "pixels"),
    Parameter("exposure", -16, 16, 0, "stops", ("darker", "brighter")),
    Parameter("contrast", 0.01, 100, 1, "times"),
    Parameter("noise", 0, 255, 0, "levels"),
    Parameter("jpeg", 1, 100, 100, "quality", step=1),
)


def _condition(parameter: str) -> str:
    return parameter.partition("_")[0]


_CONDITIONS = [*dict.fromkeys(_condition(p.name) for p in _POSSIBLE)]


def _default_limits(height: int, width: int) -> dict[str, Any]:
    """Small pictures get milder noise and JPEG, which would otherwise erase them."""
    side = min(height, width)
    return {
        "scale": 1.25,
        "rotation": 15,
        "shift_x": math.ceil(width / 10),
        "shift_y": math.ceil(height / 10),
        "rain": 12,
        "fog": 60,
        "blur": round(max(1.0, side / 90), 1),
        "exposure": 1.5,
        "contrast": (0.4, 1.6),
        "noise": round(np.interp(side, (32, 224), (16, 24))),
        "jpeg": round(np.interp(side, (32, 224), (30, 15))),
    }


def _range(possible: Parameter, limit: Any) -> list[float]:
    """One number is a limit on both sides: plus and minus, or a factor and its inverse."""
    try:
        ends = np.array(limit, float, ndmin=1).tolist()
        if len(ends) == 1:
            mirrored = 1 / ends[0] if possible.neutral == 1 else -ends[0]
            two_sided = possible.low < possible.neutral < possible.high
            ends = sorted([ends[0], mirrored if two_sided else possible.neutral])
        low, high = ends
        if possible.step:
            low, high = math.ceil(low), math.floor(high)
        if possible.low <= low <= high <= possible.high:
            return [low, high]
    except (TypeError, ValueError, ZeroDivisionError, OverflowError):
        pass
    raise InputError(
        f"The limit of {possible.name} must be a number, or a low and a high one, from "
        f"{possible.low:g} to {possible.high:g} ({possible.unit}), not {limit!r}."
    )


@dataclass(eq=False)
class Camera(Transforming):
    """Exposure, contrast, blur, noise, JPEG, rotation, shift, scale, fog and rain, singly and in
    pairs.

    Attributes:
        limits: By condition, a limit or a pair (low, high), such as `{"blur": 3, "jpeg": 30}`.
        only: The conditions to use. By default all.
        revision: Of the effects. A stored run replays with the one that made it.
    """

    limits: Mapping[str, Any] = field(default_factory=dict)
    only: Collection[str] = ()
    revision: int = field(default=2, repr=False, kw_only=True)
    name = "camera"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.only = [self.only] if isinstance(self.only, str) else [*self.only]
        if unknown := [name for name in self.only if name not in _CONDITIONS]:
            raise InputError(
                f"There is no condition {unknown[0]!r}. Choose from {', '.join(_CONDITIONS)}."
            )
        if not isinstance(self.limits, Mapping):
            raise InputError(f'limits must be like {{"blur": 3}}, not {self.limits!r}.')
        known = {name for p in self._used for name in (p.name, _condition(p.name))}
        if unknown := [name for name in self.limits if name not in known]:
            raise InputError(
                f"The {self.name} constraint has no {unknown[0]!r} to limit. It has "
                f"{', '.join(sorted(known))}."
            )
        given = {
            p: self.limits.get(p.name, self.limits.get(_condition(p.name))) for p in self._used
        }
        self.limits = {p.name: _range(p, limit) for p, limit in given.items() if limit is not None}

    @property
    def _used(self) -> list[Parameter]:
        return [p for p in _POSSIBLE if not self.only or _condition(p.name) in self.only]

    def bind(self, space: Space) -> Self:
        check_picture(self.name, space)
        bound, defaults = super().bind(space), _default_limits(*space.shape[:2])
        bound.limits = {p.name: _range(p, defaults[p.name]) for p in self._used}
        bound.limits.update(self.limits)
        if not bound.transforms().sides:
            raise InputError(
                f"The limits of the {self.name} constraint allow no change. Widen one."
            )
        return bound

    def parameters(self) -> list[Parameter]:
        limits = self.limits
        return [replace(p, low=limits[p.name][0], high=limits[p.name][1]) for p in self._used]

    def geometry(self, size: Sequence[int], amounts: dict[str, float]) -> Array:
        turn = amounts.get("scale", 1) * np.exp(1j * np.radians(amounts.get("rotation", 0)))
        linear = np.array([[turn.real, turn.imag], [-turn.imag, turn.real]])
        centre, shift = np.divide(size[::-1], 2), [amounts.get(f"shift_{x}", 0) for x in "xy"]
        return np.vstack([np.column_stack([linear, centre - linear @ centre + shift]), [0, 0, 1]])

    def transformed(self, seed: Array, amounts: dict[str, float]) -> Array:
        low, span = self.space.low, np.subtract(self.space.high, self.space.low)
        level = np.where(span > 0, span, 255) / 255
        picture = np.atleast_3d((seed - low) / level).astype(np.float32)
        pattern = zlib.crc32(np.rint(picture).astype("<i2").tobytes())
        for name, amount in amounts.items():
            source = (
                first_effects if self.revision == 1 and hasattr(first_effects, name) else effects
            )
            picture = getattr(source, name)(picture, amount, pattern)
            picture = picture.clip(0, 255).astype(np.float32)
        return low + picture.reshape(seed.shape) * level


def _single(condition: str) -> type[Camera]:
    @dataclass(eq=False)
    class Single(Camera):
        only: Collection[str] = field(default=(condition,), repr=False)
        name = condition

    return Single


SINGLE_CONDITIONS = [_single(condition) for condition in _CONDITIONS]
