"""How well found boxes match drawn ones, by the COCO evaluator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from leafwise.arrays import Floats


class Named(NamedTuple):
    """One photo's boxes."""

    xyxy: Floats
    labels: Sequence[str]
    scores: Sequence[float] = ()


def map50(drawn: Sequence[Named], found: Sequence[Named]) -> float | None:
    """Mean average precision at an IoU of 0.5, of each photo's 100 best boxes. None where none is drawn."""
    from faster_coco_eval import COCO, COCOeval_faster

    names = sorted({label for photo in drawn for label in photo.labels})

    def entries(photos: Sequence[Named]) -> list[dict[str, Any]]:
        boxes = (
            {"image_id": image, "category_id": names.index(label), "bbox": [x, y, right - x, bottom - y]}
            | {
                "area": (right - x) * (bottom - y),
                "score": float(photo.scores[n]) if len(photo.scores) else 1,
            }
            for image, photo in enumerate(photos)
            for n, ((x, y, right, bottom), label) in enumerate(
                zip(photo.xyxy.tolist(), photo.labels, strict=True)
            )
            if label in names
        )
        return [box | {"id": number, "iscrowd": 0} for number, box in enumerate(boxes, 1)]

    if not names:
        return None
    if not (answers := entries(found)):
        return 0.0
    images, categories = ([{"id": n} for n in range(len(items))] for items in (drawn, names))
    truth = COCO({"images": images, "categories": categories, "annotations": entries(drawn)})
    evaluator = COCOeval_faster(truth, truth.loadRes(answers), "bbox", print_function=lambda *_: None)
    evaluator.params.iouThrs = np.array([0.5])
    evaluator.evaluate()
    evaluator.accumulate()
    return float(evaluator.eval["precision"][0, :, :, 0, -1].mean())
