import csv
import shutil
from collections import Counter, defaultdict

import pytest
from PIL import Image, ImageOps

import leafwise
from leafwise.datasets import survey

FAST = {"recipe": "quick", "settings": {"size": 128, "views": 1}}


def split_rows(model_path):
    with model_path.with_suffix(".split.csv").open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return path


def test_quick_learns_and_tests_every_photo_out_of_fold(model, leaves):
    assert (model.card.scores.method, model.card.scores.count) == ("out_of_fold", 96)
    scores = leafwise.evaluate(model, leaves)
    assert (scores.count, scores.leaked) == (32, 0)
    assert scores.accuracy >= 0.95
    assert set(scores.robustness) == {"clean", "blur", "noise", "dim", "background"}


def test_a_seed_gives_the_same_file_and_photos_are_decoded_once(leaves, tmp_path, monkeypatch):
    decoded, read = Counter(), survey.read_picture_and_size
    monkeypatch.setattr(
        survey, "read_picture_and_size", lambda path, size: decoded.update([path]) or read(path, size)
    )
    for name in "ab":
        leafwise.train(
            leaves / "test", tmp_path / f"{name}.leafwise", recipe="quick", settings={"size": 96}, seed=3
        )
    assert (tmp_path / "a.leafwise").read_bytes() == (tmp_path / "b.leafwise").read_bytes()
    assert set(decoded.values()) == {2}


def test_copies_cannot_make_arbitrary_labels_look_learnable(leaves, tmp_path):
    for number, path in enumerate(sorted((leaves / "train").glob("[br]*/*"))):
        folder = tmp_path / "set" / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            for n, copy in enumerate([image, ImageOps.mirror(image), image.rotate(90), image.rotate(180)]):
                copy.save(folder / f"{number}_{n}.jpg")
    card = leafwise.train(tmp_path / "set", tmp_path / "m.leafwise", **FAST)
    assert card.scores.accuracy < 0.72
    assert card.data.leaves <= 50


def test_a_leaking_test_set_is_scored_without_its_leaks(leaves, tmp_path):
    root = shutil.copytree(leaves, tmp_path / "set")
    with Image.open(root / "train/rust/drawn_rust_020.jpg") as image:
        ImageOps.mirror(image).save(root / "test/rust/leak.jpg")
    path = tmp_path / "m.leafwise"
    for scores in (
        leafwise.train(root, path, **FAST).scores,
        leafwise.evaluate(path, root / "test", robustness=False),
    ):
        assert (scores.method, scores.count, scores.leaked) == ("test", 32, 1)
    assert [row["split"] for row in split_rows(path) if row["path"].endswith("leak.jpg")] == ["leaked"]


def test_scoring_the_training_photos_says_so(model, leaves):
    assert leafwise.evaluate(model, leaves / "train", robustness=False).method == "seen"


def test_test_classes_match_by_name(model, leaves, tmp_path):
    shutil.copytree(leaves / "test/rust", tmp_path / "RUST")
    assert leafwise.evaluate(model, tmp_path, robustness=False).accuracy == 1
    shutil.copytree(leaves / "test/blight", tmp_path / "scab")
    with pytest.raises(leafwise.LeafwiseError, match="no class named scab"):
        leafwise.evaluate(model, tmp_path)


def test_a_table_with_groups_and_grades(leaves, tmp_path):
    kinds = {
        "healthy": ("healthy", ""),
        "rust": ("spots", "1"),
        "blight": ("spots", "3"),
        "mildew": ("mildew", "2"),
    }
    photos = sorted((leaves / "train").glob("*/*"))
    rows = [(path.name, *kinds[path.parent.name], f"plant {n // 4}") for n, path in enumerate(photos)]
    table = write_table(tmp_path / "t.csv", [("image", "disease", "grade", "group"), *rows])
    card = leafwise.train(leaves / "train", tmp_path / "m.leafwise", labels=table, **FAST)
    assert card.scores.joint_accuracy > 0.9
    plants = defaultdict(set)
    for n, row in enumerate(split_rows(tmp_path / "m.leafwise")):
        plants[n // 4].add(row["group"])
    assert {len(groups) for groups in plants.values()} == {1}
    results = leafwise.diagnose(leaves / "test", model=tmp_path / "m.leafwise")
    assert {(r.label, r.grade) for r in results if r.label} == {
        (label, grade or None) for label, grade in kinds.values()
    }


def test_the_smallest_set_trains(leaves, tmp_path):
    for path in (leaves / "test").glob("[br]*/*00[01].jpg"):
        (tmp_path / "set" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "set" / path.parent.name)
    scores = leafwise.train(tmp_path / "set", tmp_path / "m.leafwise", **FAST).scores
    assert scores.count == 4
    assert scores.accuracy_interval[0] < 0.6


def test_class_names_stay_text_in_every_output(leaves, tmp_path):
    names = {"rust": "<script>$a^$", "blight": "=cmd()", "healthy": "健康", "mildew": "白粉病 100%?"}
    rows = [(path.name, names[path.parent.name]) for path in (leaves / "test").glob("*/*")]
    table, path = write_table(tmp_path / "t.csv", [("image", "label"), *rows]), tmp_path / "m.leafwise"
    leafwise.train(leaves / "test", path, labels=table, plots=tmp_path / "plots", lang="zh", **FAST)
    page = path.with_suffix(".report.html").read_text(encoding="utf-8")
    assert (
        "&lt;script&gt;" in page
        and "<script" not in page
        and "混淆矩阵" in page
        and "http" not in page.replace("http-equiv", "")
    )
    assert "白粉病 100%?" in (tmp_path / "plots/confusion.svg").read_text(encoding="utf-8")
    assert {row["label"] for row in split_rows(path)} == {"<script>$a^$", "'=cmd()", "健康", "白粉病 100%?"}


def test_evaluate_traces_leaks_through_the_group_column(model, leaves, tmp_path):
    rows = [
        (p.relative_to(leaves), p.parent.name, p.parent.name == "rust" or p) for p in leaves.glob("*/*/*")
    ]
    table = write_table(tmp_path / "t.csv", [("image", "label", "group"), *rows])
    scores = leafwise.evaluate(model, leaves, labels=table, robustness=False)
    assert (scores.count, scores.leaked) == (24, 8)


def test_photos_that_set_the_thresholds_are_not_called_a_test(leaves, tmp_path):
    for part, name in (("train", "train"), ("test", "val")):
        shutil.copytree(leaves / part, tmp_path / "set" / name)
    path = tmp_path / "m.leafwise"
    assert leafwise.train(tmp_path / "set", path, **FAST).scores.method == "held_out"
    assert leafwise.evaluate(path, tmp_path / "set", robustness=False).method == "validation"
    with pytest.raises(leafwise.LeafwiseError, match="would be overwritten"):
        leafwise.train(tmp_path / "set", path, labels=path.with_suffix(".split.csv"), **FAST)
