"""Splits and folds that keep every group whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leafwise.arrays import Flags, Ints
from leafwise.datasets.dataset import Part
from leafwise.errors import LeafwiseError

# More held-out photos than this would narrow the interval little, and are better learnt from.
_MOST_HELD_OUT = 2000
_LEAST_VAL = 30


@dataclass(frozen=True)
class Split:
    """Sample numbers. `leaked` are the user's val or test photos that show a leaf of an earlier part."""

    train: Ints
    val: Ints
    test: Ints
    leaked: Ints
    val_given: bool

    def parts(self, count: int) -> list[str]:
        """What became of each of `count` samples."""
        became = np.full(count, "left_out", object)
        for name in ("train", "val", "test", "leaked"):
            became[getattr(self, name)] = name
        return became.tolist()


def assign_folds(labels: Ints, groups: Ints, count: int, seed: int) -> Ints:
    """Each photo's fold. Largest group first, each goes to the fold that has least of its classes."""
    rng = np.random.default_rng(seed)
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    members = np.split(np.argsort(group_of, kind="stable"), np.cumsum(sizes)[:-1])
    class_sizes = np.bincount(labels)
    filled = np.zeros((count, len(class_sizes)))
    fold_sizes = np.zeros(count)
    folds = np.empty(len(labels), np.int64)
    for group in np.lexsort((rng.random(len(sizes)), -sizes)):
        own = labels[members[group]]
        fold = np.lexsort((fold_sizes, filled[:, own].sum(axis=1)))[0]
        np.add.at(filled[fold], own, 1 / class_sizes[own])
        fold_sizes[fold] += len(own)
        folds[members[group]] = fold
    return folds


def can_hold_out(labels: Ints, groups: Ints, chosen: Flags) -> Flags:
    """`chosen`, less the groups without which a class would have nothing to learn from."""
    starved = ~np.isin(labels, labels[~chosen])
    return chosen & ~np.isin(groups, groups[starved])


def hold_out(labels: Ints, groups: Ints, share: float, seed: int) -> Flags:
    """About `share` of each class, in whole groups."""
    count = max(2, round(1 / min(share, _MOST_HELD_OUT / len(labels))))
    folds = assign_folds(labels, groups, count, seed)
    class_sizes = np.maximum(np.bincount(labels), 1)

    def misfit(chosen: Flags) -> float:
        shares = np.bincount(labels[chosen], minlength=len(class_sizes)) / class_sizes
        return float(np.abs(shares - 1 / count).sum() + (shares == 0).sum())

    return min((can_hold_out(labels, groups, folds == fold) for fold in range(count)), key=misfit)


def leaked_photos(parts: Sequence[Part | None], groups: Ints) -> Flags:
    """Val photos that share a group with train, and test photos that share one with either."""
    train, val, test = _masks(parts)
    return (val & np.isin(groups, groups[train])) | (test & np.isin(groups, groups[train | val]))


def _masks(parts: Sequence[Part | None]) -> list[Flags]:
    given = np.array([part or "train" for part in parts])
    return [given == part for part in ("train", "val", "test")]


def _without(train: Flags, left_out: Flags, labels: Ints) -> Flags:
    """A class of nothing but contradicted photos keeps them: it has to be learnt from something."""
    return train & ~can_hold_out(labels, np.arange(len(labels)), left_out | ~train)


def make_folds(
    parts: Sequence[Part | None], labels: Ints, groups: Ints, left_out: Flags, count: int, seed: int
) -> list[Split]:
    """Each fold of the user's train and val photos is `val` in turn. Test photos stay out of all of them."""
    test = _masks(parts)[2]
    leaked, pool = test & leaked_photos(parts, groups), np.flatnonzero(_without(~test, left_out, labels))
    folds = assign_folds(labels[pool], groups[pool], count, seed)
    held = [can_hold_out(labels[pool], groups[pool], folds == fold) for fold in range(count)]
    if not all(chosen.any() for chosen in held):
        raise LeafwiseError(
            f"Too few distinct leaves or groups for {count} folds. Use fewer folds, or add photos of other "
            "leaves; `leafwise check` shows the groups."
        )
    return [
        Split(pool[~h], pool[h], np.flatnonzero(test & ~leaked), np.flatnonzero(leaked), True) for h in held
    ]


def make_split(
    parts: Sequence[Part | None], labels: Ints, groups: Ints, left_out: Flags, share: float, seed: int
) -> Split:
    """Respect the user's parts; with too few clean val photos, hold out `share` of the training ones."""
    train, val, test = _masks(parts)
    leaked = leaked_photos(parts, groups)
    train = _without(train, left_out, labels)
    val &= ~leaked
    # A handful of photos cannot set thresholds, and leaks often leave no more.
    val_given = bool(val.sum() >= min(_LEAST_VAL, share * train.sum() / 2))
    if not val_given:
        val[train] = hold_out(labels[train], groups[train], share, seed)
        train &= ~val
    if not val.any():
        raise LeafwiseError(
            "No photo can be held out for testing: each class is a single group (copies of one leaf, or one "
            "value of the group column). Add photos of other leaves; `leafwise check` shows the groups."
        )
    return Split(
        np.flatnonzero(train),
        np.flatnonzero(val),
        np.flatnonzero(test & ~leaked),
        np.flatnonzero(leaked),
        val_given,
    )
