"""Checks a run's findings again, from its files alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..constraints import CONSTRAINTS, Constraint
from ..core.arrays import Array
from ..core.devices import check_device
from ..core.errors import InputError, reading
from ..core.parts import rebuild
from ..judging.batch import FOUND, Batch
from ..judging.gate import Gate, plain
from ..models.base import Model
from ..models.comparison import prepare_models
from ..models.loading import load_model, load_models, names_code, place_models
from ..models.preprocessing import PREPROCESSING, Preprocessing
from ..oracles import Oracle
from ..runs import layout
from ..runs.records import ModelRecord
from ..runs.run import Finding, Run
from ..search.problem import choose_batch_size
from .dataset import load_dataset
from .oracles import compared_heads, recorded_oracle


@dataclass(frozen=True)
class Replay:
    """What a replay found.

    Attributes:
        confirmed: The ids of findings that are valid inputs on which the models disagree.
        agreed: The ids of valid findings on which the models now agree.
        problems: What else is wrong, by id: a missing file, a broken constraint, other answers.
    """

    confirmed: list[int]
    agreed: list[int]
    problems: dict[int, str]
    notes: list[str]

    @property
    def total(self) -> int:
        return len(self.confirmed) + len(self.agreed) + len(self.problems)

    @property
    def ok(self) -> bool:
        """Whether every finding was confirmed."""
        return not self.agreed and not self.problems


class _RangeOnly(Constraint):
    """Stands in for a user's own constraint, whose code a run folder does not hold."""

    def project(self, seeds: Array, inputs: Array) -> Array:
        return inputs


def recorded_models(run: Run, *, allow_code: bool = False) -> list[Model]:
    """The run's own models, loaded again. Raises if one has changed since."""
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        records = run.record.models
        if dataset := run.record.dataset:
            models = load_dataset(dataset.name).models(dataset.weights, dataset.models)
            models = [model for model in models if model.name in run.model_names]
        else:
            models = [_reload(run, record, allow_code) for record in records]
        for model, record in zip(models, records, strict=True):
            if model.fingerprint() != record.hash:
                raise InputError(
                    f"Model {record.name} has changed since the run in {run.folder}. Restore "
                    "it, or test the new one with `deepxplore replay RUN --models ...`."
                )
    return models


def _reload(run: Run, record: ModelRecord, allow_code: bool) -> Model:
    if record.path is None or record.preprocess == "custom":
        raise InputError(
            f"Model {record.name} of {run.folder} was set up in Python, so the folder cannot "
            "load it. Call dx.replay(run, models), or pass --models FILE... --expect disagree."
        )
    if not allow_code and names_code(record.path):
        raise InputError(
            f"Model {record.name} of {run.folder} is built by the Python code "
            f"{record.path}. If you trust it, pass --allow-code."
        )
    return load_model(
        record.path,
        name=record.name,
        preprocess=_recorded_preprocessing(record),
        output=record.output,
        allow_code=allow_code,
    )


def _recorded_preprocessing(record: ModelRecord) -> Any:
    """None leaves it to a publisher's own."""
    if record.preprocessing is None or record.preprocess == "own":
        return None if record.preprocess == "own" else record.preprocess
    return Preprocessing(**record.preprocessing)


