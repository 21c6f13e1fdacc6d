"""Any timm model as a map of features over a photo."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from leafwise.networks.units import OnPixels

_TOPS = ("conv_head", "norm_head", "head", "pre_logits", "fc_norm")


class Backbone(OnPixels):
    """(N, H, W, 3) uint8 pixels to (N, `channels`, h, w) maps."""

    def __init__(self, body: Any, input_hw: tuple[int, int]) -> None:
        super().__init__(body.pretrained_cfg)
        self.body = body
        self.fixed_size = bool(body.pretrained_cfg.get("fixed_input_size"))
        self.stems = [
            part for part in body.modules() if isinstance(part, nn.Conv2d) and part.in_channels == 3
        ]
        self.is_spectral = False
        tops = {name: top for name, top in body.named_children() if name in _TOPS}
        with torch.no_grad(), recording([part for top in tops.values() for part in top.modules()]) as calls:
            self.channels = self.eval()(torch.zeros(1, *input_hw, 3, dtype=torch.uint8)).shape[1]
        # ImageNet's top can be half of the weights, and we never run it.
        for name, top in tops.items():
            if not any(part in calls for part in top.modules()):
                setattr(body, name, nn.Identity())

    def read_bands(self, mean: Tensor, std: Tensor) -> None:
        """From now on the input is a cube, with bands of this mean and deviation.

        Each third of the bands starts with the weights of one colour, the longest wavelengths with red's.
        """
        bands = len(mean)
        thirds = nn.functional.interpolate(torch.eye(3).flip(0)[None], 3 * bands)[0].view(3, bands, 3).sum(2)
        for stem in self.stems:
            if stem.in_channels != bands:
                spread = torch.einsum(
                    "ocij,cb->obij", stem.weight.detach(), thirds / thirds.sum(1, keepdim=True)
                )
                stem.weight, stem.in_channels = nn.Parameter(spread.contiguous()), bands
        self.mean, self.std, self.is_spectral = mean.view(1, -1, 1, 1), std.view(1, -1, 1, 1), True

    def forward(self, pixels: Tensor) -> Tensor:
        return self._as_maps(self._run(pixels))

    def pooled(self, pixels: Tensor) -> Tensor:
        """(N, `channels`): the means of the maps."""
        return nn.functional.adaptive_avg_pool2d(self(pixels), 1).flatten(1).float()

    def summary(self, pixels: Tensor) -> Tensor:
        """(N, width): the network's own pooling (a transformer's class token) beside the mean of its maps."""
        raw = self._run(pixels)
        return torch.cat(
            [self.body.forward_head(raw, pre_logits=True), self._as_maps(raw).mean((2, 3))], dim=1
        )

    def _run(self, pixels: Tensor) -> Tensor:
        return self.body.forward_features(self.normalised(pixels))

    def _as_maps(self, maps: Tensor) -> Tensor:
        if maps.ndim == 3:
            patches = maps[:, getattr(self.body, "num_prefix_tokens", 0) :]
            side = math.isqrt(int(patches.shape[1]))
            return patches.transpose(1, 2).reshape(-1, int(patches.shape[2]), side, side)
        return maps.permute(0, 3, 1, 2) if getattr(self.body, "output_fmt", None) == "NHWC" else maps


class Trunk(nn.Module):
    """A backbone's maps, and features that add the finer texture from its last two downsamplings."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        convolutions = (part for part in self.backbone.modules() if isinstance(part, nn.Conv2d))
        strided = [
            c
            for c in convolutions
            if c.stride[0] > 1 and c.kernel_size[0] > 1 and c not in self.backbone.stems
        ]
        with recording(strided[-2:]) as calls:
            maps = self.backbone(pixels)
        means = [nn.functional.adaptive_avg_pool2d(level, 1).flatten(1) for level in (maps, *calls.values())]
        return maps, torch.cat(means, dim=1)


@contextmanager
def recording(modules: Sequence[nn.Module]) -> Iterator[dict[nn.Module, Tensor]]:
    """The input of each of `modules` that runs."""
    calls: dict[nn.Module, Tensor] = {}
    hooks = [
        part.register_forward_pre_hook(lambda part, args: calls.update({part: args[0]})) for part in modules
    ]
    try:
        yield calls
    finally:
        for hook in hooks:
            hook.remove()
