"""Does a pool hold pictures of every concept in a list?"""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.files import PathLike
from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.pools.space import check_same_space
from skdiverse.curation._exclusion import kept_mask
from skdiverse.curation.contact_sheet import write_contact_sheet
from skdiverse.curation.embedding.embedders import TextEmbedder
from skdiverse.curation.image_files import check_has_paths, known_image_paths
from skdiverse.datasets import load_pool
from skdiverse.neighbors import NeighborSearch


@dataclass(frozen=True, eq=False)
class ConceptMatches:
    """The nearest images of each concept, from `check_concepts`.

    Attributes
    ----------
    table : DataFrame
        ``concept``, ``rank`` (from 0), ``row``, ``cosine``, then the pool's metadata.
    pool : Pool
    """

    table: Any
    pool: Pool

    def write_contact_sheet(self, path: PathLike, *, n_images: int = 100) -> None:
        """Write the nearest images as HTML, the concepts with the weakest best match first."""
        check_has_paths(self.pool)
        shown = self.table[self.table["rank"] < check_count(n_images, "n_images")]
        groups = sorted(shown.groupby("concept", sort=False), key=lambda g: g[1]["cosine"].max())
        sections = {
            concept: zip(
                known_image_paths(self.pool, group["row"]),
                map("{:.3f} · row {}".format, group["cosine"], group["row"]),
                strict=True,
            )
            for concept, group in groups
        }
        write_contact_sheet(path, sections, title="Nearest images of each concept", size=112)


def check_concepts(
    pool: Any,
    concepts: Iterable[str],
    embedder: TextEmbedder | None = None,
    *,
    n_images: int = 100,
    prompt: str = "{}",
    exclude: Any = None,
) -> ConceptMatches:
    """Find each concept's nearest images, by the cosine between text and image embeddings.

    Parameters
    ----------
    pool : Pool, array or path
        Embeddings from a model that also embeds text, such as CLIP.
    concepts : iterable of str
    embedder : TextEmbedder, optional
        By default the model that the pool names.
    n_images : int, default=100
    prompt : str, default="{}"
        The text that is embedded, such as ``"a photo of a {}"``.
    exclude : ndarray of bool, optional
        Rows to leave out, so that the check sees the filtered pool.

    Returns
    -------
    ConceptMatches
        With a ``table`` and a ``write_contact_sheet`` method.

    Examples
    --------
    >>> matches = check_concepts("pool/", ["heron", "volcano"])  # doctest: +SKIP
    >>> matches.write_contact_sheet("concepts.html")  # doctest: +SKIP
    """
    pandas = require("pandas", extra="images")
    pool = load_pool(pool)
    check_count(n_images, "n_images")
    if isinstance(concepts, str | os.PathLike):
        raise ValueError(f"Expected a list of concepts, not the single value {concepts!r}.")
    if hasattr(concepts, "columns"):
        raise ValueError("Expected a list of concepts, not a table. Pass one of its columns.")
    if "{}" not in prompt:
        raise ValueError(f"The prompt needs {{}} where the concept goes: {prompt!r}.")
    given = pandas.Series(list(concepts), dtype=object).dropna()  # a spreadsheet's empty cells
    names = list(dict.fromkeys(filter(None, (str(name).strip() for name in given))))
    if not names:
        raise ValueError("The list of concepts is empty.")
    kept = np.flatnonzero(kept_mask(exclude, len(pool)))
    if embedder is None:
        if "model" not in pool.attrs:
            raise ValueError("The pool does not name its model: pass TextEmbedder(that model).")
        embedder = TextEmbedder(pool.attrs["model"])
    texts = embedder.transform([prompt.replace("{}", name) for name in names])
    check_same_space({"model": embedder.attrs["model"]}, texts.shape[1], "the text", pool)

    k = min(n_images, len(kept))
    search = NeighborSearch(n_neighbors=k, metric="cosine").fit(pool[kept])
    distances, places = search.kneighbors(texts)
    rows = kept[places.ravel()]
    table = pandas.DataFrame(
        {
            "concept": np.repeat(names, k),
            "rank": np.tile(np.arange(k), len(names)),
            "row": rows,
            "cosine": 1 - distances.ravel() ** 2 / 2,
        }
    )
    if (metadata := pool[rows].metadata) is not None:
        table = table.join(metadata.rename(columns={name: f"{name}_metadata" for name in table}))
    return ConceptMatches(table, pool)
