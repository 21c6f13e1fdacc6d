"""The traced photos of one training or test, surveyed."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from leafwise.arrays import Flags, Floats, Ints, Pixels
from leafwise.datasets.survey import Survey, survey_photos
from leafwise.datasets.traced import Traced
from leafwise.errors import LeafwiseError, PhotoError
from leafwise.images.decode import FULL_SIZE, read_picture
from leafwise.images.store import PixelStore
from leafwise.model import matcher
from leafwise.model.outliner import builtin_segmenter
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.severity.leaf_map import LEAF, LESION, painted
from leafwise.training.patches import small_lesion, working_copy

_USUAL_SIDE, _LARGEST_SIDE = 320, 1024
_SMALL_LESION_PIXELS = 6
_SIZING_PHOTOS = 16
_NEARLY_ALL = 85


@dataclass(frozen=True)
class Tracings:
    """Arrays have a row for each readable sample."""

    store: PixelStore
    survey: Survey
    sides: Floats
    percent: Floats
    checksums: Ints

    def copy(self, sample: int) -> tuple[Pixels, float]:
        return self.store[self.survey.rows[sample]], self.sides[sample]


def traced_roles(traced: Traced, photo: Path, picture: Image.Image) -> Pixels:
    """Where the user traced no outline, the built-in model's stands in."""

    def find_leaf() -> Flags | None:
        leaves = [] if traced.whole_photo else builtin_segmenter().leaves_or_none(picture)
        return painted(leaves, picture.size) > 0 if leaves else None

    return traced.roles(photo, find_leaf)


def traced_percent(roles: Pixels) -> float:
    lesion = int(np.count_nonzero(roles == LESION))
    return 100 * lesion / max(1, lesion + int(np.count_nonzero(roles == LEAF)))


def survey_traced(
    traced: Traced, progress: Progress, also: Callable[[int, Image.Image, Pixels], None]
) -> Survey:
    """A photo whose tracing cannot be read counts as unreadable."""

    def look(row: int, picture: Image.Image) -> None:
        also(row, picture, traced_roles(traced, traced.dataset.samples[row].path, picture))

    return survey_photos(traced.dataset, matcher.matcher(), matcher.INPUT_HW, progress, FULL_SIZE, look)


@contextmanager
def surveyed_tracings(
    traced: Traced, size: int | None, folder: Path, progress: Progress
) -> Iterator[Tracings]:
    size, count = size or _suitable_side(traced), len(traced.dataset.samples)
    facts = np.zeros((count, 3))
    with PixelStore((2, size, 2 * size, 3), count, folder) as store:

        def keep(row: int, picture: Image.Image, roles: Pixels) -> None:
            store[row], side = working_copy(picture, roles, size)
            facts[row] = side, traced_percent(roles), zlib.crc32(roles.tobytes())

        survey = survey_traced(traced, progress, keep)
        sides, percent, checksums = facts[survey.rows].T
        require_lesions(traced, percent)
        yield Tracings(store, survey, sides, percent, checksums.astype(np.int64))


def require_lesions(traced: Traced, percent: Floats) -> None:
    if not traced.has_outlines and np.median(percent) > _NEARLY_ALL:
        raise LeafwiseError(
            f"The tracings in {traced.dataset.source} cover whole leaves, not lesions ({traced.legend})."
        )


def sizing_photos(traced: Traced) -> list[Path]:
    samples = [sample for sample in traced.dataset.samples if sample.part != "test"]
    return [sample.path for sample in samples[:: max(1, len(samples) // _SIZING_PHOTOS)]]


def _suitable_side(traced: Traced) -> int:
    """Large enough for this disease's small lesions to stay a few pixels wide."""

    def width(photo: Path) -> float | None:
        with suppress(PhotoError):  # Reported by the survey.
            return small_lesion(traced_roles(traced, photo, read_picture(photo, FULL_SIZE)))
        return None

    widths = list(filter(None, ordered_map(width, sizing_photos(traced))))
    return int(np.clip(_SMALL_LESION_PIXELS / np.median(widths or [1]), _USUAL_SIDE, _LARGEST_SIDE))
