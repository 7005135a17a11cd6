"""Saves what a catalogue has indexed in memory as segments, which other processes share."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from okf import call
from okf.search.index import sources
from okf.search.index.catalogue import BATCH, COMMIT_AT, Catalogue
from okf.search.index.overlay import Overlay
from okf.search.index.sources import Source
from okf.store import files

COMMIT_AT_POSITIONS = 20_000
SEGMENT_NOTES = 5_000
_COPIED_NOTES = SEGMENT_NOTES // 10  # An overlay of so many is copied, to save analysing its notes again.
_LARGE_POSITIONS = 50_000  # a note; a segment of such notes is too costly to merge into others
_MOST_SEGMENTS = 16  # Past it, the smallest are merged.
_PATIENCE = 20.0  # seconds for which another process may hold the lock and save nothing
_RETRY_SECONDS = 2.0  # after the cache could not be written


class _Progress:
    """It never goes back, and reaches the total only at the end."""

    def __init__(self, catalogue: Catalogue, total: int) -> None:
        self.total = total
        self._report = catalogue.progress
        self._done = 0

    def reach(self, done: int) -> None:
        self._done = max(self._done, min(done, self.total - 1))
        self._report("Indexing", self._done, self.total)

    def finish(self) -> None:
        self._report("Indexing", self.total, self.total)


class Committer:
    """It holds the catalogue's lock for one batch of notes at most. If the cache is unwritable, the overlay stays."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.fault: str | None = None
        self._catalogue = catalogue
        self._cache = catalogue.cache
        self._retry_at = 0.0
        catalogue.after_batch = self._commit_if_full

    def is_due(self) -> bool:
        index = self._catalogue.index
        overlay = index.overlay.table
        is_large = len(overlay) >= COMMIT_AT or overlay.positions >= COMMIT_AT_POSITIONS
        has_settled_notes = len(overlay) > len(self._catalogue.unsettled)
        return self._may_write() and has_settled_notes and (is_large or not index.segments)

    def commit(self) -> None:
        """Move the overlay into a segment, with any segments that are no larger or mostly dead."""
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
                    to_analyse = [sources.of_row(index, row) for row in rows]
            for first in range(0, len(to_analyse), BATCH):
                call.stop_if_cancelled()
                draft.add([source.analysed() for source in to_analyse[first : first + BATCH]])
            self._write(draft, absorbed=absorbed)

    def index_large_note(self) -> bool:
        """Give one note of the backlog a segment of its own. False if there was none to take."""
        catalogue = self._catalogue
        with catalogue.lock:
            if not catalogue.backlog:
                return False
            catalogue.reload()  # Another process may have indexed it.
            source = next(iter(catalogue.backlog.values()), None)
        if source is None:
            return False
        file = source.note.file
        entry = source.analysed()
        if self._may_write() and file not in catalogue.unsettled:
            draft = Overlay()
            draft.add([entry])
            with self._commit_lock(wait=5) as is_held:
                if is_held and self._is_unchanged(source):
                    self._write(draft, absorbed=[])
        with catalogue.lock:
            if catalogue.backlog.get(file) is source:  # The cache could not take it.
                del catalogue.backlog[file]
                catalogue.index.add([entry])
        return True

    def index_waiting(self) -> None:
        """Index the many files that wait: in other processes as far as they can, and then here."""
        catalogue = self._catalogue
        with catalogue.lock:
            pending = list(catalogue.waiting)
        if not pending:
            return
        progress = _Progress(catalogue, len(pending))
        if catalogue.store.holds_plain_files and self._may_write():
            self._index_in_workers(progress)
        for first in range(0, len(pending), BATCH):
            with catalogue.lock:
                batch = [file for file in pending[first : first + BATCH] if file in catalogue.waiting]
                catalogue.index_batch(batch)
            if batch:
                progress.reach(len(pending) - len(catalogue.waiting))
        progress.finish()
        if self._may_write():
            self.commit()  # It takes in the segments that these files have left mostly dead.

    def _index_in_workers(self, progress: "_Progress") -> None:
        """While another process has the lock, it is probably at the same work, so its segments are waited for."""
        from okf.search.index import bulk

        catalogue = self._catalogue
        deadline = time.monotonic() + _PATIENCE
        while catalogue.waiting and self._may_write() and time.monotonic() < deadline:
            call.stop_if_cancelled()
            with self._commit_lock(wait=0.3) as is_held:
                with catalogue.lock:
                    before = len(catalogue.waiting)
                    catalogue.reload()
                    pending = sorted(catalogue.waiting)
                done = progress.total - len(pending)
                progress.reach(done)
                if len(pending) < before:
                    deadline = time.monotonic() + _PATIENCE
                if not is_held:
                    continue
                for step in bulk.index(catalogue.store, self._cache.folder, pending) if len(pending) > BATCH else ():
                    done += step.notes
                    progress.reach(done)
                    if step.has_saved and catalogue.is_watched:
                        with catalogue.lock:
                            catalogue.reload()
                with catalogue.lock:
                    catalogue.reload()
                return

    def index_backlog(self) -> None:
        """All that was put off."""
        self.index_waiting()
        while self.index_large_note():
            pass

    def retry(self) -> None:
        """End the pause after a fault."""
        self._retry_at = 0.0

    def _commit_if_full(self) -> None:
        if len(self._catalogue.index.overlay.table) >= SEGMENT_NOTES and self._may_write():
            self.commit()

    def _is_unchanged(self, source: Source) -> bool:
        file = source.note.file
        return self._catalogue.store.scan(file).files.get(file) == source.signature

    def _may_write(self) -> bool:
        return time.monotonic() >= self._retry_at

    @contextmanager
    def _commit_lock(self, *, wait: float) -> Iterator[bool]:
        """True if this process may write now. A fault of the disk is noted, and not raised."""
        started = time.monotonic()
        with ExitStack() as stack:
            try:
                is_held = stack.enter_context(self._cache.committing(wait))
            except OSError as error:
                self._note_fault(error, started)
                is_held = False
            try:
                yield is_held
            except OSError as error:
                self._note_fault(error, started)

    def _note_fault(self, error: OSError, started: float) -> None:
        self.fault = f"cannot write in {self._cache.folder} ({files.cause(error)})"
        # A cache that stays unwritable must not take more than a small share of the time.
        wasted = time.monotonic() - started
        self._retry_at = time.monotonic() + max(_RETRY_SECONDS, 10 * wasted)

    def _write(self, draft: Overlay, *, absorbed: list[str]) -> None:
        draft.save(self._cache.folder)
        for name in absorbed:
            self._cache.delete(name)
        self.fault = None
        with self._catalogue.lock:
            self._catalogue.reload()

    def _plan_segment(self) -> tuple[list[int], list[str]]:
        """The next segment's rows, and the names of the segments that it replaces."""
        index = self._catalogue.index
        unsettled = self._catalogue.unsettled
        rows = [row for row in index.live_rows(index.overlay).tolist() if index.table.files[row] not in unsettled]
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
