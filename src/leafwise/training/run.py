"""One training: labelled photos and a recipe in, a model and its evidence out."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from leafwise import __version__
from leafwise.arrays import Flags
from leafwise.datasets.dataset import Dataset, Part, part_named
from leafwise.datasets.findings import Findings, contradicted, find_faults
from leafwise.datasets.groups import with_user_groups
from leafwise.datasets.splits import Split, make_split
from leafwise.datasets.survey import Survey, survey_photos
from leafwise.images.decode import fit
from leafwise.images.store import PixelStore
from leafwise.metrics.scores import Predictions, score
from leafwise.model import matcher
from leafwise.model.archive import GRAPH, SEEN, WEIGHTS, ModelFile
from leafwise.model.card import Card, ClassInfo, TrainingData
from leafwise.model.crops import describe
from leafwise.model.graph import has_free_size, trunk_of
from leafwise.model.runtime import Graph
from leafwise.model.seen import Seen
from leafwise.model.verdict import as_predictions, grade_table, judge
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.recipes.schema import Recipe
from leafwise.training.finish import Finished, finish
from leafwise.training.photos import Photos, input_shape
from leafwise.training.start import Start
from leafwise.training.trained import Trained


@dataclass(frozen=True)
class Training:
    card: Card
    members: dict[str, bytes]
    """The model file's, but for the card."""
    dataset: Dataset
    findings: Findings
    groups: list[int]
    parts: list[str]
    """What became of each sample."""
    scored: Predictions


def run_training(
    dataset: Dataset,
    recipe: Recipe,
    start: Start,
    seed: int,
    resume: Path,
    progress: Progress,
    on_findings: Callable[[Findings], None] = lambda _: None,
) -> Training:
    """`resume` is where a checkpoint may be kept; photos that do not fit in memory go beside it."""
    dataset.require_trainable()
    input_hw = _input_hw(dataset, recipe, start)
    with PixelStore((*input_hw, 3), len(dataset.samples), resume.parent) as store:

        def keep(row: int, picture: Image.Image) -> None:
            store[row] = fit(picture, input_hw)

        survey = survey_photos(dataset, matcher.matcher(), matcher.INPUT_HW, progress, max(input_hw), keep)
        dataset = survey.dataset
        dataset.require_trainable()
        findings = find_faults(survey)
        on_findings(findings)
        labels, groups = dataset.label_numbers(), with_user_groups(survey.leaves, dataset)
        parts = [sample.part for sample in dataset.samples]
        left_out = contradicted(survey.digests, labels)
        split = make_split(parts, labels, groups, left_out, recipe.answers.held_out, seed)
        if "val" in parts and not split.val_given:
            progress.note("note_val_topped_up")
        weights = np.array([sample.weight for sample in dataset.samples])
        photos = Photos(store, survey.rows, labels, dataset.grade_numbers(dataset.grades), groups, weights)

        nothing = Seen(survey.digests[:0], survey.fingerprints[:0], survey.digests[:0])
        inherited = Seen.by(start.model) if start.model else nothing
        seen_before = survey.shown_before(inherited.digests, inherited.fingerprints, groups)
        trained = _run_stages(recipe, start, photos, split, survey, seed, resume, progress)
        classes = _classes(dataset)
        grades = grade_table(classes, dataset.grades)
        finished = finish(trained, recipe, photos, split, seen_before, grades, seed, progress)
        predictions, method = _headline(finished, photos, split, parts, grades)

    scores, scored = score(
        predictions,
        (seen_before | np.isin(np.arange(len(labels)), split.leaked))[predictions.samples],
        method,
    )
    untested = (label for n, label in enumerate(dataset.classes) if n not in scored.true)
    scores = msgspec.structs.replace(scores, untested_classes=tuple(untested))
    learnt = finished.learnt_from
    card = Card(
        made_by=f"leafwise {__version__}",
        classes=classes,
        grades=tuple(dataset.grades),
        input_hw=input_hw,
        min_confidence=finished.min_confidence,
        glance=recipe.network.glance if has_free_size(finished.graph) else None,
        backbone=recipe.network.backbone,
        parameters=trained.parameters,
        started_from=start.name,
        data=_summary(dataset, findings, len(learnt)),
        scores=scores,
        curve=tuple(finished.curve),
        recipe=msgspec.to_builtins(recipe),
        seed=seed,
        credits=start.model.card.credits if start.model else (),
    )
    seen = inherited.followed_by(
        Seen(survey.digests[learnt], survey.fingerprints[learnt], survey.digests[split.val])
    )
    members = {GRAPH: finished.graph, WEIGHTS: trained.weights, SEEN: seen.packed()}
    became = np.full(len(labels), "left_out", object)
    for name in ("train", "val", "test", "leaked"):
        became[getattr(split, name)] = name
    if finished.out_of_fold:
        became[learnt] = "train"
    return Training(card, members, dataset, findings, groups.tolist(), became.tolist(), scored)


