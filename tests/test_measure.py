import csv
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import leafwise
from leafwise import LeafwiseError
from leafwise.images.background import synthetic_background
from leafwise.images.drawn import draw_traced_leaf, draw_tray
from leafwise.model.runtime import Graph

TRAY = [["healthy", "blight", "rust"], ["blight", "healthy", "blight"]]
SHORT = {"effort": 0.06, "patch": 96}


def percent_of(mask):
    return 100 * (mask == 2).sum() / (mask > 0).sum()


@pytest.fixture(scope="module")
def tray():
    return draw_tray(TRAY, np.random.default_rng(77))


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """traced/{images,masks}, and graded/ with a table whose grades follow from the area."""
    folder, rng, rows = tmp_path_factory.mktemp("drawn"), np.random.default_rng(78), ["image,disease,grade"]
    for name in ("traced/images", "traced/masks", "graded"):
        (folder / name).mkdir(parents=True)
    for number in range(136):
        condition = ("blight", "rust")[number % 2]
        pixels, mask = draw_traced_leaf(condition, rng, 192)
        if number < 16:
            Image.fromarray(pixels).save(folder / f"traced/images/{number}.jpg", quality=92)
            Image.fromarray(mask).save(folder / f"traced/masks/{number}.png")
        else:
            Image.fromarray(pixels).save(folder / f"graded/{number}.jpg", quality=92)
            grade = ("low", "medium", "high")[np.searchsorted([11, 17], percent_of(mask))]
            rows.append(f"{number}.jpg,{condition},{grade}")
    (folder / "grades.csv").write_text("\n".join(rows))
    return folder


def test_each_leaf_of_a_tray_is_measured_in_reading_order(tray):
    pixels, mask = tray
    results = leafwise.measure(pixels, pixels_per_mm=4, scale="coffee")
    cells = [cell for row in np.vsplit(mask, 2) for cell in np.hsplit(row, 3)]
    assert [result.leaf for result in results] == [1, 2, 3, 4, 5, 6]
    for result, cell in zip(results, cells, strict=True):
        assert result.severity_percent == pytest.approx(percent_of(cell), abs=0.1, rel=0.2)
        assert result.leaf_area_mm2 == pytest.approx((cell > 0).sum() / 16, rel=0.06)
        lesion_area = sum(lesion.area_mm2 for lesion in result.lesions)
        assert 100 * lesion_area / result.leaf_area_mm2 == pytest.approx(result.severity_percent, abs=0.01)
    assert (results[0].grade, results[0].lesion_count) == ("0", 0)
    largest = results[1].lesions[0]
    assert largest.diameter_mm == pytest.approx(2 * (largest.area_px / np.pi) ** 0.5 / 4, abs=0.01)


def test_a_turned_phone_photo_gives_upright_boxes(tray, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(tray[0])).save(tmp_path / "a.png", exif=exif)
    assert [r.box for r in leafwise.measure(tmp_path / "a.png")] == [r.box for r in leafwise.measure(tray[0])]


def test_small_spots_and_edge_lesions_survive_in_twelve_megapixels(tmp_path):
    rng = np.random.default_rng(79)
    pixels, mask = (cv2.resize(layer, (3464, 3464)) for layer in draw_traced_leaf("healthy", rng, 512))
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    spots = [(x, y) for x in range(0, 3464, 260) for y in range(0, 3464, 260) if depth[y, x] > 90]
    for spot in spots:
        cv2.circle(pixels, spot, 8, (95, 58, 30), cv2.FILLED, cv2.LINE_AA)
    (y, x), bite = np.argwhere((depth[::8, ::8] > 10) & (depth[::8, ::8] < 14))[200] * 8, np.zeros_like(mask)
    pixels[(cv2.circle(bite, (int(x), int(y)), 70, 1, cv2.FILLED) & mask) > 0] = (110, 75, 42)
    Image.fromarray(pixels).save(tmp_path / "large.jpg", quality=92)
    (result,) = leafwise.measure(tmp_path / "large.jpg")
    boxes = np.array([lesion.box for lesion in result.lesions])
    found = [
        ((boxes[:, :2] <= place) & (boxes[:, 2:] >= place)).all(axis=1).any() for place in [*spots, (x, y)]
    ]
    assert len(spots) > 20 and np.mean(found) > 0.9 and found[-1]
    assert result.lesion_count < 1.2 * len(found)


def test_no_leaf_no_percentage(tray):
    rng = np.random.default_rng(0)
    busy = np.where(
        tray[1][..., None] > 0,
        tray[0],
        cv2.resize(rng.integers(255, size=(30, 45, 3), dtype="u1"), tray[1].shape[::-1]),
    )
    blank, tiny = np.full((300, 400, 3), 230, np.uint8), np.zeros((1, 900, 3), np.uint8)
    photos = [blank, tiny, rng.integers(255, size=(200, 200, 3), dtype="u1"), busy]
    photos += [synthetic_background(256, 256, rng) for _ in range(8)]
    results = leafwise.measure(photos)
    assert [(r.status, r.severity_percent, r.grade) for r in results] == [("unfamiliar", None, None)] * 12
    assert all(result.message for result in results)


