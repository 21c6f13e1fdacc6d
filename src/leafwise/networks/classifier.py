"""A backbone with a linear classifier on the mean of its maps."""

import torch
from torch import Tensor, nn

from leafwise.networks.backbone import Backbone


class Classifier(nn.Module):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.linear = nn.Linear(backbone.channels, classes)
        # A random head's first gradients would disturb the pretrained weights for nothing.
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(logits, the features that they came from)"""
        features = nn.functional.adaptive_avg_pool2d(self.backbone(pixels), 1).flatten(1).float()
        with torch.autocast(pixels.device.type, enabled=False):
            return self.linear(features), features
