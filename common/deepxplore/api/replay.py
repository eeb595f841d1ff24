"""Checks a run's findings again, from its files alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..constraints import CONSTRAINTS, Constraint
from ..constraints.each_photo import bound_to
from ..core.arrays import Array
from ..core.devices import check_device
from ..core.errors import InputError, reading
from ..core.parts import describe, rebuild
from ..judging.batch import FOUND, Batch
from ..judging.gate import Gate
from ..models.loading import place_models
from ..oracles import ORACLES, Oracle
from ..questions import question_of
from ..resolve.oracles import compared_heads, recorded_oracle
from ..resolve.recorded import are_recorded, build_for, load_others, load_recorded
from ..runs import layout
from ..runs.audit import field_problem, file_problem, twin_problem
from ..runs.identity import same_part
from ..runs.run import Finding, Run
from ..search.problem import choose_batch_size
from ..spec.request import plain_data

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
        oracle = recorded_oracle(run.record.settings.oracle, oracle)
        constraint = constraint or rebuild(run.domain["constraint"], CONSTRAINTS)
        _ = run.counts  # Raises if a journal has lost lines.
        if constraint is None:
            constraint = _RangeOnly()
            notes.append("The run's own constraint was not checked; only range and grid were.")
        constraint = bound_to(constraint, run.space)
    if oracle is None:
        raise InputError(
            f"{run.folder} used an oracle of your own. Call dx.replay(run, models, oracle=...)."
        )
    if models is not None:
        loaded = load_others(run, models, preprocess, allow_code)
    elif preprocess is None:
        loaded = load_recorded(run, allow_code=allow_code)
    else:
        raise InputError(
            "--preprocess goes with --models, since a run knows its own. Leave it out."
        )
    place_models(loaded, device)
    claim = question_of(run).claim_of(run)
    if len(loaded) < (needed := claim.min_models(oracle)):
        raise InputError(f"Give at least {needed} models to compare, not {len(loaded)}.")

    result = Replay([], [], {}, notes)
    findings = _readable(run, result.problems)
    if not (first := list(islice(findings, 8))):
        return result
    same = models is None or are_recorded(run, loaded)
    built = build_for(run, loaded, np.stack([seed for _, seed, _ in first]), recorded=same)
    oracle = oracle.for_outputs(compared_heads(built))
    same &= same_part(run.record.settings.oracle, plain_data(describe(oracle, ORACLES)))
    if not same:
        notes.append("The listed answers were not compared: they are of other models or oracles.")
    gate = Gate(claim(built, oracle, constraint), constraint, run.domain["washing_rule"])
    findings = chain(first, findings)
    while chunk := list(islice(findings, choose_batch_size(built, run.space))):
        _check(run, chunk, gate, same, result)
    return result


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
            batch.amounts = np.stack([gate.transforms.listed(one.transform) for one in findings])
    invalid, failed = gate.invalid(batch, inputs), gate.claim.failed(scores)
    holds = gate.claim.holds(batch, inputs, scores, safely=False)
    for row, finding in enumerate(findings):
        problem = file_problem(run, finding, seeds[row], inputs[row])
        if broken := [rule for rule, breaks in invalid.items() if breaks[row]]:
            problem = f"{finding.file} {broken[0]}."
        elif failed[row]:
            problem = f"A model fails on {finding.file}."
        elif same and holds[row] and not problem:
            one = np.array([row])
            try:
                problem = field_problem(gate.claim, finding, batch[one], scores[:, one])
                if twins is not None and not problem:
                    problem = twin_problem(run, gate, finding, inputs[row], twins[row])
            except InputError as error:
                problem = str(error)
        if problem:
            result.problems[finding.id] = problem
        else:
            (result.confirmed if holds[row] else result.agreed).append(finding.id)
