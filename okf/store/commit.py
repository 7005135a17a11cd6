"""Put a change on disk whole: earlier versions first, then the journal, then the files."""

import base64
import errno
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from okf.debug import suppress
from okf.errors import StorageError, printable
from okf.format.document import differs
from okf.format.note import revision_of
from okf.store import files
from okf.store.history import OVERWRITTEN, WRITTEN, History
from okf.store.identity import Identity
from okf.store.keys import Names, is_inside
from okf.store.marker import Marker
from okf.store.tracked import Tracked

# The record of a change to several files, from before its first rename until after its last.


class Step(NamedTuple):
    """One file's part in a change. None stands for a file that is absent."""

    path: str
    revision_before: str | None
    after: bytes | None


class Journal:
    def __init__(self, state: Path) -> None:
        self.path = state / "journal.json"

    def is_open(self) -> bool:
        return os.path.exists(self.path)

    def open(self, steps: list[Step]) -> None:
        rows = [_to_row(step) for step in steps]
        files.write(self.path, json.dumps({"format": 1, "steps": rows}).encode())

    def steps(self) -> list[Step]:
        """Raises ValueError if the file is not a journal of ours."""
        try:
            steps = [_from_row(row) for row in json.loads(self.path.read_bytes())["steps"]]
            if not all(is_inside(step.path) for step in steps):
                raise ValueError("a path leaves the vault")
        except (KeyError, TypeError) as error:
            raise ValueError("unknown layout") from error
        return steps

    def close(self) -> None:
        files.delete(self.path)
        files.sync_folder(self.path.parent)


def _to_row(step: Step) -> dict[str, Any]:
    after = None if step.after is None else base64.b64encode(step.after).decode()
    return {"path": step.path, "before": step.revision_before, "after": after}


def _from_row(row: dict[str, Any]) -> Step:
    after = None if row["after"] is None else base64.b64decode(row["after"])
    return Step(row["path"], row["before"], after)


# Replace a file that an editor may be saving at the same moment, and learn what was really replaced.
#
# Editors take no lock of ours. So the old file is not overwritten but set aside, in one step where the system can,
# and is read once its last writer has closed it.

_WRITER_SECONDS = 0.25


def read_saved(path: Path) -> bytes | None:
    """The file's bytes, once any save that is under way has ended. None if there is no file."""
    try:
        _wait_for_writers(path)
        return files.read(path)[0]
    except (FileNotFoundError, NotADirectoryError):
        return None


def swap_in(staged: Path, target: Path) -> Path | None:
    """Move `staged` to `target`. Returns where the file that was there is now, for the caller to read and discard."""
    try:
        os.link(staged, target)
    except FileNotFoundError:
        raise
    except OSError:  # There is a file, or this file system has no hard links.
        pass
    else:
        files.discard(staged)
        return None
    if _exchange(staged, target):
        return staged
    aside = staged.with_suffix(".old")
    files.discard(aside)
    with suppress(OSError):
        os.link(target, aside)
    try:
        files.replace(staged, target)
    except BaseException:
        files.discard(aside)
        raise
    return aside


def swap_out(target: Path, aside: Path) -> Path | None:
    """Like `swap_in`, but leaves nothing at `target`."""
    try:
        files.replace(target, aside)
    except FileNotFoundError:
        return None
    return aside


