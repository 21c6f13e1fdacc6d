"""A template into one HTML file that needs nothing from outside."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
from PIL import Image

from leafwise.files import replacing
from leafwise.images.decode import untagged
from leafwise.language import Words
from leafwise.reports.heatmap import thumbnail

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THUMBNAIL_SIDE = 176


def write_page(path: Path, template: str, words: Words, **values: object) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("leafwise.reports"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {
        "percent": lambda share: "–" if share is None else f"{share:.1%}",
        "thumbnail": lambda photo: picture_address(thumbnail(photo, THUMBNAIL_SIDE)),
        "file_name": lambda photo: "/".join(Path(photo).parts[-2:]),
    }
    page = templates.get_template(template).render(words=words, **values)
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))


def figure_address(figure: "Figure") -> str:
    from leafwise.reports.figures import rendered  # A page with no plots need not wait for Matplotlib.

    return _data_address(rendered(figure, "svg")[0], "svg+xml")


def _data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture_address(picture: Image.Image) -> str:
    stream = io.BytesIO()
    untagged(picture).save(stream, "JPEG", quality=80, subsampling=0)
    return _data_address(stream.getvalue(), "jpeg")
