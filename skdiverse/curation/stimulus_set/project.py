"""The project folder, which every later release must open. It holds JSON and plain arrays only.

::

    project.json           the format's version, and every setting
    review.sqlite          every decision, by image id; never moved or rewritten
    stages/inputs.json     what the stages were computed from
    stages/outside.npz     the rows taken from each anchor or extra set
    stages/prototypes-G.npz, stages/candidates-G.npz   G is 1, then one more for each ED round
    stages/slots.npz
    stages/round-R.npz     the images offered in each round of review
    stages/export.json     what the exported files were made from
    superseded/N/          earlier results, which are moved here and never deleted
"""

import json
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.extras import require
from skdiverse._engine.files import PathLike, replacing
from skdiverse.curation._paths import relative_path
from skdiverse.curation.stimulus_set.study import Study, parse_study

FORMAT_VERSION = 1
PROJECT_FILE = "project.json"
EXPORTS = (
    *("manifest.csv", "manifest.parquet", "stimuli.h5", "images"),
    *("balance.csv", "report.html", "methods.md", "record.json"),
)
PAIR_SHEETS = ("closest-pairs.csv", "closest-pairs.html")

Arrays = dict[str, np.ndarray]


class Project:
    """Reads and writes one project folder. Each file appears whole or not at all."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.stages = self.folder / "stages"

    @property
    def exists(self) -> bool:
        return (self.folder / PROJECT_FILE).exists()

    def study(self) -> Study:
        """The settings of the last run."""
        if not self.exists:
            raise FileNotFoundError(f"{self.folder} is no stimulus set: it has no {PROJECT_FILE}.")
        saved = self.read_json(PROJECT_FILE)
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
        self.write_json(PROJECT_FILE, {"format": FORMAT_VERSION, "study": self.settings(study)})

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only run in the folder, and clear away the drafts of a run that was killed."""
        filelock = require("filelock", extra="review")
        if self.exists:
            self.study()
        elif taken := [n for n in (*EXPORTS, *PAIR_SHEETS, "stages") if (self.folder / n).exists()]:
            raise FileExistsError(
                f"{self.folder} is no stimulus set, but holds {taken[0]!r}, a name that one "
                "needs. Choose a new folder."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.folder / ".curate.lock", timeout=0).acquire()
        except filelock.Timeout:
            raise OSError(f"Another run is at work in {self.folder}.") from None
        with lock:
            stems = [Path(name).stem for name in (*EXPORTS, *PAIR_SHEETS, PROJECT_FILE)]
            drafts = [path for stem in stems for path in self.folder.glob(f".{stem}-*.tmp*")]
            for draft in {*drafts, *self.stages.glob(".*.tmp*")}:
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
            yield

    def read_json(self, name: str) -> dict[str, Any]:
        """A file's content, or nothing if there is no such file yet."""
        path = self.folder / name
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        self.write_text(name, json.dumps(content, indent=2, ensure_ascii=False) + "\n")

    def write_text(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        with replacing(self.folder / name) as draft:
            draft.write_text(text, encoding="utf-8")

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
