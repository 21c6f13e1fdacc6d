"""MobileNeXt (Zhou et al. 2020): sandglass blocks, which are wide at their ends and narrow between."""

from typing import Any, ClassVar

from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

_STEM = 32
# (reduction, channels out, repeats, stride)
_ROWS = (
    (2, 96, 1, 2),
    (6, 144, 1, 1),
    (6, 192, 3, 2),
    (6, 288, 3, 2),
    (6, 384, 4, 1),
    (6, 576, 4, 2),
    (6, 960, 3, 1),
    (6, 1280, 1, 1),
)


def _convolution(inputs: int, outputs: int, side: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, side, stride, side // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    ]


class Sandglass(nn.Module):
    def __init__(self, inputs: int, outputs: int, reduction: int, stride: int) -> None:
        super().__init__()
        # A block that widens keeps a waist to match, which gives the published number of parameters.
        waist = max(inputs // reduction, outputs // 6)
        self.layers = nn.Sequential(
            *_convolution(inputs, inputs, 3, groups=inputs),
            nn.ReLU6(),
            *_convolution(inputs, waist, 1),
            *_convolution(waist, outputs, 1),
            nn.ReLU6(),
            *_convolution(outputs, outputs, 3, stride, groups=outputs),
        )
        self.has_shortcut = stride == 1 and inputs == outputs

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.layers(maps) if self.has_shortcut else self.layers(maps)


class MobileNeXt(nn.Module):
    """Shaped as a timm model without its classifier."""

    pretrained_cfg: ClassVar[dict[str, Any]] = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(*_convolution(3, _STEM, 3, 2), nn.ReLU6())
        self.blocks, inputs = nn.Sequential(), _STEM
        for reduction, outputs, repeats, stride in _ROWS:
            for repeat in range(repeats):
                self.blocks.append(Sandglass(inputs, outputs, reduction, 1 if repeat else stride))
                inputs = outputs

    def forward_features(self, pixels: Tensor) -> Tensor:
        return self.blocks(self.stem(pixels))
