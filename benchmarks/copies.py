"""Makes augmented copies of photos, as people do before they split a data set.

Written on Pillow alone, apart from leafwise's own augmentation, so that it is a fair test.

    python benchmarks/copies.py SOURCE OUT [--each 2]
"""

import argparse
import random
from pathlib import Path

from PIL import Image, ImageEnhance, ImageOps


def flipped(image, rng):
    return rng.choice([ImageOps.mirror, ImageOps.flip])(image)


def turned(image, rng):
    return image.rotate(rng.choice([90, 180, 270]), expand=True)


def rotated(image, rng):
    return image.rotate(
        rng.uniform(-45, 45), Image.Resampling.BILINEAR, fillcolor=rng.choice(["black", "white"])
    )


def recoloured(image, rng):
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = change(image).enhance(rng.uniform(0.7, 1.3))
    return image


def cropped(image, rng):
    width, height = (side * rng.uniform(0.7, 0.95) for side in image.size)
    left, top = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
    return image.resize(image.size, box=(left, top, left + width, top + height))


def recompressed(image, rng):
    return ImageOps.scale(image, rng.uniform(0.6, 1))


def mixed(image, rng):
    for change in rng.sample([flipped, rotated, recoloured, cropped], 2):
        image = change(image, rng)
    return image


CHANGES = [flipped, turned, rotated, recoloured, cropped, recompressed, mixed]


def write_copies(source: Path, out: Path, each: int, seed: int = 0) -> dict[Path, tuple[Path, str]]:
    """Class folders of originals and copies. Gives each copy's (original, change)."""
    rng, copies = random.Random(seed), {}
    for number, path in enumerate(sorted(source.glob("*/*"))):
        original = out / path.parent.name / f"{number}{path.suffix}"
        original.parent.mkdir(parents=True, exist_ok=True)
        original.write_bytes(path.read_bytes())
        with Image.open(path) as image:
            for change in rng.sample(CHANGES, each):
                copy = original.with_name(f"{number}_{change.__name__}.jpg")
                quality = rng.randint(25, 60) if change is recompressed else 90
                change(image.convert("RGB"), rng).save(copy, quality=quality)
                copies[copy] = original, change.__name__
    return copies


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--each", type=int, default=2)
    arguments = parser.parse_args()
    print(len(write_copies(arguments.source, arguments.out, arguments.each)), "copies")
