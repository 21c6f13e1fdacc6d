"""Cubes: values and speed beside PlantCV, a synthetic set from end to end, and MS-PLNet's study.

    python benchmarks/cubes.py DATA [--parts PART...] [--peers PYTHON] [--keep DIR]

The parts are values, speed, synthetic, ms-plnet and study. `--keep` is an absolute path for the study's runs.
"""

import csv
import shutil
import sys
from pathlib import Path
from statistics import median

import numpy as np
from common import arguments, leafwise, peer, row, timed
from methods import STUDIES, compare
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from synthetic_cubes import write_capture, write_trays

from leafwise import read_cube

IN_PYTHON = """
import sys, time, leafwise
crop = leafwise.crop
began = time.perf_counter()
crop(*sys.argv[1:])
print(time.perf_counter() - began)
"""


def values():
    for raw in sorted(data.glob("cubes/*.raw")):
        peer(given.peers, "plantcv_cube.py", raw, "theirs.npy")
        row(
            raw.name,
            "the same values as PlantCV's:",
            np.array_equal(read_cube(raw).read(), np.load("theirs.npy")),
        )


def speed():
    row("", "calibrating and cropping, s", "whole command, s", "MB")
    for name, lines in (("one", 512), ("ten", 5120)):
        write_capture(Path(name), lines)
        inside, commands = [], []
        for _ in range(3 if name == "one" else 1):
            inside.append(float(timed(sys.executable, "-c", IN_PYTHON, name, "out").output))
            shutil.rmtree("out")
            commands.append(leafwise("crop", name, "--out", "out"))
            shutil.rmtree("out")
        row(
            name,
            f"{median(inside):.2f}",
            f"{median(c.seconds for c in commands):.2f}",
            round(commands[0].megabytes),
        )
    files = [f"one/capture/{prefix}one.raw" for prefix in ("", "WHITEREF_", "DARKREF_")]
    runs = [peer(given.peers, "plantcv_cube.py", *files) for _ in range(3)]
    seconds = median(run.json["seconds"] for run in runs), median(run.seconds for run in runs)
    row("PlantCV, one", *(f"{each:.2f}" for each in seconds), round(runs[0].megabytes))
    peer(given.peers, "plantcv_cube.py", *files, "theirs.npy")
    row("largest difference", np.abs(read_cube(files[0]).read() - np.load("theirs.npy")).max())
    for name in ("one", "ten"):
        shutil.rmtree(name)


def linear_model(crops):
    """Logistic regression on each leaf's standardised mean spectrum, with a cross-validated penalty."""

    def spectra(part):
        paths = sorted(crops.glob(f"{part}/*/*.hdr"))
        cubes = (read_cube(path).read() for path in paths)
        return [cube[cube.mean(axis=2) > 0.06].mean(axis=0) for cube in cubes], [p.parent.name for p in paths]

    regression = LogisticRegressionCV(
        max_iter=2000, scoring="accuracy", l1_ratios=(0,), use_legacy_attributes=False
    )
    return make_pipeline(StandardScaler(), regression).fit(*spectra("train")).score(*spectra("test"))


def synthetic():
    variants = {
        "default, all bands": [],
        "default, 505, 555 and 655 nm": ["--set", "wavelengths=505,555,655"],
        "ms-plnet, all bands": [
            "--recipe",
            "ms-plnet",
            "--set",
            "bins=none",
            "--set",
            "size=64",
            "--set",
            "epochs=15",
        ],
    }
    for seed in map(int, given.seeds):
        trays, crops = Path(f"trays-{seed}"), Path(f"crops-{seed}")
        write_trays(data / "cubes/myrtle-rust-spectra.csv", trays, seed)
        leafwise("crop", trays, "--out", crops)
        for name, options in list(variants.items())[: 2 if seed else None]:
            run = leafwise("train", crops / "train", "--out", "m.leafwise", *options)
            said = leafwise("diagnose", crops / "test", "--model", "m.leafwise")
            right = [one["candidates"][0]["label"] == Path(one["path"]).parent.name for one in said.json]
            row(
                seed,
                name,
                f"{np.mean(right):.1%} of {len(right)}",
                f"{run.seconds:.0f} s",
                f"{said.seconds:.1f} s",
            )
        row(seed, "linear model", f"{linear_model(crops):.1%}")
        shutil.rmtree(trays)
        shutil.rmtree(crops)


def graded_coffee():
    """The arguments for coffee leaves whose classes are their five grades."""
    with Path("grades.csv").open("w", newline="") as table:
        csv.writer(table).writerow(["image", "label", "split"])
        for part in ("train", "test"):
            with (data / f"coffee-grades/{part}.csv").open() as stream:
                rows = csv.DictReader(stream)
                csv.writer(table).writerows(
                    [f"{part}/{r['disease']}/{r['image']}", r["grade"], part] for r in rows
                )
    return data / "coffee", "--labels", "grades.csv"


def ms_plnet():
    run = leafwise("train", *graded_coffee(), "--recipe", "ms-plnet", "--out", "m.leafwise")
    scores = run.json["scores"]
    row(
        "the recipe as it ships",
        f"{scores['accuracy']:.1%} of {scores['count']}",
        scores["method"],
        f"{run.seconds:.0f} s",
    )


def study():
    folder, *labels = graded_coffee()
    compare(folder, Path(given.keep[0], "ms-plnet"), STUDIES / "ms-plnet.toml", *labels)


if __name__ == "__main__":
    parts = {"values": values, "speed": speed, "synthetic": synthetic, "ms-plnet": ms_plnet, "study": study}
    given = arguments(__doc__, parts=list(parts), seeds=[0, 1, 2], keep=["."])
    data = given.data
    for part in given.parts:
        parts[part]()
