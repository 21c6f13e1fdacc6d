"""The quick recipe on crops that its features never saw, and its time.

    python benchmarks/quick.py DATA

The built-in model has seen every crop here, so this first builds a smaller twin of it: the same recipe,
for 8 epochs, on `other-crops` and `field` alone. (`other-crops` has one citrus class.)
"""

import sys
from pathlib import Path

from common import arguments, leafwise, row

sys.path.append(str(Path(__file__).resolve().parents[1] / "tools"))
from build_builtin import build


def main():
    data, twin = arguments(__doc__).data, Path("twin.leafwise")
    build(data, twin, ["other-crops", "field"], {"epochs": 8})
    row("set", "photos", "seconds", "accuracy on test", "its own estimate")
    for name in ("beans", "citrus", "coffee"):
        run = leafwise(
            "train", data / name / "train", "--out", "m.leafwise", "--recipe", "quick", "--from", twin
        )
        scores = leafwise("evaluate", "m.leafwise", data / name / "test").json
        accuracy, own = scores.get("accuracy_with_leaked", scores["accuracy"]), run.json["scores"]["accuracy"]
        row(name, run.json["data"]["trained_on"], f"{run.seconds:.1f}", f"{accuracy:.1%}", f"{own:.1%}")


if __name__ == "__main__":
    main()
