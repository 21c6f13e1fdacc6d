"""A trunk's features for the photos of a training, computed once."""

import hashlib
from dataclasses import dataclass

import numpy as np

from leafwise.arrays import Floats, Ints
from leafwise.images.augment import augment
from leafwise.images.decode import halved
from leafwise.model.graph import has_free_size
from leafwise.model.runtime import Graph
from leafwise.parallel import ordered_map
from leafwise.recipes.schema import GradientStage, HeadStage
from leafwise.training.job import Job

# Augmented views stand in for photos that a small set lacks. Dense layers can use more than a linear one.
_ENOUGH_VIEWS = {HeadStage: 2200, GradientStage: 6000}


@dataclass(frozen=True)
class FeatureTable:
    values: Floats
    """(photos, views, width); view 0 is the photo itself."""
    glances: Floats | None
    """(photos, width), at half size."""
    row_of: Ints
    maps_shape: tuple[int, ...]

    @property
    def width(self) -> int:
        return self.values.shape[2]

    @property
    def channels(self) -> int:
        return self.maps_shape[0]

    def plain(self, samples: Ints) -> Floats:
        return self.values[self.row_of[samples], 0]

    def as_met(self, samples: Ints) -> Floats:
        """(photos, looks, width): each photo at every size at which diagnosis may look at it."""
        looks = [self.plain(samples)] + ([] if self.glances is None else [self.glances[self.row_of[samples]]])
        return np.stack(looks, axis=1)

    def views(self, samples: Ints) -> Floats:
        return self.values[self.row_of[samples]]


def view_count(stage: GradientStage | HeadStage, photos: int) -> int:
    if isinstance(stage, GradientStage) and not stage.on_features:
        return 1
    return min(stage.views, max(1, _ENOUGH_VIEWS[type(stage)] // photos))


def feature_table(trunk: bytes, stage: GradientStage | HeadStage, train: Ints, job: Job) -> FeatureTable:
    """For `train` and the job's val photos."""
    photos, how, samples = job.photos, job.recipe.augment, np.union1d(train, job.split.val)
    views = view_count(stage, len(samples))
    glances = job.recipe.network.glance is not None and has_free_size(trunk) and not photos.spectrum

    def compute() -> FeatureTable:
        graph = Graph(trunk)

        def features(sample: int) -> list[Floats]:
            pixels, rng = photos.pixels(sample), np.random.default_rng([job.seed, sample])
            augmented = (augment(pixels, how, rng, photos.input_hw) for _ in range(views - 1))
            return [
                graph(view)["features"]
                for view in (pixels, *augmented, *([halved(pixels)] if glances else []))
            ]

        first = graph(photos.pixels(samples[0]))
        values = np.empty((len(samples), views + glances, len(first["features"])), np.float32)
        for row, found in enumerate(
            job.progress.track(ordered_map(features, samples), "step_features", len(samples))
        ):
            values[row] = found
        row_of = np.searchsorted(samples, np.arange(len(photos.labels)))
        return FeatureTable(
            values[:, :views], values[:, -1] if glances else None, row_of, first["maps"].shape
        )

    key = hashlib.sha256(trunk).digest(), samples.tobytes(), views, glances, how, job.seed
    return photos.memo.get(key, compute)
