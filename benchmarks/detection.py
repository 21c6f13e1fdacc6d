"""The lesion detector beside Ultralytics' yolov5n, and its fusion with a classifier.

    python benchmarks/detection.py DATA [--parts PART...] [--peers PYTHON] [--keep DIR]

The parts are rice, peer, speed, coffee, tomato and study.
`--keep` is an absolute path for the models and runs. `speed` needs those of `rice` and `peer`.
"""

import shutil
import sys
from pathlib import Path
from statistics import median

import numpy as np
from common import arguments, leafwise, peer, row, timed
from methods import STUDIES, compare

from leafwise.datasets.traced import read_traced
from leafwise.images.decode import read_picture
from leafwise.metrics.detection import Named, map50

# The peer learns at about the photos' own size, which gives it most epochs. Both are timed at ours.
SIZE, TIMED_SIZE, MINUTES = 320, 512, 10
IN_PYTHON = """
import sys, time, leafwise
model = leafwise.load(sys.argv[1])
model.measurer
began = time.perf_counter()
print(len(model.measure(sys.argv[2])) / (time.perf_counter() - began))
"""


def rice():
    variants = {"default": [], "no-stride-4": ["finest=false"]}
    for name, settings in variants.items():
        for seed in given.seeds:
            model, options = keep / f"{name}-{seed}.leafwise", [w for s in settings for w in ("--set", s)]
            run = leafwise("train", data / "rice-boxes/train", "--out", model, "--seed", seed, *options)
            scores = leafwise("evaluate", model, data / "rice-boxes/test").json
            row(
                name,
                seed,
                f"mAP {scores['map50']:.3f}",
                scores["count"],
                f"{run.seconds:.0f} s",
                f"{run.megabytes:.0f} MB",
            )


def yolo():
    weights, test = keep / "peer.pt", read_traced(data / "rice-boxes/test")
    if not weights.exists():
        row(
            peer(
                given.peers,
                "ultralytics_detect.py",
                "train",
                data / "rice-boxes/train",
                weights,
                MINUTES,
                SIZE,
            ).json
        )
    run = peer(given.peers, "ultralytics_detect.py", "detect", weights, test.dataset.source, SIZE, 1, 0.001)
    found = [
        Named(np.reshape([box[:4] for box in own], (-1, 4)), [box[5] for box in own], [box[4] for box in own])
        for own in (run.json["found"][photo.name] for photo in test.tracings)
    ]
    row("yolov5n", f"mAP {map50([*map(test.boxes, test.tracings)], found):.3f}", len(found))


def speed():
    photos = sorted(path for path in (data / "rice-boxes").glob("*/*") if path.suffix != ".xml")
    for name in ("300 px", "12 megapixels"):
        Path(name).mkdir()
    for number, photo in enumerate(photos * 2):
        shutil.copy(photo, Path("300 px", f"{number}{photo.suffix}"))
    for photo in photos[::8]:
        read_picture(photo, 10_000).resize((3464, 3464)).save(
            Path("12 megapixels", f"{photo.stem}.jpg"), quality=92
        )
    row("photos a second", "leafwise", "yolov5n", "yolov5n, batches of 16", "yolov5n, ONNX", "our command, s")
    model = keep / "default-0.leafwise"
    peer(given.peers, "ultralytics_detect.py", "export", keep / "peer.pt", TIMED_SIZE)
    for name in ("300 px", "12 megapixels"):
        ours = median(float(timed(sys.executable, "-c", IN_PYTHON, model, name).output) for _ in range(3))
        runs = (
            peer(given.peers, "ultralytics_detect.py", "detect", keep / file, name, TIMED_SIZE, batch, 0.25)
            for file, batch in (("peer.pt", 1), ("peer.pt", 16), ("peer.onnx", 1))
        )
        theirs = [run.json["photos_per_second"] for run in runs]
        row(
            name,
            *(f"{rate:.1f}" for rate in (ours, *theirs, leafwise("measure", name, "--model", model).seconds)),
        )


def fused(name, train, test):
    run = leafwise("train", *train, "--out", keep / f"{name}.leafwise")
    scores = leafwise("evaluate", keep / f"{name}.leafwise", *test).json
    row(
        name,
        f"{run.seconds:.0f} s",
        scores["count"],
        run.json["grading"]["source"],
        run.json["grading"]["accuracy"],
    )
    for source, own in scores["sources"].items():
        row(source, *(f"{key} {share:.1%}" for key, share in own.items()))


def coffee_part(name):
    return data / "coffee" / name, "--labels", data / f"coffee-grades/{name}.csv"


def coffee():
    options = "--recipe", "detector-fusion", "--lesions", data / "coffee-masks/train"
    fused("coffee", [*coffee_part("train"), *options], coffee_part("test"))


def tomato():
    early, late = "Tomato_Early Blight Fungus", "Tomato_Late Blight Water Mold"

    def part(name):
        labels = "--labels", data / f"tomato-grades/{name}_annotations.json"
        names = "--class-names", data / "tomato-grades/labels.csv", "--classes", f"{early},{late}"
        return data / "tomato" / name, *labels, *names

    legend = "--legend", f"255,170,255=lesion:{early}", "--legend", f"85,170,127=lesion:{late}"
    options = "--recipe", "detector-fusion", "--lesions", data / "potato-masks/train", *legend
    options += "--set", "effort=0.5", "--set", "detector.effort=0.4"
    fused("tomato", [*part("train"), *options], part("test"))


def study():
    folder, *labels = coffee_part("train")
    lesions = "--lesions", data / "coffee-masks/train"
    compare(folder, keep / "study", STUDIES / "detector-fusion.toml", *labels, *lesions)


if __name__ == "__main__":
    parts = {"rice": rice, "peer": yolo, "speed": speed, "coffee": coffee, "tomato": tomato, "study": study}
    given = arguments(__doc__, parts=list(parts), seeds=[0], keep=["."])
    data, keep = given.data, Path(given.keep[0])
    for name in given.parts:
        parts[name]()
