"""A label table: one row for each photo."""

import re
from collections.abc import Iterator
from pathlib import Path

from leafwise.datasets.dataset import Dataset, Sample, part_named
from leafwise.datasets.lookup import attach_photos
from leafwise.datasets.rows import read_sheets
from leafwise.errors import LeafwiseError, listing

_HEADERS = {
    "photo": r"(?:image|img|file|photo|picture)s?[ _-]?(?:name|id|path|file)?|path"
    r"|图片|图像|照片|文件名?|图片名称?",
    "disease": r"disease(?:[ _-]?(?:name|class))?|diagnosis|病害|病害名称|病名",
    "label": r"(?:label|class)(?:[ _-]?(?:name|id))?|category|类别|标签|分类",
    "grade": r"grade|severity|等级|病级|级别|严重程度",
    "group": r"group(?:[ _-]?id)?|分组|组",
    "part": r"split|subset|划分",
}


def read_table(path: Path, root: Path) -> Dataset:
    for sheet in read_sheets(path, _HEADERS["photo"]):
        for number, row in enumerate(sheet):
            if sum(map(bool, row)) > 1 and any(_is_header("photo", cell) for cell in row):
                return attach_photos(_samples(sheet, number, path), root, path)
    raise LeafwiseError(
        f"{path} has no header row. It needs a column named image (or file, 图片) and one named "
        "label (or disease, 类别)."
    )


def _is_header(role: str, cell: str) -> bool:
    return bool(re.fullmatch(_HEADERS[role], cell, re.IGNORECASE))


def _columns(header: list[str], path: Path) -> dict[str, int]:
    found = {role: [n for n, cell in enumerate(header) if _is_header(role, cell)] for role in _HEADERS}
    unclaimed = [n for n, cell in enumerate(header) if cell and not any(n in ns for ns in found.values())]
    found["label"] = (found["label"] + found.pop("disease")) or found.pop("grade") or unclaimed
    if not found["label"]:
        raise LeafwiseError(f"{path} has no column of labels. Name one label.")
    for role, numbers in found.items():
        if len(numbers) > 1:
            raise LeafwiseError(
                f"{path}: any of the columns {listing(header[n] for n in numbers)} could be the {role}. "
                f"Name one of them {role}, and rename the rest."
            )
    return {role: numbers[0] for role, numbers in found.items() if numbers}


def _samples(sheet: list[list[str]], header_number: int, path: Path) -> Iterator[tuple[str, Sample]]:
    header = sheet[header_number]
    columns = _columns(header, path)
    for number, row in enumerate(sheet[header_number + 1 :], header_number + 2):
        cells = {role: row[column] for role, column in columns.items() if column < len(row) and row[column]}
        if row == header or "photo" not in cells or "label" not in cells:
            continue
        if any(row[len(header) :]):
            raise LeafwiseError(
                f"{path}, row {number} has more cells than the header. Quote text with commas."
            )
        if cells.get("part") in ("leaked", "left_out"):  # As our own split tables mark them.
            continue
        part = part_named(cells.get("part", ""))
        if "part" in cells and part is None:
            raise LeafwiseError(
                f"{path}, row {number}: the split '{cells['part']}' is not train, val or test."
            )
        grade = _plain_number(cells["grade"]) if "grade" in cells else None
        yield (
            f"row {number}",
            Sample(Path(cells["photo"]), _plain_number(cells["label"]), part, grade, cells.get("group")),
        )


def _plain_number(text: str) -> str:
    """`2`, `2.0` and `2,00` are one grade, and so are `2.5` and `2,50`."""
    if re.fullmatch(r"[0-9]+[.,][0-9]{1,2}", text):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return text
