"""Whole commands on a folder as people really have it."""

import csv
import hashlib
import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import leafwise
from leafwise import LeafwiseError
from leafwise.datasets.rows import read_sheets
from leafwise.images.drawn import draw_tray
from leafwise.images.find import photos_under

NAMES = {"rust": "锈病 [早期] 100%", "blight": "what?", "healthy": "CON", "mildew": "=cmd()"}


@pytest.fixture(scope="module")
def awkward(leaves, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward") / "我的 photos [1]"
    for label, name in NAMES.items():
        (folder / name).mkdir(parents=True)
        for number, photo in enumerate(sorted((leaves / "test" / label).iterdir())[:5]):
            shutil.copy(photo, folder / name / f"叶? {number}% <script>.JPG")
        (folder / name / "Thumbs.db").write_bytes(b"\0")
    for name, content in {"cut": photo.read_bytes()[:4000], "empty": b"", "words": b"hello"}.items():
        (folder / "CON" / f"{name}.jpg").write_bytes(content)
    return folder


def state(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot hold these names")
def test_bad_files_fail_alone_and_are_counted_and_no_photo_changes(awkward, cli, tmp_path):
    before = state(awkward)
    trained = cli("train", awkward, "--out", "m.leafwise", "--set", "size=96", "--plots", "plots")
    assert trained.returncode == 1 and re.search(r"\b3\b.*cut\.jpg", trained.stderr)
    assert sorted(leafwise.info(tmp_path / "m.leafwise").labels) == sorted(NAMES.values())
    assert NAMES["rust"] in (tmp_path / "plots/confusion.svg").read_text("utf-8")
    assert (tmp_path / "plots/confusion.png").exists() != ("confusion.png" in trained.stderr)  # With no font.
    assert photos_under(tmp_path / "plots") == []
    leafwise.diagnose(awkward, model=tmp_path / "m.leafwise", out=tmp_path / "r.xlsx")
    assert "=cmd()" in [row[2] for row in read_sheets(tmp_path / "r.xlsx", "path")[0]]
    for verb, *options in (("diagnose", "--model", "m.leafwise", "--explain"), ("measure", "--overlays")):
        done = cli(verb, awkward, *options, "drawn", "--out", "r.csv")
        rows = list(csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines()))
        failed = [row["path"].rpartition("/")[2] for row in rows if row["status"] == "error"]
        assert (done.returncode, len(rows), failed) == (1, 23, ["cut.jpg", "empty.jpg", "words.jpg"])
        assert re.search(r"\b3\b", done.stderr.splitlines()[-1])
    made = leafwise.crop(awkward, tmp_path / "leaves")
    assert sum(one.status == "ok" for one in made) == len(list(tmp_path.glob("leaves/*/*"))) == 20
    refused = r'[<>:"\\|?*]|^CON$|[. ]$'
    assert not [path.name for path in tmp_path.rglob("*") if re.search(refused, path.name)]
    assert len(list(tmp_path.glob("drawn/*"))) == 40 and state(awkward) == before


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot hold these names")
def test_a_file_name_stays_text_in_a_report(leaf, tmp_path):
    for name in ("a/<script>.jpg", "b/1.jpg"):
        (tmp_path / name).parent.mkdir()
        leaf.save(tmp_path / name)
    leafwise.check(tmp_path, report=tmp_path / "check.html")
    page = (tmp_path / "check.html").read_text("utf-8")
    assert "&lt;script&gt;.jpg" in page and "<script" not in page


def test_sets_that_cannot_be_learnt_are_refused_before_a_photo_is_read(touch, tmp_path):
    with pytest.raises(LeafwiseError, match=r"Fewer than two .*: b\."):
        leafwise.train(touch("p/a/1.jpg", "p/a/2.jpg", "p/b/1.jpg") / "p", tmp_path / "m.leafwise")


def test_crop_takes_yolo_and_coco_boxes(tmp_path):
    picture = Image.fromarray(draw_tray([["rust", "healthy"]], np.random.default_rng(0), 80)[0]).resize(
        (200, 100)
    )
    coco = """{"images": [{"id": 1, "file_name": "t.png"}], "categories": [{"id": 5, "name": "rust"}],
    "annotations": [{"image_id": 1, "category_id": 5, "bbox": [20, 10, 60, 80]}]}"""
    for kind, files in enumerate(
        [{"t.txt": "0 0.25 0.5 0.3 0.8", "classes.txt": "rust"}, {"all.json": coco}]
    ):
        (source := tmp_path / str(kind)).mkdir()
        picture.save(source / "t.png")
        for name, text in files.items():
            (source / name).write_text(text)
        (leaf,) = leafwise.crop(source, tmp_path / f"out{kind}")
        assert (leaf.label, leaf.box) == ("rust", (20, 10, 80, 90))


def test_plots_may_go_among_the_class_folders(leaves, tmp_path):
    photos = shutil.copytree(leaves / "test", tmp_path / "photos")
    options = {"recipe": "hog-svm", "settings": {"size": 48}}
    card = leafwise.train(photos, tmp_path / "m.leafwise", plots=photos / "plots", **options)
    assert len(card.classes) == 4 and (photos / "plots/confusion.svg").exists()
    with pytest.raises(LeafwiseError, match="Cannot write"):
        leafwise.train(leaves, tmp_path / "n.leafwise", plots=tmp_path / "m.leafwise/plots", **options)
    assert not (tmp_path / "n.leafwise").exists()
