"""Keep the earlier versions of a vault's files, in the state folder.

Each version is a file, `history/<hash of path>/<time>-<revision>-<why>[-<next>][@<branch>]`.
Beside them, `path` names the file, and `moves` lists the paths that it was moved from. Release 0.1.0 wrote neither.
Every worktree of a repository shares them, and each has a lock of its own, so nothing here relies on a lock.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote

from okf.debug import suppress
from okf.errors import StorageError
from okf.format.note import revision_of
from okf.format.text import nfc
from okf.store import files

if TYPE_CHECKING:
    from okf.reports import Version

MAX_VERSIONS = 50
MAX_BYTES = 128 * 2**20  # for one file's versions together

WRITTEN = "written"  # What okf last wrote on a branch. Git may discard the file without a word.
OVERWRITTEN = "overwritten"  # What another program saved in the instant that okf replaced the file.

_NAME = re.compile(r"(\d{17})-([0-9a-f]{12})-([a-z]+)(?:-([0-9a-f]{12}))?(?:@(.+))?")
_MAX_BRANCH = 60  # characters in a file's name


class Kept(NamedTuple):
    """The file of one version, as its name describes it. Release 0.1.0 recorded neither `successor` nor `branch`."""

    micros: int  # when it was saved, in microseconds since the epoch
    revision: str
    reason: str
    successor: str | None  # the revision that replaced it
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
    """A record that a file was at the path `source`, up to its version of the time `micros`."""

    source: str
    micros: int


def short_branch(branch: str | None) -> str | None:
    """Return a branch's name as a version records it. A long name is cut, and ends in a hash."""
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
    """The saved versions of one vault's files, and its records of moves and purges."""

    def __init__(self, state: Path) -> None:
        self._top = state / "history"
        self.purges = state / "purged"

    def keep(
        self, path: str, data: bytes, reason: str, now: datetime, branch: str | None, successor: str | None = None
    ) -> Path:
        """Save a version, and return its file. Call `trim` once the write has succeeded."""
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
        """Delete a file's oldest versions beyond the limits, and repeated copies of what okf wrote.

        Text that okf never saw replaced may exist nowhere else, so it is counted against limits of its own.
        """
        folder = self.folder(path)
        seen: set[tuple[str, str | None]] = set()
        ordinary: list[Kept] = []
        irreplaceable: list[Kept] = []
        for kept in listing(folder):
            if kept.reason == WRITTEN and (kept.revision, kept.branch) in seen:
                files.discard(folder / kept.name)
            elif kept.reason in (WRITTEN, OVERWRITTEN):
                irreplaceable.append(kept)
            else:
                ordinary.append(kept)
            seen.add((kept.revision, kept.branch))
        for group in (ordinary, irreplaceable):
            _discard_excess(folder, group)

    def adopt(self, path: str, kept: Kept, data: bytes) -> None:
        """Copy an earlier version of a moved file into the history of its new `path`, with `data` as its content."""
        files.write(self.folder(path) / kept._replace(revision=revision_of(data)).name, data)

    def note_move(self, old: str, new: str) -> None:
        """Record in the history of `new` that the file came from `old`, and from all of that path's earlier places."""
        versions = self.kept(old)
        moves = []
        if versions:
            source = nfc(old)  # It may come as the disk spells it.
            moves = [*self.moves(new), *self.moves(old), Move(source, versions[0].micros)]
        files.write(self.folder(new) / "moves", json.dumps(list(dict.fromkeys(moves))).encode())

    def moves(self, path: str) -> list[Move]:
        """List the paths that a file was moved from."""
        with suppress(OSError, ValueError, TypeError):
            return [Move(*move) for move in json.loads((self.folder(path) / "moves").read_bytes())]
        return []

    def moved_to(self, path: str) -> list[str]:
        """List the paths that okf has moved a file to."""
        moved = filter(None, (path_of(moves.parent) for moves in self._top.glob("*/moves")))
        return [new for new in moved if any(move.source == path for move in self.moves(new))]

    def note_purge(self, path: str, now: datetime) -> None:
        """Record a purge, so that copies on other branches stay out of search. The record holds no key."""
        files.make_private_folder(self._top.parent)
        files.write(self.purges / self.folder(path).name, str(now.timestamp()).encode())

    def purged_at(self, path: str) -> float | None:
        """Return when a file was purged, in seconds since the epoch, or None if it never was."""
        with suppress(OSError, ValueError):
            return float((self.purges / self.folder(path).name).read_bytes())
        return None

    def kept(self, path: str) -> list[Kept]:
        """List the version files of a path, newest first."""
        return listing(self.folder(path))

    def lost(self, present: Iterable[str]) -> Iterator[tuple[str, Kept]]:
        """Yield the path and the last version of each file that okf wrote and never deleted, but for those `present`.

        Git may have removed such a file, or it may be in another worktree.
        """
        names: set[str] = set()
        with suppress(OSError):
            names.update(os.listdir(self._top))
        for name in sorted(names - set(map(_folder_name, present))):
            path = path_of(self._top / name)
            versions = listing(self._top / name)
            if path and versions and versions[0].reason == WRITTEN:
                yield path, versions[0]

    def last_write_before(self, path: str, branch: str, seconds: int) -> datetime | None:
        """Return the time of the last version that okf wrote on a branch before a moment, or None.

        That moment is compared with the times of the versions' files, since it comes from git and not from okf's clock.
        """
        for kept in self.kept(path):
            if kept.reason == WRITTEN and kept.branch == short_branch(branch):
                with suppress(OSError):
                    if (self.folder(path) / kept.name).stat().st_mtime < seconds:
                        return datetime.fromtimestamp(kept.micros / 1e6, UTC)
        return None

    def has_written(self, path: str, revision: str) -> bool:
        """Tell whether okf itself wrote this revision of a file, on this machine."""
        return revision in (kept.revision if kept.reason == WRITTEN else kept.successor for kept in self.kept(path))

    def versions(self, path: str, present: str | None = None) -> "list[Version]":
        """List a file's earlier versions for callers, newest first. The copy of the `present` revision is left out."""
        from okf.reports import Version

        found = []
        saved = self.kept(path)
        listed = {present, *(kept.revision for kept in saved if kept.reason != WRITTEN)}
        for kept in saved:
            if kept.reason == WRITTEN and kept.revision in listed:
                continue
            listed.add(kept.revision)
            with suppress(FileNotFoundError):
                size = (self.folder(path) / kept.name).stat().st_size
                time = datetime.fromtimestamp(kept.micros / 1e6, UTC)
                found.append(Version(kept.revision, time, kept.reason, size, branch=kept.branch))
        return found

    def previous(self, path: str, present: str | None, branch: str | None) -> Kept | None:
        """Return the version before the `present` revision as this branch knew it, or else another branch's."""
        versions = self.kept(path)
        candidates = [kept for kept in versions if kept.revision != present]
        # Text that came from elsewhere, by a merge for example, brings its own past.
        came_from_elsewhere = not any(kept.revision == present and is_of_branch(kept, branch) for kept in versions)
        for kept in candidates:
            if is_of_branch(kept, branch) or (present and came_from_elsewhere and kept.successor == present):
                return kept
        return candidates[0] if candidates else None

    def read(self, path: str, revision: str) -> bytes | None:
        """Return the bytes of one revision of a file, or None if no whole copy is kept."""
        for kept in self.kept(path):
            if kept.revision == revision:
                with suppress(StorageError):  # Another worktree may trim it meanwhile.
                    data = files.read_inside(self.folder(path), kept.name)
                    if data is not None and revision_of(data) == revision:  # A power cut may have cut it short.
                        return data
        return None

    def folder(self, path: str) -> Path:
        """Return the folder of a file's versions, which is the same for every Unicode form of its path.

        Writes give the path as the disk spells it, and reads give it in NFC.
        """
        return self._top / _folder_name(path)

    def folders(self) -> list[Path]:
        """List the folders of all files that have a history."""
        return sorted(self._top.glob("*/"))


