"""`train` on traced photos: a model that measures, or the measuring part of a classifier."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from leafwise import __version__
from leafwise.datasets.traced import Traced, read_traced
from leafwise.errors import listing
from leafwise.files import PathLike, discard_partials, require_writable
from leafwise.language import Words
from leafwise.model.archive import names_a_model, open_model, write_model
from leafwise.model.card import MeasuringCard
from leafwise.model.measurer import Measurer
from leafwise.progress import Progress
from leafwise.recipes.load import Settings, load_recipe, with_settings
from leafwise.recipes.schema import Lesions, Recipe
from leafwise.reports.measuring_report import MeasuringEvidence, write_measuring_report
from leafwise.reports.tables import write_table
from leafwise.reports.verdict import traced_sentences
from leafwise.training.grading import require_source, with_grading
from leafwise.training.job import TracedJob
from leafwise.training.measuring import MeasuringPart, TrainedPart, finder_for, measuring_start, run_measuring
from leafwise.training.run import Training


@dataclass(frozen=True)
class TracedTraining:
    """Made before any long work, so that what is wrong fails at once."""

    job: TracedJob
    model: Path
    outputs: tuple[Path, Path]
    """The report and the table."""
    words: Words

    def conclude(self, done: TrainedPart, plots: Path | None) -> None:
        """Once the model is written."""
        measurer, progress = Measurer(open_model(self.model)), self.job.progress
        if unreadable := done.survey.unreadable:
            causes = (f"{name}: {cause}" for name, cause in unreadable.items())
            progress.note("found_unreadable", count=len(unreadable), names=listing(causes))
        evidence = MeasuringEvidence(
            self.model.name, measurer, done.traced, done.survey.dataset.samples, done.card.scores, done.scored
        )
        write_table(self.outputs[1], evidence.rows(done.survey.leaves.tolist(), done.parts))
        write_measuring_report(evidence, self.outputs[0], plots, self.words, progress)
        self.job.resume.unlink(missing_ok=True)
        discard_partials([self.model, *self.outputs, self.job.resume])


def train_measuring(
    traced: Traced,
    model: Path,
    recipe: PathLike,
    settings: Settings,
    start: PathLike | None,
    seed: int,
    plots: Path | None,
    words: Words,
    progress: Progress,
) -> MeasuringCard:
    """A bare key in `settings` is the segmenter's or the detector's."""
    shared = {key: value for key, value in settings.items() if "." in key or key in Lesions.__struct_fields__}
    chosen = load_recipe(recipe, shared)
    finder = finder_for(chosen, traced)
    chosen = with_settings(chosen, {f"{finder}.{key}": v for key, v in settings.items() if key not in shared})
    training = _prepared(traced, chosen, start, seed, model, (".report.html", ".split.csv"), words, progress)
    done = run_measuring(training.job)
    card = MeasuringCard(made_by=f"leafwise {__version__}", measuring=done.card)
    write_model(model, card, done.members, training.outputs)
    training.conclude(done, plots)
    progress.note("saved", path=listing([model, *training.outputs]))
    return card


def prepare_lesions(
    lesions: PathLike,
    legend: Mapping[str, str] | None,
    recipe: Recipe,
    seed: int,
    model: Path,
    words: Words,
    progress: Progress,
) -> TracedTraining | MeasuringPart:
    """`lesions` are traced photos, or a model whose segmenter or detector serves as it is."""
    if names_a_model(lesions):
        part = MeasuringPart.of(open_model(lesions))
        require_source(recipe.lesions, bool(part.card.detecting))
        return part
    traced = read_traced(lesions, legend)
    require_source(recipe.lesions, finder_for(recipe, traced) == "detector")
    return _prepared(traced, recipe, None, seed, model, (".lesions.html", ".lesions.csv"), words, progress)


def with_lesions(
    done: Training, lesions: TracedTraining | MeasuringPart, how: Lesions, progress: Progress
) -> tuple[Training, MeasuringPart]:
    if isinstance(lesions, TracedTraining):
        # Only the choice of the grade's source needs leaves that neither part has learnt from.
        held = np.concatenate([done.split.val, done.split.test])[: None if done.card.grades else 0]
        lesions = run_measuring(replace(lesions.job, spared=held.tolist(), classified=done.survey))
    card = msgspec.structs.replace(done.card, measuring=lesions.card)
    done = replace(done, card=card, members=done.members | lesions.members)
    return with_grading(done, lesions, how, progress) if len(card.grades) > 1 else done, lesions


def _prepared(
    traced: Traced,
    recipe: Recipe,
    start: PathLike | None,
    seed: int,
    model: Path,
    suffixes: tuple[str, str],
    words: Words,
    progress: Progress,
) -> TracedTraining:
    outputs = model.with_suffix(suffixes[0]), model.with_suffix(suffixes[1])
    for output in (model, *outputs):
        require_writable(output)
    for sentence in traced_sentences(traced, words):
        progress.note("note_sentence", text=sentence)
    started, resume = measuring_start(recipe, traced, start, progress), model.with_suffix(".lesions.resume")
    return TracedTraining(TracedJob(traced, *started, seed, resume, progress), model, outputs, words)
