"""Changes to a ResNet's basic blocks: downsampling that loses no pixel, and squeeze-and-excitation."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from leafwise.errors import LeafwiseError


class Excite(nn.Module):
    """Starts as the identity, so that a plain ResNet's weights still serve."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze, self.expand = (
            nn.Conv2d(channels, channels // 16, 1),
            nn.Conv2d(channels // 16, channels, 1),
        )
        for weights in self.expand.parameters():
            nn.init.zeros_(weights)

    def forward(self, maps: Tensor) -> Tensor:
        return maps * (
            2 * self.expand(self.squeeze(functional.adaptive_avg_pool2d(maps, 1)).relu()).sigmoid()
        )


def basic_blocks(body: nn.Module) -> list[Any]:
    blocks = [part for part in body.modules() if hasattr(part, "downsample") and hasattr(part, "bn2")]
    if not blocks or any(hasattr(block, "conv3") for block in blocks):
        raise LeafwiseError(
            "Lossless downsampling and excitation need basic blocks, as ResNet18 and ResNet34 have. For this "
            "backbone, add --set lossless=false --set excitation=false."
        )
    return blocks


def change_blocks(body: nn.Module, lossless: bool, excitation: bool) -> bool:
    """In place. Gives whether anything changed: a second call changes nothing."""
    changed = False
    for block in basic_blocks(body) if lossless or excitation else ():
        channels, device = block.bn2.num_features, block.bn2.weight.device
        if lossless and block.conv1.stride == (2, 2):
            block.conv1.stride, block.conv2.stride, block.downsample[0].stride = (1, 1), (2, 2), (1, 1)
            mixing = nn.Conv2d(channels, channels, 1, bias=False, device=device)
            nn.init.dirac_(mixing.weight)
            block.conv2 = nn.Sequential(block.conv2, mixing)
            block.downsample.insert(0, nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False))
            changed = True
        if excitation and getattr(block, "se", True) is None:
            block.se, changed = Excite(channels).to(device), True
    return changed