def _folder_name(path: str) -> str:
    """Return the name of the folder that holds a file's versions."""
    return hashlib.sha256(nfc(path).encode()).hexdigest()[:24]


def _discard_excess(folder: Path, newest_first: list[Kept]) -> None:
    """Delete the versions beyond `MAX_VERSIONS` or `MAX_BYTES`. The newest stays, however large it is."""
    total = 0
    for number, kept in enumerate(newest_first):
        with suppress(FileNotFoundError):
            total += os.stat(f"{folder}/{kept.name}").st_size
        if number >= MAX_VERSIONS or (number > 0 and total > MAX_BYTES):
            files.discard(folder / kept.name)


def is_of_branch(kept: Kept, branch: str | None) -> bool:
    """Tell whether a version was saved on this branch. If either branch is unknown, it counts as the same."""
    return kept.branch is None or branch is None or kept.branch == short_branch(branch)


def lineage(versions: list[Kept]) -> list[Kept]:
    """Keep the versions of a key's last memory, and drop those of an earlier memory with that key. Newest first."""
    later: set[str] = set()
    for number, kept in enumerate(versions):
        if number and kept.reason == "deleted" and kept.revision not in later:  # Had it been restored, it would recur.
            return versions[:number]
        later.add(kept.revision)
    return versions


def path_of(folder: Path) -> str | None:
    """Return the path of the file whose versions a folder holds, or None if that was not recorded."""
    with suppress(OSError):
        return os.fsdecode((folder / "path").read_bytes())
    return None


def listing(folder: Path) -> list[Kept]:
    """List the version files in a folder, newest first."""
    try:
        names = sorted(os.listdir(folder), reverse=True)
    except OSError:
        return []
    versions = []
    for match in filter(None, map(_NAME.fullmatch, names)):
        micros, revision, reason, successor, branch = match.groups()
        versions.append(Kept(int(micros), revision, reason, successor, unquote(branch) if branch else None))
    return versions
