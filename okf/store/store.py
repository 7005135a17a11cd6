"""Read the files of one vault, and change them all or not at all. Paths are relative to `.memory`."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from okf import call
from okf.debug import suppress
from okf.errors import Conflict, InvalidInput, NotFound, StorageError, printable, suggest
from okf.format import media, ownership
from okf.store import files, places, private
from okf.store.commit import Disk, Outdated
from okf.store.files import Scan, scan
from okf.store.history import is_of_branch
from okf.store.identity import Identity
from okf.store.keys import ADOPTED, PROJECT, Ref, Spellings, is_inside, is_memory
from okf.store.lock import WAIT_SECONDS, Busy, WriteLock
from okf.store.tracked import Tracked
from okf.store.usage import Usage

T = TypeVar("T")

GITIGNORE = b"""\
# Commit every folder here, even one that the project ignores elsewhere (build/, logs/).
!*/
# Leave out temporary files and editors' folders.
.*
!.gitignore
!.gitattributes
"""
# Git will not switch to a branch whose file would overwrite an untracked one, unless that one is ignored.
_STAND_IN_GITIGNORE = b"""\
# Another branch has the real file. This one ignores itself, so that it blocks no switch or merge.
!*/
.*
!.gitattributes
"""
_ATTEMPTS = 20  # how often a change is tried while other programs keep saving its files


class Transaction:
    """What a change has read and wants written. Reads see the transaction's own writes."""

    def __init__(self, store: "Store", *, is_locked: bool = False) -> None:
        self._store = store
        self.is_locked = is_locked  # Other writers are waiting, so the plan must do nothing slow.
        self.seen: dict[str, bytes | None] = {}  # what each file held when it was first read
        self.wanted: dict[str, bytes | None] = {}  # what each changed file is to hold
        self.expendable: set[str] = set()  # deleted files that need no saved version, as after a move has copied them
        self.surveyed = False  # The plan asked the index, so any other write may matter to it.
        self.progress: Callable[[int, int], None] = lambda done, total: None

    def read(self, path: str) -> bytes | None:
        """Return a file's bytes as this transaction would leave them, or None if it is absent."""
        if path not in self.seen:
            self.seen[path] = self._store.read_exact(path)
        return self.wanted.get(path, self.seen[path])

    def write(self, path: str, data: bytes | None) -> None:
        """Plan to write a file, or with None to delete it. Writing what the file already holds plans nothing."""
        if not is_inside(path):
            raise InvalidInput(f"{path!r} is not a path inside the vault.")
        self.read(path)
        self.wanted[path] = data
        if data == self.seen[path]:
            del self.wanted[path]


