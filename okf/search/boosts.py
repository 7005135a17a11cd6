"""Adjust scores by what is known of a memory besides its text: its fields, its track record, and its links."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

import numpy as np

from okf.format import content, links, meta, ownership, schema
from okf.format.note import Note
from okf.format.text import lazy_pattern
from okf.search import graph
from okf.search.entries import facet, namespace_facet
from okf.search.index import Index
from okf.search.scoring import Ranking
from okf.search.similarity import Similarity, overlap, terms_of
from okf.search.table import Array, Table
from okf.store.usage import BAD_OUTCOMES, Record

# Signals: importance, age, trust and track record. docs/internals.md gives the reasons for their weights.
#
# To add a signal, write its function and give it a line in `SIGNALS`. If it needs a fact that the index lacks, add a
# column in `table.py` and raise `VERSION` in `segments.py`.

HALF_LIFE_DAYS = 180
_DAY = 86_400  # seconds


class Candidates(NamedTuple):
    """The hits of a ranking, with all that a signal may look at."""

    table: Table
    rows: Array
    usage: dict[int, Record]  # by place in `rows`, for the few that were repeated or judged on this machine
    now: float

    def column(self, name: str) -> Array:
        """Return a column's value for each hit."""
        return self.table[name][self.rows]


class Signal(NamedTuple):
    """One thing besides the text that moves a score."""

    name: str  # as an explanation shows it
    weight: float  # the most that it changes a score, as a share of it
    measure: Callable[[Candidates], Array]  # for each hit, from -1 to 1
    can_lower: bool = True


def importance(hits: Candidates) -> Array:
    """Measure importance. The default of 5 changes nothing."""
    return (hits.column("importance").astype(np.float32) - 5) / 5


def recency(hits: Candidates) -> Array:
    """Measure how new each hit is: 1 today, and half as much with each half-life."""
    age = np.maximum(hits.now - hits.column("updated"), 0)
    days = np.floor(age / _DAY)  # Whole days, so that a score holds still from one search to the next.
    freshness: Array = 0.5 ** (days / HALF_LIFE_DAYS)
    return freshness


def trust(hits: Candidates) -> Array:
    """Measure how well each hit has been reviewed."""
    return hits.column("trust")


def staleness(hits: Candidates) -> Array:
    """Return 1 for each hit whose `stale_after` has come."""
    return hits.column("stale_at") <= hits.now


def reinforcement(hits: Candidates) -> Array:
    """Measure how often each hit was stored again. Each repeat goes half of the remaining way to 1."""
    values = np.zeros(len(hits.rows))
    for place, record in hits.usage.items():
        values[place] = 1 - 0.5 ** record.get("reinforced", 0)
    return values


def outcomes(hits: Candidates) -> Array:
    """Measure good feedback against bad. A single report goes only half the way."""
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
    """Add each signal's part to the scores. Every part is a share of the score before any signal."""
    usage = {}
    if judged:
        paths = [index.table.paths[row] for row in ranked.rows.tolist()]
        usage = {place: judged[path] for place, path in enumerate(paths) if path in judged}
    hits = Candidates(table=index.table, rows=ranked.rows, usage=usage, now=now.timestamp())
    base = ranked.scores
    parts = np.array([signal.measure(hits) for signal in SIGNALS]) * _WEIGHTS * base
    ranked.parts |= {signal.name: part for signal, part in zip(SIGNALS, parts, strict=True)}
    ranked.scores = base + parts.sum(axis=0)


# Passing a hit's score along links: to the memory that replaced it, and to a convention distilled from it

_MAX_CHAIN = 100  # replacements; a longer chain is taken for a circle
_CONVENTION_LEVELS = 3  # A convention may come from conventions.
_CONVENTION_MARGIN = 1.01
_CITING_HITS = 5
_CITED_SHARE = 0.4


def superseded_rows(index: Index) -> Array:
    """Return a mask of the deprecated notes that name a replacement."""
    return index.derived("superseded", lambda: index.having([facet("@superseded", True)]))


