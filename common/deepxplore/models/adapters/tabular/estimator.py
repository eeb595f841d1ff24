"""Estimators and pipelines with scikit-learn's interface, in memory or from a file."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array, softmax
from ....core.errors import InputError, reading
from ....core.files import file_hash
from ....core.hashing import stable_hash
from ....readers.choosing import match
from ..base import Loading, Pass, has_suffix
from ..labelled import are_probabilities, with_labels_on_top
from .base import Tabular
from .boosters import targets
from .codes import codes_of
from .files import PICKLES, load_estimator

# Their label is their likeliest class, which saves asking them twice where that leads clearly.
_LIKELIEST = {
    "DecisionTreeClassifier",
    "ExtraTreesClassifier",
    "GradientBoostingClassifier",
    "HistGradientBoostingClassifier",
    "LGBMClassifier",
    "LogisticRegression",
    "MLPClassifier",
    "RandomForestClassifier",
    "XGBClassifier",
}
_CLEAR = 1e-4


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
    for name in ("best_estimator_", "estimator_", "_preprocessor"):
        if hasattr(step, name):
            yield from _fitted_categories(getattr(step, name), columns)


def _dropped_columns(estimator: Any) -> list[str]:
    """Those that a ColumnTransformer at the start of a pipeline passes to no transformer."""
    first = getattr(estimator, "best_estimator_", estimator)
    while hasattr(first, "steps"):
        first = first.steps[0][1]
    if not (given := getattr(first, "_transformer_to_input_indices", None)):
        return []
    used = {at for name, inner, _ in first.transformers_ if inner != "drop" for at in given[name]}
    names = getattr(first, "feature_names_in_", ())
    return [str(name) for at, name in enumerate(names) if at not in used]


def _unwrapped(estimator: Any) -> Any:
    """The estimator that gets the table as it is, which may be a booster."""
    while True:
        if len(getattr(estimator, "steps", ())) == 1:
            estimator = estimator.steps[0][1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            return estimator


def _labels(model: Any) -> list[Any] | None:
    """What `predict` may say, in the order of its scores. None for a regressor."""
    if hasattr(model, "classes_"):
        return np.asarray(model.classes_).tolist()
    tags = model.__sklearn_tags__() if hasattr(model, "__sklearn_tags__") else None
    kind = tags.estimator_type if tags else getattr(model, "_estimator_type", None)
    if kind == "outlier_detector":
        return [-1, 1]
    if hasattr(model, "subcluster_labels_"):
        return np.unique(model.subcluster_labels_).tolist()
    groups = getattr(model, "cluster_centers_", getattr(model, "means_", None))
    return None if groups is None or kind == "regressor" else [*range(len(groups))]


def _labels_by_output(model: Any) -> list[list[Any]]:
    """For a classifier that gives several labels for a row, those of each. Otherwise empty."""
    classes = getattr(model, "classes_", None)
    if classes is None:
        return []
    if isinstance(classes, list) and np.ndim(classes[0]):
        return [np.asarray(labels).tolist() for labels in classes]
    if hasattr(model, "get_booster") and (count := targets(model.get_booster())) > 1:
        return [[0, 1]] * count
    kind = getattr(getattr(model, "_label_binarizer", None), "y_type_", "")
    is_multilabel = kind.startswith("multilabel") or getattr(model, "multilabel_", False)
    return [[0, 1]] * len(classes) if is_multilabel else []


def refitted(estimator: Any, inputs: Any, labels: Array) -> Any:
    """A copy, fitted afresh. `labels` are places in its `classes_`."""
    import pandas
    from sklearn.base import clone

    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and hasattr(inputs, "iloc"):
        inputs = inputs.reindex(columns=match([*names], [*inputs.columns])).set_axis(names, axis=1)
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
                self._hash = file_hash(source)
                self.estimator = load_estimator(source, loading.allow_code)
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
        self.declare(None if invented else names, width, codes_of(_unwrapped(model)))
        if not self.codes:
            self.categories = dict(_fitted_categories(model, self.columns or range(width)))
            self.unread = _dropped_columns(model)
        final = _final(model)
        # A flag for each label that an output may take. Of 0 and 1, one flag says all.
        self._flags = [
            (at, label)
            for at, labels in enumerate(_labels_by_output(final))
            for label in ([1] if {*labels} <= {0, 1} else labels)
        ]
        self._classes = None if self._flags else _labels(final)
        self._is_likeliest = type(final).__name__ in _LIKELIEST
        if self._flags:
            self.output = "multilabel"
            if any(label != 1 for _, label in self._flags):
                self.class_names = [f"output {at} is {label}" for at, label in self._flags]
        elif self._classes is None:
            self.output = "regression"
        else:
            self.class_names = [str(label) for label in self._classes]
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
        is_file = has_suffix(source, ".skops", *PICKLES)
        return is_file or (is_estimator and not isinstance(source, type))

    def fingerprint(self) -> str:
        return self._hash

    def answer(self, table: Any) -> Array:
        return self._call(self.estimator.predict, table)

    def _call(self, method: Any, table: Any) -> Array:
        with warnings.catch_warnings():
            if self.codes:  # It gets an array of codes on purpose.
                warnings.filterwarnings("ignore", "X does not have valid feature names")
            result = method(table)
        return np.asarray(result.toarray() if hasattr(result, "toarray") else result)

    def predict(self, table: Any) -> Pass:
        if self._flags:
            labels = self.answer(table).reshape(len(table), -1)
            flags = [labels[:, at] == label for at, label in self._flags]
            return Pass(np.column_stack(flags).astype(np.float64))
        if self._classes is None:
            return Pass(self.answer(table).astype(np.float64))
        model, count = self.estimator, len(table)
        if hasattr(model, "steps") and len(model.steps) > 1:
            model, table = model[-1], model[:-1].transform(table)
        scores = self._scores(model, table)
        if scores is not None and self._is_likeliest and _has_clear_leads(scores):
            labels = scores.argmax(axis=1)
        else:
            labels = self._places(self._call(model.predict, table), count)
        certain = np.eye(len(self._classes))[labels]
        if scores is None:
            return Pass(certain)
        scores = np.where(np.isfinite(scores).all(axis=1, keepdims=True), scores, certain)
        if self.output == "softmax":  # Objectives such as binary:logitraw give no probabilities.
            scores = np.where(are_probabilities(scores)[:, None], scores, softmax(scores))
        return Pass(with_labels_on_top(scores, labels, clear_lead=True)[0])

    def _places(self, labels: Array, count: int) -> Array:
        if labels.size != count:
            raise InputError(
                f"Model {self.name} gives several labels for a row, and does not tell their "
                "classes. Wrap it in a function that gives a flag for each, with --output "
                "multilabel."
            )
        places = {label: at for at, label in enumerate(self._classes or ())}
        return np.array([places[label] for label in labels.ravel().tolist()])

    def _scores(self, estimator: Any, table: Any) -> Array | None:
        name = "predict_proba" if self.output == "softmax" else "decision_function"
        if not hasattr(estimator, name):
            return None
        scores = self._call(getattr(estimator, name), table).astype(np.float64)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return scores if scores.shape[1:] == (len(self.class_names),) else None


def _has_clear_leads(scores: Array) -> bool:
    ranked = np.sort(scores, axis=1)
    return scores.shape[1] > 1 and bool((ranked[:, -1] - ranked[:, -2] > _CLEAR).all())
