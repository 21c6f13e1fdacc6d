"""Every verb through the command line, Python and HTTP, on a handful of inputs and on ten times the usual.

    python benchmarks/scale.py DATA [--verbs VERB...] [--inputs NAME...] [--ways cli python http] [--keep DIR]

Each cell is seconds and peak megabytes. The command line's time is the whole process; Python's is the call,
once its libraries have loaded; HTTP's is two clients that send 20 files a request to a running server.
`--keep` names a new folder in which the 2 GB of inputs stay for the next run.
"""

import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx
from common import arguments, leafwise, row, timed
from scale_inputs import write_inputs
from serving import OURS, PORT, running

from leafwise.images.find import photos_under

IN_PYTHON = """
import json, sys, time, leafwise
verb, (positional, keywords) = getattr(leafwise, sys.argv[1]), json.loads(sys.argv[2])
began = time.perf_counter()
verb(*positional, **keywords)
print(time.perf_counter() - began)
"""
LABELLED = "20", "3000", "30000", "classes", "large-50", "large-500"
PHOTOS = "20", "3000", "30000", "large-50", "large-500", "heic-5", "heic-50"


def jobs(verb, folder):
    """(the command, its positional arguments, its options)"""
    model = f"{folder.name}.leafwise"
    return {
        "diagnose": ("diagnose", [folder], {}),
        "measure": ("measure", [folder], {}),
        "check": ("check", [folder], {"report": "check.html"}),
        "quick": ("train", [folder], {"out": model, "recipe": "quick"}),
        "evaluate": ("evaluate", [model, folder], {"report": "evaluation.html"}),
        "train": ("train", [folder], {"out": "default.leafwise"}),
        "compare": ("compare", [folder], {"out": "out", "recipe": "quick", "folds": 2}),
        "crop": ("crop", [folder], {"out": "out"}),
        "summarize": (
            "summarize",
            [folder / "results.csv"],
            {"sheet": folder / "sheet.csv", "by": "variety"},
        ),
    }[verb]


INPUTS = {
    "diagnose": PHOTOS,
    "measure": PHOTOS,
    "check": LABELLED,
    "quick": LABELLED,
    "evaluate": LABELLED,
    "train": (*LABELLED, "traced-50"),
    "compare": LABELLED,
    "crop": PHOTOS[:5],
    "summarize": ("trial-20", "trial-3000", "trial-30000"),
}


def cli(command, positional, options):
    run = leafwise(command, *positional, *(f"--{key}={value}" for key, value in options.items()))
    return run.seconds, run.megabytes


def python(command, positional, options):
    keywords = {
        "recipes" if (command, key) == ("compare", "recipe") else key: v for key, v in options.items()
    }
    run = timed(sys.executable, "-c", IN_PYTHON, command, json.dumps([positional, keywords], default=str))
    return float(run.output), run.megabytes


def http(command, positional, _):
    if command not in ("diagnose", "measure"):
        return None
    photos = photos_under(positional[0])
    size = min(20, -(-len(photos) // 2))
    with running(*OURS) as server, httpx.Client(timeout=600, trust_env=False) as client:

        def send(first):
            files = [("files", (path.name, path.read_bytes())) for path in photos[first : first + size]]
            client.post(f"http://127.0.0.1:{PORT}/api/{command}", files=files).raise_for_status()

        client.get(f"http://127.0.0.1:{PORT}/api/health")
        began = time.perf_counter()
        with ThreadPoolExecutor(2) as clients:
            list(clients.map(send, range(0, len(photos), size)))
        peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        return time.perf_counter() - began, int(peak) / 1024


def without_inputs():
    for words in (["--help"], ["info"], ["recipes"], ["export", "builtin", "--out", "m.onnx"], ["demo"]):
        runs = [timed(sys.executable, "-m", "leafwise", *words) for _ in range(3)]
        row(words[0], "", f"{median(run.seconds for run in runs):.2f} s, {runs[0].megabytes:.0f} MB")


def main():
    ways = {way.__name__: way for way in (cli, python, http)}
    given = arguments(__doc__, verbs=["others", *INPUTS], inputs=[], ways=list(ways), keep=["inputs"])
    write_inputs(given.data, inputs := Path(given.keep[0]).absolute())
    row("verb", "input", *given.ways)
    for verb in given.verbs:
        if verb == "others":
            without_inputs()
            continue
        for name in (name for name in INPUTS[verb] if name in given.inputs or not given.inputs):
            cells = []
            for way in given.ways:
                shutil.rmtree("out", ignore_errors=True)
                took = ways[way](*jobs(verb, inputs / name))
                cells.append("{:.3g} s, {:.0f} MB".format(*took) if took else "")
            row(verb, name, *cells)


if __name__ == "__main__":
    main()
