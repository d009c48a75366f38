"""Pools larger than memory: the published pipeline, PCA, neighbours, memory maps and Dask."""

import argparse
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA, IncrementalPCA

from benchmarks.peers.harness import POOLS, machine, publish, table, timed
from benchmarks.peers.large_pools import PAGE, PROTOTYPES, generated_pool, once
from benchmarks.peers.large_search import duplicates, neighbours
from skdiverse import GreedyEDSelector, KCenterSelector
from skdiverse.datasets import load_pool
from skdiverse.decomposition import StreamingPCA

COMPONENTS, SEEDS, CENTERS = 323, 1121, 6000


@contextmanager
def anonymous_memory():
    """Yield a list of samples, in bytes, of the resident memory that no file backs. Linux only."""
    process, samples, done = psutil.Process(), [], threading.Event()

    def watch():
        while not done.wait(0.02):
            memory = process.memory_info()
            samples.append(memory.rss - memory.shared)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def plain_pass(folder):
    total = 0
    for path in sorted(folder.glob("img_emb/*.npy")):
        X = np.load(path).astype(np.float32)
        total = total + X.T @ X
    return total


def prototypes():
    return GreedyEDSelector(
        PROTOTYPES, init="k-means", n_clusters=SEEDS, min_distance=0.1, random_state=0
    )


def stages(pool):
    """Seconds for each stage of the published pipeline, and then for k-center."""
    pca, seconds = StreamingPCA(COMPONENTS), {}
    seconds["PCA: fit"], _ = once(lambda: pca.fit(pool))
    seconds["PCA: transform to disk"], reduced = once(lambda: pca.transform(pool))
    seconds["Seeds and greedy ED"], _ = once(lambda: prototypes().fit(reduced))
    seconds["Pipeline"] = sum(seconds.values())
    print(seconds, flush=True)
    seconds["k-center"], _ = once(lambda: KCenterSelector(CENTERS, random_state=0).fit(reduced))
    return seconds


def pipeline(args):
    folders = [generated_pool(args.folder, millions) for millions in args.millions]
    stages(load_pool(folders[0])[:20_000])  # compiles, or loads what is compiled
    columns, totals = [], []
    for folder in folders:
        plain, _ = once(partial(plain_pass, folder))
        with anonymous_memory() as samples:
            seconds = stages(load_pool(folder))
        totals.append(seconds)
        columns.append(
            {
                "One plain numpy pass": f"{plain:.1f} s",
                **{name: f"{s:.1f} s ({s / plain:.2f} passes)" for name, s in seconds.items()},
                "Peak anonymous memory": f"{max(samples) / 1e9:.2f} GB",
            }
        )
        print(columns[-1], flush=True)
    rows = [
        [
            name,
            *(column[name] for column in columns),
            f"{totals[-1][name] / totals[0][name]:.1f}x" if name in totals[0] else "",
        ]
        for name in columns[0]
    ]
    header = ["", *(f"{millions:,},000,000 rows" for millions in args.millions), "Growth"]
    memory = f"The machine has {psutil.virtual_memory().total / 2**30:.0f} GiB of memory."
    publish(PAGE, "pipeline", f"{table(header, rows)}\n\n{machine()} {memory}")


