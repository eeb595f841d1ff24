"""Real inputs as the page shows them: pictures, texts or whole rows, with each model's answer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..judging.batch import ALREADY_DISAGREED
from ..runs.run import Run
from .boxes import SIDE, draw_boxes
from .gallery import data_url
from .pictures import as_picture
from .summary import answer_text, seed_text

_LISTED, _DRAWN = 200, 12


def already_differing(run: Run) -> Iterator[dict[str, Any]]:
    """The first few have their inputs."""
    for at, row in enumerate(islice(run.rows(ALREADY_DISAGREED), _LISTED)):
        shown = example(run, row, [*row["outputs"], *row.get("twin_outputs", ())])
        with suppress(InputError):  # The answers stand without them.
            shown |= _input(run, row) if at < _DRAWN else {}
        yield shown


def example(run: Run, row: Mapping[str, Any], answers: Sequence[Any]) -> dict[str, Any]:
    """`row` has a seed, and may have its line and its cells. One model's second answer is the
    twin's.
    """
    names = run.model_names if len(answers) <= len(run.model_names) else ["this row", "its twin"]
    return {
        "seed": seed_text(run, row["seed"], row.get("line")),
        "answers": [(name, answer_text(run, x)) for name, x in zip(names, answers, strict=False)],
        "cells": row.get("cells") or [],
        "pictures": [],
        "text": "",
    }


def _input(run: Run, row: Mapping[str, Any]) -> dict[str, Any]:
    values, form = run.load(row["file"]), run.space.form
    if run.oracle.drawn_as == "boxes":
        answers = zip(run.model_names, row["outputs"], strict=True)
        drawn = draw_boxes(run, [(name, values, answer) for name, answer in answers])
        pictures = drawn.pictures if drawn else []
        return {"pictures": [(name, data_url(np.asarray(x), SIDE)) for name, x in pictures]}
    if run.space.shows_pictures:
        space, picture, _ = form.shown(values, values)
        return {"pictures": [("", data_url(as_picture(space, picture)))]}
    if marked := form.marked(values, values):
        return {"text": "".join(piece for piece, _ in marked[0])}
    rows = [values, *([run.load(row["twin_file"])] if "twin_file" in row else [])]
    return {"cells": [cells for one in rows if (cells := form.row(one))]}
