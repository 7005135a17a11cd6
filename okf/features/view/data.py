"""What both pages show, as JSON values. A memory's id on a page is its path without `.md`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from okf.core import results
from okf.curation import review
from okf.errors import NotFound, suggest
from okf.features.view import markup
from okf.features.view.markup import Target
from okf.format import content, links, media, meta, schema
from okf.format.note import Note
from okf.format.text import fold_name, nfc
from okf.render import labels
from okf.reports import Item
from okf.search.snapshot import Snapshot
from okf.search.values import EVERYTHING, Selection
from okf.store.files import scan
from okf.store.keys import Ref, check_namespace, is_memory
from okf.store.store import Store
from okf.types import Summary

_ABSOLUTE = re.compile(r"(?<![^\s'\"(=])(?:[A-Za-z]:[\\/]|/|\\\\)[^\s'\"]+")
_OPENING = 140  # characters
# Frontmatter that has its own place on the page.
_PLACED = frozenset(
    {"type", "title", "description", "tags", "status", "generated", "verified", "sources", "superseded_by"}
    | {schema.CONTENT, schema.LINKS, schema.ATTACHMENTS, schema.REASON, schema.DISMISSED}
)


def id_of(path: str) -> str:
    return path.removesuffix(".md")


def require_namespace(snapshot: Snapshot, namespace: str | None) -> None:
    if namespace is not None and not snapshot.count(EVERYTHING.filtered({"namespace": check_namespace(namespace)})):
        hint = suggest(namespace, snapshot.count_by_namespace(EVERYTHING)) or " `okf status` lists them."
        raise NotFound(f"No namespace {namespace!r:.80} has memories.{hint}")


class Describer:
    """Use it while the snapshot is open. With a namespace, it tells nothing of the others."""

    def __init__(self, snapshot: Snapshot, store: Store, namespace: str | None) -> None:
        self._snapshot = snapshot
        self._store = store
        self._namespace = namespace
        self.selection: Selection = EVERYTHING.filtered({"namespace": namespace})
        self.files: set[str] = set()  # those that the described memories show or link to

    def shows(self, path: str) -> bool:
        return self._namespace in (None, path.partition("/")[0])

    def rows(self, notes: list[Note]) -> list[dict[str, Any]]:
        """What a list shows of each."""
        records = self._store.usage.records([note.path for note in notes])
        return [
            self._row(note, Summary(**results.summary_fields(note, self._store, records.get(note.path))))
            for note in notes
        ]

    def _row(self, note: Note, memory: Summary) -> dict[str, Any]:
        plain = ("namespace", "key", "title", "type", "tags", "status", "trust", "stale", "revision")
        replacement = self._resolve(note, meta.text(note.fields.get("superseded_by")), "field")
        return {name: getattr(memory, name) for name in plain} | {
            "id": id_of(note.path),
            "changed": memory.changed_since_review,
            "marks": [mark for mark in labels(memory) if mark != memory.trust],
            "opening": " ".join(note.body[:_OPENING].split()),
            "replacement": replacement.name if replacement and memory.status == "deprecated" else None,
        }

    def detail(self, note: Note) -> dict[str, Any]:
        """The rest of it."""
        fields = note.fields
        others = {name: value for name, value in fields.items() if name not in _PLACED}
        attached = {f"{media.folder(note.path)}/{name}": entry for name, entry in media.entries(fields).items()}
        self.files.update(attached)
        html = markup.render(content.from_body(fields, note.body), lambda *link: self._resolve(note, *link))
        updated = meta.updated(fields)
        return {
            "description": meta.text(fields.get("description")),
            "reason": meta.text(fields.get(schema.REASON)),
            "html": html,
            "generated": [meta.author(fields), meta.format_time(updated) if updated else ""],
            "verified": [
                _texts(event, "by", "at", schema.RELAYED_BY) for event in meta.mappings(fields.get("verified"))
            ],
            "sources": [self._source(note, source) for source in meta.mappings(fields.get("sources"))],
            "attachments": [[path, media.caption(entry)] for path, entry in attached.items()],
            "fields": [[str(name), str(value)] for name, value in meta.leaves(others)],
            "warnings": note.problems,
        }

    def _source(self, note: Note, source: dict[str, Any]) -> list[str | None]:
        target = self._resolve(note, meta.text(source.get("resource")), "field")
        memory = target.name if target and not target.is_file else None
        return [*_texts(source, "resource", "title", "id", "author", "last_modified"), memory]

    def _resolve(self, note: Note, target: str, kind: str) -> Target | None:
        if not target or (kind != "wiki" and (markup.EXTERNAL.match(target) or target.startswith("//"))):
            return None
        path = self._snapshot.locate(note.path, target, kind)
        if path:
            return Target(id_of(path)) if self.shows(path) else None
        path = None if target.endswith(".md") else self._file(note, target, kind)
        if path is None or not self.shows(path):
            return None
        self.files.add(path)
        return Target(path, is_file=True)

    def _file(self, note: Note, target: str, kind: str) -> str | None:
        def named(name: str) -> list[str]:
            return self._assets.get(fold_name(posixpath.basename(name)), [])

        def exact(path: str) -> str | None:
            return next((other for other in named(path) if nfc(other) == nfc(path)), None)

        if kind == "wiki":
            return links.resolve_wikilink(note.path, target.strip(), exact=exact, loose=named, folder_first=True)
        return next(filter(None, map(exact, links.candidates(note.path, target))), None)

    @cached_property
    def _assets(self) -> dict[str, list[str]]:
        """By their folded names."""
        found = defaultdict(list)
        for path in scan(self._store.folder, everything=True).files:
            if "/" in path and not is_memory(path):
                found[fold_name(posixpath.basename(path))].append(path)
        return found


def finding(section: str, item: Item) -> dict[str, Any]:
    text = item.detail.removeprefix("no longer holds: ")  # The page's heading says so.
    return {"section": section, "id": item.id, "text": text, "memories": list(map(id_of, review.paths_of(item)))}


def findings(sections: dict[str, list[Item]]) -> list[dict[str, Any]]:
    return [finding(section, item) for section, items in sections.items() for item in items]


def name(store: Store, namespace: str | None) -> str:
    return store.project.name + (f" / {namespace}" if namespace else "")


def name_forms(actor: str) -> list[str]:
    """`human:Ana-Lee` is also `ana`, `lee` and `ana lee`."""
    words = re.findall(r"[^\W_]+", actor.casefold().partition(":")[2] or actor.casefold().partition("/")[0])
    return [*words, " ".join(words), "-".join(words)]


def ref_of(id: object) -> Ref:
    namespace, _, key = str(id).partition("/")
    return Ref.parse(f"{key}.md", namespace)


def _texts(entry: dict[str, Any], *names: str) -> list[str]:
    return [meta.text(entry.get(name)) for name in names]


def without_paths(warnings: Iterable[str], store: Store) -> list[str]:
    """The page may be passed on, so it says nothing of this machine's folders."""
    cleaned = []
    for warning in dict.fromkeys(warnings):
        for folder in (store.identity.shared, store.project, Path.home()):
            if folder.name:  # not the file system's root
                warning = warning.replace(str(folder), "…")
        cleaned.append(_ABSOLUTE.sub("…", warning))
    return cleaned
