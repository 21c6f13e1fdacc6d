"""Measuring severity: agreement with traced masks, grades, and speed beside PlantCV.

    python benchmarks/severity.py DATA [--parts PART...] [--seeds 0 1 2] [--peers PYTHON]

The parts are builtin, speed, coffee, potato, twenty, coffee-grades and tomato-grades.

The built-in segmenter has learnt from the coffee masks, so the coffee rows start from ImageNet instead.
"""

import shutil
import sys
from pathlib import Path
from statistics import fmean, median

import numpy as np
from common import arguments, leafwise, peer, row, timed

from leafwise.datasets.traced import read_traced
from leafwise.images.decode import read_picture
from leafwise.metrics.agreement import concordance
from leafwise.training.tracings import traced_percent

IMAGENET = "--set", "backbone=mobilenetv3-large"
IN_PYTHON = """
import sys, time, leafwise
model = leafwise.load()
model.measurer
began = time.perf_counter()
print(len({leaf.path for leaf in model.measure(sys.argv[1])}) / (time.perf_counter() - began))
"""


def over_seeds(name, keys, train, test):
    """`train` and `test` give a seed's arguments."""
    runs = []
    for seed in given.seeds:
        run = leafwise("train", *train(seed), "--seed", seed, "--out", f"{name}-{seed}.leafwise")
        scores = leafwise("evaluate", f"{name}-{seed}.leafwise", *test).json
        runs.append([*(scores[key] for key in keys), run.seconds])
        row(
            name,
            seed,
            *np.round(runs[-1], 3),
            f"{run.megabytes:.0f} MB",
            scores["count"],
            run.json.get("grading"),
        )
    row(
        name,
        *(f"{key} {mean:.3f}" for key, mean in zip([*keys, "seconds"], np.mean(runs, axis=0), strict=True)),
    )


def traced(name, crop, folder, *options):
    keys = "severity_ccc", "lesion_iou", "answered"
    over_seeds(name, keys, lambda seed: [folder(seed), *options], [data / f"{crop}-masks/test"])


def twenty_of(crop):
    def folder(seed):
        tracings = read_traced(data / f"{crop}-masks/train").tracings
        for photo in np.random.default_rng(int(seed)).choice(sorted(tracings), 20, replace=False):
            for kind, source in (("images", photo), ("masks", tracings[photo])):
                Path(f"{crop}-{seed}", kind).mkdir(parents=True, exist_ok=True)
                shutil.copy(source, Path(f"{crop}-{seed}", kind))
        return f"{crop}-{seed}"

    return folder


def twenty():
    traced("potato-20", "potato", twenty_of("potato"))
    traced("coffee-20", "coffee", twenty_of("coffee"), *IMAGENET)


def coffee_grades():
    def train(seed):
        # The `coffee` part's segmenter, if that has run, saves training another.
        lesions = Path(f"coffee-{seed}.leafwise")
        source = lesions if lesions.exists() else data / "coffee-masks/train"
        return data / "coffee/train", "--labels", data / "coffee-grades/train.csv", "--lesions", source

    test = data / "coffee/test", "--labels", data / "coffee-grades/test.csv"
    over_seeds(
        "coffee-grades", ("grade_accuracy", "joint_accuracy", "kappa", "within_one_grade"), train, test
    )


def tomato_grades():
    def part(name):
        labels = data / f"tomato-grades/{name}_annotations.json"
        return data / "tomato" / name, "--labels", labels, "--class-names", data / "tomato-grades/labels.csv"

    over_seeds("tomato-grades", ("joint_accuracy", "accuracy"), lambda _: part("train"), part("test"))


def builtin():
    for crop in ("coffee", "potato"):
        scores = leafwise("evaluate", "builtin", data / f"{crop}-masks/test").json
        row(
            crop,
            *(scores[key] for key in ("count", "answered", "severity_ccc", "ccc_interval", "lesion_iou")),
        )
    for name in ("unknown/not-leaves", "beans/test", "tomato/test/healthy"):
        results = leafwise("measure", data / name).json
        measured = {leaf["path"]: leaf["severity_percent"] for leaf in results if leaf["status"] == "ok"}
        photos, percents = len({leaf["path"] for leaf in results}), list(measured.values()) or [np.nan]
        row(name, f"{len(measured)} of {photos} get a percent", f"mean {fmean(percents):.2f}")


def speed():
    photos = data / "coffee-masks/test/images"
    Path("large").mkdir()
    for photo in sorted(photos.iterdir())[:12]:
        read_picture(photo, 10_000).resize((4900, 2450)).save(Path("large", photo.name), quality=92)
    row("leafwise", "photos a second", "whole command, s", "MB")
    for name, folder in (
        ("one photo", min(photos.iterdir())),
        ("1024x512", photos),
        ("12 megapixels", "large"),
    ):
        rate = median(float(timed(sys.executable, "-c", IN_PYTHON, folder).output) for _ in range(3))
        command = leafwise("measure", folder)
        row(name, f"{rate:.1f}", f"{command.seconds:.2f}", round(command.megabytes))
    if given.peers:
        runs = [
            peer(given.peers, "plantcv_measure.py", data / "coffee-masks/train", photos) for _ in range(3)
        ]
        truth, theirs = read_traced(photos.parent), runs[0].json["percent"]
        pairs = [(traced_percent(truth.roles(p, lambda: None)), theirs[p.name]) for p in truth.tracings]
        rate = median(run.json["photos_per_second"] for run in runs)
        ccc = concordance(*np.array(pairs).T).ccc
        row(
            "PlantCV, 1024x512",
            f"{rate:.1f}",
            f"{runs[-1].seconds:.2f}",
            round(runs[-1].megabytes),
            f"CCC {ccc:.3f}",
        )


if __name__ == "__main__":
    parts = {
        "builtin": builtin,
        "speed": speed,
        "coffee": lambda: traced("coffee", "coffee", lambda _: data / "coffee-masks/train", *IMAGENET),
        "potato": lambda: traced("potato", "potato", lambda _: data / "potato-masks/train"),
        "twenty": twenty,
        "coffee-grades": coffee_grades,
        "tomato-grades": tomato_grades,
    }
    given = arguments(__doc__, parts=list(parts), seeds=[0, 1, 2])
    data = given.data
    for part in given.parts:
        parts[part]()
