"""Puts a change on disk whole: earlier versions first, then the journal, then the files. Hold the write lock."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from okf.errors import StorageError
from okf.store import files
from okf.store.history import History
from okf.store.journal import Journal, Step
from okf.store.marker import Marker
from okf.store.names import Names

Progress = Callable[[int, int], None]


class Disk:
    def __init__(self, folder: Path, state: Path, clock: Callable[[], datetime]) -> None:
        self.history = History(state)
        self.journal = Journal(state)
        self.marker = Marker(state)
        self.names = Names(folder)
        self.notices: list[str] = []
        self._folder = folder
        self._state = state
        self._clock = clock
        self._names_position = (b"", 0)

    def catch_up(self) -> None:
        """Before a change: finish an interrupted one, and forget names that other processes may have changed."""
        self.recover()
        if self.marker.position() != self._names_position:
            self.names.forget()

    def commit(self, before: dict[str, bytes | None], after: dict[str, bytes | None], progress: Progress) -> None:
        """Write all of `after`, or nothing. Both give each changed path its bytes, or None if it is absent."""
        steps = [
            Step(self.names.spell(path)[0], None if data is None else files.revision(data), after[path])
            for path, data in before.items()
        ]
        kept = self._keep(steps, list(before.values()))
        if len(steps) > 1:
            with files.explained("write the journal that a change to several files needs in", self._state):
                self.journal.open(steps)
        done: list[Step] = []
        try:
            self._apply(steps, done, progress)
        except StorageError:
            # If undoing fails too, the journal stays, and the next process finishes the change.
            self._apply([step._replace(after=data) for step, data in zip(done, before.values(), strict=False)], [])
            for version in kept:
                files.discard(version)
            if len(steps) > 1:
                self.journal.close()
            raise
        if len(steps) > 1:
            self.journal.close()
        with suppress(OSError):
            for step in steps:
                if step.revision_before:
                    self.history.trim(step.path)

    def _keep(self, steps: list[Step], earlier: list[bytes | None]) -> list[Path]:
        kept = []
        try:
            files.make_folder(self._state, 0o700)
            for step, data in zip(steps, earlier, strict=True):
                if data is not None:
                    reason = "deleted" if step.after is None else "replaced"
                    kept.append(self.history.keep(step.path, data, reason, self._clock()))
        except OSError as error:
            self.notices.append(
                f"No history is kept: cannot write in {self._state} ({files.cause(error)}). "
                "Set OKF_STATE_DIR to a writable folder."
            )
        return kept

    def _apply(self, steps: list[Step], done: list[Step], progress: Progress | None = None) -> None:
        """Stage every file before the first rename, so that a full disk changes nothing."""
        staged: dict[str, Path] = {}
        try:
            for number, (path, _, after) in enumerate(steps):
                if progress:
                    progress(number + 1, len(steps))
                if after is not None:
                    with files.explained("write", self._folder / path):
                        staged[path] = files.stage(self._folder / path, after, number)
            for step in steps:
                with files.explained("write", target := self._folder / step.path):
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
            for folder in {(self._folder / step.path).parent for step in steps}:
                files.sync_folder(folder)
                if removed:
                    files.prune(folder, self._folder)
            self._announce([step.path for step in done], removed)

    def _announce(self, paths: list[str], removed: bool) -> None:
        if removed:
            self.names.forget()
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
                self.notices.append(f"A damaged journal ({error}) was set aside as {aside}.")
                return
            remaining = []
            for number, step in enumerate(steps):
                try:
                    present = files.read_inside(self._folder, step.path)
                    files.discard((self._folder / step.path).with_name(f".okf-{number}.tmp"))
                    revision = None if present is None else files.revision(present)
                except StorageError:
                    present, revision = b"", "unreadable"
                if revision == step.revision_before:
                    remaining.append(step)
                elif present != step.after:
                    if step.after is not None:
                        self.history.keep(step.path, step.after, "interrupted", self._clock())
                    self.notices.append(
                        f"{step.path} changed after a write was interrupted. The file stays as it is, "
                        "and the interrupted version is in its history."
                    )
            self._apply(remaining, [])
            self._announce([step.path for step in steps], removed=True)
            self.journal.close()
