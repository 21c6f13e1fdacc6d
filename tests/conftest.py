import json
import os
import queue
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import leafwise
from leafwise.images.drawn import draw_leaf, write_practice_leaves
from leafwise.model.archive import CLASSIFIER_MEMBERS, open_model, write_model
from leafwise.model.card import ClassInfo

# Two test processes share the cores, and must not spin on them.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "OMP_NUM_THREADS": "1"}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Stands in for an install without torch, whatever this one has.
WITHOUT_TORCH = """
import sys
from importlib.machinery import PathFinder

class Hiding(PathFinder):
    @classmethod
    def find_spec(cls, name, *where):
        return None if name in ("torch", "timm") else super().find_spec(name, *where)

sys.meta_path[sys.meta_path.index(PathFinder)] = Hiding
from leafwise.cli.app import main
main()
"""


def _peer(arguments):
    """A Unix socket, which has a path for its address, is on this computer."""
    return "127.0.0.1" if isinstance(arguments[1], str) else arguments[1][0]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def loopback_only(original, host_of):
        def guarded(*arguments, **keywords):
            if host_of(arguments) != "127.0.0.1":
                raise OSError("the tests have no network")
            return original(*arguments, **keywords)

        return guarded

    monkeypatch.setattr(socket.socket, "connect", loopback_only(socket.socket.connect, _peer))
    monkeypatch.setattr(socket, "getaddrinfo", loopback_only(socket.getaddrinfo, lambda a: a[0]))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """Drawn leaves in train/ and test/. Read only."""
    folder = tmp_path_factory.mktemp("leaves")
    write_practice_leaves(folder / "train", 24, seed=10)
    write_practice_leaves(folder / "test", 8, seed=11)
    return folder


@pytest.fixture(scope="session")
def model_path(leaves, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "drawn.leafwise"
    leafwise.train(leaves / "train", path, recipe="quick", lang="en")
    return path


@pytest.fixture(scope="session")
def model(model_path):
    return leafwise.load(model_path)


@pytest.fixture
def leaf():
    return Image.fromarray(draw_leaf("rust", np.random.default_rng(5)))


@pytest.fixture
def touch(tmp_path):
    """Makes empty files, for tests that never decode them."""

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return make


@pytest.fixture
def cli(tmp_path):
    def run(*arguments, **env):
        command = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)]
        env = os.environ | {"PYTHONIOENCODING": "utf-8"} | env
        done = subprocess.run(
            command, capture_output=True, cwd=tmp_path, env=env, encoding=env["PYTHONIOENCODING"]
        )
        assert "Traceback" not in done.stderr, done.stderr
        done.json = lambda: json.loads(done.stdout)
        return done

    return run


@pytest.fixture(scope="session")
def serving():
    """Runs `leafwise.serve` on a free port, for as long as its block lasts."""

    @contextmanager
    def serve(*models, **options):
        started = queue.Queue()
        thread = threading.Thread(
            target=leafwise.serve,
            args=[models],
            kwargs={"port": 0, "ready": started.put, "lang": "en"} | options,
        )
        thread.start()
        listening = started.get(timeout=60)
        try:
            yield listening
        finally:
            listening.stop()
            thread.join()

    return serve


@pytest.fixture(scope="session")
def odd_model(model_path, tmp_path_factory):
    """The drawn leaves' model with rust renamed to markup, and advice beside it."""
    file, path = open_model(model_path), tmp_path_factory.mktemp("odd") / "odd.leafwise"
    classes = [ClassInfo("<script>" if own.label == "rust" else own.label) for own in file.card.classes]
    members = {name: file.read(name) for name in CLASSIFIER_MEMBERS}
    write_model(path, msgspec.structs.replace(file.card, classes=tuple(classes)), members)
    path.with_suffix(".advice.csv").write_text(
        'label,advice,建议\n<script>,"<img src=x>\nCall us",请来电', "utf-8"
    )
    return path


@pytest.fixture(scope="session")
def real_data():
    if "LEAFWISE_DATA" not in os.environ:
        pytest.skip("LEAFWISE_DATA does not name the folder of public photos")
    return Path(os.environ["LEAFWISE_DATA"])
