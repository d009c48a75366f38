"""Choosing among the arrays of a file, and putting the files of a folder in order."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path

_ONE_OF = re.compile(r"([0-9]+)-of-([0-9]+)")


def choose(candidates: Collection[str], column: str | None, place: object, kind: str) -> str:
    """The ``column`` that was asked for, or else the only candidate."""
    if column in candidates or (column is None and len(candidates) == 1):
        return column or next(iter(candidates))
    if not candidates:
        raise ValueError(f"{place} holds no {kind}.")
    problem = "holds several candidates" if column is None else f"has no {kind} named {column!r}"
    raise ValueError(
        f"{place} {problem}. Choose with column= (--column): {', '.join(sorted(candidates))}."
    )


def natural_key(path: Path) -> list[int | str]:
    """Sorts shard 2 before shard 10."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def family(path: Path) -> str:
    """A shard's name without its numbers: ``img_emb`` for ``img_emb_07.npy``."""
    return re.sub(r"[-_. ]*[0-9]+", "", path.stem) or "*"


def shard_numbers(paths: Sequence[Path]) -> list[int] | None:
    """The number that tells the files, or their folders, apart, if just one does."""
    if len({(re.sub(r"[0-9]+", "", str(path.parent)), family(path)) for path in paths}) > 1:
        # Spark and others add a random word to the number.
        numbered = [
            re.match(r"part[-_.]([0-9]+)", path.name) or _ONE_OF.search(path.name) for path in paths
        ]
        counted = [int(match[1]) for match in numbered if match]
        return counted if len(set(counted)) == len(paths) else None
    names = [str(path.with_suffix("")) for path in paths] if len(paths) > 1 else [paths[0].stem]
    numbers = [[int(digits) for digits in re.findall(r"[0-9]+", name)] for name in names]
    if len({len(found) for found in numbers}) > 1 or not numbers[0]:
        return None
    if len(paths) == 1:
        return [numbers[0][-2 if "-of-" in paths[0].stem and len(numbers[0]) > 1 else -1]]
    varying = [list(place) for place in zip(*numbers, strict=True) if len(set(place)) > 1]
    edges = [number for pair in zip(*varying, strict=True) for number in pair]
    are_ranges = len(varying) == 2 and edges == sorted(edges)  # rows_0_500, rows_500_1000
    return varying[0] if len(varying) == 1 or are_ranges else None


def check_no_gaps(paths: Sequence[Path], lengths: Sequence[int], whole: bool) -> None:
    """A lost shard would shift every later row. A ``whole`` folder must start and end right."""
    series: dict[Path | None, list[int]] = {}  # train-0-of-2 and test-0-of-2 count apart
    for i, path in enumerate(paths):
        counted = _ONE_OF.search(path.name)
        key = path.parent / path.name[: counted.start()] if counted else None
        series.setdefault(key, []).append(i)
    for members in series.values():
        _check_series([paths[i] for i in members], [lengths[i] for i in members], whole)


def _check_series(paths: Sequence[Path], lengths: Sequence[int], whole: bool) -> None:
    numbers = shard_numbers(paths)
    if numbers is None:
        return
    advice = "If that is intended, pass the files as a list."
    steps = [after - before for before, after in pairwise(numbers)]
    # Some tools number each shard by its first row.
    by_row = 1 not in steps and any(step == n for step, n in zip(steps, lengths, strict=False))
    by_row |= steps == list(lengths[:-1])
    for i, step in enumerate(steps):
        if step != (expected := lengths[i] if by_row else 1):
            problem = "is repeated" if step == 0 else "is missing"
            after = paths[i + 1].name if paths[i + 1].parent == paths[i].parent else paths[i + 1]
            raise ValueError(
                f"Shard {numbers[i] + (step and expected)} {problem} between {paths[i]} and "
                f"{after}. {advice}"
            )
    pattern = f"If that is intended, give the pattern '*{paths[0].suffix}'."
    total = _ONE_OF.search(paths[0].stem)
    if whole and len(paths) > 1 and numbers[0] > 1:
        raise ValueError(f"The shards before {paths[0]} are missing. {pattern}")
    if whole and total and len(paths) < int(total[2]):
        raise ValueError(f"{paths[0]} is one of {int(total[2])} shards; {len(paths)} are there.")
