"""From the positions of a term to its counts by note and by passage, and a cache of those."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from okf.search.index.table import Array, Table

NAME_WEIGHT = 2  # of a term in a key, title or tag, against one in the other fields or the body
CACHED_POSITIONS = 1_000_000
POSITIONS_PER_TERM = 50  # what a cached term costs beyond its positions

Terms = tuple[str, ...]


class Postings(NamedTuple):
    """Where a term or phrase occurs, dead rows included."""

    positions: Array
    notes: Array
    counts: Array  # for each of `notes`, weighted by where
    passages: Array
    passage_counts: Array


def group(table: Table, positions: Array) -> Postings:
    """The positions are sorted."""
    passages = table.passages_at(positions)
    notes = table["passage_note"].take(passages)
    distinct_notes, note_counts = runs(notes)
    in_body = positions >= table["body_start"].take(notes)
    if not in_body.all():
        (before_body,) = (~in_body).nonzero()
        named = notes[before_body]
        named = named[positions[before_body] < table["details_start"][named]]
        np.add.at(note_counts, distinct_notes.searchsorted(named), np.float32(NAME_WEIGHT - 1))
        # A note's names count in each of its passages.
        all_passages = _ranges(table["first_passage"][named], table["passages"][named])
        passages = np.concatenate([passages.compress(in_body), all_passages])
        passages.sort(kind="stable")
    return Postings(positions, distinct_notes, note_counts, *runs(passages))


def runs(values: Array) -> tuple[Array, Array]:
    """The distinct values of a sorted array, and how often each occurs. `np.unique` would sort again."""
    is_edge = np.empty(len(values) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    np.not_equal(values[1:], values[:-1], out=is_edge[1:-1])
    (edges,) = is_edge.nonzero()
    return values.take(edges[:-1]), (edges[1:] - edges[:-1]).astype(np.float32)


def _ranges(starts: Array, sizes: Array) -> Array:
    """`range(start, start + size)` for each pair, end to end: [5, 9] and [2, 3] give [5, 6, 9, 10, 11]."""
    offsets = (starts - (sizes.cumsum() - sizes)).repeat(sizes)
    joined: Array = offsets + np.arange(len(offsets))
    return joined


class PostingsCache:
    """By the terms of which any one counts. Those that were used longest ago go first."""

    def __init__(self) -> None:
        self._postings: OrderedDict[Terms, Postings] = OrderedDict()
        self._keys: dict[str, set[Terms]] = {}  # for each term, the keys that hold it
        self._size = 0

    def get(self, terms: Terms) -> Postings | None:
        found = self._postings.get(terms)
        if found:
            self._postings.move_to_end(terms)
        return found

    def put(self, terms: Terms, postings: Postings) -> None:
        while self._size > CACHED_POSITIONS:
            self._drop(next(iter(self._postings)))
        self._postings[terms] = postings
        self._size += _cost(terms, postings)
        for term in terms:
            self._keys.setdefault(term, set()).add(terms)

    def forget(self, terms: Iterable[str]) -> None:
        """All that a new note with these terms would change."""
        for term in self._keys.keys() & terms if self._keys else ():
            for key in list(self._keys.get(term, ())):
                self._drop(key)

    def _drop(self, key: Terms) -> None:
        self._size -= _cost(key, self._postings.pop(key))
        for term in set(key):
            self._keys[term].remove(key)
            if not self._keys[term]:
                del self._keys[term]


def _cost(terms: Terms, postings: Postings) -> int:
    return len(postings.positions) + POSITIONS_PER_TERM * len(terms)
