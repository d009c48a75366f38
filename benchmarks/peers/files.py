"""Reading each file format, the generators, and whole commands, each beside the plain way."""

import argparse
import compileall
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from benchmarks.peers import plain_scripts
from benchmarks.peers.harness import machine, publish, table, timed
from skdiverse import datasets

N_SHARDS, CHUNK_ROWS = 10, 5000


def npy(folder, X):
    np.save(path := folder / "pool.npy", X)
    return path, lambda: np.load(path)


def npz(folder, X, save=np.savez):
    save(path := folder / "pool.npz", rows=X)
    return path, lambda: np.load(path)["rows"]


def shards(folder, X):
    paths = [folder / f"rows_{i}.npy" for i in range(N_SHARDS)]
    for path, rows in zip(paths, np.array_split(X, N_SHARDS), strict=True):
        np.save(path, rows)
    return folder, lambda: np.concatenate([np.load(path) for path in paths])


def parquet(folder, X):
    lists = pa.ListArray.from_arrays(np.arange(len(X) + 1) * X.shape[1], X.ravel())
    pq.write_table(pa.table({"rows": lists}), path := folder / "pool.parquet", CHUNK_ROWS)

    def read():
        column = pq.read_table(path)["rows"]
        return pa.compute.list_flatten(column).to_numpy().reshape(len(column), -1)

    return path, read


def csv(folder, X):
    header = ",".join(f"dim{i}" for i in range(X.shape[1]))
    np.savetxt(path := folder / "pool.csv", X, "%.9g", ",", header=header, comments="")
    return path, lambda: pd.read_csv(path).to_numpy()


def hdf5(folder, X, **options):
    with h5py.File(path := folder / "pool.h5", "w") as file:
        file.create_dataset("rows", data=X, **options)

    def read():
        with h5py.File(path) as file:
            return file["rows"][:]

    return path, read


def chunked_hdf5(folder, X):
    return hdf5(folder, X, chunks=(min(CHUNK_ROWS, len(X)), X.shape[1]), compression="gzip")


def zarr_array(folder, X):
    chunks = min(CHUNK_ROWS, len(X)), X.shape[1]
    zarr.create_array(path := folder / "pool.zarr", data=X, chunks=chunks)
    return path, lambda: zarr.open(path, mode="r")[:]


#: How each format is written and plainly read, the peer's name, and the rows of its large file.
FORMATS = {
    "`.npy`": (npy, "`np.load`", 200_000),
    "`.npz`": (npz, "`np.load`", 200_000),
    "`.npz`, compressed": (partial(npz, save=np.savez_compressed), "`np.load`", 20_000),
    f"{N_SHARDS} shards": (shards, "`np.load`", 200_000),
    "Parquet": (parquet, "pyarrow", 50_000),
    "CSV": (csv, "pandas", 20_000),
    "HDF5": (hdf5, "h5py", 200_000),
    "HDF5, gzip": (chunked_hdf5, "h5py", 20_000),
    "Zarr": (zarr_array, "zarr", 50_000),
}


def read_pool(path):
    return np.array(datasets.load_pool(path))


def formats(folder):
    large = np.random.default_rng(0).standard_normal((200_000, 512), np.float32)
    for name, (store, peer, n_rows) in FORMATS.items():
        for X in (large[:1000, :64].copy(), large[:n_rows]):
            with tempfile.TemporaryDirectory(dir=folder) as place:
                path, plain = store(Path(place), X)
                for read in (partial(read_pool, path), plain):
                    assert np.array_equal(read().astype(np.float32, copy=False), X)
                yield f"Read {name}", X.shape, peer, partial(read_pool, path), plain


def generators(folder):
    for n_rows, width in ((1000, 64), (100_000, 512)):
        X = datasets.make_gmm_pool(n_rows, n_features=width, random_state=0)[0]
        some = X[:20_000]
        for name, shape, arguments, options in (
            ("make_gmm_pool", X.shape, [n_rows], {"n_features": width}),
            ("make_responses", X.shape, [X], {}),
            ("make_gmm_ood", X.shape, [n_rows], {"n_features": width}),
            ("make_embedding_ood", some.shape, [some], {"n_clusters": len(some) // 20}),
        ):
            ours, plain = (
                partial(getattr(module, name), *arguments, **options, random_state=0)
                for module in (datasets, plain_scripts)
            )
            yield f"`{name}`", shape, "numpy, scikit-learn", ours, plain


def commands(folder):
    compileall.compile_dir(Path(datasets.__file__).parents[1], quiet=1)  # as installing does

    def process(*words):
        command = [sys.executable, *map(str, words)]
        return partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)

    ours, plain = (
        partial(process, "-m", "skdiverse"),
        partial(process, "-P", plain_scripts.__file__),
    )
    for shape, count in (((2000, 64), 100), ((100_000, 512), 1000)):
        np.save(folder / "pool.npy", datasets.make_gmm_pool(shape[0], n_features=shape[1])[0])
        select = ours("select", "pool.npy", "-n", count, "-o", "picks.csv")
        yield f"`select -n {count}`", shape, "a script", select, plain("select", count)
    for n_rows, count in ((2000, 100), (20_000, 400)):
        demo = ours("demo", "--rows", n_rows, "-n", count, "--no-report")
        yield (
            f"`demo -n {count} --no-report`",
            (n_rows, 128),
            "a script",
            demo,
            plain("demo", count, n_rows),
        )


PARTS = {part.__name__: part for part in (formats, generators, commands)}
PATIENCE = {"formats": 0.5, "generators": 0.5, "commands": 3.0}  # seconds of repeats


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers files", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"print only some of {', '.join(PARTS)}")
    parts, rows = parser.parse_args(arguments).parts, []
    with tempfile.TemporaryDirectory() as folder:
        for part in parts or PARTS:
            for name, shape, peer, ours, plain in PARTS[part](Path(folder)):
                ours()  # compiles, or loads what is compiled
                mine, theirs = (timed(job, 20, PATIENCE[part])[0] for job in (ours, plain))
                times = (f"{1000 * s:.3g} ms" if s < 1 else f"{s:.2f} s" for s in (mine, theirs))
                rows.append(
                    [name, "{:,} x {}".format(*shape), *times, peer, f"{theirs / mine:.2f}x"]
                )
                print(*rows[-1], sep=" | ", flush=True)
    if not parts:
        header = ["", "Size", "Ours", "Plain", "With", "Speed-up"]
        versions = machine("pandas", "pyarrow", "h5py", "zarr")
        publish("speed/files.md", "files", f"{table(header, rows)}\n\n{versions}")
