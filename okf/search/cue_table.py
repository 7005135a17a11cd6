"""Cache the cues of all memories, for a process that has no watcher.

Loading the search index to get them would take far longer.
"""

from collections.abc import Callable
from typing import Any

from okf.debug import suppress
from okf.errors import OkfError
from okf.format import cues
from okf.format.cues import Cues
from okf.format.note import Note
from okf.store import files
from okf.store.keys import is_memory
from okf.store.store import Store

FILE = "cues-2.json"
_BATCH = 300
_MOST_FOR_A_HOOK = 10_000

_Table = dict[str, tuple[int, Cues | None]]  # by a memory's path: the file's signature, and its cues if it has any


def load(store: Store, is_busy: Callable[[], bool], scanned: dict[str, int] | None = None) -> tuple[list[Cues], bool]:
    """Return the cues of the memories, and whether that is all of them. Only files that have changed are read.

    Of many, only a batch is read if they are too many for a hook, or if `is_busy` tells that a server is reading them.
    `scanned` has the files' signatures, if the caller has just scanned the vault.
    """
    cache_file = store.cache / FILE
    cached = files.load_cache(cache_file, _table_from_json) or {}
    signatures = files.scan(store.folder).files if scanned is None else scanned
    table = {path: row for path, row in cached.items() if signatures.get(path) == row[0]}
    unread = [path for path in signatures if path not in table and is_memory(path)]
    is_partial = len(unread) > _MOST_FOR_A_HOOK or (len(unread) > _BATCH and is_busy())
    table |= {path: (signatures[path], _read_cues(store, path)) for path in (unread[:_BATCH] if is_partial else unread)}
    if unread or len(table) != len(cached):
        files.save_cache(cache_file, [(path, *row) for path, row in table.items()])
    return [found for path in signatures if path in table and (found := table[path][1])], not is_partial


def _table_from_json(rows: Any) -> _Table:
    """Rebuild the table from the rows that `load` saved."""
    return {path: (signature, Cues(*values) if values else None) for path, signature, values in rows}


def _read_cues(store: Store, path: str) -> Cues | None:
    """Read one memory's cues. One that cannot be read has none."""
    with suppress(OkfError):
        return cues.of_note(Note.parse(path, store.read_exact(path) or b""))
    return None
