"""Find the memories of other worktrees and branches, and copy them to the cache so that they can be indexed."""

import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from okf.debug import suppress
from okf.errors import StorageError
from okf.format import meta
from okf.format.document import Document
from okf.format.note import Note, revision_of
from okf.format.text import fold_name, nfc
from okf.search.sources import Kind, RawNote, is_racy
from okf.store import files, git, history, identity, places
from okf.store.files import Scan, scan, signature
from okf.store.git import Checkout
from okf.store.keys import is_inside, is_memory
from okf.store.marker import Marker
from okf.store.store import Store
from okf.store.tracked import Blob, Past, Tracked

# Finding memories in other worktrees, on unmerged branches, and from deleted branches

GONE = "deleted branch"


class Found(NamedTuple):
    """A memory's file from outside this checkout. `origin` says where it is from, in words for the user."""

    path: str
    data: bytes
    origin: str


class Sibling(NamedTuple):
    """The project in another checkout of its repository."""

    checkout: Checkout
    project: Path
    folder: Path


def sibling_projects(store: Store) -> list[Sibling]:
    """List the project's folder and vault in each other worktree of its repository."""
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
    """Find the memories that other worktrees have added or changed since they forked, committed or not."""
    return _new_to(store, list(_worktree_files(store)), ["HEAD"])


def on_any_branch(store: Store) -> list[Found]:
    """Find the new memories of other worktrees, unmerged branches and deleted branches, the most current first."""
    live = [*_worktree_files(store), *_branch_files(store)]
    # If a deleted branch was merged into another, only that branch's version of a memory counts.
    abandoned = _new_to(store, list(_abandoned_files(store)), ["HEAD", "--branches"])
    abandoned = _as_last_committed(store, abandoned)
    return _new_to(store, live, ["HEAD"]) + abandoned


def read_revision(store: Store, path: str, revision: str) -> bytes | None:
    """Read a memory at one revision from another worktree or a branch's tip, or return None.

    A deleted branch counts while the reflog has its commits.
    """
    for sibling in sibling_projects(store):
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
    """Yield the memories in other worktrees that differ from the commit that they share with this one."""
    here = git.current_head(store.project).commit
    for sibling in sibling_projects(store):
        tracked = Tracked(sibling.project, sibling.folder)
        if not os.path.isdir(sibling.folder):
            continue
        base = git.ask(sibling.project, "merge-base", "HEAD", here) if here else None
        paths = {*tracked.differing(base), *tracked.ignored()} if base else scan(sibling.folder).files
        origin = f"worktree {os.path.relpath(sibling.project, store.project)} on {sibling.checkout.branch()}"
        for path in sorted(filter(_is_memory_path, paths)):
            with suppress(StorageError):
                data = files.read_inside(sibling.folder, path)
                if data is not None:
                    yield Found(nfc(path), data, origin)


def _branch_files(store: Store) -> Iterator[Found]:
    """Yield the memories that were added or changed on unmerged branches which no worktree has checked out."""
    tracked = store.tracked
    checked_out = {sibling.checkout.branch() for sibling in sibling_projects(store)}
    origins: dict[Blob, str] = {}
    for name, tip in tracked.tips(unmerged=True).items():
        if name not in checked_out:
            for blob in tracked.added_by(tip):
                if _is_memory_path(blob.path):
                    origins.setdefault(blob, f"branch {name}")
    for (blob, origin), data in zip(origins.items(), tracked.read(list(origins)), strict=True):
        yield Found(nfc(blob.path), data, origin)


