"""One reading of every row, which checks its values and tells identical rows from distinct ones."""

from functools import cache, partial

import numpy as np

from skdiverse._engine.draws import tie_keys
from skdiverse._engine.jit import kernel
from skdiverse._engine.pool import Block, Pool
from skdiverse._engine.rows import Rows, buffers, dense

_LARGEST = 1e150  # beyond this, squared distances overflow float64


def fingerprints(pool: Pool, name: str = "X") -> np.ndarray:
    """A 64-bit hash of each row: equal for equal rows, and all but surely different if not.

    Also does the work of `check_finite`.
    """
    return np.concatenate([np.empty(0, np.uint64), *_scan(pool, name, keep=True)])


def check_finite(pool: Pool, name: str = "X") -> None:
    """Raise an error that names the first row with NaN or infinity or, under cosine, only zeros."""
    _scan(pool, name, keep=False)


def row_groups(pool: Pool, name: str = "X") -> np.ndarray:
    """A number for each row, shared by identical rows, counting up in order of appearance."""
    _, first, group = np.unique(fingerprints(pool, name), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[group]


def one_of_each(prints: np.ndarray, among: np.ndarray, salt: int) -> np.ndarray:
    """Narrow the mask ``among`` to one row, at random, of each set of identical rows."""
    ordered = prints[among]
    ordered.sort()
    if (ordered[1:] != ordered[:-1]).all():
        return among
    positions = np.flatnonzero(among)
    positions = positions[np.argsort(tie_keys(positions, salt))]
    positions = positions[np.argsort(prints[positions], kind="stable")]
    distinct = among.copy()
    distinct[positions[1:][ordered[1:] == ordered[:-1]]] = False
    return distinct


def _scan(pool: Pool, name: str, keep: bool) -> list[np.ndarray]:
    parts = []
    for prints, bad in pool.map(partial(_scan_block, pool.is_unit, keep), label="Checking"):
        if bad is not None:
            raise ValueError(_describe(dense(pool.take([bad])), bad, name))
        parts.append(prints)
    return parts


def _describe(row: np.ndarray, position: int, name: str) -> str:
    if not row.any():
        return f"Row {position} of {name} is all zeros, so it has no cosine distance."
    if np.isfinite(row).all():
        return f"Row {position} of {name} has a value too large to square (over {_LARGEST:g})."
    return f"Row {position} of {name} contains NaN or infinity."


def _scan_block(is_unit: bool, keep: bool, block: Block) -> tuple[np.ndarray, int | None]:
    prints = np.empty(len(block), np.uint64)
    for tile, rows in block.tiles():
        usable = _hash_rows(rows, prints[tile])
        if is_unit:
            usable &= prints[tile] != 0
        if not usable.all():
            return prints[:0], block.start + tile.start + int(usable.argmin())
    return (prints if keep else prints[:0]), None


@cache
def _keys(n_words: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=(2, n_words), dtype=np.uint32)


def _hash_rows(rows: Rows, prints: np.ndarray) -> np.ndarray:
    """Fill in the hashes, where a row of zeros has 0, and return which rows are finite."""
    finite = np.empty(len(prints), bool)
    if isinstance(rows, np.ndarray):
        limit = rows.dtype.type(min(_LARGEST, float(np.finfo(rows.dtype).max)))
        scratch = np.empty(rows.shape[1], rows.dtype)
        words = scratch.view(np.uint32)
        _hash_dense(buffers(rows), limit, scratch, words, _keys(len(words)), prints, finite)
    else:
        entries = tie_keys(rows.data.view(np.uint64) ^ tie_keys(rows.indices, 1), 1)
        running = np.zeros(rows.nnz + 1, np.uint64)
        np.cumsum(entries * (rows.data != 0), out=running[1:])
        prints[:] = np.diff(running[rows.indptr])
        faults = np.flatnonzero(~(np.abs(rows.data) <= _LARGEST))
        finite[:] = np.diff(np.searchsorted(faults, rows.indptr)) == 0
    return finite


@kernel
def _hash_dense(
    rows: np.ndarray,
    limit: float,
    scratch: np.ndarray,
    words: np.ndarray,
    keys: np.ndarray,
    prints: np.ndarray,
    finite: np.ndarray,
) -> None:
    """Sum a 32 x 32-bit product of each keyed word, which vectorises. ``words`` is ``scratch``."""
    of_zeros = np.uint64(0)
    for j in range(len(words)):
        of_zeros += np.uint64(keys[0, j]) * np.uint64(keys[1, j])
    for i in range(len(rows)):
        within = True
        for j in range(rows.shape[1]):
            value = rows[i, j]
            within &= abs(value) <= limit
            scratch[j] = value if value != 0 else np.float32(0)  # -0.0 is 0.0
        total = np.uint64(0)
        for j in range(len(words)):
            # Without the fold, a change of sign would reach the top bits alone.
            word = np.uint32(words[j] ^ (words[j] >> np.uint32(16)))
            total += np.uint64(np.uint32(word ^ keys[0, j])) * np.uint64(
                np.uint32(word + keys[1, j])
            )
        prints[i], finite[i] = total - of_zeros, within
