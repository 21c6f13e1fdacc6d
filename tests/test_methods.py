"""The published recipes and their parts, where those need torch."""

import functools
import http.server
import shutil
import threading

import numpy as np
import pytest

import leafwise
from leafwise import LeafwiseError
from leafwise.model.cost import network_cost
from leafwise.model.head import Dense, Linear
from leafwise.model.runtime import Graph
from leafwise.progress import SILENT, Progress
from leafwise.recipes.backbones import BACKBONES, source_name
from leafwise.recipes.schema import GradientStage

torch = pytest.importorskip("torch", reason="needs the train extra")

import safetensors.torch  # noqa: E402
import timm  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from leafwise.networks.dilated import Perceptron, change_last_blocks  # noqa: E402
from leafwise.networks.fast_parts import fast_parts, freeze  # noqa: E402
from leafwise.networks.top import Top  # noqa: E402
from leafwise.training import checkpoint, published  # noqa: E402
from leafwise.training.lessons import judged  # noqa: E402
from leafwise.training.loop import make_optimiser  # noqa: E402
from leafwise.training.onnx_export import export_trunk  # noqa: E402
from leafwise.training.weights import build_backbone  # noqa: E402

ON_BUILTIN = {"backbone": "mobilenetv3-large", "size": 96}
LIGHT = ("mobilenetv2", "mobilenetv3", "mobilenext", "efficientnet-b0")


class Counter(Progress):
    def __init__(self, kill_after=None):
        self.kill_after, self.items, self.notes = kill_after, {}, []

    def track(self, items, step, total):
        for item in items:
            if step == "step_training" and self.items.get(step, 0) == self.kill_after:
                raise KeyboardInterrupt
            self.items[step] = self.items.get(step, 0) + 1
            yield item

    def note(self, key, **values):
        self.notes.append(key)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in LIGHT else pytest.mark.heavy) for n in BACKBONES if n != "hog"]
)
def test_every_backbone_takes_a_step_and_exports_to_agree_with_torch(name):
    torch.manual_seed(0)
    backbone = build_backbone(source_name(name), (96, 96), None)
    photos = np.random.default_rng(0).integers(0, 256, (4, 96, 96, 3), np.uint8)
    top = Top(backbone.channels, (8,), 0, 2)
    torch.nn.init.normal_(top.last.weight)
    freeze(backbone, 0)
    before = [weights.detach().clone() for weights in backbone.parameters()]
    with fast_parts(backbone):
        logits = top(backbone.pooled(torch.from_numpy(photos)))
        judged(logits, np.array([0, 1, 0, 1]), GradientStage())[0].backward()
    assert all(weights.grad is not None for weights in backbone.parameters())
    torch.optim.SGD(backbone.parameters(), 1e-3).step()
    assert any(not torch.equal(*pair) for pair in zip(before, backbone.parameters(), strict=True))

    trunk = export_trunk(backbone, photos)
    with torch.no_grad(), FlopCounterMode(display=False) as counted:
        expected = backbone(torch.from_numpy(photos[:1]))[0].numpy()
    assert np.linalg.norm(Graph(trunk)(photos[0])["maps"] - expected) < 0.02 * np.linalg.norm(expected)
    cost = network_cost(trunk, Dense((Linear(np.zeros((1, 2)), np.zeros(2)),)), (96, 96))
    assert cost.gmac == pytest.approx(counted.get_total_flops() / 2e9, rel=0.03)
    assert cost.depth == {"vgg16": 14, "resnet34": 34, "resnet50": 50, "densenet121": 121}.get(
        name, cost.depth
    )


def test_mobilenext_has_the_published_size():
    backbone = build_backbone("mobilenext", (224, 224), None)
    imagenet_top = 1280 * 1000
    assert sum(w.numel() for w in backbone.parameters()) + imagenet_top == pytest.approx(3.5e6, rel=0.05)
    assert backbone(torch.zeros(1, 224, 224, 3, dtype=torch.uint8)).shape == (1, 1280, 7, 7)


