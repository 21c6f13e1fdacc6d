"""Reading the TOML files that users write, with errors that say what was meant."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from leafwise.datasets.rows import read_text
from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike

Schema = TypeVar("Schema")


def shipped_beside(module_file: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(module_file).parent.glob("*.toml"))}


def find_toml(kind: str, name: PathLike, shipped: Mapping[str, Path]) -> Path:
    path = shipped.get(str(name), Path(name))
    if not path.is_file():
        raise LeafwiseError(
            f"No {kind} '{name}'.{did_you_mean(str(name), shipped)} "
            f"Use {listing(shipped, 20)}, or the path of a TOML file."
        )
    return path


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        hint = " Write a Windows path in 'single quotes'." if re.search("scape|hex", str(error)) else ""
        raise LeafwiseError(f"{path} is not valid TOML: {error}.{hint}") from error


def validated(table: Mapping[str, Any], schema: type[Schema], source: str) -> Schema:
    try:
        return msgspec.convert(table, schema, strict=False)
    except msgspec.ValidationError as error:
        raise LeafwiseError(f"{source}: {error}.{_hint(str(error), schema)}") from error


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name.lower(), list(known), 1)
    return f" Did you mean '{close[0]}'?" if close else ""


def choices(schema: type) -> dict[str, tuple[Any, ...]]:
    """The keys, at any depth, that take one of a few words."""
    fields = _fields(inspect.type_info(schema))
    return {f.name: f.type.values for f in fields if isinstance(f.type, inspect.LiteralType)}


def _hint(message: str, schema: type) -> str:
    if unknown := re.search(r"unknown field `(.*?)`", message):
        known = {field.name for field in _fields(inspect.type_info(schema))}
        if unknown[1] in known:
            return " That key belongs in another section, or another kind of stage."
        return did_you_mean(unknown[1], known)
    key = re.search(r"(\w+)`$", message)
    words = choices(schema).get(key[1]) if key else None
    return f" Use {listing(words)}." if words else ""


def _fields(kind: inspect.Type) -> Iterator[inspect.Field]:
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield field
            yield from _fields(field.type)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from _fields(member)
    elif isinstance(kind, inspect.CollectionType):
        yield from _fields(kind.item_type)
