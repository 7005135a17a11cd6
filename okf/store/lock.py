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


class WriteLock:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / ".lock"
        self._threads = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[None]:
        import filelock

        if not self._threads.acquire(timeout=WAIT_SECONDS):
            raise self._busy()
        try:
            with files.explained("write in", self._folder):
                files.make_folder(self._folder)
                files.stat_inside(self._folder, ".lock")
                lock = filelock.FileLock(self._path, on_acquired=_sign)
                try:
                    lock.acquire(timeout=WAIT_SECONDS, poll_interval=0.002)
                except filelock.Timeout:
                    raise self._busy() from None
            try:
                yield
            finally:
                lock.release()
        finally:
            self._threads.release()

    def _busy(self) -> StorageError:
        holder = "another process"
        with suppress(OSError):
            holder = printable(files.read(self._path)[0][:100].decode(errors="replace").strip()) or holder
        return StorageError(
            f"The vault has been locked by {holder} for {WAIT_SECONDS:g} s. Try again, or stop that process."
        )


def _sign(descriptor: int) -> None:
    program = os.path.basename(sys.argv[0]) if sys.argv else "python"
    with suppress(OSError):
        os.write(descriptor, f"process {os.getpid()} ({program})".encode(errors="replace").ljust(100))
