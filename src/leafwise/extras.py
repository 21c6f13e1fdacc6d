"""The optional parts of an install."""

import shlex
import subprocess
import sys
from importlib.util import find_spec
from typing import Literal

from leafwise.errors import LeafwiseError

Extra = Literal["train", "cluster"]

_MODULES = {"train": ("torch", "timm"), "cluster": ("distributed",)}


def has_extra(extra: Extra) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def install_command(extra: Extra) -> str:
    """For this very Python, where pip finds leafwise installed and so fetches only what it lacks."""
    quoted = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return f'{quoted([sys.executable])} -m pip install "leafwise[{extra}]"'


def require_extra(extra: Extra, need: str, otherwise: str = "") -> None:
    if not has_extra(extra):
        raise LeafwiseError(f"{need} Install it with `{install_command(extra)}`. {otherwise}".strip())
