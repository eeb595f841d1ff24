"""The short table that ends a run."""

from collections.abc import Iterable, Sequence
from itertools import islice

from ..core.text import CONFIRMED, printable, some_of
from ..runs import layout
from ..runs.run import Run
from .answer import Answer
from .changes import changes_text, twin_text
from .summary import Summary, answer_texts, in_dispute, percent, seed_text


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


def console_text(run: Run, answer: Answer, remark: str = "") -> str:
    if answer.text:
        return printable("\n\n".join(map("\n".join, [_unconfirmed(answer.text), _paths(run)])))
    summary, counts = answer.summary, run.counts
    keys = ("seeds", "already_disagreed", "found", "not_found")
    totals = [
        [summary.unit, "already disagreed", "found", "not found", "search time"],
        [*(f"{counts[key]:,}" for key in keys), f"{run.record.seconds.search:.1f} s"],
    ]
    blocks = [
        [answer.title, *answer.facts] if answer.title != summary.headline else [],
        *answer.tables,
        [f"{summary.headline} {summary.change}".strip(), *remark.splitlines(), *answer.remarks],
        table(totals),
        _by_model(run, summary),
    ]
    if summary.outputs:
        rows = [[name, f"{count:,}"] for name, count in summary.outputs.items()]
        blocks.append(table([["output", "differs in findings"], *rows]))
    blocks.append(_examples(run))
    blocks.append(_unconfirmed(note for note in summary.notes if note != run.record.data.notice))
    if summary.failures:
        lines = [f"  {count:,} {why}: {advice}" for count, why, advice in summary.failures]
        blocks.append([f"What to try for {summary.unit} without a finding:", *lines])
    blocks += [[f"Warning: {warning}" for warning in summary.warnings], _paths(run)]
    return printable("\n\n".join("\n".join(block) for block in blocks if block))


def _unconfirmed(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if not line.startswith(CONFIRMED)]


def _by_model(run: Run, summary: Summary) -> list[str]:
    coverage = {entry["model"]: entry for entry in run.coverage["models"]}
    rows = [["model", "stands apart", "coverage: seeds", "with findings"]]
    for name, dissents in summary.dissenters.items():
        entry = coverage.get(name)
        shares = [percent(entry[key]) if entry else "-" for key in ("seeds", "with_findings")]
        rows.append([name, f"{dissents:,}", *shares])
    lines = table(rows) if coverage or len(rows) > 2 else []
    for name, entry in () if run.record.dataset else coverage.items():
        lines += skipped_lines(name, entry["skipped_layers"])
    return lines


def _paths(run: Run) -> list[str]:
    lines = [f"Run folder:    {run.folder}"]
    for label, name in (("Report:", layout.REPORT), ("Contact sheet:", layout.CONTACT_SHEET)):
        if (run.folder / name).exists():
            lines.append(f"{label:14} {run.folder / name}")
    return lines


def _examples(run: Run) -> list[str]:
    """Feature rows have no contact sheet, so the console shows a few."""
    lines = []
    for finding in islice(
        run, 3 * (len(run.space.shape) == 1 and not run.space.form.shows_pictures)
    ):
        shown = changes_text(run, finding)
        answers = " / ".join(answer_texts(in_dispute(run, finding, finding.answers("outputs"))))
        says = (
            f"the models say {answers}" if len(run.model_names) > 1 else f"the model says {answers}"
        )
        lines.append(
            f"  From {seed_text(run, finding.seed, finding.extra.get('line'))}: {shown}; "
            f"{', '.join(filter(None, [says, twin_text(run, finding)]))}"
        )
    return lines
