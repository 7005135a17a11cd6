"""Find memories that duplicate or contradict each other."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from okf import call
from okf.format import content, lessons, markdown, meta
from okf.format.note import Note
from okf.search.analysis import Memo, analyse, is_stop_word, is_unspaced
from okf.search.clauses import GENERAL
from okf.search.entries import searchable_body
from okf.search.index import Index
from okf.search.table import Array

if TYPE_CHECKING:
    from okf.search.embeddings import Embeddings


# Approximate nearest neighbours

_EXACT = 1_500  # vectors that are all compared with each other
_LEAF = 250
_TREES = 8
_BELOW_ANY_COSINE = -2


def nearest(vectors: Array, count: int) -> set[tuple[int, int]]:
    """Pair each vector with its `count` nearest. A pair is two places in `vectors`, the lower first.

    Many vectors are halved along random directions until the groups are small, and compared only within each group.
    Close ones are seldom split up, and almost never in all of several such trees. So the time grows little faster than
    their number.
    """
    total = len(vectors)
    if total < 2:
        return set()
    generator = np.random.default_rng(0)  # The same vault must give the same review.
    trees = 1 if total <= _EXACT else _TREES
    others = np.zeros((total, trees * count), np.int64)
    cosines = np.full((total, trees * count), _BELOW_ANY_COSINE, np.float32)
    for tree in range(trees):
        everything = np.arange(total)
        for group in [everything] if total <= _EXACT else _leaves(vectors, everything, generator):
            call.stop_if_cancelled()
            block = vectors[group] @ vectors[group].T
            own = np.arange(len(group))
            block[own, own] = _BELOW_ANY_COSINE  # No vector is its own neighbour.
            for column in range(tree * count, (tree + 1) * count):
                best = block.argmax(axis=1)
                others[group, column] = group[best]
                cosines[group, column] = block[own, best]
                block[own, best] = _BELOW_ANY_COSINE  # So that the next round finds the next best.
    pairs: set[tuple[int, int]] = set()
    own = np.arange(total)
    for _ in range(count):
        columns = cosines.argmax(axis=1)
        chosen = others[own, columns]
        is_found = cosines[own, columns] > _BELOW_ANY_COSINE
        pairs.update(
            zip(np.minimum(own, chosen)[is_found].tolist(), np.maximum(own, chosen)[is_found].tolist(), strict=True)
        )
        cosines[others == chosen[:, None]] = _BELOW_ANY_COSINE  # Several trees find the same one.
    return pairs


def _leaves(vectors: Array, group: Array, generator: "np.random.Generator") -> Iterator[Array]:
    """Yield the small groups that remain after halving `group` again and again along random directions."""
    direction = generator.standard_normal((vectors.shape[1], int(np.log2(len(group) / _LEAF)) + 1), np.float32)
    positions = vectors @ direction  # All the nodes of a level share a direction.
    groups = [group]
    for level in range(direction.shape[1]):
        ordered = (one[np.argsort(positions[one, level], kind="stable")] for one in groups)
        groups = [half for one in ordered for half in np.array_split(one, 2)]
    yield from groups


# The similarity of two notes, from 0 to 1. docs/internals.md says how the thresholds were chosen.


class Thresholds(NamedTuple):
    duplicate: float  # the least that may be a duplicate or a contradiction
    related: float  # the least that is worth a link


BY_WORDS = Thresholds(duplicate=0.35, related=0.20)
WITH_VECTORS = Thresholds(duplicate=0.50, related=0.25)

COMPARED = 20_000  # characters of a note
_RAREST_TERMS = 8  # a note's rarest terms, by which candidates are found; twice as many in a small vault
_SMALL_VAULT = 2_000
_CANDIDATES = 6  # by words, and as many by vectors

Terms = frozenset[str]


def _content_terms(piece: str) -> tuple[str, ...]:
    """Return the terms of a run of characters without white space, less its stop words."""
    chunk = analyse(piece)
    pairs = [term for _, term in chunk.extras if is_unspaced(term)]
    singles = [term for term in chunk.terms if not is_stop_word(term)]
    if pairs:  # In an unspaced script, they stand in for the single characters.
        singles = [term for term in singles if not is_unspaced(term)]
    return (*pairs, *singles)


_CONTENT_TERMS = Memo(_content_terms)


def terms(note: Note) -> Terms:
    """Return the terms of a note's text. The title counts only if there is no text, since titles are worded freely."""
    text = searchable_body(note)[:COMPARED].strip() or meta.text(note.fields.get("title"))
    return terms_of(text)


