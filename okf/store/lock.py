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
    """The lock that every writer of one checkout's vault takes."""

    def __init__(self, project: Path, folder: Path, state: Path) -> None:
        self._holder_file = state / "holder"
        self._project = project
        self._folder = folder
        self._thread_lock = threading.Lock()

    @contextmanager
    def held(self, wait: float | None = None) -> Iterator[None]:
        """Hold the lock for a block.

        Raise `Busy` if it is not free within `wait` seconds, by default `WAIT_SECONDS`.
        """
        deadline = time.monotonic() + (wait or WAIT_SECONDS)
        with ExitStack() as locks:
            self._wait_for(lambda: self._thread_lock.acquire(timeout=0.05), deadline)
            locks.callback(self._thread_lock.release)
            with files.explained("write in", self._folder):
                files.make_folder(self._project)
                files.stat_inside(self._folder, ".lock")  # It refuses a symlink.
                if sys.platform == "win32":
                    self._lock_on_windows(locks, deadline)
                else:
                    self._lock_folder(locks, deadline)
                    self._lock_file(locks, deadline)
            call.stop_if_cancelled()
            self._record_holder()
            yield

    def _lock_folder(self, locks: ExitStack, deadline: float) -> None:
        """Lock the project's folder, where the file system allows it."""
        with suppress(OSError):  # Some network file systems lock only files.
            descriptor = os.open(self._project, os.O_RDONLY)
            locks.callback(os.close, descriptor)
            self._wait_for(lambda: _try_lock(descriptor), deadline)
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
                if _try_lock(descriptor) and os.path.samestat(os.fstat(descriptor), os.lstat(path)):
                    opened.callback(_unlock, descriptor)
                    opened.callback(files.discard, path)
                    locks.push(opened.pop_all())
                    return True
            return False

        self._wait_for(attempt, deadline)

    def _lock_on_windows(self, locks: ExitStack, deadline: float) -> None:
        """Lock a file with filelock. That suffices on Windows, where nothing can delete a file while it is held."""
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
        """Repeat `attempt` until it succeeds. Raise `Busy` at the deadline, and stop if the call is cancelled."""
        while not attempt():
            call.stop_if_cancelled()
            if time.monotonic() > deadline:
                raise self._busy_error()
            time.sleep(_POLL_SECONDS)

    def _record_holder(self) -> None:
        """Record this process as the holder, for the error of a writer that waits. Write only if the holder changed."""
        program = os.path.basename(sys.argv[0]) if sys.argv else "python"
        name = f"process {os.getpid()} ({program})".encode(errors="replace")  # A program's name may be any bytes.
        with suppress(OSError):
            with suppress(FileNotFoundError):
                if files.read(self._holder_file)[0] == name:
                    return
            files.make_private_folder(self._holder_file.parent)
            self._holder_file.write_bytes(name)

    def _busy_error(self) -> StorageError:
        """Build the error for a wait that timed out, with the name of the lock's holder."""
        holder = "another process"
        with suppress(OSError):
            data, _ = files.read(self._holder_file)
            name = data[:100].decode(errors="replace").strip()  # The cut may fall inside a character.
            holder = printable(name) or holder
        return Busy(f"The vault has been locked by {holder} for {WAIT_SECONDS:g} s. Try again, or stop that process.")


def _try_lock(descriptor: int) -> bool:
    """Try to lock an open file without waiting. Return False if someone else holds it."""
    if sys.platform != "win32":
        import fcntl

        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def _unlock(descriptor: int) -> None:
    """Unlock an open file. Closing it is not enough, since a child that was forked meanwhile shares the descriptor."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_UN)
