"""Describe memories and findings as the JSON values that both the static and the live page show."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from okf.anchors import checks
from okf.core import results
from okf.curation import review
from okf.errors import NotFound, suggest
from okf.format import anchors, content, guards, lessons, links, markdown, media, meta, schema
from okf.format.cues import Cues
from okf.format.note import Note
from okf.format.text import fold_name, nfc
from okf.render import as_text, clip_words, labels
from okf.reports import Item
from okf.search.snapshot import Snapshot
from okf.search.values import EVERYTHING, Selection
from okf.store.files import scan
from okf.store.keys import Ref, check_namespace, is_memory
from okf.store.store import Store
from okf.types import Summary
from okf.view import diffs
from okf.view.markup import EXTERNAL, Target, render_markdown

_ABSOLUTE_PATH = re.compile(r"(?<![^\s'\"(=])(?:[A-Za-z]:[\\/]|/|\\\\)[^\s'\"]+")
COMPARED = ("contradictions", "duplicates")  # the findings whose memories are shown side by side

_OPENING = 140  # characters of a memory that a list shows
_HEADING = 70  # characters of a text that stand for a title
_INLINE_MARKUP = re.compile(r"`|(?<![/\w])\*\*(?=\w)|(?<=[\w.:])\*\*(?![/\w])|!?\[([^\[\]]*)\]\([^()\s]*\)")
_CALLOUT_MARK = re.compile(r"> ?\[![\w-]+\][+-]? *")
_WIKILINK = re.compile(r"(?<!\S)\[\[(?:[^\[\]|\n]+\|)?(\w[^\[\]|\n,]*)\]\]")
_MADE_KEY = re.compile(r".*-[0-9a-f]{4,}")  # `okf remember` ends a key in a hash.
# The fields that have their own place on the page. All others are listed together.
_SHOWN_SEPARATELY = frozenset(
    {"type", "title", "description", "tags", "status", "generated", "verified", "sources", "superseded_by"}
    | {schema.CONTENT, schema.LINKS, schema.ATTACHMENTS, schema.REASON, schema.DISMISSED, schema.RETIRED}
    | {schema.ABOUT, schema.CHECKS, schema.GUARDS, schema.WHEN, schema.IMPORTANCE, "stale_after"}
)


def id_of(path: str) -> str:
    """Return a memory's id on the page, which is its path without `.md`."""
    return path.removesuffix(".md")


def ref_of(id: object) -> Ref:
    """Return the memory that an id from the page names. Raise `InvalidInput` if the id is not valid."""
    namespace, _, key = str(id).partition("/")
    return Ref.parse(f"{key}.md", namespace)


def text_of(note: Note) -> str:
    """Return a memory's text as a form shows it. A dict or a list is JSON."""
    return as_text(content.from_body(note.fields, note.body))


def without_inline_markup(text: str) -> str:
    """Return a text as a list shows it: without the marks of code, bold type, links and callouts."""
    text = _WIKILINK.sub(r"\1", _CALLOUT_MARK.sub("", text))
    return _INLINE_MARKUP.sub(r"\1", text)


def names(note: Note) -> dict[str, str]:
    """Return the `title` that heads a memory, the `label` by which it is listed, and its text's `opening`.

    A memory with no title is listed by its text. A long note that a person has named keeps that name, as in Obsidian.
    """
    key = Ref.of(note.path).key
    name = key.rpartition("/")[2]
    start = markdown.without_comments(text_of(note)[: 10 * _OPENING])
    opening = clip_words(without_inline_markup(markdown.without_markup(start).strip() or start), _OPENING)
    title = meta.text(note.fields.get("title")) or (start.lstrip().startswith("# ") and lessons.title({}, start))
    if title or not opening:
        return {"title": title or name, "label": title or name, "opening": opening}
    if _MADE_KEY.fullmatch(name):
        return {"title": clip_words(opening, _HEADING), "label": opening, "opening": ""}
    if len(note.body) > meta.SHORT_TEXT and "generated" not in note.fields:
        return {"title": name, "label": name, "opening": opening}
    return {"title": key, "label": opening, "opening": ""}


