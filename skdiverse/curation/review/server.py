"""One local web server for every page that a project has."""

from __future__ import annotations

import logging
import mimetypes
import os
import secrets
import socket
import sqlite3
import threading
import webbrowser
from contextlib import closing
from pathlib import Path
from typing import Any

from skdiverse._engine.extras import require
from skdiverse.curation.review.command import review_command
from skdiverse.curation.review.store import ConflictError, Store, login_name

flask = require("flask", extra="review")

DEFAULT_PORT = 8765
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(project: str | os.PathLike[str], token: str) -> Any:
    """Build the Flask application of a project; it refuses any request without `token`."""
    from werkzeug.exceptions import HTTPException

    from skdiverse.curation.review import labelling_page, stimulus_page

    opened = (module.open_page(Path(project)) for module in (labelling_page, stimulus_page))
    pages = [page for page in opened if page is not None]
    if not pages:
        raise ValueError(
            f"{project} holds nothing to review. Start labelling a pool with "
            f"`{review_command(project)} --pool POOL`, or build a stimulus set with "
            "`skdiverse curate`."
        )
    # Windows' registry may call them plain text, which a browser refuses to run or apply.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = flask.Flask(__name__)
    # Browsers cache images by address, and the next project may get this port.
    run, identity = secrets.token_hex(4), _identity(project)
    app.jinja_env.globals.update(pages=pages, user=login_name(), run=run, identity=identity)
    for page in pages:
        app.register_blueprint(page.blueprint, url_prefix=f"/{page.blueprint.name}")
    _require_token(app, token)

    @app.before_request
    def refuse_tabs_of_other_projects() -> None:
        """They get this server's cookie, but their row numbers mean other images."""
        request = flask.request
        if request.headers.get("X-Project", request.args.get("project", identity)) != identity:
            flask.abort(403, "This port now serves another project: start this tab's own again.")

    @app.get("/")
    def first_page() -> Any:
        query = flask.request.query_string.decode()
        return flask.redirect(f"/{pages[0].blueprint.name}/?{query}")

    @app.after_request
    def add_headers(response: Any) -> Any:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def answer(kind: type[Exception], status: int) -> None:
        app.register_error_handler(kind, lambda error: ({"error": str(error)}, status))

    answer(ValueError, 400)
    answer(ConflictError, 409)
    answer(sqlite3.OperationalError, 503)  # a full disk, say: the page keeps trying
    app.register_error_handler(HTTPException, lambda e: ({"error": e.description}, e.code))
    return app


def _identity(project: str | os.PathLike[str]) -> str:
    """A random name that the project keeps over restarts and moves."""
    store = Store(project)
    with closing(store), store.transaction():
        if store.setting("identity") is None:
            store.save_setting("identity", secrets.token_hex(8))
        return str(store.setting("identity"))


def _require_token(app: Any, token: str) -> None:
    """Take the token from the URL once, and from a cookie after that."""
    request = flask.request

    def cookie_name() -> str:
        return f"skdiverse-{request.host.rpartition(':')[2]}"  # all ports share their cookies

    def is_token(text: str) -> bool:
        return secrets.compare_digest(text.encode(), token.encode())

    @app.before_request
    def check() -> None:
        if not is_token(request.args.get("token") or request.cookies.get(cookie_name(), "")):
            flask.abort(403, "Open the link that `skdiverse review` printed, with its token.")
        # Another local site could post a form with our cookie, but not JSON.
        if request.method == "POST" and not request.is_json:
            flask.abort(415, "Send JSON.")

    @app.after_request
    def remember(response: Any) -> Any:
        if is_token(request.args.get("token", "")):
            response.set_cookie(cookie_name(), token, httponly=True, samesite="Strict")
        return response


def serve(
    project: str | os.PathLike[str], *, port: int | None = None, open_browser: bool = True
) -> None:
    """Serve a project's pages on this machine alone, print their link, and run until Ctrl-C.

    Parameters
    ----------
    project : path
        The folder of a `LabellingProject` or a `StimulusSet`.
    port : int, optional
        By default 8765, or any free port if that is taken. 0 is any free port.
    open_browser : bool, default=True
        Open the link in the default browser.

    Examples
    --------
    >>> serve("project/")  # doctest: +SKIP
    Review at http://127.0.0.1:8765/?token=...
    """
    waitress = require("waitress", extra="review")
    token = secrets.token_urlsafe(24)
    app = create_app(project, token)
    listener = _listen(port)
    # Images queue up by design, which waitress would log as a warning each time.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    server = waitress.create_server(app, sockets=[listener], threads=12)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
    print(f"Review at {url}\nEach decision is saved as it is made. Stop with Ctrl-C.", flush=True)
    if open_browser:  # a text browser would block until it is closed
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    server.run()


def _listen(port: int | None) -> socket.socket:
    if port is not None and not 0 <= port < 2**16:
        raise ValueError(f"The port must lie between 0 and 65535, not {port}.")
    try:
        return socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError:
        if port is not None:
            raise
        return _listen(0)
