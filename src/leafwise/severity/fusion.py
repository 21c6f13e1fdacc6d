"""Joining a detector's boxes with a classifier's answer (Ni Zhitao et al. 2023).

A *share* is the area of the union of one disease's boxes over the leaf's, Su/Sl. A *table* is (classes,
grades): the score of each disease at each grade. A class without grades has all its score in column 0.
"""

import numpy as np

from leafwise.arrays import Flags, Floats, Ints

_EXTREMES = 3
_LEAST_WIDTH = 1e-4


def extreme_thresholds(shares: Floats, grades: Ints, labels: Ints, classes: int, count: int) -> Floats:
    """(classes, count - 1): λ is the mean of the three largest shares below an edge and the three smallest
    above it. A disease with no leaf on one side takes the λ of all diseases together.
    """

    def between(own: Flags, edge: int) -> float | None:
        below, above = (np.sort(shares[own & side]) for side in (grades <= edge, grades > edge))
        both = np.concatenate([below[-_EXTREMES:], above[:_EXTREMES]])
        return float(both.mean()) if len(below) and len(above) else None

    found = np.empty((classes, count - 1))
    for label, edge in np.ndindex(found.shape):
        tries = between(labels == label, edge), between(labels >= 0, edge), float((grades <= edge).any())
        found[label, edge] = next(value for value in tries if value is not None)
    return np.maximum.accumulate(found, axis=1)


def grade_confidence(shares: Floats, thresholds: Floats, softness: float) -> Floats:
    """A table whose rows sum to 1. With two grades a row is 1 - F and F."""
    widths = np.maximum(softness * thresholds, _LEAST_WIDTH)
    above = np.minimum.accumulate((1 + np.tanh((shares[:, None] - thresholds) / widths / 2)) / 2, axis=1)
    return -np.diff(above, prepend=1, append=0)


def within(table: Floats, allowed: Flags) -> Floats:
    """With each grade that a class cannot have moved to the nearest that it can."""
    places = np.arange(allowed.shape[1])
    nearest = np.where(allowed[:, None], np.abs(places[:, None] - places), np.inf).argmin(axis=2)
    return np.einsum("cg,cgh->ch", table, nearest[..., None] == places)


def classifier_table(probabilities: Floats, grade_probabilities: Floats, allowed: Flags) -> Floats:
    return probabilities[:, None] * _rows((grade_probabilities + 1e-12) * allowed)


def detector_table(
    votes: Floats, shares: Floats, thresholds: Floats, softness: float, allowed: Flags
) -> Floats:
    """`votes` are the boxes' mean class scores. A disease with no box of its own is split evenly."""
    graded = within(grade_confidence(shares, thresholds, softness), allowed)
    return votes[:, None] * np.where(shares[:, None] > 0, graded, _rows(allowed.astype(float)))


def fused(classifier: Floats, detector: Floats, alpha: float) -> Floats:
    return alpha * classifier + (1 - alpha) * detector


def _rows(table: Floats) -> Floats:
    table[~table.any(axis=1), 0] = 1
    return table / table.sum(axis=1, keepdims=True)
