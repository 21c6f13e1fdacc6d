"""A segmenter or a detector from its first weights to its graph."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import torch
from torch import nn

from leafwise.arrays import Floats, Ints, Pixels
from leafwise.model.card import CurvePoint
from leafwise.recipes.schema import Descent
from leafwise.training.checkpoint import Checkpoint
from leafwise.training.device import best_device, keep_freed_memory
from leafwise.training.job import TracedJob
from leafwise.training.loop import Lesson, descend
from leafwise.training.memo import Memo
from leafwise.training.weights import packed_weights

Network = TypeVar("Network", bound=nn.Module)


class Taught(NamedTuple):
    graph: bytes
    weights: bytes
    parameters: int
    curve: list[CurvePoint]


def teach(
    build: Callable[[], Network],
    lesson_for: Callable[[Network], Lesson],
    export: Callable[[Network, Pixels], bytes],
    how: Descent,
    data: Iterable[Ints | Floats],
    job: TracedJob,
) -> Taught:
    """`data` sums up what is learnt from, so that a checkpoint of other photos is not resumed."""
    keep_freed_memory()
    torch.manual_seed(job.seed)
    network: Network = build().to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    lesson = lesson_for(network)
    checkpoint = Checkpoint(job.resume, [how, job.seed, job.start.digest], data, network, Memo())
    if saved := checkpoint.load():
        job.progress.note("note_resuming")
    curve = [CurvePoint(*point) for point in saved["curve"]] if saved else []
    descend(lesson, how, (job.seed, 0), curve, job.progress, checkpoint, saved)
    graph = export(network.cpu(), next(lesson.batches(0))[0][:4])
    return Taught(
        graph, packed_weights(network), sum(weights.numel() for weights in network.parameters()), curve
    )
