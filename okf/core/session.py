"""What okf knows of one caller: whether it is paused, which checkpoints it has seen, and when it last stored."""

import hashlib
import json
import os
from collections import deque
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from okf.errors import OkfError
from okf.store import files
from okf.store.conversations import Pauses
from okf.store.store import Store

_MOST_READERS = 4


class Sighting(NamedTuple):
    """How a caller last met a checkpoint: it `read` or `wrote` this revision."""

    how: str
    revision: str


class Session:
    """One connection, or one `Vault`: its pause, and the checkpoints that it has seen.

    Pass the same one to several calls of `Vault.for_agent` to make them one caller. Its methods are okf's own.

    Args:
        name: With a name, it outlives its process, in the state folder.
    """

    def __init__(self, name: str | None = None) -> None:
        self._named = name is not None
        self._id = hashlib.sha256(os.fsencode(name)).hexdigest()[:16] if name else os.urandom(8).hex()
        self.began: float | None = None  # when it first used a vault
        self.has_hooks = False  # It is a client on this machine, whose hooks may have briefed it.
        self.is_shared = False  # by callers that a server cannot tell apart
        self.is_elsewhere = False  # Its pause is nothing to the hooks of this machine.
        self._unused_reads: dict[tuple[Path, str], deque[Sighting]] = {}
        self._values: dict[str, Any] = {}
        self._paused: list[Store] = []
        self._held = ExitStack()

    def begin(self, now: datetime) -> None:
        if self.began is None:
            self.began = now.timestamp()

    def close(self) -> None:
        """End a pause that only this process could end."""
        if not self._named:
            self.resume()

    @property
    def has_pause(self) -> bool:
        """Whether this object began one, in any vault."""
        return bool(self._paused)

    def is_paused(self, store: Store) -> bool:
        return Pauses(store.state).is_open(self._id) if self._named else self.has_pause

    def pause(self, store: Store) -> None:
        if not any(store.state == other.state for other in self._paused) or self._named:
            self._paused.append(store)  # First, so that writes stop even if no marker can be left.
            if not self.is_elsewhere:
                Pauses(store.state).begin(self._id, store.clock(), None if self._named else self._held)

    def resume(self, store: Store | None = None) -> None:
        """A named session's pause may be another process's, so `store` says where to look for it."""
        paused = [*self._paused, store] if store else self._paused
        self._paused = []
        with self._held:
            for one in () if self.is_elsewhere else paused:
                try:
                    Pauses(one.state).end(self._id, one.clock())
                except OkfError:
                    if self._named:  # Only the marker keeps a named session paused.
                        raise

    def saw(self, store: Store, checkpoint: str, sighting: Sighting) -> None:
        self.set(store, checkpoint, list(sighting))
        if self.is_shared:
            reads = self._unused_reads.setdefault((store.project, checkpoint), deque(maxlen=_MOST_READERS))
            if sighting.how == "read":
                reads.append(sighting)
            elif reads:
                reads.popleft()

    def last_saw(self, store: Store, checkpoint: str) -> Sighting | None:
        """Where callers are mixed, the writer may be any of the readers, and each read vouches for one write."""
        if self.is_shared:
            reads = self._unused_reads.get((store.project, checkpoint))
            return reads[0] if reads else None
        stored = self.get(store, checkpoint)
        return Sighting(*stored) if stored else None

    def get(self, store: Store, name: str) -> Any:
        return self._load(store).get(name)

    def set(self, store: Store, name: str, value: Any) -> None:
        values = self._load(store)
        if values.get(name) == value:
            return
        values[name] = value
        if self._named:
            with suppress(OSError):
                files.make_private_folder(store.state)
                files.write(store.state / "sessions" / f"{self._id}.json", json.dumps(values).encode())

    def _load(self, store: Store) -> dict[str, Any]:
        values: dict[str, Any] = self._values.setdefault(str(store.project), {})
        if self._named:
            with suppress(OSError, ValueError, TypeError):
                values.update(json.loads((store.state / "sessions" / f"{self._id}.json").read_bytes()))
        return values
