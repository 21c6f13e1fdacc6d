"""Finding the photo that a row of a table names."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from leafwise.datasets.dataset import Dataset, Sample, part_in
from leafwise.errors import LeafwiseError, listing
from leafwise.images.envi import DATA_SUFFIXES, own_name
from leafwise.images.find import photos_under


class PhotoIndex:
    def __init__(self, photos: Iterable[Path], root: Path | None = None, names: Iterable[str] = ()) -> None:
        """`names` are all that a table will ask for."""
        self._by_ending: defaultdict[tuple[str, ...], list[Path]] = defaultdict(list)
        top = root.resolve().name if root else ""
        for path in photos:
            *folders, name = _parts(f"{top}/{path.relative_to(root)}" if root else str(path))
            own = own_name(PurePosixPath(name))
            for last in {name, Path(name).stem, own, *[f"{own}.hdr"] * name.endswith(".hdr")}:
                for start in range(len(folders) + 1):
                    self._by_ending[(*folders[start:], last)].append(path)
        self._own_folders = {ending[0] for ending in self._by_ending if len(ending) == 2}
        # Where the table's folders are the photos' own, `site-b/2.jpg` is not `site-a/2.jpg`.
        self._by_folder = any(map(self._has_folder_of, names))

    def _has_folder_of(self, written: str) -> bool:
        return any(folder in self._own_folders for folder in _parts(written)[-2:-1])

    def find(self, written: str) -> list[Path]:
        """The photos whose paths end most like this one: tables often carry another computer's folders."""
        parts = _parts(written)
        if (name := PurePosixPath(parts[-1])).suffix in DATA_SUFFIXES:  # A cube is listed by its header.
            parts = *parts[:-1], f"{name.stem}.hdr"
        endings = [parts[start:] for start in range(len(parts))]
        # A missing `rust/1.jpg` must not become `healthy/1.jpg`.
        if len(parts) > 1 and (self._by_folder or self._has_folder_of(written)):
            endings.pop()
        return next((self._by_ending[ending] for ending in endings if ending in self._by_ending), [])


def attach_photos(rows: list[tuple[str, Sample]], root: Path, labels: Path) -> Dataset:
    """`rows` are (where in the file, a sample whose path is as the user wrote it)."""
    photos = photos_under(root)
    index = PhotoIndex(photos, root, (str(row.path) for _, row in rows))
    samples: dict[Path, Sample] = {}
    missing = []
    for where, row in rows:
        matches = index.find(str(row.path))
        if not matches:
            missing.append(f"{where}: {row.path}")
            continue
        if len(matches) > 1:
            raise LeafwiseError(
                f"{labels}, {where}: '{row.path}' could be any of {listing(matches, 3)}. "
                "Write its folder and extension too."
            )
        sample = replace(row, path=matches[0], part=row.part or part_in(matches[0], root))
        if samples.setdefault(sample.path, sample) != sample:
            raise LeafwiseError(f"{labels}, {where}: '{row.path}' is listed earlier with other values.")
    if not samples:
        raise LeafwiseError(f"No row of {labels} names a photo in {root}. {listing(missing, 3)}")
    # In the order of the photos, so that sorting the table does not change a split.
    ordered = [samples[path] for path in photos if path in samples]
    return Dataset(str(root), ordered, [], missing, len(photos) - len(samples))


def _parts(path: str) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/"))
