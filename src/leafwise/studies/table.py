"""The outcomes of one experiment's runs into its table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

import msgspec
import numpy as np

from leafwise.arrays import Flags, Floats, Ints
from leafwise.metrics.classification import confusion_matrix, effective_count, precision_recall_f1
from leafwise.metrics.comparison import holm, mean_interval, paired_p_value, share_interval
from leafwise.recipes.load import as_text
from leafwise.recipes.schema import GradientStage, Recipe
from leafwise.studies.outcome import Failure, Outcome, Tested
from leafwise.studies.study import Variant

Interval = tuple[float, float]
SHARES = ("accuracy", "precision", "recall", "f1")
_SIGNIFICANT = 0.05
_LEAST_FRESH = 20


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """Figures are means over the folds. Precision, recall and F1 are means over the classes."""

    experiment: str
    name: str
    status: Literal["ok", "error"]
    message: str | None = None
    folds: int
    count: int | None = None
    leaked: int | None = None
    """Photos left out of every row, because some row's starting weights had learnt from their leaves."""
    untested_classes: tuple[str, ...] = ()
    """No fold could hold out a photo of these."""
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    precision: float | None = None
    precision_interval: Interval | None = None
    recall: float | None = None
    recall_interval: Interval | None = None
    f1: float | None = None
    f1_interval: Interval | None = None
    loss: float | None = None
    loss_interval: Interval | None = None
    fold_accuracies: tuple[float, ...] = ()
    gap: float | None = None
    """The best row's accuracy less this one's."""
    p_value: float | None = None
    verdict: Literal["best", "noise", "worse", "seen"] | None = None
    test_accuracy: float | None = None
    training_seconds: float | None = None
    parameters: int | None = None
    gmac: float | None = None
    depth: int | None = None
    megabytes: float | None = None
    milliseconds_per_photo: float | None = None
    hard_photos: float | None = None
    """In the first hard-sample round."""
    hard_rounds_kept: float | None = None
    schedule: str
    recipe: str
    start: str | None
    settings: str


@dataclass(frozen=True)
class Result:
    row: Row
    confusion: Ints | None = None
    """Summed over the folds."""
    curve: Floats | None = None
    """(points, the fields of a `CurvePoint`), averaged over the folds."""
    by_epoch: bool = True


Attempt = tuple[Variant, Sequence[Outcome | Failure]]


def tabulate(attempts: Sequence[Attempt], labels: Ints, groups: Ints, classes: Sequence[str]) -> list[Result]:
    """Every row is scored on the same photos."""
    done = {
        n: [outcome for outcome in outcomes if isinstance(outcome, Outcome)]
        for n, (_, outcomes) in enumerate(attempts)
        if all(isinstance(outcome, Outcome) for outcome in outcomes)
    }
    results = [Result(_bare_row(*attempt)) for attempt in attempts]
    if not done:
        return results
    by_fold = list(zip(*done.values(), strict=True))
    fresh = [~np.any([outcome.fold.seen_before for outcome in fold], axis=0) for fold in by_fold]
    tainted = set()
    held = [np.array(fold[0].fold.samples) for fold in by_fold]
    tested, kept = labels[np.concatenate(held)], np.concatenate(fresh)
    if (
        not all(map(np.any, fresh))
        or kept.sum() < min(_LEAST_FRESH, len(kept))
        or set(tested[kept]) != set(tested)
    ):
        # Too little is left to be fair on, so such rows are shown but take no part in the ranking.
        tainted = {n for n, outcomes in done.items() if any(any(o.fold.seen_before) for o in outcomes)}
        fresh = [np.ones_like(photos) for photos in fresh]
    fair = [outcome for n, outcomes in done.items() if n not in tainted for outcome in outcomes]
    fresh_test = ~np.any([outcome.test.seen_before for outcome in fair or by_fold[0]], axis=0)

    leaves = np.array(
        [effective_count(groups[fold[photos]]) for fold, photos in zip(held, fresh, strict=True)]
    )
    untested = tuple(name for number, name in enumerate(classes) if number not in tested)
    for n, outcomes in done.items():
        row = msgspec.structs.replace(results[n].row, untested_classes=untested)
        results[n] = _scored(attempts[n][0], row, outcomes, fresh, fresh_test, labels, leaves)
    right = {
        n: [_right(outcome.fold, labels)[photos] for outcome, photos in zip(done[n], fresh, strict=True)]
        for n in done
        if n not in tainted
    }
    ranked = _ranked(right, leaves) | {n: {"verdict": "seen"} for n in tainted}
    return [
        replace(r, row=msgspec.structs.replace(r.row, **ranked.get(n, {}))) for n, r in enumerate(results)
    ]


