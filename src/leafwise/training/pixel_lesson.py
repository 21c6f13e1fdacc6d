"""Teaching a segmenter, through the one gradient loop."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from leafwise.arrays import Ints, Pixels
from leafwise.errors import LeafwiseError
from leafwise.model.archive import SEGMENTER_WEIGHTS, ModelFile, damaged
from leafwise.model.card import CurvePoint
from leafwise.networks.fast_parts import fast_parts, freeze
from leafwise.networks.pyramid import Pyramid
from leafwise.progress import Progress
from leafwise.recipes.schema import Segmenting
from leafwise.training.checkpoint import Checkpoint
from leafwise.training.device import best_device, keep_freed_memory, mixed_precision
from leafwise.training.loop import Marks, descend
from leafwise.training.memo import Memo
from leafwise.training.onnx_export import export_segmenter
from leafwise.training.patches import random_patch
from leafwise.training.start import Start
from leafwise.training.tracings import Tracings
from leafwise.training.weights import packed_weights

_PATCHES_BY_ROOT, _MOST_PATCHES = 1000, 24_000
_CURVE_PATCHES = 48
Batch = tuple[Pixels, Pixels]


class PixelLesson:
    def __init__(
        self, pyramid: Pyramid, tracings: Tracings, train: Ints, val: Ints, how: Segmenting, seed: int
    ) -> None:
        self._pyramid, self._tracings, self._val, self._how, self._seed = pyramid, tracings, val, how, seed
        suited = how.effort * min(_PATCHES_BY_ROOT * math.sqrt(len(train)), _MOST_PATCHES)
        self.steps = math.ceil((how.epochs * len(train) if how.epochs else suited) / how.batch_size)
        self.epochs = self.steps * how.batch_size / len(train)
        rng = np.random.default_rng(seed)
        pool = train.repeat([round(tracings.survey.dataset.samples[n].weight) for n in train])
        order = np.concatenate([rng.permutation(pool) for _ in range(math.ceil(self.epochs) + 1)])
        self._order = order[: self.steps * how.batch_size].reshape(self.steps, -1)
        self.learners: nn.Module = pyramid
        freeze(pyramid, how.frozen)

    def batches(self, first_step: int) -> Iterator[Batch]:
        return (self.patches(self._order[step], step + 1) for step in range(first_step, self.steps))

    def patches(self, samples: Ints, draw: int) -> Batch:
        rng = np.random.default_rng([self._seed, draw])
        pixels, shares = zip(
            *(random_patch(*self._tracings.copy(n), self._how, rng) for n in samples), strict=True
        )
        return np.stack(pixels), np.stack(shares)

    def attempt(self, batch: Batch) -> tuple[Tensor, Marks]:
        """Cross-entropy on both maps, and Dice on the lesions, whose pixels are too few without it."""
        device = self._pyramid.mean.device
        pixels, shares = (torch.from_numpy(part).to(device) for part in batch)
        with mixed_precision(device):
            for_leaf, for_lesion = self._pyramid(pixels).unbind(1)
        leaf, lesion, known = shares.permute(3, 0, 1, 2).contiguous() / 255
        entropy = functional.binary_cross_entropy_with_logits
        share_known = known.clamp(min=1e-3)
        plain = 2 * (
            entropy(for_leaf, leaf / share_known, known) + entropy(for_lesion, lesion / share_known, known)
        )
        chance = for_lesion.sigmoid() * known
        dice = (2 * (chance * lesion).sum() + 1) / (chance.sum() + lesion.sum() + 1)
        overlap = float(dice.detach())
        return plain + 1 - dice, Marks(overlap / (2 - overlap), float(plain.detach()))

    def examine(self) -> Marks:
        return self.attempt(self.patches(np.resize(self._val, _CURVE_PATCHES), 0))[1]

    def sped_up(self) -> AbstractContextManager[object]:
        return fast_parts(self._pyramid) if self._pyramid.mean.device.type == "cpu" else nullcontext()


def teach_segmenter(
    tracings: Tracings,
    train: Ints,
    val: Ints,
    how: Segmenting,
    start: Start,
    seed: int,
    resume: Path,
    progress: Progress,
) -> tuple[bytes, bytes, int, list[CurvePoint]]:
    """(the graph, the weights, their count, the curve)"""
    keep_freed_memory()
    torch.manual_seed(seed)
    pyramid = _starting_pyramid(how.backbone or "", start).to(
        best_device(), memory_format=torch.channels_last
    )  # type: ignore[call-overload]
    lesson = PixelLesson(pyramid, tracings, train, val, how, seed)
    arrays = tracings.survey.digests, tracings.checksums, train
    checkpoint = Checkpoint(resume, [how, seed, start.digest], arrays, pyramid, Memo())
    if saved := checkpoint.load():
        progress.note("note_resuming")
    curve = [CurvePoint(*point) for point in saved["curve"]] if saved else []
    descend(lesson, how, (seed, 0), curve, progress, checkpoint, saved)
    graph = export_segmenter(pyramid.cpu(), lesson.patches(train[:4], 0)[0])
    return graph, packed_weights(pyramid), sum(weights.numel() for weights in pyramid.parameters()), curve


def _starting_pyramid(backbone: str, start: Start) -> Pyramid:
    source, options = start.weights, {}
    if isinstance(source, Path):
        options = {"pretrained": True, "pretrained_cfg_overlay": {"file": str(source), "custom_load": False}}
    try:
        pyramid = Pyramid(timm.create_model(backbone, **options))  # type: ignore[arg-type]
    except Exception as error:  # Unpicklers, shape checks and architectures each have their own.
        raise LeafwiseError(
            f"Cannot build a segmenter on {backbone} from {start.name}: {' '.join(str(error).split())[:200]} "
            "(It takes a MobileNet or an EfficientNet.)"
        ) from error
    if isinstance(source, ModelFile):
        try:
            pyramid.load_state_dict(safetensors.torch.load(source.read(SEGMENTER_WEIGHTS)))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise damaged(source.path, "its segmenter's weights do not fit") from error
    return pyramid
