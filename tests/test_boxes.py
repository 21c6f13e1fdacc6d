"""Box geometry, fusion and mAP: all without torch."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from leafwise.datasets.traced import read_traced
from leafwise.images.decode import Frame
from leafwise.metrics.detection import Named, map50
from leafwise.model.card import Detecting, Fusion, Grading
from leafwise.model.detector import Detector
from leafwise.model.grading import Sighting, Voting, by_source
from leafwise.model.verdict import judge
from leafwise.recipes.schema import Boxing
from leafwise.severity.boxes import box_areas, union_area
from leafwise.severity.fusion import detector_table, extreme_thresholds, grade_confidence
from leafwise.training.boxed import labelled_boxes
from leafwise.training.mosaic import random_patch

corner = st.tuples(st.integers(0, 40), st.integers(0, 30))
box = st.tuples(corner, corner).map(lambda ends: np.sort(ends, axis=0).ravel())
boxes = st.lists(box, max_size=12).map(lambda rows: np.reshape(rows, (-1, 4)).astype(float))


def raster(xyxy, size_wh=(40, 30)):
    canvas = np.zeros(size_wh[::-1], np.uint8)
    for left, top, right, bottom in xyxy.astype(int):
        canvas[top:bottom, left:right] = 1
    return canvas


@given(boxes, st.floats(0.1, 10), st.floats(-50, 50))
def test_the_union_is_the_count_of_covered_pixels(xyxy, scale, shift):
    area = union_area(xyxy)
    assert area == raster(xyxy).sum() == union_area(np.vstack([xyxy[::-1], xyxy]))
    assert box_areas(xyxy).max(initial=0) <= area <= box_areas(xyxy).sum()
    assert union_area(xyxy * scale + shift) == pytest.approx(area * scale**2, abs=1e-6)


def test_three_boxes_that_meet_are_counted_once():
    # Taking away each pair's overlap would give 300 - 80 - 60 - 80.
    assert union_area(np.array([[0, 0, 10, 10], [2, 0, 12, 10], [4, 0, 14, 10.0]])) == 140


@given(boxes, st.integers(1, 8))
def test_boxes_turn_as_pixels_do(xyxy, orientation):
    frame = Frame((40, 30), orientation)
    assert (raster(frame.turned_boxes(xyxy), frame.upright_wh) == frame.turned(raster(xyxy))).all()


@given(st.integers(0, 1000))
def test_boxes_follow_their_lesions_into_a_mosaic(seed):
    pixels = np.zeros((70, 110, 3), np.uint8)
    pixels[20:44, 60:96, 0] = 255
    how = Boxing(patch=96, colour=0, degrade=0)
    photos = [(pixels, np.array([[60, 20, 96, 44, 1.0]]))] * 4
    patch, found = random_patch(photos, how, np.random.default_rng(seed))
    for left, top, right, bottom, label in np.rint(found).astype(int):
        assert label == 1 and (patch[top + 1 : bottom - 1, left + 1 : right - 1, 0] > 200).all()


def test_a_threshold_lies_between_the_three_leaves_on_each_side():
    shares = np.array([1, 2, 3, 4, 5, 6, 8, 9, 10, 50, 7]) / 100
    grades, labels = np.array([0] * 5 + [1] * 5 + [0]), np.array([0] * 10 + [1])
    own, pooled = (3 + 4 + 5 + 6 + 8 + 9) / 600, (4 + 5 + 7 + 6 + 8 + 9) / 600
    assert extreme_thresholds(shares, grades, labels, 2, 2).ravel() == pytest.approx([own, pooled])


@given(st.floats(0, 2), st.lists(st.floats(0, 1), min_size=1, max_size=5), st.floats(0.01, 3))
def test_confidences_in_the_grades_are_chances(share, edges, softness):
    row = grade_confidence(np.array([share]), np.sort(edges)[None], softness)[0]
    assert row.min() >= 0 and row.sum() == pytest.approx(1)


CLASSES = ["blight", "healthy", "rust"]
ALLOWED = np.array([[True, True], [False, False], [True, True]])
GRADING = Grading("fusion", {}, ((50,),) * 3, Fusion(0.4, 0.25, ((0.1,), (1,), (0.2,))))
OUTPUTS = {
    "probabilities": np.array([0.3, 0.1, 0.6]),
    "grade_probabilities": np.array([0.7, 0.3]),
    "unfamiliarity": np.zeros(3),
}


def answers(sighting, labels=("Blight", "rust")):
    sources = by_source(OUTPUTS, sighting, GRADING, ALLOWED, Voting(labels, CLASSES))
    verdicts = {name: judge(outputs, 0, ALLOWED) for name, outputs in sources.items()}
    return sources, {name: (CLASSES[verdict.best], verdict.grade) for name, verdict in verdicts.items()}


def test_fusion_worked_by_hand():
    # Blight's boxes cover 0.1 + 0.025 ln 3 of the leaf, so F = 3/4. Rust has a score but no box.
    share = 0.1 + 0.025 * math.log(3)
    table = detector_table(
        np.array([0.8, 0, 0.2]), np.array([share, 0, 0]), np.array(GRADING.fusion.thresholds), 0.25, ALLOWED
    )
    assert table == pytest.approx(np.array([[0.2, 0.6], [0, 0], [0.1, 0.1]]))

    # 0.4 x classifier + 0.6 x detector: blight 0.204 and 0.396; healthy 0.04; rust 0.228 and 0.132.
    sources, said = answers(Sighting(10, [0.8, 0.2], [share, 0]))
    assert sources["fusion"]["grade_probabilities"] == pytest.approx([0.204, 0.396])
    assert sources["fusion"]["probabilities"] == pytest.approx(np.array([0.396, 0.04, 0.228]) / 0.664)
    assert said == {
        "classifier": ("rust", 0),
        "area": ("rust", 0),
        "detector": ("blight", 1),
        "fusion": ("blight", 1),
    }


def test_no_box_speaks_for_healthy_and_no_leaf_for_nothing():
    assert answers(Sighting(0, [0, 0], [0, 0]))[1]["fusion"] == ("healthy", -1)
    assert set(answers(None)[1].values()) == {("rust", 0)}


def test_a_lesion_of_no_named_disease_leaves_that_to_the_classifier():
    sources, said = answers(Sighting(30, [0.9], [0.4]), ["lesion"])
    assert said["fusion"] == ("rust", 1) and sources["fusion"]["probabilities"] is OUTPUTS["probabilities"]


def test_average_precision_by_hand():
    a, b, far = [0, 0, 10, 10], [20, 20, 30, 30], [50, 50, 60, 60]
    drawn = [Named(np.array([a, b]), ["x", "x"]), Named(np.empty((0, 4)), [])]
    found = [Named(np.array([a, b]), ["x", "x"], [0.9, 0.5]), Named(np.array([far]), ["x"], [0.7])]
    # Precision is 1 up to half of the lesions, and 2/3 beyond, at 101 points.
    assert map50(drawn, found) == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert map50(drawn, [found[0]._replace(labels=["y", "y"]), drawn[1]]) == 0
    assert map50(drawn[1:], found[1:]) is None


def test_masks_yield_boxes_labelled_by_colour_or_by_their_leafs_folder(tmp_path):
    mask = np.zeros((60, 80, 3), np.uint8)
    mask[5:55, 5:75], mask[10:20, 10:25], mask[10:30, 25:40] = (0, 176, 0), (255, 0, 0), (0, 0, 255)
    for name in ("Rust", "blight"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (160, 120)).save(tmp_path / name / "1.jpg")
        Image.fromarray(mask).save(tmp_path / name / "1_mask.png")
    found = labelled_boxes(read_traced(tmp_path, {"0,0,255": "lesion:Leaf miner"}), tmp_path / "Rust/1.jpg")
    assert dict(zip(found.labels, found.xyxy.tolist(), strict=True)) == {
        "Rust": [20, 20, 50, 40],
        "Leaf miner": [50, 20, 80, 60],
    }


def test_a_lesion_belongs_to_the_boxed_leaf_that_holds_it():
    boxes = np.array([[0, 0, 400, 512], [420, 200, 500, 300], [340, 240, 380, 280]], np.float32)
    found = {"boxes": boxes.T, "scores": np.array([[0, 0, 0.9], [0.9, 0.9, 0]])}
    detector = Detector(lambda _: found, Detecting(("rust",), 512, "boxes", 0.25, (0.5,)), None)
    large, small = detector.leaves(Image.new("RGB", (512, 512)))
    assert (large.lesion_area, large.area, small.spots) == (800, 400 * 512, [])
