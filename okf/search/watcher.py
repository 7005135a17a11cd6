"""Keeps a catalogue current in the background. Events are only hints of where to reconcile."""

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

_TICK = 0.1
_IDLE_BEFORE_COMMIT = 1.0
_OVERLAY_LIMIT = 2_000  # notes; past it, a busy process commits anyway
_MIN_SWEEP_PAUSE = 0.5
_SWEEP_SHARE = 0.02  # of the time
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
    """When the system's limit keeps watchdog from watching a new folder, it only logs a warning."""

    def __init__(self, on_failure: Callable[[], None]) -> None:
        super().__init__(logging.WARNING)
        self._on_failure = on_failure

    def emit(self, record: logging.LogRecord) -> None:
        self._on_failure()


class Watcher(events.FileSystemEventHandler):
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
        self._failures = _WatchFailures(self._distrust_events)
        catalogue.is_watched = True
        self._thread = threading.Thread(target=self._run, name="okf-watcher", daemon=True)
        self._thread.start()

    def stop(self, wait: float) -> None:
        self._catalogue.is_watched = False
        self.stopping.set()
        self._thread.join(wait)

    def is_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def dispatch(self, event: events.FileSystemEvent) -> None:
        hints = set()
        for path in filter(None, (os.fsdecode(event.src_path), os.fsdecode(event.dest_path))):
            name = path[len(self._folder) + 1 :].replace(os.sep, "/")
            if not name or isinstance(event, events.EventsLostEvent):
                self._distrust_events()  # The folder itself went, or new ones may have no watch.
            elif is_inside(name):
                hints.add(name)
        self._hint(hints)

    def catch_up(self) -> None:
        """Reconcile what was hinted at or written by okf; everything, if events cannot be trusted."""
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
                self._hint(hints)
                raise
        self.ready.set()
        if changes:
            self._on_change(changes)

    def _distrust_events(self) -> None:
        """Check every file until the observer has been started again, which fails aloud if a limit is reached."""
        self._watched = None
        self._hint({WHOLE_VAULT})

    def _hint(self, hints: set[str]) -> None:
        with self._hints_lock:
            self._hints |= hints

    def _is_watching(self, inode: int | None) -> bool:
        return inode is not None and inode == self._watched

    def _inode(self) -> int | None:
        if not self._vault:
            return None
        try:
            return os.stat(self._folder).st_ino
        except OSError:
            return None

    def _run(self) -> None:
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
        while not self.stopping.is_set():
            has_failed = self.failure is not None
            self.failure = None
            try:
                self._step()
            except Exception as error:  # The next search meets the same fault, and reports it.
                if not has_failed:
                    _log.warning("Indexing failed: %s", error, exc_info=not isinstance(error, OkfError))
                self.failure = error
            self.stopping.wait(1 if self.failure else _TICK)

    def _step(self) -> None:
        catalogue = self._catalogue
        self._observe()
        with catalogue.lock:
            if catalogue.drop_erased():
                self._hint({WHOLE_VAULT})
        if WHOLE_VAULT in self._hints:  # A full scan is coming anyway.
            self._sweep_at = time.monotonic() + _MIN_SWEEP_PAUSE
        elif time.monotonic() >= self._sweep_at:
            self._sweep()
        if self._hints or catalogue.pending.racy:
            with catalogue.lock:
                self._hint(catalogue.pending.racy)
                self.catch_up()
        self._committer.index_unread()
        self._committer.index_large_note()
        is_idle = time.monotonic() - self.last_used > _IDLE_BEFORE_COMMIT
        is_overfull = len(catalogue.index.overlay.table) > _OVERLAY_LIMIT
        if (is_idle or is_overfull) and self._committer.is_due():
            self.catch_up()  # So that a memory which was purged a moment ago is not written again.
            self._committer.commit()

    def _sweep(self) -> None:
        """Scan everything, for the mounts that raise no events. Searches do not wait for it."""
        started = time.thread_time()
        found = self._catalogue.source.scan()
        with self._catalogue.lock:
            self._hint(set(self._catalogue.differences(found)))
        cost = time.thread_time() - started
        self._sweep_at = time.monotonic() + max(_MIN_SWEEP_PAUSE, cost / _SWEEP_SHARE)

    def _observe(self) -> None:
        """Start the observer, and start it again when its folder was replaced or a thread of it died."""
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
            self._hint({WHOLE_VAULT})
            self.problem = None
            self._watched = inode

    def _stop_observer(self) -> None:
        observer = self._observer
        self._observer = None
        if observer:
            with suppress(OSError, RuntimeError):
                observer.stop()
                observer.join(2)
