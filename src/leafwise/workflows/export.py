"""`export`: a model as one self-contained ONNX file."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np

from leafwise.errors import LeafwiseError, PhotoError
from leafwise.files import PathLike, output_path, replacing
from leafwise.images.decode import Photo, fit, read_picture
from leafwise.images.drawn import CONDITIONS, draw_leaf
from leafwise.images.find import expand
from leafwise.model.archive import GRAPH
from leafwise.model.classifier import ModelLike, load
from leafwise.model.graph import with_metadata
from leafwise.model.runtime import Graph

_MOST_CHECKED = 32


@dataclass(frozen=True)
class Exported:
    path: str
    checked: int
    agreed: int
    """Checked photos on which the graph's best class is that of `diagnose`."""


def export(model: ModelLike, out: PathLike, *, photos: Photo | Iterable[Photo] | None = None) -> Exported:
    """The export is checked on `photos`, or on drawn leaves."""
    path, loaded = output_path(out, ".onnx"), load(model)
    card = loaded.card
    metadata = {
        "labels": card.labels,
        "grades": card.grades,
        "input_hw": card.input_hw,
        "trim": card.trim,
        "min_confidence": card.min_confidence,
    }
    texts = {key: msgspec.json.encode(value).decode() for key, value in (metadata | {"card": card}).items()}
    graph = with_metadata(loaded.file.read(GRAPH), texts)
    run, rng = Graph(graph), np.random.default_rng(0)
    checked = expand([draw_leaf(name, rng) for name in CONDITIONS] if photos is None else photos)
    checked, agreed = checked[:_MOST_CHECKED], 0
    for photo in checked:
        try:
            picture = read_picture(photo, max(card.input_hw))
        except PhotoError as error:
            raise LeafwiseError(f"Cannot check the export on {str(photo)[:200]}: {error}.") from error
        exported = run(fit(loaded.framed(picture), card.input_hw))
        agreed += loaded.judge(exported).best == loaded.judge(loaded.look_at(picture)).best
    # The graph always looks at full size, so it may overrule a glance now and then.
    if agreed < len(checked) * (1 if card.glance is None else 0.75):
        raise LeafwiseError("The export disagrees with the model, so it was not saved.")
    with replacing(path) as stream:
        stream.write(graph)
    return Exported(str(path), len(checked), agreed)
