"""Retraining on a table: the old rows, the findings, and for fairness their twins too."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array, softmax
from ..core.errors import InputError, needs_extra
from ..models.base import Model
from ..models.comparison import prepare_models
from ..resolve.seeds import load_seeds
from ..runs.run import Run
from .labels import true_answers
from .plan import Plan


def finding_rows(run: Run, models: Sequence[Model]) -> tuple[Array, Array]:
    """The findings with their labels. A row and its twin get the class that both prefer."""
    inputs = run.inputs()
    if not run.findings[0].twin_file:
        votes = [own.seed_outputs[0] if own.majority is None else own.majority for own in run]
        return inputs, np.array(votes)
    twins = np.stack([run.load(finding.twin_file or "") for finding in run])
    prepare_models(models, run.space, inputs[:8])
    together = sum(softmax(models[0].scores(own)) for own in (inputs, twins))
    return np.concatenate([inputs, twins]), np.tile(np.argmax(together, axis=1), 2)


def table_training_set(
    run: Run, models: Sequence[Model], train: str, labels: str
) -> tuple[Any, Array]:
    """As a DataFrame, since the two tables may number their categories differently."""
    import pandas

    extra, extra_labels = finding_rows(run, models)
    seeds = load_seeds(train, models=models, label_column=labels)
    if sorted(seeds.space.names) != sorted(run.space.names):
        raise InputError(f"{train} has other columns than the run's. Give the old training table.")
    prepare_models(models, seeds.space, seeds.spread(8))
    plan = Plan(models=models, seeds=seeds, labels=labels)
    known = true_answers(plan, seeds, models, run.oracle, run.domain["class_names"])[0]
    old = seeds.space.frame(seeds.load(np.flatnonzero(~np.isnan(known))))[[*run.space.names]]
    frame = pandas.concat([old, run.space.frame(extra)], ignore_index=True)
    return frame, np.concatenate([known[~np.isnan(known)], extra_labels]).astype(int)


def save_estimator(estimator: Any, path: Path) -> None:
    with needs_extra("tables"):
        import skops.io
    skops.io.dump(estimator, path)
