"""Which mask colours and shape names mean background, leaf and lesion."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from leafwise.arrays import Ints
from leafwise.errors import LeafwiseError, PhotoError, listing
from leafwise.images.decode import read_mask
from leafwise.names import ANY_LESION, name_key
from leafwise.parallel import ordered_map
from leafwise.severity.leaf_map import BACKGROUND, IGNORE, LEAF, LESION, ROLES

Colour = tuple[int, int, int]

_NAMED = {
    BACKGROUND: r"_?background_?|bg|背景|ruler|scale(_?bar)?|coin|tag|标尺|尺子",
    IGNORE: r"_*ignore_*|void|忽略",
    LEAF: r"(whole_|healthy_)?(leaf|leaves|leaflet|blade)_?[0-9]*|healthy|(健康)?叶[片子]?[0-9]*|健康",
}
# Lossy saving scatters a colour this far. Masks of class numbers are all darker than this, and exact.
_SAME_COLOUR = 40
_LEAST_FLAT, _LEAST_PIXELS = 0.25, 1e-5
_MOST_COLOURS = 24
_SAMPLED_PIXELS = 130_000


@dataclass(frozen=True)
class Legend:
    colours: dict[Colour, int]
    names: dict[str, int]
    kinds: dict[Colour | str, str]
    """The label of each lesion's name, and of each lesion's colour that the user has named."""

    def __str__(self) -> str:
        entries = [*((_written(colour), role) for colour, role in self.colours.items()), *self.names.items()]
        return listing((f"{key}={ROLES[role]}" for key, role in entries), 30, "  ")


@dataclass
class _Tally:
    """Pixel counts by packed colour."""

    pixels: Counter[int] = field(default_factory=Counter)
    flat: Counter[int] = field(default_factory=Counter)
    border: Counter[int] = field(default_factory=Counter)
    contacts: Counter[int] = field(default_factory=Counter)
    """By two packed colours that lie a few pixels apart."""


def make_legend(masks: list[Path], names: Iterable[str], given: Mapping[str, str]) -> Legend:
    """What the user has `given` holds; the rest is inferred."""
    labels = {name_key(key): text.partition(":")[2].strip() for key, text in given.items()}
    given = {key: text.partition(":")[0] for key, text in given.items()}
    if wrong := [role for role in given.values() if name_key(role) not in ROLES]:
        raise LeafwiseError(f"--legend: '{wrong[0]}' is not {listing(ROLES)}. Write it as 0,176,0=leaf.")
    roles = {name_key(key): ROLES.index(name_key(role)) for key, role in given.items()}
    named = {name: roles.get(name_key(name), _role_of(name)) for name in sorted(set(names))}
    others = {key: role for key, role in roles.items() if key not in map(name_key, named)}
    colours = {colour: role for key, role in others.items() if masks and (colour := _colour(key))}
    if len(colours) < len(others):
        raise LeafwiseError(
            f"--legend: of {listing(others)}, not each is a mask colour (0,176,0 or 00b000) or a name "
            f"on a shape here ({listing(named) or 'there are none'})."
        )
    spellings = {name_key(name): name.strip() for name in reversed(named)}
    kinds: dict[Colour | str, str] = {
        name: labels.get(name_key(name)) or spellings[name_key(name)] or ANY_LESION for name in named
    }
    kinds |= {colour: labels[key] for key in others if labels[key] and (colour := _colour(key))}
    legend = Legend(_with_inferred(masks, colours) if masks else {}, named, kinds)
    if LESION not in (*legend.colours.values(), *named.values()):
        raise LeafwiseError(f"Nothing is traced as a lesion ({legend}). Say what is with --legend.")
    return legend


def _role_of(name: str) -> int:
    return next((role for role, words in _NAMED.items() if re.fullmatch(words, name_key(name))), LESION)


def _colour(text: str) -> Colour | None:
    values = [int(part) for part in re.findall("[0-9]+", text)]
    if re.fullmatch("#?[0-9a-f]{6}", text):
        values = list(bytes.fromhex(text.lstrip("#")))
    elif not re.fullmatch(r"[0-9(),_]+", text):
        return None
    red, green, blue, *more = (
        values * 3 if len(values) == 1 else [*values, 256, 256, 256][: max(3, len(values))]
    )
    return (red, green, blue) if not more and max(red, green, blue) < 256 else None


def _written(colour: Colour) -> str:
    return ",".join(map(str, colour))


def _unpacked(packed: Iterable[int]) -> Ints:
    return np.fromiter(packed, np.int64)[:, None] >> np.array([16, 8, 0]) & 255


def _tally(path: Path) -> _Tally:
    try:
        mask = read_mask(path)
    except PhotoError:  # Reported with its photo.
        return _Tally()
    step = max(1, round((mask.shape[0] * mask.shape[1] / _SAMPLED_PIXELS) ** 0.5))

    def packed(down: int, right: int) -> Ints:
        part = mask[down : mask.shape[0] - 1 + down : step, right : mask.shape[1] - 1 + right : step]
        return part[..., 0].astype(np.int32) << 16 | part[..., 1].astype(np.int32) << 8 | part[..., 2]

    def counted(values: Ints) -> Counter[int]:
        return Counter(dict(zip(*(a.tolist() for a in np.unique(values, return_counts=True)), strict=True)))

    here = packed(0, 0)
    if not here.size:
        return _Tally()
    flat = (here == packed(0, 1)) & (here == packed(1, 0)) & (here == packed(1, 1))
    one, other = here[:, :-3], here[:, 3:]
    pairs = one[one != other].astype(np.int64) << 24 | other[one != other]
    ring = np.concatenate([here[0], here[-1], here[:, 0], here[:, -1]])
    return _Tally(counted(here), counted(here[flat]), counted(ring), counted(pairs))


def _class_colours(tally: _Tally, given: Iterable[Colour], lossy: bool) -> list[Colour]:
    """Colours that fill areas. Those that only line the edges lie between two others."""
    least = _LEAST_PIXELS * tally.pixels.total()
    solid = [c for c, n in tally.flat.most_common() if n >= max(least, _LEAST_FLAT * tally.pixels[c])]
    candidates = _unpacked(solid)
    chosen = list(given)
    for red, green, blue in candidates.tolist():
        apart = _SAME_COLOUR if lossy or max(red, green, blue) > _SAME_COLOUR else 0
        if all(np.abs(np.subtract(known, (red, green, blue))).max() > apart for known in chosen):
            chosen.append((red, green, blue))
        if len(chosen) > _MOST_COLOURS:
            break
    if not 0 < len(chosen) <= _MOST_COLOURS:
        raise LeafwiseError(f"The masks cannot be read as up to {_MOST_COLOURS} flat colours.")
    return chosen


def _with_inferred(masks: list[Path], given: dict[Colour, int]) -> dict[Colour, int]:
    tally = _Tally()
    for one in ordered_map(_tally, masks):
        for name, counts in vars(one).items():
            getattr(tally, name).update(counts)
    colours = _class_colours(tally, given, any(m.suffix.lower() in (".jpg", ".jpeg") for m in masks))

    def nearest(packed: Iterable[int]) -> Ints:
        found = _unpacked(packed)
        return np.argmin([np.square(found - colour).sum(axis=1) for colour in colours], axis=0)

    pixels, border = (
        np.bincount(nearest(c), list(c.values()), len(colours)) for c in (tally.pixels, tally.border)
    )
    contacts = np.zeros((len(colours), len(colours)))
    pairs = nearest(pair >> 24 for pair in tally.contacts), nearest(tally.contacts)
    np.add.at(contacts, pairs, list(tally.contacts.values()))
    contacts = (contacts + contacts.T) * (1 - np.eye(len(colours)))

    shares = listing(
        (f"{_written(c)} ({n / pixels.sum():.1%})" for c, n in zip(colours, pixels, strict=True)),
        _MOST_COLOURS,
    )
    unclear = LeafwiseError(
        f"Cannot tell what the mask colours mean. They are {shares}. Name each, as in "
        "--legend 0,0,0=background --legend 0,176,0=leaf --legend 255,0,0=lesion."
    )
    roles = {colours.index(colour): role for colour, role in given.items()}
    if not all(pixels[n] for n, role in roles.items() if role != IGNORE):
        raise unclear

    # Pascal VOC marks doubtful pixels so: 255 among class numbers, and cream in its palette.
    numbered = sum(max(colour) <= _SAME_COLOUR for colour in colours) > 1
    for void in {(224, 224, 192), *[(255, 255, 255)] * numbered} & set(colours):
        roles.setdefault(colours.index(void), IGNORE)

    def unknown() -> list[int]:
        return [n for n in range(len(colours)) if n not in roles]

    if BACKGROUND not in roles.values() and unknown():
        outer = max(unknown(), key=lambda n: border[n])
        if border[outer] > border.sum() / 2 or colours[outer] == (0, 0, 0):
            roles[outer] = BACKGROUND
        elif LEAF not in roles.values():
            raise unclear
    if LEAF not in roles.values() and len(unknown()) > (LESION not in roles.values()):
        # A leaf is the largest of them, has most of the outline, and lies around each of the others.
        leaf = max(unknown(), key=lambda n: pixels[n])
        outline = contacts[[n for n, role in roles.items() if role == BACKGROUND]].sum(axis=0)
        inner = [n for n in range(len(colours)) if n != leaf and roles.get(n, LESION) == LESION]
        if (
            outline[leaf] <= outline[inner].sum()
            or (contacts[inner, leaf] < contacts[inner].sum(1) / 4).any()
        ):
            raise unclear
        roles[leaf] = LEAF
    return {colour: roles.get(n, LESION) for n, colour in enumerate(colours)}
