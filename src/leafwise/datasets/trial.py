"""A trial sheet, and joining results to it by file and leaf."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from leafwise.datasets.cutouts import origin
from leafwise.datasets.lookup import PhotoIndex
from leafwise.datasets.rows import PHOTO_HEADER, Headed, plain_number, read_headed
from leafwise.datasets.saved_results import LEAF_HEADER, SavedResult, leaf_number
from leafwise.errors import LeafwiseError, listing
from leafwise.files import portable_name
from leafwise.images.envi import DATA_SUFFIXES, own_name
from leafwise.images.find import PHOTO_SUFFIXES
from leafwise.names import name_key, number_in
from leafwise.severity.summary import Date

_REPLICATE = r"rep(?:licate|lication|etition)?(?:[ _-]?(?:no\.?|id))?|重复"
_UNITS = (_REPLICATE, "block|区组", r"plot(?:[ _-]?(?:no\.?|id))?|小区号?")
_DATES = (
    r"(?:(?:assessment|observation|scoring|rating|survey|sampling|photo)[ _-]?)?date"
    r"|日期|(?:调查|观察|拍摄)(?:日期|时间)",
    r"days?|dai|dpi|dat|days[ _]after.*|天数|接种后天数",
)
_LIKE_A_DATE = r".*(?:(?<![a-z])(?:date|days?|weeks?|time)(?![a-z])|日期|时间|天数|周).*"
_DATE_ORDERS = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%Y%m%d", "%d-%b-%Y", "%d-%b-%y")
_MOST_DAYS = 10_000


@dataclass(frozen=True, slots=True)
class SheetRow:
    where: str
    photo: str
    leaf: int | None
    group: tuple[str, ...]
    replicate: str | None
    date: Date | None


@dataclass(frozen=True)
class Sheet:
    by: list[str]
    rows: list[SheetRow]
    replicates: str | None
    """The column that tells them apart."""
    dates: str | None
    incomplete: list[str]
    blank_leaves: list[tuple[str, int]]
    """The file and leaf of incomplete rows: they still say how many leaves a photo has."""


def read_sheet(path: Path, by: Sequence[str], date_column: str | None) -> Sheet:
    table = read_headed(path, PHOTO_HEADER)
    if table is None:
        raise LeafwiseError(f"{path} has no header row. It needs a column named file (or image, 图片).")
    grouping = [_named_column(table, name) for name in by]
    photo, leaf = table.column(PHOTO_HEADER, "file"), table.column(LEAF_HEADER, "leaf")
    replicate = next((n for pattern in _UNITS if (n := table.column(pattern, "replicate")) is not None), None)
    date = _date_column(table, date_column, grouping)
    needed = [n for n in (photo, *grouping, replicate, date) if n is not None]
    complete, incomplete, blank_leaves = [], [], []
    for number, row in table.rows():
        if empty := [table.header[n] for n in needed if not row[n]]:
            incomplete.append(f"{path.name}, row {number}: no {listing(empty)}")
            if leaf is not None and (place := leaf_number(row[leaf], f"{path.name}, row {number}")):
                blank_leaves.append((row[needed[0]], place))
        else:
            complete.append((f"{path.name}, row {number}", row))
    dates = {} if date is None else _dates({row[date] for _, row in complete}, path)
    spellings: dict[tuple[int, str], str] = {}

    def value(row: list[str], column: int) -> str:
        """`Control` and `control ` are one treatment, under the spelling that comes first."""
        if column == date:
            return dates[row[column]].text
        return spellings.setdefault((column, " ".join(row[column].casefold().split())), row[column])

    rows = [
        SheetRow(
            where,
            row[needed[0]],
            None if leaf is None else leaf_number(row[leaf], where),
            tuple(value(row, column) for column in grouping),
            None if replicate is None else plain_number(value(row, replicate)),
            None if date is None else dates[row[date]],
        )
        for where, row in complete
    ]
    names = [table.header[column] for column in grouping]
    replicates, dated_by = (None if n is None else table.header[n] for n in (replicate, date))
    return Sheet(names, rows, replicates, dated_by, incomplete, blank_leaves)


def join(results: list[SavedResult], sheet: Sheet) -> tuple[list[tuple[SavedResult, SheetRow]], list[str]]:
    """(each leaf with its row, a line for each row or result that is left out)"""
    results, sheet = _by_source(results, sheet)
    by_photo: defaultdict[Path, list[SavedResult]] = defaultdict(list)
    for result in results:
        by_photo[Path(result.path)].append(result)
    index, unjoined = PhotoIndex(by_photo, None, (row.photo for row in sheet.rows)), list(sheet.incomplete)
    rows_of: defaultdict[Path, dict[int | None, SheetRow]] = defaultdict(dict)
    counts: defaultdict[Path, int] = defaultdict(int)
    for written, leaf in [*((row.photo, row.leaf or 0) for row in sheet.rows), *sheet.blank_leaves]:
        for photo in index.find(written)[:1]:
            counts[photo] = max(counts[photo], leaf)
    for row in sheet.rows:
        matches = index.find(row.photo)
        if len(matches) > 1:
            raise LeafwiseError(
                f"{row.where}: '{row.photo}' could be any of {listing(matches, 3)}. Write its folder too."
            )
        if not matches:
            unjoined.append(f"{row.where}: no result for {row.photo}")
            continue
        first = rows_of[matches[0]].setdefault(row.leaf, row)
        if _meaning(first) != _meaning(row):
            raise LeafwiseError(
                f"{row.where}: '{row.photo}' is listed earlier with other values. If the rows are its "
                "leaves, number them in a column named leaf."
            )
    joined = []
    for photo, own in by_photo.items():
        pairs, left_out = _join_photo(own, rows_of[photo], counts[photo])
        joined += pairs
        unjoined += left_out
    return joined, unjoined


def _by_source(results: list[SavedResult], sheet: Sheet) -> tuple[list[SavedResult], Sheet]:
    """Results for cutouts as those of their sources' leaves, unless the sheet names the cutouts."""
    origins = [origin(result.path) for result in results]
    if not any(origins) or any(origin(row.photo) for row in sheet.rows):
        return results, sheet
    # A cutout's name has its source's folders only where another source has the same name.
    plain = {came[0].casefold() for came in origins if came}

    def source(written: str) -> str:
        *folders, name = re.split(r"[\\/]", written)
        has_suffix = Path(name).suffix.lower() in (*PHOTO_SUFFIXES, *DATA_SUFFIXES)
        name = portable_name(own_name(Path(name)) if has_suffix else name)
        return (
            name
            if name.casefold() in plain
            else "/".join([*(own for own in folders if own != "capture"), name])
        )

    results = [
        replace(r, path=came[0], leaf=came[1]) if came else r
        for r, came in zip(results, origins, strict=True)
    ]
    rows = [replace(row, photo=source(row.photo)) for row in sheet.rows]
    return results, replace(
        sheet, rows=rows, blank_leaves=[(source(own), n) for own, n in sheet.blank_leaves]
    )


