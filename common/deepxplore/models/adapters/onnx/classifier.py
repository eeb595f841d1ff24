"""Files that give a label: it is their answer, whatever their scores say."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ....core.arrays import Array, flat
from ....core.errors import InputError
from ..converted import Named
from ..labelled import are_probabilities, with_labels_on_top
from .graph import Graph, attributes, classes_of, shape_of, type_of


@dataclass(frozen=True)
class Classifier:
    """Attributes:
    classes: Empty if the file does not list them; then a label above 0 is the second of two.
    score_outputs: None, one, or one for each class.
    pairwise: Whether there is a score for each pair of classes.
    by_votes: Whether it is an SVC, whose label may contradict its scores on some inputs.
    sigmoid: Whether a single score is a probability, and not a signed distance.
    classical: Whether it was converted from an estimator, and so gets the same clear lead.
    """

    label_output: str
    classes: list[Any]
    score_outputs: list[str]
    pairwise: bool = False
    by_votes: bool = False
    sigmoid: bool = False
    classical: bool = False

    @property
    def name(self) -> str:
        return self.score_outputs[0] if len(self.score_outputs) == 1 else self.label_output

    def scores(self, outputs: Named) -> tuple[Array, bool]:
        """Scores in which each row's label is on top, and whether another class was."""
        labels, count = self._columns(outputs[self.label_output].ravel()), len(self.classes) or 2
        if not self.score_outputs:
            return (labels[:, None] == np.arange(count)).astype(np.float32), False
        scores = np.hstack([flat(outputs[name]) for name in self.score_outputs], dtype=np.float32)
        if self.pairwise:
            scores = _votes(scores, count)
        if scores.shape[1] == 1 and count == 2:
            middle, side = 0.5 * self.sigmoid, np.where(labels, 1, -1)[:, None]
            against = (scores - middle) * side < 0
            return np.where(against, 2 * middle - scores, scores), bool(against.any())
        if scores.shape[1] != count:
            raise ValueError(f"it gives {scores.shape[1]} scores for {count} classes")
        return with_labels_on_top(scores, labels, clear_lead=self.classical)

    def activation(self, scores: Array) -> str:
        if scores.shape[1] == 1:
            return "sigmoid" if self.sigmoid else "none"
        finite = scores[np.isfinite(scores).all(axis=1)]
        return "softmax" if are_probabilities(finite).all() else "none"

    def _columns(self, labels: Array) -> Array:
        if not self.classes:
            return (labels > 0).astype(int)
        columns = {label: at for at, label in enumerate(self.classes)}
        return np.array([columns[label] for label in labels.tolist()])


def find_classifier(graph: Graph) -> Classifier | None:
    """The file's label output with its classes and scores, if it has just one."""
    zipped = graph.zipped_classes()
    scores = [n for n in graph.outputs if n in zipped or type_of(graph.outputs[n]).kind == "f"]
    labels = {
        name: classes
        for name, output in graph.outputs.items()
        if name not in scores and output.type.HasField("tensor_type")
        if (shape_of(output) or ())[1:] in ((), (1,))
        if (classes := _classes(graph, name)) or name.endswith("label")
    }
    if len(labels) != 1:
        return None
    ((label, classes),) = labels.items()
    shapes = [shape_of(graph.outputs[name]) or () for name in scores]
    if len(scores) != 1:
        if not scores and not classes and len(graph.outputs) == 1:
            raise InputError(
                f"{graph.path} gives only a label, and does not list its classes. Export it with "
                "its scores too."
            )
        one_each = len(scores) in (0, len(classes)) and all(len(shape) == 1 for shape in shapes)
        return Classifier(label, classes, scores) if classes and one_each else None
    classes = zipped.get(scores[0], classes)
    origin = graph.origin(scores[0], "ZipMap")
    settings = attributes(origin) if origin.op_type == "SVMClassifier" else {}
    pairwise = len(settings.get("vectors_per_class", ())) > 2 and not settings.get("prob_a")
    width, count = (*shapes[0][1:], None)[0], len(classes) or 2
    if not classes and width != 1:
        return None
    if not (pairwise or width in (None, count) or (width, count) == (1, 2)):
        return Classifier(label, classes, [])  # The other output is something else.
    by_votes = bool(attributes(graph.origin(label)).get("vectors_per_class"))
    sigmoid = origin.op_type == "Sigmoid"
    return Classifier(label, classes, scores, pairwise, by_votes, sigmoid, graph.is_classical)


def _classes(graph: Graph, label: str) -> list[Any]:
    origin = graph.origin(label)
    if origin.op_type in ("ArrayFeatureExtractor", "Gather"):
        return graph.constant(origin.input[0])
    if origin.op_type in ("ArgMax", "ArgMin"):
        shape = graph.inferred_shape(origin.input[0]) or ()
        if len(shape) == 2:
            return list(range(shape[1] or 0))
    if origin.op_type.startswith(("Greater", "Less")) and label.endswith("label"):
        return [0, 1]
    return classes_of(origin)


def _votes(pairs: Array, count: int) -> Array:
    """Each class's wins, and its margins in under a third of a win, as scikit-learn has them."""
    wins, margins = np.zeros((2, len(pairs), count), np.float32)
    for score, (first, second) in zip(pairs.T, combinations(range(count), 2), strict=True):
        wins[:, first] += score > 0
        wins[:, second] += score <= 0
        margins[:, first] += score
        margins[:, second] -= score
    return wins + margins / (3 * (np.abs(margins) + 1))
