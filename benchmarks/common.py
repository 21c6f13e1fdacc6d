"""Running and timing whole commands."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).resolve().with_name("peers")
_SCRATCH = tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    megabytes: float

    @property
    def json(self):
        return json.loads(self.output)


def arguments(description: str, **more) -> argparse.Namespace:
    """Reads the command line, then moves to a scratch folder, where reports and models land."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--peers", type=os.path.abspath, help="a Python that has peers/requirements.txt")
    for name, default in more.items():
        parser.add_argument(f"--{name}", nargs="+", default=default)
    parsed = parser.parse_args()
    os.chdir(_SCRATCH.name)
    return parsed


def timed(*command: object) -> Run:
    """With no network: the peers send analytics. Weights must be in the cache already."""
    with tempfile.TemporaryFile("w+") as errors, tempfile.NamedTemporaryFile("r") as memory:
        wrapped = ["unshare", "-rn", "time", "-qf", "%M", "-o", memory.name, *map(str, command)]
        began = time.perf_counter()
        done = subprocess.run(
            wrapped,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
        )
        seconds = time.perf_counter() - began
        # A result with status 1 had some inputs fail, such as a photo with no leaf to crop.
        if done.returncode and not (done.returncode == 1 and done.stdout):
            errors.seek(0)
            sys.exit(errors.read()[-3000:])
        return Run(done.stdout, seconds, int(memory.read()) / 1024)


def leafwise(*words: object) -> Run:
    return timed(sys.executable, "-m", "leafwise", *words, "--format", "json")


def peer(python: str, script: str, *words: object) -> Run:
    done = timed(python, PEERS / script, *words)
    return Run(done.output.strip().splitlines()[-1], done.seconds, done.megabytes)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