def _abandoned_files(store: Store) -> Iterator[Found]:
    """Yield the last version that okf wrote of each memory on each branch that no worktree has checked out.

    They come from local history, since they may never have been committed.
    """
    in_use = [store.tracked.branch(), *(sibling.checkout.branch() for sibling in sibling_projects(store))]
    checked_out = set(map(history.short_branch, in_use))
    existing = set(map(history.short_branch, store.tracked.tips()))
    for folder in store.history.folders():
        versions = history.listing(folder)
        last = {kept.branch: kept for kept in reversed(versions) if kept.branch and kept.branch not in checked_out}
        replaced = {kept.revision for kept in versions if kept.reason == "replaced"}
        for branch, kept in last.items():
            path = history.path_of(folder)
            if kept.reason == history.WRITTEN and kept.revision not in replaced and path and _is_memory_path(path):
                data = store.history.read(path, kept.revision)
                origin = f"branch {branch}, never committed" if branch in existing else f"{GONE} {branch}"
                if data is not None:
                    yield Found(path, data, origin)


def _is_memory_path(path: str) -> bool:
    """Tell whether a path is a memory's and stays inside the vault."""
    return is_memory(path) and is_inside(path)


def _new_to(store: Store, found: list[Found], revisions: list[str]) -> list[Found]:
    """Drop the files that git's `revisions` have had already or have deleted since, and those that were purged."""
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
    """Replace each file with its last committed version, or drop it if a commit deleted it.

    A person may have changed by hand what okf wrote. The reflog keeps a deleted branch's commits for a while.
    """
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
    """Return the timestamp of a memory's last change, or 0 if it states none."""
    updated = meta.updated(fields)
    return updated.timestamp() if updated else 0


def _blob_names(data: bytes) -> set[str]:
    """Return the names that git may give these bytes: by SHA-1 or SHA-256, with line ends converted or not."""
    objects = [b"blob %d\0%s" % (len(form), form) for form in {data, data.replace(b"\r\n", b"\n")}]
    return {hashlib.new(kind, one, usedforsecurity=False).hexdigest() for kind in ("sha1", "sha256") for one in objects}


# Copying them to the cache folder

MIRRORS_FOLDER = "mirrors"  # in a checkout's cache folder
_SMALL_VAULT = 200  # files
_LAG_FACTOR = 20  # In a large vault, the pause between scans is this many times the duration of one.
_MOST_LAG = 10.0  # seconds
_WAIT_SECONDS = 60


class Original(NamedTuple):
    """The real path of a memory that a mirror has copied, and where it is from."""

    path: str
    origin: str


