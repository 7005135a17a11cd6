"""Keep the index equal to the files, and save it for other processes.

`Catalogue.reconcile` is the one routine that decides what has changed. Notes are named here by their `file`, which is
their path as it is spelt on disk.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from okf import call
from okf.errors import printable
from okf.format.cues import Cues
from okf.format.note import revision_of
from okf.format.text import lazy_pattern
from okf.search.entries import ParsedNote, facet
from okf.search.index import Index
from okf.search.segments import Overlay, SegmentCache
from okf.search.sources import NoteSource, RawNote
from okf.store import files
from okf.store.files import Scan
from okf.store.keys import STRAY, is_memory, is_stray, non_memories
from okf.store.marker import Position
from okf.types import Changes, Progress

# Following the files

WHOLE_VAULT = ""  # the hint that asks for a full scan
COMMIT_AT = 32  # notes in the overlay
BATCH = 250  # notes that are analysed between two looks at whether the call was cancelled
_BULK_FROM = 1_500  # From this many new files on, the committer indexes them on several cores.
_MAX_HINTS = 2_000  # With more, a full scan is cheaper.
_SHOWN_PROBLEMS = 3
_MEMORY_OF_ATTACHMENT = lazy_pattern(r".*(?=\.files(/|$))")


@dataclass
class PendingFiles:
    """The queue of files on which the index still has work to do, grouped by the work that is left.

    The top of `engine.py` says how a file moves through it. A large note may be racy as well.
    """

    unread: set[str] = field(default_factory=set)  # So many came at once that they are left to the committer.
    large: dict[str, ParsedNote] = field(default_factory=dict)  # These were read, and the watcher will analyse them.
    # As in git's index, these were read so soon after a change that a further change may have left the same signature.
    racy: set[str] = field(default_factory=set)

    def is_deferred(self, file: str) -> bool:
        """Tell whether a file is missing from the index only because its turn has not come."""
        return file in self.unread or file in self.large

    def has_deferred(self) -> bool:
        """Tell whether any file is waiting for its turn to be indexed."""
        return bool(self.unread or self.large)

    def cancel(self, file: str) -> None:
        """Stop waiting to index a file, because it has changed or gone."""
        self.unread.discard(file)
        self.large.pop(file, None)

    def drop_indexed(self, index: Index) -> None:
        """Stop waiting for the files that an index already has."""
        self.unread = self.unread.difference(index.rows)
        self.large = {file: parsed for file, parsed in self.large.items() if file not in index.rows}


class Catalogue:
    """An index, and the signatures of the files that it was built from.

    Hold `lock` to use `index` or to call any method.
    """

    def __init__(self, source: NoteSource, progress: Progress | None) -> None:
        self.source = source
        self.cache = SegmentCache(source.cache)
        self._erasure = self.cache.last_erasure()
        self.lock = threading.RLock()
        self.index = Index.empty()
        self.progress = progress or (lambda stage, done, total: None)
        self.after_batch: Callable[[], None] = lambda: None  # The committer sets it, to keep the overlay small.
        self.signatures: dict[str, int] = {}
        self.skipped: dict[str, str] = {}
        self.pending = PendingFiles()
        self.cues: dict[tuple[str, int], Cues | None] = {}  # by file and signature, so that they outlast an index
        self.is_watched = False

    def reconcile(self, hints: Iterable[str] | None = None) -> Changes:
        """Bring the index up to date with the files and folders in `hints`, or with all files if that is None."""
        found, gone = self._scan(_places_to_scan(hints))
        self.pending.racy.difference_update(gone)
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
        to_index = list(filterfalse(self.index.rows.__contains__, changed))
        if len(to_index) >= _BULK_FROM:
            self.pending.unread.update(to_index)
            self.index_batch([file for file in to_index if "/system/" in file][:BATCH])  # A briefing opens with them.
        else:
            self._index_files(to_index)
        unreadable = {file for file in to_index if not self._is_indexed_or_deferred(file)}
        updates = len(updated - unreadable)
        return Changes(len(changed) - len(unreadable) - updates, updates, len(gone), self.faults())

    def writes_since(self, position: Position | None) -> tuple[list[str] | None, Position | None]:
        """Return the paths that okf wrote after a position in the vault's log of writes, and the new position.

        The paths are None if they are not known, as at the first call, whose `position` is None.
        """
        vault = self.source.vault
        if vault is None:
            return None, None
        if position is None:
            return None, vault.marker.position()
        return vault.marker.since(position)

    def drop_damaged(self) -> None:
        """Delete any open segment that something has written into, and then start the index again."""
        for segment in self.index.segments:
            if segment.is_damaged():
                self.cache.delete(segment.name)
                self.forget()

    def drop_erased(self) -> bool:
        """Start the index again if a purge has erased it, to close the old files. Tell whether that happened."""
        if self.cache.last_erasure() == self._erasure:
            return False
        self.forget()
        return True

    def differences(self, found: Scan) -> list[str]:
        """List the files on which a full scan disagrees with the index, and those that are worth another look."""
        known = self.signatures
        differing = [file for file, signature in found.files.items() if known.get(file) != signature]
        changed = [file for file in differing if is_memory(file) or is_stray(file)]
        gone = filterfalse(found.files.__contains__, known)
        return [*changed, *gone, *found.skipped, *self.skipped, *self.pending.racy]

    def reload(self) -> None:
        """Switch to the segments that are on disk now, and keep in the overlay the notes that they lack."""
        old = self.index
        loaded = self.cache.load(old.segments)
        if {segment.name for segment in loaded} == {segment.name for segment in old.segments}:
            return
        trusted = self.signatures.copy()
        for file in self.pending.racy:
            trusted.pop(file, None)
        index = Index(loaded, trusted)
        missing = [row for file, row in old.rows.items() if file not in index.rows]
        for first in range(0, len(missing), BATCH):
            self._add(index, [old.parsed(row) for row in missing[first : first + BATCH]])
        old.retire()
        self.index = index
        self.pending.drop_indexed(index)

    def forget(self) -> None:
        """Empty the index in memory. The next full `reconcile` reads the files again."""
        self._erasure = self.cache.last_erasure()
        self.index.retire()
        self.index = Index.empty()
        self.signatures = {}
        self.pending = PendingFiles()

    def warnings(self) -> list[str]:
        """Return all that a caller should know of what the index lacks."""
        incomplete = self.incomplete()
        return [incomplete, *self.faults()] if incomplete else self.faults()

    def faults(self) -> list[str]:
        """Return warnings about files that were skipped, have errors, or are large and not yet indexed."""
        found = [f"{printable(file) or '.memory'} was skipped: {why}" for file, why in sorted(self.skipped.items())]
        found += self.index.derived("problems", self._list_problems)
        more = len(found) - _SHOWN_PROBLEMS
        if more > 1:
            found = [*found[:_SHOWN_PROBLEMS], f"{more} more files have faults; `okf validate` lists them"]
        if self.pending.large:
            names = ", ".join(map(printable, sorted(self.pending.large)[:_SHOWN_PROBLEMS]))
            found.append(f"Large notes are still being indexed, and are left out for now: {names}")
        return found

    def incomplete(self) -> str | None:
        """Return a warning if a first indexing is under way, or else None."""
        if not self.pending.unread:
            return None
        remedy = "Ask again in a moment." if self.is_watched else "okf's server indexes them, as does `okf reindex`."
        share = f"{len(self.pending.unread):,} of {len(self.signatures):,}"
        return f"Still indexing: {share} memories are not indexed yet, and were left out. {remedy}"

    def _list_problems(self) -> list[str]:
        """List the first error of each indexed note, and the paths that exist in two Unicode forms."""
        index = self.index
        lines = [f"{path} exists in two Unicode forms; rename one" for path in index.ambiguous_paths()]
        lines += [index.stored(row).note.problems[0] for row in index.select(facet("@problems", True))]
        return sorted(lines)

    def _is_indexed_or_deferred(self, file: str) -> bool:
        return file in self.index.rows or self.pending.is_deferred(file)

    def _add(self, index: Index, batch: list[ParsedNote]) -> None:
        """Analyse notes and add them to an index. Under a watcher, large ones are queued for it instead."""
        if self.is_watched:
            self.pending.large |= {parsed.note.file: parsed for parsed in batch if parsed.is_large}
            batch = [parsed for parsed in batch if not parsed.is_large]
        index.add([parsed.analysed() for parsed in batch])

    def _remove(self, file: str) -> None:
        """Remove a file from the index and from the queue."""
        self.index.remove(file)
        self.pending.cancel(file)

    def _scan(self, places: set[str]) -> tuple[dict[str, int], list[str]]:
        """Scan files and folders. Return the signatures of the memories there, and the known files that are gone.

        It also updates `skipped`.
        """
        found = Scan()
        for place in places:
            part = self.source.scan(place)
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
        """List the racy files whose content has changed although their signature has not."""
        suspects = [file for file in self.pending.racy if file in found and found[file] == self.signatures.get(file)]
        changed = []
        for file in suspects:
            raw = self._read(file)
            if raw and revision_of(raw.data) != self._known_revision(file):
                changed.append(file)
        return changed

    def _known_revision(self, file: str) -> str | None:
        """Return the revision at which a file was last read, or None if it has not been."""
        if file in self.index.rows:
            return self.index.stored(self.index.rows[file]).note.revision
        if file in self.pending.large:
            return self.pending.large[file].note.revision
        return None

    def _index_files(self, to_index: list[str]) -> None:
        """Read and index files in batches, and report the progress."""
        if not to_index:
            return
        try:
            for first in range(0, len(to_index), BATCH):
                self.progress("Indexing", first, len(to_index))
                self.index_batch(to_index[first : first + BATCH])
        finally:  # After an interruption, what was not read must not count as known.
            for file in to_index:
                if not self._is_indexed_or_deferred(file):
                    self.signatures.pop(file, None)
        self.progress("Indexing", len(to_index), len(to_index))

    def index_batch(self, batch: list[str]) -> None:
        """Read and index these files now."""
        call.stop_if_cancelled()
        raw_notes = [self._read(file) for file in batch]
        read = [ParsedNote(raw.parse(), raw.signature, raw.modified) for raw in raw_notes if raw]
        self._add(self.index, read)
        self.pending.unread.difference_update(batch)
        for file in batch:
            self.signatures.pop(file, None)
        self.signatures |= {parsed.note.file: parsed.signature for parsed in read}
        self.after_batch()

    def _read(self, file: str) -> RawNote | None:
        """Read a file, and record whether it is racy. Return None if it is gone, or is unreadable and so `skipped`."""
        try:
            raw = self.source.read(file)
        except FileNotFoundError:
            return None
        except OSError as error:
            self.skipped[file] = files.cause(error)
            return None
        if raw.is_racy:
            self.pending.racy.add(file)
        else:
            self.pending.racy.discard(file)
        return raw


def _places_to_scan(hints: Iterable[str] | None) -> set[str]:
    """Return the files and folders to scan for some hints."""
    places = {WHOLE_VAULT} if hints is None else set(hints)
    if WHOLE_VAULT in places or len(places) > _MAX_HINTS:
        return {WHOLE_VAULT}
    # An attachment is indexed with its memory.
    owners = [_MEMORY_OF_ATTACHMENT.match(place) for place in places]
    return places | {owner[0] + ".md" for owner in owners if owner}


# Saving segments

COMMIT_AT_POSITIONS = 20_000
SEGMENT_NOTES = 5_000
_COPIED_NOTES = SEGMENT_NOTES // 10  # An overlay of so many is copied, to save analysing its notes again.
_LARGE_POSITIONS = 50_000  # for each note, on average; such a segment is too costly to merge into others
_MOST_SEGMENTS = 16  # With more, the smallest are merged.
_LOCK_WAIT_SECONDS = 20.0  # how long to wait for another process that holds the lock and saves nothing
_RETRY_SECONDS = 2.0  # after the cache could not be written


class _Progress:
    """Reports the progress of an indexing. The count never falls, and reaches the total only at the end."""

    def __init__(self, catalogue: Catalogue, total: int) -> None:
        self.total = total
        self._report = catalogue.progress
        self._done = 0

    def reach(self, done: int) -> None:
        """Report that `done` files are indexed."""
        self._done = max(self._done, min(done, self.total - 1))
        self._report("Indexing", self._done, self.total)

    def finish(self) -> None:
        self._report("Indexing", self.total, self.total)


class Committer:
    """Saves what a catalogue has indexed in memory as segments, which other processes share.

    It holds the catalogue's lock for one batch of notes at most. If the cache cannot be written, the notes stay in the
    overlay and `fault` says why.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self.fault: str | None = None
        self._catalogue = catalogue
        self._cache = catalogue.cache
        self._retry_at = 0.0
        catalogue.after_batch = self._commit_if_full

    def is_due(self) -> bool:
        """Tell whether the overlay should be saved now: it is large, or nothing has been saved yet."""
        index = self._catalogue.index
        overlay = index.overlay.table
        is_large = len(overlay) >= COMMIT_AT or overlay.positions >= COMMIT_AT_POSITIONS
        has_notes_to_save = len(overlay) > len(self._catalogue.pending.racy)
        return self._may_write() and has_notes_to_save and (is_large or not index.segments)

    def is_busy(self) -> bool:
        """Tell whether another process or thread holds the commit lock, as it does while it indexes many files."""
        with self._commit_lock(wait=0) as is_held:
            return not is_held and not self.fault

    def commit(self) -> None:
        """Save the overlay as a segment, merged with any segments that are smaller or mostly outdated."""
        catalogue = self._catalogue
        with self._commit_lock(wait=0) as is_held:
            if not is_held:
                return
            with catalogue.lock:
                catalogue.reload()
                index = catalogue.index
                rows, absorbed = self._plan_segment()
                is_whole_overlay = not absorbed and len(rows) == len(index.overlay.table)
                if is_whole_overlay and len(rows) >= _COPIED_NOTES:
                    draft = index.overlay.copy()
                    to_analyse = []
                else:
                    draft = Overlay()
                    to_analyse = [index.parsed(row) for row in rows]
            for first in range(0, len(to_analyse), BATCH):
                call.stop_if_cancelled()
                draft.add([parsed.analysed() for parsed in to_analyse[first : first + BATCH]])
            self._write(draft, absorbed=absorbed)

    def index_large_note(self) -> bool:
        """Index one of the large notes that wait, in a segment of its own. Return False if none waits."""
        catalogue = self._catalogue
        with catalogue.lock:
            if not catalogue.pending.large:
                return False
            catalogue.reload()  # Another process may have indexed it.
            parsed = next(iter(catalogue.pending.large.values()), None)
        if parsed is None:
            return False
        file = parsed.note.file
        entry = parsed.analysed()
        if self._may_write() and file not in catalogue.pending.racy:
            draft = Overlay()
            draft.add([entry])
            with self._commit_lock(wait=5) as is_held:
                if is_held and self._is_unchanged(parsed):
                    self._write(draft, absorbed=[])
        with catalogue.lock:
            if catalogue.pending.large.get(file) is parsed:  # The cache could not take it.
                del catalogue.pending.large[file]
                catalogue.index.add([entry])
        return True

    def index_unread(self) -> None:
        """Index the unread files: in worker processes as far as possible, and the rest in this one."""
        catalogue = self._catalogue
        with catalogue.lock:
            to_index = sorted(catalogue.pending.unread)  # So a document is parsed once for all its sections.
        if not to_index:
            return
        progress = _Progress(catalogue, len(to_index))
        vault = catalogue.source.vault
        if vault and self._may_write():
            self._index_in_workers(vault.project, progress)
        for first in range(0, len(to_index), BATCH):
            with catalogue.lock:
                batch = [file for file in to_index[first : first + BATCH] if file in catalogue.pending.unread]
                catalogue.index_batch(batch)
            if batch:
                progress.reach(len(to_index) - len(catalogue.pending.unread))
        progress.finish()
        if self._may_write():
            self.commit()  # This also merges the segments whose rows these files have mostly replaced.

    def _index_in_workers(self, project: Path, progress: _Progress) -> None:
        """Index the unread files in worker processes.

        Another process that holds the commit lock is probably indexing the same files, so its segments are loaded for
        as long as new ones appear.
        """
        from okf.search import bulk

        catalogue = self._catalogue
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while catalogue.pending.unread and self._may_write() and time.monotonic() < deadline:
            call.stop_if_cancelled()
            with self._commit_lock(wait=0.3) as is_held:
                with catalogue.lock:
                    before = len(catalogue.pending.unread)
                    catalogue.reload()
                    to_index = sorted(catalogue.pending.unread)
                done = progress.total - len(to_index)
                progress.reach(done)
                if len(to_index) < before:
                    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
                if not is_held:
                    continue
                for step in bulk.index(project, self._cache.folder, to_index) if len(to_index) > BATCH else ():
                    done += step.notes
                    progress.reach(done)
                    if step.has_saved and catalogue.is_watched:
                        with catalogue.lock:
                            catalogue.reload()
                with catalogue.lock:
                    catalogue.reload()
                return

    def index_deferred(self) -> None:
        """Index every deferred file."""
        self.index_unread()
        while self.index_large_note():
            pass

    def retry(self) -> None:
        """End the pause that follows a failed write to the cache."""
        self._retry_at = 0.0

    def _commit_if_full(self) -> None:
        """Save the overlay if it has as many notes as a segment takes."""
        if len(self._catalogue.index.overlay.table) >= SEGMENT_NOTES and self._may_write():
            self.commit()

    def _is_unchanged(self, parsed: ParsedNote) -> bool:
        """Tell whether a note's file still has the signature with which it was read."""
        file = parsed.note.file
        return self._catalogue.source.scan(file).files.get(file) == parsed.signature

    def _may_write(self) -> bool:
        """Tell whether the pause after the last failed write to the cache is over."""
        return time.monotonic() >= self._retry_at

    @contextmanager
    def _commit_lock(self, *, wait: float) -> Iterator[bool]:
        """Try to take the commit lock, and yield whether it is held. An OSError is recorded in `fault`, not raised."""
        started = time.monotonic()
        with ExitStack() as stack:
            try:
                is_held = stack.enter_context(self._cache.committing(wait))
            except OSError as error:
                self._record_fault(error, started)
                is_held = False
            try:
                yield is_held
            except OSError as error:
                self._record_fault(error, started)

    def _record_fault(self, error: OSError, started: float) -> None:
        """Record that the cache could not be written, and pause further attempts."""
        self.fault = f"cannot write in {self._cache.folder} ({files.cause(error)})"
        # A cache that stays unwritable must not take more than a small share of the time.
        wasted = time.monotonic() - started
        self._retry_at = time.monotonic() + max(_RETRY_SECONDS, 10 * wasted)

    def _write(self, draft: Overlay, *, absorbed: list[str]) -> None:
        """Save a new segment, delete the `absorbed` ones that it replaces, and reload the index."""
        draft.save(self._cache.folder)
        for name in absorbed:
            self._cache.delete(name)
        self.fault = None
        with self._catalogue.lock:
            self._catalogue.reload()

    def _plan_segment(self) -> tuple[list[int], list[str]]:
        """Return the rows of the next segment, and the names of the segments that it replaces."""
        index = self._catalogue.index
        racy = self._catalogue.pending.racy
        rows = [row for row in index.live_rows(index.overlay).tolist() if index.table.files[row] not in racy]
        absorbed: list[str] = []
        for segment in sorted(index.segments, key=lambda segment: len(index.live_rows(segment))):
            live = index.live_rows(segment).tolist()
            size = len(index.rows_of(segment))
            is_mostly_dead = len(live) * 2 <= size
            is_small = len(live) <= min(len(rows), SEGMENT_NOTES - len(rows))
            has_large_notes = index.positions_in(segment) >= _LARGE_POSITIONS * size
            is_crowded = len(index.segments) - len(absorbed) > _MOST_SEGMENTS and len(rows) + len(live) <= SEGMENT_NOTES
            if is_mostly_dead or ((is_small or is_crowded) and not has_large_notes):
                rows += live
                absorbed.append(segment.name)
        return rows, absorbed
