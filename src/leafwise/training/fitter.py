"""Heads on a table of features, and their outputs before calibration."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from leafwise.arrays import Floats, Ints
from leafwise.datasets.splits import assign_folds, can_hold_out
from leafwise.errors import LeafwiseError
from leafwise.metrics.scores import NO_GRADE
from leafwise.model.card import CurvePoint
from leafwise.model.head import Calibration, Dense, Familiarity, Linear
from leafwise.model.verdict import Outputs
from leafwise.recipes.schema import HeadStage
from leafwise.training.features import FeatureTable
from leafwise.training.hard import hard_rounds
from leafwise.training.heads import fit_familiarity, fit_linear
from leafwise.training.job import Job
from leafwise.training.stacking import fit_stacked
from leafwise.training.trained import Rounds

FOLDS = 5
_CURVE_PHOTOS = 3000


@dataclass(frozen=True)
class Raw:
    logits: Floats
    """(photos, rounds, classes)"""
    distances: Floats
    grade_logits: Floats

    def outputs(self, calibration: Calibration, kept_round: int, chosen: Ints) -> Iterator[Outputs]:
        named = calibration(self.logits[chosen, kept_round], self.distances[chosen])
        named["grade_probabilities"] = softmax(self.grade_logits[chosen], axis=1)
        return (dict(zip(named, row, strict=True)) for row in zip(*named.values(), strict=True))


@dataclass(frozen=True)
class Fitted:
    rounds: Rounds
    familiarity: Familiarity
    grades: Linear | None

    def raw(self, features: Floats) -> Raw:
        grades = self.grades(features) if self.grades else np.zeros((len(features), 1))
        logits = np.stack([classes(features) for classes in self.rounds.classes], axis=1)
        return Raw(logits, self.familiarity(features), grades)


@dataclass(frozen=True)
class Fitter:
    table: FeatureTable
    job: Job
    learnt: Rounds | None
    """The classifier, if gradient stages have trained it already."""
    grade_count: int

    def fit(self, samples: Ints) -> Fitted:
        photos, channels = self.job.photos, self.table.channels
        looks, graded = (
            self.table.as_met(samples)[..., :channels],
            samples[photos.grades[samples] != NO_GRADE],
        )
        labels = photos.labels[samples].repeat(looks.shape[1])
        return Fitted(
            self.learnt or self._rounds(samples),
            fit_familiarity(looks.reshape(-1, channels), labels, photos.classes),
            self._linear(graded, photos.grades, self.grade_count) if self.grade_count else None,
        )

    def out_of_fold(self, samples: Ints) -> tuple[Ints, Raw]:
        labels, groups = self.job.photos.labels[samples], self.job.photos.groups[samples]
        folds = assign_folds(labels, groups, FOLDS, self.job.seed)
        held = [
            chosen for fold in range(FOLDS) if (chosen := can_hold_out(labels, groups, folds == fold)).any()
        ]
        if not held:
            raise LeafwiseError("Too few distinct leaves to test on. Add photos of other leaves.")
        raws = [
            self.fit(samples[~chosen]).raw(self.table.plain(samples[chosen]))
            for chosen in self.job.progress.track(held, "step_folds", len(held))
        ]
        columns = zip(*((raw.logits, raw.distances, raw.grade_logits) for raw in raws), strict=True)
        return np.concatenate([samples[chosen] for chosen in held]), Raw(*map(np.concatenate, columns))

    def curve(self) -> list[CurvePoint]:
        """A head has no epochs; what its curve can tell is whether more photos would help."""
        split, points = self.job.split, []
        shuffled = np.random.default_rng(self.job.seed).permutation(split.train)[:_CURVE_PHOTOS]
        for share in (0.125, 0.25, 0.5, 1):
            some = shuffled[: max(2, round(share * len(shuffled)))]
            classes, accuracies, losses = self._classes(some), [], []
            for samples in (some, split.val):
                probabilities, labels = (
                    softmax(classes(self.table.plain(samples)), axis=1),
                    self.job.photos.labels[samples],
                )
                accuracies.append(float(np.mean(probabilities.argmax(axis=1) == labels)))
                losses.append(float(-np.log(probabilities[np.arange(len(labels)), labels] + 1e-6).mean()))
            points.append(CurvePoint(len(some), *accuracies, *losses))
        return points

    def _rounds(self, samples: Ints) -> Rounds:
        labels = self.job.photos.labels

        def retrain(hard: Ints) -> Dense | None:
            # A fit starts afresh, so it would forget a class that has no hard photo.
            return self._classes(hard) if np.isin(labels[samples], labels[hard]).all() else None

        how = self.job.recipe.hard_samples
        return hard_rounds(self._classes(samples), how, samples, self.table.plain(samples), retrain)

    def _classes(self, samples: Ints) -> Dense:
        return Dense((self._linear(samples, self.job.photos.labels, self.job.photos.classes),))

    def _linear(self, samples: Ints, targets: Ints, count: int) -> Linear:
        if not len(samples):
            return Linear(np.zeros((self.table.width, count)), np.zeros(count))
        stage, views = self.job.recipe.head_stage or HeadStage(), self.table.views(samples)
        weights = self.job.photos.balanced_weights(samples, stage.balance) / views.shape[1]
        labels, weights = np.repeat(targets[samples], views.shape[1]), np.repeat(weights, views.shape[1])
        features, spectrum = views.reshape(len(labels), -1), self.job.photos.spectrum
        if not (spectrum and self.job.recipe.head_stage):
            return fit_linear(features, labels, weights, count, stage)
        bands, channels = len(spectrum.wavelengths_nm), self.table.channels
        groups = np.repeat(self.job.photos.groups[samples], views.shape[1])
        parts = slice(channels - bands, channels), slice(-bands, None)
        with threadpool_limits(1):  # Threads only slow so many small fits.
            return fit_stacked(features, labels, weights, groups, count, parts, stage)
