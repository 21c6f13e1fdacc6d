"""From a trunk to a calibrated classifier, with predictions from photos that chose nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leafwise.arrays import Flags, Floats, Ints
from leafwise.datasets.splits import Split, assign_folds, can_hold_out
from leafwise.errors import LeafwiseError
from leafwise.metrics.calibration import softmax
from leafwise.metrics.scores import NO_GRADE, Predictions
from leafwise.model.card import CurvePoint
from leafwise.model.graph import classifier_graph
from leafwise.model.head import Calibration, Head, Linear
from leafwise.model.runtime import Graph
from leafwise.model.verdict import Outputs, Verdict, as_predictions, judge
from leafwise.progress import Progress
from leafwise.recipes.schema import HeadStage, Recipe
from leafwise.training.calibrate import calibrate
from leafwise.training.features import FeatureTable, compute_features
from leafwise.training.heads import fit_familiarity, fit_linear
from leafwise.training.photos import Photos
from leafwise.training.trained import Trained

_FOLDS = 5
_OUT_OF_FOLD_UP_TO = 3000
_FAMILIARITY_PHOTOS = 8000
_LEAST_FRESH = 20


@dataclass(frozen=True)
class Finished:
    graph: bytes
    min_confidence: float
    learnt_from: Ints
    val: Predictions
    out_of_fold: bool
    curve: list[CurvePoint]


@dataclass(frozen=True)
class _Raw:
    """A head's uncalibrated outputs."""

    logits: Floats
    distances: Floats
    grade_logits: Floats

    def outputs(self, calibration: Calibration, chosen: Ints) -> Iterator[Outputs]:
        named = calibration(self.logits[chosen], self.distances[chosen])
        named["grade_probabilities"] = softmax(self.grade_logits[chosen])
        return (dict(zip(named, row, strict=True)) for row in zip(*named.values(), strict=True))


def finish(
    trained: Trained,
    recipe: Recipe,
    photos: Photos,
    split: Split,
    seen_before: Flags,
    grades: Flags,
    seed: int,
    progress: Progress,
) -> Finished:
    """`seen_before`: the starting model learnt from these."""
    stage = recipe.head_stage
    train, val = split.train, split.val
    # With no gradient stage a head costs a second, so every photo can be tested on in turn.
    out_of_fold = (
        not split.val_given and not recipe.gradient_stages and len(train) + len(val) <= _OUT_OF_FOLD_UP_TO
    )
    if out_of_fold:
        train = val = np.union1d(train, val)
    fitted_on = train if stage else _some_of_each_class(train, photos.labels, seed)
    table = compute_features(trained.trunk, photos, fitted_on, val, recipe, seed, progress)
    fitter = _Fitter(table, photos, trained.classes, stage, grades.shape[1])

    head = fitter.fit(fitted_on)
    val, raw = fitter.out_of_fold(train, seed, progress) if out_of_fold else (val, fitter.raw(head, val))
    # Photos that the features were learnt from look more familiar than a new leaf will.
    fresh = ~seen_before[val] if (~seen_before[val]).sum() >= _LEAST_FRESH else np.ones(len(val), bool)
    labels = photos.labels[val]

    def calibrated_on(chosen: Flags) -> Calibration:
        return calibrate(raw.logits[chosen], raw.distances[chosen], labels[chosen], recipe.answers)

    # Each photo is judged by a temperature and thresholds that were chosen without it.
    verdicts: dict[int, Verdict] = {}
    folds = assign_folds(labels, photos.groups[val], _FOLDS, seed)
    for fold in np.unique(folds):
        others, own = fresh & (folds != fold), np.flatnonzero(folds == fold)
        calibration = calibrated_on(others if others.any() else fresh)
        for n, outputs in zip(own.tolist(), raw.outputs(calibration, own), strict=True):
            verdicts[n] = judge(outputs, calibration.min_confidence, grades)
    in_order = [verdicts[n] for n in range(len(val))]

    calibration = calibrated_on(fresh)
    graph = classifier_graph(trained.trunk, table.channels, head, calibration)
    _check_graph(
        graph, photos, val[:4], list(fitter.raw(head, val[:4]).outputs(calibration, np.arange(len(val[:4]))))
    )
    return Finished(
        graph=graph,
        min_confidence=calibration.min_confidence,
        learnt_from=train,
        val=as_predictions(in_order, val, photos.groups[val], labels, photos.grades[val]),
        out_of_fold=out_of_fold,
        curve=trained.curve or fitter.curve(split, seed),
    )


