"""Finds the layers whose own error is more than the copy's precision explains."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.tolerances import FLOAT_ERROR, close
from ...judging.batch import join
from ...models.adapters.inspection import INPUT, Inspector
from .errors import LayerErrors, Meter
from .matching import Match, mutual_matches, named_matches, output_matches

# How many times the rounding error a layer may have: over all seeds, and on any one input.
MOST_EXCESS = 3.0
_MOST_EXCESS_ON_ONE = 8.0
# The share of a layer's output that may lie outside a quantised range: on the seeds, and on
# inputs of other brightness or contrast.
_MOST_CLIPPED = 0.15
_MOST_CLIPPED_WHEN_VARIED = 0.3
_MOST_CLIPPED_INPUT = 0.08
# A range is too wide if rounding takes this share of a layer whose values use little of it.
_MOST_ROUNDING, _LEAST_USED = 0.15, 1 / 16
_GROSS = 0.1
_VALUES_AT_ONCE = 2e7
_MOST_SECOND_LOOKS, _MOST_TWINS = 24, 4


@dataclass(frozen=True)
class Layer:
    """One matched layer on the seeds. Errors are shares of the size of its output."""

    name: str
    error: float
    allowed: float
    clipped: float


@dataclass(frozen=True)
class Fault:
    """`at` is its place among the matches. `rows` are the inputs that show it best, and `dormant`
    says that no seed does. After a `gross` fault, later layers may be matched wrongly.
    """

    at: int
    layer: str | None
    cause: str
    rows: list[int]
    dormant: bool
    gross: bool


def _ratio(top: Array, bottom: Array) -> Array:
    return np.sqrt(top / np.maximum(bottom, 1e-60))


def _excess(errors: LayerErrors) -> Array:
    """Per layer, its error over all inputs as a multiple of what rounding explains."""
    totals = [(field * errors.judged).sum(axis=0) for field in (errors.error, errors.allowed)]
    peaks = (errors.largest_error, errors.largest_allowed)
    return np.maximum(_ratio(*totals), _ratio(*((p**2 * errors.judged).sum(axis=0) for p in peaks)))


def shares(errors: LayerErrors) -> Array:
    """Per layer, the power of its error as a share of its output's."""
    return errors.error.sum(axis=0) / np.maximum(errors.signal.sum(axis=0), 1e-60)


