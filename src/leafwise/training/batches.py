"""Which views of which photos each step sees. All follows from the seed, so a run can resume anywhere."""

import math
from collections.abc import Iterator

import numpy as np

from leafwise.arrays import Ints, Pixels
from leafwise.images.augment import augment
from leafwise.images.decode import halved
from leafwise.parallel import core_count, ordered_map
from leafwise.recipes.schema import GradientStage, Recipe
from leafwise.training.photos import Photos

# Small sets need more epochs and large ones fewer: views grow as the root of the number of photos.
_VIEWS_PER_ROOT_PHOTO = 270
_LEAST_EPOCHS, _MOST_EPOCHS = 3, 40
_EARLY_SHARE = 0.6


class Batches:
    def __init__(
        self,
        photos: Photos,
        train: Ints,
        recipe: Recipe,
        stage: GradientStage,
        seed: list[int],
        resizable: bool,
    ) -> None:
        self._photos, self._how, self._seed = photos, recipe.augment, seed
        self._glances = resizable and recipe.network.glance is not None
        suited = np.clip(_VIEWS_PER_ROOT_PHOTO / math.sqrt(len(train)), _LEAST_EPOCHS, _MOST_EPOCHS)
        self.epochs = stage.epochs or float(stage.effort * suited)
        size = min(stage.batch_size, len(train))
        self.steps = max(1, round(self.epochs * len(train) / size))
        height, width = photos.input_hw
        early = [max(32, round(side * stage.early_scale / 32) * 32) for side in (height, width)]
        self._early_hw = (early[0], early[1]) if resizable and stage.early_scale < 1 else (height, width)

        rng, ends = np.random.default_rng(seed), np.cumsum(photos.balanced_weights(train, stage.balance))
        epochs = []
        for _ in range(math.ceil(self.steps * size / len(train))):
            # Evenly spaced draws: a photo of weight 1.5 is shown once or twice, never five times.
            drawn = np.searchsorted(ends[:-1], np.arange(len(train)) + rng.random())
            epochs.append(rng.permutation(train[drawn]))
        self._order = np.concatenate(epochs)[: self.steps * size].reshape(self.steps, size)

    def starting_at(self, first: int) -> Iterator[tuple[int, Ints, Pixels]]:
        """(step, samples, views). Made a few at once, between steps, so as not to fight torch for cores."""
        ahead = 2 * core_count()
        for start in range(first, self.steps, ahead):
            yield from list(ordered_map(self._batch, range(start, min(start + ahead, self.steps))))

    def _batch(self, step: int) -> tuple[int, Ints, Pixels]:
        rng = np.random.default_rng([*self._seed, step + 1])
        size_hw = self._early_hw if step < _EARLY_SHARE * self.steps else self._photos.input_hw
        views = [augment(self._photos.pixels(n), self._how, rng, size_hw) for n in self._order[step]]
        if self._glances and step % 2:
            views = [halved(view) for view in views]
        return step, self._order[step], np.stack(views)
