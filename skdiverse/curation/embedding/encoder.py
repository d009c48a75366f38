"""A Hugging Face model as a function from inputs to one embedding each."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.rows import batches
from skdiverse._engine.threads import parallel_map, threads

# On a CPU, a small batch keeps its activations in the cache.
_CPU_BATCH, _GPU_BATCH = {"image": 8, "text": 32}, 64


class Encoder:
    """The image tower or the text tower (``kind``) of a model, on a device."""

    def __init__(self, name: str, kind: str, device: str | None) -> None:
        transformers = require("transformers", extra="images")
        self.kind, self.device = kind, _pick_device(device)
        try:
            with _quietly(transformers.logging):
                model, report = transformers.AutoModel.from_pretrained(
                    name, dtype="float32", output_loading_info=True, trust_remote_code=False
                )
        except (OSError, ValueError) as error:
            raise OSError(
                f"Cannot load the model {name!r}, which must be a name on the Hugging Face hub "
                f"or a folder written by save_pretrained: {str(error).splitlines()[0]}"
            ) from error
        # Weights that a checkpoint lacks are drawn at random. ViT's classifiers lack the pooler.
        missing = sorted(report["missing_keys"])
        self._has_pooler = not missing
        if missing := [key for key in missing if not key.startswith("pooler.")]:
            raise ValueError(f"The model {name!r} has no weights for {missing[0]}.")
        self.has_two_towers = hasattr(model, f"get_{kind}_features")
        wanted = "pixel_values" if kind == "image" else "input_ids"
        if not self.has_two_towers and model.main_input_name != wanted:
            raise ValueError(f"The model {name!r} does not embed {kind}s. CLIP embeds both.")
        self.model = model.eval().to(self.device)
        if kind == "image" and model.config.model_type in ("clip", "dinov2"):
            _skip_unread_tokens(getattr(model, "vision_model", model))
        preparer = (
            transformers.AutoImageProcessor if kind == "image" else transformers.AutoTokenizer
        )
        with _quietly(transformers.logging):
            self.preparer = preparer.from_pretrained(name, trust_remote_code=False)

    def map(
        self,
        prepare: Callable[[Sequence[Any]], tuple[Any, Any]],
        items: Sequence[Any],
        batch_size: int | None,
        n_jobs: int | None,
    ) -> Iterator[tuple[np.ndarray | None, Any]]:
        """Yield ``(embeddings, notes)`` per batch; ``prepare`` gives ``(inputs or None, notes)``.

        Each thread takes a batch from the files to the embeddings. On a CPU this is faster than
        spreading every product over all cores, and the results do not depend on ``n_jobs``.
        """
        on_cpu = self.device.type == "cpu"
        turn = nullcontext() if on_cpu else threading.Lock()

        def run(cut: slice) -> tuple[np.ndarray | None, Any]:
            inputs, notes = prepare(items[cut])
            with turn:
                return None if inputs is None else self.forward(inputs), notes

        size = batch_size or (
            _even_size(len(items), _CPU_BATCH[self.kind]) if on_cpu else _GPU_BATCH
        )
        with threads(n_jobs), _one_torch_thread():
            yield from parallel_map(run, list(batches(len(items), size)))

    def forward(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        import torch

        tensors = {key: torch.from_numpy(value).to(self.device) for key, value in inputs.items()}
        with torch.inference_mode():
            return self._pooled(tensors).float().cpu().numpy().copy()

    def _pooled(self, tensors: dict[str, Any]) -> Any:
        if self.has_two_towers:
            return getattr(self.model, f"get_{self.kind}_features")(**tensors).pooler_output
        output = self.model(**tensors)
        if self.kind == "text":  # the mean over tokens, as sentence-transformers are trained
            mask = tensors["attention_mask"].unsqueeze(-1)
            return (output.last_hidden_state * mask).sum(1) / mask.sum(1).clamp(min=1)
        if self._has_pooler and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.flatten(2).mean(2)


def _even_size(n_items: int, largest: int) -> int:
    """A batch size that gives a multiple of four batches, so that a small job keeps cores busy."""
    return math.ceil(n_items / (4 * math.ceil(n_items / (4 * largest))))


def _skip_unread_tokens(tower: Any) -> None:
    """Only the class token of the last layer is read, so its MLP can skip the patches."""
    mlps = [module for name, module in tower.named_modules() if name.endswith(".mlp")]
    mlps[-1].register_forward_pre_hook(_class_token)


def _class_token(_: Any, inputs: tuple[Any]) -> Any:
    return inputs[0][:, :1]


def _pick_device(name: str | None) -> Any:
    torch = require("torch", extra="images")
    if name is None:
        has_mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"torch cannot use the device {name!r}: {error}") from error


@contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """Hide transformers' bar and its report on unused weights. Downloads still show theirs."""
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
