"""How varied a set is, how well it covers a pool, and how well a model predicts."""

from skdiverse.metrics._clusters import ClusterCoverage, cluster_coverage
from skdiverse.metrics._concepts import ConceptShift, concept_divergence
from skdiverse.metrics._distances import coverage_radius, mean_nearest_distance
from skdiverse.metrics._diversity import effective_dimensionality, vendi_score
from skdiverse.metrics._mmd import mmd
from skdiverse.metrics._prediction import cluster_accuracy, correlation_score
from skdiverse.metrics._scorers import CoverageScorer, EffectiveDimensionality
from skdiverse.metrics._subspace import SubspaceCoverage, subspace_coverage

__all__ = [
    "ClusterCoverage",
    "ConceptShift",
    "CoverageScorer",
    "EffectiveDimensionality",
    "SubspaceCoverage",
    "cluster_accuracy",
    "cluster_coverage",
    "concept_divergence",
    "correlation_score",
    "coverage_radius",
    "effective_dimensionality",
    "mean_nearest_distance",
    "mmd",
    "subspace_coverage",
    "vendi_score",
]
