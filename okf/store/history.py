"""Earlier versions of files, kept in the state folder as `history/<hash of path>/<time>-<revision>-<why>`."""

import hashlib
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from okf.store import files
from okf.store.keys import nfc

MAX_VERSIONS = 50
MAX_BYTES = 128 * 2**20  # for one file's versions together

_NAME = re.compile(r"(\d{17})-([0-9a-f]{12})-([a-z]+)")


@dataclass(frozen=True)
class Version:
    """`reason` is what befell it at `time`: `replaced`, `deleted`, `interrupted`, `written` or `committed`."""

    revision: str
    time: datetime
    reason: str
    size: int | None = None
    author: str | None = None  # of a commit, whose hash is the revision
    subject: str | None = None


class History:
    def __init__(self, state: Path) -> None:
        self._top = state / "history"

    def keep(self, path: str, data: bytes, reason: str, now: datetime) -> Path:
        """Save a version. Call under the write lock, and `trim` once the write has succeeded."""
        names = self._names(path)
        # Order survives a clock that was set back.
        micros = max(int(now.timestamp() * 1e6), int(names[0][1]) + 1 if names else 0)
        target = self._folder(path) / f"{micros:017}-{files.revision(data)}-{reason}"
        files.write(target, data)
        return target

    def trim(self, path: str) -> None:
        folder, total = self._folder(path), 0
        for number, name in enumerate(self._names(path)):
            total += os.stat(f"{folder}/{name[0]}").st_size
            if number >= MAX_VERSIONS or (number and total > MAX_BYTES):
                files.discard(folder / name[0])

    def adopt(self, path: str, version: Version, data: bytes) -> None:
        """Take over an earlier version of a file that moved here."""
        micros = round(version.time.timestamp() * 1e6)
        files.write(self._folder(path) / f"{micros:017}-{files.revision(data)}-{version.reason}", data, os.getpid())

    def versions(self, path: str) -> list[Version]:
        """Newest first."""
        found = []
        for name in self._names(path):
            try:
                size = (self._folder(path) / name[0]).stat().st_size
            except FileNotFoundError:
                continue
            found.append(Version(name[2], datetime.fromtimestamp(int(name[1]) / 1e6, UTC), name[3], size))
        return found

    def read(self, path: str, revision: str) -> bytes | None:
        for name in self._names(path):
            if name[2] == revision:
                with files.explained("read", self._folder(path) / name[0]):
                    return files.read(self._folder(path) / name[0])[0]
        return None

    def _folder(self, path: str) -> Path:
        return self._top / hashlib.sha256(nfc(path).encode()).hexdigest()[:24]

    def _names(self, path: str) -> list[re.Match[str]]:
        try:
            names = sorted(os.listdir(self._folder(path)), reverse=True)
        except OSError:
            return []
        return [match for name in names if (match := _NAME.fullmatch(name))]