def terms_of(text: str) -> Terms:
    """Return a text's terms without stop words."""
    return frozenset(chain.from_iterable(_CONTENT_TERMS.of(text.split())))


def overlap(left: Terms, right: Terms) -> float:
    """Return the cosine of two sets of terms, in which a general word counts half. It does not depend on the vault."""

    def size(words: Terms) -> float:
        return len(words) - len(words & GENERAL) / 2

    return size(left & right) / math.sqrt(size(left) * size(right)) if left and right else 0.0


def combined(words: float, cosine: float | None) -> float:
    """Return a similarity: the overlap of words, or its mean with the vectors' cosine if there is one."""
    return round(words if cosine is None else (words + max(cosine, 0)) / 2, 3)


class Similarity:
    """Compares the rows of one index. Use it only while the index is locked."""

    def __init__(self, index: Index, embeddings: "Embeddings | None" = None) -> None:
        self._index = index
        self._embeddings = embeddings
        self.duplicate, self.related = WITH_VECTORS if embeddings else BY_WORDS
        self._terms: dict[int, Terms] = {}

    def between(self, left: int, right: int) -> float:
        """Return the similarity of two rows."""
        words = overlap(self._words(left), self._words(right))
        if not self._embeddings:
            return combined(words, None)
        one, other = self._embeddings.of_notes(self._index, np.array([left, right]))
        return combined(words, float(self._embeddings.rescaled(one @ other)))

    def closest(self, row: int, among: Array) -> list[tuple[float, int]]:
        """Return the similarity and row of a note's likeliest duplicates, best first.

        A larger vault hardly slows it.
        """
        candidates = self._candidates_by_words(row, among) | self._candidates_by_vectors(row, among)
        return sorted(((self.between(row, other), other) for other in candidates), reverse=True)

    def _candidates_by_words(self, row: int, among: Array) -> set[int]:
        """Find the notes that share most of a note's rarest terms, for their length."""
        index = self._index
        by_rarity = sorted((index.occurrences(term), term) for term in self._words(row))
        recurring = [term for occurrences, term in by_rarity if occurrences > 1]
        term_count = _RAREST_TERMS * 2 if len(index.rows) < _SMALL_VAULT else _RAREST_TERMS
        rows, shared_terms = index.notes_with(recurring[:term_count])
        is_eligible = among[rows] & (rows != row)
        scores = shared_terms * is_eligible / np.sqrt(index.table["length"][rows])
        best = np.argsort(-scores, kind="stable")[:_CANDIDATES]
        best = best[scores[best] > 0]
        return set(rows[best].tolist())

    def _candidates_by_vectors(self, row: int, among: Array) -> set[int]:
        """Find the notes whose passages are nearest to a note's vector."""
        if not self._embeddings:
            return set()
        passage_notes = self._index.table["passage_note"]
        (vector,) = self._embeddings.of_notes(self._index, np.array([row]))
        cosines = self._embeddings.cosines(vector) * among[passage_notes]
        best = np.argpartition(-cosines, min(_CANDIDATES, len(cosines) - 1))[:_CANDIDATES]
        best = best[cosines[best] > 0]
        return set(passage_notes[best].tolist()) - {row}

    def _words(self, row: int) -> Terms:
        """Return a row's terms, cached."""
        if row not in self._terms:
            self._terms[row] = terms(self._index.stored(row).note)
        return self._terms[row]


# Comparing all the notes of a vault, for a review. docs/curation.md has the rules.

SAME = "same"
AT_ODDS = "at odds"

