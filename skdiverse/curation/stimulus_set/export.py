"""The files of a finished set. Each is written once, and a changed set never overwrites them."""

import platform
import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from skdiverse._engine.draws import draw_seed, sample_positions
from skdiverse._engine.files import replacing, write_csv
from skdiverse._engine.formats.images import UnreadableImageError
from skdiverse.curation._storage import read_json, write_json, write_text
from skdiverse.curation.image_files import known_image_paths
from skdiverse.curation.stimulus_set.assignment import Supply
from skdiverse.curation.stimulus_set.criteria import criteria_used
from skdiverse.curation.stimulus_set.decisions import TASK, Review, Verdicts
from skdiverse.curation.stimulus_set.manifest import CROP, LEADING, SHARED, build_manifest
from skdiverse.curation.stimulus_set.methods import methods_paragraph
from skdiverse.curation.stimulus_set.pixels import export_images, write_folders
from skdiverse.curation.stimulus_set.project import EXPORTS, FORMAT_VERSION
from skdiverse.curation.stimulus_set.stages import Stages
from skdiverse.curation.stimulus_set.study import KINDS, MAIN_SOURCE

_PACKAGES = ("skdiverse", "numpy", "scipy", "numba", "scikit-learn", "pandas", "pillow", "h5py")
_COVERAGE_ROWS = 200_000


