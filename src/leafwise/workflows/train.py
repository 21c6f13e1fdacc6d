"""`train`: labelled photos into one model file, with its report beside it."""

from collections.abc import Mapping, Sequence

from leafwise.datasets.findings import Findings
from leafwise.datasets.read import read_dataset
from leafwise.datasets.traced import find_traced
from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike, discard_partials, output_folder, output_path, require_writable
from leafwise.language import Words
from leafwise.model.archive import SUFFIX, write_model
from leafwise.model.card import Card, MeasuringCard
from leafwise.model.classifier import load
from leafwise.names import name_key
from leafwise.progress import SILENT, Progress
from leafwise.recipes.load import load_recipe
from leafwise.recipes.schema import Pretraining
from leafwise.reports.evidence import Evidence, prediction_rows
from leafwise.reports.model_report import write_report
from leafwise.reports.tables import write_table
from leafwise.reports.verdict import finding_sentences
from leafwise.training.grading import require_source
from leafwise.training.job import Resumes, require_seed
from leafwise.training.measuring import TrainedPart
from leafwise.training.pretrain import pretraining_dataset
from leafwise.training.run import run_training
from leafwise.training.start import default_recipe, resolve_start
from leafwise.workflows.train_measuring import TracedTraining, prepare_lesions, train_measuring, with_lesions


def train(
    data: PathLike,
    out: PathLike,
    *,
    recipe: PathLike | None = None,
    start: PathLike | None = None,
    lesions: PathLike | None = None,
    legend: Mapping[str, str] | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    labels: PathLike | None = None,
    class_names: PathLike | None = None,
    classes: Sequence[str] | str | None = None,
    plots: PathLike | None = None,
    lang: str | None = None,
    progress: Progress = SILENT,
) -> Card | MeasuringCard:
    """Write `out`, and beside it `.report.html` and `.split.csv`. `start` is the command line's `--from`.

    Traced photos as `data` give a model that measures; as `lesions`, they add that to a classifier.
    """
    path, words, plots = output_path(out, SUFFIX), Words(lang), output_folder(plots)
    require_seed(seed)
    if not (labels or classes or class_names or lesions) and (traced := find_traced(data, legend)):
        return train_measuring(
            traced, path, recipe or "default", settings or {}, start, seed, plots, words, progress
        )
    if legend and not lesions:
        raise LeafwiseError(f"--legend is for traced photos, and {data} has none.")
    dataset = read_dataset(data, labels, class_names, classes)
    chosen = load_recipe(recipe or default_recipe(dataset, progress), settings)
    dataset.require_trainable()
    if dataset.grades:
        progress.note("note_grades", names=listing(dataset.grades, 20))
    if chosen.pretrain_folders:
        pretraining_dataset(chosen)
    elif chosen.pretraining != Pretraining() and start is None:
        progress.note("note_no_pretraining")
    if not lesions:
        require_source(chosen.lesions, None)
        if chosen.lesions.finder != "as_drawn":
            progress.note("note_no_lesions")
    report = path.with_suffix(".report.html")
    table = output_path(path.with_suffix(".split.csv"), ".csv", inputs=(labels, class_names))
    for output in (path, report, table):
        require_writable(output)

    def tell(findings: Findings) -> None:
        for sentence in finding_sentences(findings, words):
            progress.note("note_sentence", text=sentence)

    resumes = Resumes.beside(path)
    started = resolve_start(chosen, start, progress)
    if start is not None and (earlier := started[1].model):
        kept = set(map(name_key, dataset.classes))
        if lost := [label for label in earlier.card.labels if name_key(label) not in kept]:
            progress.note("note_classes_lost", count=len(lost), names=listing(lost, 40))
    measuring = prepare_lesions(lesions, legend, chosen, seed, path, words, progress) if lesions else None
    done = run_training(dataset, *started, seed, resumes, progress, tell)
    if measuring:
        done, part = with_lesions(done, measuring, chosen.lesions, progress)
    outputs = [report, table, *(measuring.outputs if isinstance(measuring, TracedTraining) else ())]
    write_model(path, done.card, done.members, outputs)

    for hard in done.card.hard_rounds:
        key = "kept" if hard.kept else "dropped" if hard.photos else "none"
        progress.note(f"note_hard_{key}", count=hard.photos)

    model, samples = load(path), done.survey.dataset.samples
    write_table(table, prediction_rows(model, samples, done.groups.tolist(), done.parts, done.scored))
    evidence = Evidence(model, samples, done.card.scores, done.scored, done.findings)
    write_report(evidence, report, plots, words, progress)
    if isinstance(measuring, TracedTraining) and isinstance(part, TrainedPart):
        measuring.conclude(part, plots)
    resumes.remove()
    discard_partials([path, *outputs, *resumes])
    progress.note("saved", path=listing([path, *outputs]))
    return done.card
