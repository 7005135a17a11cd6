"""Puts a change on disk whole: earlier versions first, then the journal, then the files. Hold the write lock."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from okf.errors import StorageError, printable
from okf.format.document import differs
from okf.format.note import revision_of
from okf.store import files, swap
from okf.store.batch import Batch, Contents, Outdated, Progress
from okf.store.history import OVERWRITTEN, WRITTEN, History
from okf.store.identity import Identity
from okf.store.journal import Journal, Step
from okf.store.marker import Marker
from okf.store.names import Names
from okf.store.tracked import Tracked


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
        displaced = swap.read_saved(aside)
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