def _input_hw(dataset: Dataset, recipe: Recipe, start: Start) -> tuple[int, int]:
    if start.model and not has_free_size(start.model.read(GRAPH)):
        return start.model.card.input_hw
    if recipe.gradient_stages:
        from leafwise.training.weights import pretrained_config

        if pretrained_config(recipe.network.backbone).fixed_input_size:
            return recipe.network.size, recipe.network.size
    return input_shape([sample.path for sample in dataset.samples], recipe.network.size)


def _run_stages(
    recipe: Recipe,
    start: Start,
    photos: Photos,
    split: Split,
    survey: Survey,
    seed: int,
    resume: Path,
    progress: Progress,
) -> Trained:
    if start.model and not recipe.gradient_stages:
        return Trained(
            trunk_of(start.model.read(GRAPH)), start.model.read(WEIGHTS), start.model.card.parameters
        )

    from leafwise.training.checkpoint import Checkpoint
    from leafwise.training.gradient import run_gradient_stages

    network = recipe.network.backbone, recipe.network.glance is None
    job = hashlib.sha256(
        msgspec.json.encode(
            [__version__, network, photos.input_hw, recipe.augment, recipe.gradient_stages, seed]
        )
    )
    for array in (survey.digests, photos.labels, photos.weights, split.train):
        job.update(array.tobytes())
    if start.weights:
        job.update(
            (start.weights.path if isinstance(start.weights, ModelFile) else start.weights).read_bytes()
        )
    return run_gradient_stages(
        recipe, start.weights, photos, split, seed, Checkpoint(resume, job.hexdigest()), progress
    )


def _headline(
    finished: Finished, photos: Photos, split: Split, parts: list[Part | None], grades: Flags
) -> tuple[Predictions, str]:
    """The user's test photos if any are clean; else the val photos."""
    if not len(split.test):
        return finished.val, "out_of_fold" if finished.out_of_fold else "held_out"
    test = np.union1d(split.test, [n for n in split.leaked if parts[n] == "test"]).astype(np.int64)
    graph = Graph(finished.graph)
    verdicts = list(
        ordered_map(lambda n: judge(graph(photos.pixels(n)), finished.min_confidence, grades), test)
    )
    return as_predictions(
        verdicts, test, photos.groups[test], photos.labels[test], photos.grades[test]
    ), "test"


def _classes(dataset: Dataset) -> tuple[ClassInfo, ...]:
    pairs = {(sample.label, sample.grade) for sample in dataset.samples if sample.part != "test"}
    grades = dataset.grades
    return tuple(
        msgspec.structs.replace(describe(label), grades=tuple(g for g in grades if (label, g) in pairs))
        for label in dataset.classes
    )


def _summary(dataset: Dataset, findings: Findings, trained_on: int) -> TrainingData:
    background, folder = findings.background, Path(dataset.source).resolve()
    name = f"{folder.parent.name}/{folder.name}" if part_named(folder.name) else folder.name
    return TrainingData(
        # Not the whole path: a model gets passed around, and a path can name a person.
        name=name.encode(errors="replace").decode(),
        photos=findings.classes,
        trained_on=trained_on,
        leaves=findings.leaves,
        background_accuracy=background.accuracy if background else None,
        chance=background.chance if background else None,
        unreadable=len(findings.unreadable),
    )