class Mirror:
    """Copies of other checkouts' memories, as a source of notes. Call `refresh` before each use.

    Where one key has several versions, all but the first are copied to another path. `originals` has the real ones.
    """

    kind: Kind = "memories"
    vault = None

    def __init__(self, home: Store, name: str, gather: Callable[[Store], list[Found]]) -> None:
        self.cache = home.cache / MIRRORS_FOLDER / name
        self._folder = self.cache / "files"
        self.originals: dict[str, Original] = {}  # by the path of the copy
        self._home = home
        self._gather = gather
        self._refreshing = threading.Lock()
        self._stamp = ""
        self._files = Scan()
        self._references: list[tuple[str, int]] = []
        self._siblings: list[Sibling] = []
        self._written: list[object] = []
        self._next_scan = 0.0

    def scan(self, under: str = "") -> Scan:
        """List all copies. They change only in `refresh`, so the disk is not read."""
        return self._files

    def read(self, file: str) -> RawNote:
        """Read one copy. Attachments are not copied, and so are not searched."""
        now = time.time()
        data, info = files.read(self._folder / file)
        return RawNote(data, signature(info), info.st_mtime, is_racy(info, now), partial(Note.parse, file, data))

    def refresh(self) -> None:
        """Bring the copies up to date, unless nothing that they depend on has changed."""
        with self._refreshing, files.explained("keep other branches' memories in", self.cache):
            stamp = self._current_stamp()
            if stamp == self._stamp and os.path.exists(self.cache / "manifest.json"):
                return
            if not self._load_manifest(stamp):
                self._rebuild(stamp)
            self._files = scan(self._folder)
            self._stamp = stamp

    def _current_stamp(self) -> str:
        """Return a hash of all that the copies depend on: git's references and the worktrees' files.

        Git is not started.
        """
        references = _reference_signatures(self._home)
        if references != self._references or time.monotonic() >= self._next_scan:
            self._siblings = sibling_projects(self._home)
            self._references = references
        siblings = self._siblings
        shared = self._home.identity.shared
        states = [identity.of_worktree(shared, sibling.checkout.worktree) for sibling in siblings]
        written: list[object] = [siblings, [Marker(state).position() for state in states], references]
        # In a large vault, okf's own writes show at once, and an editor's after a moment.
        if written != self._written or time.monotonic() >= self._next_scan:
            started = time.monotonic()
            signatures = [scan(sibling.folder).files for sibling in siblings]
            is_large = sum(map(len, signatures)) > _SMALL_VAULT
            ended = time.monotonic()
            self._next_scan = ended + min((ended - started) * _LAG_FACTOR, _MOST_LAG) if is_large else 0
            self._written = written
            sums = [sum(found.values()) for found in signatures]
            return hashlib.sha256(ascii([written, sums]).encode()).hexdigest()
        return self._stamp

    def _load_manifest(self, stamp: str) -> bool:
        """Use the copies that are in the cache, if they are complete and were made at this stamp.

        Tell whether they are.
        """
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((self.cache / "manifest.json").read_bytes())
            originals = {copy: Original(*original) for copy, original in manifest["originals"].items()}
            if manifest["stamp"] == stamp and scan(self._folder).files.keys() == originals.keys():
                self.originals = originals
                return True
        return False

    def _rebuild(self, stamp: str) -> None:
        """Gather the memories again, make the copies equal to them, and record the stamp."""
        import filelock

        copies = _assign_paths(self._gather(self._home))
        files.make_private_folder(self._folder)
        try:
            with filelock.FileLock(self.cache / "refresh.lock", timeout=_WAIT_SECONDS):
                for path in scan(self._folder).files.keys() - copies.keys():
                    files.delete(self._folder / path)
                for path, found in copies.items():
                    if files.read_inside(self._folder, path) != found.data:
                        files.write(self._folder / path, found.data, durable=False)
                self.originals = {path: Original(found.path, found.origin) for path, found in copies.items()}
                manifest = json.dumps({"stamp": stamp, "originals": self.originals})
                files.write(self.cache / "manifest.json", manifest.encode(), durable=False)
        except filelock.Timeout:
            raise StorageError(f"Another process is writing {self.cache}. Try again.") from None


def erase_mirrors(cache: Path) -> None:
    """Delete all the mirrors in one checkout's cache folder, with their indexes."""
    with suppress(FileNotFoundError):
        shutil.rmtree(cache / MIRRORS_FOLDER)


def _assign_paths(found: list[Found]) -> dict[str, Found]:
    """Give each distinct file a path for its copy. If its own is taken, the revision is added to the name."""
    distinct: dict[tuple[str, bytes], Found] = {}
    for one in found:
        distinct.setdefault((one.path, one.data), one)
    copies = {}
    taken = set()
    for one in distinct.values():
        path = one.path
        if fold_name(path) in taken:
            path = f"{path.removesuffix('.md')}~{revision_of(one.data)}.md"
        taken.add(fold_name(path))
        copies[path] = one
    return copies


def _reference_signatures(store: Store) -> list[tuple[str, int]]:
    """Return the signatures of the files in which git keeps its branches, and of okf's record of purges."""
    own = git.checkout_around(store.tracked.place)
    if own is None:
        return []
    common = os.fspath(own.common_folder)
    paths = [f"{common}/{name}" for name in ("HEAD", "packed-refs", "reftable/tables.list")]
    with suppress(OSError):
        paths += [f"{common}/worktrees/{name}/HEAD" for name in sorted(os.listdir(f"{common}/worktrees"))]
    paths += sorted(f"{folder}/{name}" for folder, _, names in os.walk(f"{common}/refs/heads") for name in names)
    paths.append(os.fspath(store.history.purges))
    found = []
    for path in paths:
        with suppress(OSError):
            found.append((path, signature(os.stat(path))))
    return found
