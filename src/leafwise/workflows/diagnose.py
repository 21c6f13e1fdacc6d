"""`diagnose`: the disease on each photo."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from leafwise.errors import LeafwiseError
from leafwise.files import PathLike, numbered_stem, portable_name, replacing
from leafwise.images.decode import Photo, read_picture
from leafwise.images.find import expand
from leafwise.model.archive import BUILTIN
from leafwise.model.classifier import Model, ModelLike, load
from leafwise.model.results import Diagnosis
from leafwise.parallel import ordered_map
from leafwise.progress import SILENT, Progress

_HEAT_MAP_SIDE = 512


def diagnose(
    photos: Photo | Iterable[Photo],
    *,
    model: ModelLike = BUILTIN,
    crop: str | None = None,
    together: bool = False,
    explain: PathLike | None = None,
    lang: str | None = None,
    progress: Progress = SILENT,
) -> list[Diagnosis]:
    """One result for each photo, in order. `explain` is a folder for heat maps and overlays."""
    return list(stream_diagnoses(photos, load(model), crop, together, explain, lang, progress))


def stream_diagnoses(
    photos: Photo | Iterable[Photo],
    model: Model,
    crop: str | None,
    together: bool,
    explain: PathLike | None,
    lang: str | None,
    progress: Progress,
) -> Iterator[Diagnosis]:
    photos = expand(photos)
    if not photos:
        raise LeafwiseError("No photos were given.")
    if together and not explain:
        return model.stream(photos, crop=crop, together=True, lang=lang)
    results = model.stream(photos, crop=crop, lang=lang)
    if explain:
        results = _explained(photos, results, model, Path(explain))
    results = progress.track(results, "step_diagnosing", len(photos))
    if together:
        for _ in results:  # Heat maps are of single photos.
            pass
        return model.stream(photos, crop=crop, together=True, lang=lang)
    return results


def _explained(
    photos: list[Photo], results: Iterable[Diagnosis], model: Model, folder: Path
) -> Iterator[Diagnosis]:
    from leafwise.reports.heatmap import explained

    def draw(job: tuple[int, Diagnosis]) -> Diagnosis:
        index, result = job
        stem = numbered_stem(result.path, index, len(photos))
        if result.candidates and model.classifies:
            best, answer = model.card.labels.index(result.candidates[0].label), result.label or result.status
            with replacing(folder / f"{stem}.{portable_name(answer)}.heat.jpg") as stream:
                explained(model, photos[index], best, _HEAT_MAP_SIDE).save(stream, "JPEG", quality=88)
        if result.severity_percent is not None:
            from leafwise.reports.overlay import save_overlay

            picture = read_picture(photos[index], model.at_least)
            save_overlay(folder, stem, picture, model.measurer.finder.leaves_or_none(picture))
        return result

    return ordered_map(draw, enumerate(results))
