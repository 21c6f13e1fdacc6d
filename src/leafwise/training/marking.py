"""Marking a segmenter's or a detector's work against tracings."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image

from leafwise.arrays import Ints, Pixels
from leafwise.datasets.survey import Survey
from leafwise.datasets.traced import Traced
from leafwise.metrics.agreement import Compared, MeasuringScores, score_measuring
from leafwise.metrics.detection import Named, map50
from leafwise.model.detector import Detector
from leafwise.model.finder import Finder
from leafwise.model.seen import Seen
from leafwise.names import ANY_LESION, name_key
from leafwise.severity.leaf_map import IGNORE, LESION, painted, percent_diseased
from leafwise.training.boxed import labelled_boxes
from leafwise.training.tracings import traced_percent

# Average precision follows the boxes down to the least likely.
_ANY_SCORE = 0.005


def fresh_photos(survey: Survey, seen: Seen, tested: Ints) -> tuple[Ints, bool]:
    """(those whose leaves were not `seen`, or all if there are none; whether there were none)"""
    fresh = tested[~seen.among(survey, survey.leaves)[tested]]
    return (fresh, False) if len(fresh) else (tested, True)


def compared(
    finder: Finder, traced: Traced, path: Path, picture: Image.Image, roles: Pixels, sample: int, group: int
) -> Compared:
    """A photo in which no leaf was found has all its lesions missed."""
    leaves, boxes = finder.leaves_or_none(picture), None
    found = (painted(leaves, picture.size) == LESION) & (roles != IGNORE)
    overlap, union = (
        int(np.count_nonzero(join(found, roles == LESION))) for join in (np.minimum, np.maximum)
    )
    if isinstance(finder, Detector):
        eager = Detector(finder.graph, replace(finder.how, least_score=_ANY_SCORE), finder.outliner)
        spots = [spot for leaf in eager.leaves_or_none(picture) for spot in leaf.spots]
        spots = sorted(spots, key=lambda spot: -spot.score)[:100]
        xyxy = np.reshape([spot.box for spot in spots], (-1, 4))
        boxes = labelled_boxes(traced, path), Named(xyxy, [s.label for s in spots], [s.score for s in spots])
    measured = percent_diseased(leaves) if leaves else None
    return Compared(sample, group, traced_percent(roles), measured, overlap, union, boxes)


def marked(
    photos: list[Compared], finder: Finder, traced: Traced, method: str, leaked: int
) -> MeasuringScores:
    scores = score_measuring(photos, method, leaked, traced.from_boxes)
    if not isinstance(finder, Detector):
        return scores
    pairs = [photo.boxes for photo in photos if photo.boxes]
    known = set(map(name_key, finder.how.labels))
    by_label = all(name_key(label) in known for drawn, _ in pairs for label in drawn.labels)

    def keyed(boxes: Named) -> Named:
        return boxes._replace(labels=[name_key(label) if by_label else ANY_LESION for label in boxes.labels])

    drawn, found = ([keyed(boxes) for boxes in side] for side in zip(*pairs, strict=True))
    return replace(scores, map50=map50(drawn, found), map_by_label=by_label)
