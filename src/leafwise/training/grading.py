"""Choosing where a model's grade comes from: the classifier, the diseased area, or fusion with a detector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from leafwise.arrays import Flags, Ints
from leafwise.datasets.dataset import Dataset
from leafwise.errors import LeafwiseError
from leafwise.images.decode import read_picture
from leafwise.metrics.scores import NO_GRADE, Predictions, score, with_sources
from leafwise.model.card import ClassInfo, Fusion, Grading
from leafwise.model.grading import Sighting, Voting, by_source
from leafwise.model.measurer import open_finder, sighting
from leafwise.model.verdict import Outputs, Verdict, as_predictions, grade_table, judge
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.recipes.schema import Lesions
from leafwise.severity.edges import edges_by_class
from leafwise.severity.fusion import extreme_thresholds
from leafwise.training.finish import LEAST_FRESH
from leafwise.training.fitter import FOLDS
from leafwise.training.measuring import MeasuringPart
from leafwise.training.run import Training

_MOST_FITTED = 1000
# A tie goes to the earlier. The detector alone is reported, but has no calibration to answer with.
_CANDIDATES = "classifier", "area", "fusion"

Sightings = Mapping[int, Sighting | None]


@dataclass(frozen=True)
class Grader:
    grading: Grading
    allowed: Flags
    voting: Voting | None

    def verdicts(self, outputs: Outputs, seen: Sighting | None, least: float) -> dict[str, Verdict]:
        sources = by_source(outputs, seen, self.grading, self.allowed, self.voting)
        return {name: judge(own, least, self.allowed) for name, own in sources.items()}


def require_source(how: Lesions, detects: bool | None) -> None:
    """`detects` is None where nothing measures."""
    if how.grade_from not in ("validation", "classifier") and detects is None:
        raise LeafwiseError(f"grade_from={how.grade_from} needs traced photos: give them with --lesions DIR.")
    if how.grade_from in ("detector", "fusion") and not detects:
        raise LeafwiseError(f"grade_from={how.grade_from} needs a detector: add --set finder=detector.")


def fitting_photos(dataset: Dataset, train: Ints, seed: int) -> Ints:
    graded = train[dataset.grade_numbers(dataset.grades)[train] != NO_GRADE]
    return np.random.default_rng(seed).permutation(graded)[:_MOST_FITTED]


def sight(part: MeasuringPart, dataset: Dataset, samples: Ints, progress: Progress) -> Sightings:
    finder = open_finder(part.card.viewing, part.card.detecting, part.members.__getitem__)

    def look(sample: int) -> Sighting | None:
        return sighting(finder.leaves_or_none(read_picture(dataset.samples[sample].path, part.card.at_least)))

    seen = progress.track(ordered_map(look, samples.tolist()), "step_measuring", len(samples))
    return dict(zip(samples.tolist(), seen, strict=True))


def fit_grader(
    dataset: Dataset,
    classes: Sequence[ClassInfo],
    fitted: Ints,
    sightings: Sightings,
    lesion_labels: Sequence[str],
    how: Lesions,
) -> Grader | None:
    """None if no leaf was found to fit on. Only a detector has `lesion_labels`."""
    found = {n: seen for n in fitted.tolist() if (seen := sightings[n])}
    if not found:
        return None
    grades, labels = dataset.grade_numbers(dataset.grades)[list(found)], dataset.label_numbers()[list(found)]
    known, voting, fusion = (grades, labels, len(classes), len(dataset.grades)), None, None
    edges = edges_by_class(np.array([seen.percent for seen in found.values()]), *known)
    if lesion_labels:
        voting = Voting(lesion_labels, dataset.classes)
        shares = np.array([voting.shares(seen)[n] for seen, n in zip(found.values(), labels, strict=True)])
        # A sick leaf with no box of its disease is a miss, and says nothing of where a grade ends.
        boxed = (shares > 0) | (grades == 0)
        shares, known = shares[boxed], (grades[boxed], labels[boxed], *known[2:])
        by_extremes = how.thresholds == "extremes"
        thresholds = (
            extreme_thresholds(shares, *known) if by_extremes else edges_by_class(shares, *known).clip(0)
        )
        fusion = Fusion(how.alpha, how.softness, tuple(map(tuple, thresholds.round(6).tolist())))
    grading = Grading("classifier", {}, tuple(map(tuple, edges.round(4).tolist())), fusion)
    return Grader(grading, grade_table(classes, dataset.grades), voting)


def chosen_source(right: Mapping[str, Flags], how: Lesions) -> str:
    if how.grade_from != "validation":
        return how.grade_from
    return max((name for name in _CANDIDATES if name in right), key=lambda name: right[name].sum())


def with_grading(done: Training, part: MeasuringPart, how: Lesions, progress: Progress) -> Training:
    """Leaves that `part` learnt from would flatter it, so they choose nothing, and are not scored."""
    card, dataset, made = done.card, done.survey.dataset, done.scored
    fresh = ~part.seen.among(done.survey, done.groups)
    fresh[done.split.train] = False
    val = done.val.where(fresh[done.val.samples])
    if (unknown := ~done.seen_before[val.samples]).sum() >= LEAST_FRESH:  # The others flatter the classifier.
        val = val.where(unknown)
    made, method = (
        (made.where(fair), card.scores.method) if (fair := fresh[made.samples]).any() else (made, "seen")
    )
    if not (val.true_grade != NO_GRADE).any():
        progress.note("note_no_grading")
        return done
    fitted = fitting_photos(dataset, done.split.train, card.seed)
    needed = np.unique(np.concatenate([fitted, val.samples, made.samples]))
    sightings, detecting = sight(part, dataset, needed, progress), part.card.detecting
    grader = fit_grader(dataset, card.classes, fitted, sightings, detecting.labels if detecting else (), how)
    if not grader:
        progress.note("note_no_grading")
        return done

    def verdicts(some: Predictions) -> list[dict[str, Verdict]]:
        pairs = zip(some.samples.tolist(), some.outputs, strict=True)
        return [grader.verdicts(outputs, sightings[n], card.min_confidence) for n, outputs in pairs]

    def under(some: Predictions, each: list[dict[str, Verdict]], sources: Sequence[str]) -> Predictions:
        picked = [own[source] for own, source in zip(each, sources, strict=True)]
        new = as_predictions(picked, some.samples, some.groups, some.true, some.true_grade)
        # Where the disease stands, so does the status that thresholds chosen without this photo gave.
        return replace(new, status=np.where(new.predicted == some.predicted, some.status, new.status))

    on_val, on_scored = verdicts(val), verdicts(made)
    right = {name: under(val, on_val, [name] * len(on_val)).both_right for name in on_val[0]}
    source = chosen_source(right, how)
    accuracy = {name: float(each.mean()) for name, each in right.items()}
    # A val photo is scored under the source that the other folds would choose.
    without = [
        chosen_source({name: each[val.groups % FOLDS != fold] for name, each in right.items()}, how)
        for fold in range(FOLDS)
    ]
    sources = np.where(np.isin(made.samples, val.samples), np.take(without, made.groups % FOLDS), source)
    scores, final, none = card.scores, done.scored, np.zeros(len(made.samples), bool)
    if (sources != "classifier").any():
        rescored, final = score(under(made, on_scored, sources.tolist()), none, method)
        kept = {
            name: getattr(scores, name) for name in ("leaked", "accuracy_with_leaked", "untested_classes")
        }
        scores = msgspec.structs.replace(rescored, **kept)
    each = {name: under(made, on_scored, [name] * len(on_scored)) for name in right}
    grading = msgspec.structs.replace(grader.grading, source=source, accuracy=accuracy)
    card = msgspec.structs.replace(card, grading=grading, scores=with_sources(scores, each, none))
    return replace(done, card=card, scored=final)
