"""Keep a catalogue current in the background. File system events are only hints of where to reconcile."""

import logging
import os
import threading
import time
from collections.abc import Callable

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from okf import call
from okf.debug import suppress
from okf.errors import OkfError
from okf.search.sync import WHOLE_VAULT, Catalogue, Committer
from okf.store import files
from okf.store.keys import is_inside
from okf.store.marker import Position
from okf.types import Changes

_log = logging.getLogger("okf")

_STEP_SECONDS = 0.1
_IDLE_BEFORE_COMMIT = 1.0
_OVERLAY_LIMIT = 2_000  # With more notes, even a busy process commits.
_MIN_SWEEP_PAUSE = 0.5
_SWEEP_SHARE = 0.02  # the share of the time that full scans may take
_EVENT_TYPES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.FileAttribEvent,
    events.DirAttribEvent,
    events.EventsLostEvent,
]


class _WatchFailures(logging.Handler):
    """Catches the warning that watchdog logs, in place of an error, when a system limit keeps it from a new folder."""

    def __init__(self, on_failure: Callable[[], None]) -> None:
        super().__init__(logging.WARNING)
        self._on_failure = on_failure

    def emit(self, record: logging.LogRecord) -> None:
        self._on_failure()


class Watcher(events.FileSystemEventHandler):
    """A thread that reconciles, indexes and commits as the files change. It starts when it is made.

    A source that is no vault has no folder to watch, so it is scanned in full at each use.
    """

    def __init__(self, catalogue: Catalogue, committer: Committer, on_change: Callable[[Changes], None]) -> None:
        self.problem: str | None = None
        self.failure: Exception | None = None  # of its last step
        self.last_used = 0.0
        self.ready = threading.Event()  # set once every file has been looked at
        self._catalogue = catalogue
        self._committer = committer
        self._on_change = on_change
        self._vault = catalogue.source.vault
        self._folder = str(self._vault.folder) if self._vault else ""
        self._hints = {WHOLE_VAULT}
        self._hints_lock = threading.Lock()
        self._position: Position | None = None  # in the vault's log of writes
        self._observer: BaseObserver | None = None
        self._watched: int | None = None  # the inode of the folder that the observer has
        self._retry_at = 0.0
        self._sweep_at = 0.0
        self.stopping = threading.Event()
        self._failures = _WatchFailures(self._fall_back_to_scans)
        catalogue.is_watched = True
        self._thread = threading.Thread(target=self._run, name="okf-watcher", daemon=True)
        self._thread.start()

    def stop(self, wait: float) -> None:
        """Tell the thread to end, and wait at most `wait` seconds for it."""
        self._catalogue.is_watched = False
        self.stopping.set()
        self._thread.join(wait)

    def is_this_thread(self) -> bool:
        """Tell whether the caller runs in the watcher's own thread."""
        return threading.current_thread() is self._thread

    def dispatch(self, event: events.FileSystemEvent) -> None:
        """Turn an event of watchdog's into hints."""
        hints = set()
        for path in filter(None, (os.fsdecode(event.src_path), os.fsdecode(event.dest_path))):
            name = path[len(self._folder) + 1 :].replace(os.sep, "/")
            if not name or isinstance(event, events.EventsLostEvent):
                self._fall_back_to_scans()  # The folder itself went, or new ones may have no watch.
            elif is_inside(name):
                hints.add(name)
        self._add_hints(hints)

    def catch_up(self) -> None:
        """Reconcile the files that were hinted at or that okf wrote. If events may have been missed, reconcile all."""
        with self._catalogue.lock:
            if self._vault:
                self._vault.settle()
            self._catalogue.drop_damaged()
            written, self._position = self._catalogue.writes_since(self._position)
            with self._hints_lock:
                hints = self._hints
                self._hints = set()
            hints.update([WHOLE_VAULT] if written is None else written)
            if not self._is_watching(self._inode()) or not self._catalogue.signatures:
                hints.add(WHOLE_VAULT)
            try:
                changes = self._catalogue.reconcile(hints) if hints else None
            except BaseException:
                self._add_hints(hints)
                raise
        self.ready.set()
        if changes:
            self._on_change(changes)

    def _fall_back_to_scans(self) -> None:
        """Check every file until the observer has been restarted. A restart reports any system limit that it meets."""
        self._watched = None
        self._add_hints({WHOLE_VAULT})

    def _add_hints(self, hints: set[str]) -> None:
        with self._hints_lock:
            self._hints |= hints

    def _is_watching(self, inode: int | None) -> bool:
        """Tell whether the observer is watching the folder that has this inode."""
        return inode is not None and inode == self._watched

    def _inode(self) -> int | None:
        """Return the inode of the vault's folder, or None if there is no folder."""
        if not self._vault:
            return None
        try:
            return os.stat(self._folder).st_ino
        except OSError:
            return None

    def _run(self) -> None:
        """Run the thread's loop, and stop the observer when it ends."""
        log = logging.getLogger("watchdog.observers.inotify")
        log.setLevel(min(log.getEffectiveLevel(), logging.WARNING))
        log.addHandler(self._failures)
        try:
            with suppress(call.Cancelled), call.cancelled_by(self.stopping):
                self._loop()
        finally:
            log.removeHandler(self._failures)
            self._stop_observer()

    def _loop(self) -> None:
        """Take steps until the watcher is stopped. An error is kept in `failure`, and logged once."""
        while not self.stopping.is_set():
            has_failed = self.failure is not None
            self.failure = None
            try:
                self._step()
            except Exception as error:  # The next search meets the same fault, and reports it.
                if not has_failed:
                    _log.warning("Indexing failed: %s", error, exc_info=not isinstance(error, OkfError))
                self.failure = error
            self.stopping.wait(1 if self.failure else _STEP_SECONDS)

    def _step(self) -> None:
        """Do one round of work: reconcile the hints, index the files that wait, and commit if that is due."""
        catalogue = self._catalogue
        self._ensure_observer()
        with catalogue.lock:
            if catalogue.drop_erased():
                self._add_hints({WHOLE_VAULT})
        if WHOLE_VAULT in self._hints:  # A full scan is coming anyway.
            self._sweep_at = time.monotonic() + _MIN_SWEEP_PAUSE
        elif time.monotonic() >= self._sweep_at:
            self._sweep()
        if self._hints or catalogue.pending.racy:
            with catalogue.lock:
                self._add_hints(catalogue.pending.racy)
                self.catch_up()
        self._committer.index_unread()
        self._committer.index_large_note()
        is_idle = time.monotonic() - self.last_used > _IDLE_BEFORE_COMMIT
        is_overfull = len(catalogue.index.overlay.table) > _OVERLAY_LIMIT
        if (is_idle or is_overfull) and self._committer.is_due():
            self.catch_up()  # So that a memory which was purged a moment ago is not written again.
            self._committer.commit()

    def _sweep(self) -> None:
        """Scan all files and add hints for the changes, since some mounts raise no events.

        Searches do not wait for it.
        """
        started = time.thread_time()
        found = self._catalogue.source.scan()
        with self._catalogue.lock:
            self._add_hints(set(self._catalogue.differences(found)))
        cost = time.thread_time() - started
        self._sweep_at = time.monotonic() + max(_MIN_SWEEP_PAUSE, cost / _SWEEP_SHARE)

    def _ensure_observer(self) -> None:
        """Start watchdog's observer. Restart it if its folder was replaced or one of its threads has died."""
        inode = self._inode()
        observer = self._observer
        alive = observer and observer.is_alive() and all(emitter.is_alive() for emitter in observer.emitters)
        if alive and self._is_watching(inode):
            return
        self._watched = None
        self._stop_observer()
        if inode is None or time.monotonic() < self._retry_at:
            return
        try:
            self._observer = Observer()
            self._observer.schedule(self, self._folder, recursive=True, event_filter=_EVENT_TYPES)
            self._observer.start()
        except OSError as error:
            self.problem = f"Cannot watch the vault ({files.cause(error)}), so each search checks every file."
            self._retry_at = time.monotonic() + 5
        else:
            self._add_hints({WHOLE_VAULT})
            self.problem = None
            self._watched = inode

    def _stop_observer(self) -> None:
        observer = self._observer
        self._observer = None
        if observer:
            with suppress(OSError, RuntimeError):
                observer.stop()
                observer.join(2)
