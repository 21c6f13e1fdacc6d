"""The report that `train` and `evaluate` write."""

from pathlib import Path

from leafwise.language import Words
from leafwise.metrics.classification import precision_recall_f1
from leafwise.metrics.scores import STATUSES
from leafwise.progress import Progress
from leafwise.reports.evidence import Evidence
from leafwise.reports.figures import save_plots
from leafwise.reports.heatmap import explained
from leafwise.reports.page import THUMBNAIL_SIDE, figure_address, picture_address, write_page
from leafwise.reports.plots import draw_plots
from leafwise.reports.verdict import finding_sentences, grading_sentence, score_sentences

_MISTAKES = 12


def write_report(
    evidence: Evidence, path: Path | None, plots: Path | None, words: Words, progress: Progress
) -> None:
    figures, card = draw_plots(evidence, words), evidence.model.card
    if plots:
        save_plots(figures, plots, progress)
    if not path:
        return
    names = [entry.common_name(words.lang) for entry in card.classes]
    shown, confusion = evidence.confusion()
    write_page(
        path,
        "model.html",
        words,
        name=evidence.model.file.path.name,
        card=card,
        scores=evidence.scores,
        verdict=score_sentences(evidence.scores, words),
        grading=grading_sentence(card, words) if card.grading else None,
        findings=evidence.findings,
        found=finding_sentences(evidence.findings, words) if evidence.findings else [],
        classes=zip(
            [names[n] for n in shown], confusion.sum(axis=1), *precision_recall_f1(confusion), strict=True
        ),
        plots={name: figure_address(figure) for name, figure in figures.items()},
        mistakes=_mistakes(evidence, names),
        megabytes=evidence.model.file.path.stat().st_size / 1e6,
        milliseconds=evidence.milliseconds_per_photo(),
    )


def _mistakes(evidence: Evidence, names: list[str]) -> list[dict[str, object]]:
    worst = evidence.worst_mistakes(_MISTAKES)
    mistakes: list[dict[str, object]] = []
    for n, sample in enumerate(worst.samples):
        picture = explained(evidence.model, evidence.samples[sample].path, worst.predicted[n], THUMBNAIL_SIDE)
        mistakes.append(
            {
                "picture": picture_address(picture),
                "path": evidence.samples[sample].path,
                "label": names[worst.true[n]],
                "predicted": names[worst.predicted[n]],
                "confidence": worst.confidence[n],
                "status": STATUSES[worst.status[n]],
            }
        )
    return mistakes
