"""Crops and conditions by name."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from leafwise.arrays import Flags
from leafwise.errors import LeafwiseError, listing
from leafwise.model.card import ClassInfo
from leafwise.names import name_key


class _Catalogue(msgspec.Struct):
    crops: dict[str, list[str]]
    conditions: list[ClassInfo]


@cache
def _catalogue() -> _Catalogue:
    return msgspec.toml.decode(Path(__file__).with_name("conditions.toml").read_bytes(), type=_Catalogue)


def describe(label: str) -> ClassInfo:
    """A class, with its crop and common names where the label is one that leafwise knows."""
    known = next((entry for entry in _catalogue().conditions if entry.label == name_key(label)), None)
    return msgspec.structs.replace(known, label=label) if known else ClassInfo(label)


def crop_name(crop: str, lang: str) -> str:
    chinese = (name for name in _catalogue().crops.get(crop, ()) if not name.isascii())
    return next(chinese, crop) if lang == "zh" else crop.capitalize()


def is_healthy(label: str) -> bool:
    key = name_key(label)
    denied = re.search(r"(?<![a-z])(not|non|un|ab)_?(healthy|normal)|[不非亚](健康|正常)", key)
    return not denied and bool(re.search(r"(?<![a-z])(healthy|normal)(?![a-z])|健康|正常", key))


def classes_of_crop(classes: Sequence[ClassInfo], crop: str | None) -> Flags | None:
    """Which classes may be this crop's; None when no crop is asked for.

    In a set of one crop, `bean_rust` may lie beside plain `healthy`. So only another crop is ruled out.
    """
    if crop is None:
        return None
    keys, prefixes = [name_key(entry.label) for entry in classes], tuple(_prefixes(crop))
    named = [found[1] for key in keys if (found := re.fullmatch(r"(.+?)(_healthy|_?健康)", key))]
    any_crop = tuple(prefix for name in (*_catalogue().crops, *named) for prefix in _prefixes(name))
    if not any(key.startswith(prefixes) for key in keys):
        crops = sorted({entry.crop for entry in classes if entry.crop})
        hint = (
            f"Its crops are: {listing(crops, 20)}." if crops else "Its labels name no crop: leave out --crop."
        )
        raise LeafwiseError(f"This model has no class for the crop '{crop}'. {hint}")
    return np.array([key.startswith(prefixes) or not key.startswith(any_crop) for key in keys])


def match_classes(
    names: Sequence[str], classes: Sequence[ClassInfo], crop: str | None, allowed: Flags | None
) -> dict[str, int]:
    """The model's number for each of the user's class names: by name, never by position."""
    numbers = {name_key(entry.chinese): n for n, entry in enumerate(classes) if entry.chinese}
    numbers |= {name_key(entry.label): n for n, entry in enumerate(classes)}
    prefixes = [*_prefixes(crop), ""] if crop else [""]
    matched = {
        name: numbers[prefix + name_key(name)]
        for prefix in prefixes
        for name in names
        if prefix + name_key(name) in numbers
    }
    if unknown := [name for name in names if name not in matched]:
        hint = (
            " If the names leave out the crop, give it with --crop." if not crop and classes[0].crop else ""
        )
        raise LeafwiseError(
            f"The model has no class named {listing(unknown)}.{hint} Rename them, or choose the others with "
            f"--classes. It knows: {listing((entry.label for entry in classes), 40)}."
        )
    if others := [name for name, number in matched.items() if allowed is not None and not allowed[number]]:
        raise LeafwiseError(
            f"Not classes of {crop}: {listing(others)}. Leave out --crop, or choose with --classes."
        )
    return matched


def _prefixes(crop: str) -> list[str]:
    key = name_key(crop)
    known = ([name, *others] for name, others in _catalogue().crops.items())
    names = next((names for names in known if key in names), [key])
    # Chinese labels run the crop and the disease together.
    return [name + "_" for name in names] + [name for name in names if not name.isascii()]
