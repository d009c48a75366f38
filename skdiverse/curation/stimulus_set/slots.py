"""Shared slots: which prototypes every participant sees, and where anchor images take over."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from skdiverse._engine.clustering.centroids import members
from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.draws import Seed
from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.pools.space import check_same_space
from skdiverse._engine.rows import dense
from skdiverse._engine.threads import threads
from skdiverse.selection import KMeansSelector


class Slots(NamedTuple):
    """Prototypes in groups, each of which gives one shared image.

    Attributes
    ----------
    slot : ndarray of shape (n_prototypes,)
        The slot of each prototype.
    representative : ndarray of shape (n_slots,)
        The prototype nearest each slot's centroid.
    anchor : ndarray of shape (n_slots,)
        The anchor that claimed each slot, or -1.
    """

    slot: np.ndarray
    representative: np.ndarray
    anchor: np.ndarray

    def dropped(
        self, is_seed: np.ndarray, is_flagged: np.ndarray, is_underfilled: np.ndarray
    ) -> np.ndarray:
        """The prototype that each claimed slot gives up, from three masks over the prototypes.

        Flagged ones go first, then seeds. Among equals, an underfilled pool goes before a full
        one, and the representative before the others.
        """
        n = len(self.slot)
        is_representative = np.isin(np.arange(n), self.representative)
        order = np.lexsort((~is_representative, ~is_underfilled[:n], ~is_seed[:n], ~is_flagged[:n]))
        slots, first = np.unique(self.slot[order], return_index=True)
        return order[first][np.isin(slots, np.flatnonzero(self.anchor >= 0))]


def shared_slots(
    prototypes: Any, n_slots: int, anchors: Any = None, *, random_state: Seed = None
) -> Slots:
    """Cluster prototypes into slots, and let each anchor in turn claim the nearest free one.

    Parameters
    ----------
    prototypes : array-like of shape (n_prototypes, n_features)
    n_slots : int
    anchors : array-like of shape (n_anchors, n_features), optional
    random_state : int, Generator or None, default=None

    Returns
    -------
    Slots

    Examples
    --------
    >>> prototypes = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]]
    >>> slots = shared_slots(prototypes, 2, anchors=[[9.0]], random_state=0)
    >>> slots.representative, slots.anchor
    (array([1, 4]), array([-1,  0]))
    """
    pool = as_pool(prototypes, "prototypes")
    anchors = np.empty((0, pool.shape[1])) if anchors is None else np.asarray(anchors)
    if len(anchors):
        check_same_space({}, pool.shape[1], "prototypes", as_pool(anchors, "anchors"), "anchors")
        check_finite(as_pool(anchors), "anchors")
    if len(anchors) > check_count(n_slots, "n_slots", least=0):
        raise ValueError(f"{len(anchors)} anchors cannot each claim one of {n_slots} slots.")
    if not n_slots:
        return Slots(np.full(len(pool), -1), np.empty(0, np.intp), np.empty(0, np.intp))
    # Groups around distinct rows are never empty, as those around centroids may be.
    central = KMeansSelector(n_slots, random_state=random_state).fit(pool).indices_
    vectors = dense(pool.read())
    with threads():
        slot = nearest(pool, vectors[central])[0].astype(np.intp)
    slot[central] = np.arange(n_slots)
    groups = members(slot, n_slots)
    centroids = np.array([vectors[group].mean(axis=0, dtype=float) for group in groups])
    representative = [
        group[cdist([centroid], vectors[group]).argmin()]
        for group, centroid in zip(groups, centroids, strict=True)
    ]
    claimed = np.full(n_slots, -1)
    for anchor, distances in enumerate(cdist(anchors, centroids)):
        claimed[np.where(claimed < 0, distances, np.inf).argmin()] = anchor
    return Slots(slot, np.array(representative), claimed)