def replace_superseded(index: Index, ranked: Ranking, passing: Array) -> dict[int, int]:
    """Drop each superseded hit, and give its score to its final replacement. Return the old rows by the new."""
    is_hidden = ~passing[ranked.rows]
    scores: dict[int, float] = {}
    replaced: dict[int, int] = {}
    # The best comes last, and so wins where several have one successor.
    for place in sorted(np.flatnonzero(is_hidden).tolist(), key=lambda place: ranked.scores[place]):
        row = int(ranked.rows[place])
        successor = _successor(index, row)
        if successor is not None and passing[successor]:
            scores[successor] = float(ranked.scores[place])
            replaced[successor] = row
    ranked.keep(~is_hidden)
    ranked.raise_to("replacement", scores)
    return replaced


def lift_cited(index: Index, ranked: Ranking) -> None:
    """Raise the hits that the best hits link to. Each of the best passes on a part of its score, in equal shares.

    A task often needs the general lesson that the specific ones build on, although it has few of that lesson's words.
    """
    if not index.has(facet("@links", True)):
        return
    shares = np.sqrt(ranked.scores)  # A keyword score is the square of a share.
    passed = np.zeros(len(index.table), np.float32)
    for place in np.argsort(-shares, kind="stable")[:_CITING_HITS].tolist():
        row = int(ranked.rows[place])
        paths = {path for link, path in graph.outgoing(index, row) if path and link.type != ownership.RECORDED_IN}
        cited = [other for other in map(index.row, paths) if other is not None and other != row]
        if cited:
            passed[cited] += _CITED_SHARE * shares[place] / len(cited)
    gains = passed[ranked.rows]
    if gains.any():
        ranked.add("cited", gains * (2 * shares + gains))


def lift_conventions(index: Index, ranked: Ranking, passing: Array) -> None:
    """Rank a convention just above the best of the memories that it was distilled from."""
    conventions = index.derived("conventions", lambda: _conventions_by_source(index))
    if not conventions:
        return
    wanted: dict[int, float] = {}
    level = dict(zip(ranked.rows.tolist(), ranked.scores.tolist(), strict=True))
    for _ in range(_CONVENTION_LEVELS):
        next_level = {}
        for row, score in level.items():
            lifted = score * _CONVENTION_MARGIN
            for convention in conventions.get(row, ()):
                if passing[convention] and lifted > wanted.get(convention, 0):
                    wanted[convention] = lifted
                    next_level[convention] = lifted
        level = next_level
    ranked.raise_to("convention", wanted)


def _conventions_by_source(index: Index) -> dict[int, list[int]]:
    """Map each row to the conventions that were distilled from it, or from a memory that it replaced."""
    found: dict[int, list[int]] = {}
    for convention in index.select(facet("@type", "Convention")):
        for link, path in graph.outgoing(index, convention):
            row = index.row(path) if path and link.type == "derived_from" else None
            if row is None:
                continue
            for source in {row, _successor(index, row)}:
                if source is not None and source != convention:
                    found.setdefault(source, []).append(convention)
    return found


def _successor(index: Index, row: int) -> int | None:
    """Follow a row's replacements to the last, which may be the row itself. Return None if the chain is broken."""
    for _ in range(_MAX_CHAIN):
        if not superseded_rows(index)[row]:
            return row
        targets = (path for link, path in graph.outgoing(index, row) if link.type == "superseded_by")
        target = next(targets, None)
        following = index.row(target) if target else None
        if following is None:
            return None
        row = following
    return None


# Notes on work: records of handoffs rank lower, and a question about what is left finds the open loops.

_RECORD_WEIGHT = 0.25  # of its score that a record keeps
_WORK_MARGIN = 1.02
_LONGEST_QUESTION = 120  # characters
_ASKS_WHAT_IS_LEFT = lazy_pattern(
    r"\b(?:left|remain(?:s|ing)?|still|need|have) to (?:do|be done|finish)\b|\bopen (?:loops|tasks|work|items)\b"
    r"|\bwhat(?:['’]s| is| work is| else is)? (?:still )?(?:left|remains|remaining|next|open|pending|outstanding)\b"
    r"(?: (?:on|for|in|of|with|here)\b|\W*$)|\b(?:unfinished|remaining|outstanding|pending) (?:work|tasks)\b"
    r"|\bwhat(?:['’]s| is) unfinished\b|^\W*(?:next steps|to-?dos?|unfinished|loose ends)\W*$",
    re.IGNORECASE,
)