def test_the_command_without_torch(cli, tray, leaf, tmp_path):
    Image.fromarray(tray[0]).save(tmp_path / "=叶 [1].jpg", quality=95)
    leaf.save(tmp_path / "one.jpg")
    (tmp_path / "broken.jpg").write_text("no")
    done = cli("measure", "*.jpg", "--leaves", 6, "--overlays", "o", "--out", "r.csv", "--format", "json")
    assert done.returncode == 1
    assert [(r["status"], r["leaf"]) for r in done.json()] == [("ok", n) for n in range(1, 7)] + [
        ("error", None)
    ] * 2
    assert "found 1 leaves, not 6" in done.json()[-1]["message"]
    assert sorted(path.name for path in (tmp_path / "o").iterdir()) == [
        "1_=叶 [1].overlay.jpg",
        "3_one.overlay.jpg",
    ]
    assert len(leafwise.measure(tmp_path)) == 8  # The overlays are not taken for photos.
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines()))
    assert float(rows[1]["severity_percent"]) == done.json()[1]["severity_percent"]

    (tmp_path / "s.csv").write_text(
        "file,leaf,line\n" + "".join(f"=叶 [1],{n},L{n}\n" for n in range(1, 7)), "utf-8"
    )
    lines = leafwise.summarize(tmp_path / "r.csv", tmp_path / "s.csv", "line").rows
    assert [row.mean_severity for row in lines] == [r["severity_percent"] for r in done.json()[:6]]
    assert "病斑" in cli("measure", "one.jpg", "--lang", "zh").stdout


def test_what_a_model_cannot_do_is_said(cli, model, drawn, leaf):
    with pytest.raises(LeafwiseError, match="--lesions"):
        model.measure(leaf)
    with pytest.raises(LeafwiseError, match="pixels per millimetre"):
        leafwise.measure(leaf, pixels_per_mm=0)
    assert "[train]" in cli("train", drawn / "traced", "--out", "m.leafwise").stderr
    assert leafwise.diagnose(leaf)[0].severity_percent is None


def test_traced_photos_give_a_measuring_model(cli, drawn, tmp_path, leaf):
    pytest.importorskip("torch")
    card = leafwise.train(drawn / "traced", tmp_path / "m.leafwise", settings=SHORT).measuring
    assert (card.scores.method, card.scores.count + card.trained_on) == ("held_out", 16)
    assert card.scores.lesion_iou > 0.6 and "2,2,2=lesion" in card.legend
    assert "CCC" in (tmp_path / "m.report.html").read_text(encoding="utf-8")
    assert not list(tmp_path.glob("*.resume"))

    scores = cli("evaluate", "m.leafwise", drawn / "traced", "--format", "json").json()
    assert (scores["leaked"], scores["lesion_iou"]) == (
        card.trained_on,
        pytest.approx(card.scores.lesion_iou),
    )
    assert "only measures" in cli("diagnose", drawn / "graded/16.jpg", "--model", "m.leafwise").stderr
    assert "IoU" in cli("info", "m.leafwise").stdout
    leafwise.export(tmp_path / "m.leafwise", tmp_path / "m.onnx")
    assert Graph((tmp_path / "m.onnx").read_bytes())(np.asarray(leaf))["lesion"].max() > 0.5


def test_a_killed_training_of_a_segmenter_resumes_to_the_same_file(drawn, tmp_path, monkeypatch):
    checkpoint = pytest.importorskip("leafwise.training.checkpoint")
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN", 0)
    settings, steps = {"epochs": 6, "patch": 64}, []

    class Watching(leafwise.progress.Progress):
        def track(self, items, step, total):
            for item in items:
                steps.extend([total] * (step == "step_training"))
                if len(steps) == 4:
                    raise KeyboardInterrupt
                yield item

    with pytest.raises(KeyboardInterrupt):
        leafwise.train(drawn / "traced", tmp_path / "a.leafwise", settings=settings, progress=Watching())
    steps.append(0)
    leafwise.train(drawn / "traced", tmp_path / "a.leafwise", settings=settings, progress=Watching())
    leafwise.train(drawn / "traced", tmp_path / "b.leafwise", settings=settings)
    assert steps[-1] == steps[0] - 3
    assert (tmp_path / "a.leafwise").read_bytes() == (tmp_path / "b.leafwise").read_bytes()


def test_the_grade_comes_from_the_area_where_that_validates_best(drawn, tmp_path):
    options = {"labels": drawn / "grades.csv", "recipe": "quick", "settings": {"held_out": 0.4, "views": 1}}
    card = leafwise.train(drawn / "graded", tmp_path / "g.leafwise", lesions="builtin", **options)
    assert card.grades == ("low", "medium", "high")
    assert (
        card.grading.source == "area" and card.grading.accuracy["area"] > card.grading.accuracy["classifier"]
    )
    assert card.scores.kappa > 0.7 and card.scores.within_one_grade == 1

    results = [
        r for r in leafwise.diagnose(drawn / "graded", model=tmp_path / "g.leafwise") if r.label == "rust"
    ]
    by_area = sorted(results, key=lambda result: result.severity_percent)
    places = [card.grades.index(result.grade) for result in by_area]
    assert places == sorted(places) and places[0] < places[-1]
    assert results[0].to_dict()["lesions"][0]["label"] == "rust"


def test_lesions_add_measuring_to_a_classifier(leaves, drawn, tmp_path, leaf):
    pytest.importorskip("torch")
    shutil.copytree(leaves / "test", tmp_path / "photos")
    settings = {f"segmenter.{key}": value for key, value in SHORT.items()}
    out = tmp_path / "both.leafwise"
    leafwise.train(tmp_path / "photos", out, recipe="quick", lesions=drawn / "traced", settings=settings)
    (measured,), model = leafwise.measure(leaf, model=out), leafwise.load(out)
    assert model.examine(leaf).percent == measured.severity_percent > 1
    assert (tmp_path / "both.lesions.html").exists() and (tmp_path / "both.report.html").exists()
