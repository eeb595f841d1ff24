"""A run's answer in words and a few numbers, shared by the console and the page."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from ..core import reasons
from ..core.text import plural, some_of, without_option
from ..judging.batch import ALREADY_DISAGREED, CLAIMED, FOUND, NOT_FOUND, UNREADABLE
from ..judging.claims import Claim
from ..oracles.base import Answers
from ..runs import layout
from ..runs.run import Finding, Run
from .changes import distance_text


@dataclass(frozen=True)
class Summary:
    headline: str
    unit: str
    """What the counts are of: "seeds" or "searches"."""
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
    command: str


def answer_text(run: Run, answer: Any) -> str:
    return run.oracle.answer_text(answer, run.domain["class_names"])


def seed_text(run: Run, seed: int | str, line: int | None) -> str:
    if line:
        return f"line {line} of the file"
    return f"{'generated seed' if run.record.data.generated else 'seed'} {seed}"


def differing_outputs(finding: Finding) -> list[str]:
    """Empty unless the models have several outputs."""
    return list(finding.extra.get("differing_outputs", ()))


def in_dispute(run: Run, finding: Finding, answers: Sequence[Any]) -> dict[str, Answers]:
    """The answers on the outputs that the finding is about, by name."""
    parts = run.oracle.split(answers, run.domain["class_names"])
    return {name: parts[name] for name in differing_outputs(finding) or parts}


def answer_texts(parts: dict[str, Answers]) -> list[str]:
    """A text per model."""
    each = [
        [f"{name}: " * bool(name) + text for text in part.texts] for name, part in parts.items()
    ]
    return ["; ".join(texts) for texts in zip(*each, strict=True)]


def difference_text(name: str, part: Answers) -> str:
    text = part.oracle.difference_text(part.answers)
    return f"{name}: {text or 'the answers differ'}" if name else text


def percent(counts: dict[str, Any]) -> str:
    if not counts["total"]:
        return f"{counts['covered']:,}"
    return f"{counts['covered'] / counts['total']:.1%} ({counts['covered']:,}/{counts['total']:,})"


def _headline(run: Run, claim: type[Claim], counted_rows: bool) -> str:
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
    headline = f"{claim.headline(found)} from {origin}{share}."
    if CLAIMED in counts:
        headline += (
            f" The authors' rule claims {counts[CLAIMED]:,} of {plural(counts['seeds'], 'seed')} "
            f"({counts[CLAIMED] / counts['seeds']:.0%}), those that already disagreed included."
        )
    if not (before := counts[ALREADY_DISAGREED]) or counted_rows:
        return headline
    differ = (
        "models already differ"
        if run.oracle.needs_finite_scores
        else "outputs are already not finite"
    )
    return f"{headline} The {differ} on {plural(before, 'more seed' if searched else 'seed')}."


def _are_identical(run: Run) -> bool:
    models = run.record.models
    identities = {(model.hash, model.preprocess, str(model.preprocessing)) for model in models}
    certain = not any(model.opaque or model.preprocess == "custom" for model in models)
    differ = run.counts[FOUND] or run.counts[ALREADY_DISAGREED] or run.unjudged
    return certain and len(identities) == 1 < len(models) and not differ


def _warnings(run: Run) -> list[str]:
    counts, warnings = run.counts, []
    if not run.complete:
        cause = f" ({run.record.stopped})" if run.record.stopped else ""
        settings = run.record.settings
        done = f"{counts['seeds']:,} of {settings.seeds:,} seeds are done, the quick ones first"
        if settings.visits_per_seed > 1:
            done = f"it stopped after {counts['seeds']:,} searches"
        command = layout.resume_command(run.folder.resolve())
        warnings.append(f"This run is incomplete{cause}: {done}. To finish it, run: {command}")
    # Two sound detectors seldom agree on every box of a photograph.
    user_models = len(run.model_names) > 1 and not run.record.dataset
    user_models &= run.oracle.task != "detection"
    if (
        user_models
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
    if _are_identical(run):
        warnings.append(
            "The models are identical, so there is no disagreement to find. Give two that differ, "
            "or give one alone to see where it is brittle."
        )
    if unreadable := [str(row["seed"]) for row in run.rows(UNREADABLE)]:
        warnings.append(
            f"{plural(len(unreadable), 'unreadable seed')} left out: "
            f"{some_of(unreadable, 10)}. unreadable.jsonl gives the causes."
        )
    return warnings


def _advice(run: Run, reason: str) -> str:
    has_step = "step" in run.record.settings.method
    return reasons.ADVICE.get(reason, "").format(
        wider=run.constraint_kind.wider,
        larger=", a larger step" * has_step,
        smaller="a smaller step or " * has_step,
    )


def _command(run: Run) -> str:
    """What repeats the whole run. A time limit would cut it short."""
    return shlex.join(without_option(shlex.split(run.record.command or ""), "--time-limit"))


def origin(run: Run, roles: Sequence[str]) -> dict[str, str]:
    names = run.model_names
    models = dict(zip(roles, names, strict=False))
    return (models or {"Models" if len(names) > 1 else "Model": ", ".join(names)}) | {
        "Data": run.record.data.source,
        "Date": run.record.started[:16].replace("T", " ") + " UTC",
        "Run folder": str(run.folder.resolve()),
    }


def summarise(run: Run, claim: type[Claim], *, counted_rows: bool = False) -> Summary:
    """`counted_rows` says that the answer already tells of the seeds that differ as they are."""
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
        median = {"l0": median_low(changed), "linf": median_low(largest)}
        verb = "is" if run.constraint_kind.shifts_all_values else "has"
        change = f"The median finding {verb} {distance_text(run, median)}."
    hopeless = _are_identical(run)
    failures = Counter(row["reason"] for row in run.rows(NOT_FOUND) if not hopeless)
    notes = [run.record.data.notice, *run.record.notes]
    measured = {entry["model"] for entry in run.coverage["models"]}
    criteria = zip(run.model_names, run.record.settings.criteria, strict=True)
    hidden = [name for name, criterion in criteria if criterion and name not in measured]
    if outside:
        notes.append(
            f"Outside the data, and ranked last: {outside:,} of the findings. They are much "
            "fainter, grainier, brighter or darker than their seeds."
        )
    if run.complete and hidden and not counted_rows:
        notes.append(f"No coverage for {', '.join(hidden)}: they show no layers.")
    if run.complete and run.record.stopped:
        notes.append(f"The run stopped early: {run.record.stopped}.")
    return Summary(
        _headline(run, claim, counted_rows),
        "searches" if run.record.settings.visits_per_seed > 1 else "seeds",
        _warnings(run),
        [note for note in notes if note],
        dissenters,
        outputs,
        near_ties,
        outside,
        change,
        [(count, why, _advice(run, why)) for why, count in failures.most_common()],
        _command(run),
    )
