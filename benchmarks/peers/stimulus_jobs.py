"""Each public stage of a stimulus set, with its input and its plain version."""

from functools import partial
from itertools import count

import numpy as np

from benchmarks.peers import plain_curation as plain
from benchmarks.peers.image_jobs import (
    PLAIN,
    embeddings,
    first_page,
    our_first_page,
    write_photos,
    write_pool,
)
from benchmarks.peers.jobs import fresh, job, python
from skdiverse.curation import StimulusSet, stimulus_set

JOBS = []
timing = partial(job, JOBS)


@timing("`select_prototypes`, one for 100 rows", "rows", 3000, 100_000)
def _(n, folder):
    X, counts = embeddings(n), {"n_seeds": n // 500, "random_state": 0}
    return (
        lambda: stimulus_set.select_prototypes(X, n // 100, **counts),
        lambda: plain.prototypes(X, n // 100, n // 500),
    )


@timing("`candidate_pools`, one for 100 rows", "rows", 3000, 100_000)
def _(n, folder):
    X, rows = embeddings(n), np.arange(n // 100)
    return lambda: stimulus_set.candidate_pools(X, rows), lambda: plain.candidate_pools(X, rows)


@timing("`shared_slots`", "prototypes", 100, 5000)
def _(n, folder):
    X, anchors = np.split(embeddings(n + n // 10), [n])
    return (
        lambda: stimulus_set.shared_slots(X, n // 5, anchors, random_state=0),
        lambda: plain.shared_slots(X, n // 5, anchors),
    )


@timing("`drop_surplus`, 3% of them", "prototypes", 100, 4000)
def _(n, folder):
    X, n_keep = embeddings(n), n * 97 // 100
    return lambda: stimulus_set.drop_surplus(X, n_keep), lambda: plain.drop_surplus(X, n_keep)


@timing("`assign_participants`", "pools", 100, 100_000)
def _(n, folder):
    images = np.arange(5 * n).reshape(n, 5)
    ours = partial(stimulus_set.assign_participants, images, random_state=0)
    return ours, lambda: plain.assign_participants(images)


@timing("`export_images`", "photos", 4, 40)
def _(n, folder):
    files = write_photos(folder / "photos", (1600, 1200), n)
    return (
        lambda: stimulus_set.export_images(files, fresh(folder)),
        lambda: plain.export_images(files, fresh(folder)),
    )


def study(pool, n_pools):
    return {"pool": pool, "participants": 3, "n_shared": n_pools // 5, "n_unique": n_pools * 4 // 5}


def project_to_review(folder, n_pools):
    pool = write_pool(folder, embeddings(40 * n_pools, 16), path="image.jpg")
    StimulusSet(study(pool, n_pools), folder / "project").run()
    return folder / "project"


@timing("`Review.decide`, each pool in turn", "pools", 100, 1000)
def _(n, folder):
    review, turns = stimulus_set.Review(project_to_review(folder, n)), count()
    batches = review.pending()

    def ours():
        n_rejected = next(turns)  # the same decision again would not be saved
        for batch in batches:
            review.decide(batch, reject=batch.rows[:n_rejected], reviewer="script")

    return ours, lambda: plain.save_decisions(fresh(folder), [batch.rows for batch in batches])


@timing("`StimulusSet.run`, to the first review", "rows", 5000, 50_000)
def _(n, folder):
    np.save(pool := folder / "pool.npy", embeddings(n))
    settings = study(pool, n // 100)
    counts = settings["n_shared"], settings["n_unique"]
    return (
        lambda: StimulusSet(settings, fresh(folder)).run(),
        lambda: plain.curate_command(pool, *counts, fresh(folder)),
    )


@timing("`skdiverse curate`, to the first review", "rows", 10_000, 100_000)
def _(n, folder):
    np.save(pool := folder / "pool.npy", embeddings(n))
    settings = study("pool.npy", n // 100)
    counts = settings["n_shared"], settings["n_unique"]
    text = "".join(f"{name} = {value!r}\n" for name, value in settings.items())
    (folder / "study.toml").write_text(text, "utf-8")
    return (
        lambda: python("-m", "skdiverse", "curate", folder / "study.toml", "-o", fresh(folder)),
        lambda: python(*PLAIN, "curate_command", pool, *counts, fresh(folder)),
    )


@timing("`skdiverse review`, to the first pool", "pools", 500, 5000)
def _(n, folder):
    project = project_to_review(folder, n)
    return (
        lambda: our_first_page(project),
        lambda: first_page(*PLAIN, "serve", folder / "pool", "review"),
    )
