"""Each stage beside its plain version, the ``laion-fmri`` preset, and five reviewers at once."""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_sample_images

from benchmarks.peers.harness import machine, publish, table, timed
from benchmarks.peers.jobs import compare
from benchmarks.peers.large import anonymous_memory
from benchmarks.peers.large_pools import generated_pool, shard
from benchmarks.peers.stimulus_jobs import JOBS
from skdiverse.curation import StimulusSet
from skdiverse.curation.stimulus_set import candidates, pipeline, prototypes, stages
from skdiverse.datasets import load_pool

PAGE = "speed/stimulus_set.md"
OUTSIDE = {"things_plus": 1854, "nsd": 10_000, "ood": 371, "things": 10_000}
PARTS = {
    "PCA to 323 dimensions": (prototypes, "_reduce"),
    "1,121 k-means seeds": (prototypes, "_seeds"),
    "4,378 greedy ED steps": (prototypes, "_as_many_as_possible"),
    "200 neighbours of each prototype": (candidates, "_neighbors"),
    "Candidates without near-duplicates": (candidates, "draw"),
    "Shared slots": (stages, "shared_slots"),
    "The closest pairs": (pipeline, "write_pairs"),
}


def preset_study(folder, pool):
    rows, start, paths = None, 0, {}
    for name, count in OUTSIDE.items():
        paths[name] = {"pool": folder / f"{name}.npy"}
        if not paths[name]["pool"].exists():
            rows = shard(10**6)[0] if rows is None else rows
            np.save(paths[name]["pool"], rows[start : start + count])
        start += count
    return {
        "preset": "laion-fmri",
        "pool": pool,
        "export_images": False,
        "anchors": {name: paths[name] for name in ("things_plus", "nsd")},
        "extra_shared": {"ood": paths["ood"]},
        "extra_unique": {name: paths[name] for name in ("things", "things_plus")},
    }


def bare_products(pool, n_rows=50_000):
    """The search's matrix products at the best of several tile sizes, scaled to the whole pool."""
    rows = pool.take(np.arange(n_rows))
    queries = rows[:5499].copy()

    def multiply(size):
        out = np.empty((size, len(queries)), np.float32)
        for start in range(0, n_rows, size):
            np.matmul(rows[start : start + size], queries.T, out=out)

    best = min(timed(lambda size=size: multiply(size), 1)[0] for size in (2000, 10_000))
    return best * len(pool) / n_rows


def published_steps(greedy, reduced, seeds, reference):
    """The greedy part with ten candidates a cluster, scaled from 20 and 220 steps."""
    few, more = (
        timed(
            lambda n=n: prototypes._as_many_as_possible(
                clone(greedy).set_params(n_select=n, candidates_per_cluster=10),
                *(reduced, seeds, reference),
            ),
            1,
        )[0]
        for n in (20, 220)
    )
    return few + (more - few) / 200 * (4378 - 20)


def time_stages(folder, pool):
    seconds, arguments = Counter(), {}

    def clocked(name, function):
        def run(*args, **kwargs):
            arguments[name] = args if name == "4,378 greedy ED steps" else None
            elapsed, result = timed(lambda: function(*args, **kwargs), 1)
            seconds[name] += elapsed
            return result

        return run

    study = preset_study(folder, pool)
    with tempfile.TemporaryDirectory(dir=folder) as project:
        warm_up = {"pool": study["anchors"]["nsd"]["pool"], "participants": 2, "n_shared": 20}
        StimulusSet(warm_up | {"n_unique": 20}, Path(project, "small")).run()
        with ExitStack() as stack, anonymous_memory() as memory:
            for name, (owner, attribute) in PARTS.items():
                wrapper = clocked(name, getattr(owner, attribute))
                stack.enter_context(patch.object(owner, attribute, wrapper))
            total, status = timed(StimulusSet(study, Path(project, "preset")).run, 1)
    print(dict(seconds), total, flush=True)
    published = total - seconds["4,378 greedy ED steps"]
    published += published_steps(*arguments["4,378 greedy ED steps"])
    products = bare_products(load_pool(pool))
    lines = [
        *seconds.items(),
        ("Checks, outside sets and saving", total - seconds.total()),
        ("**Stages 1 to 3**", total),
        ("The same with the published protocol (its greedy steps scaled from 220)", published),
        ("Bare products (scaled from 50,000 rows)", products),
    ]
    rows = [(name, f"{value:.1f}", f"{value / products:.2f}") for name, value in lines]
    text = table(["", "Seconds", "Times the bare products"], rows)
    facts = f"{status.n_pending:,} candidates. Peak anonymous memory: {max(memory) / 1e9:.2f} GB."
    publish(PAGE, "stages", f"{text}\n\n{facts} {machine()}")


