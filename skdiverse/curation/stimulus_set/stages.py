"""The stages that put images up for review. Each is saved, and none is computed twice."""

import json
from functools import cache, partial
from typing import Any

import numpy as np

from skdiverse._engine.draws import draw_seed
from skdiverse._engine.pools.identity import check_finite
from skdiverse.curation.stimulus_set.assignment import Supply
from skdiverse.curation.stimulus_set.avoidance import Avoid
from skdiverse.curation.stimulus_set.candidates import candidate_pools, draw
from skdiverse.curation.stimulus_set.captions import Classifier, flag_captions, load_classifier
from skdiverse.curation.stimulus_set.descriptions import image_ids, is_from, read_crops, read_texts
from skdiverse.curation.stimulus_set.inputs import Inputs
from skdiverse.curation.stimulus_set.offers import Offers
from skdiverse.curation.stimulus_set.project import Arrays, Project
from skdiverse.curation.stimulus_set.prototypes import select_prototypes
from skdiverse.curation.stimulus_set.slots import Slots, shared_slots

# A stream of random numbers for each, so that a resumed run draws what an unbroken one would.
_STREAMS = ("outside", "prototypes", "candidates", "slots", "assignment", "report")


class Stages:
    """Prototypes come in *generations*: the first, then one for each ED round of the top-up."""

    def __init__(
        self, inputs: Inputs, project: Project, classifier: Classifier | None, verbose: bool
    ) -> None:
        self.inputs, self.study, self.project, self.verbose = inputs, inputs.study, project, verbose
        model, labels = self.study.caption_classifier, self.study.flagged_labels
        self._classifier_name: list[str] | None = None
        if classifier is not None:
            self._classifier_name, self._classifier = ["flag_captions"], lambda: classifier
        elif model is not None:
            self._classifier_name = [project.settings(self.study)["caption_classifier"], *labels]
            self._classifier = cache(partial(load_classifier, model, labels))

    def rng(self, stream: str, number: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.study.seed, _STREAMS.index(stream), number])

    @property
    def outside(self) -> Arrays:
        return self.project.load("outside")

    @property
    def slots(self) -> Slots:
        return Slots(**self.project.load("slots"))

    @property
    def generations(self) -> list[Arrays]:
        return [self.project.load(name) for name in self.project.numbered("prototypes")]

    def outside_vectors(self, kind: str) -> np.ndarray:
        """The images of all outside sets of a kind, in the order of the study file."""
        rows, sets = self.outside, [one for one in self.study.outside if one.kind == kind]
        parts = [self.inputs.vectors(one.name, rows[one.key]) for one in sets]
        return np.vstack([np.empty((0, self.inputs.pool.shape[1]), np.float32), *parts])

    def catch_up(self) -> None:
        """Run what comes before the first review, and finish any round that was begun."""
        project, study = self.project, self.study
        if not project.has("prototypes-1"):
            if self._classifier_name:
                self._classifier()  # a model that does not load must not wait for the search
            if self.inputs.space.is_unit:  # only rows of zeros are left to find
                check_finite(self.inputs.space, "the pool")
            project.save("outside", self.inputs.choose_outside(self.rng("outside")))
            needed = min(study.n_shared + study.n_unique, study.n_prototypes)
            first = self._prototypes(1, study.n_prototypes, None, study.n_shared, needed)
            project.save("prototypes-1", first)
        project.once("slots", self._slots)
        offered = set()
        for name in project.numbered("round"):
            saved = project.load(name)
            offered.add(int(saved["generation"]))
            if changes := self._annotations(saved):
                project.save(name, saved | changes)
        n_pools = 0
        for number, generation in enumerate(self.generations, 1):
            rows = generation["rows"]
            if number not in offered:
                pools = project.once(f"candidates-{number}", partial(self._pools, number, rows))
                self._offer(n_pools + np.arange(len(rows)), pools["candidates"], number)
            n_pools += len(rows)

    def draw_on_reserve(self, offers: Offers, accepted: np.ndarray, supply: Supply) -> bool:
        """Offer underfilled pools more neighbours, until a draw brings a pool nothing."""
        is_spent = np.zeros(offers.n_pools, bool)
        for (_, pool), lines in offers.batches.items():
            is_spent[pool] = lines[0] != offers.prototype[pool] and not accepted[lines].any()
        pools = supply.underfilled[~is_spent[supply.underfilled]]
        if not len(pools):
            return False
        saved = [self.project.load(name) for name in self.project.numbered("candidates")]
        lists = np.vstack([generation["reserve"] for generation in saved])[pools]
        wanted, distance = (
            np.full(len(pools), self.study.n_candidates),
            self.study.duplicate_distance,
        )
        drawn, _ = draw(self.inputs.space, lists, wanted, offers.row, distance, self._avoid(None))
        if (drawn < 0).all():
            return False
        self._offer(pools, drawn, generation=0)
        return True

    def further_prototypes(self, offers: Offers, supply: Supply, count: int) -> Arrays:
        """Up to ``count`` prototypes of a fresh sample, where the usable images are thin."""
        rows = offers.row[np.concatenate([supply.shared, offers.prototype[supply.full]])]
        reference = np.vstack([self.inputs.vectors("pool", rows), self.outside_vectors("anchors")])
        number = len(self.generations) + 1
        return self._prototypes(number, count, offers, 0, 0, reference if len(reference) else None)

    def add_generation(self, prototypes: Arrays) -> None:
        self.project.save(f"prototypes-{len(self.generations) + 1}", prototypes)
        self.catch_up()

    def _avoid(self, offers: Offers | None) -> Avoid:
        sources, rows = self.inputs.sources, self.outside
        in_use = [sources[one.name][rows[one.key]] for one in self.study.outside]
        in_use += [] if offers is None else [self.inputs.pool[offers.row]]
        distance = self.study.duplicate_distance
        return [*self.inputs.avoid, *((one.under(self.study.metric), distance) for one in in_use)]

    def _prototypes(
        self,
        number: int,
        count: int,
        offers: Offers | None,
        n_seeds: int,
        at_least: int,
        reference: np.ndarray | None = None,
    ) -> dict[str, Any]:
        study = self.study
        found = select_prototypes(
            self.inputs.space,
            count,
            n_seeds=n_seeds,
            sample_size=study.sample_size,
            n_components=study.n_components,
            min_distance=study.min_distance,
            duplicate_distance=study.duplicate_distance,
            candidates_per_cluster=study.candidates_per_cluster,
            n_clusters=study.n_shared or None,
            trim=study.trim,
            exclude=self.inputs.exclude if study.exclude else None,
            avoid=self._avoid(offers),
            reference=reference,
            at_least=at_least,
            random_state=self.rng("prototypes", number),
            verbose=self.verbose,
        )
        return {**found._asdict(), "requested": count}

    def _slots(self) -> Arrays:
        prototypes = self.inputs.vectors("pool", self.project.load("prototypes-1")["rows"])
        anchors, rng = self.outside_vectors("anchors"), self.rng("slots")
        return shared_slots(prototypes, self.study.n_shared, anchors, random_state=rng)._asdict()

    def _pools(self, number: int, prototypes: np.ndarray) -> Arrays:
        study = self.study
        return candidate_pools(
            self.inputs.space,
            prototypes,
            n_candidates=study.n_candidates,
            n_neighbors=study.n_neighbors,
            at_least=study.participants,
            duplicate_distance=study.duplicate_distance,
            exclude=self.inputs.exclude,
            avoid=self._avoid(Offers.load(self.project) if number > 1 else None),
            algorithm=study.algorithm,
            n_trees=study.n_trees,
            index_path=self.project.stages / "annoy" if study.algorithm == "annoy" else None,
            random_state=draw_seed(self.rng("candidates")),
            verbose=self.verbose,
        )._asdict()

    def _offer(self, pools: np.ndarray, lists: np.ndarray, generation: int) -> None:
        """Save a round of review. Draws on the reserve have the generation 0."""
        rows = lists[lists >= 0]
        read_crops(self.inputs.pool, rows)  # a bad one is refused before anyone reviews
        offered: dict[str, Any] = {
            "pool": np.repeat(pools, (lists >= 0).sum(axis=1)),
            "row": rows,
            "image_id": image_ids(self.inputs.pool, rows),
            "generation": generation,
        }
        offered |= self._annotations(offered)
        self.project.save(f"round-{len(self.project.numbered('round')) + 1}", offered)

    def _annotations(self, saved: Arrays) -> dict[str, Any]:
        """The marks that a round lacks, or has from other settings."""
        pool, rows = self.inputs.pool, saved["row"]
        changes: dict[str, Any] = {}
        hosts, classifier = json.dumps(self.study.free_hosts), json.dumps(self._classifier_name)
        if str(saved.get("free_hosts")) != hosts:
            urls = read_texts(pool, rows, "url") if self.study.free_hosts else [""] * len(rows)
            changes |= {"free_hosts": hosts, "is_free": is_from(self.study.free_hosts, urls)}
        # Warnings are never taken away, as a run from the command line lacks a Python classifier.
        if self._classifier_name and str(saved.get("classifier")) != classifier:
            flags = flag_captions(self._classifier(), read_texts(pool, rows, "caption"))
            changes |= {"classifier": classifier, "is_caption_flagged": flags}
        elif "classifier" not in saved:
            changes |= {"classifier": classifier, "is_caption_flagged": np.zeros(len(rows), bool)}
        return changes
