"""Diagnosis with the built-in model, beside Ultralytics' yolo11n-cls as .pt and as ONNX.

    python benchmarks/diagnosis.py DATA [--peers PYTHON]

Photos a second are timed inside the process, once the model has loaded and seen one photo, for both tools.
The large JPEGs are real phone pictures from `formats`: one of 8 megapixels, and a HEIC of 12 saved as JPEG.
"""

import shutil
import sys
from pathlib import Path
from statistics import median

from common import arguments, leafwise, peer, row, timed

from leafwise.images.decode import read_picture

IN_PYTHON = """
import pathlib, sys, time, leafwise
model = leafwise.load()
model.diagnose(min(pathlib.Path(sys.argv[1]).iterdir()))
began = time.perf_counter()
print(len(model.diagnose(sys.argv[1])) / (time.perf_counter() - began))
"""
REPEATS = 3


def folder_of(name, photos):
    Path(name).mkdir()
    for number, photo in enumerate(photos):
        shutil.copy(photo, Path(name, f"{number}.jpg"))
    return name


def main():
    given = arguments(__doc__)
    read_picture(given.data / "formats/IMG_5195.HEIC", 10_000).save("phone.jpg", quality=92, icc_profile=None)
    folders = {
        "8 to 12 megapixels": folder_of("large", [given.data / "formats/jolla.jpg", "phone.jpg"] * 50),
        "256 px, lab": folder_of(
            "lab", [p for s in ("tomato", "other-crops") for p in given.data.glob(f"{s}/test/*/*")]
        ),
        "320 px, field": folder_of("field", list(given.data.glob("field/test/*/*")) * 3),
    }
    models = ["yolo11n-cls.pt", "yolo11n-cls.onnx"] if given.peers else []
    if given.peers:
        peer(given.peers, "ultralytics_predict.py", "prepare", ".")

    row("photos a second", "leafwise", "whole command", *models)
    for name, folder in folders.items():
        # In turns, so that a busy spell on the machine falls on all alike.
        passes = [
            [
                float(timed(sys.executable, "-c", IN_PYTHON, folder).output),
                *(
                    peer(given.peers, "ultralytics_predict.py", m, folder, 1).json["photos_per_second"]
                    for m in models
                ),
            ]
            for _ in range(REPEATS)
        ]
        (ours, *theirs), command = map(median, zip(*passes, strict=True)), leafwise("diagnose", folder)
        row(name, round(ours), round(len(command.json) / command.seconds), *map(round, theirs))

    row("one phone photo", "seconds", "MB")
    tools = {"leafwise": lambda: leafwise("diagnose", "phone.jpg")}
    tools |= {m: lambda m=m: peer(given.peers, "ultralytics_predict.py", m, "phone.jpg", 1) for m in models}
    for name, start in tools.items():
        runs = [start() for _ in range(5)]
        row(name, f"{median(run.seconds for run in runs):.2f}", round(runs[0].megabytes))


if __name__ == "__main__":
    main()
