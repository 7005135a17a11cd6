"""A cache for a function that runs for every word of every note."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_MOST_PIECES = 50_000


class ByPiece(dict[str, T]):
    """A hit costs a third of what it does in `lru_cache`, which keeps its entries in order. This one starts again."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self._compute = compute

    def __missing__(self, piece: str) -> T:
        if len(self) >= _MOST_PIECES:
            self.clear()
        value = self._compute(piece)
        self[piece] = value
        return value

    def of(self, pieces: list[str]) -> list[T]:
        return list(map(self.__getitem__, pieces))