def replay(
    run: Run | str | Path,
    models: Sequence[Any] | None = None,
    *,
    preprocess: Any = None,
    constraint: Constraint | None = None,
    oracle: Oracle | Mapping[str, Oracle] | None = None,
    allow_code: bool = False,
    device: str = "auto",
) -> Replay:
    """Read every finding back, and check its range, grid, constraint and disagreement.

    Args:
        models: Models to use instead of the run's own, such as retrained ones. They get the
            run's preprocessing unless `preprocess` says otherwise.
        constraint, oracle: Needed only if the run used classes of your own.
        device: As for `explore`.
    """
    run = run if isinstance(run, Run) else Run(run)
    check_device(device)
    notes = [] if run.complete else ["The run is incomplete; these are its findings so far."]
    with reading(run.folder, "a run folder", layout.DAMAGED):
        records = run.record.models
        oracle = recorded_oracle(run.record.settings.oracle, oracle)
        constraint = constraint or rebuild(run.domain["constraint"], CONSTRAINTS)
        if run.complete and run.record.counts[FOUND] != run.counts[FOUND]:
            raise ValueError(f"it lists {run.counts[FOUND]} of {run.record.counts[FOUND]} findings")
        if constraint is None:
            constraint = _RangeOnly()
            notes.append("The run's own constraint was not checked; only range and grid were.")
        constraint = constraint.bind(run.space)
    if oracle is None:
        raise InputError(
            f"{run.folder} used an oracle of your own. Call dx.replay(run, models, oracle=...)."
        )
    if models is None:
        loaded = recorded_models(run, allow_code=allow_code)
    else:
        loaded = load_models(models, preprocess, allow_code=allow_code)
        _inherit(loaded, records)
    place_models(loaded, device)
    same = [model.fingerprint() for model in loaded] == [record.hash for record in records]

    result = Replay([], [], {}, notes)
    if len(loaded) < (needed := run.claim.min_models(oracle)):
        raise InputError(f"Give at least {needed} models to compare, not {len(loaded)}.")
    gate, findings = Gate(run.claim(loaded, oracle), constraint), iter(run)
    while chunk := list(islice(findings, choose_batch_size(loaded, run.space))):
        _check(run, chunk, gate, same, result)
    return result


def _inherit(models: Sequence[Model], records: Sequence[ModelRecord]) -> None:
    recorded = [record.preprocess for record in records]
    if len(set(recorded)) == 1:
        recorded = recorded[:1] * len(models)
    if len(recorded) == len(models):
        for model, preprocess in zip(models, recorded, strict=True):
            if (
                model.preprocess is None
                and preprocess in PREPROCESSING
                and model.preprocess_name != "own"
            ):
                model.preprocess = preprocess


def _check(run: Run, chunk: list[Finding], gate: Gate, same: bool, result: Replay) -> None:
    findings, pairs = [], []
    for finding in chunk:
        try:
            pairs.append((run.load(finding.seed_file), run.load(finding.file)))
            findings.append(finding)
        except InputError as error:
            result.problems[finding.id] = str(error)
    if not findings:
        return
    seeds, inputs = (np.stack(arrays) for arrays in zip(*pairs, strict=True))
    prepare_models(
        gate.models,
        run.space,
        seeds[:8],
        run.record.models[0].output,
        size=run.space.shape[:2] if run.space.kind == "image" else None,
    )
    oracle = gate.claim.oracle = gate.claim.oracle.for_outputs(compared_heads(gate.models))
    scores = gate.scores(inputs, alone=True)
    invalid, failed = gate.invalid(seeds, inputs), gate.claim.failed(scores)
    batch: Batch[None] = Batch.start(np.arange(len(seeds)), seeds, scores)
    with reading(run.folder, "a run folder", layout.DAMAGED):
        batch.goal = gate.claim.recorded_goal([finding.extra for finding in findings])
    holds = gate.claim.holds(batch, inputs, scores, safely=False)
    answers = gate.claim.oracle.answers(scores).swapaxes(0, 1)
    for row, finding in enumerate(findings):
        if broken := [rule for rule, breaks in invalid.items() if breaks[row]]:
            result.problems[finding.id] = f"{finding.file} {broken[0]}."
        elif failed[row]:
            result.problems[finding.id] = f"A model fails on {finding.file}."
        elif not holds[row]:
            result.agreed.append(finding.id)
        elif same and not oracle.confirms(scores[:, [row]], finding.outputs):
            result.problems[finding.id] = (
                f"{finding.file} gives {plain(answers[row])}, not the listed {finding.outputs}."
            )
        else:
            result.confirmed.append(finding.id)
