"""Words that German and its like write as one. The vault's own words are the dictionary."""

from functools import partial

from okf.search.index.analysis import analyse, stem
from okf.search.index.entries import facet
from okf.search.index.index import Index
from okf.search.index.languages import LANGUAGES
from okf.search.index.postings import Postings
from okf.search.index.table import Array
from okf.search.rank.corpus import Corpus

_SHORTEST_PART = 4  # letters
_SHORTEST_REST = 3
_LONGEST_ENDING = 2
_LINKS = ("", "s", "n", "e", "en", "es")  # between two parts, as in Verbindung-s-pool
_MOST = 100


def applies(corpus: Corpus, word: str) -> bool:
    is_plain = word.isascii() and word.isalpha() and _SHORTEST_PART <= len(word) <= 40
    return is_plain and any(LANGUAGES[code].compounds for code in corpus.codes)


def containing(index: Index, word: str) -> tuple[str, ...]:
    """The terms of the longer words that start or end with it."""
    found = []
    for longer in index.words_containing(word):
        before, _, after = longer.rpartition(word)
        ends_with = len(before) >= _SHORTEST_REST and len(after) <= _LONGEST_ENDING
        if longer.isalpha() and (ends_with or (not before and len(after) >= _SHORTEST_PART)):
            found.append(longer)
    return tuple(sorted(set(map(stem, sorted(found, key=lambda longer: (len(longer), longer))[:_MOST]))))


def in_compounding_notes(index: Index, terms: tuple[str, ...]) -> Postings:
    """In an English note, `immigration` is no kind of `migration`."""
    positions = index.postings(*terms).positions
    notes = index.table["start"].searchsorted(positions, "right") - 1
    return index.group(positions[index.derived("compounding", partial(_compounding, index))[notes]])


def parts(corpus: Corpus, word: str) -> list[tuple[str, ...]]:
    """The two words that it is made of, if the vault has both: each as the terms that match it."""

    def matching(part: str) -> tuple[str, ...]:
        chunk = analyse(part, corpus.codes)
        return *chunk.terms, *(form for _, form in chunk.forms)

    for cut in range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1):
        last = matching(word[cut:])
        if not corpus.frequency(*last):
            continue
        for link in _LINKS:
            first = word[:cut].removesuffix(link)
            if len(first) >= _SHORTEST_PART and corpus.frequency(*matching(first)):
                return [matching(first), last]
    return []


def _compounding(index: Index) -> Array:
    codes = [code for code, language in LANGUAGES.items() if language.compounds]
    return index.having(facet("@language", code) for code in codes)
