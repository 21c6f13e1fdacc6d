"""Choosing where a model's grade comes from: the diseased area, or the classifier."""

from dataclasses import replace

import msgspec
import numpy as np

from leafwise.arrays import Flags, Ints
from leafwise.images.decode import FULL_SIZE, read_picture
from leafwise.metrics.scores import NO_GRADE, Predictions, score
from leafwise.model.card import Grading
from leafwise.model.seen import Seen
from leafwise.model.segmenter import Segmenter
from leafwise.model.verdict import best_grade, grade_table
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.severity.edges import edges_by_class, grade_scores
from leafwise.severity.leaf_map import percent_diseased
from leafwise.training.fitter import FOLDS
from leafwise.training.run import Training

_MOST_FITTED = 1000


def with_grading(done: Training, segmenter: Segmenter, seen: Seen, progress: Progress) -> Training:
    """`seen` is what the segmenter learnt from: those leaves would flatter it, so they choose nothing."""
    card, dataset = done.card, done.survey.dataset
    grades, labels = dataset.grade_numbers(card.grades), dataset.label_numbers()
    graded, allowed = grades != NO_GRADE, grade_table(card.classes, card.grades)
    fitted = np.random.default_rng(card.seed).permutation(done.split.train[graded[done.split.train]])[
        :_MOST_FITTED
    ]
    fresh = ~done.survey.shown_before(seen.digests, seen.fingerprints, done.groups)
    fresh[done.split.train] = False
    val = done.val.where((fresh & graded)[done.val.samples])
    if not len(val.samples):
        return done

    def measure(sample: int) -> float:
        leaves = segmenter.leaves_or_none(read_picture(dataset.samples[sample].path, FULL_SIZE))
        return percent_diseased(leaves) if leaves else np.nan

    percent = np.full(len(grades), np.nan)
    needed = np.unique(np.concatenate([fitted, val.samples, done.scored.samples[fresh[done.scored.samples]]]))
    percent[needed] = list(progress.track(ordered_map(measure, needed), "step_measuring", len(needed)))
    fitted = fitted[np.isfinite(percent[fitted])]
    if not len(fitted):
        return done
    edges = edges_by_class(
        percent[fitted], grades[fitted], labels[fitted], len(card.classes), len(card.grades)
    )

    def by_area(made: Predictions) -> Ints:
        """Where no leaf is found, the classifier's grade stands."""
        return np.array(
            [
                best_grade(grade_scores(percent[n], edges[best]), allowed[best])
                if np.isfinite(percent[n])
                else own
                for n, best, own in zip(made.samples, made.predicted, made.predicted_grade, strict=True)
            ]
        )

    right = {"area": by_area(val) == val.true_grade, "classifier": val.predicted_grade == val.true_grade}

    def area_wins(some: Flags) -> bool:
        return bool(right["area"][some].sum() > right["classifier"][some].sum())

    grading = Grading(
        "area" if area_wins(np.ones(len(val.samples), bool)) else "classifier",
        {source: float(each.mean()) for source, each in right.items()},
        tuple(map(tuple, edges.round(4).tolist())),
    )
    # A val photo is scored under the source that the other folds would choose.
    made = done.scored
    wins_without = np.array([area_wins(val.groups % FOLDS != fold) for fold in range(FOLDS)])
    uses_area = np.where(
        np.isin(made.samples, val.samples), wins_without[made.groups % FOLDS], grading.source == "area"
    )
    made = replace(made, predicted_grade=np.where(uses_area, by_area(made), made.predicted_grade))
    counted = fresh[made.samples] | ~uses_area.any()
    rescored = score(made, ~counted, card.scores.method)[0]
    names = "grade_accuracy", "joint_accuracy", "kappa", "within_one_grade"
    scores = msgspec.structs.replace(card.scores, **{name: getattr(rescored, name) for name in names})
    return replace(done, card=msgspec.structs.replace(card, grading=grading, scores=scores), scored=made)
