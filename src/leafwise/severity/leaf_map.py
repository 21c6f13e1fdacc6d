"""One leaf's pixels, and the lesions among them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from leafwise.arrays import Flags, Floats, Ints, Pixels
from leafwise.names import ANY_LESION
from leafwise.severity.layout import Box

# What a pixel of a tracing is.
BACKGROUND, LEAF, LESION, IGNORE = range(4)
ROLES = ("background", "leaf", "lesion", "ignore")

LIKELY = 0.5
"""The chance above which a pixel is leaf, or diseased."""
# Fewer map pixels than this are noise.
_LEAST_SPOT = 4
_LEAST_SURENESS = 0.85


class Regions(NamedTuple):
    numbers: Ints
    """(H, W): each pixel's region, from 1; 0 outside them all."""
    xyxy: Ints
    areas: Ints


class Spot(NamedTuple):
    box: Box
    area: float
    score: float
    label: str = ANY_LESION


def regions_of(flags: Flags) -> Regions:
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(flags.view(np.uint8), connectivity=8)
    corner, size = stats[1:, :2], stats[1:, 2:4]
    return Regions(np.asarray(numbers), np.hstack([corner, corner + size]), np.asarray(stats[1:, 4]))


@dataclass(frozen=True)
class LeafMap:
    """Maps of any one size that cover `window` of the upright photo. Results are in the photo's pixels."""

    window: Box
    leaf: Flags
    chance: Floats
    """That each pixel is diseased."""
    sureness: float = 1
    """The mean chance of being leaf, over the leaf."""
    living_sureness: float = 1
    """The median chance over its healthy part, which heavy disease does not lower; 0 where it has none."""

    @property
    def is_doubtful(self) -> bool:
        """It may be a dead leaf, or no leaf."""
        return self.sureness < _LEAST_SURENESS

    @cached_property
    def diseased(self) -> Flags:
        return (self.chance > LIKELY) & self.leaf

    @cached_property
    def spots(self) -> list[Spot]:
        """The largest first."""
        found = regions_of(self.diseased)
        sums = np.bincount(found.numbers[self.diseased], self.chance[self.diseased])[1:]
        return [
            Spot(self._placed(found.xyxy[n]), int(area) * self._pixel_area, float(sums[n] / area))
            for n in np.argsort(-found.areas, kind="stable")
            if (area := found.areas[n]) >= _LEAST_SPOT
        ]

    @cached_property
    def box(self) -> Box:
        x, y, width, height = cv2.boundingRect(self.leaf.view(np.uint8))
        return self._placed((x, y, x + width, y + height))

    @cached_property
    def area(self) -> float:
        return int(np.count_nonzero(self.leaf)) * self._pixel_area

    @cached_property
    def lesion_area(self) -> float:
        return sum(spot.area for spot in self.spots)

    def lesion_flags(self, size_wh: tuple[int, int]) -> Flags:
        """Over the window, at any size."""
        return cv2.resize(self.chance, size_wh) > LIKELY

    @property
    def _steps(self) -> tuple[float, float]:
        left, top, right, bottom = self.window
        return (right - left) / self.leaf.shape[1], (bottom - top) / self.leaf.shape[0]

    @property
    def _pixel_area(self) -> float:
        return math.prod(self._steps)

    def _placed(self, xyxy: Iterable[int]) -> Box:
        (left, top, right, bottom), (x, y) = xyxy, self._steps
        x0, y0, x1, y1 = self.window
        return (
            x0 + math.floor(left * x),
            y0 + math.floor(top * y),
            min(x0 + math.ceil(right * x), x1),
            min(y0 + math.ceil(bottom * y), y1),
        )


def percent_diseased(leaves: Iterable[LeafMap]) -> float:
    """Of these leaves together."""
    lesion, whole = np.sum([(leaf.lesion_area, leaf.area) for leaf in leaves], axis=0)
    return min(100.0, float(100 * lesion / whole))


def painted(leaves: Iterable[LeafMap], size_wh: tuple[int, int], scale: float = 1) -> Pixels:
    """Each pixel's role, on a picture of `size_wh` that is `scale` times the photo."""
    roles = np.zeros(size_wh[::-1], np.uint8)
    for leaf in leaves:
        left, top, right, bottom = (round(side * scale) for side in leaf.window)
        if (part := roles[top:bottom, left:right]).size:
            inside = cv2.resize(leaf.leaf.astype(np.float32), part.shape[::-1]) > 0.5
            part[inside] = LEAF
            part[inside & leaf.lesion_flags((part.shape[1], part.shape[0]))] = LESION
    return roles
