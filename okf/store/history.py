"""Versions of files, in the state folder as `history/<hash of path>/<time>-<revision>-<why>[-<next>][@<branch>]`.

Beside them, `path` names the file, and `moves` lists the paths that it was moved from. Release 0.1.0 wrote neither.
Every worktree of a repository shares them, and each has a lock of its own, so nothing here relies on a lock.
"""

import hashlib
import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from okf.debug import suppress
from okf.errors import StorageError
from okf.format.note import revision_of
from okf.format.text import nfc
from okf.store import files
from okf.types import Version

MAX_VERSIONS = 50
MAX_BYTES = 128 * 2**20  # for one file's versions together

WRITTEN = "written"  # What okf last wrote on a branch. Git may discard the file without a word.
OVERWRITTEN = "overwritten"  # What another program saved in the instant that okf replaced the file.

_NAME = re.compile(r"(\d{17})-([0-9a-f]{12})-([a-z]+)(?:-([0-9a-f]{12}))?(?:@(.+))?")
_MAX_BRANCH = 60  # characters in a file's name


class Kept(NamedTuple):
    """A version's file. Release 0.1.0 recorded neither the revision that followed it nor the branch."""

    micros: int
    revision: str
    reason: str
    successor: str | None
    branch: str | None

    @property
    def name(self) -> str:
        name = f"{self.micros:017}-{self.revision}-{self.reason}"
        if self.successor:
            name += f"-{self.successor}"
        if self.branch:
            name += "@" + quote(self.branch, safe="")
        return name


class Move(NamedTuple):
    """A file was at `source` until its version of this time."""

    source: str
    micros: int


def short_branch(branch: str | None) -> str | None:
    """The name as a version records it."""
    if branch is None:
        return None
    branch = branch.encode(errors="replace").decode()  # Git allows any bytes, and `quote` only Unicode.
    if len(quote(branch, safe="")) <= _MAX_BRANCH:
        return branch
    digest = hashlib.sha256(branch.encode()).hexdigest()[:8]
    start = branch
    while len(quote(start, safe="")) > _MAX_BRANCH - len(digest) - 1:
        start = start[:-1]
    return f"{start}~{digest}"


