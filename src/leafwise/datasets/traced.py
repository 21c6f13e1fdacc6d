"""Photos whose lesions are traced or boxed, whatever format that came in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from leafwise.arrays import Pixels
from leafwise.datasets.dataset import Dataset, Sample, part_in
from leafwise.datasets.drawings import ANNOTATION_SUFFIXES, Tracing, find_drawings
from leafwise.datasets.legend import Legend, make_legend
from leafwise.datasets.pairing import class_folders, pair_by_name, split_masks
from leafwise.datasets.raster import LeafFinder, drawn_boxes, drawn_roles, mask_roles
from leafwise.datasets.shapes import Drawing
from leafwise.errors import LeafwiseError, PhotoError, listing
from leafwise.files import PathLike
from leafwise.images.decode import read_frame
from leafwise.images.find import PHOTO_SUFFIXES, files_under, subfolders
from leafwise.metrics.detection import Named
from leafwise.severity.leaf_map import LEAF, LESION, ROLES, regions_of

# Fewer mask pixels than this are a slip of the brush.
_LEAST_SPOT = 9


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
    files = files_under(root, {*PHOTO_SUFFIXES, *ANNOTATION_SUFFIXES})
    photos, masks = split_masks([path for path in files if path.suffix.lower() in PHOTO_SUFFIXES], root)
    tracings, strays = find_drawings(photos, root, files)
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
