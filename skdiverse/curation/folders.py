"""From a folder of images to a pool, and from chosen rows back to a folder of images."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skdiverse._engine.extras import require
from skdiverse._engine.files import PathLike, replacing, write_csv
from skdiverse._engine.formats.images import image_paths
from skdiverse._engine.progress import progress, verbosity
from skdiverse.curation._paths import relative_path
from skdiverse.curation._shard_writer import ShardWriter
from skdiverse.curation.embedders import ImageEmbedder
from skdiverse.datasets import load_pool

# With the kinds that Pillow cannot read, so that those are listed and not passed over.
_IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jpe|jfif|mpo|png|webp|tiff?|gif|bmp|p[bgnp]m|jp2|avif"
    r"|hei[cf]|jxl|svg|psd|dng|cr[23]|nef|arw|raf|orf)$",
    re.IGNORECASE,
)
_SAVE_SECONDS = 30


@dataclass(frozen=True)
class EmbedSummary:
    """What `embed_folder` did.

    Attributes
    ----------
    n_rows : int
        Images in the pool.
    n_new : int
        Those of them that this call embedded.
    unreadable : dict
        The reason for each image that is not in the pool; also in ``unreadable.csv``.
    n_ignored : int
        Files whose suffix is not that of an image.
    """

    n_rows: int
    n_new: int
    unreadable: dict[str, str]
    n_ignored: int


def embed_folder(
    images: PathLike, output: PathLike, embedder: ImageEmbedder | None = None
) -> EmbedSummary:
    """Embed every image below a folder, into shards that `load_pool` reads.

    Progress is saved every 30 seconds and on Ctrl-C, and the same call goes on from there.
    Images that were added since are appended, so a row never changes its position.

    Parameters
    ----------
    images : path
        Searched with its subfolders; hidden files are left out.
    output : path
        The pool's folder. Its metadata has ``path``, ``width``, ``height``, ``sha256`` and
        ``modified`` (nanoseconds); ``pool.json`` names the model and the normalisation.
    embedder : ImageEmbedder, optional
        By default CLIP ViT-B/32 with unit-length rows.

    Returns
    -------
    EmbedSummary

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from sklearn.datasets import load_sample_images
    >>> photos = Path(load_sample_images().filenames[0]).parent
    >>> with tempfile.TemporaryDirectory() as pool:
    ...     embed_folder(photos, pool, ImageEmbedder("facebook/dinov2-small")).n_rows
    2
    """
    images, output = Path(images), Path(output)
    embedder = ImageEmbedder() if embedder is None else embedder
    names, unreadable, n_ignored = _find_images(images)
    _earlier_attrs(output, embedder)  # refuse before a model is downloaded
    embedder.fit()
    attrs = {**embedder.attrs, "image_root": relative_path(images, start=output)}
    with _locked(output), verbosity(embedder.verbose):
        earlier = _earlier_attrs(output, embedder)
        writer = ShardWriter(output)
        new = _not_yet_embedded(names, images, writer, output)
        n_before = len(writer)
        if not earlier.get("complete"):
            writer.drop_uncounted_rows()
        if new:
            writer.save_attrs({**earlier, **attrs, "complete": False})
            unreadable |= _embed(new, images, embedder, writer)
        listed = {"path": list(unreadable), "reason": list(unreadable.values())}
        write_csv(output / "unreadable.csv", listed)
        if not len(writer):
            raise ValueError(f"No image in {images} is readable: see {output / 'unreadable.csv'}.")
        writer.save_attrs({**earlier, **attrs, "complete": True})
    return EmbedSummary(len(writer), len(writer) - n_before, unreadable, n_ignored)


def _find_images(folder: Path) -> tuple[list[str], dict[str, str], int]:
    """The images' relative paths, sorted; what could not be listed; the count of other files."""
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder.")
    names, unreadable, n_ignored = [], {}, 0
    visited = set()

    def note(error: OSError) -> None:
        unreadable[os.path.relpath(error.filename, folder)] = str(error.strerror)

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
    return sorted(names), unreadable, n_ignored


