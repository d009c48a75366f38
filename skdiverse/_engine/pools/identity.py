"""One reading of every row, which checks its values and tells identical rows from distinct ones."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import sparse

from skdiverse._engine.draws import tie_keys
from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, batches, buffers, dense
from skdiverse._engine.threads import parallel_map

LARGEST = 1e150  # beyond this, squared distances overflow float64
_LOW_BITS = np.int32(2**20 - 1)
_PART_VALUES = 2**21
_UNWATCHED_VALUES = 2**28  # read too soon to need a progress bar


def fingerprints(pool: Pool, name: str = "X") -> np.ndarray:
    """A 64-bit hash of each row: equal for equal rows, and all but surely different if not.

    Also does the work of `check_finite`. Saved projects hold these hashes, so they must not change.
    """
    parts = [np.empty(0, np.uint64)]
    for prints, bad in pool.map(partial(_scan_block, pool.is_unit), label="Checking"):
        if bad is not None:
            raise ValueError(_describe(dense(pool.take([bad])), bad, name))
        parts.append(prints)
    return np.concatenate(parts)


def check_finite(pool: Pool, name: str = "X") -> None:
    """Raise an error that names the first row with NaN or infinity or, under cosine, only zeros."""
    values = pool.flat_values
    if values is not None and len(values) <= _UNWATCHED_VALUES:  # whatever their layout
        parts = [values[cut] for cut in batches(len(values), _PART_VALUES)]
        is_sound = all(parallel_map(_are_plainly_finite, parts))
    else:
        is_sound = not pool.is_unit and all(pool.map(_is_plainly_finite, label="Checking"))
    if not is_sound:
        fingerprints(pool, name)


def _is_plainly_finite(block: Block) -> bool:
    read = block.take if block.steps else block.stored
    tiles = map(read, block.batches(len(block), block.cached_rows))
    return all(_are_plainly_finite(t.data if sparse.issparse(t) else t.ravel("K")) for t in tiles)


def _are_plainly_finite(values: np.ndarray) -> bool:
    """A sum of squares, which BLAS makes as fast as memory can be read, hides no bad value."""
    if values.dtype.kind != "f":
        return True
    if values.dtype == np.float16:  # its exponent has all bits set only in NaN and infinity
        return bool((values.view(np.uint16) & 0x7FFF).max(initial=0) < 0x7C00)
    return float(np.vdot(values, values)) <= LARGEST**2


def kinds(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct integer keys in order of appearance: each row's, and each one's first."""
    leaders = np.arange(len(keys))
    positions, least = _least_of_repeats(keys, lambda positions: positions)
    if not len(positions):
        return leaders, leaders
    is_first = np.ones(len(keys), bool)
    leaders[positions], is_first[positions] = least, least == positions
    return (np.cumsum(is_first) - 1)[leaders], np.flatnonzero(is_first)


def one_of_each(prints: np.ndarray, among: np.ndarray, salt: int) -> np.ndarray:
    """Narrow the mask ``among`` to one row, at random, of each set of identical rows."""
    positions, least = _least_of_repeats(prints, partial(tie_keys, salt=salt), among)
    if not len(positions):
        return among
    distinct = among.copy()
    distinct[positions] = tie_keys(positions, salt) == least
    return distinct


def _least_of_repeats(
    keys: np.ndarray, rank: Callable[[np.ndarray], np.ndarray], among: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions that include all with a repeated key, and the least ``rank`` of each one's key."""
    ordered = keys.copy() if among is None else keys[among]
    ordered.sort()
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return repeated, repeated
    # A table of the keys' low bits rules out most rows, so that only a few are sorted again.
    table = np.zeros(_LOW_BITS + 1, bool)
    table[repeated.astype(np.int32) & _LOW_BITS] = True
    is_suspect = table[keys.astype(np.int32) & _LOW_BITS]
    positions = np.flatnonzero(is_suspect if among is None else is_suspect & among)
    positions = positions[np.argsort(keys[positions])]
    ordered = keys[positions]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    least = np.minimum.reduceat(rank(positions), starts)
    return positions, np.repeat(least, np.diff(starts, append=len(positions)))


def _describe(row: np.ndarray, position: int, name: str) -> str:
    if not row.any():
        return f"Row {position} of {name} is all zeros, so it has no cosine distance."
    if np.isfinite(row).all():
        return f"Row {position} of {name} has a value too large to square (over {LARGEST:g})."
    return f"Row {position} of {name} contains NaN or infinity."


def _scan_block(is_unit: bool, block: Block) -> tuple[np.ndarray, int | None]:
    prints = np.empty(len(block), np.uint64)
    for tile, rows in block.tiles(block.cached_rows):
        usable = _hash_rows(rows, prints[tile])
        if is_unit:
            usable &= prints[tile] != 0
        if not usable.all():
            return prints[:0], block.start + tile.start + int(usable.argmin())
    return prints, None


@cache
def _keys(n_words: int) -> np.ndarray:
    return tie_keys(np.arange(2 * n_words), 1).astype(np.uint32).reshape(2, n_words)


def _hash_rows(rows: Rows, prints: np.ndarray) -> np.ndarray:
    """Fill in the hashes, where a row of zeros has 0, and return which rows are finite."""
    finite = np.empty(len(prints), bool)
    if isinstance(rows, np.ndarray):
        limit = rows.dtype.type(min(LARGEST, float(np.finfo(rows.dtype).max)))
        scratch = np.empty(rows.shape[1], rows.dtype)
        words = scratch.view(np.uint32)
        _hash_dense(buffers(rows), limit, scratch, words, _keys(len(words)), prints, finite)
    else:
        entries = tie_keys(rows.data.view(np.uint64) ^ tie_keys(rows.indices, 1), 1)
        running = np.zeros(rows.nnz + 1, np.uint64)
        np.cumsum(entries * (rows.data != 0), out=running[1:])
        prints[:] = np.diff(running[rows.indptr])
        faults = np.flatnonzero(~(np.abs(rows.data) <= LARGEST))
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
