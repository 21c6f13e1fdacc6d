"""A model's predictions on labelled photos, and the scores that sum them up."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from leafwise.arrays import Flags, Floats, Ints
from leafwise.metrics.agreement import quadratic_kappa, require_with
from leafwise.metrics.calibration import calibration_error
from leafwise.metrics.classification import accuracy_interval, confusion_matrix, precision_recall_f1

STATUSES: tuple[Literal["ok", "unsure", "unfamiliar"], ...] = ("ok", "unsure", "unfamiliar")
NO_GRADE = -1
Method = Annotated[str, msgspec.Meta(pattern="^(test|held_out|out_of_fold|validation|seen)$")]
Source = Literal["classifier", "area", "detector", "fusion"]


class SourceScores(msgspec.Struct, frozen=True):
    accuracy: float
    grade_accuracy: float | None
    joint_accuracy: float | None


class Scores(msgspec.Struct, frozen=True, omit_defaults=True):
    count: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    balanced_accuracy: float
    macro_f1: float
    calibration_error: float
    answered: float
    accuracy_when_answered: float | None
    method: Method
    """Which photos these are."""
    leaked: int
    """Photos left out of every figure above, because training saw the same leaf."""
    accuracy_with_leaked: float | None = None
    grade_accuracy: float | None = None
    joint_accuracy: float | None = None
    kappa: float | None = None
    """Of the grades, with quadratic weights."""
    within_one_grade: float | None = None
    sources: dict[Source, SourceScores] | None = None
    """On the same photos, under each source of the grade."""
    untested_classes: tuple[str, ...] = ()
    robustness: dict[str, float] | None = None
    unreadable: dict[str, str] | None = None

    def __post_init__(self) -> None:
        require_with(self.leaked or None, self.accuracy_with_leaked)
        require_with(self.grade_accuracy, self.joint_accuracy)
        require_with(self.kappa, self.within_one_grade)


@dataclass(frozen=True)
class Predictions:
    """One entry for each photo. Classes, grades and statuses are numbers."""

    samples: Ints
    groups: Ints
    true: Ints
    predicted: Ints
    confidence: Floats
    status: Ints
    true_grade: Ints
    predicted_grade: Ints
    outputs: NDArray[np.object_]
    """The graph's, where there are grades."""

    @property
    def right(self) -> Flags:
        return self.true == self.predicted

    @property
    def both_right(self) -> Flags:
        return self.right & grade_holds(self.true_grade, self.predicted_grade)

    def where(self, chosen: Flags | Ints) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


def grade_holds(true: Ints, predicted: Ints) -> Flags:
    """Where the grade is right, or the photo has none."""
    return (true == predicted) | (true == NO_GRADE)


def score(everything: Predictions, leaked: Flags, method: str) -> tuple[Scores, Predictions]:
    """The scores, and the photos behind them: those that did not leak, unless all did."""
    if leaked.all():
        leaked, method = ~leaked, "seen"
    kept = everything.where(~leaked)
    confusion = confusion_matrix(
        kept.true, kept.predicted, int(max(kept.true.max(), kept.predicted.max())) + 1
    )
    _, recall, f1 = precision_recall_f1(confusion)
    present = confusion.sum(axis=1) > 0
    answered = kept.status == STATUSES.index("ok")
    graded = kept.true_grade != NO_GRADE
    grade_right = kept.true_grade == kept.predicted_grade
    grades = kept.true_grade[graded], kept.predicted_grade[graded]
    scores = Scores(
        count=len(kept.true),
        accuracy=float(kept.right.mean()),
        accuracy_interval=accuracy_interval(kept.right, kept.groups),
        balanced_accuracy=float(recall[present].mean()),
        macro_f1=float(f1[present].mean()),
        calibration_error=calibration_error(kept.confidence, kept.right),
        answered=float(answered.mean()),
        accuracy_when_answered=float(kept.right[answered].mean()) if answered.any() else None,
        method=method,
        leaked=int(leaked.sum()),
        accuracy_with_leaked=float(everything.right.mean()) if leaked.any() else None,
        grade_accuracy=float(grade_right[graded].mean()) if graded.any() else None,
        joint_accuracy=float(kept.both_right.mean()) if graded.any() else None,
        kappa=quadratic_kappa(*grades) if graded.any() else None,
        within_one_grade=float(np.mean(np.abs(grades[0] - grades[1]) <= 1)) if graded.any() else None,
    )
    return scores, kept


def with_sources(scores: Scores, sources: Mapping[str, Predictions], leaked: Flags) -> Scores:
    each = {name: score(made, leaked, scores.method)[0] for name, made in sources.items()}
    brief = {name: SourceScores(s.accuracy, s.grade_accuracy, s.joint_accuracy) for name, s in each.items()}
    return msgspec.structs.replace(
        scores, sources=brief if scores.joint_accuracy is not None and brief else None
    )
