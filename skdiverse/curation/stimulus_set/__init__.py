"""A multi-participant stimulus set, built as LAION-fMRI's was. Each stage also works alone."""

from skdiverse.curation.stimulus_set.assignment import assign_participants
from skdiverse.curation.stimulus_set.candidates import CandidatePools, candidate_pools
from skdiverse.curation.stimulus_set.decisions import Batch, Review
from skdiverse.curation.stimulus_set.pipeline import Status, StimulusSet
from skdiverse.curation.stimulus_set.pixels import export_images
from skdiverse.curation.stimulus_set.prototypes import Prototypes, select_prototypes
from skdiverse.curation.stimulus_set.slots import Slots, shared_slots
from skdiverse.curation.stimulus_set.surplus import drop_surplus

__all__ = [
    "Batch",
    "CandidatePools",
    "Prototypes",
    "Review",
    "Slots",
    "Status",
    "StimulusSet",
    "assign_participants",
    "candidate_pools",
    "drop_surplus",
    "export_images",
    "select_prototypes",
    "shared_slots",
]
