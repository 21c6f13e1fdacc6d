"""The commands. Each loads what it needs only when it runs, so that `--help` and `diagnose` start at once."""

import io
import sys
from collections import Counter, deque
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import leafwise
from leafwise.cli.options import (
    Classes,
    ClassNames,
    Crop,
    Data,
    Format,
    Labels,
    Lang,
    Model,
    Plots,
    Settings,
    Start,
    Style,
    key_values,
)
from leafwise.cli.terminal import Terminal, printable
from leafwise.errors import LeafwiseError

SOME_FAILED, NOTHING_DONE = 1, 2

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"leafwise {leafwise.__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[bool, Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    """Recognise crop disease from leaf photos. New here? Run: leafwise demo"""


@app.command()
def diagnose(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Photos, folders or wildcards.")],
    model: Annotated[str, Option(help="A .leafwise file.")] = "builtin",
    crop: Crop = None,
    together: Annotated[
        bool, Option("--together", help="One answer for several leaves of one plant.")
    ] = False,
    explain: Annotated[Path | None, Option(metavar="DIR", help="Save heat maps of where it looked.")] = None,
    out: Annotated[Path | None, Option(help="Save the results as .csv or .xlsx.")] = None,
    style: Format = Style.text,
    lang: Lang = None,
) -> None:
    """Name the disease on each photo."""
    from leafwise.cli import show
    from leafwise.files import output_path
    from leafwise.reports.tables import TABLE_SUFFIXES, diagnosis_rows, write_table
    from leafwise.workflows.diagnose import stream_diagnoses

    terminal, loaded = Terminal(lang), leafwise.load(model)
    table = output_path(out, *TABLE_SUFFIXES) if out else None
    results = stream_diagnoses(paths, loaded, crop, together, explain, lang, terminal)
    counts: Counter[str] = Counter()
    results = show.counted(results, counts)
    shown = (
        show.as_json(results) if style is Style.json else show.as_table(results, loaded.card, terminal.words)
    )
    if table:
        write_table(table, diagnosis_rows(shown, loaded.card.common_names(terminal.words.lang)))
    else:
        deque(shown, maxlen=0)
    for saved in filter(None, (table, explain)):
        terminal.note("saved", path=saved)
    if counts["error"]:
        terminal.note("failed", count=counts["error"])
        raise typer.Exit(NOTHING_DONE if counts["error"] == counts.total() else SOME_FAILED)


@app.command()
def train(
    data: Data,
    out: Annotated[Path, Option(help="The model file to write: NAME.leafwise.")],
    recipe: Annotated[str | None, Option(help="A name from `leafwise recipes`, or a TOML file.")] = None,
    start: Start = None,
    settings: Settings = None,
    seed: int = 0,
    labels: Labels = None,
    class_names: ClassNames = None,
    classes: Classes = None,
    plots: Plots = None,
    style: Format = Style.text,
    lang: Lang = None,
) -> None:
    """Train a model on labelled photos, and write its report beside it."""
    from leafwise.reports.verdict import score_sentences

    terminal = Terminal(lang)
    card = leafwise.train(
        data,
        out,
        recipe=recipe,
        start=start,
        settings=key_values("--set", settings),
        seed=seed,
        labels=labels,
        class_names=class_names,
        classes=classes,
        plots=plots,
        lang=lang,
        progress=terminal,
    )
    _conclude(style, card, score_sentences(card.scores, terminal.words), card.data.unreadable)


@app.command()
def evaluate(
    model: Model,
    data: Data,
    crop: Crop = None,
    labels: Labels = None,
    class_names: ClassNames = None,
    classes: Classes = None,
    report: Annotated[Path | None, Option(help="The report.  [default: ./MODEL.evaluation.html]")] = None,
    plots: Plots = None,
    out: Annotated[Path | None, Option(help="Save each photo's prediction as .csv or .xlsx.")] = None,
    style: Format = Style.text,
    lang: Lang = None,
) -> None:
    """Score a model on labelled photos, and write a report."""
    from leafwise.reports.verdict import score_sentences

    terminal = Terminal(lang)
    scores = leafwise.evaluate(
        model,
        data,
        crop=crop,
        labels=labels,
        class_names=class_names,
        classes=classes,
        report=report or f"{Path(model).stem}.evaluation.html",
        plots=plots,
        out=out,
        lang=lang,
        progress=terminal,
    )
    _conclude(style, scores, score_sentences(scores, terminal.words), len(scores.unreadable or ()))


@app.command()
def check(
    data: Data,
    labels: Labels = None,
    class_names: ClassNames = None,
    classes: Classes = None,
    report: Annotated[Path, Option(help="The report, with galleries.")] = Path("leafwise-check.html"),
    style: Format = Style.text,
    lang: Lang = None,
) -> None:
    """Find copies, leaks, doubtful labels and poor photos in a data set."""
    from leafwise.reports.verdict import finding_sentences

    terminal = Terminal(lang)
    findings = leafwise.check(
        data,
        labels=labels,
        class_names=class_names,
        classes=classes,
        report=report,
        lang=lang,
        progress=terminal,
    )
    _conclude(style, findings, finding_sentences(findings, terminal.words), len(findings.unreadable))


@app.command()
def compare(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="Where the tables, and the finished runs, go.")],
    study: Annotated[str | None, Option(help="A name from `leafwise recipes`, or a TOML file.")] = None,
    recipe: Annotated[list[str] | None, Option(help="A recipe to compare; give it several times.")] = None,
    grid: Annotated[list[str] | None, Option(metavar="KEY=A,B", help="Try each of these values.")] = None,
    folds: Annotated[int | None, Option(help="5, unless the study says otherwise.")] = None,
    settings: Settings = None,
    start: Start = None,
    seed: int = 0,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send the runs to a Dask scheduler.")
    ] = None,
    estimate: Annotated[bool, Option("--estimate", help="Only say how long it would take.")] = False,
    labels: Labels = None,
    class_names: ClassNames = None,
    classes: Classes = None,
    plots: Plots = None,
    style: Format = Style.text,
    lang: Lang = None,
) -> None:
    """Compare recipes and settings on the same folds."""
    from leafwise.cli import show
    from leafwise.recipes.load import split_values

    terminal = Terminal(lang)
    rows = leafwise.compare(
        data,
        out,
        study=study,
        recipes=recipe or (),
        grid={key: split_values(values) for key, values in key_values("--grid", grid).items()},
        settings=key_values("--set", settings),
        folds=folds,
        start=start,
        seed=seed,
        cluster=cluster,
        estimate=estimate,
        labels=labels,
        class_names=class_names,
        classes=classes,
        plots=plots,
        lang=lang,
        progress=terminal,
    )
    if style is Style.json:
        show.show_json(rows)
    else:
        show.show_study(rows, terminal.words)
    if failed := sum(row.status == "error" for row in rows):
        raise typer.Exit(NOTHING_DONE if failed == len(rows) else SOME_FAILED)


@app.command()
def recipes(
    name: Annotated[str | None, Argument(help="Print this recipe.")] = None,
    study: Annotated[str | None, Option(help="Print this study.")] = None,
    style: Format = Style.text,
    lang: Lang = None,
) -> None:
    """List the recipes, studies and backbones, or print one."""
    from leafwise.cli import show

    listed = leafwise.list_recipes(name, study=study)
    if style is Style.json:
        show.show_json(listed)
    else:
        show.show_listed(listed, Terminal(lang).words)


@app.command()
def export(
    model: Model,
    out: Annotated[Path, Option(help="The file to write: NAME.onnx.")],
    photos: Annotated[list[str] | None, Option(metavar="PATH", help="Check the export on these.")] = None,
    style: Format = Style.text,
    lang: Lang = None,
) -> None:
    """Write a model as one self-contained ONNX graph."""
    done = leafwise.export(model, out, photos=photos or None)
    _conclude(
        style,
        done,
        [Terminal(lang).words("exported", path=done.path, count=done.checked, agreed=done.agreed)],
    )


@app.command()
def info(model: Model = "builtin", style: Format = Style.text, lang: Lang = None) -> None:
    """Show a model's card: classes, data, scores and credits."""
    from leafwise.cli import show

    card = leafwise.info(model)
    if style is Style.json:
        show.show_json(card)
    else:
        show.show_card(card, Terminal(lang).words)


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where its files go.")] = Path("leafwise-demo"),
    style: Format = Style.text,
    lang: Lang = None,
) -> None:
    """Take the tour: train, evaluate and diagnose on drawn leaves."""
    from leafwise.cli import show

    terminal = Terminal(lang)
    tour = leafwise.demo(out, lang=lang, progress=terminal)
    if style is Style.json:
        show.show_json(vars(tour) | {"diagnoses": [result.to_dict() for result in tour.diagnoses]})
        return
    list(show.as_table(tour.diagnoses, leafwise.info(tour.model), terminal.words))
    show.show_lines(["", terminal.words("demo_end"), f"    {_own_command()} diagnose your-photo.jpg"])


def _own_command() -> str:
    """As it must be typed: the environment that runs the demo is often not activated."""
    import shutil

    found = shutil.which("leafwise")
    if found and Path(found).parent == Path(sys.executable).parent:
        return "leafwise"
    script = Path(sys.executable).with_name("leafwise")
    text = str(script.relative_to(Path.cwd()) if script.is_relative_to(Path.cwd()) else script)
    return f'"{text}"' if " " in text else text


def _conclude(style: Style, result: object, sentences: list[str], unreadable: int = 0) -> None:
    from leafwise.cli import show

    if style is Style.json:
        show.show_json(result)
    else:
        show.show_lines(sentences)
    if unreadable:
        raise typer.Exit(SOME_FAILED)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        # Wildcards are ours to expand: the parser's way, on Windows, misreads names with brackets.
        app(prog_name="leafwise", windows_expand_args=False)
    except (LeafwiseError, OSError) as error:
        print(f"leafwise: {printable(error)}", file=sys.stderr)
        sys.exit(NOTHING_DONE)
