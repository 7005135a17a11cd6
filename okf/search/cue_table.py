"""The cues of all memories, for a process that has no watcher. Loading the search index would take far longer."""

import json
from typing import Any

from okf.debug import suppress
from okf.errors import OkfError
from okf.format import anchors
from okf.format.anchors import Cues
from okf.format.document import Document
from okf.format.text import decode
from okf.store import files
from okf.store.files import scan
from okf.store.keys import is_memory
from okf.store.store import Store

FILE = "cues-1.json"


def load(store: Store) -> list[Cues]:
    """Only the files that have changed since the last time are read."""
    saved = store.cache / FILE
    known: dict[str, Any] = {}
    with suppress(OSError, ValueError, TypeError):
        known = {
            path: (signature, Cues(*row) if row else None) for path, signature, row in json.loads(saved.read_bytes())
        }
    table = {
        path: known[path] if path in known and known[path][0] == signature else (signature, _read(store, path))
        for path, signature in scan(store.folder).files.items()
        if is_memory(path)
    }
    if table != known:
        with suppress(OSError):
            files.make_private_folder(saved.parent)
            files.write(saved, json.dumps([(path, *row) for path, row in table.items()]).encode(), durable=False)
    return [found for _, found in table.values() if found]


def _read(store: Store, path: str) -> Cues | None:
    with suppress(OkfError):
        data = store.read_exact(path) or b""
        text = decode(data).text
        if any(name in text for name in anchors.CUE_FIELDS):
            return anchors.cues_of(path, Document.parse(data).fields)
    return None
