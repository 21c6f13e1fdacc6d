"""A grading scale as the user gives it: by name, written out, or as a table."""

import os
from pathlib import Path

from leafwise.datasets.rows import plain_number, read_headed
from leafwise.errors import LeafwiseError
from leafwise.files import PathLike
from leafwise.severity.scales import DEFAULT_SCALE, SCALES, Scale, parse_scale, scale_of

ScaleLike = PathLike | Scale | None

_GRADE = "grade|class|等级|病级|级别"
_EDGE = r"(?:up[ _-]?to|max|upper(?:[ _-]?(?:edge|limit))?|上限)(?:[ _(（]*(?:%|percent)[)）]?)?"


def read_scale(scale: ScaleLike) -> Scale:
    if isinstance(scale, Scale):
        return scale
    text = DEFAULT_SCALE if scale is None else os.fspath(scale)
    if text in SCALES or not os.path.isfile(text):  # noqa: PTH113 - `Path` raises on a long name.
        return parse_scale(text)
    table = read_headed(Path(text), _GRADE)
    grade, edge = (table.column(_GRADE, "grade"), table.column(_EDGE, "up_to")) if table else (None, None)
    if table is None or grade is None or edge is None:
        raise LeafwiseError(f"{text} needs a column named grade (等级) and one named up_to (上限).")
    table.require_plain_percent(edge)
    return scale_of([(plain_number(row[grade]), row[edge]) for _, row in table.rows()], text)
