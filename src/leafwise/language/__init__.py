"""The words that people read, in English and Chinese."""

import locale
import os
import tomllib
from functools import cache
from pathlib import Path

from leafwise.errors import LeafwiseError

LANGUAGES = ("en", "zh")


class Words:
    """`words("key", count=3)` is that sentence in the chosen language, or else in the locale's."""

    def __init__(self, lang: str | None = None) -> None:
        self.lang = lang or _locale_language()
        if self.lang not in LANGUAGES:
            raise LeafwiseError(f"Unknown language '{lang}': use en or zh.")

    def __call__(self, key: str, /, **values: object) -> str:
        return catalogue(self.lang)[key].format(**values)


@cache
def catalogue(lang: str) -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name(f"{lang}.toml").read_text(encoding="utf-8"))


def _locale_language() -> str:
    # The variables come first: `getlocale` ignores a locale that is named but not installed.
    named = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), None)
    name = (named or locale.getlocale()[0] or "").lower()
    return "zh" if name.startswith(("zh", "chinese")) else "en"
