"""
What does a set miss?
=====================

Roth and Hebart's Figure 1 asks how much of a pool two well-known stimulus sets reach. Here the
pool is scikit-learn's handwritten digits, and the two narrow sets hold only some of the digits.
"""

# %%
# Two narrow sets and a diverse one
# ---------------------------------
# A set can be embeddings from outside the pool, positions in it, or a fitted selector.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skdiverse import KMeansSelector
from skdiverse.inspection import CoverageMapDisplay, SpectrumDisplay, compare_subsets
from skdiverse.metrics import ClusterCoverage

pool, others, _, digit = train_test_split(*load_digits(return_X_y=True), random_state=0)
narrow = {
    "round": others[np.isin(digit, (0, 6, 8, 9))][:150],
    "angular": others[np.isin(digit, (1, 4, 7, 9))][:150],
}
sets = {**narrow, "k-means": KMeansSelector(150, random_state=0).fit(pool)}
compare_subsets(sets, pool).round(2)

# %%
# Where the gaps lie
# ------------------
clusters = ClusterCoverage().fit(pool)
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), width_ratios=(5, 4), layout="constrained")
CoverageMapDisplay.from_estimator(clusters, narrow, ax=left)
SpectrumDisplay.from_subsets(sets, pool, ax=right)

# %%
# What both narrow sets miss
# --------------------------
# Each column holds the most central rows of one of the largest clusters that neither reaches.
figure, axes = plt.subplots(3, 10, figsize=(8, 2.9), layout="constrained")
for column, gap in zip(axes.T, clusters.gaps(*narrow.values(), n_examples=3), strict=False):
    column[0].set_title(f"{gap.size} rows", fontsize="medium")
    for ax, row in zip(column, gap.rows, strict=True):
        ax.imshow(pool[row].reshape(8, 8), cmap="gray_r")
        ax.set_axis_off()
plt.show()
