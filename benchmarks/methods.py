"""The published methods' studies, shortened to fit two cores.

    python benchmarks/methods.py DATA [--parts dm-mobilenetv3 leaf-transfer hard-samples parts] [--keep DIR]

`--keep` is an absolute path for the reports and finished runs, from which a stopped run goes on.
"""

import shutil
from pathlib import Path

from common import arguments, leafwise, row

STUDIES = Path(__file__).resolve().with_name("studies")
SIX_CLASSES = "healthy,bacterial_spot,early_blight,late_blight,leaf_mold,septoria_leaf_spot"
# Each in the default recipe, at a length that takes about the same time.
PARTS = {
    "focal loss": 'loss = "focal", label_smoothing = 0',
    "dilation and GLU": 'dilation = [2, 4], activation = "glu", effort = 0.5',
    "dense top": "dense = [2048, 2048], dropout = 0.5, effort = 0.6",
    "hard-sample round": "rounds = 1",
}


def compare(data, out, study, *options):
    run = leafwise("compare", data, "--out", out, "--study", study, *options)
    print((out / "compare.md").read_text(encoding="utf-8"))
    row(out.name, f"{run.seconds / 60:.1f} minutes", f"{run.megabytes:.0f} MB")
    return run.json


def train_and_test(name, folder, *options):
    run = leafwise("train", folder / "train", "--out", "m.leafwise", *options)
    scores = leafwise("evaluate", "m.leafwise", folder / "test").json
    shares = (f"{key} {scores[key]:.1%}" for key in ("accuracy", "balanced_accuracy"))
    row(name, f"{run.seconds:.0f} s", *shares, f"of {scores['count']} test photos", run.json["hard_rounds"])


def dm_mobilenetv3(data, out):
    compare(data / "tomato/train", out, STUDIES / "dm-mobilenetv3.toml", "--classes", SIX_CLASSES)


def leaf_transfer(data, out):
    pretrain = "--set", f"pretrain=[{data / 'tomato'},{data / 'other-crops'}]"
    compare(data / "citrus", out, STUDIES / "leaf-transfer.toml", *pretrain)
    train_and_test("the recipe as it ships", data / "citrus", "--recipe", "leaf-transfer", *pretrain)


def four_to_one(data):
    """Every healthy training photo, and a quarter as many diseased ones. The test part stays whole."""
    folder = Path("beans")
    for part in ("train", "test"):
        healthy, sick = (
            sorted(data.glob(f"beans/{part}/{name}/*")) for name in ("healthy", "angular_leaf_spot")
        )
        for photo in healthy + (sick if part == "test" else sick[::4][: len(healthy) // 4]):
            (folder / part / photo.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, folder / part / photo.parent.name)
    return folder


def hard_samples(data, out):
    beans = four_to_one(data)
    compare(beans / "train", out, "hard-samples")
    train_and_test("the recipe as it ships", beans, "--recipe", "hard-samples")


def parts(data, out):
    """A part must win on every set, so the smallest set comes first, and only its winners go on."""
    left = PARTS
    for name in ("citrus", "beans", "coffee", "tomato"):
        rows = ", ".join(f'{{ name = "{part}", settings = {{ {PARTS[part]} }} }}' for part in left)
        Path("parts.toml").write_text(
            f'folds = 3\nsettings.effort = 0.7\n[[experiments]]\nrows = [{{ name = "default" }}, {rows}]'
        )
        default, *others = compare(data / name / "train", out / name, "parts.toml")
        if not (left := [other["name"] for other in others if other["accuracy"] > default["accuracy"]]):
            break


if __name__ == "__main__":
    studies = {
        "dm-mobilenetv3": dm_mobilenetv3,
        "leaf-transfer": leaf_transfer,
        "hard-samples": hard_samples,
        "parts": parts,
    }
    given = arguments(__doc__, parts=list(studies), keep=["."])
    for part in given.parts:
        studies[part](given.data, Path(given.keep[0], part))
