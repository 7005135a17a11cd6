"""Decisions that may be at odds: they are about the same thing, or one gives up what the other chose."""

import re
from typing import NamedTuple

import numpy as np

from okf.format import content, links, meta, ownership, schema
from okf.format.note import Note
from okf.format.text import lazy_pattern
from okf.search.engine import View
from okf.search.index.entries import facet, namespace_facet
from okf.search.index.index import Index
from okf.search.index.table import Array
from okf.search.rank.ranking import Ranking
from okf.search.rank.similarity import Similarity, overlap, terms_of

_COMPARED = 1_000  # characters
_LOOKED_AT = 3  # of the best hits
_MARGIN = 1.01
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
    row: int
    similarity: float
    is_later: bool
    is_reversal: bool  # The later one says that it gives up what the earlier one chose.


def rivals(index: Index, row: int) -> list[Rival]:
    if index.table["type"][row] != facet("@type", "Decision"):
        return []
    known: dict[int, list[Rival]] = index.derived("rivals", dict)
    if row not in known:
        known[row] = _find(index, row) if _decisions(index)[row] else []
    return known[row]


def lift_reversals(index: Index, ranked: Ranking, passing: Array) -> None:
    """A decision ranks just above the one that it reverses, even if nobody marked that one as superseded."""
    if not index.has(facet("@type", "Decision")) or not _decisions(index)[ranked.rows].any():
        return
    wanted: dict[int, float] = {}
    for place in np.argsort(ranked.scores)[-_LOOKED_AT:].tolist():
        for rival in rivals(index, int(ranked.rows[place])):
            if rival.is_later and rival.is_reversal and passing[rival.row]:
                wanted[rival.row] = float(ranked.scores[place]) * _MARGIN
    ranked.raise_to("reversal", wanted)


def _decisions(index: Index) -> Array:
    def current() -> Array:
        unsettled = index.having([facet("@status", "deprecated"), facet("@status", "draft")])
        mask: Array = index.having([facet("@type", "Decision")]) & index.live & ~unsettled
        return mask

    return index.derived("decisions", current)


def _find(index: Index, row: int) -> list[Rival]:
    note = index.stored(row).note
    among = _decisions(index) & index.having([namespace_facet(note.path.partition("/")[0])])
    found = []
    for _, other_row in Similarity(View(index, [])).closest(row, among):
        other = index.stored(other_row).note
        is_later = _arrival(index, other_row) > _arrival(index, row)
        earlier, later = (note, other) if is_later else (other, note)
        similarity = round(overlap(terms_of(_statement(note)), terms_of(_statement(other))), 3)
        is_reversal = _reverses(_statement(later), _statement(earlier))
        is_alike = (
            similarity >= _ALIKE and not _records(note) & _records(other) and not _serve_different_ends(note, other)
        )
        if (is_reversal or is_alike) and not _are_linked(note, other):
            found.append(Rival(other_row, similarity, is_later, is_reversal))
    return sorted(found, key=lambda rival: (not rival.is_reversal, -rival.similarity))


def _arrival(index: Index, row: int) -> tuple[float, float]:
    return index.table["arrived"][row], index.table["modified"][row]


def _statement(note: Note) -> str:
    return content.statement(note.body[:_COMPARED])


def _records(note: Note) -> set[str]:
    """Decisions of one handoff were meant to stand together."""
    typed = meta.mappings(note.fields.get(schema.LINKS))
    return {meta.text(link.get("to")) for link in typed if link.get("type") == ownership.RECORDED_IN}


def _serve_different_ends(one: Note, other: Note) -> bool:
    """As "ruff for linting" and "ruff for formatting" do."""
    first, second = (_PURPOSE.search(_statement(note)) for note in (one, other))
    return first is not None and second is not None and not terms_of(first[1]) & terms_of(second[1])


def _are_linked(one: Note, other: Note) -> bool:
    """Whoever linked them has seen both, and kept both."""
    for source, target in ((one, other), (other, one)):
        for link in meta.mappings(source.fields.get(schema.LINKS)):
            if target.path in links.candidates(source.path, meta.text(link.get("to"))):
                return True
    return False


def _reverses(later: str, earlier: str) -> bool:
    """Whether most of what one gives up is what the other chose, or the other way round."""
    for one, other in ((later, earlier), (earlier, later)):
        chosen = terms_of(_GIVING_UP.sub(" ", other))
        for phrase in _GIVING_UP.findall(one):
            given_up = terms_of(phrase) - _CHOOSING
            is_shared = len(given_up & chosen) > _GIVEN_UP * len(given_up)
            # To take up what was once given up is a reversal only if the two are about the same thing.
            if is_shared and (one is later or overlap(terms_of(one), terms_of(other)) >= _ALIKE):
                return True
    return False
