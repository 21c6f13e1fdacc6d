"""The plots of a model's report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from leafwise.arrays import Ints
from leafwise.language import Words
from leafwise.metrics.calibration import reliability
from leafwise.metrics.classification import accuracy_by_share_answered
from leafwise.model.card import CurvePoint
from leafwise.reports.evidence import Evidence
from leafwise.reports.figures import GREEN, GREY, ORANGE, plot_style
from leafwise.reports.spectra import spectra_figure
from leafwise.severity.summary import GroupSummary

_MOST_NAMED_CLASSES = 45
_MOST_NAMED_CURVES = 30


def draw_plots(evidence: Evidence, words: Words) -> dict[str, Figure]:
    card, (shown, counts) = evidence.model.card, evidence.confusion()
    names = [card.classes[n].common_name(words.lang) for n in shown]
    with plot_style():
        figures = {
            "confusion": confusion_figure(counts, names, words),
            "calibration": _calibration(evidence, words),
            "coverage": _coverage(evidence, words),
        }
        if (by_grade := evidence.grade_confusion()).any():
            figures["grades"] = confusion_figure(by_grade, card.grades, words)
            figures["grades"].axes[0].set_ylabel(words("true_grade"))
        if card.spectrum:
            figures["spectra"] = spectra_figure(evidence, card.spectrum, words)
        if card.curve:
            by_epoch = any(stage["kind"] == "gradient" for stage in card.recipe["stages"])
            figures["learning"] = learning_figure(
                card.curve, "epochs" if by_epoch else "photos", "accuracy", words
            )
        return figures


def _shares(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((3.8, 3))
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(0, 1.03))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def confusion_figure(counts: Ints, names: Sequence[str], words: Words) -> Figure:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(1.8 + 0.3 * len(names), 11)
    figure = Figure((side, side))
    axes = figure.subplots()
    axes.imshow(np.sqrt(shares), cmap="Greens", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel=words("predicted"), ylabel=words("true_class"))
    if len(names) <= _MOST_NAMED_CLASSES:
        names = [name[:40] for name in names]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.4 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    return figure


def _calibration(evidence: Evidence, words: Words) -> Figure:
    claimed, found, counts = reliability(evidence.scored.confidence, evidence.scored.right)
    figure, axes = _shares(words("confidence"), words("accuracy"))
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.scatter(claimed, found, 12 + 200 * counts / counts.sum(), color=GREEN, clip_on=False)
    return figure


def _coverage(evidence: Evidence, words: Words) -> Figure:
    figure, axes = _shares(words("answered"), words("accuracy_when_answered"))
    axes.plot(*accuracy_by_share_answered(evidence.scored.confidence, evidence.scored.right), color=GREEN)
    scores = evidence.scores
    axes.set_ylim(scores.accuracy - 0.05, 1.003)
    if scores.accuracy_when_answered is not None:
        axes.plot(scores.answered, scores.accuracy_when_answered, "o", color=ORANGE, label=words("as_set"))
        axes.set_ylim(bottom=min(scores.accuracy, scores.accuracy_when_answered) - 0.05)
        axes.legend(loc="lower left")
    return figure


def learning_figure(curve: Sequence[CurvePoint], along: str, mark: str, words: Words) -> Figure:
    at, *series = np.array(curve).T
    figure = Figure((8, 2.8))
    panels = figure.subplots(1, 2)
    for axes, name, (train, val) in zip(panels, (mark, "loss"), (series[:2], series[2:]), strict=True):
        axes.plot(at, train, "o-", color=GREY, label=words("curve_train"))
        axes.plot(at, val, "o-", color=GREEN, label=words("curve_val"))
        axes.set(xlabel=words(along), ylabel=words(name))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylim(top=1.015)
    panels[1].legend()
    return figure


def progress_figure(groups: Sequence[GroupSummary], words: Words) -> Figure:
    with plot_style():
        figure = Figure((6, 3.8))
        axes = figure.subplots()
        lines = []
        for number, group in enumerate(groups):
            days, means, errors = zip(*((p.day, p.severity, p.se or 0) for p in group.curve), strict=True)
            style = "os^"[number // 10 % 3] + "-"
            lines.append(
                axes.errorbar(days, means, errors, fmt=style, markersize=4, capsize=2, linewidth=1.2)
            )
        by_percent = groups[0].mean_severity is not None
        axes.set(xlabel=words("day"), ylabel=words("mean_severity" if by_percent else "severity_index"))
        axes.set_ylim(bottom=0)
        if len(groups) <= _MOST_NAMED_CURVES:
            names = [" / ".join(group.by.values())[:40] for group in groups]
            axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + len(groups) // 16)
        return figure
