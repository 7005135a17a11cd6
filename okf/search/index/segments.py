"""Immutable Whoosh indexes in the cache folder, each for one batch of notes.

Every note is a Whoosh document with stored fields. One further document carries all the terms, each with its
positions packed as the payload, so that reading a term is one lookup and no loop over its postings.
"""

import gc
import os
import re
import shutil
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from okf.format.edges import StatedLink
from okf.format.note import Note
from okf.search.index.passages import Passage
from okf.search.index.segment_files import SegmentFiles
from okf.search.index.table import Array, Table

# Compiling Whoosh warns of its old-style escapes and comparisons.
warnings.filterwarnings("ignore", module=r".*whoosh", category=SyntaxWarning)
warnings.filterwarnings("ignore", module=r".*whoosh", category=DeprecationWarning)

from whoosh import fields, formats  # noqa: E402
from whoosh.codec.whoosh3 import W3Codec  # noqa: E402
from whoosh.filedb.filestore import FileStorage, RamStorage  # noqa: E402
from whoosh.filedb.structfile import StructFile  # noqa: E402
from whoosh.index import TOC  # noqa: E402
from whoosh.reading import SegmentReader, TermNotFound  # noqa: E402

_NOTHING = np.zeros(0, np.uint32)


class StoredFields(NamedTuple):
    note: Note
    passages: list[Passage]
    links: list[StatedLink]


class _Packed(formats.Format):  # type: ignore[misc]
    """Gives each term one posting, whose payload is all of the term's positions, and whose weight their number."""

    def word_values(self, value: Any, analyzer: None, **kwargs: Any) -> Iterator[tuple[str, int, float, bytes]]:
        return ((term, 1, float(len(positions)), positions.tobytes()) for term, positions in value)


class _Opened(RamStorage):  # type: ignore[misc]
    """Gives Whoosh the files that were checked."""

    def __init__(self, files: SegmentFiles) -> None:
        super().__init__()
        self.files = files.by_name

    def open_file(self, name: str, **kwargs: Any) -> Any:
        self.files[name].seek(0)
        return StructFile(self.files[name], name=name)

    def file_length(self, name: str) -> int:
        length: int = self.files[name].seek(0, os.SEEK_END)
        return length


class Segment:
    """Checked before anything is unpickled. Not thread-safe."""

    def __init__(self, folder: Path) -> None:
        """Raises OSError or ValueError if the folder is gone or damaged."""
        self.name = folder.name
        self._files = SegmentFiles(folder)
        if not self.name.endswith(self._files.checksum()):
            raise ValueError(f"{folder} is damaged")
        self._words = self._files.rewound("words.txt").read()
        storage = _Opened(self._files)
        contents = TOC.read(storage, "MAIN")
        self._reader = SegmentReader(storage, contents.schema, contents.segments[0])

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
        return int(self._reader.frequency("terms", term))

    def positions(self, term: str) -> Array:
        try:
            return np.frombuffer(self._reader.postings("terms", term).value(), np.uint32)
        except TermNotFound:
            return _NOTHING

    def stored(self, row: int) -> StoredFields:
        note, passages, links = self._reader.stored_fields(row)["stored"]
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
        schema = fields.Schema(stored=fields.STORED, terms=fields.FieldType(_Packed(), None))
        index = FileStorage(str(draft), supports_mmap=False).create_index(schema)
        writer = index.writer(compound=False, codec=W3Codec(compression=0))
        gc.collect(0)  # Whoosh has left an exception in a cycle, which holds every caller's frame, and so the index.
        for note, passages, links in documents:
            # Whoosh pickles these. As plain tuples they name none of our classes, which may then move.
            writer.add_document(stored=(tuple(note), list(map(tuple, passages)), list(map(tuple, links))))
        writer.add_document(terms=list(postings.items()))
        writer.commit()
        (draft / "words.txt").write_bytes("".join(f"{word}\n" for word in sorted(words)).encode())
        (draft / "files.txt").write_bytes("\n".join(table.files).encode())
        np.savez(draft / "table.npz", allow_pickle=False, positions=table.positions, **table.columns)
        with closing(SegmentFiles(draft)) as written:
            checksum = written.checksum()
        draft.rename(parent / f"segment-{name}-{checksum}")
    finally:
        shutil.rmtree(draft, ignore_errors=True)