class History:
    def __init__(self, state: Path) -> None:
        self._top = state / "history"
        self.purges = state / "purged"

    def keep(
        self, path: str, data: bytes, reason: str, now: datetime, branch: str | None, successor: str | None = None
    ) -> Path:
        """Save a version, and `trim` once the write has succeeded."""
        folder = self.folder(path)
        earlier = listing(folder)
        micros = int(now.timestamp() * 1e6)
        if earlier:  # Order survives a clock that was set back.
            micros = max(micros, earlier[0].micros + 1)
        target = folder / Kept(micros, revision_of(data), reason, successor, short_branch(branch)).name
        # What was just written is on disk in the vault, so its copy need not wait for the disk.
        durable = reason != WRITTEN
        if not earlier:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / "path").write_bytes(os.fsencode(nfc(path)))  # in the form that names the folder
        files.write(target, data, durable=durable)
        return target

    def trim(self, path: str) -> None:
        """Text that okf never saw replaced may exist nowhere else, so it has an allowance of its own."""
        folder = self.folder(path)
        seen: set[tuple[str, str | None]] = set()
        ordinary: list[Kept] = []
        rare: list[Kept] = []
        for kept in listing(folder):
            if kept.reason == WRITTEN and (kept.revision, kept.branch) in seen:
                files.discard(folder / kept.name)
            elif kept.reason in (WRITTEN, OVERWRITTEN):
                rare.append(kept)
            else:
                ordinary.append(kept)
            seen.add((kept.revision, kept.branch))
        for group in (ordinary, rare):
            _discard_excess(folder, group)

    def adopt(self, path: str, kept: Kept, data: bytes) -> None:
        """Take over an earlier version of a file that moved here."""
        files.write(self.folder(path) / kept._replace(revision=revision_of(data)).name, data)

    def note_move(self, old: str, new: str) -> None:
        versions = self.kept(old)
        moves = []
        if versions:
            source = nfc(old)  # It may come as the disk spells it.
            moves = [*self.moves(new), *self.moves(old), Move(source, versions[0].micros)]
        files.write(self.folder(new) / "moves", json.dumps(list(dict.fromkeys(moves))).encode())

    def moves(self, path: str) -> list[Move]:
        with suppress(OSError, ValueError, TypeError):
            return [Move(*move) for move in json.loads((self.folder(path) / "moves").read_bytes())]
        return []

    def moved_to(self, path: str) -> list[str]:
        """List the paths that okf has moved a file to."""
        moved = filter(None, (path_of(moves.parent) for moves in self._top.glob("*/moves")))
        return [new for new in moved if any(move.source == path for move in self.moves(new))]

    def note_purge(self, path: str, now: datetime) -> None:
        """Other branches may still have the memory. The note keeps it out of their search, and holds no key."""
        files.make_private_folder(self._top.parent)
        files.write(self.purges / self.folder(path).name, str(now.timestamp()).encode())

    def purged_at(self, path: str) -> float | None:
        with suppress(OSError, ValueError):
            return float((self.purges / self.folder(path).name).read_bytes())
        return None

    def kept(self, path: str) -> list[Kept]:
        return listing(self.folder(path))

    def has_written(self, path: str, revision: str) -> bool:
        """Tell whether okf itself wrote this revision of a file, on this machine."""
        return revision in (kept.revision if kept.reason == WRITTEN else kept.successor for kept in self.kept(path))

    def versions(self, path: str, present: str | None = None) -> list[Version]:
        """Newest first. The copy of the `present` revision is no earlier version."""
        found = []
        every = self.kept(path)
        listed = {present, *(kept.revision for kept in every if kept.reason != WRITTEN)}
        for kept in every:
            if kept.reason == WRITTEN and kept.revision in listed:
                continue
            listed.add(kept.revision)
            with suppress(FileNotFoundError):
                size = (self.folder(path) / kept.name).stat().st_size
                time = datetime.fromtimestamp(kept.micros / 1e6, UTC)
                found.append(Version(kept.revision, time, kept.reason, size, branch=kept.branch))
        return found

    def previous(self, path: str, present: str | None, branch: str | None) -> Kept | None:
        """The version before the `present` revision, as this branch knew it; failing that, another branch's."""
        versions = self.kept(path)
        candidates = [kept for kept in versions if kept.revision != present]
        # Text that came from elsewhere, by a merge for example, brings its own past.
        came_from_elsewhere = not any(kept.revision == present and is_of_branch(kept, branch) for kept in versions)
        for kept in candidates:
            if is_of_branch(kept, branch) or (present and came_from_elsewhere and kept.successor == present):
                return kept
        return candidates[0] if candidates else None

    def read(self, path: str, revision: str) -> bytes | None:
        for kept in self.kept(path):
            if kept.revision == revision:
                with suppress(StorageError):  # Another worktree may trim it meanwhile.
                    data = files.read_inside(self.folder(path), kept.name)
                    if data is not None and revision_of(data) == revision:  # A power cut may have cut it short.
                        return data
        return None

    def folder(self, path: str) -> Path:
        """Writes give the path as the disk spells it, and reads in NFC. Both must find one history."""
        return self._top / hashlib.sha256(nfc(path).encode()).hexdigest()[:24]

    def folders(self) -> list[Path]:
        return sorted(self._top.glob("*/"))


def _discard_excess(folder: Path, newest_first: list[Kept]) -> None:
    """The newest version stays, however large it is."""
    total = 0
    for number, kept in enumerate(newest_first):
        with suppress(FileNotFoundError):
            total += os.stat(f"{folder}/{kept.name}").st_size
        if number >= MAX_VERSIONS or (number > 0 and total > MAX_BYTES):
            files.discard(folder / kept.name)


def is_of_branch(kept: Kept, branch: str | None) -> bool:
    return kept.branch is None or branch is None or kept.branch == short_branch(branch)


def lineage(versions: list[Kept]) -> list[Kept]:
    """Of a key's versions, newest first: those of its last memory, and none of one that had the key before."""
    later: set[str] = set()
    for number, kept in enumerate(versions):
        if number and kept.reason == "deleted" and kept.revision not in later:  # Had it been restored, it would recur.
            return versions[:number]
        later.add(kept.revision)
    return versions


def path_of(folder: Path) -> str | None:
    with suppress(OSError):
        return os.fsdecode((folder / "path").read_bytes())
    return None


def listing(folder: Path) -> list[Kept]:
    """The versions of one file, newest first."""
    try:
        names = sorted(os.listdir(folder), reverse=True)
    except OSError:
        return []
    versions = []
    for match in filter(None, map(_NAME.fullmatch, names)):
        micros, revision, reason, successor, branch = match.groups()
        versions.append(Kept(int(micros), revision, reason, successor, unquote(branch) if branch else None))
    return versions
