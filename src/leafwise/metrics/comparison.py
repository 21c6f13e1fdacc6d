"""Means over folds, and whether two of them differ.

Folds share most of their training photos, so their scores vary less than those of separate studies would.
Nadeau and Bengio (2003) correct for this by widening the variance of a mean from 1/k to 1/k + 1/(k - 1).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr, stdtrit

from leafwise.arrays import Flags, Floats


def mean_interval(values: Floats, least_variance: float = 0) -> tuple[float, float]:
    """95%, from one value for each fold."""
    half = stdtrit(len(values) - 1, 0.975) * _standard_error(values, least_variance)
    return float(values.mean() - half), float(values.mean() + half)


def share_interval(shares: Floats, counts: Floats) -> tuple[float, float]:
    """Folds that agree by luck are still no surer than their `counts` of leaves allow."""
    share = (shares @ counts + 0.5) / (counts.sum() + 1)
    low, high = mean_interval(shares, float(np.mean(share * (1 - share) / counts)))
    return max(low, 0), min(high, 1)


def paired_p_value(one: Sequence[Flags], other: Sequence[Flags], counts: Floats) -> float:
    """The corrected resampled t-test, two-sided, on which photos of each fold the two got right."""
    pairs = list(zip(one, other, strict=True))
    gaps = np.array([a.mean() - b.mean() for a, b in pairs])
    # The same gap in every fold is no proof, if it rests on a leaf or two.
    sampling = float(np.mean([(a != b).mean() for a, b in pairs] / counts))
    error = _standard_error(gaps, sampling)
    return float(2 * stdtr(len(gaps) - 1, -abs(gaps.mean()) / error)) if error else 1.0


def holm(p_values: Floats) -> Floats:
    """Raised for their number, since among many comparisons one is small by chance."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1)


def _standard_error(values: Floats, least_variance: float) -> float:
    folds = len(values)
    return float(np.sqrt(max(values.var(ddof=1), least_variance) * (1 / folds + 1 / (folds - 1))))
