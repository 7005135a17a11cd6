"""Keep markers of paused sessions, by which a hook in another process knows what not to capture."""

import json
import math
import os
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from okf.debug import suppress
from okf.store import files

_PAUSE_KEPT_SECONDS = 90 * 86_400


class Pauses:
    """The pauses of a checkout, one marker file each.

    A process locks its own marker, so that its pause ends if the process dies.
    """

    def __init__(self, state: Path) -> None:
        self._folder = state / "pauses"

    def begin(self, owner: str, now: datetime, held: ExitStack | None) -> None:
        """Begin a pause, whose lock goes into `held`. Without `held`, the pause lasts until any process calls `end`."""
        marker = self._folder / f"{owner}.json"
        with files.explained("write the pause marker", marker):
            files.make_private_folder(self._folder)
            if held is not None:
                from filelock import FileLock

                held.enter_context(FileLock(marker.with_suffix(".lock"), timeout=5, thread_local=False))
            if not marker.exists():
                files.write(marker, json.dumps({"start": now.timestamp(), "held": held is not None}).encode())

    def is_open(self, owner: str) -> bool:
        """Tell whether this owner's pause goes on."""
        return os.path.exists(self._folder / f"{owner}.json")

    def any_open(self, now: datetime) -> bool:
        """Tell whether any session of this checkout is paused."""
        return any(end == math.inf for _, end in self.spans(now))

    def end(self, owner: str, now: datetime) -> None:
        """End a pause. Its marker stays, with the time of the end in its name."""
        marker = self._folder / f"{owner}.json"
        with files.explained("end the pause at", marker), suppress(FileNotFoundError):
            marker.rename(self._folder / f"{owner}.{now.timestamp():.3f}.ended")
            files.discard(marker.with_suffix(".lock"))

    def spans(self, now: datetime) -> list[tuple[float, float]]:
        """List the start and end of every pause. One that goes on has no end, and an unreadable one covers all time."""
        for marker in self._folder.glob("*.json"):
            with suppress(OSError, ValueError):
                if json.loads(marker.read_bytes()).get("held") and _is_unlocked(marker.with_suffix(".lock")):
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


def _is_unlocked(lock: Path) -> bool:
    """Tell whether no process holds a lock file."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock, timeout=0):
            return True
    except Timeout:
        return False
