"""A recipe's gradient stages, one after another."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from leafwise.arrays import Ints
from leafwise.model.card import CurvePoint
from leafwise.model.head import Dense
from leafwise.networks.backbone import Backbone
from leafwise.networks.top import Top
from leafwise.training.batches import spread
from leafwise.training.checkpoint import Checkpoint
from leafwise.training.device import best_device, keep_freed_memory
from leafwise.training.features import feature_table
from leafwise.training.hard import hard_rounds
from leafwise.training.heads import standardiser
from leafwise.training.job import Job
from leafwise.training.lessons import FeatureLesson, PhotoLesson
from leafwise.training.loop import Lesson, descend
from leafwise.training.onnx_export import export_trunk
from leafwise.training.trained import Rounds, Trained
from leafwise.training.weights import apply_changes, packed_weights, starting_backbone


class GradientStages:
    def __init__(self, job: Job) -> None:
        keep_freed_memory()
        self._job, self._network, self._device = job, job.recipe.network, best_device()
        self._curve: list[CurvePoint] = []
        self._exported: Trained | None = None
        if job.recipe.tunes_backbone:
            self.backbone = self._built()
        else:
            shape = self._network.backbone, *self._network.changes.items()
            self.backbone, self._exported = job.photos.memo.get(
                (*shape, job.start.digest, job.seed, job.photos.spectrum and job.split.train.tobytes()),
                self._fixed,
            )
        torch.manual_seed(job.seed)
        self._top = Top(
            self.backbone.channels, self._network.dense, self._network.dropout, job.photos.classes
        )
        self._top.to(self._device)
        self._learners = nn.ModuleList([self._top, *[self.backbone] * job.recipe.tunes_backbone])

    def run(self) -> None:
        job, stages = self._job, self._job.recipe.gradient_stages
        checkpoint = Checkpoint.of_classifier(job, self._learners)
        saved = checkpoint.load()
        if saved:
            job.progress.note("note_resuming")
            self._curve = [CurvePoint(*point) for point in saved["curve"]]
        for number, stage in enumerate(stages):
            if not stage.plain:
                self._change()
            if saved and number < saved["stage"]:
                continue
            resumed = saved if saved and number == saved["stage"] else None
            if resumed:
                self._learners.load_state_dict(resumed["network"])
            checkpoint.watch()
            descend(
                self._lesson(number),
                stage,
                (job.seed, number),
                self._curve,
                job.progress,
                checkpoint,
                resumed,
            )
        if saved and saved["stage"] == len(stages):
            self._learners.load_state_dict(saved["network"])
        elif stages:
            checkpoint.watch()
            checkpoint.save(self._curve, stage=len(stages))

    def result(self) -> Trained:
        self._change()  # Even if every stage was plain, so that the weights are as the card says.
        trained = replace(self._trunk(), curve=self._curve)
        return trained if self._job.recipe.head_stage else replace(trained, rounds=self._rounds())

    def _lesson(self, number: int) -> Lesson:
        job, stage = self._job, self._job.recipe.gradient_stages[number]
        if not stage.on_features:
            self._exported = None
            return PhotoLesson(self.backbone, self._top, stage, number, job)
        table = feature_table(self._trunk().trunk, stage, job.split.train, job)
        if number == 0:
            centre, scale = standardiser(table.plain(job.split.train)[:, : table.channels])
            self._top.centre.copy_(torch.from_numpy(centre))
            self._top.scale.copy_(torch.from_numpy(scale))
        return FeatureLesson(table, self._top, job.split.train, stage, number, job)

    def _rounds(self) -> Rounds:
        job, stages, first = self._job, self._job.recipe.gradient_stages, self._top.as_arrays()
        if not job.recipe.hard_samples.rounds:
            return Rounds([first], [])
        table = feature_table(self._trunk().trunk, stages[-1], job.split.train, job)

        def retrain(hard: Ints) -> Dense:
            lesson = FeatureLesson(table, self._top, hard, stages[-1], len(stages), job)
            descend(lesson, stages[-1], (job.seed, len(stages)), [], job.progress)
            return self._top.as_arrays()

        return hard_rounds(
            first, job.recipe.hard_samples, job.split.train, table.plain(job.split.train), retrain
        )

    def _built(self) -> Backbone:
        torch.manual_seed(self._job.seed)
        backbone = starting_backbone(self._network, self._job.photos.input_hw, self._job.start)
        if self._job.photos.spectrum:
            some = np.stack([self._job.photos.pixels(n)[::4, ::4] for n in spread(self._job.split.train, 64)])
            values = torch.from_numpy(some).float().flatten(0, 2)
            backbone.read_bands(values.mean(0), values.std(0) + 0.05 * values.std() + 1e-6)
        return backbone.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _fixed(self) -> tuple[Backbone, Trained]:
        self.backbone = self._built()
        self._change()
        return self.backbone, self._trunk()

    def _change(self) -> None:
        if apply_changes(self.backbone.body, self._network):
            self._exported = None

    def _trunk(self) -> Trained:
        if not self._exported:
            photos = np.stack([self._job.photos.pixels(n) for n in spread(self._job.split.val, 4)])
            parameters = sum(weights.numel() for weights in self.backbone.parameters())
            self._exported = Trained(
                export_trunk(self.backbone.cpu(), photos), packed_weights(self.backbone.body), parameters
            )
            self.backbone.to(self._device)
        return self._exported
