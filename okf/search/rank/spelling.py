"""The stored word that a misspelt one most likely means."""

from collections.abc import Collection
from weakref import WeakKeyDictionary

import numpy as np

from okf.search.index.analysis import stem
from okf.search.index.overlay import Overlay
from okf.search.index.segments import Segment
from okf.search.rank.corpus import Corpus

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
        """The words of about this length, with about these letters."""
        letter_set = sum({1 << ord(letter) % _BITS for letter in word})
        has_like_letters = np.bitwise_count(self._letter_sets ^ letter_set) <= max_edits + 1
        has_like_length = abs(self._lengths - len(word)) <= max_edits
        return [self._words[at] for at in np.flatnonzero(has_like_letters & has_like_length).tolist()]


_dictionaries: "WeakKeyDictionary[Segment | Overlay, _Dictionary]" = WeakKeyDictionary()


def correct(corpus: Corpus, word: str) -> str | None:
    """The nearest word that a live note has, and of several the most common."""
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
        if edits > max_edits or not _is_likely(word, candidate, edits):
            continue
        frequency = corpus.frequency(stem(candidate))
        if frequency:
            options.append((edits, -frequency, candidate))
    return min(options)[2] if options else None


def _is_likely(word: str, candidate: str, edits: int) -> bool:
    """People seldom mistype a word's start, and a short word with one letter changed is usually another word."""
    if edits == 2:
        return word[:2] == candidate[:2]
    is_swap = sorted(word) == sorted(candidate)
    if len(word) >= 7 or is_swap:
        return True
    return word[0] == candidate[0] and len(candidate) >= 5 and len(candidate) != len(word)


def _dictionary(part: Segment | Overlay) -> _Dictionary:
    known = _dictionaries.get(part)
    # An overlay's vocabulary only grows.
    if known is None or (isinstance(part, Overlay) and known.vocabulary_size != len(part.vocabulary)):
        _dictionaries[part] = _Dictionary(part.vocabulary)
    return _dictionaries[part]
