"""Tables, plots and a report that show how sets cover a pool."""

from skdiverse.inspection._comparison import compare_subsets
from skdiverse.inspection._concept_shift import ConceptShiftDisplay
from skdiverse.inspection._curves import DiversityCurveDisplay, SelectionCurveDisplay
from skdiverse.inspection._map import CoverageMapDisplay
from skdiverse.inspection._report import write_report
from skdiverse.inspection._spectra import SpectrumDisplay

__all__ = [
    "ConceptShiftDisplay",
    "CoverageMapDisplay",
    "DiversityCurveDisplay",
    "SelectionCurveDisplay",
    "SpectrumDisplay",
    "compare_subsets",
    "write_report",
]
