"""MS-PLNet (Yu et al.): three branches of blueprint convolutions that see a leaf at three sizes."""

from typing import Any, ClassVar

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers.squeeze_excite import SEModule
from torch import Tensor, nn
from torch.nn import functional

from leafwise.networks.units import unit

PLAIN, BLUEPRINT, TRANSPOSED, POOL = range(4)
_RUN = (BLUEPRINT, 160, 1), (BLUEPRINT, 64, 1), (BLUEPRINT, 160, 1)
# (how far the input is shrunk, the blueprints' kernel, its layers as (kind, channels out, stride))
BRANCHES = (
    (1, 7, (
        (PLAIN, 24, 2), (PLAIN, 48, 2), (PLAIN, 64, 2), (BLUEPRINT, 96, 2), *_RUN, (PLAIN, 160, 2),
        (BLUEPRINT, 192, 2), (PLAIN, 192, 1), (TRANSPOSED, 128, 2), (PLAIN, 128, 1), (TRANSPOSED, 96, 2),
    )),
    (2, 5, (
        (PLAIN, 32, 2), (PLAIN, 64, 2), (BLUEPRINT, 96, 2), *_RUN, (PLAIN, 160, 2),
        (BLUEPRINT, 192, 2), (PLAIN, 192, 1), (TRANSPOSED, 128, 2), (PLAIN, 128, 1), (TRANSPOSED, 96, 2),
    )),
    (4, 3, (
        (PLAIN, 32, 1), (POOL, 32, 2), (PLAIN, 64, 1), (PLAIN, 96, 2), *_RUN, (PLAIN, 160, 2),
        (PLAIN, 160, 2), (BLUEPRINT, 192, 2), (PLAIN, 192, 1), (TRANSPOSED, 160, 2), (PLAIN, 160, 1),
        (TRANSPOSED, 128, 2), (PLAIN, 128, 1), (TRANSPOSED, 96, 2),
    )),
)  # fmt: skip


def _layer(kind: int, inputs: int, outputs: int, stride: int, kernel: int) -> nn.Module:
    if kind == PLAIN:
        return unit(inputs, outputs, 3, stride)
    if kind == POOL:
        return nn.MaxPool2d(stride)
    convolutions: list[nn.Module] = [nn.ConvTranspose2d(inputs, outputs, stride, stride, bias=False)]
    if kind == BLUEPRINT:  # The reverse of MobileNet's order.
        convolutions = [
            nn.Conv2d(inputs, outputs, 1, bias=False),
            nn.Conv2d(outputs, outputs, kernel, stride, kernel // 2, groups=outputs, bias=False),
        ]
    return nn.Sequential(*convolutions, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class MSPLNet(nn.Module):
    """Shaped as a timm model without its classifier."""

    pretrained_cfg: ClassVar[dict[str, Any]] = {
        "mean": IMAGENET_DEFAULT_MEAN,
        "std": IMAGENET_DEFAULT_STD,
        "fixed_input_size": True,
    }

    def __init__(self) -> None:
        super().__init__()
        self.branches, joined = nn.ModuleList(), 0
        for _, kernel, layers in BRANCHES:
            widths = [3, *(outputs for _, outputs, _ in layers)]
            built = (
                _layer(kind, widths[n], out, stride, kernel) for n, (kind, out, stride) in enumerate(layers)
            )
            self.branches.append(nn.Sequential(*built))
            joined += widths[-1]
        self.excite = SEModule(joined)

    def forward_features(self, pixels: Tensor) -> Tensor:
        first, *others = (
            branch(pixels if shrink == 1 else functional.avg_pool2d(pixels, shrink))
            for branch, (shrink, _, _) in zip(self.branches, BRANCHES, strict=True)
        )
        # At sizes that are no multiple of 128 the branches round differently.
        alike = (
            own if own.shape == first.shape else functional.interpolate(own, first.shape[2:])
            for own in others
        )
        return self.excite(torch.cat([first, *alike], dim=1))
