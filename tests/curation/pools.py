"""Small image folders and pools for the curation tests."""

import json

import numpy as np
import pandas as pd
from PIL import Image


def blotches(seed, size=(48, 40)):
    """A smooth random picture, which no turn or flip leaves unchanged."""
    colours = np.random.default_rng(seed).integers(256, size=(3, 4, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BILINEAR)


def write_images(folder, n, first=0):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{i:03}.png" for i in range(first, first + n)]
    for seed, path in enumerate(paths, first):
        blotches(seed).save(path)
    return paths


def write_pool(folder, X, metadata, **attrs):
    for part in ("img_emb", "metadata"):
        (folder / part).mkdir(parents=True)
    np.save(folder / "img_emb" / "img_emb_0.npy", np.asarray(X, np.float32))
    pd.DataFrame(metadata).to_parquet(folder / "metadata" / "metadata_0.parquet")
    (folder / "pool.json").write_text(json.dumps(attrs), "utf-8")
    return folder


def two_kinds(n, noise=0.3, seed=0):
    """Rows, and a truth that follows their first column up to some noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8)) * [3, 1, 1, 1, 1, 1, 1, 1]
    return X, X[:, 0] / 3 + noise * rng.normal(size=n) > 0.3
