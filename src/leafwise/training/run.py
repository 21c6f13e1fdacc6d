"""One training: labelled photos and a recipe in, a model and its evidence out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from leafwise import __version__
from leafwise.arrays import Flags, Ints
from leafwise.datasets.dataset import Dataset, part_named
from leafwise.datasets.findings import Findings, find_faults
from leafwise.datasets.splits import Split
from leafwise.datasets.survey import Survey
from leafwise.metrics.scores import Predictions, score
from leafwise.model.card import Card, TrainingData
from leafwise.model.graph import has_free_size
from leafwise.progress import Progress
from leafwise.recipes.schema import Recipe
from leafwise.training.job import Job, Resumes
from leafwise.training.learn import Learnt, learn
from leafwise.training.photos import Photos, surveyed_photos, usual_split
from leafwise.training.start import Start, framing_for


@dataclass(frozen=True)
class Training:
    card: Card
    members: dict[str, bytes]
    """The model file's, but for the card."""
    survey: Survey
    findings: Findings
    groups: Ints
    parts: list[str]
    """What became of each sample."""
    split: Split
    seen_before: Flags
    """By the starting weights."""
    val: Predictions
    scored: Predictions


def run_training(
    dataset: Dataset,
    recipe: Recipe,
    start: Start,
    seed: int,
    resumes: Resumes,
    progress: Progress,
    on_findings: Callable[[Findings], None] = lambda _: None,
) -> Training:
    framing = framing_for(dataset, recipe, start)
    with surveyed_photos(dataset, framing, resumes.training.parent, progress) as photos:
        dataset, findings = photos.survey.dataset, find_faults(photos.survey)
        on_findings(findings)
        split = usual_split(photos, recipe.answers.held_out, seed)
        if not split.val_given and any(sample.part == "val" for sample in dataset.samples):
            progress.note("note_val_topped_up")
        learnt = learn(Job(recipe, start, photos, split, seed, resumes, progress))
        predictions, method = _headline(learnt, photos, split)

    leaked = learnt.seen_before | np.isin(np.arange(len(photos.labels)), split.leaked)
    scores, scored = score(predictions, leaked[predictions.samples], method)
    untested = (label for n, label in enumerate(dataset.classes) if n not in scored.true)
    finished = learnt.finished
    card = Card(
        made_by=f"leafwise {__version__}",
        classes=learnt.classes,
        grades=tuple(dataset.grades),
        bands=framing.spectrum.names if framing.spectrum else ("red", "green", "blue"),
        spectrum=framing.spectrum,
        input_hw=framing.input_hw,
        trim=framing.trim,
        min_confidence=finished.min_confidence,
        glance=recipe.network.glance if has_free_size(finished.graph) and not framing.spectrum else None,
        backbone=recipe.network.backbone,
        parameters=learnt.parameters,
        head_parameters=finished.classes.parameters,
        started_from=start.name,
        data=_summary(dataset, findings, len(finished.learnt_from)),
        scores=msgspec.structs.replace(scores, untested_classes=tuple(untested)),
        curve=tuple(finished.curve),
        hard_rounds=finished.hard_rounds,
        recipe=_as_recorded(recipe),
        seed=seed,
        credits=start.model.card.credits if start.model else (),
    )
    became = np.array(split.parts(len(photos.labels)), object)
    if finished.out_of_fold:
        became[finished.learnt_from] = "train"
    return Training(
        card,
        learnt.members,
        photos.survey,
        findings,
        photos.groups,
        became.tolist(),
        split,
        learnt.seen_before,
        finished.val,
        scored,
    )


def _headline(learnt: Learnt, photos: Photos, split: Split) -> tuple[Predictions, str]:
    """The user's test photos if any are clean; else the val photos."""
    if not len(split.test):
        return learnt.finished.val, "out_of_fold" if learnt.finished.out_of_fold else "held_out"
    leaked = [n for n in split.leaked if photos.survey.dataset.samples[n].part == "test"]
    return learnt.predictions(photos, np.union1d(split.test, leaked).astype(np.int64)), "test"


def _as_recorded(recipe: Recipe) -> dict[str, Any]:
    table = {
        key: value
        for key, value in msgspec.to_builtins(recipe).items()
        if key not in ("segmenter", "detector")
    }
    return table | {"pretrain": [short_name(name) for name in recipe.pretrain_folders]}


def short_name(source: str) -> str:
    """Not the whole path: a model gets passed around, and a path can name a person."""
    folder = Path(source).resolve()
    name = f"{folder.parent.name}/{folder.name}" if part_named(folder.name) else folder.name
    return name.encode(errors="replace").decode()


def _summary(dataset: Dataset, findings: Findings, trained_on: int) -> TrainingData:
    background = findings.background
    return TrainingData(
        name=short_name(dataset.source),
        photos=findings.classes,
        trained_on=trained_on,
        leaves=findings.leaves,
        background_accuracy=background.accuracy if background else None,
        chance=background.chance if background else None,
        unreadable=len(findings.unreadable),
    )
