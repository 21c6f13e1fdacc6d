"""The names of leaves that `crop` has cut out, which say where each came from."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from leafwise.datasets.dataset import Dataset
from leafwise.datasets.rows import PHOTO_HEADER, read_headed
from leafwise.files import portable_name
from leafwise.names import name_key

LIST = "crops.csv"
_FOLDER_MARK = "--"
_NAME = re.compile(r"(.+)__leaf([0-9]{1,6})")


def source_names(sources: Sequence[Path], root: Path) -> dict[Path, str]:
    """Each source's stem, with its folders in front where another has the same."""
    counts = Counter(name_key(portable_name(source.stem)) for source in sources)
    names: dict[Path, str] = {}
    taken: Counter[str] = Counter()
    for source in sources:
        shared = counts[name_key(portable_name(source.stem))] > 1
        folders = [
            part for part in source.relative_to(root).parts[:-1] if shared and part.lower() != "capture"
        ]
        name = _FOLDER_MARK.join(map(portable_name, [*folders, source.stem]))
        taken[name_key(name)] += 1
        names[source] = name if taken[name_key(name)] == 1 else f"{name}({taken[name_key(name)]})"
    return names


def cutout_stem(source_name: str, leaf: int) -> str:
    return f"{source_name}__leaf{leaf:02}"


def origin(cutout: PurePath | str) -> tuple[str, int] | None:
    """(its source, without the extension; its leaf's number)"""
    found = _NAME.fullmatch(PurePath(str(cutout).replace("\\", "/")).stem)
    return (found[1].replace(_FOLDER_MARK, "/"), int(found[2])) if found else None


def with_listed_groups(dataset: Dataset, root: Path) -> Dataset:
    """By file name, since cutouts get moved between class folders."""
    lists = (folder / LIST for folder in (root, root.absolute().parent))
    listed = next(filter(Path.is_file, lists), None)
    table = read_headed(listed, PHOTO_HEADER) if listed else None
    if not table or (group := table.column("group", "group")) is None:
        return dataset
    groups = {origin(row[table.columns(PHOTO_HEADER)[0]]): row[group] for _, row in table.rows()} | {None: ""}
    return replace(
        dataset,
        samples=[replace(s, group=s.group or groups.get(origin(s.path)) or None) for s in dataset.samples],
    )
