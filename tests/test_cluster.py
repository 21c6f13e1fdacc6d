"""A real scheduler and two worker processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec

import msgspec
import pytest

import leafwise
from leafwise import LeafwiseError
from leafwise.extras import has_extra
from leafwise.parallel import core_count
from leafwise.progress import Progress
from leafwise.studies import cluster

pytestmark = pytest.mark.skipif(not find_spec("distributed"), reason="needs the cluster extra")
TIMES = ("training_seconds", "milliseconds_per_photo")


@pytest.fixture
def dask(tmp_path):
    """(the scheduler's address, the workers' processes by name)"""
    with ExitStack() as stack:

        def start(*words):
            command = [
                sys.executable,
                "-m",
                "dask",
                *map(str, words),
                "--host",
                "127.0.0.1",
                "--no-dashboard",
            ]
            environment = os.environ | {"OMP_NUM_THREADS": "1"}  # As Dask's nanny sets it.
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=environment))
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        start("scheduler", "--port", 0, "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file)
        workers = {
            name: start(
                "worker",
                "--scheduler-file",
                file,
                "--name",
                name,
                "--no-nanny",
                "--dashboard-address",
                "127.0.0.1:0",
            )
            for name in "ab"
        }
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield json.loads(file.read_text())["address"], workers


@pytest.fixture
def every_core():
    """As the workers use: sums differ with the number of threads."""
    if not has_extra("train"):
        yield
        return
    from leafwise.training.device import use_threads

    use_threads(core_count())
    yield
    use_threads(1)


def test_a_study_that_loses_a_worker_gives_the_same_table(leaves, tmp_path, dask, every_core, monkeypatch):
    address, workers = dask
    killed = []

    class KillsABusyWorker(Progress):
        def track(self, items, step, total):
            for item in items:
                yield item
                if step == "step_runs" and not killed:
                    names = {
                        key: worker["name"] for key, worker in client.scheduler_info()["workers"].items()
                    }
                    killed.extend([names[key] for key, tasks in client.processing().items() if tasks][:1])
                    for name in killed:
                        workers[name].kill()

    monkeypatch.chdir(leaves)  # The workers are elsewhere, so a relative path must not reach them.
    (tmp_path / "study.toml").write_text(
        """
        folds = 3
        settings = { size = 64, views = 1 }
        [[experiments]]
        rows = [{ recipe = "quick" }, { recipe = "hog-svm" }, %s]
        """.replace(
            "%s", '{ recipe = "default", start = "builtin", settings = { epochs = 1 } }' * has_extra("train")
        )
    )
    with cluster.connected(address) as client:
        client.wait_for_workers(2, 60)
        rows = leafwise.compare(
            "train",
            tmp_path / "far",
            study=tmp_path / "study.toml",
            cluster=address,
            progress=KillsABusyWorker(),
        )
        assert len(killed) == len(client.nthreads()) == 1
    here = leafwise.compare("train", tmp_path / "here", study=tmp_path / "study.toml")
    for far, near in zip(rows, here, strict=True):
        assert far.status == "ok", far.message
        for key, value in msgspec.structs.asdict(near).items():
            assert key in TIMES or getattr(far, key) == (pytest.approx(value) if "loss" in key else value), (
                key
            )


def test_no_scheduler_is_a_clear_error(leaves, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as unused, pytest.raises(LeafwiseError, match="No Dask scheduler answers"):
        unused.bind(("127.0.0.1", 0))
        leafwise.compare(
            leaves, tmp_path, recipes="quick", cluster=f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        )
