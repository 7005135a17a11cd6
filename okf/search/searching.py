"""One search, from the query's text to its hits."""

from datetime import datetime

import numpy as np

from okf.errors import InvalidInput
from okf.memory import Hit, Hits
from okf.options import Filters
from okf.search import clauses, filters, query, ranking
from okf.search.analysis import analyse
from okf.search.engine import Engine
from okf.search.english import STOP_WORDS
from okf.search.index import Index
from okf.search.ranking import Ranking
from okf.search.snippets import snippet
from okf.search.table import Array

MAX_HITS = 10_000
MODES = ("keyword", "semantic", "hybrid")
_FILLER_WEIGHT = 0.3


def search(engine: Engine, text: str, limit: int, mode: str | None, explain: bool, narrowing: Filters) -> Hits:
    if not isinstance(limit, int) or not 1 <= limit <= MAX_HITS:
        raise InvalidInput(f"Invalid limit {limit!r}. Use a whole number from 1 to {MAX_HITS:,}.")
    if mode not in (None, *MODES):
        raise InvalidInput(f"Invalid mode {mode!r}. Use one of {', '.join(MODES)}.")
    parsed, now = query.parse(text), engine.store.clock()
    browsing = parsed.text in ("", "*")
    wanted = mode != "keyword" and bool(parsed.terms)
    with engine.current(parsed.text if wanted else None, insist=bool(mode)) as view:
        index, warnings = view.index, view.warnings
        passing = filters.mask(index, narrowing, now, warnings)
        used = "keyword" if view.meaning is None else mode or "hybrid"
        if not passing.any():
            return Hits([], warnings, mode=used)
        if browsing:
            rows = np.flatnonzero(passing)
            ranked = Ranking(rows, np.zeros(len(rows)), {}, np.zeros(len(index.table["passage_note"])), {})
        else:
            found = clauses.look_up(index, parsed)
            cosines = None if view.meaning is None else view.cosines(_weigh(index, parsed.text, view.meaning))
            ranked = ranking.rank(index, parsed, found, passing, cosines, words=used != "semantic")
            if used != "semantic" and len(ranked.rows):
                warnings += found.notices
        hits = [_hit(index, ranked, at, explain, now) for at in _best(index, ranked, limit)]
        return Hits(hits, warnings, len(ranked.rows), mode=used)


def _weigh(index: Index, text: str, parts: Array) -> Array:
    """The query's vector, in which words that are common in this vault count for less."""
    if len(parts) == 1:
        return parts[0]  # type: ignore[no-any-return]
    notes = len(index.rows)

    def weight(word: str) -> float:
        terms = [term for term in analyse(word).terms if term not in STOP_WORDS]
        rarity = max((ranking.idf(index.frequency(term), notes) for term in terms), default=0)
        return max(rarity / ranking.idf(1, notes), _FILLER_WEIGHT)

    return np.array([*map(weight, text.split()), _FILLER_WEIGHT], np.float32) @ parts


def _best(index: Index, ranked: Ranking, limit: int) -> list[int]:
    """Places in the ranking, best first. Ties go to the newer note, then by path."""
    table, places = index.table, np.arange(len(ranked.rows))
    if len(places) > limit:
        places = np.flatnonzero(ranked.scores >= np.partition(ranked.scores, -limit)[-limit])
    scores, updated = ranked.scores[places], table["updated"][ranked.rows[places]]
    if len(places) > limit:
        last = np.lexsort((-updated, -scores))[limit - 1]
        keep = (scores > scores[last]) | (updated >= updated[last])
        places, scores, updated = places[keep], scores[keep], updated[keep]
    paths = [table.paths[row] for row in ranked.rows[places].tolist()]
    order = sorted(zip((-scores).tolist(), (-updated).tolist(), paths, places.tolist(), strict=True))
    return [item[-1] for item in order[:limit]]


def _hit(index: Index, ranked: Ranking, at: int, explain: bool, now: datetime) -> Hit:
    row = int(ranked.rows[at])
    card, first = index.card(row), index.table["first_passage"][row]
    shown, heading = snippet(card, ranked.passages[first : first + len(card.passages)], ranked.terms)
    parts = {name: round(float(values[at]), 4) for name, values in ranked.parts.items()} if explain else None
    score = round(float(ranked.scores[at]), 4)
    return Hit(**Hit.values(card.note, now), snippet=shown, heading=heading, score=score, explanation=parts)
