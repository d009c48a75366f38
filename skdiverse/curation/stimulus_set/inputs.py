"""A study's pools and lists of rows: opened, checked, and known again on the next run."""

import hashlib
from typing import Any

import numpy as np

from skdiverse._engine.draws import draw_seed
from skdiverse._engine.formats.picks import read_picks
from skdiverse._engine.pools.identity import fingerprints
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.pools.space import check_same_space
from skdiverse._engine.rows import dense
from skdiverse.curation.stimulus_set.avoidance import Avoid, is_distinct, under
from skdiverse.curation.stimulus_set.descriptions import column_of, read_crops
from skdiverse.curation.stimulus_set.study import MAIN_SOURCE, OutsideSet, Study
from skdiverse.datasets import load_pool
from skdiverse.exceptions import PoolExhaustedError
from skdiverse.selection import KMeansSelector

#: The settings that the saved stages follow from. The others may change at any time.
_FIXED_SETTINGS = (
    *("participants", "n_shared", "seed", "avoid_distance", "metric", "sample_size"),
    *("n_components", "n_prototypes", "min_distance", "trim", "candidates_per_cluster"),
    *("n_neighbors", "n_candidates", "duplicate_distance", "algorithm", "n_trees"),
)


class Inputs:
    """Everything that a study reads. Whatever is wrong with it shows here, before work starts."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.pool = load_pool(study.pool)
        self.space = self.pool.under(study.metric)
        self.sources = {MAIN_SOURCE: self.pool}
        self.sources |= {one.name: self._open(one.pool, one.key) for one in study.outside}
        self.avoided = [self._open(path, path) for path in study.avoid]
        self.avoid = under([(pool, study.avoid_distance) for pool in self.avoided], study.metric)
        self.exclude = np.zeros(len(self.pool), bool)
        if study.exclude:
            self.exclude[read_picks(study.exclude, len(self.pool), distinct=False)] = True
        self._listed = {one.key: self._listed_rows(one) for one in study.outside}
        self.has_images = column_of(self.pool, "path") is not None
        self._check_sizes()
        self._check_metadata()

    def _open(self, path: str, name: str) -> Pool:
        pool = load_pool(path)
        check_same_space(pool.attrs, pool.shape[1], name, self.pool)
        return pool

    def _listed_rows(self, one: OutsideSet) -> np.ndarray | None:
        if one.rows is None:
            return None
        n_rows = len(self.sources[one.name])
        rows = read_picks(one.rows, n_rows) if isinstance(one.rows, str) else np.array(one.rows)
        if not len(rows) or rows.max() >= n_rows:
            raise ValueError(f"{one.key}.rows must list rows from 0 to {n_rows - 1}.")
        sets = self._n_sets(one)
        if len(rows) % sets or (one.n is not None and len(rows) != one.n * sets):
            wanted = f"a multiple of {sets}" if one.n is None else one.n * sets
            raise ValueError(f"{one.key}.rows lists {len(rows)} rows, but must list {wanted}.")
        return rows.astype(np.intp)

    def _n_sets(self, one: OutsideSet) -> int:
        return self.study.participants if one.kind == "extra_unique" else 1

    def size(self, one: OutsideSet) -> int:
        """The images that an outside set gives, over all participants."""
        listed = self._listed[one.key]
        return (one.n or 0) * self._n_sets(one) if listed is None else len(listed)

    def size_each(self, one: OutsideSet) -> int:
        """The images of an outside set that one participant sees."""
        return self.size(one) // self._n_sets(one)

    def total(self, kind: str) -> int:
        return sum(self.size(one) for one in self.study.outside if one.kind == kind)

    def totals(self) -> dict[str, int]:
        """The size of the finished set."""
        study = self.study
        shared = study.n_shared + self.total("extra_shared")
        unique = study.n_unique + self.total("extra_unique") // study.participants
        return {
            "shared": shared,
            "unique": unique,
            "per_participant": shared + unique,
            "distinct": shared + study.participants * unique,
        }

    def _check_sizes(self) -> None:
        study, n_anchors = self.study, self.total("anchors")
        if n_anchors > study.n_shared:
            raise ValueError(
                f"{n_anchors} anchors take shared slots, but n_shared is {study.n_shared}. "
                "For images on top of n_shared, use [extra_shared.NAME]."
            )
        needed = study.n_shared - n_anchors + study.participants * study.n_unique
        if needed > (usable := len(self.pool) - int(self.exclude.sum())):
            raise PoolExhaustedError(
                f"{needed - usable:,} images are missing: the study needs {needed:,} from the "
                f"pool, which has {usable:,}. Add images, or lower n_shared or n_unique."
            )

    def _check_metadata(self) -> None:
        study = self.study
        for setting, what in (("free_hosts", "url"), ("caption_classifier", "caption")):
            if getattr(study, setting):
                self.require_column(what, setting)
        for name, pool in self.sources.items():
            read_crops(pool, np.arange(min(len(pool), 1000)))
            if study.export_images and self.has_images and column_of(pool, "path") is None:
                raise ValueError(
                    f"The images of {name!r} could not be exported: its metadata has no column "
                    "'path'. Add one, or set export_images = false."
                )

    def require_column(self, what: str, user: str) -> None:
        if column_of(self.pool, what) is None:
            raise ValueError(
                f"{user} needs a {what!r} column in the pool's metadata, which has "
                f"{', '.join(self.pool.metadata_names) or 'no columns'}."
            )

    def vectors(self, source: str, rows: np.ndarray) -> np.ndarray:
        """Some rows of a source, in the space of the study's metric."""
        return dense(self.sources[source].under(self.study.metric).take(rows))

    def identity(self) -> dict[str, Any]:
        """What the saved stages follow from, under the names that the user knows."""
        known = {name: getattr(self.study, name) for name in _FIXED_SETTINGS}
        known["pool"] = _digest_pool(self.pool, "the pool")
        known["exclude"] = _digest(np.flatnonzero(self.exclude))
        known["avoid"] = sorted(map(_digest_pool, self.avoided, self.study.avoid))
        known["the order of the outside sets"] = [one.key for one in self.study.outside]
        for one in self.study.outside:
            listed = self._listed[one.key]
            known[f"{one.key}.pool"] = _digest_pool(self.sources[one.name], one.key)
            known[f"{one.key}.n"] = self.size_each(one)
            known[f"{one.key}.rows"] = None if listed is None else _digest(listed)
        return known

    def choose_outside(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The rows of each outside set: those listed, or else k-means representatives."""
        study, chosen = self.study, {}
        avoid: Avoid = self.avoid
        for one in sorted(study.outside, key=lambda one: one.rows is None):
            space, rows = self.sources[one.name].under(study.metric), self._listed[one.key]
            if rows is None:
                rows = self._representatives(one, space, avoid, draw_seed(rng))
            elif not (usable := is_distinct(space[rows], study.duplicate_distance, avoid)).all():
                raise ValueError(
                    f"{one.key}.rows lists row {rows[usable.argmin()]}, which is a copy of another "
                    "listed image or of one to avoid."
                )
            chosen[one.key] = rows
            avoid = [*avoid, (space[rows], study.duplicate_distance)]
        return chosen

    def _representatives(self, one: OutsideSet, space: Pool, avoid: Avoid, seed: int) -> np.ndarray:
        usable, size = is_distinct(space, self.study.duplicate_distance, avoid), self.size(one)
        if (n_usable := int(usable.sum())) < size:
            raise PoolExhaustedError(
                f"{size - n_usable:,} images are missing in {one.key}: it needs {size:,}, and "
                f"{n_usable:,} of its {len(space):,} are no copy of an image in use or to avoid. "
                f"Add images, or set n = {n_usable // self._n_sets(one)}."
            )
        return KMeansSelector(size, random_state=seed).fit(space, exclude=~usable).indices_


def _digest_pool(pool: Pool, name: str) -> str:
    """Reads every row, and refuses any that is not finite."""
    return f"{pool.shape[0]} x {pool.shape[1]}, {_digest(fingerprints(pool, name))}"


def _digest(numbers: np.ndarray) -> str:
    return hashlib.sha256(numbers.astype("<u8", copy=False).data).hexdigest()[:16]
