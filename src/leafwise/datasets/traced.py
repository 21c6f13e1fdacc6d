"""Photos whose lesions are traced or boxed, whatever format that came in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress
from os.path import commonpath
from pathlib import Path

import msgspec
import numpy as np

from leafwise.arrays import Pixels
from leafwise.datasets.dataset import Dataset, Sample, part_in
from leafwise.datasets.legend import Legend, make_legend
from leafwise.datasets.lookup import PhotoIndex
from leafwise.datasets.pairing import class_folders, pair_by_name, split_masks
from leafwise.datasets.raster import LeafFinder, drawn_boxes, drawn_roles, mask_roles
from leafwise.datasets.rows import read_text
from leafwise.datasets.shapes import Drawing, read_drawings
from leafwise.errors import LeafwiseError, PhotoError, listing
from leafwise.files import PathLike
from leafwise.images.decode import read_frame
from leafwise.images.find import PHOTO_SUFFIXES, files_under, subfolders
from leafwise.metrics.detection import Named
from leafwise.severity.leaf_map import LEAF, LESION, ROLES, regions_of

# A mask's path, shapes, or why the file of shapes cannot be read.
Tracing = Path | Drawing | str

# Where a photo has several, the more exact wins.
_SHAPE_SUFFIXES = (".json", ".xml", ".txt")
# Fewer mask pixels than this are a slip of the brush.
_LEAST_SPOT = 9
_NAME_LISTS = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")


class _YoloData(msgspec.Struct):
    names: list[str | int] | dict[int, str | int]


@dataclass(frozen=True)
class Traced:
    dataset: Dataset
    tracings: dict[Path, Tracing]
    legend: Legend
    diseases: dict[Path, str]
    """Of the leaves for which it is known. It labels their masks' lesions."""
    classes: tuple[str, ...] = ()
    """Those of a classifier that it will join."""
    whole_photo: bool = False
    """Whether a photo with no outline is all leaf, and no model is to look for one."""

    @cached_property
    def from_boxes(self) -> bool:
        """Whether most lesions are only boxed."""
        drawings = [tracing for tracing in self.tracings.values() if isinstance(tracing, Drawing)]
        kinds = [s.kind for d in drawings for s in d.shapes if self.legend.names[s.name] == LESION]
        return kinds.count("box") > len(kinds) / 2 and len(drawings) > len(self.tracings) / 2

    def is_boxed(self, photo: Path) -> bool:
        tracing = self.tracings[photo]
        shapes = tracing.shapes if isinstance(tracing, Drawing) else ()
        return any(shape.kind == "box" and self.legend.names[shape.name] == LESION for shape in shapes)

    @property
    def has_outlines(self) -> bool:
        """Whether leaves are traced too."""
        return LEAF in (*self.legend.colours.values(), *self.legend.names.values())

    def roles(self, photo: Path, find_leaf: LeafFinder) -> Pixels:
        """Each pixel's, at the upright photo's full size."""
        tracing = self.tracings[photo]
        if isinstance(tracing, str):
            raise PhotoError(tracing.rstrip("."))
        if isinstance(tracing, Path):
            return mask_roles(tracing, self.legend.colours, read_frame(photo), find_leaf)
        return drawn_roles(tracing, self.legend.names, read_frame(photo), find_leaf)

    def boxes(self, photo: Path, role: int = LESION) -> Named:
        """Of each lesion, or each leaf, in the upright photo. One with no name has an empty label."""
        tracing, frame, legend = self.tracings[photo], read_frame(photo), self.legend
        if isinstance(tracing, Drawing):
            own = replace(tracing, shapes=tuple(s for s in tracing.shapes if legend.names[s.name] == role))
            xyxy, labels = drawn_boxes(own, frame), [legend.kinds[shape.name] for shape in own.shapes]
        else:
            # Each lesion's colour gets a code of its own, so that two diseases that touch stay apart.
            lesions = [colour for colour, its in legend.colours.items() if its == LESION]
            codes = legend.colours | {colour: len(ROLES) + n for n, colour in enumerate(lesions)}
            coded = mask_roles(Path(tracing), codes, frame, lambda: None)
            layers = [(legend.kinds.get(colour, ""), coded == codes[colour]) for colour in lesions]
            if role == LEAF:
                layers = [("", (coded == LEAF) | (coded >= len(ROLES)))]
            found = [(label, regions_of(flags)) for label, flags in layers]
            spots = [(label, box) for label, each in found for box in each.xyxy[each.areas >= _LEAST_SPOT]]
            xyxy, labels = np.reshape([box for _, box in spots], (-1, 4)), [label for label, _ in spots]
        real = (xyxy[:, 2:] - xyxy[:, :2] >= 1).all(axis=1)
        return Named(xyxy[real].astype(float), list(compress(labels, np.ravel(real))))


