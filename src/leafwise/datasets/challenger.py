"""AI Challenger's JSON annotations, and tables that give class ids their names."""

import re
from dataclasses import replace
from pathlib import Path

import msgspec

from leafwise.datasets.dataset import Dataset, Sample
from leafwise.datasets.lookup import attach_photos
from leafwise.datasets.rows import read_sheets, read_text
from leafwise.errors import LeafwiseError, listing

_GRADED = re.compile(r"(.+?)[ _]?((?<=[ _])(?:general|serious)|一般|严重)", re.IGNORECASE)


class _Annotation(msgspec.Struct):
    image_id: str
    disease_class: int


def read_challenger(path: Path, root: Path) -> Dataset:
    try:
        entries = msgspec.json.decode(read_text(path), type=list[_Annotation], strict=False)
    except msgspec.DecodeError as error:
        raise LeafwiseError(
            f"{path} is not AI Challenger JSON (a list of objects with image_id and disease_class): {error}."
        ) from error
    rows = [(f"entry {n}", Sample(Path(e.image_id), str(e.disease_class))) for n, e in enumerate(entries, 1)]
    return attach_photos(rows, root, path)


def name_classes(dataset: Dataset, table: Path) -> Dataset:
    """Swap ids for names. A name that ends in general or serious gives a disease and a grade."""
    names: dict[str, list[str]] = {}
    for sheet in read_sheets(table, r"[0-9]+(?:\.0+)?")[:1]:
        for row in sheet:
            # The published table has a stray question mark where it once had a no-break space.
            cells = [" ".join(re.sub(r"\?(?=\s)", "", cell).split()) for cell in row if cell]
            ids = [cell for cell in cells if re.fullmatch(r"[0-9]+([.,]0+)?", cell)]
            if len(cells) > 1 and ids:
                cells.remove(ids[0])
                if names.setdefault(number := _id(ids[0]), cells) != cells:
                    raise LeafwiseError(f"{table} gives the id {number} two names.")
    if unnamed := [label for label in dataset.classes if _id(label) not in names]:
        raise LeafwiseError(f"{table} has no row of id and name for: {listing(unnamed)}.")
    return replace(dataset, samples=[_named(sample, names[_id(sample.label)]) for sample in dataset.samples])


def _id(text: str) -> str:
    return re.sub(r"^0+(?=[0-9])|[.,]0+$", "", text)


def _named(sample: Sample, names: list[str]) -> Sample:
    split = [match.groups() if (match := _GRADED.fullmatch(name)) else (name, None) for name in names]
    disease, grade = split[0]
    aliases = (sample.label, *names, *(name for name, _ in split))
    return replace(sample, label=disease, grade=grade.lower() if grade else sample.grade, aliases=aliases)
