"""Move, merge and delete memories, and repair the links to them."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from okf import call
from okf.core import attachments, edges, owners
from okf.core.attachments import Upload
from okf.core.change import Change, revise, write
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import Conflict, InvalidInput, OkfError
from okf.format import anchors, links, media, meta, ownership, schema
from okf.format.document import Document
from okf.format.meta import several
from okf.format.relink import Relinker, distinct_links
from okf.format.text import fold_name, nfc
from okf.format.yaml12 import canonical
from okf.search.freshness import Freshness
from okf.search.snapshot import Snapshot
from okf.store import history
from okf.store.keys import Ref
from okf.store.store import Store
from okf.types import Content, Stored

# Deleting


def delete(context: Context, ref: Ref, if_revision: str | None) -> Stored:
    """Delete a memory with its attachments, and warn of the memories that this leaves hidden."""
    deleted = revise(context, ref, if_revision, lambda change: change.remove(ref))
    warn_of_superseded(context, ref)
    return deleted


def warn_of_superseded(context: Context, ref: Ref) -> None:
    """Warn of each memory that a deleted one had superseded. Search finds those only through their replacement."""
    try:
        hidden = edges.superseded_by(context, ref, freshness=Freshness.MAY_LAG)
    except OkfError as error:
        call.warn(f"Whether it had superseded other memories is not known. {error}")
        return
    for old in hidden:
        call.warn(
            f"{old} was superseded by it, and stays deprecated and out of search. "
            "To bring it back, remove its status and superseded_by."
        )


# Moving


@contextmanager
def _relinking(change: Change, moved: dict[str, str]) -> Iterator[tuple[Relinker, list[str]]]:
    """Yield a relinker for these moves, given as old path to new, and the files that may link to what moves."""
    change.files.surveyed = True
    listings = [path for path in change.store.scan().files if path.endswith("/index.md")]
    with change.context.search.snapshot() as snapshot:
        linkers = {edge.source for path in moved for edge in snapshot.edges(path) if edge.target == path}
        linkers.update(source for source, path in snapshot.asset_links() if path in moved)
        linkers.update(snapshot.unindexed())  # The graph does not know their links yet.
        relinker = Relinker(partial(_locate_target, change.store, snapshot), moved)
        yield relinker, sorted({*linkers, *listings} - moved.keys())


def _locate_target(store: Store, snapshot: Snapshot, source: str, target: str, kind: str) -> str | None:
    """Return the path that a link names: a memory's, or else any other file's.

    A path field may hold words or a project's path, so there the file must exist.
    """
    memory = snapshot.locate(source, target, kind)
    if memory or kind == "wiki":
        return memory
    path = nfc(links.locate(source, target))  # The target is as someone typed it.
    if kind == "link":
        return path
    candidates = [*links.candidates(source, target), path]
    return next((candidate for candidate in candidates if os.path.lexists(store.folder / candidate)), None)


def _attachment_moves(store: Store, old: Ref, new: Ref) -> dict[str, str]:
    """Map the path of each attachment of a memory to its path under the new key."""
    return {path: f"{media.folder(new.path)}/{path.rpartition('/')[2]}" for path in store.attached(old.path)}


def _repair_links(change: Change, relinker: Relinker, paths: Iterable[str]) -> None:
    """Rewrite the links in these files. A file that cannot be edited safely gets a warning."""
    for path in paths:
        data = change.files.read(path)
        if data is None:
            continue
        try:
            change.files.write(path, relinker.document(Document.parse(data), path, path).to_bytes())
        except InvalidInput as error:
            change.notices.append(f"The links in {path} were not repaired. {error}")


def move(context: Context, old: Ref, new: Ref, if_revision: str | None) -> Stored:
    """Give a memory a new key.

    Its attachments, history and counts go along, and the links to it and in it are repaired.
    """
    store = context.store
    store.require(old)
    new.check_portable()
    if fold_name(old.path) == fold_name(new.path):
        raise InvalidInput(f"{new} is the same name as {old}, case aside. Move it by way of another key.")

    def plan(change: Change) -> None:
        document = change.require(old, if_revision)
        change.warn_if_misrouted(new, document)
        change.refuse_secrets(new.path, "the key")
        moved = {old.path: new.path} | _attachment_moves(store, old, new)
        if any(change.files.read(path) is not None for path in moved.values()):
            raise Conflict(f"{new} exists already. Choose another key, or merge the two.")
        with _relinking(change, moved) as (relinker, linkers):

            def carried(path: str, data: bytes) -> bytes:
                if path == old.path:
                    with suppress(InvalidInput):  # A file that cannot be edited safely moves as it is.
                        return relinker.document(Document.parse(data), old.path, new.path).to_bytes()
                return data

            for before, after in moved.items():
                change.files.write(after, carried(before, change.files.read(before) or b""))
                change.files.write(before, None)
                change.files.expendable.add(before)
                for kept in history.lineage(store.history.kept(before)):
                    data = store.history.read(before, kept.revision)
                    if data is not None:
                        change.afterwards.append(partial(store.history.adopt, after, kept, carried(before, data)))
            _repair_links(change, relinker, linkers)
        change.afterwards.append(partial(store.history.note_move, old.path, new.path))
        change.afterwards.append(partial(store.usage.clear, new.path))
        change.afterwards.append(partial(store.usage.move, old.path, new.path))

    return write(context, new, plan, "moved")


# Merging


def merge(
    context: Context, target: Ref, names: Sequence[str], text: Content, *, revisions: Mapping[str, str], delete: bool
) -> Stored:
    """Merge memories into the target, all or nothing. The sources are superseded, or with `delete` removed."""
    named = dict.fromkeys(Ref.named(name, target.namespace) for name in several(names))
    sources = [ref for ref in named if ref != target]
    if not sources or meta.is_absent(text) or not isinstance(revisions, Mapping):
        raise InvalidInput("A merge needs a source other than the target, the merged text, and revisions by key.")
    read_at = {Ref.named(name, target.namespace): revision for name, revision in revisions.items()}

    def plan(change: Change) -> None:
        for ref, revision in read_at.items():
            change.guard(ref, revision)
        documents = {ref: change.require(ref) for ref in sources}
        for ref in (target, *sources):
            if not read_at.get(ref) and change.peek(ref):
                raise InvalidInput(
                    f"Give the revision of {ref} that you read, so that no later change is lost: in `revisions`, "
                    "or as --revision KEY=REV, from `okf get KEY --json`."
                )
        moved = {ref.path: target.path for ref in sources}
        carried: list[Upload] = []
        for ref in sources:
            for path, upload in _attachments_to_carry(change, ref, documents[ref], target).items():
                moved[path] = f"{media.folder(target.path)}/{upload.name}"
                change.files.write(moved[path], upload.data)
                carried.append(upload)
        with _relinking(change, moved) as (relinker, linkers):
            _write_target(change, relinker, target, text, documents)
            _repair_links(change, relinker, [path for path in linkers if path != target.path])
        attachments.attach(change, target, carried)
        for ref in sources:
            change.afterwards.append(partial(change.store.usage.move, ref.path, target.path))
            if delete:
                change.remove(ref)
            else:
                with change.draft(ref) as draft:
                    draft.keep(schema.LINKS, None)
        if not delete:
            edges.supersede(change, sources, target)
        change.clear_bad_outcomes(target)

    return write(context, target, plan)


def _write_target(
    change: Change, relinker: Relinker, target: Ref, text: Content, documents: dict[Ref, Document]
) -> None:
    """Write the merged memory, with the given text and the fields of all its sources."""
    if isinstance(text, str):
        text = relinker.without_links_to(text, target.path, {target.path, *(ref.path for ref in documents)})
        text = relinker.text(text, target.path, target.path)
    of_sources = [document.fields for document in documents.values()]
    statuses = set(map(meta.status, of_sources))
    with change.draft(target) as draft:
        if not draft.before:
            first = of_sources[0]
            status = "draft" if statuses == {"draft"} else None
            draft.set_fields(
                {"type": meta.concept_type(first), "title": meta.text(first.get("title")), "status": status}
            )
            if all(ownership.owner_of(ref.path, document.fields) for ref, document in documents.items()):
                draft.set_fields(owners.stamp(change.store))  # What was one person's stays so.
        elif meta.status(draft.fields) == "draft" and statuses - {"draft", "deprecated"}:
            draft.set_fields({"status": "stable"})  # A draft is not recalled, and the source no longer will be.
            change.notices.append(f"{target} is no longer a draft, since a current memory was merged into it.")
        draft.set_content(text)
        merged = _merged_fields(relinker, target, text, draft.fields, documents)
        if not merged[schema.ABOUT]:  # With no given anchors, the merged text decides, unless that was declined.
            del merged[schema.ABOUT]
            if any(fields.get(schema.ABOUT) == [] for fields in of_sources) and not draft.fields.get(schema.ABOUT):
                draft.set_fields({schema.ABOUT: []})
        for name, value in merged.items():
            draft.keep(name, value)
        now = change.now.timestamp()
        due = [fields for fields in (draft.fields, *of_sources) if now < meta.stale_at(fields) < math.inf]
        if due:
            soonest = min(due, key=meta.stale_at)
            draft.keep("stale_after", soonest["stale_after"])
        draft.revive()


def _merged_fields(
    relinker: Relinker, target: Ref, text: Content, own: Mapping[str, Any], documents: Mapping[Ref, Document]
) -> dict[str, Any]:
    """Return the target's list fields joined with those of the sources, and the highest importance."""
    every = [relinker.fields(own, target.path, target.path)]
    every += [relinker.fields(document.fields, ref.path, target.path) for ref, document in documents.items()]
    for fields in every[1:]:
        citation = _citation_of_resource(fields, every)
        if citation:
            fields["sources"] = [*meta.listed(fields.get("sources")), citation]

    def items_of(name: str) -> list[Any]:
        return [item for fields in every for item in meta.listed(fields.get(name))]

    merged: dict[str, Any] = {}
    for name, field in schema.FIELDS.items():
        if not field.is_gathered:
            continue
        items = items_of(name)
        if name == "sources":
            items = [item for item in items if not _cites(item, target)]
        if name == schema.ABOUT:
            items = [item for item in items if not anchors.from_entry(meta.mapping(item)).is_inferred]
        merged[name] = _distinct(name, items)
    merged["sources"] = _with_unique_ids(merged["sources"])
    typed_links = items_of(schema.LINKS) + _dropped_links(relinker, target, text, documents)
    merged[schema.LINKS] = distinct_links(typed_links, target.path)
    highest = max(map(meta.importance, every))
    if highest > meta.importance(own):
        merged[schema.IMPORTANCE] = highest
    return merged