class Export:
    def __init__(self, stages: Stages, review: Review, verdicts: Verdicts, supply: Supply) -> None:
        self.stages, self.inputs, self.study = stages, stages.inputs, stages.study
        self.project, self.offers = stages.project, review.offers
        self.manifest = build_manifest(stages, review.offers, supply, verdicts.crops)
        self.has_images = self.study.export_images and self.inputs.has_images
        self.facts = self._facts(review, verdicts, supply)
        self.participants = [str(number + 1) for number in range(self.study.participants)]

    def write(self) -> Path | None:
        """Write the files that are missing. Return where those of another set went, if any did."""
        lines = self.manifest.to_numpy(object, na_value=None).tolist()
        content = [list(self.manifest), lines, self.study.image_size, self.has_images]
        moved = self.project.made_from("export", content, lambda: self.project.supersede(EXPORTS))
        writers: dict[str, Callable[[Path], None]] = {
            "manifest.csv": self._manifest_csv,
            "manifest.parquet": self._manifest_parquet,
            **({"stimuli.h5": self._hdf5, "images": self._folders} if self.has_images else {}),
            "balance.csv": self._balance,
            "report.html": self._report,
        }
        for name, writer in writers.items():
            if not (self.project.folder / name).exists():
                writer(self.project.folder / name)
        self._record()
        return moved

    def _manifest_csv(self, path: Path) -> None:
        cells = self.manifest.astype(object).where(self.manifest.notna(), "")
        write_csv(path, {name: cells[name] for name in cells})

    def _manifest_parquet(self, path: Path) -> None:
        with replacing(path) as draft:
            self.manifest.to_parquet(draft, index=False)

    def _hdf5(self, path: Path) -> None:
        manifest, size = self.manifest, self.study.image_size
        needed, free = len(manifest) * size**2 * 3, shutil.disk_usage(path.parent).free
        if needed > free:
            raise OSError(
                f"{path} needs {needed / 1e9:.1f} GB, and the disk has {free / 1e9:.1f} GB free. "
                "Make room, lower image_size, or set export_images = false."
            )
        files: Any = np.empty(len(manifest), object)
        for source, own in manifest.groupby("source"):
            files[own.index] = known_image_paths(self.inputs.sources[source], own["row"])
        boxes = manifest[list(CROP)].to_numpy(object, na_value=None).tolist()
        crops = [None if None in box else box for box in boxes]
        columns = {name: manifest[name].to_numpy() for name in (*LEADING, "stimulus")}
        if None in (files := files.tolist()):
            line = manifest.iloc[files.index(None)]
            fault = f"Row {line['row']} of {line['source']!r} has no 'path' in its metadata"
            raise ValueError(f"{fault}. Fill it in{_or_reject(line)}, and run again.")
        try:
            export_images(files, path, crops=crops, size=size, columns=columns)
        except UnreadableImageError as error:
            line = manifest.iloc[next(i for i, f in enumerate(files) if f"{f}:" in str(error))]
            raise OSError(f"{error}. Restore the file{_or_reject(line)}, and run again.") from error

    def _folders(self, path: Path) -> None:
        places = [
            [f"participant-{i}/{name}.png" for i in self.participants if owner in (i, SHARED)]
            for name, owner in self.manifest[["stimulus", "participant"]].to_numpy()
        ]
        write_folders(self.project.folder / "stimuli.h5", path, places)

    def _vectors(self, lines: Any) -> np.ndarray:
        groups = lines.groupby("source", sort=False)["row"]
        return np.vstack([self.inputs.vectors(source, rows.to_numpy()) for source, rows in groups])

    def _sample(self) -> np.ndarray:
        """The rows that stand for a large pool when coverage is measured."""
        allowed = np.flatnonzero(~self.inputs.exclude)
        return allowed[sample_positions(len(allowed), _COVERAGE_ROWS, self.stages.rng("report"))]

    def _balance(self, path: Path) -> None:
        """How well the participants' unique sets match."""
        from skdiverse.metrics import ClusterCoverage, effective_dimensionality  # slow to import

        seed, space = draw_seed(self.stages.rng("report", 1)), self.inputs.space
        coverage = ClusterCoverage(random_state=seed).fit(space[self._sample()])
        names = ("participant", "images", "effective_dimensionality", "cluster_coverage")
        table: dict[str, list[Any]] = {name: [] for name in (*names, "distance_to_prototype")}
        unique = self.manifest[self.manifest["participant"] != SHARED]
        for participant, own in unique.groupby("participant", sort=False):
            vectors, ours = self._vectors(own), own[own["source"] == MAIN_SOURCE]
            distance = None
            if len(ours):
                lines = self.offers.prototype[ours["candidate_pool"].to_numpy(int) - 1]
                prototypes = self.inputs.vectors(MAIN_SOURCE, self.offers.row[lines])
                distance = f"{np.linalg.norm(self._vectors(ours) - prototypes, axis=1).mean():.4g}"
            scores = f"{effective_dimensionality(vectors):.4g}", f"{coverage.score(vectors):.4g}"
            line = (int(participant), len(own), *scores, distance)
            for column, value in zip(table.values(), line, strict=True):
                column.append(value)
        write_csv(path, table)

    def _report(self, path: Path) -> None:
        from skdiverse.inspection import write_report  # slow to import

        exclude = self.inputs.exclude
        barred = np.flatnonzero(exclude)
        sets = {}
        for participant, own in self.manifest.groupby("participant", sort=False):
            name = participant if participant == SHARED else f"participant {participant}"
            # Positions get thumbnails in the report; images from elsewhere have none.
            rows, is_inside = own["row"].to_numpy(), (own["source"] == MAIN_SOURCE).all()
            sets[name] = rows - np.searchsorted(barred, rows) if is_inside else self._vectors(own)
        seed, verbose = draw_seed(self.stages.rng("report", 1)), self.stages.verbose
        title = "Stimulus set" + " (rows are counted without the excluded ones)" * bool(len(barred))
        pool = self.inputs.space[~exclude]
        write_report(sets, pool, path, title=title, random_state=seed, verbose=verbose)

    def _facts(self, review: Review, verdicts: Verdicts, supply: Supply) -> dict[str, Any]:
        study, offers, inputs = self.study, self.offers, self.inputs
        generations = self.stages.generations
        decisions = review.store.decisions(TASK, offers.image_id.tolist())
        criteria = criteria_used(review.store, decisions.values(), study.criteria)
        is_rephrased = any(one["criteria"] != study.criteria for one in criteria)
        first_round = offers.round[offers.prototype]
        return {
            "totals": inputs.totals(),
            "pool_shape": list(inputs.pool.shape),
            "model": inputs.pool.attrs.get("model"),
            "excluded": int(inputs.exclude.sum()),
            "seeds": int(generations[0]["n_seeds"]),
            "prototypes": [len(generation["rows"]) for generation in generations],
            "review": {
                "rounds": int(offers.round.max()),
                "offered": len(offers),
                "decided": int(verdicts.decided.sum()),
                "accepted": int(verdicts.accepted.sum()),
                "reviewers": sorted({decision.reviewer for decision in decisions.values()}),
                **({"criteria": criteria} if is_rephrased else {}),
            },
            "from_reserve": int((offers.round > first_round[offers.pool]).sum()),
            "borrowed": sum(int((offers.pool[own] != p).sum()) for p, own in supply.images.items()),
            "surplus_pools": len(supply.full) - study.n_unique,
            "outside": {
                kind: [
                    {"name": one.name, "n": inputs.size_each(one), "repetitions": one.repetitions}
                    for one in study.outside
                    if one.kind == kind
                ]
                for kind in KINDS
            },
            "has_images": self.has_images,
        }

    def _record(self) -> None:
        """Last, so that it marks the export as whole. It is kept unless it has become untrue."""
        project, folder = self.project, self.project.folder
        record = {"format": FORMAT_VERSION, "study": project.settings(self.study), **self.facts}
        saved = read_json(folder / "record.json")
        is_current = all(saved.get(name) == value for name, value in record.items())
        if not is_current or not (folder / "methods.md").exists():
            write_text(folder / "methods.md", methods_paragraph(self.study, self.facts))
        if not is_current:
            started = read_json(project.inputs_file)
            record |= {"versions": {"selection": started["versions"], "export": versions()}}
            write_json(folder / "record.json", record | {"inputs": started["inputs"]})


def _or_reject(line: Any) -> str:
    if line["source"] != MAIN_SOURCE:
        return ""
    return f", or reject it in the review of pool {line['candidate_pool']}"


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
