"""Whether confidence means what it says."""

import numpy as np

from leafwise.arrays import Flags, Floats, Ints

_BINS = 10


def reliability(confidence: Floats, right: Flags) -> tuple[Floats, Floats, Ints]:
    """(mean confidence, accuracy, count) for each of ten equal bins that has photos."""
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    return (
        np.bincount(bins, confidence)[used] / counts[used],
        np.bincount(bins, right)[used] / counts[used],
        counts[used],
    )


def calibration_error(confidence: Floats, right: Flags) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy."""
    claimed, found, counts = reliability(confidence, right)
    return float(np.average(np.abs(claimed - found), weights=counts))
