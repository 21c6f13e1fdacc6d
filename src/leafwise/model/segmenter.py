"""Finding the leaves in a photo, and then the lesions on each."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
from PIL import Image

from leafwise.arrays import Flags, Floats, Pixels
from leafwise.images.background import border_share, clutter, green_share
from leafwise.model.card import Viewing
from leafwise.model.finder import Finder, NoLeafError, view_of
from leafwise.model.runtime import Graph
from leafwise.severity.layout import reading_order
from leafwise.severity.leaf_map import LIKELY, LeafMap, Regions, regions_of

STRIDE = 16
_LEAST_OVERVIEW = 192
_MARGIN = 0.06
# Smaller than this share of the largest leaf, or of the photo, is debris.
_LEAST_OF_LARGEST, _LEAST_OF_PHOTO = 0.04, 0.001
_MOST_LEAVES = 400
_LEEWAY = 5
_CLOSE_FROM, _CLOSEST = 2.0, 3.0
_TILE = 320
# A spot of up to this many map pixels may be lost at the usual scale.
_FINE_SPOT = 40
_FINE_SURENESS = 0.8


class Segmenter(Finder):
    def __init__(self, graph: bytes, how: Viewing) -> None:
        self.graph, self.how = Graph(graph), how

    def overview(self, picture: Image.Image) -> tuple[Pixels, Flags]:
        """(the whole photo, small; where its leaves are)"""
        side = math.sqrt(picture.width * picture.height)
        wanted = np.clip(side / 3, _LEAST_OVERVIEW, 1.6 * self.how.leaf_sides[1])
        view = view_of(picture, (0, 0, *picture.size), float(wanted / side), STRIDE)
        return view, self.graph(view)["leaf"] > LIKELY

    def leaves(self, picture: Image.Image) -> list[LeafMap]:
        return [self._with_fine_spots(picture, leaf) for leaf in self.outlines(picture)]

    def try_out(self) -> None:
        trial = self.graph(np.zeros((2 * STRIDE, 2 * STRIDE, 3), np.uint8))
        np.stack([trial["leaf"], trial["lesion"], np.empty((2 * STRIDE, 2 * STRIDE))])

    def outlines(self, picture: Image.Image) -> list[LeafMap]:
        """`leaves`, without the close look for small spots."""
        view, flags = self.overview(picture)
        if green_share(view, flags) < self.how.least_green or not flags.any():
            raise NoLeafError("advice_no_leaf")
        is_busy = self.how.most_clutter is not None and clutter(view, flags) > self.how.most_clutter
        on_border = border_share(flags)
        if is_busy or on_border > self.how.most_on_border:
            raise NoLeafError("advice_background")
        rough = regions_of(flags)
        # Half as strict as below: the overview may see only a part of a leaf.
        least = max(_LEAST_OF_LARGEST * rough.areas.max(), _LEAST_OF_PHOTO * flags.size) / 2
        large = [n for n in np.argsort(-rough.areas)[:_MOST_LEAVES] if rough.areas[n] >= least]
        found = [leaf for region in large for leaf in self._leaves_at(picture, rough, region)]
        largest = max((leaf.area for leaf in found), default=0)
        least = max(_LEAST_OF_LARGEST * largest, _LEAST_OF_PHOTO * picture.width * picture.height)
        found = [leaf for leaf in found if leaf.area >= least]
        sure = [leaf for leaf in found if not leaf.is_doubtful]
        # A nearly dead leaf is less surely one. Unlike most parts of a scene, it lies inside the frame.
        leeway = _LEEWAY if on_border == 0 else 1
        if not sure or 1 - sureness(sure) > leeway * (1 - self.how.least_sureness):
            raise NoLeafError("advice_no_leaf")
        return [found[n] for n in reading_order([leaf.box for leaf in found])]

    def _leaves_at(self, picture: Image.Image, rough: Regions, region: int) -> Iterator[LeafMap]:
        """A second look, at the size that training saw. It may part leaves that lie close, or join pieces."""
        steps = np.divide(picture.size, rough.numbers.shape[::-1])
        side = math.sqrt(rough.areas[region] * steps.prod())
        corners = rough.xyxy[region].reshape(2, 2) * steps + (_MARGIN * side + steps) * [[-1], [1]]
        left, top, right, bottom = np.rint(corners.clip(0, picture.size)).astype(int).ravel().tolist()
        if left == right or top == bottom:  # A speck in the enlarged view of a tiny photo.
            return
        window = left, top, right, bottom
        maps = self.graph(view_of(picture, window, float(np.clip(side, *self.how.leaf_sides) / side), STRIDE))
        fine = regions_of(maps["leaf"] > LIKELY)
        # The rough region under every fourth pixel of the maps.
        sparse = fine.numbers[::4, ::4]
        rows = (np.linspace(top, bottom, sparse.shape[0], endpoint=False) / steps[1]).astype(int)
        columns = (np.linspace(left, right, sparse.shape[1], endpoint=False) / steps[0]).astype(int)
        under = rough.numbers[np.ix_(rows, columns)]
        for number in np.flatnonzero(fine.areas >= _LEAST_OF_LARGEST * fine.areas.max(initial=0)) + 1:
            own = sparse == number
            owners = np.bincount(under[own], minlength=2)[1:]
            if owners.any() and owners.argmax() == region:
                chances = maps["leaf"][::4, ::4][own]
                living = chances[maps["lesion"][::4, ::4][own] <= LIKELY]
                sure = float(chances.mean()), float(np.median(living)) if len(living) else 0
                yield LeafMap(window, fine.numbers == number, maps["lesion"], *sure)

    def _with_fine_spots(self, picture: Image.Image, leaf: LeafMap) -> LeafMap:
        """A large photo has spots that are under a pixel wide at the usual scale. A close look adds them."""
        left, _, right, _ = leaf.window
        spare = (right - left) / leaf.leaf.shape[1]
        if spare < _CLOSE_FROM:
            return leaf
        view = view_of(picture, leaf.window, min(spare, _CLOSEST) / spare, STRIDE)
        size_wh = view.shape[1::-1]
        inside = cv2.resize(leaf.leaf.view(np.uint8) * 255, size_wh) > 127
        close = self._lesions_by_tile(view, inside)
        chance = np.asarray(cv2.resize(leaf.chance, size_wh), np.float32)
        candidates = (close > LIKELY) & inside
        spots = regions_of(candidates)
        numbers, count = spots.numbers[candidates], len(spots.areas) + 1
        sure = np.bincount(numbers, close[candidates] > _FINE_SURENESS, count) > 0
        known = np.bincount(numbers, chance[candidates] > LIKELY, count)[1:] > spots.areas / 2
        sure[1:] &= ~known & (spots.areas <= _FINE_SPOT * close.size / leaf.leaf.size)
        chance[candidates] = np.where(sure[numbers], close[candidates], chance[candidates])
        return replace(leaf, leaf=inside, chance=chance)

    def _lesions_by_tile(self, view: Pixels, wanted: Flags) -> Floats:
        """At once, a close view would take half a gigabyte on each core."""
        chance = np.zeros(wanted.shape, np.float32)
        for top, left in product(*(range(0, side, _TILE) for side in wanted.shape)):
            tile = np.s_[top : top + _TILE, left : left + _TILE]
            if wanted[tile].any():
                y, x = max(0, top - STRIDE), max(0, left - STRIDE)
                around = view[y : top + _TILE + STRIDE, x : left + _TILE + STRIDE]
                chance[tile] = self.graph(around.copy())["lesion"][top - y :, left - x :][:_TILE, :_TILE]
        return chance


def sureness(leaves: list[LeafMap]) -> float:
    """One leaf that is surely a leaf vouches for its tray."""
    # Outlines and lesions make the mean about five times as doubtful as the healthy part.
    return max(min(leaf.living_sureness, 1 - (1 - leaf.sureness) / 5) for leaf in leaves)
