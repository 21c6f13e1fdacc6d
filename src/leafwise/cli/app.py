"""The commands. Each loads what it needs only when it runs, so that `--help` and `diagnose` start at once."""

import io
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import click
from click import argument, option

import leafwise
from leafwise.cli import options
from leafwise.cli.terminal import Terminal, printable
from leafwise.errors import LeafwiseError

SOME_FAILED, NOTHING_DONE, INTERRUPTED = 1, 2, 130
_BY_NAME = "A name from `leafwise recipes`, or a TOML file."


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit as if some inputs had failed.
            sys.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"max_content_width": 110})
@click.version_option(leafwise.__version__, message="leafwise %(version)s")
def app() -> None:
    """Recognise crop disease from leaf photos. New here? Run: leafwise demo"""


@app.command()
@argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.model
@options.crop
@option("--together", is_flag=True, help="One answer for several leaves of one plant.")
@option("--explain", metavar="DIR", help="Save heat maps of where it looked, and the lesions that it found.")
@options.table
@options.output
def diagnose(paths: tuple[str, ...], model: str, out: str | None, as_json: bool, **given: Any) -> None:
    """Name the disease on each photo.

    A PATH is a photo, a cube, a folder or a wildcard.
    """
    from leafwise.cli import show
    from leafwise.reports.tables import diagnosis_rows, table_path
    from leafwise.workflows.diagnose import stream_diagnoses

    terminal, loaded = Terminal(given["lang"]), leafwise.load(model)
    table, names = table_path(out), loaded.common_names(terminal.words.lang)
    counts: Counter[str] = Counter()
    results = show.counted(stream_diagnoses(paths, loaded, **given, progress=terminal), counts)
    shown = show.as_json(results) if as_json else show.as_table(results, names, terminal.words)
    saved = show.shown_and_saved(shown, table, lambda own: diagnosis_rows(own, names))
    _conclude_photos(terminal, counts, saved, given["explain"])


@app.command()
@argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.model
@options.scale
@option("--pixels-per-mm", metavar="N", type=float, help="Give sizes in millimetres too.")
@option("--leaves", metavar="N", type=int, help="Make a photo with any other number of leaves an error.")
@option("--overlays", metavar="DIR", help="Save each photo with its leaves numbered and lesions outlined.")
@options.table
@options.output
def measure(paths: tuple[str, ...], out: str | None, as_json: bool, **given: Any) -> None:
    """Measure how much of each leaf is diseased.

    Leaves lie apart on a plain background. They are numbered in rows from the top, each from the left.
    """
    from leafwise.cli import show
    from leafwise.model.archive import open_model
    from leafwise.reports.tables import measurement_rows, table_path
    from leafwise.reports.verdict import box_sentences
    from leafwise.workflows.measure import stream_measurements

    terminal, table = Terminal(given["lang"]), table_path(out, given["scale"])
    counts: Counter[str] = Counter()
    results = show.counted(stream_measurements(paths, **given, progress=terminal), counts)
    caveats = box_sentences(open_model(given["model"]).measuring, terminal.words)
    shown = show.as_json(results) if as_json else show.as_leaf_table(results, terminal.words, caveats)
    saved = show.shown_and_saved(
        shown, table, lambda own: measurement_rows(own, given["pixels_per_mm"] is not None)
    )
    _conclude_photos(terminal, counts, saved, given["overlays"])


