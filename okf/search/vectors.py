"""Store vectors, and compare a query with all of them."""

import hashlib
import math
import sqlite3
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from okf.debug import suppress
from okf.search.table import Array
from okf.store import files, places

# Vectors in memory

_LARGEST = 127
_HAS_NUMKONG = find_spec("numkong") is not None  # The `semantic` extra brings it. An endpoint needs no extra.


def _quantised(vectors: Array) -> tuple[Array, Array]:
    """Return vectors as bytes, and for each the factor that gives back its values. A cosine moves by about 0.0005."""
    vectors = vectors.astype(np.float32)
    scales = np.maximum(np.abs(vectors).max(axis=1), 1e-9) / _LARGEST
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales


class Matrix:
    """Unit vectors with a byte for each dimension, which takes a quarter of the memory and of the time to compare."""

    def __init__(self) -> None:
        self._bytes: Array = np.zeros((0, 0), np.int8)
        self._scales: Array = np.zeros(0, np.float32)
        self._used = 0

    def __len__(self) -> int:
        return self._used

    @property
    def dimensions(self) -> int:
        """Return the length of a vector, or 0 if there is none yet."""
        return int(self._bytes.shape[1])

    def append(self, vectors: Array, *, expected: int) -> None:
        """Append vectors. If the matrix must grow, it makes room for `expected` more, and a quarter to spare."""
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
        """Return the vectors at some places, as floats."""
        vectors: Array = self._bytes[places] * self._scales[places][:, None]
        return vectors

    def dot(self, vector: Array) -> Array:
        """Return the dot product of every row with a vector."""
        (query,), (scale,) = _quantised(vector[None])
        products = _products(self._bytes[: self._used], query).astype(np.float32)
        products *= self._scales[: self._used] * scale
        return products


def _products(rows: Array, query: Array) -> Array:
    """Multiply rows of bytes with a vector of bytes.

    numpy gives the same numbers as numkong, in five times the time.
    """
    if _HAS_NUMKONG:
        import numkong

        return np.atleast_1d(np.asarray(numkong.dot(rows, query)))
    return np.asarray(np.einsum("ij,j->i", rows, query, dtype=np.int32))


# Vectors on disk

