"""Define where an index gets its notes, and read them from a vault's own files.

There are three sources: `VaultFiles` here, `DocumentNotes` in `documents.py`, and `Mirror` in `branches.py`.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from okf.debug import suppress
from okf.errors import StorageError
from okf.format import media
from okf.format.note import Note, revision_of
from okf.store import files
from okf.store.files import Scan
from okf.store.store import Store

Kind = Literal["memories", "lessons", "manuals"]  # The last two are adopted documents.

# Seconds within which two changes may get the same time, by whether the file system keeps fractions of a second.
_FINE_TICK = 0.02
_COARSE_TICK = 2.0


class RawNote(NamedTuple):
    """A note that has been read. Parsing comes apart, since a check for a change needs only the bytes."""

    data: bytes  # The note's revision is the hash of these.
    signature: int  # the value that `scan` gives for it
    modified: float
    is_racy: bool  # It changed so lately that another change might leave the same signature.
    parse: Callable[[], Note]


class NoteSource(Protocol):
    """All that an index needs of the notes that it covers."""

    @property
    def cache(self) -> Path:
        """Return the folder in which the index is saved."""

    @property
    def vault(self) -> Store | None:
        """Return the vault whose own files the notes are, or None if they are derived from something else.

        A vault's folder can be watched and read by worker processes, and okf logs its writes there. Any other source
        is scanned at each use, so its `scan` must be cheap.
        """

    @property
    def kind(self) -> Kind:
        """Return what the notes are. The sections of documents are ranked and shown by rules of their own."""

    def scan(self, under: str = "") -> Scan:
        """List the notes' files with their signatures: all, or at least those at or below the path `under`."""

    def read(self, file: str) -> RawNote:
        """Read a note that `scan` has listed. Raise OSError if it cannot be read."""


def is_racy(info: os.stat_result, read_at: float) -> bool:
    """Tell whether a file was read within one tick of the file system's clock after it changed."""
    tick = _FINE_TICK if info.st_ctime_ns % 10**9 else _COARSE_TICK
    age = min(abs(read_at - info.st_ctime), abs(read_at - info.st_mtime))
    return age < tick


class VaultFiles:
    """The memories in a vault's folder, each with the text of its attachments."""

    kind: Kind = "memories"

    def __init__(self, vault: Store) -> None:
        self.vault = vault
        self.cache = vault.cache

    def scan(self, under: str = "") -> Scan:
        return self.vault.scan(under)

    def read(self, file: str) -> RawNote:
        now = time.time()
        data, info = files.read(f"{self.vault.folder}/{file}")
        signature = files.signature(info) ^ files.attachments_signature(self.vault.folder, file)
        return RawNote(data, signature, info.st_mtime, is_racy(info, now), partial(self._parse, file, data))

    def _parse(self, file: str, data: bytes) -> Note:
        """Parse a memory, and add the text of its attachments and of what models made of them."""
        note = Note.parse(file, data)
        entries = media.entries(note.fields)
        machine_made = {name: entry for name, entry in entries.items() if media.is_machine_made(entry)}
        sections = []
        for name in entries:
            if name in machine_made:
                continue
            attachment = self._read_attachment(file, name)
            sections.append(_as_section(name, attachment))
            if machine_made:
                for text_name in media.made_from(machine_made, revision_of(attachment)):
                    sections.append(_as_section(f"{name} (machine-made)", self._read_attachment(file, text_name)))
        return note._replace(attached="".join(sections))

    def _read_attachment(self, file: str, name: str) -> bytes:
        """Return the bytes of a memory's attachment, or none if it is missing or unreadable."""
        with suppress(StorageError):
            return self.vault.read_exact(f"{media.folder(file)}/{name}") or b""
        return b""


def _as_section(heading: str, data: bytes) -> str:
    """Return an attachment's text as a Markdown section, or "" if it has no text."""
    text = media.extract(data)
    return f"\n\n# {heading}\n\n{text[: media.MAX_TEXT]}" if text else ""
