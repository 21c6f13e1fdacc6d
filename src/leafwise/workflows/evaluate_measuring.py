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
from leafwise.metrics.agreement import Compared, MeasuringScores, score_measuring
from leafwise.model.archive import SEGMENTER_SEEN
from leafwise.model.classifier import Model
from leafwise.model.seen import Seen
from leafwise.progress import Progress
from leafwise.reports.measuring_report import MeasuringEvidence, write_measuring_report
from leafwise.reports.tables import write_table
from leafwise.reports.verdict import traced_sentences
from leafwise.training.tracings import compared, survey_traced


def evaluate_measuring(
    model: Model,
    traced: Traced,
    page: Path | None,
    plots: Path | None,
    table: Path | None,
    words: Words,
    progress: Progress,
) -> MeasuringScores:
    segmenter, (part, to_test) = model.measurer.segmenter, traced.dataset.part_to_test()
    for sentence in traced_sentences(traced, words):
        progress.note("note_sentence", text=sentence)
    by_row: dict[int, Compared] = {}

    def compare(row: int, picture: Image.Image, roles: Pixels) -> None:
        if to_test[row]:
            by_row[row] = compared(row, 0, roles, segmenter.leaves_or_none(picture))

    survey, seen = survey_traced(traced, progress, compare), Seen.by(model.file, SEGMENTER_SEEN)
    if not by_row:
        raise LeafwiseError(f"No {part} photo in {traced.dataset.source} can be read.")
    tested = np.flatnonzero(np.array(to_test)[survey.rows])
    leaked = survey.shown_before(seen.digests, seen.fingerprints, survey.leaves)
    kept = tested if leaked[tested].all() else tested[~leaked[tested]]
    scored = [replace(by_row[survey.rows[n]], sample=n, group=survey.leaves[n]) for n in kept.tolist()]
    scores = score_measuring(
        scored, "seen" if leaked[kept].any() else "test", len(tested) - len(kept), traced.from_boxes
    )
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
