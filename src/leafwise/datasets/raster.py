"""A mask or a drawing into the role of each pixel of the upright photo."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from leafwise.arrays import Flags, Floats, Pixels
from leafwise.datasets.legend import Colour
from leafwise.datasets.shapes import Drawing, Shape
from leafwise.errors import PhotoError
from leafwise.images.decode import Frame, read_mask
from leafwise.severity.boxes import fill_ellipse
from leafwise.severity.leaf_map import BACKGROUND, IGNORE, LEAF, LESION

LeafFinder = Callable[[], Flags | None]

_SAME_SHAPE = 0.02
_SUBPIXEL_BITS = 4


def mask_roles(path: Path, colours: dict[Colour, int], frame: Frame, find_leaf: LeafFinder) -> Pixels:
    try:
        mask = read_mask(path)
    except PhotoError as error:
        raise PhotoError(f"its mask {path.name}: {error}") from error
    roles = np.full(mask.shape[:2], 255, np.uint8)
    for colour, role in colours.items():
        roles[cv2.inRange(mask, np.array(colour), np.array(colour)) > 0] = role
    between = mask[roles == 255].astype(np.int32)
    nearest = np.argmin([np.square(between - colour).sum(axis=1) for colour in colours], axis=0)
    roles[roles == 255] = np.array(list(colours.values()))[nearest]
    if _is_as_stored(mask.shape[1::-1], frame, f"its mask {path.name}"):
        roles = frame.turned(roles)
    roles = np.asarray(cv2.resize(roles, frame.upright_wh, interpolation=cv2.INTER_NEAREST_EXACT))
    if LEAF not in colours.values():
        roles[(roles == BACKGROUND) & _leaf_within(np.ones(roles.shape, bool), find_leaf)] = LEAF
    return roles


def drawn_roles(drawing: Drawing, names: dict[str, int], frame: Frame, find_leaf: LeafFinder) -> Pixels:
    """A lesion's box stands for the ellipse inside it, since a round spot fills only 79% of its box."""
    as_stored, size_wh, scale = _placement(drawing, frame)

    def layer(role: int) -> Flags:
        canvas = np.zeros(size_wh[::-1], np.uint8)
        for shape in drawing.shapes:
            if names[shape.name] == role:
                _draw(canvas, shape, scale, role == LESION)
        return (frame.turned(canvas) if as_stored else canvas) > 0

    leaf, kinds = layer(LEAF), {shape.kind for shape in drawing.shapes if names[shape.name] == LEAF}
    if kinds <= {"box"}:
        leaf = _leaf_within(leaf if kinds else ~leaf, find_leaf)
    roles = leaf.astype(np.uint8)
    for role in (LESION, BACKGROUND, IGNORE):
        # A background shape around the leaf is its surroundings; one on it is a hole or a label.
        if (covered := layer(role)).any() and not (role == BACKGROUND and covered[leaf].all()):
            roles[covered] = role
    return roles


def drawn_boxes(drawing: Drawing, frame: Frame) -> Floats:
    """Each shape's xyxy, clipped to the upright photo."""
    as_stored, size_wh, scale = _placement(drawing, frame)

    def corners(shape: Shape) -> Floats:
        if shape.kind != "runs":
            points = shape.points * scale if len(shape.points) else np.zeros((1, 2))
            return np.clip([points.min(axis=0), points.max(axis=0)], 0, size_wh).ravel()
        _draw(canvas := np.zeros(size_wh[::-1], np.uint8), shape, scale, False)
        x, y, width, height = cv2.boundingRect(canvas)
        return np.array([x, y, x + width, y + height], float)

    xyxy = np.reshape([corners(shape) for shape in drawing.shapes], (-1, 4))
    return frame.turned_boxes(xyxy) if as_stored else xyxy


def _placement(drawing: Drawing, frame: Frame) -> tuple[bool, tuple[int, int], Floats]:
    """(whether it lies on the photo as stored, that photo's size, its pixels for each unit)"""
    scaled = drawing.units == "stated" and all(drawing.size_wh)
    if scaled:
        as_stored = _is_as_stored(drawing.size_wh, frame, "its annotation")
    else:
        as_stored = drawing.size_wh == frame.stored_wh != frame.upright_wh
    size_wh = frame.stored_wh if as_stored else frame.upright_wh
    scale = np.divide(size_wh, drawing.size_wh if scaled else 1 if drawing.units == "shares" else size_wh)
    return as_stored, size_wh, scale


def _leaf_within(area: Flags, find_leaf: LeafFinder) -> Flags:
    """Where no outline is traced: the leaf that can be found in `area`, or else all of it."""
    found = find_leaf()
    return area & found if found is not None and found[area].any() else area


def _is_as_stored(size_wh: tuple[float, ...], frame: Frame, what: str) -> bool:
    """Whether something of this size lies on the photo before its EXIF turn."""
    for as_stored, (width, height) in enumerate((frame.upright_wh, frame.stored_wh)):
        if abs(size_wh[0] / size_wh[1] * height / width - 1) <= _SAME_SHAPE:
            return bool(as_stored)
    raise PhotoError(
        f"{what} is {size_wh[0]:g}x{size_wh[1]:g}, another shape than the photo's "
        f"{frame.upright_wh[0]}x{frame.upright_wh[1]}"
    )


def _draw(canvas: Pixels, shape: Shape, scale: Floats, round_boxes: bool) -> None:
    if shape.kind == "runs":
        if shape.points.sum() != canvas.size or shape.points.min() < 0:
            raise PhotoError("the run lengths of its annotation are for a picture of another size")
        filled = np.repeat(np.arange(len(shape.points)) % 2 == 1, shape.points.astype(np.int64))
        canvas[filled.reshape(canvas.shape, order="F")] = 1
        return
    points = shape.points * scale
    if shape.kind == "polygon":
        if len(points) > 2:
            corners = np.rint((points - 0.5) * 2**_SUBPIXEL_BITS).clip(-(2**30), 2**30).astype(np.int32)
            cv2.fillPoly(canvas, [corners], (1,), shift=_SUBPIXEL_BITS)
        return
    ends = np.array([points.min(axis=0), points.max(axis=0)])
    inside = ends.clip(0, canvas.shape[::-1])
    if shape.kind == "box" and not round_boxes:
        (left, top), (right, bottom) = np.rint(inside).astype(int)
        canvas[top:bottom, left:right] = 1
    else:
        fill_ellipse(canvas.view(bool), inside if shape.kind == "box" else ends)
