"""Keeps the index equal to the files. `reconcile` is the one routine that decides what changed."""

import re
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from okf import places
from okf.errors import StorageError, printable
from okf.format import media
from okf.memory import Note
from okf.search import segments
from okf.search.cache import SegmentCache
from okf.search.entries import Entry, facet
from okf.search.index import Index
from okf.search.overlay import Overlay
from okf.store import files
from okf.store.keys import STRAY, is_memory, is_stray
from okf.store.scan import Scan, attachments_signature, signature
from okf.store.store import Store

Progress = Callable[[str, int, int], None]

COMMIT_AT = 32  # notes in the overlay
COMMIT_AT_POSITIONS = 20_000
SEGMENT_NOTES = 5_000
_STEP = 250
_SHOWN_PROBLEMS = 3


@dataclass(frozen=True)
class Changes:
    """What one reconcile found."""

    added: int
    changed: int
    removed: int
    warnings: list[str]

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


class Catalogue:
    """Hold `lock` to use `index`, or to call anything but `commit`."""

    def __init__(self, store: Store, progress: Progress | None) -> None:
        self.store = store
        self.lock = threading.RLock()
        self.index = Index([], {})
        self.progress = progress or (lambda stage, done, total: None)
        self.signatures: dict[str, int] = {}
        self.skipped: dict[str, str] = {}
        # Files read so soon after they changed that another change might have left the same signature.
        self.unsettled: set[str] = set()
        self._cache = SegmentCache(places.cache_folder(store.project))
        self._writable = True

    def reconcile(self, hints: Iterable[str] | None = None) -> Changes:
        """Bring the index up to date with the files or folders named, or with everything."""
        found, gone = self._look(hints)
        for path in gone:
            del self.signatures[path]
            self.index.remove(path)
        known = self.signatures
        fresh = {path: value for path, value in found.files.items() if known.get(path) != value}
        fresh |= {path: found.files[path] for path in self._changed_unseen(found)}
        new = {path for path in fresh if path not in known}
        for path in fresh:
            self.index.remove(path)
        known |= fresh
        if len(fresh) >= COMMIT_AT or (fresh and not self.index.segments):
            self._reload()  # Another process may have indexed them.
        self._read([path for path in fresh if path not in self.index.rows])
        read = {path for path in fresh if path in self.index.rows}
        return Changes(len(read & new), len(read - new), len(gone), self.warnings())

    def differences(self, found: Scan) -> list[str]:
        """Hints for every path at which a full scan disagrees with the index."""
        changed = [path for path, _ in found.files.items() ^ self.signatures.items() if is_memory(path)]
        return [*changed, *filter(is_stray, found.files), *found.skipped, *self.skipped, *self.unsettled]

    def rebuild(self) -> None:
        for name in self._cache.names():
            self._cache.delete(name)
        self.index, self.signatures, self.unsettled, self._writable = Index([], {}), {}, set(), True
        self.reconcile()

    def warnings(self) -> list[str]:
        def problems() -> list[str]:
            rows = self.index.select(facet("@problems", True))
            twins = [name for name, path in self.index.on_disk.items() if {name, path} <= self.index.rows.keys()]
            lines = [f"{path} exists in two Unicode forms; rename one" for path in twins]
            return sorted(lines + [self.index.card(row).note.problems[0] for row in rows])

        found = [f"{printable(path) or '.memory'} was skipped: {why}" for path, why in sorted(self.skipped.items())]
        found += self.index.derived("problems", problems)
        if (more := len(found) - _SHOWN_PROBLEMS) > 1:
            return [*found[:_SHOWN_PROBLEMS], f"{more} more files have faults; `okf validate` lists them"]
        return found

    def commit_due(self) -> bool:
        table = self.index.overlay.table
        large = len(table) >= COMMIT_AT or table.positions >= COMMIT_AT_POSITIONS or not self.index.segments
        return self._writable and large and len(table) > len(self.unsettled)

    def commit(self, wait: float = 0) -> None:
        """Move the overlay into a segment, with any segments that are no larger or mostly dead.

        Searches go on meanwhile. Where the cache is not writable, the overlay simply stays.
        """
        try:
            with self._cache.committing(wait) as ours:
                if not ours:
                    return
                with self.lock:
                    self._reload()
                    batch, absorbed = self._next_segment()
                if batch.cards:
                    segments.write(self._cache.folder, batch.table, batch.cards, batch.postings, batch.vocabulary)
                for name in absorbed:
                    self._cache.delete(name)
                with self.lock:
                    self._reload()
        except OSError:
            self._writable = False

    def _next_segment(self) -> tuple[Overlay, list[str]]:
        index = self.index
        rows = [row for row in index.live_rows(index.overlay).tolist() if self._is_settled(row)]
        absorbed = []
        for segment in sorted(index.segments, key=lambda segment: len(index.live_rows(segment))):
            live = index.live_rows(segment).tolist()
            if len(live) * 2 <= len(segment.table) or len(live) <= min(len(rows), SEGMENT_NOTES - len(rows)):
                rows += live
                absorbed.append(segment.name)
        if len(rows) == len(index.overlay.table) >= SEGMENT_NOTES // 10 and not absorbed:
            return index.overlay.copy(), absorbed
        batch = Overlay()
        for first in range(0, len(rows), _STEP):
            batch.add([self._entry(index, row) for row in rows[first : first + _STEP]])
        return batch, absorbed

    def _is_settled(self, row: int) -> bool:
        return self.index.table.paths[row] not in self.unsettled

    @staticmethod
    def _entry(index: Index, row: int) -> Entry:
        return Entry(index.card(row).note, int(index.table["signature"][row]), float(index.table["modified"][row]))

    def _reload(self) -> None:
        """Take the segments that are on disk now, and keep in the overlay whatever they lack."""
        old = self.index
        loaded = self._cache.load(old.segments)
        if {segment.name for segment in loaded} == {segment.name for segment in old.segments}:
            return
        settled = {path: value for path, value in self.signatures.items() if path not in self.unsettled}
        index = Index(loaded, settled)
        missing = [row for path, row in old.rows.items() if path not in index.rows]
        for first in range(0, len(missing), _STEP):
            index.add([self._entry(old, row) for row in missing[first : first + _STEP]])
        self.index = index

    def _look(self, hints: Iterable[str] | None) -> tuple[Scan, list[str]]:
        """Scan, note what was skipped, and return the memories found and the known ones that are gone."""
        names = {""} if hints is None else set(hints)
        names = {""} if "" in names or len(names) > 2_000 else names
        names |= {owner[0] + ".md" for name in names if (owner := re.match(r".*(?=\.files(/|$))", name))}
        found = Scan()
        for name in names:
            part = self.store.scan(name)
            found.files |= part.files
            found.skipped |= part.skipped
        others = (name for name in names if name not in found.files and name not in self.signatures)
        folders = tuple(name and name + "/" for name in others)
        covered = [name for name in names if name in self.signatures]
        if folders:
            covered += [path for path in self.signatures if path.startswith(folders)]
        kept = {path: why for path, why in self.skipped.items() if path not in names and not path.startswith(folders)}
        self.skipped = kept | found.skipped | {path: STRAY for path in found.files if is_stray(path)}
        found.files = {path: value for path, value in found.files.items() if is_memory(path)}
        gone = [path for path in dict.fromkeys(covered) if path not in found.files]
        self.unsettled.difference_update(gone)
        return found, gone

    def _changed_unseen(self, found: Scan) -> list[str]:
        """Of the unsettled files, those whose content differs although their signature does not."""
        changed = []
        for path in [path for path in self.unsettled if found.files.get(path) == self.signatures.get(path)]:
            if path in found.files and (read := self._read_file(path)):
                row = self.index.rows.get(path)
                if row is None or files.revision(read[0]) != self.index.card(row).note.revision:
                    changed.append(path)
        return changed

    def _read(self, paths: list[str]) -> None:
        try:
            for first in range(0, len(paths), _STEP):
                self.progress("Indexing", first, len(paths))
                loaded = [(path, self._read_file(path)) for path in paths[first : first + _STEP]]
                entries = [Entry(self._note(path, read[0]), *read[1:]) for path, read in loaded if read]
                self.signatures |= {entry.note.path: entry.signature for entry in entries}
                self.index.add(entries)
                if len(self.index.overlay.table) >= SEGMENT_NOTES and self._writable:
                    self.commit()
        finally:  # After an interruption, what was not read must not count as known.
            for path in paths:
                if path not in self.index.rows:
                    self.signatures.pop(path, None)
        if paths:
            self.progress("Indexing", len(paths), len(paths))

    def _note(self, path: str, data: bytes) -> Note:
        note, texts = Note.parse(path, data), []
        for name in media.entries(note.fields):
            with suppress(StorageError):
                attached = self.store.read_exact(f"{media.folder(path)}/{name}")
                if attached and (text := media.extract(attached)):
                    texts.append(f"\n\n# {name}\n\n{text[: media.MAX_TEXT]}")
        return note._replace(attached="".join(texts))

    def _read_file(self, path: str) -> tuple[bytes, int, float] | None:
        """A file's bytes, signature and time; None if it cannot be read."""
        now = time.time()
        try:
            data, info = files.read(f"{self.store.folder}/{path}")
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                self.skipped[path] = files.cause(error)
            return None
        tick = 0.02 if info.st_ctime_ns % 10**9 else 2.0
        if any(abs(now - changed) < tick for changed in (info.st_ctime, info.st_mtime)):
            self.unsettled.add(path)
        else:
            self.unsettled.discard(path)
        return data, signature(info) ^ attachments_signature(self.store.folder, path), info.st_mtime
