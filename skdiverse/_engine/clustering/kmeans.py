"""The package's one k-means.

Thousands of clusters are found on two levels. About sqrt(k) coarse *cells* are each seeded
with their share of the centroids, and in Lloyd's steps a row then meets only the centroids in
and around its cell. A few clusters are the same with one cell.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skdiverse._engine.clustering.centroids import Clustering, Menu, assign, assign_block, members
from skdiverse._engine.clustering.seeding import merged, rows_needed, seeds
from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.draws import sample_positions
from skdiverse._engine.pools.pool import Pool, view_of
from skdiverse._engine.quotas import apportion
from skdiverse._engine.rows import (
    Rows,
    batches,
    group_sums,
    scaled,
    squared_norms,
    stack,
)
from skdiverse._engine.threads import parallel_map, threads

PUBLISHED_CLUSTERS = 1000

_ONE_CELL = 200  # clusters, at most
_ONE_LEVEL_STEPS = 20  # at most
_TWO_LEVEL_STEPS = 3  # cells are seeded with care, so further steps gain little
_ROWS_PER_CLUSTER = 100  # in the training sample
_GATHER_VALUES = 2**23


def auto_clusters(n_clusters: int | str, n_rows: int, published: int = PUBLISHED_CLUSTERS) -> int:
    """Resolve ``n_clusters``: "auto" is the published number, or a tenth of a small pool."""
    if isinstance(n_clusters, str) and n_clusters == "auto":
        return max(min(published, n_rows // 10), 1)
    if isinstance(n_clusters, bool) or not isinstance(n_clusters, int | np.integer):
        raise ValueError(f"n_clusters must be 'auto' or an integer, not {n_clusters!r}.")
    if not 1 <= n_clusters <= n_rows:
        raise ValueError(f"n_clusters={n_clusters} must be from 1 to n_samples={n_rows}.")
    return int(n_clusters)


class Fit(NamedTuple):
    clustering: Clustering
    shares: np.ndarray  #: of the rows, in each cluster; estimated if the pool was sampled
    central: np.ndarray  #: the position of a row near each centroid


def kmeans(pool: Pool, n_clusters: int, rng: np.random.Generator) -> Fit:
    """Cluster a pool of at least ``n_clusters`` finite rows. A large pool is sampled.

    Clusters stay empty if there are too few distinct rows.
    """
    with threads():
        size = max(_ROWS_PER_CLUSTER * n_clusters, min(4000 + 200 * n_clusters, 20_000))
        sample = sample_positions(len(pool), size, rng)
        rows = view_of(pool, sample).for_many_passes()
        if n_clusters <= _ONE_CELL:
            fit = _one_level(rows, n_clusters, _ONE_LEVEL_STEPS, rng)
        else:
            fit = _two_levels(rows, n_clusters, rng)
        return fit._replace(central=sample[fit.central])


def cluster_labels(pool: Pool, n_clusters: int | str, rng: np.random.Generator) -> np.ndarray:
    """Cluster a pool, and label its rows."""
    return kmeans(pool, auto_clusters(n_clusters, len(pool)), rng).clustering.labels(pool)


def rough_regions(pool: Pool, count: int, rng: np.random.Generator) -> Clustering:
    """A quick split of the space into ``count`` parts, from a few rows."""
    few = pool[sample_positions(len(pool), 64 * count, rng)].for_many_passes()
    return _one_level(few, count, 3, rng).clustering


def _one_level(pool: Pool, k: int, steps: int, rng: np.random.Generator) -> Fit:
    # Lloyd's steps cannot mend seeds that split one cluster and miss another. Spare seeds can.
    frame, n_seeds = Frame.of(pool), min(k + k // 5 + 4, len(pool))
    some = pool.take(sample_positions(len(pool), max(rows_needed(n_seeds), 512), rng))
    centroids, sizes, _ = _first_centroids(frame.place(some), n_seeds, rng)
    start = Clustering(frame, merged(centroids, sizes, k))
    return _lloyd(pool, start, np.zeros(len(pool), np.int32), steps, rng)


def _two_levels(pool: Pool, k: int, rng: np.random.Generator) -> Fit:
    n_cells = round(1.5 * k**0.5)
    cells = rough_regions(pool, n_cells, rng)
    frame = cells.frame
    cell_of = cells.labels(pool)
    sizes, rows_of = np.bincount(cell_of, minlength=n_cells), members(cell_of, n_cells)
    first, weights = np.minimum(sizes, 1), sizes.astype(float)
    for _ in range(3):
        shares = first + apportion(k - first.sum(), weights, sizes - first, rng)
        start, misfits = _seed_cells(pool, frame, rows_of, shares, rng)
        # A cell that its share fits far worse than usual holds rare clusters that each need a seed.
        usual = max(float(np.median(misfits[cell_of])), 1e-3 * misfits.max(), 1e-30)
        if misfits.max() <= 3 * usual:
            break
        weights *= np.maximum(misfits / (1.25 * usual), 1) ** 1.5
    return _lloyd(pool, Clustering(frame, start, cells), cell_of, _TWO_LEVEL_STEPS, rng)


def _seed_cells(
    pool: Pool, frame: Frame, cells: list[np.ndarray], shares: np.ndarray, rng: np.random.Generator
) -> tuple[Rows, np.ndarray]:
    """The centroids of all cells, and each cell's mean squared distance to its seeds."""
    jobs = [
        (cell[sample_positions(len(cell), rows_needed(share), rng)], share, child)
        for cell, share, child in zip(cells, shares, rng.spawn(len(cells)), strict=True)
        if share
    ]
    found: list[tuple[Rows, np.ndarray, float]] = []
    values = sum(len(job[0]) for job in jobs) * pool.values_per_row
    # Many cells are gathered at once, since each gather may cross the whole file or cluster.
    for cut in batches(len(jobs), max(len(jobs) * _GATHER_VALUES // values, 1)):
        positions, counts, rngs = zip(*jobs[cut], strict=True)
        rows = pool.take(np.concatenate(positions))
        places = np.split(
            np.arange(rows.shape[0]), np.cumsum([len(p) for p in positions[:-1]], dtype=int)
        )
        found += parallel_map(
            partial(_seed_cell, frame, rows), list(zip(places, counts, rngs, strict=True))
        )
    misfits = np.zeros(len(cells))
    misfits[shares > 0] = [misfit for _, _, misfit in found]
    return stack([centroids for centroids, _, _ in found]), misfits


def _seed_cell(
    frame: Frame, rows: Rows, job: tuple[np.ndarray, int, np.random.Generator]
) -> tuple[Rows, np.ndarray, float]:
    which, count, rng = job
    return _first_centroids(frame.place(rows, which), count, rng)


def _first_centroids(
    placed: Rows, count: int, rng: np.random.Generator
) -> tuple[Rows, np.ndarray, float]:
    """Seeds, after a Lloyd step on the rows at hand, with their sizes and mean misfit."""
    start = seeds(placed, count, rng)
    menu = Menu.of(np.arange(count), start, squared_norms(start))
    labels, squared = assign(placed, squared_norms(placed), [menu])
    sizes = np.bincount(labels, minlength=count)
    return _means(group_sums(placed, labels, count), sizes, start), sizes, float(squared.mean())


def _means(sums: Rows, sizes: np.ndarray, if_empty: Rows) -> Rows:
    return scaled(sums, 1 / np.maximum(sizes, 1)) + scaled(if_empty, sizes == 0)


def _lloyd(
    pool: Pool, clustering: Clustering, cell_of: np.ndarray, steps: int, rng: np.random.Generator
) -> Fit:
    frame, inertia = clustering.frame, np.inf
    for step in range(steps):
        labels, squared, sums, sizes = _step(pool, clustering, cell_of)
        placed = _means(sums, sizes, clustering.placed)
        previous, inertia = inertia, squared.sum(dtype=float)
        empty = np.flatnonzero(sizes == 0)
        if len(empty) and step + 1 < steps:
            # Start again from rows that are far from their centroids, drawn as in k-means++.
            far = np.argsort(rng.exponential(size=len(pool)) / (squared + 1e-30))[: len(empty)]
            placed = stack([placed[sizes > 0], frame.place(pool.take(far))])
        clustering = Clustering(frame, placed, clustering.cells)
        if inertia >= 0.998 * previous and not len(empty):
            break
    least = np.full(len(sizes), np.inf, squared.dtype)
    np.minimum.at(least, labels, squared)
    nearest = np.flatnonzero(squared == least[labels])
    central = np.zeros(len(sizes), np.intp)
    central[labels[nearest]] = nearest
    return Fit(clustering, sizes / len(pool), central)


def _step(
    pool: Pool, clustering: Clustering, cell_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Rows, np.ndarray]:
    """Each row's label and squared distance, and each cluster's sum and size."""
    k = clustering.placed.shape[0]
    step = partial(assign_block, clustering.frame, clustering.menus, k)
    labels, squared, sums = [], [], None
    for block_labels, block_squared, block_sums in pool.map(step, cell_of, label="Clustering"):
        labels.append(block_labels)
        squared.append(block_squared)
        sums = block_sums if sums is None else sums + block_sums
    joined = np.concatenate(labels)
    return joined, np.concatenate(squared), sums, np.bincount(joined, minlength=k)
