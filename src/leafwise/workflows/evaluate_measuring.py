"""`evaluate` on traced photos: how well a model measures."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from leafwise.arrays import Pixels
from leafwise.datasets.traced import Traced
from leafwise.errors import LeafwiseError, listing
from leafwise.language import Words
from leafwise.metrics.agreement import Compared, MeasuringScores
from leafwise.model.classifier import Model
from leafwise.model.seen import Seen
from leafwise.progress import Progress
from leafwise.reports.measuring_report import MeasuringEvidence, write_measuring_report
from leafwise.reports.tables import write_table
from leafwise.reports.verdict import traced_sentences
from leafwise.training.marking import compared, fresh_photos, marked
from leafwise.training.tracings import survey_traced


def evaluate_measuring(
    model: Model,
    traced: Traced,
    page: Path | None,
    plots: Path | None,
    table: Path | None,
    words: Words,
    progress: Progress,
) -> MeasuringScores:
    finder, (part, to_test) = model.measurer.finder, traced.dataset.part_to_test()
    if detecting := model.measurer.card.detecting:
        traced = replace(traced, whole_photo=detecting.leaves != "outlines")
    for sentence in traced_sentences(traced, words):
        progress.note("note_sentence", text=sentence)
    by_row: dict[int, Compared] = {}

    def compare(row: int, picture: Image.Image, roles: Pixels) -> None:
        if to_test[row]:
            by_row[row] = compared(finder, traced, traced.dataset.samples[row].path, picture, roles, row, 0)

    survey = survey_traced(traced, progress, compare)
    if not by_row:
        raise LeafwiseError(f"No {part} photo in {traced.dataset.source} can be read.")
    tested = np.flatnonzero(np.array(to_test)[survey.rows])
    kept, all_seen = fresh_photos(survey, Seen.by_measuring(model.file), tested)
    scored = [replace(by_row[survey.rows[n]], sample=n, group=survey.leaves[n]) for n in kept.tolist()]
    scores = marked(scored, finder, traced, "seen" if all_seen else "test", len(tested) - len(kept))
    scores = msgspec.structs.replace(scores, unreadable=survey.unreadable)

    if survey.unreadable:
        causes = (f"{path}: {cause}" for path, cause in survey.unreadable.items())
        progress.note("found_unreadable", count=len(survey.unreadable), names=listing(causes))
    samples = survey.dataset.samples
    evidence = MeasuringEvidence(model.file.path.name, model.measurer, traced, samples, scores, scored)
    if table:
        parts: list[str] = [sample.part or "test" for sample in samples]
        for n in np.setdiff1d(tested, kept):
            parts[n] = "leaked"
        write_table(table, evidence.rows(survey.leaves.tolist(), parts))
    if page or plots:
        write_measuring_report(evidence, page, plots, words, progress)
    for saved in filter(None, (page, table, plots)):
        progress.note("saved", path=saved)
    return scores
