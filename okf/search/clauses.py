"""Look a query's terms up in the index, with their spellings, compounds and nearness."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from okf.search.analysis import analyse, stem, term_of
from okf.search.entries import facet
from okf.search.index import Index
from okf.search.languages import GENERAL_WORDS, LANGUAGES, STOP_WORDS
from okf.search.query import MAX_LENGTH, Corpus, Query, pasted_weights
from okf.search.segments import Overlay, Segment
from okf.search.table import Array, Postings

# Spelling

_BITS = 63  # A letter's bit is its code modulo this, so an alphabet's letters have different ones.


class _Dictionary:
    """The alphabetic words of a vocabulary, arranged so that numpy can rule out nearly all of them at once."""

    def __init__(self, vocabulary: Collection[str]) -> None:
        self.vocabulary_size = len(vocabulary)
        self._words = [word for word in vocabulary if 4 <= len(word) <= 32 and word.isalpha()]
        self._lengths = np.fromiter(map(len, self._words), np.int64, len(self._words))
        letters = np.frombuffer("".join(self._words).encode("utf-32-le"), np.uint32)
        bits = 1 << (letters % _BITS).astype(np.int64)
        word_starts = self._lengths.cumsum() - self._lengths
        self._letter_sets = np.bitwise_or.reduceat(bits, word_starts)

    def candidates(self, word: str, max_edits: int) -> list[str]:
        """List the words that have about the length and the letters of `word`."""
        letter_set = sum({1 << ord(letter) % _BITS for letter in word})
        has_like_letters = np.bitwise_count(self._letter_sets ^ letter_set) <= max_edits + 1
        has_like_length = abs(self._lengths - len(word)) <= max_edits
        return [self._words[at] for at in np.flatnonzero(has_like_letters & has_like_length).tolist()]


_dictionaries: "WeakKeyDictionary[Segment | Overlay, _Dictionary]" = WeakKeyDictionary()


def correct_spelling(corpus: Corpus, word: str) -> str | None:
    """Return the word in a live note that is fewest edits from `word`, or None. A tie goes to the commoner."""
    if not (5 <= len(word) <= 30 and word.isalpha()):
        return None
    # Short words are a single edit from many others, so the shorter the word the less is forgiven.
    max_edits = 2 if len(word) >= 9 else 1
    candidates: set[str] = set()
    for index in corpus.indexes:
        for part in index.parts:
            candidates.update(_dictionary(part).candidates(word, max_edits))
    if not candidates:
        return None

    # Optimal string alignment: a letter added, dropped or changed is one edit, and so is a swap of two neighbours.
    from rapidfuzz.distance import OSA

    options = []
    for candidate in candidates:
        edits = OSA.distance(word, candidate, score_cutoff=max_edits)
        if edits > max_edits or not _is_likely_typo(word, candidate, edits):
            continue
        frequency = corpus.frequency(stem(candidate))
        if frequency:
            options.append((edits, -frequency, candidate))
    return min(options)[2] if options else None


def _is_likely_typo(word: str, candidate: str, edits: int) -> bool:
    """Tell whether `word` is likely a mistyped `candidate`.

    People seldom mistype a word's start, and a short word with one letter changed is usually another word.
    """
    if edits == 2:
        return word[:2] == candidate[:2]
    is_swap = sorted(word) == sorted(candidate)
    if len(word) >= 7 or is_swap:
        return True
    return word[0] == candidate[0] and len(candidate) >= 5 and len(candidate) != len(word)


def _dictionary(part: Segment | Overlay) -> _Dictionary:
    """Return the spelling dictionary of a segment or an overlay, built on first use."""
    known = _dictionaries.get(part)
    # An overlay's vocabulary only grows.
    if known is None or (isinstance(part, Overlay) and known.vocabulary_size != len(part.vocabulary)):
        _dictionaries[part] = _Dictionary(part.vocabulary)
    return _dictionaries[part]


# Compounds, as in German. The vault's own words serve as the dictionary.

_SHORTEST_PART = 4  # letters
_SHORTEST_REST = 3
_LONGEST_ENDING = 2
_LINKING_LETTERS = ("", "s", "n", "e", "en", "es")  # between two parts, as in Verbindung-s-pool
_MOST_COMPOUNDS = 100


def may_be_compound(corpus: Corpus, word: str) -> bool:
    """Tell whether a word is worth testing as a compound or a part of one. The vault must have a language with them."""
    is_plain = word.isascii() and word.isalpha() and _SHORTEST_PART <= len(word) <= 40
    return is_plain and any(LANGUAGES[code].compounds for code in corpus.codes)


def compounds_containing(index: Index, word: str) -> tuple[str, ...]:
    """Return the terms of the longer words that start or end with a word."""
    found = []
    for longer in index.words_containing(word):
        before, _, after = longer.rpartition(word)
        ends_with = len(before) >= _SHORTEST_REST and len(after) <= _LONGEST_ENDING
        if longer.isalpha() and (ends_with or (not before and len(after) >= _SHORTEST_PART)):
            found.append(longer)
    return tuple(sorted(set(map(stem, sorted(found, key=lambda longer: (len(longer), longer))[:_MOST_COMPOUNDS]))))


def in_compounding_notes(index: Index, terms: tuple[str, ...]) -> Postings:
    """Return the terms' postings in those notes whose language has compounds.

    In an English note, `immigration` is no kind of `migration`.
    """
    positions = index.postings(*terms).positions
    notes = index.table["start"].searchsorted(positions, "right") - 1
    return index.group(positions[index.derived("compounding", partial(_compounding_rows, index))[notes]])


def compound_parts(corpus: Corpus, word: str) -> list[tuple[str, ...]]:
    """Split a compound into two words that the vault has, each as the terms that match it. Return [] if that fails."""

    def matching(part: str) -> tuple[str, ...]:
        chunk = analyse(part, corpus.codes)
        return *chunk.terms, *(form for _, form in chunk.forms)

    for cut in range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1):
        last = matching(word[cut:])
        if not corpus.frequency(*last):
            continue
        for link in _LINKING_LETTERS:
            first = word[:cut].removesuffix(link)
            if len(first) >= _SHORTEST_PART and corpus.frequency(*matching(first)):
                return [matching(first), last]
    return []


def _compounding_rows(index: Index) -> Array:
    """Return a mask of the notes in a language that writes compounds as one word."""
    codes = [code for code, language in LANGUAGES.items() if language.compounds]
    return index.having(facet("@language", code) for code in codes)


# Proximity

_BLOCK_BITS = 4  # A block has 16 positions.
# Marking the commoner term's blocks pays only if the rarer has many positions, and over a tenth as many as the other.
_MANY_POSITIONS = 1_000
_MOST_UNEVEN = 10


def are_near(these: Array, those: Array, *, within: int) -> Array:
    """Return the positions of the rarer term that have the other within so many words.

    Both arrays must be sorted, and of signed integers.
    """
    if len(these) > len(those):
        these, those = those, these
    if not len(these):
        return these
    spans_two_blocks_at_most = 2 * within <= 1 << _BLOCK_BITS
    if len(these) > _MANY_POSITIONS and len(those) < _MOST_UNEVEN * len(these) and spans_two_blocks_at_most:
        these = _in_shared_blocks(these, those, within)
    # If any of `those` is close, then the first one from `within` before is.
    first = those.take(those.searchsorted(these - within), mode="clip")
    return these.compress(abs(first - these) <= within)


def _in_shared_blocks(these: Array, those: Array, within: int) -> Array:
    """Keep those of `these` that are near a block with any of `those`. This is cheaper than bisecting for each."""
    is_occupied = np.zeros((int(those[-1]) >> _BLOCK_BITS) + 2, bool)  # The last stands for all later blocks.
    is_occupied[those >> _BLOCK_BITS] = True
    before = is_occupied.take((these - within) >> _BLOCK_BITS, mode="clip")
    after = is_occupied.take((these + within) >> _BLOCK_BITS, mode="clip")
    return these.compress(before | after)


# Looking a query up. docs/internals.md gives the reasons for the weights.

# A term of the query has the weight 1.
CORRECTION_WEIGHT = 0.8
COMPOUND_WEIGHT = 0.6
VARIANT_WEIGHT = 0.5
PROXIMITY_WEIGHT = 0.25
NEAR_WITHIN = 3  # words
MAX_EXPANSIONS = 500
_MAX_REFINED = 24  # terms; in a longer query, the rest get no variants, proximity or spelling
GENERAL = frozenset(map(stem, GENERAL_WORDS)) | STOP_WORDS


class Clause(NamedTuple):
    """One term of BM25's sum. A score is a share of the total weight of the clauses that were `asked` for."""

    postings: Postings
    frequency: int
    weight: float = 1.0
    asked: bool = True
    terms: tuple[str, ...] = ()


