"""The colours and habits that the plots and the report share."""

from collections.abc import Sequence
from typing import Any

from skdiverse._engine.extras import require

#: No red among them: that is for what is missed.
_SET_COLORS = "#2a6fb0", "#e09f1f", "#1f9a78", "#8d5bb8", "#46b3d6", "#8a6a3f", "#7f9c2c", "#d983b5"
MISSED, INK, MUTED, FAINT = "#d6453d", "#1d2733", "#a3adba", "#d9dee5"


def set_color(number: int) -> str:
    return _SET_COLORS[number % len(_SET_COLORS)]


def axes_for(ax: Any) -> Any:
    """The user's axes, or those of a new figure."""
    if ax is None:
        ax = require("matplotlib.pyplot", extra="plot").subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_text(name: Any) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return str(name).replace("$", r"\$")


def add_legend(ax: Any, artists: Sequence[Any], **options: Any) -> None:
    """Name every artist; left to itself, Matplotlib hides names that start with an underscore."""
    legend = ax.legend(artists, [" "] * len(artists), frameon=False, **options)
    for text, artist in zip(legend.get_texts(), artists, strict=True):
        text.set_text(artist.get_label())
