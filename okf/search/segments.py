"""Read and write the index's immutable segments on disk, and hold newer notes in an overlay in memory."""

import io
import os
import pickle
import re
import shutil
import sys
import warnings
import weakref
import zlib
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from okf.debug import suppress
from okf.format import media
from okf.format.links import StatedLink
from okf.format.note import Note
from okf.search.analysis import Memo
from okf.search.entries import Entry, Passage
from okf.search.table import CACHED_POSITIONS, POSITIONS_PER_TERM, Array, Table
from okf.store import files
from okf.store.files import signature

# A segment's files

_CHUNK = 2**20
_HELD_OPEN_FROM = 2**20  # bytes


class _SharedFile(io.RawIOBase):
    """A file that keeps its own position, because a descriptor's position is shared with forked processes.

    It is never used on Windows. The tests of `sys.platform` are there for mypy.
    """

    def __init__(self, path: Path) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += os.fstat(self._file.fileno()).st_size
        elif whence == os.SEEK_CUR:
            offset += self._position
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        count = 0
        if sys.platform != "win32":
            count = os.preadv(self._file.fileno(), [buffer], self._position)
        self._position += count
        return count

    def read_at(self, position: int, length: int) -> bytes:
        """Read `length` bytes at a position, or up to the file's end.

        A network file system may give fewer at a time.
        """
        data = b""
        if sys.platform != "win32":
            while len(data) < length:
                piece = os.pread(self._file.fileno(), length - len(data), position + len(data))
                if not piece:
                    break
                data += piece
        return data

    def close(self) -> None:
        if hasattr(self, "_file"):  # Python also closes an object that could not be made.
            self._file.close()
        super().close()


_File: TypeAlias = "io.BytesIO | io.BufferedReader[_SharedFile]"


def _is_read_whole(size: int) -> bool:
    """Tell whether a file of this size is read into memory, and not held open.

    A vault may have more small segments than a process has descriptors, and Windows cannot delete an open file.
    """
    return size < _HELD_OPEN_FROM or sys.platform == "win32"


class SegmentFiles:
    """The files of one segment, read whole or held open, so that they stay readable if another process deletes them."""

    def __init__(self, folder: Path) -> None:
        """Open the files in a folder. Raise OSError if it is gone."""
        self._by_name: dict[str, _File] = {}
        self._stamps: dict[str, tuple[int, int] | None] = {}  # of the open files, by path
        self.close = weakref.finalize(self, _close, self._by_name)
        self.close.atexit = False  # A watcher's thread may still be reading then.
        for name in sorted(os.listdir(folder)):
            path = folder / name
            if _is_read_whole(path.stat().st_size):
                self._by_name[name] = io.BytesIO(path.read_bytes())
            else:
                self._stamps[str(path)] = _stamp(str(path))
                self._by_name[name] = io.BufferedReader(_SharedFile(path))

    def checksum(self) -> str:
        """Return the CRC-32 of all the files' names and contents, in hexadecimal."""
        value = 0
        buffer = memoryview(bytearray(_CHUNK))
        for name in self._by_name:
            value = zlib.crc32(name.encode(), value)
            for piece in _read_chunks(self.rewound(name), buffer):
                value = zlib.crc32(piece, value)
        return f"{value:08x}"

    def rewound(self, name: str) -> _File:
        """Return one of the files, positioned at its start."""
        file = self._by_name[name]
        file.seek(0)
        return file

    def random_access(self, name: str) -> Callable[[int, int], bytes]:
        """Return a function that reads one of the files, given a position and a length."""
        file = self._by_name[name]
        if isinstance(file, io.BufferedReader):
            return file.raw.read_at
        data = file.getvalue()  # It is not copied.
        return lambda position, length: data[position : position + length]

    def have_changed(self) -> bool:
        """Tell whether a file that is held open has been written to. One that was deleted does not count."""
        return any(_stamp(path) not in (None, stamp) for path, stamp in self._stamps.items())


def _close(files: dict[str, _File]) -> None:
    for file in files.values():
        file.close()


def _read_chunks(file: Any, buffer: memoryview) -> Iterable[memoryview]:
    """Yield a file's contents chunk by chunk. Each chunk overwrites the last in `buffer`."""
    count = file.readinto(buffer)
    while count:
        yield buffer[:count]
        count = file.readinto(buffer)


def _stamp(path: str) -> tuple[int, int] | None:
    """Return a file's size and the time of its last change, or None if it is gone."""
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_size, info.st_ctime_ns


# Segments
#
# Two of Whoosh's hash files hold each term's positions and each note's stored fields. Reading either is one lookup.

