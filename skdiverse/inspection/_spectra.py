"""A plot of how the variance of each set is spread over its principal components."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.threads import threads
from skdiverse.inspection._comparison import named_views
from skdiverse.inspection._style import INK, add_legend, as_text, axes_for, set_color
from skdiverse.metrics._spectrum import variances


class SpectrumDisplay:
    """Eigenvalue spectra. The flatter a set's line, the higher its effective dimensionality.

    Parameters
    ----------
    spectra : dict of name to ndarray
        The positive eigenvalues of each set's covariance, largest first.
    pool_spectrum : ndarray, default=None
        The pool's, which is drawn dashed.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    lines_ : list of Line2D

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> pool = [[1, 0], [-1, 0], [0, 1], [0, -1]]
    >>> display = SpectrumDisplay.from_subsets({"line": [0, 1]}, pool, ax=Figure().subplots())
    >>> [line.get_label() for line in display.lines_]
    ['line (ED 1.0)', 'pool (ED 2.0)']
    """

    def __init__(self, spectra: Mapping[Any, np.ndarray], *, pool_spectrum: Any = None) -> None:
        self.spectra = spectra
        self.pool_spectrum = pool_spectrum

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw the spectra on ``ax``, or in a new figure. Other keywords go to ``Axes.plot``."""
        self.ax_ = ax = axes_for(ax)
        self.figure_, self.lines_ = ax.figure, []
        lines = [(*pair, {"color": set_color(i)}) for i, pair in enumerate(self.spectra.items())]
        if self.pool_spectrum is not None:
            lines.append(("pool", self.pool_spectrum, {"color": INK, "linestyle": "--"}))
        for name, values, style in lines:
            shares = np.asarray(values) / np.sum(values)
            label = f"{as_text(name)} (ED {1 / (shares @ shares) if len(shares) else 0:.1f})"
            ranks = np.arange(1, len(shares) + 1)
            self.lines_ += ax.plot(ranks, shares, **{"label": label, **style, **line_kw})
        ax.set(xlabel="Principal component", ylabel="Share of variance")
        if any(len(values) for _, values, _ in lines):
            ax.set(xscale="log", yscale="log")
            for axis in (ax.xaxis, ax.yaxis):
                least, most = axis.get_view_interval()
                if most > 20 * least:  # the powers of ten will do, and draw in half the time
                    axis.set_ticks([], minor=True)
        add_legend(ax, self.lines_)
        return self

    @classmethod
    def from_subsets(
        cls, subsets: Mapping[Any, Any], pool: Any, *, metric: str = "euclidean", ax: Any = None
    ) -> Self:
        """Plot the spectra of the pool and of ``subsets``, which is as in `compare_subsets`."""
        require("matplotlib", extra="plot")  # before the long part
        with threads():
            views, pool = named_views(subsets, pool, metric)
            spectra = {name: variances(view, f"Set {name!r}") for name, view in views.items()}
            pool_spectrum = variances(pool, "The pool")
        return cls(spectra, pool_spectrum=pool_spectrum).plot(ax)
