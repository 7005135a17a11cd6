"""The page as one file that works offline."""

import base64
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from okf.core.context import Context
from okf.curation.review import review
from okf.errors import StorageError
from okf.features.view import data, page, word_index
from okf.format import meta
from okf.store import files
from okf.store.store import Store

_CHUNK = 100  # memories whose details are parsed together
_LARGEST_FILE = 2 * 2**20
_ALL_FILES = 20 * 2**20


def build(context: Context, namespace: str | None) -> str:
    """The page for one namespace, or for all. Nothing is written, and no retrieval is counted."""
    store = context.store
    progress = context.search.progress
    with context.search.snapshot() as snapshot:
        data.require_namespace(snapshot, namespace)
        describer = data.Describer(snapshot, store, namespace)
        notes = snapshot.find(describer.selection)
        steps = 3 * len(notes) + 1  # The review and the index each take about as long as the details.
        elements: dict[str, Any] = {}
        for first in range(0, len(notes), _CHUNK):
            progress("Writing the page", first, steps)
            elements[f"details-{first // _CHUNK}"] = list(map(describer.detail, notes[first : first + _CHUNK]))
        rows = describer.rows(notes)
        places = {note.path: place for place, note in enumerate(notes)}
        edges = [edge for edge in snapshot.edges() if edge.source in places and edge.target in places]
    report = review(context, namespace, sys.maxsize, suggestions=True, with_links=False)
    progress("Writing the page", 2 * len(notes), steps)
    elements["index"] = word_index.build(notes)
    elements["files"] = _embedded(store, sorted(describer.files))
    elements["data"] = {
        "name": data.name(store, namespace),
        "built": meta.format_time(store.clock()),
        "chunk": _CHUNK,
        "memories": rows,
        "links": [[places[edge.source], places[edge.target], edge.type] for edge in edges],
        "findings": data.findings(report.sections),
        "warnings": data.without_paths([*snapshot.warnings, *report.warnings], store),
    }
    progress("Writing the page", steps, steps)
    return page.assemble("static", elements)


def _embedded(store: Store, paths: list[str]) -> dict[str, str]:
    """In base64. The page says of any other that it is too large."""
    found = {}
    room = _ALL_FILES
    for path in paths:
        with suppress(StorageError, OSError):
            info = files.stat_inside(store.folder, path)
            if info and info.st_size <= min(_LARGEST_FILE, room):
                room -= info.st_size
                found[path] = base64.b64encode(store.read_exact(path) or b"").decode()
    return found


def save(context: Context, path: str | os.PathLike[str] | None, namespace: str | None) -> Path:
    """Without a path, the page goes to the cache folder, where only its owner can read it."""
    html = build(context, namespace).encode()
    target = Path(os.path.abspath(path)) if path else context.store.cache / "view.html"
    with files.explained("write", target):
        if not path:
            files.make_private_folder(target.parent)
        files.write(target, html, private=not path)
    return target
