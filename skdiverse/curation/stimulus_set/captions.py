"""Flagging captions with a text classifier, so that reviewers are warned of a pool."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.progress import progress
from skdiverse._engine.rows import batches

#: Captions to whether each is flagged.
Classifier = Callable[[list[str]], Any]

_BATCH = 64


def load_classifier(model: str, labels: Sequence[str]) -> Classifier:
    """A Hugging Face text-classification model, which flags a caption with one of ``labels``."""
    pipeline = require("transformers", extra="images").pipeline("text-classification", model=model)
    known, wanted = list(pipeline.model.config.id2label.values()), set(map(str.lower, labels))
    if wanted.isdisjoint(map(str.lower, known)):
        raise ValueError(f"{model} has the labels {known}. Name the unsafe ones in flagged_labels.")
    longest = min(pipeline.tokenizer.model_max_length, 128)

    def classify(captions: list[str]) -> list[bool]:
        answers = pipeline(captions, batch_size=_BATCH, truncation=True, max_length=longest)
        return [answer["label"].lower() in wanted for answer in answers]

    return classify


def flag_captions(classifier: Classifier, captions: Sequence[str]) -> np.ndarray:
    """Classify each distinct caption once. An empty one is not flagged."""
    distinct = sorted(set(captions) - {""}, key=lambda text: (len(text), text))  # little padding
    flagged: dict[str, bool] = {"": False}
    with progress(len(distinct), "Screening", unit="caption") as advance:
        for cut in batches(len(distinct), 4 * _BATCH):
            answers = np.asarray(classifier(distinct[cut]))
            if answers.dtype != bool or answers.shape != (len(distinct[cut]),):
                raise ValueError(
                    "flag_captions must return True or False for each caption, not an array of "
                    f"{answers.dtype} with shape {answers.shape}."
                )
            flagged.update(zip(distinct[cut], answers.tolist(), strict=True))
            advance(len(answers))
    return np.array([flagged[caption] for caption in captions], bool)
