"""Which views of which photos each step sees. All follows from the seed, so a run can resume anywhere."""

import math
from collections.abc import Iterator

import numpy as np

from leafwise.arrays import Floats, Ints, Pixels
from leafwise.images.augment import augment
from leafwise.images.decode import halved
from leafwise.parallel import core_count, ordered_map
from leafwise.recipes.schema import Descent, GradientStage, Recipe
from leafwise.training.photos import Photos

# Small sets need more epochs and large ones fewer: views grow as the root of the number of photos.
_VIEWS_PER_ROOT_PHOTO = 270
_LEAST_EPOCHS, _MOST_EPOCHS = 3, 40
_MOST_PATCHES = 24_000
EARLY_SHARE = 0.6


def epochs_for(stage: GradientStage, photos: int) -> float:
    suited = np.clip(_VIEWS_PER_ROOT_PHOTO / math.sqrt(photos), _LEAST_EPOCHS, _MOST_EPOCHS)
    return stage.epochs or float(stage.effort * suited)


def spread(samples: Ints, most: int) -> Ints:
    return samples[np.linspace(0, len(samples) - 1, min(most, len(samples))).astype(int)]


def patch_order(train: Ints, weights: Floats, how: Descent, by_root: int, seed: int) -> tuple[Ints, float]:
    """(the photo of each patch in each step, the epochs). Patches grow as the root of the photos."""
    suited = how.effort * min(by_root * math.sqrt(len(train)), _MOST_PATCHES)
    steps = math.ceil((how.epochs * len(train) if how.epochs else suited) / how.batch_size)
    epochs, rng = steps * how.batch_size / len(train), np.random.default_rng(seed)
    pool = train.repeat(np.rint(weights).astype(int))
    order = np.concatenate([rng.permutation(pool) for _ in range(math.ceil(epochs) + 1)])
    return order[: steps * how.batch_size].reshape(steps, -1), epochs


class Order:
    """`samples` are (steps, batch size)."""

    def __init__(self, photos: Photos, train: Ints, stage: GradientStage, seed: list[int]) -> None:
        self.seed, self.epochs = seed, epochs_for(stage, len(train))
        size = min(stage.batch_size, len(train))
        steps = max(1, round(self.epochs * len(train) / size))
        rng, ends = np.random.default_rng(seed), np.cumsum(photos.balanced_weights(train, stage.balance))
        epochs = []
        for _ in range(math.ceil(steps * size / len(train))):
            # Evenly spaced draws: a photo of weight 1.5 is shown once or twice, never five times.
            drawn = np.searchsorted(ends[:-1], np.arange(len(train)) + rng.random())
            epochs.append(rng.permutation(train[drawn]))
        self.samples = np.concatenate(epochs)[: steps * size].reshape(steps, size)


class Batches:
    def __init__(
        self, photos: Photos, order: Order, recipe: Recipe, stage: GradientStage, resizable: bool
    ) -> None:
        self._photos, self._order, self._how = photos, order, recipe.augment
        self._glances = resizable and recipe.network.glance is not None and not photos.spectrum
        height, width = photos.input_hw
        early = [max(32, round(side * stage.early_scale / 32) * 32) for side in (height, width)]
        self._early_hw = (early[0], early[1]) if resizable and stage.early_scale < 1 else (height, width)

    def starting_at(self, first: int) -> Iterator[tuple[Ints, Pixels]]:
        """(samples, views). Made a few at once, between steps, so as not to fight torch for cores."""
        ahead, steps = 2 * core_count(), len(self._order.samples)
        for start in range(first, steps, ahead):
            yield from list(ordered_map(self._batch, range(start, min(start + ahead, steps))))

    def _batch(self, step: int) -> tuple[Ints, Pixels]:
        rng, samples = np.random.default_rng([*self._order.seed, step + 1]), self._order.samples[step]
        size_hw = self._early_hw if step < EARLY_SHARE * len(self._order.samples) else self._photos.input_hw
        views = [augment(self._photos.pixels(n), self._how, rng, size_hw) for n in samples]
        if self._glances and step % 2:
            views = [halved(view) for view in views]
        return samples, np.stack(views)
