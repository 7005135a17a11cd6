"""Whole files: reading an earlier version, bringing one back, and taking one from an editor."""

from okf.errors import InvalidInput, NotFound
from okf.format import fields as read
from okf.format import media
from okf.format.document import MAX_FILE, Document
from okf.memory import Stored
from okf.store import files
from okf.store.keys import Ref
from okf.store.store import Store
from okf.writing import Change, Writer


def earlier(store: Store, path: str, revision: str | None, unlike: bytes | None = None) -> bytes:
    """A kept version: the one named, else the newest that differs from `unlike`."""
    present = None if unlike is None else files.revision(unlike)
    kept = (version.revision for version in store.history.versions(path) if version.revision != present)
    if (data := store.history.read(path, revision or next(kept, ""))) is not None:
        return data
    what = f"revision {revision}" if revision else "earlier version"
    raise NotFound(f"No {what} of {Ref.of(path)} is kept on this machine. Its history lists what there is.")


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
        if old.body == document.body or read.updated(old.fields) != read.updated(document.fields):
            change.files.write(ref.path, data)
            return
        # New text under the old date: apply it as an edit, which stamps it.
        change.files.write(ref.path, document.with_body(old.body).to_bytes())
        with change.draft(ref) as draft:
            draft.set_rest(document.rest)

    return writer.write(ref, plan)