# Compiling Whoosh warns of its old-style escapes and comparisons.
warnings.filterwarnings("ignore", module=r".*whoosh", category=SyntaxWarning)
warnings.filterwarnings("ignore", module=r".*whoosh", category=DeprecationWarning)

from whoosh.filedb.filetables import HashReader, HashWriter  # noqa: E402
from whoosh.filedb.structfile import StructFile  # noqa: E402

_CRC32 = 1  # Whoosh's number for this hash function. Its default is MD5.
_POSITION = np.dtype(np.uint32)


class StoredFields(NamedTuple):
    """What the index stores of a note besides its terms, so that a hit needs no file."""

    note: Note
    passages: list[Passage]
    links: list[StatedLink]


class _HashFile(StructFile):  # type: ignore[misc]
    """A file for Whoosh to read. Its `get` takes one system call, where `StructFile.get` would seek and then read."""

    def __init__(self, files: SegmentFiles, name: str) -> None:
        super().__init__(files.rewound(name), name=name)
        self.get = files.random_access(name)


class Segment:
    """An immutable index of one batch of notes.

    Its checksum is tested before anything is unpickled. Not thread-safe.
    """

    def __init__(self, folder: Path) -> None:
        """Open a segment. Raise OSError or ValueError if its folder is gone or damaged."""
        self.name = folder.name
        self._files = SegmentFiles(folder)
        if not self.name.endswith(self._files.checksum()):
            raise ValueError(f"{folder} is damaged")
        self._words = self._files.rewound("words.txt").read()
        self._terms = HashReader(_HashFile(self._files, "terms.hash"))
        self._notes = HashReader(_HashFile(self._files, "notes.hash"))

    def is_damaged(self) -> bool:
        """Tell whether something has written into the segment since it was opened."""
        return self._files.have_changed()

    def read_table(self) -> Table:
        """Read the segment's table. It is not cached here, since the index holds a copy."""
        files = self._files.rewound("files.txt").read().decode().split("\n")
        with np.load(self._files.rewound("table.npz")) as columns:
            return Table.from_columns(files, int(columns["positions"]), columns)

    @property
    def vocabulary(self) -> list[str]:
        return self._words.decode().split()

    def words(self, prefix: str) -> list[str]:
        """List the unstemmed words that start with a prefix."""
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
        """Return the offset of the first line in the sorted word list that is not before `word`.

        It bisects the bytes, because a list of the lines would take ten times the memory.
        """
        lines = self._words

        def line_at(offset: int) -> bytes:
            return lines[lines.rfind(b"\n", 0, offset) + 1 : lines.find(b"\n", offset)]

        return bisect_left(range(len(lines)), word, key=line_at)

    def words_containing(self, text: str) -> Iterator[str]:
        """Yield the words that contain a text. Searching the bytes is many times faster than a loop over the words."""
        lines = self._words
        for match in re.finditer(re.escape(text.encode()) + b".*", lines):
            yield lines[lines.rfind(b"\n", 0, match.start()) + 1 : match.end()].decode()

    def count(self, term: str) -> int:
        """Count a term's occurrences without reading them."""
        _, size = next(self._terms.ranges_for_key(term.encode()), (0, 0))
        return size // _POSITION.itemsize

    def positions(self, term: str) -> Array:
        """Return a term's positions, counted from the segment's start."""
        return np.frombuffer(self._terms.get(term.encode(), b""), _POSITION)

    def stored(self, row: int) -> StoredFields:
        """Read the stored fields of a row, counted from the segment's start."""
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
    """Write keys and values as one of Whoosh's hash files."""
    with path.open("wb") as file:
        writer = HashWriter(StructFile(file), hashtype=_CRC32)
        writer.add_all(items)
        writer.close()


def _pickled(stored: StoredFields) -> bytes:
    """Pickle a note's stored fields as plain tuples, so that okf's classes can move without breaking an index."""
    return pickle.dumps((tuple(stored.note), list(map(tuple, stored.passages)), list(map(tuple, stored.links))))


# The overlay


