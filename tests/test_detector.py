"""Training a detector, and fusing it with a classifier, on drawn leaves."""

import csv

import numpy as np
import pytest
from PIL import Image

import leafwise
from leafwise import LeafwiseError
from leafwise.images.drawn import draw_traced_leaf
from leafwise.model.runtime import Graph

torch = pytest.importorskip("torch", reason="needs the train extra")

import timm  # noqa: E402

from leafwise.networks.residual import change_blocks  # noqa: E402

SHORT = {"backbone": "csp", "epochs": 50, "patch": 64, "size": 96, "learning_rate": 0.01, "zoom": 0.1}
SHORT |= {"batch_size": 16}
COLOURS = {"rust": (200, 90, 20), "<mould>": (230, 230, 240)}


def spotted(rng, name):
    """A field of green with round spots, and their boxes."""
    pixels, rows, columns = rng.normal((60, 130, 50), 12, (96, 96, 3)), *np.mgrid[:96, :96] + 0.5
    boxes = []
    for x, y in rng.permutation([(24, 24), (72, 24), (24, 72), (72, 72)])[:3] + rng.integers(-8, 8, (3, 2)):
        radius = int(rng.integers(5, 13))
        pixels[np.hypot(columns - x, rows - y) < radius] = COLOURS[name]
        boxes.append((x - radius, y - radius, x + radius, y + radius))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), boxes


def write_boxed(folder, count, seed, leaf=False):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    (folder / "classes.txt").write_text("rust\n<mould>\nleaf")
    for number in range(count):
        picture, boxes = spotted(rng, list(COLOURS)[number % 2])
        picture.save(folder / f"{number}.png")
        lines = [
            (number % 2, (a + c) / 192, (b + d) / 192, (c - a) / 96, (d - b) / 96) for a, b, c, d in boxes
        ]
        lines += [(2, 0.5, 0.5, 1, 1)] * leaf
        (folder / f"{number}.txt").write_text("\n".join(" ".join(map(str, line)) for line in lines))


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxed")
    write_boxed(folder / "photos/train", 40, 0)
    write_boxed(folder / "photos/test", 10, 1)
    leafwise.train(folder / "photos", folder / "d.leafwise", settings=SHORT)
    return folder / "d.leafwise"


def test_boxed_photos_give_a_detector_that_runs_without_torch(detector, cli, tmp_path):
    card = leafwise.info(detector).measuring
    assert card.detecting.labels == ("<mould>", "rust") and card.scores.map50 > 0.8
    assert cli("evaluate", detector, detector.parent / "photos", "--format", "json").json()["map50"] == (
        card.scores.map50
    )

    picture, boxes = spotted(np.random.default_rng(9), "rust")
    picture.resize((288, 288)).save(tmp_path / "new.png")
    (said,) = cli("diagnose", "new.png", "--model", detector, "--explain", "seen", "--format", "json").json()
    assert (said["status"], said["label"], said["from_boxes"]) == ("ok", "rust", True)
    found = np.array([lesion["box"] for lesion in said["lesions"]]) / 3
    assert len(found) == 3 and all(np.abs(found - box).max(axis=1).min() < 5 for box in boxes)
    assert (tmp_path / "seen/1_new.overlay.jpg").exists()

    (leaf,) = leafwise.measure(tmp_path / "new.png", model=detector)
    true = sum(np.pi * ((right - left) / 2) ** 2 for left, _, right, _ in boxes) / 96**2
    assert leaf.from_boxes and leaf.severity_percent == said["severity_percent"]
    assert leaf.severity_percent == pytest.approx(100 * true, rel=0.3)


def test_a_large_jpeg_gives_its_own_pixels_though_it_is_decoded_small(detector, tmp_path):
    large = spotted(np.random.default_rng(9), "rust")[0].resize((960, 960))
    large.save(tmp_path / "a.jpg", quality=95)
    small, whole = leafwise.measure([tmp_path / "a.jpg", large], model=detector)
    assert small.box == whole.box == (0, 0, 960, 960) and small.leaf_area_px == 960**2
    assert small.lesions[0].box == pytest.approx(whole.lesions[0].box, abs=25)
    assert small.lesions[0].area_px == pytest.approx(whole.lesions[0].area_px, rel=0.2)


def test_a_detector_that_finds_nothing_names_nothing(detector):
    (result,) = leafwise.diagnose(np.full((96, 96, 3), (60, 130, 50), np.uint8), model=detector, lang="en")
    assert (result.status, result.label, result.lesions) == ("unsure", None, ())
    assert "No lesion" in result.message


