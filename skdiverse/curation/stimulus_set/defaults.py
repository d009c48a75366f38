"""The published numbers of LAION-fMRI, and their proportions for a study of any size."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "laion-fmri": {
        "participants": 5,
        "n_shared": 1121,
        "n_unique": 4246,
        "shared_repetitions": 12,
        "min_distance": 0.1,  # suits unit-length CLIP ViT-L/14, so it is no default
        "anchors": {
            "things_plus": {"n": 240, "repetitions": 12},
            "nsd": {"n": 240, "repetitions": 4},
        },
        "extra_shared": {"ood": {"n": 371, "repetitions": 4}},
        "extra_unique": {"things": {"n": 144}, "things_plus": {"n": 322}},
    }
}

_FIXED: dict[str, Any] = {
    "seed": 0,
    "shared_repetitions": 1,
    "unique_repetitions": 1,
    "avoid": [],
    "metric": "euclidean",
    "n_components": 323,
    "min_distance": 0.0,
    "trim": 0.0,
    "duplicate_distance": 0.01,
    "algorithm": "exact",
    "n_trees": 50,
    "criteria": ["Clear and in focus", "No filters", "A real photograph"],
    "free_hosts": [],
    "flagged_labels": ["nsfw", "porn", "unsafe"],
    "export_images": True,
    "image_size": 1000,
}
_LEAST_SAMPLE = 100_000


def scaled_defaults(given: dict[str, Any]) -> dict[str, Any]:
    """Complete the settings. At the published counts, each ratio gives the published number."""
    settings = _FIXED | given
    n_unique = settings["n_unique"]
    settings.setdefault("avoid_distance", settings["duplicate_distance"])
    settings.setdefault("n_prototypes", settings["n_shared"] + _scale(n_unique, 4378, 4246))
    sample_size = _scale(settings["n_prototypes"], 10_000_000, 5499)
    settings.setdefault("sample_size", max(sample_size, _LEAST_SAMPLE))
    n_pools = n_unique or settings["n_shared"]
    settings.setdefault("top_up", [_scale(n_pools, size, 4246) for size in (1200, 500)])
    n_candidates = 5 * settings["participants"]
    settings.setdefault("n_candidates", min(n_candidates, given.get("n_neighbors", n_candidates)))
    settings.setdefault("n_neighbors", 8 * settings["n_candidates"])
    # A pool of ten could never have more than ten flagged captions.
    settings.setdefault("max_flagged", min(10, settings["n_candidates"] * 10 // 25))
    return settings


def _scale(count: int, numerator: int, denominator: int) -> int:
    return -(-count * numerator // denominator)
