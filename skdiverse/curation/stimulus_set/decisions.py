"""Reviewing a stimulus set, from Python or on behalf of the web page."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.files import PathLike
from skdiverse.curation.review.store import ConflictError, Store
from skdiverse.curation.stimulus_set.descriptions import Crop
from skdiverse.curation.stimulus_set.offers import Offers
from skdiverse.curation.stimulus_set.project import Project

#: Its items are image ids, and its values {"accept": bool}, with "flag" and "crop" where set.
TASK = "stimulus"


class Batch(NamedTuple):
    """The images of one pool that are up for review in one round.

    Attributes
    ----------
    round : int
        From 1.
    pool : int
        From 1, as on the page and in the manifest.
    prototype : int
        The row of the pool's prototype. It is up for review in the pool's first batch.
    rows : list of int
        Rows of the study's pool. `Review.pending` lists only those that are not decided yet.
    """

    round: int
    pool: int
    prototype: int
    rows: list[int]


class Verdicts(NamedTuple):
    """The standing decisions, over the lines of the `Offers`."""

    decided: np.ndarray
    accepted: np.ndarray
    flagged: np.ndarray
    crops: dict[int, Crop]


class Review:
    """The candidates of a project, and the decisions about them.

    Parameters
    ----------
    project : path
        The folder of a `StimulusSet` that has run at least once.

    Examples
    --------
    >>> review = Review("project/")  # doctest: +SKIP
    >>> for batch in review.pending():  # doctest: +SKIP
    ...     review.decide(batch, reject=[row for row in batch.rows if blurry[row]], reviewer="blur")
    """

    def __init__(self, project: PathLike) -> None:
        self._project = Project(project)
        self._project.study()
        self.offers = Offers.load(self._project)
        self.store = Store(project)

    def verdicts(self) -> Verdicts:
        saved = self.store.values(TASK)
        values = [saved.get(image, {}) for image in self.offers.image_id.tolist()]
        return Verdicts(
            np.array([bool(value) for value in values]),
            np.array([value.get("accept", False) for value in values]),
            np.array([value.get("flag", False) for value in values]),
            {line: Crop(*value["crop"]) for line, value in enumerate(values) if "crop" in value},
        )

    def lines(self, round: int, pool: int) -> np.ndarray:
        if (round, pool - 1) not in self.offers.batches:
            raise ValueError(f"Round {round} has no pool {pool}.")
        return self.offers.batches[round, pool - 1]

    def batch(self, round: int, pool: int) -> Batch:
        """The batch of a pool in a round, decided or not."""
        rows = self.offers.row
        lines = self.lines(round, pool)
        return Batch(round, pool, int(rows[self.offers.prototype[pool - 1]]), rows[lines].tolist())

    def pending(self) -> list[Batch]:
        """What is left to decide. After a rebuild, that may be only a part of a batch."""
        is_open, rows = ~self.verdicts().decided, self.offers.row
        return [
            self.batch(round, pool + 1)._replace(rows=rows[lines[is_open[lines]]].tolist())
            for (round, pool), lines in self.offers.batches.items()
            if is_open[lines].any()
        ]

    def decide(
        self,
        batch: Batch,
        *,
        reviewer: str,
        reject: Collection[int] = (),
        flag: bool = False,
        crops: Mapping[int, Sequence[int] | None] | None = None,
        overrule: bool = False,
    ) -> None:
        """Accept ``batch.rows``, but for those in ``reject``. It is on disk when this returns.

        Parameters
        ----------
        batch : Batch
        reviewer : str
            Who decided. It is saved with the time.
        reject : collection of int
            Some of ``batch.rows``.
        flag : bool, default=False
            Reject the prototype, and make its pool the first to go if an anchor claims its slot.
        crops : dict, optional
            ``{row: (x, y, size)}``, in pixels of the upright image. Other rows keep their crops,
            unless they are given None.
        overrule : bool, default=False
            Replace another reviewer's different decision. Without it, that is an error.
        """
        lines, crops = self.lines(batch.round, batch.pool), crops or {}
        offered, image_ids = self.offers.row[lines], self.offers.image_id[lines]
        ids = dict(zip(offered.tolist(), image_ids.tolist(), strict=True))
        rows = {*batch.rows, *([batch.prototype] * flag)}
        if strays := (rows - set(ids)) | ({*reject, *crops} - rows):
            raise ValueError(
                f"Row {strays.pop()} is not up for review in pool {batch.pool}, "
                f"round {batch.round}."
            )
        values: dict[int, dict[str, Any]] = {row: {"accept": row not in reject} for row in rows}
        if flag:
            values[batch.prototype] = {"accept": False, "flag": True}
        images = [ids[row] for row in values]
        try:
            with self.store.transaction():
                saved = self.store.values(TASK, images)
                for row, value in values.items():
                    crop = crops.get(row, saved.get(ids[row], {}).get("crop"))
                    value |= {} if crop is None else {"crop": Crop.checked(crop)}
                by_image = dict(zip(images, values.values(), strict=True))
                self.store.record(TASK, by_image, reviewer, overrule=overrule)
        except ConflictError:
            others = {one.reviewer for one in self.store.decisions(TASK, images).values()}
            raise ConflictError(
                f"{' and '.join(sorted(others - {reviewer}))} decided pool {batch.pool} "
                "differently. To overrule that, go to the pool (G), or pass overrule=True."
            ) from None
