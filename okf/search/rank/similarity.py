"""How alike two notes are, from 0 to 1. docs/curation.md says how the thresholds were chosen."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from okf.format import meta
from okf.format.note import Note
from okf.search.engine import View
from okf.search.index.analysis import analyse, is_stop_word, is_unspaced
from okf.search.index.entries import searchable_body
from okf.search.index.memo import Memo
from okf.search.index.table import Array
from okf.search.rank.clauses import GENERAL


class Thresholds(NamedTuple):
    duplicate: float  # the least that may be a duplicate or a contradiction
    related: float  # the least that is worth a link


BY_WORDS = Thresholds(duplicate=0.35, related=0.20)
WITH_VECTORS = Thresholds(duplicate=0.50, related=0.25)

COMPARED = 20_000  # characters of a note
_PROBES = 8  # a note's rarest terms, by which candidates are found; twice as many in a small vault
_SMALL_VAULT = 2_000
_CANDIDATES = 6  # by words, and as many by vectors

Terms = frozenset[str]


def _content_terms(piece: str) -> tuple[str, ...]:
    chunk = analyse(piece)
    pairs = [term for _, term in chunk.extras if is_unspaced(term)]
    singles = [term for term in chunk.terms if not is_stop_word(term)]
    if pairs:  # In an unspaced script, they stand in for the single characters.
        singles = [term for term in singles if not is_unspaced(term)]
    return (*pairs, *singles)


_CONTENT_TERMS = Memo(_content_terms)


def terms(note: Note) -> Terms:
    """Of the text alone: titles are worded more freely than the facts under them."""
    text = searchable_body(note)[:COMPARED].strip() or meta.text(note.fields.get("title"))
    return terms_of(text)


def terms_of(text: str) -> Terms:
    return frozenset(chain.from_iterable(_CONTENT_TERMS.of(text.split())))


def overlap(left: Terms, right: Terms) -> float:
    """The cosine of two sets, in which a general word counts half. It does not depend on the vault."""

    def size(words: Terms) -> float:
        return len(words) - len(words & GENERAL) / 2

    return size(left & right) / math.sqrt(size(left) * size(right)) if left and right else 0.0


def combined(words: float, cosine: float | None) -> float:
    """By words, and by the mean of words and vectors where there are some."""
    return round(words if cosine is None else (words + max(cosine, 0)) / 2, 3)


class Similarity:
    """Compares the rows of one view, while its index is locked."""

    def __init__(self, view: View) -> None:
        self._index = view.index
        self._embeddings = view.embeddings
        self.duplicate, self.related = WITH_VECTORS if view.embeddings else BY_WORDS
        self._terms: dict[int, Terms] = {}

    def between(self, left: int, right: int) -> float:
        words = overlap(self._words(left), self._words(right))
        if not self._embeddings:
            return combined(words, None)
        one, other = self._embeddings.of_notes(self._index, np.array([left, right]))
        return combined(words, float(self._embeddings.rescaled(one @ other)))

    def closest(self, row: int, among: Array) -> list[tuple[float, int]]:
        """The likeliest duplicates of one note, best first, in time that hardly grows with the vault."""
        candidates = self._candidates_by_words(row, among) | self._candidates_by_vectors(row, among)
        return sorted(((self.between(row, other), other) for other in candidates), reverse=True)

    def _candidates_by_words(self, row: int, among: Array) -> set[int]:
        """The notes that share most of this one's rarest terms, for their length."""
        index = self._index
        by_rarity = sorted((index.occurrences(term), term) for term in self._words(row))
        recurring = [term for occurrences, term in by_rarity if occurrences > 1]
        probes = _PROBES * 2 if len(index.rows) < _SMALL_VAULT else _PROBES
        rows, shared_terms = index.notes_with(recurring[:probes])
        is_eligible = among[rows] & (rows != row)
        scores = shared_terms * is_eligible / np.sqrt(index.table["length"][rows])
        best = np.argsort(-scores, kind="stable")[:_CANDIDATES]
        best = best[scores[best] > 0]
        return set(rows[best].tolist())

    def _candidates_by_vectors(self, row: int, among: Array) -> set[int]:
        """The notes of the passages that are nearest to this note."""
        if not self._embeddings:
            return set()
        passage_notes = self._index.table["passage_note"]
        (vector,) = self._embeddings.of_notes(self._index, np.array([row]))
        cosines = self._embeddings.cosines(vector) * among[passage_notes]
        best = np.argpartition(-cosines, min(_CANDIDATES, len(cosines) - 1))[:_CANDIDATES]
        best = best[cosines[best] > 0]
        return set(passage_notes[best].tolist()) - {row}

    def _words(self, row: int) -> Terms:
        if row not in self._terms:
            self._terms[row] = terms(self._index.stored(row).note)
        return self._terms[row]
