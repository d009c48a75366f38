"""What a run tells the user: the work ahead, and where it stopped."""

from pathlib import Path

import numpy as np

from skdiverse.curation.review.command import review_command
from skdiverse.curation.stimulus_set.assignment import Supply
from skdiverse.curation.stimulus_set.inputs import Inputs
from skdiverse.curation.stimulus_set.offers import Offers
from skdiverse.curation.stimulus_set.project import EXPORTS, PAIR_SHEETS
from skdiverse.curation.stimulus_set.study import Study, unused_preset_sets

_SECONDS_PER_IMAGE = 1


def workload(inputs: Inputs) -> str:
    study, counts = inputs.study, inputs.totals()
    n_pools = min(study.n_prototypes, len(inputs.pool))
    n_images = min(n_pools * study.n_candidates, len(inputs.pool))
    minutes = n_images * _SECONDS_PER_IMAGE / 60
    time = f"{minutes / 60:.0f} hours" if minutes >= 120 else f"{max(minutes, 2):.0f} minutes"
    lines = [
        f"Each of {counted(study.participants, 'participant')} sees {counts['shared']:,} shared "
        f"and {counts['unique']:,} unique images: {counts['distinct']:,} distinct images in all.",
        f"To review: up to {n_images:,} images in {counted(n_pools, 'pool')}, or about {time} at a "
        "second an image.",
    ]
    if unused := unused_preset_sets(study):
        lines.append(f"Left out of the preset, as the study names no pool: {', '.join(unused)}.")
    return "\n".join(lines)


def waiting(folder: Path, inputs: Inputs, offers: Offers, is_open: np.ndarray) -> list[str]:
    images = counted(int(is_open.sum()), "image")
    pools = counted(int(np.count_nonzero(offers.per_pool(is_open))), "pool")
    lines = [f"Waiting for review: {images} in {pools}."]
    if inputs.has_images:
        lines.append(f"First see if {folder / PAIR_SHEETS[1]} shows copies that got through.")
        lines.append(f"Review with `{review_command(folder)}`, then run this again.")
    else:
        lines.append(
            "The pool's metadata has no column 'path', so the review page has nothing to "
            "show. Add one, decide from Python, or go without review (--skip-review)."
        )
    if (folder / "manifest.csv").exists():
        lines.append(f"Until then, {folder / 'manifest.csv'} is the set of an earlier run.")
    return lines


def done(folder: Path, inputs: Inputs, n_undecided: int) -> list[str]:
    size = counted(inputs.totals()["distinct"], "image")
    lines = [f"Done: {size}, in {folder / 'manifest.csv'}."]
    if n_undecided:
        lines.append(f"Review was skipped for {counted(n_undecided, 'candidate')}.")
    if inputs.study.export_images and not inputs.has_images:
        lines.append("No pixels were exported: the pool's metadata has no column 'path'.")
    others = [name for name in EXPORTS[1:] if (folder / name).exists()]
    return [*lines, f"Beside it: {', '.join(others)}."]


def shortfall(study: Study, supply: Supply, *, can_grow: bool, any_rejected: bool) -> str:
    """How many images are missing, and what would supply them."""
    n_full = len(supply.full)
    cause = f"{n_full:,} of {study.n_unique:,} pools have an accepted image for everyone"
    if supply.n_shared_missing:
        cause += f", and {supply.n_shared_missing:,} shared slots are empty"
    if can_grow:
        more = [*study.top_up, 2 * max(study.n_unique - n_full, supply.n_shared_missing)]
        remedies = [f"add an ED round with top_up = {more}"]
    else:
        cause += (
            ". Every image that was not offered is excluded, near one to avoid, or within "
            "duplicate_distance or min_distance of one in use"
        )
        remedies = ["add images to the pool and rebuild, which keeps the decisions"]
    if any_rejected:
        remedies.append("accept more images in review")
    if not supply.n_shared_missing and n_full + study.n_shared:
        remedies.append(
            f"settle for fewer with n_unique = {n_full}, n_prototypes = {study.n_prototypes} "
            f"and top_up = {study.top_up}"
        )
    return (
        f"{supply.n_missing(study.n_unique):,} images are missing after every top-up: {cause}. "
        f"To go on, {'; or '.join(remedies)}."
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
