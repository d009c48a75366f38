"""
Six strategies on a Gaussian mixture
====================================

Figure 3A of Roth and Hebart. When the clusters of a pool are equal and evenly spread, the size of
the training set matters far more than how it is chosen. The margin strategy is the exception here,
unlike in the paper: it fills each batch from a single cluster.

Everything is simulated: there are no LAION embeddings and no fMRI here. To be quick, this takes up
to 4,000 of 12,000 rows, where the paper takes up to 10,000 of 500,000.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer

import skdiverse as skd
from skdiverse.datasets import make_gmm_ood
from skdiverse.inspection import SelectionCurveDisplay
from skdiverse.metrics import cluster_accuracy


class MarginOnFewVoxels(skd.MarginSelector):
    """The margin strategy fits a model for each voxel, so show it 16 of the 512."""

    def fit(self, X, y, **masks):
        return super().fit(X, np.asarray(y)[:, :16], **masks)


data = make_gmm_ood(12_000, n_ood_clusters=16, random_state=0)
strategies = {
    "random": skd.RandomSelector(),
    "stratified": skd.StratifiedSelector(),
    "k-means": skd.KMeansSelector(),
    "k-center": skd.KCenterSelector(),
    "greedy ED": skd.GreedyEDSelector(),
    "margin": MarginOnFewVoxels(n_clusters=200),
}
display = SelectionCurveDisplay.from_estimator(
    strategies,
    Ridge(fit_intercept=False),
    data.responses,
    data.features,
    [1000, 1500, 2500, 4000],
    stimulus="y",
    cv=data.cv,
    scoring=make_scorer(cluster_accuracy, centers=data.centers),
    strata=data.labels,
    n_repeats=1,
    random_state=0,
    score_name="Accuracy on new clusters",
)
print(display.curve)
plt.show()
