"""Remove every trace of a memory from this machine, and name the copies that are not okf's to remove.

Nothing undoes a purge, so it erases only what is certainly this memory's. What merely resembles it is named.
"""

import os
import posixpath
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from okf import call
from okf.continuity import automatic, captures
from okf.core import edges, guards, results
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.curation.move import warn_of_superseded
from okf.debug import suppress
from okf.errors import InvalidInput, OkfError, StorageError, printable
from okf.format import links, markdown, media, meta, ownership, schema, secrets
from okf.format.document import Document
from okf.format.note import Note, revision_of
from okf.format.text import splice
from okf.recall import rules
from okf.recall.exported import exported_files
from okf.reports import Purged
from okf.search import branches
from okf.store import conversations, files, git, history
from okf.store.files import scan
from okf.store.keys import Ref, is_memory
from okf.store.store import Store

_TEMPLATE_USES = 5  # A line that so many memories have is part of a template.
_SIGNIFICANT_LENGTH = 12  # characters; a shorter line may stand in any text


class _Traces:
    """The texts that a memory has had, for recognising its versions, copies and quotations."""

    def __init__(self) -> None:
        self.attachment_names: set[str] = set()
        self.attachment_revisions: set[str] = set()
        self._bodies: set[str] = set()
        self._lines: set[str] = set()
        self._revisions: set[str] = set()
        self._identities: set[tuple[str, ...]] = set()

    def add(self, data: bytes) -> None:
        """Add one version of the memory."""
        document = Document.parse(data)
        self._revisions.add(revision_of(data))
        if meta.updated(document.fields):  # Two undated notes may differ in nothing but their links.
            self._identities.add(_identity_without_links(document))
        self.attachment_names.update(media.entries(document.fields))
        self.attachment_revisions.update(attachment_revisions(document))
        if document.body.strip():
            self._bodies.add(_single_spaced(document.body))
        lines = (_single_spaced(line) for line in markdown.without_markup(document.body).split("\n"))
        self._lines.update(line for line in lines if len(line) >= _SIGNIFICANT_LENGTH)

    def is_exact_version(self, data: bytes) -> bool:
        return revision_of(data) in self._revisions

    def is_version(self, data: bytes) -> bool:
        """Tell whether the data is a version of the memory, perhaps with its links repaired by a move."""
        return self.is_exact_version(data) or _identity_without_links(Document.parse(data)) in self._identities

    def found_in(self, document: Document) -> set[str]:
        """Return the whole versions and the lines of the memory that another document holds."""
        carried = meta.mappings(document.fields.get(schema.UNSEEN))  # checkpoints that it replaced unseen
        words = _single_spaced(
            "\n".join([document.body, *(meta.text(entry.get("text")) for entry in carried)])
        ).casefold()
        significant = (piece for piece in self._lines | self._bodies if len(piece) >= _SIGNIFICANT_LENGTH)
        found = {piece for piece in significant if piece.casefold() in words}
        return found | {body for body in self._bodies if body.casefold() == words}

    def holders(self, found: dict[str, set[str]]) -> list[str]:
        """Return the names that hold more than the lines of a common template.

        `found` has the answer of `found_in` for each name.
        """
        counts = Counter(piece for pieces in found.values() for piece in pieces)
        own = {piece for piece, count in counts.items() if piece in self._bodies or count < _TEMPLATE_USES}
        return [name for name, pieces in found.items() if pieces & own]

    def is_quoted_in(self, text: str) -> bool:
        """Tell whether a text holds a line of the memory, with or without its secrets."""
        words = _single_spaced(text)
        return any(piece in words or secrets.redact(piece) in words for piece in self._lines | self._bodies)


def attachment_revisions(document: Document) -> set[str]:
    """Return the hashes of the attachments that a document lists."""
    return {meta.text(entry.get(schema.HASH)) for entry in media.entries(document.fields).values()}


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _identity_without_links(document: Document) -> tuple[str, ...]:
    """Return the text, title, author and time of a version, leaving out link targets, which a move rewrites."""
    fields = document.fields
    body = splice(document.body, [(link.start, link.end, "") for link in links.in_body(document.body)])
    return body.strip(), meta.text(fields.get("title")), meta.author(fields), str(meta.updated(fields))


_SHOWN = 10


@dataclass
class _ToErase:
    """What is to be erased from the state folder."""

    paths: set[str]  # the keys that the memory has had, where they are known
    versions: set[Path] = field(default_factory=set)


