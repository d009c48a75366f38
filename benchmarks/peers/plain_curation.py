"""The curation steps as a user would write them with numpy, pandas, Pillow and scikit-learn.

They check nothing and cannot resume. Each imports only what it needs, since some also run as
scripts beside our commands: ``python plain_curation.py FUNCTION ARGUMENTS``.
"""

import io
import sys
from pathlib import Path

import numpy as np

# Embedding


def embed_images(model, processor, files, batch_size=16):
    import torch
    from PIL import Image

    parts, forward = [], getattr(model, "get_image_features", model)
    for start in range(0, len(files), batch_size):
        images = [Image.open(file).convert("RGB") for file in files[start : start + batch_size]]
        with torch.inference_mode():
            parts.append(forward(**processor(images, return_tensors="pt")).pooler_output.numpy())
    return np.concatenate(parts)


def embed_command(name, photos, output):
    from transformers import AutoImageProcessor, AutoModel

    model, processor = AutoModel.from_pretrained(name), AutoImageProcessor.from_pretrained(name)
    np.save(output, embed_images(model, processor, sorted(Path(photos).iterdir())))


def embed_texts(model, tokenizer, texts, batch_size=32):
    import torch

    parts = []
    for start in range(0, len(texts), batch_size):
        tokens = tokenizer(texts[start : start + batch_size], padding=True, return_tensors="pt")
        with torch.inference_mode():
            hidden = model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
        parts.append(hidden.sum(1).numpy())
    return unit(np.concatenate(parts))


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def nearest_images(X, texts, metadata, count=100):
    cosines = texts @ unit(X).T
    rows = np.argpartition(-cosines, count, axis=1)[:, :count]
    rows = np.take_along_axis(rows, np.argsort(-np.take_along_axis(cosines, rows, 1)), 1)
    return metadata.iloc[rows.ravel()].assign(cosine=np.take_along_axis(cosines, rows, 1).ravel())


# Filtering


def bad_metadata(pool):
    import pandas as pd

    table = pd.read_parquet(pool / "metadata.parquet", columns=["width", "height", "punsafe"])
    return ((table.width < 400) | (table.height < 400) | (table.punsafe >= 0.5)).to_numpy()


def repeats(X, distance=0.01):
    """Which rows lie this near an earlier one."""
    halves, found = (X**2).sum(axis=1) / 2, []
    for start in range(0, len(X), 1000):
        end = min(start + 1000, len(X))
        scores = X[start:end] @ X[:end].T - halves[:end]
        near = scores > (halves[start:end] - distance**2 / 2)[:, None]
        near[:, start:] = np.tril(near[:, start:], -1)
        found.append(near.any(axis=1))
    return np.concatenate(found)


