import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

import leafwise
from leafwise.datasets import groups, same_leaf
from leafwise.images.drawn import draw_leaf

CHANGES = {
    "flipped": ImageOps.mirror,
    "turned": lambda image: image.rotate(90),
    "rotated": lambda image: image.rotate(20, Image.Resampling.BILINEAR),
    "recoloured": lambda image: ImageEnhance.Color(ImageEnhance.Brightness(image).enhance(1.15)).enhance(0.8),
    "cropped": lambda image: image.crop((15, 20, 235, 240)),
    "recompressed": lambda image: image.resize((180, 180)),
}


def names(paths):
    return sorted(path.replace("\\", "/").rsplit("/", 1)[1] for path in paths)


@pytest.fixture(scope="module")
def faulty(leaves, tmp_path_factory):
    root = shutil.copytree(leaves, tmp_path_factory.mktemp("faulty") / "set")
    train = root / "train"
    for number, (name, change) in enumerate(CHANGES.items()):
        with Image.open(train / f"blight/drawn_blight_{number:03}.jpg") as image:
            change(image).save(train / f"blight/{name}.jpg", quality=60)
    shutil.copy(train / "rust/drawn_rust_010.jpg", root / "test/rust/leak.jpg")
    shutil.copy(train / "rust/drawn_rust_011.jpg", train / "mildew/two_labels.jpg")
    fresh = [Image.fromarray(draw_leaf("rust", np.random.default_rng(n))) for n in range(4)]
    fresh[0].filter(ImageFilter.GaussianBlur(6)).save(train / "rust/blurred.jpg")
    ImageEnhance.Brightness(fresh[1]).enhance(0.1).save(train / "rust/dark.jpg")
    fresh[2].resize((48, 48)).save(train / "rust/tiny.jpg")
    fresh[3].save(train / "healthy/mislabelled.jpg")
    (train / "rust/empty.jpg").touch()
    return root, leafwise.check(root, report=root.parent / "check.html")


@pytest.mark.parametrize(("number", "name"), list(enumerate(CHANGES)))
def test_a_copy_is_grouped_with_its_original_alone(faulty, number, name):
    assert sorted([f"drawn_blight_{number:03}.jpg", f"{name}.jpg"]) in map(names, faulty[1].groups)


def test_leaks_and_double_labels(faulty):
    found = faulty[1]
    assert "leak.jpg" in names(found.leaked)
    assert ["drawn_rust_010.jpg", "leak.jpg"] in map(names, found.across_splits)
    assert list(map(names, found.under_two_labels)) == [["drawn_rust_011.jpg", "two_labels.jpg"]]
    assert len(found.exact_copies) == 2


def test_poor_photos_and_wrong_labels(faulty):
    root, found = faulty
    assert "blurred.jpg" in names(found.blurred) and len(found.blurred) <= 2
    assert [names(paths) for paths in (found.dark, found.tiny, found.unreadable)] == [
        ["dark.jpg"],
        ["tiny.jpg"],
        ["empty.jpg"],
    ]
    assert "mislabelled.jpg" in names(suspect.path for suspect in found.suspect_labels[:3])
    assert "mislabelled.jpg" in (root.parent / "check.html").read_text(encoding="utf-8")


def test_a_background_that_gives_the_class_away(faulty, leaves, tmp_path):
    for label, colour in (("rust", "navy"), ("healthy", "white")):
        (tmp_path / label).mkdir()
        for path in (leaves / "train" / label).iterdir():
            with Image.open(path) as image:
                ImageOps.expand(image, 8, colour).save(tmp_path / label / path.name)
    assert leafwise.check(tmp_path).background.gives_class_away
    assert not faulty[1].background.gives_class_away


def test_grouping_in_blocks_finds_the_same(monkeypatch):
    rng = np.random.default_rng(0)
    prints = rng.normal(size=(100, 128)).repeat(3, axis=0) + 0.1 * rng.normal(size=(300, 128))
    monkeypatch.setattr(same_leaf, "_BLOCK_CELLS", 2000)
    leaves = same_leaf.group_leaves(prints, [Path("x")] * 300, lambda _: np.zeros((64, 64), np.uint8))
    assert [m.tolist() for m in groups.members_of(leaves)] == np.arange(300).reshape(-1, 3).tolist()


@pytest.mark.parametrize("in_a_row", [True, False])
def test_camera_numbers_count_only_where_the_set_shows_that_they_do(in_a_row):
    rng = np.random.default_rng(0)
    prints = rng.normal(size=(100, 128)).repeat(2, axis=0) + 0.65 * rng.normal(size=(200, 128))
    paths = [Path(f"IMG_{n}.jpg") for n in (range(200) if in_a_row else rng.permutation(200))]
    leaves = same_leaf.group_leaves(prints, paths, lambda _: np.zeros((64, 64), np.uint8))
    assert len(set(leaves)) == (100 if in_a_row else 200)
