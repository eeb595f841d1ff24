"""How a finding differs from its seed, in units that people know."""

from collections.abc import Mapping

import numpy as np

from ..core.arrays import Array, differs
from ..core.text import plural, some_of
from ..runs.run import Finding, Run
from ..spaces import Space
from .robustness import transform_text


def amount(space: Space, size: float) -> str:
    return plural(round(size), "level") if space.kind == "image" else f"{size:.4g}"


def distance_text(run: Run, distance: Mapping[str, float]) -> str:
    """From a finding's line alone."""
    space, size = run.space, amount(run.space, distance["linf"])
    if run.constraint_kind.shifts_all_values:
        return f"{size} brighter or darker"
    noun = "value" if space.is_picture or space.parts else "feature"
    changed = f"{distance['l0']:,} of {plural(space.size, noun)} changed"
    return (
        changed if space.has_columns or space.kind == "sparse" else f"{changed}, by at most {size}"
    )


def change_text(run: Run, finding: Finding, pair: tuple[Array, Array] | None = None) -> str:
    """`pair` is the seed and the finding, if they are at hand."""
    if finding.transform:
        return transform_text(run, finding.transform)
    if pair is None or not run.space.is_picture:
        return distance_text(run, finding.distance)
    change, size = np.atleast_3d(pair[1] - pair[0]), amount(run.space, finding.distance["linf"])
    if run.constraint_kind.shifts_all_values:
        return f"{size} {'brighter' if change.sum() > 0 else 'darker'}"
    return f"{plural(int(change.any(axis=2).sum()), 'pixel')} changed, by at most {size}"


def changed_features(run: Run, finding: Finding) -> list[tuple[str, str, str]]:
    """Name, before and after of each changed value, the largest change first."""
    seed, found = run.load(finding.seed_file).ravel(), run.load(finding.file).ravel()
    changes = [] if run.space.parts else _changes(run.space, seed, found)
    for name, part in run.space.parts.items():
        before, after = seed[run.space.spans[name]], found[run.space.spans[name]]
        if not part.has_pixels:
            changes += _changes(part, before, after, name)
        elif count := int((before != after).sum()):
            changes.insert(0, (name, "", f"{plural(count, 'value')} changed"))
    return changes


def changes_text(run: Run, finding: Finding) -> str:
    changes = changed_features(run, finding)
    return some_of([f"{n} {old} -> {new}" if old else f"{n}: {new}" for n, old, new in changes], 4)


def twin_text(run: Run, finding: Finding) -> str:
    if not finding.twin_file:
        return ""
    changes = _changes(run.space, run.load(finding.file), run.load(finding.twin_file))
    answer = run.oracle.answer_text(finding.extra["twin_outputs"][0], run.domain["class_names"])
    how = " and ".join(f"{name} {new} instead of {old}" for name, old, new in changes)
    return f"but {answer} with {how}"


def _changes(space: Space, seed: Array, found: Array, part: str = "") -> list[tuple[str, str, str]]:
    columns = np.flatnonzero(differs(seed, found))
    size = (
        np.abs(found[columns] - seed[columns]) / np.broadcast_to(space.scale, seed.shape)[columns]
    )
    names, order = space.names, columns[np.argsort(-size, kind="stable")]
    if space.types:
        return [
            (names[at], space.types[at].text(seed[at]), space.types[at].text(found[at]))
            for at in order
        ]
    digits = {"float32": ".7g", "int64": ".16g"}.get(space.given[0] if space.given else "", ".12g")
    return [
        (names[at] if names else f"{part}[{at}]", f"{seed[at]:{digits}}", f"{found[at]:{digits}}")
        for at in order
    ]
