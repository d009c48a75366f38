"""From a folder of images to a pool."""

from __future__ import annotations

import hashlib
import os
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skdiverse._engine.files import PathLike, write_csv
from skdiverse._engine.progress import progress, verbosity
from skdiverse.curation._storage import locked, read_json, relative_path, write_json
from skdiverse.curation.embedding.embedders import ImageEmbedder
from skdiverse.curation.embedding.listing import list_images
from skdiverse.curation.embedding.shard_writer import ShardWriter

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
    names, unreadable, n_ignored = list_images(images)
    _earlier_attrs(output, embedder)  # refuse before a model is downloaded
    embedder.fit()
    attrs = {**embedder.attrs, "image_root": relative_path(images, start=output)}
    with locked(output, extra="images"), verbosity(embedder.verbose):
        earlier = _earlier_attrs(output, embedder)
        writer = ShardWriter(output)
        new = _not_yet_embedded(names, images, writer, output)
        n_before = len(writer)
        if new:
            write_json(output / "pool.json", {**earlier, **attrs, "complete": False})
            unreadable |= _embed(new, images, embedder, writer)
        listed = {"path": list(unreadable), "reason": list(unreadable.values())}
        write_csv(output / "unreadable.csv", listed)
        if not len(writer):
            raise ValueError(f"No image in {images} is readable: see {output / 'unreadable.csv'}.")
        write_json(output / "pool.json", {**earlier, **attrs, "complete": True})
    return EmbedSummary(len(writer), len(writer) - n_before, unreadable, n_ignored)


def _earlier_attrs(output: Path, embedder: ImageEmbedder) -> dict[str, Any]:
    """The ``pool.json`` of a run that may be continued; empty for a new folder."""
    attrs = read_json(output / "pool.json")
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


def _not_yet_embedded(
    names: list[str], images: Path, writer: ShardWriter, output: Path
) -> list[str]:
    """Also checks that each embedded row still describes its file."""
    waiting = dict.fromkeys(names, True)
    for record in writer.earlier_records():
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
