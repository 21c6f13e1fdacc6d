"""The segmenter: a mobile backbone down to stride 16, and a feature pyramid back up to stride 2."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from leafwise.networks.units import OnPixels, unit

_COARSEST = 16
_WIDTHS = (16, 24, 32, 48)
# About the share of a photo that is diseased, as a logit: starting there saves the first steps.
_LESION_PRIOR = -3.0


class Pyramid(OnPixels):
    """(N, H, W, 3) uint8 pixels to (N, 2, H, W) logits: of leaf, lesions included, and of lesion."""

    def __init__(self, whole: Any) -> None:
        super().__init__(whole.pretrained_cfg)
        levels = [level for level in whole.feature_info if level["reduction"] <= _COARSEST]
        layers = [nn.Sequential(whole.conv_stem, whole.bn1), *whole.blocks]
        ends = [level["stage"] + 1 for level in levels]
        self.body = nn.ModuleList(
            nn.Sequential(*layers[start:end]) for start, end in zip([0, *ends], ends, strict=False)
        )
        self.across = nn.ModuleList(
            unit(level["num_chs"], width, 1) for level, width in zip(levels, _WIDTHS, strict=True)
        )
        self.down = nn.ModuleList(
            unit(width, finer, 3) for width, finer in zip(_WIDTHS, (_WIDTHS[0], *_WIDTHS), strict=False)
        )
        self.out = nn.Conv2d(_WIDTHS[0], 2, 1)
        self.out.bias = nn.Parameter(torch.tensor([0, _LESION_PRIOR]))

    def forward(self, pixels: Tensor) -> Tensor:
        maps, levels = self.normalised(pixels), []
        for stage in self.body:
            levels.append(maps := stage(maps))
        coarser = None
        for level, across, down in zip(levels[::-1], self.across[::-1], self.down[::-1], strict=True):
            coarser = down(across(level) if coarser is None else across(level) + _doubled(coarser))
        return _doubled(self.out(coarser).float().contiguous())


class Chances(nn.Module):
    """A pyramid's logits as the two maps that its graph gives."""

    def __init__(self, pyramid: Pyramid) -> None:
        super().__init__()
        self.pyramid = pyramid

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        chances = self.pyramid(pixels).sigmoid()
        return chances[:, 0], chances[:, 1]


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="bilinear")
