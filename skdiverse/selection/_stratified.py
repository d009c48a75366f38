"""Stratified sampling: a quota for each stratum, filled by any other strategy."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags, get_tags

from skdiverse._engine.clustering.centroids import members
from skdiverse._engine.clustering.kmeans import auto_clusters, kmeans
from skdiverse._engine.draws import Seed, draw_seed, random_rows_of_groups
from skdiverse._engine.parameters import check_choice, check_count, check_labels
from skdiverse._engine.pools.containers import check_aligned, numbered_as, pooled, take_rows
from skdiverse._engine.progress import Advance, progress
from skdiverse._engine.quotas import top_up
from skdiverse._engine.rows import stack
from skdiverse.exceptions import PoolExhaustedError
from skdiverse.selection._base import SubsetSelector
from skdiverse.selection._request import Request


class StratifiedSelector(SubsetSelector):
    """Pick a quota of rows from each stratum.

    Strata come from ``fit(X, strata=labels)``, or else from clustering the pool.

    Parameters
    ----------
    n_select : int or float, default=0.1
        A count or a share of the rows. Leave it out if ``allocation`` lists the counts.
    allocation : {"equal", "proportional"} or dict, default="equal"
        Equal quotas, quotas that follow the strata's sizes, or ``{stratum: count}``. Under the
        first two, what a stratum cannot supply goes to the others, and rows that are already
        selected count toward the balance.
    n_clusters : int or "auto", default="auto"
        Strata to make, if none are given. "auto" is 1,000, or a tenth of a smaller pool.
    within : SubsetSelector or None, default=None
        The strategy inside each stratum; random by default. Its own ``n_select`` is ignored,
        and it sees the picks from other strata as ``reference``.
    random_state, n_jobs, verbose
        See `SubsetSelector`, also for the common attributes.

    Attributes
    ----------
    strata_ : ndarray of shape (n_samples,)
        The stratum of each row.

    Examples
    --------
    >>> import numpy as np
    >>> kinds = ["common"] * 97 + ["rare"] * 3
    >>> selector = StratifiedSelector(10, random_state=0).fit(np.eye(100), strata=kinds)
    >>> selector.select(kinds).count("rare")
    3
    """

    __metadata_request__fit: ClassVar = {"strata": True}

    def __init__(
        self,
        n_select: int | float | None = 0.1,
        *,
        allocation: str | Mapping[Any, int] = "equal",
        n_clusters: int | str = "auto",
        within: SubsetSelector | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_select, random_state=random_state, n_jobs=n_jobs, verbose=verbose)
        self.allocation = allocation
        self.n_clusters = n_clusters
        self.within = within

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        strata: Any = None,
        include: Any = None,
        exclude: Any = None,
        already_selected: Any = None,
        reference: Any = None,
    ) -> Self:
        """As `SubsetSelector.fit`, where ``strata`` holds a label for each row of ``X``."""
        if not isinstance(self.within, SubsetSelector | None):
            raise ValueError(f"within must be a selector or None, not {self.within!r}.")
        return self._fit(X, y, include, exclude, already_selected, reference, strata=strata)

    @property
    def _avoids_repeats(self) -> bool:
        # Listed counts cannot move between strata, and repeats may not make up for a pool that
        # min_distance exhausts. In both cases, each stratum sees to its own repeats.
        if isinstance(self.allocation, Mapping) or self._keeps_apart:
            return False
        return self.within is not None and self.within._avoids_repeats

    @property
    def _keeps_apart(self) -> bool:
        return self.within is not None and self.within._keeps_apart

    def _count(self, n_rows: int) -> int | None:
        if not isinstance(self.allocation, Mapping):
            check_choice(self.allocation, "allocation", ("equal", "proportional"))
            return super()._count(n_rows)
        total = sum(check_count(n, f"allocation[{key!r}]", 0) for key, n in self.allocation.items())
        if self.n_select not in (None, 0.1) and super()._count(n_rows) != total:
            raise ValueError(f"allocation adds up to {total} rows, but n_select={self.n_select}.")
        return check_count(total, "The sum of allocation")

    def _pick(self, request: Request) -> np.ndarray:
        check_aligned(request.pool, request.y)
        names, labels = self._strata(request)
        with progress(request.count, "stratified") as advance:
            if self.within is None:
                quotas = self._quotas(
                    request, names, labels, _sizes(labels, request.eligible, names)
                )
                picks = random_rows_of_groups(request.eligible, labels, quotas, request.rng)
                advance(len(picks))
            else:
                picks = self._pick_in_turn(request, names, labels, advance)
        self.strata_ = names[labels]
        return picks

    def _pick_in_turn(
        self, request: Request, names: np.ndarray, labels: np.ndarray, advance: Advance
    ) -> np.ndarray:
        """Run ``within`` on each stratum. What one cannot supply goes to those still waiting."""
        strata, room = members(labels, len(names)), _sizes(labels, request.eligible, names)
        quotas = self._quotas(request, names, labels, room)
        picks = [np.empty(0, np.intp)]
        seeds = [draw_seed(request.rng) for _ in names]
        state = replace(
            request,
            eligible=request.eligible.copy(),
            already_selected=request.already_selected.copy(),
        )
        while quotas.any():
            # The smallest strata have the least choice, so they choose first.
            stratum = np.where(quotas > 0, room, len(labels) + 1).argmin()
            try:
                found = self._pick_within(state, strata[stratum], quotas[stratum], seeds[stratum])
            except PoolExhaustedError as error:
                if isinstance(self.allocation, Mapping):
                    raise PoolExhaustedError(f"In stratum {names[stratum]}, {error}") from error
                room[stratum] = error.n_possible
                if room.sum() < state.count:
                    n_possible = request.count - state.count + int(room.sum())
                    raise request.exhausted(n_possible, f"{self.within} ran out") from error
                quotas = self._quotas(state, names, labels, room)
                continue
            picks.append(found)
            state.eligible[found], state.already_selected[found] = False, True
            state = replace(state, count=state.count - len(found))
            room[stratum], quotas[stratum] = room[stratum] - len(found), 0
            advance(len(found))
        return np.concatenate(picks)

    def _strata(self, request: Request) -> tuple[np.ndarray, np.ndarray]:
        """The names of the strata, and each row's index into them."""
        if request.strata is not None:
            return check_labels(request.strata, "strata", len(request.pool))
        counted = request.pool[request.counted]
        n_clusters = auto_clusters(self.n_clusters, len(counted))
        clustering = kmeans(counted, n_clusters, request.rng).clustering
        return np.arange(n_clusters), clustering.labels(request.pool)

    def _quotas(
        self, request: Request, names: np.ndarray, labels: np.ndarray, room: np.ndarray
    ) -> np.ndarray:
        """How many new rows each stratum gets."""
        sizes = partial(_sizes, labels, names=names)
        if not isinstance(self.allocation, Mapping):
            weights = np.ones(len(names)) if self.allocation == "equal" else sizes(request.counted)
            held = sizes(request.include | request.already_selected)
            return top_up(held, request.count, weights, room, request.rng)
        known = names.tolist()
        if unknown := [key for key in self.allocation if key not in known]:
            raise ValueError(f"allocation names {unknown[0]!r}, but the strata are {known[:20]}.")
        wanted, included = (
            np.array([self.allocation.get(key, 0) for key in known]),
            sizes(request.include),
        )
        for key, count, least, most in zip(known, wanted, included, included + room, strict=True):
            if not least <= count <= most:
                raise ValueError(
                    f"allocation asks for {count} rows of stratum {key!r}, which can give "
                    f"from {least} (its included rows) to {most}."
                )
        return wanted - included

    def _pick_within(self, request: Request, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Positions in the pool of ``count`` new picks among ``rows``."""
        selector = clone(self.within).set_params(n_select=int(count))
        if selector.random_state is None or self.random_state is not None:
            selector.set_params(random_state=seed)
        held = request.include | request.already_selected
        elsewhere = np.setdiff1d(np.flatnonzero(held), rows, assume_unique=True)
        exclude = ~(request.eligible[rows] | held[rows])
        if isinstance(n_clusters := getattr(selector, "n_clusters", None), Integral):
            selector.set_params(n_clusters=min(int(n_clusters), np.count_nonzero(~exclude)))
        with numbered_as(rows):
            selector.fit(
                request.pool[rows],
                None if request.y is None else take_rows(pooled(request.y), rows),
                exclude=exclude,
                already_selected=held[rows],
                reference=stack([request.reference, request.pool.take(elsewhere)]),
            )
        return rows[selector.order_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.within, SubsetSelector):
            tags.target_tags = get_tags(self.within).target_tags
        return tags


def _sizes(labels: np.ndarray, mask: np.ndarray, names: np.ndarray) -> np.ndarray:
    """How many rows of the mask lie in each stratum."""
    return np.bincount(labels if mask.all() else labels[mask], minlength=len(names))