@dataclass
class Lookup:
    """All that one index holds for a query."""

    corpus: Corpus
    clauses: list[Clause] = field(default_factory=list)
    phrases: list[Postings] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # warnings that are shown only if there are hits
    omissions: list[str] = field(default_factory=list)  # warnings that are shown even if there are none
    unrelated: bool = False  # none of the query's specific words is in the vault


def look_up(index: Index, corpus: Corpus, query: Query) -> Lookup:
    """Build a query's clauses: its terms, compounds, corrections, prefixes, phrases, variants and proximity."""
    found = Lookup(corpus)
    weights = dict.fromkeys(query.terms, 1.0)
    if query.is_pasted or len(query.text) > MAX_LENGTH:
        weights = pasted_weights(corpus, query)
    for term, weight in weights.items():
        matching = query.matching(term)
        found.clauses.append(Clause(index.postings(*matching), corpus.frequency(*matching), weight, terms=matching))
    if query.is_pasted:  # A pasted text has no typing errors, and enough words without variants.
        return found

    specific = [term for term in query.terms if term not in GENERAL]
    of_compounds = {term: _compound_clauses(index, corpus, query, term) for term in specific[:_MAX_REFINED]}
    found.clauses += [clause for clauses in of_compounds.values() for clause in clauses]
    unknown = [term for term in specific if not corpus.frequency(*query.matching(term)) and not of_compounds.get(term)]
    corrections = _corrections(corpus, [query.terms[term] for term in unknown[:_MAX_REFINED]], len(specific))
    found.notices += [f"No memory has {word!r}; also tried {other!r}." for word, other in corrections.items()]
    for term in sorted(set(map(stem, corrections.values())) - query.terms.keys() - STOP_WORDS):
        frequency = corpus.frequency(term)
        found.clauses.append(Clause(index.postings(term), frequency, CORRECTION_WEIGHT, asked=False, terms=(term,)))
    knows_none = len(unknown) == len(specific) and not corrections
    found.unrelated = knows_none and len(specific) >= 2 and not query.prefixes

    for prefix in query.prefixes:
        words = {word for other in corpus.indexes for word in other.words(prefix)}
        found.clauses.append(_prefix_clause(index, corpus, prefix, words))
        if len(words) > MAX_EXPANSIONS:
            found.omissions.append(
                f"Over {MAX_EXPANSIONS} words start with {prefix!r}, and only the shortest were searched. "
                "Give more letters."
            )
    for terms in query.phrases:
        phrase = _phrase_clause(index, corpus, terms)
        if phrase.frequency and not query.requires_phrases:
            found.clauses.append(phrase._replace(asked=False))
        elif phrase.frequency or query.only_phrases:
            found.phrases.append(phrase.postings)
            found.clauses.append(phrase)
        else:
            found.notices.append("No memory has the quoted phrase, so its words were searched one by one.")
    found.clauses += _variant_clauses(index, corpus, query, specific[:_MAX_REFINED])
    found.clauses += _proximity_clauses(index, corpus, query)
    return found


