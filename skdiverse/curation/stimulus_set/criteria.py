"""Which criteria each decision was made under. They may change while a review goes on."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from skdiverse.curation.review.store import Decision, Store
from skdiverse.curation.stimulus_set.decisions import TASK

#: In the store, which outlives a rebuild: [time of the last decision under them, criteria].
_EARLIER = "earlier criteria"


def note_change(project: Path, earlier: list[str]) -> list[str]:
    """Save that the decisions so far followed the ``earlier`` criteria, and return a notice."""
    with closing(Store(project)) as store:
        if not (n_decided := store.count(TASK)):
            return []
        last = max(decision.time for decision in store.history(TASK))
        store.save_setting(_EARLIER, [*(store.setting(_EARLIER) or []), [last, earlier]])
    return [f"{n_decided:,} decisions stand that were made under other criteria."]


def criteria_used(
    store: Store, decisions: Iterable[Decision], current: list[str]
) -> list[dict[str, Any]]:
    """Each list of criteria that was used, oldest first, with its number of decisions."""
    earlier = store.setting(_EARLIER) or []
    ends, lists = [end for end, _ in earlier], [*(criteria for _, criteria in earlier), current]
    times = sorted(decision.time for decision in decisions)
    counts = Counter(tuple(lists[bisect_left(ends, time)]) for time in times)
    return [{"criteria": list(criteria), "decided": n} for criteria, n in counts.items()]
