"""A small backbone of cross-stage partial blocks (Wang et al. 2020) after a Focus stem."""

from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from leafwise.networks.units import unit

_WIDTHS, _DEPTHS = (16, 32, 64, 128, 256), (1, 2, 3, 1)


class Partial(nn.Module):
    """Half of the channels pass through residual bottlenecks, and half go round them."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        half = width // 2
        self.through, self.round, self.join = (
            unit(width, half, 1),
            unit(width, half, 1),
            unit(width, width, 1),
        )
        self.necks = nn.ModuleList(
            nn.Sequential(unit(half, half, 1), unit(half, half, 3)) for _ in range(depth)
        )

    def forward(self, maps: Tensor) -> Tensor:
        through = self.through(maps)
        for neck in self.necks:
            through = through + neck(through)
        return self.join(torch.cat([through, self.round(maps)], dim=1))


class FocusCSP(nn.Module):
    """Maps at strides 4, 8, 16 and 32."""

    pretrained_cfg: ClassVar[dict[str, Any]] = {"mean": (0.5,) * 3, "std": (0.25,) * 3}

    def __init__(self) -> None:
        super().__init__()
        # Focus: each square of four pixels becomes one of twelve channels, so that halving loses nothing.
        self.focus = nn.Sequential(nn.PixelUnshuffle(2), unit(12, _WIDTHS[0], 3))
        self.stages = nn.ModuleList(
            nn.Sequential(unit(inputs, width, 3, stride=2), Partial(width, depth))
            for (inputs, width), depth in zip(pairwise(_WIDTHS), _DEPTHS, strict=True)
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = self.focus(pixels)
        return [maps := stage(maps) for stage in self.stages]
