"""XGBoost's and LightGBM's boosters, in memory or in their native formats, which hold no code."""

import hashlib
import json
import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array, sigmoid, softmax
from ....core.errors import needs_extra, reading
from ..base import Loading, Pass, has_suffix
from ..labelled import with_labels_on_top
from .base import Tabular
from .codes import LightGBMCodes, XGBoostCodes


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


def targets(booster: Any) -> int:
    """How many labels an XGBoost booster gives for a row."""
    return int(json.loads(booster.save_config())["learner"]["learner_model_param"]["num_target"])


class Boosted(Tabular):
    @abstractmethod
    def _native(self, table: Any) -> Array: ...

    def answer(self, table: Any) -> Array:
        """A classifier's probabilities become labels as in the library's estimators."""
        values = self._native(table)
        if self.output == "softmax" and values.ndim > 1:
            return values.argmax(axis=1)
        return values if self.output == "regression" else (values > 0.5).astype(int)


class XGBoost(Boosted):
    def __init__(self, source: Any, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("boosting"):
            from xgboost import Booster
        with reading(source, "an XGBoost model", "Write it again with save_model."):
            booster = Booster(model_file=source) if isinstance(source, Path) else source
            learner = json.loads(booster.save_config())["learner"]
        self._booster = booster
        self.declare(booster.feature_names, booster.num_features(), XGBoostCodes(booster))
        self._objective = learner["objective"]["name"]
        # A file that an estimator saved answers as that does: it stops at its best iteration.
        saved_by = booster.attr("scikit_learn") or ""
        best = booster.attr("best_iteration") if saved_by else None
        is_linear = learner["gradient_booster"]["name"] == "gblinear"
        self._rounds = (0, int(best) + 1 if best and not is_linear else 0)
        classifies = (
            self._objective.startswith(("binary:", "multi:")) and "regressor" not in saved_by
        )
        if not classifies and "classifier" not in saved_by:
            self.output = "regression"
        else:
            self.output = "multilabel" if targets(booster) > 1 else "softmax"

    @staticmethod
    def recognises(source: Any) -> bool:
        return _is_booster(source, "xgboost", (".json", ".ubj", ".xgb", ".model"), b"learner")

    def fingerprint(self) -> str:
        return hashlib.sha256(self._booster.save_raw()).hexdigest()

    def _native(self, table: Any, *, margins: bool = False) -> Array:
        import xgboost

        return self._booster.predict(
            xgboost.DMatrix(table),
            output_margin=margins,
            iteration_range=self._rounds,
            validate_features=False,
        )

    def answer(self, table: Any) -> Array:
        gives_labels = self._objective == "multi:softmax"
        return self._native(table).astype(int) if gives_labels else super().answer(table)

    def predict(self, table: Any) -> Pass:
        if self.output == "regression":
            return Pass(self._native(table))
        if self._objective.startswith("multi:"):
            return _classified(softmax(self._native(table, margins=True).astype(np.float64)))
        # XGBClassifier cuts at one half, even where the objective gives no probability.
        values = self._native(table).astype(np.float64)
        if self.output == "multilabel":
            return Pass((values > 0.5).astype(np.float64))
        return _classified(values if "logistic" in self._objective else sigmoid(values - 0.5))


class LightGBM(Boosted):
    def __init__(self, source: Any, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("boosting"):
            from lightgbm import Booster
        with reading(source, "a LightGBM model", "Write it again with save_model."):
            booster = Booster(model_file=source) if isinstance(source, Path) else source
            objective = booster.dump_model(num_iteration=1).get("objective", "")
        self._booster, names = booster, booster.feature_name()
        self.declare(
            None if names[0] == "Column_0" else names, booster.num_feature(), LightGBMCodes(booster)
        )
        self.output = "softmax" if objective.startswith(("binary", "multiclass")) else "regression"

    @staticmethod
    def recognises(source: Any) -> bool:
        return _is_booster(source, "lightgbm", (".txt", ".lgb", ".model"), rb"^\s*tree(\s|$)")

    def fingerprint(self) -> str:
        return hashlib.sha256(self._booster.model_to_string().encode()).hexdigest()

    def _native(self, table: Any) -> Array:
        return np.asarray(self._booster.predict(table))

    def predict(self, table: Any) -> Pass:
        outputs = self._native(table)
        if self.output == "regression":
            return Pass(outputs)
        return _classified(outputs / outputs.sum(1, keepdims=True) if outputs.ndim > 1 else outputs)
