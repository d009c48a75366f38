"""
Does a narrow stimulus set generalise?
======================================

Figures 2D and 2E of Roth and Hebart. The pool is cut into six groups of clusters. A decoder is
tested on one group, after training on rows from the others.

These are not LAION's embeddings, and there is no fMRI: the responses are simulated. The pool is
scikit-learn's 1,797 images of digits, with their pixels as features. To use real embeddings, set
the environment variable ``SKDIVERSE_EMBEDDINGS`` to a ``.npy`` file; that takes a few minutes.
"""

import os

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeCV
from sklearn.metrics import make_scorer

from skdiverse import RandomSelector, StratifiedSelector
from skdiverse.datasets import load_pool, make_embedding_ood
from skdiverse.inspection import DiversityCurveDisplay, SelectionCurveDisplay
from skdiverse.metrics import cluster_accuracy

pool = load_pool(os.environ.get("SKDIVERSE_EMBEDDINGS") or load_digits().data)
pool = RandomSelector(min(len(pool), 50_000), random_state=0).fit(pool).subset_
data = make_embedding_ood(pool, n_clusters="auto", random_state=0)

decoding = (RidgeCV(), data.responses, data.features)
options = {
    "stimulus": "y",  # in decoding, the features of the stimuli are the targets
    "cv": data.cv,
    "scoring": make_scorer(
        cluster_accuracy, centers=data.centers, metric="cosine", standardize=True, average="macro"
    ),
    "test_size": 1000,
    "random_state": 0,
    "score_name": "Accuracy on the held-out group",
}

# %%
# The same number of rows, from more groups (2D)
# ----------------------------------------------

DiversityCurveDisplay.from_estimator(*decoding, **options)

# %%
# A fixed set beside random and stratified rows (2E)
# --------------------------------------------------
# The paper tests THINGS and NSD. Our stand-in draws its rows from two of the groups. In each split
# it loses those of the held-out group, and the baselines get as many rows as it has left.
#
# Put the positions of your own set in place of ``narrow``. For a set from outside the pool, take
# ``own = data.simulate(embeddings)`` and pass ``(own.responses, own.features)``.

two_groups = np.flatnonzero(data.cluster_group < 2)
narrow = np.random.default_rng(0).permutation(two_groups)[: min(len(pool) // 10, 6000)]
sets = {"narrow set": narrow, "random": RandomSelector(), "stratified": StratifiedSelector()}
display = SelectionCurveDisplay.from_estimator(sets, *decoding, strata=data.labels, **options)
print(display.curve)
plt.show()
