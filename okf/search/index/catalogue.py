"""Keeps the index equal to the files. `reconcile` is the one routine that decides what changed.

Everything here goes by a note's `file`, its spelling on disk.
"""

import threading
from collections.abc import Callable, Iterable
from itertools import filterfalse

from okf import call
from okf.errors import printable
from okf.format.note import revision_of
from okf.format.text import lazy_pattern
from okf.search.index import sources
from okf.search.index.cache import SegmentCache
from okf.search.index.entries import facet
from okf.search.index.index import Index
from okf.search.index.sources import RawFile, Source
from okf.store import files
from okf.store.files import Scan
from okf.store.keys import STRAY, is_memory, is_stray, non_memories
from okf.store.store import Store
from okf.types import Changes, Progress

WHOLE_VAULT = ""  # as a hint
COMMIT_AT = 32  # notes in the overlay
BATCH = 250  # notes that are analysed between two looks at whether the call was cancelled
_MANY = 1_500  # files; so many wait for the committer, which indexes them on several cores
_MAX_HINTS = 2_000  # past it, a full scan is cheaper
_SHOWN_PROBLEMS = 3
_ATTACHMENT_OWNER = lazy_pattern(r".*(?=\.files(/|$))")


class Catalogue:
    """Hold `lock` to use `index`, or to call anything."""

    def __init__(self, store: Store, progress: Progress | None) -> None:
        self.store = store
        self.cache = SegmentCache(store.cache)
        self._erasure = self.cache.last_erasure()
        self.lock = threading.RLock()
        self.index = Index.empty()
        self.progress = progress or (lambda stage, done, total: None)
        self.after_batch: Callable[[], None] = lambda: None  # The committer's chance to keep the overlay small.
        self.signatures: dict[str, int] = {}
        self.skipped: dict[str, str] = {}
        # Files read so soon after they changed that another change might have left the same signature.
        self.unsettled: set[str] = set()
        self.is_watched = False
        self.backlog: dict[str, Source] = {}  # large notes that wait for the watcher
        self.waiting: set[str] = set()  # files that are still unread, because many came at once

    def reconcile(self, hints: Iterable[str] | None = None) -> Changes:
        """Bring the index up to date with the files or folders named, or with everything."""
        found, gone = self._scan(_places_to_scan(hints))
        self.unsettled.difference_update(gone)
        for file in gone:
            del self.signatures[file]
            self._remove(file)

        known = self.signatures
        changed = {file: stamp for file, stamp in found.items() if known.get(file) != stamp} if known else found
        changed |= {file: found[file] for file in self._changed_with_same_signature(found)}
        updated = changed.keys() & known.keys()
        for file in updated:
            self._remove(file)
        known.update(changed)

        if len(changed) >= COMMIT_AT or (changed and not self.index.segments):
            self.reload()  # Another process may have indexed them.
        pending = list(filterfalse(self.index.rows.__contains__, changed))
        if len(pending) >= _MANY:
            self.waiting.update(pending)
            self.index_batch([file for file in pending if "/system/" in file][:BATCH])  # A briefing opens with them.
        else:
            self._index_files(pending)
        unread = {file for file in pending if not self._has(file)}
        updates = len(updated - unread)
        return Changes(len(changed) - len(unread) - updates, updates, len(gone), self.faults())

    def drop_damaged(self) -> None:
        """If something has written into a segment that is in use, begin again without it."""
        for segment in self.index.segments:
            if segment.is_damaged():
                self.cache.delete(segment.name)
                self.forget()

    def drop_erased(self) -> bool:
        """Begin again if a purge has erased the index, whose files this process may hold open. True if it has."""
        if self.cache.last_erasure() == self._erasure:
            return False
        self.forget()
        return True

    def differences(self, found: Scan) -> list[str]:
        """Hints for every file at which a full scan disagrees with the index."""
        known = self.signatures
        differing = [file for file, signature in found.files.items() if known.get(file) != signature]
        changed = [file for file in differing if is_memory(file) or is_stray(file)]
        gone = filterfalse(found.files.__contains__, known)
        return [*changed, *gone, *found.skipped, *self.skipped, *self.unsettled]

    def reload(self) -> None:
        """Take the segments that are on disk now, and keep in the overlay whatever they lack."""
        old = self.index
        loaded = self.cache.load(old.segments)
        if {segment.name for segment in loaded} == {segment.name for segment in old.segments}:
            return
        settled = self.signatures.copy()
        for file in self.unsettled:
            settled.pop(file, None)
        index = Index(loaded, settled)
        missing = [row for file, row in old.rows.items() if file not in index.rows]
        for first in range(0, len(missing), BATCH):
            self._add(index, [sources.of_row(old, row) for row in missing[first : first + BATCH]])
        old.retire()
        self.index = index
        self.backlog = {file: source for file, source in self.backlog.items() if file not in index.rows}
        self.waiting = self.waiting.difference(index.rows)

    def forget(self) -> None:
        """Empty the memory. The next full reconcile reads the files again."""
        self._erasure = self.cache.last_erasure()
        self.index.retire()
        self.index = Index.empty()
        self.signatures = {}
        self.unsettled = set()
        self.backlog = {}
        self.waiting = set()

    def warnings(self) -> list[str]:
        incomplete = self.incomplete()
        return [incomplete, *self.faults()] if incomplete else self.faults()

    def faults(self) -> list[str]:
        found = [f"{printable(file) or '.memory'} was skipped: {why}" for file, why in sorted(self.skipped.items())]
        found += self.index.derived("problems", self._problems)
        more = len(found) - _SHOWN_PROBLEMS
        if more > 1:
            found = [*found[:_SHOWN_PROBLEMS], f"{more} more files have faults; `okf validate` lists them"]
        if self.backlog:
            names = ", ".join(map(printable, sorted(self.backlog)[:_SHOWN_PROBLEMS]))
            found.append(f"Large notes are still being indexed, and are left out for now: {names}")
        return found

    def is_partial(self) -> bool:
        """Whether any memory has yet to be indexed."""
        return bool(self.waiting or self.backlog)

    def incomplete(self) -> str | None:
        if not self.waiting:
            return None
        remedy = "Ask again in a moment." if self.is_watched else "okf's server indexes them, as does `okf reindex`."
        share = f"{len(self.waiting):,} of {len(self.signatures):,}"
        return f"Still indexing: {share} memories are not indexed yet, and were left out. {remedy}"

    def _problems(self) -> list[str]:
        index = self.index
        lines = [f"{path} exists in two Unicode forms; rename one" for path in index.ambiguous_paths()]
        lines += [index.stored(row).note.problems[0] for row in index.select(facet("@problems", True))]
        return sorted(lines)

    def _has(self, file: str) -> bool:
        return file in self.index.rows or file in self.backlog or file in self.waiting

    def _add(self, index: Index, batch: list[Source]) -> None:
        if self.is_watched:
            self.backlog |= {source.note.file: source for source in batch if source.is_large}
            batch = [source for source in batch if not source.is_large]
        index.add([source.analysed() for source in batch])

    def _remove(self, file: str) -> None:
        self.index.remove(file)
        self.backlog.pop(file, None)
        self.waiting.discard(file)

    def _scan(self, places: set[str]) -> tuple[dict[str, int], list[str]]:
        """The signatures of the memories in these places, and the known ones that are gone. Updates `skipped`."""
        found = Scan()
        for place in places:
            part = self.store.scan(place)
            found.files |= part.files
            found.skipped |= part.skipped
        # A place that is no file, and was none, may be a folder or may have been one.
        folders = (place for place in places if place not in found.files and place not in self.signatures)
        prefixes = tuple("" if folder == WHOLE_VAULT else folder + "/" for folder in folders)

        skipped_elsewhere = {
            file: why for file, why in self.skipped.items() if file not in places and not file.startswith(prefixes)
        }
        others = non_memories(found.files)
        self.skipped = skipped_elsewhere | found.skipped | {file: STRAY for file in others if is_stray(file)}

        memories = found.files
        for file in others:
            del memories[file]
        expected = [place for place in places if place in self.signatures]
        if prefixes:
            expected += [file for file in self.signatures if file.startswith(prefixes)]
        gone = [file for file in dict.fromkeys(expected) if file not in memories]
        return memories, gone

    def _changed_with_same_signature(self, found: dict[str, int]) -> list[str]:
        """Of the unsettled files, those whose content differs although their signature does not."""
        suspects = [file for file in self.unsettled if file in found and found[file] == self.signatures.get(file)]
        changed = []
        for file in suspects:
            raw = self._read(file)
            if raw and revision_of(raw.data) != self._known_revision(file):
                changed.append(file)
        return changed

    def _known_revision(self, file: str) -> str | None:
        if file in self.index.rows:
            return self.index.stored(self.index.rows[file]).note.revision
        if file in self.backlog:
            return self.backlog[file].note.revision
        return None

    def _index_files(self, pending: list[str]) -> None:
        if not pending:
            return
        try:
            for first in range(0, len(pending), BATCH):
                self.progress("Indexing", first, len(pending))
                self.index_batch(pending[first : first + BATCH])
        finally:  # After an interruption, what was not read must not count as known.
            for file in pending:
                if not self._has(file):
                    self.signatures.pop(file, None)
        self.progress("Indexing", len(pending), len(pending))

    def index_batch(self, batch: list[str]) -> None:
        """Read and index these files now."""
        call.stop_if_cancelled()
        raw_files = {file: self._read(file) for file in batch}
        read = [sources.parse(self.store, file, raw) for file, raw in raw_files.items() if raw]
        self._add(self.index, read)
        self.waiting.difference_update(batch)
        for file in batch:
            self.signatures.pop(file, None)
        self.signatures |= {source.note.file: source.signature for source in read}
        self.after_batch()

    def _read(self, file: str) -> RawFile | None:
        """None if it cannot be read. Updates `skipped` and `unsettled`."""
        try:
            raw = sources.read(self.store, file)
        except FileNotFoundError:
            return None
        except OSError as error:
            self.skipped[file] = files.cause(error)
            return None
        if raw.is_settled:
            self.unsettled.discard(file)
        else:
            self.unsettled.add(file)
        return raw


def _places_to_scan(hints: Iterable[str] | None) -> set[str]:
    places = {WHOLE_VAULT} if hints is None else set(hints)
    if WHOLE_VAULT in places or len(places) > _MAX_HINTS:
        return {WHOLE_VAULT}
    # An attachment is indexed with its memory.
    owners = [_ATTACHMENT_OWNER.match(place) for place in places]
    return places | {owner[0] + ".md" for owner in owners if owner}
