"""`evaluate`: a model's scores on labelled photos."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

import msgspec
import numpy as np
from PIL import Image

from leafwise.arrays import Flags
from leafwise.datasets.dataset import Dataset
from leafwise.datasets.groups import with_user_groups
from leafwise.datasets.read import read_dataset
from leafwise.datasets.survey import survey_photos
from leafwise.datasets.traced import find_traced, read_traced
from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike, output_folder, output_path, require_writable
from leafwise.images.hardships import HARDSHIPS
from leafwise.language import Words
from leafwise.metrics.agreement import MeasuringScores
from leafwise.metrics.scores import Predictions, Scores, score, with_sources
from leafwise.model import matcher
from leafwise.model.classifier import Model, ModelLike, load
from leafwise.model.crops import classes_of_crop, match_classes
from leafwise.model.seen import Seen
from leafwise.model.verdict import Verdict, as_predictions
from leafwise.parallel import ordered_map
from leafwise.progress import SILENT, Progress
from leafwise.reports.tables import table_path, write_table

_ROBUSTNESS_PHOTOS = 300


def evaluate(
    model: ModelLike,
    data: PathLike,
    *,
    crop: str | None = None,
    limit_to_crop: bool = True,
    labels: PathLike | None = None,
    class_names: PathLike | None = None,
    classes: Sequence[str] | str | None = None,
    legend: Mapping[str, str] | None = None,
    report: PathLike | None = None,
    plots: PathLike | None = None,
    out: PathLike | None = None,
    robustness: bool = True,
    lang: str | None = None,
    progress: Progress = SILENT,
) -> Scores | MeasuringScores:
    """Score the test part of `data`, or else its val part, or else all. `out` gets each photo's prediction.

    `crop` completes the class names, and, with `limit_to_crop`, also limits the answers as in `diagnose`.
    Traced photos score how well the model measures.
    """
    words, loaded, plots = Words(lang), load(model), output_folder(plots)
    page, table = output_path(report, ".html") if report else None, table_path(out, labels, class_names)
    if page:
        require_writable(page)
    if loaded.file.whole_card.measuring and not (labels or classes or class_names):
        traced = find_traced(data, legend) if loaded.classifies else read_traced(data, legend)
        if traced:
            from leafwise.workflows.evaluate_measuring import evaluate_measuring

            return evaluate_measuring(loaded, traced, page, plots, table, words, progress)
    card, allowed = loaded.card, classes_of_crop(loaded.card.classes, crop if limit_to_crop else None)
    dataset = read_dataset(data, labels, class_names, classes)
    part, to_test = dataset.part_to_test()
    names = sorted({sample.label for sample in compress(dataset.samples, to_test)})
    numbers = match_classes(names, card.classes, crop, allowed)
    if dataset.rows_without_photo:
        rows = dataset.rows_without_photo
        progress.note("found_rows_without_photo", count=len(rows), names=listing(rows))
    if dataset.unlabelled_photos:
        progress.note("found_unlabelled", count=dataset.unlabelled_photos)

    verdicts: dict[int, Verdict] = {}
    by_source: defaultdict[str, dict[int, Verdict]] = defaultdict(dict)

    def predict(row: int, picture: Image.Image) -> None:
        if to_test[row]:
            look = loaded.examine(picture)
            verdicts[row] = loaded.judge(look.outputs, allowed)
            for source, outputs in (look.sources or {}).items():
                by_source[source][row] = loaded.judge(outputs, allowed)

    # The other parts are surveyed too: through them a test photo is traced to a leaf that the model knows.
    survey = survey_photos(dataset, matcher.matcher(), matcher.INPUT_HW, progress, loaded.at_least, predict)
    if not verdicts:
        cause = "".join(f" {path}: {why}." for path, why in list(survey.unreadable.items())[:1])
        raise LeafwiseError(f"No {part} photo in {data} can be read.{cause}")
    dataset, seen = survey.dataset, Seen.by(loaded.file)
    groups = with_user_groups(survey.leaves, dataset)
    tested = np.flatnonzero(np.array(to_test)[survey.rows])
    true = np.array([numbers[dataset.samples[n].label] for n in tested])

    def gathered(by_row: dict[int, Verdict]) -> Predictions:
        own, grades = [by_row[row] for row in survey.rows[tested]], dataset.grade_numbers(card.grades)
        return as_predictions(own, tested, groups[tested], true, grades[tested])

    predictions, leaked = gathered(verdicts), seen.among(survey, groups)
    if card.grading:
        leaked |= Seen.by_measuring(loaded.file).among(survey, groups)
    set_thresholds = np.isin(survey.digests, seen.validation) & ~leaked
    scores, scored = score(
        predictions, leaked[tested], "validation" if set_thresholds[tested].any() else "test"
    )
    scores = msgspec.structs.replace(
        with_sources(scores, {name: gathered(own) for name, own in by_source.items()}, leaked[tested]),
        unreadable=survey.unreadable or None,
        robustness=_robustness(loaded, allowed, dataset, scored, progress)
        if robustness and not card.spectrum
        else None,
    )

    if survey.unreadable:
        progress.note("found_unreadable", count=len(survey.unreadable), names=listing(survey.unreadable))
    if table:
        from leafwise.reports.evidence import prediction_rows

        parts: list[str] = [sample.part or "test" for sample in dataset.samples]
        for n in tested[leaked[tested]]:
            parts[n] = "leaked"
        write_table(table, prediction_rows(loaded, dataset.samples, groups.tolist(), parts, predictions))
    if page or plots:
        from leafwise.reports.evidence import Evidence
        from leafwise.reports.model_report import write_report

        evidence = Evidence(loaded, dataset.samples, scores, scored)
        write_report(evidence, page, plots, words, progress)
    for saved in filter(None, (page, table, plots)):
        progress.note("saved", path=saved)
    return scores


def _robustness(
    model: Model, allowed: Flags | None, dataset: Dataset, scored: Predictions, progress: Progress
) -> dict[str, float]:
    some = scored.where(np.random.default_rng(0).permutation(len(scored.true))[:_ROBUSTNESS_PHOTOS])

    def right_under_each(n: int) -> dict[str, bool]:
        pixels = model.card.framing.read(dataset.samples[some.samples[n]].path)
        worse = {name: change(pixels, np.random.default_rng(n)) for name, change in HARDSHIPS.items()}
        return {
            name: model.judge(model.graph(view), allowed).best == some.true[n]
            for name, view in worse.items()
            if view is not None
        }

    count = len(some.true)
    results = list(progress.track(ordered_map(right_under_each, range(count)), "step_robustness", count))
    by_hardship = {name: [result[name] for result in results if name in result] for name in HARDSHIPS}
    # A change that fits only a few of the photos would give a figure that is mostly luck.
    return {name: float(np.mean(right)) for name, right in by_hardship.items() if len(right) >= count / 4}
