"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from leafwise.errors import LeafwiseError


class Style(StrEnum):
    text = "text"
    json = "json"


class Language(StrEnum):
    en = "en"
    zh = "zh"


Format = Annotated[Style, Option("--format", help="json puts one JSON document on standard output.")]
Lang = Annotated[Language | None, Option(help="Follows the locale unless given.")]
Data = Annotated[Path, Argument(metavar="DATA", help="Class folders, or the photos that --labels names.")]
Model = Annotated[str, Argument(metavar="MODEL", help="A .leafwise file, or builtin.")]
Labels = Annotated[Path | None, Option(help="A label table (CSV, xlsx) or AI Challenger JSON.")]
ClassNames = Annotated[Path | None, Option(help="A table of class ids and their names.")]
Classes = Annotated[str | None, Option(metavar="A,B", help="Use only these classes.")]
Crop = Annotated[str | None, Option(help="Answer only with this crop's classes, such as tomato.")]
Start = Annotated[str | None, Option("--from", help="Start from builtin, a model, or a weights file.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change the recipe.")]
Plots = Annotated[Path | None, Option(metavar="DIR", help="Also save each plot here, as SVG and PNG.")]


def key_values(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in given or []]
    if bare := [key for key, equals, _ in pairs if not equals]:
        raise LeafwiseError(f"{option} {bare[0]}: write it as key=value.")
    keys = [key.strip() for key, _, _ in pairs]
    if option == "--grid" and len(set(keys)) < len(keys):
        raise LeafwiseError("--grid names a key twice. Give all its values at once, as in key=a,b.")
    return {key: value.strip() for key, (_, _, value) in zip(keys, pairs, strict=True)}
