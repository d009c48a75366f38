"""Each step beside its plain version, embedding beside the bare model, and a long labelling."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.peers.harness import machine, publish, table, timed
from benchmarks.peers.image_jobs import JOBS, write_photos
from benchmarks.peers.jobs import compare
from skdiverse._engine.formats.images import load_image
from skdiverse.curation import ImageEmbedder, LabellingProject, embed_folder
from skdiverse.curation.review.server import create_app
from skdiverse.datasets import make_gmm_pool

PAGE = "speed/images.md"
SIZES = [(1600, 1200), (4000, 3000)]


def untrained_clip(folder):
    """CLIP ViT-B/32, which is transformers' default shape. Time does not depend on weights."""
    transformers.CLIPModel(transformers.CLIPConfig()).save_pretrained(folder)
    transformers.CLIPImageProcessorPil().save_pretrained(folder)
    return folder


def compare_embedding(name, photos, output):
    """Seconds for the bare forward passes, and for each folder ours, a plain loop and decoding."""
    model = transformers.AutoModel.from_pretrained(name)
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    forward = torch.inference_mode()(getattr(model, "get_image_features", model))
    embedder = ImageEmbedder(name, device="cpu")

    def pixels(files):
        images = [Image.open(file).convert("RGB") for file in files]
        return processor(images, return_tensors="pt")["pixel_values"]

    def ours(files):
        return embed_folder(files[0].parent, tempfile.mkdtemp(dir=output), embedder)

    n, ready = len(photos[0]), pixels(photos[0][:32])
    embedder.transform(photos[0][:4])
    bare = min(timed(lambda b=b: forward(ready[:b]), 2)[0] * n / b for b in (8, 16, 32))
    for files in photos:
        loop = timed(lambda f=files: forward(pixels(f[:8])), 2)[0] * n / 8
        decode = timed(lambda f=files: [load_image(file, min_side=256) for file in f[:4]])[0] / 4
        yield bare, timed(lambda f=files: ours(f), 2)[0], loop, decode


def embedding(n_images):
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        photos = [write_photos(Path(scratch, str(size[0])), size, n_images) for size in SIZES]
        models = {
            "CLIP ViT-B/32": untrained_clip(Path(scratch, "clip")),
            "DINOv2-small": "facebook/dinov2-small",
        }
        for name, model in models.items():
            results = compare_embedding(model, photos, scratch)
            for (width, height), files, times in zip(SIZES, photos, results, strict=True):
                bare, ours, loop, decode = times
                megabytes = np.mean([file.stat().st_size for file in files]) / 1e6
                rates = [f"{n_images / seconds:.1f}" for seconds in (bare, ours, loop)]
                ratios = [f"{bare / ours:.0%}", f"{loop / ours:.1f}x", f"{decode * 1e3:.0f} ms"]
                lines.append([name, f"{width} x {height}, {megabytes:.1f} MB", *rates, *ratios])
    header = ["Model", "JPEG", "Bare forward", "`embed_folder`", "Plain loop"]
    text = table([*header, "Share of bare", "Against the loop", "Decoding"], lines)
    publish(PAGE, "embedding", f"{text}\n\n{machine('torch', 'transformers', 'pillow')}")


def through_the_server(folder):
    client = create_app(folder, "token").test_client()

    def request():
        body, headers = {"task": "image", "queued": []}, {"X-Reviewer": "benchmark"}
        return client.post("/label/next?token=token", json=body, headers=headers).json["batch"]

    return max(timed(request, 1)[0] for _ in range(5))


def next_batch(width, n_rows=200_000, n_labels=25_000):
    X = make_gmm_pool(n_rows * 3 // 2, n_features=width, random_state=0)[0]
    rng = np.random.default_rng(0)
    X *= np.arange(1, width + 1, dtype=X.dtype) ** -0.5  # a skewed spectrum, as real ones have
    scores = X @ rng.normal(size=width).astype(X.dtype)
    truth = scores + scores.std() * rng.logistic(0, 0.3, len(X)) > np.median(scores)
    with tempfile.TemporaryDirectory() as folder:
        pool = Path(folder, "pool")
        pool.mkdir()
        np.save(pool / "rows_0.npy", X)
        pd.DataFrame({"path": ["image.jpg"] * len(X)}).to_parquet(pool / "metadata.parquet")
        start = time.perf_counter()
        project = LabellingProject.create(pool, folder, random_state=0)
        create = time.perf_counter() - start
        shares = {cluster: truth[rows].mean() for cluster, rows in project.ask_clusters().items()}
        project.mark_clusters(
            {c: "yes" if s >= 0.9 else "no" if s <= 0.1 else "mixed" for c, s in shares.items()}
        )
        for _ in range(5):
            rows = project.ask(n_labels // 5)
            project.tell(rows, truth[rows])
        ours = max(timed(lambda: project.ask(100), 1)[0] for _ in range(5))
        page = through_the_server(folder)
        rows, answers = project.labels()
        calibration = project.begin_calibration()
        project.tell(calibration, truth[calibration])
        apply = timed(lambda: project.exclude_mask(0.8))[0]
        project.store.close()

    def peer():
        model = LogisticRegression(max_iter=1000).fit(X[rows], answers)
        return np.argpartition(np.abs(model.decision_function(X[:n_rows])), 100)[:100]

    with threadpool_limits(1):
        theirs = timed(peer, 2)[0]
    theirs = min(theirs, timed(peer, 1)[0])
    return [width, *(f"{seconds:.2f} s" for seconds in (create, ours, page, theirs, apply))]


def labelling():
    header = [
        "Columns",
        "`create`",
        "`ask`",
        "The page's request",
        "scikit-learn",
        "`exclude_mask`",
    ]
    text = table(header, [next_batch(width) for width in (512, 768)])
    publish(PAGE, "labelling", f"{text}\n\n{machine()}")


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers images", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["steps", "embedding", "labelling"])
    parser.add_argument("--images", type=int, default=64, help="per folder, at least 32")
    args = parser.parse_args(arguments)
    if args.part in (None, "steps"):
        publish(PAGE, "steps", f"{compare(JOBS)}\n\n{machine('torch', 'pandas', 'pillow')}")
    if args.part in (None, "embedding"):
        embedding(args.images)
    if args.part in (None, "labelling"):
        labelling()
