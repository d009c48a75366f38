"""Arithmetic on a few rows in memory, dense or sparse, so that no algorithm asks which.

*Rows* are a C-ordered float32 or float64 array, or a canonical float64 CSR array.
Both operands of a function here are of one kind: see `like`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from skdiverse._engine.jit import OPTIONS, kernel

Rows = Any


def batches(total: int, size: int) -> Iterator[slice]:
    """Cut ``range(total)`` into even slices of at most ``size``."""
    count = -(-total // size)
    return (slice(total * i // count, total * (i + 1) // count) for i in range(count))


@cache
def working_dtype(stored: np.dtype) -> np.dtype:
    """The smallest float of 32 or 64 bits that holds the stored values."""
    return np.dtype(np.float32 if np.can_cast(stored, np.float32) else np.float64)


def as_rows(stored: Any) -> Rows:
    """Convert stored values to rows. The input is never changed, but may be returned."""
    if sparse.issparse(stored):
        rows = sparse.csr_array(stored, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        return rows
    if stored.dtype == np.float16:
        rows = np.empty(stored.shape, np.float32)
        _widen(buffers(np.ravel(stored).view(np.uint16)), rows.reshape(-1))
        return rows
    if stored.size > 2**16 and stored.strides[0] < stored.strides[-1]:
        # Stored by columns: reading all of them at once can thrash the cache, and take 4x as long.
        rows = np.empty(stored.shape, working_dtype(stored.dtype))
        for cut in batches(stored.shape[1], 16):
            rows[:, cut] = stored[:, cut]
        return rows
    return np.ascontiguousarray(stored, working_dtype(stored.dtype))


@kernel
def _widen(halves: np.ndarray, out: np.ndarray) -> None:
    """float16 to float32 in integer steps that vectorise on any processor; numpy's do not."""
    for i in range(len(halves)):
        half = np.int32(halves[i])
        size = np.int32(half & 0x7FFF)
        bias = 0x70000000 if size >= 0x7C00 else 0x38000000  # infinity and NaN stay so
        normal = np.int32((size << 13) + bias).view(np.float32)
        value = normal if size >= 0x400 else np.float32(size) * np.float32(2.0**-24)
        out[i] = -value if half >= 0x8000 else value


def dense(rows: Rows) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else rows


def like(rows: Rows, other: Rows) -> Rows:
    """``rows``, sparse if ``other`` is sparse and dense if not."""
    return as_rows(sparse.csr_array(rows)) if sparse.issparse(other) else dense(rows)


def cast_like(rows: Rows, other: Rows) -> Rows:
    """`like`, and in the precision of ``other``, so that copies of its rows match."""
    return like(rows, other).astype(other.dtype, copy=False)


