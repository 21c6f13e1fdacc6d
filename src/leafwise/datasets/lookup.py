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
    photos, top = photos_under(root), root.resolve().name
    by_ending: defaultdict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in photos:
        folders = tuple(map(_fold, (top, *path.relative_to(root).parts[:-1])))
        for name in {_fold(path.name), _fold(path.stem)}:
            for start in range(len(folders) + 1):
                by_ending[(*folders[start:], name)].append(path)
    own_folders = {ending[0] for ending in by_ending if len(ending) == 2}
    samples: dict[Path, Sample] = {}
    missing = []
    for where, row in rows:
        written = _fold(str(row.path)).replace("\\", "/").split("/")
        matches = _closest(tuple(written), by_ending, own_folders)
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


def _closest(
    written: tuple[str, ...], by_ending: dict[tuple[str, ...], list[Path]], own_folders: set[str]
) -> list[Path]:
    """The photos whose paths end most like the row's: tables often carry another computer's folders."""
    endings = [written[start:] for start in range(len(written))]
    # A missing `rust/1.jpg` must not become `healthy/1.jpg`.
    if len(written) > 1 and written[-2] in own_folders:
        endings.pop()
    return next((by_ending[ending] for ending in endings if ending in by_ending), [])
