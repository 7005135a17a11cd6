"""Read a memory, list its versions, and bring one back."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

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
from okf.store.history import WRITTEN, is_of_branch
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
        wanted = media.entries(Document.parse(data).fields)
        for name in media.entries(Document.parse(present or b"").fields).keys() - wanted.keys():
            change.files.write(f"{media.folder(ref.path)}/{name}", None)
        listings = _listings(change.store, ref) if wanted else {}
        for name, entry in wanted.items():
            _restore_attachment(change, f"{media.folder(ref.path)}/{name}", _Listed.of(entry), listings.get(name, []))

    return write(context, ref, plan)


class _Listed(NamedTuple):
    """An attachment as a memory lists it. An edit of the file by hand does not change this."""

    revision: str
    made_from: str

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "_Listed":
        return cls(meta.text(entry.get(schema.HASH)), meta.text(entry.get(schema.MADE_FROM)))


def _restore_attachment(change: Change, path: str, wanted: _Listed, listings: list[_Listed]) -> None:
    """Restore the version of an attachment that the memory lists, with any edit that was made to it by hand.

    If that is lost and the file is gone, restore the newest one. `listings` are the file's, as `_listings` gives them.
    """
    data = change.files.read(path)
    present = None
    if listings and data is not None:
        present, *listings = listings
        is_another_version = any(one.revision == revision_of(data) for one in listings)
        if present == wanted and not is_another_version:
            return
    revision = wanted.revision
    if listings[:1] == [wanted]:  # It was the last to go, so the history has the file as it then was.
        revision = _last_displaced(change.store, path, successor=present.revision if present else None) or revision
    kept = change.store.history.read(path, revision)
    if kept is None:
        kept = _read_from_other_branch(change.store, path, revision)
    if kept is not None:
        change.files.write(path, kept)
    elif data is None and change.store.history.kept(path):
        change.files.write(path, earlier(change.store, path, None))


def _listings(store: Store, ref: Ref) -> dict[str, list[_Listed]]:
    """Map each attachment's name to the ways in which a memory has listed it on this branch, the newest first."""
    branch = store.tracked.branch()
    kept = dict.fromkeys(one.revision for one in store.history.kept(ref.path) if is_of_branch(one, branch))
    found: dict[str, list[_Listed]] = {}
    for data in (store.read_exact(ref.path), *(store.history.read(ref.path, revision) for revision in kept)):
        for name, entry in media.entries(Document.parse(data or b"").fields).items():
            found.setdefault(name, []).append(_Listed.of(entry))
    return {name: list(dict.fromkeys(listings)) for name, listings in found.items()}


def _last_displaced(store: Store, path: str, *, successor: str | None) -> str | None:
    """Return the revision that a file had before okf's last change of it, if that change left `successor`.

    A `successor` of None stands for a deletion.
    """
    branch = store.tracked.branch()
    for kept in store.history.kept(path):
        is_successor = kept.reason == WRITTEN and kept.revision == successor
        if is_of_branch(kept, branch) and not is_successor:
            return kept.revision if kept.reason != WRITTEN and kept.successor == successor else None
    return None
