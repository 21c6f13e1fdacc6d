"""Finding the boxes of leaves that lie apart on a plain background, in a photo or a cube."""

from functools import cache

import cv2
import numpy as np
from PIL import Image

from leafwise.arrays import Flags
from leafwise.images.cube import Cube
from leafwise.images.decode import cube_behind
from leafwise.images.spectra import Spectrum, binned, fit_cube, level_of, places_of
from leafwise.model.archive import BUILTIN, SEGMENTER, open_model
from leafwise.model.finder import NoLeafError
from leafwise.model.segmenter import Segmenter
from leafwise.severity.layout import Box
from leafwise.severity.leaf_map import regions_of

_MARGIN = 0.04
_CUBE_SIDE, _CUBE_BINS = 512, 16
_LEAST_OF_LARGEST, _LEAST_OF_CUBE = 0.04, 0.001
# A leaf stands this many times further from the background than the background's own pixels do.
_LEAST_CONTRAST = 3


@cache
def builtin_segmenter() -> Segmenter:
    model = open_model(BUILTIN)
    assert model.measuring.viewing
    return Segmenter(model.read(SEGMENTER), model.measuring.viewing)


def leaf_boxes(picture: Image.Image) -> list[Box]:
    """With a little background around each."""
    if cube := cube_behind(picture):
        flags = _unlike_the_border(cube)
        found = regions_of(flags)
        least = max(_LEAST_OF_LARGEST * found.areas.max(initial=0), _LEAST_OF_CUBE * flags.size)
        corners = found.xyxy[found.areas >= least].reshape(-1, 2, 2) * np.divide(
            picture.size, flags.shape[::-1]
        )
    else:
        try:
            corners = np.reshape([leaf.box for leaf in builtin_segmenter().outlines(picture)], (-1, 2, 2))
        except NoLeafError:
            return []
    wider = corners + _MARGIN * np.ptp(corners, axis=1, keepdims=True) * [[-1], [1]]
    return [tuple(box) for box in np.rint(wider.clip(0, picture.size)).astype(int).reshape(-1, 4).tolist()]


def _unlike_the_border(cube: Cube) -> Flags:
    """In any bands. What is grey, or the border in another light, is background: a tile, a shadow."""
    shrink = max(1, max(cube.shape[:2]) / _CUBE_SIDE)
    height, width = (max(1, round(side / shrink)) for side in cube.shape[:2])
    numbered = cube.shape[2] if cube.wavelengths_nm is None else None
    if not (level := level_of(cube)) > 0:
        return np.zeros((height, width), bool)
    values = fit_cube(cube, Spectrum(*binned(places_of(cube), _CUBE_BINS), level, numbered), (height, width))
    values = values.astype(np.float32)
    sheet = np.median(np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]]), axis=0)
    apart = np.linalg.norm(values - sheet, axis=2)
    if cube.shape[2] > 2:
        for usual in (sheet + 1e-6, np.ones_like(sheet)):
            along = usual / np.linalg.norm(usual)
            apart = np.minimum(apart, np.linalg.norm(values - (values @ along)[..., None] * along, axis=2))
    levels = np.rint(255 * (apart / max(np.quantile(apart, 0.999), 1e-9)).clip(0, 1) ** 0.5).astype(np.uint8)
    flags = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1]
    if not flags.any() or flags.all() or apart[flags > 0].mean() < _LEAST_CONTRAST * apart[flags == 0].mean():
        return np.zeros((height, width), bool)
    return cv2.morphologyEx(flags, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0
