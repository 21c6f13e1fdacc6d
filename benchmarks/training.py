"""Each recipe's accuracy on each set's `test` folder and the whole command's time, beside fastai.

python benchmarks/training.py DATA [--peers PYTHON] [--recipes default thorough] [--sets ...]
"""

from statistics import mean

from common import arguments, leafwise, peer, row


def main():
    given = arguments(__doc__, recipes=["default", "thorough"], sets=["tomato", "beans", "citrus", "coffee"])
    row(
        "set",
        "recipe",
        "accuracy",
        "by seed",
        "seconds",
        "MB",
        "its own estimate",
        "calibration error",
        "answered",
    )
    for name in given.sets:
        folder = given.data / name
        if given.peers:
            run = peer(given.peers, "fastai_train.py", folder)
            row(
                name,
                "fastai",
                f"{run.json['accuracy']:.1%}",
                "",
                round(run.json["seconds"]),
                round(run.megabytes),
            )
        for recipe in given.recipes:
            runs, scores = [], []
            for seed in range(1 if name == "tomato" else 3):
                runs.append(
                    leafwise(
                        "train", folder / "train", "--out", "m.leafwise", "--recipe", recipe, "--seed", seed
                    )
                )
                scores.append(leafwise("evaluate", "m.leafwise", folder / "test").json)
            # Over every test photo, as the peer is scored.
            accuracies = [score.get("accuracy_with_leaked", score["accuracy"]) for score in scores]
            row(
                name,
                recipe,
                f"{mean(accuracies):.1%}",
                ", ".join(f"{accuracy:.1%}" for accuracy in accuracies),
                round(mean(run.seconds for run in runs)),
                round(max(run.megabytes for run in runs)),
                f"{mean(run.json['scores']['accuracy'] for run in runs):.1%}",
                f"{mean(score['calibration_error'] for score in scores):.3f}",
                f"{mean(score['answered'] for score in scores):.1%}",
            )


if __name__ == "__main__":
    main()
