"""Patches for a detector to learn from: four boxed photos, each moved and turned, in one square."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from leafwise.arrays import Floats, Pixels
from leafwise.images.augment import Augmentation, recoloured_and_degraded
from leafwise.recipes.schema import Boxing
from leafwise.severity.boxes import box_areas

Boxed = tuple[Pixels, Floats]
"""Pixels, and a row for each box: xyxy and the label's number."""

_ON_LESION = 0.6
_LEAST_VISIBLE, _LEAST_SIDE = 0.3, 2


def random_patch(photos: Sequence[Boxed], how: Boxing, rng: np.random.Generator) -> Boxed:
    """`photos` are four; a patch that is no mosaic shows the first alone."""
    side = how.patch
    x, y = (rng.uniform(0.3, 0.7, 2) * side).astype(int).tolist()
    cells = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
    canvas, boxes = np.empty((side, side, 3), np.uint8), []
    for (left, top, right, bottom), photo in zip(
        cells if rng.random() < how.mosaic else [(0, 0, side, side)], photos, strict=False
    ):
        canvas[top:bottom, left:right], own = _piece(photo, np.array([right - left, bottom - top]), how, rng)
        boxes.append(own + np.array([left, top, left, top, 0]))
    return canvas, np.concatenate(boxes)


def _piece(photo: Boxed, size_wh: Floats, how: Boxing, rng: np.random.Generator) -> Boxed:
    pixels, boxes = photo
    source_wh = np.array(pixels.shape[1::-1])
    # Only quarter turns: at other angles a box no longer fits its lesion.
    zoom = math.exp(rng.uniform(-how.zoom, how.zoom)) * np.exp(rng.uniform(-how.zoom, how.zoom, 2) / 3)
    linear = np.diag(zoom * rng.choice([-1, 1], 2))[rng.permutation(2)]
    centre = rng.random(2) * source_wh
    reach = np.abs(np.linalg.inv(linear)) @ size_wh / 2
    if len(boxes) and rng.random() < _ON_LESION:
        centre = rng.choice(boxes)[:4].reshape(2, 2).mean(axis=0) + rng.uniform(-0.7, 0.7, 2) * reach
    margin = np.minimum(reach, source_wh / 2)
    offset = size_wh / 2 - linear @ centre.clip(margin, source_wh - margin)

    # Boxes count from a pixel's corner, and OpenCV from its middle.
    to_piece = np.column_stack([linear, offset + linear.sum(axis=1) / 2 - 0.5])
    piece: Pixels = np.asarray(
        cv2.warpAffine(pixels, to_piece, size_wh.tolist(), borderValue=(128, 128, 128))
    )
    whole = np.sort(boxes[:, :4].reshape(-1, 2, 2) @ linear.T + offset, axis=1)
    shown = whole.clip(0, size_wh)
    kept = box_areas(shown.reshape(-1, 4)) >= _LEAST_VISIBLE * box_areas(whole.reshape(-1, 4))
    kept &= (shown[:, 1] - shown[:, 0] >= _LEAST_SIDE).all(axis=1)
    piece = recoloured_and_degraded(piece, Augmentation(colour=how.colour, degrade=how.degrade), rng)
    return piece, np.column_stack([shown.reshape(-1, 4), boxes[:, 4]])[kept]
