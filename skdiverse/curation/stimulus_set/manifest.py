"""The final set, as a table with a line for each image."""

from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse.curation.stimulus_set.assignment import Supply, assign_participants
from skdiverse.curation.stimulus_set.descriptions import Crop, read_crops
from skdiverse.curation.stimulus_set.offers import Offers
from skdiverse.curation.stimulus_set.stages import Stages
from skdiverse.curation.stimulus_set.study import MAIN_SOURCE
from skdiverse.curation.stimulus_set.surplus import drop_surplus

SHARED = "shared"
LEADING = ("source", "row", "participant", "repetitions")
CROP = ("stimulus_x", "stimulus_y", "stimulus_size")
_TRAILING = ("stimulus", "candidate_pool", *CROP)


def unique_lines(stages: Stages, offers: Offers, supply: Supply) -> tuple[np.ndarray, np.ndarray]:
    """The pools that are kept, and the line that each participant gets from each."""
    inputs, study, pools = stages.inputs, stages.study, supply.full
    prototypes = inputs.vectors(MAIN_SOURCE, offers.row[offers.prototype[pools]])
    shared = inputs.vectors(MAIN_SOURCE, offers.row[supply.shared])
    reference = np.vstack([shared, stages.outside_vectors("anchors")])
    kept = drop_surplus(prototypes, study.n_unique, reference=reference)
    lines = np.empty((len(kept), study.participants), np.intp)
    for i, pool in enumerate(pools[kept].tolist()):
        lines[i] = supply.images[pool][: study.participants]
    vectors = inputs.vectors(MAIN_SOURCE, offers.row[lines.ravel()])
    offsets = vectors.reshape(*lines.shape, vectors.shape[1]) - prototypes[kept, None]
    nearest_first = np.argsort(np.vecdot(offsets, offsets), axis=1, kind="stable")
    lines = np.take_along_axis(lines, nearest_first, axis=1)
    return pools[kept], assign_participants(lines, random_state=stages.rng("assignment"))


def build_manifest(stages: Stages, offers: Offers, supply: Supply, crops: dict[int, Crop]) -> Any:
    """The shared images, then each participant's. ``crops`` are the reviewers', by line."""
    pandas, study = require("pandas", extra="review"), stages.study

    def part(source: str, rows: np.ndarray, participant: int, repetitions: int, **more: Any) -> Any:
        leading = zip(LEADING, (source, rows, participant, repetitions), strict=True)
        return pandas.DataFrame({**dict(leading), "line": -1, "candidate_pool": None, **more})

    def from_pool(lines: np.ndarray, pools: np.ndarray, participant: int, repetitions: int) -> Any:
        rows = offers.row[lines]
        return part(
            MAIN_SOURCE, rows, participant, repetitions, line=lines, candidate_pool=pools + 1
        )

    parts = [from_pool(supply.shared, offers.pool[supply.shared], 0, study.shared_repetitions)]
    pools, lines = unique_lines(stages, offers, supply)
    parts += [from_pool(own, pools, i, study.unique_repetitions) for i, own in enumerate(lines, 1)]
    for number, one in enumerate(study.outside, 1):
        rows = stages.outside[one.key]
        if one.kind == "extra_unique":
            sets = (
                stages.rng("assignment", number).permutation(rows).reshape(study.participants, -1)
            )
            parts += [
                part(one.name, own, i, one.repetitions) for i, own in enumerate(np.sort(sets), 1)
            ]
        else:
            parts.append(part(one.name, rows, 0, one.repetitions))
    table = pandas.concat([part for part in parts if len(part)])
    table = table.sort_values("participant", kind="stable", ignore_index=True)
    table["participant"] = table["participant"].astype(str).replace("0", SHARED)
    table["stimulus"] = table["source"] + "_" + table["row"].astype(str)
    table["candidate_pool"] = table["candidate_pool"].astype("Int64")

    boxes: list[tuple[int | None, ...]] = [(None,) * 3] * len(table)
    described = []
    for source, own in table.groupby("source", sort=False):
        pool, rows = stages.inputs.sources[source], own["row"].to_numpy()
        for place, line, given in zip(own.index, own["line"], read_crops(pool, rows), strict=True):
            boxes[place] = crops.get(line) or given or boxes[place]
        if pool.metadata_names:
            described.append(pool[rows].metadata.set_axis(own.index))
    table[list(CROP)] = pandas.DataFrame(boxes, dtype="Int64")
    metadata = _joined(described).reindex(table.index)
    return pandas.concat([table[list(LEADING)], metadata, table[list(_TRAILING)]], axis=1)


def _joined(tables: list[Any]) -> Any:
    """The metadata of several sources, in columns of one type each, under names that are free."""
    pandas = require("pandas", extra="review")
    if not tables:
        return pandas.DataFrame()
    # Nullable types, or the gaps that other sources leave would turn large ids into floats.
    tables = [
        table.assign(**table.select_dtypes(["integer", "bool"]).convert_dtypes())
        for table in tables
    ]
    for name in {name for table in tables for name in table}:
        holders = [table for table in tables if name in table]
        if len({table[name].dtype for table in holders}) > 1:
            for table in holders:
                table[name] = table[name].astype("string")
    joined, ours = pandas.concat(tables), (*LEADING, *_TRAILING)
    for name in [name for name in joined if name in ours]:
        free = name
        while free in ours or free in joined:
            free = f"metadata_{free}"
        joined = joined.rename(columns={name: free})
    return joined
