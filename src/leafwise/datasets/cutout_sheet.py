"""The class and group that a trial sheet gives each leaf of `crop`'s sources."""

from pathlib import Path
from typing import NamedTuple

from leafwise.datasets.lookup import PhotoIndex
from leafwise.datasets.trial import read_sheet
from leafwise.errors import LeafwiseError, listing
from leafwise.files import PathLike
from leafwise.progress import Progress


class Facts(NamedTuple):
    label: str | None = None
    group: str | None = None


def sheet_facts(
    sheet: PathLike | None,
    label: str | None,
    group: str | None,
    sources: list[Path],
    root: Path,
    progress: Progress,
) -> dict[Path, dict[int | None, Facts]]:
    columns = {role: name for role, name in (("label", label), ("group", group)) if name}
    if bool(sheet) != bool(columns):
        raise LeafwiseError("--sheet goes with --label COLUMN, --group COLUMN or both.")
    if not sheet:
        return {}
    trial = read_sheet(Path(sheet), list(columns.values()), "none")
    index = PhotoIndex(sources, root, (row.photo for row in trial.rows))
    facts: dict[Path, dict[int | None, Facts]] = {}
    unjoined = list(trial.incomplete)
    for row in trial.rows:
        matches, own = index.find(row.photo), Facts(**dict(zip(columns, row.group, strict=True)))
        if len(matches) > 1:
            raise LeafwiseError(f"{row.where}: '{row.photo}' could be any of {listing(matches, 3)}.")
        if not matches:
            unjoined.append(f"{row.where}: no source named {row.photo}")
        elif facts.setdefault(matches[0], {}).setdefault(row.leaf, own) != own:
            raise LeafwiseError(f"{row.where}: '{row.photo}' is listed earlier with other values.")
    for written, leaf in trial.blank_leaves:
        for source in index.find(written)[:1]:
            facts.setdefault(source, {}).setdefault(leaf, Facts())
    if not facts:
        raise LeafwiseError(f"No row of {sheet} names a photo or cube here. {listing(unjoined, 3, '; ')}")
    for line in unjoined + [f"no row in the sheet for {source}" for source in sources if source not in facts]:
        progress.note("note_unjoined", text=line)
    return facts
