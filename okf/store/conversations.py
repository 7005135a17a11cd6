"""What the hooks remember of each conversation, and when memory was paused."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from okf.debug import suppress
from okf.store import files

# What the hooks remember of each conversation from one event to the next. All of it may be lost without harm.

_KEPT_SECONDS = 30 * 86_400
_WAIT_SECONDS = 20


@dataclass
class Progress:
    briefed_at: float = 0.0
    cause: str = ""  # of the last briefing, such as startup or compact; two hooks of one event give the same
    checkpoint: str = ""  # the revision that it showed
    transcript_size: int = 0  # at that time
    is_due: bool = False  # A compaction has taken the briefing away.
    was_partial: bool = False  # The vault was still being indexed.
    delivered: list[str] = field(default_factory=list)  # what the model has had since then, by `Choice.name`
    spent: int = 0  # characters that have arrived unasked since then
    # Each memory that the model has seen, even before a compaction, with a hash of what it then said.
    seen: dict[str, str] = field(default_factory=dict)
    has_purged: bool = False  # One of them has been purged, and its name with it.


class Briefed(NamedTuple):
    revision: str
    time: float


class Record:
    """One conversation's progress. Without an id, nothing is remembered."""

    def __init__(self, state: Path, id: str, *, file_name: str = "") -> None:
        name = file_name or hashlib.sha256(id.encode(errors="replace")).hexdigest()[:24]
        self._path = state / "conversations" / f"{name}.json"
        self._is_known = bool(id or file_name)

    def read(self) -> Progress:
        with suppress(OSError, ValueError, TypeError):
            return Progress(**json.loads(self._path.read_bytes()))
        return Progress()

    @contextmanager
    def changing(self) -> Iterator[Progress]:
        """One process at a time, since a client runs the plugin's hook and the project's side by side."""
        if not self._is_known:
            yield Progress()
            return
        from filelock import FileLock

        with ExitStack() as held:
            with suppress(OSError):  # A briefing twice is better than none.
                files.make_private_folder(self._path.parent.parent)
                held.enter_context(FileLock(self._path.with_suffix(".lock"), timeout=_WAIT_SECONDS))
            progress = self.read()
            before = replace(progress)
            yield progress
            if progress != before:
                with suppress(OSError):
                    files.write(self._path, json.dumps(asdict(progress)).encode(), durable=False)
                    if before == Progress():
                        self._drop_old()

    def _drop_old(self) -> None:
        oldest = self._path.stat().st_mtime - _KEPT_SECONDS
        for path in self._path.parent.iterdir():
            if path.stat().st_mtime < oldest:
                files.discard(path)


def erase(state: Path, paths: set[str]) -> None:
    """Take the names of a purged memory out of every conversation's record."""
    for file in (state / "conversations").glob("*.json"):
        with Record(state, "", file_name=file.stem).changing() as progress:
            progress.has_purged |= not paths.isdisjoint(progress.seen)
            progress.seen = {path: said for path, said in progress.seen.items() if path not in paths}
            progress.delivered = [name for name in progress.delivered if name.partition("\n")[0] not in paths]


def note_briefing(state: Path, briefed: Briefed) -> None:
    with suppress(OSError):
        files.make_private_folder(state)
        files.write(state / "briefed.json", json.dumps(briefed).encode(), durable=False)


def last_briefing(state: Path) -> Briefed | None:
    """The checkpoint that a hook last showed in this checkout."""
    with suppress(OSError, ValueError, TypeError):
        revision, time = json.loads((state / "briefed.json").read_bytes())
        return Briefed(str(revision), float(time))
    return None


# Markers of paused sessions, by which a hook in another process knows what not to capture.

_PAUSE_KEPT_SECONDS = 90 * 86_400


class Pauses:
    """A marker is `{start, end}`. A process locks its own, so that its pause ends if the process dies."""

    def __init__(self, state: Path) -> None:
        self._folder = state / "pauses"

    def begin(self, owner: str, now: datetime, held: ExitStack | None) -> None:
        """Without `held`, the pause lasts until `end` is called by whatever process."""
        marker = self._folder / f"{owner}.json"
        with files.explained("write the pause marker", marker):
            files.make_private_folder(self._folder)
            if held is not None:
                from filelock import FileLock

                held.enter_context(FileLock(marker.with_suffix(".lock"), timeout=5, thread_local=False))
            if not marker.exists():
                files.write(marker, json.dumps({"start": now.timestamp(), "held": held is not None}).encode())

    def is_open(self, owner: str) -> bool:
        return os.path.exists(self._folder / f"{owner}.json")

    def end(self, owner: str, now: datetime) -> None:
        marker = self._folder / f"{owner}.json"
        with files.explained("end the pause at", marker), suppress(FileNotFoundError):
            marker.rename(self._folder / f"{owner}.{now.timestamp():.3f}.ended")
            files.discard(marker.with_suffix(".lock"))

    def spans(self, now: datetime) -> list[tuple[float, float]]:
        """Start and end of every pause. One that goes on has no end, and an unreadable one covers all time."""
        for marker in self._folder.glob("*.json"):
            with suppress(OSError, ValueError):
                if json.loads(marker.read_bytes()).get("held") and _is_free(marker.with_suffix(".lock")):
                    self.end(marker.stem, now)
        spans = []
        for marker in (*self._folder.glob("*.json"), *self._folder.glob("*.ended")):
            start = -math.inf
            end = math.inf
            with suppress(OSError, ValueError, LookupError, TypeError):
                end = float(marker.stem.partition(".")[2] or "inf")  # An ended one is `<owner>.<time>.ended`.
                start = float(json.loads(marker.read_bytes())["start"])
            if end < now.timestamp() - _PAUSE_KEPT_SECONDS:
                files.discard(marker)
            spans.append((start, end))
        return spans


def _is_free(lock: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock, timeout=0):
            return True
    except Timeout:
        return False
