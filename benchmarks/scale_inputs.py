"""Large sets for timing, made from the public photos. They are synthetic: their accuracies mean nothing."""

import csv
import os
import random
from pathlib import Path

import numpy as np
from copies import mixed
from PIL import Image

from leafwise.parallel import ordered_map

SETS = "tomato", "other-crops", "beans", "citrus", "field"
COPIES = 4
LARGE_WH = 4896, 2448


def linked(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    os.link(source, target)


def write_many(data, folder):
    """Each leaf with three augmented copies, as large public sets are. `classes` has 200 arbitrary ones."""
    leaves = sorted(path for name in SETS for path in data.glob(f"{name}/*/*/*"))
    random.Random(0).shuffle(leaves)
    classes = sorted({(path.parts[-4], path.parts[-2]) for path in leaves})
    leaves = [leaves[n % len(leaves)] for n in range(30_000 // COPIES)]

    def write(number):
        leaf, rng = leaves[number], random.Random(number)
        label = f"class_{classes.index((leaf.parts[-4], leaf.parts[-2])) % 10}"
        with Image.open(leaf) as image:
            for copy in range(COPIES):
                path = folder / "30000" / label / f"{number}_{copy}.jpg"
                path.parent.mkdir(parents=True, exist_ok=True)
                (mixed(image.convert("RGB"), rng) if copy else image.convert("RGB")).save(path, quality=90)
                if number < 3000 // COPIES:
                    linked(path, folder / "3000" / label / path.name)
        first = path.with_name(f"{number}_0.jpg")
        if number < 6000:
            linked(first, folder / "classes" / f"class_{number % 200}" / first.name)
        if number < 20:
            linked(first, folder / "20" / f"class_{number % 2}" / first.name)

    list(ordered_map(write, range(len(leaves))))


def write_large(data, folder):
    """Coffee leaves enlarged to 12 megapixels, with a sensor's grain; a tenth of them with their masks."""
    photos = sorted(data.glob("coffee-masks/*/images/*"))
    random.Random(0).shuffle(photos)
    grain = np.random.default_rng(0).integers(-4, 5, (*LARGE_WH[::-1], 1), np.int16)

    def write(number):
        source = photos[number % len(photos)]
        path = folder / "large-500" / f"class_{number % len(photos) % 4}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.asarray(Image.open(source).resize(LARGE_WH, Image.Resampling.BILINEAR))
        Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)
        if number < 50:
            linked(path, folder / "large-50" / path.parent.name / path.name)
            linked(path, folder / "traced-50/images" / path.name)
            (masks := folder / "traced-50/masks").mkdir(exist_ok=True)
            mask = Image.open(source.parents[1] / "masks" / f"{source.stem}_mask.png")
            mask.resize(LARGE_WH, Image.Resampling.NEAREST).save(masks / f"{number}.png", compress_level=1)

    list(ordered_map(write, range(500)))


def write_heic(data, folder):
    """One real phone photo of 12 megapixels, many times."""
    for count in (5, 50):
        (folder / f"heic-{count}").mkdir()
        for number in range(count):
            (folder / f"heic-{count}/{number}.heic").write_bytes(
                (data / "formats/IMG_5195.HEIC").read_bytes()
            )


def write_trials(_, folder):
    """Random severities, ten leaves a photo, with their sheets."""
    rng = random.Random(0)
    for count in (20, 3000, 30_000):
        (trial := folder / f"trial-{count}").mkdir()
        leaves = [(f"{n // 10}.jpg", n % 10 + 1) for n in range(count)]
        tables = {
            "results.csv": [("path", "leaf", "severity_percent"), *((*n, rng.random() * 50) for n in leaves)],
            "sheet.csv": [
                ("file", "leaf", "variety", "rep"),
                *((*leaf, f"v{n // 40}", n // 10 % 4) for n, leaf in enumerate(leaves)),
            ],
        }
        for name, rows in tables.items():
            with (trial / name).open("w", newline="") as stream:
                csv.writer(stream).writerows(rows)


def write_inputs(data: Path, folder: Path) -> None:
    if not (finished := folder / "finished").exists():
        folder.mkdir(parents=True)
        for write in (write_many, write_large, write_heic, write_trials):
            write(data, folder)
        finished.touch()
