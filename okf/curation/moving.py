"""Rename a memory, and repair the links to it and in it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from okf.errors import Conflict, InvalidInput
from okf.format import links, media
from okf.format.document import Document
from okf.format.relink import Relinker
from okf.memory import Stored
from okf.search import network
from okf.search.index import Index
from okf.search.network import Network
from okf.store.keys import Ref, fold, is_memory, nfc
from okf.writing import Change, Writer


@contextmanager
def relinking(writer: Writer, moved: dict[str, str]) -> Iterator[tuple[Relinker, list[str]]]:
    """A relinker for these moves, and the files that may link to what moves."""
    listings = [path for path in writer.store.scan().files if path.endswith("/index.md")]
    with writer.engine().current() as view:
        graph = Network.of(view.index)
        linkers = {edge.source for path in moved for _, edge in graph.around(path) if edge.target == path}
        yield Relinker(partial(_locate, writer, view.index), moved), sorted({*linkers, *listings} - moved.keys())


def _locate(writer: Writer, index: Index, source: str, target: str, kind: str) -> str | None:
    """A memory; else any other file. A path field may hold mere words, so there the file must exist."""
    if (memory := network.locate(index, source, target, kind)) or kind == "wiki":
        return memory
    path = nfc(links.locate(source, target))
    if kind == "link":
        return path
    options = [*links.candidates(source, target), path]
    present = (option for option in options if os.path.lexists(writer.store.folder / option))
    return next(present, path if is_memory(path) else None)


def repair(change: Change, relinker: Relinker, paths: Iterable[str]) -> None:
    for path in paths:
        if (data := change.files.read(path)) is not None:
            try:
                change.files.write(path, relinker.document(Document.parse(data), path, path).to_bytes())
            except InvalidInput as error:
                change.notices.append(f"The links in {path} were not repaired. {error}")


def move(writer: Writer, old: Ref, new: Ref, if_revision: str | None) -> Stored:
    store = writer.store
    store.require(old)
    new.check_portable()
    if fold(old.path) == fold(new.path):
        raise InvalidInput(f"{new} is the same name as {old}, case aside. Move it by way of another key.")
    moved = {old.path: new.path}
    moved |= {path: f"{media.folder(new.path)}/{path.rpartition('/')[2]}" for path in store.attached(old.path)}

    def plan(change: Change) -> None:
        document = change.require(old, if_revision)
        if any(change.files.read(path) is not None for path in moved.values()):
            raise Conflict(f"{new} exists already. Choose another key, or merge the two.")
        for before, after in moved.items():
            change.files.write(after, change.files.read(before))
            change.files.write(before, None)
            change.afterwards.append(partial(store.history.copy, before, after))
        if not document.lossy:
            change.files.write(new.path, relinker.document(document, old.path, new.path).to_bytes())
        repair(change, relinker, linkers)
        change.afterwards += [partial(store.usage.clear, new.path), partial(store.usage.move, old.path, new.path)]

    with relinking(writer, moved) as (relinker, linkers):
        return writer.write(new, plan, "moved")