@dataclass(frozen=True)
class _Fitter:
    table: FeatureTable
    photos: Photos
    learnt: Linear | None
    stage: HeadStage | None
    grade_count: int

    def fit(self, samples: Ints) -> Head:
        photos, graded = self.photos, samples[self.photos.grades[samples] != NO_GRADE]
        looks = self.table.as_met(samples)[..., : self.table.channels]
        return Head(
            self._classes(samples),
            fit_familiarity(
                looks.reshape(-1, self.table.channels),
                photos.labels[samples].repeat(looks.shape[1]),
                photos.classes,
            ),
            self._linear(graded, photos.grades, self.grade_count) if self.grade_count else None,
        )

    def raw(self, head: Head, samples: Ints) -> _Raw:
        features = self.table.plain(samples)
        grades = head.grades(features) if head.grades else np.zeros((len(samples), 1))
        return _Raw(head.classes(features), head.familiarity(features), grades)

    def out_of_fold(self, samples: Ints, seed: int, progress: Progress) -> tuple[Ints, _Raw]:
        labels, groups = self.photos.labels[samples], self.photos.groups[samples]
        folds = assign_folds(labels, groups, _FOLDS, seed)
        held = [
            chosen for fold in range(_FOLDS) if (chosen := can_hold_out(labels, groups, folds == fold)).any()
        ]
        if not held:
            raise LeafwiseError("Too few distinct leaves to test on. Add photos of other leaves.")
        raws = [
            self.raw(self.fit(samples[~h]), samples[h]) for h in progress.track(held, "step_folds", len(held))
        ]
        columns = zip(*((raw.logits, raw.distances, raw.grade_logits) for raw in raws), strict=True)
        return np.concatenate([samples[chosen] for chosen in held]), _Raw(*map(np.concatenate, columns))

    def curve(self, split: Split, seed: int) -> list[CurvePoint]:
        """A head has no epochs; what its curve can tell is whether more photos would help."""
        shuffled = np.random.default_rng(seed).permutation(split.train)[:_OUT_OF_FOLD_UP_TO]
        points = []
        for share in (0.125, 0.25, 0.5, 1):
            some = shuffled[: max(2, round(share * len(shuffled)))]
            classes, accuracies, losses = self._classes(some), [], []
            for samples in (some, split.val):
                probabilities, labels = (
                    softmax(classes(self.table.plain(samples))),
                    self.photos.labels[samples],
                )
                accuracies.append(float(np.mean(probabilities.argmax(axis=1) == labels)))
                losses.append(float(-np.log(probabilities[np.arange(len(labels)), labels] + 1e-6).mean()))
            points.append(CurvePoint(len(some), *accuracies, *losses))
        return points

    def _classes(self, samples: Ints) -> Linear:
        if self.stage or not self.learnt:
            return self._linear(samples, self.photos.labels, self.photos.classes)
        unused = self.table.width - len(self.learnt.weights)
        return replace(self.learnt, weights=np.pad(self.learnt.weights, [(0, unused), (0, 0)]))

    def _linear(self, samples: Ints, targets: Ints, count: int) -> Linear:
        if not len(samples):
            return Linear(np.zeros((self.table.width, count)), np.zeros(count))
        stage, views = self.stage or HeadStage(), self.table.views(samples)
        weights = self.photos.balanced_weights(samples, stage.balance) / views.shape[1]
        labels, weights = np.repeat(targets[samples], views.shape[1]), np.repeat(weights, views.shape[1])
        return fit_linear(views.reshape(len(labels), -1), labels, weights, count, stage.penalty)


def _some_of_each_class(samples: Ints, labels: Ints, seed: int) -> Ints:
    if len(samples) <= _FAMILIARITY_PHOTOS:
        return samples
    shuffled = np.random.default_rng(seed).permutation(samples)
    each = _FAMILIARITY_PHOTOS // (int(labels.max()) + 1) + 1
    return np.concatenate([shuffled[labels[shuffled] == n][:each] for n in np.unique(labels[samples])])


def _check_graph(graph: bytes, photos: Photos, samples: Ints, expected: Sequence[Outputs]) -> None:
    run = Graph(graph)
    for sample, wanted in zip(samples, expected, strict=True):
        found = run(photos.pixels(sample))
        if not all(
            np.allclose(found[n], wanted[n], rtol=0.02, atol=0.02) for n in ("probabilities", "unfamiliarity")
        ):
            raise LeafwiseError("The finished graph disagrees with the trained model, so it was not saved.")
