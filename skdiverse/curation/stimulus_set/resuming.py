"""Whether the saved stages still belong to the study and its pools."""

from typing import Any

import numpy as np

from skdiverse._engine.pools.pool import Pool
from skdiverse.curation._storage import read_json
from skdiverse.curation.stimulus_set.descriptions import image_ids
from skdiverse.curation.stimulus_set.inputs import Inputs
from skdiverse.curation.stimulus_set.offers import Offers
from skdiverse.curation.stimulus_set.project import Project


def changes(project: Project, inputs: Inputs, identity: dict[str, Any]) -> list[str]:
    """What differs from the run that saved the stages, in words."""
    saved = read_json(project.inputs_file).get("inputs", {})
    found = [
        _describe(name, saved.get(name), identity.get(name))
        for name in identity | saved
        if saved.get(name) != identity.get(name)
    ]
    used = [int(project.load(name)["requested"]) for name in project.numbered("prototypes")[1:]]
    if inputs.study.top_up[: len(used)] != used:
        found.append(f"top_up began with {used}, and is now {inputs.study.top_up}")
    if found or not project.has("round-1") or holds(inputs.pool, Offers.load(project)):
        return found
    return ["the pool's column 'path' gives its rows other file names"]


def holds(pool: Pool, offers: Offers) -> bool:
    """Whether every image that was offered is still in its row of the pool."""
    is_long_enough = offers.row.max() < len(pool)
    return bool(is_long_enough and np.array_equal(image_ids(pool, offers.row), offers.image_id))


def _describe(name: str, old: Any, new: Any) -> str:
    if name.rpartition(".")[2] in ("pool", "avoid", "exclude", "rows"):
        return f"{name} has other images"
    origin = " (by default, it follows from n_shared and n_unique)" * (name == "n_prototypes")
    return f"{name} was {old}, and is now {new}{origin}"
