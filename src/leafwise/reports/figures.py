"""The look that all plots share, and saving them."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from leafwise.files import replacing
from leafwise.progress import Progress

GREEN, ORANGE, GREY = "#22703c", "#c8641b", "#8a8f8b"
# Windows', macOS's, then Linux's.
_CHINESE_FONTS = (
    *("Microsoft YaHei", "SimHei", "PingFang SC", "Hiragino Sans GB", "Arial Unicode MS"),
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),
)


def rendered(figure: Figure, kind: str) -> tuple[bytes, bool]:
    """(the file, whether a font here has all its text). SVG leaves text to the viewer's fonts."""
    stream = io.BytesIO()
    with plot_style(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(stream, format=kind, dpi=300, bbox_inches="tight")
    return stream.getvalue(), not any("missing from font" in str(warning.message) for warning in caught)


def save_plots(figures: dict[str, Figure], folder: Path, progress: Progress) -> None:
    for name, figure in figures.items():
        for kind in ("svg", "png"):
            content, legible = rendered(figure, kind)
            if kind == "png" and not legible:
                progress.note("note_no_font", name=f"{name}.png")
                continue
            with replacing(folder / f"{name}.{kind}") as stream:
                stream.write(content)


@contextmanager
def plot_style() -> Iterator[None]:
    installed = set(font_manager.get_font_names())
    style: dict[Any, Any] = {
        "font.family": [
            "DejaVu Sans",
            *[name for name in _CHINESE_FONTS if name in installed][:1],
            "sans-serif",
        ],
        "font.size": 9,
        "svg.fonttype": "none",
        "text.parse_math": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
    with matplotlib.rc_context(style):
        yield
