"""What turns a trunk's features into calibrated answers: here as arrays, and in `graph` as ONNX."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from leafwise.arrays import Floats, unit_rows

# Keeps a photo at a class's very centre from being infinitely sure.
LEAST_UNFAMILIARITY = 0.05


@dataclass(frozen=True)
class Linear:
    weights: Floats
    """(inputs, outputs)"""
    bias: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return inputs @ self.weights + self.bias


@dataclass(frozen=True)
class Dense:
    """Layers with ReLU between them. The first may read only the leading features."""

    layers: tuple[Linear, ...]

    def __call__(self, features: Floats) -> Floats:
        values = self.layers[0](features[:, : self.inputs])
        for layer in self.layers[1:]:
            values = layer(np.maximum(values, 0))
        return values

    @property
    def inputs(self) -> int:
        return len(self.layers[0].weights)

    @property
    def parameters(self) -> int:
        return sum(layer.weights.size + layer.bias.size for layer in self.layers)


@dataclass(frozen=True)
class Distance:
    """Squared Mahalanobis distance from a unit vector to each class, up to a constant factor.

    The shared covariance is low-rank plus a multiple of the identity, which leaves two small products.
    """

    directions: Floats
    to_classes: Linear

    def __call__(self, unit: Floats) -> Floats:
        return self.to_classes(unit) - np.square(unit @ self.directions).sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Familiarity:
    """Reads only the last level's features: the finer ones mostly tell one camera from another."""

    centre: Floats
    scale: Floats
    distances: tuple[Distance, ...]

    def __call__(self, features: Floats) -> Floats:
        """(photos, distances, classes)"""
        unit = unit_rows((features[:, : len(self.centre)] - self.centre) * self.scale)
        return np.stack([distance(unit) for distance in self.distances], axis=1)


@dataclass(frozen=True)
class Calibration:
    limits: Floats
    """One for each distance."""
    sharpness: float
    """The inverse temperature, at the limit of the familiar."""
    slope: float
    """How fast the temperature rises with unfamiliarity: strange photos earn less confidence."""
    min_confidence: float

    def __call__(self, logits: Floats, distances: Floats) -> dict[str, Floats]:
        unfamiliarity = (distances / self.limits[:, None]).max(axis=1)
        nearest = np.maximum(unfamiliarity.min(axis=1, keepdims=True), LEAST_UNFAMILIARITY)
        probabilities = softmax(logits * self.sharpness * nearest**-self.slope, axis=1)
        return {"probabilities": probabilities, "unfamiliarity": unfamiliarity}


@dataclass(frozen=True)
class Head:
    classes: Dense
    familiarity: Familiarity
    grades: Linear | None
