"""One array, stored in every way that a pool can be."""

import csv

import dask.array as da
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr


def ids(n_rows, start=0):
    return [f"item {i}" for i in range(start, start + n_rows)]


def lists(X):
    return pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1]).cast(
        pa.list_(pa.from_numpy_dtype(X.dtype))
    )


def npy(folder, X, size):
    np.save(folder / "pool.npy", np.asfortranarray(X) if size % 2 else X)
    return folder / "pool.npy"


def shards(folder, X, size):
    for name in ("img_emb", "metadata"):
        (folder / name).mkdir()
    for i, start in enumerate(range(0, len(X), size)):
        rows = X[start : start + size]
        np.save(folder / f"img_emb/img_emb_{i}.npy", rows)
        pq.write_table(
            pa.table({"id": ids(len(rows), start)}), folder / f"metadata/metadata_{i}.parquet"
        )
    return folder


def pattern(folder, X, size):
    return shards(folder, X, size) / "img_emb" / "*.npy"


def npz(folder, X, size, save=np.savez):
    save(folder / "pool.npz", id=ids(len(X)), rows=np.asfortranarray(X) if size % 2 else X)
    return folder / "pool.npz"


def compressed_npz(folder, X, size):
    return npz(folder, X, size, np.savez_compressed)


def hdf5(folder, X, size, **options):
    with h5py.File(folder / "pool.h5", "w") as file:
        file.create_dataset("clip/rows", data=X, **options)
        file["clip/id"] = ids(len(X))
    return folder / "pool.h5"


def chunked_hdf5(folder, X, size):
    return hdf5(folder, X, size, chunks=(min(size, len(X)), X.shape[1] // 2), compression="lzf")


def zarr_group(folder, X, size):
    group = zarr.open_group(folder / "pool.zarr", mode="w")
    group.create_array("rows", data=X, chunks=(size, X.shape[1]))
    group.create_array("id", shape=len(X), dtype=str)[:] = ids(len(X))
    return folder / "pool.zarr"


def parquet(folder, X, size):
    table = pa.table({"id": ids(len(X)), "embedding": lists(X)})
    pq.write_table(table, folder / "pool.parquet", row_group_size=size)
    return folder / "pool.parquet"


def parquet_folder(folder, X, size):
    for i, start in enumerate(range(0, len(X), size)):
        rows = X[start : start + size]
        table = pa.table({"embedding": lists(rows), "id": ids(len(rows), start)})
        pq.write_table(table, folder / f"part-{i}.parquet")
    return folder


def text(folder, X, size):
    path = folder / ("pool.tsv" if size % 2 else "pool.csv")
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t" if size % 2 else ",")
        writer.writerow(["id", *range(X.shape[1])])
        writer.writerows([name, *row] for name, row in zip(ids(len(X)), X.tolist(), strict=True))
    return path


def h5py_array(folder, X, size):
    return h5py.File(chunked_hdf5(folder, X, size))["clip/rows"]


def zarr_array(folder, X, size):
    return zarr.open(zarr_group(folder, X, size))["rows"]


def dask_array(folder, X, size):
    return da.from_array(X, chunks=(size, X.shape[1] // (1 + size % 2)))


def memory_map(folder, X, size):
    return np.load(npy(folder, X, size), mmap_mode="r")


WITH_IDS = [
    shards,
    pattern,
    npz,
    compressed_npz,
    hdf5,
    chunked_hdf5,
    zarr_group,
    parquet,
    parquet_folder,
    text,
]
FILES = [npy, *WITH_IDS]
ARRAYS = [h5py_array, zarr_array, dask_array, memory_map]
