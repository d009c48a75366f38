"""Centroids on one or two levels, and the quick assignment of rows to them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.distances.nearest import MAX_TARGETS, lowest
from skdiverse._engine.jit import kernel
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import (
    Rows,
    batches,
    group_sums,
    products,
    squared_norms,
)
from skdiverse._engine.threads import threads

_NEIGHBOURS = 56  # centroids from other cells that a row meets


class Menu(NamedTuple):
    """Centroids that the rows of one cell meet."""

    size: int
    parts: list[tuple[np.ndarray, Rows, np.ndarray]]  #: labels, centroids and squared lengths

    @classmethod
    def of(cls, labels: np.ndarray, placed: Rows, lengths: np.ndarray) -> "Menu":
        parts = [labels[cut] for cut in batches(len(labels), MAX_TARGETS)]
        return cls(len(labels), [(part, placed[part], lengths[part]) for part in parts])


@dataclass(frozen=True)
class Clustering:
    """Centroids, and a quick way to assign rows to them."""

    frame: Frame
    placed: Rows  #: the centroids, in the frame
    cells: "Clustering | None" = None

    @property
    def centroids(self) -> Rows:
        """In the pool's own coordinates, in float64; sparse if the pool is."""
        return self.frame.restore(self.placed)

    def labels(self, pool: Pool) -> np.ndarray:
        """Each row's cluster: the nearest centroid of those in and around its cell.

        Where it must be the nearest of all, use `nearest.nearest` on the centroids.
        """
        with threads():
            return np.concatenate(list(pool.map(self.labels_in, label="Clustering")))

    def labels_in(self, block: Block) -> np.ndarray:
        """`labels` for one block."""
        cell_of = self.cells.labels_in(block) if self.cells else np.zeros(len(block), np.int32)
        return assign_block(self.frame, self.menus, 0, block, cell_of)[0]

    def labels_of(self, rows: Rows, which: np.ndarray) -> np.ndarray:
        """The cluster of each of ``rows[which]``, if there is one level."""
        return assign(*self.frame.measured(rows, which), self.menus)[0]

    def ranked(self, rows: Rows) -> np.ndarray:
        """For each of a few rows, all clusters, nearest first."""
        dots = products(self.frame.place(rows), self.placed)
        return np.argsort(squared_norms(self.placed) - 2 * dots, axis=1)

    @cached_property
    def menus(self) -> list[Menu]:
        lengths = squared_norms(self.placed)
        if self.cells is None:
            return [Menu.of(np.arange(len(lengths)), self.placed, lengths)]
        cells = self.cells.placed
        # How far each centroid is from belonging to each cell: zero for the cell that holds it.
        gaps = squared_norms(cells)[:, None] - 2 * products(cells, self.placed)
        gaps -= gaps.min(axis=0)
        menus = []
        for gap in gaps:
            count = min(int(np.count_nonzero(gap == 0)) + _NEIGHBOURS, len(gap))
            labels = np.argpartition(gap, count - 1)[:count]
            menus.append(Menu.of(labels, self.placed, lengths))
        return menus


def members(labels: np.ndarray, n_labels: int) -> list[np.ndarray]:
    """The ascending positions that have each label."""
    ends = np.cumsum(np.bincount(labels, minlength=n_labels))
    return np.split(_sorting(labels, n_labels), ends[:-1])


def _sorting(labels: np.ndarray, n_labels: int) -> np.ndarray:
    if n_labels == 1:
        return np.arange(len(labels))
    narrow = labels.astype(np.min_scalar_type(n_labels))  # numpy radix-sorts 16 bits or fewer
    return np.argsort(narrow, kind="stable")


def assign_block(
    frame: Frame, menus: list[Menu], n_sums: int, block: Block, cell_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Rows]:
    labels, squared = np.empty(len(block), np.int32), np.empty(len(block), np.float32)
    sums = None
    per_cell = min(max(2**17 // max(menu.size for menu in menus), 512), block.cached_rows)
    for tile, rows in block.tiles(per_cell * len(menus)):
        by_cell = _sorting(cell_of[tile], len(menus))
        for cut in batches(len(by_cell), min(4 * per_cell, block.cached_rows)):
            which = by_cell[cut]
            placed, lengths = frame.measured(rows, which)
            found, squared[tile][which] = assign(placed, lengths, menus, cell_of[tile][which])
            labels[tile][which] = found
            if n_sums:
                sums = group_sums(placed, found, n_sums, sums)
    return labels, squared, sums


def assign(
    placed: Rows, lengths: np.ndarray, menus: list[Menu], cells: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centroid on its cell's menu, and roughly the squared distance.

    ``cells`` is ascending. None means that there is one.
    """
    labels, squared = np.zeros(len(lengths), np.intp), np.full(len(lengths), np.inf, np.float32)
    bounds = (
        [0, len(lengths)]
        if cells is None
        else cells.searchsorted(np.arange(len(menus) + 1)).tolist()
    )
    for menu, (start, stop) in zip(menus, pairwise(bounds), strict=True):
        if start < stop:
            rows = placed if stop - start == len(lengths) else placed[start:stop]
            for names, centroids, squares in menu.parts:
                _keep_nearest(
                    products(rows, centroids), start, lengths, squares, names, labels, squared
                )
    return labels, squared


@kernel
def _keep_nearest(
    dots: np.ndarray,
    first: int,
    lengths: np.ndarray,
    centroid_lengths: np.ndarray,
    names: np.ndarray,
    labels: np.ndarray,
    squared: np.ndarray,
) -> None:
    for row in range(first, first + len(dots)):
        index, distance = lowest(dots[row - first], lengths[row], centroid_lengths)
        if distance < squared[row]:
            labels[row], squared[row] = names[index], distance
