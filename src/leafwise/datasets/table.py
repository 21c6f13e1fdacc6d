"""A label table: one row for each photo."""

from collections.abc import Iterator
from pathlib import Path

from leafwise.datasets.dataset import Dataset, Sample, part_named
from leafwise.datasets.lookup import attach_photos
from leafwise.datasets.rows import PHOTO_HEADER, Headed, plain_number, read_headed
from leafwise.errors import LeafwiseError

_HEADERS = {
    "photo": PHOTO_HEADER,
    "disease": r"disease(?:[ _-]?(?:name|class))?|diagnosis|病害|病害名称|病名",
    "label": r"(?:label|class)(?:[ _-]?(?:name|id))?|category|类别|标签|分类",
    "grade": r"grade|severity|等级|病级|级别|严重程度",
    "group": r"group(?:[ _-]?id)?|分组|组",
    "part": r"split|subset|划分",
}


def read_table(path: Path, root: Path) -> Dataset:
    if table := read_headed(path, PHOTO_HEADER):
        return attach_photos(list(_samples(table)), root, path)
    raise LeafwiseError(
        f"{path} has no header row. It needs a column named image (or file, 图片) and one named "
        "label (or disease, 类别)."
    )


def _columns(table: Headed) -> dict[str, int]:
    found = {role: table.columns(pattern) for role, pattern in _HEADERS.items()}
    unclaimed = [
        n for n, cell in enumerate(table.header) if cell and not any(n in ns for ns in found.values())
    ]
    found["label"] = (found["label"] + found.pop("disease")) or found.pop("grade") or unclaimed
    if not found["label"]:
        raise LeafwiseError(f"{table.path} has no column of labels. Name one label.")
    return {role: n for role, numbers in found.items() if (n := table.only(numbers, role)) is not None}


def _samples(table: Headed) -> Iterator[tuple[str, Sample]]:
    columns = _columns(table)
    for number, row in table.rows():
        cells = {role: row[column] for role, column in columns.items() if row[column]}
        # The last two are as our own split tables mark them.
        if "photo" not in cells or "label" not in cells or cells.get("part") in ("leaked", "left_out"):
            continue
        part = part_named(cells.get("part", ""))
        if "part" in cells and part is None:
            raise LeafwiseError(
                f"{table.path}, row {number}: the split '{cells['part']}' is not train, val or test."
            )
        grade = plain_number(cells["grade"]) if "grade" in cells else None
        yield (
            f"row {number}",
            Sample(Path(cells["photo"]), plain_number(cells["label"]), part, grade, cells.get("group")),
        )
