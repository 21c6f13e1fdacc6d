"""All that one training is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from leafwise.datasets.splits import Split
from leafwise.datasets.survey import Survey
from leafwise.datasets.traced import Traced
from leafwise.errors import LeafwiseError
from leafwise.progress import Progress
from leafwise.recipes.schema import Recipe
from leafwise.training.photos import Photos
from leafwise.training.start import Start


class Resumes(NamedTuple):
    """Where checkpoints may be kept."""

    training: Path
    pretraining: Path

    @classmethod
    def beside(cls, model: Path) -> Self:
        return cls(model.with_suffix(".resume"), model.with_suffix(".pretraining.resume"))

    def remove(self) -> None:
        for path in self:
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    start: Start
    photos: Photos
    split: Split
    seed: int
    resumes: Resumes
    progress: Progress


@dataclass(frozen=True)
class TracedJob:
    """For a segmenter or a detector."""

    traced: Traced
    recipe: Recipe
    start: Start
    seed: int
    resume: Path
    progress: Progress
    classified: Survey | None = None
    """The photos of a classifier that it will join, which tell each traced leaf's disease."""
    spared: Sequence[int] = ()
    """Those of them that test the classifier, and whose leaves are therefore not learnt from."""


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise LeafwiseError(f"The seed must be from 0 to {2**32 - 1}.")
