"""
Size and diversity on a Gaussian mixture
========================================

Figures 2A and 2B of Roth and Hebart. A linear teacher turns stimuli from 100 clusters into noisy
responses. A ridge decoder learns to invert it, and is tested on clusters that it has never seen.

Everything is simulated: there are no LAION embeddings and no fMRI here. This is one draw of the
mixture, and the mean over new clusters. The paper's median runs higher: see
:doc:`/generalisation` for that, over 20 draws.
"""

import matplotlib.pyplot as plt
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer

from skdiverse import RandomSelector
from skdiverse.datasets import make_gmm_ood
from skdiverse.inspection import SelectionCurveDisplay
from skdiverse.metrics import cluster_accuracy, effective_dimensionality
from skdiverse.model_selection import selection_curve


def decode(data, sizes, n_repeats):
    return selection_curve(
        {"random": RandomSelector()},
        Ridge(fit_intercept=False),
        data.responses,
        data.features,
        sizes,
        stimulus="y",  # in decoding, the features of the stimuli are the targets
        cv=data.cv,
        scoring=make_scorer(cluster_accuracy, centers=data.centers),
        n_repeats=n_repeats,
        random_state=0,
    )


# %%
# More rows help, up to a point (2A)
# ----------------------------------
# Accuracy levels off between 5,000 and 10,000 rows.

data = make_gmm_ood(30_000, random_state=0)
curve = decode(data, [1000, 1500, 2100, 3000, 6000, 10_000, 20_000], n_repeats=2)
SelectionCurveDisplay(curve, score_name="Accuracy on new clusters").plot()

# %%
# More clusters help all the way (2B)
# -----------------------------------
# The same 6,000 rows generalise only if they span the space.

counts, accuracies, dimensions = [20, 40, 60, 80, 100], [], []
for count in counts:
    data = make_gmm_ood(6000, n_train_clusters=count, random_state=0)
    accuracies.append(decode(data, [6000], n_repeats=1).mean("random")[0])
    dimensions.append(effective_dimensionality(data.features[:6000]))

_, ax = plt.subplots(layout="constrained")
ax.plot(counts, accuracies, marker="o")
ax.set_xticks(counts, [f"{n}\n({ed:.0f})" for n, ed in zip(counts, dimensions, strict=True)])
ax.set(xlabel="Clusters trained on (effective dimensionality)", ylabel="Accuracy on new clusters")
plt.show()