def _wait_for_writers(path: Path) -> None:
    """Linux refuses a read lease while any process has the file open for writing. Other systems cannot tell."""
    if sys.platform != "linux":
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    deadline = time.monotonic() + _WRITER_SECONDS
    try:
        while time.monotonic() < deadline:
            try:
                # A writer that comes in the instant of the lease sends a signal. SIGIO, the default, would kill us.
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
                return
            except OSError as error:
                if error.errno != errno.EAGAIN:
                    return
            time.sleep(0.001)
    finally:
        os.close(descriptor)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two names at once. False where the system or the file system cannot."""
    function = _exchange_function()
    return function is not None and function(os.fsencode(one), os.fsencode(other)) == 0


@cache
def _exchange_function() -> Callable[[bytes, bytes], int] | None:
    if sys.platform == "win32":
        return None
    import ctypes

    library = ctypes.CDLL(None)
    swap_flag = 2  # RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS
    if hasattr(library, "renameat2"):
        here = -100  # AT_FDCWD
        return lambda one, other: int(library.renameat2(here, one, here, other, swap_flag))
    if hasattr(library, "renamex_np"):
        return lambda one, other: int(library.renamex_np(one, other, swap_flag))
    return None


# Write several files as nearly at once as a file system allows: stage them all, then rename them all.

Progress = Callable[[int, int], None]
Contents = dict[str, bytes | None]  # by path; None for a file that is absent
Rescue = Callable[[Step, Path, bytes | None], None]  # takes the step, its displaced file, and what that should hold

_RESTAGE_ATTEMPTS = 50


class Outdated(Exception):
    """Another program saved one of the files after it was read. Nothing was written."""


class Batch:
    """`expected` is what the files should hold before. Call `clean_up` at the end, whatever happened."""

    def __init__(self, folder: Path, steps: list[Step], expected: Contents) -> None:
        self._folder = folder
        self._steps = steps
        self._expected = expected
        self.done: list[Step] = []

    @property
    def may_remove_folders(self) -> bool:
        return len(self.done) < len(self._steps) or any(step.after is None for step in self._steps)

    def stage(self, progress: Progress | None = None) -> None:
        """Every file is staged before the first rename, so that a full disk changes nothing."""
        for number, step in enumerate(self._steps):
            if progress:
                progress(number + 1, len(self._steps))
            if step.after is not None:
                # `git clean` may take the new folder away at any moment. `_install` makes up for that.
                with files.explained("write", self._folder / step.path), suppress(FileNotFoundError):
                    files.stage(self._folder / step.path, step.after, number)

    def refuse_if_outdated(self) -> None:
        for path, data in self._expected.items():
            with files.explained("read", self._folder / path):
                if read_saved(self._folder / path) != data:
                    raise Outdated(path)

    def install(self, rescue: Rescue) -> None:
        for number, step in enumerate(self._steps):
            with files.explained("write", self._folder / step.path):
                aside = self._install(step, number)
                self.done.append(step)
                if aside:
                    rescue(step, aside, self._expected[step.path])

    def reversed(self) -> "Batch":
        """The batch that takes back what this one has done."""
        steps = [step._replace(after=self._expected[step.path]) for step in self.done]
        return Batch(self._folder, steps, {step.path: step.after for step in self.done})

    def clean_up(self) -> None:
        for number in range(len(self.done), len(self._steps)):
            files.discard(files.staging_path(self._folder / self._steps[number].path, number))
        prunes = self.may_remove_folders
        for folder in {(self._folder / step.path).parent for step in self._steps}:
            files.sync_folder(folder)
            if prunes:
                files.prune(folder, self._folder)

    def _install(self, step: Step, number: int) -> Path | None:
        """Returns where the file that was there is now."""
        target = self._folder / step.path
        staged = files.staging_path(target, number)
        if step.after is None:
            return swap_out(target, staged)
        with suppress(FileNotFoundError):
            return swap_in(staged, target)
        # `git clean` took the temporary file while we waited for the disk. This time, wait after the rename.
        for _ in range(_RESTAGE_ATTEMPTS):
            try:
                staged = files.stage(target, step.after, number, durable=False)
                aside = swap_in(staged, target)
            except FileNotFoundError:
                continue
            with suppress(FileNotFoundError):
                files.sync_file(target)
            return aside
        raise OSError("another program keeps deleting okf's temporary files")


# Puts a change on disk whole: earlier versions first, then the journal, then the files. Hold the write lock.


class Disk:
    def __init__(
        self,
        folder: Path,
        identity: Identity,
        *,
        clock: Callable[[], datetime],
        tracked: Tracked,
        warn: Callable[[str], None],
    ) -> None:
        self.history = History(identity.shared)
        self.journal = Journal(identity.own)
        self.marker = Marker(identity.own)
        self.names = Names(folder)
        self._folder = folder
        self._state = identity.own
        self._clock = clock
        self._tracked = tracked
        self._warn = warn
        self._names_position = (b"", 0)

    def catch_up(self) -> None:
        """Before a change: finish an interrupted one, and forget names that other processes may have changed."""
        self.recover()
        if self.marker.position() != self._names_position:
            self.names.forget()

    def commit(self, before: Contents, after: Contents, progress: Progress, expendable: Collection[str]) -> None:
        """Write all of `after`, or nothing. The `expendable` files may be deleted even if no version can be kept."""
        steps = []
        expected = {}
        for path, data in before.items():
            on_disk = self.names.spell(path).path
            steps.append(Step(on_disk, _revision(data), after[path]))
            expected[on_disk] = data
        batch = Batch(self._folder, steps, expected)
        kept = self._keep(steps, expected)
        try:
            for path, data in before.items():
                if data is not None and after[path] is None and path not in expendable:
                    self._require_copy(self.names.spell(path).path, data)
            self._open_journal(steps)
            with self._finishing(batch):
                batch.stage(progress)
                batch.refuse_if_outdated()
                batch.install(self._rescue)
        except (StorageError, Outdated):
            # If undoing fails too, the journal stays, and the next process finishes the change.
            self._write_unchecked(batch.reversed())
            for version in kept:
                files.discard(version)
            self._close_journal(steps)
            raise
        self._close_journal(steps)
        self._trim(steps)

    def _write_unchecked(self, batch: Batch) -> None:
        with self._finishing(batch):
            batch.stage()
            batch.install(self._rescue)

    @contextmanager
    def _finishing(self, batch: Batch) -> Iterator[None]:
        try:
            yield
        finally:
            batch.clean_up()
            if batch.may_remove_folders:
                self.names.forget()
            self._announce(batch.done)

    def _trim(self, steps: list[Step]) -> None:
        with suppress(OSError):
            for step in steps:
                self.history.trim(step.path)

    def _keep(self, steps: list[Step], earlier: Contents) -> list[Path]:
        """Keep what each step replaces, and what it writes. Returns the files of these versions."""
        now = self._clock()
        branch = self._tracked.branch()
        kept = []
        try:
            files.make_private_folder(self._state)
            for step in steps:
                data = earlier[step.path]
                if data is not None:
                    reason = "deleted" if step.after is None else "replaced"
                    kept.append(self.history.keep(step.path, data, reason, now, branch, _revision(step.after)))
                if step.after is not None:
                    kept.append(self.history.keep(step.path, step.after, WRITTEN, now, branch))
        except OSError as error:
            self._warn(f"No history is kept: {self._unwritable(error)}")
        return kept

    def _require_copy(self, path: str, data: bytes) -> None:
        """Refuse to delete a file that neither the history nor git's last commit could bring back."""
        if self.history.read(path, revision_of(data)) is None and differs(self._tracked.at_head(path), data):
            raise StorageError(
                f"{printable(path)} was not deleted, since nothing could bring it back: no copy can be kept in "
                f"{self._state}. Make room there, set OKF_STATE_DIR, or commit the file first."
            )

    def _open_journal(self, steps: list[Step]) -> None:
        if len(steps) > 1:  # One rename is atomic by itself.
            try:
                self.journal.open(steps)
            except OSError as error:
                self._warn(f"A crash could have left this change half done: {self._unwritable(error)}")

    def _close_journal(self, steps: list[Step]) -> None:
        if len(steps) > 1 and self.journal.is_open():
            self.journal.close()

    def _unwritable(self, error: OSError) -> str:
        return f"cannot write in {self._state} ({files.cause(error)}). Set OKF_STATE_DIR to a writable folder."

    def _rescue(self, step: Step, aside: Path, expected: bytes | None) -> None:
        """If another program saved the file between the last check and the rename, its text must not vanish."""
        displaced = read_saved(aside)
        if displaced is None or displaced in (expected, step.after):
            files.discard(aside)
            return
        name = printable(step.path)
        try:
            self.history.keep(step.path, displaced, OVERWRITTEN, self._clock(), self._tracked.branch())
            where = f"revision {revision_of(displaced)} in its history"
            files.discard(aside)
        except OSError:
            unique = aside.with_name(f".okf-overwritten-{time.time_ns()}")
            files.replace(aside, unique)
            where = str(unique)
        if expected and step.after and displaced.startswith(expected):
            # It only appended, and would have appended to the new file a moment later.
            with open(self._folder / step.path, "ab") as file:
                file.write(displaced[len(expected) :])
                file.flush()
                files.sync(file.fileno())
            self._warn(f"Another program appended to {name} at the same moment. Both changes are in it.")
        else:
            self._warn(f"Another program saved {name} at the same moment, and its text was replaced. It is {where}.")

    def _announce(self, steps: list[Step]) -> None:
        paths = [step.path for step in steps]
        for path in paths:
            self.names.written(path)
        with suppress(OSError):  # Watchers still see the files change.
            self.marker.record(paths)
        self._names_position = self.marker.position()

    def recover(self) -> None:
        """Finish the journalled change, wherever the files are still as it found them."""
        if not self.journal.is_open():
            return
        with files.explained("finish the interrupted change in", self.journal.path):
            try:
                steps = self.journal.steps()
            except ValueError as error:
                aside = self.journal.path.with_suffix(f".damaged-{time.time_ns()}")
                self.journal.path.rename(aside)
                self._warn(f"A damaged journal ({error}) was set aside as {aside}.")
                return
            self._write_unchecked(self._unfinished(steps))
            self.names.forget()
            self._announce(steps)
            self.journal.close()
            self._trim(steps)

    def _unfinished(self, steps: list[Step]) -> Batch:
        """The steps that are still to be made. A file that has changed since is left alone."""
        remaining = []
        expected = {}
        for number, step in enumerate(steps):
            try:
                present = files.read_inside(self._folder, step.path)
            except StorageError:
                self._give_up(step)
                continue
            staged = files.staging_path(self._folder / step.path, number)
            files.discard(staged)
            files.discard(staged.with_suffix(".old"))
            if _revision(present) == step.revision_before:
                remaining.append(step)
                expected[step.path] = present
            elif present != step.after:
                self._give_up(step)
        return Batch(self._folder, remaining, expected)

    def _give_up(self, step: Step) -> None:
        if step.after is not None:
            self.history.keep(step.path, step.after, "interrupted", self._clock(), self._tracked.branch())
        self._warn(
            f"{step.path} changed after a write was interrupted. The file stays as it is, "
            "and the interrupted version is in its history."
        )


def _revision(data: bytes | None) -> str | None:
    return None if data is None else revision_of(data)
