"""Read a memory, list its versions, and bring one back."""

import re
from typing import TYPE_CHECKING

from okf import call
from okf.core import results
from okf.core.change import Change, write
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import InvalidInput, NotFound
from okf.format import media, meta, ownership, schema
from okf.format.document import Document
from okf.format.note import Note, revision_of
from okf.store import git
from okf.store.history import WRITTEN, Kept, is_of_branch
from okf.store.keys import Ref
from okf.store.store import Store
from okf.store.tracked import Blob
from okf.types import Memory, Results, Stored

if TYPE_CHECKING:
    from okf.reports import Version


def get(context: Context, ref: Ref, revision: str | None, at: str | None) -> Memory:
    """Read a memory as it is now, at a revision, or as git had it `at` a commit or a date."""
    store = context.store
    if revision or at:
        return results.memory(_read_version(store, ref, revision, at), store)
    if ownership.is_checkpoint(ref.path):
        from okf.core import checkpoint  # Other reads need none of it.

        memory = checkpoint.get(context, ref)
        if memory is None:
            raise store.not_found(ref)
    else:
        memory = results.memory(Note.parse(*store.require(ref)), store)
    if not context.is_paused:
        store.usage.count(ref.path, "retrieved")  # The result has the count from before.
    return memory


def _read_version(store: Store, ref: Ref, revision: str | None, at: str | None) -> Note:
    """Read the present or the committed file, unless `revision` names another version."""
    found = (ref.path, committed(store, ref.path, at)) if at else store.find(ref.path)
    if found:
        note = Note.parse(*found)
        if not revision or note.revision == revision:
            return note
    return Note.parse(ref.path, earlier(store, ref.path, revision))


def earlier(store: Store, path: str, revision: str | None, *, unlike: bytes | None = None) -> bytes:
    """Read the version that `revision` names, or else the latest one that differs from `unlike`."""
    data = store.history.read(path, revision or _previous_revision(store, path, unlike))
    if not revision and store.find(path) is None:
        data = _last_before_deletion(store, path, kept=data)
    if data is not None:
        return data
    if revision and re.fullmatch("[0-9a-f]{7,64}", revision):
        data = _read_from_other_branch(store, path, revision)
        if data is not None:
            return data
        with suppress(InvalidInput):  # Git knows no such commit.
            return committed(store, path, revision)
    what = f"revision {revision}" if revision else "earlier version"
    raise NotFound(f"No {what} of {Ref.of(path)} is kept on this machine. Its history lists what there is.")


def _last_before_deletion(store: Store, path: str, *, kept: bytes | None) -> bytes | None:
    """Choose between a deleted file's last version in the history and in git.

    Git's is the later one if a pull changed or deleted the file, or if no history could be kept for a while.
    """
    versions = store.history.kept(path)
    with suppress(git.Failed, git.NoRepository):
        last = store.tracked.past("HEAD", under=path).blobs.get(path)
        if not last:
            return kept
        in_git = store.tracked.read([Blob(path, last[0])])[0]
        if kept is None:
            return in_git
        is_known = any(version.revision == revision_of(in_git) for version in versions)
        was_deleted_as_it_is = versions[0].reason == "deleted" and _written_at(in_git) == _written_at(kept)
        return kept if is_known or was_deleted_as_it_is or _written_at(in_git) < _written_at(kept) else in_git
    return kept


def _written_at(data: bytes) -> float:
    """Return the time of a version in seconds since the epoch, or 0 if it is undated."""
    updated = meta.updated(Document.parse(data).fields)
    return updated.timestamp() if updated else 0


def _read_from_other_branch(store: Store, path: str, revision: str) -> bytes | None:
    from okf.search import branches

    return branches.read_revision(store, path, revision)


def _previous_revision(store: Store, path: str, present: bytes | None) -> str:
    """Return the revision before the present one, or an empty text. Warn if it is from another branch."""
    branch = store.tracked.branch()
    kept = store.history.previous(path, None if present is None else revision_of(present), branch)
    if kept and not is_of_branch(kept, branch):
        call.warn(f"This branch has no earlier version of {Ref.of(path)}. This one is from the branch {kept.branch}.")
    return kept.revision if kept else ""


def committed(store: Store, path: str, point: str) -> bytes:
    """Read the file as git has it at a revision or a date."""
    tracked = store.tracked
    blobs = [blob for blob in tracked.tree(git.commit_at(tracked.place, point), path) if blob.path == path]
    if not blobs:
        raise NotFound(f"Git has no memory {Ref.of(path)} at {point}. Its history lists the commits that do.")
    return tracked.read(blobs)[0]