def lower_records(index: Index, ranked: Ranking) -> None:
    """Lower the scores of handoff records, which repeat the words of other memories.

    A match of the key is kept whole.
    """
    facets = [facet("@type", name) for name in meta.RECORD_TYPES]
    if not any(map(index.has, facets)):
        return
    records = index.derived("records", lambda: index.having(facets))
    is_record = records[ranked.rows]
    if is_record.any():
        by_text = ranked.scores - ranked.parts.get("exact", 0)
        ranked.add("record", (_RECORD_WEIGHT - 1) * by_text * is_record)


def lift_open_loops(index: Index, ranked: Ranking, passing: Array, text: str, person: Callable[[], str]) -> None:
    """Rank the open loops first if the query asks what is left to do.

    The caller's own come first, and among them those that have the query's other words.
    """
    if len(text) > _LONGEST_QUESTION or not _ASKS_WHAT_IS_LEFT.search(text):
        return
    loops = np.flatnonzero(index.having([facet("@type", ownership.LOOP)]) & passing).tolist()
    is_own = index.having([facet("@owner", person()), facet("@owner", "")])
    best = float(ranked.scores.max(initial=0.1)) * _WORK_MARGIN
    scores = dict(zip(ranked.rows.tolist(), ranked.scores.tolist(), strict=True))
    ranked.raise_to("open loop", {row: best * (2 if is_own[row] else 1) + scores.get(row, 0) for row in loops})


# Rival decisions: two that are about the same thing, or of which one gives up what the other chose

_COMPARED = 1_000  # characters
_HITS_CHECKED = 3  # of the best hits
_RIVAL_MARGIN = 1.01
_ALIKE = 0.45  # the overlap from which two decisions may be about the same thing
_GIVEN_UP = 0.6  # the share of a phrase that the other decision must have
_CHOOSING = terms_of("use using keep adopt choose pick anymore longer")
_PURPOSE = lazy_pattern(r"\bfor (.+)", re.IGNORECASE)
# English words that give something up, and what follows them to the end of its phrase.
_GIVING_UP = lazy_pattern(
    r"(?:\b(?:instead of|rather than|no longer|no more|not|never|stop(?:ped)?|drop(?:ped)?|abandon(?:ed)?|remove[d]?"
    r"|retire[d]?|revert(?:ed)?|replace[d]?|(?:switch(?:ed)?|move[d]?|migrate[d]?)(?: away)?(?: from| off)?)|n['’]t)"
    r" (.+?)(?= (?:to|with|by|because|since|as|and|but|in favou?r)\b|[,;:(]|\.\s|\.?$)",
    re.IGNORECASE | re.MULTILINE,
)


class Rival(NamedTuple):
    """A decision that may contradict or repeat another, by its row."""

    row: int
    similarity: float
    is_later: bool
    is_reversal: bool  # The later one says that it gives up what the earlier one chose.


def rivals(index: Index, row: int) -> list[Rival]:
    """List the rivals of a current decision, reversals first. Any other row has none."""
    if index.table["type"][row] != facet("@type", "Decision"):
        return []
    known: dict[int, list[Rival]] = index.derived("rivals", dict)
    if row not in known:
        known[row] = _find_rivals(index, row) if _current_decisions(index)[row] else []
    return known[row]


def lift_reversals(index: Index, ranked: Ranking, passing: Array) -> None:
    """Rank a decision just above the one that it reverses, even if nobody marked that one as superseded."""
    if not index.has(facet("@type", "Decision")) or not _current_decisions(index)[ranked.rows].any():
        return
    wanted: dict[int, float] = {}
    for place in np.argsort(ranked.scores)[-_HITS_CHECKED:].tolist():
        for rival in rivals(index, int(ranked.rows[place])):
            if rival.is_later and rival.is_reversal and passing[rival.row]:
                wanted[rival.row] = float(ranked.scores[place]) * _RIVAL_MARGIN
    ranked.raise_to("reversal", wanted)


