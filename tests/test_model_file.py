import errno
import json
import os
import zipfile

import numpy as np
import onnxruntime
import pytest

import leafwise
from leafwise import LeafwiseError
from leafwise.images.decode import fit
from leafwise.model import archive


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


def test_a_cut_or_missing_file(model_path, tmp_path):
    (tmp_path / "cut.leafwise").write_bytes(model_path.read_bytes()[:99999])
    for name, message in (("cut.leafwise", "damaged"), ("none.leafwise", "Cannot open")):
        with pytest.raises(LeafwiseError, match=message):
            leafwise.load(tmp_path / name)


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
