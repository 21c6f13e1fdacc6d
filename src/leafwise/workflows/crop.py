"""`crop`: the leaves of photos or cubes, each into a file of its own."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from leafwise.datasets.cutout_folder import Cutout, earlier_cutouts, list_rows, stale_cutouts
from leafwise.datasets.cutout_sheet import Facts, sheet_facts
from leafwise.datasets.cutouts import LIST, cutout_stem, source_names
from leafwise.datasets.dataset import part_in
from leafwise.datasets.drawings import Tracing, find_drawings
from leafwise.datasets.pairing import class_folders
from leafwise.datasets.raster import drawn_boxes
from leafwise.datasets.shapes import Drawing
from leafwise.errors import LeafwiseError, PhotoError, listing
from leafwise.files import PathLike, discard_partials, portable_folder, replacing
from leafwise.images.cube import Cube
from leafwise.images.decode import FULL_SIZE, is_cube, read_cube, read_frame, read_picture, untagged
from leafwise.images.envi import write_envi
from leafwise.images.find import photos_under
from leafwise.language import Words
from leafwise.model.outliner import leaf_boxes
from leafwise.names import name_key
from leafwise.parallel import ordered_map
from leafwise.progress import SILENT, Progress
from leafwise.reports.tables import write_table
from leafwise.severity.layout import Box, reading_order

UNSORTED = "leaf"
_NO_CLASS = ("", "leaf", "叶片", "叶")
_LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".heic", ".heif", ".avif", ".webp")


def crop(
    data: PathLike,
    out: PathLike,
    *,
    boxes: PathLike | None = None,
    preview: bool = False,
    sheet: PathLike | None = None,
    label: str | None = None,
    group: str | None = None,
    lang: str | None = None,
    progress: Progress = SILENT,
) -> list[Cutout]:
    """`boxes` is a folder of annotations, if they are not with the sources. `label` and `group` are columns
    of the trial `sheet`. With `preview`, write a picture of each cube to draw boxes on, and cut nothing.
    """
    folder, words = Path(out), Words(lang)
    for path in filter(None, (data, boxes, sheet)):
        if not Path(path).exists():
            raise LeafwiseError(f"{path}: no such file or folder.")
    root, sources = _sources(Path(data), [Path(path) for path in (out, boxes) if path])
    names = source_names(sources, root)
    if preview:
        previews = ordered_map(lambda path: _preview(path, folder / f"{names[path]}.png"), sources)
        return list(filter(None, progress.track(previews, "step_cropping", len(sources))))
    earlier = earlier_cutouts(folder, root, names)
    facts, sorted_as = (
        sheet_facts(sheet, label, group, sources, root, progress),
        class_folders(sources, root),
    )
    drawn = _drawn(names, root, Path(boxes) if boxes else None)

    def cut(source: Path) -> list[Cutout]:
        try:
            if drawn and source not in drawn:
                raise PhotoError("it has no boxes, though others do")
            leaves = _leaves(source, drawn.get(source), sorted_as.get(source), words)
            place = folder / (part_in(source, root) or "")
            return list(_cut(source, *leaves, place, names[source], facts.get(source, {})))
        except PhotoError as error:
            return [Cutout(str(source), "error", message=str(error))]

    made = [*chain.from_iterable(progress.track(ordered_map(cut, sources), "step_cropping", len(sources)))]
    write_table(folder / LIST, list_rows(made, earlier, folder))
    written = [folder / LIST, *(Path(one.path) for one in made if one.path)]
    discard_partials([*written, *(path.with_suffix(".raw") for path in written if path.suffix == ".hdr")])
    if stale := stale_cutouts(made, folder):
        progress.note("note_stale_crops", count=len(stale), names=listing(stale, 3))
    return made


def _sources(data: Path, others: list[Path]) -> tuple[Path, list[Path]]:
    """(their folder, the sources), without what lies in the `others` or is a cube's preview."""
    root, found = (data, photos_under(data)) if data.is_dir() else (data.parent, [data])
    inner = [path.resolve() for path in others if root.resolve() in path.resolve().parents]
    found = [path for path in found if not any(map(path.resolve().is_relative_to, inner))]
    cubes = set(source_names([path for path in found if is_cube(path)], root).values())
    if not (sources := [path for path in found if path.suffix != ".png" or path.stem not in cubes]):
        raise LeafwiseError(f"No photos or cubes in {data}.")
    return root, sources


