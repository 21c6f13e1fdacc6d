"""Finding the shapes that are drawn on each photo, in any of the annotation formats."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from leafwise.datasets.lookup import PhotoIndex
from leafwise.datasets.pairing import pair_by_name
from leafwise.datasets.rows import read_text
from leafwise.datasets.shapes import Drawing, read_drawings
from leafwise.errors import LeafwiseError, listing
from leafwise.images.cube_files import CUBE_SUFFIXES
from leafwise.images.find import files_under

# A mask's path, shapes, or why the file of shapes cannot be read.
Tracing = Path | Drawing | str

# Where a photo has several, the more exact wins.
_SHAPE_SUFFIXES = (".json", ".xml", ".txt")
_NAME_LISTS = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
ANNOTATION_SUFFIXES = (*_SHAPE_SUFFIXES, ".names", ".yaml")


class _YoloData(msgspec.Struct):
    names: list[str | int] | dict[int, str | int]


def find_drawings(
    photos: list[Path], root: Path, files: list[Path] | None = None
) -> tuple[dict[Path, Tracing], list[str]]:
    """(each photo's, what names no photo). `files` are those under `root`, if they are known already."""
    files = files_under(root, ANNOTATION_SUFFIXES) if files is None else files
    candidates = [path for suffix in _SHAPE_SUFFIXES for path in files if path.suffix.lower() == suffix]
    if not candidates:
        return {}, []
    paired = pair_by_name(photos, candidates, root)
    lists = [path for name in _NAME_LISTS for path in files if path.name.lower() == name]
    lists = lists or [path for name in _NAME_LISTS if (path := root.absolute().parent / name).is_file()]

    shallowest: dict[Path, Path] = {}
    for path in sorted(lists, key=lambda path: len(path.parts)):
        shallowest |= {folder: path for folder in path.absolute().parents if folder not in shallowest}

    @cache
    def names_for(folder: Path) -> list[str]:
        """From the nearest list: each batch may number its classes in its own way."""
        nearest = next(
            filter(None, map(shallowest.get, (folder.absolute(), *folder.absolute().parents))), None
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
            # A cube's boxes were drawn on a picture of it.
            matches = index.find(name) or [
                p for p in index.find(name.rpartition(".")[0]) if p.suffix.lower() in CUBE_SUFFIXES
            ]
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
