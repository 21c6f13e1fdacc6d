"""One pass over the photos, which decodes each once and keeps what every check needs."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from leafwise.arrays import Floats, Ints, Pixels
from leafwise.datasets.dataset import Dataset
from leafwise.datasets.same_leaf import group_leaves, twins
from leafwise.errors import LeafwiseError, PhotoError
from leafwise.images.background import border_colours
from leafwise.images.cube import Cube
from leafwise.images.cube_files import contents_of
from leafwise.images.decode import cube_behind, fit, read_picture_and_size
from leafwise.images.quality import blurriness, highlight
from leafwise.images.store import PixelStore
from leafwise.parallel import ordered_map
from leafwise.progress import Progress

_LANDMARK_SIDE = 160


@dataclass(frozen=True)
class Survey:
    """Arrays have one row for each sample of `dataset`, which holds the readable photos alone."""

    dataset: Dataset
    unreadable: dict[str, str]
    rows: Ints
    """Each sample's number among all the photos, readable or not."""
    digests: Ints
    fingerprints: Floats
    appearance: Floats
    borders: Floats
    blurriness: Floats
    highlight: Floats
    short_side: Ints
    leaves: Ints
    """A number shared by the photos that show one leaf."""

    def twins_in(self, other: "Survey") -> Ints:
        """For each photo: the other survey's of the same leaf, or -1."""
        own, theirs = ([sample.path for sample in each.dataset.samples] for each in (self, other))
        return twins(self.fingerprints, own, other.fingerprints, theirs)


def file_digest(path: Path) -> int:
    with contents_of(path).open("rb") as stream:
        return int.from_bytes(hashlib.file_digest(stream, "sha256").digest()[:8], signed=True)


def _cube_fingerprint(cube: Cube, width: int) -> Floats:
    """Only copies share one, turned or not: leaves that look alike may still differ in their spectra."""
    values = np.concatenate([chunk.ravel() for _, chunk in cube.chunks(np.array([cube.shape[2] // 2]))])
    seed = int.from_bytes(hashlib.sha256(np.sort(values).tobytes()).digest())
    return np.random.default_rng(seed).standard_normal(width, np.float32) / np.float32(width**0.5)


def survey_photos(
    dataset: Dataset,
    matcher: Callable[[Pixels], dict[str, Floats]],
    matcher_hw: tuple[int, int],
    progress: Progress,
    at_least: int = 0,
    also: Callable[[int, Image.Image], None] | None = None,
) -> Survey:
    """`also` is handed each picture, over `at_least` pixels a side, so that it need not decode again."""

    def look(row: int) -> tuple[object, ...] | str:
        path = dataset.samples[row].path
        try:
            picture, sides = read_picture_and_size(path, max(at_least, _LANDMARK_SIDE))
            if also:
                also(row, picture)
        except PhotoError as error:
            return str(error)
        greys[row] = np.asarray(
            picture.convert("L").resize(
                (_LANDMARK_SIDE, _LANDMARK_SIDE), Image.Resampling.BILINEAR, reducing_gap=3
            )
        )
        stretch[row] = (picture.width / picture.height) ** 0.5
        pixels = fit(picture, matcher_hw)
        seen = matcher(pixels)
        measures = border_colours(pixels), blurriness(pixels), highlight(pixels), sides[1]
        cube = cube_behind(picture)
        fingerprint = (
            _cube_fingerprint(cube, len(seen["fingerprint"])) if cube else seen["fingerprint"].copy()
        )
        return row, file_digest(path), fingerprint, seen["appearance"].copy(), *measures

    def grey(sample: int) -> Pixels:
        """In the photo's own shape, or a turned copy would come out sheared."""
        row = columns[0][sample]
        factor = float(np.clip(stretch[row], 0.4, 2.5))
        return np.asarray(cv2.resize(greys[row], None, fx=factor, fy=1 / factor))

    total = len(dataset.samples)
    stretch = np.ones(total)
    with PixelStore((_LANDMARK_SIDE, _LANDMARK_SIDE), total) as greys:
        looks = list(progress.track(ordered_map(look, range(total)), "step_reading", total))
        unreadable = {
            str(s.path): seen for s, seen in zip(dataset.samples, looks, strict=True) if isinstance(seen, str)
        }
        if len(unreadable) == total:
            path, cause = next(iter(unreadable.items()))
            raise LeafwiseError(f"No photo in {dataset.source} can be read. {path}: {cause}.")
        columns = [
            np.array(column) for column in zip(*(s for s in looks if not isinstance(s, str)), strict=True)
        ]
        readable = [dataset.samples[row] for row in columns[0]]
        columns.append(group_leaves(columns[2], [sample.path for sample in readable], grey, progress))
    emptied = sorted(set(dataset.classes) - {sample.label for sample in readable})
    kept = replace(dataset, samples=readable, empty_classes=dataset.empty_classes + emptied)
    return Survey(kept, unreadable, *columns)
