"""The names of leaves that `crop` has cut out, which say where each came from."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from leafwise.datasets.dataset import Dataset, Sample
from leafwise.datasets.rows import read_headed
from leafwise.files import portable_name
from leafwise.images.envi import own_name
from leafwise.names import name_key

LIST = "crops.csv"
Listed = dict[tuple[str, int], dict[str, str]]
FOLDER_MARK = "--"
_NAME = re.compile(r"(.+)__leaf([0-9]{1,6})")


def source_names(sources: Sequence[Path], root: Path) -> dict[Path, str]:
    """Each source's stem, with its folders in front where another has the same."""
    counts = Counter(name_key(portable_name(own_name(source))) for source in sources)
    names: dict[Path, str] = {}
    taken: Counter[str] = Counter()
    for source in sources:
        shared = counts[name_key(portable_name(own_name(source)))] > 1
        folders = [
            part for part in source.relative_to(root).parts[:-1] if shared and part.lower() != "capture"
        ]
        name = FOLDER_MARK.join(map(portable_name, [*folders, own_name(source)]))
        taken[name_key(name)] += 1
        names[source] = name if taken[name_key(name)] == 1 else f"{name}({taken[name_key(name)]})"
    return names


def cutout_stem(source_name: str, leaf: int) -> str:
    return f"{source_name}__leaf{leaf:02}"


def origin(cutout: PurePath | str) -> tuple[str, int] | None:
    """(its source, without the extension; its leaf's number)"""
    found = _NAME.fullmatch(PurePath(str(cutout).replace("\\", "/")).stem)
    return (found[1].replace(FOLDER_MARK, "/"), int(found[2])) if found else None


def listed_cutouts(folder: Path) -> Listed:
    """The rows of a folder's list, by origin: cutouts get moved between class folders."""
    table = read_headed(folder / LIST, "image") if (folder / LIST).is_file() else None
    rows = (
        (dict(zip(map(name_key, table.header), row, strict=True)) for _, row in table.rows()) if table else ()
    )
    return {came: row for row in rows if (came := origin(row.get("image", "")))}


def with_listed_groups(dataset: Dataset, root: Path) -> Dataset:
    listed = listed_cutouts(root) or listed_cutouts(root.absolute().parent)

    def grouped(sample: Sample) -> Sample:
        row = listed.get(origin(sample.path) or ("", 0), {})
        return replace(sample, group=sample.group or row.get("group") or None)

    return replace(dataset, samples=list(map(grouped, dataset.samples))) if listed else dataset
