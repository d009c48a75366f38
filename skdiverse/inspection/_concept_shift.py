"""Plots of how subsets shift a pool's mix of concepts."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from skdiverse._engine.parameters import check_choice
from skdiverse.inspection._style import FAINT, INK, MUTED, add_legend, as_text, axes_for, set_color
from skdiverse.metrics import ConceptShift, concept_divergence


class ConceptShiftDisplay:
    """Each set's mix of concepts beside the pool's and natural language's.

    These are Roth and Hebart's Figures 4A (``kind="distribution"``) and 4B (``"divergence"``).

    Parameters
    ----------
    counts : dict of name to ndarray of shape (n_concepts,)
        How often each concept occurs in each set.
    pool_counts, language_counts : ndarray of shape (n_concepts,)
        The same for the pool and for natural language.
    concept_names : list of str

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
    artists_ : list of artists
        One for each entry of the legend.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> display = ConceptShiftDisplay({"mine": [5, 5]}, [9, 1], [1, 1], ["dog", "bus"])
    >>> [bars.datavalues.round(2) for bars in display.plot(Figure().subplots()).artists_]
    [array([0.51]), array([0.])]
    """

    def __init__(
        self, counts: Mapping[Any, Any], pool_counts: Any, language_counts: Any, concept_names: Any
    ) -> None:
        self.counts = counts
        self.pool_counts = pool_counts
        self.language_counts = language_counts
        self.concept_names = concept_names

    def plot(self, ax: Any = None, *, kind: str = "divergence", n_concepts: int = 20) -> Self:
        """Draw the plot.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            A new figure by default.
        kind : {"divergence", "distribution"}, default="divergence"
            Each set's KL divergence from the pool and from language, or the concepts' shares.
        n_concepts : int, default=20
            How many of the pool's most common concepts a distribution shows.

        Returns
        -------
        self
        """
        check_choice(kind, "kind", ("divergence", "distribution"))
        self.ax_ = axes_for(ax)
        self.figure_ = self.ax_.figure
        self.artists_ = self._divergences() if kind == "divergence" else self._shares(n_concepts)
        if not self.ax_.yaxis_inverted():
            self.ax_.invert_yaxis()
        add_legend(self.ax_, self.artists_, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
        return self

    def _divergences(self) -> list[Any]:
        places, bars = np.arange(len(self.counts)), []
        for offset, label, color, baseline in (
            (-0.2, "from the pool", set_color(0), self.pool_counts),
            (0.2, "from natural language", MUTED, self.language_counts),
        ):
            values = [concept_divergence(counts, baseline) for counts in self.counts.values()]
            bars.append(self.ax_.barh(places + offset, values, 0.38, color=color, label=label))
            self.ax_.bar_label(bars[-1], fmt="%.2f", padding=3, fontsize="small")
        self.ax_.set_yticks(places, [as_text(name) for name in self.counts])
        self.ax_.set_xlabel("KL divergence (nats)")
        return bars

    def _shares(self, n_concepts: int) -> list[Any]:
        shown = np.argsort(-np.asarray(self.pool_counts), kind="stable")[:n_concepts]
        places = np.arange(len(shown))

        def percent(counts: Any) -> np.ndarray:
            return 100 * np.asarray(counts)[shown] / max(np.sum(counts), 1e-300)

        artists = [self.ax_.barh(places, percent(self.pool_counts), color=FAINT, label="pool")]
        marks = [("natural language", self.language_counts, "|", INK)]
        marks += [(*pair, "o", set_color(i)) for i, pair in enumerate(self.counts.items())]
        for name, counts, marker, color in marks:
            style = {"color": color, "label": as_text(name), "markeredgewidth": 2}
            size = 9 if marker == "|" else 3
            artists += self.ax_.plot(percent(counts), places, marker, markersize=size, **style)
        self.ax_.set_yticks(places, [as_text(self.concept_names[i]) for i in shown])
        self.ax_.set_xlabel("Share of all concept mentions (%)")
        return artists

    @classmethod
    def from_estimator(
        cls, concepts: ConceptShift, subsets: Mapping[Any, Any], *, ax: Any = None, **plot_kw: Any
    ) -> Self:
        """Plot from a fitted `~skdiverse.metrics.ConceptShift`.

        ``subsets`` maps each name to positions, a mask, a fitted selector or lists of keywords.
        Other keywords go to `plot`.
        """
        counts = {name: concepts.counts(subset) for name, subset in subsets.items()}
        names = [", ".join(keywords[:2]) for keywords in concepts.concepts_]
        display = cls(counts, concepts.pool_counts_, concepts.language_counts_, names)
        return display.plot(ax, **plot_kw)
