"""Reads, and all-or-nothing changes, of the files in one vault. Paths are relative to `.memory`."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from okf import places
from okf.errors import InvalidInput, NotFound, StorageError, suggest
from okf.format import media
from okf.store import files
from okf.store.history import History
from okf.store.journal import Journal, Step
from okf.store.keys import PROJECT, Ref, is_inside, is_memory
from okf.store.lock import WAIT_SECONDS, Busy, WriteLock
from okf.store.marker import Marker
from okf.store.names import Names
from okf.store.scan import Scan, scan
from okf.store.usage import Usage

T = TypeVar("T")

GITIGNORE = b"""\
# Commit every folder here, even one that the project ignores elsewhere (build/, logs/).
!*/
# Leave out the lock, temporary files and editors' folders.
.*
!.gitignore
!.gitattributes
"""


class Transaction:
    """What a change has read and wants written. Reads see the transaction's own writes."""

    def __init__(self, store: "Store") -> None:
        self._store = store
        self.seen: dict[str, bytes | None] = {}
        self.wanted: dict[str, bytes | None] = {}
        self.surveyed = False  # The plan asked the index, so any other write may matter to it.
        self.progress: Callable[[int, int], None] = lambda done, total: None

    def read(self, path: str) -> bytes | None:
        if path not in self.seen:
            self.seen[path] = self._store.read_exact(path)
        return self.wanted.get(path, self.seen[path])

    def write(self, path: str, data: bytes | None) -> None:
        """None deletes the file."""
        if not is_inside(path):
            raise InvalidInput(f"{path!r} is not a path inside the vault.")
        self.read(path)
        self.wanted[path] = data
        if data == self.seen[path]:
            del self.wanted[path]


