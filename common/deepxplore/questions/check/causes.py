"""Tests a cause: how much of the outputs' error goes if a layer's own error is undone?"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array, flat
from ...core.text import some_of
from .errors import LayerErrors
from .layers import Dissection, Fault, shares
from .matching import Match

_MOST = 0.5
_MOST_TESTED_FAULTS, _MOST_RANKED, _LISTED = 12, 64, 8


@dataclass(frozen=True)
class Share:
    """A layer, the copy's `node` for it, and its part in what rounding does to the outputs."""

    layer: str
    node: str
    share: float


@dataclass(frozen=True)
class Rounding:
    """`removed` is the share of the error that goes with the first of `layers` left unrounded."""

    layers: list[Share]
    removed: float

    @property
    def layer(self) -> str | None:
        return self.layers[0].layer if self.removed > _MOST else None

    @property
    def cause(self) -> str:
        first = self.layers[0]
        if self.layer:
            return (
                f"Most of it arises at {first.layer}, the copy's node {first.node}: without "
                f"rounding there, {self.removed:.0%} of the outputs' error goes."
            )
        nodes = Counter[str]()
        for one in self.layers:
            nodes[one.node] += round(100 * one.share)
        listed = ", ".join(f"{node} ({share}%)" for node, share in nodes.most_common(3))
        return f"No one layer causes most of it. These nodes of the copy cost most: {listed}."


def _joined(tensors: Mapping[str, Array], names: Sequence[str]) -> Array:
    values = np.concatenate([flat(tensors[name]) for name in names], axis=1, dtype=np.float64)
    return np.nan_to_num(values, posinf=0, neginf=0)


def _removed(error: Array, left: Array) -> float:
    return max(0.0, 1 - float(np.linalg.norm(left) / max(float(np.linalg.norm(error)), 1e-60)))


class _Replay:
    """Runs the source with some of its tensors replaced by the copy's."""

    def __init__(self, dissection: Dissection, inputs: Array) -> None:
        self.meter, self.matches = dissection.meter, dissection.matches
        self.source, self.copy = dissection.batches(inputs[: dissection.rows_at_once])
        self.ends = dissection.ends or self.matches[-1:]
        self.copied = self.meter.copy.counted_run(self.copy, {match.copy for match in self.matches})
        self.expected = self.up_to(0)

    def outputs(self, matches: Sequence[Match], values: Mapping[str, Array]) -> Array:
        names = [end.source for end in self.ends]
        tensors = self.meter.forced_run(self.source, matches, values, names)
        forced = {m.source: m.in_source_layout(values[m.copy]) for m in matches if m in self.ends}
        return _joined(tensors | forced, names)

    def up_to(self, count: int) -> Array:
        return self.outputs(self.matches[:count], self.copied)

    def for_copy(self, values: Mapping[str, Array], chosen: Sequence[Match]) -> dict[str, Array]:
        shapes = {match: self.copied[match.copy].shape for match in chosen}
        return {m.copy: m.in_copy_layout(values[m.source], shapes[m]) for m in chosen}

    def removed_by_undoing(self, at: int) -> float:
        """The copy itself runs on, from what the source makes of that layer's input."""
        match, expected = self.matches[at], self.expected
        exact = self.meter.forced_run(self.source, self.matches, self.copied, [match.source])
        forced = self.for_copy(exact, [match])
        undone = (
            self.meter.copy.counted_run(self.copy, [end.copy for end in self.ends], forced) | forced
        )
        return _removed(*(self.outputs(self.ends, x) - expected for x in (self.copied, undone)))


def blame(dissection: Dissection, faults: Sequence[Fault], inputs: Array) -> Fault:
    """The fault whose undoing removes most of the error that rounding does not explain.

    The first is undone in the copy, since the later ones may only follow from it. Otherwise a
    layer's effect is how the outputs move when the copy computes that layer too, and the source
    the rest. The effects of all layers add up to the whole error.
    """
    first, tested = faults[0], faults[:_MOST_TESTED_FAULTS]
    replay = _Replay(dissection, inputs[first.rows or [0]])
    with suppress(Exception):  # Not every runtime runs on from a replaced tensor.
        if len(faults) > 1 and (removed := replay.removed_by_undoing(first.at)) > _MOST:
            text = f"Undoing it removes {removed:.0%} of the outputs' error"
            return replace(first, cause=f"{first.cause}. {text}")
    points = {len(replay.matches)} | {fault.at + step for fault in tested for step in (0, 1)}
    outputs = {0: replay.expected} | {count: replay.up_to(count) for count in points - {0}}
    effects = [outputs[fault.at + 1] - outputs[fault.at] for fault in tested]
    whole = outputs[len(replay.matches)] - outputs[0]
    unexplained = np.sum(effects, axis=0) if len(tested) == len(faults) else whole
    for fault, effect in zip(tested[: 1 if first.gross else None], effects, strict=False):
        of_whole, of_faults = (_removed(error, error - effect) for error in (whole, unexplained))
        if of_whole > _MOST:
            text = f"Undoing it removes {of_whole:.0%} of the outputs' error"
        elif of_faults > _MOST:
            text = (
                f"Undoing it removes {of_faults:.0%} of the outputs' error that rounding does not "
                f"explain, and {of_whole:.0%} of all"
            )
        elif not np.any(effects) and fault is first:
            text = "Those inputs' outputs do not show it, but undoing it removes the layer's error"
        else:
            continue
        return replace(fault, cause=f"{fault.cause}. {text}")
    names = some_of([*dict.fromkeys(fault.layer for fault in faults)], 4)
    cause = f"{first.cause}. Several layers depart ({names}), and none is shown to cause most of it"
    return replace(first, layer=None, cause=cause)


def rank_rounding(dissection: Dissection, errors: LayerErrors, inputs: Array) -> Rounding:
    """Each layer of the copy gets the source's inputs, and the source carries its result on."""
    replay, meter, matches = _Replay(dissection, inputs), dissection.meter, dissection.matches
    clean = meter.source.counted_run(replay.source, {match.source for match in matches})

    inner = [match for match in matches if match not in replay.ends]
    alone = meter.copy.counted_run(replay.copy, [*replay.copied], replay.for_copy(clean, inner))
    expected, powers = replay.expected, np.zeros(len(matches))
    for at in np.argsort(-shares(errors))[:_MOST_RANKED]:
        powers[at] = np.square(replay.outputs([matches[at]], alone) - expected).sum()
    order = np.argsort(-powers)[:_LISTED]
    layers = [
        Share(
            dissection.name(at, errors),
            meter.copy.layer_of(matches[at].copy),
            float(powers[at] / max(powers.sum(), 1e-60)),
        )
        for at in order
    ]
    return Rounding(layers, replay.removed_by_undoing(order[0]))
