"""Immutable indexes in the cache folder, each for one batch of notes.

Two of Whoosh's hash files hold each term's positions and each note's stored fields. Reading either is one lookup.
"""

import os
import pickle
import re
import shutil
import warnings
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from okf.format.links import StatedLink
from okf.format.note import Note
from okf.search.index.passages import Passage
from okf.search.index.segment_files import SegmentFiles
from okf.search.index.table import Array, Table

# Compiling Whoosh warns of its old-style escapes and comparisons.
warnings.filterwarnings("ignore", module=r".*whoosh", category=SyntaxWarning)
warnings.filterwarnings("ignore", module=r".*whoosh", category=DeprecationWarning)

from whoosh.filedb.filetables import HashReader, HashWriter  # noqa: E402
from whoosh.filedb.structfile import StructFile  # noqa: E402

_CRC32 = 1  # Whoosh's number for this hash function. Its default is MD5.
_POSITION = np.dtype(np.uint32)


class StoredFields(NamedTuple):
    note: Note
    passages: list[Passage]
    links: list[StatedLink]


class _HashFile(StructFile):  # type: ignore[misc]
    """Gives Whoosh a file that was checked. `StructFile.get` would seek and read, where one call does."""

    def __init__(self, files: SegmentFiles, name: str) -> None:
        super().__init__(files.rewound(name), name=name)
        self.get = files.random_access(name)


class Segment:
    """Checked before anything is unpickled. Not thread-safe."""

    def __init__(self, folder: Path) -> None:
        """Raises OSError or ValueError if the folder is gone or damaged."""
        self.name = folder.name
        self._files = SegmentFiles(folder)
        if not self.name.endswith(self._files.checksum()):
            raise ValueError(f"{folder} is damaged")
        self._words = self._files.rewound("words.txt").read()
        self._terms = HashReader(_HashFile(self._files, "terms.hash"))
        self._notes = HashReader(_HashFile(self._files, "notes.hash"))

    def is_damaged(self) -> bool:
        return self._files.have_changed()

    def read_table(self) -> Table:
        """It is not kept, since the index holds a copy."""
        files = self._files.rewound("files.txt").read().decode().split("\n")
        with np.load(self._files.rewound("table.npz")) as columns:
            return Table.from_columns(files, int(columns["positions"]), columns)

    @property
    def vocabulary(self) -> list[str]:
        return self._words.decode().split()

    def words(self, prefix: str) -> list[str]:
        lines = self._words
        wanted = prefix.encode()
        start = end = self._first_line_from(wanted)
        while end < len(lines) and lines.startswith(wanted, end):
            end = lines.index(b"\n", end) + 1
        return lines[start:end].decode().split()

    def has_word(self, word: str) -> bool:
        wanted = word.encode()
        return self._words.startswith(wanted + b"\n", self._first_line_from(wanted))

    def _first_line_from(self, word: bytes) -> int:
        """By bisecting the sorted lines as bytes. A list of them would take ten times the memory."""
        lines = self._words

        def line_at(offset: int) -> bytes:
            return lines[lines.rfind(b"\n", 0, offset) + 1 : lines.find(b"\n", offset)]

        return bisect_left(range(len(lines)), word, key=line_at)

    def words_containing(self, text: str) -> Iterator[str]:
        """By searching the bytes, which is many times faster than a loop over the words."""
        lines = self._words
        for match in re.finditer(re.escape(text.encode()) + b".*", lines):
            yield lines[lines.rfind(b"\n", 0, match.start()) + 1 : match.end()].decode()

    def count(self, term: str) -> int:
        _, size = next(self._terms.ranges_for_key(term.encode()), (0, 0))
        return size // _POSITION.itemsize

    def positions(self, term: str) -> Array:
        return np.frombuffer(self._terms.get(term.encode(), b""), _POSITION)

    def stored(self, row: int) -> StoredFields:
        note, passages, links = pickle.loads(self._notes[b"%d" % row])
        return StoredFields(
            note=Note(*note),
            passages=[Passage(*passage) for passage in passages],
            links=[StatedLink(*link) for link in links],
        )


def write(
    parent: Path, *, table: Table, documents: Sequence[StoredFields], postings: Mapping[str, Any], words: set[str]
) -> None:
    """Write a new segment, which appears whole or not at all. Hold the commit lock."""
    name = os.urandom(4).hex()
    draft = parent / f"draft-{name}"
    draft.mkdir()
    try:
        _write_hash(draft / "terms.hash", ((term.encode(), places.tobytes()) for term, places in postings.items()))
        _write_hash(draft / "notes.hash", ((b"%d" % row, _pickled(one)) for row, one in enumerate(documents)))
        (draft / "words.txt").write_bytes("".join(f"{word}\n" for word in sorted(words)).encode())
        (draft / "files.txt").write_bytes("\n".join(table.files).encode())
        np.savez(draft / "table.npz", allow_pickle=False, positions=table.positions, **table.columns)
        with closing(SegmentFiles(draft)) as written:
            checksum = written.checksum()
        draft.rename(parent / f"segment-{name}-{checksum}")
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_hash(path: Path, items: Iterable[tuple[bytes, bytes]]) -> None:
    with path.open("wb") as file:
        writer = HashWriter(StructFile(file), hashtype=_CRC32)
        writer.add_all(items)
        writer.close()


def _pickled(stored: StoredFields) -> bytes:
    """As plain tuples, which name none of our classes. Those may then move."""
    return pickle.dumps((tuple(stored.note), list(map(tuple, stored.passages)), list(map(tuple, stored.links))))
