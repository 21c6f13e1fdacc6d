"""Every released format opens whole, with the same answers. Never change or rebuild a file in formats/."""

import json
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image, ImageOps

import leafwise
from leafwise.datasets.same_leaf import originals
from leafwise.datasets.survey import file_digest
from leafwise.images.decode import fit
from leafwise.model import matcher
from leafwise.model.card import FORMAT
from leafwise.model.seen import Seen

FORMATS = Path(__file__).with_name("formats")
every_model = pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("*/*.leafwise")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
# Processors round differently, which can move an outline by a pixel.
LEEWAY = {"confidence": 0.01, "probability": 0.01, "score": 0.02, "box": 2, "lesion_count": 1}


def assert_holds(now, then, key="", leeway=lambda *_: 0):
    """A later release may say more, and nothing else."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value, name, leeway)
    elif isinstance(then, list):
        for pair in zip(now[:1], then[:1], strict=True) if key == "lesions" else zip(now, then, strict=True):
            assert_holds(*pair, key, leeway)
    else:
        assert now == (pytest.approx(then, abs=leeway(key, then)) if type(then) in (int, float) else then), (
            key
        )


def test_each_format_has_every_kind():
    kinds = {"classifier", "hog", "cubes", "segmenter", "detector", "area", "fusion"}
    for number in range(1, FORMAT + 1):
        assert {path.stem for path in FORMATS.glob(f"{number}/*.leafwise")} >= kinds


@every_model
def test_the_answers_are_the_same(path):
    for verb, then in json.loads(path.with_name("answers.json").read_text())[path.name].items():
        photos = dict.fromkeys(path.with_name(one["path"]) for one in then)
        results = getattr(leafwise.load(path), verb)(photos, lang="en")
        now = [one.to_dict() | {"path": Path(one.path).name} for one in results]
        then = [{key: value for key, value in one.items() if key != "message"} for one in then]
        assert_holds(now, then, leeway=lambda key, value: LEEWAY.get(key, 0.02 * value))


@every_model
def test_the_card_loses_nothing(path):
    with zipfile.ZipFile(path) as archive:
        assert_holds(
            json.loads(msgspec.json.encode(leafwise.info(path))), json.loads(archive.read("card.json"))
        )


@every_model
def test_it_still_exports(path, tmp_path):
    photo = path.with_name("drawn-blight.hdr" if path.stem == "cubes" else "drawn-blight.png")
    assert leafwise.export(path, tmp_path / "m.onnx", photos=photo).agreed == 1


@pytest.mark.parametrize("folder", sorted(FORMATS.iterdir()), ids=lambda folder: folder.name)
@pytest.mark.parametrize(("kind", "seen_by"), [("classifier", Seen.by), ("segmenter", Seen.by_measuring)])
def test_it_still_knows_the_photos_that_it_learnt(folder, kind, seen_by):
    seen, photo = seen_by(leafwise.load(folder / f"{kind}.leafwise").file), folder / f"learnt-by-{kind}.png"
    assert file_digest(photo) in seen.digests
    with Image.open(photo) as learnt, Image.open(folder / "drawn-blight.png") as new:
        views = (fit(picture, matcher.INPUT_HW) for picture in (ImageOps.mirror(learnt), new))
        fingerprints = np.array([matcher.matcher()(view)["fingerprint"] for view in views])
    assert (originals(fingerprints, seen.fingerprints) >= 0).tolist() == [True, False]


@pytest.mark.parametrize("folder", sorted(FORMATS.iterdir()), ids=lambda folder: folder.name)
def test_its_weights_still_start_a_training(folder):
    """Loaded into today's networks, they give what their own graphs do."""
    torch = pytest.importorskip("torch", reason="needs the train extra")
    from leafwise.model.graph import trunk_of
    from leafwise.model.runtime import Graph
    from leafwise.networks.backbone import Trunk
    from leafwise.networks.detector import Candidates
    from leafwise.networks.pyramid import Chances
    from leafwise.progress import SILENT
    from leafwise.recipes.load import load_recipe
    from leafwise.training.box_lesson import starting_detector
    from leafwise.training.detecting import detector_start
    from leafwise.training.pixel_lesson import starting_pyramid
    from leafwise.training.segmenting import segmenter_start
    from leafwise.training.start import resolve_start
    from leafwise.training.weights import starting_backbone

    recipe = load_recipe("default")
    tuned, classifier = resolve_start(recipe, folder / "classifier.leafwise", SILENT)
    segmenting, segmenter = segmenter_start(recipe.segmenter, folder / "segmenter.leafwise", SILENT)
    boxing, detector = detector_start(recipe.detector, folder / "detector.leafwise", SILENT)
    with Image.open(folder / "drawn-blight.png") as photo:
        pixels = np.array(fit(photo, (64, 64)))
    for network, graph, output in (
        (
            Trunk(starting_backbone(tuned.network, (64, 64), classifier)),
            trunk_of(classifier.model.read("classifier.onnx")),
            "features",
        ),
        (
            Chances(starting_pyramid(segmenting.backbone, segmenter)),
            segmenter.model.read("segmenter.onnx"),
            "lesion",
        ),
        (Candidates(starting_detector(boxing, 2, detector)), detector.model.read("detector.onnx"), "scores"),
    ):
        with torch.no_grad():
            now, then = (
                network.eval()(torch.from_numpy(pixels)[None])[-1][0].numpy(),
                Graph(graph)(pixels)[output],
            )
        assert np.linalg.norm(now - then) < 0.03 * np.linalg.norm(then)
