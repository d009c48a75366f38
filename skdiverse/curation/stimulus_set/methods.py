"""The methods paragraph of a finished set."""

from collections.abc import Iterator
from typing import Any

from skdiverse import __version__
from skdiverse.curation.stimulus_set.messages import counted
from skdiverse.curation.stimulus_set.study import Study


def methods_paragraph(study: Study, facts: dict[str, Any]) -> str:
    """One paragraph for a paper, from the counts in the export's record."""
    parts = (_prototypes, _candidates, _review, _final_set)
    return " ".join(sentence for part in parts for sentence in part(study, facts))


def _prototypes(study: Study, facts: dict[str, Any]) -> Iterator[str]:
    n_rows, width = facts["pool_shape"]
    model = f" ({facts['model']})" if facts["model"] else ""
    yield (
        f"Stimuli were selected with skdiverse {__version__} (seed {study.seed}), following the "
        f"procedure of LAION-fMRI, from a pool of {n_rows:,} images with {width:,}-dimensional "
        f"embeddings{model}."
    )
    if study.metric == "cosine":
        yield "Embeddings were scaled to unit length."
    if facts["excluded"]:
        yield f"We excluded {counted(facts['excluded'], 'image')} beforehand."
    if study.sample_size < n_rows - facts["excluded"]:
        yield f"We drew a random sample of {study.sample_size:,} images."
    if study.n_components < min(width, study.sample_size, n_rows - facts["excluded"]):
        yield f"Embeddings were reduced to {study.n_components} dimensions by PCA."
    n_prototypes, n_seeds = facts["prototypes"][0], facts["seeds"]
    yield (
        f"Of {n_prototypes:,} prototypes, {n_seeds:,} were the images nearest to k-means "
        f"centroids, and {n_prototypes - n_seeds:,} were added greedily to maximise effective "
        "dimensionality (ED)."
    )
    if study.candidates_per_cluster:
        yield f"Each step compared {study.candidates_per_cluster} random images per cluster."
    if study.min_distance:
        yield f"Prototypes kept a distance of at least {study.min_distance:g}."
    if study.trim:
        yield f"The most isolated {study.trim * 100:g}% of images were no greedy picks."


def _candidates(study: Study, facts: dict[str, Any]) -> Iterator[str]:
    search = "exact search" if study.algorithm == "exact" else f"Annoy, {study.n_trees} trees"
    n_neighbors = min(study.n_neighbors, facts["pool_shape"][0] - facts["excluded"])
    yield (
        f"We retrieved each prototype's {n_neighbors:,} nearest neighbours in the original space "
        f"({search}), removed near-duplicates (within a distance of {study.duplicate_distance:g}) "
        f"and kept up to {study.n_candidates} as its candidate pool."
    )
    if study.avoid:
        others = counted(len(study.avoid), "other image set")
        yield f"Images within a distance of {study.avoid_distance:g} of {others} were left out."
    if study.n_shared:
        yield f"Prototypes were clustered into {counted(study.n_shared, 'slot')} for shared images."
    if anchors := facts["outside"]["anchors"]:
        yield f"Anchors ({_listing(anchors)}) each replaced a prototype in the nearest free slot."


def _review(study: Study, facts: dict[str, Any]) -> Iterator[str]:
    review = facts["review"]
    if review["decided"]:
        yield (
            f"{counted(len(review['reviewers']), 'reviewer')} checked {review['decided']:,} "
            f"candidates ({_criteria(study, review)}) and accepted {review['accepted']:,}."
        )
    if n_skipped := review["offered"] - review["decided"]:
        yield f"Review was skipped for {counted(n_skipped, 'candidate')}."
    if facts["from_reserve"]:
        yield f"Underfilled pools drew {facts['from_reserve']:,} of these from their reserve."
    if further := " and then ".join(f"{count:,}" for count in facts["prototypes"][1:]):
        yield f"Further ED selection on fresh samples added {further} pools."
    if facts["borrowed"]:
        yield f"{counted(facts['borrowed'], 'image')} came from another pool's spare candidates."
    if facts["surplus_pools"]:
        yield f"We dropped the {counted(facts['surplus_pools'], 'surplus pool')} of least ED gain."


def _criteria(study: Study, review: dict[str, Any]) -> str:
    used = review.get("criteria", [{"criteria": study.criteria}])
    if len(used) == 1:
        return f"criteria: {'; '.join(used[0]['criteria'])}"
    parts = (f"{one['decided']:,} by the criteria “{'; '.join(one['criteria'])}”" for one in used)
    return ", and ".join(parts)


def _final_set(study: Study, facts: dict[str, Any]) -> Iterator[str]:
    outside, counts, size = facts["outside"], facts["totals"], study.image_size
    if study.n_unique:
        yield (
            f"Each of {counted(study.n_unique, 'pool')} gave one image to every participant, with "
            "distance to the prototype counterbalanced across participants."
        )
        if study.free_hosts:
            yield "Images from copyright-free hosts were preferred."
    if counts["shared"]:
        n_ours = study.n_shared - sum(one["n"] for one in outside["anchors"])
        ours = {"name": "the pool", "n": n_ours, "repetitions": study.shared_repetitions}
        sets = [ours, *outside["anchors"], *outside["extra_shared"]]
        yield f"The shared set comprised {_listing(sets, with_repetitions=True)}."
    if counts["unique"]:
        ours = {"name": "the pool", "n": study.n_unique, "repetitions": study.unique_repetitions}
        sets = [ours, *outside["extra_unique"]]
        yield f"Each unique set comprised {_listing(sets, with_repetitions=True)}."
    yield (
        f"This gave {counts['per_participant']:,} images for each of "
        f"{counted(study.participants, 'participant')} ({counts['shared']:,} shared and "
        f"{counts['unique']:,} unique), and {counts['distinct']:,} distinct images in all."
    )
    if facts["has_images"]:
        yield f"Images were cropped to squares and resized to {size:,} x {size:,} pixels."


def _listing(sets: list[dict[str, Any]], with_repetitions: bool = False) -> str:
    items = [
        f"{counted(one['n'], 'image')} from {one['name']}"
        + f" ({counted(one['repetitions'], 'presentation')} each)" * with_repetitions
        for one in sets
        if one["n"]
    ]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
