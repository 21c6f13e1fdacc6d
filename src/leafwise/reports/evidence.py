"""All that a report says about a model on some photos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leafwise.arrays import Ints
from leafwise.datasets.dataset import Sample
from leafwise.datasets.findings import Findings
from leafwise.metrics.classification import confusion_matrix
from leafwise.metrics.scores import NO_GRADE, STATUSES, Predictions, Scores
from leafwise.model.classifier import Model
from leafwise.reports.tables import Row


@dataclass(frozen=True)
class Evidence:
    model: Model
    samples: Sequence[Sample]
    scores: Scores
    scored: Predictions
    findings: Findings | None = None

    def confusion(self) -> tuple[Ints, Ints]:
        """(the classes that occur, their matrix)"""
        shown = np.union1d(self.scored.true, self.scored.predicted)
        matrix = confusion_matrix(self.scored.true, self.scored.predicted, len(self.model.card.classes))
        return shown, matrix[np.ix_(shown, shown)]

    def grade_confusion(self) -> Ints:
        """In the grades' order, over the photos that have both a true and a predicted one."""
        count, pairs = (
            len(self.model.card.grades),
            np.stack([self.scored.true_grade, self.scored.predicted_grade]),
        )
        true, predicted = pairs[:, ((pairs != NO_GRADE) & (pairs < count)).all(axis=0)]
        return confusion_matrix(true, predicted, count)

    def worst_mistakes(self, most: int) -> Predictions:
        wrong = self.scored.where(~self.scored.right)
        return wrong.where(np.argsort(-wrong.confidence, kind="stable")[:most])

    def milliseconds_per_photo(self) -> float:
        """The network alone, on one core."""
        return self.model.graph.milliseconds(self.model.card.framing.read(self.samples[0].path))


def prediction_rows(
    model: Model, samples: Sequence[Sample], groups: Sequence[int], parts: Sequence[str], made: Predictions
) -> Iterator[Row]:
    """Every photo with its part of the split, and its prediction where it was tested on."""
    yield "path", "label", "grade", "group", "split", "predicted", "predicted_grade", "confidence", "status"
    labels, place = model.card.labels, {sample: n for n, sample in enumerate(made.samples.tolist())}
    for number, sample in enumerate(samples):
        prediction: Row = [None] * 4
        if (n := place.get(number)) is not None:
            grade = (
                None if made.predicted_grade[n] == NO_GRADE else model.card.grades[made.predicted_grade[n]]
            )
            prediction = (
                labels[made.predicted[n]],
                grade,
                round(float(made.confidence[n]), 5),
                STATUSES[made.status[n]],
            )
        yield str(sample.path), sample.label, sample.grade, groups[number], parts[number], *prediction
