"""The lesion detector: a backbone, a feature pyramid, and three anchors at each place of each level."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from leafwise.networks.units import OnPixels, unit

# Width and height in pixels, by stride. Those of stride 4 are the article's, for small spots.
ANCHORS = {
    4: ((5, 6), (8, 14), (15, 11)),
    8: ((14, 14), (18, 32), (32, 18)),
    16: ((40, 40), (44, 88), (88, 44)),
    32: ((100, 100), (130, 260), (260, 130)),
}
_WIDTHS = {4: 16, 8: 48, 16: 64, 32: 96}
# As a logit, about the share of anchors that hold a lesion: starting there saves the first steps.
_LESION_PRIOR = -5.5


class Detector(OnPixels):
    """(N, H, W, 3) uint8 pixels to logits for each level, (N, 5 + labels, 3 anchors, rows, columns):
    the box's place and size, whether there is one, and its label. `body` gives a list of maps.
    """

    def __init__(self, body: Any, labels: int, finest: bool) -> None:
        super().__init__(body.pretrained_cfg)
        self.body, self.strides = body, list(ANCHORS)[0 if finest else 1 :]
        with torch.no_grad():
            levels = body.eval()(torch.zeros(1, 3, 64, 64))[-len(self.strides) :]
        if [64 // level.shape[2] for level in levels] != self.strides:
            raise ValueError(f"it has no maps at strides {self.strides}")
        widths = [_WIDTHS[stride] for stride in self.strides]
        self.across = nn.ModuleList(
            unit(m.shape[1], width, 1) for m, width in zip(levels, widths, strict=True)
        )
        self.down = nn.ModuleList(unit(coarser, width, 1) for width, coarser in pairwise(widths))
        self.mix = nn.ModuleList(unit(width, width, 3) for width in widths)
        self.heads = nn.ModuleList()
        for width in widths:
            head = nn.Conv2d(width, 3 * (5 + labels), 1)
            head.bias = nn.Parameter(
                torch.tensor([0.0] * 4 + [_LESION_PRIOR] + [0] * labels).repeat_interleave(3)
            )
            self.heads.append(head)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        levels = self.body(self.normalised(pixels))[-len(self.strides) :]
        maps, logits = None, []
        for n in reversed(range(len(levels))):
            own = self.across[n](levels[n])
            if maps is not None:
                own = own + functional.interpolate(self.down[n](maps), scale_factor=2.0)
            maps = self.mix[n](own)
            # Not `unflatten`, which is exported with the sides of the picture that it is traced on.
            logits.append(self.heads[n](maps).reshape(maps.shape[0], -1, 3, maps.shape[2], maps.shape[3]))
        return logits[::-1]


def decoded(chances: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
    """xyxy along dimension 1. A centre may lie half a cell out; a side may be 4 times its anchor's."""
    centre = (2 * chances[:, :2] + (cells - 0.5)) * stride
    half = chances[:, 2:4] * chances[:, 2:4] * (2 * anchors)
    return torch.cat([centre - half, centre + half], dim=1)


class Candidates(nn.Module):
    """What a detector's graph gives: `boxes` (N, 4, anchors) and `scores` (N, labels, anchors)."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for stride, logits in zip(self.detector.strides, self.detector(pixels), strict=True):
            chances = logits.sigmoid()
            places = (torch.arange(logits.shape[side], dtype=torch.float32) for side in (4, 3))
            cells = torch.stack(torch.meshgrid(*places, indexing="xy"))[:, None]
            anchors = torch.tensor(ANCHORS[stride], dtype=torch.float32).T[..., None, None]
            boxes.append(decoded(chances, cells, anchors, stride).flatten(2))
            scores.append((chances[:, 4:5] * chances[:, 5:]).flatten(2))
        return torch.cat(boxes, dim=2), torch.cat(scores, dim=2)
