"""Stand-ins that compute what timm's parts do, and train about twice as fast on a processor."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from leafwise.networks.backbone import Backbone

# In these blocks a norm that is declared after a convolution also runs right after it.
_MOBILE_BLOCKS = "timm.models._efficientnet_blocks"
_CHUNK = 4


class FrozenBlock(nn.Module):
    """An early block with its norms folded in, run a few photos at a time so as to stay in cache."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = copy.deepcopy(block).eval()
        for (conv_name, conv), (norm_name, norm) in pairwise(list(self.block.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, BatchNormAct2d):
                setattr(self.block, conv_name, fuse_conv_bn_eval(conv, norm).requires_grad_(False))
                setattr(self.block, norm_name, norm.act)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([self.block(chunk) for chunk in maps.split(_CHUNK)])


class FixedDepthwise(nn.Module):
    """A depthwise convolution whose kernel is not trained, and whose backward pass is a forward one."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self._kernel, self._stride = conv.weight.detach(), conv.stride[0]

    def forward(self, maps: Tensor) -> Tensor:
        return _Depthwise.apply(maps, self._kernel.to(maps.dtype), self._stride)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernel: Tensor, stride: int) -> Tensor:
        ctx.kernel, ctx.stride, ctx.shape = kernel, stride, maps.shape
        return functional.conv2d(maps, kernel, None, stride, kernel.shape[-1] // 2, 1, len(kernel))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        kernel, spread = ctx.kernel, gradient
        if ctx.stride > 1:
            spread = torch.empty(ctx.shape, dtype=gradient.dtype, memory_format=torch.channels_last).zero_()
            spread[:, :, :: ctx.stride, :: ctx.stride] = gradient
        return (
            functional.conv2d(spread, kernel.flip(2, 3), None, 1, kernel.shape[-1] // 2, 1, len(kernel)),
            None,
            None,
        )


class ChannelsLastExcite(nn.Module):
    """Squeeze-and-excitation by pooling: the gradient of `mean` comes back in the other memory layout."""

    def __init__(self, excite: Any) -> None:
        super().__init__()
        self.gate = nn.Sequential(excite.conv_reduce, excite.act1, excite.conv_expand, excite.gate)

    def forward(self, maps: Tensor) -> Tensor:
        return maps * self.gate(functional.avg_pool2d(maps, tuple(maps.shape[2:])))


def freeze(backbone: Backbone, share: float) -> None:
    """Fix the first `share` of the blocks, statistics included, and set the rest to train."""
    backbone.train().requires_grad_(True)
    blocks = list(_blocks(backbone.body))
    frozen = blocks[: round(share * len(blocks))]
    for block in frozen:
        block.eval().requires_grad_(False)
    for loose in backbone.body.parameters(recurse=False):  # A transformer's position embedding.
        loose.requires_grad_(not frozen)
    if share:  # Pretrained depthwise kernels serve as they are, and training them is a third of the cost.
        for conv in filter(_is_slow_depthwise, backbone.modules()):
            conv.requires_grad_(False)


@contextmanager
def fast_parts(backbone: Backbone) -> Iterator[None]:
    """Swap the stand-ins in, and back out afterwards. They share the weights that train."""
    swapped: list[tuple[nn.Module, str, nn.Module]] = []

    def visit(parent: nn.Module) -> None:
        for name, part in list(parent.named_children()):
            if stand_in := _stand_in(part):
                swapped.append((parent, name, part))
                setattr(parent, name, stand_in)
            else:
                visit(part)

    visit(backbone)
    try:
        yield
    finally:
        for parent, name, part in swapped:
            setattr(parent, name, part)


def _stand_in(part: nn.Module) -> nn.Module | None:
    fixed = not any(weights.requires_grad for weights in part.parameters())
    if type(part).__module__ == _MOBILE_BLOCKS:
        if fixed:
            return FrozenBlock(part)
        if type(part).__name__ == "SqueezeExcite":
            return ChannelsLastExcite(part)
    return (
        FixedDepthwise(part) if fixed and isinstance(part, nn.Conv2d) and _is_slow_depthwise(part) else None
    )


def _is_slow_depthwise(conv: nn.Module) -> bool:
    """oneDNN has no fast backward pass for these: up to 200 times the cost of their forward one."""
    if type(conv) is not nn.Conv2d or not 1 < conv.groups == conv.in_channels == conv.out_channels:
        return False
    side, stride = conv.kernel_size[0], conv.stride[0]
    plain = (conv.kernel_size, conv.padding, conv.dilation) == ((side, side), (side // 2, side // 2), (1, 1))
    return plain and conv.bias is None and side % 2 == 1 and (side > 3 or stride > 1)


def _blocks(parent: nn.Module) -> Iterator[nn.Module]:
    for part in parent.children():
        if isinstance(part, nn.Sequential | nn.ModuleList):
            yield from _blocks(part)
        elif next(part.parameters(), None) is not None:
            yield part