def cluster_sample(X, size=200_000):
    from sklearn.cluster import MiniBatchKMeans

    sample = X[np.random.default_rng(0).permutation(len(X))[: min(size, len(X) * 2 // 3)]]
    return MiniBatchKMeans(min(400, len(sample) // 25), random_state=0).fit(sample).labels_


def classifier(X, y):
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=10, max_iter=1000).fit(X, y)


def least_certain(sample, X, y, count=100):
    return np.argpartition(np.abs(classifier(X, y).decision_function(sample)), count)[:count]


def learning_curve(X, y):
    turn = np.arange(len(y))
    return [
        classifier(X[train], y[train]).score(X[turn % 5 == fold], y[turn % 5 == fold])
        for share in (0.25, 0.5, 0.75, 1)
        for fold in range(5)
        for train in [(turn % 5 != fold) & (turn < share * len(y))]
    ]


def threshold(scores, labels, no_labels, share_yes=0.5, target=0.9):
    from scipy.stats import beta

    order, rng = np.argsort(-scores), np.random.default_rng(0)
    hits, kept = np.cumsum(labels[order]), np.arange(1, len(scores) + 1)
    last = np.flatnonzero(beta.ppf(0.05, hits, kept - hits + 1) >= target)[-1]
    counts = np.array([hits[last], hits[-1] - hits[last], len(scores) - hits[-1]])
    found, lost, _ = rng.dirichlet(counts + 0.5, 20_000).T * share_yes
    missed = rng.beta(no_labels.sum() + 0.5, (~no_labels).sum() + 0.5, 20_000) * (1 - share_yes)
    return scores[order[last]], np.quantile(found / (found + lost + missed), [0.05, 0.95])


def kept_coverage(X, exclude):
    from sklearn.decomposition import PCA

    def errors(rows):
        pca = PCA(0.95).fit(rows)
        return np.linalg.norm(X - pca.inverse_transform(pca.transform(X)), axis=1)

    kept = np.random.default_rng(0).permutation(np.flatnonzero(~exclude))[:6000]
    return np.mean(errors(X[kept]) <= np.quantile(errors(X), 0.95))


# Files and words


def caption_keywords(captions):
    from sklearn.feature_extraction.text import CountVectorizer

    words = CountVectorizer(stop_words="english").build_analyzer()
    return [list(dict.fromkeys(words(caption))) for caption in captions]


def contact_sheet(path, files, size=160):
    from base64 import b64encode

    from PIL import Image

    tags = []
    for file in files:
        image, jpeg = Image.open(file), io.BytesIO()
        image.thumbnail((size, size))
        image.save(jpeg, "JPEG", quality=88)
        tags.append(f'<img src="data:image/jpeg;base64,{b64encode(jpeg.getvalue()).decode()}">')
    path.write_text("".join(tags), "utf-8")


def export_images(files, path, size=1000):
    import h5py
    from PIL import Image, ImageOps

    with h5py.File(path, "w") as out:
        images = out.create_dataset("images", (len(files), size, size, 3), np.uint8)
        for i, file in enumerate(files):
            images[i] = ImageOps.fit(Image.open(file), (size, size), Image.Resampling.LANCZOS)


def serve(pool, task):
    """A page that lists the first images to label or review, after the same preparation."""
    import flask
    import pandas as pd
    import waitress

    paths = pd.read_parquet(Path(pool, "metadata.parquet"), columns=["path"])["path"]
    rows = np.arange(25)
    if task == "label":
        X = np.load(Path(pool, "rows_0.npy"))
        labelled, answers = np.load(Path(pool).parent / "labels.npy")
        import sklearn.linear_model  # noqa: F401  (so that the limit reaches its libraries)
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1):
            rows = least_certain(X[: len(X) * 2 // 3], X[labelled], answers, 25)
    app = flask.Flask(__name__)
    app.get("/")(lambda: "".join(f'<img src="{path}">' for path in paths[rows]))
    server = waitress.create_server(app, host="127.0.0.1", port=0)
    print(f"Review at http://127.0.0.1:{server.effective_port}/", flush=True)
    server.run()


# Stimulus sets


def prototypes(X, count, n_seeds, n_components=323):
    """The published protocol: each step compares ten random rows of each cluster."""
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.decomposition import PCA

    X, rng = PCA(n_components).fit_transform(X), np.random.default_rng(0)
    distances = MiniBatchKMeans(n_seeds, random_state=0).fit_transform(X)
    picks = list(distances.argmin(axis=0))
    mean = X[picks].mean(axis=0)
    scatter = (X[picks] - mean).T @ (X[picks] - mean)
    for n in range(n_seeds, count):
        rows = rng.integers(len(X), size=10 * n_seeds)
        best = _eds(scatter, X[rows] - mean, n / (n + 1)).argmax()
        delta = X[rows[best]] - mean
        scatter += n / (n + 1) * np.outer(delta, delta)
        mean += delta / (n + 1)
        picks.append(rows[best])
    return np.array(picks)


def _eds(scatter, offsets, weight):
    """The ED after adding ``weight`` times each offset's outer product to the scatter matrix."""
    lengths, spreads = weight * (offsets**2).sum(1), weight * (offsets @ scatter * offsets).sum(1)
    return (scatter.trace() + lengths) ** 2 / ((scatter**2).sum() + 2 * spreads + lengths**2)


def candidate_pools(X, prototypes, n_candidates=25, n_neighbors=200):
    from sklearn.neighbors import NearestNeighbors

    lists = NearestNeighbors(n_neighbors=n_neighbors).fit(X).kneighbors(X[prototypes])[1]
    used, pools = set(prototypes), []
    for prototype, rows in zip(prototypes, lists.tolist(), strict=True):
        pools.append([prototype, *[row for row in rows if row not in used][: n_candidates - 1]])
        used.update(pools[-1])
    rows = np.concatenate(pools)
    return pools, rows[repeats(X[rows])]


def shared_slots(X, n_slots, anchors):
    from sklearn.cluster import KMeans

    model = KMeans(n_slots, random_state=0)
    representatives, claimed = model.fit_transform(X).argmin(axis=0), np.full(n_slots, -1)
    for anchor, distances in enumerate(model.transform(anchors)):
        claimed[np.where(claimed < 0, distances, np.inf).argmin()] = anchor
    return model.labels_, representatives, claimed


def drop_surplus(X, n_keep):
    kept = np.arange(len(X))
    for n in range(len(X), n_keep, -1):
        offsets = X[kept] - X[kept].mean(axis=0)
        kept = np.delete(kept, _eds(offsets.T @ offsets, offsets, -n / (n - 1)).argmax())
    return kept


def assign_participants(images):
    """Rotates each pool by one place more than the last, in a random order of the pools."""
    n_pools, n = images.shape
    shifts = np.random.default_rng(0).permutation(n_pools)
    return np.take_along_axis(images, (shifts[:, None] + np.arange(n)) % n, axis=1).T


def save_decisions(path, pools):
    """A transaction for each pool, which is on disk before the next begins."""
    import sqlite3

    database = sqlite3.connect(path)
    database.execute("CREATE TABLE decisions (row PRIMARY KEY, accept, reviewer, time)")
    for rows in pools:
        with database:
            sql = "INSERT OR REPLACE INTO decisions VALUES (?, 1, 'script', datetime())"
            database.executemany(sql, [(row,) for row in rows])
    database.close()


def curate_command(pool, n_shared, n_unique, output):
    """Up to the first review, for three participants."""
    X, n_shared = np.load(pool), int(n_shared)
    rows = prototypes(X, n_shared + int(n_unique), n_shared)
    pools, _ = candidate_pools(X, rows, 15, 120)
    np.savez(output, *shared_slots(X[rows], n_shared, X[:1]), np.concatenate(pools))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