def pca(args):
    X = np.asarray(load_pool(generated_pool(args.folder, 1))[:200_000], np.float32)
    exact = np.linalg.eigh(np.cov(X.T))[1][:, -COMPONENTS:]

    def angle(fitted):
        return (
            f"{np.degrees(subspace_angles(exact, fitted.components_.T.astype(float)).max()):.2g}°"
        )

    StreamingPCA(COMPONENTS).fit_transform(X[:1000])
    ours, fitted = timed(lambda: StreamingPCA(COMPONENTS).fit(X), 2)
    rows = [
        [
            "`StreamingPCA`",
            f"{ours:.2f} s",
            "",
            angle(fitted),
            f"{once(lambda: fitted.transform(X))[0]:.2f} s",
        ]
    ]
    whole, peer = timed(lambda: PCA(COMPONENTS, svd_solver="covariance_eigh").fit(X), 2)
    rows += [
        [
            "`PCA`, all in memory",
            f"{whole:.2f} s",
            f"{whole / ours:.1f}x",
            angle(peer),
            f"{once(lambda: peer.transform(X))[0]:.2f} s",
        ]
    ]
    for size in (3840, 20_000):  # its default, and a better one
        part = X[: max(3 * size, 20_000) // size * size]
        seconds = once(partial(IncrementalPCA(COMPONENTS, batch_size=size).fit, part))[0]
        seconds *= len(X) / len(part)
        name = f"`IncrementalPCA(batch_size={size})`, scaled from {len(part):,} rows"
        rows += [[name, f"{seconds:.1f} s", f"{seconds / ours:.1f}x", "", ""]]
    header = ["200,000 x 768", "Fit", "Against ours", "Largest angle to exact PCA", "Transform"]
    publish(PAGE, "pca", f"{table(header, rows)}\n\n{machine()}")


JOBS = {
    "PCA fit": StreamingPCA(COMPONENTS),  # one pass
    "k-center to 6,000": KCenterSelector(CENTERS, random_state=0),  # many passes, with state
    "Greedy ED to 1,000": GreedyEDSelector(1000, random_state=0),  # many scattered reads
}


def jobs(X):
    """For each job, seconds and the bytes that this machine's processes sent over the network."""
    costs = []
    for job in JOBS.values():
        before = psutil.net_io_counters().bytes_sent
        seconds, _ = once(partial(job.fit, X))
        costs.append((seconds, psutil.net_io_counters().bytes_sent - before))
    print(costs, flush=True)
    return costs


def warm_up(X):
    KCenterSelector(800).fit(StreamingPCA(8).fit_transform(X[:30_000]))
    GreedyEDSelector(20).fit(X[:30_000])


def sources(args):
    import dask.array as da
    from distributed import Client, wait

    folder = generated_pool(args.folder, 1)
    files = load_pool(folder)
    X = np.asarray(files)
    warm_up(files)
    results = {"Array in memory": jobs(X), "Memory-mapped shards": jobs(files)}
    del X
    with Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:
        remote = load_pool(folder, scheduler=client)
        warm_up(remote)
        results["Shards, two Dask workers"] = on_cluster = jobs(remote)
        paths = sorted(folder.glob("img_emb/*.npy"))
        shape = len(files) // len(paths), files.shape[1]
        shards = [
            da.from_delayed(shard, shape, files.dtype) for shard in client.map(np.load, paths)
        ]
        array = da.concatenate(shards).persist()
        wait(array)
        results["Dask array held by two workers"] = jobs(array)
    base = results["Array in memory"]
    rows = [
        [name, *(f"{s:.1f} s ({s / b:.2f}x)" for (s, _), (b, _) in zip(costs, base, strict=True))]
        for name, costs in results.items()
    ]
    rows += [
        [f"Traffic: {name}", *(f"{sent / 1e9:.2f} GB" for _, sent in costs)]
        for name, costs in list(results.items())[2:]
    ]
    publish(PAGE, "sources", f"{table(['1,000,000 x 768', *JOBS], rows)}\n\n{machine('dask')}")
    rows = [
        [
            name,
            f"{120 * 2 * seconds / 3600:.1f}",
            f"{120 * 2 * seconds / 64:.0f} s",
            f"{120 * sent / 1e9:.0f} GB",
        ]
        for name, (seconds, sent) in zip(JOBS, on_cluster, strict=True)
    ]
    header = ["120,000,000 x 768, estimated", "Core-hours", "On 64 cores", "Traffic, at most"]
    publish(PAGE, "cluster", table(header, rows))


PARTS = {part.__name__: part for part in (pipeline, pca, neighbours, duplicates, sources)}


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers large", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--folder", type=Path, default=POOLS, help="where generated pools are kept")
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10], help="pipeline sizes")
    args = parser.parse_args(arguments)
    for name in args.parts or PARTS:
        PARTS[name](args)
