"""Boxing the lesions on each leaf."""

import math
from dataclasses import fields

import cv2
import numpy as np
from PIL import Image

from leafwise.model.card import Detecting
from leafwise.model.finder import Finder, NoLeafError, view_of
from leafwise.model.runtime import Graph
from leafwise.model.segmenter import Segmenter
from leafwise.severity.boxes import BoxedLeaf, Boxes, box_areas, overlaps, shared_areas
from leafwise.severity.layout import Box, reading_order
from leafwise.severity.leaf_map import LeafMap

STRIDE = 32
_MOST_OVERLAP = 0.4
_MOST_CANDIDATES, _MOST_BOXES = 5000, 600
_WHOLE, _NO_CHANCE = np.ones((1, 1), bool), np.zeros((1, 1), np.float32)


class Detector(Finder):
    """`outliner` finds the leaves, where `how.leaves` is `outlines`."""

    def __init__(self, graph: Graph, how: Detecting, outliner: Segmenter | None) -> None:
        self.graph, self.how, self.outliner = graph, how, outliner

    def try_out(self) -> None:
        found = self.graph(np.zeros((2 * STRIDE, 2 * STRIDE, 3), np.uint8))
        labels = len(self.how.labels) + (self.how.leaves == "boxes")
        np.vstack([found["boxes"], found["scores"]]).reshape(4 + labels, found["scores"].shape[1])
        if self.outliner:
            self.outliner.try_out()

    def leaves(self, picture: Image.Image) -> list[LeafMap]:
        if self.outliner:
            return [
                self._boxed(leaf, _on(leaf, self._look(picture, leaf.window, leaf.box)))
                for leaf in self.outliner.outlines(picture)
            ]
        whole = (0, 0, *picture.size)
        seen = self._look(picture, whole, whole)
        if self.how.leaves == "photo":
            return [self._boxed(LeafMap(whole, _WHOLE, _NO_CHANCE), seen)]
        of_leaves = self._best(Boxes(seen.xyxy, seen.scores[:, -1:]))
        windows = [tuple(box) for box in np.rint(of_leaves.xyxy).astype(int).tolist()]
        if not windows:
            raise NoLeafError("advice_no_leaf")
        # Where leaves overlap, a lesion goes to the smallest of those that hold most of it.
        held = shared_areas(seen.xyxy, of_leaves.xyxy) / box_areas(seen.xyxy)[:, None]
        owners = (held.round(1) + 0.01 / box_areas(of_leaves.xyxy)).argmax(axis=1)
        leaves = [LeafMap(window, _WHOLE, _NO_CHANCE) for window in windows]
        lesions = Boxes(seen.xyxy, seen.scores[:, :-1])
        return [
            self._boxed(leaves[n], _on(leaves[n], lesions.where(owners == n))) for n in reading_order(windows)
        ]

    def _look(self, picture: Image.Image, window: Box, subject: Box) -> Boxes:
        """The candidates in `window`, at the scale at which `subject` has the size that training saw."""
        side = math.sqrt((subject[2] - subject[0]) * (subject[3] - subject[1]))
        view = view_of(picture, window, self.how.size / side, STRIDE)
        found, (corner, far) = self.graph(view), np.reshape(window, (2, 2))
        scores = found["scores"].max(axis=0)
        likely = np.flatnonzero(scores >= self.how.least_score)
        likely = likely[np.argsort(-scores[likely], kind="stable")[:_MOST_CANDIDATES]]
        points = found["boxes"][:, likely].T.reshape(-1, 2, 2) * (far - corner) / view.shape[1::-1] + corner
        points = points.clip(corner, far)
        boxes = Boxes(points.reshape(-1, 4), found["scores"][:, likely].T)
        return boxes.where((points[:, 1] - points[:, 0] >= 1).all(axis=1))

    def _best(self, boxes: Boxes) -> Boxes:
        best = self._unsuppressed(boxes)
        # The boxes that one suppresses are further guesses at its corners. They may draw two together.
        weights = (overlaps(best.xyxy, boxes.xyxy) > _MOST_OVERLAP) * boxes.scores.max(axis=1) ** 2
        return self._unsuppressed(
            Boxes(weights @ boxes.xyxy / weights.sum(axis=1, keepdims=True), best.scores)
        )

    def _unsuppressed(self, boxes: Boxes) -> Boxes:
        """Non-maximum suppression, across labels: a lesion has one disease."""
        xywh, scores = (
            np.hstack([boxes.xyxy[:, :2], boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]]),
            boxes.scores.max(axis=1),
        )
        kept = cv2.dnn.NMSBoxes(xywh.tolist(), scores.tolist(), self.how.least_score, _MOST_OVERLAP)
        return boxes.where(np.array(kept, int)[:_MOST_BOXES])

    def _boxed(self, leaf: LeafMap, candidates: Boxes) -> BoxedLeaf:
        outline = {field.name: getattr(leaf, field.name) for field in fields(leaf)}
        return BoxedLeaf(
            **outline, boxes=self._best(candidates), names=self.how.labels, fills=np.array(self.how.fills)
        )


def _on(leaf: LeafMap, boxes: Boxes) -> Boxes:
    """Those of which a fifth or more lies on the leaf: its window may show parts of its neighbours."""
    (corner, far), size_wh = np.reshape(leaf.window, (2, 2)), leaf.leaf.shape[::-1]
    points = (boxes.xyxy.reshape(-1, 2, 2) - corner) * size_wh / (far - corner)
    low, high = np.floor(points[:, 0]).clip(0, size_wh), np.ceil(points[:, 1]).clip(0, size_wh)
    (left, top), (right, bottom) = low.astype(int).T, high.astype(int).T
    sums = np.asarray(cv2.integral(leaf.leaf.view(np.uint8)))
    covered = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return boxes.where(covered > box_areas(np.hstack([low, high])) / 5)
