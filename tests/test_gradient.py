import socket

import numpy as np
import pytest

import leafwise
from leafwise import LeafwiseError
from leafwise.progress import SILENT, Progress

torch = pytest.importorskip("torch", reason="needs the train extra")

import huggingface_hub  # noqa: E402
import safetensors.torch  # noqa: E402
import timm  # noqa: E402

from leafwise.networks.dilated import change_last_blocks  # noqa: E402
from leafwise.networks.fast_parts import fast_parts, freeze  # noqa: E402
from leafwise.training import checkpoint, published, teacher  # noqa: E402
from leafwise.training.weights import build_backbone  # noqa: E402

SHORT = {"size": 64, "epochs": 2, "batch_size": 8}


class Watcher(Progress):
    def __init__(self, kill_after=None):
        self.kill_after, self.steps = kill_after, 0

    def track(self, items, step, total):
        for item in items:
            if step == "step_training":
                if self.steps == self.kill_after:
                    raise KeyboardInterrupt
                self.steps += 1
            yield item


def test_the_default_recipe_learns_from_the_builtin_model(leaves, tmp_path):
    card = leafwise.train(
        leaves, tmp_path / "m.leafwise", start="builtin", settings={"size": 128, "epochs": 12}
    )
    assert card.scores.accuracy >= 0.9
    assert card.curve[-1].train_loss < card.curve[0].train_loss / 2
    assert card.curve[-1].at == pytest.approx(12)


def test_a_killed_run_resumes_to_the_same_file(leaves, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN", 0)

    def train(name, watcher, seed=0):
        leafwise.train(
            leaves / "test", tmp_path / name, start="builtin", settings=SHORT, seed=seed, progress=watcher
        )
        return watcher.steps

    whole = train("a.leafwise", Watcher())
    for name in ("b.leafwise", "c.leafwise"):
        with pytest.raises(KeyboardInterrupt):
            train(name, Watcher(kill_after=3))
        assert not (tmp_path / name).exists()
    assert train("b.leafwise", Watcher()) == whole - 3
    assert (tmp_path / "a.leafwise").read_bytes() == (tmp_path / "b.leafwise").read_bytes()
    assert train("c.leafwise", Watcher(), seed=1) == whole
    assert not list(tmp_path.glob("*.resume"))


@pytest.mark.parametrize("backbone", ["resnet10t", "test_vit", "test_convnext", "test_efficientnet"])
def test_other_backbones_train_and_then_serve_as_a_start(leaves, tmp_path, backbone):
    first = tmp_path / "a.leafwise"
    card = leafwise.train(
        leaves / "test", first, settings=SHORT | {"backbone": backbone, "pretrained": False}
    )
    assert card.started_from == "random"
    for recipe, settings in (("quick", {"size": 64, "views": 1}), ("default", SHORT | {"epochs": 0.5})):
        card = leafwise.train(
            leaves / "train", tmp_path / "b.leafwise", recipe=recipe, start=first, settings=settings
        )
        assert card.backbone == backbone


def test_a_local_weights_file_and_a_teacher(leaves, tmp_path, monkeypatch):
    file, out = tmp_path / "w.safetensors", tmp_path / "m.leafwise"
    original = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(original, file)
    monkeypatch.setattr(teacher, "published_weights", lambda *_: file)
    leafwise.train(
        leaves / "test",
        out,
        start=file,
        settings=SHORT | {"backbone": "test_resnet", "teacher": "test_resnet"},
    )
    kept = safetensors.torch.load(leafwise.load(out).file.read("weights.safetensors"))
    assert torch.equal(kept["conv1.0.weight"], original["conv1.0.weight"].half())
    with pytest.raises(LeafwiseError, match="with the weights in"):
        leafwise.train(leaves / "test", out, start=file, settings=SHORT)


def test_a_hub_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(published, "_PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/weights"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_: address)
        with pytest.raises(LeafwiseError, match=r"Timeout.*Three ways on"):
            published.published_weights("mobilenetv3_large_100.ra_in1k", SILENT)


def test_missing_weights_are_an_error_with_three_ways_on(leaves, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    with pytest.raises(LeafwiseError, match=r"--from builtin.*--from FILE.*HF_ENDPOINT"):
        leafwise.train(leaves, tmp_path / "m.leafwise")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("frozen", [0, 0.3])
def test_the_stand_ins_give_the_same_outputs_and_gradients(frozen):
    torch.manual_seed(0)
    backbone = build_backbone("mobilenetv3_large_100", (96, 80), None)
    change_last_blocks(backbone.body, (3, 2, 4), "glu")
    freeze(backbone.double(), frozen)
    pixels = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (6, 96, 80, 3), np.uint8))
    trained = [weights for weights in backbone.parameters() if weights.requires_grad]

    def run():
        maps = backbone(pixels)
        return maps, *torch.autograd.grad(maps.square().mean(), trained)

    expected = run()
    with fast_parts(backbone):
        found = run()
    torch.testing.assert_close(found, expected)
