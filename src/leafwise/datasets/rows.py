"""A CSV file or a spreadsheet into rows of text."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from leafwise.errors import LeafwiseError, listing
from leafwise.names import number_in

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

PHOTO_HEADER = (
    r"(?:image|img|file|photo|picture)s?[ _-]?(?:name|id|path|file)?|path|图片|图像|照片|文件名?|图片名称?"
)
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_DELIMITERS = ",;\t|"
_MOST_CELLS, _MOST_UNPACKED_BYTES = 20_000_000, 512 * 2**20


@dataclass(frozen=True)
class Headed:
    """A table from its header row down."""

    path: Path
    header: list[str]
    first_row: int
    """The number that a spreadsheet shows for the first of `body`."""
    body: list[list[str]]

    def columns(self, pattern: str) -> list[int]:
        return [n for n, cell in enumerate(self.header) if re.fullmatch(pattern, cell, re.IGNORECASE)]

    def column(self, pattern: str, role: str) -> int | None:
        return self.only(self.columns(pattern), role)

    def only(self, columns: list[int], role: str) -> int | None:
        if len(columns) > 1:
            raise LeafwiseError(
                f"{self.path}: any of the columns {listing(self.header[n] for n in columns)} could be the "
                f"{role}. Name one of them {role}, and rename the rest."
            )
        return columns[0] if columns else None

    def require_plain_percent(self, column: int) -> None:
        """A spreadsheet holds a cell that shows 45% as 0.45, and the reader does not tell us its format."""
        cells = [row[column] for _, row in self.rows()]
        numbers = [n for cell in cells if "%" not in cell and (n := number_in(cell)) is not None]
        if (
            self.path.suffix.lower() in _SPREADSHEETS
            and any(0 < n < 1 for n in numbers)
            and max(numbers) <= 1
        ):
            raise LeafwiseError(
                f"{self.path}: nothing under '{self.header[column]}' is above 1, so 0.45 could mean 45%. "
                "Write percentages as plain numbers (45), or save the table as CSV."
            )

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Numbered, and as long as the header. Blank rows and repeats of the header are left out."""
        for number, row in enumerate(self.body, self.first_row):
            if any(row[len(self.header) :]):
                raise LeafwiseError(
                    f"{self.path}, row {number} has more cells than the header. Quote text with commas."
                )
            if any(row) and row != self.header:
                yield number, (row + [""] * len(self.header))[: len(self.header)]


def read_headed(path: Path, header_cell: str) -> Headed | None:
    """The header is the first row of two or more cells with one like `header_cell`."""
    for sheet in read_sheets(path, header_cell):
        for number, row in enumerate(sheet):
            if sum(map(bool, row)) > 1 and any(re.fullmatch(header_cell, c, re.IGNORECASE) for c in row):
                return Headed(path, row, number + 2, sheet[number + 1 :])
    return None


def plain_number(text: str) -> str:
    """`2`, `2.0` and `2,00` are one grade, and so are `2.5` and `2,50`."""
    if re.fullmatch(r"[0-9]+[.,][0-9]{1,2}", text):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return text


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
            _require_bounded(path)
            with CalamineWorkbook.from_path(path) as book:
                merges = path.suffix.lower() != ".ods"
                return [
                    _rows_of(book.get_sheet_by_name(n, load_merged_cells=merges), merges)
                    for n in book.sheet_names
                ]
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
    except (CalamineError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise LeafwiseError(f"{path} cannot be read as a table of two or more columns: {error}.") from error


def _require_bounded(path: Path) -> None:
    """The reader lays out every cell up to the last one in use, and ends the process if memory runs out."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        parts = [part for part in book.infolist() if part.filename.endswith(".xml")]
        if sum(part.file_size for part in parts) > _MOST_UNPACKED_BYTES:
            raise LeafwiseError(f"{path} unpacks to more than the limit of 512 MB. Save it as CSV.")
        for part in (part for part in parts if "worksheets/" in part.filename):
            cells = re.findall(rb'c [^<>]*?r="([A-Z]{1,7})([0-9]{1,10})"[^<>]*(?<!/)>', book.read(part))
            column = max(
                (name for name, _ in cells), key=lambda name: (len(name), name), default=b""
            ).decode()
            row = max((int(number) for _, number in cells), default=0)
            if row * sum((ord(c) - 64) * 26**n for n, c in enumerate(column[::-1])) > _MOST_CELLS:
                raise LeafwiseError(
                    f"{path}, {Path(part.filename).stem}, reaches column {column} and row {row}, past the "
                    "limit of 20 million cells. Delete any stray cell that lies far from the table."
                )


def _rows_of(sheet: "CalamineSheet", merges: bool) -> list[list[str]]:
    """A cell that is merged down a column, as a plot's variety often is, holds for each of those rows."""
    rows = [[_as_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in (merges and sheet.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _as_text(cell: object) -> str:
    """Spreadsheets hold the whole number 3 as 3.0."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()
