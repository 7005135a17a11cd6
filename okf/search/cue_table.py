"""Cache the cues of all memories, for a process that has no watcher.

Loading the search index to get them would take far longer.
"""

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

_Table = dict[str, tuple[int, Cues | None]]  # by a memory's path: the file's signature, and its cues if it has any


def load(store: Store) -> list[Cues]:
    """Return the cues of all memories. Only the files that have changed since the last call are read."""
    cache_file = store.cache / FILE
    cached = files.load_cache(cache_file, _table_from_json) or {}
    table: _Table = {}
    for path, signature in files.scan(store.folder).files.items():
        if path in cached and cached[path][0] == signature:
            table[path] = cached[path]
        elif is_memory(path):
            table[path] = signature, _read_cues(store, path)
    if table != cached:
        files.save_cache(cache_file, [(path, *row) for path, row in table.items()])
    return [found for _, found in table.values() if found]


def _table_from_json(rows: Any) -> _Table:
    """Rebuild the table from the rows that `load` saved."""
    return {path: (signature, Cues(*values) if values else None) for path, signature, values in rows}


def _read_cues(store: Store, path: str) -> Cues | None:
    """Read one memory's cues. One that cannot be read has none."""
    with suppress(OkfError):
        return cues.of_note(Note.parse(path, store.read_exact(path) or b""))
    return None
