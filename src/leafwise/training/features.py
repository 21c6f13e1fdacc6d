"""A trunk's features for the photos of a training, computed once."""

from dataclasses import dataclass

import numpy as np

from leafwise.arrays import Floats, Ints
from leafwise.images.augment import augment
from leafwise.images.decode import halved
from leafwise.model.graph import has_free_size
from leafwise.model.runtime import Graph
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.recipes.schema import Recipe
from leafwise.training.photos import Photos

# Augmented views stand in for photos that a small set lacks.
_ENOUGH_VIEWS = 2200


@dataclass(frozen=True)
class FeatureTable:
    values: Floats
    """(photos, views, width); view 0 is the photo itself."""
    glances: Floats | None
    """(photos, width), at half size."""
    row_of: Ints
    channels: int

    @property
    def width(self) -> int:
        return self.values.shape[2]

    def plain(self, samples: Ints) -> Floats:
        return self.values[self.row_of[samples], 0]

    def as_met(self, samples: Ints) -> Floats:
        """(photos, looks, width): each photo at every size at which diagnosis may look at it."""
        looks = [self.plain(samples)] + ([] if self.glances is None else [self.glances[self.row_of[samples]]])
        return np.stack(looks, axis=1)

    def views(self, samples: Ints) -> Floats:
        return self.values[self.row_of[samples]]


def compute_features(
    trunk: bytes,
    photos: Photos,
    train: Ints,
    val: Ints,
    recipe: Recipe,
    seed: int,
    progress: Progress,
) -> FeatureTable:
    graph, samples = Graph(trunk), np.union1d(train, val)
    stage, how, glances = (
        recipe.head_stage,
        recipe.augment,
        recipe.network.glance is not None and has_free_size(trunk),
    )
    views = min(stage.views, max(1, _ENOUGH_VIEWS // len(train))) if stage else 1

    def features(sample: int) -> list[Floats]:
        pixels, rng = photos.pixels(sample), np.random.default_rng([seed, sample])
        augmented = (augment(pixels, how, rng, photos.input_hw) for _ in range(views - 1))
        return [graph(view)["features"] for view in (pixels, *augmented, *[halved(pixels)] * glances)]

    first = graph(photos.pixels(samples[0]))
    values = np.empty((len(samples), views + glances, len(first["features"])), np.float32)
    for row, found in enumerate(
        progress.track(ordered_map(features, samples), "step_features", len(samples))
    ):
        values[row] = found
    row_of = np.searchsorted(samples, np.arange(len(photos.labels)))
    return FeatureTable(values[:, :views], values[:, -1] if glances else None, row_of, len(first["maps"]))
