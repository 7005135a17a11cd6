"""Bring the index up to date at the moment of use, and hand it out locked, as a `Snapshot`.

The states of a file
--------------------
`Catalogue.reconcile` compares each file's signature with the one that the index has. A new or changed file is usually
indexed on the spot. Otherwise it waits in `Catalogue.pending`.

    State     Searched  Meaning                                       What ends it
    unread    no        Many files came at once.                      `Committer.index_unread`, in worker processes
    large     no        A watcher runs, and analysis would be slow.   `Committer.index_large_note`, in the watcher
    racy      yes       It was read within a clock tick of a change.  A later `reconcile` reads it again.
    overlay   yes       It is indexed in this process's memory.       `Committer.commit`, unless it is still racy
    segment   yes       It is indexed on disk, for every process.     Its file changes or goes.

How long a caller waits
-----------------------
Without a watcher, the caller does all this work itself. With one, the caller reconciles what has changed, and then
waits while the watcher indexes the unread files. Nobody waits for a large note. `Freshness` lets a caller wait less.

The order of locks
------------------
Take them from the top down.

1. The vault's write lock, if the caller is in the middle of a change.
2. `Search._lock`, and then `Engine._watch_lock`. They guard starting and stopping.
3. `Embeddings._loading`. The model is loaded and run without the next lock.
4. `Catalogue.lock`, which guards the index, the queue and the vectors. It is re-entrant, and a snapshot holds it.
   A search of several vaults takes their locks in the order of their projects' paths.
5. `Watcher._hints_lock`, under which nothing else is taken.

Two locks are taken out of this order, and so only ever with a time limit. One is the file `commit.lock`, which lets
one process at a time write segments, and is taken both before and after the catalogue's lock. The other is the write
lock when a scan finds an interrupted change to finish.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from okf import call
from okf.debug import suppress
from okf.errors import InvalidInput, OkfError, StorageError
from okf.search.freshness import Freshness
from okf.search.index import Index
from okf.search.snapshot import Snapshot
from okf.search.sources import NoteSource
from okf.search.sync import Catalogue, Committer
from okf.store.marker import Position
from okf.store.store import Store
from okf.types import Changes, Progress

if TYPE_CHECKING:
    from okf.search.embeddings import Embeddings
    from okf.search.watcher import Watcher


_log = logging.getLogger("okf")

# A write takes vectors only if they are `ready`, a search if they come `soon`, and a named mode waits for `all`.
Vectors = Literal["ready", "soon", "all"]
_VECTOR_WAITS = {"ready": 0.3, "soon": 2.0, "all": float("inf")}  # seconds
_SMALL_VAULT = 200  # memories
_LAG_FACTOR = 20  # With MAY_LAG, the pause between full scans is this many times the duration of one.
_MOST_LAG = 10.0  # seconds
_MOST_UNREAD_TO_WAIT_FOR = 3_000  # With more unread files, a caller who accepts a partial answer gets it at once.
_PARTIAL_WAIT_SECONDS = 2.0  # how long that caller waits for fewer
_MOST_UNREAD_FOR_A_HOOK = 10_000
_FEW_PASSAGES = 64  # Under a watcher, a search waits for vectors only if no more than this many are missing.


class Engine:
    """The index of one source of notes, with its committer, its vectors and, if one runs, its watcher."""

    def __init__(self, store: Store, source: NoteSource, progress: Progress | None) -> None:
        self.store = store
        self.catalogue = Catalogue(source, progress)
        self.committer = Committer(self.catalogue)
        self.watcher: Watcher | None = None
        self._listeners: list[Callable[[Changes], None] | None] = []
        self._watch_lock = threading.Lock()  # The catalogue's lock would not do: a first indexing holds it for long.
        self._embedded = threading.Condition(self.catalogue.lock)
        self._pause = threading.Condition(self.catalogue.lock)  # Never notified. Waiting on it releases the lock.
        self._config_fault: str | None = None
        self._marker_position: Position | None = None  # in the vault's log of writes
        self._next_full_check = 0.0
        self.is_reconciled = False  # The last comparison with the files ran to its end.

    @cached_property
    def embeddings(self) -> "Embeddings | None":
        """Return the vectors of the index, or None if semantic search is off. No model is loaded yet."""
        from okf.search import providers

        try:
            settings = providers.chosen()
        except InvalidInput as error:
            self._config_fault = str(error)
            return None
        if not settings:
            return None
        from okf.search.embeddings import Embeddings

        return Embeddings(self.catalogue, settings)

    def _has_set_up_embeddings(self) -> bool:
        """Tell whether `embeddings` has been asked for, so that asking again costs nothing."""
        return "embeddings" in vars(self)  # where the cached property keeps its value

    def is_ready(self) -> bool:
        """Tell whether the index can be used soon. It cannot while a watcher is still at its first scan."""
        return not self.watcher or self.watcher.ready.wait(1)

    @contextmanager
    def snapshot(
        self,
        *,
        vectors: Vectors | None = None,
        to_embed: Callable[[Index], str] | None = None,
        freshness: Freshness = Freshness.CURRENT,
    ) -> Iterator[Snapshot]:
        """Bring the index up to date, and yield it locked.

        `vectors` says how long to wait for the passages' vectors; with None they are not used. `to_embed` gives the
        text of a query to embed, and is called only if they are.
        """
        with self.catalogue.lock:
            self._catch_up(freshness=freshness)
            index = self.catalogue.index
            wants_vectors = self._wants_vectors(vectors)
            embeddings = self.embeddings if wants_vectors else None
            text = to_embed(index) if embeddings and to_embed else ""

        # The model is slow, so it runs without the lock.
        query_embedding = None
        is_usable = False
        if embeddings and vectors and self._wait_for_vectors(embeddings, vectors):
            query_embedding = embeddings.embed_query(text) if text else None
            is_usable = query_embedding is not None or not text

        with self.catalogue.lock:
            if self.catalogue.index is not index or (
                self.catalogue.pending.unread and Freshness.MAY_BE_PARTIAL not in freshness
            ):
                self._catch_up(freshness=freshness)  # Another thread came in between.
            snapshot = self._take_snapshot()
            if embeddings and is_usable and embeddings.covers(snapshot.index):  # A note may have come meanwhile.
                snapshot.query_embedding = query_embedding
                snapshot.embedded = text
                snapshot.embeddings = embeddings
            elif wants_vectors:
                reason = self._why_no_vectors(vectors)
                if reason:
                    snapshot.warnings.append(f"By keyword only: {reason.rstrip('.')}.")
            if embeddings and vectors != "ready":
                snapshot.warnings += embeddings.take_notices()
            yield snapshot

    def _take_snapshot(self) -> Snapshot:
        """Build a snapshot without vectors, and add the warnings of the cache and the watcher to it."""
        watcher = self.watcher
        watcher_state = (watcher.problem or "running") if watcher else None
        snapshot = Snapshot(self.catalogue, self.store, cache_fault=self.committer.fault, watcher_state=watcher_state)
        if self.committer.fault and len(self.catalogue.signatures) > _SMALL_VAULT:
            snapshot.warnings.append(self._unsaved_warning())
        if watcher and watcher.problem:
            snapshot.warnings.append(watcher.problem)
        return snapshot

    def _wants_vectors(self, vectors: Vectors | None) -> bool:
        """Tell whether a snapshot should try to use vectors. `ready` never sets semantic search up."""
        if vectors is None or not self.catalogue.index.rows:
            return False
        return vectors != "ready" or self._has_set_up_embeddings()

    @contextmanager
    def watching(self, on_change: Callable[[Changes], None] | None) -> Iterator[None]:
        """Run a watcher during a `with` block. Blocks that overlap share one."""
        from okf.search.watcher import Watcher

        def notify_listeners(changes: Changes) -> None:
            for listener in filter(None, self._listeners.copy()):
                try:
                    listener(changes)
                except Exception:  # The call that happened to notice the change must not fail with it.
                    _log.exception("The on_change callback failed.")

        with self._watch_lock:
            self._listeners.append(on_change)
            if not self.watcher:
                self.watcher = Watcher(self.catalogue, self.committer, notify_listeners)
                threading.Thread(target=self._embed_until_stopped, args=[self.watcher], daemon=True).start()
        try:
            yield
        finally:
            with self._watch_lock:
                self._listeners.remove(on_change)
                if not self._listeners and self.watcher:
                    self.watcher.stop(wait=1)
                    self.watcher = None

    def reindex(self) -> tuple[int, list[str]]:
        """Build the index and the vectors again. Return the number of memories, and warnings."""
        catalogue = self.catalogue
        with catalogue.lock:
            for name in catalogue.cache.names():
                catalogue.cache.delete(name)
            self.forget()
            catalogue.reconcile()
        self.committer.index_deferred()  # Without the lock, which a watcher at the same work needs too.
        with catalogue.lock:
            self.committer.commit()
            embeddings = self.embeddings if catalogue.index.rows else None
        if embeddings:
            embeddings.retry()
            if embeddings.load():
                embeddings.fill(float("inf"), report=True)
        with self.snapshot() as snapshot:
            if self.committer.fault and self._unsaved_warning() not in snapshot.warnings:
                snapshot.warnings.append(self._unsaved_warning())
            fault = embeddings.problem if embeddings else self._config_fault
            if fault:
                snapshot.warnings.append(f"No vectors: {fault.rstrip('.')}.")
            snapshot.warnings += embeddings.take_notices() if embeddings else []
            return len(snapshot.index.rows), snapshot.warnings

    def _unsaved_warning(self) -> str:
        """Return the warning that the index could not be saved."""
        return f"The index was not saved: {self.committer.fault}. Each start builds it again. Set OKF_CACHE_DIR."

    def forget(self) -> None:
        """Empty the index in memory. The next use reads the cache and the files again."""
        with self.catalogue.lock:
            self.catalogue.forget()
            self.committer.retry()

    def close(self) -> None:
        """Stop the watcher, and close the file of vectors."""
        with self._watch_lock:
            watcher = self.watcher
            self.watcher = None
        if watcher:
            watcher.stop(wait=1)
        if self._has_set_up_embeddings() and self.embeddings:
            self.embeddings.close()

    def _reconcile(self, *, freshness: Freshness) -> None:
        """Compare the index with the files, where no watcher does.

        If the caller allows a lag in a large vault, most calls check only the files that okf wrote. A full scan after
        each write would make a loop of writes quadratic.
        """
        self.is_reconciled = False
        self.catalogue.drop_damaged()
        written, position = self.catalogue.writes_since(self._marker_position)
        is_large = len(self.catalogue.signatures) > _SMALL_VAULT
        if (
            Freshness.MAY_LAG in freshness
            and is_large
            and written is not None
            and time.monotonic() < self._next_full_check
        ):
            self.catalogue.reconcile(written)
        else:
            started = time.monotonic()
            self.catalogue.reconcile()
            ended = time.monotonic()
            self._next_full_check = ended + min((ended - started) * _LAG_FACTOR, _MOST_LAG)
        self._marker_position = position
        self.is_reconciled = True

    def _catch_up(self, *, freshness: Freshness) -> None:
        """Make the index as current as `freshness` requires. Hold the catalogue's lock."""
        call.stop_if_cancelled()
        watcher = self.watcher
        try:
            if watcher:
                watcher.last_used = time.monotonic()
                watcher.catch_up()
                most_unread = 0 if Freshness.MAY_NOT_WAIT in freshness else _MOST_UNREAD_TO_WAIT_FOR
                if Freshness.MAY_BE_PARTIAL in freshness and len(self.catalogue.pending.unread) > most_unread:
                    return
                self._wait_for_unread(
                    watcher, _PARTIAL_WAIT_SECONDS if Freshness.MAY_BE_PARTIAL in freshness else math.inf
                )
                if not watcher.stopping.is_set():
                    return
            self._reconcile(freshness=freshness)
            if Freshness.MAY_SKIP_BULK in freshness and len(self.catalogue.pending.unread) > _MOST_UNREAD_FOR_A_HOOK:
                return
            if Freshness.MAY_NOT_WAIT in freshness and self.catalogue.pending.unread and self.committer.is_busy():
                return
            self.committer.index_deferred()
            if self.committer.is_due():
                self.committer.commit()
        except OkfError:
            raise
        except Exception as error:  # Whoosh and numpy raise all sorts.
            cause = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
            raise StorageError(f"The search index failed ({cause}). `okf reindex` builds it again.") from error

    def _wait_for_unread(self, watcher: "Watcher", seconds: float) -> None:
        """Wait, for at most `seconds`, until the watcher has indexed the unread files."""
        deadline = time.monotonic() + seconds
        while self.catalogue.pending.unread and not watcher.stopping.is_set() and time.monotonic() < deadline:
            call.stop_if_cancelled()
            if watcher.failure:
                raise watcher.failure
            if watcher.is_this_thread():  # in its `on_change`
                self.committer.index_unread()
            else:
                self._pause.wait(0.05)
            watcher.catch_up()  # Meanwhile, a purge may have emptied the index.

    def _wait_for_vectors(self, embeddings: "Embeddings", vectors: Vectors) -> bool:
        """Embed or wait for as long as `vectors` allows. Tell whether every passage then has a vector."""
        if not self.watcher:  # With one, a thread of its own loads and embeds.
            has_model = (
                embeddings.model is not None if vectors == "ready" else embeddings.load(patient=vectors == "all")
            )
            if has_model:
                embeddings.fill(_VECTOR_WAITS[vectors], report=True)
        deadline = time.monotonic() + min(_VECTOR_WAITS[vectors], _VECTOR_WAITS["soon"])
        with self._embedded:
            while embeddings.model:
                missing = len(embeddings.missing(self.catalogue.index))
                if not missing:
                    return True
                self._embedded.notify_all()  # Wakes the thread that embeds.
                if not self.watcher or missing > _FEW_PASSAGES or embeddings.problem:
                    return False
                if not self._embedded.wait(max(deadline - time.monotonic(), 0)):
                    return False
        return False

    def _why_no_vectors(self, vectors: Vectors | None) -> str | None:
        """Return the reason why a search is by keyword only, or None if the caller need not be told."""
        embeddings = self.embeddings
        if not embeddings:
            if self._config_fault:
                return self._config_fault
            if vectors == "all":  # Otherwise nobody asked for them.
                return "semantic search is off, or the `semantic` extra is not installed"
            return None
        if embeddings.problem:
            return embeddings.problem
        if not embeddings.model:
            return "the embedding model is still loading"
        remedy = "they are being embedded" if self.watcher else "`okf reindex` embeds them"
        return f"{len(embeddings.missing(self.catalogue.index)):,} passages have no vector yet; {remedy}"

    def _embed_until_stopped(self, watcher: "Watcher") -> None:
        """Run the thread that embeds new passages, until the watcher stops."""
        with suppress(call.Cancelled), call.cancelled_by(watcher.stopping):
            self._keep_embedding(watcher)

    def _keep_embedding(self, watcher: "Watcher") -> None:
        """Embed missing passages in short rounds, and after each wake the searches that wait for them."""
        with self.catalogue.lock:
            embeddings = self.embeddings
        while embeddings and not watcher.stopping.is_set():
            if self.catalogue.index.rows and embeddings.load():
                embeddings.fill(0.3)
            with self._embedded:
                self._embedded.notify_all()
                if not embeddings.model or embeddings.problem or embeddings.covers(self.catalogue.index):
                    self._embedded.wait(0.2)
