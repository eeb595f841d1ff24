"""The verdict on a detector, in words."""

from dataclasses import replace

import numpy as np

from ....core.text import percent, plural
from ....oracles.detection import kinds_text
from ....report.answer import Answer, Bar
from ....report.boxes import SIDE, draw_boxes
from ....report.gallery import data_url
from ....report.summary import answer_text
from ....runs.run import Run
from .. import words
from .record import BoxRecord

_NEXT_STEPS = {
    "broken": "Correct that in the conversion, and check again.",
    "lossy": "Quantise with more bits, or accept this cost with a lower --min-agreement.",
}


def _headline(check: BoxRecord) -> str:
    if check.verdict not in ("rounding", "lossy") or check.agreement is None:
        return words.headline(check)
    cost = f"keeps {check.agreement:.1%} of the source's boxes"
    cost += f" and adds {extra:,}" if (extra := check.differences.get("extra")) else ""
    if check.precision in (None, "float32"):
        return f"Rounding: no fault was found. The copy's boxes are a little off, and it {cost}."
    return (
        f"{check.verdict.capitalize()}: no fault was found. In {check.precision}, the copy {cost}."
    )


def _facts(check: BoxRecord) -> list[tuple[str, str]]:
    if check.agreement is None or check.interval is None:
        return []
    kept = f"{round(check.agreement * check.boxes):,} of {check.boxes:,}"
    share = "{:.1%}; 95% interval {:.1%} to {:.1%}".format(check.agreement, *check.interval)
    facts = [
        ("Boxes kept", f"{kept} in {plural(check.seeds, 'photograph')} ({share})"),
        ("Differences", kinds_text(check.differences) or "none"),
    ]
    if check.map:
        sizes = ", ".join(f"{size} {value:.3f}" for size, value in check.map.by_size.items())
        facts.append(("mAP", f"{check.map.mean:.3f} with the source as the truth ({sizes})"))
    if check.verdict != "broken":
        facts.append(("Worst box", f"its score or a corner is off by {percent(check.largest_gap)}"))
    if check.accuracy:
        facts.append(
            ("F1 on labels", "{:.1%} for the source, {:.1%} for the copy".format(*check.accuracy))
        )
    return facts


def box_answer(run: Run, check: BoxRecord, search: Answer) -> Answer:
    lines = [line for line in (check.cause, _NEXT_STEPS.get(check.verdict)) if line]
    if check.seeds_needed:
        lines.append(
            f"Whether it is fit to ship is open: that takes about {check.seeds_needed:,} seeds."
        )
    cards, facts = [], _facts(check)
    for shown in check.evidence:
        sides = zip(("source", "copy"), [run.load(shown.file)] * 2, shown.outputs, strict=True)
        if drawn := draw_boxes(run, [*sides]):
            pictures = [(name, data_url(np.asarray(x), SIDE)) for name, x in drawn.pictures]
            cards.append((shown, run.oracle.difference_text(shown.outputs), pictures, drawn.legend))
    by_class = sorted(check.map.by_class.items(), key=lambda x: x[1]) if check.map else []
    context = {
        "cards": cards,
        "classes": [(answer_text(run, int(label)), value) for label, value in by_class],
        "chart": (chart := words.chart(check)),
    }
    counts = {"kept": round((check.agreement or 0) * check.boxes), **check.differences}
    counts.pop("extra", None)
    rows = [f"  {label + ':':14}{text}" for label, text in facts]
    return Answer(
        replace(search.summary, notes=check.notes, warnings=[], failures=[]),
        _headline(check),
        [*lines, *(f"{label}: {text}." for label, text in facts)],
        "What became of the source's boxes",
        [Bar.of(name, count, sum(counts.values())) for name, count in counts.items()],
        figure=("check/layers.html", context) if chart and check.layer else None,
        sections=[("check/boxes/section.html", context)],
        text=[_headline(check), *lines, "", *rows, *check.notes],
        roles=("Source", "Copy"),
    )
