"""A comparison in words."""

from typing import Any, NamedTuple

from skdiverse.inspection._comparison import Comparison
from skdiverse.inspection._measures import Reading

_THAN_RANDOM = {
    "better": ", more than random sets of its size",
    "worse": ", fewer than random sets of its size",
    "as random": ", like random sets of its size",
    "n/a": "",
}


class Judgement(NamedTuple):
    """A set's standing on one group of metrics."""

    verdict: str  #: better, worse, mixed, "as random" or "n/a"
    better: list[str]  #: the labels of the metrics on which it beats random sets
    worse: list[str]


def judgement(comparison: Comparison, name: Any, group: str) -> Judgement:
    readings = comparison.readings[name]
    verdicts = {m.label: readings[m.key].verdict for m in comparison.measures if m.group == group}
    better, worse = (
        [label for label, verdict in verdicts.items() if verdict == side]
        for side in ("better", "worse")
    )
    if better or worse:
        return Judgement(
            "mixed" if better and worse else "better" if better else "worse", better, worse
        )
    return Judgement("as random" if "as random" in verdicts.values() else "n/a", [], [])


def _is_led_by_chance(readings: dict[Any, Reading], leader: Any) -> bool:
    """Whether no set beats random ones, and a second lies in the leader's range of them."""
    verdicts = {reading.verdict for reading in readings.values()}
    others = [reading.value for name, reading in readings.items() if name != leader]
    return (
        readings[leader].verdict == "as random"
        and verdicts <= {"as random", "worse"}
        and any(value >= readings[leader].random_low for value in others)
    )


def headline(comparison: Comparison) -> str:
    """One sentence on the set that reaches the most clusters."""
    readings = {name: each["cluster_coverage"] for name, each in comparison.readings.items()}
    most = max(reading.value for reading in readings.values())
    leaders = [name for name, reading in readings.items() if reading.value == most]
    share = f"{'all' if most == 1 else f'{most:.1%}'} of the pool's clusters"
    if most < 1 and _is_led_by_chance(readings, leaders[0]):
        return "No set reaches more of the pool's clusters than random sets of its size."
    if len(leaders) > 1:
        who = "Every set reaches" if len(leaders) == len(readings) else f"{len(leaders)} sets reach"
        return f"{who} {share}."
    if len(readings) > 1 and most < 1:
        share = f"the most clusters: {most:.1%}"
    return f"“{leaders[0]}” reaches {share}{_THAN_RANDOM[readings[leaders[0]].verdict]}."
