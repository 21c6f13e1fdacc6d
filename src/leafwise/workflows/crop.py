"""`crop`: the leaves of photos or cubes, each into a file of its own."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from leafwise.datasets.cutouts import LIST, cutout_stem, origin, source_names
from leafwise.datasets.dataset import part_in
from leafwise.datasets.drawings import Tracing, find_drawings
from leafwise.datasets.lookup import PhotoIndex
from leafwise.datasets.raster import drawn_boxes
from leafwise.datasets.shapes import Drawing
from leafwise.datasets.trial import read_sheet
from leafwise.errors import LeafwiseError, PhotoError, listing
from leafwise.files import PathLike, portable_folder, replacing, require_writable
from leafwise.images.decode import FULL_SIZE, read_cube, read_frame, read_picture, untagged
from leafwise.images.envi import write_envi
from leafwise.images.find import photos_under
from leafwise.language import Words
from leafwise.model.outliner import leaf_boxes
from leafwise.names import name_key
from leafwise.parallel import ordered_map
from leafwise.progress import SILENT, Progress
from leafwise.reports.tables import Row, write_table
from leafwise.severity.layout import Box, reading_order

UNSORTED = "leaf"
_LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".heic", ".heif", ".avif", ".webp")


@dataclass(frozen=True)
class Cutout:
    """One leaf or preview; or, with no `path`, a source that gave none."""

    source: str
    status: Literal["ok", "error"]
    path: str | None = None
    leaf: int | None = None
    label: str | None = None
    group: str | None = None
    box: Box | None = None
    message: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None or key == "path"}


class _Facts(NamedTuple):
    label: str | None = None
    group: str | None = None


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
    given, folder, words = Path(data), Path(out), Words(lang)
    for path in filter(None, (data, boxes, sheet)):
        if not Path(path).exists():
            raise LeafwiseError(f"{path}: no such file or folder.")
    root = given if given.is_dir() else given.parent
    found = photos_under(given) if given.is_dir() else [given]
    apart = [
        Path(path).resolve() for path in filter(None, (out, boxes)) if Path(path).resolve() != root.resolve()
    ]
    inner = [path for path in apart if path.is_relative_to(root.resolve())]
    if not (sources := [path for path in found if not any(map(path.resolve().is_relative_to, inner))]):
        raise LeafwiseError(f"No photos or cubes in {data}.")
    names = source_names(sources, root)
    if preview:
        previews = ordered_map(lambda path: _preview(path, folder / f"{names[path]}.png"), sources)
        return list(filter(None, progress.track(previews, "step_cropping", len(sources))))
    _require_own_folder(folder, root, set(names.values()))

    facts = _sheet_facts(sheet, label, group, sources, root, progress)
    if boxes:  # They are named after the previews.
        stand_ins = {Path(boxes, f"{name}.png"): source for source, name in names.items()}
        drawn = {stand_ins[path]: own for path, own in find_drawings(list(stand_ins), Path(boxes))[0].items()}
    else:
        drawn = find_drawings(sources, root)[0]
    if boxes and not drawn:
        raise LeafwiseError(f"No annotation in {boxes} is named after a photo or cube in {data}.")

    def cut(source: Path) -> list[Cutout]:
        try:
            if drawn and source not in drawn:
                raise PhotoError("it has no boxes, though others do")
            place = folder / (part_in(source, root) or "")
            return list(_cut(source, drawn.get(source), place, names[source], facts.get(source, {}), words))
        except PhotoError as error:
            return [Cutout(str(source), "error", message=str(error))]

    made = [
        one for own in progress.track(ordered_map(cut, sources), "step_cropping", len(sources)) for one in own
    ]
    write_table(folder / LIST, _rows(made, folder))
    if stale := _stale(made, folder):
        progress.note("note_stale_crops", count=len(stale), names=listing(stale, 3))
    return made


def _require_own_folder(folder: Path, root: Path, names: set[str]) -> None:
    """Another run's cutouts may have been sorted by hand since, and its list holds their groups."""
    if folder.resolve() == root.resolve():
        raise LeafwiseError(f"{folder} holds the sources. Give the cutouts a folder of their own.")
    known = {name.replace("--", "/") for name in names}
    for path in photos_under(folder) if folder.is_dir() else ():
        if not (came := origin(path)) or came[0] not in known:
            raise LeafwiseError(
                f"{folder} holds other pictures ({path.name}). Give these cutouts a new folder."
            )
    require_writable(folder / LIST)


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