def _join_photo(
    results: list[SavedResult], rows: dict[int | None, SheetRow], count: int
) -> tuple[list[tuple[SavedResult, SheetRow]], list[str]]:
    path = results[0].path
    usable = [r for r in results if r.status == "ok" and (r.percent is not None or r.grade or r.label)]
    unjoined = [f"{r.where}: {path} has no figure (status {r.status})" for r in results if r not in usable]
    numbers = [result.leaf for result in usable if result.leaf]
    if len(set(numbers)) < len(numbers):
        raise LeafwiseError(f"The results hold a leaf of {path} twice. Keep one measurement of each photo.")
    found = {result.leaf or 1 for result in usable}
    missing = [row for leaf, row in rows.items() if leaf and leaf not in found]
    # One leaf too few or too many shifts every later one, which matters once they differ in the sheet.
    seen = max(result.leaf or 1 for result in results)
    if usable and seen != count and len(set(map(_meaning, rows.values()))) > 1:
        cause = f"{path} has {seen} leaves in the results and {count} in the sheet, so none is joined"
        return [], unjoined + [f"{row.where}: {cause}" for row in rows.values()]
    unjoined += [f"{row.where}: no result for leaf {row.leaf} of {path}" for row in missing]
    joined = []
    for result in usable:
        if row := rows.get(result.leaf or 1, rows.get(None)):
            joined.append((result, row))
        else:
            unjoined.append(f"{result.where}: no row in the sheet for leaf {result.leaf or 1} of {path}")
    return joined, unjoined


def _meaning(row: SheetRow) -> tuple[object, ...]:
    return row.group, row.replicate, row.date


def _date_column(table: Headed, name: str | None, grouping: list[int]) -> int | None:
    """Pooling dates by mistake would halve a severity, so a column that may hold them is asked about."""
    if name is not None:
        return None if name.lower() == "none" else _named_column(table, name)
    varying = [n for n in range(len(table.header)) if len({row[n] for _, row in table.rows()} - {""}) > 1]
    for pattern in _DATES:
        if found := [n for n in table.columns(pattern) if n in varying]:
            return table.only(found, "date")
    if doubtful := [
        table.header[n] for n in table.columns(_LIKE_A_DATE) if n in varying and n not in grouping
    ]:
        raise LeafwiseError(
            f"{table.path}: is {listing(doubtful)} when each leaf was assessed? Say so with --date COLUMN, "
            "or give --date none."
        )
    return None


def _named_column(table: Headed, name: str) -> int:
    found = [n for n, cell in enumerate(table.header) if name_key(cell) == name_key(name)]
    if len(found) != 1:
        raise LeafwiseError(
            f"{table.path} has {len(found) or 'no'} columns named '{name}'. "
            f"Its columns are: {listing(filter(None, table.header), 30)}."
        )
    return found[0]


def _dates(cells: set[str], path: Path) -> dict[str, Date]:
    """The whole column is read in one order of year, month and day, and only if just one fits."""
    days = {cell: day for cell in cells if (day := number_in(cell)) is not None and abs(day) < _MOST_DAYS}
    if len(days) == len(cells):
        return {cell: Date(day, f"{day:g}") for cell, day in days.items()}
    readings = []
    for order in _DATE_ORDERS:
        try:
            plain = (re.sub("[/.年月 ]+", "-", re.split(r"[ T]+[0-9]+:|日", cell)[0]) for cell in cells)
            reading = dict(zip(cells, (datetime.strptime(text, order).date() for text in plain), strict=True))
        except ValueError:
            continue
        readings += [] if reading in readings else [reading]
    if len(readings) != 1:
        cause = (
            "could be day first or month first" if readings else "are not all dates, or all numbers of days"
        )
        raise LeafwiseError(
            f"{path}: the dates {listing(sorted(cells), 5)} {cause}. Write them as 2026-06-30."
        )
    first = min(readings[0].values())
    return {cell: Date((day - first).days, day.isoformat()) for cell, day in readings[0].items()}
