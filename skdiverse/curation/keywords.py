"""A list of keywords for each image, which is what the concept shift is measured on."""

from __future__ import annotations

import functools
import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from skdiverse._engine.files import PathLike
from skdiverse._engine.formats.images import load_image
from skdiverse._engine.progress import progress, verbosity
from skdiverse._engine.rows import batches
from skdiverse._engine.threads import parallel_map
from skdiverse.curation._storage import relative_path
from skdiverse.curation.image_files import image_paths
from skdiverse.curation.review.store import Store
from skdiverse.datasets import load_pool

# scikit-learn's list holds some things that can be photographed.
_STOP_WORDS = ENGLISH_STOP_WORDS - {"back", "bill", "bottom", "can", "fire", "mill", "top", "well"}
_ADDRESS = re.compile(r"https?://\S+|www\.\S+|<[^<>]*>|\.(?:jpe?g|png|gif|webp)\b")
_CONTRACTION = re.compile(r"\b\w+n['\u2019]t\b|\b['\u2019](?:ll|re|ve)\b")
# Vowel signs and accents are part of a word, but \w does not match them.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
_LETTER = rf"(?:[^\W\d_][{_MARKS}]*)"
_WORD = re.compile(rf"{_LETTER}{{2,}}(?:-{_LETTER}+)*|{_LETTER}-{_LETTER}+")
_DECODED_AT_ONCE = 8
_SEPARATOR = re.compile(r"[,;\n]")
_DECORATION = re.compile(rf"^\W*(?:\d+[.)]\s+)?\W*|[^\w{_MARKS}]+$")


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
    words_of = functools.cache(_words)  # most of what lies between two spaces has been seen before
    return [
        list({word: None for token in _plain(caption).split() for word in words_of(token)})
        for caption in captions
    ]


def _plain(caption: Any) -> str:
    """The caption in lower case, without HTML."""
    if isinstance(caption, str):
        text = unicodedata.normalize("NFKC", html.unescape(caption)).lower()
        return _ADDRESS.sub(" ", text) if "<" in text else text
    if isinstance(caption, Iterable):
        raise ValueError(f"An image's caption must be one text, not {caption!r}.")
    return ""


def _words(token: str) -> tuple[str, ...]:
    if token.isalpha():
        return () if len(token) < 2 or token in _STOP_WORDS else (token,)
    found = _WORD.findall(_CONTRACTION.sub(" ", _ADDRESS.sub(" ", token)))
    return tuple(word for word in found if word not in _STOP_WORDS)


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
    names = [str(path) if cache is None else relative_path(path, start=cache) for path in paths]
    with closing(Store(cache)) as store, verbosity(verbose):
        known = store.values("keywords")
        new = [job for job in dict(zip(names, paths, strict=True)).items() if job[0] not in known]
        with progress(len(new), "Describing", unit="image") as advance:
            for cut in batches(len(new), _DECODED_AT_ONCE):
                # All before the first is described, so that the model has every core to itself.
                images = list(parallel_map(lambda job: load_image(job[1]), new[cut]))
                for (name, path), image in zip(new[cut], images, strict=True):
                    known[name] = _tidy(describe(image), path)
                    store.record("keywords", {name: known[name]}, "model")
                    advance(1)
    return [list(known[name]) for name in names]


def _tidy(answer: Any, path: Path) -> list[str]:
    """Language models wrap their lists in bullets, numbers, brackets and quotes."""
    if isinstance(answer, str):
        answer = _SEPARATOR.split(answer)
    parts = list(answer) if isinstance(answer, Iterable) else [answer]
    if isinstance(answer, Mapping) or not all(isinstance(part, str) for part in parts):
        raise ValueError(f"describe must return text or a list of texts; for {path}: {answer!r}.")
    return list(dict.fromkeys(filter(None, map(_bare, parts))))


def _bare(keyword: str) -> str:
    bare = _DECORATION.sub("", keyword).lower()
    return bare + ")" * (bare.count("(") - bare.count(")"))  # as in "crane (bird)"
