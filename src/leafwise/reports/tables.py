"""Rows into CSV or xlsx, with text kept as text."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from leafwise.files import PathLike, output_path, replacing, require_writable
from leafwise.model.results import Diagnosis, Measurement

if TYPE_CHECKING:
    from leafwise.severity.summary import GroupSummary

Row = Sequence[str | float | None]
Result = TypeVar("Result", Diagnosis, Measurement)

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class _AllFailedError(Exception):
    pass


def table_path(out: PathLike | None, *inputs: PathLike | None) -> Path | None:
    """Where a verb's `out` can be saved, if it was given."""
    if not out:
        return None
    require_writable(path := output_path(out, ".csv", ".xlsx", inputs=inputs))
    return path


def write_table(path: Path, rows: Iterable[Row]) -> None:
    """The first row is the header. Rows are written as they come."""
    with replacing(path) as stream:
        write_rows(stream, path.suffix.lower(), rows)


def write_results(
    path: Path, results: Iterable[Result], as_rows: Callable[[Iterable[Result]], Iterable[Row]]
) -> bool:
    """Gives whether it did: if every photo fails, as after a typing slip, an older table stays."""

    def watched() -> Iterator[Result]:
        statuses = set()
        for result in results:
            statuses.add(result.status)
            yield result
        if statuses == {"error"} and path.exists():
            raise _AllFailedError

    try:
        write_table(path, as_rows(watched()))
    except _AllFailedError:
        return False
    return True


def write_rows(stream: BinaryIO, suffix: str, rows: Iterable[Row]) -> None:
    if suffix == ".xlsx":
        stream.write(_workbook(rows))
    else:
        # Without the byte order mark, Excel reads UTF-8 in the local code page.
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline="")
        csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
        text.detach()


def _workbook(rows: Iterable[Row]) -> bytes:
    import xlsxwriter

    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    try:
        with xlsxwriter.Workbook(packed := io.BytesIO(), options) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    # `write` takes {=...} for a formula whatever the options say.
                    if isinstance(cell, str):
                        sheet.write_string(number, column, cell.encode(errors="replace").decode())
                    else:
                        sheet.write(number, column, cell)
    except xlsxwriter.exceptions.FileCreateError as error:  # Of its temporary files.
        raise error.args[0] from error
    return packed.getvalue()


def diagnosis_rows(results: Iterable[Diagnosis], names: Mapping[str, str]) -> Iterator[Row]:
    yield (
        "path",
        "status",
        "label",
        "name",
        "confidence",
        "grade",
        "severity_percent",
        "first",
        "second",
        "second_probability",
        "message",
    )
    for result in results:
        first, second, *_ = (*result.candidates, None, None)
        yield (
            "; ".join(map(str, result.paths)) or result.path,
            result.status,
            result.label,
            names.get(result.label or ""),
            result.confidence,
            result.grade,
            result.severity_percent,
            first.label if first else None,
            second.label if second else None,
            second.probability if second else None,
            result.message or ("from boxes" if result.from_boxes else None),
        )


def measurement_rows(results: Iterable[Measurement], in_mm: bool) -> Iterator[Row]:
    area, diameter = ("area_mm2", "diameter_mm") if in_mm else ("area_px", "diameter_px")
    sizes = f"leaf_{area}", f"lesion_{area}", f"mean_lesion_{area}", f"mean_lesion_{diameter}"
    plain = "path", "leaf", "status", "severity_percent", "grade", "lesion_count"
    yield *plain, *sizes, f"largest_lesion_{diameter}", "left", "top", "right", "bottom", "scale", "message"
    for result in results:
        areas, diameters = ([getattr(n, name) for n in result.lesions] or [0] for name in (area, diameter))
        figures = getattr(result, f"leaf_{area}"), sum(areas), fmean(areas), fmean(diameters), max(diameters)
        yield (
            *(getattr(result, name) for name in plain),
            *(round(figure, 3) if result.status == "ok" else None for figure in figures),
            *(result.box or [None] * 4),
            result.scale,
            "from boxes" if result.from_boxes else result.message,
        )


def summary_rows(groups: Sequence["GroupSummary"]) -> Iterator[Row]:
    """Without the columns that no group has a value for."""
    tables = [group.to_dict() for group in groups]
    keys = [key for key in tables[0] if key != "curve" and any(table[key] is not None for table in tables)]
    yield keys
    yield from ([table[key] for key in keys] for table in tables)


def _inert(cell: str | float | None) -> str | float | None:
    return "'" + cell if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
