"""Which photos show the same leaf: fingerprints propose pairs, and landmarks decide the doubtful ones.

A pair's *ratio* is its distance over the usual distance between neighbours around it, so that one set
of limits serves for varied field photos and for near-identical leaves on paper.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from leafwise.arrays import Flags, Floats, Ints, Pixels, unit_rows
from leafwise.datasets.groups import Groups
from leafwise.images.landmarks import Landmarks
from leafwise.names import name_key
from leafwise.parallel import ordered_map
from leafwise.progress import SILENT, Progress

_NEIGHBOURS = 12
_CERTAIN_RATIO, _DOUBTFUL_RATIO, _BURST_RATIO = 0.2, 0.55, 0.65
# Among dozens of copies the neighbours are copies too, and the ratio says nothing; the distance still does.
_CERTAIN_DISTANCE, _CLOSE_DISTANCE, _DOUBTFUL_DISTANCE = 0.025, 0.06, 0.17
_MOST_FAILURES = 2
_BURST = 4
_BLOCK_CELLS = 2**23


def group_leaves(
    fingerprints: Floats, paths: Sequence[Path], grey: Callable[[int], Pixels], progress: Progress = SILENT
) -> Ints:
    """A number for each photo, shared by photos of one leaf."""
    count = len(fingerprints)
    groups = Groups(count)
    if count < 2:
        return groups.numbers()
    others, distances = _nearest(fingerprints, fingerprints, progress, skip_self=True)
    reach = distances[:, -1]
    ratios = distances / np.sqrt(reach[:, None] * reach[others] + 1e-12)
    photos = np.broadcast_to(np.arange(count)[:, None], others.shape)
    certain = ((ratios < _CERTAIN_RATIO) & (distances < _CLOSE_DISTANCE)) | (distances < _CERTAIN_DISTANCE)
    certain |= _in_one_burst(paths, photos, others, ratios < _BURST_RATIO)
    for one, other in zip(photos[certain], others[certain], strict=True):
        groups.join(one, other)

    doubtful = ((ratios < _DOUBTFUL_RATIO) | (distances < _DOUBTFUL_DISTANCE)) & ~certain
    candidates = {n: others[n, doubtful[n]].tolist() for n in np.flatnonzero(doubtful.any(axis=1)).tolist()}
    _join_by_landmarks(groups, candidates, grey, progress)
    return groups.numbers()


def _join_by_landmarks(
    groups: Groups, candidates: dict[int, list[int]], grey: Callable[[int], Pixels], progress: Progress
) -> None:
    """In rounds, each photo tries its nearest candidate outside its group, until it has failed enough."""
    landmarks = lru_cache(1024)(lambda photo: Landmarks(grey(photo)))
    failed: defaultdict[int, set[int]] = defaultdict(set)
    while True:
        numbers, proposed = groups.numbers(), set()
        for photo, nearest in candidates.items():
            outside = [n for n in nearest if numbers[n] != numbers[photo] and n not in failed[photo]]
            if outside and len(failed[photo]) < _MOST_FAILURES:
                proposed.add((min(photo, outside[0]), max(photo, outside[0])))
        if not proposed:
            return
        pairs = sorted(proposed)
        verdicts = ordered_map(lambda pair: landmarks(pair[0]).match(landmarks(pair[1])), pairs)
        for (one, other), same in zip(
            pairs, progress.track(verdicts, "step_matching", len(pairs)), strict=True
        ):
            if same:
                groups.join(one, other)
            else:
                failed[one].add(other)
                failed[other].add(one)


def originals(fingerprints: Floats, known: Floats) -> Ints:
    """The known photo of which each is a copy, or -1. Without their pixels, only close pairs can count."""
    if len(known) < 2:
        return np.full(len(fingerprints), -1)
    places, distances = _nearest(fingerprints, known, SILENT, skip_self=False)
    close = (distances[:, 0] < _CERTAIN_RATIO * distances[:, -1]) | (distances[:, 0] < _CERTAIN_DISTANCE)
    return np.where(close, places[:, 0], -1)


def twins(fingerprints: Floats, paths: Sequence[Path], known: Floats, known_paths: Sequence[Path]) -> Ints:
    """`originals`, and also photos of the same name that are framed anew.

    Names alone prove nothing, since `1.jpg` may be another leaf in another folder. They count only where
    most namesakes are also each other's nearest.
    """
    found, places = originals(fingerprints, known), defaultdict(list)
    for place, path in enumerate(known_paths):
        places[name_key(path.stem)].append(place)
    if len(known) < 2:
        return found
    nearest = _nearest(fingerprints, known, SILENT, skip_self=False)[0][:, 0]
    namesakes = [places[name_key(path.stem)] for path in paths]
    agree = np.array([best in own for best, own in zip(nearest.tolist(), namesakes, strict=True)])
    if agree.sum() <= sum(map(bool, namesakes)) / 2:
        return found
    only = np.array([own[0] if len(own) == 1 else -1 for own in namesakes])
    return np.where(found >= 0, found, np.where(agree, nearest, only))


def _nearest(photos: Floats, known: Floats, progress: Progress, skip_self: bool) -> tuple[Ints, Floats]:
    """Each photo's nearest known ones and their cosine distances, in order. Works a block at a time."""
    # What all the photos share says nothing; but the mean of a handful is mostly the handful.
    centre = known.sum(axis=0) / (len(known) + 20)
    photos, known = (unit_rows(rows - centre) for rows in (photos, known))
    keep = int(np.clip(len(known) // 6, 1, _NEIGHBOURS))
    step, places, distances = max(1, _BLOCK_CELLS // len(known)), [], []
    firsts = range(0, len(photos), step)
    for first in progress.track(firsts, "step_matching", len(firsts)):
        block = 1 - photos[first : first + step] @ known.T
        if skip_self:
            np.fill_diagonal(block[:, first:], np.inf)
        nearest = np.argpartition(block, keep - 1, axis=1)[:, :keep]
        nearest = np.take_along_axis(nearest, np.take_along_axis(block, nearest, 1).argsort(axis=1), 1)
        places.append(nearest)
        distances.append(np.take_along_axis(block, nearest, 1).clip(0))
    return np.concatenate(places), np.concatenate(distances)


def _in_one_burst(paths: Sequence[Path], photos: Ints, others: Ints, alike: Flags) -> Flags:
    """Alike photos with neighbouring camera numbers, in a set where that is far commoner than chance.

    A leaf that is turned and lit anew loses its landmarks, but is usually photographed straight after.
    """
    endings = [re.search(r"(\D{0,6})([0-9]{1,9})\D*$", path.stem) for path in paths]
    names = [
        f"{path.parent}/{ending[1] if ending else path.name}"
        for path, ending in zip(paths, endings, strict=True)
    ]
    series = np.unique(names, return_inverse=True)[1]
    places = series * 10**10 + np.array([int(ending[2]) if ending else 0 for ending in endings])
    gaps = np.abs(places[photos] - places[others])
    burst = alike & (gaps > 0) & (gaps <= _BURST)

    ordered = np.sort(places)
    near = np.searchsorted(ordered, places + _BURST, "right") - np.searchsorted(ordered, places - _BURST)
    by_chance = (near / np.bincount(series)[series])[photos[alike & (gaps > 0) & (gaps < 10**9)]].sum()
    return burst & (burst.sum() > 20 + 4 * by_chance)
