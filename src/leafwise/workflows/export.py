"""`export`: a model as one self-contained ONNX file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from PIL import Image

from leafwise.arrays import Pixels
from leafwise.errors import LeafwiseError, PhotoError
from leafwise.files import PathLike, output_path, replacing
from leafwise.images.cube import Cube
from leafwise.images.decode import FULL_SIZE, Photo, read_picture
from leafwise.images.drawn import CONDITIONS, draw_leaf
from leafwise.images.find import expand
from leafwise.images.spectra import Spectrum
from leafwise.model.archive import DETECTOR, GRAPH, SEGMENTER
from leafwise.model.classifier import Model, ModelLike, load
from leafwise.model.graph import with_metadata
from leafwise.model.measurer import open_finder
from leafwise.model.runtime import Graph

_MOST_CHECKED = 32


class _Export(NamedTuple):
    graph: bytes
    agrees: Callable[[Image.Image], bool]
    least_share: float


@dataclass(frozen=True)
class Exported:
    path: str
    checked: int
    agreed: int
    """Checked photos on which the graph's answer is the model's."""


def export(
    model: ModelLike, out: PathLike, *, photos: Photo | Iterable[Photo] | None = None, segmenter: bool = False
) -> Exported:
    """The classifier, or with `segmenter` what measures. It is checked on `photos`, or on drawn leaves."""
    path, loaded, rng = output_path(out, ".onnx"), load(model), np.random.default_rng(0)
    classifies = loaded.classifies and not segmenter
    graph, agrees, least_share = _classifier(loaded) if classifies else _finder(loaded)
    drawn: list[Photo] = [draw_leaf(name, rng) for name in CONDITIONS]
    if classifies and loaded.card.spectrum:
        drawn = [_as_cube(np.asarray(leaf), loaded.card.spectrum) for leaf in drawn]
    checked = expand(drawn if photos is None else photos)
    checked, agreed = checked[:_MOST_CHECKED], 0
    for photo in checked:
        try:
            agreed += agrees(read_picture(photo, max(loaded.card.input_hw) if classifies else FULL_SIZE))
        except PhotoError as error:
            raise LeafwiseError(f"Cannot check the export on {str(photo)[:200]}: {error}.") from error
    if agreed < len(checked) * least_share:
        raise LeafwiseError("The export disagrees with the model, so it was not saved.")
    with replacing(path) as stream:
        stream.write(graph)
    return Exported(str(path), len(checked), agreed)


def _as_cube(pixels: Pixels, spectrum: Spectrum) -> Cube:
    """The picture's colours in turn, at wavelengths that cover the model's."""
    ends = np.add(spectrum.wavelengths_nm, np.outer([-0.5, 0, 0.5], spectrum.widths_nm))
    places = None if spectrum.numbered else np.unique(ends)
    count = spectrum.numbered or len(np.unique(ends))
    return Cube.of(pixels[::4, ::4, np.arange(count) % 3] * (spectrum.level / 255), places)


def _classifier(loaded: Model) -> _Export:
    card = loaded.card
    metadata = {
        "labels": card.labels,
        "grades": card.grades,
        "input_hw": card.input_hw,
        "trim": card.trim,
        "spectrum": card.spectrum,
        "min_confidence": card.min_confidence,
    }
    graph = _described(loaded.file.read(GRAPH), metadata | {"card": card})
    run = Graph(graph)

    def agrees(picture: Image.Image) -> bool:
        exported = run(card.framing(picture))
        return loaded.judge(exported).best == loaded.judge(loaded.look_at(picture)).best

    # The graph always looks at full size, so it may overrule a glance now and then.
    return _Export(graph, agrees, 1 if card.glance is None else 0.75)


def _finder(loaded: Model) -> _Export:
    card = loaded.measurer.card
    member, how = (DETECTOR, card.detecting) if card.detecting else (SEGMENTER, card.viewing)
    graph = _described(loaded.file.read(member), msgspec.to_builtins(how) | {"card": card})
    anew = open_finder(
        card.viewing, card.detecting, lambda name: graph if name == member else loaded.file.read(name)
    )

    def agrees(picture: Image.Image) -> bool:
        exported, own = (
            [leaf.spots for leaf in each.leaves_or_none(picture)] for each in (anew, loaded.measurer.finder)
        )
        return exported == own

    return _Export(graph, agrees, 1)


def _described(graph: bytes, metadata: dict[str, object]) -> bytes:
    return with_metadata(graph, {key: msgspec.json.encode(value).decode() for key, value in metadata.items()})
