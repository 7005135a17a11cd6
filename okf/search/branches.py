"""Find the memories of other worktrees and branches, and copy them to where an index can serve them."""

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

# Memories that this checkout lacks: in other worktrees, on unmerged branches, and from branches that are gone.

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


def sibling_projects(store: Store) -> list[Sibling]:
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


def on_any_branch(store: Store) -> list[Found]:
    """Those of worktrees first, since they are the most current."""
    live = [*_worktree_files(store), *_branch_files(store)]
    # What a branch that is gone passed on to another is that one's now, to keep, change or delete.
    abandoned = _new_to(store, list(_abandoned_files(store)), ["HEAD", "--branches"])
    abandoned = _as_last_committed(store, abandoned)
    return _new_to(store, live, ["HEAD"]) + abandoned


def read_revision(store: Store, path: str, revision: str) -> bytes | None:
    """A file at this revision, from another worktree or the tip of a branch, which may be deleted."""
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
    here = git.current_head(store.project).commit
    for sibling in sibling_projects(store):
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
    checked_out = {sibling.checkout.branch() for sibling in sibling_projects(store)}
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
    in_use = [store.tracked.branch(), *(sibling.checkout.branch() for sibling in sibling_projects(store))]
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


# Other checkouts' memories, copied to the cache folder so that an ordinary index can serve them.

MIRRORS_FOLDER = "mirrors"  # in a checkout's cache folder
_SMALL_VAULT = 200  # files
_LAG_FACTOR = 20  # times the duration of a look at every file
_MOST_LAG = 10.0  # seconds
_WAIT_SECONDS = 60


class Original(NamedTuple):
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
        self._next_look = 0.0

    def scan(self, under: str = "") -> Scan:
        """The files change only in `refresh`."""
        return self._files

    def read(self, file: str) -> RawNote:
        """Read one copy. Attachments are not copied, and so are not searched."""
        now = time.time()
        data, info = files.read(self._folder / file)
        return RawNote(data, signature(info), info.st_mtime, is_racy(info, now), partial(Note.parse, file, data))

    def refresh(self) -> None:
        with self._refreshing, files.explained("keep other branches' memories in", self.cache):
            stamp = self._look()
            if stamp == self._stamp and os.path.exists(self.cache / "manifest.json"):
                return
            if not self._load(stamp):
                self._rebuild(stamp)
            self._files = scan(self._folder)
            self._stamp = stamp

    def _look(self) -> str:
        """Check all that the copies depend on, without starting git, and return a hash of it."""
        references = _references(self._home)
        if references != self._references or time.monotonic() >= self._next_look:
            self._siblings = sibling_projects(self._home)
            self._references = references
        siblings = self._siblings
        shared = self._home.identity.shared
        states = [identity.of_worktree(shared, sibling.checkout.worktree) for sibling in siblings]
        written: list[object] = [siblings, [Marker(state).position() for state in states], references]
        # In a large vault, okf's own writes show at once, and an editor's after a moment.
        if written != self._written or time.monotonic() >= self._next_look:
            started = time.monotonic()
            signatures = [scan(sibling.folder).files for sibling in siblings]
            is_large = sum(map(len, signatures)) > _SMALL_VAULT
            ended = time.monotonic()
            self._next_look = ended + min((ended - started) * _LAG_FACTOR, _MOST_LAG) if is_large else 0
            self._written = written
            sums = [sum(found.values()) for found in signatures]
            return hashlib.sha256(ascii([written, sums]).encode()).hexdigest()
        return self._stamp

    def _load(self, stamp: str) -> bool:
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((self.cache / "manifest.json").read_bytes())
            originals = {copy: Original(*original) for copy, original in manifest["originals"].items()}
            if manifest["stamp"] == stamp and scan(self._folder).files.keys() == originals.keys():
                self.originals = originals
                return True
        return False

    def _rebuild(self, stamp: str) -> None:
        import filelock

        copies = _with_own_paths(self._gather(self._home))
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
    """All the mirrors of one checkout, with their indexes."""
    with suppress(FileNotFoundError):
        shutil.rmtree(cache / MIRRORS_FOLDER)


def _with_own_paths(found: list[Found]) -> dict[str, Found]:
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


def _references(store: Store) -> list[tuple[str, int]]:
    """The signatures of the files in which git keeps its branches, and of okf's notes of purges."""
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
