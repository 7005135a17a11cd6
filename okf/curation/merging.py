"""Merge memories into one, all or nothing."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from okf import attachments, linking
from okf.attachments import Upload
from okf.curation.moving import relinking, repair
from okf.errors import InvalidInput
from okf.format import edges, links, media
from okf.format import fields as read
from okf.format.content import Content
from okf.format.document import Document
from okf.format.relink import Relinker, distinct_links
from okf.memory import Stored
from okf.options import several
from okf.store import code
from okf.store.keys import Ref
from okf.writing import Change, Writer

_UNITED = ("tags", "x-okf-entities", code.ABOUT, "sources")


def merge(
    writer: Writer, target: Ref, names: Sequence[str], text: Content, revisions: Mapping[str, str], delete: bool
) -> Stored:
    sources = [
        ref for ref in dict.fromkeys(Ref.named(name, target.namespace) for name in several(names)) if ref != target
    ]
    if not sources or read.is_absent(text) or not isinstance(revisions, Mapping):
        raise InvalidInput("A merge needs a source other than the target, the merged text, and revisions by key.")
    read_at = {Ref.named(name, target.namespace): revision for name, revision in revisions.items()}
    merged = {target.path, *(ref.path for ref in sources)}

    def plan(change: Change) -> None:
        for ref, revision in read_at.items():
            change.guard(ref, revision)
        documents = {ref: change.require(ref) for ref in sources}
        for ref in (target, *sources):
            if not read_at.get(ref) and change.peek(ref):
                raise InvalidInput(f"Give the revision of {ref} that you read, so that no later change is lost.")
        value = relinker.without_links_to(text, target.path, merged) if isinstance(text, str) else text
        with change.draft(target) as draft:
            first = documents[sources[0]].fields
            if not draft.before:
                draft.set_fields({"type": read.concept_type(first), "title": read.text(first.get("title"))})
            draft.set_content(value)
            for name, items in _gathered(relinker, target, value, draft.fields, documents).items():
                draft.keep(name, items)
            draft.revive()
        for ref, document in documents.items():
            attachments.attach(change, target, _uploads(change, ref, document, target))
            change.afterwards.append(partial(change.store.usage.move, ref.path, target.path))
            if delete:
                change.remove(ref)
                continue
            with change.draft(ref) as draft:
                draft.keep(edges.LINKS, None)
            linking.supersede(change, ref, target)
        change.settle_complaints(target)
        repair(change, relinker, [path for path in linkers if path != target.path])

    with relinking(writer, {ref.path: target.path for ref in sources}) as (relinker, linkers):
        return writer.write(target, plan)


def _gathered(
    relinker: Relinker, target: Ref, text: Content, own: Mapping[str, Any], documents: Mapping[Ref, Document]
) -> dict[str, Any]:
    """The target's lists, joined by those of the sources."""
    every = [relinker.fields(own, target.path, target.path)]
    every += [relinker.fields(document.fields, ref.path, target.path) for ref, document in documents.items()]
    gathered: dict[str, Any] = {name: [] for name in _UNITED}
    for name in _UNITED:
        for item in (item for fields in every for item in read.listed(fields.get(name))):
            itself = links.locate(target.path, read.text(read.mapping(item).get("resource"))) == target.path
            if item not in gathered[name] and not itself:
                gathered[name].append(item)

    def mentioned(path: str, body: str) -> set[str | None]:
        return {relinker.locate(path, link.target, "wiki" if link.wiki else "link") for link in links.in_body(body)}

    # A link in a source's text that the merged text lacks is kept as a typed one.
    dropped = set().union(*(mentioned(ref.path, document.body) for ref, document in documents.items()))
    dropped -= mentioned(target.path, text if isinstance(text, str) else "") | relinker.moved.keys()
    paths = sorted(path for path in dropped if path and path.endswith(".md"))
    typed = [{"to": links.relative(target.path, path), "type": edges.MENTION, "strength": 0.5} for path in paths]
    typed = [link for fields in every for link in read.listed(fields.get(edges.LINKS))] + typed
    gathered[edges.LINKS] = distinct_links(typed, target.path)
    if (highest := max(map(read.importance, every))) > read.importance(own):
        gathered["x-okf-importance"] = highest
    return gathered


def _uploads(change: Change, source: Ref, document: Document, target: Ref) -> list[Upload]:
    uploads = []
    for name, entry in media.entries(document.fields).items():
        if (data := change.files.read(f"{media.folder(source.path)}/{name}")) is not None:
            while change.files.read(f"{media.folder(target.path)}/{name}") not in (None, data):
                name = f"{source.key.rpartition('/')[2]}-{name}"
            uploads.append(Upload(name, data, {key: value for key, value in entry.items() if key != "path"}))
    return uploads
