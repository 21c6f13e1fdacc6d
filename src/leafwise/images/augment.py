"""Random changes to a photo that leave its disease as it is."""

import math
from typing import Annotated

import cv2
import msgspec
import numpy as np

from leafwise.arrays import Input, Pixels
from leafwise.images.background import swap_background

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Augmentation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    flips: bool = True
    """Mirror images, and the quarter or half turns that keep the input's shape."""
    mirror: bool = False
    """Left-right mirror images alone."""
    rotate: Annotated[float, msgspec.Meta(ge=0, le=180)] = 0
    """Greatest further turn, in degrees."""
    zoom: Annotated[float, msgspec.Meta(ge=0, le=0.9)] = 0
    """Greatest share of each side that coming closer leaves out."""
    crop: Annotated[float, msgspec.Meta(ge=0, le=0.9)] = 0
    """Greatest share of the width, and apart from that of the height, that is cut off."""
    shift: Annotated[float, msgspec.Meta(ge=0, le=0.5)] = 0
    """Greatest move, as a share of the side."""
    colour: Share = 0
    """Greatest change of brightness, contrast and saturation, as a logarithm."""
    brightness: Share = 0
    """Greatest change of that alone."""
    contrast: Share = 0
    noise: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0
    """Greatest deviation, in levels, of the Gaussian noise that half of the views get."""
    background: Share = 0
    """Share of views in which a plain background is replaced."""
    degrade: Share = 0
    """Share of views that are blurred or made noisy."""


def augment(pixels: Input, how: Augmentation, rng: np.random.Generator, size_hw: tuple[int, int]) -> Input:
    """A cube's pixels are only moved about: any other change would make a spectrum that no leaf has."""
    if pixels.dtype != np.uint8:
        places = np.arange(pixels.shape[0] * pixels.shape[1], dtype=np.float32).reshape(pixels.shape[:2])
        moved = _move(places, how, rng, size_hw, cv2.INTER_NEAREST)
        return pixels.reshape(places.size, -1)[moved.astype(np.intp)]
    if rng.random() < how.background and (swapped := swap_background(pixels, rng)) is not None:
        pixels = swapped
    return recoloured_and_degraded(_move(pixels, how, rng, size_hw, cv2.INTER_LINEAR), how, rng)


def recoloured_and_degraded(view: Pixels, how: Augmentation, rng: np.random.Generator) -> Pixels:
    """The changes that move no pixel."""
    if how.colour or how.brightness or how.contrast:
        view = _recolour(view, how, rng)
    if how.noise and rng.random() < 0.5:
        view = noise(view, rng.uniform(0, how.noise), rng)
    if rng.random() < how.degrade:
        view = (
            blur(view, rng.uniform(0.4, 1.3)) if rng.random() < 0.5 else noise(view, rng.uniform(2, 12), rng)
        )
    return view


def blur(pixels: Pixels, sigma: float) -> Pixels:
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma))


def noise(pixels: Pixels, sigma: float, rng: np.random.Generator) -> Pixels:
    grain = rng.standard_normal(pixels.shape, np.float32) * np.float32(sigma)
    return np.clip(pixels + grain, 0, 255).astype(np.uint8)


def _move(
    pixels: Input, how: Augmentation, rng: np.random.Generator, size_hw: tuple[int, int], sampling: int
) -> Input:
    source_wh, target_wh = np.array(pixels.shape[1::-1]), np.array(size_hw[::-1])
    angle = math.radians(rng.uniform(-how.rotate, how.rotate))
    mirror = 1
    if how.flips:
        turns = 4 if size_hw[0] == size_hw[1] else 2
        angle += 2 * math.pi * int(rng.integers(turns)) / turns
    if how.flips or how.mirror:
        mirror = 1 - 2 * int(rng.integers(2))
    kept = np.full(2, rng.uniform(1 - how.zoom, 1 + how.zoom / 4))
    if how.crop:
        kept *= rng.uniform(1 - how.crop, 1, 2)
    cos, sin = math.cos(angle), math.sin(angle)
    linear = np.array([[cos * mirror, -sin], [sin * mirror, cos]]) * kept[:, None] * source_wh / target_wh
    centre = (source_wh - 1) / 2 + rng.uniform(-1, 1, 2) * source_wh * (abs(1 - kept) / 2 + how.shift)
    target_to_source = np.column_stack([linear, centre - linear @ (target_wh - 1) / 2])
    flags = sampling | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(
        pixels, target_to_source, size_hw[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT
    )
    return np.asarray(moved)


def _recolour(pixels: Pixels, how: Augmentation, rng: np.random.Generator) -> Pixels:
    strengths = np.maximum(how.colour, [how.brightness, how.contrast, 0])
    brightness, contrast, saturation = np.exp(rng.uniform(-strengths, strengths))
    # Hue tells diseases apart, so the white balance moves far less.
    cast = np.exp(rng.uniform(-how.colour, how.colour, (3, 1)) / 4)
    mixing = (np.eye(3) * saturation + (1 - saturation) / 3) * brightness * contrast * cast
    offset = np.full(3, (1 - contrast) * brightness * 115)
    return np.asarray(cv2.transform(pixels, np.column_stack([mixing, offset])))