def _current_decisions(index: Index) -> Array:
    """Return a mask of the live decisions that are neither deprecated nor drafts."""

    def current() -> Array:
        not_in_force = index.having([facet("@status", "deprecated"), facet("@status", "draft")])
        mask: Array = index.having([facet("@type", "Decision")]) & index.live & ~not_in_force
        return mask

    return index.derived("decisions", current)


def _find_rivals(index: Index, row: int) -> list[Rival]:
    """Compare a decision with the most similar ones in its namespace, and list its rivals among them."""
    note = index.stored(row).note
    among = _current_decisions(index) & index.having([namespace_facet(note.path.partition("/")[0])])
    found = []
    for _, other_row in Similarity(index).closest(row, among):
        other = index.stored(other_row).note
        is_later = _arrival(index, other_row) > _arrival(index, row)
        earlier, later = (note, other) if is_later else (other, note)
        similarity = round(overlap(terms_of(_statement(note)), terms_of(_statement(other))), 3)
        is_reversal = _reverses(_statement(later), _statement(earlier))
        is_alike = (
            similarity >= _ALIKE
            and not _handoff_records(note) & _handoff_records(other)
            and not _have_different_purposes(note, other)
        )
        if (is_reversal or is_alike) and not _are_linked(note, other):
            found.append(Rival(other_row, similarity, is_later, is_reversal))
    return sorted(found, key=lambda rival: (not rival.is_reversal, -rival.similarity))


def _arrival(index: Index, row: int) -> tuple[float, float]:
    """Return a key that sorts rows by when their notes were stored."""
    return index.table["arrived"][row], index.table["modified"][row]


def _statement(note: Note) -> str:
    """Return the start of a note's text, as it is compared with others."""
    return content.statement(note.body[:_COMPARED])


def _handoff_records(note: Note) -> set[str]:
    """Return the handoffs in which a decision was recorded. Two from one handoff were meant to stand together."""
    typed = meta.mappings(note.fields.get(schema.LINKS))
    linked = {meta.text(link.get("to")) for link in typed if link.get("type") == ownership.RECORDED_IN}  # up to 0.2.0
    return linked | set(meta.texts(note.fields.get(schema.HANDOFF)))


def _have_different_purposes(one: Note, other: Note) -> bool:
    """Tell whether two decisions name different purposes, as "ruff for linting" and "ruff for formatting" do."""
    first, second = (_PURPOSE.search(_statement(note)) for note in (one, other))
    return first is not None and second is not None and not terms_of(first[1]) & terms_of(second[1])


def _are_linked(one: Note, other: Note) -> bool:
    """Tell whether either note has a typed link to the other. Whoever linked them saw both, and kept both."""
    for source, target in ((one, other), (other, one)):
        for link in meta.mappings(source.fields.get(schema.LINKS)):
            if target.path in links.candidates(source.path, meta.text(link.get("to"))):
                return True
    return False


def _reverses(later: str, earlier: str) -> bool:
    """Tell whether most of what one statement gives up is what the other chose."""
    for one, other in ((later, earlier), (earlier, later)):
        chosen = terms_of(_GIVING_UP.sub(" ", other))
        for phrase in _GIVING_UP.findall(one):
            given_up = terms_of(phrase) - _CHOOSING
            is_shared = len(given_up & chosen) > _GIVEN_UP * len(given_up)
            # To take up what was once given up is a reversal only if the two are about the same thing.
            if is_shared and (one is later or overlap(terms_of(one), terms_of(other)) >= _ALIKE):
                return True
    return False


# Manuals and plans

_MANUAL_WEIGHT = 0.8  # Memories and lessons are written for agents, so they beat a manual that matches as well.
_PLAN_WEIGHT = 0.4  # An old plan has the words of the next task, and says only what someone once meant to do.


def lower_manuals(index: Index, ranked: Ranking) -> None:
    """Lower the sections of adopted documents that are no lessons."""
    is_plan = index.having([facet("@type", "Plan")])[ranked.rows]
    ranked.add("document", ranked.scores * (np.where(is_plan, _PLAN_WEIGHT, _MANUAL_WEIGHT) - 1))
