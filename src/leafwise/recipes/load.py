"""Reading a recipe, and changing its settings."""

import os
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike
from leafwise.recipes.files import choices, did_you_mean, find_toml, read_toml, shipped_beside, validated
from leafwise.recipes.schema import Recipe

RECIPES = shipped_beside(__file__)
Settings = Mapping[str, object]

_CHOICES = choices(Recipe)
_ASIDE = ("pretraining", "segmenter", "detector")
_LISTS_OF_NUMBERS = ("dense", "dilation", "between", "wavelengths")
_MAY_BE_NONE = ("bins", "epochs", "glance", "teacher", "weight_decay")


def load_recipe(recipe: PathLike, settings: Settings | None = None) -> Recipe:
    """`recipe` is a shipped name or a TOML file. `settings` are keyed `section.key`, or just `key`."""
    path = find_toml("recipe", recipe, RECIPES)
    loaded = validated({"name": path.stem} | read_toml(path), Recipe, f"Recipe {recipe}")
    return with_settings(loaded, settings or {})


def with_settings(recipe: Recipe, settings: Settings) -> Recipe:
    table = msgspec.to_builtins(recipe)
    for key, value in settings.items():
        name = key.rpartition(".")[2]
        if not (targets := _sections_with(key, table)):
            prefix = key.rpartition(".")[0]
            sections = [s for title, s in _sections(table) if title not in _ASIDE or title == prefix]
            known = sorted({name for section in sections for name in section} - {"kind"})
            hint = did_you_mean(name, {*known, "pretrain"} - {name})
            if key in table:
                hint = f' Name a key in it, as in "{key}.KEY", with the quotes in a file.'
            hint = hint or f" It has: {listing(known, 60)}."
            raise LeafwiseError(f"The recipe '{recipe.name}' has no setting '{key}'.{hint}")
        for section in targets:
            section[name] = _as_meant(name, value)
            # A fixed length would silence it.
            if name == "effort" and not any(other.endswith("epochs") for other in settings):
                section["epochs"] = None
    return validated(table, Recipe, f"Recipe {recipe.name}")


def has_setting(recipe: Recipe, key: str) -> bool:
    return bool(_sections_with(key, msgspec.to_builtins(recipe)))


def as_text(settings: Settings, separator: str) -> str:
    """As `--set` reads them."""

    def text(value: object) -> str:
        if isinstance(value, list | tuple):
            return f"[{','.join(map(str, value))}]"
        return str(value).lower() if isinstance(value, bool) else str(value)

    return separator.join(f"{key}={text(value)}" for key, value in settings.items())


def split_values(text: str) -> list[str]:
    """At the commas that are not inside brackets: `[256,256],[512]` is two values."""
    return [value.strip() for value in re.split(r"[,，](?![^\[]*\])", text)]


def _sections(table: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    sections = [(name, entry) for name, entry in table.items() if isinstance(entry, dict)]
    for number, stage in enumerate(table["stages"]):
        sections += [("stages", stage), (f"stages.{number}", stage)]
    return sections


def _sections_with(key: str, table: dict[str, Any]) -> list[dict[str, Any]]:
    prefix, _, name = key.rpartition(".")
    if key == "pretrain":
        return [table]
    return [
        section
        for title, section in _sections(table)
        # A bare `epochs` means the training's own.
        if name in section and name != "kind" and (prefix == title or (not prefix and title not in _ASIDE))
    ]


def _as_meant(name: str, value: object) -> object:
    """The command line gives every value as text."""
    if isinstance(value, list | tuple):
        return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
    if name in _LISTS_OF_NUMBERS:
        return [item for item in split_values(str(value).strip("[] ")) if item.lower() not in ("", "none")]
    if name == "pretrain":
        text = "" if value in (None, "none") else str(value)
        return [item.strip("\"'") for item in split_values(text[1:-1])] if re.match(r"\[.*]$", text) else text
    if name in _CHOICES:
        return str(value).lower().replace("-", "_")
    return None if name in _MAY_BE_NONE and str(value).lower() == "none" else value
