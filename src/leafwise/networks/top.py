"""The dense layers between pooled features and classes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from leafwise.model.head import Dense, Linear


class Top(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, channels: int, dense: Sequence[int], dropout: float, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))
        widths = [channels, *dense]
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.dropout = nn.Dropout(dropout)
        self.last = nn.Linear(widths[-1], classes)
        # A random head's first gradients would disturb the pretrained weights for nothing.
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, features: Tensor) -> Tensor:
        values = (features - self.centre) * self.scale
        for layer in self.hidden:
            values = layer(values).relu()
        with torch.autocast(features.device.type, enabled=False):
            return self.last(self.dropout(values.float()))

    def as_arrays(self) -> Dense:
        """With the standardising folded in, and hidden weights rounded as they will be stored."""
        state = {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}
        layers = []
        for number, name in enumerate([*(f"hidden.{n}" for n in range(len(self.hidden))), "last"]):
            weights = state[f"{name}.weight"].T * (1 if number else state["scale"][:, None])
            if name != "last":
                weights = weights.astype(np.float16).astype(np.float32)
            layers.append(
                Linear(weights, state[f"{name}.bias"] - (0 if number else state["centre"] @ weights))
            )
        return Dense(tuple(layers))
