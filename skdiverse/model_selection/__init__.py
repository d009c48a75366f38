"""Will a model trained on a set generalise, and how large must the set be?"""

from skdiverse.model_selection._clusters import ClusterKFold, LeaveClusterGroupOut
from skdiverse.model_selection._diagnosis import SplitDiagnosis, diagnose_split
from skdiverse.model_selection._diversity_curve import diversity_curve
from skdiverse.model_selection._isolation import IsolationSplit
from skdiverse.model_selection._score_curve import ScoreCurve
from skdiverse.model_selection._selection_curve import selection_curve

__all__ = [
    "ClusterKFold",
    "IsolationSplit",
    "LeaveClusterGroupOut",
    "ScoreCurve",
    "SplitDiagnosis",
    "diagnose_split",
    "diversity_curve",
    "selection_curve",
]