MOST_BYTES = 256 * 2**20  # of one model's file: about 300,000 vectors of the default model
_TRIMMED_TO = 0.8  # of that
_IDLE_WEEKS = 13  # after which the file of a model that nobody uses is deleted
_WEEK = 7 * 86_400  # seconds
_MAX_PARAMETERS = 900  # of one statement; older builds of SQLite take 999
_STORED_TYPE = np.dtype(np.float16)
_SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS vectors (digest INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS uses (digest INTEGER PRIMARY KEY, week INTEGER NOT NULL);
"""
_WITH_USES = "vectors LEFT JOIN uses USING (digest)"
_USED_BYTES = """
SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""


def _this_week() -> int:
    """Return the number of weeks since 1970."""
    return int(time.time() // _WEEK)


class VectorCache:
    """One model's vectors by the digest of their text, in a file that all of the user's projects and processes share.

    `matrix` holds the vectors in use, and `slots` gives each one's row. It is not thread-safe.
    """

    def __init__(self, identity: str) -> None:
        # The identity holds a model's path, in which bytes that are not UTF-8 appear as surrogates.
        name = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
        self.path = places.cache_folder(None) / f"vectors-1-{name}.sqlite"
        self._connection: sqlite3.Connection | None = None
        self.forget()

    def forget(self) -> None:
        """Drop the vectors from memory. The file keeps them."""
        self.slots: dict[int, int] = {}
        self.matrix = Matrix()
        self._has_trimmed_all = (
            False  # True once all that is left is in use here, so that another trim would be useless.
        )

    def fetch(self, digests: Sequence[int]) -> None:
        """Load from the file the vectors of those digests that it has, and record that they were used this week."""
        wanted = sorted(set(digests).difference(self.slots))
        for first in range(0, len(wanted), _MAX_PARAMETERS):
            batch = wanted[first : first + _MAX_PARAMETERS]
            placeholders = ",".join("?" * len(batch))
            rows = self._execute(
                f"SELECT digest, vector, week FROM {_WITH_USES} WHERE digest IN ({placeholders})", batch
            )
            if not rows:
                continue
            # An endpoint may change its model under the same name. Vectors of another size are passed over.
            size = self.matrix.dimensions * _STORED_TYPE.itemsize or len(rows[0][1])
            blobs = {digest: blob for digest, blob, _ in rows if len(blob) == size}
            if blobs:
                vectors = np.frombuffer(b"".join(blobs.values()), _STORED_TYPE).reshape(len(blobs), -1)
                self._hold_in_memory(list(blobs), vectors, expected=len(wanted) - first)
            now = _this_week()
            self._insert("uses", [(digest, now) for digest, _, week in rows if week != now])

    def add(self, digests: Sequence[int], vectors: Array) -> None:
        """Keep new vectors in memory and in the file."""
        packed = vectors.astype(_STORED_TYPE)  # Rounded in memory too, so that every process scores alike.
        new = [at for at, digest in enumerate(digests) if digest not in self.slots]
        self._hold_in_memory([digests[at] for at in new], packed[new], expected=len(new))
        self._insert("vectors", [(digests[at], packed[at].tobytes()) for at in new])
        self._insert("uses", [(digests[at], _this_week()) for at in new])
        self._trim()

    def delete_idle_files(self) -> None:
        """Delete the files of other models that nobody has used for months. Each use writes to a file once a week."""
        for path in self.path.parent.glob("vectors-*.sqlite"):
            with suppress(OSError):
                written = max(part.stat().st_mtime for part in (path, *path.parent.glob(f"{path.name}-wal")))
                if path != self.path and time.time() - written > _IDLE_WEEKS * _WEEK:
                    _delete_database(path)

    def clear(self) -> None:
        """Empty the memory and the file.

        The rows are deleted first, since Windows cannot delete a file that is open.
        """
        for table in ("vectors", "uses"):
            self._execute(f"DELETE FROM {table}", [])
        self._delete_file()
        self.forget()

    def _delete_file(self) -> None:
        self.close()
        _delete_database(self.path)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    __del__ = close

    def _hold_in_memory(self, digests: list[int], vectors: Array, *, expected: int) -> None:
        """Append vectors to the matrix, and record their slots."""
        if digests:
            self.slots.update(zip(digests, range(len(self.matrix), len(self.matrix) + len(digests)), strict=True))
            self.matrix.append(vectors, expected=expected)

    def _insert(self, table: str, pairs: Sequence[tuple[int, object]]) -> None:
        """Insert or replace rows of two values in a table."""
        for first in range(0, len(pairs), _MAX_PARAMETERS // 2):
            batch = pairs[first : first + _MAX_PARAMETERS // 2]
            placeholders = ",".join(["(?, ?)"] * len(batch))
            self._execute(
                f"INSERT OR REPLACE INTO {table} VALUES {placeholders}", [one for pair in batch for one in pair]
            )

    def _trim(self) -> None:
        """Delete the least recently used vectors, if the file is over its limit."""
        sizes = self._execute(_USED_BYTES, [])
        if not sizes or sizes[0][0] <= MOST_BYTES or self._has_trimmed_all:
            return
        by_age = self._execute(f"SELECT digest FROM {_WITH_USES} ORDER BY week", [])
        excess = math.ceil(len(by_age) * (1 - _TRIMMED_TO * MOST_BYTES / sizes[0][0]))
        dropped = [digest for (digest,) in by_age if digest not in self.slots][:excess]
        self._has_trimmed_all = len(dropped) < excess
        for first in range(0, len(dropped), _MAX_PARAMETERS):
            batch = dropped[first : first + _MAX_PARAMETERS]
            for table in ("vectors", "uses"):
                self._execute(f"DELETE FROM {table} WHERE digest IN ({','.join('?' * len(batch))})", batch)
        if dropped:
            self._execute("VACUUM", [])
            self._execute("PRAGMA wal_checkpoint(TRUNCATE)", [])

    def _execute(self, statement: str, values: Sequence[Any]) -> list[Any]:
        """Run a statement and return its rows. On an error return none, since lost vectors are only computed again."""
        with suppress(OSError, sqlite3.OperationalError):
            try:
                return self._connect().execute(statement, values).fetchall()
            except sqlite3.OperationalError:
                self.close()
            except sqlite3.DatabaseError:
                self._delete_file()
        return []

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            files.make_private_folder(self.path.parent)
            self._connection = sqlite3.connect(self.path, timeout=2, isolation_level=None, check_same_thread=False)
            self._connection.executescript(_SCHEMA)
        return self._connection


def _delete_database(path: Path) -> None:
    """Delete an SQLite file with its write-ahead log."""
    for suffix in ("", "-wal", "-shm"):
        files.discard(path.with_name(path.name + suffix))
