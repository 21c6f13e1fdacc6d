"""Boxed lesions, and the area that they cover."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leafwise.arrays import Flags, Floats, Ints
from leafwise.severity.leaf_map import LeafMap, Spot

ROUND_FILL = math.pi / 4
"""The share of its box that a round spot fills."""


class Boxes(NamedTuple):
    xyxy: Floats
    scores: Floats
    """(boxes, labels)"""

    @property
    def labels(self) -> Ints:
        return self.scores.argmax(axis=1)

    def where(self, chosen: Flags | Ints) -> "Boxes":
        return Boxes(self.xyxy[chosen], self.scores[chosen])

    def areas_by_label(self) -> Floats:
        labels = self.labels
        return np.array([union_area(self.xyxy[labels == n]) for n in range(self.scores.shape[1])])


def box_areas(xyxy: Floats) -> Floats:
    return (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1)


def shared_areas(some: Floats, others: Floats) -> Floats:
    sides = np.minimum(some[:, None, 2:], others[:, 2:]) - np.maximum(some[:, None, :2], others[:, :2])
    return sides.clip(0).prod(axis=2)


def overlaps(some: Floats, others: Floats) -> Floats:
    """The IoU of each pair."""
    shared = shared_areas(some, others)
    return shared / (box_areas(some)[:, None] + box_areas(others) - shared)


def union_area(xyxy: Floats) -> float:
    """Exact, however many overlap: their edges cut the plane into cells, each covered or not."""
    if len(xyxy) < 2:
        return float(box_areas(xyxy).sum())
    xs, ys = np.unique(xyxy[:, ::2]), np.unique(xyxy[:, 1::2])
    covered = np.zeros((len(ys) - 1, len(xs) - 1), bool)
    for (left, right), (top, bottom) in zip(
        xs.searchsorted(xyxy[:, ::2]).tolist(), ys.searchsorted(xyxy[:, 1::2]).tolist(), strict=True
    ):
        covered[top:bottom, left:right] = True
    return float(np.diff(ys) @ covered @ np.diff(xs))


def fill_ellipse(canvas: Flags, xyxy: Floats) -> None:
    """The one inside the box, as far as it lies on the canvas."""
    low, high = xyxy.reshape(2, 2)
    (left, top), (right, bottom) = np.rint(np.clip([low, high], 0, canvas.shape[::-1])).astype(int)
    if right > left and bottom > top:
        (x, y), (half_width, half_height) = (low + high) / 2 - 0.5, (high - low) / 2
        rows, columns = np.ogrid[top:bottom, left:right]
        canvas[top:bottom, left:right] |= np.hypot((columns - x) / half_width, (rows - y) / half_height) <= 1


@dataclass(frozen=True, kw_only=True)
class BoxedLeaf(LeafMap):
    """A leaf whose lesions are boxes in the photo's pixels. `chance` is not used."""

    boxes: Boxes
    names: tuple[str, ...]
    fills: Floats
    """For each label: the share of its boxes that is diseased."""

    @cached_property
    def spots(self) -> list[Spot]:
        xyxy, labels = self.boxes.xyxy, self.boxes.labels
        areas, scores = box_areas(xyxy) * self.fills[labels], self.boxes.scores.max(axis=1)
        corners = np.rint(xyxy).astype(int).tolist()
        return [
            Spot(tuple(corners[n]), float(areas[n]), float(scores[n]), self.names[labels[n]])
            for n in np.argsort(-areas, kind="stable")
        ]

    @cached_property
    def lesion_area(self) -> float:
        xyxy = self.boxes.xyxy
        if not len(xyxy):
            return 0
        return union_area(xyxy) * float(np.average(self.fills[self.boxes.labels], weights=box_areas(xyxy)))

    def lesion_flags(self, size_wh: tuple[int, int]) -> Flags:
        flags, window = np.zeros(size_wh[::-1], bool), np.reshape(self.window, (2, 2))
        for corners in self.boxes.xyxy.reshape(-1, 2, 2):
            fill_ellipse(flags, (corners - window[0]) * size_wh / (window[1] - window[0]))
        return flags
