"""Any of the label formats into one `Dataset`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from leafwise.datasets.challenger import name_classes, read_challenger
from leafwise.datasets.cutouts import with_listed_groups
from leafwise.datasets.dataset import Dataset
from leafwise.datasets.folders import read_folders
from leafwise.datasets.pairing import MASK_FOLDER
from leafwise.datasets.table import read_table
from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike
from leafwise.names import name_key
from leafwise.severity.scales import is_resistance


def read_dataset(
    data: PathLike,
    labels: PathLike | None = None,
    class_names: PathLike | None = None,
    classes: Sequence[str] | str | None = None,
) -> Dataset:
    root = Path(data)
    if not root.is_dir():
        hint = " Name the folder of photos, and give a table with --labels." if root.exists() else ""
        raise LeafwiseError(f"{root} is not a folder.{hint}")
    for table in filter(None, (labels, class_names)):
        if not Path(table).is_file():
            raise LeafwiseError(f"{table}: no such file.")
    if labels is None:
        dataset = read_folders(root)
        if masks := [name for name in dataset.classes if MASK_FOLDER.fullmatch(name_key(name))]:
            raise LeafwiseError(f"{root} has a folder of tracings ({masks[0]}), where classes are needed.")
    else:
        reader = read_challenger if Path(labels).suffix.lower() == ".json" else read_table
        dataset = reader(Path(labels), root)
    if class_names is not None:
        dataset = name_classes(dataset, Path(class_names))
    dataset = _one_spelling(with_listed_groups(dataset, root))
    if is_resistance(dataset.classes) and not any(sample.grade for sample in dataset.samples):
        dataset = replace(
            dataset, samples=[replace(sample, grade=sample.label) for sample in dataset.samples]
        )
    if unreadable := [name for name in dataset.classes if name.encode(errors="replace").decode() != name]:
        raise LeafwiseError(
            f"These folder names are not in this computer's encoding: {listing(unreadable)}. Rename them, "
            "or unpack the archive with its own encoding (unzip -O gbk)."
        )
    if isinstance(classes, str):
        # PlantVillage has a class named `Pepper,_bell___healthy`.
        classes = re.split("[,，](?!_)", classes)
    return _only(dataset, classes) if classes else dataset


def _one_spelling(dataset: Dataset) -> Dataset:
    """`Rust` in test is `rust` in train; the training photos' spelling wins."""
    spelling: dict[str, str] = {}
    for sample in sorted(dataset.samples, key=lambda sample: sample.part != "train"):
        for name in filter(None, (sample.label, sample.grade)):
            spelling.setdefault(name_key(name), name)
    samples = [
        replace(s, label=spelling[name_key(s.label)], grade=s.grade and spelling[name_key(s.grade)])
        for s in dataset.samples
    ]
    return replace(dataset, samples=samples)


def _only(dataset: Dataset, classes: Sequence[str]) -> Dataset:
    wanted = {name_key(str(name)) for name in classes if str(name).strip()} or {""}
    keys = [set(map(name_key, (sample.label, *sample.aliases))) for sample in dataset.samples]
    if absent := wanted.difference(*keys):
        raise LeafwiseError(
            f"--classes: no photos for {listing(map(repr, sorted(absent)))}. "
            f"The classes here are: {listing(dataset.classes, 40)}."
        )
    kept = [sample for sample, names in zip(dataset.samples, keys, strict=True) if names & wanted]
    return replace(dataset, samples=kept, empty_classes=[])
