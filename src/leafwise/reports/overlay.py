"""What was measured, drawn over the photo."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from leafwise.arrays import Pixels
from leafwise.images.decode import resized
from leafwise.severity.leaf_map import LEAF, LESION, LeafMap, painted, percent_diseased

# Neither is a colour of leaves or lesions, and they differ for colour-blind eyes too.
_LEAF_LINE, _LESION_LINE = (0, 200, 255), (255, 0, 170)
_LESION_TINT = 0.18


def overlay(picture: Image.Image, leaves: Sequence[LeafMap], side: int) -> Image.Image:
    """`side` pixels long, with each leaf's number and percent."""
    scale = side / max(picture.size)
    pixels = _scaled(picture, scale)
    drawn = outlined(pixels, painted(leaves, (pixels.shape[1], pixels.shape[0]), scale))
    pen = ImageDraw.Draw(drawn)
    for number, leaf in enumerate(leaves, 1):
        left, top, right, _ = (corner * scale for corner in leaf.box)
        font = ImageFont.load_default(int(np.clip((right - left) / 7, 13, max(13, side / 32))))
        text = f"{number}: ?" if leaf.is_doubtful else f"{number}: {percent_diseased([leaf]):.1f}%"
        _, _, width, height = pen.textbbox((0, 0), text, font)
        x, y = max(3, min(left, drawn.width - width - 3)), max(0, top - height - 6)
        pen.rectangle((x - 3, y, x + width + 3, y + height + 3), "black")
        pen.text((x, y), text, "white", font)
    return drawn


def traced_overlay(picture: Image.Image, roles: Pixels, side: int) -> Image.Image:
    pixels = _scaled(picture, side / max(picture.size))
    return outlined(
        pixels, np.asarray(cv2.resize(roles, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))
    )


def outlined(pixels: Pixels, roles: Pixels) -> Image.Image:
    canvas, lesion = pixels.copy(), roles == LESION
    canvas[lesion] = canvas[lesion] * (1 - _LESION_TINT) + np.multiply(_LESION_LINE, _LESION_TINT)
    for flags, colour in ((lesion | (roles == LEAF), _LEAF_LINE), (lesion, _LESION_LINE)):
        lines, _ = cv2.findContours(flags.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(canvas, lines, -1, colour, 1 + max(roles.shape) // 1000)
    return Image.fromarray(canvas)


def _scaled(picture: Image.Image, scale: float) -> Pixels:
    width, height = (max(1, round(side * scale)) for side in picture.size)
    return resized(picture, (width, height), (0, 0, *picture.size))
