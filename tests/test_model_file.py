import errno
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import leafwise
from leafwise import LeafwiseError
from leafwise.images.decode import fit
from leafwise.model import archive
from leafwise.progress import SILENT
from leafwise.recipes.load import load_recipe
from leafwise.training.start import resolve_start

TINY = Path(__file__).with_name("formats") / "1"


def rewritten(source, target, **changes):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name.split(".")[0], lambda content: content)(old.read(name)))
    return target


def card_with(**values):
    return lambda text: json.dumps(json.loads(text) | values)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"card": card_with(format=2, classes=None)}, "Upgrade leafwise"),
        ({"card": card_with(input_hw=[10**6, 10**6])}, "damaged"),
        ({"card": card_with(classes=[{"label": "a"}, {"label": "b"}])}, "damaged"),
        ({"card": lambda _: b"\xff{"}, "damaged"),
        ({"card": lambda _: b" " * 2**25}, "limit of 16 MB"),
        ({"classifier": lambda graph: graph[:5000]}, "damaged"),
    ],
)
def test_bad_model_files_get_a_clear_error(model_path, tmp_path, changes, message):
    with pytest.raises(LeafwiseError, match=message):
        leafwise.load(rewritten(model_path, tmp_path / "bad.leafwise", **changes))


@pytest.mark.parametrize(
    ("name", "size", "method", "message"),
    [
        ("../outside", 1, zipfile.ZIP_STORED, "leads outside"),
        ("C:\\outside", 1, zipfile.ZIP_STORED, "leads outside"),
        ("segmenter.onnx", 2**25, zipfile.ZIP_DEFLATED, "more than the limit of 1[0-9] MB"),
        ("segmenter.onnx", 1, zipfile.ZIP_BZIP2, "another method"),
    ],
)
def test_an_archive_past_a_limit_is_refused_unread(tmp_path, name, size, method, message):
    with zipfile.ZipFile(shutil.copy(TINY / "hog.leafwise", tmp_path), "a", method) as file:
        file.writestr(name, bytes(size))
    with pytest.raises(LeafwiseError, match=message):
        leafwise.info(tmp_path / "hog.leafwise")


def test_a_model_that_was_zipped_anew_still_opens(tmp_path, leaf):
    shutil.unpack_archive(TINY / "area.leafwise", tmp_path / "unpacked", "zip")
    again = shutil.make_archive(tmp_path / "again", "zip", tmp_path / "unpacked")
    assert leafwise.diagnose(leaf, model=again) == leafwise.diagnose(leaf, model=TINY / "area.leafwise")


def test_keys_from_a_later_release_are_ignored(tmp_path):
    later = card_with(novelty=1, recipe={"network": {"novelty": 1}})
    path = rewritten(TINY / "classifier.leafwise", tmp_path / "m.leafwise", card=later)
    assert resolve_start(load_recipe("quick"), path, SILENT)[0].network.backbone == "test_efficientnet"


def test_a_loaded_model_works_from_another_folder(tmp_path, leaf, monkeypatch):
    monkeypatch.chdir(TINY)
    model = leafwise.load("area.leafwise")
    monkeypatch.chdir(tmp_path)
    assert model.measure(leaf)[0].status == "ok"


def test_a_loaded_model_never_mixes_with_the_file_that_replaces_it(tmp_path, leaf):
    model = leafwise.load(shutil.copy(TINY / "area.leafwise", tmp_path / "m.leafwise"))
    shutil.copy(TINY / "fusion.leafwise", tmp_path / "m.leafwise")
    with pytest.raises(LeafwiseError, match="Load it again"):
        model.measure(leaf)


def test_a_cut_or_missing_file(model_path, tmp_path):
    (tmp_path / "cut.leafwise").write_bytes(model_path.read_bytes()[:99999])
    (tmp_path / "bit.leafwise").write_bytes(model_path.read_bytes().replace(b"head/", b"Head/", 1))
    for name, message in (
        ("cut.leafwise", "damaged"),
        ("bit.leafwise", "CRC"),
        ("none.leafwise", "Cannot open"),
    ):
        with pytest.raises(LeafwiseError, match=message):
            leafwise.info(tmp_path / name)


def test_a_full_disk_leaves_the_older_model_whole(model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "m.leafwise"
    path.write_bytes(b"older")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(LeafwiseError, match="No space left"):
        archive.write_model(path, model.card, {})
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("m.leafwise", b"older")]


def test_the_export_needs_nothing_of_ours(model, leaf, tmp_path):
    leafwise.export(model, tmp_path / "m.onnx", photos=leaf)
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    facts = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    batch = np.stack([fit(leaf, facts["input_hw"])] * 2)
    probabilities, unfamiliarity = session.run(["probabilities", "unfamiliarity"], {"pixels": batch})
    best, (expected,) = probabilities[1].argmax(), model.diagnose(leaf)
    assert (facts["labels"][best], probabilities[1, best]) == (
        expected.label,
        pytest.approx(expected.confidence, abs=1e-4),
    )
    assert unfamiliarity[1, best] <= 1
