"""What a page of the manual expects its reader to bring: files, names, and answers to a review."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import wordfreq

from skdiverse.curation import LabellingProject, StimulusSet
from skdiverse.curation.embedding.embedders import DEFAULT_MODEL
from skdiverse.datasets import make_gmm_pool
from tests.curation.pools import blotches, write_images, write_pool
from tests.curation.stimulus_set.studies import cloud, review_all


def _image_pool(n_rows):
    names = [f"photos/{path.name}" for path in write_images(Path("pool/photos"), 10)]
    write_pool(Path("pool"), cloud(n_rows), {"path": np.resize(names, n_rows)})


def _default_model(request):
    """A local folder goes before the hub's model of that name."""
    shutil.copytree(request.getfixturevalue("tiny_clip"), DEFAULT_MODEL)


def _reviewer(request, answer):
    """The review page waits for a person, and has tests of its own."""
    request.getfixturevalue("monkeypatch").setattr(
        "skdiverse.curation.review.server.serve", lambda project, **_: answer(project)
    )


def command_line(request, text):
    _image_pool(300)


def coverage(request, text):
    X = make_gmm_pool(700, n_features=16, random_state=0)[0]
    np.save("pool.npy", X[:600])
    np.save("nsd.npy", X[600:])
    pd.DataFrame({"row": range(50)}).to_csv("picks.csv", index=False)
    _default_model(request)
    words = list(filter(str.isalpha, wordfreq.top_n_list("en", 300)))
    pd.DataFrame({"Word": words, "Conc.M": 5.0}).to_csv("concreteness.txt", sep="\t", index=False)
    return {"keywords": np.resize(words, (3000, 2)).tolist()}


def images(request, text):
    def label_all(folder):
        project = LabellingProject(folder)
        project.tell(np.arange(60), np.arange(60) % 5 > 0)

    Path("photos").mkdir()
    for seed in range(60):
        blotches(seed, (400, 400)).save(f"photos/{seed}.jpg")
    _default_model(request)
    _reviewer(request, label_all)


def stimulus_set(request, text):
    _image_pool(5000)
    Path("study.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1], "utf-8")
    _reviewer(request, lambda project: review_all(StimulusSet("study.toml", project)))


INPUTS = {
    f"{prepare.__name__.replace('_', '-')}.md": prepare
    for prepare in (command_line, coverage, images, stimulus_set)
}
