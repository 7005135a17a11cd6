"""The vault's write lock, which holds across threads and processes and dies with its holder."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from okf.errors import StorageError, printable
from okf.store import files

WAIT_SECONDS = 30.0


class Busy(StorageError):
    """Someone else holds the lock."""


class WriteLock:
    def __init__(self, folder: Path, state: Path) -> None:
        self._holder = state / "holder"
        self._folder = folder
        self._path = folder / ".lock"
        self._threads = threading.Lock()

    @contextmanager
    def held(self, wait: float | None = None) -> Iterator[None]:
        import filelock

        wait = wait or WAIT_SECONDS
        if not self._threads.acquire(timeout=wait):
            raise self._busy()
        try:
            with files.explained("write in", self._folder):
                files.make_folder(self._folder)
                files.stat_inside(self._folder, ".lock")
                lock = filelock.FileLock(self._path)
                try:
                    lock.acquire(timeout=wait, poll_interval=0.002)
                except filelock.Timeout:
                    raise self._busy() from None
            try:
                self._sign()
                yield
            finally:
                lock.release()
        finally:
            self._threads.release()

    def _sign(self) -> None:
        """Leave our name for whoever has to wait. It is rewritten only when the holder changes."""
        program = os.path.basename(sys.argv[0]) if sys.argv else "python"
        name = f"process {os.getpid()} ({program})".encode(errors="replace")
        with suppress(OSError):
            if not self._holder.exists():
                files.make_folder(self._holder.parent, 0o700)
            elif self._holder.read_bytes() == name:
                return
            self._holder.write_bytes(name)

    def _busy(self) -> StorageError:
        holder = "another process"
        with suppress(OSError):
            holder = printable(files.read(self._holder)[0][:100].decode(errors="replace").strip()) or holder
        return Busy(f"The vault has been locked by {holder} for {WAIT_SECONDS:g} s. Try again, or stop that process.")
