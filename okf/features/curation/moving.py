"""Rename a memory, and repair the links to it and in it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from okf.core.change import Change, write
from okf.core.context import Context
from okf.errors import Conflict, InvalidInput
from okf.format import links, media
from okf.format.document import Document
from okf.format.relink import Relinker
from okf.format.text import fold_name, nfc
from okf.search.snapshot import Snapshot
from okf.store import history
from okf.store.keys import Ref
from okf.store.store import Store
from okf.types import Stored


@contextmanager
def relinking(change: Change, moved: dict[str, str]) -> Iterator[tuple[Relinker, list[str]]]:
    """A relinker for these moves, and the files that may link to what moves."""
    change.files.surveyed = True
    listings = [path for path in change.store.scan().files if path.endswith("/index.md")]
    with change.context.search.snapshot() as snapshot:
        linkers = {edge.source for path in moved for edge in snapshot.edges(path) if edge.target == path}
        linkers.update(source for source, path in snapshot.asset_links() if path in moved)
        linkers.update(snapshot.unindexed())  # The graph does not know their links yet.
        relinker = Relinker(partial(_locate, change.store, snapshot), moved)
        yield relinker, sorted({*linkers, *listings} - moved.keys())


def _locate(store: Store, snapshot: Snapshot, source: str, target: str, kind: str) -> str | None:
    """A memory; else any other file. A path field may hold words or a project's path, so there it must exist."""
    memory = snapshot.locate(source, target, kind)
    if memory or kind == "wiki":
        return memory
    path = nfc(links.locate(source, target))  # The target is as someone typed it.
    if kind == "link":
        return path
    candidates = [*links.candidates(source, target), path]
    return next((candidate for candidate in candidates if os.path.lexists(store.folder / candidate)), None)


def attachment_moves(store: Store, old: Ref, new: Ref) -> dict[str, str]:
    return {path: f"{media.folder(new.path)}/{path.rpartition('/')[2]}" for path in store.attached(old.path)}


def repair(change: Change, relinker: Relinker, paths: Iterable[str]) -> None:
    for path in paths:
        data = change.files.read(path)
        if data is None:
            continue
        try:
            change.files.write(path, relinker.document(Document.parse(data), path, path).to_bytes())
        except InvalidInput as error:
            change.notices.append(f"The links in {path} were not repaired. {error}")


def move(context: Context, old: Ref, new: Ref, if_revision: str | None) -> Stored:
    store = context.store
    store.require(old)
    new.check_portable()
    if fold_name(old.path) == fold_name(new.path):
        raise InvalidInput(f"{new} is the same name as {old}, case aside. Move it by way of another key.")

    def plan(change: Change) -> None:
        document = change.require(old, if_revision)
        change.warn_if_misrouted(new, document)
        change.refuse_secrets(new.path, "the key")
        moved = {old.path: new.path} | attachment_moves(store, old, new)
        if any(change.files.read(path) is not None for path in moved.values()):
            raise Conflict(f"{new} exists already. Choose another key, or merge the two.")
        with relinking(change, moved) as (relinker, linkers):

            def carried(path: str, data: bytes) -> bytes:
                if path == old.path:
                    with suppress(InvalidInput):  # A file that cannot be edited safely moves as it is.
                        return relinker.document(Document.parse(data), old.path, new.path).to_bytes()
                return data

            for before, after in moved.items():
                change.files.write(after, carried(before, change.files.read(before) or b""))
                change.files.write(before, None)
                change.files.expendable.add(before)
                for kept in history.lineage(store.history.kept(before)):
                    data = store.history.read(before, kept.revision)
                    if data is not None:
                        change.afterwards.append(partial(store.history.adopt, after, kept, carried(before, data)))
            repair(change, relinker, linkers)
        change.afterwards.append(partial(store.history.note_move, old.path, new.path))
        change.afterwards.append(partial(store.usage.clear, new.path))
        change.afterwards.append(partial(store.usage.move, old.path, new.path))

    return write(context, new, plan, "moved")
