"""Teaching a classifier: from pixels, or from the features of a backbone that stays fixed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from leafwise.arrays import Ints, Pixels
from leafwise.metrics.scores import NO_GRADE
from leafwise.networks.backbone import Backbone
from leafwise.networks.fast_parts import fast_parts, freeze
from leafwise.networks.top import Top
from leafwise.recipes.schema import GradientStage
from leafwise.training.batches import Batches, Order, spread
from leafwise.training.device import mixed_precision
from leafwise.training.features import FeatureTable
from leafwise.training.job import Job
from leafwise.training.loop import Marks
from leafwise.training.teacher import teacher_features

_CURVE_PHOTOS = 96


class PhotoLesson:
    def __init__(self, backbone: Backbone, top: Top, stage: GradientStage, number: int, job: Job) -> None:
        self._backbone, self._top, self._stage, self._job = backbone, top, stage, job
        self._device = top.centre.device
        order = Order(job.photos, job.split.train, stage, [job.seed, number])
        self._batches = Batches(job.photos, order, job.recipe, stage, not backbone.fixed_size)
        self.steps, self.epochs = len(order.samples), order.epochs
        self._taught = teacher_features(stage.teacher, job.photos, job.progress) if stage.teacher else None
        torch.manual_seed(job.seed + number)
        self._pupil = (
            nn.Identity() if self._taught is None else nn.Linear(backbone.channels, self._taught.shape[1])
        )
        # Features that serve the classes alone forget how much of a leaf is diseased.
        grades = int(job.photos.grades.max()) + 1
        self._grader = nn.Linear(backbone.channels, grades) if grades > 1 else nn.Identity()
        self.learners: nn.Module = nn.ModuleList([backbone, top.train(), self._pupil, self._grader]).to(
            self._device
        )
        freeze(backbone, stage.frozen)

    def batches(self, first_step: int) -> Iterator[tuple[Ints, Pixels]]:
        return self._batches.starting_at(first_step)

    def attempt(self, batch: tuple[Ints, Pixels]) -> tuple[Tensor, Marks]:
        samples, views = batch
        features = self._features(views)
        loss, marks = judged(self._top(features), self._job.photos.labels[samples], self._stage)
        if self._taught is not None:
            likeness = functional.cosine_similarity(self._pupil(features), self._taught[samples].to(features))
            loss = loss + self._stage.teacher_weight * (1 - likeness.mean())
        grades = torch.from_numpy(self._job.photos.grades[samples]).to(self._device)
        if isinstance(self._grader, nn.Linear) and (grades != NO_GRADE).any():
            loss = loss + functional.cross_entropy(
                self._grader(features),
                grades,
                ignore_index=NO_GRADE,
                label_smoothing=self._stage.label_smoothing,
            )
        return loss, marks

    def examine(self) -> Marks:
        photos, samples = self._job.photos, spread(self._job.split.val, _CURVE_PHOTOS)
        chunks = (
            np.stack([photos.pixels(n) for n in samples[at : at + 32]]) for at in range(0, len(samples), 32)
        )
        logits = torch.cat([self._top(self._features(chunk)) for chunk in chunks])
        return judged(logits, photos.labels[samples], self._stage)[1]

    def sped_up(self) -> AbstractContextManager[object]:
        return fast_parts(self._backbone) if self._device.type == "cpu" else nullcontext()

    def _features(self, views: Pixels) -> Tensor:
        with mixed_precision(self._device):
            return self._backbone.pooled(torch.from_numpy(views).to(self._device))


class FeatureLesson:
    """Each time that a photo is shown, it is as one of the views whose features were computed."""

    def __init__(
        self, table: FeatureTable, top: Top, train: Ints, stage: GradientStage, number: int, job: Job
    ) -> None:
        self._table, self._top, self._stage, self._job = table, top, stage, job
        order = Order(job.photos, train, stage, [job.seed, number])
        self._samples, self.steps, self.epochs = order.samples, len(order.samples), order.epochs
        rng = np.random.default_rng([job.seed, number, 0])
        self._views = rng.integers(table.values.shape[1], size=self._samples.shape)
        self.learners: nn.Module = top.train()

    def batches(self, first_step: int) -> Iterator[tuple[Ints, Ints]]:
        return zip(self._samples[first_step:], self._views[first_step:], strict=True)

    def attempt(self, batch: tuple[Ints, Ints | int]) -> tuple[Tensor, Marks]:
        samples, views = batch
        features = self._table.values[self._table.row_of[samples], views, : self._table.channels]
        logits = self._top(torch.from_numpy(features).to(self._top.centre.device))
        return judged(logits, self._job.photos.labels[samples], self._stage)

    def examine(self) -> Marks:
        return self.attempt((self._job.split.val, 0))[1]

    def sped_up(self) -> AbstractContextManager[object]:
        return nullcontext()


def judged(logits: Tensor, labels: Ints, stage: GradientStage) -> tuple[Tensor, Marks]:
    """The marks hold plain cross-entropy whatever the stage descends, so that curves compare."""
    targets = torch.from_numpy(labels).to(logits.device)
    plain = functional.cross_entropy(logits, targets, reduction="none")
    losses = functional.cross_entropy(
        logits, targets, reduction="none", label_smoothing=stage.label_smoothing
    )
    if stage.loss == "focal":
        # The floor keeps the gradient finite where a photo is certain and gamma is under 1.
        losses = losses * (1 - (-plain).exp()).clamp(min=1e-7) ** stage.gamma
    return losses.mean(), Marks(
        float((logits.argmax(1) == targets).float().mean()), float(plain.detach().mean())
    )
