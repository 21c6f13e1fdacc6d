"""Finding the photo that a row of a table names."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from leafwise.datasets.dataset import Dataset, Sample, part_named
from leafwise.errors import LeafwiseError, listing
from leafwise.images.find import photos_under


def attach_photos(rows: Iterable[tuple[str, Sample]], root: Path, labels: Path) -> Dataset:
    """`rows` are (where in the file, a sample whose path is as the user wrote it)."""
    photos = photos_under(root)
    by_name: defaultdict[str, list[Path]] = defaultdict(list)
    for path in photos:
        by_name[_fold(path.name)].append(path)
        by_name[_fold(path.stem)].append(path)
    samples: dict[Path, Sample] = {}
    missing = []
    for where, row in rows:
        written = _fold(str(row.path)).replace("\\", "/").split("/")
        matches = _closest(by_name.get(written[-1], []), written[:-1])
        if not matches:
            missing.append(f"{where}: {row.path}")
            continue
        if len(matches) > 1:
            raise LeafwiseError(
                f"{labels}, {where}: '{row.path}' could be any of {listing(matches, 3)}. "
                "Write its folder and extension too."
            )
        folders = matches[0].relative_to(root).parts[:-1]
        sample = replace(
            row, path=matches[0], part=row.part or next(filter(None, map(part_named, folders)), None)
        )
        if samples.setdefault(sample.path, sample) != sample:
            raise LeafwiseError(f"{labels}, {where}: '{row.path}' is listed earlier with other values.")
    if not samples:
        raise LeafwiseError(f"No row of {labels} names a photo in {root}. {listing(missing, 3)}")
    # In the order of the photos, so that sorting the table does not change a split.
    ordered = [samples[path] for path in photos if path in samples]
    return Dataset(str(root), ordered, [], missing, len(photos) - len(samples))


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _closest(candidates: list[Path], written_folders: list[str]) -> list[Path]:
    """Those whose folders agree furthest with the row's: tables often carry another computer's paths."""

    def agreement(path: Path) -> int:
        pairs = zip(reversed(written_folders), map(_fold, reversed(path.absolute().parts[:-1])), strict=False)
        same = [a == b for a, b in pairs]
        return [*same, False].index(False)

    best = max(map(agreement, candidates), default=0)
    return [path for path in candidates if agreement(path) == best]
