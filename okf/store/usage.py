"""Count how each memory has been used, and log who has written it on this machine.

Both live in the state folder, so using a memory never makes a git diff.
"""

import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from okf.debug import suppress
from okf.store import files
from okf.types import OUTCOMES

if TYPE_CHECKING:
    import sqlite3

BAD_OUTCOMES = ("misleading", "wrong", "stale")

Record = dict[str, int]  # counts by event

_MAX_WRITES = 20_000  # that the log keeps
_MAX_PARAMETERS = 900  # Old versions of SQLite take 999 in a statement.

_SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS counts (
    path TEXT, event TEXT, count INTEGER NOT NULL, note TEXT, PRIMARY KEY (path, event)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS judged ON counts (path) WHERE event != 'retrieved';
CREATE TABLE IF NOT EXISTS writes (path TEXT, old TEXT, new TEXT, actor TEXT, time INTEGER, branch TEXT);
"""


class Write(NamedTuple):
    """One write of a memory's file by okf. A revision is None on the side where there is no file."""

    path: str
    old: str | None
    new: str | None
    actor: str
    time: int  # in seconds since the epoch
    branch: str | None


class Count(NamedTuple):
    """How often one event has happened to a memory, and the latest note on it."""

    path: str
    event: str
    times: int
    note: str | None


class Usage:
    """Best effort: where the file cannot be used, nothing is counted and nothing fails."""

    def __init__(self, state: Path) -> None:
        self._path = state / "usage.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._judged: dict[str, Record] = {}
        self._judged_version: list[Any] | None = None

    def count(self, path: str, event: str, note: str | None = None) -> bool:
        """`event` is an outcome, `retrieved`, `delivered` or `reinforced`. The latest note of each is kept."""
        statement = (
            "INSERT INTO counts VALUES (?, ?, 1, ?) "
            "ON CONFLICT DO UPDATE SET count = count + 1, note = coalesce(excluded.note, note)"
        )
        return self._run(statement, [path, event, note], create=True) is not None

    def records(self, paths: Sequence[str]) -> dict[str, Record]:
        found: dict[str, Record] = {}
        for first in range(0, len(paths), _MAX_PARAMETERS):
            batch = paths[first : first + _MAX_PARAMETERS]
            found |= self._select(f"path IN ({_placeholders(batch)})", batch)
        return found

    def judged(self) -> dict[str, Record]:
        """The records that hold more than retrievals."""
        with self._lock:
            others_writes = self._run("PRAGMA data_version", [])
            version = [others_writes, self._connection and self._connection.total_changes]
            if version != self._judged_version:
                self._judged = self._select("event != 'retrieved' AND event != 'delivered'", [])
                self._judged_version = version
            return self._judged

    def deliveries(self) -> dict[str, Record]:
        """How often each memory has arrived unasked, and how it was judged."""
        return self._select("path IN (SELECT path FROM counts WHERE event = 'delivered')", [])

    def notes(self, path: str) -> dict[str, str]:
        return dict(self._run("SELECT event, note FROM counts WHERE path = ? AND note IS NOT NULL", [path]) or ())

    def clear(self, path: str, events: Iterable[str] = (*OUTCOMES, "retrieved", "delivered", "reinforced")) -> None:
        names = list(events)
        self._run(f"DELETE FROM counts WHERE path = ? AND event IN ({_placeholders(names)})", [path, *names])

    def move(self, old: str, new: str) -> None:
        """Add one memory's counts to another's."""
        self._run(
            "INSERT INTO counts SELECT ?, event, count, note FROM counts WHERE path = ? "
            "ON CONFLICT DO UPDATE SET count = count + excluded.count",
            [new, old],
        )
        self.clear(old)

    def erase(self, paths: Iterable[str]) -> None:
        """Clear these records, and rewrite the file so that none of their notes stays in a free page."""
        for path in paths:
            self.clear(path)
            self._run("DELETE FROM writes WHERE path = ?", [path])
        self._run("VACUUM", [])
        self._run("PRAGMA wal_checkpoint(TRUNCATE)", [])

    def counts(self, paths: Iterable[str]) -> list[Count]:
        """List all the counts of some memories."""
        statement = "SELECT path, event, count, note FROM counts WHERE path = ?"
        return [Count(*row) for path in paths for row in self._run(statement, [path]) or ()]

    def take_back(self, before: Iterable[Count], after: Iterable[Count]) -> None:
        """Reverse the difference between two listings of `counts`. What has been counted since then stays."""
        statement = (
            "INSERT INTO counts VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET count = count + excluded.count, note = coalesce(excluded.note, note)"
        )
        for count in after:
            self._run(statement, count._replace(times=-count.times, note=None))
        for count in before:
            self._run(statement, count)
        self._run("DELETE FROM counts WHERE count <= 0", [])

    def log_writes(self, writes: Sequence[Write]) -> None:
        """Add writes to the log, and drop its oldest beyond the limit."""
        size = _MAX_PARAMETERS // len(Write._fields)
        for first in range(0, len(writes), size):
            batch = writes[first : first + size]
            rows = ",".join(f"({_placeholders(Write._fields)})" for _ in batch)
            self._run(f"INSERT INTO writes VALUES {rows}", [value for row in batch for value in row], create=True)
        if writes:
            self._run("DELETE FROM writes WHERE rowid <= (SELECT max(rowid) FROM writes) - ?", [_MAX_WRITES])

    def writes(self) -> dict[str, list[Write]]:
        """Map each path to its logged writes. Both the paths and the writes are in order, the newest first."""
        found: dict[str, list[Write]] = {}
        for row in self._run("SELECT * FROM writes ORDER BY rowid DESC", []) or ():
            found.setdefault(row[0], []).append(Write(*row))
        return found

    def drop_last_writes(self, path: str, count: int) -> None:
        """Take the latest writes of a file out of the log."""
        latest = "SELECT rowid FROM writes WHERE path = ? ORDER BY rowid DESC LIMIT ?"
        self._run(f"DELETE FROM writes WHERE rowid IN ({latest})", [path, count])

    def paths(self) -> list[str]:
        return [path for (path,) in self._run("SELECT DISTINCT path FROM counts", []) or ()]

    def absorb(self, state: Path) -> None:
        """Add the counts of another state folder, and delete them there."""
        other = Usage(state)
        rows = other._run("SELECT path, event, count, note FROM counts", []) or []
        other.close()
        statement = (
            "INSERT INTO counts VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET count = count + excluded.count, note = coalesce(note, excluded.note)"
        )
        for row in rows:
            if self._run(statement, row, create=True) is None:
                raise OSError(f"{self._path} cannot be written")
        self.close()
        for file in state.glob("usage.sqlite*"):
            files.delete(file)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    __del__ = close

    def _select(self, condition: str, values: Sequence[str]) -> dict[str, Record]:
        found: dict[str, Record] = {}
        for path, event, count in self._run(f"SELECT path, event, count FROM counts WHERE {condition}", values) or ():
            found.setdefault(path, {})[event] = count
        return found

    def _run(self, statement: str, values: Sequence[Any], *, create: bool = False) -> list[Any] | None:
        """The rows, or None if the statement failed. Only `create` makes the file, so that a read leaves no trace."""
        import sqlite3

        with self._lock, suppress(OSError, UnicodeError):
            try:
                if self._connection is None:
                    if not (create or os.access(self._path, os.F_OK)):
                        return None
                    files.make_private_folder(self._path.parent)
                    self._connection = sqlite3.connect(
                        self._path, timeout=1, isolation_level=None, check_same_thread=False
                    )
                    self._connection.executescript(_SCHEMA)
                return self._connection.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                self.close()
                if type(error) is sqlite3.DatabaseError:  # Damaged: begin again.
                    self._path.replace(self._path.with_suffix(".damaged"))
        return None


def _placeholders(values: Sequence[str]) -> str:
    return ",".join("?" for _ in values)
