"""Estimators and pipelines with scikit-learn's interface, in memory or from a file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError, needs_extra, reading
from ....core.files import file_hash
from ....core.hashing import stable_hash
from ....core.text import some_of
from ....readers.choosing import match
from ..base import Loading, Pass, has_suffix
from ..labelled import with_labels_on_top
from ..trust import untrusted
from .base import Tabular

_PICKLES = (".joblib", ".pkl", ".pickle")
# Their label is always their likeliest class, which saves asking them twice.
_LIKELIEST = (
    "ForestClassifier",
    "TreesClassifier",
    "TreeClassifier",
    "BoostingClassifier",
    "LogisticRegression",
    "MLPClassifier",
    "XGBClassifier",
    "LGBMClassifier",
)
# Beside what skops trusts: classes that only hold data, named one by one.
_TRUSTED = {
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
}


def _load(path: Path, allow_code: bool) -> Any:
    if path.suffix.lower() in _PICKLES:
        if not allow_code:
            raise untrusted(f"{path} is a pickle, which can run code. Better save it with skops")
        import joblib

        return joblib.load(path)
    with needs_extra("tables"):
        import skops.io
    unknown = skops.io.get_untrusted_types(file=path)
    if (risky := [name for name in unknown if name not in _TRUSTED]) and not allow_code:
        raise untrusted(f"{path} runs {some_of(risky, 4)}")
    return skops.io.load(path, trusted=unknown)


def _final(estimator: Any) -> Any:
    inner = getattr(estimator, "best_estimator_", None)
    if inner is None and hasattr(estimator, "steps"):
        inner = estimator.steps[-1][1]
    return estimator if inner is None else _final(inner)


def _fitted_categories(step: Any, columns: Sequence[Any]) -> Iterator[tuple[str, list[Any]]]:
    """What the encoders inside it know, as far as they can be traced to these columns."""
    columns = getattr(step, "feature_names_in_", columns)
    if hasattr(step, "categories_") and len(step.categories_) == len(columns):
        for name, categories in zip(columns, step.categories_, strict=True):
            yield str(name), categories.tolist()
    for _, inner, chosen in getattr(step, "transformers_", ()):
        if not isinstance(chosen, str | slice | int):
            positions = len(columns) and np.asarray(chosen).dtype.kind in "iub"
            names = np.asarray(columns)[chosen] if positions else chosen
            yield from _fitted_categories(inner, names)
    for _, inner in getattr(step, "steps", ()):
        yield from _fitted_categories(inner, columns)
    for name in ("best_estimator_", "estimator_"):
        if hasattr(step, name):
            yield from _fitted_categories(getattr(step, name), columns)


def refitted(estimator: Any, inputs: Any, labels: Array) -> Any:
    """A copy, fitted afresh. `labels` are places in its `classes_`."""
    import pandas
    from sklearn.base import clone

    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and hasattr(inputs, "iloc"):
        inputs = inputs[match([*names], [*inputs.columns])].set_axis(names, axis=1)
    elif names is not None:
        inputs = pandas.DataFrame(inputs, columns=names)
    elif hasattr(inputs, "iloc"):
        inputs = inputs.set_axis(range(inputs.shape[1]), axis=1)
    return clone(estimator).fit(inputs, estimator.classes_[np.asarray(labels, int)])


class Estimator(Tabular):
    """Its `predict` gives the answer, and its probabilities or decision function the scores."""

    opaque = True

    def __init__(self, source: Any, loading: Loading) -> None:
        super().__init__(source, loading)
        if isinstance(source, Path):
            with reading(source, "a saved estimator", "Save it again."):
                self._hash, self.estimator = file_hash(source), _load(source, loading.allow_code)
        else:
            self._hash, self.estimator = stable_hash(source), getattr(source, "__self__", source)
        model = self.estimator
        self.name = loading.name or (
            self.name if callable(source) else type(_final(model)).__name__
        )
        self._refuse_unfitted()
        names = getattr(model, "feature_names_in_", None)
        invented = names is not None and str(names[0]) == "Column_0"  # As LightGBM does.
        width = getattr(model, "n_features_in_", 0)
        self.declare(None if invented else names, width)
        self.categories = dict(_fitted_categories(model, self.columns or range(width)))
        self._classes = getattr(model, "classes_", None)
        self._multilabel = isinstance(self._classes, list) or getattr(model, "multilabel_", False)
        if self._classes is None or self._multilabel:
            self.output = "multilabel" if self._multilabel else "regression"
        else:
            self.class_names = [str(label) for label in self._classes.tolist()]
            scored = hasattr(model, "decision_function") and not hasattr(model, "predict_proba")
            self.output = "logits" if scored else "softmax"

    def _refuse_unfitted(self) -> None:
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            if not hasattr(self.estimator, "predict"):
                raise NotFittedError
            if hasattr(self.estimator, "__sklearn_tags__"):
                check_is_fitted(self.estimator)
        except NotFittedError:
            message = f"Model {self.name} is no fitted estimator. Call its fit first."
            raise InputError(message) from None

    @staticmethod
    def recognises(source: Any) -> bool:
        if getattr(source, "__name__", "") in ("predict", "predict_proba"):
            source = getattr(source, "__self__", None)
        is_estimator = hasattr(source, "get_params") and hasattr(source, "fit")
        is_file = has_suffix(source, ".skops", *_PICKLES)
        return is_file or (is_estimator and not isinstance(source, type))

    def fingerprint(self) -> str:
        return self._hash

    def predict(self, table: Any) -> Pass:
        model = self.estimator
        if self._classes is None or self._multilabel:
            return Pass(np.asarray(model.predict(table), np.float64))
        if hasattr(model, "steps") and len(model.steps) > 1 and not self._is_likeliest:
            model, table = model[-1], model[:-1].transform(table)
        scores = self._scores(model, table)
        if scores is not None and self._is_likeliest:
            labels = scores.argmax(axis=1)
        else:
            columns = {label: at for at, label in enumerate(self._classes.tolist())}
            labels = np.array([columns[label] for label in np.ravel(model.predict(table)).tolist()])
        if scores is None:
            return Pass(np.eye(len(self._classes))[labels])
        return Pass(with_labels_on_top(scores, labels, clear_lead=True)[0])

    @property
    def _is_likeliest(self) -> bool:
        return type(_final(self.estimator)).__name__.endswith(_LIKELIEST)

    def _scores(self, estimator: Any, table: Any) -> Array | None:
        if hasattr(estimator, "predict_proba"):
            return np.array(estimator.predict_proba(table), np.float64)
        if not hasattr(estimator, "decision_function"):
            return None
        scores = np.array(estimator.decision_function(table), np.float64)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return scores if scores.shape[1] == len(self.class_names) else None
