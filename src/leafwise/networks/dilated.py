"""DM-MobileNetV3's changes to the last blocks of a mobile network: dilation, and a perceptron after each."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from leafwise.errors import LeafwiseError
from leafwise.recipes.schema import Activation

# The sigmoid is stretched by this, so that it is nearly straight over the values that a block gives.
_SIGMOID_REACH = 16


class Perceptron(nn.Module):
    """A 1x1 convolution and an activation, which start as nearly the identity."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.activation = activation
        same = torch.eye(channels)
        # A GLU's gates start half open.
        weights = torch.cat([2 * same, 0 * same]) if activation == "glu" else same
        self.conv = nn.Conv2d(channels, len(weights), 1)
        self.conv.load_state_dict({"weight": weights[..., None, None], "bias": torch.zeros(len(weights))})

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.conv(maps)
        if self.activation == "glu":
            return functional.glu(maps, dim=1)
        if self.activation == "relu":
            return maps.relu()
        return _SIGMOID_REACH * ((4 / _SIGMOID_REACH * maps.float()).sigmoid() - 0.5).to(maps.dtype)


def _changeable_blocks(
    body: nn.Module, dilation: Sequence[int], activation: Activation
) -> list[tuple[Any, int]]:
    """The last blocks, each with its dilation."""
    rates = dilation or ((1, 1) if activation != "none" else ())
    blocks = [part for part in body.modules() if hasattr(part, "conv_dw") and hasattr(part, "aa")]
    if len(blocks) < len(rates):
        raise LeafwiseError(
            f"Dilation and perceptrons need {len(rates)} mobile blocks, as MobileNetV2, MobileNetV3 and "
            "EfficientNet have. For this backbone, add --set dilation=none --set activation=none."
        )
    return list(zip(blocks[len(blocks) - len(rates) :], rates, strict=True))


def change_last_blocks(body: nn.Module, dilation: Sequence[int], activation: Activation) -> bool:
    """In place. Gives whether anything changed: a second call changes nothing."""
    changed = False
    for block, rate in _changeable_blocks(body, dilation, activation):
        conv = block.conv_dw
        changed |= conv.dilation != (rate, rate)
        if conv.padding != (0, 0):  # TensorFlow's ports pad as they run.
            conv.padding = (rate * (conv.kernel_size[0] // 2),) * 2
        conv.dilation = (rate, rate)
        # timm's slot for anti-aliasing is empty in these, and runs right after the convolution's norm.
        if activation != "none" and isinstance(block.aa, nn.Identity):
            block.aa = Perceptron(conv.out_channels, activation).to(conv.weight.device)
            changed = True
    return changed
