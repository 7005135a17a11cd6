"""Changes to memories: the guards and the bookkeeping that every write shares."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from okf.errors import Conflict, InvalidInput, NotFound
from okf.format import fields as read
from okf.format.document import MAX_FILE, Document
from okf.memory import Note, Stored
from okf.store import files
from okf.store.keys import Ref
from okf.store.store import Store, Transaction
from okf.version import __version__

if TYPE_CHECKING:
    from okf.format.revise import Draft

T = TypeVar("T")


class Change:
    """One all-or-nothing change to any number of memories."""

    def __init__(self, writer: "Writer", transaction: Transaction) -> None:
        self.files = transaction
        self.now = writer.store.clock()
        self._writer = writer
        self._notices: dict[Ref, list[str]] = {}

    def guard(self, ref: Ref, if_revision: str | None) -> bytes | None:
        """The file's bytes, provided that they are the ones that the caller read."""
        data = self.files.read(ref.path)
        if data is None and if_revision is not None:
            raise Conflict(f"No memory {ref} is at revision {if_revision}: it is gone. Store it as a new one.")
        if data is not None and if_revision not in (None, revision := files.revision(data)):
            raise Conflict(f"{ref} is at revision {revision}, not {if_revision}. Read it again, then retry.")
        return data

    def require(self, ref: Ref, if_revision: str | None = None) -> bytes:
        if self.files.read(ref.path) is None:
            raise self._writer.store.not_found(ref)
        return self.guard(ref, if_revision) or b""

    @contextmanager
    def draft(self, ref: Ref, *, by: str | None = None) -> Iterator["Draft"]:
        """Revise a memory, or make a new one."""
        from okf.format.revise import Draft

        if (data := self.files.read(ref.path)) is None:
            ref.check_portable()
        before = None if data is None else Document.parse(data)
        draft = Draft(ref.path, before, self._writer.actor, self.now, by, self._writer.relayed)
        yield draft
        self.files.write(ref.path, draft.finish().to_bytes())
        self._notices.setdefault(ref, []).extend(draft.notices)

    def stored(self, ref: Ref) -> Stored:
        """The memory as this change leaves it."""
        note = Note.parse(ref.path, self.files.read(ref.path) or b"")
        existed, written = self.files.seen[ref.path] is not None, ref.path in self.files.wanted
        outcome = "unchanged" if not written else "updated" if existed else "created"
        return Stored.of(note, self._writer.store.folder, self.now, self._notices.get(ref, ()), outcome=outcome)


class Writer:
    """Writes to a store as one actor. `relayed` is for an agent, which cannot vouch for a person."""

    def __init__(self, store: Store, actor: str | None, relayed: bool = False) -> None:
        self.store = store
        self.actor = actor or os.environ.get("OKF_ACTOR") or f"okf/{__version__}"
        self.relayed = relayed

    def run(self, plan: Callable[[Change], T]) -> T:
        """`plan` may run twice, so it changes nothing but its `Change`."""
        return self.store.change(lambda transaction: plan(Change(self, transaction)))

    def write(self, ref: Ref, plan: Callable[[Change], object]) -> Stored:
        def planned(change: Change) -> Stored:
            plan(change)
            return change.stored(ref)

        stored = self.run(planned)
        stored.warnings.extend(self.store.take_notices())
        return stored

    def rewrite(self, ref: Ref, data: bytes, if_revision: str | None) -> Stored:
        from okf.format.checks import check_fields

        if not isinstance(data, bytes) or len(data) > MAX_FILE:
            raise InvalidInput(f"Give the whole file as bytes, at most {MAX_FILE >> 20} MB.")
        document = Document.parse(data)
        changed = files.revision(data) != if_revision
        for line, message, error in document.problems or check_fields(document):
            if error and changed:
                raise InvalidInput(f"Line {line}: {message}.")

        def plan(change: Change) -> None:
            old = Document.parse(change.require(ref, if_revision))
            change.files.write(ref.path, data)
            if old.body != document.body and read.updated(old.fields) == read.updated(document.fields):
                with change.draft(ref) as draft:
                    draft.stamp()

        return self.write(ref, plan)

    def delete(self, ref: Ref, if_revision: str | None) -> Stored:
        def plan(change: Change) -> Note:
            data = change.require(ref, if_revision)
            change.files.write(ref.path, None)
            return Note.parse(ref.path, data)._replace(problems=[])

        note, store = self.run(plan), self.store
        return Stored.of(note, store.folder, store.clock(), store.take_notices(), outcome="deleted")

    def restore(self, ref: Ref, revision: str | None, if_revision: str | None) -> Stored:
        def plan(change: Change) -> None:
            present = change.guard(ref, if_revision)
            if present is None or revision != files.revision(present):
                change.files.write(ref.path, earlier_version(self.store, ref, revision, unlike=present))

        return self.write(ref, plan)


def earlier_version(store: Store, ref: Ref, revision: str | None, unlike: bytes | None = None) -> bytes:
    """A kept version: the one named, else the newest that differs from `unlike`."""
    present = None if unlike is None else files.revision(unlike)
    kept = (version.revision for version in store.history.versions(ref.path) if version.revision != present)
    if (data := store.history.read(ref.path, revision or next(kept, ""))) is not None:
        return data
    what = f"revision {revision}" if revision else "earlier version"
    raise NotFound(f"No {what} of {ref} is kept on this machine. Its history lists what there is.")