def purge_memory(context: Context, ref: Ref, if_revision: str | None) -> Purged:
    """Delete a memory, and erase it from the history and the caches.

    It also works on a memory that is deleted already, and so can be run again if it is interrupted.
    """
    if context.caller.agent:
        raise InvalidInput("An agent cannot purge, since nothing undoes it. Ask a person to run `okf delete --purge`.")
    store = context.store
    if ref.path in guards.verified(store) and not context.caller.is_local_person:
        raise InvalidInput(f"The user verified the guards of {ref}, so only they can purge it, at their own terminal.")
    context.require_writable()
    if store.tracked.omitted([ref.path]):
        raise store.not_found(ref)
    versions = _known_versions(store, ref)
    records = _handoffs_naming(context, ref)

    def plan(change: Change) -> None:
        if change.guard(ref, if_revision) is not None:
            change.remove(ref)
            change.files.expendable.update(change.files.wanted)
        _remove_from_listing(change, ref)
        for record in records:
            _remove_link(change, record, ref)

    # The rule files are written again below, so there is no need to say that they are stale.
    change, _ = apply(replace(context, caller=replace(context.caller, after_change=lambda _: None)), plan)
    last = change.files.seen[ref.path] or versions[0]
    traces = _Traces()
    for data in (last, *versions):
        traces.add(data)
    to_erase = _own_versions(store, ref, traces)
    _warn_of_other_versions(store, ref)
    commits = _commits_holding(store, to_erase.paths, traces)
    resembling = _add_copies(store, to_erase, traces)
    with files.explained("purge", ref.path):
        for path in to_erase.paths:
            store.history.note_purge(path, change.now)
    # The cache goes first: as long as there is a history, an interrupted purge can be run again.
    with files.explained("purge the cache of", ref.path):
        context.search.erase()
    with store.locked(), files.explained("purge", ref.path):
        _erase(store, to_erase)
        conversations.erase(store.identity.shared, to_erase.paths)
        guards.erase(store, [ref.path])
    _export_again(context)
    quoting = [capture.id for capture in captures.every(context.home.store) if traces.is_quoted_in(capture.text)]
    _warn_of_names(
        commits, "These commits brought it in: {}. Only rewriting git's history removes it, so revoke any secret."
    )
    _warn_of_names(
        quoting, f"These captures still hold it: {{}}. Their files are in {captures.folder(context.home.store)}."
    )
    _warn_of_names(_files_holding(store, ref, traces), "These files still hold its text, or link to it: {}.")
    _warn_of_names(
        resembling, "Earlier versions of these hold its text too: {}. Purge them, if they should go as well."
    )
    warn_of_superseded(context, ref)
    note = Note.parse(ref.path, last)._replace(problems=[])
    return Purged(**results.memory_fields(note, store), outcome="purged", commits=commits, captures=quoting)


def _known_versions(store: Store, ref: Ref) -> list[bytes]:
    """Return the file and its local versions, newest first, or else the versions that git has."""
    found = store.find(ref.path)
    versions = [found[1]] if found else []
    versions += filter(None, (store.history.read(ref.path, kept.revision) for kept in store.history.kept(ref.path)))
    if not versions:
        with suppress(git.NoRepository):
            git.require(store.tracked.place)
            versions = store.tracked.read([blob for _, blob in store.tracked.every_version() if blob.path == ref.path])
    if not versions:
        raise store.not_found(ref)
    return versions


def _warn_of_other_versions(store: Store, ref: Ref) -> None:
    """Warn of erased versions from other branches, or of an earlier memory with this key.

    The person may not have had those in mind.
    """
    versions = store.history.kept(ref.path)
    earlier = len(versions) - len(history.lineage(versions))
    if earlier:
        call.warn(f"The versions of an earlier, deleted memory with this key were removed too ({earlier}).")
    here = store.tracked.branch()
    branches = {str(kept.branch) for kept in versions if not history.is_of_branch(kept, here)}
    _warn_of_names(sorted(branches), "Its versions from these branches were removed too: {}.")


def _handoffs_naming(context: Context, ref: Ref) -> list[Ref]:
    """Find the records of handoffs that link to a memory. The link holds its key, which is made from its text."""
    paths = filter(is_memory, context.store.scan(f"{ref.namespace}/{ownership.FOLDERS['Handoff']}").files)
    documents = {path: Document.parse(context.store.read_exact(path) or b"") for path in paths}
    return [Ref.of(path) for path, document in documents.items() if _is_handoff_naming(path, document, {ref.path})]


