"""The usual suspects: slips around a model, each tried to see if it makes the two agree."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from ...core.arrays import Array, sigmoid, softmax
from ...core.errors import InputError
from ...core.text import percent
from ...core.tolerances import CLEAR_DIFFERENCE, FLOAT_ERROR, close
from ...models.base import Model
from ...models.built import BuiltModel
from ...models.preprocessing import PREPROCESSING, Preprocessing
from ...spaces import Space
from .outputs import raw_outputs

# A suspect must leave at most this share of the error, and no more than int8 rounding would.
_LEFT_OF_ERROR, _LEFT_OF_SIGNAL = 0.3, 0.35
_SCALES = {
    "none": "pixels from 0 to 255",
    "unit": "pixels from 0 to 1",
    "tf": "pixels from -1 to 1",
    "caffe": "BGR pixels less the ImageNet means",
    "torch": "pixels standardised with the ImageNet mean and deviation",
}
Suspect = tuple[str, Array]


def _error(expected: Array, got: Array) -> float:
    """As a share of how the expected outputs vary, which a constant answer cannot match."""
    spread = expected - expected.mean(axis=0 if len(expected) > 2 else None)
    return float(np.linalg.norm(got - expected) / max(float(np.linalg.norm(spread)), 1e-30))


def explain(source: Model, copy: Model, space: Space, seeds: Array, names: list[str]) -> str | None:
    """The slip that best accounts for the difference on these seeds, if any does, and how well."""
    ours, theirs = raw_outputs(source, seeds), raw_outputs(copy, seeds)
    if ours.shape != theirs.shape:
        return None
    tried = [
        (text, _error(a, b), _error(a, c)) for text, a, b, c in _at_the_output(ours, theirs, names)
    ]
    few, before = seeds[:8], _error(ours[:8], theirs[:8])
    if not any(after < min(_LEFT_OF_ERROR * was, _LEFT_OF_SIGNAL) for _, after, was in tried):
        tried += [
            (text, _error(ours[:8], got), before) for text, got in _at_the_input(copy, space, few)
        ]
    fitting = [
        suspect
        for suspect in tried
        if suspect[1] < min(_LEFT_OF_ERROR * suspect[2], _LEFT_OF_SIGNAL)
    ]
    best = min((after for _, after, _ in fitting), default=0)
    # Of those that fit about equally well, the first is the simplest.
    for text, after, was in fitting:
        if after <= 1.2 * best + 1e-5:
            if after < CLEAR_DIFFERENCE:
                return f"{text}. Allowing for that makes the two agree."
            return f"{text}. Allowing for that removes {percent(1 - after / was)} of the error."
    return None


def _at_the_output(
    ours: Array, theirs: Array, names: list[str]
) -> Iterator[tuple[str, Array, Array, Array]]:
    """Each slip in words, the outputs expected under it, the copy's, and those without it."""
    bounded = ours.min() >= 0 and ours.max() <= 1
    for name, function in (("softmax", softmax), ("sigmoid", sigmoid)):
        if bounded:
            yield f"The copy lacks the final {name}", ours, function(theirs), theirs
        added = (
            f"applies the {name} twice" if bounded else f"ends in a {name} that the source lacks"
        )
        yield f"The copy {added}", theirs, function(ours), ours
    if 1 < ours.shape[1] <= 5000:
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        # With few seeds and many classes some order always fits, so other seeds must confirm it.
        fitted, held = (
            (slice(None), slice(None)) if len(ours) < 4 else (slice(0, None, 2), slice(1, None, 2))
        )
        order = linear_sum_assignment(cdist(ours[fitted].T, theirs[fitted].T, "sqeuclidean"))[1]
        if _error(ours[held], theirs[held][:, order]) < _LEFT_OF_ERROR * _error(
            ours[held], theirs[held]
        ) or _near(ours, theirs):
            order = linear_sum_assignment(cdist(ours.T, theirs.T, "sqeuclidean"))[1]
            worst = int(np.abs(ours - theirs).sum(axis=0).argmax())
            label = repr(names[worst]) if worst < len(names) else worst
            example = f"class {label} is its output {order[worst]}"
            yield (
                f"The copy gives its classes in another order: {example}",
                ours,
                theirs[:, order],
                theirs,
            )


def _near(ours: Array, theirs: Array) -> bool:
    """Whether each row holds the same values, to float error, in whatever order."""
    return bool(close(np.sort(theirs), np.sort(ours), FLOAT_ERROR))


def _at_the_input(copy: Model, space: Space, seeds: Array) -> Iterator[Suspect]:
    """Each slip in words, and the copy's outputs once it is allowed for."""
    if not space.is_picture or copy.spec.preprocess == "custom" or len(copy.spec.feeds) > 1:
        return
    steps = Preprocessing(**copy.spec.preprocessing or {})
    colour = space.shape[-1] == 3
    for text, change in _rearrangements(colour, space.shape):
        with suppress(InputError):
            yield f"The copy expects {text}", raw_outputs(copy, np.ascontiguousarray(change(seeds)))
    top = 255 / float(np.max(space.high)) if np.max(space.high) <= 1 else 1.0
    for (name, scaling), swapped in product(PREPROCESSING.items(), (False, True)[: 1 + colour]):
        if colour or not scaling.needs_colour:
            text = _SCALES[name].replace("BGR", "RGB") if swapped and scaling.bgr else _SCALES[name]
            text += ", in BGR order" * (not scaling.bgr) if swapped else f" (--preprocess {name})"
            with suppress(InputError):
                loaded = replace(copy.loaded, preprocess=_rescaled(steps, scaling, top, swapped))
                other = BuiltModel(loaded, copy.spec, space, seeds)
                yield f"The copy expects {text}", raw_outputs(other, seeds)


def _rescaled(
    steps: Preprocessing, scaling: Preprocessing, top: float, swapped: bool
) -> Preprocessing:
    values = {"mean": scaling.mean, "deviation": scaling.deviation, "bgr": scaling.bgr != swapped}
    return replace(steps, divisor=scaling.divisor / top, **values)  # type: ignore[arg-type]


def _rearrangements(
    colour: bool, shape: tuple[int, ...]
) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    if colour:
        yield "the other order of colours: BGR for RGB", lambda x: x[..., ::-1]
        yield (
            "its input laid out with the channels first",
            lambda x: np.moveaxis(x, 3, 1).reshape(x.shape),
        )
        yield (
            "its input laid out with the channels last",
            lambda x: np.moveaxis(x.reshape(len(x), 3, *shape[:2]), 1, 3),
        )
    if shape[0] == shape[1]:
        yield "another layout, with height and width swapped", lambda x: x.swapaxes(1, 2)
