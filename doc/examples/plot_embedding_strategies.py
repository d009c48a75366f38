"""
Six strategies on a real pool
=============================

Figures 3B and 3C of Roth and Hebart: decoding and encoding of held-out clusters, against the
number of stimuli, for each way of choosing them.

These are not LAION's or NSD's embeddings, and there is no fMRI: the responses are simulated. The
pool is scikit-learn's 1,797 images of digits, with their pixels as features. To use real
embeddings, set the environment variable ``SKDIVERSE_EMBEDDINGS`` to a ``.npy`` file. Expect that
to take many minutes, most of them in the margin strategy, which fits a model for each voxel.
"""

import os

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeCV
from sklearn.metrics import make_scorer

import skdiverse as skd
from skdiverse.datasets import load_pool, make_embedding_ood
from skdiverse.inspection import SelectionCurveDisplay
from skdiverse.metrics import cluster_accuracy, correlation_score
from skdiverse.model_selection import ClusterKFold

pool = load_pool(os.environ.get("SKDIVERSE_EMBEDDINGS") or load_digits().data)
pool = skd.RandomSelector(min(len(pool), 50_000), random_state=0).fit(pool).subset_
data = make_embedding_ood(pool, n_clusters="auto", random_state=0)

strategies = {
    "random": skd.RandomSelector(),
    "stratified": skd.StratifiedSelector(),
    "k-means": skd.KMeansSelector(),
    "k-center": skd.KCenterSelector(),
    "greedy ED": skd.GreedyEDSelector(),
    "margin": skd.MarginSelector(),
}
model = RidgeCV(np.logspace(0, 4, 5))
options = {
    "sizes": min(len(pool) // 4, 4000) // np.array([8, 4, 2, 1]),
    "cv": ClusterKFold(5),
    "test_size": 1000,
    "n_repeats": 2,
    "random_state": 0,
}

# %%
# Decoding (3B)
# -------------
# ``stimulus="y"`` points both the splitter and the selectors at the features.

accuracy = make_scorer(
    cluster_accuracy, centers=data.centers, metric="cosine", standardize=True, average="macro"
)
SelectionCurveDisplay.from_estimator(
    strategies,
    model,
    data.responses,
    data.features,
    stimulus="y",
    scoring=accuracy,
    score_name="Cluster accuracy",
    **options,
)

# %%
# Encoding (3C)
# -------------

display = SelectionCurveDisplay.from_estimator(
    strategies,
    model,
    data.features,
    data.responses,
    scoring=make_scorer(correlation_score),
    score_name="Mean r over voxels",
    **options,
)
plt.show()

# %%
# How many random stimuli would do as well?

curve = display.curve
for name in strategies:
    needed = curve.needed("random", curve.mean(name)[1])
    print(f"{curve.x[1]} stimuli by {name} are worth {needed:.0f} random ones")
