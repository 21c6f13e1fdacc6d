"""`summarize`: measured leaves and a trial sheet into a table by variety, treatment or plot."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from leafwise.datasets.rows import plain_number
from leafwise.datasets.saved_results import SavedResult, read_results, results_from
from leafwise.datasets.scale_table import ScaleLike, read_scale
from leafwise.datasets.trial import SheetRow, join, read_sheet
from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike
from leafwise.language import Words
from leafwise.model.crops import is_healthy
from leafwise.model.results import Diagnosis, Measurement
from leafwise.names import name_key, natural_key, number_in
from leafwise.progress import SILENT, Progress
from leafwise.reports.tables import summary_rows, table_path, write_table
from leafwise.severity.scales import RESISTANCE, Scale, is_resistance, parse_scale, resistance_class, scale_of
from leafwise.severity.summary import GroupSummary, Observation, grouped, summarize_group

RESISTANCE_BY = {
    "percent": "mean_severity",
    "index": "severity_index",
    "diameter": "lesion_diameter_mm",
    "area": "lesion_area_mm2",
}

_RESISTANCE_ORDER = scale_of([(name, str(place)) for place, name in enumerate(RESISTANCE)], "resistance")


@dataclass(frozen=True)
class Summary:
    rows: list[GroupSummary]
    unjoined: list[str]
    """A line for each row of the sheet, and each result, that is in no figure."""


def summarize(
    results: PathLike | Iterable[Measurement | Diagnosis],
    sheet: PathLike,
    by: Sequence[str] | str,
    *,
    date: str | None = None,
    scale: ScaleLike = None,
    top_grade: float | None = None,
    resistance: Sequence[float] | str | None = None,
    resistance_by: str = "percent",
    out: PathLike | None = None,
    lang: str | None = None,
    progress: Progress = SILENT,
) -> Summary:
    """`results` are what `measure` or `diagnose` gave or saved. `out` gets the table and curves."""
    file = Path(results) if isinstance(results, str | os.PathLike) else None
    for path in filter(None, (file, Path(sheet))):
        if not path.is_file():
            raise LeafwiseError(f"{path}: no such file.")
    words, table = Words(lang), table_path(out, file, sheet, None if isinstance(scale, Scale) else scale)
    classes = _resistance_scale(resistance, resistance_by) if resistance else None
    trial = read_sheet(Path(sheet), re.split("[,，]", by) if isinstance(by, str) else by, date)
    if isinstance(results, str | os.PathLike):
        saved = read_results(Path(results))
    else:
        saved = results_from([result.to_dict() for result in results], "results")
    joined, unjoined = join(saved, trial)
    if not joined:
        raise LeafwiseError(f"No row of {sheet} joins a result. {listing(unjoined, 3, '; ')}")

    ranked = scale is None and is_resistance(result.grade or result.label or "" for result, _ in joined)
    if ranked:
        joined = [
            (replace(r, grade=resistance_class(r.grade or r.label or ""), label=None, percent=None), row)
            for r, row in joined
        ]
    grading = _RESISTANCE_ORDER if ranked else _grading([result for result, _ in joined], scale)
    top = top_grade or (_grade_number(grading.grades[-1], grading) if grading else None)
    leaves = [_observed(result, row, grading) for result, row in joined]
    highest = max((leaf.grade for leaf in leaves if leaf.grade is not None), default=None)
    if highest is not None and top is None:
        progress.note("note_no_top_grade")
    elif highest is not None and top is not None and highest > top:
        raise LeafwiseError(f"A leaf has the grade {highest:g}, above the top grade of {top:g}.")
    groups = sorted(grouped(leaves, lambda leaf: leaf.group).items(), key=lambda g: [*map(natural_key, g[0])])
    rows = [summarize_group(dict(zip(trial.by, group, strict=True)), own, top) for group, own in groups]
    if ranked:
        rows = _ranked(rows, top or 1)
    if classes:
        rows = [_with_resistance(row, classes, resistance_by) for row in rows]

    progress.note("note_replicates" if trial.replicates else "note_no_replicates", name=trial.replicates)
    progress.note("note_dates" if trial.dates else "note_no_dates", name=trial.dates)
    if 0 < (blank := sum(leaf.percent is None for leaf in leaves)) < len(leaves):
        progress.note("note_no_percent", count=blank)
    if len({(row.curve[0].day, row.curve[-1].day) for row in rows if row.curve}) > 1:
        progress.note("note_uneven_dates")
    for line in unjoined:
        progress.note("note_unjoined", text=line)
    if table:
        _save(rows, table, words, progress)
    return Summary(rows, unjoined)


def _ranked(rows: list[GroupSummary], top: float) -> list[GroupSummary]:
    """The most resistant first, each with the class nearest its mean. A half goes to the more susceptible."""
    indices = sorted(row.severity_index or 0 for row in rows)

    def placed(row: GroupSummary) -> GroupSummary:
        index = row.severity_index or 0
        nearest = RESISTANCE[int(index / 100 * top + 0.501)]
        return replace(row, incidence_percent=None, resistance=nearest, rank=bisect_left(indices, index) + 1)

    return sorted(map(placed, rows), key=lambda row: row.rank or 0)


def _grading(results: list[SavedResult], given: ScaleLike) -> Scale | None:
    """The scale that is given, or that graded the results; for ungraded percentages, the usual one."""
    if given is not None:
        return read_scale(given)
    named = {result.scale for result in results if result.scale}
    if len(named) > 1:
        raise LeafwiseError(
            f"The results are on several scales ({listing(sorted(named), 3, '; ')}). Give --scale."
        )
    if named:
        return parse_scale(named.pop())
    return None if any(result.grade or result.percent is None for result in results) else read_scale(None)


@lru_cache(256)
def _grade_number(grade: str, scale: Scale | None) -> float | None:
    """Grades that are words count as their place on the scale, from 0."""
    if scale is None:
        return number_in(grade)
    place = [name_key(plain_number(name)) for name in scale.grades].index(name_key(plain_number(grade)))
    return place if None in map(number_in, scale.grades) else number_in(grade)


def _observed(result: SavedResult, row: SheetRow, scale: Scale | None) -> Observation:
    grade = scale.grade(result.percent) if scale and result.percent is not None else result.grade
    try:
        number = _grade_number(grade, scale) if grade else None
    except ValueError as error:
        raise LeafwiseError(f"{result.where}: the grade '{grade}' is not on the scale.") from error
    if result.label and (is_healthy(result.label) or (result.percent is None and number is None)):
        diseased = not is_healthy(result.label)
    elif result.percent is not None:
        # A scale whose first grade is "none, or a trace" says what counts as no disease.
        is_trace = scale is not None and scale.steps[0].up_to < 1 and grade == scale.grades[0]
        diseased = result.percent > 0 and not is_trace
    elif number is not None:
        diseased = number > (_grade_number(scale.grades[0], scale) or 0 if scale else 0)
    else:
        raise LeafwiseError(
            f"{result.where}: the grade '{grade}' is not a number. Give its scale with --scale."
        )
    replicate = row.replicate or (result.path, result.leaf, result.where)
    sizes = result.lesion_diameter_mm, result.lesion_area_mm2
    return Observation(row.group, replicate, row.date, diseased, result.percent, number, *sizes)


def _resistance_scale(given: Sequence[float] | str, figure: str) -> Scale:
    text = given if isinstance(given, str) else ",".join(map(str, given))
    if figure not in RESISTANCE_BY:
        raise LeafwiseError(f"--resistance-by must be one of {listing(RESISTANCE_BY)}.")
    if "=" in text:
        return parse_scale(text)
    edges = re.split("[,，]", text)
    if len(edges) != len(RESISTANCE) - 1:
        raise LeafwiseError(
            "--resistance takes the five upper edges of HR, R, MR, MS and S, as in 1,10,25,50,75; or classes "
            "of your own, as in R=10,M=40,S."
        )
    return scale_of(list(zip(RESISTANCE, [*edges, ""], strict=True)), "--resistance")


def _with_resistance(row: GroupSummary, classes: Scale, figure: str) -> GroupSummary:
    if (value := getattr(row, RESISTANCE_BY[figure])) is None:
        hint = " Measure with --pixels-per-mm." if figure in ("diameter", "area") else ""
        raise LeafwiseError(f"The results give no {RESISTANCE_BY[figure]} to class resistance by.{hint}")
    return replace(row, resistance=classes.grade(value))


def _save(rows: list[GroupSummary], table: Path, words: Words, progress: Progress) -> None:
    write_table(table, summary_rows(rows))
    progress.note("saved", path=table)
    if followed := [row for row in rows if row.curve]:
        from leafwise.reports.figures import save_plots
        from leafwise.reports.plots import progress_figure

        save_plots({f"{table.stem}.curves": progress_figure(followed, words)}, table.parent, progress)
        progress.note("saved", path=table.with_suffix(".curves.svg, .png"))
