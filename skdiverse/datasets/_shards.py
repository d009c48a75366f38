"""What the names of shards say: their order, their series, and whether one is lost."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

_NUMBER = re.compile(r"([0-9]+)")
_ONE_OF = re.compile(r"([0-9]+)-of-([0-9]+)")
# Spark, Hugging Face and Arrow add random words to the number.
_BEFORE_RANDOM_WORDS = re.compile(r"part-[0-9]{5}(?=-)|.*[0-9]+-of-[0-9]+")
_RANDOM_WORD = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
# Spark, Dask and clip-retrieval write such names, and always count from 0.
_COUNTED_FROM_ZERO = re.compile(r"part-[0-9]{5}|part\.[0-9]+|(img|text)_emb_0*1")


def natural_key(path: Path) -> list[int | str]:
    """Sorts shard 2 before shard 10."""
    parts = _NUMBER.split(path.as_posix())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _stem(path: Path) -> str:
    found = _BEFORE_RANDOM_WORDS.match(path.stem)
    return found[0] if found else _RANDOM_WORD.sub("", path.stem)


def series_name(path: Path) -> str:
    """A shard's name without its numbers: ``train`` for ``train-01-of-12.parquet``."""
    return re.sub(r"[-_. ]*[0-9]+(-of-[0-9]+)?", "", _stem(path)) or "*"


def by_series(paths: Iterable[Path]) -> dict[str, list[Path]]:
    series: dict[str, list[Path]] = {}
    for path in paths:
        series.setdefault(series_name(path), []).append(path)
    return series


def shard_numbers(paths: Sequence[Path]) -> list[int] | None:
    """The number that tells the files, or their folders, apart, if just one does."""
    stems = list(map(_stem, paths))
    if len(paths) == 1:
        digits = _NUMBER.findall(stems[0])
        return [int(digits[-2 if _ONE_OF.search(stems[0]) else -1])] if digits else None
    names = [f"{path.parent}/{stem}" for path, stem in zip(paths, stems, strict=True)]
    if len(set(names)) < len(names) or len({_NUMBER.sub("0", name) for name in names}) > 1:
        return None
    places = zip(*(map(int, _NUMBER.findall(name)) for name in names), strict=True)
    varying = [list(place) for place in places if len(set(place)) > 1]
    edges = [number for pair in zip(*varying, strict=True) for number in pair]
    are_ranges = len(varying) == 2 and edges == sorted(edges)  # rows_0_500, rows_500_1000
    return varying[0] if len(varying) == 1 or are_ranges else None


def check_none_lost(lengths: dict[Path, int], whole: bool) -> None:
    """A lost shard would shift every later row. A ``whole`` folder must start and end right."""
    for paths in by_series(lengths).values():
        if numbers := shard_numbers(paths):
            _check_steps(paths, numbers, [lengths[path] for path in paths])
            if whole:
                _check_ends(paths, numbers[0])
        elif whole:
            _check_one_series(paths)


def _check_one_series(paths: Sequence[Path]) -> None:
    """Names with several numbers are one series if all but the last count up, as workers do.

    ``resnet50_0`` and ``resnet101_0`` are two, and ``rows_1 2`` is a copy of ``rows_1``.
    """
    numbers = [[int(number) for number in _NUMBER.findall(_stem(path))] for path in paths]
    is_one = len(set(map(len, numbers))) == 1
    for place in list(map(set, zip(*numbers, strict=False)))[:-1]:
        is_one &= len(place) == 1 or (min(place) <= 1 and max(place) - min(place) < len(place))
    if not is_one:
        names = ", ".join(path.name for path in paths[:6])
        raise ValueError(
            f"The files in {paths[0].parent} do not look like one series of shards: {names}. Give "
            f"a pattern for those that you want, or '*{paths[0].suffix}' for all."
        )


def _check_steps(paths: Sequence[Path], numbers: list[int], lengths: list[int]) -> None:
    steps = [after - before for before, after in pairwise(numbers)]
    # Some tools number each shard by its first row.
    by_row = 1 not in steps and any(step == n for step, n in zip(steps, lengths, strict=False))
    by_row |= steps == lengths[:-1]
    for i, step in enumerate(steps):
        if step != (expected := lengths[i] if by_row else 1):
            problem = "is repeated" if step == 0 else "is missing"
            after = paths[i + 1].name if paths[i + 1].parent == paths[i].parent else paths[i + 1]
            raise ValueError(
                f"Shard {numbers[i] + (step and expected)} {problem} between {paths[i]} and "
                f"{after}. If that is intended, pass the files as a list."
            )


def _check_ends(paths: Sequence[Path], first: int) -> None:
    stem = _stem(paths[0])
    advice = f"If that is intended, give the pattern '{paths[0].parent / '*'}{paths[0].suffix}'."
    if (total := _ONE_OF.search(stem)) and len(paths) < int(total[2]):
        raise ValueError(
            f"{paths[0]} is one of {int(total[2])} shards; {len(paths)} are there. {advice}"
        )
    # A lone clip_768.npy is no shard, but nobody pads such a number with zeros.
    is_series = len(paths) > 1 or re.search(r"(?<![0-9])00[0-9]+$", stem)
    if (first > 0 and _COUNTED_FROM_ZERO.fullmatch(stem)) or (first > 1 and is_series):
        raise ValueError(f"The shards before {paths[0]} are missing. {advice}")
