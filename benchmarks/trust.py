"""When models say that they do not know, and what a leak does to a score.

python benchmarks/trust.py DATA [--parts builtin tomato left-out leak]
"""

import shutil
from pathlib import Path

import numpy as np
from common import arguments, row
from copies import write_copies

import leafwise

LEFT_OUT = ("early_blight", "leaf_mold", "spider_mites")


def named(model, photos):
    return np.mean([result.status == "ok" for result in leafwise.diagnose(photos, model=model)])


def builtin(data):
    row("test set", "photos", "leaked", "accuracy", "answered", "right when answered", "calibration error")
    crops = {
        "tomato": "tomato",
        "other-crops": None,
        "citrus": "citrus",
        "coffee": "coffee",
        "beans": "bean",
        "field": None,
    }
    for name, crop in crops.items():
        scores = leafwise.evaluate(
            "builtin", data / name / "test", crop=crop, limit_to_crop=False, robustness=False
        )
        shares = (
            f"{share:.1%}" for share in (scores.accuracy, scores.answered, scores.accuracy_when_answered)
        )
        row(name, scores.count, scores.leaked, *shares, f"{scores.calibration_error:.3f}")
    for name in ("not-leaves", "other-plants"):
        row(f"no disease named for {name}", f"{1 - named('builtin', data / 'unknown' / name):.1%}")


def tomato(data):
    leafwise.train(data / "tomato/train", "m.leafwise")
    row(
        "a tomato model names a disease for field tomato",
        f"{named('m.leafwise', data.glob('field/*/tomato_*')):.1%}",
    )


def left_out(data):
    for disease in LEFT_OUT:
        others = [folder.name for folder in (data / "tomato/train").iterdir() if folder.name != disease]
        leafwise.train(data / "tomato/train", "m.leafwise", classes=others)
        known = named("m.leafwise", [data / "tomato/test" / name for name in others])
        row(
            f"{disease} left out",
            f"no name {1 - named('m.leafwise', data / 'tomato/test' / disease):.1%}",
            f"others answered {known:.1%}",
        )


def leak(data):
    write_copies(data / "citrus/train", Path("augmented"), each=6)
    photos = sorted(Path("augmented").glob("*/*"))
    for photo, draw in zip(photos, np.random.default_rng(0).random(len(photos)), strict=True):
        folder = Path("random", "test" if draw < 0.2 else "train", photo.parent.name)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, folder)
    leafwise.train("random/train", "m.leafwise")
    results = leafwise.diagnose("random/test", model="m.leafwise")
    naive = np.mean([result.candidates[0].label == Path(result.path).parent.name for result in results])
    row("augmented, then split at random", f"{naive:.1%} of {len(results)}")
    card = leafwise.train("augmented", "m.leafwise")
    low, high = card.scores.accuracy_interval
    row(
        "as leafwise reports that folder",
        f"{card.scores.accuracy:.1%} ({low:.1%} to {high:.1%}) of {card.scores.count}",
    )
    scores = leafwise.evaluate("m.leafwise", data / "citrus/test", robustness=False)
    row("citrus/test", f"{scores.accuracy:.1%} of {scores.count}", f"{scores.leaked} leaked")


if __name__ == "__main__":
    parts = {"builtin": builtin, "tomato": tomato, "left-out": left_out, "leak": leak}
    given = arguments(__doc__, parts=list(parts))
    for part in given.parts:
        parts[part](given.data)
