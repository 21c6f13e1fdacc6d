"""Results onto standard output, for a person or as JSON."""

import json
import sys
import unicodedata
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from leafwise.cli.terminal import outliving_its_reader, printable
from leafwise.errors import listing
from leafwise.language import Words
from leafwise.model.card import Card, MeasuringCard
from leafwise.model.results import Diagnosis, Measurement
from leafwise.reports.tables import Result, summary_rows, write_results
from leafwise.reports.tables import Row as TableRow
from leafwise.reports.verdict import card_sentences

if TYPE_CHECKING:
    from leafwise.datasets.cutout_folder import Cutout
    from leafwise.severity.summary import GroupSummary
    from leafwise.studies.table import Row
    from leafwise.web.server import Listening
    from leafwise.workflows.list_recipes import Listed

_ANSWER_WIDTH, _ANY_WIDTH = 36, 1000


def show_json(value: object) -> None:
    # ASCII, so that it is the same JSON whatever encoding the output has.
    print(json.dumps(msgspec.to_builtins(value), indent=1))


def show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def counted(results: Iterable[Result], counts: Counter[str]) -> Iterator[Result]:
    for result in results:
        counts[result.status] += 1
        yield result


def shown_and_saved(
    shown: Iterable[Result], table: Path | None, as_rows: Callable[[Iterable[Result]], Iterable[TableRow]]
) -> Path | None:
    """Takes every result. Gives the table, if it was saved."""
    if not table:
        deque(shown, maxlen=0)
        return None
    with outliving_its_reader():
        return table if write_results(table, shown, as_rows) else None


def as_json(results: Iterable[Result]) -> Iterator[Result]:
    """Print each result as it passes."""
    separator = "["
    for result in results:
        print(separator + json.dumps(result.to_dict()))
        separator = ","
        yield result
    print("]")


def as_table(results: Iterable[Diagnosis], names: Mapping[str, str], words: Words) -> Iterator[Diagnosis]:
    """Print each result as it passes, then the count of each status and what to do about it."""
    counts: Counter[str] = Counter()
    advice: dict[str, None] = {}
    for result in counted(results, counts):
        if result.status in ("unsure", "unfamiliar"):
            advice[f"{words(f'status_{result.status}')}: {result.message}"] = None
        if result.from_boxes:
            advice[words("note_percent_from_boxes")] = None
        answer, confidence = "", ""
        if result.label:
            answer = (
                words("graded", name=names[result.label], grade=result.grade)
                if result.grade not in (None, result.label)
                else names[result.label]
            )
            if result.severity_percent is not None:
                answer = words("with_severity", name=answer, percent=result.severity_percent)
            confidence = f"{min(result.confidence or 0, 0.99):.0%}"  # No diagnosis is certain.
        elif result.status == "unsure" and result.confidence:
            answer = words("perhaps", names=" / ".join(names[c.label] for c in result.candidates[:2]))
        photo = words("together", count=len(result.paths)) if result.paths else result.path
        cause = f": {result.message}" if result.status == "error" else ""
        status = _padded(words(f"status_{result.status}"), 11)
        show_lines([f"{status} {_padded(answer, _ANSWER_WIDTH)} {confidence:>4}  {photo}{cause}"])
        yield result
    if counts.total() > 1:
        parts = ", ".join(f"{count} {words(f'status_{status}')}" for status, count in counts.items())
        print("\n" + words("tally", count=counts.total(), parts=parts))
    show_lines(advice)


def as_leaf_table(
    results: Iterable[Measurement], words: Words, caveats: Sequence[str] = ()
) -> Iterator[Measurement]:
    """Print each result as it passes, then the scale and what to do about photos that gave none."""
    notes: dict[str, None] = {}
    for result in results:
        status, figures, cause = words(f"status_{result.status}"), "", ""
        if result.status == "ok":
            values = {"leaf": result.leaf, "percent": result.severity_percent, "grade": result.grade}
            figures = words("leaf_line", **values, lesions=result.lesion_count)
            notes[words("on_scale", scale=result.scale)] = None
            notes |= dict.fromkeys(caveats)
        elif result.status == "error":
            cause = f": {result.message}"
        else:
            figures = words("leaf_number", leaf=result.leaf) if result.leaf else ""
            notes[f"{status}: {result.message}"] = None
        show_lines([f"{_padded(status, 11)} {_padded(figures, 47)} {result.path}{cause}"])
        yield result
    show_lines(notes)


def show_cutouts(made: Sequence["Cutout"], preview: bool, words: Words) -> None:
    show_lines(f"{words('status_error')}  {one.source}: {one.message}" for one in made if one.message)
    done = [one for one in made if one.path]
    if preview:
        show_lines([words("previewed", count=len(done))])
        return
    show_lines([words("cropped", count=len(done), sources=len({one.source for one in done}))])
    _show_table(
        [words("class"), words("column_leaves")], sorted(Counter(one.label or "" for one in done).items())
    )


