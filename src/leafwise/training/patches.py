"""Traced photos at their working size, and the random patches of them that a segmenter learns from."""

import math

import cv2
import numpy as np
from PIL import Image

from leafwise.arrays import Floats, Pixels
from leafwise.images.augment import Augmentation, recoloured_and_degraded
from leafwise.images.background import synthetic_background
from leafwise.images.decode import resized
from leafwise.recipes.schema import Segmenting
from leafwise.severity.leaf_map import IGNORE, LEAF, LESION, regions_of

LEAST_SIDE = 192
# Context kept around the leaves, in leaf sides.
_SURROUNDINGS = 0.5
MOST_PIXELS = 6_000_000
"""Of a working copy."""
_ENOUGH_PIXELS = 1_000_000
# Shares of the patches: from afar, as the overview sees a photo; from close; and centred on a lesion.
_AFAR, _CLOSE, _ON_LESION = 0.2, 0.06, 0.4
_SMALLEST_AFAR = 28


def leaf_side(roles: Pixels) -> float:
    """The square root of a typical leaf's area."""
    step = max(1, math.isqrt(roles.size // _ENOUGH_PIXELS))
    areas = regions_of(np.isin(roles[::step, ::step], (LEAF, LESION))).areas * step**2
    return math.sqrt(np.median(areas[areas >= areas.max() / 10]) if len(areas) else roles.size)


def small_lesion(roles: Pixels) -> float | None:
    """In leaf sides: the width of the lesion below which a quarter of the diseased area lies."""
    areas = np.sort(regions_of(roles == LESION).areas)
    if not len(areas):
        return None
    return math.sqrt(areas[np.searchsorted(areas.cumsum(), areas.sum() / 4)]) / leaf_side(roles)


def working_copy(picture: Image.Image, roles: Pixels, most_side: int) -> tuple[Pixels, float]:
    """((2, H, W, 3): the photo, then each pixel's leaf, lesion and known shares; its leaf side)"""
    side, leaf = leaf_side(roles), (roles == LEAF) | (roles == LESION)
    x, y, width, height = cv2.boundingRect(leaf.view(np.uint8)) if leaf.any() else (0, 0, *picture.size)
    margin = round(_SURROUNDINGS * side)
    left, top = max(0, x - margin), max(0, y - margin)
    right, bottom = min(picture.width, x + width + margin), min(picture.height, y + height + margin)
    scale = float(np.clip(side, min(LEAST_SIDE, most_side), most_side)) / side
    scale = min(scale, math.sqrt(MOST_PIXELS / ((right - left) * (bottom - top))))
    size_wh = max(2, round((right - left) * scale)), max(2, round((bottom - top) * scale))
    shares = cv2.merge([flags.view(np.uint8) * 255 for flags in (leaf, roles == LESION, roles != IGNORE)])
    layers = (resized(p, size_wh, (left, top, right, bottom)) for p in (picture, Image.fromarray(shares)))
    return np.stack(list(layers)), side * scale


def random_patch(
    copy: Pixels, side: float, how: Segmenting, rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    """(pixels, shares), each (patch, patch, 3)"""
    kind, zoom = rng.random(), math.exp(rng.uniform(-how.zoom, how.zoom))
    layers = list(copy)
    centre = _random_place(copy[1], rng)
    if kind < _AFAR:
        shrink = math.exp(rng.uniform(math.log(min(1, _SMALLEST_AFAR / side)), 0))
        size_wh = np.maximum(2, np.rint(np.multiply(copy.shape[2:0:-1], shrink))).astype(int)
        centre = centre * size_wh / copy.shape[2:0:-1]
        layers = [
            np.asarray(cv2.resize(part, size_wh.tolist(), interpolation=cv2.INTER_AREA)) for part in layers
        ]
    elif kind < _AFAR + _CLOSE:
        zoom *= rng.uniform(1.3, 2.5)
    angle, mirror = rng.uniform(0, 2 * math.pi), rng.choice([-1, 1])
    cos, sin = math.cos(angle), math.sin(angle)
    linear = np.array([[cos * mirror, -sin], [sin * mirror, cos]]) / zoom
    to_source = np.column_stack([linear, centre - linear @ (how.patch * rng.uniform(0.2, 0.8, 2))])
    # Mirroring at the borders also makes a tray of several leaves out of a photo of one.
    options = {"flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderMode": cv2.BORDER_REFLECT}
    pixels, shares = (
        np.asarray(cv2.warpAffine(part, to_source, (how.patch, how.patch), **options))  # type: ignore[call-overload]
        for part in layers
    )
    if rng.random() < how.background:
        kept = 1 - (1 - shares[..., 0] / np.float32(255)) * (shares[..., 2] == 255)
        sheet = synthetic_background(how.patch, how.patch, rng)
        pixels = np.asarray(cv2.blendLinear(pixels, sheet, kept, 1 - kept))
    return recoloured_and_degraded(pixels, Augmentation(colour=how.colour, degrade=how.degrade), rng), shares


def _random_place(shares: Pixels, rng: np.random.Generator) -> Floats:
    """xy: on a lesion, on a leaf, or now and then anywhere."""
    draw, sparse = rng.random(), shares[::4, ::4]
    for channel, share in ((1, _ON_LESION), (0, 0.9)):
        if draw < share and len(places := np.flatnonzero(sparse[..., channel])):
            row, column = divmod(int(rng.choice(places)), sparse.shape[1])
            return np.array([column, row]) * 4.0
    return rng.random(2) * shares.shape[1::-1]