@app.command()
@argument("results")
@argument("more_columns", metavar="", nargs=-1)
@option("--sheet", metavar="TABLE", required=True, help="File, leaf, and plot, variety, replicate, date...")
@option("--by", metavar="COLUMN...", multiple=True, required=True, help="A row for each value of these.")
@options.scale
@option(
    "--date", metavar="COLUMN", help="The dates or days of assessment, if not named date or day; or none."
)
@option("--top-grade", metavar="N", type=float, help="For the severity index, where no scale says it.")
@option("--resistance", metavar="EDGES", help="The upper edges of HR, R, MR, MS and S: 1,10,25,50,75.")
@option(
    "--resistance-by",
    type=click.Choice(["percent", "index", "diameter", "area"]),
    default="percent",
    help="Mean percent (the default), severity index, or lesion size in mm.",
)
@options.table
@options.output
def summarize(by: tuple[str, ...], more_columns: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Sum up a trial: incidence, severity, index, AUDPC and resistance.

    RESULTS is what measure or diagnose saved.
    """
    from leafwise.cli import show

    terminal = Terminal(given["lang"])
    summary = leafwise.summarize(**given, by=",".join(by + more_columns), progress=terminal)
    if as_json:
        show.show_json([row.to_dict() for row in summary.rows])
    else:
        show.show_summary(summary.rows, terminal.words)
    if summary.unjoined:
        sys.exit(SOME_FAILED)


@app.command()
@option("--out", metavar="FILE", required=True, help="The model file to write: NAME.leafwise.")
@option("--recipe", metavar="NAME", help=_BY_NAME)
@option(
    "--lesions", metavar="DIR", help="Also measure: from these traced photos, or as a model or builtin does."
)
@options.legend
@options.training
@options.data
@options.plots
@options.output
def train(as_json: bool, **given: Any) -> None:
    """Train a model on labelled or traced photos, with a report."""
    from leafwise.model.card import Card
    from leafwise.reports.verdict import card_sentences

    terminal = Terminal(given["lang"])
    card = leafwise.train(**given, progress=terminal)
    unreadable = card.data.unreadable if isinstance(card, Card) else 0
    unreadable += card.measuring.unreadable if card.measuring else 0
    _conclude(as_json, card, card_sentences(card, terminal.words), unreadable)


@app.command()
@argument("model")
@options.crop
@options.data
@options.legend
@option("--report", metavar="FILE", help="The report.  [default: ./MODEL.evaluation.html]")
@options.plots
@option("--out", metavar="FILE", help="Save each photo's prediction as .csv or .xlsx.")
@options.output
def evaluate(report: str | None, as_json: bool, **given: Any) -> None:
    """Score a model on labelled or traced photos, and write a report.

    MODEL is a .leafwise file, or builtin.
    """
    from leafwise.metrics.scores import Scores
    from leafwise.reports.verdict import measuring_sentences, score_sentences

    terminal, report = Terminal(given["lang"]), report or f"{Path(given['model']).stem}.evaluation.html"
    scores = leafwise.evaluate(**given, report=report, progress=terminal)
    sentences = (
        score_sentences(scores, terminal.words)
        if isinstance(scores, Scores)
        else measuring_sentences(scores, terminal.words)
    )
    _conclude(as_json, scores, sentences, len(scores.unreadable or ()))


@app.command()
@options.data
@options.legend
@option("--report", metavar="FILE", default="leafwise-check.html", show_default=True, help="The report.")
@options.output
def check(as_json: bool, **given: Any) -> None:
    """Find copies, leaks, doubtful labels and poor photos."""
    from leafwise.reports.verdict import finding_sentences

    terminal = Terminal(given["lang"])
    findings = leafwise.check(**given, progress=terminal)
    _conclude(as_json, findings, finding_sentences(findings, terminal.words), len(findings.unreadable))


@app.command()
@option("--out", metavar="DIR", required=True, help="Where the tables, and the finished runs, go.")
@option("--study", metavar="NAME", help=_BY_NAME)
@option(
    "--recipe", "recipes", metavar="NAME", multiple=True, help="A recipe to compare; give it several times."
)
@option("--grid", metavar="KEY=A,B", multiple=True, callback=options.key_values, help="Try each value.")
@option("--folds", type=int, help="5, unless the study says otherwise.")
@options.training
@option("--lesions", metavar="DIR", help="Traced photos, or a model that measures, as a source of the grade.")
@options.legend
@option("--cluster", metavar="ADDRESS", help="Send the runs to a Dask scheduler.")
@option("--estimate", is_flag=True, help="Only say how long it would take.")
@options.data
@options.plots
@options.output
def compare(grid: dict[str, str], as_json: bool, **given: Any) -> None:
    """Compare recipes and settings on the same folds."""
    from leafwise.cli import show
    from leafwise.recipes.load import split_values

    terminal, values = Terminal(given["lang"]), {key: split_values(text) for key, text in grid.items()}
    rows = leafwise.compare(**given, grid=values, progress=terminal)
    if as_json:
        show.show_json(rows)
    else:
        show.show_study(rows, terminal.words)
    if failed := sum(row.status == "error" for row in rows):
        sys.exit(NOTHING_DONE if failed == len(rows) else SOME_FAILED)


@app.command()
@argument("data")
@option("--out", metavar="DIR", required=True, help="Where the class folders go.")
@option("--boxes", metavar="DIR", help="The VOC, YOLO or COCO files, if they are not in DATA.")
@option("--preview", is_flag=True, help="Cut nothing: write a picture of each cube, to draw boxes on.")
@option("--sheet", metavar="TABLE", help="A trial sheet: file, leaf, and the columns named below.")
@option("--label", metavar="COLUMN", help="Sort leaves by this column, not by their boxes' names.")
@option("--group", metavar="COLUMN", help="Keep leaves of one value, such as a genotype, together in splits.")
@options.output
def crop(as_json: bool, **given: Any) -> None:
    """Cut the leaves out of photos or cubes, into class folders.

    With no boxes, the leaves must lie apart on a plain background.
    """
    from leafwise.cli import show

    terminal = Terminal(given["lang"])
    made = leafwise.crop(**given, progress=terminal)
    if as_json:
        show.show_json([one.to_dict() for one in made])
    else:
        show.show_cutouts(made, given["preview"], terminal.words)
    _conclude_photos(
        terminal, Counter(one.status for one in made), any(one.path for one in made) and given["out"]
    )


@app.command()
@argument("name", required=False)
@option("--study", metavar="NAME", help="Print this study.")
@options.output
def recipes(name: str | None, study: str | None, as_json: bool, lang: str | None) -> None:
    """List the recipes, studies and backbones, or print one recipe."""
    from leafwise.cli import show

    listed = leafwise.list_recipes(name, study=study)
    if as_json:
        show.show_json(listed)
    else:
        show.show_listed(listed, Terminal(lang).words)


@app.command()
@argument("model")
@option("--out", metavar="FILE", required=True, help="The file to write: NAME.onnx.")
@option("--photos", metavar="PATH", multiple=True, help="Check the export on these.")
@option("--segmenter", is_flag=True, help="The segmenter or detector, not the classifier.")
@options.output
def export(
    model: str, out: str, photos: tuple[str, ...], segmenter: bool, as_json: bool, lang: str | None
) -> None:
    """Write a model as one self-contained ONNX graph."""
    done = leafwise.export(model, out, photos=photos or None, segmenter=segmenter)
    sentence = Terminal(lang).words("exported", path=done.path, count=done.checked, agreed=done.agreed)
    _conclude(as_json, done, [sentence])


@app.command()
@argument("model", default="builtin")
@options.output
def info(model: str, as_json: bool, lang: str | None) -> None:
    """Show a model's card: classes, data, scores and credits."""
    from leafwise.cli import show

    card = leafwise.info(model)
    if as_json:
        show.show_json(card)
    else:
        show.show_card(card, Terminal(lang).words)


@app.command()
@option(
    "--model",
    "models",
    metavar="FILE",
    multiple=True,
    help="A .leafwise file, or builtin; give it several times.",
)
@option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="0.0.0.0 lets phones on this network in, with a token.",
)
@option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@option("--collect", metavar="DIR", help="Let users confirm or correct answers, and keep those photos here.")
@option("--advice", metavar="TABLE", help="Your advice for each class: the columns label and advice.")
@option("--new-token", is_flag=True, help="Make earlier links and QR codes void.")
@options.output
def serve(as_json: bool, **given: Any) -> None:
    """Start the web page and its API."""
    from leafwise.cli import show

    words = Terminal(given["lang"]).words
    leafwise.serve(**given, ready=lambda listening: show.show_listening(listening, as_json, words))