def _ranked(right: dict[int, list[Flags]], leaves: Floats) -> dict[int, dict[str, Any]]:
    if not right:
        return {}
    accuracy = {n: float(np.mean([fold.mean() for fold in folds])) for n, folds in right.items()}
    best, *others = sorted(right, key=lambda n: -accuracy[n])
    p_values = holm(np.array([paired_p_value(right[best], right[n], leaves) for n in others])).tolist()
    return {best: {"gap": 0.0, "verdict": "best"}} | {
        n: {
            "gap": accuracy[best] - accuracy[n],
            "p_value": p,
            "verdict": "worse" if p < _SIGNIFICANT else "noise",
        }
        for n, p in zip(others, p_values, strict=True)
    }


def _scored(
    variant: Variant,
    row: Row,
    outcomes: list[Outcome],
    fresh: list[Flags],
    fresh_test: Flags,
    labels: Ints,
    leaves: Floats,
) -> Result:
    classes, folds = (
        int(labels.max()) + 1,
        list(zip((outcome.fold for outcome in outcomes), fresh, strict=True)),
    )
    confusions = [
        confusion_matrix(labels[f.samples][kept], np.array(f.predicted)[kept], classes) for f, kept in folds
    ]
    counts = np.array([kept.sum() for kept in fresh])
    figures: dict[str, Any] = {
        "count": int(counts.sum()),
        "leaked": sum(int((~kept).sum()) for kept in fresh),
    }
    shares = np.array([_shares(confusion) for confusion in confusions]).T
    for name, values in zip(SHARES, shares, strict=True):
        figures |= {name: float(values.mean()), f"{name}_interval": share_interval(values, leaves)}
    losses = np.array([np.array(fold.losses)[kept].mean() for fold, kept in folds])
    low, high = mean_interval(losses)
    figures |= {"loss": float(losses.mean()), "loss_interval": (max(low, 0.0), high)}
    if fresh_test.any():
        figures["test_accuracy"] = float(np.mean([_right(o.test, labels)[fresh_test] for o in outcomes]))
    if outcomes[0].hard_rounds:
        figures["hard_photos"] = float(np.mean([o.hard_rounds[0].photos for o in outcomes]))
        figures["hard_rounds_kept"] = float(np.mean([sum(r.kept for r in o.hard_rounds) for o in outcomes]))
    row = msgspec.structs.replace(
        row,
        **figures,
        fold_accuracies=tuple(shares[0].tolist()),
        training_seconds=float(np.mean([outcome.seconds for outcome in outcomes])),
        parameters=outcomes[0].parameters,
        gmac=outcomes[0].gmac,
        depth=outcomes[0].depth,
        megabytes=float(np.mean([outcome.megabytes for outcome in outcomes])),
        milliseconds_per_photo=float(np.median([outcome.milliseconds for outcome in outcomes])),
    )
    points = min(len(outcome.curve) for outcome in outcomes)
    curve = np.mean([outcome.curve[:points] for outcome in outcomes], axis=0)
    return Result(row, np.sum(confusions, axis=0), curve, by_epoch=bool(variant.recipe.gradient_stages))


def _shares(confusion: Ints) -> list[float]:
    present = confusion.sum(axis=1) > 0
    return [
        confusion.trace() / confusion.sum(),
        *(float(s[present].mean()) for s in precision_recall_f1(confusion)),
    ]


def _right(tested: Tested, labels: Ints) -> Flags:
    return labels[tested.samples] == tested.predicted


def _bare_row(variant: Variant, outcomes: Sequence[Outcome | Failure]) -> Row:
    failure = next((outcome for outcome in outcomes if isinstance(outcome, Failure)), None)
    return Row(
        experiment=variant.experiment,
        name=variant.name,
        status="error" if failure else "ok",
        message=failure.message if failure else None,
        folds=variant.folds,
        schedule=_schedule(variant.recipe),
        recipe=variant.source,
        start=None if variant.start is None else str(variant.start),
        settings=as_text(variant.settings, " "),
    )


def _schedule(recipe: Recipe) -> str:
    def length(stage: GradientStage) -> str:
        frozen = (
            "frozen" if stage.on_features else f"{stage.frozen:.0%} frozen" if stage.frozen else "all layers"
        )
        return f"{stage.epochs:g} epochs, {frozen}" if stage.epochs else f"effort {stage.effort:g}, {frozen}"

    parts = [f"{recipe.network.size} px"] + ["random start"] * (not recipe.network.pretrained)
    if recipe.pretrain_folders:
        parts.append(f"pre-training {length(recipe.pretraining)}")
    stages = [
        length(stage) if isinstance(stage, GradientStage) else f"{stage.classifier} head"
        for stage in recipe.stages
    ]
    repeated = [(text, len(list(same))) for text, same in groupby(stages)]
    return "; ".join(parts + [f"{count} × {text}" if count > 1 else text for text, count in repeated])
