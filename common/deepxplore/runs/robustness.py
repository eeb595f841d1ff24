"""Gathers what a run's lines say of each seed, untouched and on the grid."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..judging.robustness import Robustness, weigh
from ..oracles import Oracle


def read_robustness(
    lines: Iterable[Mapping[str, Any]], oracle: Oracle, grid: Sequence[Mapping[str, Any]]
) -> Robustness | None:
    """A seed counts once, however often it was searched. None without labels and conditions."""
    by_seed = {str(line["seed"]): line for line in lines if "label" in line or "grid" in line}
    labelled = [line for line in by_seed.values() if "label" in line]
    if not (used := labelled or [*by_seed.values()]):
        return None
    if labelled:
        classes = np.array([line["label"] for line in used], float)
        answers = np.array([line["seed_outputs"] for line in used], float)[..., None]
        if grid:
            on_grid = np.array([line["grid"]["outputs"] for line in used], float)
            answers = np.concatenate([answers, on_grid], axis=2)
        good = oracle.is_right(answers, classes[:, None, None])
    else:
        kept = [[[*map(int, "1" + own)] for own in line["grid"]["kept"]] for line in used]
        good, classes = np.array(kept, bool), np.zeros(0)
        if oracle.task == "classes":
            classes = np.array([line["seed_outputs"][-1] for line in used], float)
    return weigh(good, grid, classes if oracle.task == "classes" else None, labelled=bool(labelled))
