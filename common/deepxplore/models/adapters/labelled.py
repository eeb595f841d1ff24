"""For models that give a label beside their scores. The label is their answer."""

import numpy as np

from ...core.arrays import Array

# In logits: small, but more than the gate takes for float error.
_LEAST_LEAD = 0.002


def are_probabilities(scores: Array) -> Array:
    return (scores.min(axis=1) > -0.01) & (np.abs(scores.sum(axis=1) - 1) < 0.01)


def with_labels_on_top(
    scores: Array, labels: Array, *, clear_lead: bool = False
) -> tuple[Array, bool]:
    """Scores in which each row's label leads, and whether another class led before.

    Each row is changed by itself, so that it does not depend on its batch.

    Args:
        clear_lead: Widen any slight lead, and not only a tie. A forest's answer at one half is as
            real as any other, since it does not depend on the processor.
    """
    rows, probabilities = np.arange(len(scores)), are_probabilities(scores)
    labelled = scores[rows, labels]
    against = labelled < scores.max(axis=1)
    # Distances, and a two-class SVC's scores, run the other way.
    scores[against & (labelled == scores.min(axis=1)) & ~probabilities] *= -1
    tops = scores.argmax(axis=1)
    best = scores[rows, tops]
    scores[rows, tops] = scores[rows, labels]
    scores[rows, labels] = -np.inf
    second = scores.max(axis=1)
    clear = second + _LEAST_LEAD * np.where(probabilities, second, np.maximum(np.abs(second), 1))
    scores[rows, labels] = np.where(clear_lead | (best == second), np.maximum(best, clear), best)
    return scores, bool(against.any())
