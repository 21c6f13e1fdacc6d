"""Builds the built-in model from the public sets' `train` folders, and scores it on their `test` folders.

python tools/build_builtin.py DATA

This makes the classifier alone: run build_segmenter.py after it.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import msgspec

import leafwise
from leafwise.cli.terminal import Terminal
from leafwise.datasets.dataset import Dataset
from leafwise.datasets.read import read_dataset
from leafwise.model.archive import BUILTIN_PATH, write_model
from leafwise.model.card import Credit
from leafwise.recipes.load import load_recipe
from leafwise.training.job import Resumes
from leafwise.training.run import run_training
from leafwise.training.start import resolve_start

PLANTVILLAGE = Credit("PlantVillage", "Hughes and Salathé 2015; Mohanty et al. 2016", "CC BY-SA 3.0")
# Folder: (the crop that its class names leave out, where the photos were taken, how often shown, credit).
SETS = {
    "tomato": ("tomato", "lab", 1, PLANTVILLAGE),
    "other-crops": (None, "lab", 0.8, PLANTVILLAGE),
    "citrus": ("citrus", "lab", 1.5, Credit("Citrus leaves", "Rauf et al. 2019", "CC BY 4.0")),
    "coffee": ("coffee", "lab", 1, Credit("BRACOL", "Esgario, Krohling and Ventura 2020", "MIT")),
    "beans": ("bean", "field", 1, Credit("iBean", "Makerere AI Lab; labelled by NaCRRI", "MIT")),
    "field": (None, "field", 1.7, Credit("PlantDoc", "Singh et al. 2020", "CC BY 4.0")),
}
WEIGHTS = (
    Credit("MobileNetV3 ImageNet weights", "timm (Wightman)", "Apache-2.0"),
    Credit("DINOv2 (teacher)", "Meta AI", "Apache-2.0"),
)


def combined(data: Path, names: list[str]) -> Dataset:
    samples = []
    for name in names:
        crop, _, weight, _ = SETS[name]
        for sample in read_dataset(data / name / "train").samples:
            label = f"{crop}_{sample.label.removeprefix(f'{crop}_')}" if crop else sample.label
            samples.append(replace(sample, label=label, weight=weight))
    return Dataset("public leaf photos", samples)


def build(data: Path, out: Path, names: list[str], settings: dict[str, object]) -> None:
    progress, resumes = Terminal("en"), Resumes.beside(out)
    recipe = load_recipe(Path(__file__).with_name("builtin.toml"), settings)
    done = run_training(combined(data, names), *resolve_start(recipe, None, progress), 0, resumes, progress)
    card = msgspec.structs.replace(done.card, credits=(*dict.fromkeys(SETS[n][3] for n in names), *WEIGHTS))
    write_model(out, card, done.members)
    scores = {}
    for name in names:
        crop, place, _, _ = SETS[name]
        test = data / name / "test"
        scores[f"{place}: {name}"] = leafwise.evaluate(
            out, test, crop=crop, limit_to_crop=False, robustness=False
        )
    write_model(out, msgspec.structs.replace(card, other_scores=scores), done.members)
    resumes.remove()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    build(parser.parse_args().data, BUILTIN_PATH, list(SETS), {})
