"""Reading a recipe, and changing its settings."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike
from leafwise.recipes.schema import Recipe

_SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_recipe(recipe: PathLike, settings: Mapping[str, object] | None = None) -> Recipe:
    """`recipe` is a shipped name or a TOML file. `settings` are keyed `section.key`, or just `key`."""
    path = _SHIPPED.get(str(recipe), Path(recipe))
    if not path.is_file():
        raise LeafwiseError(f"No recipe '{recipe}'. Use {listing(_SHIPPED)}, or the path of a TOML file.")
    try:
        table = {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
        # Through the schema and back, so that every key exists for a setting to land on.
        table = msgspec.to_builtins(msgspec.convert(table, Recipe))
        for key, value in (settings or {}).items():
            _set(table, key, value)
        return msgspec.convert(table, Recipe, strict=False)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
        raise LeafwiseError(f"Recipe {recipe}: {error}") from error


def _set(table: dict[str, Any], key: str, value: object) -> None:
    sections = [(name, entry) for name, entry in table.items() if isinstance(entry, dict)]
    for number, stage in enumerate(table["stages"]):
        sections += [("stages", stage), (f"stages.{number}", stage)]
    prefix, _, name = key.rpartition(".")
    targets = [entry for section, entry in sections if name in entry and prefix in ("", section)]
    if not targets:
        known = sorted({name for _, entry in sections for name in entry} - {"kind"})
        close = difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean '{close[0]}'?" if close else f"It has: {listing(known, 40)}."
        raise LeafwiseError(f"The recipe '{table['name']}' has no setting '{key}'. {hint}")
    for entry in targets:
        entry[name] = value
