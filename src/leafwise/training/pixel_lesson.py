"""Teaching a segmenter, through the one gradient loop."""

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
from leafwise.errors import LeafwiseError, brief
from leafwise.model.archive import SEGMENTER_WEIGHTS, ModelFile, damaged
from leafwise.networks.fast_parts import fast_parts, freeze
from leafwise.networks.pyramid import Pyramid
from leafwise.recipes.schema import Segmenting
from leafwise.training.batches import patch_order
from leafwise.training.device import mixed_precision
from leafwise.training.loop import Marks
from leafwise.training.patches import random_patch
from leafwise.training.start import Start
from leafwise.training.tracings import Tracings
from leafwise.training.weights import from_file

_PATCHES_BY_ROOT = 1000
_CURVE_PATCHES = 48
Batch = tuple[Pixels, Pixels]


class PixelLesson:
    def __init__(
        self, pyramid: Pyramid, tracings: Tracings, train: Ints, val: Ints, how: Segmenting, seed: int
    ) -> None:
        self._pyramid, self._tracings, self._val, self._how, self._seed = pyramid, tracings, val, how, seed
        weights = np.array([tracings.survey.dataset.samples[n].weight for n in train])
        self._order, self.epochs = patch_order(train, weights, how, _PATCHES_BY_ROOT, seed)
        self.steps = len(self._order)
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


def starting_pyramid(backbone: str, start: Start) -> Pyramid:
    source = start.weights
    options = from_file(source if isinstance(source, Path) else None)
    try:
        pyramid = Pyramid(timm.create_model(backbone, **options))
    except Exception as error:  # Unpicklers, shape checks and architectures each have their own.
        raise LeafwiseError(
            f"Cannot build a segmenter on {backbone} from {start.name}: {brief(error)} "
            "(It takes a MobileNet or an EfficientNet.)"
        ) from error
    if isinstance(source, ModelFile):
        try:
            pyramid.load_state_dict(safetensors.torch.load(source.read(SEGMENTER_WEIGHTS)))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise damaged(source.path, "its segmenter's weights do not fit") from error
    return pyramid
