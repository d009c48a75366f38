"""The page of a `StimulusSet`: a pool's prototype and its candidates, decided with one key."""

import threading
from pathlib import Path
from typing import Any

from flask import Blueprint, abort, render_template, request

from skdiverse._engine.formats.images import image_root
from skdiverse.curation.image_files import check_has_paths
from skdiverse.curation.review.page import Page, field, reviewer, send_image
from skdiverse.curation.review.store import ConflictError
from skdiverse.curation.stimulus_set.decisions import TASK, Review
from skdiverse.curation.stimulus_set.descriptions import host_of, read_crops, read_texts
from skdiverse.curation.stimulus_set.project import PROJECT_FILE, Project
from skdiverse.curation.stimulus_set.resuming import holds
from skdiverse.datasets import load_pool

_QUEUE = 3  # batches that a reviewer holds: one on the screen, and two loading behind it
_MOST_HELD = 100 * _QUEUE

Key = tuple[int, int]  # round and pool, both from 1


class _Desk:
    """The rounds that are saved, with their metadata in memory so that no request reads any."""

    def __init__(self, project: Project) -> None:
        self.stamp, self.study = _stamp(project), project.study()
        self.review = Review(project.folder)
        self.offers, self.store = self.review.offers, self.review.store
        pool, rows = load_pool(self.study.pool), self.offers.row
        check_has_paths(pool)
        if not holds(pool, self.offers):
            raise ValueError(f"{self.study.pool} has changed. Run `skdiverse curate` first.")
        self.root, self.crops = image_root(pool), read_crops(pool, rows)
        self.paths, self.captions, self.urls = (
            read_texts(pool, rows, what) for what in ("path", "caption", "url")
        )
        self.line_of = {image: line for line, image in enumerate(self.offers.image_id.tolist())}
        self.n_flagged = self.offers.per_pool(self.offers.is_caption_flagged)
        self.open = {(batch.round, batch.pool) for batch in self.review.pending()}

    def ids(self, key: Key) -> list[int]:
        return self.offers.image_id[self.review.lines(*key)].tolist()

    def queue(self, name: str, held: list[Key]) -> list[Key]:
        """The reviewer's next batches, starting with the open ones that the page still holds."""
        with self.store.transaction():
            while True:
                wanted = [key for key in held if key in self.open] + sorted(self.open)[:_MOST_HELD]
                items = {f"{round}/{pool}": (round, pool) for round, pool in wanted}
                keys = [items[item] for item in self.store.claim(TASK, items, name, _QUEUE)]
                # A script, or another server, may have decided some since.
                decided = [key for key in keys if self._is_decided(key)]
                if not decided:
                    return keys
                self.open.difference_update(decided)

    def _is_decided(self, key: Key) -> bool:
        return len(self.store.values(TASK, self.ids(key))) == len(self.ids(key))

    def last_decided(self, key: Key) -> str:
        decisions = self.store.decisions(TASK, self.ids(key)).values()
        return max((decision.time for decision in decisions), default="")

    def describe(self, key: Key) -> dict[str, Any]:
        offers, lines = self.offers, self.review.lines(*key)
        prototype = offers.prototype[key[1] - 1]
        shown = [prototype, *lines[lines != prototype]]
        seen = self.last_decided(key)  # first, so that it never vouches for more than is shown
        decisions = self.store.decisions(TASK, offers.image_id[shown].tolist())
        images = []
        for line in shown:
            image = int(offers.image_id[line])
            value = decisions[image].value if image in decisions else {}
            images.append(
                {
                    "id": str(image),  # JavaScript would round it
                    "row": int(offers.row[line]),
                    "name": self.paths[line],
                    "caption": self.captions[line],
                    "free": host_of(self.urls[line]) if offers.is_free[line] else None,
                    "givenCrop": self.crops[line],
                    "crop": value.get("crop"),
                    "rejected": not value.get("accept", True),
                    "flagged": value.get("flag", False),
                    "fixed": bool(line == prototype != lines[0]),  # shown for comparison only
                }
            )
        n_flagged = int(self.n_flagged[key[1] - 1])
        return {
            "round": key[0],
            "pool": key[1],
            "images": images,
            "warning": n_flagged if n_flagged > self.study.max_flagged else 0,
            "seen": seen,
            "decidedBy": sorted({decisions[i].reviewer for i in self.ids(key) if i in decisions}),
        }

    def progress(self) -> dict[str, int]:
        total = len(self.offers.batches)
        return {"done": total - len(self.open), "total": total}


