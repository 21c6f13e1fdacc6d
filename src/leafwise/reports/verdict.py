"""Scores and findings as plain sentences, for the terminal and the reports alike."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from leafwise.errors import listing
from leafwise.language import Words
from leafwise.metrics.agreement import MeasuringScores
from leafwise.metrics.scores import Scores, Source
from leafwise.model.card import Card, Measuring, MeasuringCard

if TYPE_CHECKING:
    from leafwise.datasets.findings import Findings
    from leafwise.datasets.traced import Traced

_WIDE_INTERVAL = 0.15
_FRAGILE_DROP = 0.1
_SUGGESTIVE_GAP = 0.1


def score_sentences(scores: Scores, words: Words) -> list[str]:
    low, high = scores.accuracy_interval
    said = [
        words(f"verdict_{scores.method}", accuracy=scores.accuracy, count=scores.count, low=low, high=high)
    ]
    if scores.accuracy_when_answered is None:
        said.append(words("verdict_never_answers"))
    else:
        said.append(words("verdict_answered", answered=scores.answered, right=scores.accuracy_when_answered))
    if scores.grade_accuracy is not None:
        said.append(words("verdict_grade", grade=scores.grade_accuracy, joint=scores.joint_accuracy))
    if scores.kappa is not None:
        said.append(words("verdict_kappa", near=scores.within_one_grade, kappa=scores.kappa))
    if scores.sources:
        shares = {name: own.joint_accuracy or 0 for name, own in scores.sources.items()}
        said.append(words("verdict_sources", shares=_by_source(shares, words)))
    if scores.leaked:
        said.append(words("verdict_leaked", count=scores.leaked, accuracy=scores.accuracy_with_leaked))
    if scores.untested_classes:
        said.append(words("verdict_untested", names=listing(scores.untested_classes)))
    if high - low > _WIDE_INTERVAL:
        said.append(words("verdict_wide"))
    for name, accuracy in (scores.robustness or {}).items():
        if scores.robustness and scores.robustness["clean"] - accuracy > _FRAGILE_DROP:
            said.append(words("verdict_fragile", hardship=words(f"hardship_{name}"), accuracy=accuracy))
    return said


def measuring_sentences(scores: MeasuringScores, words: Words) -> list[str]:
    said = [words("verdict_measured_seen")] if scores.method == "seen" else []
    if scores.map50 is not None:
        photos = words(f"photos_{scores.method}", count=scores.count)
        said.append(
            words(
                "verdict_map" if scores.map_by_label else "verdict_map_any", map=scores.map50, photos=photos
            )
        )
    if scores.mean_absolute_error is not None:
        photos = words(f"photos_{scores.method}", count=round(scores.answered * scores.count))
        said.append(words("verdict_measured", error=scores.mean_absolute_error, photos=photos))
    if scores.severity_ccc is not None:
        parts = {"ccc": scores.severity_ccc, "precision": scores.ccc_precision, "bias": scores.ccc_bias}
        said.append(words("verdict_ccc", **parts))
    if scores.ccc_interval:
        said.append(words("verdict_ccc_interval", low=scores.ccc_interval[0], high=scores.ccc_interval[1]))
    elif scores.answered:
        said.append(words("verdict_few_traced"))
    if scores.lesion_iou is not None:
        said.append(words("verdict_iou", iou=scores.lesion_iou))
    if scores.answered < 1:
        said.append(words("verdict_unmeasured", count=round((1 - scores.answered) * scores.count)))
    if scores.leaked:
        said.append(words("verdict_measured_leaked", count=scores.leaked))
    return said + [words("verdict_against_boxes")] * scores.from_boxes


def box_sentences(measuring: Measuring, words: Words) -> list[str]:
    """How far a percent from this model can be trusted."""
    how = measuring.detecting
    said = [
        words("verdict_corrected" if how and how.corrected else "verdict_from_boxes")
    ] * measuring.from_boxes
    return said + ([words(f"verdict_leaf_is_{how.leaves}")] if how and how.leaves != "outlines" else [])


def grading_sentence(card: Card, words: Words) -> str:
    assert card.grading
    source, shares = words(f"source_{card.grading.source}"), _by_source(card.grading.accuracy, words)
    return words(
        "verdict_grade_from" if card.scores.method == "test" else "verdict_grade_chosen",
        source=source,
        shares=shares,
    )


def _by_source(shares: Mapping[Source, float], words: Words) -> str:
    return ", ".join(f"{words(f'source_{name}')} {share:.1%}" for name, share in shares.items())


def card_sentences(card: Card | MeasuringCard, words: Words) -> list[str]:
    said = score_sentences(card.scores, words) if isinstance(card, Card) else []
    if isinstance(card, Card) and card.grading:
        said.append(grading_sentence(card, words))
    if card.measuring:
        if said:
            said.append(words("verdict_measuring_part", data=card.measuring.data))
        said += measuring_sentences(card.measuring.scores, words) + box_sentences(card.measuring, words)
    return said


def traced_sentences(traced: "Traced", words: Words) -> list[str]:
    dataset = traced.dataset
    said = [words("found_traced", count=len(dataset.samples)), words("note_legend", legend=traced.legend)]
    if not traced.has_outlines:
        said.append(words("found_no_outlines"))
    if strays := dataset.rows_without_photo:
        said.append(words("found_stray_tracings", count=len(strays), names=listing(strays, 5)))
    if dataset.unlabelled_photos:
        said.append(words("found_untraced", count=dataset.unlabelled_photos))
    return said


def finding_sentences(findings: "Findings", words: Words) -> list[str]:
    said = [
        words("found_photos", count=findings.count, classes=len(findings.classes), leaves=findings.leaves)
    ]
    counted = (
        "groups",
        "exact_copies",
        "leaked",
        "under_two_labels",
        "suspect_labels",
        "blurred",
        "dark",
        "tiny",
    )
    for name in counted:
        if count := len(getattr(findings, name)):
            said.append(words(f"found_{name}", count=count))
    for name in ("unreadable", "rows_without_photo", "empty_classes"):
        if entries := getattr(findings, name):
            said.append(words(f"found_{name}", count=len(entries), names=listing(entries, 5)))
    if findings.unlabelled_photos:
        said.append(words("found_unlabelled", count=findings.unlabelled_photos))
    if findings.imbalanced:
        said.append(words("found_imbalance", ratio=findings.imbalance))
    if background := findings.background:
        key = "found_background" if background.gives_class_away else "found_background_fine"
        if not background.gives_class_away and background.accuracy - background.chance >= _SUGGESTIVE_GAP:
            key = "found_background_unclear"
        said.append(words(key, accuracy=background.accuracy, chance=background.chance))
    return said
