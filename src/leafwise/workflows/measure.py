"""`measure`: how much of each leaf is diseased."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from leafwise.datasets.scale_table import ScaleLike
from leafwise.errors import LeafwiseError
from leafwise.files import PathLike, numbered_stem
from leafwise.images.decode import Photo
from leafwise.images.find import expand
from leafwise.model.archive import BUILTIN, open_model
from leafwise.model.classifier import Model, ModelLike
from leafwise.model.measurer import Measured, Measurer
from leafwise.model.results import Measurement
from leafwise.progress import SILENT, Progress
from leafwise.reports.tables import measurement_rows, table_path, write_results
from leafwise.severity.scales import Scale


def measure(
    photos: Photo | Iterable[Photo],
    *,
    model: ModelLike = BUILTIN,
    scale: ScaleLike = None,
    pixels_per_mm: float | None = None,
    leaves: int | None = None,
    overlays: PathLike | None = None,
    out: PathLike | None = None,
    lang: str | None = None,
    progress: Progress = SILENT,
) -> list[Measurement]:
    """One result for each leaf, in order. With `leaves`, a photo that has another number is an error."""
    table = table_path(out, None if isinstance(scale, Scale) else scale)
    results = list(stream_measurements(photos, model, scale, pixels_per_mm, leaves, overlays, lang, progress))
    if table:
        write_results(table, results, partial(measurement_rows, in_mm=pixels_per_mm is not None))
    return results


def stream_measurements(
    photos: Photo | Iterable[Photo],
    model: ModelLike,
    scale: ScaleLike,
    pixels_per_mm: float | None,
    leaves: int | None,
    overlays: PathLike | None,
    lang: str | None,
    progress: Progress,
) -> Iterator[Measurement]:
    measurer = model.measurer if isinstance(model, Model) else Measurer(open_model(model))
    if not (photos := expand(photos)):
        raise LeafwiseError("No photos were given.")
    draw = partial(_save_overlay, Path(overlays), len(photos)) if overlays else None
    by_photo = measurer.stream(photos, scale, pixels_per_mm, leaves, lang, draw)
    return chain.from_iterable(progress.track(by_photo, "step_measuring", len(photos)))


def _save_overlay(folder: Path, count: int, photo: Measured) -> None:
    from leafwise.reports.overlay import save_overlay

    save_overlay(
        folder, numbered_stem(photo.results[0].path, photo.number, count), photo.picture, photo.leaves
    )