class Dissection:
    """A source and its copy, with their inner tensors matched on a few seeds.

    Args:
        arrange: For each, what makes a batch of raw inputs into what its inspector takes.
        same_kind: False if one gives logits and the other probabilities.
    """

    def __init__(
        self,
        arrange: Sequence[Callable[[Array], Any]],
        inspectors: Sequence[Inspector],
        seeds: Array,
        same_kind: bool,
    ) -> None:
        self._arrange, (self._source, self._copy) = arrange, inspectors
        self._same_kind = same_kind
        self.meter = Meter(self._source, self._copy, np.random.default_rng(0))
        values = sum(
            tensor.size for tensor in self._copy.counted_run(arrange[1](seeds[:1])).values()
        )
        self.rows_at_once = int(np.clip(_VALUES_AT_ONCE / max(values, 1), 1, 8))
        self._twins = _MOST_TWINS if self.rows_at_once == 8 else 1
        if self._copy.precision != "float32":
            self.meter.use_twins(self._twins)
        sample = self.batches(seeds[: self.rows_at_once])
        self.matches = self._match(sample)
        self._first = self._drop_coincidences(sample) if self.matches else None

    @property
    def reaches_the_outputs(self) -> bool:
        """If not, a fault after the last match would go unseen."""
        return bool(self.ends) if self._same_kind else len(self.matches) > 1

    @property
    def last_layer(self) -> str:
        return self._source.layer_of(self._order[-1])

    def batches(self, inputs: Array) -> list[Any]:
        return [arrange(inputs) for arrange in self._arrange]

    def _match(self, sample: Sequence[Any]) -> list[Match]:
        """Each round makes the source follow the copy more closely, and so shows more pairs."""
        theirs, matches = self._copy.counted_run(sample[1]), list[Match]()
        for _ in range(3):
            ours = self.meter.forced_run(sample[0], matches, theirs)
            taken = {match.source for match in matches}, {match.copy for match in matches}
            new = [
                m
                for m in mutual_matches(ours, theirs)
                if m.source not in taken[0] and m.copy not in taken[1]
            ]
            matches += new
            ends = output_matches(ours, theirs, (self._source.outputs, self._copy.outputs))
            pairs = ((end.in_source_layout(theirs[end.copy]), ours[end.source]) for end in ends)
            if not new or (ends and not taken[0] and all(close(*p, FLOAT_ERROR) for p in pairs)):
                break
        if self._copy.precision == "int8" and type(self._copy) is type(self._source):
            matches += named_matches(ours, theirs, matches)
        self._order = list(ours)
        self._copy_shapes = {name: tensor.shape for name, tensor in theirs.items()}
        self.ends = ends if self._same_kind else []
        matches = [
            match for match in matches if match.source not in {end.source for end in self.ends}
        ]
        return sorted(matches + self.ends, key=lambda match: self._order.index(match.source))

    def _drop_coincidences(self, sample: Sequence[Any]) -> LayerErrors:
        """Two tensors can be alike without being meant to be equal, as when a converter moves a
        factor. A real fault shows in later layers once the source no longer follows it.
        """
        errors = self.meter.measure(sample, self.matches)
        if (_excess(errors) > MOST_EXCESS).any() and self._copy.precision == "float32":
            self.meter.use_twins(self._twins)  # Sums that nearly cancel lose more than is usual.
            errors = self.meter.measure(sample, self.matches)
        for _ in range(_MOST_SECOND_LOOKS):
            at = int(np.argmax(suspects := _excess(errors) > MOST_EXCESS))
            if suspects[at] and at and (mended := self._rematch(sample, at - 1)):
                self.matches, errors = mended
                continue
            if not suspects[at] or self.matches[at] in self.ends or at == len(suspects) - 1:
                break
            others = [*self.matches[:at], *self.matches[at + 1 :]]
            without = self.meter.measure(sample, others)
            parts, share = shares(errors), shares(errors)[at]
            misleads = parts[at + 1 :].sum() - shares(without)[at:].sum() > share / 50
            leaves_no_trace = share > 0.04 and not (_excess(without)[at:] > MOST_EXCESS).any()
            if not misleads and not leaves_no_trace:
                break
            self.matches, errors = others, without
        return errors

    def _rematch(self, sample: Sequence[Any], at: int) -> tuple[list[Match], LayerErrors] | None:
        """Rounding can hide a small step, such as adding a bias, so that a layer is matched one
        step early or late. The next layer then seems wrong, and does not with the right match.
        """
        if self._copy.precision == "float32":
            return None
        shapes, match = self._copy_shapes, self.matches[at]
        names, taken = list(shapes), {match.copy for match in self.matches}
        place = names.index(match.copy)
        for name in names[max(place - 1, 0) : place + 2][::-1]:
            if name not in taken and shapes[name] == shapes[match.copy]:
                matches = [*self.matches[:at], match._replace(copy=name), *self.matches[at + 1 :]]
                errors = self.meter.measure(sample, matches)
                if (_excess(errors)[: at + 2] <= MOST_EXCESS).all():
                    return matches, errors
        return None

    def measure(self, inputs: Array, *known: Any) -> LayerErrors:
        """`known` are the errors of the first chunks."""
        starts = range(0, len(inputs), self.rows_at_once)[len(known) :]
        chunks = (self.batches(inputs[at : at + self.rows_at_once]) for at in starts)
        return join([*known, *(self.meter.measure(chunk, self.matches) for chunk in chunks)])

    def measure_seeds(self, seeds: Array) -> LayerErrors:
        """Those on which it was matched. One twin may show little rounding by chance, so a close
        call is measured with several.
        """
        errors = self.measure(seeds, self._first)
        if self._copy.precision == "float32" or not 1 < _excess(errors).max() / MOST_EXCESS < 2:
            return errors
        self.meter.use_twins(_MOST_TWINS)
        looks = [errors, *(self.measure(seeds) for _ in range(_MOST_TWINS - 1))]
        allowed = np.mean([look.allowed for look in looks], axis=0)
        peaks = np.sqrt(np.mean([look.largest_allowed**2 for look in looks], axis=0))
        return replace(errors, allowed=allowed, largest_allowed=peaks)

    def layers(self, errors: LayerErrors) -> list[Layer]:
        signal = errors.signal.sum(axis=0)
        fields = (errors.error, errors.allowed, errors.clipped)
        sizes = np.array([_ratio(power.sum(axis=0), signal) for power in fields]).T.tolist()
        names = (self._source.layer_of(match.source) for match in self.matches)
        return [Layer(name, *numbers) for name, numbers in zip(names, sizes, strict=True)]

    def faults(self, errors: LayerErrors, *, dormant: bool) -> list[Fault]:
        """`dormant` says that these errors are on probes, since the seeds showed no fault."""
        faults = []
        for at, excess in enumerate(_excess(errors)):
            if found := self._fault(errors, at, excess, dormant):
                worst = np.argsort(-found[1], kind="stable")[:3]
                rows = worst[found[1][worst] > 0].tolist()
                gross = bool(shares(errors)[at] > _GROSS)
                faults.append(Fault(at, self.name(at, errors), found[0], rows, dormant, gross))
        return faults

    def _fault(
        self, errors: LayerErrors, at: int, excess: float, dormant: bool
    ) -> tuple[str, Array] | None:
        """What is wrong with a layer, if anything, and how strongly each input shows it."""
        layer = LayerErrors(*(field[:, at] for field in vars(errors).values()))
        grid, precision = self._copy.grids.get(self.matches[at].copy), self._copy.precision
        if layer.overflows.any():
            return f"its values overflow {precision} or become NaN", layer.overflows
        clipped = _ratio(layer.clipped.sum(), layer.signal.sum())
        # A calibrated range does not end at exactly 6 by chance.
        is_relu6 = grid and grid.low == 0 and abs(grid.high - 6) < 1e-4
        if is_relu6 and layer.largest.max() > 6.5 and clipped:
            top = layer.largest.max()
            return f"the copy stops at 6, as ReLU6 does, but values reach {top:.3g}", layer.clipped
        is_input = self._source.layer_of(self.matches[at].source) == INPUT
        most = _MOST_CLIPPED_WHEN_VARIED if dormant else _MOST_CLIPPED
        if grid and clipped > (_MOST_CLIPPED_INPUT if is_input else most):
            held = "inputs" if is_input else "values"
            return (
                f"the copy holds {held} from {grid.low:.3g} to {grid.high:.3g} only, but they "
                f"reach ±{layer.largest.max():.3g}, which cuts off {clipped:.0%} of them. Its "
                "calibration range is too narrow"
                + ("" if is_input else ", or its activation is clipped")
            ), layer.clipped
        # One input's measure of rounding may be low by chance, so the others' count too.
        usual = np.median if precision == "float32" else np.max
        allowed = np.maximum(layer.allowed, usual(layer.allowed))
        peak = np.maximum(layer.largest_allowed, usual(layer.largest_allowed))
        each = layer.judged * np.maximum(
            _ratio(layer.error, allowed), _ratio(layer.largest_error**2, peak**2)
        )
        on_one = each.max() > _MOST_EXCESS_ON_ONE and not (dormant and grid)
        if on_one or (excess > MOST_EXCESS and not dormant):
            worst = int(each.argmax())
            return (
                f"its own error reaches {layer.largest_error[worst]:.3g} on values up to "
                f"{layer.largest[worst]:.3g}, which is {each[worst]:,.0f} times what {precision} "
                "explains"
            ), each
        if not grid or dormant or self.matches[at].copy in self._copy.outputs:
            return None
        little_used = 0 < layer.largest.max() < _LEAST_USED * (grid.high - grid.low)
        if little_used and _ratio(layer.allowed.sum(), layer.signal.sum()) > _MOST_ROUNDING:
            return (
                f"the copy makes room for values from {grid.low:.3g} to {grid.high:.3g}, but they "
                f"reach only ±{layer.largest.max():.3g}, so rounding wipes them out. It was "
                "calibrated on inputs of another scale"
            ), layer.error
        return None

    def name(self, at: int, errors: LayerErrors) -> str:
        """A layer that is wholly wrong matches nothing, and nor do those after it."""
        end = self._order.index(self.matches[at].source)
        start = self._order.index(self.matches[at - 1].source) + 1 if at else 0
        names = list(dict.fromkeys(map(self._source.layer_of, self._order[start : end + 1])))
        lost = len(names) > 3 and shares(errors)[at] > _GROSS
        if not lost and names[-1] != INPUT:
            return names[-1]
        later = map(self._source.layer_of, self._order[start:])
        return next((name for name in later if name != INPUT), INPUT)
