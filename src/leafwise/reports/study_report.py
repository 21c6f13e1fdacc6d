"""The files that `compare` writes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from leafwise.arrays import Ints
from leafwise.datasets.splits import Split
from leafwise.datasets.survey import Survey
from leafwise.files import portable_name, replacing
from leafwise.language import Words
from leafwise.model.card import CurvePoint
from leafwise.progress import Progress
from leafwise.reports.figures import plot_style, save_plots
from leafwise.reports.page import figure_address, write_page
from leafwise.reports.plots import confusion_figure
from leafwise.reports.study_table import (
    class_cells,
    class_rows,
    cost_cells,
    markdown,
    score_cells,
    spreadsheet_rows,
    study_sentences,
)
from leafwise.reports.tables import Row, write_table
from leafwise.studies.table import Result

STUDY_FILES = PAGE, SPREADSHEET, MARKDOWN, CLASSES, FOLDS = (
    "compare.html",
    "compare.csv",
    "compare.md",
    "classes.csv",
    "folds.csv",
)
_DASHES = ("-", "--", ":", "-.")


def write_study(
    folder: Path,
    experiments: Sequence[Sequence[Result]],
    names: Sequence[str],
    survey: Survey,
    groups: Ints,
    splits: Mapping[int, Sequence[Split]],
    found: Sequence[str],
    plots: Path | None,
    words: Words,
    progress: Progress,
) -> None:
    tables = [[result.row for result in results] for results in experiments]
    write_table(folder / SPREADSHEET, spreadsheet_rows([row for rows in tables for row in rows]))
    write_table(folder / CLASSES, class_rows([r for results in experiments for r in results], names))
    write_table(folder / FOLDS, _fold_rows(survey, groups, splits))
    with replacing(folder / MARKDOWN) as stream:
        stream.write(markdown(tables, words).encode(errors="replace"))

    sections = []
    for number, (results, rows) in enumerate(zip(experiments, tables, strict=True), 1):
        with plot_style():
            curves = {
                unit: _curves(some, unit, words)
                for unit, by_epoch in (("epochs", True), ("photos", False))
                if (some := [r for r in results if r.curve is not None and r.by_epoch == by_epoch])
            }
            confusions = {
                r.row.name: confusion_figure(r.confusion, names, words)
                for r in results
                if r.confusion is not None
            }
        if plots:
            files = {f"{number}_curves_by_{unit}": figure for unit, figure in curves.items()}
            for place, (name, figure) in enumerate(confusions.items(), 1):
                files[f"{number}_confusion_{place}_{portable_name(name)}"] = figure
            save_plots(files, plots, progress)
        sections.append(
            {
                "name": rows[0].experiment,
                "verdict": study_sentences(rows, words),
                "tables": [
                    score_cells(rows, words),
                    cost_cells(rows, words),
                    class_cells(results, names, words),
                ],
                "curves": [figure_address(figure) for figure in curves.values()],
                "confusions": {name: figure_address(figure) for name, figure in confusions.items()},
            }
        )
    write_page(folder / PAGE, "study.html", words, sections=sections, found=found)


def _curves(results: Sequence[Result], unit: str, words: Words) -> Figure:
    figure = Figure((8.5, 5.4), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey="row")
    for row, measure in zip(panels, ("accuracy", "loss"), strict=True):
        for axes, part in zip(row, ("train", "val"), strict=True):
            for n, result in enumerate(results):
                columns = dict(zip(CurvePoint._fields, np.transpose(result.curve), strict=True))  # type: ignore[arg-type]
                look = {"color": colormaps["tab10"](n % 10), "linestyle": _DASHES[n // 10 % len(_DASHES)]}
                axes.plot(columns["at"], columns[f"{part}_{measure}"], marker=".", **look)
        row[0].set_ylabel(words(measure))
    for top, bottom, part in zip(*panels, ("train", "val"), strict=True):
        top.set_title(words(f"curve_{part}"))
        bottom.set_xlabel(words(unit))
    panels[0, 0].yaxis.set_major_formatter(PercentFormatter(1, 0))
    panels[1, 0].set_yscale("symlog", linthresh=0.1)
    panels[1, 0].set_ylim(bottom=0)
    panels[1, 0].yaxis.set_major_formatter("{x:g}")
    names = [result.row.name[:60] for result in results]
    figure.legend(panels[0, 0].lines, names, loc="outside lower center", ncols=2)
    return figure


def _fold_rows(survey: Survey, groups: Ints, splits: Mapping[int, Sequence[Split]]) -> Iterator[Row]:
    yield "path", "label", "group", *(f"fold_of_{count}" for count in splits)
    places = np.full((len(groups), len(splits)), "left_out", object)
    for column, folds in zip(places.T, splits.values(), strict=True):
        for part in ("train", "test", "leaked"):
            column[getattr(folds[0], part)] = part
        for number, split in enumerate(folds, 1):
            column[split.val] = number
    for sample, group, row in zip(survey.dataset.samples, groups.tolist(), places, strict=True):
        yield str(sample.path), sample.label, group, *row