def history(store: Store, ref: Ref) -> "Results[Version]":
    """List a memory's local versions and its commits, newest first."""
    from okf.reports import Version

    found = store.find(ref.path)
    versions = store.history.versions(ref.path, revision_of(found[1]) if found else None)
    try:
        for commit in store.tracked.log(found[0] if found else ref.path):
            versions.append(
                Version(commit.name, commit.time, "committed", author=commit.author, subject=commit.subject)
            )
        if git.is_shallow(store.tracked.place):
            call.warn(f"Older commits are not listed. {git.SHALLOW}")
    except git.NoRepository:
        pass
    except git.Failed as error:
        if not (versions or found):
            raise
        call.warn(f"Commits are not listed. {error}")
    if not (versions or found):
        raise store.not_found(ref)
    return Results(sorted(versions, key=lambda version: version.time, reverse=True))


def restore(context: Context, ref: Ref, revision: str | None, if_revision: str | None) -> Stored:
    """Write an earlier version back, with the attachments that it had."""

    def plan(change: Change) -> None:
        present = change.guard(ref, if_revision)
        if present is not None and revision == revision_of(present):
            return
        data = earlier(change.store, ref.path, revision, unlike=present)
        kept = [one for one in change.store.history.kept(ref.path) if one.revision == revision]
        is_foreign = not any(is_of_branch(one, change.store.tracked.branch()) for one in kept)
        if present is not None and revision == revision_of(data) and is_foreign:
            change.notices.append(f"This replaced the text that was here. Its revision was {revision_of(present)}.")
        change.files.write(ref.path, data)
        _restore_attachments(change, ref, present, data, revision)

    return write(context, ref, plan)


def _restore_attachments(change: Change, ref: Ref, present: bytes | None, restored: bytes, asked: str | None) -> None:
    """Give a memory the attachments of the version that is restored. `asked` is the revision or commit that was named.

    The hash in a memory knows nothing of an edit by hand. So an undo takes each file as the undone change found it,
    and a commit's files come from that commit. Otherwise a file stays as it is if both versions list it alike.
    """
    store = change.store
    folder = media.folder(ref.path)
    listed = media.entries(Document.parse(present or b"").fields)
    wanted = media.entries(Document.parse(restored).fields)
    for name in listed.keys() - wanted.keys():
        change.files.write(f"{folder}/{name}", None)
    commit = asked if asked != revision_of(restored) else None
    undone = None if commit else _undone_change(store, ref.path, present, restored)
    for name, entry in wanted.items():
        path = f"{folder}/{name}"
        on_disk = change.files.read(path)
        data = None
        if undone:
            data = _displaced_with(store, path, undone)
        elif commit:
            with suppress(NotFound, InvalidInput):
                data = committed(store, path, commit)
        if data is None and (on_disk is None or listed.get(name) != entry):
            data = _listed_file(change, path, meta.text(entry.get(schema.HASH)))
        if data is None or data == on_disk:
            continue
        if on_disk is not None and revision_of(on_disk) != listed.get(name, {}).get(schema.HASH):
            change.notices.append(f"{name} had been changed by hand, and was replaced. Restore again to undo that.")
        change.files.write(path, data)


def _undone_change(store: Store, path: str, present: bytes | None, restored: bytes) -> Kept | None:
    """Return the record of okf's last change of a memory, if that change turned `restored` into `present`."""
    last = next((kept for kept in store.history.kept(path) if kept.reason != WRITTEN), None)
    successor = None if present is None else revision_of(present)
    return last if last and (last.revision, last.successor) == (revision_of(restored), successor) else None


def _displaced_with(store: Store, path: str, record: Kept) -> bytes | None:
    """Return what a file held, if the change that left this record replaced or deleted it too."""
    for kept in store.history.kept(path):
        if kept.reason != WRITTEN and kept.micros == record.micros:  # The records of one change have one time.
            return store.history.read(path, kept.revision)
    return None


def _listed_file(change: Change, path: str, revision: str) -> bytes | None:
    """Return the attachment with this hash. If that is lost, warn, and return its last version if there is one."""
    store = change.store
    data = store.history.read(path, revision)
    if data is None:
        data = _read_from_other_branch(store, path, revision)
    if data is not None:
        return data
    data = change.files.read(path)
    if data is None:
        with suppress(NotFound):
            data = earlier(store, path, None)
    name = path.rpartition("/")[2]
    if data is None:
        change.notices.append(f"No copy of {name} is kept. Attach it again, or detach it.")
    elif revision and revision_of(data) != revision:
        change.notices.append(f"The version of {name} that the memory lists is not kept, so it has the last one.")
    return data
