"""The image files below a folder."""

import os
import re
from pathlib import Path
from typing import NamedTuple

# With the kinds that Pillow cannot read, so that those are listed and not passed over.
_IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jpe|jfif|mpo|png|webp|tiff?|gif|bmp|p[bgnp]m|jp2|avif"
    r"|hei[cf]|jxl|svg|psd|dng|cr[23]|nef|arw|raf|orf)$",
    re.IGNORECASE,
)


class Listing(NamedTuple):
    """Paths are relative to the folder, with forward slashes on any system."""

    names: list[str]  #: sorted
    unreadable: dict[str, str]  #: what could not be listed, and why
    n_ignored: int  #: files with another suffix


def list_images(folder: Path) -> Listing:
    """Walk the folder, through links but not into hidden folders."""
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder.")
    names, unreadable, n_ignored = [], {}, 0
    visited = set()

    def note(error: OSError) -> None:
        unreadable[Path(error.filename).relative_to(folder).as_posix()] = str(error.strerror)

    for parent, subfolders, files in os.walk(folder, onerror=note, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # links may form a loop
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        for file in files:
            name = prefix + file
            if file.startswith("."):
                continue
            if not _IMAGE_SUFFIX.search(file):
                n_ignored += 1
            elif (printable := name.encode(errors="backslashreplace").decode()) != name:
                unreadable[printable] = "the file's name is not valid Unicode"
            else:
                names.append(name)
    if not names:
        raise ValueError(f"There are no images (.jpg, .png, .webp, .tif, ...) in {folder}.")
    return Listing(sorted(names), unreadable, n_ignored)