def test_a_detector_exports_for_any_size(detector, tmp_path):
    leafwise.export(detector, tmp_path / "d.onnx")
    found = Graph((tmp_path / "d.onnx").read_bytes())(np.zeros((64, 96, 3), np.uint8))
    anchors = 3 * sum(64 * 96 // stride**2 for stride in (4, 8, 16, 32))
    assert (found["boxes"].shape, found["scores"].shape) == ((4, anchors), (2, anchors))


def test_boxed_leaves_are_learnt_too_from_an_earlier_detector(detector, tmp_path):
    write_boxed(tmp_path / "photos", 24, 2, leaf=True)
    settings = SHORT | {"epochs": 25, "patch": 96, "mosaic": 0, "frozen": 0.7}
    card = leafwise.train(tmp_path / "photos", tmp_path / "d.leafwise", start=detector, settings=settings)
    assert card.measuring.detecting.leaves == "boxes"
    (leaf,) = leafwise.measure(spotted(np.random.default_rng(9), "rust")[0], model=tmp_path / "d.leafwise")
    assert leaf.leaf_area_px > 0.6 * 96**2 and {lesion.label for lesion in leaf.lesions} == {"rust"}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """Photos with a table of grades, and larger copies of some, under other names, with masks."""
    folder, rng, rows = tmp_path_factory.mktemp("graded"), np.random.default_rng(3), ["image,disease,grade"]
    for name in ("photos", "traced"):
        (folder / name).mkdir()
    for number in range(48):
        condition = ("blight", "mildew")[number % 2]
        pixels, mask = draw_traced_leaf(condition, rng, 160)
        Image.fromarray(pixels).resize((128, 128)).save(folder / f"photos/{number}.png")
        rows.append(f"{number}.png,{condition},{'serious' if (mask == 2).mean() > 0.05 else 'general'}")
        if number < 24:
            Image.fromarray(pixels).save(folder / f"traced/{number + 1}.png")
            Image.fromarray(mask).save(folder / f"traced/{number + 1}_mask.png")
    (folder / "grades.csv").write_text("\n".join(rows))
    settings = {f"detector.{key}": value for key, value in (SHORT | {"epochs": 40}).items()}
    return folder, {
        "labels": folder / "grades.csv",
        "lesions": folder / "traced",
        "settings": settings | {"finder": "detector", "views": 1, "network.size": 96},
    }


def test_fusion_is_scored_beside_its_parts_as_it_answers(graded, tmp_path):
    folder, options = graded
    options = options | {"settings": options["settings"] | {"grade_from": "fusion", "held_out": 0.3}}
    card = leafwise.train(folder / "photos", tmp_path / "f.leafwise", recipe="quick", **options)
    assert card.measuring.detecting.labels == ("blight", "mildew") and card.measuring.detecting.corrected
    assert card.grading.source == "fusion"
    assert list(card.scores.sources) == ["classifier", "area", "detector", "fusion"]
    assert card.scores.joint_accuracy == card.scores.sources["fusion"].joint_accuracy
    assert "detector alone" in (tmp_path / "f.report.html").read_text(encoding="utf-8")

    scores = leafwise.evaluate(
        tmp_path / "f.leafwise", folder / "photos", labels=options["labels"], robustness=False
    )
    truth = {row[0]: tuple(row[1:]) for row in csv.reader(options["labels"].read_text().splitlines())}
    model = leafwise.load(tmp_path / "f.leafwise")
    verdicts = {
        name: model.judge(model.examine(Image.open(folder / "photos" / name)).outputs)
        for name in list(truth)[1:]
    }
    right = [(card.labels[v.best], card.grades[v.grade]) == truth[name] for name, v in verdicts.items()]
    assert scores.joint_accuracy == scores.sources["fusion"].joint_accuracy == np.mean(right)


def test_a_study_shares_each_classifier_between_its_sources_of_the_grade(graded, tmp_path):
    folder, options = graded
    options = options | {
        "settings": options["settings"] | {"detector.epochs": 5},
        "folds": 2,
        "recipes": "quick",
    }
    plain, fused = leafwise.compare(
        folder / "photos", tmp_path, grid={"grade_from": ["classifier", "fusion"]}, **options
    )
    assert plain.status == fused.status == "ok" and plain.loss == fused.loss
    assert fused.training_seconds > plain.training_seconds
    assert len(list((tmp_path / "runs").glob("*.json"))) == 4
    assert "blight, grade serious" in (tmp_path / "classes.csv").read_text(encoding="utf-8-sig")


def test_fusion_with_no_detector_is_refused_before_training(graded, tmp_path):
    folder, options = graded
    given = {"labels": options["labels"], "settings": {"grade_from": "fusion"}, "recipe": "quick"}
    with pytest.raises(LeafwiseError, match="--lesions"):
        leafwise.train(folder / "photos", tmp_path / "f.leafwise", **given)
    with pytest.raises(LeafwiseError, match="finder=detector"):
        leafwise.train(folder / "photos", tmp_path / "f.leafwise", lesions="builtin", **given)


def test_lossless_downsampling_reads_every_pixel_and_excitation_starts_open():
    body = timm.create_model("resnet18", num_classes=0).eval()
    block, maps = body.layer2[0], torch.rand(1, 64, 8, 8, requires_grad=True)

    def read_by_shortcut():
        return int(torch.autograd.grad(block.downsample(maps).sum(), maps)[0][0, 0].count_nonzero())

    before = block(maps)
    assert read_by_shortcut() == 16 and change_blocks(body, False, True)
    assert torch.allclose(block(maps), before)
    assert change_blocks(body, True, True) and not change_blocks(body, True, True)
    assert read_by_shortcut() == 64 and block(maps).shape == before.shape
    assert block(torch.rand(1, 64, 7, 7)).shape[2:] == (4, 4)
    with pytest.raises(LeafwiseError, match="basic blocks"):
        change_blocks(timm.create_model("test_efficientnet"), True, False)
