"""Selectors inside pipelines, searches and cross-validation."""

from skdiverse.compose._resampler import Resampler
from skdiverse.compose._subset_estimator import SubsetEstimator
from skdiverse.compose._transformed import TransformedSelector

__all__ = ["Resampler", "SubsetEstimator", "TransformedSelector"]
