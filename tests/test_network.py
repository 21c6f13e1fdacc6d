"""Nothing phones home: the system calls of every verb, libraries' own threads included."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec

import httpx
import pytest

from leafwise.images.drawn import write_practice_leaves

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")

EACH_COMMAND = """
import os, sys
from leafwise.cli.app import app
from leafwise.workflows import demo
demo._PER_CLASS.update(train=3, test=1)
for command in sys.argv[1:]:
    print(os.getpid(), flush=True)
    app([*command.split(), "--format", "json"], standalone_mode=False)
"""
COMMANDS = [
    "check photos",
    "train photos --out m.leafwise --recipe quick --set size=64",
    "evaluate m.leafwise photos",
    "diagnose photos/rust --explain heat --out d.xlsx",
    "measure photos/rust --overlays drawn --out m.csv",
    "summarize m.csv --sheet sheet.csv --by variety",
    "compare photos --out study --recipe hog-svm --set size=48 --folds 2",
    "crop photos/rust --out leaves",
    "export m.leafwise --out m.onnx",
    "info",
    "recipes",
    "demo",
    "serve --port 0",
]


def traced(folder, *arguments):
    """With none of this computer's settings, which may turn the network or telemetry off."""
    calls = "connect,sendto,sendmsg,sendmmsg"
    tracer = ["strace", "-f", "--seccomp-bpf", "-e", f"trace={calls}", "-o", folder / "calls"]
    env = {name: value for name, value in os.environ.items() if not re.match("HF_|ORT_|DO_NOT|CI$", name)}
    env["HF_HOME"] = str(folder / "hub")
    return subprocess.Popen(
        [*tracer, sys.executable, "-c", *arguments], cwd=folder, env=env, stdout=subprocess.PIPE, text=True
    )


def addresses_in(folder):
    return re.findall(r"sa_family=AF_INET.*", (folder / "calls").read_text())


def cache_weights(folder):
    import safetensors.torch
    import timm

    repository = folder / "hub/hub/models--timm--test_efficientnet.r160_in1k"
    for part in ("refs", f"snapshots/{'0' * 40}"):
        (repository / part).mkdir(parents=True)
    (repository / "refs/main").write_text("0" * 40)
    weights = timm.create_model("test_efficientnet").state_dict()
    safetensors.torch.save_file(weights, repository / part / "model.safetensors")
    return "train photos --out g.leafwise --set backbone=test_efficientnet --set size=64 --set epochs=2"


def test_the_trace_shows_a_call_that_is_made(tmp_path):
    with traced(
        tmp_path,
        "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())",
    ):
        pass
    assert len(addresses_in(tmp_path)) == 1


def test_no_verb_calls_any_address(tmp_path):
    from leafwise.cli.app import app

    assert {command.split()[0] for command in COMMANDS} == set(app.commands)
    write_practice_leaves(tmp_path / "photos", 3, 0)
    (tmp_path / "sheet.csv").write_text("file,variety\n" + "".join(f"drawn_rust_00{n},a\n" for n in range(3)))
    commands = [cache_weights(tmp_path), *COMMANDS] if find_spec("torch") else COMMANDS
    with traced(tmp_path, EACH_COMMAND, *commands) as process:
        own = int(process.stdout.readline())
        link = next(
            json.loads(line.split(": ")[1].rstrip(",\n")) for line in process.stdout if '"url"' in line
        )
        try:
            photo = (tmp_path / "photos/rust/drawn_rust_000.jpg").read_bytes()
            for verb in ("diagnose", "measure"):
                httpx.post(
                    f"{link}api/{verb}?pictures=true", files={"files": photo}, timeout=60
                ).raise_for_status()
        finally:
            os.kill(own, signal.SIGINT)
    assert (process.returncode, addresses_in(tmp_path)) == (0, [])
