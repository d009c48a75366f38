"""From accepted images to the shared set and to each participant's own."""

from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.clustering.centroids import members
from skdiverse._engine.distances.search import k_nearest
from skdiverse._engine.draws import Seed, generator
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.rows import dense
from skdiverse.curation.stimulus_set.offers import Offers
from skdiverse.curation.stimulus_set.slots import Slots


class Supply(NamedTuple):
    """What the accepted images are enough for. Images are lines of the `Offers`."""

    shared: np.ndarray
    n_shared_missing: int
    images: dict[int, np.ndarray]  #: of each pool that is left for the unique sets, best first
    participants: int

    @property
    def full(self) -> np.ndarray:
        """The pools with an image for every participant."""
        return np.array([p for p, own in self.images.items() if len(own) >= self.participants], int)

    @property
    def underfilled(self) -> np.ndarray:
        return np.setdiff1d(np.fromiter(self.images, int), self.full)

    def n_missing(self, n_unique: int) -> int:
        """The images that the shared set and all unique sets still lack."""
        return self.n_shared_missing + self.participants * max(n_unique - len(self.full), 0)


def find_supply(
    space: Pool,
    offers: Offers,
    accepted: np.ndarray,
    flagged: np.ndarray,
    slots: Slots,
    n_seeds: int,
    participants: int,
) -> Supply:
    """Fill the shared slots, and list what each other pool has left. The masks are over lines."""
    is_seed = np.arange(offers.n_pools) < n_seeds
    is_underfilled = offers.per_pool(accepted) < participants
    dropped = slots.dropped(is_seed, flagged[offers.prototype], is_underfilled)
    representatives = slots.representative[slots.anchor < 0]
    shared = offers.prototype[representatives]
    free = accepted.copy()
    free[shared] = False
    rejected = np.flatnonzero(~accepted[shared])
    shared[rejected] = _take_nearest(space, offers, shared[rejected], free)

    lines = np.flatnonzero(free)
    lines = lines[np.lexsort((~offers.is_free[lines], offers.round[lines]))]
    own = members(offers.pool[lines], offers.n_pools)
    left = np.setdiff1d(np.arange(offers.n_pools), np.concatenate([dropped, representatives]))
    images = {pool: lines[own[pool]] for pool in left.tolist()}
    return Supply(shared[shared >= 0], int((shared < 0).sum()), images, participants)


def with_loans(
    space: Pool, offers: Offers, accepted: np.ndarray, supply: Supply, n_unique: int
) -> Supply:
    """Fill the fullest underfilled pools with the nearest accepted images that no pool needs."""
    images, needed = dict(supply.images), supply.participants
    pools = sorted(images, key=lambda pool: -len(images[pool]))[:n_unique]
    spare = accepted.copy()
    spare[supply.shared] = False
    images = {pool: images[pool][:needed] for pool in pools}
    for own in images.values():
        spare[own] = False
    # A pool that cannot be filled gives its images to those that can.
    while sum(needed - len(own) for own in images.values()) > spare.sum():
        spare[images.popitem()[1]] = True
    borrowers = np.array([p for p, own in images.items() for _ in range(needed - len(own))], int)
    loans = _take_nearest(space, offers, offers.prototype[borrowers], spare)
    for pool, line in zip(borrowers.tolist(), loans, strict=True):
        images[pool] = np.append(images[pool], line)
    return supply._replace(images=dict(sorted(images.items())))


def _take_nearest(space: Pool, offers: Offers, lines: np.ndarray, free: np.ndarray) -> np.ndarray:
    """For each line in turn, take the nearest ``free`` one out of that mask; -1 if none is left."""
    taken, done, depth = np.full(len(lines), -1), 0, 8
    while done < len(lines) and free.any():
        options = np.flatnonzero(free)
        queries = dense(space.take(offers.row[lines[done:]]))
        found = k_nearest(space[offers.row[options]], queries, min(depth, len(options)))[0]
        for nearest in options[found]:
            if not free[nearest].any():
                break
            taken[done] = nearest[free[nearest].argmax()]
            free[taken[done]] = False
            done += 1
        depth = min(4 * depth, 512)
    return taken


def assign_participants(images: Any, *, random_state: Seed = None) -> np.ndarray:
    """Deal each pool's images to the participants, so that none is favoured.

    Each block of as many pools as there are participants follows a random Latin square. So
    everyone gets a pool's nearest image equally often, to within one, and so for each rank.

    Parameters
    ----------
    images : array-like of shape (n_pools, n_participants)
        Each pool's images, from the nearest to its prototype to the farthest.
    random_state : int, Generator or None, default=None

    Returns
    -------
    ndarray of shape (n_participants, n_pools)
        The image that each participant gets from each pool.

    Examples
    --------
    >>> assign_participants([["a1", "a2"], ["b1", "b2"]], random_state=0).tolist()
    [['a1', 'b2'], ['a2', 'b1']]
    """
    images, rng = np.asarray(images), generator(random_state)
    if images.ndim != 2 or not images.shape[1]:
        raise ValueError(f"images must have a line for each pool, not the shape {images.shape}.")
    n_pools, n = images.shape
    # A square holds symbols[(row + column) % n], with each of the three in random order.
    orders = rng.permuted(np.broadcast_to(np.arange(n), (-(-n_pools // n), 3, n)), axis=2)
    symbols, rows, columns = np.tile(orders[:, 0], 2), orders[:, 1], orders[:, 2]
    starts = rows + np.arange(0, symbols.size, 2 * n)[:, None]
    ranks = symbols.take(starts[:, :, None] + columns[:, None]).reshape(-1, n)[:n_pools]
    return images.take(ranks.T + np.arange(0, images.size, n))
