"""A study's settings: read from TOML, checked, and completed with numbers that scale with it."""

import difflib
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from skdiverse._engine.files import PathLike
from skdiverse._engine.parameters import check_choice, check_count, check_number
from skdiverse.curation.stimulus_set.defaults import PRESETS, scaled_defaults

MAIN_SOURCE = "pool"
KINDS = ("anchors", "extra_shared", "extra_unique")
_COUNTS = ("pool", "participants", "n_shared", "n_unique")


@dataclass(frozen=True)
class OutsideSet:
    """Images from another pool: anchors, or an extra shared or unique set."""

    kind: str
    name: str
    pool: str
    n: int | None  #: None where ``rows`` lists them; per participant in an extra unique set
    rows: list[int] | str | None
    repetitions: int

    @property
    def key(self) -> str:
        return f"{self.kind}.{self.name}"


@dataclass(frozen=True)
class Study:
    """Every setting, with nothing left to a default. The manual's table describes each."""

    pool: str
    participants: int
    n_shared: int
    n_unique: int
    preset: str | None
    seed: int
    shared_repetitions: int
    unique_repetitions: int
    exclude: str | None
    avoid: list[str]
    avoid_distance: float
    metric: str
    sample_size: int
    n_components: int
    n_prototypes: int
    min_distance: float
    trim: float
    candidates_per_cluster: int | None
    n_neighbors: int
    n_candidates: int
    duplicate_distance: float
    algorithm: str
    n_trees: int
    top_up: list[int]
    criteria: list[str]
    free_hosts: list[str]
    caption_classifier: str | None
    flagged_labels: list[str]
    max_flagged: int
    export_images: bool
    image_size: int
    outside: list[OutsideSet]

    def as_settings(self, rewrite: Callable[[str], str] = str) -> dict[str, Any]:
        """The settings in the layout of the file, with ``rewrite`` applied to each path."""

        def located(settings: dict[str, Any]) -> dict[str, Any]:
            return {
                name: rewrite(value)
                if name in ("pool", "exclude", "rows") and isinstance(value, str)
                else value
                for name, value in settings.items()
                if value is not None
            }

        settings = located(asdict(self))
        settings["avoid"] = [rewrite(path) for path in self.avoid]
        if self.caption_classifier and Path(self.caption_classifier).is_absolute():
            settings["caption_classifier"] = rewrite(self.caption_classifier)
        for table in settings.pop("outside"):
            kind, name = table.pop("kind"), table.pop("name")
            settings.setdefault(kind, {})[name] = located(table)
        return settings