def _is_handoff_naming(path: str, document: Document, purged: set[str]) -> bool:
    """Tell whether a document is the record of a handoff that links to one of the purged paths."""
    targets = (meta.text(link.get("to")) for link in meta.mappings(document.fields.get(schema.LINKS)))
    is_record = meta.concept_type(document.fields) == "Handoff"
    return is_record and any(links.locate(path, target) in purged for target in targets)


def _remove_link(change: Change, record: Ref, purged: Ref) -> None:
    """Remove the links to the purged memory from the record of a handoff."""
    with change.draft(record) as draft:
        listed = meta.mappings(draft.fields.get(schema.LINKS))
        draft.keep(schema.LINKS, [link for link in listed if not edges.points_at(record, link, purged)])


def _export_again(context: Context) -> None:
    """Write the rule files anew, if the project has any."""
    names = exported_files(context.store.project)
    try:
        changed = [edit.path for edit in rules.export(context, check=False)] if names else []
    except OkfError as error:
        call.warn(f"The rule files could not be exported again. {error}")
        _warn_of_names(names, "These may still hold its text: {}.")
    else:
        _warn_of_names(
            changed, "These rule files were exported again: {}. Commits that have them may still hold its text."
        )


def _listing_of(path: str) -> str:
    """Return the path of the `index.md` in which `okf toc` lists a memory."""
    return f"{posixpath.dirname(path)}/index.md"


def _has_link_to(listing: str, text: str, path: str) -> bool:
    """Tell whether some text of a listing links to a path."""
    return any(links.locate(listing, link.target) == path for link in links.in_body(text))


def _remove_from_listing(change: Change, ref: Ref) -> None:
    """Remove the memory's line from its folder's `index.md`."""
    listing = _listing_of(ref.path)
    document = Document.parse(change.files.read(listing) or b"")
    lines = document.rest.splitlines(keepends=True)
    kept = [line for line in lines if not (line.startswith("* [") and _has_link_to(listing, line, ref.path))]
    if kept != lines and not document.lossy:
        change.files.write(listing, document.with_rest("".join(kept)).to_bytes())


def _own_versions(store: Store, ref: Ref, traces: _Traces) -> _ToErase:
    """Collect the memory's versions under this key and the keys that it was moved from, and add them to `traces`."""
    own = store.history.folder(ref.path)
    to_erase = _ToErase({ref.path}, {own / kept.name for kept in history.listing(own)})
    for move in [*store.history.moves(ref.path), *_renames_by_hand(store, ref, traces)]:
        folder = store.history.folder(move.source)
        to_erase.paths.add(move.source)
        for kept in history.lineage([kept for kept in history.listing(folder) if kept.micros <= move.micros]):
            to_erase.versions.add(folder / kept.name)
            traces.add(_read_version(folder / kept.name))
    return to_erase


def _renames_by_hand(store: Store, ref: Ref, traces: _Traces) -> list[history.Move]:
    """Find the keys that the memory was renamed from outside okf.

    Such a key is gone, though okf never deleted it, and its last version is this memory's to the byte.
    """
    moves = []
    for folder in store.history.folders():
        path = history.path_of(folder)
        versions = history.listing(folder)
        if not path or path == ref.path or not versions or versions[0].reason != history.WRITTEN:
            continue
        if traces.is_exact_version(_read_version(folder / versions[0].name)) and not store.find(path):
            moves += [history.Move(path, versions[0].micros), *store.history.moves(path)]
    return moves


def _add_copies(store: Store, to_erase: _ToErase, traces: _Traces) -> list[str]:
    """Add to `to_erase` the memory's attachments, its entries in listings and handoffs, and the copies that a move by
    release 0.1.0 left.

    Return the names of other memories whose versions hold its text.
    """
    listings = {store.history.folder(_listing_of(path)): path for path in to_erase.paths}
    resembling: dict[str, set[str]] = defaultdict(set)
    attachments: list[tuple[Path, str]] = []
    in_use: set[str] = set()  # attachments that other memories list, in any version
    for path in filter(is_memory, scan(store.folder).files):
        with suppress(StorageError):
            in_use |= attachment_revisions(Document.parse(store.read_exact(path) or b""))
    for folder in store.history.folders():
        for kept in history.listing(folder):
            version = folder / kept.name
            if version in to_erase.versions:
                continue
            if kept.revision in traces.attachment_revisions:
                attachments.append((version, kept.revision))
                continue
            data = _read_version(version)
            document = Document.parse(data)
            listed = listings.get(folder)
            if traces.is_version(data) or (listed and _has_link_to(_listing_of(listed), document.body, listed)):
                to_erase.versions.add(version)
                continue
            if _is_handoff_naming(history.path_of(folder) or "", document, to_erase.paths):
                to_erase.versions.add(version)
                continue
            in_use |= attachment_revisions(document)
            resembling[printable(history.path_of(folder) or os.fspath(folder))] |= traces.found_in(document)
    to_erase.versions.update(version for version, revision in attachments if revision not in in_use)
    for path in to_erase.paths:
        if store.find(path):  # Another memory has this key now, and these may be its attachments.
            continue
        for name in traces.attachment_names:
            folder = store.history.folder(f"{media.folder(path)}/{name}")
            to_erase.versions.update(folder / kept.name for kept in history.listing(folder))
    return traces.holders(resembling)