class Store:
    def __init__(
        self, project: Path, clock: Callable[[], datetime], name: str = PROJECT, read_only: bool = False
    ) -> None:
        self.name = name
        self.read_only = read_only
        self.project = project
        self.state = places.state_folder(project)
        self.clock = clock
        self.history = History(self.state)
        self.usage = Usage(self.state)
        self.marker = Marker(self.state)
        self.folder = places.vault_folder(project)
        self._journal = Journal(self.state)
        self._lock = WriteLock(self.folder, self.state)
        self._names = Names(self.folder)
        self._names_position = (b"", 0)
        self._notices: list[str] = []

    def take_notices(self) -> list[str]:
        """What the user should hear about recovery or history, once."""
        notices, self._notices = self._notices, []
        return list(dict.fromkeys(notices))

    def find(self, path: str) -> tuple[str, bytes] | None:
        """A file's path as spelt on disk, and its bytes."""
        self.settle()
        if (data := self._read(path)) is None and not path.isascii():
            path = self._names.spell(path)[0]
            data = self._read(path)
        return None if data is None else (path, data)

    def require(self, ref: Ref) -> tuple[str, bytes]:
        if found := self.find(ref.path):
            return found
        raise self.not_found(ref)

    def read_exact(self, path: str) -> bytes | None:
        """Like `find`, but never a file that differs by case, even where the file system would give it."""
        path, clash = self._names.spell(path)
        return None if clash else self._read(path)

    def scan(self, under: str = "") -> Scan:
        self.settle()
        places.vault_folder(self.project)
        return scan(self.folder, under)

    def attached(self, path: str) -> list[str]:
        """The files in a memory's attachment folder."""
        folder = self._names.spell(media.folder(path))[0]
        with files.explained("read", self.folder / folder):
            names = os.listdir(self.folder / folder) if files.is_folder(self.folder, folder) else []
        paths = (
            f"{media.folder(path)}/{name}" for name in sorted(names) if os.path.isfile(self.folder / folder / name)
        )
        return [path for path in paths if is_inside(path) and not path.endswith(".md")]

    def not_found(self, ref: Ref) -> NotFound:
        ref.check_portable()
        if self.history.versions(ref.path):
            return NotFound(f"No memory {ref} now, but an earlier version is kept. Restore it to get it back.")
        refs = [Ref.of(path) for path in scan(self.folder).files if is_memory(path)]
        if elsewhere := [other.namespace for other in refs if other.key == ref.key]:
            return NotFound(f"No memory {ref}. That key is in namespace {' and '.join(map(repr, elsewhere))}.")
        hint = suggest(ref.key, [other.key for other in refs if other.namespace == ref.namespace][:20_000])
        return NotFound(f"No memory {ref}.{hint or ' Search or list to find its key.'}")

    def change(self, plan: Callable[[Transaction], T]) -> T:
        """Run `plan` and write all that it asks for, or nothing.

        The plan first runs without the lock, so that a refusal or a change to nothing touches no file.
        It runs again under the lock if anything that it read has changed since.
        """
        self.settle()
        transaction, position = Transaction(self), self.marker.position()
        result = plan(transaction)
        if not transaction.wanted:
            return result
        self.refuse_if_read_only()
        places.vault_folder(self.project)
        with self._lock.held():
            self._recover()
            if self.marker.position() != self._names_position:
                self._names.forget()
            outdated = transaction.surveyed and self.marker.position() != position
            if outdated or any(self.read_exact(path) != data for path, data in transaction.seen.items()):
                transaction = Transaction(self)
                result = plan(transaction)
            if transaction.wanted:
                self._commit(transaction)
        return result

    def refuse_if_read_only(self) -> None:
        if self.read_only:
            raise StorageError(f"The vault {self.name!r} is read-only. Write to another vault.")

    def keeps_local(self, pattern: str) -> bool:
        with suppress(StorageError):
            return pattern.encode() in (self._read(".gitignore") or b"")
        return False

    def check_new(self, path: str) -> None:
        self._names.check_new([path])

    def initialise(self) -> bool:
        """Make the vault's folder; False if it was ready."""
        if os.path.lexists(self.folder / ".gitignore"):
            return False
        self.refuse_if_read_only()
        with self._lock.held():
            self._write_gitignore()
        return True

    def settle(self) -> None:
        """Wait for a change to several files that is under way, or finish one that was interrupted."""
        deadline = time.monotonic() + WAIT_SECONDS
        while self._journal.is_open():  # In short waits: the lock's next holder may need what our caller holds.
            try:
                with self._lock.held(0.05):
                    self._recover()
            except StorageError as error:
                if not isinstance(error, Busy) or time.monotonic() > deadline:
                    self._notices.append(f"A change to several files is still unfinished. {error}")
                    return

    def _read(self, path: str) -> bytes | None:
        places.vault_folder(self.project)
        with files.explained("read", f"{self.folder}/{path}"), suppress(FileNotFoundError):
            if files.stat_inside(self.folder, path):
                return files.read(f"{self.folder}/{path}")[0]
        return None

    def _write_gitignore(self) -> None:
        if not os.path.lexists(target := self.folder / ".gitignore"):
            with files.explained("write", target):
                files.write(target, GITIGNORE)

    def _commit(self, transaction: Transaction) -> None:
        before = {path: transaction.seen[path] for path in transaction.wanted}
        self._names.check_new([path for path, data in before.items() if data is None])
        self._write_gitignore()
        steps = [
            Step(self._names.spell(path)[0], None if data is None else files.revision(data), transaction.wanted[path])
            for path, data in before.items()
        ]
        kept = self._keep(steps, list(before.values()))
        if len(steps) > 1:
            with files.explained("write the journal that a change to several files needs in", self.state):
                self._journal.open(steps)
        done: list[Step] = []
        try:
            self._apply(steps, done, transaction.progress)
        except StorageError:
            # If undoing fails too, the journal stays, and the next process finishes the change.
            self._apply([step._replace(after=data) for step, data in zip(done, before.values(), strict=False)], [])
            for version in kept:
                files.discard(version)
            if len(steps) > 1:
                self._journal.close()
            raise
        if len(steps) > 1:
            self._journal.close()
        with suppress(OSError):
            for step in steps:
                if step.revision_before:
                    self.history.trim(step.path)

    def _keep(self, steps: list[Step], earlier: list[bytes | None]) -> list[Path]:
        kept = []
        try:
            files.make_folder(self.state, 0o700)
            for step, data in zip(steps, earlier, strict=True):
                if data is not None:
                    reason = "deleted" if step.after is None else "replaced"
                    kept.append(self.history.keep(step.path, data, reason, self.clock()))
        except OSError as error:
            self._notices.append(
                f"No history is kept: cannot write in {self.state} ({files.cause(error)}). "
                "Set OKF_STATE_DIR to a writable folder."
            )
        return kept

    def _apply(self, steps: list[Step], done: list[Step], progress: Callable[[int, int], None] | None = None) -> None:
        """Stage every file before the first rename, so that a full disk changes nothing."""
        staged: dict[str, Path] = {}
        try:
            for number, (path, _, after) in enumerate(steps):
                if progress:
                    progress(number + 1, len(steps))
                if after is not None:
                    with files.explained("write", self.folder / path):
                        staged[path] = files.stage(self.folder / path, after, number)
            for step in steps:
                with files.explained("write", target := self.folder / step.path):
                    if step.path in staged:
                        files.replace(staged[step.path], target)
                        del staged[step.path]
                    else:
                        target.unlink(missing_ok=True)
                done.append(step)
        finally:
            for temporary in staged.values():
                files.discard(temporary)
            removed = len(done) < len(steps) or any(step.after is None for step in steps)
            for folder in {(self.folder / step.path).parent for step in steps}:
                files.sync_folder(folder)
                if removed:
                    files.prune(folder, self.folder)
            self._announce([step.path for step in done], removed)

    def _announce(self, paths: list[str], removed: bool) -> None:
        if removed:
            self._names.forget()
        for path in paths:
            self._names.written(path)
        with suppress(OSError):  # Watchers still see the files change.
            self.marker.record(paths)
        self._names_position = self.marker.position()

    def _recover(self) -> None:
        """Finish the journalled change, wherever the files are still as it found them."""
        if not self._journal.is_open():
            return
        with files.explained("finish the interrupted change in", self._journal.path):
            try:
                steps = self._journal.steps()
            except ValueError as error:
                aside = self._journal.path.with_suffix(f".damaged-{time.time_ns()}")
                self._journal.path.rename(aside)
                self._notices.append(f"A damaged journal ({error}) was set aside as {aside}.")
                return
            remaining = []
            for number, step in enumerate(steps):
                try:
                    present = self._read(step.path)
                    files.discard((self.folder / step.path).with_name(f".okf-{number}.tmp"))
                    revision = None if present is None else files.revision(present)
                except StorageError:
                    present, revision = b"", "unreadable"
                if revision == step.revision_before:
                    remaining.append(step)
                elif present != step.after:
                    if step.after is not None:
                        self.history.keep(step.path, step.after, "interrupted", self.clock())
                    self._notices.append(
                        f"{step.path} changed after a write was interrupted. The file stays as it is, "
                        "and the interrupted version is in its history."
                    )
            self._apply(remaining, [])
            self._announce([step.path for step in steps], removed=True)
            self._journal.close()
