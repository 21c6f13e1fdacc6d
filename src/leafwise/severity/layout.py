"""The order in which the leaves of one photo are numbered."""

from collections.abc import Sequence

import numpy as np

Box = tuple[int, int, int, int]
"""xyxy: left, top, right, bottom. The last two are just outside."""


def reading_order(boxes: Sequence[Box]) -> list[int]:
    """Rows from the top, each from the left. A row grows by its nearest neighbour, so it may slope."""
    corners = np.array(boxes, float).reshape(-1, 2, 2)
    low, high = corners[:, 0], corners[:, 1]
    centres, sizes = (low + high) / 2, high - low
    shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    stacked, level = np.moveaxis(shared > np.minimum(sizes[:, None], sizes) / 2, 2, 0)
    apart = np.linalg.norm(centres[:, None] - centres, axis=2)
    left, order = np.ones(len(boxes), bool), []
    while left.any():
        row = [int(np.where(left, centres[:, 1], np.inf).argmin())]
        left[row] = False
        while (beside := level[row] & left & ~stacked[row].any(axis=0)).any():
            row.append(int(np.where(beside, apart[row], np.inf).min(axis=0).argmin()))
            left[row] = False
        order += sorted(row, key=lambda leaf: centres[leaf, 0])
    return order
