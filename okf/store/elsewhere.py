"""Memories that this checkout lacks: in other worktrees, on unmerged branches, and from branches that are gone."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from okf.errors import StorageError
from okf.format import meta
from okf.format.document import Document
from okf.format.note import revision_of
from okf.format.text import nfc
from okf.store import files, git, history, places
from okf.store.files import scan
from okf.store.git import Checkout
from okf.store.keys import is_inside, is_memory
from okf.store.store import Store
from okf.store.tracked import Blob, Past, Tracked

GONE = "deleted branch"


class Found(NamedTuple):
    path: str
    data: bytes
    origin: str


class Sibling(NamedTuple):
    """The project in another checkout of its repository."""

    checkout: Checkout
    project: Path
    folder: Path


def siblings(store: Store) -> list[Sibling]:
    own = git.checkout_around(store.tracked.place)
    if own is None or not store.project.is_relative_to(own.top):  # or the vault is a submodule
        return []
    found = []
    for other in own.siblings():
        project = other.top / store.project.relative_to(own.top)
        with suppress(StorageError):
            found.append(Sibling(other, project, places.vault_folder(project)))
    return found


def in_worktrees(store: Store) -> list[Found]:
    """What each has added or changed since it parted from this one, whether that is committed or not."""
    return _new_to(store, list(_worktree_files(store)), ["HEAD"])


def anywhere(store: Store) -> list[Found]:
    """Those of worktrees first, since they are the most current."""
    live = [*_worktree_files(store), *_branch_files(store)]
    # What a branch that is gone passed on to another is that one's now, to keep, change or delete.
    abandoned = _new_to(store, list(_abandoned_files(store)), ["HEAD", "--branches"])
    abandoned = _as_last_committed(store, abandoned)
    return _new_to(store, live, ["HEAD"]) + abandoned


def read(store: Store, path: str, revision: str) -> bytes | None:
    """A file at this revision, from another worktree or the tip of a branch, which may be deleted."""
    for sibling in siblings(store):
        with suppress(StorageError):
            data = files.read_inside(sibling.folder, path)
            if data is not None and revision_of(data) == revision:
                return data
    tracked = store.tracked
    with suppress(git.Failed, git.NoRepository):
        blobs = {blob for tip in tracked.tips().values() for blob in tracked.tree(tip, path) if blob.path == path}
        blobs.update(Blob(path, name) for name in tracked.past("--reflog").blobs.get(path, [])[:1])
        return next((data for data in tracked.read(list(blobs)) if revision_of(data) == revision), None)
    return None


def _worktree_files(store: Store) -> Iterator[Found]:
    here = git.current_head(store.project).commit
    for sibling in siblings(store):
        tracked = Tracked(sibling.project, sibling.folder)
        if not os.path.isdir(sibling.folder):
            continue
        base = git.ask(sibling.project, "merge-base", "HEAD", here) if here else None
        paths = {*tracked.differing(base), *tracked.ignored()} if base else scan(sibling.folder).files
        origin = f"worktree {os.path.relpath(sibling.project, store.project)} on {sibling.checkout.branch()}"
        for path in sorted(filter(_is_memory, paths)):
            with suppress(StorageError):
                data = files.read_inside(sibling.folder, path)
                if data is not None:
                    yield Found(nfc(path), data, origin)


def _branch_files(store: Store) -> Iterator[Found]:
    tracked = store.tracked
    checked_out = {sibling.checkout.branch() for sibling in siblings(store)}
    origins: dict[Blob, str] = {}
    for name, tip in tracked.tips(unmerged=True).items():
        if name not in checked_out:
            for blob in tracked.added_by(tip):
                if _is_memory(blob.path):
                    origins.setdefault(blob, f"branch {name}")
    for (blob, origin), data in zip(origins.items(), tracked.read(list(origins)), strict=True):
        yield Found(nfc(blob.path), data, origin)


def _abandoned_files(store: Store) -> Iterator[Found]:
    """The last that okf wrote on each branch that no checkout has. It may never have been committed."""
    in_use = [store.tracked.branch(), *(sibling.checkout.branch() for sibling in siblings(store))]
    checked_out = set(map(history.short_branch, in_use))
    existing = set(map(history.short_branch, store.tracked.tips()))
    for folder in store.history.folders():
        versions = history.listing(folder)
        last = {kept.branch: kept for kept in reversed(versions) if kept.branch and kept.branch not in checked_out}
        replaced = {kept.revision for kept in versions if kept.reason == "replaced"}
        for branch, kept in last.items():
            path = history.path_of(folder)
            if kept.reason == history.WRITTEN and kept.revision not in replaced and path and _is_memory(path):
                data = store.history.read(path, kept.revision)
                origin = f"branch {branch}, never committed" if branch in existing else f"{GONE} {branch}"
                if data is not None:
                    yield Found(path, data, origin)


def _is_memory(path: str) -> bool:
    return is_memory(path) and is_inside(path)


def _new_to(store: Store, found: list[Found], revisions: list[str]) -> list[Found]:
    """Without what these revisions have had already, or have deleted since, and without what was purged."""
    if not found:
        return []
    past = store.tracked.past(*revisions)
    kept = []
    for one in found:
        if _blob_names(one.data).intersection(past.blobs.get(one.path, ())):
            continue
        removed = max(past.deletions.get(one.path, 0), store.history.purged_at(one.path) or 0)
        if not removed or written_at(Document.parse(one.data).fields) > removed:
            kept.append(one)
    return kept


def _as_last_committed(store: Store, found: list[Found]) -> list[Found]:
    """A person may have corrected or deleted it by hand. The reflog keeps a deleted branch's commits for a while."""
    past = store.tracked.past("--reflog") if found else Past({}, {})
    kept = []
    for one in found:
        versions = past.blobs.get(one.path, [])
        if not _blob_names(one.data).intersection(versions):
            kept.append(one)
        elif one.path not in past.deletions:
            kept.append(one._replace(data=store.tracked.read([Blob(one.path, versions[0])])[0]))
    return kept


def written_at(fields: meta.Fields) -> float:
    updated = meta.updated(fields)
    return updated.timestamp() if updated else 0


def _blob_names(data: bytes) -> set[str]:
    """What git may call this file: by either of its hashes, and with either kind of line end."""
    objects = [b"blob %d\0%s" % (len(form), form) for form in {data, data.replace(b"\r\n", b"\n")}]
    return {hashlib.new(kind, one, usedforsecurity=False).hexdigest() for kind in ("sha1", "sha256") for one in objects}
