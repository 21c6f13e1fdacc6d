"""Finding where one grade ends and the next begins, from graded leaves of known percent."""

import numpy as np

from leafwise.arrays import Floats, Ints

# Other diseases steady the edges of one that has few photos, and are outvoted by one that has many.
_OTHER_CLASSES = 0.2


def fit_edges(percent: Floats, grades: Ints, weights: Floats, count: int) -> list[float]:
    """The `count - 1` rising, inclusive upper edges that grade the greatest weight of leaves right."""
    values, places = np.unique(percent, return_inverse=True)
    cuts = np.concatenate([[-1], (values[:-1] + values[1:]) / 2, [100]])
    at_value = np.zeros((count, len(values) + 1))
    np.add.at(at_value, (grades, places + 1), weights)
    below = at_value.cumsum(axis=1)
    # best[g][c]: the most that grades up to g get right among the leaves below cut c.
    best = [below[0]]
    for grade in range(1, count):
        best.append(below[grade] + np.maximum.accumulate(best[-1] - below[grade]))
    edges, cut = [], len(values)
    for grade in range(count - 1, 0, -1):
        gains = (best[grade - 1] - below[grade])[: cut + 1]
        ties = np.flatnonzero(gains >= gains.max() - 1e-9)
        cut = int(ties[len(ties) // 2])
        edges.append(float(cuts[cut]))
    return edges[::-1]


def edges_by_class(percent: Floats, grades: Ints, labels: Ints, classes: int, count: int) -> Floats:
    """(classes, count - 1)"""
    weights = (np.where(labels == label, 1, _OTHER_CLASSES) for label in range(classes))
    return np.array([fit_edges(percent, grades, each, count) for each in weights])


def grade_scores(percent: float, edges: Floats) -> Floats:
    """For each grade: highest at the one that `percent` falls in, and lower the further from it."""
    return 0.01 ** np.abs(np.arange(len(edges) + 1) - np.searchsorted(edges, percent))
