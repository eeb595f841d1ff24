"""The fixed grid: every seed under each condition alone, at a few strengths.

A search stops where it succeeds, so its counts are biased. Curves and tests rest on this instead.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..constraints.parameters import Transforms
from ..core.arrays import Array
from .batch import Batch, Rows
from .claims import Change
from .gate import Gate, plain

STRENGTHS = np.array([1, 2, 3]) / 3


@dataclass
class Looks(Rows):
    """What some inputs showed.

    Attributes:
        margin: The claim's.
        passes: Whether it would be a finding.
        kept: For each model, whether it kept its answer on the seed.
    """

    margin: Array
    passes: Array
    washed_out: Array
    kept: Array


def grid_strengths(transforms: Transforms) -> Array:
    """[points, sides], with the strengths of one side together."""
    return np.kron(np.eye(len(transforms.sides)), STRENGTHS[:, None])


def describe_grid(transforms: Transforms) -> list[dict[str, Any]]:
    """For domain.json: a curve for each side, in the order of the points."""
    amounts = transforms.amounts(grid_strengths(transforms)).reshape(
        len(transforms.sides), len(STRENGTHS), -1
    )
    return [
        {
            "title": side.title,
            "parameter": (parameter := transforms.parameters[side.column]).name,
            "unit": parameter.unit,
            "amounts": [parameter.neutral, *points[:, side.column].tolist()],
        }
        for side, points in zip(transforms.sides, amounts, strict=True)
    ]


def look_at(gate: Gate, batch: Batch[Any], inputs: Array) -> tuple[Array, Looks]:
    """The scores of rounded inputs, and what they show."""
    scores, claim = gate.settled_scores(batch, inputs), gate.claim
    kept = [
        Change([model], claim.oracle).kept(scores[at : at + 1], batch.seed_scores[at : at + 1])
        for at, model in enumerate(gate.models)
    ]
    washed_out = gate.washed_out(batch.seeds, inputs)
    passes = claim.holds(batch, inputs, scores, safely=True) & ~washed_out
    margin = claim.margin(scores, batch.seed_scores)
    return scores, Looks(margin, passes, washed_out, np.column_stack(kept))


def survey(
    gate: Gate, transforms: Transforms, batch: Batch[Any], most_rows: int
) -> list[dict[str, Any]]:
    """Fills in `batch.grid`, and returns the field `grid` of each seed's line."""
    amounts = transforms.amounts(grid_strengths(transforms))
    rows, points = np.divmod(np.arange(len(batch) * len(amounts)), len(amounts))
    looks = []
    answers: list[Any] = []
    for start in range(0, len(rows), most_rows):
        some = batch[rows[start : start + most_rows]]
        inputs = transforms.apply(some.seeds, amounts[points[start : start + most_rows]])
        scores, seen = look_at(gate, some, inputs)
        looks.append(vars(seen).values())
        answers.append(gate.claim.single_answers(scores))
    by_seed = (len(batch), len(amounts))
    columns = map(np.concatenate, zip(*looks, strict=True))
    batch.grid = Looks(*(field.reshape(*by_seed, *field.shape[1:]) for field in columns))
    lines: list[dict[str, Any]] = [
        {"kept": ["".join(map(str, flags)) for flags in kept.T.astype(int)]}
        for kept in batch.grid.kept
    ]
    if answers[0] is not None:
        table = np.concatenate(answers, axis=1).reshape(-1, *by_seed).swapaxes(0, 1)
        for line, outputs in zip(lines, table, strict=True):
            line["outputs"] = plain(outputs)
    return lines
