"""Small studies on disk, scripted reviewers, and what must hold of every finished set."""

from collections import Counter

import numpy as np
from scipy.spatial import cKDTree

from skdiverse.curation.stimulus_set import StimulusSet
from skdiverse.datasets import load_pool
from tests.curation.pools import write_images, write_pool

COUNTS = {"participants": 2, "n_shared": 3, "n_unique": 5}


def cloud(n, seed=0, width=6):
    return np.random.default_rng(seed).normal(size=(n, width)).astype(np.float32)


def bare_study(folder, X=None, **settings):
    """The settings of a study whose pool has no images."""
    np.save(folder / "pool.npy", cloud(1500) if X is None else X)
    return {"pool": folder / "pool.npy", **COUNTS, **settings}


def outside(folder, name, X, **settings):
    np.save(folder / f"{name}.npy", X)
    return {"pool": folder / f"{name}.npy", **settings}


def image_study(folder, n=120, metadata=None, **settings):
    """The settings of a study whose pool has image files of 48 x 40 pixels."""
    paths = [f"photos/{path.name}" for path in write_images(folder / "pool" / "photos", n)]
    write_pool(folder / "pool", cloud(n), {"path": paths, **(metadata or {})})
    return {"pool": folder / "pool", **COUNTS, "image_size": 20, **settings}


def review_all(stimuli, reject=lambda batch: ()):
    review = stimuli.review()
    with review.store.transaction():
        for batch in review.pending():
            review.decide(batch, reject=reject(batch), reviewer="script")


def finish(study, project, reject=lambda batch: (), **options):
    """Run and review in turns until the set is exported."""
    stimuli = StimulusSet(study, project, **options)
    while not stimuli.run().done:
        review_all(stimuli, reject)
    return stimuli


def check_set(stimuli, *, reviewed=True):
    """Check the counts, and that every image is accepted and no copy of another."""
    study, manifest = stimuli.study, stimuli.manifest
    anchors = {one.name for one in study.outside if one.kind == "anchors"}
    ours, is_shared = manifest["source"] == "pool", manifest["participant"] == "shared"
    assert (is_shared & (ours | manifest["source"].isin(anchors))).sum() == study.n_shared
    unique = manifest[ours & ~is_shared]
    for participant in range(1, study.participants + 1):
        own = unique[unique["participant"] == str(participant)]
        assert Counter(own["candidate_pool"]) == Counter(set(unique["candidate_pool"]))
        assert len(own) == study.n_unique

    paths = {"pool": study.pool} | {one.name: one.pool for one in study.outside}
    vectors = np.vstack(
        [
            np.asarray(load_pool(paths[source]).under(study.metric)[rows.to_numpy()])
            for source, rows in manifest.groupby("source")["row"]
        ]
    )
    assert not cKDTree(vectors).query_pairs(study.duplicate_distance)

    review = stimuli.review()
    verdicts = review.verdicts()
    usable = verdicts.accepted if reviewed else verdicts.accepted | ~verdicts.decided
    assert np.isin(manifest["row"][ours], review.offers.row[usable]).all()
