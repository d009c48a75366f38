"""What a page of the review server is made of, and what its views share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from flask import Blueprint, Response, abort, request

from skdiverse._engine.formats.images import as_jpeg, load_image

_LARGEST_SIDE = 2048


class Page(NamedTuple):
    """One kind of work in a project. Its blueprint is served under ``/<blueprint name>/``."""

    title: str
    blueprint: Blueprint


def reviewer() -> str:
    """Return the name of the person who sent the current request."""
    name = unquote(request.headers.get("X-Reviewer", "")).strip()
    if not name:
        abort(400, "The request does not name its reviewer.")
    return name


def field(name: str, kind: type) -> Any:
    """Return a value of the current request's JSON body, which must be of this kind."""
    value = request.json.get(name) if isinstance(request.json, dict) else None
    if not isinstance(value, kind):
        abort(400, f"The request needs the {kind.__name__} {name!r}.")
    return value


def send_image(path: Path | None, root: Path) -> Response:
    """Answer with the image at `path` as a JPEG of at most ``?size=`` pixels a side.

    Views look `path` up by row, so no request names a file. A pool's metadata may come from a
    stranger, though, so a path that leads out of `root` is refused. Pixels are always encoded
    afresh: no file's own bytes are ever sent.
    """
    if path is None:
        abort(404, "The pool's metadata has no 'path' for this image.")
    # Links inside the root are the user's own (git-annex makes them), so they are not resolved.
    path = Path(os.path.normpath(path.absolute()))
    if not path.is_relative_to(os.path.normpath(root.absolute())):
        abort(403, f"The image lies outside {root}, the pool's image_root.")
    size = min(max(request.args.get("size", 320, type=int), 16), _LARGEST_SIDE)
    try:
        image = load_image(path, min_side=size)
    except OSError as error:
        abort(404, str(error))
    response = Response(as_jpeg(image, size), mimetype="image/jpeg")
    response.headers["X-Full-Size"] = "{}x{}".format(*image.info["full_size"])
    response.headers["Cache-Control"] = "private, max-age=3600"
    return response
