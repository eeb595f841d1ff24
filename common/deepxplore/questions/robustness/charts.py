"""What section.html draws: a card with an example for each named condition, then other curves."""

from typing import Any

import numpy as np

from ...core.errors import InputError
from ...report.boxes import draw_boxes
from ...report.gallery import data_url
from ...report.pictures import as_picture
from ...runs.run import Run
from ...spaces.form import Marked
from . import words
from .evidence import Curve, Figure, Robustness
from .examples import Example

_WIDTH, _HEIGHT, _LEFT, _TOP, _FLOOR = 200, 128, 36, 8, 108


def section(run: Run, answer: Robustness, examples: list[Example]) -> dict[str, Any]:
    """All charts share one scale."""
    least = min((min(row) for curve in answer.curves for row in curve.shares), default=0)
    low, named = min(int(least * 10), 9) / 10, {figure.curve.title for figure in answer.figures}

    def card(figure: Figure) -> dict[str, Any]:
        example = next((example for example in examples if example.shows(figure)), None)
        return {
            "text": words.figure_text(run, answer, figure),
            "worse": figure.test and figure.test.is_worse,
            "strength": words.strength(figure),
            "chart": _chart(figure.curve, low, figure.point),
            "example": example,
            "texts": _texts(run, example) if example else [],
            "pictures": _pictures(run, example, words.strength(figure)) if example else [],
        }

    return {
        "measure": words.measure(answer),
        "cards": [*map(card, answer.figures)],
        "charts": [_chart(curve, low) for curve in answer.curves if curve.title not in named],
    }


def _chart(curve: Curve, low: float, marked: int | None = None) -> dict[str, Any]:
    def height(share: float) -> float:
        return round(_FLOOR - (share - low) / (1 - low) * (_FLOOR - _TOP), 1)

    step = (_WIDTH - _LEFT - 14) / (len(curve.amounts) - 1)
    places = [round(_LEFT + at * step, 1) for at in range(len(curve.amounts))]
    return {
        "curve": curve,
        "marked": marked,
        "box": (_WIDTH, _HEIGHT, _LEFT),
        "ticks": [(height(share), f"{share:.0%}") for share in (low, (low + 1) / 2, 1)],
        "amounts": [(x, f"{amount:.3g}") for x, amount in zip(places, curve.amounts, strict=True)],
        "lines": [[*zip(places, map(height, row), row, strict=True)] for row in curve.shares],
    }


def _texts(run: Run, example: Example) -> list[Marked]:
    try:
        return run.space.form.marked(run.load(example.seed_file), run.load(example.file))
    except InputError:
        return []


def _with_boxes(run: Run, example: Example, strength: str) -> list[tuple[str, str]]:
    """The first model against the one in question, or a single one against itself on the seed."""
    names, seed, changed = run.model_names, run.load(example.seed_file), run.load(example.file)
    first = (
        (names[0], changed, example.boxes[1]) if example.model else ("seed", seed, example.boxes[0])
    )
    second = (f"{names[example.model]} at {strength}", changed, example.boxes[1 + example.model])
    drawn = draw_boxes(run, [first, second])
    return [
        (text, data_url(np.asarray(image))) for text, image in (drawn.pictures if drawn else [])
    ]


def _pictures(run: Run, example: Example, strength: str) -> list[tuple[str, str]]:
    if not run.space.shows_pictures:
        return []
    try:
        if example.boxes:
            return _with_boxes(run, example, strength)
        space, *pair = run.space.form.shown(run.load(example.seed_file), run.load(example.file))
    except InputError:  # The answer stands without them.
        return []
    urls = (data_url(as_picture(space, values)) for values in pair)
    return [*zip(("seed", strength), urls, strict=True)]
