"""The geometry of the report's figures, which its template draws as SVG."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from skdiverse._engine.linear.spectrum import fits_in_memory
from skdiverse.inspection._comparison import Comparison
from skdiverse.inspection._map import categories, layout
from skdiverse.inspection._measures import Reading
from skdiverse.inspection._style import INK, set_color
from skdiverse.metrics._spectrum import variances

_CANVAS = np.array([1000, 700])
_LEAST_SHARE = 1e-6  # of the variance; a few vanishing components would flatten the plot


def strips(readings: Sequence[Reading]) -> np.ndarray:
    """Value, low and high of each reading, from 0 to 100 along one shared axis."""
    values = np.array([reading[:3] for reading in readings])
    known = values[~np.isnan(values)]
    if not len(known) or np.ptp(known) <= 1e-6 * known.max():
        return values * 0 + 50
    return 5 + 90 * (values - known.min()) / np.ptp(known)


def cluster_map(comparison: Comparison) -> dict[str, Any]:
    """A dot for each cluster, and the legend."""
    sizes = comparison.clusters.cluster_sizes_
    points = layout(comparison.clusters.cluster_centers_, comparison.rng) - 0.5
    points = (0.5 + 0.86 * points / np.maximum(np.ptp(points, axis=0), 0.5)) * _CANVAS
    radii = np.clip(min(225 / np.sqrt(len(sizes)), 18) * np.sqrt(sizes / sizes.mean()), 1.5, 30)
    points = _spread_out(points, radii)
    legend = categories(comparison.reached)
    dots = [
        {
            "cluster": cluster,
            "x": points[cluster, 0],
            "y": points[cluster, 1],
            "radius": radii[cluster],
            "color": category.color,
            "size": int(sizes[cluster]),
            "sets": [i for i, mask in enumerate(comparison.reached.values()) if mask[cluster]],
        }
        for category in legend
        for cluster in np.flatnonzero(category.clusters).tolist()
    ]
    return {"dots": dots, "legend": legend, "points": points}


def _spread_out(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Push overlapping dots apart, so that no cluster hides another."""
    points = points + np.random.default_rng(0).normal(0, 0.01, points.shape)  # parts twins
    for _ in range(80):
        one, other = KDTree(points).query_pairs(2 * radii.max() + 1, output_type="ndarray").T
        between = points[other] - points[one]
        distances = np.linalg.norm(between, axis=1) + 1e-9
        overlaps = np.maximum(radii[one] + radii[other] + 1 - distances, 0)
        pushes = between * (0.5 * overlaps / distances)[:, None]
        np.add.at(points, other, pushes)
        np.subtract.at(points, one, pushes)
        points = np.clip(points, radii[:, None], _CANVAS - radii[:, None])
    return points


def spectra(comparison: Comparison) -> dict[str, Any] | None:
    """Lines and ticks on logarithmic axes 1,000 wide and 320 high; None if there is no plot."""
    views = [*comparison.sets.values(), comparison.sample]
    if not all(map(fits_in_memory, views)):
        return None
    shares = [values / values.sum() for values in (variances(view, "A set") for view in views)]
    logs = [np.log10(values[values > _LEAST_SHARE]) for values in shares]
    longest = max(map(len, logs))
    if longest < 2:
        return None
    top, bottom = np.ceil(np.concatenate(logs).max()), np.floor(np.concatenate(logs).min() - 1e-3)

    def across(rank: Any) -> Any:
        return 1000 * np.log(rank) / np.log(longest)

    def down(log: Any) -> Any:
        return 320 * (top - log) / (top - bottom)

    colors = [*map(set_color, range(len(comparison.sets))), INK]
    ranks = [rank for power in range(6) for rank in (10**power, 3 * 10**power) if rank <= longest]
    return {
        "lines": [
            (color, list(zip(across(np.arange(1, len(log) + 1)), down(log), strict=True)))
            for color, log in zip(colors, logs, strict=True)
        ],
        "x_ticks": [(across(rank), f"{rank:,}") for rank in ranks],
        "y_ticks": [(down(log), f"{100 * 10**log:g}%") for log in np.arange(bottom, top + 1)],
    }
