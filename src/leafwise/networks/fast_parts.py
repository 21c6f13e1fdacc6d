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
from leafwise.networks.units import OnPixels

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


class ForwardOnlyDepthwise(nn.Module):
    """A depthwise convolution whose backward pass is made of forward ones."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self._stride, self._dilation = conv.weight, conv.stride[0], conv.dilation[0]

    def forward(self, maps: Tensor) -> Tensor:
        return _Depthwise.apply(maps, self.weight.to(maps.dtype), self._stride, self._dilation)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernel: Tensor, stride: int, dilation: int) -> Tensor:
        ctx.stride, ctx.dilation, ctx.shape = stride, dilation, maps.shape
        ctx.save_for_backward(kernel, maps if ctx.needs_input_grad[1] else None)
        return _depthwise(maps, kernel, stride, dilation)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        (kernel, maps), spread, for_kernel = ctx.saved_tensors, gradient, None
        if ctx.stride > 1:
            spread = torch.empty(ctx.shape, dtype=gradient.dtype, memory_format=torch.channels_last).zero_()
            spread[:, :, :: ctx.stride, :: ctx.stride] = gradient
        if maps is not None:
            # Each photo's channel is convolved with its own gradient, all as the channels of one picture.
            (photos, channels, height, width), side = maps.shape, kernel.shape[-1]
            as_one = maps.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
            as_kernels, reach = gradient.reshape(-1, 1, *gradient.shape[2:]), ctx.dilation * (side // 2)
            each = functional.conv2d(
                as_one, as_kernels, None, ctx.dilation, reach, ctx.stride, len(as_kernels)
            )
            for_kernel = each[0, :, :side, :side].reshape(photos, channels, 1, side, side).sum(0)
        return _depthwise(spread, kernel.flip(2, 3), 1, ctx.dilation), for_kernel, None, None


def _depthwise(maps: Tensor, kernel: Tensor, stride: int, dilation: int) -> Tensor:
    reach = dilation * (kernel.shape[-1] // 2)
    if dilation > 1:  # oneDNN's fast kernel refuses padding that is wider than the map.
        maps, reach = functional.pad(maps, [reach] * 4), 0
    return functional.conv2d(maps, kernel, None, stride, reach, dilation, len(kernel))


class ChannelsLastExcite(nn.Module):
    """Squeeze-and-excitation by pooling: the gradient of `mean` comes back in the other memory layout."""

    def __init__(self, excite: Any) -> None:
        super().__init__()
        self.gate = nn.Sequential(excite.conv_reduce, excite.act1, excite.conv_expand, excite.gate)

    def forward(self, maps: Tensor) -> Tensor:
        return maps * self.gate(functional.avg_pool2d(maps, tuple(maps.shape[2:])))


def freeze(backbone: OnPixels, share: float) -> None:
    """Fix the first `share` of the blocks, statistics included, and set the rest to train."""
    backbone.train().requires_grad_(True)
    blocks = list(_blocks(backbone.body))
    frozen = blocks[: round(share * len(blocks))]
    for block in frozen:
        block.eval().requires_grad_(False)
    for loose in backbone.body.parameters(recurse=False):  # A transformer's position embedding.
        loose.requires_grad_(not frozen)
    if isinstance(backbone, Backbone) and backbone.is_spectral and share < 1:
        for stem in backbone.stems:  # They alone can learn which bands matter.
            stem.requires_grad_(True)
    if share:  # Pretrained depthwise kernels serve as they are, unless dilated, and are dear to train.
        for conv in filter(_is_slow_depthwise, backbone.modules()):
            if conv.dilation == (1, 1):
                conv.requires_grad_(False)


@contextmanager
def fast_parts(backbone: nn.Module) -> Iterator[None]:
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
    return ForwardOnlyDepthwise(part) if isinstance(part, nn.Conv2d) and _is_slow_depthwise(part) else None


def _is_slow_depthwise(conv: nn.Module) -> bool:
    """oneDNN has no fast backward pass for these: up to 200 times the cost of their forward one."""
    if type(conv) is not nn.Conv2d or not 1 < conv.groups == conv.in_channels == conv.out_channels:
        return False
    side, stride, dilation = conv.kernel_size[0], conv.stride[0], conv.dilation[0]
    shape = conv.kernel_size, conv.stride, conv.dilation, conv.padding
    plain = shape == tuple((n, n) for n in (side, stride, dilation, dilation * (side // 2)))
    return plain and conv.bias is None and side % 2 == 1 and (side > 3 or stride > 1 or dilation > 1)


def _blocks(parent: nn.Module) -> Iterator[nn.Module]:
    for part in parent.children():
        if isinstance(part, nn.Sequential | nn.ModuleList):
            yield from _blocks(part)
        elif next(part.parameters(), None) is not None:
            yield part
