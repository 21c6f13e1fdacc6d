"""The one gradient loop."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from leafwise.arrays import Ints
from leafwise.datasets.splits import Split
from leafwise.errors import LeafwiseError
from leafwise.model.archive import ModelFile
from leafwise.model.card import CurvePoint
from leafwise.model.head import Linear
from leafwise.networks.classifier import Classifier
from leafwise.networks.fast_parts import fast_parts, freeze
from leafwise.progress import Progress
from leafwise.recipes.schema import GradientStage, Recipe
from leafwise.training.batches import Batches
from leafwise.training.checkpoint import Checkpoint
from leafwise.training.device import best_device, keep_freed_memory, mixed_precision
from leafwise.training.onnx_export import export_trunk
from leafwise.training.photos import Photos
from leafwise.training.teacher import teacher_features
from leafwise.training.trained import Trained
from leafwise.training.weights import build_backbone, packed_weights

_WARM_UP = 0.15
_CURVE_POINTS, _CURVE_PHOTOS = 6, 96


def run_gradient_stages(
    recipe: Recipe,
    start: ModelFile | Path | None,
    photos: Photos,
    split: Split,
    seed: int,
    checkpoint: Checkpoint,
    progress: Progress,
) -> Trained:
    keep_freed_memory()
    torch.manual_seed(seed)
    device = best_device()
    network = Classifier(build_backbone(recipe.network.backbone, photos.input_hw, start), photos.classes)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    loop = _Loop(network, recipe, photos, split, seed, checkpoint, progress, device, [])
    saved = checkpoint.load()
    if saved:
        progress.note("note_resuming")
        loop.curve = [CurvePoint(*point) for point in saved["curve"]]
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for number, stage in enumerate(recipe.gradient_stages):
            if not saved or number >= saved["stage"]:
                loop.run(number, stage, saved if saved and number == saved["stage"] else None)
    if saved and saved["stage"] == len(recipe.gradient_stages):
        network.load_state_dict(saved["weights"])
    else:
        loop.save(stage=len(recipe.gradient_stages), weights=network.state_dict())
    network.cpu().eval()
    some_photos = np.stack([photos.pixels(n) for n in _spread(split.val, 4)])
    return Trained(
        trunk=export_trunk(network.backbone, some_photos),
        weights=packed_weights(network.backbone),
        parameters=sum(weights.numel() for weights in network.backbone.parameters()),
        classes=Linear(network.linear.weight.detach().numpy().T, network.linear.bias.detach().numpy()),
        curve=loop.curve,
    )


@dataclass
class _Loop:
    network: Classifier
    recipe: Recipe
    photos: Photos
    split: Split
    seed: int
    checkpoint: Checkpoint
    progress: Progress
    device: torch.device
    curve: list[CurvePoint]

    def run(self, number: int, stage: GradientStage, saved: dict[str, Any] | None) -> None:
        backbone = self.network.backbone
        batches = Batches(
            self.photos, self.split.train, self.recipe, stage, [self.seed, number], not backbone.fixed_size
        )
        lessons = teacher_features(stage.teacher, self.photos, self.progress) if stage.teacher else None
        torch.manual_seed(self.seed + number)
        pupil = nn.Identity() if lessons is None else nn.Linear(backbone.channels, lessons.shape[1])
        learners = nn.ModuleList([self.network, pupil.to(self.device)])
        # Pretrained depthwise kernels serve as they are, and training them is a third of the cost.
        freeze(backbone, stage.frozen, slow_kernels_too=stage.frozen > 0)
        trained = [weights for weights in learners.parameters() if weights.requires_grad]
        optimiser = torch.optim.AdamW(trained, weight_decay=stage.weight_decay, fused=True)
        first, recent = 0, []
        if saved:
            learners.load_state_dict(saved["weights"])
            optimiser.load_state_dict(saved["optimiser"])
            first, recent = saved["step"], saved["recent"]
        # Taken before the stand-ins change the names; its tensors are the live ones.
        weights = learners.state_dict()
        curve_steps = set(np.linspace(0, batches.steps, _CURVE_POINTS + 1).round())

        with fast_parts(backbone) if self.device.type == "cpu" else nullcontext():
            steps = self.progress.track(batches.starting_at(first), "step_training", batches.steps - first)
            for step, samples, views in steps:
                torch.manual_seed(hash((self.seed, number, step)))
                done = (step + 0.5) / batches.steps
                optimiser.param_groups[0]["lr"] = stage.learning_rate * min(
                    done / _WARM_UP, (1 - done) / (1 - _WARM_UP)
                )
                with mixed_precision(self.device):
                    logits, features = self.network(torch.from_numpy(views).to(self.device))
                labels = self._labels(samples)
                loss = functional.cross_entropy(logits, labels, label_smoothing=stage.label_smoothing)
                if lessons is not None:
                    likeness = functional.cosine_similarity(pupil(features), lessons[samples].to(features))
                    loss = loss + stage.teacher_weight * (1 - likeness.mean())
                if not loss.isfinite():
                    raise LeafwiseError("Training diverged. Lower the rate with --set learning_rate=0.0005.")
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()

                recent.append(_accuracy_and_loss(logits.detach(), labels))
                if step + 1 in curve_steps:
                    self._add_curve_point(batches.epochs * len(recent) / batches.steps, recent)
                    recent = []
                if self.checkpoint.is_due():
                    self.save(
                        stage=number,
                        step=step + 1,
                        weights=weights,
                        optimiser=optimiser.state_dict(),
                        recent=recent,
                    )

    def save(self, **state: Any) -> None:
        self.checkpoint.save(curve=[list(point) for point in self.curve], **state)

    def _labels(self, samples: Ints) -> Tensor:
        return torch.from_numpy(self.photos.labels[samples]).to(self.device)

    def _add_curve_point(self, epochs: float, recent: list[tuple[float, float]]) -> None:
        """For the report alone: no epoch is chosen by it."""
        samples = _spread(self.split.val, _CURVE_PHOTOS)
        pixels = torch.from_numpy(np.stack([self.photos.pixels(n) for n in samples])).to(self.device)
        modes = {part: part.training for part in self.network.modules()}
        self.network.eval()
        with torch.no_grad(), mixed_precision(self.device):
            logits = torch.cat([self.network(chunk)[0] for chunk in pixels.split(32)])
        for part, training in modes.items():
            part.training = training
        val_accuracy, val_loss = _accuracy_and_loss(logits, self._labels(samples))
        accuracy, loss = np.mean(recent, axis=0).tolist()
        at = epochs + (self.curve[-1].at if self.curve else 0)
        self.curve.append(CurvePoint(at, accuracy, val_accuracy, loss, val_loss))


def _accuracy_and_loss(logits: Tensor, labels: Tensor) -> tuple[float, float]:
    return float((logits.argmax(1) == labels).float().mean()), float(functional.cross_entropy(logits, labels))


def _spread(samples: Ints, most: int) -> Ints:
    return samples[np.linspace(0, len(samples) - 1, min(most, len(samples))).astype(int)]
