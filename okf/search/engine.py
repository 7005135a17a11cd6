"""Search and listing over an index that is current whenever it is used."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from okf.errors import InvalidInput
from okf.memory import Hit, Memory, Results
from okf.options import Filters
from okf.search import filters, query, ranking
from okf.search.catalogue import Catalogue, Changes, Progress
from okf.search.index import Index
from okf.search.snippets import snippet
from okf.search.table import Array
from okf.store.store import Store

if TYPE_CHECKING:
    from okf.search.watcher import Watcher

MAX_HITS = 10_000


class Engine:
    def __init__(self, store: Store, progress: Progress | None) -> None:
        self.store = store
        self.catalogue = Catalogue(store, progress)
        self.watcher: Watcher | None = None
        self._listeners: list[Callable[[Changes], None] | None] = []

    @contextmanager
    def current(self) -> Iterator[tuple[Index, list[str]]]:
        """The index, equal to the files and locked, and warnings of what it lacks."""
        catalogue, watcher = self.catalogue, self.watcher
        with catalogue.lock:
            if watcher:
                watcher.last_used = time.monotonic()
                watcher.catch_up()
            else:
                catalogue.reconcile()
                if catalogue.commit_due():
                    catalogue.commit()
            warnings = [*self.store.take_notices(), *catalogue.warnings()]
            yield catalogue.index, warnings + ([watcher.problem] if watcher and watcher.problem else [])

    @contextmanager
    def watching(self, on_change: Callable[[Changes], None] | None) -> Iterator[None]:
        from okf.search.watcher import Watcher

        def tell(changes: Changes) -> None:
            for listener in filter(None, self._listeners.copy()):
                listener(changes)

        with self.catalogue.lock:
            self._listeners.append(on_change)
            self.watcher = self.watcher or Watcher(self.catalogue, tell)
        try:
            yield
        finally:
            self._listeners.remove(on_change)
            if not self._listeners and (watcher := self.watcher):
                self.watcher = None
                watcher.stop(wait=1)

    def reindex(self) -> tuple[int, list[str]]:
        with self.catalogue.lock:
            self.catalogue.rebuild()
            self.catalogue.commit()
        with self.current() as (index, warnings):
            return len(index.rows), warnings

    def search(self, text: str, limit: int, narrowing: Filters) -> Results[Hit]:
        _check_limit(limit, MAX_HITS)
        parsed, now = query.parse(text), self.store.clock()
        with self.current() as (index, warnings):
            passing = filters.mask(index, narrowing, now, warnings)
            if not passing.any():
                return Results([], warnings)
            scores = ranking.score(index, parsed, passing)
            if text.strip() in ("", "*"):
                rows = np.flatnonzero(passing)
                top = _best(index, rows, index.table["updated"], limit)
            else:
                rows = np.flatnonzero(scores.notes)
                top = _best(index, rows, scores.notes, limit)
            hits = []
            for row in top:
                card, first = index.card(row), index.table["first_passage"][row]
                passage = int(scores.passages[first : first + len(card.passages)].argmax())
                shown, heading = snippet(card, passage, scores.terms)
                score = round(float(scores.notes[row]), 3)
                hits.append(Hit(**Hit.values(card.note, now), snippet=shown, heading=heading, score=score))
            return Results(hits, warnings, len(rows))

    def list(self, limit: int | None, narrowing: Filters) -> Results[Memory]:
        if limit is not None:
            _check_limit(limit, None)
        now = self.store.clock()
        with self.current() as (index, warnings):
            rows = np.flatnonzero(filters.mask(index, narrowing, now, warnings)).tolist()
            rows.sort(key=lambda row: index.table.paths[row][:-3].split("/"))
            notes = [copy.deepcopy(index.card(row).note) for row in rows[:limit]]
        return Results([Memory.of(note, self.store.folder, now) for note in notes], warnings, len(rows))


def _check_limit(limit: int, most: int | None) -> None:
    if not isinstance(limit, int) or limit < 1 or (most and limit > most):
        raise InvalidInput(f"Invalid limit {limit!r}. Use a whole number from 1{f' to {most:,}' if most else ''}.")


def _best(index: Index, rows: Array, values: Array, limit: int) -> list[int]:
    """The rows with the highest values. Ties go to the newer note, then by path."""
    table = index.table
    if len(rows) > limit:
        rows = rows[values[rows] >= np.partition(values[rows], -limit)[-limit]]
    keys = zip((-values[rows]).tolist(), (-table["updated"][rows]).tolist(), rows.tolist(), strict=True)
    return [key[2] for key in sorted(keys, key=lambda key: (*key[:2], table.paths[key[2]]))[:limit]]
