"""From trays of leaves, through `crop`, to a model of cubes and a ranking."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

import leafwise
from leafwise import Cube, LeafwiseError, read_cube
from leafwise.datasets.read import read_dataset
from leafwise.images.drawn import draw_tray
from leafwise.images.envi import write_envi
from leafwise.model.runtime import Graph
from leafwise.model.spectral import mean_spectrum_graph

NM = np.arange(420, 960, 12.0)
# They look alike: only a dip in the near infrared tells them apart.
DIPS = {"R": 0, "MR": 0.06, "S": 0.12}
BOXES = [(x, y, x + 32, y + 32) for y in (0, 32) for x in (0, 32, 64)]


def leaf_cube(grade, rng, at=NM):
    green = 0.05 + 0.08 * np.exp(-(((at - 550) / 35) ** 2)) + 0.45 / (1 + np.exp((715 - at) / 15))
    spectrum = rng.uniform(0.85, 1.15) * (green - DIPS[grade] * np.exp(-(((at - 860) / 30) ** 2)))
    inside = np.hypot(*(np.mgrid[-16:16, -16:16] / rng.uniform(9, 14, (2, 1, 1)))) < 1
    return np.where(inside[..., None], spectrum, 0.02) + rng.normal(0, 0.004, (32, 32, len(at)))


def voc(path, boxes):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    shapes = (
        f"<object><name>{name}</name><bndbox>{corners.format(*box)}</bndbox></object>" for name, box in boxes
    )
    path.write_text(f"<annotation>{''.join(shapes)}</annotation>", encoding="utf-8")


@pytest.fixture(scope="module")
def trays(tmp_path_factory):
    folder, rng, sheet = (
        tmp_path_factory.mktemp("spectral"),
        np.random.default_rng(0),
        ["file,leaf,variety,plant"],
    )
    for number in range(10):
        grades = rng.permutation([*DIPS] * 2)
        tray = np.vstack(
            [np.hstack([leaf_cube(grade, rng) for grade in row]) for row in grades.reshape(2, 3)]
        )
        write_envi(Cube.of(tray, NM), folder / f"trays/t{number}.hdr")
        voc(folder / f"trays/t{number}.xml", list(zip(grades, BOXES, strict=True))[::-1])
        sheet += [f"t{number}.raw,{n},line-{grade},p{number // 2}" for n, grade in enumerate(grades, 1)]
    (folder / "sheet.csv").write_text("\n".join(sheet))
    leafwise.crop(folder / "trays", folder / "crops", sheet=folder / "sheet.csv", group="plant")
    leafwise.train(folder / "crops", folder / "m.leafwise", settings={"size": 32}, lang="en")
    return folder


def test_cutouts_keep_their_values_wavelengths_and_place(trays):
    (path,) = trays.glob("crops/*/t3__leaf05.hdr")
    assert (read_cube(path).read() == read_cube(trays / "trays/t3.hdr").read()[32:, 32:64]).all()
    assert (read_cube(path).wavelengths_nm == NM).all()
    assert f"t3.raw,5,line-{path.parent.name}," in (trays / "sheet.csv").read_text()


def test_the_default_for_cubes_sees_what_no_photo_shows(trays):
    card = leafwise.info(trays / "m.leafwise")
    assert card.recipe["name"] == "spectral" and card.spectrum.wavelengths_nm == tuple(NM)
    assert card.scores.accuracy > 0.95 and card.grades == ("R", "MR", "S") and card.scores.kappa > 0.95
    assert "Which wavelengths matter".lower() in (trays / "m.report.html").read_text(encoding="utf-8")

    settings = {"size": 32, "wavelengths": "505,555,655"}
    visible = leafwise.train(trays / "crops", trays / "v.leafwise", settings=settings)
    assert visible.bands == ("505 nm", "555 nm", "655 nm") and visible.scores.accuracy < 0.6


def test_the_report_finds_the_wavelengths_that_matter(trays, monkeypatch, tmp_path):
    from leafwise.reports import spectra

    found, original = [], spectra.spectral_evidence
    monkeypatch.setattr(
        spectra, "spectral_evidence", lambda *given: found.append(original(*given)) or found[0]
    )
    leafwise.evaluate(trays / "m.leafwise", trays / "crops", report=tmp_path / "r.html")
    labels, means, centres, losses = found[0]
    assert abs(centres[losses.argmax()] - 860) < 30
    assert abs(NM[np.ptp([means[labels == n].mean(axis=0) for n in range(3)], axis=0).argmax()] - 860) < 30


def test_leaves_of_one_source_or_plant_stay_together(trays, tmp_path):
    with (trays / "m.split.csv").open(encoding="utf-8-sig") as stream:
        groups = {(row["path"].split("__")[0][-1], row["group"]) for row in csv.DictReader(stream)}
    assert len(groups) == 10 and len({(int(tray) // 2, group) for tray, group in groups}) == 5

    shutil.copytree(trays / "crops", tmp_path / "crops", ignore=shutil.ignore_patterns("*.csv"))
    (row,) = leafwise.compare(tmp_path / "crops", tmp_path / "out", folds=2, settings={"size": 32})
    with (tmp_path / "out/folds.csv").open(encoding="utf-8-sig") as stream:
        assert len({(r["path"].split("__")[0][-1], r["fold_of_2"]) for r in csv.DictReader(stream)}) == 10
    assert row.accuracy > 0.9


def test_another_camera_is_resampled_or_refused_by_name(trays, leaf):
    rng, fine = np.random.default_rng(1), np.arange(400, 1000, 2.9)
    values = leaf_cube("S", rng, fine)
    cubes = (
        Cube.of(values, fine),
        Cube.of(values[..., :100], fine[:100]),
        Cube.of(values * 4000, fine),
        values,
    )
    covered, short, raw, unnamed, photo = leafwise.diagnose([*cubes, leaf], model=trays / "m.leafwise")
    assert covered.candidates[0].label == "S"
    assert "do not cover 708 to 948 nm" in short.message and "calibrate" in raw.message
    assert (
        "no wavelengths" in unnamed.message
        and "a photo, and the model needs a spectral cube" in photo.message
    )


def test_varieties_are_ranked_from_their_diagnoses(trays, cli):
    assert cli("diagnose", trays / "crops", "--model", trays / "m.leafwise", "--out", "r.csv").returncode == 0
    rows = cli(
        "summarize", "r.csv", "--sheet", trays / "sheet.csv", "--by", "variety", "--format", "json"
    ).json()
    assert [(row["variety"], row["resistance"], row["rank"]) for row in rows] == [
        ("line-R", "R", 1),
        ("line-MR", "MR", 2),
        ("line-S", "S", 3),
    ]


def test_a_model_of_cubes_is_exported_explained_and_trained_on(trays, tmp_path):
    assert leafwise.export(trays / "m.leafwise", tmp_path / "m.onnx").agreed == 4
    graph = Graph((tmp_path / "m.onnx").read_bytes())
    assert graph.blank((32, 32)).shape[2] == len(NM) and graph.blank((32, 32)).dtype == np.float32
    leafwise.diagnose(next(trays.glob("crops/S/*.hdr")), model=trays / "m.leafwise", explain=tmp_path)
    assert len(list(tmp_path.glob("*.heat.jpg"))) == 1
    assert leafwise.check(trays / "crops").leaves == 60
    again = leafwise.train(
        trays / "crops", tmp_path / "n.leafwise", start=trays / "m.leafwise", settings={"size": 32}
    )
    assert again.spectrum == leafwise.info(trays / "m.leafwise").spectrum and again.scores.accuracy > 0.95


@pytest.mark.parametrize(
    ("recipe", "start", "settings"),
    [("ms-plnet", None, {"bins": "none", "learning_rate": 5e-4}), ("default", "builtin", {"bins": 9})],
)
def test_networks_take_any_number_of_bands(trays, tmp_path, recipe, start, settings):
    pytest.importorskip("torch")
    options = {"recipe": recipe, "settings": settings | {"size": 64, "epochs": 4, "batch_size": 12}}
    card = leafwise.train(trays / "crops", tmp_path / "a.leafwise", start=start, **options)
    assert (
        len(card.bands) == (9 if start else len(NM)) and card.curve[-1].train_loss < card.curve[0].train_loss
    )
    options["settings"]["epochs"] = 0.5
    later = leafwise.train(trays / "crops", tmp_path / "b.leafwise", start=tmp_path / "a.leafwise", **options)
    assert later.spectrum == card.spectrum


def test_ms_plnet_has_the_articles_layers_and_cost():
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    from leafwise.networks.msplnet import MSPLNet

    network, kinds = MSPLNet().eval(), (torch.nn.Conv2d, torch.nn.ConvTranspose2d, torch.nn.MaxPool2d)
    for branch, kernel, counts in zip(
        network.branches, (7, 5, 3), ([5, 16, 2, 0], [5, 15, 2, 0], [4, 16, 3, 1]), strict=True
    ):
        depthwise = [part for part in branch.modules() if getattr(part, "groups", 1) > 1]
        assert [len(depthwise), *(sum(type(p) is kind for p in branch.modules()) for kind in kinds)] == counts
        assert {part.kernel_size for part in depthwise} == {(kernel, kernel)}
    with FlopCounterMode(display=False) as counter:
        network.forward_features(torch.zeros(1, 3, 256, 256))
    assert 0.3 <= counter.get_total_flops() / 2e9 <= 0.45


def test_cubes_are_boxed_on_previews_or_found_unboxed(trays, tmp_path, cli):
    for suffix in (".hdr", ".raw"):
        shutil.copy(trays / f"trays/t0{suffix}", tmp_path)
    assert cli("crop", ".", "--out", "pictures", "--preview").returncode == 0
    assert Image.open(tmp_path / "pictures/t0.png").copy().size == (96, 64)
    voc(tmp_path / "pictures/t0.xml", [("../CON", (40, -5, 70.4, 30))])
    (boxed,) = leafwise.crop(tmp_path, tmp_path / "boxed", boxes=tmp_path / "pictures")
    assert boxed.box == (40, 0, 70, 30) and (tmp_path / "boxed/．.／CON/t0__leaf01.raw").exists()

    (tmp_path / "pictures/t0.xml").unlink()
    found = leafwise.crop(tmp_path / "t0.raw", tmp_path / "found")
    assert np.abs(np.subtract([one.box for one in found], BOXES)).max() <= 8


def test_photos_are_cropped_too_and_one_bad_file_fails_alone(tmp_path, cli):
    (tmp_path / "in").mkdir()
    Image.fromarray(draw_tray([["rust", "blight"], ["healthy", "rust"]], np.random.default_rng(0))[0]).save(
        tmp_path / "in/a.jpg"
    )
    (tmp_path / "in/b.jpg").write_bytes(b"no")
    done = cli("crop", "in", "--out", "in/cut", "--format", "json")
    assert done.returncode == 1 and [one.get("leaf") for one in done.json()] == [1, 2, 3, 4, None]
    assert [one.to_dict()["status"] for one in leafwise.crop(tmp_path / "in", tmp_path / "in/cut")].count(
        "ok"
    ) == 4

    (tmp_path / "sheet.csv").write_text("file,leaf,grade\na,1,R\na,2,S\na,3,S")
    first, _ = leafwise.crop(
        tmp_path / "in", tmp_path / "in/cut", sheet=tmp_path / "sheet.csv", label="grade"
    )
    assert "4 leaves, and 3 in the sheet" in first.message
    with pytest.raises(LeafwiseError, match="other pictures"):
        leafwise.crop(tmp_path / "in/cut", tmp_path / "in")


def test_later_batches_keep_earlier_cutouts_and_their_groups(tmp_path):
    rng, out = np.random.default_rng(0), tmp_path / "out"
    for day, grade in (("one", "R"), ("one", "S"), ("two", "R")):
        header = tmp_path / day / grade / f"{grade}.bil.hdr"
        write_envi(Cube.of(leaf_cube(grade, rng), NM), header)
        header.with_suffix(".raw").rename(header.with_suffix(""))
    voc(tmp_path / "two/R/R.xml", [("MR", (2, 2, 30, 30))])
    (tmp_path / "sheet.csv").write_text("file,line\nR/R.bil,a\nS/S,b")
    made = leafwise.crop(tmp_path / "one", out, sheet=tmp_path / "sheet.csv", group="line")
    assert [(one.label, one.group) for one in made] == [("R", "a"), ("S", "b")]
    leafwise.crop(tmp_path / "one", out)
    assert [sample.group for sample in read_dataset(out).samples] == ["a", "b"]
    with pytest.raises(LeafwiseError, match="would overwrite"):
        leafwise.crop(tmp_path / "two", out)
    assert leafwise.crop(tmp_path / "two", tmp_path / "other")[0].label == "MR"


@pytest.mark.parametrize("tray", [0.02, 0.95])
def test_a_narrow_leaf_across_two_corners_gives_its_own_spectrum(tray):
    spectrum, strip = np.array([0.05, 0.12, 0.05, 0.5]), np.abs(np.subtract(*np.mgrid[:64, :64])) < 9
    found = Graph(mean_spectrum_graph((64, 64, 4)))(np.where(strip[..., None], spectrum, tray))
    assert found["mean"] == pytest.approx(spectrum, abs=0.002)
