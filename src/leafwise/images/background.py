"""Telling a leaf from a plain background, and putting it on another."""

import cv2
import numpy as np

from leafwise.arrays import Flags, Floats, Pixels

_WORKING_SIDE = 64
# Distances in OpenCV's 8-bit Lab. A border that strays further than this is a scene, not a sheet.
_PLAIN_SPREAD = 5.0
_LEAST_CONTRAST = 8.0
_LEAF_SHARE = (0.04, 0.85)


def leaf_mask(pixels: Pixels) -> Pixels | None:
    """A coarse mask (255 on the leaf), or None where the background is not plain."""
    small = cv2.resize(pixels, (_WORKING_SIDE, _WORKING_SIDE), interpolation=cv2.INTER_LINEAR)
    lab = cv2.cvtColor(cv2.GaussianBlur(small, (3, 3), 0.7), cv2.COLOR_RGB2LAB).astype(np.float32)
    border = np.concatenate([lab[0], lab[-1], lab[:, 0], lab[:, -1]])
    sheet = np.median(border, axis=0)
    # Lightness counts for little: it changes across a sheet, and with shadows.
    weights = np.array([0.12, 1, 1], np.float32)
    if np.quantile(np.linalg.norm((border - sheet) * weights, axis=1), 0.7) > _PLAIN_SPREAD:
        return None
    unlike = (np.linalg.norm((lab - sheet) * weights, axis=2) > _LEAST_CONTRAST).astype(np.uint8)
    closed = cv2.morphologyEx(unlike, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    outlines, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    mask = np.zeros_like(unlike)
    # Filling the outline keeps grey lesions, which have the sheet's colour.
    cv2.drawContours(mask, [o for o in outlines if cv2.contourArea(o) > 30], -1, (255,), cv2.FILLED)
    return mask if _LEAF_SHARE[0] < np.count_nonzero(mask) / mask.size < _LEAF_SHARE[1] else None


def clutter(pixels: Pixels, leaves: Flags) -> float:
    """How busy the picture is away from its leaves: 0 for a blank sheet, infinite where none shows."""
    size_wh = (_WORKING_SIDE, _WORKING_SIDE)
    covered = cv2.resize(leaves.view(np.uint8) * 255, size_wh, interpolation=cv2.INTER_AREA)
    clear = cv2.dilate(covered, np.ones((3, 3), np.uint8)) == 0
    if clear.mean() < _LEAF_SHARE[0]:
        return np.inf
    small = cv2.resize(pixels, size_wh, interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(small / np.float32(255), cv2.COLOR_RGB2LAB)
    # Uneven light has no detail at this scale, and a ruler or a label leaves most of the sheet clear.
    detail = np.abs(lab - cv2.medianBlur(lab, 5))[clear]
    return float(np.quantile(detail @ np.array([0.5, 1, 1]), 0.7))


def border_share(leaves: Flags) -> float:
    return float(np.concatenate([leaves[0], leaves[-1], leaves[:, 0], leaves[:, -1]]).mean())


def green_share(pixels: Pixels, leaves: Flags) -> float:
    """Of the leaves' pixels: those from olive and yellow to blue-green."""
    red, green, blue = pixels[::2, ::2][leaves[::2, ::2]].astype(np.int16).T
    return float(np.mean((green > blue + 5) & (green > 0.85 * red))) if len(red) else 0


def swap_background(pixels: Pixels, rng: np.random.Generator) -> Pixels | None:
    """The leaf on a synthetic sheet, soil or foliage; None where the leaf cannot be cut out."""
    mask = leaf_mask(pixels)
    if mask is None:
        return None
    height, width = pixels.shape[:2]
    leaf = cv2.resize(mask, (width, height)).astype(np.float32) / 255
    return np.asarray(cv2.blendLinear(pixels, synthetic_background(height, width, rng), leaf, 1 - leaf))


def synthetic_background(height: int, width: int, rng: np.random.Generator) -> Pixels:
    sheet, soil, foliage = np.full(3, rng.uniform(20, 245)), np.array([125, 95, 70]), np.array([75, 110, 55])
    kind = rng.integers(3)
    colour = (sheet, soil, foliage)[kind] * rng.uniform(0.85, 1.15, 3)
    roughness = rng.uniform(3, 15) if kind == 0 else rng.uniform(15, 50)
    cells = int(rng.integers(3, 40))
    blotches = rng.normal(size=(cells, cells, 1)) + 0.25 * rng.normal(size=(cells, cells, 3))
    coarse = np.clip(colour + roughness * blotches, 0, 255).astype(np.uint8)
    return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC))


def border_colours(pixels: Pixels) -> Floats:
    """(24,) the colours at the four corners and the middles of the four edges."""
    height, width = pixels.shape[:2]
    ring = pixels[np.ix_([0, height // 2, -1], [0, width // 2, -1])].reshape(9, 3)
    return np.delete(ring, 4, axis=0).ravel().astype(np.float32)
