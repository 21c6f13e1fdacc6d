"""Polygons and boxes from LabelMe, COCO, Pascal VOC and YOLO files."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal
from xml.etree import ElementTree

import msgspec
import numpy as np

from leafwise.arrays import Floats
from leafwise.datasets.rows import read_text
from leafwise.errors import LeafwiseError
from leafwise.names import number_in

_UNDRAWN = ("point", "points", "line", "linestrip")
_FARTHEST = 1e6
_Side = Annotated[int, msgspec.Meta(ge=0, le=int(_FARTHEST))]


@dataclass(frozen=True)
class Shape:
    name: str
    kind: Literal["polygon", "box", "ellipse", "runs"]
    points: Floats
    """(N, 2) xy; two corners for a box or an ellipse; for `runs`, COCO's run lengths."""

    def __post_init__(self) -> None:
        if self.kind != "runs" and not (np.abs(self.points) < _FARTHEST).all():
            raise ValueError(f"a point of '{self.name}' is not a place in a picture")
        if self.kind in ("box", "ellipse") and len(self.points) < 2:
            raise ValueError(f"the box of '{self.name}' has no corners")


@dataclass(frozen=True)
class Drawing:
    """All the shapes on one photo."""

    shapes: tuple[Shape, ...]
    size_wh: tuple[float, float]
    """Of the picture that they were drawn on, as the file states it; (0, 0) where it does not."""
    units: Literal["pixels", "stated", "shares"]
    """`pixels` of the photo whatever size is stated, of the `stated` size, or `shares` of each side."""


class _LabelMeShape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None


class _LabelMe(msgspec.Struct, rename="camel"):
    shapes: list[_LabelMeShape]
    image_width: float | None = None
    image_height: float | None = None


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: float = 0
    height: float = 0


class _CocoRuns(msgspec.Struct):
    counts: list[int] | str
    size: tuple[_Side, _Side] = (0, 0)


class _CocoAnnotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    segmentation: list[list[float]] | _CocoRuns | None = None
    bbox: list[float] | None = None


class _CocoCategory(msgspec.Struct):
    id: int | str
    name: str


class _Coco(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[_CocoCategory]


def read_drawings(path: Path, yolo_names: list[str]) -> Drawing | dict[str, Drawing] | None:
    """One photo's drawing, or COCO's for each file name; None for a file of some other kind."""
    text, suffix = read_text(path) if path.stat().st_size else "", path.suffix.lower()
    try:
        if suffix == ".txt":
            return _yolo(text, yolo_names)
        if suffix == ".xml":
            return _voc(text)
        table = msgspec.json.decode(text)
        if isinstance(table, dict) and "shapes" in table:
            return _labelme(msgspec.convert(table, _LabelMe, strict=False))
        if isinstance(table, dict) and "images" in table and "annotations" in table:
            return _coco(msgspec.convert(table, _Coco, strict=False))
        return None
    except (msgspec.MsgspecError, ElementTree.ParseError, ValueError, RuntimeError, OverflowError) as error:
        raise LeafwiseError(f"{path} cannot be read as an annotation: {error}.") from error


def _points(values: Any) -> Floats:
    return np.array(values, float).reshape(-1, 2)


def _labelme(file: _LabelMe) -> Drawing:
    shapes = []
    for shape in file.shapes:
        kind, points = shape.shape_type or "polygon", _points(shape.points)
        if kind == "circle" and len(points) == 2:
            radius = math.dist(*shape.points)
            corners = [[at + side * radius for at in shape.points[0]] for side in (-1, 1)]
            shapes.append(Shape(shape.label, "ellipse", _points(corners)))
        elif kind in ("polygon", "rectangle"):
            shapes.append(Shape(shape.label, "polygon" if kind == "polygon" else "box", points))
        elif kind not in _UNDRAWN:
            raise ValueError(f"a shape is a '{kind}'; save polygons, or export masks")
    return Drawing(tuple(shapes), (file.image_width or 0, file.image_height or 0), "stated")


def _coco(file: _Coco) -> dict[str, Drawing]:
    names = {str(category.id): category.name for category in file.categories}
    shapes: defaultdict[str, list[Shape]] = defaultdict(list)
    for entry in file.annotations:
        if (name := names.get(str(entry.category_id))) is None:
            raise ValueError(f"no category has the id {entry.category_id}")
        own, outline = shapes[str(entry.image_id)], entry.segmentation
        if isinstance(outline, _CocoRuns):
            own.append(Shape(name, "runs", np.array(_run_lengths(outline), float)))
        elif outline and any(outline):
            own += [Shape(name, "polygon", _points(ring)) for ring in outline]
        else:
            corner, size = _points(entry.bbox or [])
            own.append(Shape(name, "box", np.array([corner, corner + size])))
    return {
        image.file_name: Drawing(tuple(shapes[str(image.id)]), (image.width, image.height), "stated")
        for image in file.images
    }


def _run_lengths(runs: _CocoRuns) -> list[int]:
    if isinstance(runs.counts, list):
        return runs.counts
    from faster_coco_eval.mask_api_new_cpp import toUncompressedRLE

    return toUncompressedRLE([{"size": list(runs.size), "counts": runs.counts.encode("ascii")}])[0]["counts"]


def _voc(text: str) -> Drawing | None:
    if "<!ENTITY" in text:
        raise ValueError("it declares XML entities, of which the limit is none")
    root = ElementTree.fromstring(text.strip())
    if root.tag.rpartition("}")[2] != "annotation":
        return None
    shapes = []
    for entry in root.iterfind("{*}object"):
        name = entry.findtext("{*}name", "").strip()
        corners = [
            number_in(entry.findtext(f"{{*}}bndbox/{{*}}{key}", ""))
            for key in ("xmin", "ymin", "xmax", "ymax")
        ]
        if None in corners:
            raise ValueError(f"the box of '{name}' lacks a corner")
        shapes.append(Shape(name, "box", _points(corners)))
    width, height = (number_in(root.findtext(f"{{*}}size/{{*}}{key}", "")) for key in ("width", "height"))
    return Drawing(tuple(shapes), (width or 0, height or 0), "pixels")


def _yolo(text: str, names: list[str]) -> Drawing | None:
    lines = [line.split() for line in text.splitlines() if line.strip()]
    if lines and not (len(lines[0]) >= 5 and re.fullmatch(r"[0-9]+(\.0*)?", lines[0][0])):
        return None
    shapes = []
    for number, words in enumerate(lines, 1):
        index, *values = (float(word.replace(",", ".")) for word in words)
        points = _points(values[: len(values) // 2 * 2])  # An odd last value is a detector's confidence.
        if len(points) < 2 or np.abs(points).max() > 2:
            raise ValueError(f"line {number} is not a class and shares of the picture, from 0 to 1")
        name = names[int(index)] if 0 <= index < len(names) else str(int(index))
        if len(points) == 2:
            shapes.append(Shape(name, "box", points[0] + points[1] * [[-0.5], [0.5]]))
        else:
            shapes.append(Shape(name, "polygon", points))
    return Drawing(tuple(shapes), (0, 0), "shares")
