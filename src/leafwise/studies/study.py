"""A study file, or the command line's recipes and grid, opened out into the rows to compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field

from leafwise.errors import LeafwiseError
from leafwise.files import PathLike
from leafwise.recipes.backbones import HOG, source_name
from leafwise.recipes.files import find_toml, read_toml, shipped_beside, validated
from leafwise.recipes.load import RECIPES, Settings, as_text, has_setting, load_recipe, with_settings
from leafwise.recipes.schema import Recipe, Section

STUDIES = shipped_beside(__file__)
MOST_FOLDS, MOST_ROWS = 50, 500
Folds = Annotated[int, Meta(ge=2, le=MOST_FOLDS)]
Grid = Mapping[str, Sequence[object]]


class Entry(Section, frozen=True):
    name: str = ""
    recipe: str | None = None
    """The study's, unless given."""
    start: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Meta(min_length=1)]] = field(default_factory=dict)
    needs_pretrain: bool = False
    """Left out unless the user names a folder to pre-train on."""


class Experiment(Section, frozen=True):
    rows: Annotated[tuple[Entry, ...], Meta(min_length=1)]
    name: str = ""
    folds: Folds | None = None
    settings: dict[str, Any] = field(default_factory=dict)


class Study(Section, frozen=True):
    experiments: Annotated[tuple[Experiment, ...], Meta(min_length=1)]
    description: str = ""
    recipe: str = "default"
    folds: Folds = 5
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    """One row of a table."""

    experiment: str
    name: str
    recipe: Recipe
    source: str
    """The name or file of the recipe that it changes."""
    settings: dict[str, object]
    """What `train --set` needs, to make this recipe from the named one."""
    start: PathLike | None
    folds: int


def load_study(study: PathLike) -> tuple[Study, Path]:
    path = find_toml("study", study, STUDIES)
    return validated(read_toml(path), Study, f"Study {study}"), path.parent


def study_of(recipes: Sequence[PathLike]) -> tuple[Study, Path]:
    return Study((Experiment(tuple(Entry(recipe=str(recipe)) for recipe in recipes)),)), Path()


def variants_of(
    study: Study, folder: Path, grid: Grid, settings: Settings, folds: int | None, start: PathLike | None
) -> tuple[list[Variant], list[str]]:
    """(the rows, the names of those left out). `settings` yield only to what a row itself varies."""
    if folds is not None and not 2 <= folds <= MOST_FOLDS:
        raise LeafwiseError(f"--folds must be from 2 to {MOST_FOLDS}.")
    if empty := [
        key for key, values in grid.items() if isinstance(values, str | int | float) or not len(values)
    ]:
        raise LeafwiseError(f"--grid {empty[0]}: give a list of values, as in {empty[0]}=a,b.")
    variants: list[Variant] = []
    left_out, recipes = [], []
    titles = [experiment.name for experiment in study.experiments]
    for number, experiment in enumerate(study.experiments, 1):
        names: set[str] = set()
        table = (
            f"{experiment.name} ({number})".strip() if titles.count(experiment.name) > 1 else experiment.name
        )
        for entry in experiment.rows:
            source = entry.recipe or study.recipe
            source = source if source in RECIPES else _beside(folder, source)
            recipes.append(base := load_recipe(source))
            from_file = _merged(study.settings, experiment.settings)
            shared = _those_of(base, _merged(_placed(folder, from_file), settings))
            varied = set(map(_bare, [*entry.settings, *entry.grid]))
            axes = {
                **_those_of(base, {k: v for k, v in grid.items() if _bare(k) not in varied}),
                **entry.grid,
            }
            if len(variants) + prod(map(len, axes.values())) > MOST_ROWS:
                raise LeafwiseError(f"This study has more than the limit of {MOST_ROWS} rows.")
            for values in product(*axes.values()):
                point = dict(zip(axes, values, strict=True))
                changes = _merged(shared, _placed(folder, entry.settings) | point)
                recipe, title = (
                    with_settings(base, changes),
                    entry.name or (base.name if not entry.grid else ""),
                )
                name = ", ".join(filter(None, [title, as_text(point, ", ")]))
                if entry.needs_pretrain and not recipe.pretrain_folders:
                    left_out.append(name)
                    continue
                name = f"{name} ({len(names) + 1})" if name in names else name
                names.add(name)
                count = folds or experiment.folds or study.folds
                has_weights = source_name(recipe.network.backbone) != HOG
                first = _beside(folder, entry.start) if entry.start else start if has_weights else None
                variants.append(Variant(table, name, recipe, source, changes, first, count))
    shared_keys = [*study.settings, *(key for experiment in study.experiments for key in experiment.settings)]
    for key in (*grid, *settings, *shared_keys):
        if not any(has_setting(recipe, key) for recipe in recipes):
            with_settings(recipes[0], {key: None})  # For its error, which suggests the right key.
    for key in (*grid, *settings):
        wanted = grid[key] if key in grid else [settings[key]]
        if variants and not any(key in v.settings and v.settings[key] in wanted for v in variants):
            raise LeafwiseError(f"Every row of this study sets its own {key}. Copy the study to change that.")
    if not variants:
        raise LeafwiseError(
            "Every row of this study needs a folder to pre-train on: add --set pretrain=FOLDER."
        )
    return variants, left_out


def _bare(key: str) -> str:
    return key.removeprefix("stages.").lstrip("0123456789.").removeprefix("network.")


def _merged(earlier: Settings, later: Settings) -> dict[str, object]:
    """Settings apply in order, so the later come last: `epochs` then also overrides `stages.0.epochs`."""
    return {key: value for key, value in earlier.items() if key not in later} | dict(later)


def _placed(folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    named = settings.get("pretrain")
    folders = [_beside(folder, str(name)) for name in (named if isinstance(named, list) else [named]) if name]
    return {**settings, "pretrain": folders} if folders else dict(settings)


def _those_of(recipe: Recipe, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if has_setting(recipe, key)}


def _beside(folder: Path, name: str) -> str:
    """A file that a study names is looked for next to the study first."""
    return str(folder / name) if (folder / name).exists() else name