def read_study(path: PathLike) -> Study:
    """Read a study file. Its paths are relative to the file."""
    try:
        return parse_study(tomllib.loads(Path(path).read_text("utf-8-sig")), Path(path).parent)
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text, which TOML requires: {error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def parse_study(given: Mapping[str, Any], folder: PathLike = ".") -> Study:
    """Check the settings, and fill in the rest from the preset and the study's size."""
    names = [field.name for field in fields(Study) if field.name != "outside"]
    settings = _known(given, [*names, *KINDS], "")
    preset: dict[str, Any] = {}
    if "preset" in settings:
        settings["preset"] = _choice(settings["preset"], "preset", PRESETS)
        preset = PRESETS[settings["preset"]]
    tables = {kind: settings.pop(kind, {}) for kind in KINDS}
    settings = {name: value for name, value in preset.items() if name not in KINDS} | settings
    if missing := [name for name in _COUNTS if name not in settings]:
        raise ValueError(f"The study needs {' and '.join(missing)}, above any [table].")
    locate = partial(_path, Path(folder).absolute())
    checks = _checks(locate)
    settings = {name: checks[name](value, name) for name, value in settings.items()}
    settings = dict.fromkeys(names) | scaled_defaults(settings)
    classifier = settings["caption_classifier"]
    if classifier and Path(folder, classifier).is_dir():
        settings["caption_classifier"] = locate(classifier, "caption_classifier")
    outside = [
        _outside_set(kind, name, table, preset, settings, locate)
        for kind in KINDS
        for name, table in _table(tables[kind], kind).items()
    ]
    study = Study(**settings, outside=outside)
    _check_together(study)
    return study


def unused_preset_sets(study: Study) -> list[str]:
    """The preset's outside sets for which the study names no pool."""
    preset = PRESETS.get(study.preset or "", {})
    used = {(outside.kind, _plain(outside.name)) for outside in study.outside}
    return [
        f"{kind}.{name}"
        for kind in KINDS
        for name in preset.get(kind, {})
        if (kind, _plain(name)) not in used
    ]


def _checks(locate: Callable[[Any, str], str]) -> dict[str, Callable[[Any, str], Any]]:
    positive = (
        *("participants", "shared_repetitions", "unique_repetitions", "sample_size"),
        *("n_components", "n_prototypes", "candidates_per_cluster", "n_neighbors"),
        *("n_candidates", "n_trees", "image_size"),
    )
    return {
        **dict.fromkeys(positive, check_count),
        **dict.fromkeys(
            ("n_shared", "n_unique", "seed", "max_flagged"), partial(check_count, least=0)
        ),
        **dict.fromkeys(("avoid_distance", "min_distance", "duplicate_distance"), check_number),
        **dict.fromkeys(("criteria", "flagged_labels"), partial(_list, _text)),
        **dict.fromkeys(("preset", "caption_classifier"), _text),
        **dict.fromkeys(("pool", "exclude"), locate),
        "avoid": partial(_list, locate),
        "free_hosts": partial(_list, _host),
        "top_up": partial(_list, check_count),
        "trim": partial(check_number, below=1),
        "metric": partial(_choice, choices=("euclidean", "cosine")),
        "algorithm": partial(_choice, choices=("exact", "annoy")),
        "export_images": _switch,
    }


def _outside_set(
    kind: str,
    name: str,
    table: Any,
    preset: dict[str, Any],
    study: dict[str, Any],
    locate: Callable[[Any, str], str],
) -> OutsideSet:
    key = f"{kind}.{name}"
    if not isinstance(table, Mapping):
        raise ValueError(f"Each set in {kind} needs a name of its own, as in [{kind}.NAME].")
    if not re.fullmatch(r"\w[\w+-]*", name) or name.lower() == MAIN_SOURCE:
        raise ValueError(
            f"[{key}]: the name goes into file names, so use letters, digits, '_', '-' and '+', "
            f"and not {MAIN_SOURCE!r}."
        )
    given = _known(table, ("pool", "n", "rows", "repetitions"), key)
    published = {_plain(n): values for n, values in preset.get(kind, {}).items()}
    usual = study["unique_repetitions" if kind == "extra_unique" else "shared_repetitions"]
    values = {"repetitions": usual, **published.get(_plain(name), {}), **given}
    rows = values.get("rows")
    if "pool" not in values or (rows is None and "n" not in values):
        raise ValueError(f"[{key}] needs pool, and either n or rows.")
    if isinstance(rows, str | Path):
        rows = locate(rows, f"{key}.rows")
    elif rows is not None:
        rows = _list(partial(check_count, least=0), rows, f"{key}.rows")
    n = values["n"] if rows is None else given.get("n")
    return OutsideSet(
        kind,
        name,
        locate(values["pool"], f"{key}.pool"),
        None if n is None else check_count(n, f"{key}.n"),
        rows,
        check_count(values["repetitions"], f"{key}.repetitions"),
    )


def _check_together(study: Study) -> None:
    if not study.n_shared + study.n_unique:
        raise ValueError("n_shared and n_unique are both 0, so there is nothing to select.")
    if study.n_prototypes < study.n_shared:
        raise ValueError(f"n_prototypes must be at least n_shared, {study.n_shared}.")
    if study.sample_size < study.n_prototypes:
        raise ValueError(f"sample_size must be at least n_prototypes, {study.n_prototypes}.")
    if not study.participants <= study.n_candidates <= study.n_neighbors:
        raise ValueError(
            f"n_candidates ({study.n_candidates}) must lie between participants "
            f"({study.participants}) and n_neighbors ({study.n_neighbors})."
        )
    pools: dict[str, Path] = {}
    for outside in study.outside:
        path = Path(outside.pool).resolve()
        if pools.setdefault(outside.name.lower(), path) != path:
            raise ValueError(f"Two sets are named {outside.name!r}, but their pools differ.")


def _known(table: Mapping[str, Any], names: Collection[str], where: str) -> dict[str, Any]:
    """The table under its proper names. A name that we do not know is never ignored."""
    known = {}
    for written, value in table.items():
        name = written.strip().lower().replace("-", "_").replace("neighbours", "neighbors")
        place = f" in [{where}]" if where else ""
        if name in known:
            raise ValueError(f"{name} is set twice{place}.")
        if name not in names:
            if where and name in (field.name for field in fields(Study)):
                hint = "Move it above the first [table]."
            elif close := difflib.get_close_matches(name, names, 1):
                hint = f"Did you mean {close[0]}?"
            else:
                hint = f"The settings are {', '.join(names)}."
            raise ValueError(f"There is no setting {written!r}{place}. {hint}")
        if value is not None:
            known[name] = value
    return known


def _plain(name: str) -> str:
    """THINGS+, things_plus and thingsplus are one name."""
    return re.sub(r"[_-]", "", name.lower().replace("+", "plus"))


def _table(value: Any, name: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} must hold named tables, as in [{name}.NAME].")
    return value


def _list(check: Callable[[Any, str], Any], value: Any, name: str) -> list[Any]:
    is_many = isinstance(value, Collection) and not isinstance(value, str | Mapping)
    return [check(item, name) for item in (value if is_many else [value])]


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{name} must be text, not {value!r}.")
    return value.strip()


def _choice(value: Any, name: str, choices: Collection[str]) -> str:
    return check_choice(_text(value, name).lower(), name, choices)


def _host(value: Any, name: str) -> str:
    host = re.sub(r"^(https?://)?(www\.|\*\.)?|/$", "", _text(value, name).lower())
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)+", host):
        raise ValueError(f"{name} must list host names, such as 'pixabay.com', not {value!r}.")
    return host


def _switch(value: Any, name: str) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    return value


def _path(folder: Path, value: Any, name: str) -> str:
    text = str(value) if isinstance(value, Path) else _text(value, name)
    if not text.isprintable():
        raise ValueError(
            f"{name} is {text!r}: in double quotes, TOML reads a backslash as an escape. "
            "Use forward slashes or single quotes."
        )
    return str(folder / Path(text).expanduser())
