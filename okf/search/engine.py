"""Hands out the index, and its vectors, current at the moment of use."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from okf.errors import InvalidInput
from okf.search.catalogue import Catalogue, Changes, Progress
from okf.search.index import Index
from okf.search.table import Array
from okf.store.store import Store

if TYPE_CHECKING:
    from okf.search.semantic.meanings import Meanings
    from okf.search.watcher import Watcher

# How much embedding a search does itself: seconds with no watcher, and passages with one.
_UNWATCHED_SECONDS = 2.0
_WATCHED_PASSAGES = 8


@dataclass
class View:
    """The index, with warnings of what it lacks. `meaning` is the query's embedding, if vectors can be used."""

    index: Index
    warnings: list[str]
    meaning: Array | None = None
    meanings: "Meanings | None" = None

    def cosines(self, vector: Array) -> Array | None:
        return self.meanings.cosines(vector) if self.meanings else None


class Engine:
    def __init__(self, store: Store, progress: Progress | None) -> None:
        self.store = store
        self.catalogue = Catalogue(store, progress)
        self.watcher: Watcher | None = None
        self._listeners: list[Callable[[Changes], None] | None] = []
        self._embedder: threading.Thread | None = None
        self._config_fault: str | None = None

    @cached_property
    def meanings(self) -> "Meanings | None":
        """None if semantic search is off."""
        from okf.search.semantic import provider
        from okf.search.semantic.meanings import Meanings

        try:
            settings = provider.chosen()
        except InvalidInput as error:
            self._config_fault = str(error)
            return None
        return Meanings(self.catalogue, settings) if settings else None

    @contextmanager
    def current(self, text: str | None = None, *, insist: bool = False) -> Iterator[View]:
        """The index, equal to the files and locked. With `text`, its embedding and the vectors too, if ready.

        Without a watcher to do it later, `insist` waits for every missing vector.
        """
        with self.catalogue.lock:
            self._catch_up()
            meanings = self.meanings if text and self.catalogue.index.rows else None
        meaning = self._embed(meanings, text, insist) if meanings and text else None
        with self.catalogue.lock:
            view = View(self.catalogue.index, [*self.store.take_notices(), *self.catalogue.warnings()])
            if self.watcher and self.watcher.problem:
                view.warnings.append(self.watcher.problem)
            if meanings and meaning is not None and not len(meanings.missing(view.index)):
                view.meaning, view.meanings = meaning, meanings
            elif text and view.index.rows and (reason := self._why_no_vectors(insist)):
                view.warnings.append(f"Searched by keyword only: {reason.rstrip('.')}.")
            yield view

    @contextmanager
    def watching(self, on_change: Callable[[Changes], None] | None) -> Iterator[None]:
        from okf.search.watcher import Watcher

        def tell(changes: Changes) -> None:
            for listener in filter(None, self._listeners.copy()):
                listener(changes)

        with self.catalogue.lock:
            self._listeners.append(on_change)
            if not self.watcher:
                self.watcher = Watcher(self.catalogue, tell)
                self._embedder = threading.Thread(target=self._keep_embedding, args=[self.watcher], daemon=True)
                self._embedder.start()
        try:
            yield
        finally:
            self._listeners.remove(on_change)
            if not self._listeners and (watcher := self.watcher) and self._embedder:
                self.watcher = None
                watcher.stop(wait=1)
                self._embedder.join(1)

    def reindex(self) -> tuple[int, list[str]]:
        with self.catalogue.lock:
            self.catalogue.rebuild()
            self.catalogue.commit()
            meanings = self.meanings if self.catalogue.index.rows else None
        if meanings:
            meanings.retry()
            if meanings.load():
                meanings.fill(float("inf"), report=True)
        with self.current() as view:
            fault = self._config_fault or (meanings and meanings.problem)
            return len(view.index.rows), view.warnings + ([f"No vectors: {fault.rstrip('.')}."] if fault else [])

    def _catch_up(self) -> None:
        if watcher := self.watcher:
            watcher.last_used = time.monotonic()
            watcher.catch_up()
        else:
            self.catalogue.reconcile()
            if self.catalogue.commit_due():
                self.catalogue.commit()

    def _embed(self, meanings: "Meanings", text: str, insist: bool) -> Array | None:
        if not self.watcher and meanings.load():
            meanings.fill(float("inf") if insist else _UNWATCHED_SECONDS, report=True)
        if meanings.model is None:
            return None
        with self.catalogue.lock:
            missing = len(meanings.missing(self.catalogue.index))
        if missing > _WATCHED_PASSAGES:
            return None
        if missing:
            meanings.fill(_UNWATCHED_SECONDS)
        return meanings.embed_query(text)

    def _why_no_vectors(self, asked: bool) -> str | None:
        if not (meanings := self.meanings):
            off = "semantic search is off, or the `semantic` extra is not installed"
            return self._config_fault or (off if asked else None)
        if meanings.problem or not meanings.model:
            return meanings.problem or "the embedding model is still loading"
        remedy = "they are being embedded" if self.watcher else "`okf reindex` embeds them"
        return f"{len(meanings.missing(self.catalogue.index)):,} passages have no vector yet; {remedy}"

    def _keep_embedding(self, watcher: "Watcher") -> None:
        with self.catalogue.lock:
            meanings = self.meanings
        while meanings and self.watcher is watcher:
            if self.catalogue.index.rows and meanings.load():
                meanings.fill(0.3)
            with self.catalogue.lock:
                busy = meanings.model and not meanings.problem and len(meanings.missing(self.catalogue.index))
            time.sleep(0 if busy else 0.2)
