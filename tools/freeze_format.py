"""Writes tests/formats/N: a tiny model of each kind in today's format, and what it answers today.

    python tools/freeze_format.py

Run it once, when the format's number goes up. The models learn from drawn leaves, and are of no other use.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image

import leafwise
from leafwise.images.drawn import draw_traced_leaf
from leafwise.images.envi import write_envi
from leafwise.model.archive import DETECTOR_MEMBERS, SEGMENTER, open_model, write_model
from leafwise.model.card import FORMAT

FROZEN = Path(__file__).resolve().parents[1] / "tests/formats" / str(FORMAT)
CONDITIONS = "blight", "mildew"
SIDE, LEAVES = 128, 60
TINY = {"backbone": "test_efficientnet", "pretrained": False, "learning_rate": 0.01}
CLASSIFIER = TINY | {"size": 64, "epochs": 40, "background": 0, "early_scale": 1}
FINDER = TINY | {"size": 96, "patch": 64, "epochs": 120}


def write_leaves(folder, rng):
    rows = ["image,disease,grade"]
    for number in range(LEAVES):
        name = f"{CONDITIONS[number % 2]}/{number}"
        pixels, mask = draw_traced_leaf(CONDITIONS[number % 2], rng, SIDE)
        for path, layer in (
            (f"photos/{name}", pixels),
            (f"traced/{name}", pixels),
            (f"traced/{name}_mask", mask),
        ):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(layer).save(folder / f"{path}.png")
        bands = np.dstack([pixels[::4, ::4, ::-1] / 400, (mask[::4, ::4] == 1) * 0.5])
        write_envi(leafwise.Cube.of(bands, [460, 550, 650, 800]), folder / f"cubes/{name}.hdr")
        rows.append(
            f"{name},{CONDITIONS[number % 2]},{'serious' if (mask == 2).mean() > 0.05 else 'general'}"
        )
    (folder / "grades.csv").write_text("\n".join(rows))


def train_models(learnt, other):
    def train(name, data, **options):
        leafwise.train(data, learnt / f"{name}.leafwise", **options)
        return Path(shutil.copy(learnt / f"{name}.leafwise", FROZEN))

    first = train("classifier", learnt / "photos", settings=CLASSIFIER | {"dense": [8], "glance": 0.8})
    train("hog", learnt / "photos", recipe="hog-svm", settings={"size": 48, "trim": True})
    train("cubes", learnt / "cubes", start=first, settings={"size": 32})
    segmenter = train("segmenter", other / "traced", settings=FINDER)
    detector = train("detector", other / "traced", settings=FINDER | {"finder": "detector"})

    # The tiny segmenter takes the place of the built-in one.
    boxes, outlines = open_model(detector), open_model(segmenter)
    measuring = replace(boxes.measuring, viewing=outlines.measuring.viewing, credits=())
    members = {name: boxes.read(name) for name in DETECTOR_MEMBERS} | {SEGMENTER: outlines.read(SEGMENTER)}
    write_model(detector, replace(boxes.whole_card, measuring=measuring), members)

    graded = {"start": first, "recipe": "quick", "labels": learnt / "grades.csv"}
    for source, lesions in (("area", segmenter), ("fusion", detector)):
        settings = {"network.size": 64, "grade_from": source}
        train(source, learnt / "photos", lesions=lesions, settings=settings, **graded)


def main():
    if FROZEN.exists():
        sys.exit(f"Format {FORMAT} is frozen already.")
    FROZEN.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        learnt, other, new = (Path(scratch, name) for name in ("drawn", "drawn-too", "new"))
        for seed, folder in enumerate((learnt, other, new)):
            write_leaves(folder, np.random.default_rng(seed))
        train_models(learnt, other)
        for number, name in enumerate(CONDITIONS):
            shutil.copy(new / f"photos/{name}/{number}.png", FROZEN / f"drawn-{name}.png")
            write_envi(leafwise.read_cube(new / f"cubes/{name}/{number}.hdr"), FROZEN / f"drawn-{name}.hdr")
        for folder, name in ((learnt, "classifier"), (other, "segmenter")):
            rows = (learnt / f"{name}.split.csv").read_text("utf-8-sig").splitlines()
            photo = next(row.split(",")[0] for row in rows if ",train," in row)
            assert Path(photo).is_relative_to(folder)
            shutil.copy(photo, FROZEN / f"learnt-by-{name}.png")

    answers = {}
    for path in sorted(FROZEN.glob("*.leafwise")):
        model, answers[path.name] = leafwise.load(path), {}
        photos = sorted(FROZEN.glob("drawn-*.hdr" if path.stem == "cubes" else "drawn-*.png"))
        verbs = ["diagnose"] * (path.stem != "segmenter") + ["measure"] * bool(
            model.file.whole_card.measuring
        )
        for verb in verbs:
            results = getattr(model, verb)(photos, lang="en")
            answers[path.name][verb] = [one.to_dict() | {"path": Path(one.path).name} for one in results]
    (FROZEN / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    main()
