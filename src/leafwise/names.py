"""Comparing the names that people type."""

import re
import unicodedata

ANY_LESION = "lesion"
"""The label of a lesion whose disease is not known."""


def name_key(name: str) -> str:
    """The same key for `Early Blight`, `early-blight` and `early_blight`; `A+` and `A` stay apart."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=\S)[\s_-]+(?=\S)", "_", plain)


def natural_key(name: str) -> list[tuple[int, str]]:
    """Sorts `leaf2` before `leaf10`."""
    parts = re.split(r"([0-9]{1,40})", name)
    return [(int(part), part) if index % 2 else (0, part) for index, part in enumerate(parts)]


def number_in(text: str) -> float | None:
    """The number that a cell holds, with a decimal point or comma and perhaps a percent sign."""
    plain = unicodedata.normalize("NFKC", text).strip().removesuffix("%").strip().replace(",", ".")
    return (
        float(plain) if re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?", plain) else None
    )