def stack(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


def products(left: Rows, right: Rows) -> np.ndarray:
    """The dense matrix ``left @ right.T``."""
    if isinstance(left, np.ndarray):
        return left @ right.T
    return np.ascontiguousarray(safe_sparse_dot(left, right.T.tocsr(), dense_output=True))


def cross_products(rows: Rows) -> np.ndarray:
    """The dense matrix ``rows.T @ rows``. For a small result, ``@`` would hold on to the GIL."""
    return np.dot(rows.T, rows) if isinstance(rows, np.ndarray) else (rows.T @ rows).toarray()


def squared_norms(rows: Rows) -> np.ndarray:
    return np.vecdot(rows, rows) if isinstance(rows, np.ndarray) else (rows * rows).sum(axis=1)


def scaled(rows: Rows, factors: np.ndarray) -> Rows:
    """Each row times its factor."""
    if isinstance(rows, np.ndarray):
        return rows * factors.astype(rows.dtype)[:, None]
    return as_rows(sparse.diags_array(factors.astype(float)) @ rows)


def group_sums(rows: Rows, groups: np.ndarray, n_groups: int, sums: Rows = None) -> Rows:
    """The sum of the rows in each group, added to ``sums``, which may be overwritten."""
    if isinstance(rows, np.ndarray):
        sums = np.zeros((n_groups, rows.shape[1]), rows.dtype) if sums is None else sums
        _add_to_groups(buffers(rows), groups.astype(np.intp, copy=False), sums)
        return sums
    membership = (np.ones(len(groups)), groups, np.arange(len(groups) + 1))
    new = sparse.csc_array(membership, shape=(n_groups, len(groups))).tocsr() @ rows
    return new if sums is None else sums + new


@kernel
def _add_to_groups(rows: np.ndarray, groups: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(rows)):
        row, total = rows[i], sums[groups[i]]
        for j in range(len(row)):
            total[j] += row[j]


def unit_length(rows: Rows) -> Rows:
    """Rows scaled to length one. Zero rows stay zero."""
    if isinstance(rows, np.ndarray):
        out = np.empty_like(rows)
        starts = np.arange(len(rows) + 1) * rows.shape[1]
        _normalise(buffers(rows.reshape(-1)), starts, out.reshape(-1))
    else:
        out = rows.copy()
        _normalise(buffers(rows.data), rows.indptr.astype(np.intp), out.data)
    return out


@kernel
def _normalise(values: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(starts) - 1):
        row, unit = values[starts[i] : starts[i + 1]], out[starts[i] : starts[i + 1]]
        total = 0.0
        for j in range(len(row)):
            total += np.float64(row[j]) ** 2
        factor = 1 / np.sqrt(total) if total > 0 else 0.0
        for j in range(len(row)):
            unit[j] = row[j] * factor


def buffers(rows: Rows) -> Any:
    """What a kernel takes in place of rows. Always read-only, so that it compiles once."""
    if isinstance(rows, np.ndarray):
        view = rows.view(np.ndarray)
        view.flags.writeable = False
        return view
    return rows.data, rows.indices.astype(np.int32, copy=False), rows.indptr.astype(np.intp)


def _by_kind(if_dense: Callable[..., Any], if_sparse: Callable[..., Any]) -> Callable[..., Any]:
    """One name for kernels to call, compiled to the twin that fits its first argument."""

    def either(*args: Any) -> Any:
        return (if_sparse if isinstance(args[0], tuple) else if_dense)(*args)

    @overload(either, jit_options=OPTIONS, strict=False)
    def choose(*args: Any) -> Callable[..., Any]:
        return if_dense if isinstance(args[0], types.Array) else if_sparse

    return either


def _dense_distance(left: Any, i: int, right: Any, j: int) -> float:
    total = 0.0
    for column in range(left.shape[1]):
        total += (np.float64(left[i, column]) - np.float64(right[j, column])) ** 2
    return total


def _dense_floor(left: Any, i: int, right: Any, j: int) -> float:
    total = np.float32(0)
    for column in range(left.shape[1]):
        gap = left[i, column] - right[j, column]
        total += gap * gap
    # Less the worst that rounding, overflow and underflow can add in float32.
    return min(total, 1e38) * (1 - (left.shape[1] + 8) * 2.0**-23) - 1e-36


def _sparse_distance(left: Any, i: int, right: Any, j: int) -> float:
    (values, columns, starts), (other_values, other_columns, other_starts) = left, right
    other, other_stop = other_starts[j], other_starts[j + 1]
    total = 0.0
    for entry in range(starts[i], starts[i + 1]):
        gap = values[entry]
        while other < other_stop and other_columns[other] <= columns[entry]:
            if other_columns[other] == columns[entry]:
                gap -= other_values[other]
            else:
                total += other_values[other] ** 2
            other += 1
        total += gap**2
    for entry in range(other, other_stop):
        total += other_values[entry] ** 2
    return total


def _dense_dots(rows: Any, i: int, first: np.ndarray, second: np.ndarray) -> tuple[Any, Any]:
    one = two = np.float32(0)
    for column in range(rows.shape[1]):
        one += rows[i, column] * first[column]
        two += rows[i, column] * second[column]
    return one, two


def _sparse_dots(rows: Any, i: int, first: np.ndarray, second: np.ndarray) -> tuple[Any, Any]:
    values, columns, starts = rows
    one = two = 0.0
    for entry in range(starts[i], starts[i + 1]):
        one += values[entry] * first[columns[entry]]
        two += values[entry] * second[columns[entry]]
    return one, two


#: ``|left[i] - right[j]|²``, summed directly in float64.
squared_distance = _by_kind(_dense_distance, _sparse_distance)
#: Never more than `squared_distance`, and twice as fast on float32 rows.
squared_distance_floor = _by_kind(_dense_floor, _sparse_distance)
#: The dot products of ``rows[i]`` with two dense vectors, in one reading of the row.
two_dots = _by_kind(_dense_dots, _sparse_dots)
