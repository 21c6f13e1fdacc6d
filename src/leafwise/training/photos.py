"""The photos of one training, decoded and labelled."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from leafwise.arrays import Floats, Ints, Pixels
from leafwise.images.decode import read_sides
from leafwise.images.store import PixelStore

_STRIDE = 32
_LONGEST_ASPECT = 3.0


@dataclass(frozen=True)
class Photos:
    store: PixelStore
    rows: Ints
    """Each sample's place in the store."""
    labels: Ints
    grades: Ints
    groups: Ints
    weights: Floats
    """How often each is shown, against the others."""

    @property
    def input_hw(self) -> tuple[int, int]:
        return self.store.shape[0], self.store.shape[1]

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def pixels(self, sample: int) -> Pixels:
        return self.store[self.rows[sample]]

    def balanced_weights(self, samples: Ints, balance: float) -> Floats:
        """`weights` with rare classes raised; their mean is 1."""
        labels, weights = self.labels[samples], self.weights[samples]
        weights = weights * np.bincount(labels, weights)[labels] ** -balance
        return weights / weights.mean()


def input_shape(paths: list[Path], size: int) -> tuple[int, int]:
    """About `size` squared pixels, as long and narrow as the photos: squashing a leaf hides its spots."""
    sides = filter(None, map(read_sides, paths[:: max(1, len(paths) // 100)]))
    aspect = min(float(np.median([long / short for long, short in sides] or [1])), _LONGEST_ASPECT)
    if aspect < 1.2:
        return size, size
    height, width = (max(1, round(size * aspect**power / _STRIDE)) * _STRIDE for power in (-0.5, 0.5))
    return height, width
