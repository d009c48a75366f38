"""Teach a classifier a yes/no criterion with few labels, as LAION-natural was built."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.draws import Seed, generator, highest, random_rows
from skdiverse._engine.files import PathLike
from skdiverse._engine.parameters import check_choice, check_count
from skdiverse.curation.labelling.calibration import as_answers
from skdiverse.curation.labelling.calibration_sample import CalibrationSample
from skdiverse.curation.labelling.criterion_filter import CriterionFilter
from skdiverse.curation.labelling.learner import Labels, Learner, LearningCurve
from skdiverse.curation.labelling.setup import (
    CLUSTER_TASK,
    IMAGE_TASK,
    Setup,
    check_unused,
    stored_path,
)
from skdiverse.curation.review.store import Store, login_name
from skdiverse.datasets import load_pool

NATURAL_PHOTOGRAPH = """\
Is this a natural photograph?
No watermark or text banner.
No heavy editing: strong filter, collage, object cut from its background.
A real-world scene or object: no screenshot, drawing or rendering."""

_CALIBRATION, _HELD_OUT = "calibration", "held out"


class LabellingProject:
    """Label a few images for a yes/no criterion, and filter the whole pool by it.

    Start one with `create`, then go through three stages, here or with ``skdiverse review``:

    1. `ask_clusters` and `mark_clusters`: clusters marked yes or no seed the labels.
    2. `ask` and `tell`: entropy sampling, until `learning_curve` has levelled off.
    3. `begin_calibration`, then `ask` and `tell` until no row is left: random rows, from which
       `fit_filter` sets the threshold and `exclude_mask` filters the pool.

    Parameters
    ----------
    folder : path
        A project that `create` saved.
    pool : path, Pool or array, optional
        Needed only if the pool has moved, or was not given as a path.

    Attributes
    ----------
    pool : Pool
    store : Store
        Every decision, with who made it and when.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(5000, 8))
    >>> truth = X[:, 0] > 0  # stands in for a person
    >>> project = LabellingProject.create(X, criterion="Is it bright?", random_state=0)
    >>> for _ in range(3):
    ...     rows = project.ask(50)
    ...     project.tell(rows, truth[rows])
    >>> rows = project.begin_calibration()
    >>> project.tell(rows, truth[rows])
    >>> bool(truth[~project.exclude_mask()].mean() > 0.9)
    True
    """

    def __init__(self, folder: PathLike, pool: Any = None) -> None:
        setup = Setup.load(Path(folder))
        loaded = load_pool(setup.find_pool(Path(folder)) if pool is None else pool)
        setup.check_pool(loaded)
        if (moved := stored_path(pool, folder)) not in (None, setup.pool_path):
            setup.pool_path = moved
            setup.save(Path(folder))
        self._setup, self.pool, self.store = setup, loaded, Store(folder)

    @classmethod
    def create(
        cls,
        pool: Any,
        folder: PathLike | None = None,
        *,
        criterion: str = NATURAL_PHOTOGRAPH,
        target_precision: float = 0.9,
        exclude: Any = None,
        sample_size: int = 200_000,
        n_clusters: int | str = "auto",
        n_seeds: int = 5000,
        random_state: Seed = None,
    ) -> LabellingProject:
        """Cluster a sample of the pool, and start a project.

        Parameters
        ----------
        pool : path, Pool or array
            The web page needs a path, to a pool whose metadata has the column ``path``.
        folder : path, optional
            Where to save the project. Without it, labels are kept in memory only.
        criterion : str
            Shown on the page: a question, then a rule per line. By default the paper's.
        target_precision : float, default=0.9
            The share of kept rows that must meet the criterion.
        exclude : ndarray of bool, optional
            Rows that are never shown or kept, such as those of `filter_metadata`.
        sample_size : int, default=200_000
            How many rows are clustered and searched for informative images: at most two thirds
            of the pool, since the others are kept for calibration.
        n_clusters : int or "auto", default="auto"
            "auto" is 400, but at most one for every 25 rows.
        n_seeds : int, default=5000
            How many rows take their label from their cluster.
        random_state : int, Generator or None
        """
        if folder is not None:
            check_unused(Path(folder))
        project = cls.__new__(cls)
        project.pool = load_pool(pool)
        project._setup, project._learner = Setup.draw(
            project.pool,
            exclude,
            n_clusters,
            generator(random_state),
            pool_path=stored_path(pool, folder),
            criterion=criterion,
            target_precision=target_precision,
            n_seeds=n_seeds,
            sample_size=sample_size,
        )
        if folder is not None:
            project._setup.save(Path(folder))
        project.store = Store(folder)
        return project

    @property
    def criterion(self) -> str:
        """The question, then a rule per line."""
        return self._setup.criterion

    @cached_property
    def excluded(self) -> np.ndarray:
        """The mask of rows that were excluded from the start, or were added to the pool since."""
        exclude = self._setup.exclude
        return np.pad(exclude, (0, len(self.pool) - len(exclude)), constant_values=True)

    @property
    def n_clusters(self) -> int:
        return len(self._setup.members)

    @property
    def calibration_rows(self) -> np.ndarray | None:
        """The random rows that calibration needs, or None before `begin_calibration`."""
        saved = self.store.setting(_CALIBRATION)
        return None if saved is None else np.array(saved["rows"], np.intp)

    @cached_property
    def _learner(self) -> Learner:
        return Learner(self.pool, self._setup.sample)

    def ask_clusters(self, n_examples: int = 24) -> dict[int, np.ndarray]:
        """Return random rows of each cluster that is not marked yet."""
        check_count(n_examples, "n_examples")
        marked, clusters = self.store.values(CLUSTER_TASK), enumerate(self._setup.members)
        return {c: rows[:n_examples] for c, rows in clusters if c not in marked}

    def mark_clusters(self, marks: Mapping[int, str], *, reviewer: str | None = None) -> None:
        """Save ``{cluster: "yes", "no" or "mixed"}``. The reviewer defaults to the login name."""
        _positions(list(marks), self.n_clusters, "cluster")
        for mark in marks.values():
            check_choice(mark, "A mark", ("yes", "no", "mixed"))
        self.store.record(CLUSTER_TASK, marks, reviewer or login_name())

    def ask(self, n: int = 100) -> np.ndarray:
        """Return up to ``n`` unlabelled rows, the most informative first.

        They are random until there is both a yes and a no. During calibration they are the
        calibration rows that still lack a label.
        """
        check_count(n, "n")
        if (rows := self.calibration_rows) is not None:
            return rows[~np.isin(rows, list(self.store.values(IMAGE_TASK, rows)))][:n]
        given, sample = self.labels(), self._setup.sample
        shuffled = self._setup.shuffled
        places = shuffled[~np.isin(sample, given[0])[shuffled]]
        if not len(places):  # a small pool, which a person may label to its end
            return random_rows(self._setup.outside_sample(given[0]), n, generator(self._setup.seed))
        training = self._training(*given)
        if training.has_both_answers:
            doubt = -self._learner.certainty(training)[places]
            places = places[highest(doubt, places, n, self._setup.seed)]
        else:  # what is missing is likeliest where the clusters were not of one kind
            settled = self._setup.in_clusters(self.store.values(CLUSTER_TASK), "yes", "no")
            places = places[np.argsort(settled[places], stable=True)]
        return sample[places[:n]]

    def tell(self, rows: Any, labels: Any, *, reviewer: str | None = None) -> None:
        """Save a label (True or False) for each row. The reviewer defaults to the login name."""
        rows, answers = _positions(rows, len(self.pool), "row"), as_answers(labels)
        if len(rows) != len(answers):
            raise ValueError(f"There are {len(rows)} rows, but {len(answers)} labels.")
        values = dict(zip(rows.tolist(), answers.tolist(), strict=True))
        if (both := np.intersect1d(rows[answers], rows[~answers])).size:
            raise ValueError(f"Row {both[0]} is labelled both yes and no.")
        self.store.record(IMAGE_TASK, values, reviewer or login_name())

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that a person has labelled, in that order, and their labels."""
        values = self.store.values(IMAGE_TASK)
        return np.array(list(values), np.intp), np.array(list(values.values()), bool)

    def _training(self, rows: np.ndarray, answers: np.ndarray) -> Labels:
        """Drop calibration's labels, and add the seeds that no person has labelled."""
        trains = ~np.isin(rows, self.store.setting(_HELD_OUT) or [])
        marks = self.store.values(CLUSTER_TASK)
        return self._setup.with_seeds(rows[trains], answers[trains], marks)

    def learning_curve(self) -> LearningCurve:
        """Return the five-fold accuracy as labels were added, and whether it has levelled off."""
        return self._learner.curve(self._training(*self.labels()))

    def begin_calibration(self, n_yes: int = 1000, n_no: int = 500) -> np.ndarray:
        """Fix the classifier, and return the random rows that need a label for calibration.

        Up to ``n_yes`` are predicted yes, and set the threshold; up to ``n_no`` are predicted
        no, and give the recall. They are shuffled, so that nobody knows which is which. The
        classifier is never trained on them, so a later calibration uses most of them again.
        """
        counts = check_count(n_yes, "n_yes"), check_count(n_no, "n_no")
        if self.calibration_rows is None:
            training = self._training(*self.labels())
            if not training.has_both_answers:
                raise ValueError("Label at least one yes and one no before calibrating.")
            size, rng = max(self._setup.sample_size, sum(counts)), generator(self._setup.seed)
            candidates = random_rows(self._setup.outside_sample(training.rows), size, rng)
            model = self._learner.model(training)
            drawn = CalibrationSample.draw(self.pool, candidates, *model, *counts, rng)
            with self.store.transaction():
                if self.calibration_rows is None:  # else another reviewer was quicker
                    held_out = {*drawn.rows, *(self.store.setting(_HELD_OUT) or [])}
                    self.store.save_setting(_HELD_OUT, sorted(held_out))
                    self.store.save_setting(_CALIBRATION, drawn._asdict())
        return self.ask(len(self.pool))

    def resume_labelling(self) -> None:
        """Go back to entropy sampling. Calibration's labels are kept for the next calibration."""
        self.store.save_setting(_CALIBRATION, None)

    def fit_filter(self, target_precision: float | None = None) -> CriterionFilter:
        """Return the classifier with its threshold, precision and recall.

        Raises `PrecisionNotReachedError` if no threshold meets the target, which by default
        is the project's.
        """
        saved = self.store.setting(_CALIBRATION)
        if saved is None:
            raise ValueError("Calibrate first: press C on the page, or call begin_calibration().")
        target = self._setup.target_precision if target_precision is None else target_precision
        drawn = CalibrationSample(**saved)
        found = drawn.calibrate(self.store.values(IMAGE_TASK, drawn.rows), target)
        attrs = {k: v for k, v in self.pool.attrs.items() if k in ("model", "normalized")}
        return CriterionFilter(self.criterion, np.array(drawn.coef), drawn.intercept, *found, attrs)

    @property
    def is_fully_labelled(self) -> bool:
        """Whether a person has labelled every row, so that no classifier is needed."""
        kept = ~self.excluded
        is_possible = self.store.count(IMAGE_TASK) >= kept.sum()
        return bool(is_possible and kept[self.labels()[0]].sum() == kept.sum())

    def exclude_mask(self, target_precision: float | None = None) -> np.ndarray:
        """Filter the project's pool. Where a person gave a label, that decides."""
        rows, answers = self.labels()
        if self.is_fully_labelled:
            mask = np.ones(len(self.pool), bool)
        else:
            mask = self.fit_filter(target_precision).exclude_mask(self.pool)
        mask[rows] = ~answers
        return mask | self.excluded


def _positions(values: Any, limit: int, name: str) -> np.ndarray:
    positions = np.asarray(values)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise ValueError(f"Expected a list of {name} numbers, not {values!r}.")
    if (outside := positions[(positions < 0) | (positions >= limit)]).size:
        raise ValueError(f"There is no {name} {outside[0]}: they run from 0 to {limit - 1}.")
    return positions
