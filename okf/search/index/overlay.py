"""Notes indexed in memory: the ones that changed since the last commit, or a segment about to be written."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from okf.search.index import segments
from okf.search.index.entries import Entry
from okf.search.index.segments import StoredFields
from okf.search.index.table import Array, Table


class Overlay:
    def __init__(self) -> None:
        self.table = Table()
        self.documents: list[StoredFields] = []
        self.postings: dict[str, array[int]] = defaultdict(lambda: array("I"))
        self.vocabulary: set[str] = set()
        self._words_by_prefix: dict[str, list[str]] = defaultdict(list)  # by their first three letters

    def add(self, entries: Sequence[Entry]) -> Table:
        """Append, and return the new rows alone."""
        at = self.table.positions
        postings = self.postings
        for entry in entries:
            for term, position in zip(entry.terms, entry.positions, strict=True):
                postings[term].append(at + position)
            self.documents.append(StoredFields(entry.note, entry.passages, entry.links))
            for word in entry.words - self.vocabulary:
                self._words_by_prefix[word[:3]].append(word)
            self.vocabulary |= entry.words
            at += entry.length
        added = Table.from_entries(entries)
        self.table.extend(added)
        return added

    def copy(self) -> "Overlay":
        """Enough to write a segment from, while this one goes on growing."""
        other = Overlay()
        other.table.extend(self.table)
        other.documents = self.documents.copy()
        other.vocabulary = self.vocabulary.copy()
        other.postings = {term: positions[:] for term, positions in self.postings.items()}
        return other

    def save(self, cache: Path) -> None:
        """As a segment. Hold the commit lock."""
        if self.documents:
            segments.write(
                cache, table=self.table, documents=self.documents, postings=self.postings, words=self.vocabulary
            )

    def words(self, prefix: str) -> list[str]:
        words = self.vocabulary if len(prefix) < 3 else self._words_by_prefix.get(prefix[:3], ())
        return [word for word in words if word.startswith(prefix)]

    def words_containing(self, text: str) -> list[str]:
        return [word for word in self.vocabulary if text in word]

    def positions(self, term: str) -> Array:
        return np.array(self.postings.get(term, ()), np.int64)

    def stored(self, row: int) -> StoredFields:
        return self.documents[row]
