"""`check`: what is wrong with a data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from leafwise.datasets.findings import Findings, find_faults
from leafwise.datasets.read import read_dataset
from leafwise.datasets.survey import survey_photos
from leafwise.datasets.traced import find_traced
from leafwise.files import PathLike, output_path
from leafwise.language import Words
from leafwise.model import matcher
from leafwise.progress import SILENT, Progress
from leafwise.reports.page import write_page
from leafwise.reports.verdict import finding_sentences, traced_sentences
from leafwise.training.tracings import survey_traced


def check(
    data: PathLike,
    *,
    labels: PathLike | None = None,
    class_names: PathLike | None = None,
    classes: Sequence[str] | str | None = None,
    legend: Mapping[str, str] | None = None,
    report: PathLike | None = None,
    lang: str | None = None,
    progress: Progress = SILENT,
) -> Findings:
    """`report` is an HTML file, with galleries of what was found."""
    words, page = Words(lang), output_path(report, ".html") if report else None
    if not (labels or classes or class_names) and (traced := find_traced(data, legend)):
        for sentence in traced_sentences(traced, words):
            progress.note("note_sentence", text=sentence)
        survey = survey_traced(traced, progress, lambda *_: None)
    else:
        dataset = read_dataset(data, labels, class_names, classes)
        survey = survey_photos(dataset, matcher.matcher(), matcher.INPUT_HW, progress)
    findings = find_faults(survey)
    if page:
        name = Path(data).resolve().name
        write_page(
            page, "check.html", words, name=name, findings=findings, found=finding_sentences(findings, words)
        )
        progress.note("saved", path=page)
    return findings
