"""Bring the cues of memories up to date with code that has moved, so that a memory comes for its new file."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator

from okf.anchors import checks, code, outlines, states
from okf.anchors.outline import Unreadable
from okf.debug import suppress
from okf.format import anchors
from okf.format.anchors import Anchor
from okf.format.cues import Cues
from okf.format.note import Note
from okf.store import files, git
from okf.store.files import signature
from okf.store.store import Store

FILE = "renames-1.json"  # in the cache folder

Read = Callable[[str], Note | None]


def follow_moves(store: Store, table: list[Cues], in_hand: tuple[str, ...], read: Read) -> list[Cues]:
    """Return the table with each renamed path, and each symbol that has moved to a file in hand, at its new place."""
    renamed = _cached_renames(store, table, read)
    if renamed:
        table = [_with_new_paths(row, renamed) for row in table]
    return [_with_moved_symbols(store, row, in_hand, read) if row.parts else row for row in table]


def _cached_renames(store: Store, table: list[Cues], read: Read) -> dict[str, str]:
    """Map old paths to new ones. Git is asked again only if its index, or the set of missing paths, has changed."""
    paths = {path for row in table for path in (*row.places, *row.checked)}
    # A renamed folder may still be there, with files that git ignores.
    missing = {path for path in paths if anchors.before_glob(path) and not os.path.isfile(f"{store.project}/{path}")}
    repository = git.checkout_around(store.project)
    if not missing or not repository:
        return _find_renames(store, table, missing, read)
    index = repository.git_folder / "index"
    present = [(path, os.path.exists(f"{store.project}/{anchors.before_glob(path)}")) for path in sorted(missing)]
    stamp = hashlib.sha256(ascii([present, os.path.exists(index) and signature(os.stat(index))]).encode()).hexdigest()
    with suppress(OSError, ValueError, TypeError):
        known_stamp, known = json.loads((store.cache / FILE).read_bytes())
        are_there = all(os.path.exists(store.project / anchors.before_glob(new)) for new in known.values())
        if known_stamp == stamp and are_there:
            return dict(known)
    renamed = _find_renames(store, table, missing, read)
    with suppress(OSError):
        files.make_private_folder(store.cache)
        files.write(store.cache / FILE, json.dumps([stamp, renamed]).encode(), durable=False)
    return renamed


def _find_renames(store: Store, table: list[Cues], paths: set[str], read: Read) -> dict[str, str]:
    """Ask git where each of these anchored paths is now. Return those that have moved."""
    renamed = {}
    for row in table:
        note = read(row.path) if paths.intersection((*row.places, *row.checked)) else None
        for anchor in (*anchors.of(note.fields), *map(Anchor, row.checked)) if note else ():
            now = code.after_renames(store.project, anchor) if anchor.path in paths else anchor
            if now != anchor:
                renamed[anchor.path] = now.path
    return renamed


def _with_new_paths(row: Cues, renamed: dict[str, str]) -> Cues:
    """Return a memory's cues with each renamed path replaced."""
    parts = map(anchors.parse, row.parts)
    return row._replace(
        places={renamed.get(path, path): rank for path, rank in row.places.items()},
        parts=[str(part._replace(path=renamed.get(part.path, part.path))) for part in parts],
        checked=[renamed.get(path, path) for path in row.checked],
    )


def _with_moved_symbols(store: Store, row: Cues, in_hand: tuple[str, ...], read: Read) -> Cues:
    """Add to a memory's cues the new place of each symbol that has moved into a file in hand."""
    for part, path in _files_defining_symbols(store, row, in_hand):
        note = read(row.path)
        stored = (anchor for anchor in anchors.of(note.fields if note else {}) if anchor.symbol == part.symbol)
        for now in (states.state(store.project, anchor).now for anchor in stored):
            if now and now.path == path:
                row = row._replace(places=row.places | {path: row.places[part.path]}, parts=[*row.parts, str(now)])
    return row


def _files_defining_symbols(store: Store, row: Cues, in_hand: tuple[str, ...]) -> Iterator[tuple[Anchor, str]]:
    """Find the files in hand that define a symbol which the memory places in another file."""
    for part in map(anchors.parse, row.parts):
        for path in in_hand if part.symbol and part.path in row.places else ():
            is_alike = path != part.path and os.path.splitext(path)[1] == os.path.splitext(part.path)[1]
            file = code.readable(store.project, path) if is_alike else None
            with suppress(Unreadable):  # The name is sought first, since parsing takes far longer.
                has_name = file and checks.first_line(file, part.symbol.rpartition(".")[2])
                if file and has_name and part.symbol in outlines.of_file(file).symbols:
                    yield part, path
