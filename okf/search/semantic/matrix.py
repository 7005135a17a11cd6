"""Unit vectors in memory, a byte for each dimension. That is a quarter of the memory, and of the time to compare."""

from importlib.util import find_spec

import numpy as np

from okf.search.index.table import Array

_LARGEST = 127
_HAS_NUMKONG = find_spec("numkong") is not None  # The `semantic` extra brings it. An endpoint needs no extra.


def _quantised(vectors: Array) -> tuple[Array, Array]:
    """Bytes, and for each row the factor that gives back its values. A cosine moves by about 0.0005."""
    vectors = vectors.astype(np.float32)
    scales = np.maximum(np.abs(vectors).max(axis=1), 1e-9) / _LARGEST
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales


class Matrix:
    def __init__(self) -> None:
        self._bytes: Array = np.zeros((0, 0), np.int8)
        self._scales: Array = np.zeros(0, np.float32)
        self._used = 0

    def __len__(self) -> int:
        return self._used

    @property
    def dimensions(self) -> int:
        """0 until it has a vector."""
        return int(self._bytes.shape[1])

    def append(self, vectors: Array, *, expected: int) -> None:
        """If it must grow, it makes room for `expected` vectors and a quarter to spare."""
        used = self._used
        end = used + len(vectors)
        if end > len(self._bytes):
            room = (used + expected) * 5 // 4 + 64
            grown = np.empty((room, vectors.shape[1]), np.int8)
            if used:
                grown[:used] = self._bytes[:used]
            self._bytes = grown
            self._scales = np.resize(self._scales, room)
        self._bytes[used:end], self._scales[used:end] = _quantised(vectors)
        self._used = end

    def rows(self, places: Array | list[int]) -> Array:
        vectors: Array = self._bytes[places] * self._scales[places][:, None]
        return vectors

    def dot(self, vector: Array) -> Array:
        """Of every row with a vector."""
        (query,), (scale,) = _quantised(vector[None])
        products = _products(self._bytes[: self._used], query).astype(np.float32)
        products *= self._scales[: self._used] * scale
        return products


def _products(rows: Array, query: Array) -> Array:
    """Both ways give the same numbers. numpy's takes five times as long."""
    if _HAS_NUMKONG:
        import numkong

        return np.atleast_1d(np.asarray(numkong.dot(rows, query)))
    return np.asarray(np.einsum("ij,j->i", rows, query, dtype=np.int32))
