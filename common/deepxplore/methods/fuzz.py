"""Coverage-guided fuzzing after TensorFuzz (Odena et al., ICML 2019)."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.arrays import Array, Generator, spans
from ..core.errors import InputError, check_number
from ..criteria import Criterion
from ..judging.batch import Batch, Rows
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.base import Model
from ..oracles import NonFinite, Oracle
from .base import Method, Stepper

_RECENT = 3
_CORPUS_BYTES = 2**18


@dataclass(frozen=True)
class Fuzz(Method):
    """Mutates a corpus for each seed, and adds inputs whose activations are new. No gradients.

    Attributes:
        novelty: The Euclidean distance from its nearest neighbour that a new activation vector
            needs. By default a quarter of how far the first mutations typically move it.
        layer: The layer of the first model whose neurons make the vector. By default its logits.
    """

    novelty: float | None = None
    layer: str | None = None
    iterations: int = field(default=500, kw_only=True)
    name = "fuzz"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.novelty is not None:
            check_number("novelty", self.novelty)

    def default_oracle(self, count: int) -> Oracle | None:
        return NonFinite() if count == 1 else None

    def check(self, models: Sequence[Model], criteria: Sequence[Criterion | None]) -> None:
        if self.layer not in (None, *models[0].neurons.layers()):
            raise InputError(
                f"Model {models[0].name} has no measured layer {self.layer!r}. "
                "`deepxplore coverage` lists its layers."
            )

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        return _Fuzzer(self, gate, tracker, rng)


class Corpus:
    """Remembers every vector, but only the newest inputs, which are the likeliest to be drawn."""

    def __init__(self, seed: Array, vector: Array) -> None:
        from scipy.spatial import KDTree

        self._inputs = deque([seed.copy()], maxlen=max(2 * _RECENT, _CORPUS_BYTES // seed.nbytes))
        self._neighbours = KDTree(vector[None])

    def draw(self, rng: Generator) -> Array:
        """Three times in four, one of the few newest; else any."""
        reach = min(_RECENT, len(self._inputs)) if rng.random() < 0.75 else len(self._inputs)
        return self._inputs[-1 - int(rng.integers(reach))]

    def offer(self, values: Array, vector: Array, novelty: float) -> bool:
        new = bool(self._neighbours.query(vector)[0] > novelty)
        if new:
            self._inputs.append(values.copy())
            self._neighbours = type(self._neighbours)(np.vstack([self._neighbours.data, vector]))
        return new


@dataclass
class _Corpora(Rows):
    corpus: Array
    seed_vector: Array


class _Fuzzer(Stepper[_Corpora]):
    moves_first = True

    def __init__(self, method: Fuzz, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self._novelty, self._layer = method.novelty, method.layer
        self._spans = spans(self.models[0].neurons.layers())

    def _vectors(self, inputs: Array, scores: Array) -> Array:
        if self._layer is None:
            return scores[0]
        return self.models[0].neurons.measure(inputs)[1][:, self._spans[self._layer]]

    def admit(self, batch: Batch[_Corpora]) -> None:
        vectors = np.nan_to_num(self._vectors(batch.seeds, batch.seed_scores))
        batch.state = _Corpora(np.array(list(map(Corpus, batch.seeds, vectors)), object), vectors)

    def step(self, batch: Batch[_Corpora]) -> Array:
        corpora, constraint = batch.state.corpus, self.constraint
        parents = np.stack([corpus.draw(self.rng) for corpus in corpora])
        mutated = constraint.mutate(batch.seeds, parents, self.rng)
        batch.inputs = constraint.finish(batch.seeds, mutated)
        scores, verdicts = self.look(batch)
        vectors = self._vectors(batch.inputs, scores)
        usable = np.isfinite(vectors).all(axis=1) & ~self.gate.washed_out(batch.seeds, batch.inputs)
        if self._novelty is None:
            moved = np.linalg.norm((vectors - batch.state.seed_vector)[usable], axis=1)
            self._novelty = float(np.median(moved[moved > 0]) / 4) if moved.any() else None
        for row in np.flatnonzero(usable).tolist():
            corpora[row].offer(batch.inputs[row], vectors[row], self._novelty or 0)
        return verdicts