def sides(notes: list[Note]) -> list[dict[str, Any]]:
    """Describe memories that are to stand side by side, each with the pieces in which it differs from another."""
    texts = [text_of(note).strip() for note in notes]
    described = []
    for number, (note, text) in enumerate(zip(notes, texts, strict=True)):
        # The second is compared with the first in the same direction, so that the two are marked alike.
        pieces = diffs.compare(texts[0], texts[max(number, 1)] if len(texts) > 1 else text)
        own = [piece for piece in pieces if piece.kind != ("removed" if number else "added")]
        described.append({"id": id_of(note.path), "revision": note.revision, "pieces": own})
    return described


def require_namespace(snapshot: Snapshot, namespace: str | None) -> None:
    """Raise `NotFound` if a namespace is named that has no memories."""
    if namespace is not None and not snapshot.count(EVERYTHING.filtered({"namespace": check_namespace(namespace)})):
        hint = suggest(namespace, snapshot.count_by_namespace(EVERYTHING)) or " `okf status` lists them."
        raise NotFound(f"No namespace {namespace!r:.80} has memories.{hint}")


class Describer:
    """Describes memories while a snapshot is open. With a namespace, it reveals nothing of the other namespaces."""

    def __init__(self, snapshot: Snapshot, store: Store, namespace: str | None) -> None:
        self._snapshot = snapshot
        self._store = store
        self._namespace = namespace
        self.selection: Selection = EVERYTHING.filtered({"namespace": namespace})
        self.files: set[str] = set()  # the files that the memories described so far show or link to

    def shows(self, path: str) -> bool:
        """Tell whether a file is in the namespace that the page shows."""
        return self._namespace in (None, path.partition("/")[0])

    def rows(self, notes: list[Note]) -> list[dict[str, Any]]:
        """Return what a list on the page shows of each memory."""
        records = self._store.usage.records([note.path for note in notes])
        return [
            self.row(note, Summary(**results.summary_fields(note, self._store, records.get(note.path))))
            for note in notes
        ]

    def row(self, note: Note, memory: Summary) -> dict[str, Any]:
        """Return what a list on the page shows of one memory, whose summary or hit is at hand."""
        plain = ("namespace", "key", "type", "tags", "status", "trust", "stale", "revision")
        replacement = self._resolve(note, meta.text(note.fields.get("superseded_by")), "field")
        return {name: getattr(memory, name) for name in plain} | {
            "id": id_of(note.path),
            "changed": memory.changed_since_review,
            "marks": [label for label in labels(memory) if label != memory.trust],
            **names(note),
            "replacement": replacement.name if replacement and memory.status == "deprecated" else None,
        }

    def detail(self, note: Note, note_cues: Cues | None) -> dict[str, Any]:
        """Return what the page shows of an open memory, apart from what its row has."""
        fields = note.fields
        others = {name: value for name, value in fields.items() if name not in _SHOWN_SEPARATELY}
        attached = {f"{media.folder(note.path)}/{name}": entry for name, entry in media.entries(fields).items()}
        self.files.update(attached)
        html = render_markdown(content.from_body(fields, note.body), lambda *link: self._resolve(note, *link))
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
            "retired": _texts(meta.mapping(fields.get(schema.RETIRED)), "by", "at"),
            **_conditions(note, note_cues),
        }

    def _source(self, note: Note, source: dict[str, Any]) -> list[str | None]:
        """Return the fields of one of a memory's sources, and last the id of the memory that it names, if any."""
        target = self._resolve(note, meta.text(source.get("resource")), "field")
        memory = target.name if target and not target.is_file else None
        return [*_texts(source, "resource", "title", "id", "author", "last_modified"), memory]

    def _resolve(self, note: Note, target: str, kind: str) -> Target | None:
        """Return where a link of a note leads, or None if that is not on the page. Add a linked file to `files`."""
        if not target or (kind != "wiki" and (EXTERNAL.match(target) or target.startswith("//"))):
            return None
        path = self._snapshot.locate(note.path, target, kind)
        if path:
            return Target(id_of(path)) if self.shows(path) else None
        path = None if target.endswith(".md") else self._linked_file(note, target, kind)
        if path is None or not self.shows(path):
            return None
        self.files.add(path)
        return Target(path, is_file=True)

    def _linked_file(self, note: Note, target: str, kind: str) -> str | None:
        """Return the path of the file, other than a memory, that a link of a note leads to."""

        def named(name: str) -> list[str]:
            return self._files_by_name.get(fold_name(posixpath.basename(name)), [])

        def exact(path: str) -> str | None:
            return next((other for other in named(path) if nfc(other) == nfc(path)), None)

        if kind == "wiki":
            return links.resolve_wikilink(note.path, target.strip(), exact=exact, loose=named, folder_first=True)
        return next(filter(None, map(exact, links.candidates(note.path, target))), None)

    @cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        """Map each file name, with its case folded, to the files of that name that are not memories."""
        found = defaultdict(list)
        for path in scan(self._store.folder, everything=True).files:
            if "/" in path and not is_memory(path):
                found[fold_name(posixpath.basename(path))].append(path)
        return found


