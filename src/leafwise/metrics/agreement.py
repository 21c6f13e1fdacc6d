"""How well measured severities and ordered grades agree with true ones."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from leafwise.arrays import Floats, Ints
from leafwise.metrics.detection import Named

_RESAMPLES = 1000
# A bootstrap of fewer leaves gives an interval that is itself luck.
LEAST_FOR_INTERVAL = 8


def require_with(figure: float | None, *others: float | None) -> None:
    """For scores that are read from a card."""
    if figure is not None and None in others:
        raise ValueError("a score lacks the figures that go with it")


class Concordance(NamedTuple):
    """Lin's: `ccc` = `precision` (Pearson's r) × `bias` (1 where there is none)."""

    ccc: float
    precision: float
    bias: float


class MeasuringScores(msgspec.Struct, frozen=True, kw_only=True):
    count: int
    answered: float
    """The share of photos that got a percentage. The figures on percentages are of those."""
    severity_ccc: float | None
    ccc_interval: tuple[float, float] | None
    ccc_precision: float | None
    ccc_bias: float | None
    mean_error: float | None
    """Measured minus traced, in percentage points."""
    mean_absolute_error: float | None
    lesion_iou: float | None
    """Over the pixels of all photos together."""
    map50: float | None = None
    """A detector's mean average precision at an IoU of 0.5."""
    map_by_label: bool = True
    """False where the tracings have labels that the detector lacks, so that all lesions count as one kind."""
    method: Annotated[str, msgspec.Meta(pattern="^(test|held_out|seen)$")]
    """Which photos these are."""
    leaked: int
    from_boxes: bool
    """Whether the tracings that it is compared with were mostly boxes."""
    unreadable: dict[str, str] = {}

    def __post_init__(self) -> None:
        require_with(self.severity_ccc, self.ccc_precision, self.ccc_bias)


@dataclass(frozen=True)
class Compared:
    """One photo's tracing beside its measurement."""

    sample: int
    group: int
    traced: float
    measured: float | None
    overlap: int
    union: int
    boxes: tuple[Named, Named] | None = None
    """Drawn and found, for a detector."""


def concordance(x: Floats, y: Floats) -> Concordance | None:
    """None where either does not vary."""
    if len(x) < 2 or not np.ptp(x) or not np.ptp(y):
        return None
    precision = float(np.corrcoef(x, y)[0, 1])
    bias = float(2 * x.std() * y.std() / (x.var() + y.var() + (x.mean() - y.mean()) ** 2))
    return Concordance(precision * bias, precision, bias)


def quadratic_kappa(true: Ints, predicted: Ints) -> float | None:
    """Cohen's kappa, with each miss weighted by its square."""
    by_chance = true.var() + predicted.var() + (true.mean() - predicted.mean()) ** 2
    return float(1 - np.mean((true - predicted) ** 2) / by_chance) if by_chance else None


def score_measuring(photos: list[Compared], method: str, leaked: int, from_boxes: bool) -> MeasuringScores:
    answered = [(p.traced, p.measured, p.group) for p in photos if p.measured is not None]
    traced, measured, groups = np.array(answered).reshape(-1, 3).T
    found, union = concordance(traced, measured), sum(photo.union for photo in photos)
    return MeasuringScores(
        count=len(photos),
        answered=len(answered) / len(photos),
        severity_ccc=found.ccc if found else None,
        ccc_interval=_interval(traced, measured, groups) if found else None,
        ccc_precision=found.precision if found else None,
        ccc_bias=found.bias if found else None,
        mean_error=float(np.mean(measured - traced)) if answered else None,
        mean_absolute_error=float(np.abs(measured - traced).mean()) if answered else None,
        lesion_iou=sum(photo.overlap for photo in photos) / union if union else None,
        method=method,
        leaked=leaked,
        from_boxes=from_boxes,
    )


def _interval(traced: Floats, measured: Floats, groups: Floats) -> tuple[float, float] | None:
    """95%, by resampling whole leaves."""
    leaves, leaf_of = np.unique(groups, return_inverse=True)
    if len(leaves) < LEAST_FOR_INTERVAL:
        return None
    rng, values = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(len(leaves), size=len(leaves)), minlength=len(leaves))[leaf_of]
        if found := concordance(traced.repeat(times), measured.repeat(times)):
            values.append(found.ccc)
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