def _citation_of_resource(fields: Mapping[str, Any], every: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """Return a `sources` entry for a merged memory's `resource`, unless it is cited already.

    The target can have only one `resource`.
    """
    resource = meta.text(fields.get("resource"))
    cited = [source.get("resource") for other in every for source in meta.mappings(other.get("sources"))]
    if not resource or resource in cited:
        return None
    author = meta.mapping(fields.get("generated")).get("by")
    return {"resource": resource, "author": author} if author else {"resource": resource}


def _cites(source: Any, ref: Ref) -> bool:
    """Tell whether an entry of `sources` names this memory."""
    resource = meta.text(meta.mapping(source).get("resource"))
    return links.locate(ref.path, resource) == ref.path


def _distinct(field_name: str, items: list[Any]) -> list[Any]:
    """Return the items of a list field without repeats, in order."""
    first: dict[str, Any] = {}
    for item in items:
        identity = (
            canonical(schema.identity(field_name, item)) if isinstance(item, dict) else meta.text(item).casefold()
        )
        first.setdefault(identity, item)
    return list(first.values())


def _with_unique_ids(sources: list[Any]) -> list[Any]:
    """Return the sources with unique ids. A source whose id is taken gets its position as a suffix."""
    taken = []
    unique = []
    for position, source in enumerate(sources, 1):
        label = meta.mapping(source).get("id")
        if label and label in taken:
            source = source | {"id": f"{label}-{position}"}
        taken.append(label)
        unique.append(source)
    return unique


def _dropped_links(
    relinker: Relinker, target: Ref, text: Content, documents: Mapping[Ref, Document]
) -> list[dict[str, Any]]:
    """Return a typed link for each link in a source's text that the merged text lacks."""

    def mentioned(path: str, body: str) -> set[str | None]:
        return {relinker.locate(path, link.target, "wiki" if link.wiki else "link") for link in links.in_body(body)}

    dropped = set()
    for ref, document in documents.items():
        dropped |= mentioned(ref.path, document.body)
    if isinstance(text, str):
        dropped -= mentioned(target.path, text)
    paths = sorted(path for path in dropped if path and path.endswith(".md") and path not in relinker.moved)
    return [{"to": links.relative(target.path, path), "type": links.MENTION, "strength": 0.5} for path in paths]


def _attachments_to_carry(change: Change, source: Ref, document: Document, target: Ref) -> dict[str, Upload]:
    """Return the source's attachments by path, under names that are free at the target."""
    uploads = {}
    for name, entry in media.entries(document.fields).items():
        path = f"{media.folder(source.path)}/{name}"
        data = change.files.read(path)
        if data is None:
            continue
        while change.files.read(f"{media.folder(target.path)}/{name}") not in (None, data):
            name = f"{source.key.rpartition('/')[2]}-{name}"
        details = {key: value for key, value in entry.items() if key != "path"}
        uploads[path] = Upload(name, data, details)
    return uploads