def find_traced(
    data: PathLike, legend: Mapping[str, str] | None = None, surely: bool = False
) -> Traced | None:
    """None for photos with no tracings; and, unless `surely` traced, for class folders with only a few."""
    root = Path(data)
    if not root.is_dir():
        return None
    files = files_under(root, {*PHOTO_SUFFIXES, *_SHAPE_SUFFIXES, ".names", ".yaml"})
    photos, masks = split_masks([path for path in files if path.suffix.lower() in PHOTO_SUFFIXES], root)
    tracings, strays = _drawings(photos, files, root)
    for photo, own in pair_by_name(photos, masks, root).items():
        if len(own) > 1:
            raise LeafwiseError(f"{photo} has several masks: {listing(own, 3)}. Keep one.")
        tracings[photo] = own[0]
    usable = [tracing for tracing in tracings.values() if not isinstance(tracing, str)]
    in_classes = len(subfolders(root)) > 1 and not masks and len(usable) < len(photos) / 2
    if (in_classes and not surely) or not (tracings or strays):
        return None
    if not usable:
        raise LeafwiseError(f"No tracing in {root} can be used. {[*tracings.values(), *strays][0]}")
    names = (shape.name for tracing in usable if isinstance(tracing, Drawing) for shape in tracing.shapes)
    made = make_legend([tracing for tracing in usable if isinstance(tracing, Path)], names, legend or {})
    folders = class_folders([photo for photo in photos if photo in tracings], root)
    samples = [Sample(photo, "traced", part_in(photo, root)) for photo in photos if photo in tracings]
    return Traced(
        Dataset(str(data), samples, [], strays, len(photos) - len(samples)), tracings, made, folders
    )


def read_traced(data: PathLike, legend: Mapping[str, str] | None = None) -> Traced:
    if traced := find_traced(data, legend, surely=True):
        return traced
    raise LeafwiseError(
        f"{data} is not a folder of traced photos. Each needs a mask (images/1.jpg and masks/1.png), or a "
        "LabelMe, COCO, Pascal VOC or YOLO annotation."
    )


def _drawings(photos: list[Path], files: list[Path], root: Path) -> tuple[dict[Path, Tracing], list[str]]:
    """(each photo's, what names no photo)"""
    candidates = [path for suffix in _SHAPE_SUFFIXES for path in files if path.suffix.lower() == suffix]
    if not candidates:
        return {}, []
    paired = pair_by_name(photos, candidates, root)
    lists = [path for name in _NAME_LISTS for path in files if path.name.lower() == name]

    @cache
    def names_for(folder: Path) -> list[str]:
        """From the nearest list: each batch may number its classes in its own way."""
        nearest = max(
            lists, key=lambda p: (len(Path(commonpath([p, folder])).parts), -len(p.parts)), default=None
        )
        return _yolo_names(nearest) if nearest else []

    found: dict[Path, Tracing] = {}
    for photo, own in paired.items():
        try:
            drawings = (
                read_drawings(f, names_for(f.parent) if f.suffix.lower() == ".txt" else []) for f in own
            )
            if isinstance(drawing := next(filter(None, drawings), None), Drawing):
                found[photo] = drawing
        except LeafwiseError as error:
            found[photo] = str(error)
    claimed, strays = {file for own in paired.values() for file in own}, []
    index, shared = PhotoIndex(photos, root), dict[Path, Drawing]()
    for file in (path for path in candidates if path.suffix.lower() == ".json" and path not in claimed):
        try:
            coco = read_drawings(file, [])
        except LeafwiseError as error:
            strays.append(str(error))
            continue
        for name, drawing in coco.items() if isinstance(coco, dict) else ():
            matches = index.find(name)
            # Each split's file often names its photos without their folder.
            matches = [p for p in matches if len(matches) == 1 or p.is_relative_to(file.parent)]
            if len(matches) > 1:
                raise LeafwiseError(f"{file}: '{name}' could be any of {listing(matches, 3)}.")
            if not matches:
                strays.append(f"{file}: {name}")
            elif (first := shared.setdefault(matches[0], drawing)) is not drawing:  # A file for each disease.
                if first.size_wh != drawing.size_wh:
                    raise LeafwiseError(f"{file} gives '{name}' another size than an earlier file does.")
                shared[matches[0]] = replace(first, shapes=first.shapes + drawing.shapes)
    return {**shared, **found}, strays


def _yolo_names(path: Path) -> list[str]:
    if path.suffix.lower() != ".yaml":
        return [line.strip() for line in read_text(path).strip().splitlines()]
    try:
        names = msgspec.yaml.decode(read_text(path), type=_YoloData, strict=False).names
    except msgspec.MsgspecError as error:
        raise LeafwiseError(f"{path} has no list of class names: {error}.") from error
    return [str(names[n]) for n in (sorted(names) if isinstance(names, dict) else range(len(names)))]
