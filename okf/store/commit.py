"""Write a change to disk, all of it or none.

`Disk.commit` saves the earlier versions, opens the journal, stages the new files, and renames them into place. After a
crash, `Disk.recover` finishes the change from the journal.
"""

import errno
import json
import os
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

# The journal


class Step(NamedTuple):
    """One file's part in a change. None stands for a file that is absent."""

    path: str
    revision_before: str | None
    after: bytes | None


class Journal:
    """The record of a change to several files. It exists from before the first rename until after the last."""

    def __init__(self, state: Path) -> None:
        self.path = state / "journal.json"

    def is_open(self) -> bool:
        """Tell whether a change is under way, or was interrupted."""
        return os.path.exists(self.path)

    def open(self, steps: list[Step]) -> None:
        rows = [_step_to_json(step) for step in steps]
        files.write(self.path, json.dumps({"format": 1, "steps": rows}).encode())

    def steps(self) -> list[Step]:
        """Read the recorded steps. Raise ValueError if the file is not a journal of okf's."""
        try:
            steps = [_step_from_json(row) for row in json.loads(self.path.read_bytes())["steps"]]
            if not all(is_inside(step.path) for step in steps):
                raise ValueError("a path leaves the vault")
        except (KeyError, TypeError) as error:
            raise ValueError("unknown layout") from error
        return steps

    def close(self) -> None:
        """Delete the journal, and wait until the deletion is on disk."""
        files.delete(self.path)
        files.sync_folder(self.path.parent)


def _step_to_json(step: Step) -> dict[str, Any]:
    """Convert a step to its JSON form in the journal."""
    import base64

    after = None if step.after is None else base64.b64encode(step.after).decode()
    return {"path": step.path, "before": step.revision_before, "after": after}


def _step_from_json(row: dict[str, Any]) -> Step:
    """Convert a JSON entry of the journal to a step."""
    import base64

    after = None if row["after"] is None else base64.b64decode(row["after"])
    return Step(row["path"], row["before"], after)


# Replacing a file that an editor may be saving at the same moment
#
# Editors do not take okf's lock. So the old file is not overwritten but set aside, in one step where the system can.
# It is read once its last writer has closed it, which shows what was really replaced.

_WAIT_FOR_WRITER_SECONDS = 0.25


def read_saved(path: Path) -> bytes | None:
    """Return a file's bytes once any save that is under way has ended, or None if there is no file."""
    try:
        _wait_for_writers(path)
        return files.read(path)[0]
    except (FileNotFoundError, NotADirectoryError):
        return None


def swap_in(staged: Path, target: Path) -> Path | None:
    """Move `staged` to `target`. Return where the replaced file now is, for the caller to read and discard."""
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
    """Delete `target` by moving it to `aside`. Return `aside`, or None if there was no file."""
    try:
        files.replace(target, aside)
    except FileNotFoundError:
        return None
    return aside


def _wait_for_writers(path: Path) -> None:
    """Wait briefly until no process has the file open for writing.

    Only Linux can tell: it refuses a read lease while there is a writer.
    """
    if sys.platform != "linux":
        return
    import fcntl
    import signal

    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    deadline = time.monotonic() + _WAIT_FOR_WRITER_SECONDS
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
    """Swap two files' names atomically. Return False where the system or the file system cannot."""
    function = _exchange_function()
    return function is not None and function(os.fsencode(one), os.fsencode(other)) == 0


@cache
def _exchange_function() -> Callable[[bytes, bytes], int] | None:
    """Return the C library's function that swaps two files' names, or None if it has none."""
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


# Writing several files

Progress = Callable[[int, int], None]
Contents = dict[str, bytes | None]  # by path; None for a file that is absent
Rescue = Callable[[Step, Path, bytes | None], None]  # takes the step, its displaced file, and what that should hold

_RESTAGE_ATTEMPTS = 50


class Outdated(Exception):
    """Another program saved one of the files after okf had read it. Nothing was written."""


