"""The oracle for models with several outputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.parts import HOLDS_PARTS
from .base import Answers, Head, Oracle
from .directions import Directions


class _Output(NamedTuple):
    """Where an output lies among the others, and what its oracle's answers look like."""

    name: str
    score_shape: Sequence[int]
    answer_shape: Sequence[int]
    answers_are_whole: bool


def _spans(shapes: Sequence[Sequence[int]]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(map(math.prod, shapes), initial=0))]


@dataclass(frozen=True)
class PerOutput(Oracle):
    """Models disagree when the oracle of any one output says so.

    A model's answer is the answers of these oracles side by side, and `split` takes it apart.

    Attributes:
        oracles: By output name. A run gives the outputs that are left out their default.
        layout: The outputs in the order of their scores. A run takes it from the models.
    """

    oracles: Mapping[str, Oracle] = field(default_factory=dict, metadata=HOLDS_PARTS)
    layout: Sequence[_Output] = field(default=(), repr=False)
    name = "per-output"
    safety = 1e-3

    def __post_init__(self) -> None:
        for name, oracle in self.oracles.items():
            if not isinstance(oracle, Oracle) or not oracle.needs_finite_scores:
                raise InputError(
                    f"Output {name!r} needs an oracle that compares values, such as "
                    f"dx.Tolerance(2), not {oracle!r}."
                )
        vars(self).update(
            oracles={str(name): oracle for name, oracle in self.oracles.items()},
            layout=[_Output(*output) for output in self.layout],
            decides_at_boundaries=all(o.decides_at_boundaries for o in self.oracles.values()),
        )

    def by_output(self) -> Mapping[str, Oracle]:
        return self.oracles

    def for_outputs(self, heads: Sequence[Head]) -> Self:
        names = [head.name for head in heads]
        if self.oracles.keys() != set(names):
            raise InputError(
                f"There are oracles for the outputs {', '.join(map(repr, self.oracles))}, but the "
                f"models have {', '.join(map(repr, names))}. Use the same names."
            )
        oracles, layout = {}, []
        for head in heads:
            oracles[head.name] = oracle = self.oracles[head.name].for_outputs([head])
            answer = oracle.answers(np.ones((2, 1, math.prod(head.score_shape)), np.float32))
            if answer.dtype.kind not in "fiub":
                raise InputError(f"The oracle of output {head.name!r} must answer in numbers.")
            whole = answer.dtype.kind != "f"
            layout.append(_Output(head.name, head.score_shape, answer.shape[2:], whole))
        return replace(self, oracles=oracles, layout=layout)

    def _each(self, scores: Array) -> list[tuple[Oracle, Array]]:
        """Each output's oracle, and its columns of the scores."""
        spans = zip(self.layout, _spans([out.score_shape for out in self.layout]), strict=True)
        return [(self.oracles[output.name], scores[..., span]) for output, span in spans]

    def _unit(self, oracle: Oracle) -> float:
        """The factor that scales an oracle's margins to this one's `safety`."""
        return self.safety / oracle.safety if oracle.safety else 1

    def _margins(self, scores: Array) -> Array:
        return np.stack([self._unit(o) * o.margin(part) for o, part in self._each(scores)])

    def _of_deciding(self, scores: Array, values: Sequence[Array]) -> Array:
        """Per input, the value of the output with the largest margin."""
        return np.stack(values)[self._margins(scores).argmax(axis=0), np.arange(scores.shape[1])]

    def margin(self, scores: Array) -> Array:
        return self._margins(scores).max(axis=0)

    def facts(self, scores: Array) -> dict[str, Array]:
        names = np.empty(scores.shape[1], object)
        for row, differs in enumerate(self._margins(scores).T > 0):
            names[row] = [self.layout[at].name for at in np.flatnonzero(differs).tolist()]
        return {"differing_outputs": names}

    def gap(self, scores: Array) -> Array:
        return self._of_deciding(scores, [o.gap(part) for o, part in self._each(scores)])

    def near_tie(self, scores: Array) -> Array:
        ties = np.stack([o.near_tie(part) for o, part in self._each(scores)])
        return np.asarray((ties | (self._margins(scores) <= 0)).all(axis=0))

    def differs_by_a_tie(self, scores: Array) -> Array:
        return np.any([o.differs_by_a_tie(part) for o, part in self._each(scores)], axis=0)

    def dissenter(self, scores: Array, seed_scores: Array) -> Array:
        pairs = zip(self._each(scores), self._each(seed_scores), strict=True)
        return self._of_deciding(scores, [o.dissenter(now, seed) for (o, now), (_, seed) in pairs])

    def support(self, seed_scores: Array) -> Array:
        # The outputs may have different links, so the weights apply to the raw scores.
        each = [self._unit(o) * o.score_support(part) for o, part in self._each(seed_scores)]
        return np.concatenate(each, axis=1, dtype=np.float32)

    def directions(self, scores: Array) -> Directions:
        """Those of every output, one after the other."""
        each = [(self._unit(o), o.directions(part)) for o, part in self._each(scores)]
        spans = _spans([ways.shortfall.shape[1:] for _, ways in each])

        def weights(choice: Array) -> Array:
            result = np.zeros(scores.swapaxes(0, 1).shape, np.float32)
            for (unit, ways), span, (_, part) in zip(each, spans, self._each(result), strict=True):
                if (chosen := (span.start <= choice) & (choice < span.stop)).any():
                    index = np.where(chosen, choice - span.start, 0)
                    part[chosen] = unit * ways.weights(index)[chosen]
            return result

        shortfall = np.concatenate([unit * ways.shortfall for unit, ways in each], axis=1)
        return Directions(shortfall, np.concatenate([ways.models for _, ways in each], 1), weights)

    def answers(self, scores: Array) -> Array:
        each = [oracle.answers(part) for oracle, part in self._each(scores)]
        rows = [part.reshape(*part.shape[:2], math.prod(part.shape[2:])) for part in each]
        return np.concatenate(rows, axis=2, dtype=np.promote_types(scores.dtype, np.float32))

    def split(self, answers: Sequence[Any], class_names: Sequence[str] = ()) -> dict[str, Answers]:
        """The class names go to the outputs that have as many classes."""
        rows, parts = np.asarray(answers, np.float64), {}
        spans = _spans([output.answer_shape for output in self.layout])
        for output, span in zip(self.layout, spans, strict=True):
            values = rows[:, span].reshape(len(rows), *output.answer_shape)
            values = values.astype(int) if output.answers_are_whole else values
            names = class_names if len(class_names) == output.score_shape[-1] else ()
            parts[output.name] = Answers(self.oracles[output.name], values.tolist(), names)
        return parts

    def confirms(self, scores: Array, listed: Sequence[Any]) -> bool:
        if np.shape(listed) != self.answers(scores)[:, 0].shape:
            return False
        pairs = zip(self._each(scores), self.split(listed).values(), strict=True)
        return all(oracle.confirms(part, told.answers) for (oracle, part), told in pairs)

    def answer_text(self, answer: Any, class_names: Sequence[str]) -> str:
        parts = self.split([answer], class_names)
        return "; ".join(f"{name}: {part.texts[0]}" for name, part in parts.items())
