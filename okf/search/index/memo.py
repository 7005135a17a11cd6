"""A cache for a function of one word, which may run for every word of every note."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_MOST_ENTRIES = 50_000


class Memo(dict[str, T]):
    """A hit costs less than in `lru_cache`, which keeps its entries in order. When this one is full, it starts anew."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, word: str) -> T:
        if len(self) >= _MOST_ENTRIES:
            self.clear()
        value = self._compute(word)
        self[word] = value
        return value

    def of(self, words: list[str]) -> list[T]:
        return list(map(self.__getitem__, words))
