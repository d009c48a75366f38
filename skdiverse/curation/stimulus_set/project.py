"""The project folder, which every later release must open. It holds JSON and plain arrays only.

::

    project.json           the format's version, and every setting
    review.sqlite          every decision, by image id; never moved or rewritten
    stages/inputs.json     what the stages were computed from
    stages/outside.npz     the rows taken from each anchor or extra set
    stages/prototypes-G.npz, stages/candidates-G.npz   G is 1, then one more for each ED round
    stages/slots.npz
    stages/round-R.npz     the images offered in each round of review
    stages/export.json, stages/pairs.json   what the exports and the pair sheets were made from
    superseded/N/          earlier results, which are moved here and never deleted
"""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from skdiverse._engine.files import PathLike, replacing
from skdiverse.curation._storage import locked, read_json, relative_path, write_json
from skdiverse.curation.stimulus_set.study import Study, parse_study

FORMAT_VERSION = 1
PROJECT_FILE = "project.json"
EXPORTS = (
    *("manifest.csv", "manifest.parquet", "stimuli.h5", "images"),
    *("balance.csv", "report.html", "methods.md", "record.json"),
)
PAIR_SHEETS = ("closest-pairs.csv", "closest-pairs.html")

Arrays = dict[str, np.ndarray]
T = TypeVar("T")


class Project:
    """Reads and writes one project folder. Each file appears whole or not at all."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.stages = self.folder / "stages"
        self.inputs_file = self.stages / "inputs.json"

    @property
    def exists(self) -> bool:
        return (self.folder / PROJECT_FILE).exists()

    def study(self) -> Study:
        """The settings of the last run."""
        if not self.exists:
            raise FileNotFoundError(f"{self.folder} is no stimulus set: it has no {PROJECT_FILE}.")
        saved = read_json(self.folder / PROJECT_FILE)
        if saved.get("format") != FORMAT_VERSION:
            raise ValueError(
                f"{self.folder} has format {saved.get('format')}, and this release of skdiverse "
                f"reads format {FORMAT_VERSION}. Upgrade it to open the project."
            )
        return parse_study(saved["study"], self.folder.resolve())

    def settings(self, study: Study) -> dict[str, Any]:
        """The study with paths that hold when its folders move together."""
        return study.as_settings(lambda path: relative_path(path, start=self.folder))

    def save_study(self, study: Study) -> None:
        content = {"format": FORMAT_VERSION, "study": self.settings(study)}
        write_json(self.folder / PROJECT_FILE, content)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only run in the folder, and clear away the drafts of a run that was killed."""
        if self.exists:
            self.study()
        elif taken := [n for n in (*EXPORTS, *PAIR_SHEETS, "stages") if (self.folder / n).exists()]:
            raise FileExistsError(
                f"{self.folder} is no stimulus set, but holds {taken[0]!r}, a name that one "
                "needs. Choose a new folder."
            )
        with locked(self.folder, extra="review"):
            stems = [Path(name).stem for name in (*EXPORTS, *PAIR_SHEETS, PROJECT_FILE)]
            drafts = [path for stem in stems for path in self.folder.glob(f".{stem}-*.tmp*")]
            for draft in {*drafts, *self.stages.glob(".*.tmp*")}:
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
            yield

    def made_from(self, name: str, sources: Any, stale: Callable[[], T]) -> T | None:
        """Note what some files follow from. If that has changed, first call ``stale``."""
        path = self.stages / f"{name}.json"
        key = hashlib.sha256(json.dumps(sources, default=str).encode()).hexdigest()
        if read_json(path).get("set") == key:
            return None
        result = stale()
        write_json(path, {"set": key})
        return result

    def has(self, stage: str) -> bool:
        return (self.stages / f"{stage}.npz").exists()

    def load(self, stage: str) -> Arrays:
        path = self.stages / f"{stage}.npz"
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return dict(arrays)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"{path} is damaged ({error}). Restore it, or move {self.stages} away to start "
                "again; the decisions are kept."
            ) from error

    def save(self, stage: str, arrays: Mapping[str, Any]) -> None:
        with replacing(self.stages / f"{stage}.npz") as draft:
            np.savez(draft, **arrays)

    def once(self, stage: str, compute: Callable[[], Mapping[str, Any]]) -> Arrays:
        """A stage's result, which is computed only if it was not saved before."""
        if not self.has(stage):
            self.save(stage, compute())
        return self.load(stage)

    def numbered(self, stem: str) -> list[str]:
        """The saved stages ``stem-1``, ``stem-2`` and so on."""
        return list(takewhile(self.has, (f"{stem}-{number}" for number in count(1))))

    def supersede(self, names: Iterable[str]) -> Path | None:
        """Move results, in order, to a new folder in ``superseded``, and return that folder."""
        paths = [self.folder / name for name in names if (self.folder / name).exists()]
        if not paths:
            return None
        folders = (self.folder / "superseded" / str(number) for number in count(1))
        target = next(folder for folder in folders if not folder.exists())
        target.mkdir(parents=True)
        for path in paths:
            path.rename(target / path.name)
        return target
