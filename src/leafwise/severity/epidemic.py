"""The figures by which a trial is reported."""

from collections.abc import Sequence

import numpy as np


def severity_index(grades: Sequence[float], top: float) -> float:
    """The disease severity index (病情指数), from 0 to 100."""
    return 100 * sum(grades) / (len(grades) * top)


def audpc(days: Sequence[float], severities: Sequence[float]) -> float:
    """The area under the disease progress curve, by trapezoids. `days` rise."""
    return float(np.trapezoid(severities, days))


def standard_error(values: Sequence[float]) -> float | None:
    return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
