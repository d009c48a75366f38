"""From a folder of images to a finished stimulus set."""

from skdiverse.curation.concepts import check_concepts
from skdiverse.curation.contact_sheet import write_contact_sheet
from skdiverse.curation.copies import copy_images
from skdiverse.curation.embedding.embedders import ImageEmbedder, TextEmbedder
from skdiverse.curation.embedding.folder import embed_folder
from skdiverse.curation.keywords import keywords_from_captions, keywords_from_images
from skdiverse.curation.labelling.calibration import (
    PrecisionNotReachedError,
    calibrate_threshold,
)
from skdiverse.curation.labelling.criterion_filter import CriterionFilter, kept_coverage
from skdiverse.curation.labelling.project import LabellingProject
from skdiverse.curation.metadata_filters import filter_metadata
from skdiverse.curation.stimulus_set.pipeline import StimulusSet

__all__ = [
    "CriterionFilter",
    "ImageEmbedder",
    "LabellingProject",
    "PrecisionNotReachedError",
    "StimulusSet",
    "TextEmbedder",
    "calibrate_threshold",
    "check_concepts",
    "copy_images",
    "embed_folder",
    "filter_metadata",
    "kept_coverage",
    "keywords_from_captions",
    "keywords_from_images",
    "write_contact_sheet",
]
