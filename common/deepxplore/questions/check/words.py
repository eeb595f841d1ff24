"""A check's verdict in words, and its chart of the error by layer."""

import math
from dataclasses import replace
from typing import Any

from ...core.text import percent, plural
from ...core.tolerances import CLEAR_DIFFERENCE
from ...report.answer import Answer, Bar
from ...report.gallery import data_url
from ...report.pictures import as_picture
from ...runs.run import Run
from .layers import MOST_EXCESS
from .record import CheckRecord

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 460, 220, 58, 12, 30
_SMALLEST = 1e-8


_NEXT_STEPS = {
    "lossy": "Run `deepxplore repair SOURCE COPY --seeds PATH --to FILE`. It tries per-channel "
    "weights, other calibration, wider activations and layers left in float.",
    "broken": "Correct that in the conversion, and check again. See evidence/ in the run folder.",
}


def _cost(check: CheckRecord) -> str:
    text = f"changes {percent(1 - (check.agreement or 0))} of the answers"
    if check.signal_lost is not None:
        text = f"moves the outputs by {percent(check.signal_lost)} of their signal"
    if check.accuracy:
        text += f", and takes accuracy from {check.accuracy[0]:.1%} to {check.accuracy[1]:.1%}"
    return f"{check.precision or 'float32'} rounding {text}"


def headline(check: CheckRecord) -> str:
    meaning = {
        "same": "the copy differs from its source by float error only.",
        "rounding": f"the copy is sound. Its {_cost(check)}.",
        "lossy": f"the copy was converted rightly, but {_cost(check)}.",
        "broken": f"the copy departs from its source{f' at {check.layer}' if check.layer else ''}.",
        "unproven": "the check could not tell whether the copy is fit to ship.",
    }
    if check.seeds_needed:
        meaning["rounding"] = (
            f"the copy was converted rightly, but {plural(check.seeds, 'seed')} cannot tell "
            f"whether it is fit to ship. On them, {_cost(check)}."
        )
    return f"{check.verdict.capitalize()}: {meaning[check.verdict]}"


def explanation(check: CheckRecord) -> list[str]:
    """The cause, and what to do next."""
    lines = [check.cause, _NEXT_STEPS.get(check.verdict)]
    if check.verdict == "broken" and check.layer in [one.name for one in check.layers[:2]]:
        lines.append("It departs at once, so also check that both have the same trained weights.")
    if check.verdict in ("same", "rounding") and not check.passed:
        lines.append(f"It fails, since {check.min_agreement:.1%} of equal answers were asked for.")
    if check.seeds_needed:
        lines.append(f"It takes about {check.seeds_needed:,} seeds to tell whether it keeps those.")
    return [line for line in lines if line]


def facts(check: CheckRecord) -> list[tuple[str, str]]:
    """Each piece of evidence, with a label."""
    if check.agreement is None or check.interval is None:
        return []
    equal, (low, high) = round(check.agreement * check.seeds), check.interval
    share = f"{check.agreement:.1%}; 95% interval {low:.1%} to {high:.1%}"
    found = f", and by {check.largest_gap_found:.2g} on {plural(check.probes, 'searched input')}"
    rows = [
        ("Equal answers", f"{equal:,} of {plural(check.seeds, 'seed')} ({share})"),
        ("Output error", f"{percent(check.error)} of the outputs' size on the seeds"),
        ("Worst output", f"off by {check.largest_gap:.2g} on a seed{found * bool(check.probes)}"),
    ]
    if check.accuracy and check.verdict not in ("rounding", "lossy"):
        rows.append(
            ("Accuracy", "{:.1%} for the source, {:.1%} for the copy".format(*check.accuracy))
        )
    odd = []
    if check.failures:
        odd.append(f"fails or gives NaN on {plural(check.failures, 'seed')}")
    if check.ties:
        odd.append(f"ties its top classes on {plural(check.ties, 'seed')}")
    if check.batch_dependence > CLEAR_DIFFERENCE:
        normal = ", as is normal for dynamic quantisation" if check.dynamic else ""
        odd.append(f"answers otherwise in a batch than alone{normal}")
    rows.append(
        ("The copy", "; ".join(odd) or "gives no NaN or ties, and answers alike in any batch")
    )
    if check.layers:
        rows.append(("Layers compared", f"{len(check.layers):,}, in {check.precision}"))
    return rows


def check_lines(check: CheckRecord) -> list[str]:
    rows = [f"  {label + ':':17}{text}" for label, text in facts(check)]
    return [headline(check), *explanation(check), "", *rows, *check.notes]


def check_answer(run: Run, check: CheckRecord, search: Answer) -> Answer:
    def picture(file: str) -> str | None:
        return data_url(as_picture(run.space, run.load(file))) if run.space.is_picture else None

    equal, layers = round((check.agreement or 0) * check.seeds), chart(check)
    evidence = [(shown, picture(shown.file)) for shown in check.evidence]
    context = {
        "chart": layers,
        "evidence": evidence,
        "verdict": check.verdict,
        "ranked": check.rounding,
    }
    lines = [*explanation(check), *(f"{label}: {text}." for label, text in facts(check))]
    return Answer(
        replace(search.summary, notes=check.notes, warnings=[], failures=[]),
        headline(check),
        lines,
        "The two models' answers on the seeds",
        [
            Bar.of("equal", equal, check.seeds),
            Bar.of("different", check.seeds - equal, check.seeds),
        ],
        figure=("check/layers.html", context) if layers else None,
        sections=[("check/section.html", context)],
        text=check_lines(check),
        roles=("Source", "Copy"),
    )


def chart(check: CheckRecord) -> dict[str, Any] | None:
    """What check.html draws: a point per layer on a logarithmic scale, over the allowed band."""
    if not check.layers:
        return None
    limits = [max(MOST_EXCESS * layer.allowed, _SMALLEST) for layer in check.layers]
    sizes = [math.hypot(layer.error, layer.clipped) for layer in check.layers]
    errors = [max(size, min(limits) / 30) for size in sizes]  # Zero has no place on this scale.
    low = math.floor(math.log10(min(errors + limits)))
    high = max(math.ceil(math.log10(max(errors + limits))), low + 2)
    step, floor = (_WIDTH - _LEFT) / len(errors), _HEIGHT - _BOTTOM

    def height(value: float) -> float:
        return round(floor - (math.log10(value) - low) / (high - low) * (floor - _TOP), 1)

    named = [at for at, layer in enumerate(check.layers) if layer.name == check.layer]
    marked = max(named, key=lambda at: errors[at] / limits[at], default=None)
    return {
        "width": _WIDTH,
        "height": _HEIGHT,
        "left": _LEFT,
        "floor": floor,
        "step": step,
        "ticks": [
            (height(10.0**n), f"{10.0**n:.{max(0, -n - 2)}%}" if n > -6 else f"1e{n}")
            for n in range(low, high + 1)
        ],
        "points": [
            {
                "x": round(_LEFT + (at + 0.5) * step, 1),
                "y": height(errors[at]),
                "limit": height(limits[at]),
                "name": layer.name,
                "text": f"{layer.name}: at fault, by the figure above"
                if at == marked and check.verdict == "broken"
                else f"{layer.name}: error {sizes[at]:.2g}, allowed {limits[at]:.2g}",
                "marked": at == marked,
            }
            for at, layer in enumerate(check.layers)
        ],
    }