class Store:
    """One vault on disk, with its history, usage counts and write lock."""

    def __init__(self, project: Path, clock: Callable[[], datetime], name: str = PROJECT) -> None:
        self.name = name
        self.project = project
        self.clock = clock
        self.folder = places.vault_folder(project)
        self.identity = Identity(project)
        self.state = self.identity.own
        self.cache = self.identity.cache
        self.tracked = Tracked(project, self.folder)
        self.other_holders: Callable[[Ref], list[str]] = lambda ref: []  # names the other vaults that have a key
        self.usage = Usage(self.identity.shared)
        self._disk = Disk(self.folder, self.identity, clock=clock, tracked=self.tracked, warn=self._warn)
        self.history = self._disk.history
        self.marker = self._disk.marker
        self._names = self._disk.names
        self._lock = WriteLock(project, self.folder, self.state)
        self._pending_warnings: list[str] = []
        self._existed = os.path.isdir(project)

    def find(self, path: str) -> tuple[str, bytes] | None:
        """Return a file's path as it is spelt on disk, and its bytes. Return None if it is absent."""
        self.settle()
        data = self._read(path)
        if data is None and not path.isascii():
            path = self._names.spell(path).path
            data = self._read(path)
        return None if data is None else (path, data)

    def require(self, ref: Ref) -> tuple[str, bytes]:
        """Return a memory's path on disk and its bytes, or raise `NotFound`."""
        found = self.find(ref.path)
        if found is None:
            raise self.not_found(ref)
        return found

    def read_exact(self, path: str) -> bytes | None:
        """Return a file's bytes, or None. A name that differs by case never matches, whatever the file system does."""
        path, clash = self._names.spell(path)
        return None if clash else self._read(path)

    def scan(self, under: str = "") -> Scan:
        """List the vault's Markdown files, or only those at or below the path `under`."""
        self.settle()
        places.vault_folder(self.project)
        return scan(self.folder, under)

    def has_documents(self) -> bool:
        """Tell whether the vault has adopted any of the project's documents."""
        return os.path.exists(f"{self.folder}/{ADOPTED}")

    def attached(self, path: str) -> list[str]:
        """List the paths of the files in a memory's attachment folder."""
        folder = media.folder(path)
        spelt = self._names.spell(folder).path
        with files.explained("read", self.folder / spelt):
            if not files.is_folder(self.folder, spelt):
                return []
            names = sorted(os.listdir(self.folder / spelt))
        paths = [f"{folder}/{name}" for name in names if os.path.isfile(self.folder / spelt / name)]
        return [path for path in paths if is_inside(path) and not path.endswith(".md")]

    def not_found(self, ref: Ref) -> NotFound:
        """Build the error for a missing memory, with the best hint at where it is."""
        ref.check_portable()
        if self.tracked.omitted([ref.path]):
            return NotFound(self._sparse_message(ref.path))
        branch = self.tracked.branch()
        kept = self.history.previous(ref.path, None, branch)
        if kept:
            where = "" if is_of_branch(kept, branch) else f" from the branch {kept.branch}"
            return NotFound(f"No memory {ref} now, but an earlier version{where} is kept. Restore it to get it back.")
        vaults = self.other_holders(ref)
        if vaults:
            return NotFound(f"No memory {ref} here. It is in the vault {vaults[0]!r}: name that with --vault (vault).")
        paths = list(filter(is_memory, scan(self.folder).files))
        if call.person():  # An account gets no hint at others' keys.
            hidden = private.hidden(self.folder)
            paths = [path for path in paths if path not in hidden and not ownership.is_checkpoint(path)]
        refs = list(map(Ref.of, paths))
        elsewhere = [other.namespace for other in refs if other.key == ref.key]
        if elsewhere:
            return NotFound(f"No memory {ref}. That key is in namespace {' and '.join(map(repr, elsewhere))}.")
        keys = [other.key for other in refs if other.namespace == ref.namespace]
        hint = suggest(ref.key, keys[:20_000])
        return NotFound(f"No memory {ref}.{hint or ' Search or list to find its key.'}")

    def change(self, plan: Callable[[Transaction], T]) -> T:
        """Run `plan` and write all that it asks for, or nothing.

        The plan first runs without the lock, so that a refusal or a change to nothing touches no file.
        It runs again under the lock if anything that it read has changed since.
        """
        self.settle()
        position = self.marker.position()
        transaction = Transaction(self)
        result = plan(transaction)
        if not transaction.wanted:
            return result
        with self.locked():
            outdated = transaction.surveyed and self.marker.position() != position
            for _ in range(_ATTEMPTS):
                if outdated or any(self.read_exact(path) != data for path, data in transaction.seen.items()):
                    transaction = Transaction(self, is_locked=True)
                    result = plan(transaction)
                try:
                    self._commit(transaction)
                    return result
                except Outdated as error:
                    outdated = True
                    contested = printable(str(error))
        raise Conflict(f"Another program keeps changing {contested}, so nothing was written. Try again.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the write lock, with no change left unfinished."""
        self._require_project()
        places.vault_folder(self.project)
        with self._lock.held():
            self._require_project()
            self._disk.prepare()
            yield
            self.identity.register()

    def _commit(self, transaction: Transaction) -> None:
        """Check the transaction's new paths, keep local memories out of git, and write. Hold the write lock."""
        if not transaction.wanted:
            return
        before = {path: transaction.seen[path] for path in transaction.wanted}
        new = [path for path, data in before.items() if data is None]
        self._names.check_new(new)
        omitted = self.tracked.omitted(new)
        if omitted:
            raise Conflict(self._sparse_message(omitted[0]))
        self._write_gitignore()
        hidden = {path for path, data in transaction.wanted.items() if private.is_local(path, data)}
        earlier_rules = private.hide(self.folder, (self._names.spell(path).path for path in hidden))
        try:
            self._disk.commit(before, transaction.wanted, transaction.progress, transaction.expendable)
        except StorageError:
            # If undoing failed, a file may be there, or the next process may write it from the journal.
            if not self._disk.journal.is_open() and all(self.read_exact(path) == before[path] for path in hidden):
                private.undo_hide(self.folder, earlier_rules)
            raise
        with suppress(StorageError):  # The change is made, and `okf status` names a memory that stays hidden.
            private.unhide(self.folder, transaction.wanted.keys() - hidden)

    def _sparse_message(self, path: str) -> str:
        """Build the message for a file that a sparse checkout leaves out."""
        remedy = f"Bring it in with {self._sparse_command}."
        return f"{printable(path)} is committed, but this sparse checkout leaves it out. {remedy}"

    def sparse_notice(self) -> str | None:
        """Return a warning if a sparse checkout leaves out any memories."""
        count = sum(map(is_memory, self.tracked.all_omitted()))
        return (
            f"This sparse checkout leaves out {count} of the memories. Run {self._sparse_command}." if count else None
        )

    @property
    def _sparse_command(self) -> str:
        """The command that adds the vault to a sparse checkout."""
        return f"`git sparse-checkout add {self.tracked.prefix.rstrip('/') or '.'}`"

    def spellings(self) -> Spellings:
        """Start a check that several new paths collide neither with the vault's nor with each other."""
        return Spellings(self._names)

    def check_new(self, path: str) -> None:
        """Refuse a new path that differs from an existing one only by case."""
        self._names.check_new([path])

    def is_initialised(self) -> bool:
        """Tell whether the vault has its `.gitignore`, which the first write makes."""
        return os.path.lexists(self.folder / ".gitignore")

    def has_only_local_files(self) -> bool:
        """Tell whether git has removed the vault and left the files that it ignores, as on an old commit."""
        return not self.is_initialised() and bool(private.hidden(self.folder))

    def initialise(self) -> None:
        """Make the vault's folder and its `.gitignore`."""
        with self.locked():
            self._write_gitignore()

    def settle(self) -> None:
        """Wait for a change to several files that is under way, or finish one that was interrupted.

        Every use of the store begins here, so this also delivers the warnings of background threads.
        """
        self._require_project()
        with suppress(IndexError):  # Another thread may take the last one first.
            while self._pending_warnings and call.is_open():
                call.warn(self._pending_warnings.pop(0))
        deadline = time.monotonic() + WAIT_SECONDS
        # Each wait is short, since the lock's next holder may need something that our caller holds.
        while self._disk.journal.is_open():
            try:
                with self._lock.held(wait=0.05):
                    places.vault_folder(self.project)
                    self._disk.recover()
            except StorageError as error:
                if not isinstance(error, Busy) or time.monotonic() > deadline:
                    self._warn(f"A change to several files is still unfinished. {error}")
                    return

    def _warn(self, text: str) -> None:
        """Add a warning to the current call. On a background thread, keep it for the next call."""
        if call.is_open():
            call.warn(text)
        elif text not in self._pending_warnings:
            self._pending_warnings.append(text)

    def _require_project(self) -> None:
        """Refuse to go on if the project's folder has gone. Only one that never existed may be made by a write."""
        if os.path.isdir(self.project):
            self._existed = True
        elif self._existed:
            raise StorageError(
                f"The project's folder {self.project} was moved, renamed or deleted. Start okf again in its new place."
            )

    def _read(self, path: str) -> bytes | None:
        """Return a file's bytes, or None, after checking that the vault's folder is no link to elsewhere."""
        places.vault_folder(self.project)
        return files.read_inside(self.folder, path)

    def _write_gitignore(self) -> None:
        """Write the vault's `.gitignore` if there is none. Where another branch has it, write a stand-in."""
        target = self.folder / ".gitignore"
        if os.path.lexists(target) or self.tracked.omitted([target.name]):
            return
        is_elsewhere = self.tracked.is_on_some_branch(target.name) and not self.tracked.is_staged(target.name)
        with files.explained("write", target), suppress(FileNotFoundError):  # `git clean` may take it at once.
            files.write(target, _STAND_IN_GITIGNORE if is_elsewhere else GITIGNORE)