def _conditions(note: Note, found: Cues | None) -> dict[str, Any]:
    """Return where and when a memory applies, under the names of the form's fields."""
    fields = note.fields
    stopped = guards.of(fields)
    recorded = anchors.of(fields)
    named = [*found.named_paths, *found.named_symbols] if found and not recorded else []
    until = meta.parse_time(fields.get("stale_after"))
    return {
        "ownTitle": meta.text(fields.get("title")),
        "importance": meta.importance(fields),
        "isStanding": meta.importance(fields) >= meta.RULE_IMPORTANCE,
        "stale_after": until.date().isoformat() if until else "",
        "about": list(map(str, recorded)),
        "isInferred": anchors.follow_text(fields),
        "named": [name for name in named if not name.endswith(".md")],  # Those are links to other memories.
        "when": meta.texts(fields.get(schema.WHEN)),
        "errors": found.errors if found else [],
        "checks": [check.entry() for check in checks.of(fields)],
        "guard_commands": [guard.target for guard in stopped if guard.kind == "command"],
        "guard_edits": [guard.target for guard in stopped if guard.kind == "edit"],
    }


def finding(section: str, item: Item) -> dict[str, Any]:
    """Describe one item of a review."""
    text = item.detail.removeprefix("no longer holds: ")  # The page's heading says so.
    return {"section": section, "id": item.id, "text": text, "memories": list(map(id_of, review.paths_of(item)))}


def findings(sections: dict[str, list[Item]]) -> list[dict[str, Any]]:
    """Describe all the items of a review, section by section."""
    return [finding(section, item) for section, items in sections.items() for item in items]


def page_title(store: Store, namespace: str | None) -> str:
    """Return the project's name, with the namespace if the page shows only one."""
    return store.project.name + (f" / {namespace}" if namespace else "")


def name_forms(actor: str) -> list[str]:
    """List the ways to type an actor's name. For `human:Ana-Lee` they are `ana`, `lee`, `ana lee` and `ana-lee`."""
    words = re.findall(r"[^\W_]+", actor.casefold().partition(":")[2] or actor.casefold().partition("/")[0])
    return [*words, " ".join(words), "-".join(words)]


def _texts(entry: dict[str, Any], *names: str) -> list[str]:
    """Return the named values of a mapping as text, with "" for each that is missing."""
    return [meta.text(entry.get(name)) for name in names]


def without_paths(warnings: Iterable[str], store: Store) -> list[str]:
    """Remove absolute paths from warnings, since the page may be passed on to other people."""
    cleaned = []
    for warning in dict.fromkeys(warnings):
        for folder in (store.identity.shared, store.project, Path.home()):
            if folder.name:  # not the file system's root
                warning = warning.replace(str(folder), "…")
        cleaned.append(_ABSOLUTE_PATH.sub("…", warning))
    return cleaned
