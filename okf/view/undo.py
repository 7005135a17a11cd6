"""Remember the page's decisions, and undo them. The server keeps them, so they outlast a reload of the page."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from okf.core import guards
from okf.core.change import Change, apply, made
from okf.core.context import Context
from okf.errors import Conflict
from okf.format.note import Note
from okf.store.keys import Ref, is_memory
from okf.store.usage import Count

_MOST = 100  # decisions that can be undone


@dataclass
class Decision:
    """All that one decision changed, before and after it. None stands for a file that does not exist."""

    number: int
    action: str = ""
    memory: str = ""  # its id on the page
    before: dict[str, bytes | None] = field(default_factory=dict)
    after: dict[str, bytes | None] = field(default_factory=dict)
    counts_before: list[Count] = field(default_factory=list)
    counts_after: list[Count] = field(default_factory=list)
    verified_guards: dict[str, Note] = field(default_factory=dict)  # as they were before
    is_refused: bool = False  # Undoing it was tried, and a file had changed.


class Decisions:
    """The latest decisions of one live page. They are made and undone one at a time."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._made: list[Decision] = []
        self._count = 0

    def last(self) -> dict[str, Any] | None:
        """Describe the decision that Undo would take back."""
        for one in self._made[-1:]:
            return {"number": one.number, "action": one.action, "memory": one.memory, "isRefused": one.is_refused}
        return None

    @contextmanager
    def recording(self, named: Sequence[Ref]) -> Iterator[Decision]:
        """Record the one change that the block makes. `named` are the memories whose track records it may alter."""
        store = self._context.store
        paths = [ref.path for ref in named]
        with self._lock:
            self._count += 1
            decision = Decision(self._count, counts_before=store.usage.counts(paths))
            decision.verified_guards = guards.verified(store)
            yield decision
            (change,) = made()  # Each action is one change, or undoing it would be partial.
            decision.before = {path: change.files.seen[path] for path in change.files.wanted}
            decision.after = dict(change.files.wanted)
            decision.counts_after = store.usage.counts(paths)
            if decision.after:
                self._made = [*self._made, decision][-_MOST:]

    def undo(self, number: int) -> None:
        """Take back the last decision, which must have this number. One that is refused stays the last."""
        with self._lock:
            decision = self._require_last(number)
            try:
                self._take_back(decision)
            except Conflict:
                decision.is_refused = True
                raise
            self._made.pop()

    def skip(self, number: int) -> None:
        """Let the last decision stand, so that the one before it can be undone."""
        with self._lock:
            self._require_last(number)
            self._made.pop()

    def _require_last(self, number: int) -> Decision:
        if not self._made or self._made[-1].number != number:
            raise Conflict("That is no longer the last decision, so nothing was undone.")
        return self._made[-1]

    def _take_back(self, decision: Decision) -> None:
        """Put back the files, the track records and the verified guards."""
        store = self._context.store

        def plan(change: Change) -> None:
            for path, earlier in decision.before.items():
                if change.files.read(path) != decision.after[path]:
                    name = Ref.of(path).key if is_memory(path) else path
                    raise Conflict(f"{name} has changed since, so nothing was undone. Its history has each version.")
                change.files.write(path, earlier)

        apply(self._context, plan)
        store.usage.take_back(decision.counts_before, decision.counts_after)
        guards.reinstate(self._context, decision.verified_guards, decision.before.keys())
        for path in decision.before:
            store.usage.drop_last_writes(path, 2)  # Neither the decision nor its undoing is a change to list.
