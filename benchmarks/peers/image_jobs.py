"""Each public step from images to a clean pool, with its input and its plain version."""

import json
import shutil
import subprocess
import sys
from functools import cache, partial
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, Request, build_opener

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_sample_images

from benchmarks.peers import plain_curation as plain
from benchmarks.peers.jobs import fresh, job, python
from skdiverse import curation

IMAGE_MODEL, TEXT_MODEL = "facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2"
PLAIN = ("-P", plain.__file__)  # without its folder on the path, where `selectors` is ours
JOBS = []
timing = partial(job, JOBS)


def write_photos(folder, size, n):
    """scikit-learn's two photographs, enlarged, with the grain that makes real files large."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for i, photo in enumerate(load_sample_images().images):
        pixels = np.asarray(Image.fromarray(photo).resize(size), np.int16)
        pixels = pixels + rng.integers(-7, 8, (*size[::-1], 1), np.int16)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{i}.jpg", quality=92)
    for i in range(2, n):
        shutil.copyfile(folder / f"{i % 2}.jpg", folder / f"{i}.jpg")
    return sorted(folder.iterdir())


@cache
def embeddings(n, width=384):
    """Unit rows in loose clusters, with a skewed spectrum as real embeddings have."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, width), np.float32)
    X += rng.standard_normal((300, width), np.float32)[rng.integers(300, size=n)]
    return plain.unit(X * np.arange(1, width + 1, dtype=np.float32) ** -0.5)


def write_pool(folder, X, **metadata):
    (pool := folder / "pool").mkdir(exist_ok=True)
    np.save(pool / "rows_0.npy", X)
    pd.DataFrame(metadata, index=range(len(X))).to_parquet(pool / "metadata.parquet")
    return pool


def photo_pool(folder, n):
    files = write_photos(folder / "pool", (1600, 1200), n)
    return write_pool(folder, embeddings(n), path=[file.name for file in files]), files


def captions(n):
    rng, common = (
        np.random.default_rng(0),
        ["the", "a", "of", "in", "with", "on", "and", "red", "old", "dog", "lake"],
    )
    words = [*common * 300, *map("".join, rng.choice(list("aeioudlmnrst"), (5000, 6)))]
    drawn = np.split(rng.choice(words, 12 * n), np.cumsum(rng.integers(3, 20, n)))[:n]
    return [" ".join(caption).capitalize() + "." for caption in drawn]


@cache
def models(name):
    """Our embedder, and the same model with its processor or tokenizer."""
    from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

    is_text = name == TEXT_MODEL
    ours = (curation.TextEmbedder if is_text else curation.ImageEmbedder)(name, device="cpu")
    preparer = AutoTokenizer if is_text else AutoImageProcessor
    return ours.fit(), AutoModel.from_pretrained(name), preparer.from_pretrained(name)


def first_page(*words, then=None):
    """Start a server, fetch its page and ``then`` the page's first request, and stop it."""
    command, browser = [sys.executable, *map(str, words)], build_opener(HTTPCookieProcessor)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page = browser.open(server.stdout.readline().split()[-1])
            if then is not None:
                headers = {"Content-Type": "application/json", "X-Reviewer": "script"}
                browser.open(Request(urljoin(page.url, "next"), json.dumps(then).encode(), headers))
        finally:
            server.kill()


def our_first_page(project):
    words = ("-m", "skdiverse", "review", project, "--no-browser", "--port", 0)
    first_page(*words, then={"task": "image", "queued": [], "held": []})


@timing("`ImageEmbedder`", "photos", 2, 20)
def _(n, folder):
    (ours, *model), files = models(IMAGE_MODEL), write_photos(folder / "photos", (1600, 1200), n)
    return lambda: ours.transform(files), lambda: plain.embed_images(*model, files)


@timing("`embed_folder`", "photos", 2, 20)
def _(n, folder):
    (ours, *model), files = models(IMAGE_MODEL), write_photos(folder / "photos", (1600, 1200), n)
    return (
        lambda: curation.embed_folder(folder / "photos", fresh(folder), ours),
        lambda: np.save(fresh(folder), plain.embed_images(*model, files)),
    )


@timing("`TextEmbedder`", "captions", 10, 400)
def _(n, folder):
    (ours, *model), texts = models(TEXT_MODEL), captions(n)
    return lambda: ours.transform(texts), lambda: plain.embed_texts(*model, texts)


@timing("`check_concepts`, 100 concepts", "rows", 2000, 300_000)
def _(n, folder):
    (ours, *model), names = models(TEXT_MODEL), [text[:12] for text in captions(100)]
    pool = write_pool(folder, embeddings(n), path="image.jpg")

    def theirs():
        X, table = np.load(pool / "rows_0.npy"), pd.read_parquet(pool / "metadata.parquet")
        return plain.nearest_images(X, plain.embed_texts(*model, names), table)

    return lambda: curation.check_concepts(pool, names, ours), theirs


def described_pool(folder, X):
    rng = np.random.default_rng(0)
    width, height = rng.integers(300, 3000, (2, len(X)))
    return write_pool(folder, X, width=width, height=height, punsafe=rng.random(len(X)) ** 9)


@timing("`filter_metadata`", "rows", 1000, 30_000)
def _(n, folder):
    pool = described_pool(folder, embeddings(n))
    return (
        lambda: curation.filter_metadata(pool),
        lambda: plain.repeats(plain.unit(np.load(pool / "rows_0.npy")[~plain.bad_metadata(pool)])),
    )


