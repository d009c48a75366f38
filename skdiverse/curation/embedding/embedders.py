"""Images and texts to embeddings, as scikit-learn transformers on Hugging Face models."""

from __future__ import annotations

import os
import threading
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize

from skdiverse._engine.extras import require
from skdiverse._engine.formats.images import as_rgb, load_image, upright
from skdiverse._engine.parameters import check_count
from skdiverse._engine.progress import progress, verbosity
from skdiverse.curation.embedding.encoder import Encoder

DEFAULT_MODEL = "openai/clip-vit-base-patch32"

_LONGEST_SHAPE = 16  # a 1 x 10,000 spacer, enlarged to the model's height, would take gigabytes


class _Embedder(TransformerMixin, BaseEstimator):
    _kind: str

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        normalize: bool = True,
        batch_size: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.normalize = normalize
        self.batch_size = batch_size
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the model. Nothing is learned from ``X``."""
        self._encoder()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return one float32 row for each item of ``X``. No ``fit`` is needed first."""
        if isinstance(X, str | os.PathLike):
            raise ValueError(f"Expected a list of {self._kind}s, not the single value {X!r}.")
        if (shape := getattr(X, "shape", ()))[2:] in ((3,), (4,)):
            raise ValueError(f"An array of shape {shape} is one colour image. Put it in a list.")
        if hasattr(X, "columns"):
            if X.shape[1] != 1:
                raise ValueError(f"Expected one column of {self._kind}s, not {X.shape[1]}.")
            X = np.asarray(X)[:, 0]
        items = list(X)
        if not items:
            raise ValueError(f"There are no {self._kind}s to embed.")
        parts, order = [], self._order(items)
        with verbosity(self.verbose), progress(len(items), "Embedding", unit=self._kind) as advance:
            for rows, notes in self._batches([items[i] for i in order]):
                for note in notes:
                    if isinstance(note, OSError):
                        raise note
                parts.append(rows)
                advance(len(notes))
        return np.concatenate(parts)[np.argsort(order)]

    @property
    def attrs(self) -> dict[str, Any]:
        """What a pool records about its embeddings: the model and the normalisation."""
        folder = Path(self.model)
        name = folder.resolve().as_posix() if folder.is_dir() else os.fspath(self.model)
        return {"model": name, "normalized": bool(self.normalize)}

    def _batches(self, items: Sequence[Any]) -> Generator[tuple[Any, list[Any]]]:
        """Per batch: the rows of its usable items, and for each item a note or an OSError."""
        if self.batch_size is not None:
            check_count(self.batch_size, "batch_size")
        for rows, notes in self._encoder().map(self._prepare, items, self.batch_size, self.n_jobs):
            yield normalize(rows) if self.normalize and rows is not None else rows, notes

    def _order(self, items: Sequence[Any]) -> Sequence[int]:
        """The order in which to embed the items."""
        return range(len(items))

    def _prepare(self, items: Sequence[Any]) -> tuple[dict[str, np.ndarray] | None, list[Any]]:
        raise NotImplementedError

    def _encoder(self) -> Encoder:
        wanted = (os.fspath(self.model), self._kind, self.device)
        if getattr(self, "_loaded", None) != wanted:
            self.encoder_, self._loaded = Encoder(*wanted), wanted
        return self.encoder_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags


class ImageEmbedder(_Embedder):
    """Embed images: file paths, Pillow images or arrays of pixels.

    A model with two towers, such as CLIP, gives its projected image features. Any other gives
    its pooled output or, where it has no trained pooler, its class token.

    Parameters
    ----------
    model : str or path, default="openai/clip-vit-base-patch32"
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``.
    normalize : bool, default=True
        Scale each row to unit length.
    batch_size : int, optional
        Images per forward pass. By default up to 8 on a CPU (32 texts), and 64 on a GPU.
    device : str, optional
        A torch device. By default a GPU, if torch sees one.
    n_jobs : int, optional
        Threads. By default as many as BLAS may use.
    verbose : bool, default=False
        Show a progress bar.

    See Also
    --------
    embed_folder : Embeds a folder of any size, and goes on past unreadable files.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> ImageEmbedder("facebook/dinov2-small").transform(load_sample_images().images).shape
    (2, 384)
    """

    _kind = "image"

    def _prepare(self, items: Sequence[Any]) -> tuple[dict[str, np.ndarray] | None, list[Any]]:
        """The notes are each picture's ``info``."""
        processor = self.encoder_.preparer
        inputs, notes = [], list[Any]()
        for item in items:
            try:
                picture = _as_picture(item, _side_needed(processor))
            except OSError as error:
                notes.append(error)
                continue
            # One at a time, so that a batch never holds more than one large picture.
            inputs.append(processor(_central_part(picture), return_tensors="np"))
            notes.append(picture.info)
        if not inputs:
            return None, notes
        return {key: np.concatenate([one[key] for one in inputs]) for key in inputs[0]}, notes


