"""Notes as they are read from their files, before they are analysed."""

import time
from typing import NamedTuple

from okf.debug import suppress
from okf.errors import StorageError
from okf.format import media
from okf.format.note import Note, revision_of
from okf.search.entries import Entry
from okf.search.index import Index
from okf.store.files import attachments_signature, signature
from okf.store.store import Store

LARGE_NOTE = 500_000  # characters; a watcher indexes such a note without holding up searches
# Seconds within which two changes may get the same time, by whether the file system keeps fractions of a second.
_FINE_TICK = 0.02
_COARSE_TICK = 2.0


class RawFile(NamedTuple):
    data: bytes
    signature: int
    modified: float
    is_settled: bool  # False if it changed so lately that another change might leave the same signature


class Source(NamedTuple):
    note: Note
    signature: int
    modified: float

    @property
    def is_large(self) -> bool:
        return len(self.note.body) + len(self.note.attached) >= LARGE_NOTE

    def analysed(self) -> Entry:
        return Entry(self.note, self.signature, self.modified)


def read(store: Store, file: str) -> RawFile:
    """Raises OSError if it cannot be read."""
    now = time.time()
    data, info = store.read_file(file)
    tick = _FINE_TICK if info.st_ctime_ns % 10**9 else _COARSE_TICK
    age = min(abs(now - info.st_ctime), abs(now - info.st_mtime))
    whole_signature = signature(info) ^ attachments_signature(store.folder, file)
    return RawFile(data, whole_signature, info.st_mtime, is_settled=age >= tick)


def parse(store: Store, file: str, raw: RawFile) -> Source:
    """The note, with the text of its attachments."""
    note = Note.parse(file, raw.data)
    entries = media.entries(note.fields)
    machine_made = {name: entry for name, entry in entries.items() if media.is_machine_made(entry)}
    sections = []
    for name in entries:
        if name in machine_made:
            continue
        data = _attachment(store, file, name)
        sections.append(_section(name, data))
        if machine_made:
            for text_name in media.made_from(machine_made, revision_of(data)):
                sections.append(_section(f"{name} (machine-made)", _attachment(store, file, text_name)))
    return Source(note._replace(attached="".join(sections)), raw.signature, raw.modified)


def _attachment(store: Store, file: str, name: str) -> bytes:
    with suppress(StorageError):
        return store.read_exact(f"{media.folder(file)}/{name}") or b""
    return b""


def _section(heading: str, data: bytes) -> str:
    text = media.extract(data)
    return f"\n\n# {heading}\n\n{text[: media.MAX_TEXT]}" if text else ""


def of_row(index: Index, row: int) -> Source:
    """An indexed note as it was read, so that it can go into another segment without its file."""
    table = index.table
    return Source(index.stored(row).note, int(table["signature"][row]), float(table["modified"][row]))
