"""Class folders, with or without train, val and test."""

from pathlib import Path

from leafwise.datasets.dataset import Dataset, Part, Sample, part_named
from leafwise.errors import LeafwiseError, listing
from leafwise.images.find import photos_under, subfolders


def read_folders(source: Path) -> Dataset:
    root = _unwrapped(source)
    children = subfolders(root)
    parts: list[tuple[Part | None, Path]] = [(part, c) for c in children if (part := part_named(c.name))]
    if parts and (strays := [c.name for c in children if not part_named(c.name) and photos_under(c)]):
        raise LeafwiseError(
            f"{root} has both split folders ({listing(c.name for _, c in parts)}) and others "
            f"({listing(strays)}). Move the others into a split, or name one split's folder."
        )
    samples, empty = [], []
    for part, parent in parts or [(None, root)]:
        for folder in subfolders(parent):
            photos = photos_under(folder)
            samples += [Sample(path, folder.name, part) for path in photos]
            if not photos and part in (None, "train"):
                empty.append(folder.name)
    if not samples:
        raise LeafwiseError(
            f"No class folders with photos in {source}. Put each class's photos in a folder of "
            "its own, or give a table with --labels."
        )
    return Dataset(str(source), samples, empty, unlabelled_photos=len(photos_under(root)) - len(samples))


def _unwrapped(folder: Path) -> Path:
    """Unzipping often leaves one folder around the real one."""
    while len(children := subfolders(folder)) == 1:
        if part_named(children[0].name) or not subfolders(children[0]) or any(children[0].glob("*/capture")):
            break
        folder = children[0]
    return folder
