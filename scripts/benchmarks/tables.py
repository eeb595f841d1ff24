"""Two pipelines on a million rows of Adult's shape, as a whole process."""

import json
import tempfile
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from samples.people import public_table

from .common import Row, Setup, measure_process


def _pipeline(classifier: Any, rows: Any, labels: Any) -> Any:
    text = [name for name in rows if rows[name].dtype.kind not in "if"]
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((encoder, text), remainder=StandardScaler())
    return make_pipeline(columns, classifier).fit(rows, labels)


def run(setup: Setup) -> list[Row]:
    adult, rng = public_table("adult"), np.random.default_rng(0)
    rows, labels = adult.drop(columns="income"), adult["income"]
    kinds = (LogisticRegression(max_iter=200), HistGradientBoostingClassifier(random_state=0))
    models = [_pipeline(kind, rows, labels) for kind in kinds]
    large = adult.sample(setup.size(1_000_000), replace=True, random_state=0)
    large["fnlwgt"] += rng.integers(1000, size=len(large))
    old, new = (model.predict(large.drop(columns="income")) for model in models)
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("old.joblib", "new.joblib", "large.csv", "run")]
        for model, file in zip(models, files, strict=False):
            joblib.dump(model, file)
        large.to_csv(files[2], index=False)
        words = ["run", *files[:2], "--seeds", files[2], "--out", files[3], "--labels", "income"]
        seconds, megabytes, text = measure_process(
            ["-m", "deepxplore", *words, "--allow-code", "--json"]
        )
    return [
        {
            "rows": len(large),
            "differ": json.loads(text)["real_rows"]["differing"],
            "differ in pandas": int((old != new).sum()),
            "seconds": seconds,
            "peak MB": megabytes,
        }
    ]
