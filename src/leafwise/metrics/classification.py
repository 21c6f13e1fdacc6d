"""How well predicted classes agree with true ones.

Not from scikit-learn: `evaluate` and each card's types would wait a second for it to load.
"""

import math

import numpy as np

from leafwise.arrays import Flags, Floats, Ints

_Z_95 = 1.959964


def confusion_matrix(true: Ints, predicted: Ints, classes: int) -> Ints:
    """(true, predicted) counts."""
    return np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, classes)


def precision_recall_f1(confusion: Ints) -> tuple[Floats, Floats, Floats]:
    """For each class; 0 where there is nothing to divide by."""
    right, predicted, true = np.diag(confusion), confusion.sum(axis=0), confusion.sum(axis=1)
    return (
        right / np.maximum(predicted, 1),
        right / np.maximum(true, 1),
        2 * right / np.maximum(predicted + true, 1),
    )


def effective_count(groups: Ints) -> float:
    """Kish's: photos of one leaf are one piece of evidence."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def accuracy_interval(right: Flags, groups: Ints) -> tuple[float, float]:
    """Wilson's 95% interval."""
    count = effective_count(groups)
    share, spread = float(right.mean()), _Z_95**2 / count
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def accuracy_by_share_answered(confidence: Floats, right: Flags) -> tuple[Floats, Floats]:
    """(share answered, accuracy among them), answering the most confident photos first."""
    answered = np.arange(1, len(right) + 1)
    return answered / len(right), np.cumsum(right[np.argsort(-confidence, kind="stable")]) / answered
