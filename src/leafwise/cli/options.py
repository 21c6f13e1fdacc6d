"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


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
Plots = Annotated[Path | None, Option(metavar="DIR", help="Also save each plot here, as SVG and PNG.")]
