"""A list of keywords for each image, which is what the concept shift is measured on."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from skdiverse._engine.files import PathLike
from skdiverse._engine.formats.images import image_paths, load_image
from skdiverse._engine.progress import progress, verbosity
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
    return [_words(caption) for caption in captions]


def _words(caption: Any) -> list[str]:
    if not isinstance(caption, str):
        if isinstance(caption, Iterable):
            raise ValueError(f"An image's caption must be one text, not {caption!r}.")
        return []
    text = unicodedata.normalize("NFKC", html.unescape(caption)).lower()
    text = _CONTRACTION.sub(" ", _ADDRESS.sub(" ", text))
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
    if isinstance(answer, Mapping) or not all(isinstance(part, str) for part in parts):
        raise ValueError(f"describe must return text or a list of texts; for {path}: {answer!r}.")
    return list(dict.fromkeys(filter(None, map(_bare, parts))))


def _bare(keyword: str) -> str:
    bare = _DECORATION.sub("", keyword).lower()
    return bare + ")" * (bare.count("(") - bare.count(")"))  # as in "crane (bird)"
