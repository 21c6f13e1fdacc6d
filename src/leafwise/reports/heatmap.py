"""Where the model looked, drawn over the photo."""

import numpy as np
from PIL import Image

from leafwise.arrays import Floats
from leafwise.images.decode import Photo, lies_across, read_picture, shrunk
from leafwise.model.classifier import Model

# Violet through red to yellow: none of them a leaf's green.
_COLOURS = np.array([(30, 10, 80), (130, 30, 120), (230, 70, 50), (255, 235, 90)])


def thumbnail(photo: Photo, side: int) -> Image.Image:
    return shrunk(read_picture(photo, side), side)


def explained(model: Model, photo: Photo, class_number: int, side: int) -> Image.Image:
    """The photo beside its heat map."""
    return Image.fromarray(np.hstack([np.asarray(own) for own in heat_map(model, photo, class_number, side)]))


def heat_map(model: Model, photo: Photo, class_number: int, side: int) -> tuple[Image.Image, Image.Image]:
    """(what the model looks at, that under the map). A glance's map would be too coarse to find a lesion."""
    size = model.card.input_hw
    whole = read_picture(photo, max(side, *size))
    picture, heat = (
        model.card.framing.part(whole),
        model.graph(model.card.framing(whole))["heat"][class_number],
    )
    picture = shrunk(picture, side)
    return picture, with_heat(picture, heat, size)


def with_heat(picture: Image.Image, heat: Floats, input_hw: tuple[int, int]) -> Image.Image:
    """`heat` lies over the model's input, which may be turned."""
    evidence = np.maximum(heat - max(heat.min(), 0), 0).astype(np.float32)
    if lies_across(picture, input_hw):
        evidence = np.rot90(evidence, -1)
    spread = Image.fromarray(evidence / max(evidence.max(), 1e-9)).resize(
        picture.size, Image.Resampling.BICUBIC
    )
    level = np.asarray(spread).clip(0, 1)
    colours = np.stack([np.interp(level, np.linspace(0, 1, len(_COLOURS)), c) for c in _COLOURS.T], axis=-1)
    grey = np.asarray(picture.convert("L"))[..., None]
    return Image.fromarray((0.5 * grey + 0.5 * colours).astype(np.uint8))
