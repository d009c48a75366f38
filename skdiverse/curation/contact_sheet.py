"""Many images on one page, in a single HTML file that works offline."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable, Mapping
from pathlib import Path

from skdiverse._engine.extras import require
from skdiverse._engine.files import PathLike, replacing
from skdiverse._engine.formats.images import thumbnail
from skdiverse._engine.parameters import check_count
from skdiverse._engine.threads import parallel_map


def write_contact_sheet(
    path: PathLike,
    sections: Mapping[str, Iterable[tuple[PathLike | None, str]]],
    *,
    title: str = "Contact sheet",
    size: int = 160,
) -> None:
    """Write groups of captioned thumbnails as one HTML file.

    Parameters
    ----------
    path : path
    sections : mapping
        ``{heading: [(image file, caption), ...]}``. An unreadable file, or None, is shown
        as such.
    title : str
    size : int, default=160
        The longer side of a thumbnail, in pixels.

    Examples
    --------
    >>> write_contact_sheet("sheet.html", {"Birds": [("heron.jpg", "0.31")]})  # doctest: +SKIP
    """
    check_count(size, "size")
    jinja2 = require("jinja2", extra="images")
    source = (Path(__file__).parent / "templates" / "contact_sheet.html").read_text("utf-8")

    def tile(entry: tuple[PathLike | None, str]) -> tuple[str | None, str, str]:
        file, caption = entry
        if file is None:
            return None, "", caption
        try:
            return b64encode(thumbnail(file, size)).decode(), Path(file).name, caption
        except OSError:
            return None, Path(file).name, caption

    tiles = ((heading, parallel_map(tile, list(entries))) for heading, entries in sections.items())
    page = jinja2.Template(source, autoescape=True).stream(title=title, size=size, sections=tiles)
    with replacing(path) as draft:
        page.dump(str(draft), encoding="utf-8")
