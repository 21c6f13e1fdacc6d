"""From a graph's outputs to a class, a status and a grade."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leafwise.arrays import Flags, Floats, Ints
from leafwise.metrics.scores import NO_GRADE, STATUSES, Predictions
from leafwise.model.card import ClassInfo

OK, UNSURE, UNFAMILIAR = map(STATUSES.index, ("ok", "unsure", "unfamiliar"))
Outputs = Mapping[str, Floats]
GRADED_OUTPUTS = "probabilities", "unfamiliarity", "grade_probabilities"


class Verdict(NamedTuple):
    best: int
    confidence: float
    status: int
    grade: int
    outputs: Outputs | None = None
    """Kept where there are grades, to be judged again under another source of the grade."""


def grade_table(classes: Sequence[ClassInfo], grades: Sequence[str]) -> Flags:
    """(classes, grades): which grades each class may have."""
    return np.array([[grade in entry.grades for grade in grades] for entry in classes], bool)


def judge(outputs: Outputs, min_confidence: float, grades: Flags, allowed: Flags | None = None) -> Verdict:
    """Limiting the classes to `allowed` never raises a probability, so it cannot make a poor match sure."""
    probabilities = outputs["probabilities"]
    best = int((probabilities if allowed is None else np.where(allowed, probabilities, -1)).argmax())
    confidence = float(probabilities[best])
    if not outputs["unfamiliarity"][best] <= 1:
        status = UNFAMILIAR
    else:
        status = OK if confidence >= min_confidence else UNSURE
    if not grades.size:
        return Verdict(best, confidence, status, NO_GRADE)
    grade = best_grade(outputs["grade_probabilities"], grades[best])
    return Verdict(best, confidence, status, grade, {name: outputs[name] for name in GRADED_OUTPUTS})


def best_grade(scores: Floats, allowed: Flags) -> int:
    return int(np.where(allowed, scores, -1).argmax()) if allowed.any() else NO_GRADE


def pool(photos: Sequence[Outputs], verdicts: Sequence[Verdict], healthy: Flags) -> Outputs:
    """Several leaves of one plant as one. A mean, since a product would count one plant's look many times."""
    statuses = np.array([verdict.status for verdict in verdicts])
    looks_healthy = healthy[[verdict.best for verdict in verdicts]]
    voters = statuses != UNFAMILIAR
    strange = voters.mean() < 0.5
    if strange:
        voters = ~voters
    elif ((statuses == OK) & ~looks_healthy).any():
        voters &= ~looks_healthy  # A sick plant has healthy leaves too; they must not outvote a sick one.
    chosen = [outputs for outputs, votes in zip(photos, voters, strict=True) if votes]
    pooled = {name: np.mean([outputs[name] for outputs in chosen], axis=0) for name in chosen[0]}
    nearest = np.min([outputs["unfamiliarity"] for outputs in chosen], axis=0)
    return pooled | {"unfamiliarity": np.full(len(nearest), np.inf) if strange else nearest}


def as_predictions(
    verdicts: Sequence[Verdict], samples: Ints, groups: Ints, true: Ints, grade: Ints
) -> Predictions:
    best, confidence, status, predicted_grade, outputs = map(np.array, zip(*verdicts, strict=True))
    return Predictions(samples, groups, true, best, confidence, status, grade, predicted_grade, outputs)
