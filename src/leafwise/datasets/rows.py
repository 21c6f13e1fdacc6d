"""A CSV file or a spreadsheet into rows of text."""

import csv
import io
import re
from pathlib import Path

from leafwise.errors import LeafwiseError

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_DELIMITERS = ",;\t|"


def read_text(path: Path) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1.0)
    # Other encodings are almost never valid UTF-8 by chance, however they score on a short file.
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if match is None:
        raise LeafwiseError(f"{path} is not a text file. Save it as UTF-8.")
    return str(match)


def read_sheets(path: Path, first_cell: str) -> list[list[list[str]]]:
    """Each sheet's rows. In a CSV file, the first line with a cell like `first_cell` shows the delimiter."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if path.suffix.lower() in _SPREADSHEETS:
            with CalamineWorkbook.from_path(path) as book:
                sheets = [
                    book.get_sheet_by_name(n, load_merged_cells=False).to_python(skip_empty_area=False)
                    for n in book.sheet_names
                ]
            return [[[_as_text(cell) for cell in row] for row in sheet] for sheet in sheets]
        text = read_text(path)
        edge = f"[{_DELIMITERS}]"
        cell = re.compile(rf'(^|{edge})[ "\xa0]*({first_cell})[ "\xa0]*({edge}|$)', re.IGNORECASE)
        found = next(filter(None, map(cell.search, text.splitlines())), None)
        if found is None:
            return []
        # That cell and its edges alone: other cells may hold commas as text.
        delimiter = csv.Sniffer().sniff(found[0].replace('"', ""), _DELIMITERS).delimiter
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        return [[[cell.strip() for cell in row] for row in rows]]
    except (CalamineError, csv.Error) as error:
        raise LeafwiseError(f"{path} cannot be read as a table of two or more columns: {error}.") from error


def _as_text(cell: object) -> str:
    """Spreadsheets hold the whole number 3 as 3.0."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()
