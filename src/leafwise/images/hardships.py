"""Fixed ways of making a photo worse, to see what a model stands."""

from collections.abc import Callable

import numpy as np

from leafwise.arrays import Pixels
from leafwise.images.augment import blur, noise
from leafwise.images.background import swap_background

# Each takes the model's input; None means that it does not apply to this photo.
HARDSHIPS: dict[str, Callable[[Pixels, np.random.Generator], Pixels | None]] = {
    "clean": lambda pixels, _: pixels,
    "blur": lambda pixels, _: blur(pixels, 1.5),
    "noise": lambda pixels, rng: noise(pixels, 15, rng),
    "dim": lambda pixels, _: (pixels * np.float32(0.4)).astype(np.uint8),
    "background": swap_background,
}