def show_listening(listening: "Listening", as_json: bool, words: Words) -> None:
    first, *others = listening.links
    if as_json:
        show_json({"url": first, "links": listening.links, "token": listening.token})
    elif listening.token:
        import segno

        show_lines([words("serving_network"), "", f"    {first}", ""])
        # Half blocks halve its size, but only Unicode has them.
        segno.make(first).terminal(compact=sys.stdout.encoding.lower().startswith("utf"))
        show_lines([words("serving_others", links=listing(others))] * bool(others) + [words("serving_token")])
    else:
        show_lines([words("serving", link=first), words("serving_local")])
    sys.stdout.flush()


def show_summary(groups: Sequence["GroupSummary"], words: Words) -> None:
    (header, *rows), own = summary_rows(groups), len(groups[0].by)
    names = [*map(printable, header[:own]), *(words(f"column_{key}") for key in header[own:])]
    cells = [[f"{c:.2f}" if isinstance(c, float) else "" if c is None else c for c in row] for row in rows]
    _show_table(names, cells, unbroken=range(len(names)))


def show_card(card: Card | MeasuringCard, words: Words) -> None:
    if isinstance(card, Card):
        _show_classifier(card, words)
    else:
        show_lines(card_sentences(card, words))
    if measuring := card.measuring:
        facts = {
            "network": measuring.backbone,
            "started_from": measuring.started_from,
            "heading_data": measuring.data,
        }
        show_lines(
            ["", words("heading_measuring"), *(f"{words(key)}: {value}" for key, value in facts.items())]
        )
        _show_table(
            [words(key) for key in ("test_set", "photos", "severity_ccc", "lesion_iou")],
            [
                (name, s.count, f"{s.severity_ccc or 0:.3f}", f"{s.lesion_iou or 0:.3f}")
                for name, s in measuring.other_scores.items()
            ],
        )
    credits = (*(card.credits if isinstance(card, Card) else ()), *(measuring.credits if measuring else ()))
    rows = [(credit.name, credit.licence, credit.source) for credit in dict.fromkeys(credits)]
    _show_table([words(key) for key in ("name", "licence", "source")], rows)


def _show_classifier(card: Card, words: Words) -> None:
    height, width = card.input_hw
    facts = {
        "recipe": card.recipe.get("name"),
        "network": f"{card.backbone}, {width}x{height}",
        "bands": f"{len(card.bands)}: {card.bands[0]} – {card.bands[-1]}" if card.spectrum else "RGB",
        "started_from": card.started_from,
        "heading_data": card.data.name,
        "seed": card.seed,
    }
    show_lines(
        [
            *(f"{words(key)}: {value}" for key, value in facts.items()),
            "",
            *card_sentences(card, words),
        ]
    )
    _show_table(
        [words(key) for key in ("class", "photos", "name", "pathogen")],
        [
            (c.label, card.data.photos.get(c.label, 0), c.common_name(words.lang), c.pathogen or "")
            for c in card.classes
        ],
    )
    _show_table(
        [words(key) for key in ("test_set", "photos", "accuracy", "answered", "accuracy_when_answered")],
        [
            (
                name,
                s.count,
                *(f"{share or 0:.1%}" for share in (s.accuracy, s.answered, s.accuracy_when_answered)),
            )
            for name, s in card.other_scores.items()
        ],
    )


def show_study(rows: Sequence["Row"], words: Words) -> None:
    from leafwise.reports.study_table import score_cells, study_sentences

    for name, same in groupby(rows, lambda row: row.experiment):
        table = list(same)
        header, *cells = score_cells(table, words, ["accuracy"])
        show_lines(["", name] if name else [])
        _show_table(header, cells, unbroken=range(1, len(header)))
        show_lines(study_sentences(table, words))


def show_listed(listed: Sequence["Listed"], words: Words) -> None:
    for kind, entries in groupby(listed, lambda entry: entry.kind):
        first, *others = entries
        if first.toml:
            show_lines(first.toml.expandtabs(4).splitlines())
        else:
            show_lines(
                [words(f"listed_{kind}"), *(f"  {e.name:<19}{e.description}" for e in (first, *others)), ""]
            )


def _show_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], unbroken: Iterable[int] = (0,)
) -> None:
    """The first column is kept `unbroken` unless told otherwise, since labels get copied."""
    if not rows:
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=box.SIMPLE_HEAD, collapse_padding=True)
    for number in unbroken:
        table.columns[number].no_wrap = True
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(printable, row))
    # A table with no column to fold runs past a narrow screen, which loses no digit.
    width = _ANY_WIDTH if all(column.no_wrap for column in table.columns) else None
    Console(markup=False, emoji=False, width=width).print(table)


def _padded(text: str, width: int) -> str:
    """Chinese characters take two columns."""
    return text.ljust(width - sum(unicodedata.east_asian_width(c) in "WF" for c in text))
