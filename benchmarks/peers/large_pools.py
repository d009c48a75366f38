"""Pools too large for memory, written shard by shard in the layout that LAION ships."""

import os
import shutil
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.peers.harness import timed
from skdiverse._engine.files import replacing

WIDTH, SHARD, CLUSTERS = 768, 100_000, 5_000
PAGE, PROTOTYPES = "speed/large.md", 5499

once = partial(timed, repeats=1)


def shard(number):
    """Unit-length float16 rows from a Zipf mixture, whose 323 main axes hold about 95%."""
    spread = (np.arange(WIDTH, dtype=np.float32) + 10) ** -0.8
    world = np.random.default_rng(0)
    centers = world.standard_normal((CLUSTERS, WIDTH), np.float32) + world.choice([-1, 1], WIDTH)
    centers = centers.astype(np.float32)
    weights = 1 / np.arange(1, CLUSTERS + 1)
    rng = np.random.default_rng([1, number])
    labels = rng.choice(CLUSTERS, SHARD, p=weights / weights.sum())
    out = np.empty((SHARD, WIDTH), np.float16)
    for start in range(0, SHARD, 200):
        rows = rng.standard_normal((200, WIDTH), np.float32)
        rows += centers[labels[start : start + 200]]
        rows *= spread
        rows /= np.sqrt(np.vecdot(rows, rows))[:, None]
        out[start : start + 200] = rows
    return out, labels


def generated_pool(folder, millions):
    """The folder of a pool, made if need be. Smaller pools are the first rows of larger ones."""
    pool, count = folder / f"pool-{millions}m", millions * 10**6 // SHARD
    for name in ("img_emb", "metadata"):
        (pool / name).mkdir(parents=True, exist_ok=True)
    missing = [i for i in range(count) if not (pool / f"img_emb/img_emb_{i}.npy").exists()]
    needed = len(missing) * SHARD * WIDTH * 2
    if missing and shutil.disk_usage(pool).free < 2 * needed:
        raise OSError(f"{pool} needs {2 * needed / 1e9:.0f} GB free, with its reduced copy.")
    for i in missing:
        names = f"metadata/metadata_{i}.parquet", f"img_emb/img_emb_{i}.npy"
        twin = next(folder.glob(f"pool-*m/{names[1]}"), None)
        if twin:
            for name in names:
                (pool / name).unlink(missing_ok=True)
                os.link(twin.parents[1] / name, pool / name)
            continue
        rows, labels = shard(i)
        paths = [f"{i}/{row}.jpg" for row in range(SHARD)]
        pq.write_table(pa.table({"path": paths, "cluster": labels}), pool / names[0])
        with replacing(pool / names[1]) as draft:
            np.save(draft, rows)
    return pool
