"""What moves a hit beyond its text: its standing and its track record.

To add a signal, write its function and give it a line in `SIGNALS`. If it needs a fact that the index lacks, add a
column in `index/table.py` and raise `VERSION` in `index/cache.py`.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np

from okf.search.index.index import Index
from okf.search.index.table import Array, Table
from okf.search.rank.ranking import Ranking
from okf.store.usage import BAD_OUTCOMES, Record

HALF_LIFE_DAYS = 180
_DAY = 86_400  # seconds


class Candidates(NamedTuple):
    """What a signal may look at."""

    table: Table
    rows: Array
    usage: dict[int, Record]  # by place in `rows`, for the few that were repeated or judged on this machine
    now: float

    def column(self, name: str) -> Array:
        return self.table[name][self.rows]


class Signal(NamedTuple):
    name: str  # as an explanation shows it
    weight: float  # the most that it changes a score, as a share of it
    measure: Callable[[Candidates], Array]  # for each hit, from -1 to 1
    can_lower: bool = True


def importance(hits: Candidates) -> Array:
    """The default of 5 changes nothing."""
    return (hits.column("importance").astype(np.float32) - 5) / 5


def recency(hits: Candidates) -> Array:
    age = np.maximum(hits.now - hits.column("updated"), 0)
    days = np.floor(age / _DAY)  # Whole days, so that a score holds still from one search to the next.
    freshness: Array = 0.5 ** (days / HALF_LIFE_DAYS)
    return freshness


def trust(hits: Candidates) -> Array:
    return hits.column("trust")


def staleness(hits: Candidates) -> Array:
    return hits.column("stale_at") <= hits.now


def reinforcement(hits: Candidates) -> Array:
    """Each repeat adds half of what is left."""
    values = np.zeros(len(hits.rows))
    for place, record in hits.usage.items():
        values[place] = 1 - 0.5 ** record.get("reinforced", 0)
    return values


def outcomes(hits: Candidates) -> Array:
    """Good reports against bad ones. A single report goes only half the way."""
    values = np.zeros(len(hits.rows))
    for place, record in hits.usage.items():
        good = record.get("useful", 0)
        bad = sum(record.get(name, 0) for name in BAD_OUTCOMES) + record.get("irrelevant", 0) / 3
        values[place] = (good - bad) / (good + bad + 1)
    return values


SIGNALS = (
    Signal("importance", 0.06, importance),
    Signal("recency", 0.03, recency, can_lower=False),
    Signal("trust", 0.04, trust, can_lower=False),
    Signal("staleness", -0.10, staleness),
    Signal("reinforcement", 0.03, reinforcement, can_lower=False),
    Signal("outcomes", 0.09, outcomes),
)
_WEIGHTS = np.array([[signal.weight] for signal in SIGNALS])
# All signals together raise or lower a score by no more than this share. Search relies on it to prune.
BOUND = max(
    sum(signal.weight for signal in SIGNALS if signal.weight > 0),
    sum(abs(signal.weight) for signal in SIGNALS if signal.can_lower),
)


def adjust(index: Index, ranked: Ranking, judged: Mapping[str, Record], now: datetime) -> None:
    """Add each signal's part. All are shares of the score as it was before any of them."""
    usage = {}
    if judged:
        paths = [index.table.paths[row] for row in ranked.rows.tolist()]
        usage = {place: judged[path] for place, path in enumerate(paths) if path in judged}
    hits = Candidates(table=index.table, rows=ranked.rows, usage=usage, now=now.timestamp())
    base = ranked.scores
    parts = np.array([signal.measure(hits) for signal in SIGNALS]) * _WEIGHTS * base
    ranked.parts |= {signal.name: part for signal, part in zip(SIGNALS, parts, strict=True)}
    ranked.scores = base + parts.sum(axis=0)
