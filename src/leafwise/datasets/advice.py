"""A model's owner's advice for each class, from a table."""

from pathlib import Path

from leafwise.datasets.rows import read_headed
from leafwise.errors import LeafwiseError
from leafwise.language import LANGUAGES
from leafwise.names import name_key

Advice = dict[str, dict[str, str]]
"""By the key of a class's name, and then by language."""

_LABEL = "label|class|disease|类别|病害"
_TEXTS = {"en": r"advice(?:[ _-]?en)?", "zh": r"advice[ _-]?zh|建议|防治建议"}


def read_advice(path: Path) -> Advice:
    """Advice in only one language is shown in both."""
    if not path.is_file():
        raise LeafwiseError(f"{path}: no such file.")
    table = read_headed(path, _LABEL)
    columns = [table.column(_TEXTS[lang], "advice") for lang in LANGUAGES] if table else []
    if table is None or (label := table.column(_LABEL, "label")) is None or set(columns) == {None}:
        raise LeafwiseError(f"{path} needs a column named label (类别) and one named advice (建议).")
    advice: Advice = {}
    for number, row in table.rows():
        texts = ["" if column is None else row[column].replace("\r\n", "\n") for column in columns]
        if any(texts):
            own = {lang: text or max(texts) for lang, text in zip(LANGUAGES, texts, strict=True)}
            if advice.setdefault(name_key(row[label]), own) != own:
                raise LeafwiseError(
                    f"{path}, row {number}: '{row[label]}' has other advice in an earlier row."
                )
    return advice
