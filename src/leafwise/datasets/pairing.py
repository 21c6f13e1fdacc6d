"""Finding the mask or annotation file that belongs to each photo."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from leafwise.datasets.dataset import part_named
from leafwise.errors import LeafwiseError, listing
from leafwise.images.envi import own_name
from leafwise.names import name_key

MASK_FOLDER = re.compile(
    r"(.*_)?(masks?|annotations?)|labels?|anns?|gt|ground_?truth|seg|segmentations?(_?class(_?png)?)?"
    r"|掩膜|掩码|标注"
)
_OTHER_FOLDER = re.compile(
    r"(.*_)?(images?|imgs?|photos?|jpe?g(images)?|xmls?|jsons?|txts?)|capture|cubes?|图片|图像|原图"
)
_MASK_ENDING = re.compile(r"(.+?)[_.](mask|label|pseudo|gt|seg|掩膜)")


def split_masks(pictures: list[Path], root: Path) -> tuple[list[Path], list[Path]]:
    """(photos, masks). A mask lies in a folder named for masks, or has a name like `1_mask.png`."""
    stems = {name_key(path.stem) for path in pictures}

    def is_mask(path: Path) -> bool:
        ending = _MASK_ENDING.fullmatch(name_key(path.stem))
        return any(map(MASK_FOLDER.fullmatch, _folders(path, root))) or bool(ending and ending[1] in stems)

    masks = dict.fromkeys(filter(is_mask, pictures))
    return [path for path in pictures if path not in masks], list(masks)


def pair_by_name(photos: list[Path], files: Iterable[Path], root: Path) -> dict[Path, list[Path]]:
    """The files named after each photo. Folders decide only between photos of one name."""
    by_stem: defaultdict[str, dict[tuple[str, ...], list[Path]]] = defaultdict(dict)
    for photo in photos:
        for name in {name_key(photo.stem), name_key(own_name(photo))}:
            by_stem[name].setdefault(_place(photo, root), []).append(photo)
    places = {place for named in by_stem.values() for place in named}
    paired: defaultdict[Path, list[Path]] = defaultdict(list)
    for file in files:
        stem, place = name_key(file.stem), _place(file, root)
        ending = _MASK_ENDING.fullmatch(stem)
        bare = ending[1] if ending else re.sub(r"\.(jpe?g|png|bmp|tiff?|webp|heic)$", "", stem)
        named = by_stem.get(stem) or by_stem.get(bare, {})
        # A stray `test/1.xml` must not label `train/1.jpg`.
        owners = named.get(place, []) if place in places else [*chain.from_iterable(named.values())]
        if len(owners) > 1:
            raise LeafwiseError(f"{file} could belong to any of {listing(owners, 3)}. Rename them apart.")
        for photo in owners:
            paired[photo].append(file)
    return paired


def class_folders(photos: list[Path], root: Path) -> dict[Path, str]:
    """The folder that sorts each photo, if they lie in several beside `train`, `images` and the like."""
    # A capture's own folder sorts nothing.
    items = {photo: photo.parents[1] if photo.parent.name == "capture" else photo for photo in photos}
    places = {
        photo: [name for name in _place(item, root) if not part_named(name)]
        for photo, item in items.items()
        if root in item.parents
    }
    found = {
        photo: next(name for name in photo.parts[-2::-1] if name_key(name) == place[-1])
        for photo, place in places.items()
        if place
    }
    return found if len(set(found.values())) > 1 else {}


def _folders(path: Path, root: Path) -> list[str]:
    return [name_key(name) for name in path.relative_to(root).parts[:-1]]


def _place(path: Path, root: Path) -> tuple[str, ...]:
    """The same for `images/train` and `labels/train`."""
    folders = _folders(path, root)
    return tuple(
        name for name in folders if not (MASK_FOLDER.fullmatch(name) or _OTHER_FOLDER.fullmatch(name))
    )
