"""A checkout's write lock, which holds across threads and processes and dies with its holder.

The lock is on the project's folder itself. `git clean` would delete a lock file, after which two writers would each
hold their own, and one in the state folder would not be shared with a sandbox or with another user.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from okf import call
from okf.debug import suppress
from okf.errors import StorageError, printable
from okf.store import files

WAIT_SECONDS = 30.0
_POLL_SECONDS = 0.002


class Busy(StorageError):
    """Someone else holds the lock."""


class WriteLock:
    def __init__(self, project: Path, folder: Path, state: Path) -> None:
        self._holder = state / "holder"
        self._project = project
        self._folder = folder
        self._threads = threading.Lock()

    @contextmanager
    def held(self, wait: float | None = None) -> Iterator[None]:
        deadline = time.monotonic() + (wait or WAIT_SECONDS)
        with ExitStack() as locks:
            self._wait_for(lambda: self._threads.acquire(timeout=0.05), deadline)
            locks.callback(self._threads.release)
            with files.explained("write in", self._folder):
                files.make_folder(self._project)
                files.stat_inside(self._folder, ".lock")  # It refuses a symlink.
                if sys.platform == "win32":
                    self._lock_on_windows(locks, deadline)
                else:
                    self._lock_folder(locks, deadline)
                    self._lock_file(locks, deadline)
            call.stop_if_cancelled()
            self._sign()
            yield

    def _lock_folder(self, locks: ExitStack, deadline: float) -> None:
        with suppress(OSError):  # Some network file systems lock only files.
            descriptor = os.open(self._project, os.O_RDONLY)
            locks.callback(os.close, descriptor)
            self._wait_for(lambda: _flock(descriptor), deadline)
            locks.callback(_unlock, descriptor)

    def _lock_file(self, locks: ExitStack, deadline: float) -> None:
        """Lock a file too, for the file systems that cannot lock a folder.

        The file is there only while it is held, so that no branch without a `.gitignore` finds it.
        """
        path = self._folder / ".lock"

        def attempt() -> bool:
            with ExitStack() as opened, suppress(FileNotFoundError):  # Its last holder, or git, has just deleted it.
                files.make_folder(self._folder)
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
                opened.callback(os.close, descriptor)
                if _flock(descriptor) and os.path.samestat(os.fstat(descriptor), os.lstat(path)):
                    opened.callback(_unlock, descriptor)
                    opened.callback(files.discard, path)
                    locks.push(opened.pop_all())
                    return True
            return False

        self._wait_for(attempt, deadline)

    def _lock_on_windows(self, locks: ExitStack, deadline: float) -> None:
        """There, nothing can delete a lock file while it is held."""
        import filelock

        def attempt() -> bool:
            with suppress(filelock.Timeout):
                lock.acquire(timeout=0)
            return lock.is_locked

        files.make_folder(self._folder)
        lock = filelock.FileLock(self._folder / ".lock")
        self._wait_for(attempt, deadline)
        locks.callback(lock.release)

    def _wait_for(self, attempt: Callable[[], bool], deadline: float) -> None:
        while not attempt():
            call.stop_if_cancelled()
            if time.monotonic() > deadline:
                raise self._busy()
            time.sleep(_POLL_SECONDS)

    def _sign(self) -> None:
        """Leave our name for whoever has to wait. It is rewritten only when the holder changes."""
        program = os.path.basename(sys.argv[0]) if sys.argv else "python"
        name = f"process {os.getpid()} ({program})".encode(errors="replace")  # A program's name may be any bytes.
        with suppress(OSError):
            with suppress(FileNotFoundError):
                if files.read(self._holder)[0] == name:
                    return
            files.make_private_folder(self._holder.parent)
            self._holder.write_bytes(name)

    def _busy(self) -> StorageError:
        holder = "another process"
        with suppress(OSError):
            data, _ = files.read(self._holder)
            name = data[:100].decode(errors="replace").strip()  # The cut may fall inside a character.
            holder = printable(name) or holder
        return Busy(f"The vault has been locked by {holder} for {WAIT_SECONDS:g} s. Try again, or stop that process.")


def _flock(descriptor: int) -> bool:
    """False if someone else holds it."""
    if sys.platform != "win32":
        import fcntl

        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def _unlock(descriptor: int) -> None:
    """Closing is not enough, since a child that was forked meanwhile shares the descriptor."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_UN)
