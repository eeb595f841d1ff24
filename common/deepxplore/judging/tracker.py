"""Coverage of every model during a run: of the seeds alone, and with the findings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..criteria import Coverage, Criterion, Profiled
from ..models.base import Model

Guidance = dict[int, tuple[Array, Array]]
"""By model index: the cells that findings cover, packed into bits, and the abandoned neurons."""


def start_criterion(criterion: Criterion, model: Model) -> Criterion:
    if isinstance(criterion, Profiled):
        criterion.profile.check(model.name, model.fingerprint(), model.spec.preprocess or "none")
    return criterion.for_model(model).start(model.neurons.layers(criterion.granularity))


class Tracker:
    """The criteria of a run, started for its models.

    Attributes:
        seeds, findings: A criterion for each model with visible neurons, by the model's index.
            As in the paper, only the findings' coverage guides and stops a search.
        abandoned: For each such model, the neurons that the search gave up on.
        unreachable: Where a method has proved it, the cells that no allowed input covers.
    """

    def __init__(self, models: Sequence[Model], criteria: Sequence[Criterion | None]) -> None:
        self.seeds: dict[int, Criterion] = {}
        self.findings: dict[int, Criterion] = {}
        self.abandoned: dict[int, Array] = {}
        self.unreachable: dict[int, Array] = {}
        for index, (model, criterion) in enumerate(zip(models, criteria, strict=True)):
            if criterion is not None and (layers := model.neurons.layers(criterion.granularity)):
                self.seeds[index] = start_criterion(criterion, model)
                self.findings[index] = self.seeds[index].start(layers)
                self.abandoned[index] = np.zeros(sum(layers.values()), bool)

    def measure(self, models: Sequence[Model], inputs: Array) -> tuple[Array, dict[int, Array]]:
        """Each input's scores as it would get them alone, and the tracked models' neurons."""
        scores, values = [], {}
        for index, model in enumerate(models):
            criterion = self.findings.get(index)
            if criterion is not None:
                alone, values[index] = model.neurons.measure(
                    inputs, criterion.granularity, criterion.wants_scaled
                )
            if criterion is None or not model.batching.independent:
                alone = model.scores(inputs, alone=True)
            scores.append(alone)
        return np.stack(scores), values

    def scores(self, index: int, model: Model, inputs: Array) -> Array:
        """One model's, from the pass that `measure` would make, so that it is made only once."""
        if model.batching.memory.on and model.batching.independent and index in self.findings:
            criterion = self.findings[index]
            return model.neurons.measure(inputs, criterion.granularity, criterion.wants_scaled)[0]
        return model.scores(inputs, alone=True)

    def add_seeds(self, values: dict[int, Array]) -> None:
        for index, neurons in values.items():
            self.seeds[index].update(neurons)

    def add_findings(self, values: dict[int, Array], rows: Array | slice = slice(None)) -> None:
        for index, neurons in values.items():
            self.findings[index].update(neurons[rows])

    def guidance(self) -> Guidance:
        return {
            index: (np.packbits(criterion.covered), self.abandoned[index])
            for index, criterion in self.findings.items()
        }

    def follow(self, guidance: Guidance) -> None:
        """Stop aiming at what other workers have covered or given up on."""
        for index, (bits, abandoned) in guidance.items():
            covered = self.findings[index].covered
            covered |= np.unpackbits(bits, count=covered.size).view(bool).reshape(covered.shape)
            self.abandoned[index] |= abandoned

    def reached(self, goal: float) -> bool:
        """Whether the findings cover every tracked model to this fraction."""
        return all(criterion.covered.mean() >= goal for criterion in self.findings.values())

    def _proved(self, index: int) -> Coverage:
        """As if the unreachable cells were the covered ones."""
        proved = self.findings[index].start(self.findings[index].layers)
        proved.covered[:] = self.unreachable[index].reshape(proved.covered.shape)
        return proved.result()

    def unreachable_neurons(self, models: Sequence[Model]) -> dict[str, Any]:
        """By model and layer: those of which no cell can be covered."""
        listed = {}
        for index, cells in self.unreachable.items():
            criterion = self.findings[index]
            proved = np.asarray(cells.reshape(criterion.covered.shape).all(axis=1))
            listed[models[index].name] = {
                path: np.flatnonzero(proved[span]).tolist() for path, span in criterion.spans()
            }
        return listed

    def report(self, models: Sequence[Model]) -> tuple[Any, dict[str, Any]]:
        """The `coverage` object of run.json, and the neurons left uncovered."""
        entries, uncovered, definition = [], {}, None
        for index, criterion in self.findings.items():
            model, seeds, findings = models[index], self.seeds[index].result(), criterion.result()
            result = seeds.merge(findings)
            definition = result.definition
            entries.append(
                {
                    "model": model.name,
                    "criterion": result.criterion,
                    "seeds": _counts(seeds),
                    "findings": _counts(findings),
                    "with_findings": _counts(result),
                    "abandoned_targets": int(self.abandoned[index].sum()),
                    "skipped_layers": model.neurons.skipped(criterion.granularity),
                }
            )
            if index in self.unreachable:
                entries[-1]["unreachable"] = _counts(self._proved(index))
            uncovered[model.name] = result.uncovered
        return {"definition": definition, "models": entries}, uncovered


def _counts(result: Coverage) -> dict[str, Any]:
    return {"covered": result.covered, "total": result.total, "layers": result.layers}
