"""Hold the index's columns, facets and postings as numpy arrays."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from okf.format import meta, trust
from okf.format.text import nfc
from okf.search.entries import Entry, digest, embedding_text, facet

# Columns

Array = NDArray[Any]

_NOTE_COLUMNS = {
    "signature": "i8",
    "start": "i8",
    "details_start": "i8",
    "body_start": "i8",
    "length": "f4",
    "first_passage": "i8",
    "passages": "i4",
    "updated": "f8",
    "arrived": "f8",
    "modified": "f8",
    "stale_at": "f8",
    "type": "i8",
    "importance": "i1",
    "trust": "f4",
    "foreign": "f4",
    "norm": "f4",
}
_PASSAGE_COLUMNS = {
    "passage_note": "i8",
    "passage_start": "i8",
    "passage_length": "f4",
    "passage_digest": "i8",
}
_FACET_COLUMNS = {"facet": "i8", "facet_note": "i4"}
_COLUMNS = _NOTE_COLUMNS | _PASSAGE_COLUMNS | _FACET_COLUMNS
_EMPTY: dict[str, Array] = {name: np.zeros(0, kind) for name, kind in _COLUMNS.items()}
_BLOCK = 16  # positions
_FEW_POSITIONS = 500
_POSITION_COLUMNS = ("start", "details_start", "body_start", "passage_start")


class Table:
    """What ranking and filters need to know of every note and passage, in columns that are only appended to.

    A note's first passage starts where the note does, so every position has a passage.
    """

    def __init__(self) -> None:
        self.files: list[str] = []  # as the disk spells them
        self.paths: list[str] = []  # in NFC
        self.positions = 0
        self._buffers = dict(_EMPTY)
        self.columns = dict(self._buffers)
        self._passage_of_block: Array = np.zeros(0, np.int32)  # at its first position

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self.paths)

    def passages_at(self, positions: Array) -> Array:
        """Return the passage of each position."""
        starts = self["passage_start"]
        if len(positions) < _FEW_POSITIONS:
            return starts.searchsorted(positions, "right") - 1
        # Bisecting is most of a large search. So guess from the block of each position, and bisect where that is wrong.
        if len(self._passage_of_block) * _BLOCK * 2 < self.positions:
            first_blocks = -(-starts // _BLOCK)
            sizes = np.diff(first_blocks, append=self.positions // _BLOCK + 1)
            self._passage_of_block = np.arange(len(starts), dtype=np.int32).repeat(sizes)
        passages: Array = self._passage_of_block.take(positions // _BLOCK, mode="clip").astype(np.intp)
        (wrong,) = (positions >= starts.take(passages + 1, mode="clip")).nonzero()
        passages[wrong] = starts.searchsorted(positions[wrong], "right") - 1
        return passages

    @classmethod
    def from_columns(cls, files: list[str], positions: int, columns: dict[str, Any]) -> Self:
        """Build a table from its notes' files, its number of positions, and its columns."""
        table = cls()
        table.files = files
        # Every path that the index hands out comes from here.
        table.paths = files.copy() if "".join(files).isascii() else [nfc(file) for file in files]
        table.positions = positions
        table._buffers = {name: np.asarray(columns[name], kind) for name, kind in _COLUMNS.items()}
        table.columns = dict(table._buffers)
        return table

    @classmethod
    def from_entries(cls, entries: Sequence[Entry]) -> Self:
        """Build a table of analysed notes."""
        columns: dict[str, list[Any]] = {name: [] for name in _COLUMNS}
        start = 0
        for row, entry in enumerate(entries):
            for name, value in _note_values(entry, start=start, first_passage=len(columns["passage_note"])).items():
                columns[name].append(value)
            for name, values in _passage_values(entry, start=start, row=row).items():
                columns[name] += values
            facets = set(entry.facets())
            columns["facet"] += facets
            columns["facet_note"] += [row] * len(facets)
            start += entry.length
        return cls.from_columns([entry.note.file for entry in entries], start, columns)

    def extend(self, *others: "Table") -> None:
        """Append the rows of other tables."""
        for name, buffer in self._buffers.items():
            needed = len(self.columns[name])
            for other in others:
                needed += len(other.columns[name])
            if needed > len(buffer):  # With room to spare, so that adding one note seldom copies a column.
                self._buffers[name] = np.empty(needed + needed // 4 + 64, buffer.dtype)
                self._buffers[name][: len(self[name])] = self[name]
        for other in others:
            self._append(other)

    def _append(self, other: "Table") -> None:
        """Append one table's rows. The buffers must have room for them."""
        # Columns that count positions, passages or notes shift when one table follows another.
        shifts = dict.fromkeys(_POSITION_COLUMNS, self.positions)
        shifts |= {"first_passage": len(self["passage_note"]), "passage_note": len(self), "facet_note": len(self)}
        for name, added in other.columns.items():
            used = len(self.columns[name])
            column = self._buffers[name][: used + len(added)]
            column[used:] = added + shifts[name] if name in shifts else added
            self.columns[name] = column
        self.files += other.files
        self.paths += other.paths
        self.positions += other.positions


def _note_values(entry: Entry, *, start: int, first_passage: int) -> dict[str, float]:
    """Return a note's value for each of the note columns. `start` is its first position."""
    note = entry.note
    updated = meta.updated(note.fields)
    arrived = meta.arrived(note.fields)
    return {
        "signature": entry.signature,
        "start": start,
        "details_start": start + entry.details_start,
        "body_start": start + entry.passage_starts[0],
        "length": entry.length,
        "first_passage": first_passage,
        "passages": len(entry.passages),
        "updated": updated.timestamp() if updated else entry.modified,
        "arrived": arrived.timestamp() if arrived else entry.modified,
        "modified": entry.modified,
        "stale_at": meta.stale_at(note.fields),
        "type": facet("@type", meta.concept_type(note.fields)),
        "importance": meta.importance(note.fields),
        "trust": trust.credit(note.path, note.fields, note.body),
        "foreign": entry.foreign,
        "norm": entry.norm(),
    }


def _passage_values(entry: Entry, *, start: int, row: int) -> dict[str, list[int]]:
    """Return the values of a note's passages for each of the passage columns."""
    later_starts = entry.passage_starts[1:]
    spans = zip(entry.passage_starts, [*later_starts, entry.length], strict=True)
    return {
        "passage_note": [row] * len(entry.passages),
        "passage_start": [start, *(start + offset for offset in later_starts)],
        "passage_length": [end - first for first, end in spans],
        "passage_digest": [digest(embedding_text(entry.note, entry.text, passage)) for passage in entry.passages],
    }


# Facets

_MOST_CACHED_MASKS = 100


class Facets:
    """Finds the rows of a table that have a facet. Each facet's mask is cached, and grows with the table."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._masks: dict[int, Array | None] = {}  # None for a facet that no row has
        self._capacity = len(table)  # the length of every mask

    def added(self, rows: Table) -> None:
        """Update the cached masks for rows that were just appended to the table."""
        if len(self._table) > self._capacity:
            self._masks = {}
            self._capacity = len(self._table) * 5 // 4 + 100
        first = len(self._table) - len(rows)
        for key, row in zip(rows["facet"].tolist(), rows["facet_note"].tolist(), strict=True):
            mask = self._masks.get(key)
            if mask is None:
                self._masks.pop(key, None)
            else:
                mask[first + row] = True

    def exists(self, facet: int) -> bool:
        """Tell whether any row has a facet."""
        return self._mask(facet) is not None

    def any_of(self, facets: Iterable[int]) -> Array:
        """Return a mask of the rows that have any of the facets."""
        found = np.zeros(self._capacity, bool)
        for mask in map(self._mask, facets):
            if mask is not None:
                found |= mask
        return found[: len(self._table)]

    def _mask(self, facet: int) -> Array | None:
        """Return a facet's mask, which may be longer than the table, or None if no row has it."""
        if facet not in self._masks:
            if len(self._masks) >= _MOST_CACHED_MASKS:
                self._masks = {}
            rows = self._table["facet_note"][self._table["facet"] == facet]
            mask = np.zeros(self._capacity, bool)
            mask[rows] = True
            self._masks[facet] = mask if len(rows) else None
        return self._masks[facet]


# Postings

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
    in_fields: Array  # the note of each position that is in a key or in frontmatter


def group_postings(table: Table, positions: Array) -> Postings:
    """Count sorted positions by note and by passage. One in a note's names counts for more."""
    passages = table.passages_at(positions)
    notes = table["passage_note"].take(passages)
    distinct_notes, note_counts = runs(notes)
    in_body = positions >= table["body_start"].take(notes)
    in_fields = notes[:0]
    if not in_body.all():
        (before_body,) = (~in_body).nonzero()
        in_fields = notes[before_body]
        named = in_fields[positions[before_body] < table["details_start"][in_fields]]
        np.add.at(note_counts, distinct_notes.searchsorted(named), np.float32(NAME_WEIGHT - 1))
        # A note's names count in each of its passages.
        all_passages = _ranges(table["first_passage"][named], table["passages"][named])
        passages = np.concatenate([passages.compress(in_body), all_passages])
        passages.sort(kind="stable")
    return Postings(positions, distinct_notes, note_counts, *runs(passages), in_fields)


def runs(values: Array) -> tuple[Array, Array]:
    """Return the distinct values of a sorted array, and how often each occurs. `np.unique` would sort again."""
    is_edge = np.empty(len(values) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    np.not_equal(values[1:], values[:-1], out=is_edge[1:-1])
    (edges,) = is_edge.nonzero()
    return values.take(edges[:-1]), (edges[1:] - edges[:-1]).astype(np.float32)


def _ranges(starts: Array, sizes: Array) -> Array:
    """Join `range(start, start + size)` of each pair: [5, 9] and [2, 3] give [5, 6, 9, 10, 11]."""
    offsets = (starts - (sizes.cumsum() - sizes)).repeat(sizes)
    joined: Array = offsets + np.arange(len(offsets))
    return joined


class PostingsCache:
    """A cache of postings by their tuple of terms. The least recently used are dropped first."""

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
        """Drop the postings that a new note with these terms would change."""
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
    """Return the size of a cache entry, counted in positions."""
    return len(postings.positions) + POSITIONS_PER_TERM * len(terms)
