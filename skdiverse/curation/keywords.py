"""A list of keywords for each image, which is what the concept shift is measured on."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from skdiverse._engine.files import PathLike
from skdiverse._engine.images import image_paths, load_image
from skdiverse._engine.progress import progress, verbosity
from skdiverse.curation.review.store import Store
from skdiverse.datasets import load_pool

# scikit-learn's list holds some things that can be photographed.
_STOP_WORDS = ENGLISH_STOP_WORDS - {"back", "bill", "bottom", "can", "fire", "mill", "top", "well"}
_ADDRESS = re.compile(r"https?://\S+|www\.\S+|<[^<>]*>|\.(?:jpe?g|png|gif|webp)\b")
_WORD = re.compile(r"[^\W\d_]{2,}(?:-[^\W\d_]+)*|[^\W\d_]-[^\W\d_]+")
_SEPARATOR = re.compile(r"[,;\n]")
_DECORATION = re.compile(r"""^\W*(?:\d+[.)]\s+)?\W*|\W+$""")


def keywords_from_captions(captions: Iterable[Any]) -> list[list[str]]:
    """Return each caption's distinct words, in lower case, without English stop words.

    Parameters
    ----------
    captions : iterable of str
        Such as ``pool.metadata["caption"]``. A missing caption gives no keywords.

    Examples
    --------
    >>> keywords_from_captions(["A dog, and a DOG by the fire", None])
    [['dog', 'fire'], []]
    """
    if isinstance(captions, str) or hasattr(captions, "columns"):
        raise ValueError("Pass one caption per image, such as pool.metadata['caption'].")
    return [_words(caption) if isinstance(caption, str) else [] for caption in captions]


def _words(caption: str) -> list[str]:
    text = _ADDRESS.sub(" ", unicodedata.normalize("NFKC", caption).lower())
    return [word for word in dict.fromkeys(_WORD.findall(text)) if word not in _STOP_WORDS]


def keywords_from_images(
    pool: Any,
    describe: Callable[[Any], str | Iterable[str]],
    *,
    rows: Any = None,
    cache: PathLike | None = None,
    verbose: bool = False,
) -> list[list[str]]:
    """Ask any function, such as a vision-language model, for each image's keywords.

    Parameters
    ----------
    pool : Pool or path
        Its metadata needs the column ``path``.
    describe : callable
        Takes an upright RGB Pillow image. Returns keywords, as a list or as one text with
        commas or line breaks between them.
    rows : array-like of int, optional
        By default every row.
    cache : path, optional
        A folder in which each answer is saved at once, so that a rerun asks only for the rest.
        Answers are looked up by image file: give each model or prompt a folder of its own.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    list of list of str
        Distinct lower-case keywords for each row.

    Examples
    --------
    >>> keywords_from_images("pool/", lambda image: "Heron, lake", rows=[7])  # doctest: +SKIP
    [['heron', 'lake']]
    """
    pool = load_pool(pool)
    paths = image_paths(pool, np.arange(len(pool)) if rows is None else rows)
    if cache is not None:
        Path(cache).mkdir(parents=True, exist_ok=True)
    store = Store(cache)
    known, keywords = store.values("keywords"), []
    with verbosity(verbose), progress(len(paths), "Describing", unit="image") as advance:
        for path in paths:
            key = str(path.resolve())
            if key not in known:
                known[key] = _tidy(describe(load_image(path)), path)
                store.record("keywords", {key: known[key]}, "model")
            keywords.append(list(known[key]))
            advance(1)
    return keywords


def _tidy(answer: Any, path: Path) -> list[str]:
    """Language models wrap their lists in bullets, numbers, brackets and quotes."""
    if isinstance(answer, str):
        answer = _SEPARATOR.split(answer)
    parts = list(answer) if isinstance(answer, Iterable) else [answer]
    if not all(isinstance(part, str) for part in parts):
        raise ValueError(f"describe must return text or a list of texts; for {path}: {answer!r}.")
    return list(dict.fromkeys(filter(None, (_DECORATION.sub("", p).lower() for p in parts))))
