"""A memory's versions: reading one, bringing one back, and taking a new one whole from an editor."""

import re
from contextlib import suppress

from okf import git
from okf.errors import InvalidInput, NotFound
from okf.format import fields as read
from okf.format import media
from okf.format.document import MAX_FILE, Document
from okf.memory import Memory, Note, Results, Stored
from okf.store import files
from okf.store.history import Version
from okf.store.keys import Ref
from okf.store.store import Store
from okf.writing import Change, Writer


def get(writer: Writer, ref: Ref, revision: str | None, at: str | None) -> Memory:
    """A retrieval of the present version is counted, after its record is read."""
    store = writer.store
    found = (
        (ref.path, committed(store, ref.path, at)) if at else store.find(ref.path) if revision else store.require(ref)
    )
    if not found or revision not in (None, "", files.revision(found[1])):
        found = ref.path, earlier(store, ref.path, revision)
    memory = Memory.of(Note.parse(*found), store, store.take_notices())
    if not (revision or at):
        if ref.key == read.CHECKPOINT_KEY:
            writer.session.set(store, ref.path, ["read", memory.revision])
        if not writer.session.is_paused(writer.home):
            store.usage.count(ref.path, "retrieved")
    return memory


def earlier(store: Store, path: str, revision: str | None, unlike: bytes | None = None) -> bytes:
    """A kept version: the one named, else the newest that differs from `unlike`."""
    present = None if unlike is None else files.revision(unlike)
    kept = (version.revision for version in store.history.versions(path) if version.revision != present)
    if (data := store.history.read(path, revision or next(kept, ""))) is not None:
        return data
    if revision and re.fullmatch("[0-9a-f]{7,64}", revision):
        with suppress(InvalidInput):
            return committed(store, path, revision)
    what = f"revision {revision}" if revision else "earlier version"
    raise NotFound(f"No {what} of {Ref.of(path)} is kept on this machine. Its history lists what there is.")


def committed(store: Store, path: str, point: str) -> bytes:
    """The file as git has it at a revision or a date."""
    if blob := git.tree(store.project, store.folder, git.commit_at(store.project, point), path).get(path):
        return git.blobs(store.project, [blob])[0]
    raise NotFound(f"Git has no memory {Ref.of(path)} at {point}. Its history lists the commits that do.")


def history(store: Store, ref: Ref) -> Results[Version]:
    found = store.find(ref.path)
    commits = git.log(store.project, store.folder / (found[0] if found else ref.path))
    kept = store.history.versions(ref.path)
    kept += [Version(commit.name, commit.time, "committed", None, commit.author, commit.subject) for commit in commits]
    if not (kept or found):
        raise store.not_found(ref)
    return Results(sorted(kept, key=lambda version: version.time, reverse=True), store.take_notices())


def restore(writer: Writer, ref: Ref, revision: str | None, if_revision: str | None) -> Stored:
    def plan(change: Change) -> None:
        present = change.guard(ref, if_revision)
        if present is not None and revision == files.revision(present):
            return
        change.files.write(ref.path, data := earlier(change.store, ref.path, revision, present))
        wanted = media.entries(Document.parse(data).fields)
        for name in media.entries(Document.parse(present or b"").fields) | wanted:
            path, history = f"{media.folder(ref.path)}/{name}", change.store.history
            if name not in wanted:
                change.files.write(path, None)
            elif kept := history.read(path, read.text(wanted[name].get(media.HASH))):
                change.files.write(path, kept)
            elif change.files.read(path) is None and history.versions(path):
                change.files.write(path, earlier(change.store, path, None))

    return writer.write(ref, plan)


def rewrite(writer: Writer, ref: Ref, data: bytes, if_revision: str | None) -> Stored:
    from okf.format.checks import check_fields

    if not isinstance(data, bytes) or len(data) > MAX_FILE:
        raise InvalidInput(f"Give the whole file as bytes, at most {MAX_FILE >> 20} MB.")
    document = Document.parse(data)
    changed = files.revision(data) != if_revision
    for line, message, error in document.problems or check_fields(document):
        if error and changed:
            raise InvalidInput(f"Line {line}: {message}.")

    def plan(change: Change) -> None:
        old = change.require(ref, if_revision)
        change.screen(document.text, "the file", old.text)
        if old.body == document.body or read.updated(old.fields) != read.updated(document.fields):
            change.files.write(ref.path, data)
            return
        # New text under the old date: apply it as an edit, which stamps it.
        change.files.write(ref.path, document.with_body(old.body).to_bytes())
        with change.draft(ref) as draft:
            draft.set_rest(document.rest)

    return writer.write(ref, plan)