def test_the_last_two_convolutions_of_mobilenetv3_small_are_changed():
    body = build_backbone(source_name("MobileNetV3"), (64, 64), None).body
    assert change_last_blocks(body, (2, 4), "glu")
    assert not change_last_blocks(body, (2, 4), "glu")
    convolutions = [part for part in body.modules() if getattr(part, "groups", 1) > 1]
    assert [(c.kernel_size[0] - 1) * c.dilation[0] + 1 for c in convolutions[-3:]] == [5, 9, 17]
    assert sum(isinstance(part, Perceptron) for part in body.modules()) == 2
    with pytest.raises(LeafwiseError, match="dilation=none"):
        change_last_blocks(timm.create_model("test_resnet"), (2, 4), "glu")


@pytest.mark.parametrize("activation", ["sigmoid", "relu", "glu"])
def test_a_perceptron_starts_near_the_identity_and_is_not_linear(activation):
    maps, perceptron = torch.rand(2, 6, 3, 3) * 2, Perceptron(6, activation)
    torch.testing.assert_close(perceptron(maps), maps, rtol=0.03, atol=1e-5)
    torch.nn.init.normal_(perceptron.conv.weight, std=3)
    assert (perceptron(4 * maps) + 4 * perceptron(-maps)).abs().max() > 1


def test_focal_loss_by_hand():
    logits, stage = (
        torch.tensor([[0.8, 0.2], [0.5, 0.5]]).log(),
        GradientStage(loss="focal", label_smoothing=0),
    )
    loss, marks = judged(logits, np.array([0, 1]), stage)
    assert float(loss) == pytest.approx(-(0.2**2 * np.log(0.8) + 0.5**2 * np.log(0.5)) / 2)
    assert marks.loss == pytest.approx(-(np.log(0.8) + np.log(0.5)) / 2)


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "Adadelta", "Adam", "AdamW"])
def test_each_optimiser_is_the_one_named(name):
    made = make_optimiser([torch.zeros(1, requires_grad=True)], GradientStage(optimiser=name.lower()))
    assert type(made).__name__ == name


