"""`diagnose`: the disease on each photo."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from leafwise.errors import LeafwiseError
from leafwise.files import PathLike, numbered_stem, portable_name, replacing
from leafwise.images.decode import Photo
from leafwise.images.find import expand
from leafwise.language import Words
from leafwise.model.archive import BUILTIN
from leafwise.model.classifier import Look, Looked, Model, ModelLike, load
from leafwise.model.results import Diagnosis
from leafwise.parallel import ordered_map
from leafwise.progress import SILENT, Progress
from leafwise.reports.tables import diagnosis_rows, table_path, write_results

_HEAT_MAP_SIDE = 512


def diagnose(
    photos: Photo | Iterable[Photo],
    *,
    model: ModelLike = BUILTIN,
    crop: str | None = None,
    together: bool = False,
    explain: PathLike | None = None,
    out: PathLike | None = None,
    lang: str | None = None,
    progress: Progress = SILENT,
) -> list[Diagnosis]:
    """One result for each photo, in order. `explain` is a folder for heat maps and overlays."""
    loaded, table = load(model), table_path(out)
    results = list(stream_diagnoses(photos, loaded, crop, together, explain, lang, progress))
    if table:
        write_results(table, results, partial(diagnosis_rows, names=loaded.common_names(Words(lang).lang)))
    return results


def stream_diagnoses(
    photos: Photo | Iterable[Photo],
    model: Model,
    crop: str | None,
    together: bool,
    explain: PathLike | None,
    lang: str | None,
    progress: Progress,
) -> Iterator[Diagnosis]:
    allowed, words = model.classes_of(crop), Words(lang)
    if not (found := expand(photos)):
        raise LeafwiseError("No photos were given.")

    def look_and_draw(index: int) -> Looked:
        path, seen = model.look(found[index], to_draw=True)
        if explain and isinstance(seen, Look):
            stem, result = numbered_stem(path, index, len(found)), model.describe(path, seen, allowed, words)
            _explain(model, found[index], seen, result, Path(explain), stem)
            return path, seen._replace(measured=None)
        return path, seen

    looks = ordered_map(look_and_draw, range(len(found))) if explain else model.looks(found)
    return model.answers(progress.track(looks, "step_diagnosing", len(found)), allowed, words, together)


def _explain(model: Model, photo: Photo, look: Look, result: Diagnosis, folder: Path, stem: str) -> None:
    if model.classifies:
        from leafwise.reports.heatmap import explained

        best, answer = model.card.labels.index(result.candidates[0].label), result.label or result.status
        drawn = explained(model, look.measured[0] if look.measured else photo, best, _HEAT_MAP_SIDE)
        with replacing(folder / f"{stem}.{portable_name(answer)}.heat.jpg") as stream:
            drawn.save(stream, "JPEG", quality=88)
    if look.measured and result.severity_percent is not None:
        from leafwise.reports.overlay import save_overlay

        save_overlay(folder, stem, *look.measured)