def _stamp(project: Project) -> list[int]:
    files = [project.folder / PROJECT_FILE, *sorted(project.stages.glob("round-*.npz"))]
    return [file.stat().st_mtime_ns for file in files]


def _key(value: Any) -> Key:
    if not (isinstance(value, list) and [type(number) for number in value] == [int, int]):
        abort(400, "A batch is named by its round and its pool.")
    return value[0], value[1]


def open_page(folder: Path) -> Page | None:
    project = Project(folder)
    if not project.exists:
        return None
    desks, lock = [_Desk(project)], threading.Lock()
    views = Blueprint("pools", __name__)

    def desk() -> _Desk:
        """The desk, read again once `skdiverse curate` has added a round or rebuilt."""
        with lock:
            if desks[0].stamp != _stamp(project):
                desks[0] = _Desk(project)
            return desks[0]

    @views.get("/")
    def page() -> str:
        return render_template("stimulus.html", criteria=desk().study.criteria)

    @views.get("/image/<int:image>")
    def image(image: int) -> Any:
        current = desks[0]
        if image not in current.line_of:
            abort(404, "The project has no such image.")
        name = current.paths[current.line_of[image]]
        return send_image(current.root / name if name else None, current.root)

    @views.post("/next")
    def next_batches() -> dict[str, Any]:
        current = desk()
        keys = current.queue(reviewer(), [_key(key) for key in field("held", list)])
        return {**current.progress(), "batches": [current.describe(key) for key in keys]}

    @views.post("/decide")
    def decide() -> dict[str, Any]:
        current, key, images = desk(), _key(field("batch", list)), field("images", dict)
        batch, ids = current.review.batch(*key), list(map(str, current.ids(key)))
        if set(images) != set(ids) or not all(isinstance(v, dict) for v in images.values()):
            raise ConflictError(f"Pool {batch.pool} no longer holds these images. Reload the page.")
        marks = {row: images[image] for row, image in zip(batch.rows, ids, strict=True)}
        with current.store.transaction():
            current.review.decide(
                batch,
                reviewer=reviewer(),
                reject={row for row, mark in marks.items() if mark.get("rejected")},
                flag=bool(marks.get(batch.prototype, {}).get("flagged")),
                crops={row: mark.get("crop") for row, mark in marks.items()},
                # Decisions are overruled only by someone who was shown them.
                overrule=field("seen", str) == current.last_decided(key),
            )
            current.open.discard(key)
            return current.progress()

    @views.post("/undo")
    def undo() -> dict[str, Any]:
        current = desk()
        with current.store.transaction():
            _, values = current.store.undo(TASK, reviewer()) or (None, {})
            lines = [current.line_of[image] for image in values if image in current.line_of]
            offers = current.offers
            keys = sorted({(int(offers.round[i]), int(offers.pool[i]) + 1) for i in lines})
            if len(lines) < len(values) or len(keys) > 1:  # raising rolls the undo back
                raise ConflictError("Your last decision is about images from before the rebuild.")
            current.open.update(keys)
            if keys:
                current.queue(reviewer(), keys)
        undone = {str(image): value for image, value in values.items()}
        batches = [current.describe(key) for key in keys[:1]]
        return {**current.progress(), "batches": batches, "undone": undone}

    @views.get("/pool")
    def one_pool() -> dict[str, Any]:
        current, pool = desk(), request.args.get("number", 0, type=int)
        keys = [(round, pool) for round, other in current.offers.batches if other == pool - 1]
        if not keys:
            abort(404, f"The pools are numbered from 1 to {current.offers.n_pools}.")
        return {"batches": [current.describe(key) for key in keys]}

    return Page("Review pools", views)
