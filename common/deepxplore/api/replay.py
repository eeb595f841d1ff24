"""Checks a run's findings again, from its files alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..constraints import CONSTRAINTS, Constraint
from ..core.arrays import Array
from ..core.devices import check_device
from ..core.errors import InputError, reading
from ..core.parts import describe, rebuild
from ..judging.batch import FOUND, Batch
from ..judging.gate import Gate
from ..models.base import Model
from ..models.comparison import prepare_models
from ..models.loading import load_models, place_models
from ..models.preprocessing import PREPROCESSING
from ..oracles import ORACLES, Oracle
from ..runs import layout
from ..runs.audit import field_problem, file_problem, twin_problem
from ..runs.describe import plain_data
from ..runs.identity import same_model, same_part
from ..runs.records import ModelRecord
from ..runs.run import Finding, Run
from ..search.problem import choose_batch_size
from .oracles import compared_heads
from .recorded import keep_guesses, kept_oracle, recorded_models

_Loaded = tuple[Finding, Array, Array]
"""A finding with its seed and its input."""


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
    """Read every finding back, and check its validity, its claim and what its line lists.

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
        oracle = kept_oracle(run.record, oracle)
        constraint = constraint or rebuild(run.domain["constraint"], CONSTRAINTS)
        total = run.counts[FOUND]  # Raises if a journal has lost lines.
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
    if len(loaded) < (needed := run.claim.min_models(oracle)):
        raise InputError(f"Give at least {needed} models to compare, not {len(loaded)}.")
    same = models is None or (
        len(loaded) == len(records)
        and all(same_model(*pair, run.record) for pair in zip(loaded, records, strict=True))
    )
    if same:
        keep_guesses(loaded, run.record)

    result = Replay([], [], {}, notes)
    findings = _readable(run, result.problems)
    if first := list(islice(findings, 8)):
        size = run.space.shape[:2] if run.space.kind == "image" else None
        sample = np.stack([seed for _, seed, _ in first])
        prepare_models(loaded, run.space, sample, records[0].output, size=size)
        oracle = oracle.for_outputs(compared_heads(loaded))
    same &= same_part(run.record.settings.oracle, plain_data(describe(oracle, ORACLES)))
    if total and not same:
        notes.append("The listed answers were not compared: they are of other models or oracles.")
    gate = Gate(run.claim(loaded, oracle), constraint, run.domain.get("washing_rule", 1))
    findings = chain(first, findings)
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


def _readable(run: Run, problems: dict[int, str]) -> Iterator[_Loaded]:
    """The findings whose files open. The others, and repeated lines, go to `problems`."""
    ids, visits = set(), set()
    for line, finding in enumerate(run):
        if finding.id in ids or finding.extra["visit"] in visits:
            problems[line] = f"Line {line + 1} of {layout.JOURNALS[FOUND]} repeats an earlier one."
            continue
        ids.add(finding.id)
        visits.add(finding.extra["visit"])
        try:
            yield finding, run.load(finding.seed_file), run.load(finding.file)
        except InputError as error:
            problems[finding.id] = str(error)


def _check(run: Run, chunk: list[_Loaded], gate: Gate, same: bool, result: Replay) -> None:
    findings, *arrays = zip(*chunk, strict=True)
    seeds, inputs = map(np.stack, arrays)
    scores = gate.scores(inputs, alone=True)
    twins = gate.claim.twins(inputs)
    seed_scores = gate.claim.scores(seeds, alone=True, real=True)
    batch: Batch[None] = Batch.start(np.arange(len(seeds)), seeds, seed_scores)
    with reading(run.folder, "a run folder", layout.DAMAGED):
        batch.goal = gate.claim.recorded_goal([finding.extra for finding in findings])
        if gate.transforms:
            batch.amounts = np.stack([gate.transforms.listed(own.transform) for own in findings])
    invalid, failed = gate.invalid(batch, inputs), gate.claim.failed(scores)
    holds = gate.claim.holds(batch, inputs, scores, safely=False)
    for row, finding in enumerate(findings):
        problem = file_problem(run, finding, seeds[row], inputs[row])
        if broken := [rule for rule, breaks in invalid.items() if breaks[row]]:
            problem = f"{finding.file} {broken[0]}."
        elif failed[row]:
            problem = f"A model fails on {finding.file}."
        elif same and holds[row] and not problem:
            own = np.array([row])
            try:
                problem = field_problem(gate.claim, finding, batch[own], scores[:, own])
                if twins is not None and not problem:
                    problem = twin_problem(run, gate, finding, inputs[row], twins[row])
            except InputError as error:
                problem = str(error)
        if problem:
            result.problems[finding.id] = problem
        else:
            (result.confirmed if holds[row] else result.agreed).append(finding.id)
