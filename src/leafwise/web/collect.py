"""Keeping the photos whose answers a user confirms or corrects, as class folders."""

import hashlib
import shutil
import threading
from pathlib import Path

from leafwise.errors import LeafwiseError
from leafwise.files import portable_folder, replacing
from leafwise.images.decode import read_picture, shrunk, untagged

OTHER = "other"
"""For a photo that is of none of the model's classes."""
_LONGEST_SIDE = 2048
_KEPT_FREE_BYTES = 2**30
_ONE_AT_A_TIME = threading.Lock()


def keep_photo(content: bytes, label: str, folder: Path) -> None:
    """Under its digest, so that a second thought about it replaces the first."""
    picture = shrunk(read_picture(content, _LONGEST_SIDE), _LONGEST_SIDE)
    target = folder / portable_folder(label) / f"{hashlib.sha256(content).hexdigest()[:20]}.jpg"
    with _ONE_AT_A_TIME:
        folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(folder).free < _KEPT_FREE_BYTES:
            raise LeafwiseError("The photo was not kept: the server's disk has under 1 GB free.")
        with replacing(target) as stream:
            untagged(picture).save(stream, "JPEG", quality=95, subsampling=0)
        for earlier in [path for path in folder.glob(f"*/{target.name}") if not path.samefile(target)]:
            earlier.unlink()
            if not any(earlier.parent.iterdir()):
                earlier.parent.rmdir()  # An empty class would stop a training.
