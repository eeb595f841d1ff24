"""XGBoost's and LightGBM's boosters, in memory or in their native formats, which hold no code."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array, sigmoid, softmax
from ....core.errors import needs_extra, reading
from ..base import Loading, Pass, has_suffix
from ..labelled import with_labels_on_top
from .base import Tabular


def _is_booster(source: Any, library: str, suffixes: Sequence[str], start: bytes) -> bool:
    """An object of the library, or a file whose first bytes match the pattern `start`."""
    if has_suffix(source, *suffixes) and source.is_file():
        with reading(source, "a model", "Check the file."), source.open("rb") as file:
            return bool(re.search(start, file.read(64)))
    return type(source).__module__.startswith(library) and type(source).__name__ == "Booster"


def _classified(probabilities: Array) -> Pass:
    scores = np.array(probabilities, np.float64)
    scores = np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
    return Pass(with_labels_on_top(scores, scores.argmax(axis=1), clear_lead=True)[0])


class XGBoost(Tabular):
    def __init__(self, source: Any, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("boosting"):
            from xgboost import Booster
        with reading(source, "an XGBoost model", "Write it again with save_model."):
            booster = Booster(model_file=source) if isinstance(source, Path) else source
            objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
        self._booster = booster
        self.declare(booster.feature_names, booster.num_features())
        self.output = "softmax" if objective.startswith(("binary:", "multi:")) else "regression"
        # XGBClassifier stops at its best iteration, and a plain booster does not.
        best = booster.attr("best_iteration") if booster.attr("scikit_learn") else None
        self._rounds = (0, int(best) + 1 if best else 0)

    @staticmethod
    def recognises(source: Any) -> bool:
        return _is_booster(source, "xgboost", (".json", ".ubj", ".xgb", ".model"), b"learner")

    def fingerprint(self) -> str:
        return hashlib.sha256(self._booster.save_raw()).hexdigest()

    def predict(self, table: Any) -> Pass:
        import xgboost

        matrix = xgboost.DMatrix(table, enable_categorical=True)
        predict = partial(self._booster.predict, matrix, iteration_range=self._rounds)
        if self.output == "regression":
            return Pass(predict())
        margins = predict(output_margin=True).astype(np.float64)
        return _classified(sigmoid(margins) if margins.ndim == 1 else softmax(margins))


class LightGBM(Tabular):
    def __init__(self, source: Any, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("boosting"):
            from lightgbm import Booster
        with reading(source, "a LightGBM model", "Write it again with save_model."):
            booster = Booster(model_file=source) if isinstance(source, Path) else source
            objective = booster.dump_model(num_iteration=1).get("objective", "")
        self._booster, names = booster, booster.feature_name()
        self.declare(None if names[0] == "Column_0" else names, booster.num_feature())
        self.output = "softmax" if objective.startswith(("binary", "multiclass")) else "regression"

    @staticmethod
    def recognises(source: Any) -> bool:
        return _is_booster(source, "lightgbm", (".txt", ".lgb", ".model"), rb"^\s*tree(\s|$)")

    def fingerprint(self) -> str:
        return hashlib.sha256(self._booster.model_to_string().encode()).hexdigest()

    def predict(self, table: Any) -> Pass:
        outputs = np.asarray(self._booster.predict(table))
        if self.output == "regression":
            return Pass(outputs)
        return _classified(outputs / outputs.sum(1, keepdims=True) if outputs.ndim > 1 else outputs)