def review_project(folder):
    """A project of the published size, with half of its pools decided. Made once."""
    project, pool, n_rows = folder / "review", folder / "review-pool", 400_000
    if not (project / "review.sqlite").exists():
        pool.mkdir(exist_ok=True)
        for number in range(100):
            photo = Image.fromarray(load_sample_images().images[number % 2])
            box = (number, number // 2, number + 500, number // 2 + 375)
            photo.resize((800, 600), box=box).save(pool / f"{number}.jpg", quality=90)
        np.save(pool / "rows_0.npy", np.random.default_rng(0).normal(size=(n_rows, 8)))
        paths = [f"{row % 100}.jpg" for row in range(n_rows)]
        pd.DataFrame({"path": paths, "caption": paths}).to_parquet(pool / "metadata.parquet")
        StimulusSet({"preset": "laion-fmri", "pool": pool}, project).run()
        review = StimulusSet.open(project).review()
        with review.store.transaction():
            for batch in review.pending()[::2]:
                review.decide(batch, reviewer="script")
    return project


REVIEWER = """([count, delay]) => { window.times = (async () => {
  const pool = document.getElementById("pool"), status = document.getElementById("save-status");
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const until = (element, test) => new Promise((resolve) => {
    const check = () => test() && (watcher.disconnect(), resolve());
    const watcher = new MutationObserver(check);
    watcher.observe(element, { attributes: true });
    check();
  });
  const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const times = [];
  await sleep(delay);
  for (let i = 0; i < count; i++) {
    const before = pool.dataset.batch, start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    const steps = [
      until(status, () => status.dataset.state === "saved"),
      until(pool, () => pool.dataset.batch !== before && pool.dataset.ready === "true")
        .then(painted),
    ];
    times.push(await Promise.all(steps.map((step) => step.then(() => performance.now() - start))));
    await sleep(1500 + 1000 * Math.random());
  }
  return times;
})(); }"""


def time_page(project, n_pools):
    from tests.browser import chromium, watched_page
    from tests.curation.review.serving import running_server

    with running_server(project) as server, chromium() as browser:
        pages = [watched_page(browser) for _ in range(5)]
        for number, page in enumerate(pages):
            page.goto(f"{server.url}&reviewer=script-{number}")
            page.wait_for_selector('#pool[data-ready="true"]')
        time.sleep(2)
        for number, page in enumerate(pages):
            page.evaluate(REVIEWER, [n_pools, 400 * number])
        times = np.vstack([page.evaluate("window.times") for page in pages])
    names = ("The decision is on disk, and shown as saved", "The next pool is painted in full")
    rows = [
        (name, *(f"{value:.0f}" for value in np.percentile(column, [50, 95, 100])))
        for name, column in zip(names, times.T, strict=True)
    ]
    text = table(["Milliseconds until", "Median", "95th percentile", "Longest"], rows)
    publish(PAGE, "page", f"{text}\n\n{len(times)} decisions. {machine('flask', 'waitress')}")


def main(arguments):
    parser = argparse.ArgumentParser(prog="stimulus_set", description=__doc__)
    parser.add_argument("part", choices=["steps", "stages", "page", "prepare"])
    parser.add_argument("--folder", type=Path, help="for 3 GB of generated pools")
    parser.add_argument("--pools", type=int, default=20, help="for each reviewer to decide")
    args = parser.parse_args(arguments)
    if args.part == "steps":
        publish(PAGE, "steps", f"{compare(JOBS)}\n\n{machine('pandas', 'pillow')}")
        return
    if args.folder is None:
        parser.error(f"{args.part} needs --folder")
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.part == "stages":
        time_stages(args.folder, generated_pool(args.folder, 1))
    elif args.part == "page":
        time_page(review_project(args.folder), args.pools)
    else:
        preset_study(args.folder, generated_pool(args.folder, 1))
        review_project(args.folder)