def _earlier_attrs(output: Path, embedder: ImageEmbedder) -> dict[str, Any]:
    """The ``pool.json`` of a run that may be continued; empty for a new folder."""
    described = output / "pool.json"
    attrs = json.loads(described.read_bytes()) if described.exists() else {}
    if "complete" not in attrs:
        if output.exists() and any(not path.name.startswith(".") for path in output.iterdir()):
            raise FileExistsError(f"{output} holds other files. Embed into a new folder.")
        return {}
    for key, value in embedder.attrs.items():
        if attrs.get(key) != value:
            raise ValueError(
                f"{output} was embedded with {key}={attrs.get(key)!r}, not {value!r}. "
                "Use the same setting, or embed into a new folder."
            )
    return attrs


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    filelock = require("filelock", extra="images")
    output.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(output / ".lock", timeout=0):
            yield
    except filelock.Timeout:
        raise OSError(f"Another process is embedding into {output}.") from None


def _not_yet_embedded(
    names: list[str], images: Path, writer: ShardWriter, output: Path
) -> list[str]:
    """Also checks that each embedded row still describes its file."""
    waiting = dict.fromkeys(names, True)
    for record in writer.saved_records():
        path = images / record["path"]
        if not waiting.pop(record["path"], False):
            fault = "is gone"
        elif path.stat().st_mtime_ns != record["modified"] and _sha256(path) != record["sha256"]:
            fault = "has changed"
        else:
            continue
        raise ValueError(
            f"{path} {fault} since it was embedded into {output}. Restore it, or embed into a "
            "new folder: dropping its row would shift the others."
        )
    return list(waiting)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _embed(
    names: list[str], images: Path, embedder: ImageEmbedder, writer: ShardWriter
) -> dict[str, str]:
    """Append the readable images, and return the reasons for the others."""
    unreadable = {}
    remaining, last_save = iter(names), time.monotonic()
    results = embedder._batches([os.fspath(images / name) for name in names])
    try:
        with closing(results), progress(len(names), "Embedding", unit="image") as advance:
            for rows, notes in results:
                usable = iter(() if rows is None else rows)
                for note, name in zip(notes, remaining, strict=False):
                    if isinstance(note, OSError):
                        unreadable[name] = getattr(note, "reason", str(note))
                    else:
                        writer.append(next(usable), _describe(images, name, *note["full_size"]))
                advance(len(notes))
                if time.monotonic() - last_save > _SAVE_SECONDS:
                    writer.save()
                    last_save = time.monotonic()
    finally:
        writer.save()
    return unreadable


def _describe(images: Path, name: str, width: int, height: int) -> dict[str, Any]:
    path = images / name
    record = {"path": name, "width": width, "height": height}
    return {**record, "sha256": _sha256(path), "modified": path.stat().st_mtime_ns}


def copy_images(pool: Any, rows: Any, folder: PathLike) -> list[Path]:
    """Copy the images of some rows into a new folder, which appears whole or not at all.

    A copy is named ``<rank>_<file name>``, with ranks from 0 in the order of ``rows``, so that
    files of the same name in different subfolders cannot overwrite each other.

    Parameters
    ----------
    pool : Pool or path
        Its metadata needs the column ``path``.
    rows : array-like of int
        Positions, such as a selector's ``order_``.
    folder : path
        Must not exist yet, or be empty.

    Returns
    -------
    list of Path
        The copies.

    Examples
    --------
    >>> copy_images("pool/", [412, 7], "chosen/")  # doctest: +SKIP
    [PosixPath('chosen/0_heron.jpg'), PosixPath('chosen/1_bridge.jpg')]
    """
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Copy the images into a new folder.")
    sources = image_paths(load_pool(pool), rows)
    digits = len(str(len(sources) - 1))
    names = [f"{rank:0{digits}}_{source.name}" for rank, source in enumerate(sources)]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder.resolve()) as draft:
        draft.mkdir()
        for source, name in zip(sources, names, strict=True):
            shutil.copyfile(source, draft / name)
        if folder.exists():
            folder.resolve().rmdir()  # Windows renames onto no folder, however empty
    return [folder / name for name in names]
