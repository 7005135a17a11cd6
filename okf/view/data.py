"""What the page shows of a memory, with its Markdown rendered."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from html import escape, unescape
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import comrak

from okf.core import results
from okf.curation import review
from okf.errors import NotFound, suggest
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
from okf.types import Content, Summary

# A memory's content as HTML in which nothing runs or loads.
#
# comrak escapes all HTML in the text. So every tag in its output is its own, and patterns can find them safely.

EXTERNAL = re.compile(r"https?://|mailto:", re.IGNORECASE)

_TOO_DEEP = re.compile(r"(?m)^(?:[ \t]*+>){200}")  # comrak takes quadratic time over nested quotations.
_FOOTNOTE = re.compile(r"\[\^[^\[\]\s]{1,100}+\]")
_FOOTNOTE_TEXT = re.compile(rf"(?m)^{_FOOTNOTE.pattern}(?=:)")
_CODE = re.compile(r"(<code[ >].*?</code>)", re.DOTALL)
_PARTS = re.compile(
    r'<a href="(?P<href>[^"]*)"(?P<wiki> data-wikilink="true")?[^>]*>'
    r'|<img src="(?P<src>[^"]*)" alt="(?P<alt>[^"]*)"[^>]*>'
    r"|!\[\[(?P<embed>[^\[\]<>|\n]{1,300}+)(?:\|[^\[\]<>\n]{0,300}+)?\]\]"
    r"|<blockquote>\n<p>\[!(?P<callout>[\w-]{1,30})\][+-]? ?(?P<title>[^\n<]*)"
    r"|(?P<br>&lt;br ?/?&gt;)"
    r"|<(?P<block>p|h[1-6]|ul|ol|table|blockquote)>"
    r"|<[^>]*>"
)
_IMAGE = re.compile(r"(?i)\.(?:png|jpe?g|gif|webp|avif|svg|bmp)$")


class Target(NamedTuple):
    """Where a link leads: to a memory, by its id on the page, or to another file of the vault, by its path."""

    name: str
    is_file: bool = False


# From a target as written and its kind (`link`, `wiki` or `field`) to where it leads, if that is on the page.
Resolve = Callable[[str, str], Target | None]


def render_markdown(content: Content, resolve: Resolve) -> str:
    if not isinstance(content, str):
        return _verbatim(json.dumps(content, indent=2, ensure_ascii=False))
    text = content.encode(errors="replace").decode()  # An escape in YAML or JSON may be a lone surrogate.
    if _TOO_DEEP.search(text):
        return _verbatim(text)
    pieces = _CODE.split(comrak.render_markdown(_keeping_footnotes(text), _EXTENSIONS, render_options=_RENDERING))
    pieces[::2] = [_PARTS.sub(lambda match: _part(match, resolve), piece) for piece in pieces[::2]]
    return "".join(pieces)


def _verbatim(text: str) -> str:
    return f"<pre><code>{escape(text, quote=False)}</code></pre>"


def _keeping_footnotes(text: str) -> str:
    """One that nothing refers to would be dropped."""
    if "[^" not in text:
        return text
    cited = set(_FOOTNOTE.findall(_FOOTNOTE_TEXT.sub("", text)))
    return _FOOTNOTE_TEXT.sub(lambda label: label[0] if label[0] in cited else f"\\{label[0]}", text)


def _part(match: re.Match[str], resolve: Resolve) -> str:
    if match["href"] is not None:
        target = unescape(match["href"])
        return _link(unquote(target), "wiki", resolve) if match["wiki"] else _link(target, "link", resolve)
    if match["src"] is not None:
        return _image(unescape(match["src"]), "link", match["alt"], resolve)
    if match["embed"] and _IMAGE.search(match["embed"]):
        return _image(unescape(match["embed"]), "wiki", "", resolve)
    if match["embed"]:
        return f"{_link(unescape(match['embed']), 'wiki', resolve)}{match['embed']}</a>"
    if match["callout"]:
        title = match["title"] or match["callout"].capitalize()
        return f'<blockquote class="callout" dir="auto">\n<p dir="auto"><b>{title}</b>'
    if match["block"]:
        return f'<{match["block"]} dir="auto">'
    return "<br>" if match["br"] else match[0]


def _link(written: str, kind: str, resolve: Resolve) -> str:
    """The script makes the addresses of the page's own places, and finds their headings."""
    if kind == "link" and EXTERNAL.match(written):
        return f'<a href="{escape(written)}" target="_blank" rel="noopener noreferrer">'
    name, _, fragment = written.partition("#")
    heading = fragment.rpartition("#")[2] if kind == "wiki" else unquote(fragment)
    place = f' data-heading="{escape(heading)}"' if heading else ""
    if not name and heading:
        return f"<a{place}>"
    target = resolve(name, kind) if name else None
    if target is None:
        return f'<a class="inert" title="Not in this page: {escape(written[:200])}">'
    return f'<a data-file="{escape(target.name)}">' if target.is_file else f'<a data-m="{escape(target.name)}"{place}>'


def _image(written: str, kind: str, label: str, resolve: Resolve) -> str:
    """`label` is HTML already. An image from elsewhere would tell its host who reads the page, so it is a link."""
    label = label or escape(written[:200])
    if EXTERNAL.match(written):
        return f'{_link(written, "link", resolve)}<span class="image">Image: {label}</span></a>'
    target = resolve(written, kind) if written else None
    if target and target.is_file:
        return f'<img data-file="{escape(target.name)}" alt="{label}">'
    return f'<span class="image">Image: {label}</span>'


_EXTENSIONS = comrak.ExtensionOptions()
_EXTENSIONS.autolink = True
_EXTENSIONS.footnotes = True
_EXTENSIONS.strikethrough = True
_EXTENSIONS.table = True
_EXTENSIONS.tasklist = True
_EXTENSIONS.wikilinks_title_after_pipe = True
_RENDERING = comrak.RenderOptions()
_RENDERING.escape = True


# What both pages show, as JSON values. A memory's id on a page is its path without `.md`.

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
        }

    def _source(self, note: Note, source: dict[str, Any]) -> list[str | None]:
        target = self._resolve(note, meta.text(source.get("resource")), "field")
        memory = target.name if target and not target.is_file else None
        return [*_texts(source, "resource", "title", "id", "author", "last_modified"), memory]

    def _resolve(self, note: Note, target: str, kind: str) -> Target | None:
        if not target or (kind != "wiki" and (EXTERNAL.match(target) or target.startswith("//"))):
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
