"""Training a classifier again on the photos that it finds hard."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from leafwise.arrays import Floats, Ints
from leafwise.model.head import Dense
from leafwise.recipes.schema import HardSamples
from leafwise.training.trained import Rounds


def hard_rounds(
    first: Dense, how: HardSamples, train: Ints, features: Floats, retrain: Callable[[Ints], Dense | None]
) -> Rounds:
    """`features` are those of `train`. `retrain` gives None for photos that it cannot learn from."""
    rounds = Rounds([first], [])
    for _ in range(how.rounds):
        second, best = np.sort(softmax(rounds.classes[-1](features), axis=1), axis=1)[:, -2:].T
        hard = train[best - second < how.margin]
        rounds.hard_photos.append(len(hard))
        rounds.classes.append((retrain(hard) if len(hard) else None) or rounds.classes[-1])
    return rounds


def round_to_keep(logits: Floats, labels: Ints) -> int:
    """The last of the best, by balanced accuracy. `logits` are (photos, rounds, classes)."""
    right = logits.argmax(axis=2) == labels[:, None]
    merit = (1 / np.bincount(labels)[labels] @ right).round(9)
    return int(np.flatnonzero(merit == merit.max())[-1])