def _cut(
    source: Path,
    drawing: Tracing | None,
    folder: Path,
    name: str,
    facts: dict[int | None, _Facts],
    words: Words,
) -> Iterator[Cutout]:
    if isinstance(drawing, str):
        raise PhotoError(drawing.rstrip("."))
    cube = read_cube(source)
    picture = None if cube and drawing else read_picture(cube or source, FULL_SIZE)
    if isinstance(drawing, Drawing):
        corners = np.rint(drawn_boxes(drawing, read_frame(source))).astype(int).tolist()
        leaves = [(tuple(box), shape.name) for box, shape in zip(corners, drawing.shapes, strict=True)]
        leaves = [(box, label) for box, label in leaves if box[0] < box[2] and box[1] < box[3]]
    else:
        assert picture
        leaves = [(box, UNSORTED) for box in leaf_boxes(picture)]
    if not leaves:
        raise PhotoError(
            "its annotation has no box inside it" if drawing else words("advice_no_leaf").rstrip(".")
        )
    # One leaf too few or too many would shift the labels of all later ones.
    if (numbers := list(filter(None, facts))) and max(numbers) != len(leaves):
        raise PhotoError(f"it has {len(leaves)} leaves, and {max(numbers)} in the sheet")
    suffix = ".hdr" if cube else ".jpg" if source.suffix.lower() in _LOSSY else ".png"
    for number, place in enumerate(reading_order([box for box, _ in leaves]), 1):
        (box, label), own = leaves[place], facts.get(number, facts.get(None, _Facts()))
        label = own.label or label.strip() or UNSORTED
        target = folder / portable_folder(label) / (cutout_stem(name, number) + suffix)
        if cube:
            write_envi(cube.cropped(box), target)
        elif picture:
            with replacing(target) as stream:
                leaf = untagged(picture.crop(box))
                leaf.save(
                    stream, "PNG" if suffix == ".png" else "JPEG", quality=97, subsampling=0, compress_level=2
                )
        yield Cutout(str(source), "ok", str(target), number, label, own.group, box)


def _sheet_facts(
    sheet: PathLike | None,
    label: str | None,
    group: str | None,
    sources: list[Path],
    root: Path,
    progress: Progress,
) -> dict[Path, dict[int | None, _Facts]]:
    columns = {role: name for role, name in (("label", label), ("group", group)) if name}
    if bool(sheet) != bool(columns):
        raise LeafwiseError("--sheet goes with --label COLUMN, --group COLUMN or both.")
    if not sheet:
        return {}
    trial, index = read_sheet(Path(sheet), list(columns.values()), "none"), PhotoIndex(sources, root)
    facts: dict[Path, dict[int | None, _Facts]] = {}
    unjoined = list(trial.incomplete)
    for row in trial.rows:
        matches, own = index.find(row.photo), _Facts(**dict(zip(columns, row.group, strict=True)))
        if len(matches) > 1:
            raise LeafwiseError(f"{row.where}: '{row.photo}' could be any of {listing(matches, 3)}.")
        if not matches:
            unjoined.append(f"{row.where}: no source named {row.photo}")
        elif facts.setdefault(matches[0], {}).setdefault(row.leaf, own) != own:
            raise LeafwiseError(f"{row.where}: '{row.photo}' is listed earlier with other values.")
    for written, leaf in trial.blank_leaves:
        for source in index.find(written)[:1]:
            facts.setdefault(source, {}).setdefault(leaf, _Facts())
    if not facts:
        raise LeafwiseError(f"No row of {sheet} names a photo or cube here. {listing(unjoined, 3, '; ')}")
    for line in unjoined + [f"no row in the sheet for {source}" for source in sources if source not in facts]:
        progress.note("note_unjoined", text=line)
    return facts


def _rows(made: Iterable[Cutout], folder: Path) -> Iterator[Row]:
    yield "image", "label", "group", "source", "leaf", "left", "top", "right", "bottom"
    for one in made:
        if one.path and one.box:
            yield (
                Path(one.path).relative_to(folder).as_posix(),
                one.label,
                one.group,
                one.source,
                one.leaf,
                *one.box,
            )


def _stale(made: list[Cutout], folder: Path) -> list[Path]:
    fresh = {name_key(one.path) for one in made if one.path}
    return [path for path in photos_under(folder) if name_key(str(path)) not in fresh]