class Batch:
    """Writes several files as nearly at once as a file system allows: it stages them all, then renames them all.

    `expected` is what the files should hold before the change. Call `clean_up` at the end, whatever happened.
    """

    def __init__(self, folder: Path, steps: list[Step], expected: Contents) -> None:
        self._folder = folder
        self._steps = steps
        self._expected = expected
        self.done: list[Step] = []

    @property
    def may_remove_folders(self) -> bool:
        """Tell whether a folder may be left empty, because a step deletes a file or was never made."""
        return len(self.done) < len(self._steps) or any(step.after is None for step in self._steps)

    def stage(self, progress: Progress | None = None) -> None:
        """Write each new content to a temporary file. No rename comes before this, so a full disk changes nothing."""
        for number, step in enumerate(self._steps):
            if progress:
                progress(number + 1, len(self._steps))
            if step.after is not None:
                # `git clean` may take the new folder away at any moment. `_install_step` makes up for that.
                with files.explained("write", self._folder / step.path), suppress(FileNotFoundError):
                    files.stage(self._folder / step.path, step.after, number)

    def refuse_if_outdated(self) -> None:
        """Raise `Outdated` if a file no longer holds what was expected."""
        for path, data in self._expected.items():
            with files.explained("read", self._folder / path):
                if read_saved(self._folder / path) != data:
                    raise Outdated(path)

    def install(self, rescue: Rescue) -> None:
        """Rename the staged files into place, and hand each replaced file to `rescue`."""
        for number, step in enumerate(self._steps):
            with files.explained("write", self._folder / step.path):
                aside = self._install_step(step, number)
                self.done.append(step)
                if aside:
                    rescue(step, aside, self._expected[step.path])

    def reversed(self) -> "Batch":
        """Build the batch that undoes the steps that this one has made."""
        steps = [step._replace(after=self._expected[step.path]) for step in self.done]
        return Batch(self._folder, steps, {step.path: step.after for step in self.done})

    def clean_up(self) -> None:
        """Delete unused temporary files, sync the folders, and remove those that are left empty."""
        for number in range(len(self.done), len(self._steps)):
            files.discard(files.staging_path(self._folder / self._steps[number].path, number))
        prunes = self.may_remove_folders
        for folder in {(self._folder / step.path).parent for step in self._steps}:
            files.sync_folder(folder)
            if prunes:
                files.prune(folder, self._folder)

    def _install_step(self, step: Step, number: int) -> Path | None:
        """Make one step. Return where the replaced file now is, if there was one."""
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


# The whole change


