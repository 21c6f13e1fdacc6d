"""The `.leafwise` file: a zip of a card, a graph, weights, and what training saw."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import msgspec

from leafwise.errors import LeafwiseError
from leafwise.files import PathLike, replacing
from leafwise.model.card import FORMAT, Card, Measuring, MeasuringCard

BUILTIN = "builtin"
SUFFIX = ".leafwise"
BUILTIN_PATH = Path(__file__).with_name(BUILTIN + SUFFIX)
CARD, GRAPH, WEIGHTS, SEEN = "card.json", "classifier.onnx", "weights.safetensors", "seen.safetensors"
SEGMENTER, SEGMENTER_WEIGHTS, SEGMENTER_SEEN = "segmenter.onnx", f"segmenter-{WEIGHTS}", f"segmenter-{SEEN}"
CLASSIFIER_MEMBERS = GRAPH, WEIGHTS, SEEN
SEGMENTER_MEMBERS = SEGMENTER, SEGMENTER_WEIGHTS, SEGMENTER_SEEN
DETECTOR_MEMBERS = DETECTOR, DETECTOR_WEIGHTS, DETECTOR_SEEN = (
    "detector.onnx",
    f"detector-{WEIGHTS}",
    f"detector-{SEEN}",
)

_MAX_UNPACKED_BYTES = 2 * 2**30
_MAX_CARD_BYTES = 16 * 2**20
# Weights barely compress, so a file that was zipped anew still stays far under this.
_MOST_EXPANSION = 10


class _Outline(msgspec.Struct):
    format: int
    classes: msgspec.Raw = msgspec.Raw()


@dataclass(frozen=True)
class ModelFile:
    """Members are read by name into memory; nothing is ever unpacked to disk."""

    path: Path
    whole_card: Card | MeasuringCard
    checksums: dict[str, int]
    """Of each member, as the file was when it was opened."""

    @property
    def card(self) -> Card:
        if not isinstance(self.whole_card, Card):
            raise LeafwiseError(
                f"{self.path.name} only measures; it names no disease. Use `leafwise measure`."
            )
        return self.whole_card

    @property
    def measuring(self) -> Measuring:
        if self.whole_card.measuring is None:
            raise LeafwiseError(
                f"{self.path.name} does not measure. Train it with --lesions DIR, or use the built-in model."
            )
        return self.whole_card.measuring

    @property
    def measuring_members(self) -> tuple[str, ...]:
        """The last records the photos that the lesions were learnt from."""
        if not self.measuring.detecting:
            return SEGMENTER_MEMBERS
        return (SEGMENTER, *DETECTOR_MEMBERS) if self.measuring.viewing else DETECTOR_MEMBERS

    def read(self, member: str) -> bytes:
        with _opened(self.path) as archive:
            if _checksums(archive) != self.checksums:
                raise LeafwiseError(f"{self.path} has been replaced since it was loaded. Load it again.")
            return _unpacked(archive, member)


def names_a_model(source: PathLike) -> bool:
    return source == BUILTIN or Path(source).suffix.lower() == SUFFIX


def open_model(model: PathLike) -> ModelFile:
    path = BUILTIN_PATH if model == BUILTIN else Path(model).absolute()
    with _opened(path) as archive:
        _require_within_limits(archive, path)
        text, checksums = _unpacked(archive, CARD), _checksums(archive)
    try:
        outline = msgspec.json.decode(text, type=_Outline)
        if outline.format > FORMAT:
            raise LeafwiseError(
                f"{path} is in model format {outline.format}, and this leafwise reads up to {FORMAT}. "
                "Upgrade leafwise."
            )
        if len(outline.classes):
            return ModelFile(path, msgspec.json.decode(text, type=Card), checksums)
        return ModelFile(path, msgspec.json.decode(text, type=MeasuringCard), checksums)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged(path, error) from error


def write_model(
    path: Path, card: Card | MeasuringCard, members: dict[str, bytes], reports: Iterable[Path] = ()
) -> None:
    """An older model's `reports` go with it, so that none is ever taken for this one's."""
    text = msgspec.json.format(msgspec.json.encode(card), indent=1)
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in {CARD: text, **members}.items():
            # A bare ZipInfo is undated and uncompressed: a seed gives the same bytes, and loading is quick.
            archive.writestr(zipfile.ZipInfo(name), content)
    for report in reports:
        report.unlink(missing_ok=True)


def damaged(path: Path, cause: object) -> LeafwiseError:
    return LeafwiseError(f"{path} is damaged, or not a .leafwise model: {cause}")


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except OSError as error:
        raise LeafwiseError(f"Cannot open the model {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError) as error:
        raise damaged(path, error) from error


def _checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    return {member.filename: member.CRC for member in archive.infolist()}


def _unpacked(archive: zipfile.ZipFile, member: str) -> bytes:
    with archive.open(member) as stream:
        return stream.read(archive.getinfo(member).file_size)  # With no size, it unpacks past a false one.


def _require_within_limits(archive: zipfile.ZipFile, path: Path) -> None:
    most = min(_MAX_UNPACKED_BYTES, _MAX_CARD_BYTES + _MOST_EXPANSION * path.stat().st_size)
    for member in archive.infolist():
        name, limit = PureWindowsPath(member.filename), _MAX_CARD_BYTES if member.filename == CARD else most
        if name.anchor or ".." in name.parts:
            raise damaged(path, f"the path {member.filename!r} leads outside it")
        # Python unpacks the other methods with no bound.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(path, f"{name.name} is compressed by another method than deflate")
        if member.file_size > limit:
            raise LeafwiseError(f"{path}: {name.name} unpacks to more than the limit of {limit // 2**20} MB.")
