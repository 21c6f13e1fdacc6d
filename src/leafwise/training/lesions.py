"""What learning a segmenter and learning a detector share: the split, and the result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leafwise.arrays import Floats
from leafwise.datasets.dataset import Part
from leafwise.datasets.splits import Split, make_split
from leafwise.datasets.survey import Survey
from leafwise.datasets.traced import Traced
from leafwise.errors import LeafwiseError
from leafwise.model.card import Detecting, Viewing
from leafwise.training.job import TracedJob

if TYPE_CHECKING:
    from leafwise.training.teach import Taught

_LEAST_PHOTOS = 5


@dataclass(frozen=True)
class LearntLesions:
    taught: "Taught"
    viewing: Viewing | None
    detecting: Detecting | None
    members: dict[str, bytes]
    traced: Traced
    """With all that training found out about it."""
    survey: Survey
    split: Split


def traced_split(survey: Survey, percent: Floats, job: TracedJob) -> Split:
    is_spared = np.zeros(len(percent), bool)
    if job.classified:
        is_spared = np.isin(
            survey.leaves, survey.leaves[np.isin(survey.twins_in(job.classified), job.spared)]
        )
    parts: list[Part | None] = [
        "val" if spare and sample.part != "test" else sample.part
        for sample, spare in zip(survey.dataset.samples, is_spared, strict=True)
    ]
    learnable = np.array([part in (None, "train") for part in parts])
    if learnable.sum() < _LEAST_PHOTOS or not percent[learnable].any():
        cause = "".join(f" {path}: {why}." for path, why in list(survey.unreadable.items())[:1])
        raise LeafwiseError(
            f"{survey.dataset.source} has {learnable.sum()} usable training photos. It needs at least "
            f"{_LEAST_PHOTOS}, some with lesions; twenty is a good start.{cause}"
        )
    # Light, middling and heavy disease are each held out in proportion.
    thirds = np.searchsorted(np.quantile(percent[learnable], [1 / 3, 2 / 3]), percent)
    return make_split(
        parts, thirds, survey.leaves, np.zeros(len(parts), bool), job.recipe.answers.held_out, job.seed
    )