def test_dm_mobilenetv3_resumes_in_its_second_stage_and_serves_as_a_start(leaves, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN", 0)
    settings = {"size": 64, "epochs": 1, "batch_size": 8, "pretrained": False}

    def train(name, counter):
        leafwise.train(
            leaves / "test", tmp_path / name, recipe="dm-mobilenetv3", settings=settings, progress=counter
        )
        return counter.items["step_training"]

    steps = train("a.leafwise", Counter())
    with pytest.raises(KeyboardInterrupt):
        train("b.leafwise", Counter(kill_after=steps - 2))
    assert train("b.leafwise", Counter()) == 2
    model = tmp_path / "a.leafwise"
    assert model.read_bytes() == (tmp_path / "b.leafwise").read_bytes()
    assert model.stat().st_size < 12e6
    assert len(cli("diagnose", leaves / "test/rust", "--model", model, "--format", "json").json()) == 8

    card = leafwise.train(
        leaves / "test", tmp_path / "c.leafwise", start=model, settings={"size": 64, "epochs": 1}
    )
    assert (card.recipe["network"]["activation"], card.parameters) == ("glu", leafwise.info(model).parameters)


def test_a_frozen_backbone_computes_each_view_once(leaves, tmp_path, monkeypatch):
    calls, original = [], Graph.__call__
    monkeypatch.setattr(Graph, "__call__", lambda *given: calls.append(1) or original(*given))

    def looks(epochs, views):
        calls.clear()
        settings = ON_BUILTIN | {"epochs": epochs, "views": views, "dense": [32]}
        card = leafwise.train(
            leaves / "test",
            tmp_path / "m.leafwise",
            recipe="leaf-transfer",
            start="builtin",
            settings=settings,
        )
        mistakes = round(card.scores.count * (1 - card.scores.accuracy))  # Each gets a heat map.
        return len(calls) - mistakes

    assert looks(epochs=30, views=3) == looks(epochs=2, views=1) + 2 * 32


def test_leaf_transfer_pretrains_and_knows_which_leaves_that_showed_it(leaves, tmp_path, cli):
    other, out = tmp_path / "Li Wei" / "other", tmp_path / "m.leafwise"
    shutil.copytree(leaves / "test", other)
    settings = ON_BUILTIN | {
        "pretrain": other,
        "pretraining.epochs": 2,
        "epochs": 15,
        "dense": "64,64",
        "views": 2,
    }
    card = leafwise.train(leaves / "train", out, recipe="leaf-transfer", start="builtin", settings=settings)
    assert card.scores.accuracy >= 0.85
    assert card.trim
    assert card.recipe["pretrain"] == ["other"]
    assert not list(tmp_path.glob("*.resume"))
    weights = [
        safetensors.torch.load(leafwise.load(m).file.read("weights.safetensors")) for m in (out, "builtin")
    ]
    assert not torch.equal(*(w["blocks.6.0.conv.weight"] for w in weights))
    assert leafwise.evaluate(out, other, robustness=False).leaked >= 28
    assert cli("diagnose", other / "rust", "--model", out, "--explain", "heat").returncode == 0
    assert leafwise.export(out, tmp_path / "m.onnx").agreed == 4
    with pytest.raises(LeafwiseError, match=r"pretrain: .*nowhere is not a folder"):
        leafwise.train(leaves, out, recipe="leaf-transfer", settings={"pretrain": tmp_path / "nowhere"})


def test_hard_samples_trains_again_on_the_hard_photos_alone(leaves, tmp_path):
    def train(**more):
        counter, settings = (
            Counter(),
            ON_BUILTIN | {"epochs": 2, "batch_size": 2, "learning_rate": 5e-4, "views": 1} | more,
        )
        card = leafwise.train(
            leaves / "train",
            tmp_path / "m.leafwise",
            recipe="hard-samples",
            start="builtin",
            settings=settings,
            progress=counter,
        )
        return card, counter.items["step_training"]

    first, steps = train(margin=0)
    assert [(r.photos, r.kept) for r in first.hard_rounds] == [(0, False)]
    card, more_steps = train(margin=0.95)
    assert 2 <= card.hard_rounds[0].photos < card.data.trained_on
    assert more_steps - steps == card.hard_rounds[0].photos


def test_parts_combine_in_a_recipe_of_ones_own(leaves, tmp_path):
    (tmp_path / "mine.toml").write_text("""
        network = { size = 96, dilation = [2], activation = "sigmoid", dense = [16] }
        augment = { mirror = true, shift = 0.1, crop = 0.1, noise = 5, contrast = 0.1 }
        hard_samples = { rounds = 2, margin = 1 }
        stages = [
          {kind="gradient", plain=true, frozen=1, epochs=20, optimiser="adagrad", learning_rate=0.05},
          {kind="gradient", frozen=0.8, epochs=2, optimiser="sgd", loss="focal", schedule="constant"},
          {kind="gradient", frozen=1, epochs=20, optimiser="adadelta", learning_rate=1},
        ]
    """)
    card = leafwise.train(leaves, tmp_path / "m.leafwise", recipe=tmp_path / "mine.toml", start="builtin")
    assert card.scores.accuracy >= 0.85
    assert card.curve[-1].at == pytest.approx(42)


def test_an_svm_on_any_backbone(leaves, tmp_path):
    settings = {"backbone": "test_resnet", "pretrained": False, "size": 64}
    card = leafwise.train(leaves / "test", tmp_path / "m.leafwise", recipe="hog-svm", settings=settings)
    assert (card.backbone, card.scores.method) == ("test_resnet", "out_of_fold")


def test_weights_that_are_not_on_the_hub_come_once_from_their_address(tmp_path, monkeypatch):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    (tmp_path / "w.pth").write_bytes(b"weights")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(
            published, "pretrained_config", lambda name: timm.models.PretrainedCfg(url=f"{site}/{name}.pth")
        )
        counter = Counter()
        for _ in range(2):
            assert published.published_weights("w", counter).read_bytes() == b"weights"
        assert counter.notes == ["note_download"]
        with pytest.raises(LeafwiseError, match=r"404.*--from FILE.*pretrained=false"):
            published.published_weights("missing", SILENT)
        server.shutdown()


def test_a_shared_frozen_backbone_changes_no_figure(leaves, tmp_path):
    given = {
        "recipes": "hard-samples",
        "start": "builtin",
        "folds": 2,
        "settings": ON_BUILTIN | {"epochs": 2},
    }
    both = leafwise.compare(leaves / "test", tmp_path / "a", grid={"optimiser": ["adam", "sgd"]}, **given)
    alone = leafwise.compare(leaves / "test", tmp_path / "b", grid={"optimiser": ["sgd"]}, **given)
    assert both[1].loss == alone[0].loss != both[0].loss
