"""The terms and words of several segments as one. They never change, so what was read is kept."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from okf.search.index.memo import Memo
from okf.search.index.postings import CACHED_POSITIONS, POSITIONS_PER_TERM
from okf.search.index.segments import Segment
from okf.search.index.table import Array


class Committed:
    def __init__(self, segments: Sequence[Segment], first_positions: Sequence[int]) -> None:
        # These caches must not refer to `self`. A cycle would keep the segments' files open until a collection.
        self.counts = Memo(lambda term: sum(segment.count(term) for segment in segments))
        self.has_word = Memo(lambda word: any(segment.has_word(word) for segment in segments))
        self.words = lru_cache(2_000)(lambda prefix: {word for one in segments for word in one.words(prefix)})
        self._parts = list(zip(segments, first_positions, strict=True))
        self._positions: dict[str, Array] = {}
        self._size = 0

    def positions(self, term: str) -> Array:
        if term not in self._positions:
            if self._size > CACHED_POSITIONS:
                self._positions = {}
                self._size = 0
            found = [segment.positions(term) + np.uint32(first) for segment, first in self._parts]
            self._positions[term] = np.concatenate(found) if found else np.zeros(0, np.uint32)
            self._size += len(self._positions[term]) + POSITIONS_PER_TERM
        return self._positions[term]
