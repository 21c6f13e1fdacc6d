"""`compare`: recipes and settings side by side, on the same folds."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from leafwise.datasets.dataset import Dataset
from leafwise.datasets.findings import find_faults
from leafwise.datasets.read import read_dataset
from leafwise.datasets.survey import survey_photos
from leafwise.datasets.traced import Traced, read_traced
from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike, discard_partials, output_folder, output_path, require_writable
from leafwise.language import Words
from leafwise.model import matcher
from leafwise.model.archive import ModelFile, names_a_model, open_model
from leafwise.progress import SILENT, Progress
from leafwise.recipes.load import Settings
from leafwise.reports.study_report import STUDY_FILES, write_study
from leafwise.reports.verdict import finding_sentences
from leafwise.studies.answers import Answers
from leafwise.studies.cluster import connected, run_on_cluster
from leafwise.studies.estimate import estimate_seconds
from leafwise.studies.outcome import Failure, Outcome, keep_outcome, kept_outcome, outcome_path
from leafwise.studies.plan import Planner, Run
from leafwise.studies.regrade import Regrader
from leafwise.studies.runner import Runner
from leafwise.studies.study import Grid, Variant, load_study, study_of, variants_of
from leafwise.studies.table import Row, tabulate
from leafwise.training.grading import require_source
from leafwise.training.job import require_seed
from leafwise.training.measuring import finder_for, measuring_start
from leafwise.training.photos import require_enough
from leafwise.training.pretrain import pretraining_dataset
from leafwise.training.start import Start, default_recipe, resolve_start


def compare(
    data: PathLike,
    out: PathLike,
    *,
    study: PathLike | None = None,
    recipes: Sequence[PathLike] | PathLike = (),
    grid: Grid | None = None,
    settings: Settings | None = None,
    folds: int | None = None,
    start: PathLike | None = None,
    seed: int = 0,
    lesions: PathLike | None = None,
    legend: Mapping[str, str] | None = None,
    cluster: str | None = None,
    estimate: bool = False,
    labels: PathLike | None = None,
    class_names: PathLike | None = None,
    classes: Sequence[str] | str | None = None,
    plots: PathLike | None = None,
    lang: str | None = None,
    progress: Progress = SILENT,
) -> list[Row]:
    """Write the table into the folder `out`, and give its rows. With `estimate`, stop at the time needed."""
    folder, words, plots = Path(out), Words(lang), output_folder(plots)
    require_seed(seed)
    dataset = read_dataset(data, labels, class_names, classes)
    recipes = recipes if study or recipes else default_recipe(dataset, progress)
    variants = _variants(study, recipes, grid or {}, settings or {}, folds, start, progress)
    dataset.require_trainable()
    source = _lesions(lesions, legend, dataset, variants, progress)
    for name in STUDY_FILES:
        require_writable(output_path(folder / name, Path(name).suffix, inputs=(labels, class_names)))

    with connected(cluster) if cluster else nullcontext() as client:
        started = [_started(variant, progress) for variant in variants]
        if all(isinstance(first, Failure) for _, first in started):
            raise LeafwiseError(
                " ".join(dict.fromkeys(f.message for _, f in started if isinstance(f, Failure)))
            )
        survey = survey_photos(dataset, matcher.matcher(), matcher.INPUT_HW, progress)
        require_enough(survey)
        found = finding_sentences(find_faults(survey), words)
        for sentence in found:
            progress.note("note_sentence", text=sentence)

        planner = Planner(survey, seed, folder / "runs")
        plans = [
            planner.runs(variant.recipe, first, variant.folds) if isinstance(first, Start) else []
            for variant, first in started
        ]
        runs = {run.key: run for plan in plans for run in plan}
        outcomes: dict[str, Outcome | Failure] = {
            k: o for k in runs if (o := kept_outcome(folder / "runs", k, Outcome))
        }
        left = [run for key, run in runs.items() if key not in outcomes]
        minutes = estimate_seconds(left) / 60
        progress.note(
            "note_estimate", left=len(left), count=len(runs), minutes=f"{minutes:.{int(minutes < 3)}f}"
        )
        if isinstance(source, Traced):
            progress.note("note_estimate_lesions")
        if estimate:
            return []
        names = {run.key: variant.name for variant, plan in zip(variants, plans, strict=True) for run in plan}
        for run, outcome in progress.track(_do(left, planner, client, progress), "step_runs", len(left)):
            outcomes[run.key] = outcome
            if isinstance(outcome, Outcome):
                keep_outcome(folder / "runs", run.key, outcome)
                run.resumes.training.unlink(missing_ok=True)
            else:
                progress.note("note_run_failed", name=names[run.key], message=outcome.message)

    for plan in plans:
        if plan and all(isinstance(outcomes[run.key], Outcome) for run in plan):
            plan[0].resumes.remove()
    regrader = Regrader(source, planner, seed, folder / "runs", progress) if source else None
    answers = Answers(survey.dataset, words)
    attempts = [
        (
            variant,
            [first]
            if isinstance(first, Failure)
            else _final(variant, [outcomes[run.key] for run in plan], regrader, answers),
        )
        for (variant, first), plan in zip(started, plans, strict=True)
    ]
    tables = [
        tabulate(list(same), answers.labels, planner.groups, answers.names)
        for _, same in groupby(attempts, lambda a: (a[0].experiment, a[0].folds))
    ]
    splits = {count: planner.splits(count) for count in sorted({variant.folds for variant in variants})}
    write_study(
        folder,
        tables,
        answers.names,
        survey,
        planner.groups,
        splits,
        found,
        plots,
        words,
        progress,
    )
    saved = [folder / name for name in STUDY_FILES]
    discard_partials([*saved, *(outcome_path(folder / "runs", key) for key in runs)])
    discard_partials(path for run in runs.values() for path in run.resumes)
    progress.note("saved", path=listing(saved))
    return [result.row for table in tables for result in table]


def _variants(
    study: PathLike | None,
    recipes: Sequence[PathLike] | PathLike,
    grid: Grid,
    settings: Settings,
    folds: int | None,
    start: PathLike | None,
    progress: Progress,
) -> list[Variant]:
    if study and recipes:
        raise LeafwiseError("A study names its own recipes. Give --study or --recipe, not both.")
    names = recipes if isinstance(recipes, Sequence) and not isinstance(recipes, str) else [recipes]
    source = load_study(study) if study else study_of(names)
    variants, left_out = variants_of(*source, grid, settings, folds, start)
    if left_out:
        progress.note("note_rows_left_out", names=listing(left_out))
    for recipe in {v.recipe.pretrain: v.recipe for v in variants if v.recipe.pretrain_folders}.values():
        pretraining_dataset(recipe)
    return variants


def _lesions(
    lesions: PathLike | None,
    legend: Mapping[str, str] | None,
    dataset: Dataset,
    variants: list[Variant],
    progress: Progress,
) -> Traced | ModelFile | None:
    if lesions and len(dataset.grades) < 2:
        raise LeafwiseError(f"--lesions compares sources of the grade, and {dataset.source} has no grades.")
    source = (
        (open_model(lesions) if names_a_model(lesions) else read_traced(lesions, legend)) if lesions else None
    )
    for recipe in (variant.recipe for variant in variants):
        if isinstance(source, Traced):
            require_source(recipe.lesions, finder_for(recipe, source) == "detector")
            measuring_start(recipe, source, None, progress)
        else:
            require_source(recipe.lesions, bool(source.measuring.detecting) if source else None)
    return source


def _final(
    variant: Variant, outcomes: list[Outcome | Failure], regrader: Regrader | None, answers: Answers
) -> Sequence[Outcome | Failure]:
    done = [outcome for outcome in outcomes if isinstance(outcome, Outcome)]
    if len(done) < len(outcomes):
        return outcomes
    try:
        return [*map(answers.renumbered, regrader(variant.recipe, variant.folds, done) if regrader else done)]
    except LeafwiseError as error:
        return [Failure(str(error))]


def _started(variant: Variant, progress: Progress) -> tuple[Variant, Start | Failure]:
    """Weights that cannot be had fail their own row, and no other."""
    try:
        recipe, start = resolve_start(variant.recipe, variant.start, progress)
    except LeafwiseError as error:
        progress.note("note_run_failed", name=variant.name, message=error)
        return variant, Failure(str(error))
    return replace(variant, recipe=recipe), start


def _do(
    runs: list[Run], planner: Planner, client: Any, progress: Progress
) -> Iterator[tuple[Run, Outcome | Failure]]:
    if client and runs:
        yield from run_on_cluster(client, runs, planner.survey, progress)
        return
    with Runner() as runner:
        yield from ((run, runner(run, planner.survey)) for run in runs)