def _prefix_clause(index: Index, corpus: Corpus, prefix: str, words: set[str]) -> Clause:
    """Build the one clause for the `words` that start with a prefix. Of too many, the shortest are taken."""
    shortest = sorted(words, key=lambda word: (len(word), word))[:MAX_EXPANSIONS]
    terms = tuple(sorted({term_of(word) for word in (prefix, *shortest)}))
    frequency = sum(other.count(other.postings(*terms)) for other in corpus.indexes)
    return Clause(index.postings(*terms), frequency, terms=terms)


def _phrase_clause(index: Index, corpus: Corpus, terms: tuple[str, ...]) -> Clause:
    """Build the clause for some terms in a row."""
    postings = {other: _phrase_postings(other, terms) for other in corpus.indexes}
    frequency = sum(other.count(postings[other]) for other in corpus.indexes)
    return Clause(postings[index], frequency, terms=terms)


def _compound_clauses(index: Index, corpus: Corpus, query: Query, term: str) -> list[Clause]:
    """Build clauses for the compounds that contain a term's word, and for the parts of that word."""
    word = query.terms[term]
    if not may_be_compound(corpus, word):
        return []
    own_frequency = corpus.frequency(*query.matching(term))
    clauses = []
    longer = compounds_containing(index, word)
    if longer:
        postings = in_compounding_notes(index, longer)
        frequency = max(index.count(postings), own_frequency)
        if index.count(postings):
            clauses.append(Clause(postings, frequency, COMPOUND_WEIGHT, asked=False, terms=longer))
    for part in compound_parts(corpus, word):
        postings = in_compounding_notes(index, part)
        frequency = max(corpus.frequency(*part), own_frequency)
        if index.count(postings):
            clauses.append(Clause(postings, frequency, COMPOUND_WEIGHT / 2, asked=False, terms=part))
    return clauses


