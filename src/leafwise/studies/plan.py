"""The runs of a study: each row on each fold, the same folds for all."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from leafwise import __version__
from leafwise.datasets.findings import contradicted
from leafwise.datasets.groups import with_user_groups
from leafwise.datasets.splits import Split, make_folds
from leafwise.datasets.survey import Survey
from leafwise.images.framing import Framing
from leafwise.recipes.schema import Boxing, Lesions, Recipe, Segmenting
from leafwise.training.job import Resumes
from leafwise.training.pretrain import pretraining_dataset
from leafwise.training.start import Start, framing_for


@dataclass(frozen=True)
class Run:
    """All that a worker needs, beside the survey. Paths are absolute."""

    key: str
    """Sums up everything that decides the outcome."""
    data: str
    """Sums up the photos and their labels."""
    recipe: Recipe
    start: Start
    framing: Framing
    split: Split
    seed: int
    resumes: Resumes


class Planner:
    def __init__(self, survey: Survey, seed: int, folder: Path) -> None:
        dataset = survey.dataset
        samples = [replace(sample, path=sample.path.absolute()) for sample in dataset.samples]
        # Without the features that only the checks use, since it is sent to workers.
        self.survey = replace(
            survey, dataset=replace(dataset, samples=samples), appearance=survey.appearance[:0]
        )
        self.labels, self.groups = dataset.label_numbers(), with_user_groups(survey.leaves, dataset)
        self._seed, self._folder = seed, folder.absolute()
        self.data = digest_of(survey.digests, self.labels, self.groups, dataset.grade_numbers(dataset.grades))
        self.splits = cache(self._splits)

    def runs(self, recipe: Recipe, start: Start, folds: int) -> list[Run]:
        folders = tuple(str(Path(folder).absolute()) for folder in recipe.pretrain_folders)
        # Rows that differ only in what measures share their classifiers.
        measuring = {"lesions": Lesions(), "segmenter": Segmenting(), "detector": Boxing()}
        recipe = msgspec.structs.replace(recipe, name="", description="", pretrain=folders, **measuring)
        framing = framing_for(self.survey.dataset, recipe, start)
        facts = __version__, self.data, recipe, start.digest, framing, self._seed, _pretraining_files(recipe)
        shared = self._folder / f"{digest_of(facts)}.pretraining.resume"
        keys = [digest_of(facts, split.train, split.val, split.test) for split in self.splits(folds)]
        return [
            Run(
                key,
                self.data,
                recipe,
                start,
                framing,
                split,
                self._seed,
                Resumes(self._folder / f"{key}.resume", shared),
            )
            for key, split in zip(keys, self.splits(folds), strict=True)
        ]

    def _splits(self, folds: int) -> list[Split]:
        parts, left_out = (
            [s.part for s in self.survey.dataset.samples],
            contradicted(self.survey.digests, self.labels),
        )
        return make_folds(parts, self.labels, self.groups, left_out, folds, self._seed)


def _pretraining_files(recipe: Recipe) -> list[tuple[str, int]]:
    samples = pretraining_dataset(recipe).samples if recipe.pretrain_folders else []
    return [(str(sample.path), sample.path.stat().st_size) for sample in samples]


def digest_of(*facts: object) -> str:
    summary = hashlib.sha256()
    for fact in facts:
        text = fact.tolist() if isinstance(fact, np.ndarray) else msgspec.to_builtins(fact)
        summary.update(ascii(text).encode())
    return summary.hexdigest()[:20]
