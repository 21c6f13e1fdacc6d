"""`train` on traced photos: a model that measures, or the measuring part of a classifier."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from leafwise import __version__
from leafwise.datasets.traced import Traced, read_traced
from leafwise.errors import listing
from leafwise.files import PathLike, require_writable
from leafwise.language import Words
from leafwise.model.archive import (
    SEGMENTER,
    SEGMENTER_MEMBERS,
    SEGMENTER_SEEN,
    ModelFile,
    names_a_model,
    open_model,
    write_model,
)
from leafwise.model.card import MeasuringCard
from leafwise.model.measurer import Measurer
from leafwise.model.seen import Seen
from leafwise.model.segmenter import Segmenter
from leafwise.progress import Progress
from leafwise.recipes.schema import Recipe
from leafwise.reports.measuring_report import MeasuringEvidence, write_measuring_report
from leafwise.reports.tables import write_table
from leafwise.reports.verdict import traced_sentences
from leafwise.training.grading import with_grading
from leafwise.training.run import Training
from leafwise.training.segmenting import Segmented, run_segmenting, segmenter_start
from leafwise.training.start import Start


@dataclass
class TracedTraining:
    """Made before any long work, so that what is wrong fails at once."""

    traced: Traced
    recipe: Recipe
    start: Start
    model: Path
    outputs: tuple[Path, Path]
    """The report and the table."""
    words: Words
    progress: Progress
    done: Segmented | None = None

    @classmethod
    def prepare(
        cls,
        traced: Traced,
        recipe: Recipe,
        start: PathLike | None,
        model: Path,
        suffixes: tuple[str, str],
        words: Words,
        progress: Progress,
    ) -> Self:
        outputs = model.with_suffix(suffixes[0]), model.with_suffix(suffixes[1])
        for output in (model, *outputs):
            require_writable(output)
        for sentence in traced_sentences(traced, words):
            progress.note("note_sentence", text=sentence)
        how, chosen = segmenter_start(recipe.segmenter, start, progress)
        return cls(
            traced, msgspec.structs.replace(recipe, segmenter=how), chosen, model, outputs, words, progress
        )

    def run(self, seed: int, spared: Seen) -> Segmented:
        self.done = run_segmenting(
            self.traced, self.recipe, self.start, seed, self._resume, self.progress, spared
        )
        return self.done

    def conclude(self, plots: Path | None) -> None:
        """Once the model is written."""
        assert self.done
        self._resume.unlink(missing_ok=True)
        done, measurer = self.done, Measurer(open_model(self.model))
        if unreadable := done.survey.unreadable:
            causes = (f"{name}: {cause}" for name, cause in unreadable.items())
            self.progress.note("found_unreadable", count=len(unreadable), names=listing(causes))
        evidence = MeasuringEvidence(
            self.model.name, measurer, self.traced, done.survey.dataset.samples, done.card.scores, done.scored
        )
        write_table(self.outputs[1], evidence.rows(done.survey.leaves.tolist(), done.parts))
        write_measuring_report(evidence, self.outputs[0], plots, self.words, self.progress)

    @property
    def _resume(self) -> Path:
        return self.model.with_suffix(".segmenter.resume")


def train_measuring(training: TracedTraining, seed: int, plots: Path | None) -> MeasuringCard:
    done = training.run(seed, Seen.nothing())
    card = MeasuringCard(made_by=f"leafwise {__version__}", measuring=done.card)
    write_model(training.model, card, done.members)
    training.conclude(plots)
    training.progress.note("saved", path=listing([training.model, *training.outputs]))
    return card


def prepare_lesions(
    lesions: PathLike,
    legend: Mapping[str, str] | None,
    recipe: Recipe,
    model: Path,
    words: Words,
    progress: Progress,
) -> TracedTraining | ModelFile:
    """`lesions` are traced photos, or a model whose segmenter serves as it is."""
    if names_a_model(lesions):
        Measurer(file := open_model(lesions))
        return file
    traced, suffixes = read_traced(lesions, legend), (".lesions.html", ".lesions.csv")
    return TracedTraining.prepare(traced, recipe, None, model, suffixes, words, progress)


def with_lesions(done: Training, lesions: TracedTraining | ModelFile, progress: Progress) -> Training:
    if isinstance(lesions, ModelFile):
        measuring = msgspec.structs.replace(lesions.measuring, in_diagnosis=True)
        members, seen = (
            {name: lesions.read(name) for name in SEGMENTER_MEMBERS},
            Seen.by(lesions, SEGMENTER_SEEN),
        )
    else:
        # Only the choice of the grade's source needs leaves that neither part has learnt from.
        held = np.concatenate([done.split.val, done.split.test])[: None if done.card.grades else 0]
        survey = done.survey
        segmented = lesions.run(
            done.card.seed, Seen(survey.digests[held], survey.fingerprints[held], held[:0])
        )
        measuring, members, seen = segmented.card, segmented.members, segmented.seen
    card = msgspec.structs.replace(done.card, measuring=measuring)
    done = replace(done, card=card, members=done.members | members)
    if len(card.grades) < 2:
        return done
    return with_grading(done, Segmenter(members[SEGMENTER], measuring.viewing), seen, progress)