def _variant_clauses(index: Index, corpus: Corpus, query: Query, terms: list[str]) -> list[Clause]:
    """Build a clause for the `_variants` of each term."""
    clauses = []
    for term in terms:
        variants = tuple(sorted(_variants(index, term) - query.terms.keys()))
        if variants:
            postings = index.postings(*variants)
            frequency = max(index.count(postings), corpus.frequency(*query.matching(term)))  # never the rarer
            clauses.append(Clause(postings, frequency, VARIANT_WEIGHT, asked=False, terms=variants))
    return clauses


def _proximity_clauses(index: Index, corpus: Corpus, query: Query) -> list[Clause]:
    """Build a clause for each two neighbouring terms of the query, from the places where a note has them close."""
    known = [terms for terms in map(query.matching, query.terms) if corpus.frequency(*terms)]
    clauses = []
    for left, right in pairwise(known[:_MAX_REFINED]):
        positions = are_near(index.postings(*left).positions, index.postings(*right).positions, within=NEAR_WITHIN)
        if len(positions):
            frequency = max(corpus.frequency(*left), corpus.frequency(*right))
            clauses.append(Clause(index.group(positions), frequency, PROXIMITY_WEIGHT, asked=False))
    return clauses


def _corrections(corpus: Corpus, unknown: list[str], specific_count: int) -> dict[str, str]:
    """Map unknown words to their corrections.

    If most of the query would stay unknown, return none: its subject is more likely missing than misspelt.
    """
    corrections = {}
    for word in unknown:
        correction = correct_spelling(corpus, word)
        if correction:
            corrections[word] = correction
    still_unknown = len(unknown) - len(corrections)
    return corrections if still_unknown * 2 <= specific_count else {}


def _variants(index: Index, term: str) -> set[str]:
    """Find related terms that the stemmer leaves apart, such as `postgr` and `postgresql`."""
    if len(term) < 4 or not term.isalpha():
        return set()
    longer = {stem(word) for word in sorted(index.words(term[:6]))[:50] if word.isalpha()}
    shorter = {term[:size] for size in (4, 5) if size < len(term) and index.has_word(term[:size])}
    return {other for other in longer | shorter if len(other) >= 4} - GENERAL


def _phrase_postings(index: Index, terms: tuple[str, ...]) -> Postings:
    """Return where some terms occur in a row."""
    starts = index.postings(terms[0]).positions
    for offset, term in enumerate(terms[1:], 1):
        # Keep the starts that have this term `offset` positions on.
        starts = are_near(starts + offset, index.postings(term).positions, within=0) - offset
    return index.group(starts)
