"""Neighbours and duplicates in a pool of a million rows."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
from sklearn.neighbors import NearestNeighbors

from benchmarks.peers.harness import machine, product_rate, publish, table
from benchmarks.peers.large_pools import PAGE, PROTOTYPES, generated_pool, once
from skdiverse.datasets import load_pool
from skdiverse.neighbors import NeighborSearch, find_duplicates

NEIGHBOURS = 200


def ours(rows, queries):
    return NeighborSearch(NEIGHBOURS).fit(rows).kneighbors(queries)[1]


def brute(rows, queries):
    search = NearestNeighbors(n_neighbors=NEIGHBOURS, algorithm="brute")
    return search.fit(rows).kneighbors(queries)[1]


def flat(rows, queries):
    import faiss

    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(rows)
    return index.search(queries, NEIGHBOURS)[1]


def annoy(rows, queries):
    from annoy import AnnoyIndex

    index = AnnoyIndex(rows.shape[1], "euclidean")
    for position, row in enumerate(rows):
        index.add_item(position, row.tolist())
    index.build(50)
    with ThreadPoolExecutor(psutil.cpu_count()) as threads:
        return list(threads.map(lambda q: index.get_nns_by_vector(q.tolist(), NEIGHBOURS), queries))


def recall(found, rows, queries):
    """Of the first 20 queries' neighbours, against plain float64 arithmetic."""
    parts = (np.asarray(rows[i : i + 5000], np.float32) for i in range(0, len(rows), 5000))
    some = queries[:20].astype(float)
    gaps = np.vstack([np.vecdot(X, X, dtype=float)[:, None] - 2 * (X @ some.T) for X in parts])
    true = np.argpartition(gaps.T, NEIGHBOURS)[:, :NEIGHBOURS]
    return np.mean([np.isin(a, b).mean() for a, b in zip(found[:20], true, strict=True)])


def neighbours(args):
    pool, rng = load_pool(generated_pool(args.folder, 1)), np.random.default_rng(0)
    queries = pool.take(np.sort(rng.choice(len(pool), PROTOTYPES, replace=False)))
    part, rate = np.asarray(pool[:120_000], np.float32), product_rate()
    ours(pool[:10_000], queries[:200])
    best, found = once(partial(ours, pool, queries))
    results = {"`NeighborSearch`": (best, recall(found, pool, queries))}
    some = queries[:1024]
    share = len(some) / len(queries)
    for name, peer, few, more, part_of_job in (
        ("scikit-learn, brute force", brute, 40_000, 120_000, share),
        ("faiss, flat index", flat, 40_000, 120_000, share),
        ("Annoy, 50 trees, build and query", annoy, 10_000, 30_000, 1),  # mostly its build
    ):
        short, _ = once(partial(peer, part[:few], some))
        long, found = once(partial(peer, part[:more], some))
        seconds = long + (long - short) * (len(pool) - more) / (more - few)
        name = f"{name}; extrapolated from {few:,} and {more:,} rows"
        results[name] = seconds / part_of_job, recall(found, part[:more], queries)
    noise = rng.standard_normal((100_000, pool.shape[1]), np.float32)
    seconds, found = once(partial(ours, noise, noise[:PROTOTYPES]))
    name = "`NeighborSearch` on white noise; scaled from 100,000 rows"
    results[name] = 10 * seconds, recall(found, noise, noise)
    operations = 2 * len(pool) * queries.size
    rows = [
        [name, f"{s:.1f} s", f"{s / best:.1f}x", f"{operations / s / rate:.0%}", f"{right:.3f}"]
        for name, (s, right) in results.items()
    ]
    header = ["", "Time", "Against ours", "Of the product rate", "Recall"]
    text = (
        f"At this pace, 120 million rows take {120 * best * psutil.cpu_count() / 3600:.1f} "
        f"core-hours. The product rate was {rate / 1e9:.0f} GFLOP/s. "
        f"{machine('faiss-cpu', 'annoy')}"
    )
    publish(PAGE, "neighbours", f"{table(header, rows)}\n\n{text}")


def duplicates(args):
    pool, rows = load_pool(generated_pool(args.folder, 1)), []
    rng = np.random.default_rng(0)
    for n_rows in (1000, 100_000, 1_000_000):
        X = np.array(pool[:n_rows])
        tenth = n_rows // 10
        X[-tenth:] = X[:tenth] + 2e-4 * rng.standard_normal((tenth, X.shape[1]), np.float32)
        seconds, found = once(partial(find_duplicates, X, threshold=0.01))
        across, _ = once(partial(find_duplicates, X, X[:3000], threshold=0.01))
        planted = np.mean(found[-tenth:] == np.arange(tenth))
        rows.append([f"{n_rows:,}", f"{seconds:.1f} s", f"{planted:.0%}", f"{across:.1f} s"])
    header = ["Rows", "Within the pool", "Planted copies found", "Against 3,000 rows"]
    publish(PAGE, "duplicates", f"{table(header, rows[1:])}\n\n{machine()}")
