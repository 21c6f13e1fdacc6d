"""How sharp and how bright a photo is."""

import cv2
import numpy as np

from leafwise.arrays import Pixels


def blurriness(pixels: Pixels) -> float:
    """The share of edge energy that survives a further blur: about 0.3 when sharp, near 1 when not.

    A ratio, so that a smooth leaf on blank paper does not count as blurred for having few edges.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)

    def energy(image: cv2.typing.MatLike) -> float:
        return cv2.norm(image[1:], image[:-1], cv2.NORM_L2SQR) + cv2.norm(
            image[:, 1:], image[:, :-1], cv2.NORM_L2SQR
        )

    return (energy(cv2.GaussianBlur(grey, (5, 5), 1)) + 1) / (energy(grey) + 1)


def highlight(pixels: Pixels) -> float:
    """The level, 0 to 1, of the brightest twentieth: a lit leaf on black cloth is not a dark photo."""
    levels = np.sort(pixels[::4, ::4].reshape(-1, 3).max(axis=1))
    return float(levels[len(levels) * 19 // 20]) / 255
