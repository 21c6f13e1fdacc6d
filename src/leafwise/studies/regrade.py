"""A study's classifiers with their grades taken from lesions: a segmenter or a detector for each fold."""

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

import msgspec
import numpy as np
from msgspec.structs import replace

from leafwise.arrays import Flags, Ints
from leafwise.datasets.drawings import Tracing
from leafwise.datasets.splits import Split
from leafwise.datasets.survey import Survey, file_digest
from leafwise.datasets.traced import Traced
from leafwise.errors import LeafwiseError
from leafwise.metrics.scores import grade_holds
from leafwise.model.archive import ModelFile
from leafwise.model.grading import Sighting
from leafwise.model.verdict import Verdict
from leafwise.progress import Progress
from leafwise.recipes.schema import Recipe
from leafwise.studies.outcome import Outcome, Tested, keep_outcome, kept_outcome
from leafwise.studies.plan import Planner, digest_of
from leafwise.training.grading import chosen_source, fit_grader, fitting_photos, sight
from leafwise.training.job import TracedJob
from leafwise.training.learn import classes_of
from leafwise.training.measuring import MeasuringPart, finder_for, measuring_start, run_measuring


class _Sighted(msgspec.Struct, frozen=True):
    """What one fold's segmenter or detector saw. It is kept on disk, as a run's outcome is."""

    lesion_labels: tuple[str, ...]
    sightings: dict[int, Sighting | None]
    seen_before: list[bool]
    seconds: float


class Regrader:
    def __init__(
        self, lesions: Traced | ModelFile, planner: Planner, seed: int, folder: Path, progress: Progress
    ) -> None:
        self._lesions, self._planner, self._seed = lesions, planner, seed
        self._folder, self._progress, self._dataset = folder, progress, planner.survey.dataset
        self._source = digest_of(_contents(lesions))

    def __call__(self, recipe: Recipe, folds: int, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Where validation is to choose the source, the other folds choose for each."""
        if recipe.lesions.grade_from == "classifier":
            return list(outcomes)
        pairs = zip(self._planner.splits(folds), outcomes, strict=True)
        by_fold = [self._under_each_source(recipe, split, outcome) for split, outcome in pairs]
        right = [{name: self._right(own.fold) for name, own in sources.items()} for sources in by_fold]
        return [
            sources[
                chosen_source(
                    {name: np.concatenate([r[name] for r in right if r is not own]) for name in sources},
                    recipe.lesions,
                )
            ]
            for sources, own in zip(by_fold, right, strict=True)
        ]

    def _right(self, tested: Tested) -> Flags:
        grades = self._dataset.grade_numbers(self._dataset.grades)[tested.samples]
        named = self._planner.labels[tested.samples] == tested.predicted
        return named & grade_holds(grades, np.array(tested.grades))

    def _under_each_source(self, recipe: Recipe, split: Split, outcome: Outcome) -> dict[str, Outcome]:
        fitted = fitting_photos(self._dataset, split.train, self._seed)
        seen = self._sighted(recipe, split, fitted)
        grader = fit_grader(
            self._dataset,
            classes_of(self._dataset),
            fitted,
            seen.sightings,
            seen.lesion_labels,
            recipe.lesions,
        )
        if not grader:
            raise LeafwiseError("No leaf could be measured in the training photos.")

        def verdicts(tested: Tested) -> list[dict[str, Verdict]]:
            arrays = ({name: np.array(values) for name, values in own.items()} for own in tested.outputs)
            return [
                grader.verdicts(own, seen.sightings[n], 0)
                for n, own in zip(tested.samples, arrays, strict=True)
            ]

        def under(tested: Tested, each: list[dict[str, Verdict]], source: str) -> Tested:
            return replace(
                tested,
                predicted=[own[source].best for own in each],
                grades=[own[source].grade for own in each],
                seen_before=[
                    own or seen.seen_before[n]
                    for n, own in zip(tested.samples, tested.seen_before, strict=True)
                ],
            )

        on_fold, on_test = verdicts(outcome.fold), verdicts(outcome.test)
        return {
            source: replace(
                outcome,
                fold=under(outcome.fold, on_fold, source),
                test=under(outcome.test, on_test, source),
                seconds=outcome.seconds + seen.seconds,
            )
            for source in on_fold[0]
        }

    def _sighted(self, recipe: Recipe, split: Split, fitted: Ints) -> _Sighted:
        lesions, survey = self._lesions, self._planner.survey
        how = getattr(recipe, finder_for(recipe, lesions)) if isinstance(lesions, Traced) else None
        key = digest_of(self._planner.data, self._source, how, self._seed, split.train, split.val, split.test)
        if kept := kept_outcome(self._folder, key, _Sighted):
            return kept
        began, resume = perf_counter(), self._folder / f"{key}.resume"
        part = self._part(recipe, survey, split, resume)
        seconds, detecting = perf_counter() - began, part.card.detecting
        needed = np.concatenate([fitted, split.val, split.test])
        sighted = _Sighted(
            detecting.labels if detecting else (),
            dict(sight(part, self._dataset, needed, self._progress)),
            part.seen.among(survey, self._planner.groups).tolist(),
            seconds,
        )
        keep_outcome(self._folder, key, sighted)
        resume.unlink(missing_ok=True)
        return sighted

    def _part(self, recipe: Recipe, survey: Survey, split: Split, resume: Path) -> MeasuringPart:
        if isinstance(self._lesions, ModelFile):
            return MeasuringPart.of(self._lesions)
        started = measuring_start(recipe, self._lesions, None, self._progress)
        spared = [*split.val, *split.test]
        return run_measuring(
            TracedJob(self._lesions, *started, self._seed, resume, self._progress, survey, spared)
        )


def _contents(lesions: Traced | ModelFile) -> list[object]:
    if isinstance(lesions, ModelFile):
        return [file_digest(lesions.path)]
    return [
        *map(file_digest, lesions.tracings),
        *map(_traced, lesions.tracings.values()),
        str(lesions.legend),
        *lesions.diseases.values(),
        *(sample.part for sample in lesions.dataset.samples),
        *lesions.legend.kinds.values(),
    ]


def _traced(tracing: Tracing) -> object:
    if isinstance(tracing, Path):
        return file_digest(tracing)
    if isinstance(tracing, str):
        return tracing
    return [(shape.name, shape.points.tolist()) for shape in tracing.shapes]
