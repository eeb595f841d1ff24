"""A run's answer in words and a few numbers, shared by the console and the page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np

from ..core import reasons
from ..core.arrays import Array, differs
from ..core.space import Space
from ..core.text import plural, some_of
from ..judging.batch import ALREADY_DISAGREED, CLAIMED, FOUND, NOT_FOUND, UNREADABLE
from ..oracles.base import Answers
from ..runs.run import Finding, Run


@dataclass(frozen=True)
class Summary:
    headline: str
    warnings: list[str]
    notes: list[str]
    dissenters: dict[str, int]
    outputs: dict[str, int]
    """Of several outputs, how many findings differ on each."""
    near_ties: int
    outside_data: int
    change: str
    failures: list[tuple[int, str, str]]
    """How many seeds, why, and what to try."""


def answer_text(run: Run, answer: Any) -> str:
    return run.oracle.answer_text(answer, run.domain["class_names"])


def differing_outputs(finding: Finding) -> list[str]:
    """Empty unless the models have several outputs."""
    return list(finding.extra.get("differing_outputs", ()))


def in_dispute(run: Run, finding: Finding, answers: Sequence[Any]) -> dict[str, Answers]:
    """The answers on the outputs that the finding is about, by name."""
    parts = run.oracle.split(answers, run.domain["class_names"])
    return {name: parts[name] for name in differing_outputs(finding) or parts}


def answer_texts(parts: dict[str, Answers]) -> list[str]:
    """A text per model."""
    each = [[f"{name}: " * bool(name) + text for text in own.texts] for name, own in parts.items()]
    return ["; ".join(texts) for texts in zip(*each, strict=True)]


def difference_text(name: str, part: Answers) -> str:
    text = part.oracle.difference_text(part.answers)
    return f"{name}: {text or 'the answers differ'}" if name else text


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
    how = " and ".join(f"{name} {new} for {old}" for name, old, new in changes)
    return f"but {answer_text(run, finding.extra['twin_outputs'][0])} with {how}"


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


def percent(counts: dict[str, Any]) -> str:
    if not counts["total"]:
        return f"{counts['covered']:,}"
    return f"{counts['covered'] / counts['total']:.1%} ({counts['covered']:,}/{counts['total']:,})"


def _headline(run: Run) -> str:
    counts, settings = run.counts, run.record.settings
    found, searched = counts[FOUND], counts[FOUND] + counts[NOT_FOUND] - run.unjudged
    if not counts["seeds"]:
        return "No seed has been searched, so this run shows nothing."
    seeds = "generated seed" if run.record.data.generated else "seed"
    share = f" ({found / searched:.0%})" if found else ""
    origin = f"{plural(searched, seeds)} on which the models agreed"
    if len(run.model_names) == 1:
        origin = plural(searched, seeds)
    if settings.visits_per_seed > 1:
        origin = f"{searched:,} searches on {plural(settings.seeds, seeds)}"
    headline = f"{run.claim.headline(found)} from {origin}{share}."
    if CLAIMED in counts:
        headline += (
            f" The authors' rule claims {counts[CLAIMED]:,} of {plural(counts['seeds'], 'seed')} "
            f"({counts[CLAIMED] / counts['seeds']:.0%}), those that already disagreed included."
        )
    if not (before := counts[ALREADY_DISAGREED]) or run.record.real_rows:
        return headline
    differ = (
        "models already differ"
        if run.oracle.needs_finite_scores
        else "outputs are already not finite"
    )
    return f"{headline} The {differ} on {plural(before, 'more seed' if searched else 'seed')}."


def _warnings(run: Run) -> list[str]:
    counts, warnings = run.counts, []
    if not run.complete:
        cause = f" ({run.record.stopped})" if run.record.stopped else ""
        settings = run.record.settings
        warnings.append(
            f"This run is incomplete{cause}: {counts['seeds']:,} of "
            f"{settings.seeds * settings.visits_per_seed:,} seeds are done, the quick ones "
            "first. `deepxplore resume` finishes it."
        )
    own_models = len(run.model_names) > 1 and not run.record.dataset
    if (
        own_models
        and run.oracle.needs_finite_scores
        and counts[ALREADY_DISAGREED] > counts["seeds"] / 2
    ):
        warnings.append(
            f"The models already disagree on most seeds ({counts[ALREADY_DISAGREED]:,} of "
            f"{counts['seeds']:,}). That usually means wrong preprocessing or class order."
        )
    lines = (row for status in (ALREADY_DISAGREED, FOUND) for row in run.rows(status))
    failing = [(at, row["detail"]) for row in lines for at in row.get("failed", ())]
    for at, count in Counter(at for at, _ in failing).items():
        warnings.append(
            f"Model {run.model_names[at]} fails on {plural(count, 'input')} on which another works "
            f"({dict(failing)[at]})."
        )
    if run.unjudged:
        warnings.append(
            f"{plural(run.unjudged, 'seed')} could not be judged, since the models fail there."
        )
    identities = {(own.hash, own.preprocess, str(own.preprocessing)) for own in run.record.models}
    certain = not any(own.opaque or own.preprocess == "custom" for own in run.record.models)
    differ = counts[FOUND] or counts[ALREADY_DISAGREED] or run.unjudged
    if certain and len(identities) == 1 and len(run.model_names) > 1 and not differ:
        warnings.append("The models are identical, so there is no disagreement to find.")
    if unreadable := [str(row["seed"]) for row in run.rows(UNREADABLE)]:
        warnings.append(
            f"{plural(len(unreadable), 'unreadable seed')} left out: "
            f"{some_of(unreadable, 10)}. unreadable.jsonl gives the causes."
        )
    return warnings


def summarise(run: Run) -> Summary:
    dissenters = dict.fromkeys(run.model_names, 0)
    outputs = Counter(dict.fromkeys(run.oracle.by_output() or (), 0))
    changed, largest, near_ties, outside = [], [], 0, 0
    conditions: Counter[str] = Counter()
    for finding in run:
        outputs.update(differing_outputs(finding))
        if finding.dissenter is not None:
            dissenters[run.model_names[finding.dissenter]] += 1
        near_ties += finding.near_tie
        outside += finding.outside_data
        conditions.update([" and ".join(finding.transform)] if finding.transform else [])
        changed.append(finding.distance["l0"])
        largest.append(finding.distance["linf"])
    change = ""
    if conditions:
        commonest = [f"{name} ({count:,})" for name, count in conditions.most_common(4)]
        change = f"The commonest changes: {', '.join(commonest)}."
    elif changed:
        noun = "values" if run.space.is_picture or run.space.parts else "features"
        change = f"The median finding changes {median_low(changed):,} of {run.space.size:,} {noun}"
        comparable = not run.space.has_columns and run.space.kind != "sparse"
        change += f", by at most {median_low(largest):.4g}." if comparable else "."
    failures = Counter(row["reason"] for row in run.rows(NOT_FOUND))
    notes = [run.record.data.notice, *run.record.notes]
    measured = {entry["model"] for entry in run.coverage["models"]}
    criteria = zip(run.model_names, run.record.settings.criteria, strict=True)
    hidden = [name for name, criterion in criteria if criterion and name not in measured]
    if outside:
        notes.append(
            f"Outside the data, and ranked last: {outside:,} of the findings. By a heuristic, they "
            "are further from the seeds than nearly every seed is from the others."
        )
    if run.complete and hidden and not run.record.real_rows:
        notes.append(f"No coverage for {', '.join(hidden)}: they show no layers.")
    if run.complete and run.record.stopped:
        notes.append(f"The run stopped early: {run.record.stopped}.")
    return Summary(
        _headline(run),
        _warnings(run),
        [note for note in notes if note],
        dissenters,
        outputs,
        near_ties,
        outside,
        change,
        [(count, why, reasons.ADVICE.get(why, "")) for why, count in failures.most_common()],
    )
