"""Plots of test score against the size, or the diversity, of the training set."""

from typing import Any, ClassVar, Self

import numpy as np

from skdiverse._engine.extras import require
from skdiverse.inspection._style import add_legend, as_text, axes_for, set_color
from skdiverse.model_selection import ScoreCurve, diversity_curve, selection_curve


class _CurveDisplay:
    _x_label: ClassVar[str]
    _x_scale: ClassVar[str]

    def __init__(self, curve: ScoreCurve, *, score_name: str = "Test score") -> None:
        self.curve = curve
        self.score_name = score_name

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw each strategy's mean score, in a band of one standard error.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            A new figure by default.
        **line_kw
            Passed to `matplotlib.axes.Axes.plot`.

        Returns
        -------
        self
        """
        ax = axes_for(ax)
        from matplotlib import cbook, lines

        line_kw = cbook.normalize_kwargs(line_kw, lines.Line2D)  # so that "c" overrides "color"
        self.ax_, self.figure_ = ax, ax.figure
        self.lines_: list[Any] = []
        self.bands_: list[Any] = []
        if len(self.curve.x) == 1:
            self._draw_side_by_side(line_kw)
        else:
            self._draw_lines(line_kw)
        ax.set_ylabel(self.score_name)
        return self

    def _draw_lines(self, line_kw: dict[str, Any]) -> None:
        ax, x = self.ax_, self.curve.x
        for name in self.curve.scores:
            mean, error = self.curve.mean(name), self.curve.standard_error(name)
            self.lines_ += ax.plot(x, mean, **self._style(name, line_kw))
            band = {"color": self.lines_[-1].get_color(), "alpha": 0.2, "linewidth": 0}
            self.bands_.append(ax.fill_between(x, mean - error, mean + error, **band))
        ax.set(xscale=self._x_scale, xlabel=self._x_label)
        ticks = self._spaced(x)
        ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        ax.set_xticks([], minor=True)
        # Matplotlib calls the user's unlabelled lines "_child0" and so on.
        named = [line for line in ax.lines if not line.get_label().startswith("_child")]
        if len(named) > 1:
            add_legend(ax, named)

    def _draw_side_by_side(self, line_kw: dict[str, Any]) -> None:
        """One point each makes no curve, so the strategies go along the axis."""
        ax, curve = self.ax_, self.curve
        for place, name in enumerate(curve.scores):
            mean, error = curve.mean(name), curve.standard_error(name)
            self.lines_ += ax.plot([place], mean, **self._style(name, {"markersize": 8, **line_kw}))
            color = self.lines_[-1].get_color()
            self.bands_.append(ax.vlines([place], mean - error, mean + error, color=color))
        ax.set_xticks(range(len(curve.scores)), [as_text(name) for name in curve.scores])
        ax.set(xlim=(-0.5, len(curve.scores) - 0.5), xlabel=f"{self._x_label}: {curve.x[0]:,}")

    def _style(self, name: str, line_kw: dict[str, Any]) -> dict[str, Any]:
        ours = {"marker": "o", "markersize": 4, "color": set_color(len(self.ax_.lines))}
        return {**ours, "label": as_text(name), **line_kw}

    def _spaced(self, x: np.ndarray) -> list[int]:
        """The points whose labels would not overlap."""
        places = np.log(x) if self._x_scale == "log" else x
        kept = [0]
        for i in range(1, len(x)):
            if places[i] - places[kept[-1]] > 0.15 * np.ptp(places):
                kept.append(i)
        return x[kept].tolist()


class SelectionCurveDisplay(_CurveDisplay):
    """Test score against the number of stimuli trained on, with a line for each strategy.

    With a single size, the strategies stand side by side, as in Roth and Hebart's Figure 2E.

    Parameters
    ----------
    curve : ScoreCurve
        From `skdiverse.model_selection.selection_curve`.
    score_name : str, default="Test score"
        The label of the vertical axis.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_, bands_ : list of artists
        Each strategy's mean, and its standard error.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.linear_model import Ridge
    >>> from skdiverse import KCenterSelector, RandomSelector
    >>> from skdiverse.datasets import make_gmm_pool, make_responses
    >>> X, _ = make_gmm_pool(500, n_features=8)
    >>> display = SelectionCurveDisplay.from_estimator(
    ...     [RandomSelector(), KCenterSelector()], Ridge(), X, make_responses(X), [20, 80],
    ...     ax=Figure().subplots(),
    ... )
    >>> [line.get_label() for line in display.lines_]
    ['RandomSelector', 'KCenterSelector']
    """

    _x_label, _x_scale = "Stimuli trained on", "log"

    @classmethod
    def from_estimator(
        cls,
        selectors: Any,
        estimator: Any,
        X: Any,
        y: Any,
        sizes: Any = None,
        *,
        ax: Any = None,
        score_name: str = "Test score",
        **options: Any,
    ) -> Self:
        """Run `skdiverse.model_selection.selection_curve`, which takes ``options``, and plot it."""
        require("matplotlib", extra="plot")  # before the long part
        curve = selection_curve(selectors, estimator, X, y, sizes, **options)
        return cls(curve, score_name=score_name).plot(ax)


class DiversityCurveDisplay(_CurveDisplay):
    """Test score against the number of groups trained on, as in Roth and Hebart's Figure 2D.

    Parameters
    ----------
    curve : ScoreCurve
        From `skdiverse.model_selection.diversity_curve`.
    score_name : str, default="Test score"
        The label of the vertical axis. See `SelectionCurveDisplay` for the attributes.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.linear_model import Ridge
    >>> from skdiverse.datasets import make_gmm_pool, make_responses
    >>> X, _ = make_gmm_pool(500, n_features=8, random_state=0)
    >>> display = DiversityCurveDisplay.from_estimator(
    ...     Ridge(), X, make_responses(X), cv=3, random_state=0, ax=Figure().subplots()
    ... )
    >>> display.lines_[0].get_xdata()
    array([1, 2])
    """

    _x_label, _x_scale = "Groups trained on", "linear"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        selector: Any = None,
        *,
        ax: Any = None,
        score_name: str = "Test score",
        **options: Any,
    ) -> Self:
        """Run `skdiverse.model_selection.diversity_curve`, which takes ``options``, and plot it."""
        require("matplotlib", extra="plot")  # before the long part
        curve = diversity_curve(estimator, X, y, selector, **options)
        return cls(curve, score_name=score_name).plot(ax)
