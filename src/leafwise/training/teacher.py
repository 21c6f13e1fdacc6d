"""A large network's view of each photo, for a small one to learn from."""

import cv2
import numpy as np
import torch
from torch import Tensor

from leafwise.progress import Progress
from leafwise.recipes.backbones import source_name
from leafwise.training.device import best_device, mixed_precision
from leafwise.training.photos import Photos
from leafwise.training.published import published_weights
from leafwise.training.weights import build_backbone

_INPUT_HW = (224, 224)
_BATCH = 8


def teacher_features(name: str, photos: Photos, progress: Progress) -> Tensor:
    """(photos, width), standardised. Computed once, on the unaugmented photo."""
    device, name = best_device(), source_name(name)
    teacher = build_backbone(name, _INPUT_HW, published_weights(name, progress)).to(device).eval()
    batches = np.array_split(np.arange(len(photos.labels)), -(-len(photos.labels) // _BATCH))
    rows = []
    with torch.no_grad(), mixed_precision(device):
        for samples in progress.track(batches, "step_teacher", len(batches)):
            pixels = np.stack([cv2.resize(photos.pixels(n), _INPUT_HW) for n in samples])
            rows.append(teacher.summary(torch.from_numpy(pixels).to(device)).float().cpu())
    features = torch.cat(rows)
    return (features - features.mean(0)) / (features.std(0) + 1e-6)
