"""Cutting black bars and spare background off a photo."""

import math

import numpy as np
from PIL import Image

from leafwise.arrays import Floats

_WORKING_SIDE = 96
# In levels of any one colour. Shading across a sheet of paper stays under it; a leaf's edge does not.
_TOLERANCE = 24
_MARGIN = 0.02
_LEAST_KEPT = 0.15


def trimmed(picture: Image.Image) -> Image.Image:
    """Twice over, since black bars may lie around a sheet that is itself spare."""
    box = np.array([0, 0, _WORKING_SIDE, _WORKING_SIDE])
    small = np.asarray(picture.resize((_WORKING_SIDE,) * 2, Image.Resampling.NEAREST), np.float32)
    for _ in range(2):
        inside = small[box[1] : box[3], box[0] : box[2]]
        (top, bottom), (left, right) = _busy_span(inside), _busy_span(inside.swapaxes(0, 1))
        if min(bottom - top, right - left) < _LEAST_KEPT * _WORKING_SIDE:
            break
        box = np.array([left, top, right, bottom]) + np.tile(box[:2], 2)
    left, top, right, bottom = (box / _WORKING_SIDE + np.array([-1, -1, 1, 1]) * _MARGIN).clip(0, 1).tolist()
    width, height = picture.size
    return picture.crop(
        (int(left * width), int(top * height), math.ceil(right * width), math.ceil(bottom * height))
    )


def _busy_span(rows: Floats) -> tuple[int, int]:
    """What is left when the rows of one colour, like the outermost on their side, are taken away."""

    def spare(rows: Floats) -> int:
        unlike = np.abs(rows - np.median(rows[0], axis=0)).max(axis=2) > _TOLERANCE
        return int((unlike.sum(axis=1) > 1).argmax())

    return spare(rows), len(rows) - spare(rows[::-1])
