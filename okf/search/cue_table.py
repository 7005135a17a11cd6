"""Cache the cues of all memories, for a process that has no watcher.

Loading the search index to get them would take far longer.
"""

from typing import Any

from okf.debug import suppress
from okf.errors import OkfError
from okf.format import anchors
from okf.format.anchors import Cues
from okf.format.document import Document
from okf.format.text import decode
from okf.store import files
from okf.store.keys import is_memory
from okf.store.store import Store

FILE = "cues-1.json"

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
    return [cues for _, cues in table.values() if cues]


def _table_from_json(rows: Any) -> _Table:
    """Rebuild the table from the rows that `load` saved."""
    return {path: (signature, Cues(*cues) if cues else None) for path, signature, cues in rows}


def _read_cues(store: Store, path: str) -> Cues | None:
    """Read one memory's cues. A file that names no cue field is not parsed, which saves most of the time."""
    with suppress(OkfError):
        data = store.read_exact(path) or b""
        text = decode(data).text
        if any(name in text for name in anchors.CUE_FIELDS):
            return anchors.cues_of(path, Document.parse(data).fields)
    return None
