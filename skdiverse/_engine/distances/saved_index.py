"""An Annoy index of a pool, in memory or in a folder that later runs open again."""

import errno
import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.distances import annoy_index
from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.files import replacing
from skdiverse._engine.pools.identity import fingerprints
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import Rows

_FORMAT = 1
_IN_MEMORY = 2**30  # bytes; a larger index is built in its file


class SavedIndex:
    """A folder holds ``index.ann``, and ``index.json``, which says what it was built from."""

    def __init__(self, pool: Pool, n_trees: int, seed: int, folder: Path | None) -> None:
        self._index = annoy_index.new_index(pool.shape[1])
        self.pool, self.n_trees, self.seed, self.folder = pool, n_trees, seed, folder
        self.facts = {
            "format": _FORMAT,
            "shape": list(pool.shape),
            "metric": "cosine" if pool.is_unit else "euclidean",
            "n_trees": n_trees,
            "rows": hashlib.sha256(fingerprints(pool).tobytes()).hexdigest(),
        }
        self.frame = Frame.of(pool)
        self._open()

    def __getstate__(self) -> dict[str, Any]:
        """Annoy's objects do not pickle. The copy opens the folder, or builds the same trees."""
        return {**vars(self), "_index": None}

    def _open(self) -> None:
        if self.folder is None:
            self._build(self._index)
            return
        if not self.folder.exists() or (self.folder.is_dir() and not any(self.folder.iterdir())):
            self._save(self.folder)
        self._check(self.folder)
        self._index.load(str(self.folder / "index.ann"))

    def _build(self, index: Any) -> None:
        annoy_index.build(index, self.pool, self.frame, self.n_trees, self.seed)

    def _save(self, folder: Path) -> None:
        n_rows, width = self.pool.shape
        # Each row is a node, and each tree adds about four for every leaf's worth of rows.
        size = (4 * width + 16) * n_rows * (1 + 4 * self.n_trees / (width + 2))
        folder.parent.mkdir(parents=True, exist_ok=True)
        index = annoy_index.new_index(width)
        with replacing(folder) as draft:
            draft.mkdir()
            path = draft / "index.ann"
            try:
                # Annoy writes a large index through a map, and so would crash on a full disk.
                if shutil.disk_usage(draft).free < 1.3 * size:
                    raise OSError(f"no space is left for its {1.3 * size / 1e6:,.1f} MB")
                if size > _IN_MEMORY:
                    index.on_disk_build(str(path))
                self._build(index)
                index.save(str(path))
            except OSError as error:
                if error.errno is not None:
                    raise  # about the pool
                raise OSError(errno.EIO, str(error)) from error
            finally:
                index.unload()
            facts = {**self.facts, "bytes": path.stat().st_size}
            (draft / "index.json").write_text(json.dumps(facts, indent=2), "utf-8")

    def _check(self, folder: Path) -> None:
        advice = "Delete it to build it again, or choose another index_path."
        try:
            saved = dict(json.loads((folder / "index.json").read_text("utf-8")))
        except (OSError, ValueError, TypeError) as error:
            raise ValueError(
                f"{folder} exists, but is no index. Choose another index_path."
            ) from error
        for name, value in self.facts.items():
            if saved.get(name) != value:
                cause = "from other rows" if name == "rows" else f"with {name}={saved.get(name)!r}"
                raise ValueError(f"The index in {folder} was built {cause}. {advice}")
        if (folder / "index.ann").stat().st_size != saved.get("bytes"):
            raise ValueError(f"{folder / 'index.ann'} is truncated. {advice}")

    def query(self, queries: Rows, k: int, search_k: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions of ``k`` near rows for each query, and their squared distances."""
        if self._index is None:
            self._index = annoy_index.new_index(self.pool.shape[1])
            self._open()
        positions, distances = annoy_index.query(self._index, self.frame, queries, k, search_k)
        if (positions < 0).any():
            raise ValueError(
                f"Annoy returned {(positions >= 0).sum(axis=1).min()} of {k} neighbours. Raise "
                f"search_k from {search_k}, or use algorithm='exact'."
            )
        return positions, distances**2