class Overlay:
    """Notes indexed in memory: those that changed since the last commit, or those of a segment about to be written."""

    def __init__(self) -> None:
        self.table = Table()
        self.documents: list[StoredFields] = []
        self.postings: dict[str, array[int]] = defaultdict(lambda: array("I"))
        self.vocabulary: set[str] = set()
        self._words_by_prefix: dict[str, list[str]] = defaultdict(list)  # by their first three letters

    def add(self, entries: Sequence[Entry]) -> Table:
        """Append analysed notes, and return a table of the new rows alone."""
        at = self.table.positions
        postings = self.postings
        for entry in entries:
            for term, position in zip(entry.terms, entry.positions, strict=True):
                postings[term].append(at + position)
            self.documents.append(StoredFields(entry.note, entry.passages, entry.links))
            for word in entry.words - self.vocabulary:
                self._words_by_prefix[word[:3]].append(word)
            self.vocabulary |= entry.words
            at += entry.length
        added = Table.from_entries(entries)
        self.table.extend(added)
        return added

    def copy(self) -> "Overlay":
        """Return a copy from which a segment can be written while this overlay goes on growing."""
        other = Overlay()
        other.table.extend(self.table)
        other.documents = self.documents.copy()
        other.vocabulary = self.vocabulary.copy()
        other.postings = {term: positions[:] for term, positions in self.postings.items()}
        return other

    def save(self, cache: Path) -> None:
        """Write the notes as a segment, if there are any. Hold the commit lock."""
        if self.documents:
            write(cache, table=self.table, documents=self.documents, postings=self.postings, words=self.vocabulary)

    def words(self, prefix: str) -> list[str]:
        words = self.vocabulary if len(prefix) < 3 else self._words_by_prefix.get(prefix[:3], ())
        return [word for word in words if word.startswith(prefix)]

    def words_containing(self, text: str) -> list[str]:
        return [word for word in self.vocabulary if text in word]

    def positions(self, term: str) -> Array:
        return np.array(self.postings.get(term, ()), np.int64)

    def stored(self, row: int) -> StoredFields:
        return self.documents[row]


# Several segments


class Committed:
    """The terms and words of several segments as one. Segments never change, so all that is read is cached."""

    def __init__(self, segments: Sequence[Segment], first_positions: Sequence[int]) -> None:
        # These caches must not refer to `self`. A cycle would keep the segments' files open until a collection.
        self.counts = Memo(lambda term: sum(segment.count(term) for segment in segments))
        self.has_word = Memo(lambda word: any(segment.has_word(word) for segment in segments))
        self.words = lru_cache(2_000)(lambda prefix: {word for one in segments for word in one.words(prefix)})
        self._parts = list(zip(segments, first_positions, strict=True))
        self._positions: dict[str, Array] = {}
        self._size = 0

    def positions(self, term: str) -> Array:
        """Return a term's positions in all the segments."""
        if term not in self._positions:
            if self._size > CACHED_POSITIONS:
                self._positions = {}
                self._size = 0
            found = [segment.positions(term) + np.uint32(first) for segment, first in self._parts]
            self._positions[term] = np.concatenate(found) if found else np.zeros(0, np.uint32)
            self._size += len(self._positions[term]) + POSITIONS_PER_TERM
        return self._positions[term]


# Raise it whenever analysis, passages, the table or a segment's files change, so that older indexes are not read.
VERSION = 20
ERASED = "erased"  # A purge writes this file anew, so that other processes let go of the segments that they hold.


class SegmentCache:
    """The folder of segments that all processes share, and the lock that lets one of them at a time commit."""

    def __init__(self, cache: Path) -> None:
        # An installation that reads PDFs indexes more text, so it cannot share segments with one that does not.
        suffix = "-pdf" if media.reads_pdf() else ""
        self.folder = cache / f"index-{VERSION}{suffix}"

    def names(self) -> list[str]:
        """List the segments in the folder."""
        try:
            return sorted(name for name in os.listdir(self.folder) if name.startswith("segment-"))
        except OSError:
            return []

    def last_erasure(self) -> int | None:
        """Return a value that changes whenever a purge erases the index."""
        with suppress(OSError):
            return signature(os.stat(f"{self.folder}/{ERASED}"))
        return None

    def load(self, opened: Sequence[Segment]) -> list[Segment]:
        """Open the segments on disk, reusing those already `opened`.

        A damaged one is deleted, so its notes are indexed again from their files.
        """
        known = {segment.name: segment for segment in opened}
        segments = []
        for name in self.names():
            try:
                segments.append(known.get(name) or Segment(self.folder / name))
            except (OSError, MemoryError):  # It has just gone, or this process is short of something. It may be intact.
                continue
            except Exception:  # Whoosh and numpy raise all sorts for files that they did not write.
                self.delete(name)
        return segments

    def _delete_drafts(self) -> None:
        """Delete the unfinished segments that a killed process has left."""
        for draft in self.folder.glob("draft-*"):
            self.delete(draft.name)

    def delete(self, name: str) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)

    @contextmanager
    def committing(self, wait: float) -> Iterator[bool]:
        """Try for `wait` seconds to take the commit lock, and yield whether it is held.

        Raise OSError if the folder cannot be written.
        """
        import filelock

        files.make_private_folder(self.folder)
        lock = filelock.FileLock(self.folder / "commit.lock")
        with suppress(filelock.Timeout):
            lock.acquire(timeout=wait)
        try:
            if lock.is_locked:
                self._delete_drafts()
            yield lock.is_locked
        finally:
            lock.release()
