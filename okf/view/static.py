"""Write the page as one file that works offline."""

import base64
import os
import sys
from pathlib import Path
from typing import Any

from okf.core.context import Context
from okf.curation.review import review
from okf.debug import suppress
from okf.errors import StorageError
from okf.format import meta
from okf.format.cues import Cues
from okf.merge.timeline import Timeline
from okf.search import cue_table
from okf.search.snapshot import Snapshot
from okf.store import files
from okf.store.store import Store
from okf.view import changes, data, documents
from okf.view.assembly import assemble
from okf.view.words import build_word_index

_CHANGES = 100
_CHUNK = 100  # memories whose details are parsed together
_LARGEST_FILE = 2 * 2**20  # bytes
_MAX_EMBEDDED = 20 * 2**20  # bytes of all files together


def build(context: Context, namespace: str | None) -> str:
    """Build the page for one namespace, or for all. Nothing is written, and no retrieval is counted."""
    store = context.store
    progress = context.search.progress
    with context.search.snapshot() as snapshot:
        data.require_namespace(snapshot, namespace)
        describer = data.Describer(snapshot, store, namespace)
        notes = snapshot.find(describer.selection)
        steps = 3 * len(notes) + 1  # The review and the index each take about as long as the details.
        cues = _cues_by_path(store, snapshot)
        details: list[dict[str, Any]] = []
        for first in range(0, len(notes), _CHUNK):
            progress("Writing the page", first, steps)
            details += (describer.detail(note, cues.get(note.path)) for note in notes[first : first + _CHUNK])
        rows = describer.rows(notes)
        places = {note.path: place for place, note in enumerate(notes)}
        edges = [edge for edge in snapshot.edges() if edge.source in places and edge.target in places]
    report = review(context, namespace, sys.maxsize, suggestions=True, with_links=False)
    progress("Writing the page", 2 * len(notes), steps)
    shelf = documents.Shelf(context, namespace)
    rows += map(shelf.row, shelf.paths)
    details += map(shelf.detail, shelf.paths)
    elements: dict[str, Any] = {
        f"details-{first // _CHUNK}": details[first : first + _CHUNK] for first in range(0, len(details), _CHUNK)
    }
    elements["index"] = build_word_index([*notes, *map(shelf.note, shelf.paths)])
    elements["files"] = _embedded_files(store, shelf, sorted(describer.files | shelf.files))
    # The file may be passed on, so it has no earlier text that only this machine has.
    events = Timeline(store, namespace, is_local=False).recent(_CHANGES)
    elements["changes"] = changes.describe(store, events, hides_secrets=True)
    findings = data.findings(report.sections)
    by_id = {data.id_of(note.path): note for note in notes}
    compared = [one for one in findings if one["section"] in data.COMPARED and by_id.keys() >= set(one["memories"])]
    elements["sides"] = {one["id"]: data.sides([by_id[id] for id in one["memories"]]) for one in compared}
    elements["data"] = {
        "name": data.page_title(store, namespace),
        "built": meta.format_time(store.clock()),
        "chunk": _CHUNK,
        "memories": rows,
        "links": [[places[edge.source], places[edge.target], edge.type] for edge in edges],
        "findings": findings,
        "warnings": data.without_paths([*snapshot.warnings, *report.warnings, *shelf.warnings], store),
    }
    progress("Writing the page", steps, steps)
    return assemble("static", elements)


def _cues_by_path(store: Store, snapshot: Snapshot) -> dict[str, Cues]:
    """Return every memory's cues, from the cache that hooks keep. Finding them anew takes as long as all else."""
    cached, is_complete = cue_table.load(store, is_busy=lambda: False)
    return {one.path: one for one in (cached if is_complete else snapshot.cues())}


def _embedded_files(store: Store, shelf: documents.Shelf, paths: list[str]) -> dict[str, str]:
    """Return the files that fit in the page, in base64. The page says of any other that it is too large."""
    found = {}
    room = _MAX_EMBEDDED
    for path in paths:
        limit = min(_LARGEST_FILE, room)
        content = shelf.image(path, limit) if path.startswith(documents.PREFIX) else _small_file(store, path, limit)
        if content is not None:
            room -= len(content)
            found[path] = base64.b64encode(content).decode()
    return found


def _small_file(store: Store, path: str, limit: int) -> bytes | None:
    """Read a file of the vault, or return None if it is missing or has more than `limit` bytes."""
    with suppress(StorageError, OSError):
        info = files.stat_inside(store.folder, path)
        return store.read_exact(path) if info and info.st_size <= limit else None
    return None


def save(context: Context, path: str | os.PathLike[str] | None, namespace: str | None) -> Path:
    """Write the page and return its path. By default it goes to the cache folder, where only its owner can read it."""
    html = build(context, namespace).encode()
    target = Path(os.path.abspath(path)) if path else context.store.cache / "view.html"
    with files.explained("write", target):
        if not path:
            files.make_private_folder(target.parent)
        files.write(target, html, private=not path)
    return target
