"""The `.leafwise` file: a zip of a card, a graph, weights, and what training saw."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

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


class _Outline(msgspec.Struct):
    format: int
    classes: msgspec.Raw = msgspec.Raw()


@dataclass(frozen=True)
class ModelFile:
    """Members are read by name into memory; nothing is ever unpacked to disk."""

    path: Path
    whole_card: Card | MeasuringCard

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
        return _read_member(self.path, member, _MAX_UNPACKED_BYTES)


def names_a_model(source: PathLike) -> bool:
    return source == BUILTIN or Path(source).suffix.lower() == SUFFIX


def open_model(model: PathLike) -> ModelFile:
    path = BUILTIN_PATH if model == BUILTIN else Path(model)
    text = _read_member(path, CARD, _MAX_CARD_BYTES)
    try:
        outline = msgspec.json.decode(text, type=_Outline)
        if outline.format > FORMAT:
            raise LeafwiseError(
                f"{path} is in model format {outline.format}, and this leafwise reads up to {FORMAT}. "
                "Upgrade leafwise."
            )
        if len(outline.classes):
            return ModelFile(path, msgspec.json.decode(text, type=Card))
        return ModelFile(path, msgspec.json.decode(text, type=MeasuringCard))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged(path, error) from error


def write_model(path: Path, card: Card | MeasuringCard, members: dict[str, bytes]) -> None:
    text = msgspec.json.format(msgspec.json.encode(card), indent=1)
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in {CARD: text, **members}.items():
            # A bare ZipInfo is undated and uncompressed: a seed gives the same bytes, and loading is quick.
            archive.writestr(zipfile.ZipInfo(name), content)


def damaged(path: Path, cause: object) -> LeafwiseError:
    return LeafwiseError(f"{path} is damaged, or not a .leafwise model: {cause}")


def _read_member(path: Path, member: str, limit: int) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            size = archive.getinfo(member).file_size
            if size > limit:
                raise LeafwiseError(
                    f"{path}: {member} unpacks to more than the limit of {limit // 2**20} MB."
                )
            with archive.open(member) as stream:
                return stream.read(size)
    except OSError as error:
        raise LeafwiseError(f"Cannot open the model {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError) as error:
        raise damaged(path, error) from error
