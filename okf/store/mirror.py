"""Other checkouts' memories, copied to the cache folder so that an ordinary index can serve them."""

import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from okf.errors import StorageError
from okf.format.note import revision_of
from okf.format.text import fold_name
from okf.store import elsewhere, files, git, identity
from okf.store.elsewhere import Found, Sibling
from okf.store.files import Scan, scan, signature
from okf.store.marker import Marker
from okf.store.store import Store

FOLDER = "mirrors"  # in a checkout's cache folder
_SMALL_VAULT = 200  # files
_LAG_FACTOR = 20  # times the duration of a look at every file
_MOST_LAG = 10.0  # seconds
_WAIT_SECONDS = 60


class Original(NamedTuple):
    path: str
    origin: str


class Mirror(Store):
    """Only for reading. Call `refresh` first. Where one key has several versions, all but one get another path."""

    holds_plain_files = False

    def __init__(self, home: Store, name: str, gather: Callable[[Store], list[Found]]) -> None:
        super().__init__(home.project, home.clock, home.name)
        self.cache = home.cache / FOLDER / name
        self.folder = self.cache / "files"
        self.usage = home.usage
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

    def read_exact(self, path: str) -> bytes | None:
        """Attachments are not copied."""
        return None

    def refresh(self) -> None:
        with self._refreshing, files.explained("keep other branches' memories in", self.cache):
            stamp = self._look()
            if stamp == self._stamp and os.path.exists(self.cache / "manifest.json"):
                return
            if not self._load(stamp):
                self._rebuild(stamp)
            self._files = scan(self.folder)
            self._stamp = stamp

    def _look(self) -> str:
        """Check all that the copies depend on, without starting git, and return a hash of it."""
        references = _references(self._home)
        if references != self._references or time.monotonic() >= self._next_look:
            self._siblings = elsewhere.siblings(self._home)
            self._references = references
        siblings = self._siblings
        shared = self.identity.shared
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
            if manifest["stamp"] == stamp and scan(self.folder).files.keys() == originals.keys():
                self.originals = originals
                return True
        return False

    def _rebuild(self, stamp: str) -> None:
        import filelock

        copies = _with_own_paths(self._gather(self._home))
        files.make_private_folder(self.folder)
        try:
            with filelock.FileLock(self.cache / "refresh.lock", timeout=_WAIT_SECONDS):
                for path in scan(self.folder).files.keys() - copies.keys():
                    files.delete(self.folder / path)
                for path, found in copies.items():
                    if files.read_inside(self.folder, path) != found.data:
                        files.write(self.folder / path, found.data, durable=False)
                self.originals = {path: Original(found.path, found.origin) for path, found in copies.items()}
                manifest = json.dumps({"stamp": stamp, "originals": self.originals})
                files.write(self.cache / "manifest.json", manifest.encode(), durable=False)
        except filelock.Timeout:
            raise StorageError(f"Another process is writing {self.cache}. Try again.") from None


def erase(cache: Path) -> None:
    """All the mirrors of one checkout, with their indexes."""
    with suppress(FileNotFoundError):
        shutil.rmtree(cache / FOLDER)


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
