"""What a call acts with: who calls, and the vault that the call was routed to. Only here is a write refused."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from okf.core.session import Session
from okf.errors import Paused, StorageError
from okf.format.meta import CHECKPOINT_KEY
from okf.search.service import Search
from okf.store.keys import Ref
from okf.store.store import Store
from okf.version import __version__

if TYPE_CHECKING:
    from okf.core.accounts import Account


@dataclass(frozen=True)
class Caller:
    session: Session
    name: str | None = None  # the actor, if one was given
    agent: str | None = None  # An agent can only relay a person's review, and can read only the project's files.
    allow_secrets: bool = False
    account: "Account | None" = None  # on a server with an identity provider
    after_change: Callable[["Context"], None] = lambda context: None  # for a feature, which a change cannot import

    @property
    def actor(self) -> str:
        return self.name or os.environ.get("OKF_ACTOR") or self.agent or f"okf/{__version__}"


@dataclass(frozen=True)
class OpenVault:
    store: Store
    search: Search
    read_only: bool


class Routes(Protocol):
    """What a change may ask of the user's routes, to explain itself. It never leaves its vault."""

    def destination(self, ref: Ref, tags: list[str]) -> str | None:
        """The name of the vault that a route gives such a memory."""

    def holder(self, ref: Ref) -> OpenVault | None:
        """The routed vault that has this memory, or once had it."""

    def personal(self) -> OpenVault | None:
        """The user's own vault, if it has anything."""


@dataclass(frozen=True)
class Context:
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
        """They are the conversations of whoever runs the server."""
        return self.caller.account is None or self.caller.account.has("admin")

    def own(self, ref: Ref) -> Ref:
        """Return the memory that a key means to the caller. With accounts, each person has their own checkpoint."""
        account = self.caller.account
        return Ref(ref.namespace, f"{ref.key}/{account.person}") if account and ref.key == CHECKPOINT_KEY else ref

    def personal(self) -> "Context | None":
        """For reading beside the project's vault."""
        vault = self.routes.personal() if self.routes else None
        return replace(self, vault=vault, routes=None) if vault and vault is not self.vault else None

    def require_unpaused(self) -> None:
        if self.is_paused:
            raise Paused("Memory is paused, so nothing was written. Resume it to write again.")

    def require_read_write(self, vault: OpenVault | None = None) -> None:
        vault = vault or self.vault
        if self.caller.account:
            self.caller.account.require("write", "Writing")
        if vault.read_only:
            raise StorageError(f"The vault {vault.store.name!r} is read-only. Write to another vault.")

    def require_writable(self) -> None:
        self.require_unpaused()
        self.require_read_write()
