"""What counts as a class in a study: a disease or, where photos are graded, a disease at a grade."""

import numpy as np
from msgspec.structs import replace

from leafwise.datasets.dataset import Dataset
from leafwise.language import Words
from leafwise.metrics.scores import NO_GRADE
from leafwise.model.crops import describe
from leafwise.studies.outcome import Outcome, Tested


class Answers:
    def __init__(self, dataset: Dataset, words: Words) -> None:
        self._grades = dataset.grade_numbers(dataset.grades).tolist()
        true = list(zip(dataset.label_numbers().tolist(), self._grades, strict=True))
        self._numbers = {pair: number for number, pair in enumerate(sorted(set(true)))}
        self.labels = np.array([self._numbers[pair] for pair in true])
        names, grades = [describe(label).common_name(words.lang) for label in dataset.classes], dataset.grades
        self.names = [
            names[label]
            if grade == NO_GRADE or grades[grade] == dataset.classes[label]
            else words("graded", name=names[label], grade=grades[grade])
            for label, grade in self._numbers
        ]

    def renumbered(self, outcome: Outcome) -> Outcome:
        """With `predicted` as numbers of these classes."""

        def number(sample: int, label: int, grade: int) -> int:
            # A photo with no grade is judged by its disease alone.
            ungraded = self._grades[sample] == NO_GRADE and (label, NO_GRADE) in self._numbers
            return self._numbers[label, NO_GRADE if ungraded else grade]

        def part(tested: Tested) -> Tested:
            return replace(
                tested, predicted=list(map(number, tested.samples, tested.predicted, tested.grades))
            )

        return replace(outcome, fold=part(outcome.fold), test=part(outcome.test))
