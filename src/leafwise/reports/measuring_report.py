"""The report on how well a model measures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from leafwise.datasets.dataset import Sample
from leafwise.datasets.traced import Traced
from leafwise.images.decode import FULL_SIZE, read_picture
from leafwise.language import Words
from leafwise.metrics.agreement import Compared, MeasuringScores
from leafwise.model.measurer import Measurer
from leafwise.parallel import ordered_map
from leafwise.progress import Progress
from leafwise.reports.figures import GREEN, GREY, plot_style, save_plots
from leafwise.reports.overlay import overlay, traced_overlay
from leafwise.reports.page import figure_address, picture_address, write_page
from leafwise.reports.plots import learning_figure
from leafwise.reports.tables import Row
from leafwise.reports.verdict import box_sentences, measuring_sentences
from leafwise.training.tracings import traced_roles

_WORST, _PICTURE_SIDE = 6, 460


@dataclass(frozen=True)
class MeasuringEvidence:
    name: str
    measurer: Measurer
    traced: Traced
    samples: Sequence[Sample]
    scores: MeasuringScores
    scored: list[Compared]

    def rows(self, groups: Sequence[int], parts: Sequence[str]) -> Iterator[Row]:
        """Every photo with its part of the split, and its figures where it was tested on."""
        yield "path", "group", "split", "traced_percent", "severity_percent", "lesion_iou"
        tested = {photo.sample: photo for photo in self.scored}
        for number, sample in enumerate(self.samples):
            figures: Sequence[float | None] = [None] * 3
            if photo := tested.get(number):
                figures = photo.traced, photo.measured, photo.overlap / photo.union if photo.union else None
            rounded = (None if value is None else round(value, 3) for value in figures)
            yield str(sample.path), groups[number], parts[number], *rounded


def write_measuring_report(
    evidence: MeasuringEvidence, path: Path | None, plots: Path | None, words: Words, progress: Progress
) -> None:
    card = evidence.measurer.card
    with plot_style():
        figures = {"severity": _scatter(evidence, words)}
        if card.curve:
            figures["segmenter_learning"] = learning_figure(
                card.curve, "epochs", "box_iou" if card.detecting else "lesion_iou", words
            )
    if plots:
        save_plots(figures, plots, progress)
    if path:
        write_page(
            path,
            "measuring.html",
            words,
            name=evidence.name,
            card=card,
            scores=evidence.scores,
            legend=str(evidence.traced.legend),
            verdict=[*measuring_sentences(evidence.scores, words), *box_sentences(card, words)],
            plots={name: figure_address(figure) for name, figure in figures.items()},
            worst=list(_worst(evidence)),
        )


def _scatter(evidence: MeasuringEvidence, words: Words) -> Figure:
    pairs = np.array([(p.traced, p.measured) for p in evidence.scored if p.measured is not None]).reshape(
        -1, 2
    )
    figure, top = Figure((3.8, 3.8)), 1.05 * pairs.max(initial=1)
    axes = figure.subplots()
    axes.plot([0, top], [0, top], ":", color=GREY)
    axes.scatter(pairs[:, 0], pairs[:, 1], s=16, color=GREEN, alpha=0.7, linewidths=0, clip_on=False)
    axes.set(xlabel=words("traced_percent"), ylabel=words("measured_percent"), xlim=(0, top), ylim=(0, top))
    if (scores := evidence.scores).severity_ccc is not None:
        text = f"CCC {scores.severity_ccc:.3f}\nr {scores.ccc_precision:.3f}\nCb {scores.ccc_bias:.3f}"
        axes.text(0.05, 0.97, text, transform=axes.transAxes, va="top")
    return figure


def _worst(evidence: MeasuringEvidence) -> Iterator[dict[str, object]]:
    def miss(photo: Compared) -> float:
        return np.inf if photo.measured is None else abs(photo.measured - photo.traced)

    def drawn(photo: Compared) -> dict[str, object]:
        path = evidence.samples[photo.sample].path
        picture = read_picture(path, FULL_SIZE)
        leaves, roles = (
            evidence.measurer.finder.leaves_or_none(picture),
            traced_roles(evidence.traced, path, picture),
        )
        return {
            "path": path,
            "photo": photo,
            "traced": picture_address(traced_overlay(picture, roles, _PICTURE_SIDE)),
            "measured": picture_address(overlay(picture, leaves, _PICTURE_SIDE)),
        }

    return ordered_map(drawn, sorted(evidence.scored, key=miss, reverse=True)[:_WORST])
