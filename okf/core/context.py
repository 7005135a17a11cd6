"""What a call acts with: who calls, their session, and the vault that the call was routed to."""

import hashlib
import json
import os
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from okf.debug import suppress
from okf.errors import OkfError, Paused, StorageError
from okf.format.meta import CHECKPOINT_KEY
from okf.search.service import Search
from okf.store import files
from okf.store.keys import Ref
from okf.store.pauses import Pauses
from okf.store.store import Store
from okf.version import __version__

if TYPE_CHECKING:
    from okf.core.accounts import Account


_MOST_READERS = 4  # of one checkpoint, that a shared session keeps apart


class SeenRevision(NamedTuple):
    """The revision of a checkpoint that a caller last `read` or `wrote`."""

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
        self.has_hooks = False  # A client on this machine, whose hooks may have briefed it.
        self.is_shared = False  # It stands for several callers that a server cannot tell apart.
        self.is_elsewhere = False  # A remote caller: pausing it does not stop local hooks.
        self._unused_reads: dict[tuple[Path, str], deque[SeenRevision]] = {}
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
        """Whether this object began a pause, in any vault."""
        return bool(self._paused)

    def is_paused(self, store: Store) -> bool:
        return Pauses(store.state).is_open(self._id) if self._named else self.has_pause

    def pause(self, store: Store) -> None:
        if not any(store.state == other.state for other in self._paused) or self._named:
            self._paused.append(store)  # First, so that writes stop even if no marker can be left.
            if not self.is_elsewhere:
                Pauses(store.state).begin(self._id, store.clock(), None if self._named else self._held)

    def resume(self, store: Store | None = None) -> None:
        """End the pause.

        A named session may have been paused by another process, so `store` says where to look for that.
        """
        paused = [*self._paused, store] if store else self._paused
        self._paused = []
        with self._held:
            for one in () if self.is_elsewhere else paused:
                try:
                    Pauses(one.state).end(self._id, one.clock())
                except OkfError:
                    if self._named:  # Only the marker keeps a named session paused.
                        raise

    def saw(self, store: Store, checkpoint: str, seen: SeenRevision) -> None:
        """Record that the caller has read or written a revision of a checkpoint."""
        self.set(store, checkpoint, list(seen))
        if self.is_shared:
            reads = self._unused_reads.setdefault((store.project, checkpoint), deque(maxlen=_MOST_READERS))
            if seen.how == "read":
                reads.append(seen)
            elif reads:
                reads.popleft()

    def last_saw(self, store: Store, checkpoint: str) -> SeenRevision | None:
        """Return the revision of a checkpoint that the caller last saw.

        In a shared session the writer may be any of the readers, so each read vouches for one write.
        """
        if self.is_shared:
            reads = self._unused_reads.get((store.project, checkpoint))
            return reads[0] if reads else None
        stored = self.get(store, checkpoint)
        return SeenRevision(*stored) if stored else None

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
        """Return the session's values for a project. A named session reads them from its file each time."""
        values: dict[str, Any] = self._values.setdefault(str(store.project), {})
        if self._named:
            with suppress(OSError, ValueError, TypeError):
                values.update(json.loads((store.state / "sessions" / f"{self._id}.json").read_bytes()))
        return values


@dataclass(frozen=True)
class Caller:
    """Who makes a call, and what they may do."""

    session: Session
    name: str | None = None  # the actor, if one was given
    agent: str | None = None  # An agent can only relay a person's review, and can read only the project's files.
    allow_secrets: bool = False
    account: "Account | None" = None  # on a server with an identity provider
    after_change: Callable[["Context"], None] = lambda context: None  # refreshes exported rules, from a higher tier
    is_unattended: bool = False  # A command that no person typed, whatever name it acts under.

    @property
    def actor(self) -> str:
        return self.name or os.environ.get("OKF_ACTOR") or self.agent or f"okf/{__version__}"

    @property
    def is_local_person(self) -> bool:
        """Whether the caller is a person at this machine, and no agent or script that acts under a person's name."""
        return self.actor.startswith("human:") and not (self.agent or self.account or self.is_unattended)


class OpenVault(NamedTuple):
    """A vault's files and its search."""

    store: Store
    search: Search
    read_only: bool


class Routes(Protocol):
    """What a change may ask of the user's routes, to explain itself. It never leaves its vault."""

    def destination(self, ref: Ref, tags: list[str]) -> str | None:
        """Return the name of the vault that a route gives such a memory."""

    def holder(self, ref: Ref) -> OpenVault | None:
        """Return the routed vault that has this memory, or once had it."""

    def personal(self) -> OpenVault | None:
        """Return the user's own vault, if it has anything."""


@dataclass(frozen=True)
class Context:
    """A caller, and the vault that the call was routed to."""

    caller: Caller
    vault: OpenVault
    home: OpenVault  # The project's own vault. It has the session, the captures and the files that may be attached.
    routes: Routes | None  # None once a vault is chosen by name

    @property
    def store(self) -> Store:
        return self.vault.store

    @property
    def search(self) -> Search:
        return self.vault.search

    @property
    def session(self) -> Session:
        return self.caller.session

    @property
    def is_paused(self) -> bool:
        return self.session.is_paused(self.home.store)

    @property
    def sees_captures(self) -> bool:
        """Whether the caller may read captures, which are the conversations of whoever runs the server."""
        return self.caller.account is None or self.caller.account.has("admin")

    def own(self, ref: Ref) -> Ref:
        """Return the memory that a key means to the caller. With accounts, each person has their own checkpoint."""
        account = self.caller.account
        return Ref(ref.namespace, f"{ref.key}/{account.person}") if account and ref.key == CHECKPOINT_KEY else ref

    def personal(self) -> "Context | None":
        """Return a context for the user's personal vault, to read it beside this one."""
        vault = self.routes.personal() if self.routes else None
        return replace(self, vault=vault, routes=None) if vault and vault is not self.vault else None

    def require_unpaused(self) -> None:
        if self.is_paused:
            raise Paused("Memory is paused, so nothing was written. Resume it to write again.")

    def require_read_write(self, vault: OpenVault | None = None) -> None:
        vault = vault or self.vault
        if vault.read_only:
            remedy = "Nothing can be written here" if self.home.read_only else "Write to another vault"
            raise StorageError(f"The vault {vault.store.name!r} is read-only. {remedy}.")
        if self.caller.account:
            self.caller.account.require("write", "Writing")

    def require_writable(self) -> None:
        self.require_unpaused()
        self.require_read_write()
