"""Present the saved segments and the overlay in memory as one index.

Each version of a note has a row. A row is live while its signature is that of the file, and dead afterwards.
"""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import accumulate, compress
from typing import Any, TypeVar

import numpy as np

from okf.format.links import StatedLink
from okf.format.note import Note
from okf.search.entries import Entry, ParsedNote
from okf.search.segments import Committed, Overlay, Segment, StoredFields
from okf.search.table import Array, Facets, Postings, PostingsCache, Table, group_postings, runs

T = TypeVar("T")

_CACHED_DERIVED = 64


class Index:
    """The rows of some segments and of an overlay. It is not thread-safe: the catalogue's lock guards it.

    A `path` is in NFC, and a `file` is the same name as the disk spells it. `rows` has the live rows by file, for the
    catalogue. Other code finds a row with `row(path)`, and a path in `table.paths`.
    """

    def __init__(self, segments: Sequence[Segment], signatures: Mapping[str, int]) -> None:
        self.segments = list(segments)
        self.overlay = Overlay()
        self.table = Table()
        self.parts: list[Segment | Overlay] = [*segments, self.overlay]
        tables = [segment.read_table() for segment in segments]
        self.table.extend(*tables)
        # Where each part starts in the whole.
        self._first_rows = list(accumulate(map(len, tables), initial=0))
        self._first_positions = list(accumulate((table.positions for table in tables), initial=0))

        files = self.table.files
        is_current = map(operator.eq, map(signatures.get, files), self.table["signature"].tolist())
        self.rows = dict(compress(zip(files, range(len(files)), strict=True), is_current))
        self.live = np.zeros(len(self.table), bool)
        self.live[np.fromiter(self.rows.values(), np.intp, len(self.rows))] = True
        self.namespaces: set[str] = set()
        self._spellings: dict[str, str] = {}  # files by path, where the two differ
        is_live = self.live.tolist()
        self._register_names(list(compress(files, is_live)), list(compress(self.table.paths, is_live)))

        self.stored = lru_cache(maxsize=1_024)(partial(_read_stored, self.parts, self._first_rows))
        self._committed = Committed(self.segments, self._first_positions[:-1])
        self._links: dict[int, list[StatedLink]] = {}
        self._postings = PostingsCache()
        self._derived: dict[Any, Any] = {}
        self._facets = Facets(self.table)

    @classmethod
    def empty(cls) -> "Index":
        return cls(segments=[], signatures={})

    def add(self, entries: Sequence[Entry]) -> None:
        """Add notes to the overlay. The earlier rows of their files become dead."""
        first_row = len(self.table)
        added = self.overlay.add(entries)
        self.table.extend(added)
        self._facets.added(added)
        self.live = np.concatenate([self.live, np.ones(len(entries), bool)])
        for row, entry in enumerate(entries, first_row):
            self.remove(entry.note.file)
            self.rows[entry.note.file] = row
            self._postings.forget(entry.terms)
        self._register_names(added.files, added.paths)
        self._derived = {}

    def _register_names(self, files: list[str], paths: list[str]) -> None:
        """Record the namespaces of new notes, and each file whose spelling differs from its path."""
        self.namespaces |= {path[: path.find("/")] for path in paths}
        if files != paths:
            self._spellings |= {path: file for path, file in zip(paths, files, strict=True) if path != file}

    def remove(self, file: str) -> None:
        """Mark a file's row as dead, if it has one."""
        row = self.rows.pop(file, None)
        if row is not None:
            self.live[row] = False
            self._derived = {}

    def retire(self) -> None:
        """Drop the cached values of an index that is being replaced.

        They refer to it, and would keep its files open.
        """
        self._derived = {}

    def derived(self, key: Any, compute: Callable[[], T]) -> T:
        """Return `compute()`, and cache it under `key` until any note changes."""
        if key not in self._derived:
            if len(self._derived) > _CACHED_DERIVED:
                self._derived = {}
            self._derived[key] = compute()
        value: T = self._derived[key]
        return value

    def row(self, path: str) -> int | None:
        """Return the live row of a path, however the disk spells it, or None."""
        return self.rows.get(self._file(path))

    def note(self, path: str) -> Note:
        """Return the note at a path. Raise KeyError if there is none."""
        return self.stored(self.rows[self._file(path)]).note

    def parsed(self, row: int) -> ParsedNote:
        """Return a row's note as it was read, so that it can go into another segment without its file."""
        return ParsedNote(self.stored(row).note, int(self.table["signature"][row]), float(self.table["modified"][row]))

    def _file(self, path: str) -> str:
        """Return a path as the disk spells it."""
        return path if path in self.rows else self._spellings.get(path, path)

    def ambiguous_paths(self) -> list[str]:
        """List the paths that two files have, in different Unicode forms."""
        return [path for path, file in self._spellings.items() if path in self.rows and file in self.rows]

    def links(self, row: int) -> list[StatedLink]:
        """Return a row's links. They are cached for every row, since each change builds the whole graph again."""
        if row not in self._links:
            self._links[row] = self.stored(row).links
        return self._links[row]

    def live_rows(self, part: Segment | Overlay) -> Array:
        """Return the live rows of a segment or of the overlay."""
        rows = self.rows_of(part)
        return np.flatnonzero(self.live[rows.start : rows.stop]) + rows.start

    def rows_of(self, part: Segment | Overlay) -> range:
        """Return all rows of a segment or of the overlay, live or dead."""
        number = self.parts.index(part)
        return range(*[*self._first_rows, len(self.table)][number : number + 2])

    def positions_in(self, segment: Segment) -> int:
        """Return the number of word positions in a segment."""
        number = self.segments.index(segment)
        return self._first_positions[number + 1] - self._first_positions[number]

    def having(self, facets: Iterable[int]) -> Array:
        """Return a mask of the rows, live or dead, that have any of these facets."""
        return self._facets.any_of(facets)

    def has(self, facet: int) -> bool:
        """Tell whether any row, live or dead, has a facet."""
        return self._facets.exists(facet)

    def select(self, facet: int) -> list[int]:
        """List the live rows that have a facet."""
        return np.flatnonzero(self.having([facet]) & self.live).tolist() if self.has(facet) else []

    def words(self, prefix: str) -> set[str]:
        """Return the unstemmed words that start with `prefix`."""
        return {*self._committed.words(prefix), *self.overlay.words(prefix)}

    def has_word(self, word: str) -> bool:
        return word in self.overlay.vocabulary or self._committed.has_word[word]

    def words_containing(self, text: str) -> set[str]:
        return {word for part in self.parts for word in part.words_containing(text)}

    def postings(self, *terms: str) -> Postings:
        """Return where any of the terms occurs."""
        found = self._postings.get(terms)
        if not found:
            positions = np.concatenate([self._positions(term) for term in terms])
            positions.sort(kind="stable")  # the quickest on what is nearly in order
            if len(terms) > 1:  # An identifier and its parts share positions.
                positions, _ = runs(positions)
            found = self.group(positions)
            self._postings.put(terms, found)
        return found

    def occurrences(self, term: str) -> int:
        """Count a term's occurrences, as a quick measure of how common it is. Dead rows count too."""
        return self._committed.counts[term] + len(self.overlay.postings.get(term, ()))

    def notes_with(self, terms: Iterable[str]) -> tuple[Array, Array]:
        """Return the rows that have any of the terms, and how many of them each has.

        This is cheaper than `postings`.
        """
        starts = self.table["start"]
        of_terms = [runs(starts.searchsorted(self._positions(term), "right"))[0] for term in terms]
        return runs(np.sort(np.concatenate([*of_terms, np.zeros(0, np.intp)])) - 1)

    def _positions(self, term: str) -> Array:
        """Return a term's positions in all segments and in the overlay."""
        committed = self._committed.positions(term)
        if term not in self.overlay.postings:
            return committed.astype(np.int64)
        return np.concatenate([committed, self.overlay.positions(term) + self._first_positions[-1]])

    def count(self, postings: Postings) -> int:
        """Count the live notes in some postings."""
        if len(self.rows) == len(self.table):  # No row is dead.
            return len(postings.notes)
        return int(np.count_nonzero(self.live[postings.notes]))

    def frequency(self, *terms: str) -> int:
        """Count the live notes that have any of the terms."""
        return self.count(self.postings(*terms))

    def group(self, positions: Array) -> Postings:
        """Turn sorted positions into postings, with their counts by note and by passage."""
        return group_postings(self.table, positions)


def _read_stored(parts: list[Segment | Overlay], first_rows: list[int], row: int) -> StoredFields:
    """Read a row's stored fields from the segment or overlay that holds it."""
    number = bisect_right(first_rows, row) - 1
    return parts[number].stored(row - first_rows[number])
