"""The closest pairs that passed as distinct: the way to judge a distance for a new model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skdiverse._engine.clustering.centroids import members
from skdiverse._engine.clustering.kmeans import cluster_labels
from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.files import write_csv
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.rows import batches, dense, squared_norms
from skdiverse._engine.threads import parallel_map
from skdiverse.curation.contact_sheet import write_contact_sheet
from skdiverse.curation.image_files import known_image_paths
from skdiverse.curation.stimulus_set.offers import Offers
from skdiverse.curation.stimulus_set.project import PAIR_SHEETS
from skdiverse.curation.stimulus_set.stages import Stages
from skdiverse.curation.stimulus_set.study import MAIN_SOURCE

_N_PAIRS = 30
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


def write_pairs(stages: Stages, offers: Offers) -> None:
    """Write the table and the contact sheet, unless they show these candidates already."""
    study, inputs, project = stages.study, stages.inputs, stages.project
    table, sheet = (project.folder / name for name in PAIR_SHEETS)
    # What the review page would hide stays off the sheet too.
    is_safe = offers.per_pool(offers.is_caption_flagged) <= study.max_flagged
    rows, avoided = offers.row[is_safe[offers.pool]], [Path(path).name for path in study.avoid]
    sources = [rows.tolist(), avoided, inputs.has_images]

    def discard() -> None:
        table.unlink(missing_ok=True)
        sheet.unlink(missing_ok=True)

    project.made_from("pairs", sources, discard)
    if table.exists() and (sheet.exists() or not inputs.has_images):
        return
    sets, outside = [(MAIN_SOURCE, inputs.pool, rows)], stages.outside
    sets += [(one.name, inputs.sources[one.name], outside[one.key]) for one in study.outside]
    heading = f"duplicate_distance is {study.duplicate_distance:g}"
    sections = {heading: closest_within(sets, study.metric)}
    for path, name, other in zip(study.avoid, avoided, inputs.avoided, strict=True):
        heading = f"avoid_distance is {study.avoid_distance:g}, for {path}"
        sections[heading] = closest_to(inputs.pool, rows, name, other, study.metric)
    if inputs.has_images:
        _write_sheet(sheet, sections)
    _write_table(table, [pair for section in sections.values() for pair in section])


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
    closest = np.unique(np.vstack(found), axis=0)[:_N_PAIRS].tolist()
    return [Pair(distance, images[int(i)], images[int(j)]) for distance, i, j in closest]


def closest_to(pool: Pool, rows: np.ndarray, name: str, other: Pool, metric: str) -> list[Pair]:
    """The ``rows`` of the pool that lie closest to an image of another."""
    if not len(rows):
        return []
    partner, squared = nearest(other.under(metric), dense(pool.under(metric).take(rows)))
    return [
        Pair(
            squared[i] ** 0.5,
            Image(MAIN_SOURCE, pool, int(rows[partner[i]])),
            Image(name, other, i),
        )
        for i in np.argsort(squared, kind="stable")[:_N_PAIRS].tolist()
    ]


def _write_sheet(path: Path, sections: dict[str, list[Pair]]) -> None:
    tiles = {
        f"Pair {number}: {distance:.3g} apart ({heading})": [_tile(first), _tile(second)]
        for heading, pairs in sections.items()
        for number, (distance, first, second) in enumerate(pairs, 1)
    }
    title = "The closest remaining pairs: if they are copies, raise the distance"
    write_contact_sheet(path, tiles, title=title, size=240)


def _tile(image: Image) -> tuple[Path | None, str]:
    return known_image_paths(image.pool, [image.row])[0], f"{image.source}, row {image.row}"


def _write_table(path: Path, pairs: list[Pair]) -> None:
    columns: dict[str, list[object]] = {
        "distance": [f"{pair.distance:.6g}" for pair in pairs],
        "source": [pair.first.source for pair in pairs],
        "row": [pair.first.row for pair in pairs],
        "other_source": [pair.second.source for pair in pairs],
        "other_row": [pair.second.row for pair in pairs],
    }
    write_csv(path, columns)
