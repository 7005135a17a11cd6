"""Chooses the vault of a call. `Vault` and its parts ask once, and hand the context on; no feature routes."""

from dataclasses import dataclass, replace

from okf import call
from okf.core import documents
from okf.core.context import Caller, Context, OpenVault
from okf.core.registry import Failures, Registry
from okf.format.meta import several
from okf.store.keys import PROJECT, Ref


@dataclass(frozen=True)
class Router:
    registry: Registry
    caller: Caller
    chosen: OpenVault | None = None  # by name. No route or default scope then leads away from it.

    def __post_init__(self) -> None:
        self.caller.session.begin(self.registry.home.store.clock())

    def using(self, name: str) -> "Router":
        return replace(self, chosen=self.registry.open(name))

    def default(self) -> Context:
        """For a call that names no memory."""
        return self._context(self.chosen or self.registry.home)

    def to_existing(self, ref: Ref) -> Context:
        """A route may have sent the memory to another vault."""
        return self._context(self.chosen or self.registry.holder(ref) or self.registry.home)

    def to_named(self, key: str, namespace: str | None) -> tuple[Context, Ref]:
        documents.refuse_write(self.chosen or self.registry.home, key, namespace)
        ref = Ref.parse(key, namespace)
        context = self.to_existing(ref)
        if self.caller.account:
            self.caller.account.check_reading(context.store, ref)
        return context, context.own(ref)

    def to_new(self, ref: Ref, tags: object = None) -> Context:
        """To the memory if it exists, else by the first route that matches. A key that is still to be made is ""."""
        if self.chosen:
            return self._context(self.chosen)
        holder = self.registry.holder(ref) if ref.key else None
        if holder and holder.store.find(ref.path):
            return self._context(holder)
        return self._context(self.registry.open(self.registry.destination(ref, several(tags)) or PROJECT))

    def to_scope(self, scope: object) -> tuple[list[Context], Failures]:
        if self.chosen and not scope:
            return [self._context(self.chosen)], {}
        vaults, failures = self.registry.scope(scope)
        return [self._context(vault) for vault in vaults], failures

    def _context(self, vault: OpenVault) -> Context:
        if self.caller.account:
            call.act_for(self.caller.account.person)
        return Context(self.caller, vault, self.registry.home, None if self.chosen else self.registry)