@timing("`filter_metadata`, columns only", "rows", 1000, 3_000_000)
def _(n, folder):
    pool = described_pool(folder, np.ones((n, 1), np.float32))
    ours = partial(curation.filter_metadata, pool, duplicate_distance=None)
    return ours, lambda: plain.bad_metadata(pool)


def labelled(X, *arguments):
    """A project in which a thirtieth of the rows has a label, and the truth."""
    rng = np.random.default_rng(0)
    scores = X @ rng.standard_normal(X.shape[1], np.float32)
    truth = scores + scores.std() * rng.logistic(0, 0.1, len(X)) > np.median(scores)
    project = curation.LabellingProject.create(*arguments or [X], random_state=0)
    for _ in range(2):
        rows = project.ask(len(X) // 60)
        project.tell(rows, truth[rows])
    return project, truth


@timing("`LabellingProject.create`", "rows", 3000, 300_000)
def _(n, folder):
    X = embeddings(n)
    ours = partial(curation.LabellingProject.create, X, random_state=0)
    return ours, lambda: plain.cluster_sample(X)


@timing("`LabellingProject.ask`", "rows", 3000, 300_000)
def _(n, folder):
    project, _ = labelled(X := embeddings(n))
    rows, answers = project.labels()
    return project.ask, lambda: plain.least_certain(X[: n * 2 // 3], X[rows], answers)


@timing("`LabellingProject.learning_curve`", "rows", 3000, 300_000)
def _(n, folder):
    project, _ = labelled(X := embeddings(n))
    rows, answers = project.labels()
    return project.learning_curve, lambda: plain.learning_curve(X[rows], answers)


@timing("`LabellingProject`: calibrate and filter", "rows", 3000, 300_000)
def _(n, folder):
    project, truth = labelled(X := embeddings(n))
    rows, answers = project.labels()

    def ours():
        project.resume_labelling()
        asked = project.begin_calibration()
        project.tell(asked, truth[asked])
        return project.exclude_mask(0.7)

    def theirs():
        scores = plain.classifier(X[rows], answers).decision_function(X)
        order = np.random.default_rng(0).permutation(n)
        yes, no = order[scores[order] > 0][:1000], order[scores[order] <= 0][:500]
        return scores < plain.threshold(scores[yes], truth[yes], truth[no], target=0.7)[0]

    return ours, theirs


@timing("`calibrate_threshold`", "labels", 500, 100_000)
def _(n, folder):
    rng = np.random.default_rng(0)
    scores = rng.random(n)
    labels = scores, rng.random(n) < 0.6 + 0.6 * scores, rng.random(n) < 0.1
    ours = partial(curation.calibrate_threshold, *labels, share_yes=0.5)
    return ours, lambda: plain.threshold(*labels)


@timing("`CriterionFilter.exclude_mask`", "rows", 3000, 300_000)
def _(n, folder):
    X, sure = embeddings(n), (1.0, 1.0, 1.0)
    fitted = curation.CriterionFilter("?", X[0].astype(float), 0.0, 0.1, sure, sure)
    return lambda: fitted.exclude_mask(X), lambda: X @ X[0] < 0.1


@timing("`kept_coverage`", "rows", 3000, 100_000)
def _(n, folder):
    X = embeddings(n)
    return (
        lambda: curation.kept_coverage(X, X[:, 0] < 0),
        lambda: plain.kept_coverage(X, X[:, 0] < 0),
    )


@timing("`keywords_from_captions`", "captions", 100, 100_000)
def _(n, folder):
    texts = captions(n)
    return lambda: curation.keywords_from_captions(texts), lambda: plain.caption_keywords(texts)


@timing("`keywords_from_images`", "photos", 5, 50)
def _(n, folder):
    pool, files = photo_pool(folder, n)
    return (
        lambda: curation.keywords_from_images(pool, lambda image: image.mode),
        lambda: [Image.open(file).convert("RGB").mode.split(",") for file in files],
    )


@timing("`write_contact_sheet`", "photos", 10, 100)
def _(n, folder):
    files = photo_pool(folder, n)[1]
    sections = {"All": [(file, "") for file in files]}
    return (
        lambda: curation.write_contact_sheet(fresh(folder), sections),
        lambda: plain.contact_sheet(fresh(folder), files),
    )


@timing("`copy_images`", "photos", 10, 300)
def _(n, folder):
    pool = photo_pool(folder, n)[0]

    def theirs():
        (target := fresh(folder)).mkdir()
        for rank, name in enumerate(pd.read_parquet(pool / "metadata.parquet")["path"]):
            shutil.copyfile(pool / name, target / f"{rank}_{name}")

    return lambda: curation.copy_images(pool, np.arange(n), fresh(folder)), theirs


@timing("`skdiverse embed`", "photos", 4, 40)
def _(n, folder):
    write_photos(photos := folder / "photos", (1600, 1200), n)
    ours = ("-m", "skdiverse", "embed", photos, "--model", IMAGE_MODEL, "-o")
    return (
        lambda: python(*ours, fresh(folder)),
        lambda: python(*PLAIN, "embed_command", IMAGE_MODEL, photos, fresh(folder)),
    )


@timing("`skdiverse review`, to the labelling page", "rows", 30_000, 300_000)
def _(n, folder):
    pool = write_pool(folder, embeddings(n), path="image.jpg")
    project, _ = labelled(embeddings(n), pool, folder / "project")
    project.mark_clusters(dict.fromkeys(project.ask_clusters(), "mixed"))
    np.save(folder / "labels.npy", project.labels())
    return (
        lambda: our_first_page(folder / "project"),
        lambda: first_page(*PLAIN, "serve", pool, "label"),
    )