_HASHED = 256  # dimensions
_TEMPLATE_USES = 4  # notes that have a line, and are not the same
_SHORT = 40  # terms; such a note is a statement, in which one word or number can make another fact
_SAME_TEXT = 0.85  # the overlap of two longer notes
_SAME_RETITLED = 0.97  # Under different titles, a few other words make it a note on a sibling topic.
_SAME_STATEMENT = 0.7
_SAME_MEANING = 0.8  # a cosine
_SAME_SUBJECT = 0.55
_MOST_REPLACED = 2  # words
_NEGATION = re.compile(r"(?i)\b(?:not|never|no|cannot|without|disabled?|forbidden|removed|off)\b|n['’]t\b")
_FILLER = terms_of("use get must need always every each only also just")
_TOKEN = re.compile(r"\w+|[<>!=]=|[<>]")
_OPPOSITES = [
    ({"before"}, {"after"}),
    ({"above", "over", "more", ">", ">="}, {"below", "under", "less", "<", "<="}),
    ({"=="}, {"!="}),
    ({"up"}, {"down"}),
]


class Comparison:
    """Compares many notes, which are named by their places in a list. It needs no index, so searches can go on."""

    def __init__(self, notes: list[Note], vectors: Array | None, embeddings: "Embeddings | None") -> None:
        self.notes = notes
        self._vectors = vectors
        self._embeddings = embeddings
        self.duplicate, self.related = BY_WORDS if vectors is None else WITH_VECTORS
        self._texts = [markdown.without_comments(searchable_body(note)[:COMPARED]).strip() for note in notes]
        self._terms = []
        uses = Counter(line for text in set(self._texts) for line in set(map(str.strip, text.split("\n"))))
        self._has_template = []
        for note, text in zip(notes, self._texts, strict=True):
            call.stop_if_cancelled()
            lines = text.split("\n")
            own = [line for line in lines if uses[line.strip()] < _TEMPLATE_USES or not line.strip()]
            self._has_template.append(len(own) < len(lines))
            self._terms.append(terms_of(content.statement("\n".join(own))) if text else terms(note))

    def between(self, left: int, right: int) -> float:
        """Return the similarity of two notes."""
        return combined(overlap(self._terms[left], self._terms[right]), self._cosine(left, right))

    def nearest(self, places: list[int], count: int) -> set[tuple[int, int]]:
        """Pair each note with the `count` most like it, and with one that has the same text."""
        first_with_text: dict[str, int] = {}
        for place in places:
            first_with_text.setdefault(self._texts[place], place)
        distinct = list(first_with_text.values())
        pairs = {(first_with_text[self._texts[place]], place) for place in set(places) - set(distinct)}
        for vectors in (self._hashed, self._vectors) if distinct else ():
            if vectors is not None:
                pairs.update((distinct[one], distinct[other]) for one, other in nearest(vectors[distinct], count))
        return pairs

    def relation(self, left: int, right: int) -> str | None:
        """Return `SAME` if a person would merge two notes, `AT_ODDS` if they disagree on one subject, and else None."""
        one, other = self._terms[left], self._terms[right]
        words = overlap(one, other)
        if not self._texts[left] or not self._texts[right]:
            return None
        cosine = self._cosine(left, right)
        is_close = cosine is not None and cosine >= _SAME_MEANING and not self._has_template[left]
        if (words < _SAME_SUBJECT and not is_close) or self._name_different_things(left, right):
            return None
        if self._texts[left] == self._texts[right]:
            return SAME if one - GENERAL else None
        if max(len(one), len(other)) > _SHORT:
            is_retitled = self._title(left) != self._title(right)
            return SAME if words >= (_SAME_RETITLED if is_retitled else _SAME_TEXT) else None
        return self._relation_of_statements(left, right, words, is_close=is_close)

    def _relation_of_statements(self, left: int, right: int, words: float, *, is_close: bool) -> str | None:
        """Return the `relation` of two short notes, in which one word, number or negation can make another fact."""
        only_left = self._terms[left] - self._terms[right] - _FILLER
        only_right = self._terms[right] - self._terms[left] - _FILLER
        replaced = min(len(only_left), len(only_right))
        has_other_number = _has_number(only_left) and _has_number(only_right)
        is_negated = bool(_NEGATION.search(self._texts[left])) != bool(_NEGATION.search(self._texts[right]))
        has_other_subject = self._subject(left) in only_left and self._subject(right) in only_right
        if has_other_subject and replaced and not is_negated:
            return None
        if has_other_number or is_negated:
            return AT_ODDS if replaced <= _MOST_REPLACED else None
        if not only_left and not only_right and _are_opposite(self._texts[left], self._texts[right]):
            return AT_ODDS
        if not replaced:
            return SAME if words >= _SAME_STATEMENT or is_close else None
        is_swap = replaced <= _MOST_REPLACED and max(len(only_left), len(only_right)) <= 2 * _MOST_REPLACED
        if is_swap and words >= _SAME_SUBJECT and not self._has_template[left]:
            return AT_ODDS
        return SAME if is_close else None

    def _subject(self, place: int) -> str | None:
        """Return a statement's first significant term, such as that of "Staging" in "Staging listens on port 5432"."""
        terms = (term for word in self._texts[place].split() for term in analyse(word).terms)
        return next((term for term in terms if term in self._terms[place] and term not in GENERAL), None)

    def _name_different_things(self, left: int, right: int) -> bool:
        """Tell whether two notes' titles name different things, as those of two notes from one template do."""
        first, second = self._title(left), self._title(right)
        if first == second or not first or not second:
            return False
        if _has_number(first - second) and _has_number(second - first):
            return True
        own_words = first - second - self._terms[right], second - first - self._terms[left]
        if self._texts[left] == self._texts[right]:  # a stub that stands under many titles
            return len(self._terms[left]) < _TEMPLATE_USES and all(own_words)
        return bool(own_words[0] & self._terms[left] or own_words[1] & self._terms[right])

    def _title(self, place: int) -> Terms:
        """Return the significant terms of a note's title, or else of its first heading."""
        title = lessons.title(self.notes[place].fields, self._texts[place])
        return terms_of(title[:200]) - GENERAL

    def _cosine(self, left: int, right: int) -> float | None:
        """Return the rescaled cosine of two notes' vectors, or None without vectors."""
        if self._vectors is None or self._embeddings is None:
            return None
        return float(self._embeddings.rescaled(self._vectors[left] @ self._vectors[right]))

    @cached_property
    def _hashed(self) -> Array:
        """Return each note's terms hashed into a short unit vector. The product of two estimates their `overlap`."""
        codes = {term: zlib.crc32(term.encode(errors="replace")) for term in frozenset().union(*self._terms)}
        matrix = np.zeros((len(self._terms), _HASHED), np.float32)
        for place, terms in enumerate(self._terms):
            hashes = np.fromiter(map(codes.__getitem__, terms), np.int64, len(terms))
            # Another bit of the hash gives a sign, so that terms which collide cancel out on average.
            matrix[place] = np.bincount(hashes % _HASHED, ((hashes >> 20) & 1) * 2 - 1, _HASHED)
        unit: Array = matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1)
        return unit


def _are_opposite(one: str, other: str) -> bool:
    """Tell whether a small word, an operator or the order of words reverses a statement. Terms leave all those out."""
    left, right = _TOKEN.findall(one.casefold()), _TOKEN.findall(other.casefold())
    only_left, only_right = set(left) - set(right), set(right) - set(left)
    if any((only_left & a and only_right & b) or (only_left & b and only_right & a) for a, b in _OPPOSITES):
        return True
    if len(left) != len(right) or only_left or only_right:
        return False
    moved = [place for place, word in enumerate(left) if word != right[place]]
    between = set(left[moved[0] + 1 : moved[-1]]) if moved else set()
    return len(moved) == 2 and bool(between) and not between & {"and", "or"}


def _has_number(terms: Terms) -> bool:
    """Tell whether any of the terms starts with a digit."""
    return any(term[0].isdigit() for term in terms)
