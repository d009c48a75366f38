"""`StimulusSet`: run whatever can run, then say what the study waits for."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from skdiverse._engine.extras import require
from skdiverse._engine.files import PathLike
from skdiverse._engine.progress import verbosity
from skdiverse._engine.threads import threads
from skdiverse.curation._storage import write_json
from skdiverse.curation.stimulus_set import messages
from skdiverse.curation.stimulus_set.assignment import find_supply, with_loans
from skdiverse.curation.stimulus_set.captions import Classifier
from skdiverse.curation.stimulus_set.criteria import note_change
from skdiverse.curation.stimulus_set.decisions import TASK, Review
from skdiverse.curation.stimulus_set.export import Export, versions
from skdiverse.curation.stimulus_set.inputs import Inputs
from skdiverse.curation.stimulus_set.pairs import write_pairs
from skdiverse.curation.stimulus_set.project import EXPORTS, PAIR_SHEETS, Project
from skdiverse.curation.stimulus_set.resuming import changes
from skdiverse.curation.stimulus_set.stages import Stages
from skdiverse.curation.stimulus_set.study import parse_study, read_study
from skdiverse.exceptions import PoolExhaustedError


@dataclass(frozen=True)
class Status:
    """Where a run stopped. Printing it says what to do next.

    Attributes
    ----------
    done : bool
        Whether the set is exported.
    n_pending : int
        The images that wait for review.
    message : str
    """

    done: bool
    n_pending: int
    message: str

    def __str__(self) -> str:
        return self.message


class StimulusSet:
    """Build a stimulus set for several participants in a project folder, as LAION-fMRI did.

    Parameters
    ----------
    study : path or mapping
        A TOML file, or the same settings as a dict with paths from the current folder.
    project : path
        The folder for every stage, decision and result. `run` makes it.
    flag_captions : callable, optional
        Takes a list of captions and returns True for each unsafe one, in place of the study's
        ``caption_classifier``. Each round is classified once.
    n_jobs : int or None, default=None
        Threads to use. The set does not depend on it.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    study : Study
        Every setting, with the defaults filled in.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/pool.npy", np.random.default_rng(0).normal(size=(900, 8)))
    ...     study = dict(pool=f"{folder}/pool.npy", participants=2, n_shared=10, n_unique=20)
    ...     stimuli = StimulusSet(study, f"{folder}/project")
    ...     print(stimuli.workload)
    ...     print(stimuli.run().n_pending)
    Each of 2 participants sees 10 shared and 20 unique images: 50 distinct images in all.
    To review: up to 310 images in 31 pools, or about 5 minutes at a second an image.
    310
    """

    def __init__(
        self,
        study: PathLike | Mapping[str, Any],
        project: PathLike,
        *,
        flag_captions: Classifier | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        for module in ("pandas", "pyarrow", "h5py", "PIL", "matplotlib"):
            if find_spec(module) is None:  # now, and not after days of review
                require(module, extra="review")
        self.study = parse_study(study) if isinstance(study, Mapping) else read_study(study)
        self.n_jobs, self.verbose = n_jobs, verbose
        self._project, self._flag_captions = Project(project), flag_captions

    @classmethod
    def open(cls, project: PathLike, **options: Any) -> "StimulusSet":
        """Open a project with the settings of its last run, and the constructor's options."""
        return cls(Project(project).study().as_settings(), project, **options)

    @property
    def workload(self) -> str:
        """The size of the set and of its review. This checks the inputs, and writes nothing."""
        return messages.workload(Inputs(self.study))

    @property
    def manifest(self) -> Any:
        """The exported set, as a DataFrame with a line for each image."""
        path = self._project.folder / "manifest.parquet"
        if not path.exists():
            raise FileNotFoundError(f"{path.parent} has no exported set yet; run() says why.")
        return require("pandas", extra="review").read_parquet(path)

    def review(self) -> Review:
        """The candidates so far, to decide from Python."""
        return Review(self._project.folder)

    def run(self, *, skip_review: bool = False, rebuild: bool = False) -> Status:
        """Run every stage that can run and has not.

        Parameters
        ----------
        skip_review : bool, default=False
            Use images that nobody has decided on. Rejections still hold.
        rebuild : bool, default=False
            If a pool or a setting behind the saved stages has changed, move them to
            ``superseded/`` and start again, keeping the decisions. Otherwise that is an error.

        Returns
        -------
        Status

        Raises
        ------
        PoolExhaustedError
            If images are still missing after every top-up. It says what would supply them.
        """
        with threads(self.n_jobs), verbosity(self.verbose):
            inputs = Inputs(self.study)
            if self._flag_captions is not None:
                inputs.require_column("caption", "flag_captions")
            with self._project.locked():
                notes = self._resume(inputs, rebuild)
                stages = Stages(inputs, self._project, self._flag_captions, self.verbose)
                stages.catch_up()
                if rebuild:
                    notes += self._unused_decisions()
                return self._advance(stages, skip_review, notes)

    def _resume(self, inputs: Inputs, rebuild: bool) -> list[str]:
        project, identity, notes = self._project, inputs.identity(), []
        if project.has("prototypes-1") and (changed := changes(project, inputs, identity)):
            if not rebuild:
                raise ValueError(
                    f"The results in {project.folder} are from other inputs: {'; '.join(changed)}. "
                    "Change that back, or start again with --rebuild (rebuild=True), which sets "
                    "the old results aside and keeps every review decision."
                )
            moved = project.supersede([*EXPORTS, *PAIR_SHEETS, "stages"])
            notes.append(f"The earlier results are now in {moved}.")
        if project.exists and (earlier := project.study().criteria) != self.study.criteria:
            notes += note_change(project.folder, earlier)
        project.save_study(self.study)
        if not project.has("prototypes-1"):
            project.stages.mkdir(exist_ok=True)
            write_json(project.inputs_file, {"inputs": identity, "versions": versions()})
        return notes

    def _unused_decisions(self) -> list[str]:
        review = self.review()
        n_saved, n_used = review.store.count(TASK), int(review.verdicts().decided.sum())
        note = (
            f"{n_used:,} of {n_saved:,} saved decisions apply. The others are kept, but no "
            "candidate has their image's embedding and file name."
        )
        return [note] if n_used < n_saved else []

    def _advance(self, stages: Stages, skip_review: bool, notes: list[str]) -> Status:
        study, space, folder = self.study, stages.inputs.space, self._project.folder
        while True:
            review = self.review()
            offers, verdicts = review.offers, review.verdicts()
            if not skip_review and not verdicts.decided.all():
                write_pairs(stages, offers)
                notes += messages.waiting(folder, stages.inputs, offers, ~verdicts.decided)
                return Status(False, int((~verdicts.decided).sum()), "\n".join(notes))
            accepted = verdicts.accepted | ~verdicts.decided
            n_seeds = int(stages.generations[0]["n_seeds"])
            supply = find_supply(
                space, offers, accepted, verdicts.flagged, stages.slots, n_seeds, study.participants
            )
            if not (n_missing := supply.n_missing(study.n_unique)):
                break
            if stages.draw_on_reserve(offers, accepted, supply):
                notes.append(f"Images missing: {n_missing:,}. Underfilled pools drew on reserve.")
                continue
            rounds_left = study.top_up[len(stages.generations) - 1 :]
            further = stages.further_prototypes(offers, supply, [*rounds_left, 1][0])
            if not (n_new := len(further["rows"])):  # every image has been offered
                supply = with_loans(space, offers, accepted, supply, study.n_unique)
                if not supply.n_missing(study.n_unique):
                    break
            if not n_new or not rounds_left:
                write_pairs(stages, offers)
                text = messages.shortfall(
                    study, supply, can_grow=bool(n_new), any_rejected=not accepted.all()
                )
                raise PoolExhaustedError(text, len(supply.full))
            stages.add_generation(further)
            notes.append(
                f"Images missing: {n_missing:,}. A further ED round added {n_new:,} pools."
            )
        write_pairs(stages, offers)
        export = Export(stages, review, verdicts, supply)
        if moved := export.write():
            notes.append(f"The set or its metadata changed. The earlier export is now in {moved}.")
        notes += messages.done(folder, stages.inputs, int((~verdicts.decided).sum()))
        return Status(True, 0, "\n".join(notes))
