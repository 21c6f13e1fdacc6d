"""The parts of the published recipes that need no torch."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from skimage.feature import hog

import leafwise
from leafwise.images.trim import trimmed
from leafwise.model.graph import classifier_graph
from leafwise.model.head import Calibration, Dense, Head, Linear
from leafwise.model.hog import hog_trunk
from leafwise.model.runtime import Graph
from leafwise.recipes.schema import HardSamples
from leafwise.training.hard import hard_rounds, round_to_keep
from leafwise.training.heads import fit_familiarity


def test_hog_agrees_with_scikit_image(leaf):
    pixels = np.asarray(leaf)[:128, 32:224]
    grey = pixels @ [0.299, 0.587, 0.114] / 255
    expected = hog(grey, 9, (16, 16), (2, 2), "L2-Hys", feature_vector=False)
    maps = Graph(hog_trunk((128, 192)))(pixels)["maps"]
    np.testing.assert_allclose(maps.transpose(1, 2, 0).ravel(), expected.ravel(), atol=0.02)


def test_hog_svm_trains_and_diagnoses_without_torch(leaves, cli, tmp_path):
    rng = np.random.default_rng(0)
    for name in ("level", "upright"):
        (tmp_path / "stripes" / name).mkdir(parents=True)
        for number in range(20):
            stripes = rng.integers(0, 200, (128, 1, 3)) + rng.integers(0, 55, (128, 128, 3))
            picture = Image.fromarray(stripes.astype(np.uint8)).rotate(90 * (name == "upright"))
            picture.save(tmp_path / "stripes" / name / f"{number}.png")
    card = cli("train", "stripes", "--out", "m.leafwise", "--recipe", "hog-svm", "--format", "json").json()
    assert card["scores"]["accuracy"] == 1
    results = cli(
        "diagnose", "stripes/level", "--model", "m.leafwise", "--explain", "heat", "--format", "json"
    )
    assert {result["candidates"][0]["label"] for result in results.json()} == {"level"}
    refused = cli("train", leaves, "--out", "n.leafwise", "--from", "m.leafwise", "--recipe", "default")
    assert "no weights" in refused.stderr


@pytest.mark.parametrize("widths", [(36, 3), (36, 8, 8, 3), (36 + 36 * 9, 3)])
def test_heat_adds_up_to_the_logits(leaf, widths):
    rng, trunk = np.random.default_rng(0), hog_trunk((64, 64))
    pixels = np.asarray(leaf.resize((64, 64)))
    weights = [rng.normal(size=pair).astype(np.float16).astype(float) for pair in pairwise(widths)]
    by_place = widths[0] > 36
    weights[0][:36] *= not by_place
    dense = Dense(tuple(Linear(w, np.zeros(w.shape[1])) for w in weights))
    head = Head(dense, fit_familiarity(rng.random((30, 36)), np.arange(30) % 3, 3), None)
    outputs = Graph(classifier_graph(trunk, (36, 3, 3), head, Calibration(np.ones(2), 1, 0, 0.5)))(pixels)
    logits = dense(Graph(trunk)(pixels)["features"][None])[0]
    np.testing.assert_allclose(outputs["heat"].sum((1, 2)) / (1 if by_place else 9), logits, atol=1e-3)
    np.testing.assert_allclose(outputs["probabilities"], np.exp(logits) / np.exp(logits).sum(), atol=1e-4)


def test_hard_photos_are_those_whose_two_best_probabilities_are_close():
    same, asked = Dense((Linear(np.eye(3), np.zeros(3)),)), []
    probabilities = np.array([[0.7, 0.25, 0.05], [0.1, 0.8, 0.1], [0.34, 0.33, 0.33], [0.15, 0.15, 0.7]])
    rounds = hard_rounds(
        same, HardSamples(rounds=1), np.array([10, 11, 12, 13]), np.log(probabilities), asked.append
    )
    assert asked[0].tolist() == [10, 12]
    assert rounds.hard_photos == [2]


def test_a_round_is_kept_only_if_validation_is_no_worse():
    labels = np.array([0, 0, 0, 0, 1])

    def kept(*rounds):
        return round_to_keep(np.eye(2)[np.transpose(rounds)], labels)

    assert kept([0, 0, 0, 1, 1], [1, 0, 0, 0, 1]) == 1
    assert kept([0, 0, 0, 0, 1], [1, 0, 0, 0, 1]) == 0
    assert kept([0, 0, 1, 1, 1], [0, 0, 0, 0, 0]) == 0  # More photos right, by giving up the rare class.


@given(st.tuples(*[st.integers(0, 120)] * 4), st.tuples(*[st.integers(0, 40)] * 4))
def test_trimming_keeps_the_whole_leaf_and_little_else(paper, bars):
    leaf = Image.new("RGB", (150, 110), (60, 130, 50))
    leaf.paste((140, 90, 30), (60, 40, 90, 70))
    rounded = Image.new("L", leaf.size)
    ImageDraw.Draw(rounded).ellipse((0, 0, 149, 109), 255)
    leaf = Image.composite(leaf, Image.new("RGB", leaf.size, (220, 220, 215)), rounded)
    photo = ImageOps.expand(ImageOps.expand(leaf, paper, (220, 220, 215)), bars, "black")

    def green(picture):
        return (np.asarray(picture) == (60, 130, 50)).all(axis=2).sum()

    cut = trimmed(photo)
    assert green(cut) == green(photo)
    assert cut.width <= 150 + 0.08 * photo.width
    assert cut.height <= 110 + 0.08 * photo.height


def test_a_trimming_model_answers_alike_with_and_without_black_bars(leaves, tmp_path, leaf):
    leafwise.train(
        leaves / "train", tmp_path / "m.leafwise", recipe="quick", settings={"trim": True, "size": 128}
    )
    barred = ImageOps.expand(leaf, (200, 0), "black")
    assert [r.label for r in leafwise.diagnose([leaf, barred], model=tmp_path / "m.leafwise")] == ["rust"] * 2
    assert trimmed(Image.new("RGB", (40, 30))).size == (40, 30)
