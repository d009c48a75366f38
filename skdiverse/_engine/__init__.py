"""The speed work behind the estimators: pools, kernels, nearest rows, k-means, moments."""