def _read_version(version: Path) -> bytes:
    return files.read_inside(version.parent, version.name) or b""


def _commits_holding(store: Store, paths: set[str], traces: _Traces) -> list[str]:
    """Return the commits that brought in a version of the memory, under one of its keys or as a copy."""
    tracked = store.tracked
    try:
        git.require(tracked.place)
        committed = tracked.every_version()
        staged = tracked.staged()
        blobs = sorted(blob for blob in {*(blob for _, blob in committed), *staged} if blob.path.endswith(".md"))
        contents = dict(zip(blobs, tracked.read(blobs), strict=True))
    except git.NoRepository:
        return []
    except StorageError as error:
        call.warn(f"Which commits hold it is not known. {error}")
        return []
    gone = {path for path in paths if not store.find(path)}
    # A clone has no local history. There, a version that stands under two keys shows a move.
    seen = _Traces()
    for blob in blobs:
        if blob.path in gone:
            seen.add(contents[blob])
    copies = {blob for blob in blobs if traces.is_version(contents[blob]) or seen.is_version(contents[blob])}
    gone |= {blob.path for blob in copies if not store.find(blob.path)}
    ours = copies | {blob for blob in blobs if blob.path in gone}
    if git.is_shallow(tracked.place):
        call.warn(f"Older commits may hold it too. {git.SHALLOW}")
    if ours.intersection(staged):
        call.warn("Git's index still holds it, so the next commit would too. Stage the deletion with `git add`.")
    attached = tuple(media.folder(path) + "/" for path in gone)
    return list(dict.fromkeys(commit for commit, blob in committed if blob in ours or blob.path.startswith(attached)))


def _erase(store: Store, to_erase: _ToErase) -> None:
    """Delete the collected versions, and every other file of the state folder that may name the memory."""
    for version in to_erase.versions:
        files.delete(version)
    for folder in {version.parent for version in to_erase.versions}:
        if folder.is_dir() and not history.listing(folder):
            shutil.rmtree(folder)  # with its key, and any temporary file that a killed process left
    store.usage.erase(path for path in to_erase.paths if not store.find(path))
    shared = store.identity.shared
    for state in (shared, *shared.glob("worktrees/*")):
        files.delete(state / automatic.LOG)
        files.delete(state / "changes")  # It lists keys, and a key may be made from the text.
        for journal in state.glob("journal.damaged-*"):
            if any(path.encode() in journal.read_bytes() for path in to_erase.paths):
                files.delete(journal)
    for leftover in (*store.folder.rglob(".okf-*.tmp"), *store.folder.rglob(".okf-*.old")):
        files.delete(leftover)


def _files_holding(store: Store, ref: Ref, traces: _Traces) -> list[str]:
    """Return the files of the vault, and of other worktrees, that hold the memory's text or link to it.

    A link counts since a key may be made from the text.
    """
    naming = []
    quoting = {}
    for folder in (store.folder, *(sibling.folder for sibling in branches.sibling_projects(store))):
        for path in scan(folder).files:
            with suppress(StorageError):
                name = printable(path if folder == store.folder else os.fspath(folder / path))
                document = Document.parse(files.read_inside(folder, path) or b"")
                quoting[name] = traces.found_in(document)
                targets = (link.target for link in links.stated_links(document.fields, document.body))
                if path == ref.path or any(ref.path in links.candidates(path, target) for target in targets):
                    naming.append(name)
    return sorted({*naming, *traces.holders(quoting)})


def _warn_of_names(names: list[str], message: str) -> None:
    """Warn with the first few names in place of the message's `{}`, unless there are none."""
    if names:
        more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
        call.warn(message.replace("{}", ", ".join(names[:_SHOWN]) + more, 1))
