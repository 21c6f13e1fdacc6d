"""What `measure` or `diagnose` saved, or a table of the same columns made by hand."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from leafwise.datasets.rows import PHOTO_HEADER, read_headed, read_text
from leafwise.errors import LeafwiseError
from leafwise.names import number_in

LEAF_HEADER = r"leaf(?:[ _-]?(?:no\.?|nr\.?|num(?:ber)?|id|#))?|叶片?(?:序号|编号|号)?"
_HEADERS = {
    "path": PHOTO_HEADER,
    "leaf": LEAF_HEADER,
    "severity_percent": r"severity[ _(]*(?:percent|%)?\)?|percent|严重度(?:[(（]?%[)）]?)?",
    "grade": "grade|等级|病级|级别",
    **{
        name: name for name in ("status", "label", "scale", "mean_lesion_diameter_mm", "mean_lesion_area_mm2")
    },
}


@dataclass(frozen=True, slots=True)
class SavedResult:
    where: str
    path: str
    leaf: int | None
    status: str
    label: str | None
    percent: float | None
    grade: str | None
    scale: str | None
    lesion_diameter_mm: float | None
    lesion_area_mm2: float | None


class _Lesion(msgspec.Struct):
    diameter_mm: float | None = None
    area_mm2: float | None = None


class _Entry(msgspec.Struct):
    path: str
    status: str = "ok"
    leaf: int | None = None
    label: str | None = None
    severity_percent: float | None = None
    grade: str | float | None = None
    scale: str | None = None
    leaf_area_mm2: float | None = None
    lesions: list[_Lesion] | None = None


def read_results(path: Path) -> list[SavedResult]:
    if path.suffix.lower() == ".json":
        try:
            return results_from(msgspec.json.decode(read_text(path)), str(path))
        except (msgspec.DecodeError, RecursionError) as error:
            raise LeafwiseError(f"{path} is not JSON: {error}.") from error
    table = read_headed(path, PHOTO_HEADER)
    if table is None:
        raise LeafwiseError(f"{path} has no column named path. Give what `leafwise measure --out` saved.")
    columns = {name: table.column(pattern, name) for name, pattern in _HEADERS.items()}
    if columns["status"] is None and columns["severity_percent"] is not None:  # Made by hand.
        table.require_plain_percent(columns["severity_percent"])
    return [
        _result(
            f"{path.name}, row {number}", {name: "" if n is None else row[n] for name, n in columns.items()}
        )
        for number, row in table.rows()
    ]


def results_from(objects: Any, source: str) -> list[SavedResult]:
    """From the command line's JSON."""
    try:
        entries = msgspec.convert(objects, list[_Entry], strict=False)
    except msgspec.ValidationError as error:
        raise LeafwiseError(
            f"{source} is not what measure or diagnose gives for photo files: {error}."
        ) from error
    results = []
    for number, entry in enumerate(entries, 1):
        cells = msgspec.structs.asdict(entry)
        for name in ("diameter_mm", "area_mm2"):
            sizes = [getattr(lesion, name) or 0 for lesion in entry.lesions or ()]
            cells[f"mean_lesion_{name}"] = fmean(sizes or [0]) if entry.leaf_area_mm2 else None
        results.append(
            _result(f"{source}, entry {number}", {k: "" if v is None else str(v) for k, v in cells.items()})
        )
    return results


def leaf_number(text: str, where: str) -> int | None:
    number = number_in(text)
    if text and (number is None or number < 1 or number % 1):
        raise LeafwiseError(f"{where}: the leaf '{text}' is not a whole number from 1.")
    return int(number) if number else None


def _result(where: str, cells: dict[str, str]) -> SavedResult:
    def number(name: str, most: float) -> float | None:
        if cells[name].upper() in ("", "NA", "NAN", "N/A", "#N/A", "-"):
            return None
        if (value := number_in(cells[name])) is None or not 0 <= value <= most:
            raise LeafwiseError(f"{where}: {name} is '{cells[name]}', not a number from 0 to {most:g}.")
        return value

    # Our CSV files put an apostrophe before text that a spreadsheet would take for a formula.
    texts = {name: re.sub("^'(?=[=+@-])", "", text) for name, text in cells.items()}
    return SavedResult(
        where,
        texts["path"],
        leaf_number(cells["leaf"], where),
        cells["status"].lower() or "ok",
        texts["label"] or None,
        number("severity_percent", 100),
        texts["grade"] or None,
        texts["scale"] or None,
        number("mean_lesion_diameter_mm", 1e6),
        number("mean_lesion_area_mm2", 1e12),
    )
