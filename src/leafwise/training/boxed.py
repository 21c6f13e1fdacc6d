"""Boxed photos at their working size, for a detector to learn from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from leafwise.arrays import Floats, Pixels
from leafwise.datasets.survey import Survey
from leafwise.datasets.traced import Traced
from leafwise.errors import PhotoError
from leafwise.images.decode import FULL_SIZE, read_frame, read_picture, resized
from leafwise.images.store import PixelStore
from leafwise.metrics.detection import Named
from leafwise.model.crops import is_healthy
from leafwise.model.outliner import builtin_segmenter
from leafwise.names import ANY_LESION, name_key, natural_key
from leafwise.parallel import ordered_map
from leafwise.severity.boxes import box_areas
from leafwise.severity.leaf_map import LEAF, LESION, regions_of
from leafwise.training.job import TracedJob
from leafwise.training.mosaic import Boxed
from leafwise.training.patches import MOST_PIXELS
from leafwise.training.tracings import (
    require_lesions,
    sizing_photos,
    survey_traced,
    traced_percent,
)

# Even a smaller photo gains by being enlarged: the pyramid then has more places for each spot.
_LEAF_SIZE, _PHOTO_SIZE, _LARGEST_SIZE = 384, 512, 1024
_SMALL_BOX_PIXELS = 8
_LEAST_OUTLINED = 0.8
_SURROUNDINGS = 0.1


class Sizing(NamedTuple):
    leaves: Literal["outlines", "boxes", "photo"]
    size: int


@dataclass(frozen=True)
class BoxedPhotos:
    """Lists have an entry for each readable sample."""

    store: PixelStore
    traced: Traced
    survey: Survey
    sizing: Sizing
    labels: list[str]
    boxes: list[Floats]
    """xyxy and the label's number. A leaf's own box has the number after the last label."""
    percent: Floats

    def photo(self, sample: int) -> Boxed:
        return self.store[self.survey.rows[sample]], self.boxes[sample]


def labelled_boxes(traced: Traced, photo: Path) -> Named:
    """A lesion with no name of its own, or with one that is no class's, has its leaf's disease."""
    boxes, disease = traced.boxes(photo), traced.diseases.get(photo)
    disease = None if disease and is_healthy(disease) else disease
    classes = {name_key(name): name for name in traced.classes}

    def label(name: str) -> str:
        if name_key(name) in classes:
            return classes[name_key(name)]
        preferred = (disease, name) if classes else (name, disease)
        return next(filter(None, preferred), ANY_LESION)

    return Named(boxes.xyxy, [label(name) for name in boxes.labels])


@contextmanager
def surveyed_boxes(job: TracedJob) -> Iterator[BoxedPhotos]:
    sizing, count = _sizing(job.traced, job.recipe.detector.size), len(job.traced.dataset.samples)
    traced = replace(job.traced, whole_photo=sizing.leaves != "outlines")
    percent, placements = np.zeros(count), np.zeros((count, 2, 2))
    with PixelStore((sizing.size, 2 * sizing.size, 3), count, job.resume.parent) as store:

        def keep(row: int, picture: Image.Image, roles: Pixels) -> None:
            window, side = (0, 0, *picture.size), math.sqrt(roles.size)
            if sizing.leaves == "outlines":
                window, side = _around_leaves(roles)
            extent = np.subtract(window[2:], window[:2])
            scale = min(sizing.size / side, math.sqrt(MOST_PIXELS / extent.prod()))
            width, height = np.maximum(2, np.rint(extent * scale)).astype(int).tolist()
            store[row] = resized(picture, (width, height), window)
            percent[row], placements[row] = traced_percent(roles), (window[:2], (width, height) / extent)

        survey = survey_traced(traced, job.progress, keep)
        require_lesions(traced, percent[survey.rows])
        if job.classified:
            traced = _with_diseases(traced, survey, job.classified)
        samples = survey.dataset.samples
        drawn = list(ordered_map(lambda sample: labelled_boxes(traced, sample.path), samples))
        learnt = (own.labels for own, sample in zip(drawn, samples, strict=True) if sample.part != "test")
        labels = sorted({label for own in learnt for label in own}, key=natural_key)

        def placed(sample: int) -> Floats:
            numbers = [labels.index(label) if label in labels else 0 for label in drawn[sample].labels]
            xyxy, (corner, scale) = drawn[sample].xyxy, placements[survey.rows[sample]]
            if sizing.leaves == "boxes":
                leaves = traced.boxes(samples[sample].path, LEAF).xyxy
                whole = [0, 0, *read_frame(samples[sample].path).upright_wh]
                xyxy = np.vstack([xyxy, leaves if len(leaves) else whole])
                numbers += [len(labels)] * (len(xyxy) - len(numbers))
            return np.column_stack([((xyxy.reshape(-1, 2, 2) - corner) * scale).reshape(-1, 4), numbers])

        boxes = list(ordered_map(placed, range(len(samples))))
        yield BoxedPhotos(store, traced, survey, sizing, labels, boxes, percent[survey.rows])


def _with_diseases(traced: Traced, survey: Survey, classified: Survey) -> Traced:
    classes, known = classified.dataset.classes, classified.dataset.samples
    keys = set(map(name_key, classes))
    diseases = {photo: name for photo, name in traced.diseases.items() if name_key(name) in keys}
    for sample, twin in zip(survey.dataset.samples, survey.twins_in(classified), strict=True):
        diseases |= {sample.path: known[twin].label} if twin >= 0 else {}
    return replace(traced, diseases=diseases, classes=tuple(classes))


def _around_leaves(roles: Pixels) -> tuple[tuple[int, int, int, int], float]:
    """(a window on them all, the root of the area of a typical one's box)"""
    found = regions_of((roles == LEAF) | (roles == LESION))
    xyxy = found.xyxy[found.areas >= found.areas.max(initial=0) / 10]
    if not len(xyxy):
        xyxy = np.array([[0, 0, *roles.shape[::-1]]])
    side = math.sqrt(np.median(box_areas(xyxy.astype(float))))
    corners = xyxy[:, :2].min(axis=0) - _SURROUNDINGS * side, xyxy[:, 2:].max(axis=0) + _SURROUNDINGS * side
    left, top, right, bottom = np.clip(corners, 0, roles.shape[::-1]).astype(int).ravel().tolist()
    return (left, top, right, bottom), side


def _sizing(traced: Traced, size: int | None) -> Sizing:
    """Whether the built-in model can outline these leaves, and a size that keeps small lesions."""

    def look(photo: Path) -> tuple[float, float, float, bool] | None:
        """The sides of a small lesion's box, a leaf's, and the photo; and whether a leaf is drawn."""
        with suppress(PhotoError):  # Reported by the survey.
            picture, roles = read_picture(photo, FULL_SIZE), traced.roles(photo, lambda: None)
            lesions = np.sqrt(box_areas(traced.boxes(photo).xyxy))
            # Masks have specks that nobody would box.
            small = (
                np.quantile(lesions, 0.25)
                if len(lesions) and traced.from_boxes
                else lesions.max(initial=0) / 3
            )
            leaves = np.reshape([leaf.box for leaf in builtin_segmenter().leaves_or_none(picture)], (-1, 4))
            leaf = math.sqrt(np.median(box_areas(leaves))) if len(leaves) else 0
            return (
                small,
                leaf,
                math.sqrt(roles.size),
                traced.has_outlines and bool(traced.boxes(photo, LEAF).labels),
            )
        return None

    looks = list(filter(None, ordered_map(look, sizing_photos(traced))))
    lesion, leaf, photo, drawn = np.reshape(looks, (-1, 4)).T
    outlined = np.count_nonzero(leaf) > _LEAST_OUTLINED * len(leaf)
    subject = leaf if outlined else photo
    both = (lesion > 0) & (subject > 0)
    suited = _SMALL_BOX_PIXELS * np.median(subject[both] / lesion[both]) if both.any() else 0
    size = size or int(
        np.clip(round(suited / 32) * 32, _LEAF_SIZE if outlined else _PHOTO_SIZE, _LARGEST_SIZE)
    )
    return Sizing("outlines" if outlined else "boxes" if drawn.sum() > len(drawn) / 2 else "photo", size)
