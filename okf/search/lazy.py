"""Start the search engine on first use, so that plain reads and writes never import numpy or Whoosh."""

import threading
from typing import TYPE_CHECKING

from okf.store.store import Store

if TYPE_CHECKING:
    from okf.search.catalogue import Progress
    from okf.search.engine import Engine


class LazyEngine:
    def __init__(self, store: Store, progress: "Progress | None") -> None:
        self._store = store
        self.progress: Progress = progress or (lambda stage, done, total: None)
        self._lock = threading.Lock()
        self.started: Engine | None = None

    def for_store(self, store: Store) -> "LazyEngine":
        return LazyEngine(store, self.progress)

    def __call__(self) -> "Engine":
        with self._lock:
            if self.started is None:
                from okf.search.engine import Engine

                self.started = Engine(self._store, self.progress)
            return self.started
