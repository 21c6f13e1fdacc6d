"""Sets of photos that must stay on one side of a split."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from leafwise.arrays import Ints
from leafwise.datasets.cutouts import origin
from leafwise.datasets.dataset import Dataset
from leafwise.names import name_key


class Groups:
    def __init__(self, count: int) -> None:
        self._sets = DisjointSet(range(count))

    def join(self, one: int, other: int) -> None:
        self._sets.merge(int(one), int(other))

    def numbers(self) -> Ints:
        return np.unique([self._sets[member] for member in self._sets], return_inverse=True)[1]


def with_user_groups(leaves: Ints, dataset: Dataset) -> Ints:
    """Join leaves that share a value of the user's group column, or that were cut from one source."""
    groups, first_leaf = Groups(len(leaves)), dict[tuple[bool, str], int]()
    for leaf, sample in zip(leaves.tolist(), dataset.samples, strict=True):
        if sample.group:
            groups.join(first_leaf.setdefault((False, name_key(sample.group)), leaf), leaf)
        if came := origin(sample.path):
            groups.join(first_leaf.setdefault((True, came[0]), leaf), leaf)
    return groups.numbers()[leaves]


def members_of(numbers: Ints) -> list[Ints]:
    """The places of each number that occurs more than once."""
    order = np.argsort(numbers, kind="stable")
    starts = np.flatnonzero(numbers[order][1:] != numbers[order][:-1]) + 1
    return sorted((members for members in np.split(order, starts) if len(members) > 1), key=lambda m: m[0])
