"""How a finding differs from its seed, in units that people know."""

from collections.abc import Mapping

import numpy as np

from ..core.arrays import Array
from ..core.text import plural, some_of
from ..runs.run import Finding, Run
from ..spaces.form import Change
from .conditions import transform_text


def distance_text(run: Run, distance: Mapping[str, float]) -> str:
    """From a finding's line alone."""
    if run.constraint_kind.shifts_all_values:
        return f"{run.space.form.amount(distance['linf'])} brighter or darker"
    return run.space.form.distance_text(distance)


def change_text(run: Run, finding: Finding, pair: tuple[Array, Array] | None = None) -> str:
    """`pair` is the seed and the finding, if they are at hand."""
    if finding.transform:
        return transform_text(run, finding.transform)
    if pair is None or not run.space.is_picture:
        return distance_text(run, finding.distance)
    change, size = np.atleast_3d(pair[1] - pair[0]), run.space.form.amount(finding.distance["linf"])
    if run.constraint_kind.shifts_all_values:
        return f"{size} {'brighter' if change.sum() > 0 else 'darker'}"
    return f"{plural(int(change.any(axis=2).sum()), 'pixel')} changed, by at most {size}"


def shown_size(run: Run, finding: Finding) -> tuple[float, ...]:
    """What orders findings as their `change_text` does."""
    distance = finding.distance
    if finding.transform:
        ends = [(side["parameter"], side["amounts"]) for side in run.domain.get("grid", ())]
        shares = (
            (finding.transform[name] - amounts[0]) / ((amounts[-1] - amounts[0]) or 1)
            for name, amounts in ends
            if name in finding.transform
        )
        return len(finding.transform), sum(max(share, 0) for share in shares)
    if run.space.is_picture:
        return distance["linf"], distance["l0"]
    return distance["l0"], distance["linf"]


def changed_features(run: Run, finding: Finding) -> list[Change]:
    """Name, before and after of each changed value, the largest change first."""
    return run.space.form.changes(run.load(finding.seed_file), run.load(finding.file))


def changes_text(run: Run, finding: Finding) -> str:
    changes = changed_features(run, finding)
    return some_of([f"{n} {old} -> {new}" if old else f"{n}: {new}" for n, old, new in changes], 4)


def twin_text(run: Run, finding: Finding) -> str:
    if not finding.twin_file:
        return ""
    changes = run.space.form.changes(run.load(finding.file), run.load(finding.twin_file))
    answer = run.oracle.answer_text(finding.extra["twin_outputs"][0], run.domain["class_names"])
    how = " and ".join(f"{name} {new} instead of {old}" for name, old, new in changes)
    return f"but {answer} with {how}"