@app.command()
@option("--out", metavar="DIR", default="leafwise-demo", show_default=True, help="Where its files go.")
@options.output
def demo(out: str, as_json: bool, lang: str | None) -> None:
    """Take the tour: train, evaluate, diagnose and measure on drawn leaves."""
    from leafwise.cli import show

    terminal = Terminal(lang)
    tour = leafwise.demo(out, lang=lang, progress=terminal)
    if as_json:
        results = {
            key: [one.to_dict() for one in getattr(tour, key)] for key in ("diagnoses", "measurements")
        }
        show.show_json(vars(tour) | results)
        return
    list(
        show.as_table(
            tour.diagnoses, leafwise.load(tour.model).common_names(terminal.words.lang), terminal.words
        )
    )
    print()
    list(show.as_leaf_table(tour.measurements, terminal.words))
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


def _conclude_photos(terminal: Terminal, counts: Counter[str], *outputs: object) -> None:
    for saved in filter(None, outputs):
        terminal.note("saved", path=saved)
    if counts["error"]:
        terminal.note("failed", count=counts["error"])
        sys.exit(NOTHING_DONE if counts["error"] == counts.total() else SOME_FAILED)


def _conclude(as_json: bool, result: object, sentences: list[str], unreadable: int = 0) -> None:
    from leafwise.cli import show

    if as_json:
        show.show_json(result)
    else:
        show.show_lines(sentences)
    if unreadable:
        sys.exit(SOME_FAILED)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Pillow's remarks on odd tags name no file and need no action.
    warnings.filterwarnings("ignore", module="PIL")
    try:
        # Wildcards are ours to expand: the parser's way, on Windows, misreads names with brackets.
        app(prog_name="leafwise", windows_expand_args=False)
    except (LeafwiseError, OSError) as error:
        print(f"leafwise: {printable(error)}", file=sys.stderr)
        sys.exit(NOTHING_DONE)
