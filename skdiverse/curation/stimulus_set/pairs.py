"""The closest pairs that passed as distinct: the way to judge a distance for a new model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skdiverse._engine.clustering.kmeans import cluster_labels, members
from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.files import write_csv
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.rows import batches, dense, squared_norms
from skdiverse._engine.threads import parallel_map
from skdiverse.curation.contact_sheet import write_contact_sheet
from skdiverse.curation.stimulus_set.descriptions import column_of, image_files

N_PAIRS = 30
_ALL_PAIRS = 10_000  # images, at most
_CLUSTER_ROWS = 500


class Image(NamedTuple):
    source: str
    pool: Pool
    row: int


class Pair(NamedTuple):
    distance: float
    first: Image
    second: Image


def closest_within(sets: Sequence[tuple[str, Pool, np.ndarray]], metric: str) -> list[Pair]:
    """The closest pairs among some rows of several pools.

    A large set is searched cluster by cluster, since very close images share a cluster.
    """
    images = [Image(name, pool, row) for name, pool, rows in sets for row in rows.tolist()]
    vectors = np.vstack([dense(pool.under(metric).take(rows)) for _, pool, rows in sets])
    clusters = [np.arange(len(vectors))]
    if len(vectors) > _ALL_PAIRS:
        count = len(vectors) // _CLUSTER_ROWS
        clusters = members(cluster_labels(as_pool(vectors), count, np.random.default_rng(0)), count)

    def partners(cluster: np.ndarray) -> np.ndarray:
        rows = vectors[cluster] - vectors[cluster].mean(axis=0)
        lengths, found = squared_norms(rows), np.empty(len(cluster), np.intp)
        for cut in batches(len(rows), 512):
            gaps = lengths - 2 * rows[cut] @ rows.T
            np.fill_diagonal(gaps[:, cut], np.inf)
            found[cut] = gaps.argmin(axis=1)
        distances = np.linalg.norm(rows - rows[found], axis=1)
        return np.column_stack([distances, np.sort([cluster, cluster[found]], axis=0).T])

    found = [np.empty((0, 3)), *parallel_map(partners, [c for c in clusters if len(c) > 1])]
    closest = np.unique(np.vstack(found), axis=0)[:N_PAIRS].tolist()
    return [Pair(distance, images[int(i)], images[int(j)]) for distance, i, j in closest]


def closest_to(pool: Pool, rows: np.ndarray, name: str, other: Pool, metric: str) -> list[Pair]:
    """The ``rows`` of the pool that lie closest to an image of another."""
    if not len(rows):
        return []
    partner, squared = nearest(other.under(metric), dense(pool.under(metric).take(rows)))
    return [
        Pair(squared[i] ** 0.5, Image("pool", pool, int(rows[partner[i]])), Image(name, other, i))
        for i in np.argsort(squared, kind="stable")[:N_PAIRS].tolist()
    ]


def write_pairs(table: Path, sheet: Path | None, sections: dict[str, list[Pair]]) -> None:
    """Write the pairs as a contact sheet, where images are known, and then as a table."""
    if sheet is not None:
        tiles = {
            f"{heading}, {number}: {pair.distance:.3g} apart": [
                _tile(pair.first),
                _tile(pair.second),
            ]
            for heading, pairs in sections.items()
            for number, pair in enumerate(pairs, 1)
        }
        title = "The closest remaining pairs: if they are copies, raise the distance"
        write_contact_sheet(sheet, tiles, title=title, size=240)
    pairs = [pair for section in sections.values() for pair in section]
    columns: dict[str, list[object]] = {
        "distance": [f"{pair.distance:.6g}" for pair in pairs],
        "source": [pair.first.source for pair in pairs],
        "row": [pair.first.row for pair in pairs],
        "other_source": [pair.second.source for pair in pairs],
        "other_row": [pair.second.row for pair in pairs],
    }
    write_csv(table, columns)


def _tile(image: Image) -> tuple[Path, str]:
    has_files = column_of(image.pool, "path") is not None
    file = image_files(image.pool, np.array([image.row]))[0] if has_files else Path()
    return file, f"{image.source}, row {image.row}"
