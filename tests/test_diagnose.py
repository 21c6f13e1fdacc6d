import io
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image

import leafwise
from leafwise.images.decode import read_picture
from leafwise.model.card import ClassInfo
from leafwise.model.crops import classes_of_crop, is_healthy
from leafwise.model.verdict import OK, UNFAMILIAR, UNSURE, judge, pool

NO_GRADES = np.zeros((3, 0), bool)
STATIC = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)


def outputs(*probabilities, unfamiliarity=0.5):
    return {"probabilities": np.array(probabilities), "unfamiliarity": np.full(3, unfamiliarity)}


def together(*photos):
    """Class 0 is healthy."""
    pooled = pool(photos, [judge(photo, 0.6, NO_GRADES) for photo in photos], np.array([True, False, False]))
    verdict = judge(pooled, 0.6, NO_GRADES)
    return verdict.best if verdict.status == OK else ("unsure", "unfamiliar")[verdict.status == UNFAMILIAR]


def test_every_kind_of_input_gives_one_answer(model, leaf, tmp_path):
    path = tmp_path / "leaf.png"
    leaf.save(path)
    results = model.diagnose([path, str(path), path.read_bytes(), leaf, np.asarray(leaf)])
    assert {(r.status, r.label, r.confidence) for r in results} == {("ok", "rust", results[0].confidence)}
    assert [r.path for r in results] == [str(path)] * 2 + [None] * 3
    assert model.diagnose(np.asarray(leaf)) == results[-1:]


def test_results_keep_their_order_past_failures(model, leaf):
    results = model.diagnose([leaf, b"broken", STATIC] * 8)
    assert [(r.status, r.label) for r in results] == [
        ("ok", "rust"),
        ("error", None),
        ("unfamiliar", None),
    ] * 8
    assert all(r.message for r in results if r.status != "ok")


def test_a_crop_never_makes_a_poor_match_confident():
    verdict = judge(outputs(0.9, 0.099, 0.001), 0.6, NO_GRADES, np.array([False, True, True]))
    assert (verdict.best, verdict.confidence, verdict.status) == (1, 0.099, UNSURE)


def test_a_crop_limits_the_candidates(leaf):
    for crop in ("tomato", "Tomatoes", "番茄"):
        (result,) = leafwise.diagnose(leaf, crop=crop)
        assert {candidate.label.split("_")[0] for candidate in result.candidates} == {"tomato"}
    with pytest.raises(leafwise.LeafwiseError, match="Its crops are: apple"):
        leafwise.diagnose(leaf, crop="rice")


def test_leaves_of_one_plant_together():
    healthy, sick, other = outputs(0.98, 0.01, 0.01), outputs(0.05, 0.9, 0.05), outputs(0.05, 0.05, 0.9)
    strange = outputs(0.0, 0.0, 1.0, unfamiliarity=3)
    assert together(healthy, healthy, healthy, sick) == 1
    assert together(healthy, healthy, strange) == 0
    assert together(sick, other) == "unsure"
    assert together(sick, strange, strange) == "unfamiliar"
    torn = outputs(0.0, 0.55, 0.45) | {"unfamiliarity": np.array([3, 1.1, 0.9])}
    assert together(torn, strange) == "unfamiliar"
    assert [
        is_healthy(name) for name in ("Corn healthy", "番茄健康", "not_healthy", "unhealthy", "非健康")
    ] == [True] * 2 + [False] * 3


def test_together_gives_one_answer_then_the_failures(model, leaves):
    answer, failure = model.diagnose([b"", leaves / "test/mildew"], together=True)
    assert (answer.label, len(answer.paths), failure.status) == ("mildew", 8, "error")


def test_the_heat_map_is_hottest_on_the_sick_leaf(model, leaves, tmp_path):
    picture = Image.new("RGB", (512, 512), (190, 190, 190))
    with Image.open(leaves / "test/rust/drawn_rust_000.jpg") as sick:
        picture.paste(sick.resize((300, 300)), (212, 0))
    (result,) = leafwise.diagnose(picture, model=model, explain=tmp_path)
    row, column = np.unravel_index(result.heat.argmax(), result.heat.shape)
    assert row < 0.55 * len(result.heat) and column > 0.4 * len(result.heat)
    assert [path.name for path in tmp_path.iterdir()] == [f"1_photo.{result.label or result.status}.heat.jpg"]


def test_the_builtin_card_is_complete():
    card = leafwise.info()
    assert len(card.classes) == 37
    assert all(
        c.english and c.chinese and bool(c.pathogen) != c.label.endswith("healthy") for c in card.classes
    )
    assert {name.split(":")[0] for name in card.other_scores} == {"lab", "field"}
    assert leafwise.load().file.path.stat().st_size <= 25e6


def test_only_a_small_clear_photo_is_glanced_at(model, leaf):
    eager = leafwise.Model(replace(model.file, whole_card=msgspec.structs.replace(model.card, glance=0.0)))
    each = eager.graph.each
    eager.graph.each = lambda batch: [
        each([own])[0] | {"unfamiliarity": np.full(4, own.std() / 60)} for own in batch
    ]
    results = eager.diagnose([leaf, leaf.resize((600, 600)), np.tri(256, dtype=np.uint8) * 255])
    assert [len(result.heat) for result in results] == [4, 8, 8]


def test_open_files_and_columns_of_paths_are_photos_too(model, leaves):
    path = leaves / "test/rust/drawn_rust_001.jpg"
    with path.open("rb") as file:
        for photos in (
            file,
            [io.BytesIO(path.read_bytes())],
            bytearray(path.read_bytes()),
            np.array([str(path)]),
        ):
            assert [result.candidates for result in model.diagnose(photos)] == [
                model.diagnose(path)[0].candidates
            ]
    with pytest.raises(leafwise.LeafwiseError, match="not int"):
        model.diagnose([3])


def test_a_crop_rules_out_only_other_crops():
    labels = [
        "bean_rust",
        "healthy",
        "angular_leaf_spot",
        "tomato_mold",
        "yam_rot",
        "yam_healthy",
        "rice_blast",
    ]
    assert classes_of_crop([*map(ClassInfo, labels)], "bean").tolist() == [True] * 3 + [False] * 4


def test_a_batch_gives_what_each_photo_gives_alone(leaves):
    model, photos = (
        leafwise.load(Path(__file__).with_name("formats") / "1/classifier.leafwise"),
        sorted(leaves.glob("train/*/*")),
    )
    # Small ones are glanced at, large ones are not, and some are no photos.
    photos = [
        [read_picture(path, 256).resize((64, 64)), path, b"x"][n % 7 // 3] for n, path in enumerate(photos)
    ]
    for batched, photo in zip(model.diagnose(photos), photos, strict=True):
        (alone,) = model.diagnose(photo)
        assert (batched.status, batched.label, batched.path) == (alone.status, alone.label, alone.path)
        assert batched.confidence == pytest.approx(alone.confidence, abs=1e-4)
