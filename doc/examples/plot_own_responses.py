"""
Your own responses, with repeated trials
========================================

Encoding and decoding on trial-by-trial data, and the diversity analysis of Roth and Hebart's
Figure S2. The stand-in data is not fMRI: the responses are simulated from scikit-learn's digits.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeCV
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from skdiverse import StratifiedSelector
from skdiverse.datasets import make_responses
from skdiverse.inspection import DiversityCurveDisplay
from skdiverse.metrics import cluster_accuracy, correlation_score
from skdiverse.model_selection import (
    ClusterKFold,
    IsolationSplit,
    LeaveClusterGroupOut,
    diagnose_split,
)

# %%
# Your data goes here
# -------------------
# Replace these three arrays. ``embeddings`` has a row for each image, ``shown`` names the image of
# each trial, and ``betas`` has a row for each trial and a column for each voxel.

rng = np.random.default_rng(0)
embeddings = load_digits().data / 8
shown = rng.permutation(np.repeat(np.arange(1797), rng.choice([1, 2, 4, 12], 1797)))
betas = make_responses(embeddings[shown], noise=0.5, n_targets=100, random_state=1)

features = embeddings[shown]

# %%
# Encoding
# --------
# ``KFold`` puts trials of one image on both sides, so a model that only remembers does well.
# These splitters keep them together. Identical rows would be enough; ``groups`` also covers trials
# whose features differ, such as crops of one image.

splitters = {
    "KFold": KFold(5),
    "IsolationSplit": IsolationSplit(random_state=0),
    "ClusterKFold": ClusterKFold(5, random_state=0),
    "LeaveClusterGroupOut": LeaveClusterGroupOut(6, random_state=0),
}
for name, cv in splitters.items():
    options = {"cv": cv, "groups": None if name == "KFold" else shown}
    options["scoring"] = make_scorer(correlation_score)
    ridge = cross_val_score(RidgeCV(), features, betas, **options).mean()
    memory = cross_val_score(KNeighborsRegressor(5), features, betas, **options).mean()
    print(f"{name:>20}: r = {ridge:.2f} by ridge, {memory:.2f} by nearest neighbours")

# %%
# How hard is each split?
# -----------------------
# ``IsolationSplit`` moves the test images away from the training images, while the two sides stay
# as alike as in a random split (an MMD² ratio near 1). Holding out clusters changes both.

figure, ax = plt.subplots(layout="constrained")
for name, cv in splitters.items():
    train, test = next(cv.split(features))
    found = diagnose_split(features, train, test, metric="centered-cosine")
    ax.ecdf(found.distances, label=f"{name}: MMD² ratio {found.mmd_ratio:.1f}")
ax.set(xlabel="Distance to the nearest training trial", ylabel="Share of test trials")
figure.legend(loc="outside lower center", ncols=2, frameon=False)

# %%
# Decoding, from more and more clusters (S2)
# ------------------------------------------
# Now the features are ``y``, and the splitter must be told so. Each of eight clusters is held out
# in turn. The training set is always 80 images, with all their trials, stratified over some of
# the other clusters.

cv = LeaveClusterGroupOut(8, n_clusters=8, split_on="y", random_state=0)
clusters = cv.clusters(betas, features, groups=shown)
DiversityCurveDisplay.from_estimator(
    RidgeCV(np.logspace(0, 3, 4)),
    betas,
    features,
    StratifiedSelector(80),
    stimulus="y",
    cv=cv,
    groups=shown,
    strata=clusters.labels,
    scoring=make_scorer(cluster_accuracy, centers=clusters.centers),
    random_state=0,
    score_name="Accuracy on the held-out cluster",
)
plt.show()