def _as_picture(item: Any, min_side: int | None) -> Any:
    pillow = require("PIL.Image", extra="images")
    if isinstance(item, pillow.Image):
        return as_rgb(upright(item))
    if isinstance(item, str | os.PathLike) or hasattr(item, "read"):
        return load_image(item, min_side=min_side)
    pixels = np.asarray(item)
    if pixels.ndim == 2 and pixels.dtype.kind in "iuf":
        return as_rgb(
            pillow.fromarray(pixels.astype(np.float32 if pixels.dtype.kind == "f" else np.int32))
        )
    if pixels.ndim == 3 and pixels.shape[2] in (3, 4) and pixels.dtype == np.uint8:
        return as_rgb(pillow.fromarray(pixels))
    raise ValueError(
        "An image must be a path, a Pillow image, an array (height, width) or a uint8 array "
        f"(height, width, 3 or 4), not {pixels.dtype} of shape {pixels.shape}."
    )


def _side_needed(processor: Any) -> int | None:
    """The most pixels a side that the processor keeps when it resizes."""
    size = dict(getattr(processor, "size", None) or {})
    side = max((size.get(key) or 0 for key in ("shortest_edge", "height", "width")), default=0)
    if not side or not processor.do_resize:
        return None
    return round(side / (getattr(processor, "crop_pct", None) or 1))


def _central_part(picture: Any) -> Any:
    longest = _LONGEST_SHAPE * min(picture.size)
    if max(picture.size) <= longest:
        return picture
    left, top = (max(side - longest, 0) // 2 for side in picture.size)
    return picture.crop((left, top, picture.width - left, picture.height - top))


class TextEmbedder(_Embedder):
    """Embed texts, such as captions, keywords or the names of concepts.

    A model with two towers, such as CLIP, gives text features in the space of its images. Any
    other gives the mean over tokens. Texts are cut at the model's longest input.

    Parameters
    ----------
    model, normalize, batch_size, device, n_jobs, verbose
        As for `ImageEmbedder`.

    Examples
    --------
    >>> embedder = TextEmbedder("sentence-transformers/all-MiniLM-L6-v2")
    >>> dog, puppy, tax = embedder.transform(["a dog", "a puppy", "income tax"])
    >>> bool(dog @ puppy > dog @ tax)
    True
    """

    _kind = "text"
    _tokenizing = threading.Lock()  # a fast tokenizer changes its own settings on each call

    def _order(self, items: Sequence[Any]) -> Sequence[int]:
        """By length, so that little of a batch is padding."""
        for item in items:
            if not isinstance(item, str):
                raise ValueError(f"Every text must be a string, but one is {item!r}.")
        return sorted(range(len(items)), key=lambda i: -len(items[i]))

    def _prepare(self, items: Sequence[Any]) -> tuple[dict[str, np.ndarray] | None, list[Any]]:
        tokenizer, config = self.encoder_.preparer, self.encoder_.model.config
        positions = getattr(config.get_text_config(), "max_position_embeddings", 512)
        with self._tokenizing:
            tokens = tokenizer(
                list(items),
                # SigLIP reads its last position, so it must be padded as it was in training.
                padding="max_length" if "siglip" in config.model_type else "longest",
                truncation=True,
                max_length=min(tokenizer.model_max_length, positions),
                return_tensors="np",
            )
        return dict(tokens), [None] * len(items)
