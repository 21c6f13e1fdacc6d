"""What was measured, drawn over the photo."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from leafwise.arrays import Floats, Pixels
from leafwise.files import replacing
from leafwise.images.decode import resized
from leafwise.severity.boxes import BoxedLeaf
from leafwise.severity.leaf_map import LEAF, LESION, LeafMap, painted, percent_diseased

# Neither is a colour of leaves or lesions, and they differ for colour-blind eyes too.
_LEAF_LINE, _LESION_LINE = (0, 200, 255), (255, 0, 170)
_LESION_TINT = 0.18
_BOX_LINES = _LESION_LINE, (255, 255, 255), (255, 230, 0), (150, 130, 255), (255, 110, 0), (0, 255, 210)
_SAVED_SIDES = 768, 2400


def overlay(picture: Image.Image, leaves: Sequence[LeafMap], side: int) -> Image.Image:
    """`side` pixels long, with each leaf's number and percent."""
    scale = side / max(picture.size)
    pixels = _scaled(picture, scale)
    roles, boxed = (
        painted(leaves, (pixels.shape[1], pixels.shape[0]), scale),
        [n for n in leaves if isinstance(n, BoxedLeaf)],
    )
    drawn = outlined(pixels, roles.clip(max=LEAF) if boxed else roles)
    pen = ImageDraw.Draw(drawn)
    for own in boxed:
        for spot in own.spots:
            _draw_box(pen, np.multiply(spot.box, scale), own.names.index(spot.label), side)
        _draw_key(pen, own.names if len(own.names) > 1 else (), drawn.height, side)
    for number, leaf in enumerate(leaves, 1):
        left, top, right, _ = (corner * scale for corner in leaf.box)
        font = ImageFont.load_default(int(np.clip((right - left) / 7, 13, max(13, side / 32))))
        text = f"{number}: ?" if leaf.is_doubtful else f"{number}: {percent_diseased([leaf]):.1f}%"
        _, _, width, height = pen.textbbox((0, 0), text, font)
        x, y = max(3, min(left, drawn.width - width - 3)), max(0, top - height - 6)
        pen.rectangle((x - 3, y, x + width + 3, y + height + 3), "black")
        pen.text((x, y), text, "white", font)
    return drawn


def save_overlay(folder: Path, stem: str, picture: Image.Image, leaves: Sequence[LeafMap]) -> None:
    side = sorted([*_SAVED_SIDES, max(picture.size)])[1]
    with replacing(folder / f"{stem}.overlay.jpg") as stream:
        overlay(picture, leaves, side).save(stream, "JPEG", quality=90, subsampling=0)


def _draw_box(pen: ImageDraw.ImageDraw, xyxy: Floats, label: int, side: int) -> None:
    pen.rectangle(xyxy.tolist(), outline=_BOX_LINES[label % len(_BOX_LINES)], width=1 + side // 600)


def _draw_key(pen: ImageDraw.ImageDraw, names: Sequence[str], bottom: int, side: int) -> None:
    """Pillow's own font has only Latin letters, so another name is shown as its place in the card's list."""
    size = max(11, side // 55)
    font = ImageFont.load_default(size)
    for label, name in enumerate(names):
        text, top = (
            name[:40] if name.isascii() else f"#{label + 1}",
            bottom - (len(names) - label) * (size + 6),
        )
        pen.rectangle((0, top, pen.textlength(text, font) + 8, top + size + 6), "black")
        pen.text((4, top + 2), text, _BOX_LINES[label % len(_BOX_LINES)], font)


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
        cv2.drawContours(canvas, lines, -1, colour, 1 + (max(roles.shape) + 400) // 1000)
    return Image.fromarray(canvas)


def _scaled(picture: Image.Image, scale: float) -> Pixels:
    width, height = (max(1, round(side * scale)) for side in picture.size)
    return resized(picture, (width, height), (0, 0, *picture.size))
