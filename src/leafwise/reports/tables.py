"""Rows into CSV or xlsx, with text kept as text."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from leafwise.files import replacing
from leafwise.model.results import Diagnosis

TABLE_SUFFIXES = (".csv", ".xlsx")
Row = Sequence[str | float | None]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, rows: Iterable[Row]) -> None:
    """The first row is the header. Rows are written as they come."""
    with replacing(path) as stream:
        if path.suffix.lower() == ".xlsx":
            import xlsxwriter

            options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
            with xlsxwriter.Workbook(stream, options) as book:
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    for column, cell in enumerate(row):
                        # `write` takes {=...} for a formula whatever the options say.
                        if isinstance(cell, str):
                            sheet.write_string(number, column, cell.encode(errors="replace").decode())
                        else:
                            sheet.write(number, column, cell)
        else:
            # Without the byte order mark, Excel reads UTF-8 in the local code page.
            text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline="")
            csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
            text.detach()


def diagnosis_rows(results: Iterable[Diagnosis], names: Mapping[str, str]) -> Iterator[Row]:
    yield (
        "path",
        "status",
        "label",
        "name",
        "confidence",
        "grade",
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
            first.label if first else None,
            second.label if second else None,
            second.probability if second else None,
            result.message,
        )


def _inert(cell: str | float | None) -> str | float | None:
    return "'" + cell if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
