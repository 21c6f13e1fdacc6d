"""From a trunk to a calibrated classifier, with predictions from photos that chose nothing."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leafwise.arrays import Flags, Floats, Ints
from leafwise.datasets.splits import assign_folds
from leafwise.errors import LeafwiseError
from leafwise.metrics.scores import Predictions
from leafwise.model.card import CurvePoint, HardRound
from leafwise.model.graph import classifier_graph
from leafwise.model.head import Calibration, Dense, Head
from leafwise.model.runtime import Graph
from leafwise.model.verdict import Outputs, Verdict, as_predictions, judge
from leafwise.training.calibrate import calibrate
from leafwise.training.features import feature_table
from leafwise.training.fitter import FOLDS, Fitter
from leafwise.training.hard import round_to_keep
from leafwise.training.job import Job
from leafwise.training.photos import Photos
from leafwise.training.trained import Trained

_OUT_OF_FOLD_UP_TO = 3000
_FAMILIARITY_PHOTOS = 8000
LEAST_FRESH = 20


@dataclass(frozen=True)
class Finished:
    graph: bytes
    classes: Dense
    min_confidence: float
    learnt_from: Ints
    val: Predictions
    val_losses: Floats
    """The cross-entropy of each photo in `val`."""
    out_of_fold: bool
    curve: list[CurvePoint]
    hard_rounds: tuple[HardRound, ...]


def finish(trained: Trained, job: Job, seen_before: Flags, grades: Flags) -> Finished:
    """`seen_before`: the starting weights learnt from these."""
    recipe, photos, train, val = job.recipe, job.photos, job.split.train, job.split.val
    # With no gradient stage a head costs a second, so every photo can be tested on in turn.
    out_of_fold = (
        not job.split.val_given and not recipe.gradient_stages and len(train) + len(val) <= _OUT_OF_FOLD_UP_TO
    )
    if out_of_fold:
        train = val = np.union1d(train, val)
    has_all_features = (
        recipe.head_stage or recipe.hard_samples.rounds or recipe.gradient_stages[-1].on_features
    )
    fitted_on = train if has_all_features else _some_of_each_class(train, photos.labels, job.seed)
    table = feature_table(trained.trunk, recipe.stages[-1], fitted_on, job)
    fitter = Fitter(table, job, trained.rounds, grades.shape[1])

    fitted = fitter.fit(fitted_on)
    val, raw = fitter.out_of_fold(train) if out_of_fold else (val, fitted.raw(table.plain(val)))
    # Photos that the features were learnt from look more familiar than a new leaf will.
    fresh = ~seen_before[val] if (~seen_before[val]).sum() >= LEAST_FRESH else np.ones(len(val), bool)
    labels = photos.labels[val]

    def chosen_by(some: Flags) -> tuple[Calibration, int]:
        kept = round_to_keep(raw.logits[some], labels[some])
        return calibrate(raw.logits[some, kept], raw.distances[some], labels[some], recipe.answers), kept

    # Each photo is judged by a round, a temperature and thresholds that were chosen without it.
    verdicts: dict[int, Verdict] = {}
    losses = np.empty(len(val))
    folds = assign_folds(labels, photos.groups[val], FOLDS, job.seed)
    for fold in np.unique(folds):
        others, own = fresh & (folds != fold), np.flatnonzero(folds == fold)
        calibration, kept = chosen_by(others if others.any() else fresh)
        for n, outputs in zip(
            own.tolist(), raw.outputs(calibration, kept if others.any() else 0, own), strict=True
        ):
            verdicts[n] = judge(outputs, calibration.min_confidence, grades)
            losses[n] = -np.log(max(outputs["probabilities"][labels[n]], 1e-7))
    in_order = [verdicts[n] for n in range(len(val))]

    calibration, kept = chosen_by(fresh)
    head = Head(fitted.rounds.classes[kept], fitted.familiarity, fitted.grades)
    graph, some = classifier_graph(trained.trunk, table.maps_shape, head, calibration), val[:4]
    _check_graph(
        graph, photos, some, fitted.raw(table.plain(some)).outputs(calibration, kept, np.arange(len(some)))
    )
    return Finished(
        graph=graph,
        classes=head.classes,
        min_confidence=calibration.min_confidence,
        learnt_from=train,
        val=as_predictions(in_order, val, photos.groups[val], labels, photos.grades[val]),
        val_losses=losses,
        out_of_fold=out_of_fold,
        curve=trained.curve or fitter.curve(),
        hard_rounds=tuple(
            HardRound(count, n < kept and fitted.rounds.classes[n + 1] is not fitted.rounds.classes[n])
            for n, count in enumerate(fitted.rounds.hard_photos)
        ),
    )


def _some_of_each_class(samples: Ints, labels: Ints, seed: int) -> Ints:
    if len(samples) <= _FAMILIARITY_PHOTOS:
        return samples
    shuffled = np.random.default_rng(seed).permutation(samples)
    each = _FAMILIARITY_PHOTOS // (int(labels.max()) + 1) + 1
    return np.concatenate([shuffled[labels[shuffled] == n][:each] for n in np.unique(labels[samples])])


def _check_graph(graph: bytes, photos: Photos, samples: Ints, expected: Iterable[Outputs]) -> None:
    run = Graph(graph)
    for sample, wanted in zip(samples, expected, strict=True):
        found = run(photos.pixels(sample))
        if not all(
            np.allclose(found[n], wanted[n], rtol=0.02, atol=0.02) for n in ("probabilities", "unfamiliarity")
        ):
            raise LeafwiseError("The finished graph disagrees with the trained model, so it was not saved.")
