import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from leafwise.datasets.splits import assign_folds, hold_out, make_split

photos = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 25)), min_size=2, max_size=120).map(np.array)
seeds = st.integers(0, 99)


@given(photos, st.integers(2, 10), seeds)
def test_folds_keep_groups_whole_and_repeat(photos, count, seed):
    labels, groups = photos.T
    folds = assign_folds(labels, groups, count, seed)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert np.array_equal(folds, assign_folds(labels, groups, count, seed))


@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.integers(2, 10), seeds)
def test_single_photos_spread_evenly(sizes, count, seed):
    labels = np.repeat(range(len(sizes)), sizes)
    folds = assign_folds(labels, np.arange(len(labels)), count, seed)
    assert all(
        np.ptp(np.bincount(folds[labels == label], minlength=count)) <= 1 for label in range(len(sizes))
    )


@given(photos, seeds)
def test_holding_out_splits_no_group_and_starves_no_class(photos, seed):
    labels, groups = photos.T
    held = hold_out(labels, groups, 0.2, seed)
    assert not set(groups[held]) & set(groups[~held])
    assert set(labels[~held]) == set(labels)


def test_a_given_split_is_respected_less_its_leaks():
    parts = ["train"] * 4 + ["val"] * 2 + ["test"] * 3
    labels, groups = np.array([0, 0, 1, 1, 0, 1, 0, 1, 1]), np.array([0, 1, 2, 3, 0, 4, 5, 4, 2])
    split = make_split(parts, labels, groups, np.zeros(9, bool), 0.2, 0)
    assert [part.tolist() for part in (split.train, split.val, split.test, split.leaked)] == [
        [0, 1, 2, 3],
        [5],
        [6],
        [4, 7, 8],
    ]


def test_a_val_part_that_leaks_away_is_topped_up():
    groups = np.r_[np.arange(200), np.arange(39), 200]
    split = make_split(["train"] * 200 + ["val"] * 40, groups % 2, groups, np.zeros(240, bool), 0.2, 0)
    assert (len(split.val), len(split.leaked), split.val_given) == (41, 39, False)