def _drawn(names: dict[Path, str], root: Path, boxes: Path | None) -> dict[Path, Tracing]:
    if not boxes:
        return find_drawings(list(names), root)[0]
    previews = {boxes / f"{name}.png": source for source, name in names.items()}
    if not (drawn := find_drawings(list(previews), boxes)[0]):
        raise LeafwiseError(f"No annotation in {boxes} is named after a photo or cube in {root}.")
    return {previews[path]: own for path, own in drawn.items()}


def _preview(source: Path, target: Path) -> Cutout | None:
    try:
        if not (cube := read_cube(source)):
            return None
        picture = read_picture(cube, FULL_SIZE)
    except PhotoError as error:
        return Cutout(str(source), "error", message=str(error))
    if target.exists() and read_picture(target, FULL_SIZE).tobytes() != picture.tobytes():
        return Cutout(str(source), "error", message=f"{target} is another picture, and was left as it is")
    with replacing(target) as stream:
        picture.save(stream, "PNG")
    return Cutout(str(source), "ok", str(target))


def _leaves(
    source: Path, drawing: Tracing | None, sorted_as: str | None, words: Words
) -> tuple[Cube | Image.Image, list[tuple[Box, str]]]:
    """(what to cut from, each leaf's box and class)"""
    if isinstance(drawing, str):
        raise PhotoError(drawing.rstrip("."))
    whole = read_cube(source) or read_picture(source, FULL_SIZE)
    if isinstance(drawing, Drawing):
        corners = map(tuple, np.rint(drawn_boxes(drawing, read_frame(source))).astype(int).tolist())
        named = zip(corners, (shape.name.strip() for shape in drawing.shapes), strict=True)
        leaves = [(box, name) for box, name in named if box[0] < box[2] and box[1] < box[3]]
    else:
        picture = read_picture(whole, FULL_SIZE) if isinstance(whole, Cube) else whole
        leaves = [(box, "") for box in leaf_boxes(picture)]
    if not leaves:
        raise PhotoError(
            "its annotation has no box inside it" if drawing else words("advice_no_leaf").rstrip(".")
        )
    return whole, [
        (box, name if name_key(name) not in _NO_CLASS else sorted_as or UNSORTED) for box, name in leaves
    ]


def _cut(
    source: Path,
    whole: Cube | Image.Image,
    leaves: list[tuple[Box, str]],
    folder: Path,
    name: str,
    facts: dict[int | None, Facts],
) -> Iterator[Cutout]:
    # One leaf too few or too many would shift the labels of all later ones.
    if (numbers := list(filter(None, facts))) and max(numbers) != len(leaves):
        raise PhotoError(f"it has {len(leaves)} leaves, and {max(numbers)} in the sheet")
    suffix = ".hdr" if isinstance(whole, Cube) else ".jpg" if source.suffix.lower() in _LOSSY else ".png"
    for number, place in enumerate(reading_order([box for box, _ in leaves]), 1):
        (box, label), own = leaves[place], facts.get(number, facts.get(None, Facts()))
        label = own.label or label
        target = folder / portable_folder(label) / (cutout_stem(name, number) + suffix)
        if isinstance(whole, Cube):
            write_envi(whole.cropped(box), target)
        else:
            with replacing(target) as stream:
                leaf = untagged(whole.crop(box))
                leaf.save(
                    stream, "PNG" if suffix == ".png" else "JPEG", quality=97, subsampling=0, compress_level=2
                )
        yield Cutout(str(source), "ok", str(target), number, label, own.group, box)
