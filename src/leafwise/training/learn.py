"""A job into a calibrated graph: what `train` and every run of `compare` share."""

from dataclasses import dataclass, replace

import msgspec

from leafwise.arrays import Flags, Ints
from leafwise.datasets.dataset import Dataset
from leafwise.metrics.scores import Predictions
from leafwise.model.archive import GRAPH, SEEN, WEIGHTS
from leafwise.model.card import ClassInfo
from leafwise.model.crops import describe
from leafwise.model.graph import trunk_of
from leafwise.model.hog import hog_trunk
from leafwise.model.runtime import Graph
from leafwise.model.seen import Seen
from leafwise.model.spectral import has_spectrum, with_spectrum
from leafwise.model.verdict import as_predictions, grade_table, judge
from leafwise.parallel import ordered_map
from leafwise.training.finish import Finished, finish
from leafwise.training.job import Job
from leafwise.training.photos import Photos
from leafwise.training.pretrain import pretrained_start
from leafwise.training.start import needs_torch
from leafwise.training.trained import Trained


@dataclass(frozen=True)
class Learnt:
    trained: Trained
    finished: Finished
    classes: tuple[ClassInfo, ...]
    seen_before: Flags
    """The photos whose leaves the starting weights, or pre-training, had learnt from."""
    members: dict[str, bytes]
    """The model file's, but for the card."""

    @property
    def parameters(self) -> int:
        return self.trained.parameters + self.finished.classes.parameters

    def predictions(self, photos: Photos, samples: Ints) -> Predictions:
        graph, grades = Graph(self.finished.graph), grade_table(self.classes, photos.survey.dataset.grades)
        least = self.finished.min_confidence
        verdicts = list(ordered_map(lambda n: judge(graph(photos.pixels(n)), least, grades), samples))
        return as_predictions(
            verdicts, samples, photos.groups[samples], photos.labels[samples], photos.grades[samples]
        )


def learn(job: Job) -> Learnt:
    if job.recipe.pretrain_folders:
        job = replace(job, start=pretrained_start(job))
    survey, inherited = job.photos.survey, job.start.seen
    seen_before = inherited.among(survey, job.photos.groups)
    trained, classes = _run_stages(job), classes_of(survey.dataset)
    if (spectrum := job.photos.spectrum) and job.recipe.head_stage and not has_spectrum(trained.trunk):
        trained = replace(trained, trunk=with_spectrum(trained.trunk, spectrum))
    finished = finish(trained, job, seen_before, grade_table(classes, survey.dataset.grades))
    shown = finished.learnt_from
    seen = inherited.followed_by(
        Seen(survey.digests[shown], survey.fingerprints[shown], survey.digests[job.split.val])
    )
    members = {GRAPH: finished.graph, WEIGHTS: trained.weights, SEEN: seen.packed()}
    return Learnt(trained, finished, classes, seen_before, members)


def _run_stages(job: Job) -> Trained:
    model = job.start.model
    if needs_torch(job.recipe, bool(model)):
        from leafwise.training.gradient import GradientStages

        stages = GradientStages(job)
        stages.run()
        return stages.result()
    if model:
        return Trained(
            trunk_of(model.read(GRAPH)),
            model.read(WEIGHTS),
            model.card.parameters - model.card.head_parameters,
        )
    return Trained(hog_trunk(job.photos.input_hw), b"", 0)


def classes_of(dataset: Dataset) -> tuple[ClassInfo, ...]:
    pairs = {(sample.label, sample.grade) for sample in dataset.samples if sample.part != "test"}
    grades = dataset.grades
    return tuple(
        msgspec.structs.replace(describe(label), grades=tuple(g for g in grades if (label, g) in pairs))
        for label in dataset.classes
    )
