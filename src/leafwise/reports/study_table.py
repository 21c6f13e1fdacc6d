"""A study's rows as people read them: sentences, and cells for the terminal, HTML and Markdown."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from leafwise.errors import listing
from leafwise.language import Words
from leafwise.metrics.classification import precision_recall_f1
from leafwise.reports import tables
from leafwise.studies.table import SHARES, Result, Row

Cells = list[list[str]]

_COSTS: dict[str, Callable[[Any], str]] = {
    "training_seconds": "{:.1f}".format,
    "parameters": lambda count: f"{count / 1e6:.2f} M" if count >= 1e5 else str(count),
    "gmac": "{:.3g}".format,
    "depth": str,
    "megabytes": "{:.3g}".format,
    "milliseconds_per_photo": "{:.1f}".format,
}


def study_sentences(rows: Sequence[Row], words: Words) -> list[str]:
    said = []
    for best in (row for row in rows if row.verdict == "best"):
        said.append(
            words("study_best", name=best.name, accuracy=best.accuracy, count=best.count, folds=best.folds)
        )
        if best.untested_classes:
            said.append(words("verdict_untested", names=listing(best.untested_classes)))
        if best.leaked:
            said.append(words("study_leaked", count=best.leaked))
    for verdict in ("noise", "worse", "seen"):
        if names := [row.name for row in rows if row.verdict == verdict]:
            said.append(words(f"study_{verdict}", names=listing(names, 20, "; ")))
    return said + [
        words("note_run_failed", name=row.name, message=row.message) for row in rows if row.message
    ]


def score_cells(rows: Sequence[Row], words: Words, figures: Sequence[str] = (*SHARES, "loss")) -> Cells:
    """The header, and then each row that has figures."""
    tested = ["test_accuracy"] * any(row.test_accuracy is not None for row in rows)
    cells = [["", *(words(key) for key in (*figures, "gap_to_best", *tested))]]
    for row in (row for row in rows if row.status == "ok"):
        gap = words(f"gap_{row.verdict}", gap=100 * (row.gap or 0), p=row.p_value)
        on_test = [f"{row.test_accuracy:.1%}" for _ in tested]
        cells.append([row.name, *(_with_interval(row, name) for name in figures), gap, *on_test])
    return cells


def cost_cells(rows: Sequence[Row], words: Words) -> Cells:
    cells = [["", *map(words, _COSTS), words("schedule")]]
    for row in (row for row in rows if row.status == "ok"):
        cells.append([row.name, *(text(getattr(row, key)) for key, text in _COSTS.items()), row.schedule])
    return cells


def class_rows(results: Sequence[Result], names: Sequence[str]) -> Iterator[tables.Row]:
    """Over the photos of all folds together."""
    yield "experiment", "name", "class", "photos", "precision", "recall", "f1"
    for result in results:
        if (counts := result.confusion) is not None:
            shares = np.transpose(precision_recall_f1(counts)).round(5).tolist()
            for name, photos, own in zip(names, counts.sum(axis=1).tolist(), shares, strict=True):
                yield result.row.experiment, result.row.name, name, photos, *own


def class_cells(results: Sequence[Result], names: Sequence[str], words: Words) -> Cells:
    scored = {r.row.name: precision_recall_f1(r.confusion) for r in results if r.confusion is not None}
    cells = [[" / ".join(map(words, SHARES[1:])), *scored]]
    for number, name in enumerate(names if scored else ()):
        cells.append([name, *(" / ".join(f"{100 * s[number]:.0f}" for s in own) for own in scored.values())])
    return cells


def markdown(experiments: Sequence[Sequence[Row]], words: Words) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))

    def table(cells: Cells) -> str:
        header, *body = ("| " + " | ".join(map(plain, line)) + " |" for line in cells)
        return "\n".join([header, "|---" * len(cells[0]) + "|", *body])

    blocks = []
    for rows in experiments:
        blocks += [
            f"## {plain(rows[0].experiment or words('title_study'))}",
            *map(plain, study_sentences(rows, words)),
        ]
        blocks += [table(score_cells(rows, words)), table(cost_cells(rows, words))]
    return "\n\n".join([*blocks, words("study_method")]) + "\n"


def spreadsheet_rows(rows: Sequence[Row]) -> Iterator[tables.Row]:
    def columns(row: Row) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in msgspec.structs.asdict(row).items():
            if key.endswith("_interval"):
                name = key.removesuffix("_interval")
                found[f"{name}_low"], found[f"{name}_high"] = value or (None, None)
            elif key == "untested_classes":
                found[key] = "; ".join(value)
            else:
                found[key] = (
                    " ".join(f"{share:.4f}" for share in value) if key == "fold_accuracies" else value
                )
        return {key: round(value, 5) if isinstance(value, float) else value for key, value in found.items()}

    yield list(columns(rows[0]))
    yield from (list(columns(row).values()) for row in rows)


def _with_interval(row: Row, name: str) -> str:
    mean, (low, high) = getattr(row, name), getattr(row, f"{name}_interval")
    if name == "loss":
        return f"{mean:.3f} ({low:.2f}–{high:.2f})"
    return f"{mean:.1%} ({100 * low:.1f}–{100 * high:.1f})"
