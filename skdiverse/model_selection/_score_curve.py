"""What `selection_curve` and `diversity_curve` return."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skdiverse._engine.extras import require


@dataclass(frozen=True, repr=False, eq=False)
class ScoreCurve:
    """Test scores along a curve, for one or more strategies. It prints as a table.

    Attributes
    ----------
    x : ndarray of shape (n_points,)
        The number of stimuli trained on, or of groups, ascending.
    x_label : str
        Which of the two it is.
    scores : dict of str to ndarray of shape (n_points, n_repeats, n_splits)
        NaN where a fixed set is too small.
    n_train : dict of str to ndarray of shape (n_points, n_repeats, n_splits)
        The number of stimuli behind each score.

    Examples
    --------
    >>> scores = np.array([[[0.1], [0.3]], [[0.6], [0.6]]])
    >>> curve = ScoreCurve(np.array([10, 1000]), "stimuli", {"random": scores}, {})
    >>> curve
    stimuli         random
         10  0.200 ± 0.100
       1000  0.600 ± 0.000
    >>> round(curve.needed("random", 0.4))
    100
    """

    x: np.ndarray
    x_label: str
    scores: dict[str, np.ndarray]
    n_train: dict[str, np.ndarray]

    def mean(self, name: str) -> np.ndarray:
        """A strategy's score at each point, over all repeats and splits."""
        return self.scores[name].mean(axis=(1, 2))

    def standard_error(self, name: str) -> np.ndarray:
        """Of `mean`, from the spread between repeats; NaN with only one.

        Repeats share their splits, so this is the luck of the selection, and not of the data.
        """
        repeats = self.scores[name].mean(axis=2)
        if repeats.shape[1] < 2:
            return np.full(len(repeats), np.nan)
        return repeats.std(axis=1, ddof=1) / repeats.shape[1] ** 0.5

    def needed(self, name: str, score: float) -> float:
        """The ``x`` at which a strategy's mean first reaches ``score``; infinity if it never does.

        Interpolates on a logarithmic axis. If the first point reaches the score, that is returned.
        """
        means = self.mean(name)
        reached = np.flatnonzero(means >= score)
        if not len(reached):
            return np.inf
        around = slice(max(reached[0] - 1, 0), reached[0] + 1)
        return float(np.exp(np.interp(score, means[around], np.log(self.x[around]))))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a line for each score."""
        pandas = require("pandas", extra="plot")
        frames = []
        for name, scores in self.scores.items():
            point, repeat, split = np.indices(scores.shape).reshape(3, -1)
            columns = {"strategy": name, self.x_label: self.x[point], "repeat": repeat}
            columns |= {"split": split, "n_train": self.n_train[name].ravel()}
            frames.append(pandas.DataFrame({**columns, "score": scores.ravel()}))
        return pandas.concat(frames, ignore_index=True)

    def __repr__(self) -> str:
        columns = [[self.x_label, *map(str, self.x)]]
        for name in self.scores:
            cells = zip(self.mean(name), self.standard_error(name), strict=True)
            columns.append([str(name), *(_cell(mean, error) for mean, error in cells)])
        padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join("  ".join(line) for line in zip(*padded, strict=True))


def _cell(mean: float, error: float) -> str:
    return f"{mean:.3f}" if np.isnan(error) else f"{mean:.3f} ± {error:.3f}"
