"""The one gradient loop. What it learns is a `Lesson`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from leafwise.errors import LeafwiseError
from leafwise.model.card import CurvePoint
from leafwise.progress import Progress
from leafwise.recipes.schema import Descent
from leafwise.training.checkpoint import Checkpoint

_WARM_UP = 0.15
_CURVE_POINTS, _MOST_CURVE_POINTS = 6, 30
_ADAMW_DECAY = 0.05


class Marks(NamedTuple):
    accuracy: float
    loss: float


class Lesson(Protocol):
    learners: nn.Module
    steps: int
    epochs: float

    def batches(self, first_step: int) -> Iterator[Any]: ...

    def attempt(self, batch: Any) -> tuple[Tensor, Marks]:
        """(the loss to descend, the marks for the curve)"""

    def examine(self) -> Marks:
        """On val photos, for the report alone: no epoch is chosen by it."""

    def sped_up(self) -> AbstractContextManager[object]: ...


def descend(
    lesson: Lesson,
    stage: Descent,
    seed: tuple[int, int],
    curve: list[CurvePoint],
    progress: Progress,
    checkpoint: Checkpoint | None = None,
    saved: dict[str, Any] | None = None,
) -> None:
    """Adds to `curve`. `seed` is (the training's, the stage's number); `saved` is this stage's state."""
    optimiser = make_optimiser((w for w in lesson.learners.parameters() if w.requires_grad), stage)
    first, recent = 0, []
    if saved:
        lesson.learners.load_state_dict(saved["weights"])
        optimiser.load_state_dict(saved["optimiser"])
        first, recent = saved["step"], saved["recent"]
    # Taken before any stand-ins change the names; its tensors are the live ones.
    weights = lesson.learners.state_dict()
    points = int(np.clip(stage.epochs or 0, _CURVE_POINTS, _MOST_CURVE_POINTS))
    curve_steps = set(np.linspace(0, lesson.steps, points + 1).round())

    with lesson.sped_up(), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        batches = progress.track(lesson.batches(first), "step_training", lesson.steps - first)
        for step, batch in enumerate(batches, first):
            torch.manual_seed(hash((*seed, step)))
            optimiser.param_groups[0]["lr"] = _learning_rate(stage, (step + 0.5) / lesson.steps)
            loss, marks = lesson.attempt(batch)
            if not loss.isfinite():
                raise LeafwiseError(
                    f"Training diverged. Lower the rate with --set learning_rate={stage.learning_rate / 4:g}."
                )
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()

            recent.append(tuple(marks))
            if step + 1 in curve_steps:
                at = lesson.epochs * len(recent) / lesson.steps + (curve[-1].at if curve else 0)
                train, val = (
                    Marks(*np.mean(recent, axis=0).tolist()),
                    _in_eval_mode(lesson.learners, lesson.examine),
                )
                curve.append(CurvePoint(at, train.accuracy, val.accuracy, train.loss, val.loss))
                recent = []
            if checkpoint and checkpoint.is_due():
                state = {"weights": weights, "optimiser": optimiser.state_dict(), "recent": recent}
                checkpoint.save(curve, stage=seed[1], step=step + 1, **state)


def make_optimiser(weights: Iterable[Tensor], stage: Descent) -> torch.optim.Optimizer:
    decay = stage.weight_decay
    if stage.optimiser == "adamw":
        return torch.optim.AdamW(weights, weight_decay=_ADAMW_DECAY if decay is None else decay, fused=True)
    if stage.optimiser == "adam":
        return torch.optim.Adam(weights, weight_decay=decay or 0, fused=True)
    if stage.optimiser == "sgd":
        return torch.optim.SGD(weights, momentum=stage.momentum, weight_decay=decay or 0)
    kind = torch.optim.Adagrad if stage.optimiser == "adagrad" else torch.optim.Adadelta
    return kind(weights, weight_decay=decay or 0)


def _learning_rate(stage: Descent, done: float) -> float:
    share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)) if stage.schedule == "triangle" else 1
    return stage.learning_rate * share


def _in_eval_mode(network: nn.Module, examine: Callable[[], Marks]) -> Marks:
    modes = {part: part.training for part in network.modules()}
    network.eval()
    with torch.no_grad():
        marks = examine()
    for part, training in modes.items():
        part.training = training
    return marks
