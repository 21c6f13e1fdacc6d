"""Builds the built-in model's segmenter and puts it beside the classifier.

python tools/build_segmenter.py DATA

It learns from the traced coffee leaves; from lab photos of other crops, with model-labelled masks; and from
synthetic lesions and scenes. It sees no potato photo, so that `potato-masks` tests an unseen crop.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from build_builtin import PLANTVILLAGE, SETS, WEIGHTS
from model_labels import label
from PIL import Image
from synthetic_scenes import on_sheet, sheet, with_lesions, with_objects, yellowed

import leafwise
from leafwise.cli.terminal import Terminal
from leafwise.datasets.traced import read_traced
from leafwise.images.decode import fit, read_picture
from leafwise.images.drawn import CONDITIONS, draw_traced_leaf
from leafwise.model.archive import (
    BUILTIN_PATH,
    CLASSIFIER_MEMBERS,
    SEGMENTER_MEMBERS,
    open_model,
    write_model,
)
from leafwise.parallel import ordered_map
from leafwise.recipes.load import load_recipe
from leafwise.severity.leaf_map import ROLES
from leafwise.training.job import TracedJob
from leafwise.training.measuring import run_measuring
from leafwise.training.segmenting import segmenter_start

SIDE = 256
COLOURS = np.array([(0, 0, 0), (0, 176, 0), (255, 0, 0), (255, 255, 255)], np.uint8)
# Folder: the most photos taken from it.
HEALTHY = dict.fromkeys(
    (
        *("tomato/train/healthy", "citrus/train/healthy"),
        *(f"other-crops/train/{crop}_healthy" for crop in ("apple", "pepper", "strawberry")),
    ),
    80,
)
DISEASED = {
    **{f"tomato/train/{name}": 300 for name in ("early_blight", "late_blight")},
    **{f"tomato/train/{name}": 60 for name in ("septoria_leaf_spot", "bacterial_spot")},
    **{f"other-crops/train/{name}": 60 for name in ("apple_black_rot", "pepper_bacterial_spot")},
}
COFFEE_WEIGHT = 3
SETTINGS = {"backbone": "mobilenetv3-large", "size": 320, "colour": 0.22, "background": 0.2}
# Smooth lesions come in a short second stage: shown from the start, they cost accuracy on real ones.
STAGES = ((0, {"effort": 1.75}), (0.2, {"effort": 0.4, "learning_rate": 0.001}))


def scenes(job, smooth):
    """The (pixels, roles) of one photo. `smooth` is the share with untextured lesions on their edge."""
    number, (photo, healthy) = job
    rng = np.random.default_rng(number)
    if photo is None:
        empty = sheet(SIDE, rng).clip(0, 255).astype(np.uint8), np.zeros((SIDE, SIDE), np.uint8)
        drawn = draw_traced_leaf(CONDITIONS[number // 3 % 4], rng)
        if number % 3:
            return [with_objects(*empty, rng, 230)]
        return (
            [drawn, with_lesions(*draw_traced_leaf("healthy", rng), rng, 3 * smooth)] if smooth else [drawn]
        )
    pixels = fit(read_picture(photo, SIDE), (SIDE, SIDE))
    if (roles := label(pixels, healthy)) is None:
        return []
    if not healthy:
        return [(pixels, roles)]
    sick = [
        with_lesions(yellowed(pixels, roles, rng) if n % 2 else pixels, roles, rng, smooth) for n in range(5)
    ]
    moved = [with_objects(*on_sheet(*scene, rng), rng, 70) for scene in ((pixels, roles), sick.pop())]
    return [(pixels, roles), *sick, *moved]


def write_photos(data, folder, smooth):
    shutil.copytree(data / "coffee-masks/train", folder / "coffee", copy_function=shutil.copyfile)
    jobs = [
        (photo, folders is HEALTHY)
        for folders in (HEALTHY, DISEASED)
        for name, most in folders.items()
        for photo in sorted((data / name).iterdir())[:most]
    ]
    for number, made in enumerate(
        ordered_map(partial(scenes, smooth=smooth), enumerate(jobs + [(None, True)] * 300))
    ):
        for variant, (pixels, roles) in enumerate(made):
            Image.fromarray(pixels).save(folder / f"s{number}-{variant}.jpg", quality=80 + number % 16)
            Image.fromarray(COLOURS[roles]).save(folder / f"s{number}-{variant}_mask.png", compress_level=1)


def train_stage(data, out, source, smooth, settings):
    progress, recipe = (
        Terminal("en"),
        load_recipe("default", {f"segmenter.{k}": v for k, v in (SETTINGS | settings).items()}),
    )
    how, start = segmenter_start(recipe.segmenter, source, progress)
    recipe = msgspec.structs.replace(recipe, segmenter=how)
    with tempfile.TemporaryDirectory() as scratch:
        write_photos(data, folder := Path(scratch), smooth)
        traced = read_traced(
            folder, {",".join(map(str, c)): role for c, role in zip(COLOURS, ROLES, strict=True)}
        )
        samples = [
            replace(s, weight=COFFEE_WEIGHT if "coffee" in s.path.parts else 1)
            for s in traced.dataset.samples
        ]
        traced = replace(traced, dataset=replace(traced.dataset, samples=samples))
        recipe = msgspec.structs.replace(recipe, answers=type(recipe.answers)(held_out=0.03))
        done = run_measuring(TracedJob(traced, recipe, start, 0, folder / "resume", progress))

    classifier = open_model(BUILTIN_PATH)
    members = {name: classifier.read(name) for name in CLASSIFIER_MEMBERS} | done.members
    measuring = msgspec.structs.replace(
        done.card,
        in_diagnosis=False,
        started_from=how.backbone,
        data="traced coffee leaves; model-labelled lab photos; synthetic lesions",
        credits=(SETS["coffee"][3], PLANTVILLAGE, SETS["citrus"][3], WEIGHTS[0]),
    )
    write_model(out, msgspec.structs.replace(classifier.card, measuring=measuring), members)


def add_scores(data, out):
    model = open_model(out)
    members = {name: model.read(name) for name in (*CLASSIFIER_MEMBERS, *SEGMENTER_MEMBERS)}
    # Its own held-out photos are mostly synthetic, so the card gives real ones.
    coffee, potato = (leafwise.evaluate(out, data / f"{crop}-masks/test") for crop in ("coffee", "potato"))
    others = {"coffee": coffee, "potato, a crop that it never saw": potato}
    measuring = msgspec.structs.replace(model.measuring, scores=coffee, other_scores=others)
    write_model(out, msgspec.structs.replace(model.card, measuring=measuring), members)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    given = parser.parse_args()
    for number, stage in enumerate(STAGES):
        train_stage(given.data, BUILTIN_PATH, BUILTIN_PATH if number else None, *stage)
    add_scores(given.data, BUILTIN_PATH)
