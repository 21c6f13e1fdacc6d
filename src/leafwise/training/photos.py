"""The photos of one training, decoded and labelled."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from leafwise.arrays import Floats, Input, Ints
from leafwise.datasets.dataset import Dataset
from leafwise.datasets.findings import contradicted
from leafwise.datasets.groups import with_user_groups
from leafwise.datasets.splits import Split, make_split
from leafwise.datasets.survey import Survey, survey_photos
from leafwise.errors import LeafwiseError
from leafwise.images.decode import read_sides
from leafwise.images.framing import Framing
from leafwise.images.spectra import Spectrum
from leafwise.images.store import PixelStore
from leafwise.model import matcher
from leafwise.progress import Progress
from leafwise.training.memo import Memo

_STRIDE = 32
_LONGEST_ASPECT = 3.0


@dataclass(frozen=True)
class Photos:
    store: PixelStore
    spectrum: Spectrum | None
    survey: Survey
    labels: Ints
    grades: Ints
    groups: Ints
    weights: Floats
    """How often each is shown, against the others."""
    memo: Memo = field(default_factory=Memo)

    @classmethod
    def of(cls, survey: Survey, store: PixelStore, spectrum: Spectrum | None) -> Self:
        dataset = survey.dataset
        labels, grades = dataset.label_numbers(), dataset.grade_numbers(dataset.grades)
        weights = np.array([sample.weight for sample in dataset.samples])
        return cls(store, spectrum, survey, labels, grades, with_user_groups(survey.leaves, dataset), weights)

    @property
    def input_hw(self) -> tuple[int, int]:
        return self.store.shape[0], self.store.shape[1]

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def pixels(self, sample: int) -> Input:
        return self.store[self.survey.rows[sample]]

    def balanced_weights(self, samples: Ints, balance: float) -> Floats:
        """`weights` with rare classes raised; their mean is 1."""
        labels, weights = self.labels[samples], self.weights[samples]
        weights = weights * np.bincount(labels, weights)[labels] ** -balance
        return weights / weights.mean()


@contextmanager
def surveyed_photos(dataset: Dataset, framing: Framing, folder: Path, progress: Progress) -> Iterator[Photos]:
    """Photos that do not fit in memory go into `folder`."""
    dataset.require_trainable()
    with PixelStore(framing.shape, len(dataset.samples), folder) as store:

        def keep(row: int, picture: Image.Image) -> None:
            store[row] = framing(picture)

        survey = survey_photos(
            dataset, matcher.matcher(), matcher.INPUT_HW, progress, max(framing.input_hw), keep
        )
        require_enough(survey)
        yield Photos.of(survey, store, framing.spectrum)


def require_enough(survey: Survey) -> None:
    try:
        survey.dataset.require_trainable()
    except LeafwiseError as error:
        cause = "".join(f" Unreadable: {path}: {why}." for path, why in list(survey.unreadable.items())[:1])
        raise LeafwiseError(f"{error}{cause}") from error


def input_shape(paths: list[Path], size: int) -> tuple[int, int]:
    """About `size` squared pixels, as long and narrow as the photos: squashing a leaf hides its spots."""
    sides = filter(None, map(read_sides, paths[:: max(1, len(paths) // 100)]))
    aspect = min(float(np.median([long / short for long, short in sides] or [1])), _LONGEST_ASPECT)
    if aspect < 1.2:
        return size, size
    height, width = (max(1, round(size * aspect**power / _STRIDE)) * _STRIDE for power in (-0.5, 0.5))
    return height, width


def usual_split(photos: Photos, held_out: float, seed: int) -> Split:
    parts = [sample.part for sample in photos.survey.dataset.samples]
    left_out = contradicted(photos.survey.digests, photos.labels)
    return make_split(parts, photos.labels, photos.groups, left_out, held_out, seed)
