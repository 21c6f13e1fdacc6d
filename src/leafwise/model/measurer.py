"""A loaded model's segmenter or detector, which measures photos."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from leafwise.datasets.scale_table import ScaleLike, read_scale
from leafwise.errors import LeafwiseError, PhotoError
from leafwise.images.decode import Photo, path_of, read_picture, require_true_colour, shrinkage
from leafwise.images.find import expand
from leafwise.language import Words
from leafwise.model.archive import DETECTOR, SEGMENTER, ModelFile, damaged
from leafwise.model.card import Detecting, Viewing
from leafwise.model.detector import Detector
from leafwise.model.finder import Finder, NoLeafError
from leafwise.model.grading import Sighting
from leafwise.model.results import Lesion, Measurement
from leafwise.model.runtime import Graph
from leafwise.model.segmenter import Segmenter
from leafwise.parallel import ordered_map
from leafwise.severity.boxes import BoxedLeaf
from leafwise.severity.layout import Box
from leafwise.severity.leaf_map import LeafMap, percent_diseased


@dataclass(frozen=True)
class Measured:
    """One photo."""

    number: int
    picture: Image.Image
    leaves: list[LeafMap]
    results: list[Measurement]


def open_finder(viewing: Viewing | None, detecting: Detecting | None, read: Callable[[str], bytes]) -> Finder:
    """`read` gives a model file's members."""
    segmenter = Segmenter(read(SEGMENTER), viewing) if viewing else None
    finder = Detector(Graph(read(DETECTOR)), detecting, segmenter) if detecting else segmenter
    assert finder
    return finder


def sighting(leaves: list[LeafMap]) -> Sighting | None:
    if not leaves:
        return None
    percent, boxed = percent_diseased(leaves), [leaf.boxes for leaf in leaves if isinstance(leaf, BoxedLeaf)]
    if not boxed:
        return Sighting(percent)
    scores = np.concatenate([boxes.scores for boxes in boxed])
    shares = np.sum([boxes.areas_by_label() for boxes in boxed], axis=0) / sum(leaf.area for leaf in leaves)
    means = scores.sum(axis=0) / max(1, len(scores))
    return Sighting(percent, means.tolist(), shares.tolist(), float(scores.max(initial=0)))


class Measurer:
    def __init__(self, file: ModelFile) -> None:
        self.card = file.measuring
        try:
            self.finder = open_finder(self.card.viewing, self.card.detecting, file.read)
            self.finder.try_out()
        except LeafwiseError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise damaged(file.path, error) from error

    def stream(
        self,
        photos: Photo | Iterable[Photo],
        scale: ScaleLike = None,
        pixels_per_mm: float | None = None,
        leaves: int | None = None,
        lang: str | None = None,
        also: Callable[[Measured], None] | None = None,
    ) -> Iterator[list[Measurement]]:
        """Each photo's results. `also` is handed the pixels, which are not kept."""
        measure = self.prepared(scale, pixels_per_mm, leaves, lang)
        return ordered_map(lambda job: measure(*job, also), enumerate(expand(photos)))

    def prepared(
        self, scale: ScaleLike, pixels_per_mm: float | None, leaves: int | None, lang: str | None
    ) -> Callable[[int, Photo, Callable[[Measured], None] | None], list[Measurement]]:
        """What measures one photo, given its number and `also`."""
        grading, words = read_scale(scale), Words(lang)
        if pixels_per_mm is not None and not 1e-3 < pixels_per_mm < 1e6:
            raise LeafwiseError("The pixels per millimetre must be a number above 0.")
        if leaves is not None and leaves < 1:
            raise LeafwiseError("The number of leaves must be 1 or more.")

        def describe(path: str | None, number: int, leaf: LeafMap, zoom: float) -> Measurement:
            box, area = _zoomed(leaf.box, zoom), leaf.area * zoom**2
            if leaf.is_doubtful:
                return Measurement(path, "unfamiliar", number, box, message=words("advice_doubtful"))
            percent = round(percent_diseased([leaf]), 3)
            return Measurement(
                path,
                "ok",
                leaf=number,
                box=box,
                severity_percent=percent,
                grade=grading.grade(percent),
                scale=grading.name,
                leaf_area_px=round(area, 1),
                leaf_area_mm2=round(area / pixels_per_mm**2, 3) if pixels_per_mm else None,
                lesions=lesions_of([leaf], zoom, pixels_per_mm),
                from_boxes=self.card.from_boxes,
            )

        def measure(index: int, photo: Photo, also: Callable[[Measured], None] | None) -> list[Measurement]:
            path = path_of(photo)
            try:
                require_true_colour(picture := read_picture(photo, self.card.at_least))
            except PhotoError as error:
                return [Measurement(path, "error", message=str(error))]
            try:
                found = self.finder.leaves(picture)
                results = [
                    describe(path, number, leaf, shrinkage(picture)) for number, leaf in enumerate(found, 1)
                ]
            except NoLeafError as error:
                found, results = [], [Measurement(path, "unfamiliar", message=words(str(error)))]
            if leaves not in (None, len(found)):
                cause = words("wrong_leaf_count", found=len(found), wanted=leaves)
                results = [Measurement(path, "error", message=f"{cause} {results[0].message or ''}".strip())]
            if also:
                also(Measured(index, picture, found, results))
            return results

        return measure


def _zoomed(box: Box, zoom: float) -> Box:
    left, top, right, bottom = (int(side * zoom + 1e-6) for side in box)
    return left, top, right, bottom


def lesions_of(leaves: list[LeafMap], zoom: float, pixels_per_mm: float | None) -> tuple[Lesion, ...]:
    def sizes(area: float, digits: int) -> tuple[float, float]:
        return round(area, digits), round(2 * math.sqrt(area / math.pi), digits)

    return tuple(
        Lesion(
            _zoomed(spot.box, zoom),
            spot.label,
            round(spot.score, 3),
            *sizes(spot.area * zoom**2, 1),
            *(sizes(spot.area * (zoom / pixels_per_mm) ** 2, 3) if pixels_per_mm else (None, None)),
        )
        for leaf in leaves
        for spot in leaf.spots
    )
