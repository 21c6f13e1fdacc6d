"""How fast a network trains here, timed on a few steps with blank photos."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

import msgspec
import torch

from leafwise.networks.fast_parts import fast_parts, freeze
from leafwise.networks.top import Top
from leafwise.recipes.schema import GradientStage
from leafwise.training.device import best_device, keep_freed_memory, mixed_precision
from leafwise.training.loop import make_optimiser
from leafwise.training.weights import build_backbone

_TRIAL_SECONDS = 0.2


class Pace(NamedTuple):
    seconds: float
    """For one photo."""
    channels: int


@cache
def backbone_pace(name: str, input_hw: tuple[int, int], frozen: float) -> Pace:
    """A wholly frozen backbone runs in single precision, as its exported graph will."""
    keep_freed_memory()
    device = best_device()
    backbone = build_backbone(name, input_hw, None).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    freeze(backbone, frozen)

    def step(photos: int) -> float:
        with mixed_precision(device) if frozen < 1 else nullcontext():
            loss = backbone.pooled(torch.zeros(photos, *input_hw, 3, dtype=torch.uint8, device=device)).mean()
        if loss.requires_grad:
            loss.backward()
        return float(loss.detach())

    with fast_parts(backbone) if device.type == "cpu" else nullcontext():
        photos = min(32, max(2, round(_TRIAL_SECONDS / _seconds(lambda: step(2)) * 2)))
        return Pace(_seconds(lambda: step(photos)) / photos, backbone.channels)


@cache
def top_pace(channels: int, dense: tuple[int, ...], batch_size: int, optimiser_name: str) -> float:
    """Seconds for one photo."""
    top = Top(channels, dense, 0, 2)
    optimiser = make_optimiser(
        top.parameters(), msgspec.structs.replace(GradientStage(), optimiser=optimiser_name)
    )

    def step() -> None:
        top(torch.ones(batch_size, channels)).logsumexp(1).mean().backward()
        optimiser.step()

    return _seconds(step) / batch_size


def _seconds(work: Callable[[], object]) -> float:
    work()  # The first call prepares kernels.
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
