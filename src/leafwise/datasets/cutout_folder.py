"""A folder that `crop` writes into: what it holds already, and its list."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from leafwise.datasets.cutouts import FOLDER_MARK, LIST, Listed, listed_cutouts, origin
from leafwise.errors import LeafwiseError
from leafwise.files import require_writable
from leafwise.images.envi import DATA_SUFFIXES, header_for
from leafwise.images.find import photos_under
from leafwise.names import name_key
from leafwise.severity.layout import Box

_COLUMNS = "image", "label", "group", "source", "leaf", "left", "top", "right", "bottom"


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


def earlier_cutouts(folder: Path, root: Path, names: dict[Path, str]) -> Listed:
    """Those in `folder`, once it is sure that none from another source would be overwritten."""
    if folder.resolve() == root.resolve():
        raise LeafwiseError(f"{folder} holds the sources. Give the cutouts a folder of their own.")
    present = {path: origin(path) for path in (photos_under(folder) if folder.is_dir() else ())}
    if strange := [path for path, came in present.items() if not came]:
        raise LeafwiseError(
            f"{folder} holds other pictures ({strange[0].name}). Give the cutouts a new folder."
        )
    kept, sources = (
        set(present.values()),
        {name_key(name.replace(FOLDER_MARK, "/")): own for own, name in names.items()},
    )
    earlier = {came: row for came, row in listed_cutouts(folder).items() if came in kept}
    for (name, _), row in earlier.items():
        if (source := sources.get(name_key(name))) and _place_of(source) != row.get("source"):
            raise LeafwiseError(
                f"{folder} holds the cutouts of {row.get('source')}, which {source} would overwrite. "
                "Give them a new folder, or crop both from the folder that holds them."
            )
    require_writable(folder / LIST)
    return earlier


def _place_of(source: Path) -> str:
    return str((header_for(source) or source if source.suffix.lower() in DATA_SUFFIXES else source).resolve())


def list_rows(made: Iterable[Cutout], earlier: Listed, folder: Path) -> Iterator[Sequence[Any]]:
    """Earlier cutouts keep their rows, and a leaf that is cut again keeps its group if it gets none."""
    yield _COLUMNS
    rows: dict[object, Sequence[Any]] = {
        came: [row.get(key) for key in _COLUMNS] for came, row in earlier.items()
    }
    for one in made:
        if one.path and one.box and (came := origin(one.path)):
            group, image = one.group or earlier.get(came, {}).get("group"), Path(one.path).relative_to(folder)
            rows[came] = image.as_posix(), one.label, group, _place_of(Path(one.source)), one.leaf, *one.box
    yield from rows.values()


def stale_cutouts(made: list[Cutout], folder: Path) -> list[Path]:
    """Earlier cutouts of the sources that were cut again."""
    fresh = {name_key(one.path): came[0] for one in made if one.path and (came := origin(one.path))}
    sources = set(fresh.values())
    return [
        path
        for path in photos_under(folder)
        if name_key(str(path)) not in fresh and (origin(path) or [""])[0] in sources
    ]
