"""Rewrite a document's links after it has moved, or after their targets have. Its meaning stays the same."""

import copy
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from okf.format import links, meta, schema, trust
from okf.format.document import Document
from okf.format.text import Splice, splice

_MAX_LABEL = 500  # characters


@dataclass(frozen=True)
class Relinker:
    """Rewrites links for a set of moves. In its methods, `old` and `new` are the paths of the linking file.

    `locate(source, target, kind)` gives the path that a link names today. `moved` maps old paths to new.
    """

    locate: Callable[[str, str, str], str | None]
    moved: Mapping[str, str]

    def document(self, document: Document, old: str, new: str) -> Document:
        """Return the document at `old` as it should be at `new`. A review that covered it still does."""
        result = document.with_rest(self.text(document.rest, old, new))
        if document.damage:
            return result
        fields = self.fields(document.fields, old, new)
        old_hash = trust.content_hash(old, document.fields, document.body)
        new_hash = trust.content_hash(new, fields, result.body)
        for event in meta.mappings(fields.get("verified")):
            if event.get(schema.HASH) == old_hash:
                event[schema.HASH] = new_hash
        return result.with_fields({name: value for name, value in fields.items() if value != document.fields[name]})

    def text(self, text: str, old: str, new: str) -> str:
        """Rewrite the links in a Markdown text."""
        spans: list[Splice] = []
        for link in links.in_body(text):
            target = self.target(link.target, link.kind, old, new)
            if link.wiki and re.search(r"[#|\[\]]", target):  # No wikilink can hold this key.
                path = self.locate(old, link.target, "wiki") or ""
                target = links.relative(new, self.moved.get(path, path))
                start, end, label = _whole_wikilink(text, link)
                spans.append((start, end, f"[{label}]({target})"))
            else:
                spans.append((link.start, link.end, target))
        return splice(text, spans)

    def fields(self, original: Mapping[str, Any], old: str, new: str) -> dict[str, Any]:
        """Return a copy of frontmatter with its paths and wikilinks rewritten, and without the duplicates that this
        makes.
        """
        fields = copy.deepcopy(dict(original))
        for place, target in links.paths_in_fields(original):
            holder: Any = fields
            for step in place[:-1]:
                holder = meta.listed(holder)[step] if isinstance(step, int) else holder[step]
            written = self.target(target, "field", old, new)
            if written != target:
                holder[place[-1]] = written
        for name, number, _ in links.wikilinks_in_fields(original):
            if number is None:
                fields[name] = self.text(original[name], old, new)
            else:
                fields[name][number] = self.text(original[name][number], old, new)
        if fields.get("sources") != original.get("sources"):
            sources = meta.listed(fields["sources"])
            fields["sources"] = [source for number, source in enumerate(sources) if source not in sources[:number]]
        if fields.get(schema.LINKS) != original.get(schema.LINKS):
            fields[schema.LINKS] = distinct_links(fields[schema.LINKS], new) or None
        return fields

    def target(self, target: str, kind: str, old: str, new: str) -> str:
        """Return how a link that is written `target` in the file at `old` must be written at `new`."""
        path = self.locate(old, target, kind)
        if path is None or (old == new and path not in self.moved):
            return target
        path = self.moved.get(path, path)
        namespace, _, in_namespace = path.partition("/")
        same_namespace = namespace == new.partition("/")[0]
        if kind == "wiki":
            if path not in self.moved.values() and self.locate(new, target, kind) == path:
                return target
            return (in_namespace if same_namespace else path).removesuffix(".md")
        if links.locate(new, target) == path:
            return target
        fragment = target.removeprefix(re.split(r"[#?]", target)[0])
        if target.startswith("/") and same_namespace:  # A link from the namespace's root stays one.
            return "/" + links.relative(f"{namespace}/.", path) + fragment
        return links.relative(new, path) + fragment

    def without_links_to(self, body: str, source: str, paths: set[str]) -> str:
        """Turn links to these paths into their plain text."""
        spans: list[Splice] = []
        for link in links.in_body(body):
            if self.locate(source, link.target, link.kind) not in paths:
                continue
            whole = _whole_wikilink(body, link) if link.wiki else _whole_inline_link(body, link)
            if whole:
                spans.append(whole)
        return splice(body, spans)


def _whole_wikilink(text: str, link: links.Link) -> Splice:
    """Return the start and the end of a wikilink with its brackets, and its label."""
    closing = text.index("]]", link.end)
    label = text[link.start : closing].rpartition("|")[2]
    return link.start - len("[["), closing + len("]]"), label


def _whole_inline_link(text: str, link: links.Link) -> Splice | None:
    """Return the start and the end of a Markdown link with its brackets, and its label.

    Return None for the definition of a reference.
    """
    earliest = max(link.start - _MAX_LABEL, 0)
    opening = re.search(r"\[([^\[\]]*)\]\(\s*<?$", text[earliest : link.start])
    if not opening:
        return None
    return earliest + opening.start(), text.index(")", link.end) + 1, opening[1]


def distinct_links(entries: Any, source: str) -> list[Any]:
    """Remove repeats and links to `source` itself from a list of typed links. Of two alike, the first is kept."""
    found: dict[Any, Any] = {}
    for number, entry in enumerate(meta.listed(entries)):
        if not isinstance(entry, dict):
            found[number] = entry
            continue
        path = links.locate(source, meta.text(entry.get("to")))
        if path != source:
            identity = (path, links.link_type(entry), bool(entry.get(schema.IMPLIED)))
            found.setdefault(identity, entry)
    return list(found.values())
