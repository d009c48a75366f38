"""The page of a `LabellingProject`: clusters, then informative images, then random ones."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from flask import Blueprint, abort, render_template

from skdiverse._engine.formats.images import image_root
from skdiverse.curation.image_files import check_has_paths, known_image_paths
from skdiverse.curation.labelling.calibration import PrecisionNotReachedError
from skdiverse.curation.labelling.project import LabellingProject
from skdiverse.curation.labelling.setup import CLUSTER_TASK, IMAGE_TASK, SETTINGS_FILE
from skdiverse.curation.review.command import review_command
from skdiverse.curation.review.page import Page, field, reviewer, send_image

_BATCH = {CLUSTER_TASK: 4, IMAGE_TASK: 25}
_MOST_REVIEWERS = 20
_WORDS = {True: "yes", False: "no"}


def open_page(folder: Path) -> Page | None:
    if not (folder / SETTINGS_FILE).exists():
        return None
    project = LabellingProject(folder)
    check_has_paths(project.pool)  # now, and not one image at a time
    project.ask(1)  # reads the sample, which the first reviewer would otherwise wait for
    views = Blueprint("label", __name__)

    @views.get("/")
    def page() -> str:
        question, *rules = project.criterion.splitlines()
        command = f"{review_command(folder)} --apply"
        return render_template("labelling.html", question=question, rules=rules, command=command)

    @views.get("/image/<int:row>")
    def image(row: int) -> Any:
        if row >= len(project.pool) or project.excluded[row]:
            abort(404, "The project has no such image.")
        return send_image(known_image_paths(project.pool, [row])[0], image_root(project.pool))

    @views.post("/next")
    def next_batch() -> dict[str, Any]:
        return _next_batch(project, field("task", str), field("queued", list))

    @views.post("/answer")
    def answer() -> dict[str, Any]:
        item, value = field("item", int), field("value", str)
        if field("task", str) == CLUSTER_TASK:
            project.mark_clusters({item: value}, reviewer=reviewer())
        elif field("task", str) == IMAGE_TASK:
            project.tell([item], [value], reviewer=reviewer())
        else:
            abort(400, "There is no such task.")
        return _progress(project)

    @views.post("/undo")
    def undo() -> dict[str, Any]:
        with project.store.transaction():
            task, items = project.store.undo(list(_BATCH), reviewer()) or (None, {})
            answers = [_WORDS.get(value, value) for value in items.values()]
            # The page saves one answer at a time, but for "mark the rest as mixed".
            if len(answers) > 1 and set(answers) != {"mixed"}:
                abort(409, f"The {len(answers):,} answers before came from Python, and stay.")
        return {**_next_batch(project, task, list(items)), "undone": answers}

    @views.post("/skip-clusters")
    def skip_clusters() -> dict[str, Any]:
        with project.store.transaction():
            unmarked = dict.fromkeys(project.ask_clusters(), "mixed")
            project.mark_clusters(unmarked, reviewer=reviewer())
        return _next_batch(project)

    @views.post("/calibrate")
    def calibrate() -> dict[str, Any]:
        project.begin_calibration()
        return _next_batch(project)

    @views.post("/resume")
    def resume() -> dict[str, Any]:
        project.resume_labelling()
        return _next_batch(project)

    @views.get("/accuracy")
    def accuracy() -> dict[str, Any]:
        curve = project.learning_curve()
        return {"text": str(curve), "levelled_off": curve.levelled_off}

    return Page("Label", views)


def _progress(project: LabellingProject) -> dict[str, Any]:
    store, rows = project.store, project.calibration_rows
    if rows is not None:
        done = len(store.values(IMAGE_TASK, rows))
        return {"stage": "calibration", "done": done, "total": len(rows)}
    if (done := store.count(CLUSTER_TASK)) < project.n_clusters:
        return {"stage": "clusters", "done": done, "total": project.n_clusters}
    return {"stage": "images", "done": store.count(IMAGE_TASK), "total": None}


def _next_batch(
    project: LabellingProject, queued_task: str | None = None, queued: list[Any] | None = None
) -> dict[str, Any]:
    """The reviewer's next questions, starting with the open ones that the page still holds."""
    progress = _progress(project)
    task = CLUSTER_TASK if progress["stage"] == "clusters" else IMAGE_TASK
    if task == CLUSTER_TASK:
        examples = project.ask_clusters()
        wanted = list(examples)
    else:
        examples, wanted = {}, project.ask(_BATCH[task] * _MOST_REVIEWERS).tolist()
    held = [item for item in queued or [] if task == queued_task and isinstance(item, int)]
    decided = project.store.values(task, held)
    held = [item for item in held if item not in decided and (task == IMAGE_TASK or item in wanted)]
    items = project.store.claim(task, dict.fromkeys(held + wanted), reviewer(), _BATCH[task])
    batch = [{"item": i, "rows": examples[i].tolist() if examples else [i]} for i in items]
    outcome = None if items else _outcome(project, others_have_some=bool(wanted))
    return {**progress, "task": task, "batch": batch, "outcome": outcome}


def _outcome(project: LabellingProject, others_have_some: bool) -> dict[str, Any]:
    """What to say when there is nothing left to ask."""
    if others_have_some:
        return {"title": "Other reviewers hold the rest", "lines": [], "waiting": True}
    if project.is_fully_labelled:
        return {"title": "Every image has a label", "lines": [], "ready": True}
    try:
        fitted = project.fit_filter()
    except PrecisionNotReachedError as error:
        return {"title": "The target is not reached", "lines": [str(error)]}
    lines = [f"Precision {fitted.precision}", f"Recall {fitted.recall}"]
    return {"title": "The filter is ready", "lines": lines, "ready": True}
