"""Ultralytics' yolov5n, from random weights, on photos with Pascal VOC boxes.

python ultralytics_detect.py train FOLDER OUT MINUTES SIZE
python ultralytics_detect.py export MODEL SIZE
python ultralytics_detect.py detect MODEL FOLDER SIZE BATCH CONFIDENCE
"""

import json
import shutil
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import torch
from PIL import Image
from ultralytics import YOLO


def photos_in(folder):
    return sorted(path for path in Path(folder).iterdir() if path.suffix != ".xml")


def train(folder, out, minutes, size):
    root, names = Path("yolo-data").resolve(), []
    for kind in ("images", "labels"):
        (root / kind).mkdir(parents=True)
    for photo in (path for path in photos_in(folder) if path.with_suffix(".xml").exists()):
        lines, (width, height) = [], Image.open(photo).size
        for entry in ElementTree.parse(photo.with_suffix(".xml")).iter("object"):
            if (name := entry.findtext("name")) not in names:
                names.append(name)
            x0, y0, x1, y1 = (float(entry.findtext(f"bndbox/{k}")) for k in ("xmin", "ymin", "xmax", "ymax"))
            box = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
            lines.append(" ".join(map(str, (names.index(name), *box))))
        shutil.copy(photo, root / "images")
        (root / "labels" / f"{photo.stem}.txt").write_text("\n".join(lines))
    (root / "data.yaml").write_text(json.dumps({"train": "images", "val": "images", "names": names}))
    model, threads = YOLO("yolov5n.yaml"), torch.get_num_threads()
    # Ultralytics leaves one core idle, and on a timed run it validates after every epoch.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    model.add_callback("on_train_start", lambda t: setattr(t, "validate", lambda: ({}, 0.0)))
    # `nbs` updates on every batch, which serves a small set far better than its default of every fourth.
    options = {"imgsz": int(size), "nbs": 16, "cache": True, "val": False, "plots": False, "patience": 0}
    model.train(data=root / "data.yaml", time=float(minutes) / 60, project=root, flipud=0.5, **options)
    shutil.copy(model.trainer.last, out)
    print(json.dumps({"epochs": model.trainer.epoch + 1}))


def export(weights, size):
    print(YOLO(weights).export(format="onnx", imgsz=int(size), simplify=False))


def detect(weights, folder, size, batch, confidence):
    model = YOLO(weights, task="detect")
    options = {"imgsz": int(size), "verbose": False, "batch": int(batch), "conf": float(confidence)}
    model.predict(photos_in(folder)[0], **options)
    began = time.perf_counter()
    found = {
        Path(result.path).name: [[*box[:5], result.names[int(box[5])]] for box in result.boxes.data.tolist()]
        for result in model.predict(folder, stream=True, **options)
    }
    print(json.dumps({"photos_per_second": len(found) / (time.perf_counter() - began), "found": found}))


{"train": train, "export": export, "detect": detect}[sys.argv[1]](*sys.argv[2:])
