"""XGBoost's and LightGBM's own boosters, in memory or in their own formats, which hold no code."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array, sigmoid
from ....core.errors import needs_extra, reading
from ..base import Loading, Pass, has_suffix
from ..labelled import with_labels_on_top
from .base import Tabular


def _is_booster(source: Any, library: str) -> bool:
    return type(source).__module__.startswith(library) and type(source).__name__ == "Booster"


def _start(path: Path) -> bytes:
    with reading(path, "a model", "Check the file."), path.open("rb") as file:
        return file.read(64)


def _classified(probabilities: Array) -> Pass:
    scores = np.array(probabilities, np.float64)
    scores = np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
    return Pass(with_labels_on_top(scores, scores.argmax(axis=1), clear_lead=True)[0])


class XGBoost(Tabular):
    def __init__(self, source: Any, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("boosting"):
            import xgboost
        with reading(source, "an XGBoost model", "Write it again with save_model."):
            own = self._booster = (
                xgboost.Booster(model_file=source) if isinstance(source, Path) else source
            )
            self._objective = json.loads(own.save_config())["learner"]["objective"]["name"]
        self.declare(own.feature_names, own.num_features())
        self.output = (
            "softmax" if self._objective.startswith(("binary:", "multi:")) else "regression"
        )
        # XGBClassifier stops at its best iteration, and a plain booster does not.
        best = own.attr("best_iteration") if own.attr("scikit_learn") else None
        self._rounds = (0, int(best) + 1 if best else 0)

    @staticmethod
    def recognises(source: Any) -> bool:
        is_file = has_suffix(source, ".json", ".ubj", ".xgb", ".model") and source.is_file()
        return b"learner" in _start(source) if is_file else _is_booster(source, "xgboost")

    def fingerprint(self) -> str:
        return hashlib.sha256(self._booster.save_raw()).hexdigest()

    def predict(self, table: Any) -> Pass:
        import xgboost
        from scipy.special import softmax

        matrix, is_value = (
            xgboost.DMatrix(table, enable_categorical=True),
            self.output == "regression",
        )
        outputs = self._booster.predict(
            matrix, output_margin=not is_value, iteration_range=self._rounds
        )
        if is_value:
            return Pass(outputs)
        margins = outputs.astype(np.float64)
        return _classified(sigmoid(margins) if margins.ndim == 1 else softmax(margins, axis=1))


class LightGBM(Tabular):
    def __init__(self, source: Any, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("boosting"):
            import lightgbm
        with reading(source, "a LightGBM model", "Write it again with save_model."):
            own = self._booster = (
                lightgbm.Booster(model_file=source) if isinstance(source, Path) else source
            )
            objective = own.dump_model(num_iteration=1).get("objective", "")
        names = own.feature_name()
        self.declare(None if names[0] == "Column_0" else names, own.num_feature())
        self._classifies = objective.startswith(("binary", "multiclass"))
        self.output = "softmax" if self._classifies else "regression"

    @staticmethod
    def recognises(source: Any) -> bool:
        is_file = has_suffix(source, ".txt", ".lgb", ".model") and source.is_file()
        return (
            _start(source).split()[:1] == [b"tree"] if is_file else _is_booster(source, "lightgbm")
        )

    def fingerprint(self) -> str:
        return hashlib.sha256(self._booster.model_to_string().encode()).hexdigest()

    def predict(self, table: Any) -> Pass:
        outputs = np.asarray(self._booster.predict(table))
        if not self._classifies:
            return Pass(outputs)
        return _classified(
            outputs / outputs.sum(axis=1, keepdims=True) if outputs.ndim > 1 else outputs
        )