class Disk:
    """Commits changes to one vault's folder, with their history and journal. The caller holds the write lock."""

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
        self._names_position = (b"", 0)  # how far the change log had got when `names` was last up to date

    def prepare(self) -> None:
        """Prepare for a change: finish an interrupted one, and drop folder listings that others may have outdated."""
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
        version_files = self._save_versions(steps, expected)
        try:
            for path, data in before.items():
                if data is not None and after[path] is None and path not in expendable:
                    self._require_copy(self.names.spell(path).path, data)
            self._open_journal(steps)
            with self._cleaning_up(batch):
                batch.stage(progress)
                batch.refuse_if_outdated()
                batch.install(self._rescue_concurrent_save)
        except (StorageError, Outdated):
            # If undoing fails too, the journal stays, and the next process finishes the change.
            self._write_unchecked(batch.reversed())
            for version in version_files:
                files.discard(version)
            self._close_journal(steps)
            raise
        self._close_journal(steps)
        self._trim_history(steps)

    def _write_unchecked(self, batch: Batch) -> None:
        """Write a batch without first checking that its files are unchanged. This serves undo and recovery."""
        with self._cleaning_up(batch):
            batch.stage()
            batch.install(self._rescue_concurrent_save)

    @contextmanager
    def _cleaning_up(self, batch: Batch) -> Iterator[None]:
        """Clean up after a batch and record its writes, whether or not the block fails."""
        try:
            yield
        finally:
            batch.clean_up()
            if batch.may_remove_folders:
                self.names.forget()
            self._record_writes(batch.done)

    def _trim_history(self, steps: list[Step]) -> None:
        """Trim the history of each changed file to its limits."""
        with suppress(OSError):
            for step in steps:
                self.history.trim(step.path)

    def _save_versions(self, steps: list[Step], earlier: Contents) -> list[Path]:
        """Save in the history what each step replaces, and what it writes. Return the files of these versions."""
        now = self._clock()
        branch = self._tracked.branch()
        version_files = []
        try:
            files.make_private_folder(self._state)
            for step in steps:
                data = earlier[step.path]
                if data is not None:
                    reason = "deleted" if step.after is None else "replaced"
                    version_files.append(self.history.keep(step.path, data, reason, now, branch, _revision(step.after)))
                if step.after is not None:
                    version_files.append(self.history.keep(step.path, step.after, WRITTEN, now, branch))
        except OSError as error:
            self._warn(f"No history is kept: {self._describe_unwritable(error)}")
        return version_files

    def _require_copy(self, path: str, data: bytes) -> None:
        """Refuse to delete a file that neither the history nor git's last commit could bring back."""
        if self.history.read(path, revision_of(data)) is None and differs(self._tracked.at_head(path), data):
            raise StorageError(
                f"{printable(path)} was not deleted, since nothing could bring it back: no copy can be kept in "
                f"{self._state}. Make room there, set OKF_STATE_DIR, or commit the file first."
            )

    def _open_journal(self, steps: list[Step]) -> None:
        """Journal a change to several files. If that fails, warn and let the change go ahead."""
        if len(steps) > 1:  # One rename is atomic by itself.
            try:
                self.journal.open(steps)
            except OSError as error:
                self._warn(f"A crash could have left this change half done: {self._describe_unwritable(error)}")

    def _close_journal(self, steps: list[Step]) -> None:
        """Delete the journal, if this change opened one."""
        if len(steps) > 1 and self.journal.is_open():
            self.journal.close()

    def _describe_unwritable(self, error: OSError) -> str:
        """Build the end of a warning about a state folder that cannot be written."""
        return f"cannot write in {self._state} ({files.cause(error)}). Set OKF_STATE_DIR to a writable folder."

    def _rescue_concurrent_save(self, step: Step, aside: Path, expected: bytes | None) -> None:
        """Discard a replaced file, unless another program saved it between the last check and the rename.

        That program's text goes into the history, with a warning. If it only appended, the new file gets the addition
        too.
        """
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

    def _record_writes(self, steps: list[Step]) -> None:
        """Record the written paths in the folder listings, and in the change log that other processes read."""
        paths = [step.path for step in steps]
        for path in paths:
            self.names.add_written(path)
        with suppress(OSError):  # Watchers still see the files change.
            self.marker.record(paths)
        self._names_position = self.marker.position()

    def recover(self) -> None:
        """Finish the change in the journal, for each file that is still as the change found it."""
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
            self._write_unchecked(self._unfinished_batch(steps))
            self.names.forget()
            self._record_writes(steps)
            self.journal.close()
            self._trim_history(steps)

    def _unfinished_batch(self, steps: list[Step]) -> Batch:
        """Build a batch of the journal's steps that are still to be made.

        A file that has changed since is left alone.
        """
        remaining = []
        expected = {}
        for number, step in enumerate(steps):
            try:
                present = files.read_inside(self._folder, step.path)
            except StorageError:
                self._abandon_step(step)
                continue
            staged = files.staging_path(self._folder / step.path, number)
            files.discard(staged)
            files.discard(staged.with_suffix(".old"))
            if _revision(present) == step.revision_before:
                remaining.append(step)
                expected[step.path] = present
            elif present != step.after:
                self._abandon_step(step)
        return Batch(self._folder, remaining, expected)

    def _abandon_step(self, step: Step) -> None:
        """Skip an interrupted step whose file has changed since: save its content in the history, and warn."""
        if step.after is not None:
            self.history.keep(step.path, step.after, "interrupted", self._clock(), self._tracked.branch())
        self._warn(
            f"{step.path} changed after a write was interrupted. The file stays as it is, "
            "and the interrupted version is in its history."
        )


def _revision(data: bytes | None) -> str | None:
    """Return the revision of a file's content, or None for an absent file."""
    return None if data is None else revision_of(data)
