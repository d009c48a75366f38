"""Every metric of many sets, from one clustering, one calibration and one sample of the pool."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.linear.spectrum import fits_in_memory
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.progress import progress
from skdiverse._engine.rows import batches
from skdiverse._engine.threads import parallel_map
from skdiverse.inspection._probes import Sets, reach_of
from skdiverse.metrics import (
    ClusterCoverage,
    SubspaceCoverage,
    effective_dimensionality,
    vendi_score,
)
from skdiverse.metrics._mmd import MAX_ROWS, Discrepancy
from skdiverse.metrics._spectrum import leading_axes
from skdiverse.metrics._subspace import Subspace, share_within, too_few_columns

Values = dict[str, Any]  #: of one set, by metric. An undefined one is a ValueError that says why.


class Yardstick:
    """Measures every set in the same way, so that a random one is as likely as any to be extreme.

    ``clusters`` is fitted on ``sample``. ``probed`` are the pool's rows that distances are taken
    from, in random order.
    """

    def __init__(
        self,
        pool: Pool,
        sample: Pool,
        clusters: ClusterCoverage,
        probed: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._clusters = clusters
        parts = [np.sort(probed[cut]) for cut in batches(len(probed), MAX_ROWS)]
        self._parts = [pool[part] for part in parts]
        self._probes = pool[np.sort(probed)] if parts[1:] else as_pool(self._parts[0].read())
        self._discrepancy = Discrepancy(pool, rng, sampled=parts[0])
        self._subspace = SubspaceCoverage().fit(sample) if fits_in_memory(sample) else None

    def measure(self, sets: Sets, remote: Pool | None) -> list[Values]:
        """Also gives the mask of the clusters ``reached``, and the share of probes ``copied``.

        The coverage radius counts the ``remote`` rows too, and the ``probed_radius`` does not.
        """
        reaches = [reach_of(sets, part, self._discrepancy.gamma) for part in self._parts]
        totals, largest, n_copies, similarities = np.array(reaches).transpose(1, 2, 0)
        probed = radius = largest.max(axis=1)
        if remote is not None:
            radius = np.maximum(probed, reach_of(sets, remote, 0.0).largest)
        labels, squared = nearest(sets.rows, self._clusters.cluster_centers_)
        radii = self._clusters.radii_
        labels[np.sqrt(squared) > radii[labels]] = len(radii)

        def of_set(i: int) -> Values:
            rows = as_pool(sets.rows.take(sets.members[i]))
            counts = np.bincount(labels[sets.members[i]], minlength=len(radii))[: len(radii)]
            return {
                "reached": counts >= self._clusters.min_count,
                "copied": n_copies[i].sum() / len(self._probes),
                "cluster_coverage": np.mean(counts >= self._clusters.min_count),
                "subspace_coverage": if_defined(self._subspace_coverage, rows),
                "mean_nearest_distance": totals[i].sum() / len(self._probes),
                "coverage_radius": radius[i],
                "probed_radius": probed[i],
                "effective_dimensionality": effective_dimensionality(rows),
                "vendi_score": if_defined(vendi_score, rows),
                "mmd": self._discrepancy.of(rows, similarities[i, 0]),
            }

        found = []
        with progress(len(sets.members), "Comparing", unit="set", transient=True) as advance:
            for values in parallel_map(of_set, range(len(sets.members))):
                found.append(values)
                advance(1)
        return found

    def _subspace_coverage(self, rows: Pool) -> float:
        if self._subspace is None or not fits_in_memory(rows):
            raise ValueError("There are too many columns to decompose.")
        n_components = self._subspace.n_components_
        if fault := too_few_columns(n_components, rows.shape[1]):
            raise ValueError(fault)
        subspace = Subspace.of(leading_axes(rows, n_components, "A set"), n_components)
        return share_within(self._probes, subspace, self._subspace.threshold_)


def if_defined(metric: Callable[[Any], Any], rows: Any) -> Any:
    """One metric that is undefined for these rows should not cost the user all the others."""
    try:
        return metric(rows)
    except ValueError as error:
        return ValueError(str(error))  # without the traceback, which would keep the rows in memory
