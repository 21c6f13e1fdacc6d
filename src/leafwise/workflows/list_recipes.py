"""`recipes`: the recipes, studies and backbones that leafwise has by name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from leafwise.datasets.rows import read_text
from leafwise.files import PathLike
from leafwise.recipes.backbones import BACKBONES
from leafwise.recipes.files import find_toml
from leafwise.recipes.load import RECIPES, load_recipe
from leafwise.recipes.schema import Recipe
from leafwise.studies.study import STUDIES, Study, load_study


@dataclass(frozen=True)
class Listed:
    kind: Literal["recipe", "study", "backbone"]
    name: str
    description: str
    toml: str | None = None
    """The file, to copy and change."""
    settings: dict[str, Any] | None = None
    """Every key, those that the file leaves out included."""


def list_recipes(name: PathLike | None = None, *, study: PathLike | None = None) -> list[Listed]:
    """All of them; or, in full, the recipe `name` or the `study`."""
    if name is None and study is None:
        return [
            *(Listed("recipe", key, load_recipe(key).description) for key in RECIPES),
            *(Listed("study", key, load_study(key)[0].description) for key in STUDIES),
            *(
                Listed("backbone", key, f"{e.source} ({e.licence})" if e.licence else "no published weights")
                for key, e in BACKBONES.items()
            ),
        ]
    found = [_in_full("recipe", find_toml("recipe", name, RECIPES), load_recipe(name))] if name else []
    return found + (
        [_in_full("study", find_toml("study", study, STUDIES), load_study(study)[0])] if study else []
    )


def _in_full(kind: Literal["recipe", "study"], path: Path, loaded: Recipe | Study) -> Listed:
    return Listed(kind, path.stem, loaded.description, read_text(path), msgspec.to_builtins(loaded))
