"""The short table that ends a run."""

from collections.abc import Sequence
from itertools import islice

from ..core.text import printable, some_of
from ..runs import layout
from ..runs.check import CheckRecord
from ..runs.run import Run
from . import robustness
from .changes import changes_text, twin_text
from .check import check_lines
from .coverage import reach
from .summary import answer_texts, in_dispute, percent, summarise
from .tables import changed_columns, table_answer


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  "
        + "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    ]


def skipped_lines(model: str, skipped: dict[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for path, reason in skipped.items():
        by_reason.setdefault(reason, []).append(path)
    return [
        f"  Skipped in {model}: {some_of(paths, 4)} ({reason})."
        for reason, paths in by_reason.items()
    ]


def check_text(check: CheckRecord, run: Run | None) -> str:
    return printable("\n".join(check_lines(check) + (_paths(run) if run else [])))


def console_text(run: Run, remark: str = "") -> str:
    if run.check:
        return check_text(run.check, run)
    summary, counts = summarise(run), run.counts
    unit = "searches" if run.record.settings.visits_per_seed > 1 else "seeds"
    lines = [
        *_answer(run),
        f"{summary.headline} {summary.change}".strip(),
        *remark.splitlines(),
        "",
    ]
    if columns := changed_columns(run):
        lines.insert(
            -1, f"Changed most: {', '.join(f'{n} ({share:.0%})' for n, share in columns[:5])}."
        )
    lines += table(
        [
            [unit, "already disagreed", "found", "not found", "search time"],
            [
                *(
                    f"{counts[key]:,}"
                    for key in ("seeds", "already_disagreed", "found", "not_found")
                ),
                f"{run.record.seconds.search:.1f} s",
            ],
        ]
    )
    coverage = {entry["model"]: entry for entry in run.coverage["models"]}
    rows = [["model", "stands apart", "coverage: seeds", "with findings"]]
    for name, dissents in summary.dissenters.items():
        entry = coverage.get(name)
        shares = [percent(entry[key]) if entry else "-" for key in ("seeds", "with_findings")]
        rows.append([name, f"{dissents:,}", *shares])
    lines += ["", *table(rows)] if coverage or len(rows) > 2 else []
    if coverage:
        lines.append(f"  Coverage counts {run.coverage['definition']}.")
    for name, entry in () if run.record.dataset else coverage.items():
        lines += skipped_lines(name, entry["skipped_layers"])
    if summary.outputs:
        rows = [[name, f"{count:,}"] for name, count in summary.outputs.items()]
        lines += ["", *table([["output", "differs in findings"], *rows])]
    lines += _examples(run)
    if summary.near_ties:
        lines += [
            "",
            f"Near ties, where the probabilities are within 0.2: {summary.near_ties:,}.",
        ]
    if summary.failures:
        lines += ["", f"{unit.capitalize()} without a finding:"]
        lines += [f"  {count:,} {why}: {advice}" for count, why, advice in summary.failures]
    remarks = [note for note in summary.notes if note != run.record.data.notice]
    remarks += [f"Warning: {warning}" for warning in summary.warnings]
    lines += ["", *remarks] if remarks else []
    return printable("\n".join(lines + _paths(run)))


def _answer(run: Run) -> list[str]:
    lines = [own.verdict, *own.facts, ""] if (own := reach(run)) else []
    if real := table_answer(run):
        lines += [
            real.verdict,
            *real.facts,
            "",
            *([*table(real.groups), ""] if real.groups else []),
        ]
        lines += ["Where it happens most:", *(f"  {text}" for text in real.segments), ""] * bool(
            real.segments
        )
    if not (answer := run.robustness):
        return lines
    lines += [robustness.verdict(run, answer), *robustness.facts(run, answer), ""]
    if rows := robustness.curve_rows(run, answer):
        lines += [
            *table(rows),
            "  Untouched, and at a third, two thirds and all of that limit.",
            "",
        ]
    return lines


def _paths(run: Run) -> list[str]:
    lines = ["", f"Run folder:    {run.folder}"]
    for label, name in (("Report:", layout.REPORT), ("Contact sheet:", layout.CONTACT_SHEET)):
        if (run.folder / name).exists():
            lines.append(f"{label:14} {run.folder / name}")
    return lines


def _examples(run: Run) -> list[str]:
    """Feature rows have no contact sheet, so the console shows a few."""
    lines = []
    for finding in islice(run, 3 if len(run.space.shape) == 1 else 0):
        shown = changes_text(run, finding)
        answers = " / ".join(answer_texts(in_dispute(run, finding, finding.answers("outputs"))))
        says = (
            f"the models say {answers}" if len(run.model_names) > 1 else f"the model says {answers}"
        )
        lines.append(
            f"  Seed {finding.seed}: {shown}; "
            f"{', '.join(filter(None, [says, twin_text(run, finding)]))}"
        )
    return ["", *lines] if lines else []
