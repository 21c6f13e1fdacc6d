"""Teaching a detector, through the one gradient loop."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as entropy
from torch.nn.functional import one_hot
from torchvision.ops import generalized_box_iou_loss

from leafwise.arrays import Floats, Ints, Pixels
from leafwise.errors import LeafwiseError, brief
from leafwise.model.archive import DETECTOR_WEIGHTS, WEIGHTS, ModelFile, damaged
from leafwise.networks.csp import FocusCSP
from leafwise.networks.detector import ANCHORS, Detector, decoded
from leafwise.networks.fast_parts import fast_parts, freeze
from leafwise.recipes.backbones import CSP
from leafwise.recipes.schema import Boxing
from leafwise.training.batches import patch_order
from leafwise.training.device import mixed_precision
from leafwise.training.loop import Marks
from leafwise.training.mosaic import Boxed, random_patch
from leafwise.training.start import Start
from leafwise.training.weights import from_file

_PATCHES_BY_ROOT = 2300
_CURVE_PATCHES = 48
_MOST_MISFIT = 3.0
_BOX_WEIGHT, _LABEL_WEIGHT = 2.0, 0.5
# Adam ignores the loss's scale. This one suits SGD at the article's rate.
_SCALE = 2.5

Batch = tuple[Pixels, Floats]
"""The patches, and a row for each box: its patch, xyxy and label."""


class BoxLesson:
    def __init__(
        self,
        detector: Detector,
        photo: Callable[[int], Boxed],
        train: Ints,
        val: Ints,
        how: Boxing,
        seed: int,
    ) -> None:
        self._detector, self._photo, self._how, self._seed = detector, photo, how, seed
        self._train, self._val = train, val
        self._order, self.epochs = patch_order(train, np.ones(len(train)), how, _PATCHES_BY_ROOT, seed)
        self.steps = len(self._order)
        self.learners: nn.Module = detector
        freeze(detector, how.frozen)

    def batches(self, first_step: int) -> Iterator[Batch]:
        return (self._patches(self._order[n], self._train, n + 1) for n in range(first_step, self.steps))

    def _patches(self, samples: Ints, partners: Ints, draw: int) -> Batch:
        rng = np.random.default_rng([self._seed, draw])
        made = [
            random_patch([*map(self._photo, (n, *rng.choice(partners, 3)))], self._how, rng) for n in samples
        ]
        rows = [np.insert(boxes, 0, number, axis=1) for number, (_, boxes) in enumerate(made)]
        return np.stack([pixels for pixels, _ in made]), np.concatenate(rows).astype(np.float32)

    def attempt(self, batch: Batch) -> tuple[Tensor, Marks]:
        """GIoU for the boxes; cross-entropy for the labels, and for scores that should equal the overlap."""
        device = self._detector.mean.device
        pixels, truth = (torch.from_numpy(part).to(device) for part in batch)
        with mixed_precision(device):
            levels = self._detector(pixels)
        loss, misses = torch.zeros((), device=device), []
        for stride, logits in zip(self._detector.strides, levels, strict=True):
            anchors = truth.new_tensor(ANCHORS[stride])
            rows, anchor, cells = assigned(truth[:, 1:5], anchors, stride, logits.shape[-1])
            place = truth[rows, 0].long(), anchor, cells[:, 1], cells[:, 0]
            own = logits.movedim(1, -1)[place].float()
            boxes = decoded(own.sigmoid(), cells, anchors[anchor], stride)
            misses.append(miss := generalized_box_iou_loss(boxes, truth[rows, 1:5]))
            labels = one_hot(truth[rows, 5].long(), own.shape[1] - 5).float()
            present = logits[:, 4].float()
            wanted = torch.zeros(present.shape, device=device).index_put_(place, (1 - miss.detach()).clamp(0))
            loss = loss + _BOX_WEIGHT * miss.sum() + entropy(present, wanted, reduction="sum")
            loss = loss + _LABEL_WEIGHT * entropy(own[:, 5:], labels, reduction="sum")
        miss = torch.cat(misses).detach()
        loss = _SCALE * loss / (len(miss) + len(pixels))
        return loss, Marks(float((1 - miss).clamp(0).sum()) / max(1, len(miss)), float(loss.detach()))

    def examine(self) -> Marks:
        return self.attempt(self._patches(np.resize(self._val, _CURVE_PATCHES), self._val, 0))[1]

    def sped_up(self) -> AbstractContextManager[object]:
        return fast_parts(self._detector) if self._detector.mean.device.type == "cpu" else nullcontext()


def assigned(xyxy: Tensor, anchors: Tensor, stride: int, side: int) -> tuple[Tensor, Tensor, Tensor]:
    """(box, anchor, cell xy): each anchor of about a box's shape, in its cell and the two next nearest."""
    ratios = (xyxy[:, None, 2:] - xyxy[:, None, :2]) / anchors
    box, anchor = (torch.maximum(ratios, 1 / ratios).amax(dim=2) < _MOST_MISFIT).nonzero().T
    centres = (xyxy[box, :2] + xyxy[box, 2:]) / (2 * stride)
    towards = torch.where(centres % 1 < 0.5, -1, 1)
    cells = (centres.long() + towards * box.new_tensor([[0, 0], [1, 0], [0, 1]])[:, None]).flatten(0, 1)
    inside = ((cells >= 0) & (cells < side)).all(dim=1)
    return box.repeat(3)[inside], anchor.repeat(3)[inside], cells[inside]


def starting_detector(how: Boxing, labels: int, start: Start) -> Detector:
    source = start.weights
    try:
        options = from_file(source if isinstance(source, Path) else None)
        body = (
            FocusCSP()
            if how.backbone == CSP
            else timm.create_model(how.backbone, features_only=True, **options)
        )
        if how.backbone == CSP and options:
            timm.models.load_checkpoint(body, str(source))
        detector = Detector(body, labels, how.finest)
    except Exception as error:  # Unpicklers, shape checks and architectures each have their own.
        cause = brief(error)
        raise LeafwiseError(
            f"Cannot build a detector on {how.backbone} from {start.name}: {cause}"
        ) from error
    if isinstance(source, ModelFile):
        _load_what_fits(detector, source)
    return detector


def _load_what_fits(detector: Detector, model: ModelFile) -> None:
    """A detector's weights, but for heads of other labels; or else a classifier's backbone."""
    measuring = model.whole_card.measuring
    part, member = (
        (detector, DETECTOR_WEIGHTS) if measuring and measuring.detecting else (detector.body, WEIGHTS)
    )
    try:
        saved, own = safetensors.torch.load(model.read(member)), part.state_dict()
    except safetensors.SafetensorError as error:
        raise damaged(model.path, error) from error
    fitting = {name: value for name, value in saved.items() if name in own and own[name].shape == value.shape}
    if len(fitting) < len(own) / 2:
        raise LeafwiseError(f"The weights in {model.path} do not fit a detector on its backbone.")
    part.load_state_dict(fitting, strict=False)
