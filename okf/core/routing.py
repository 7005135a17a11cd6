"""Open the vaults that the user's config names, and choose those of a call."""

import copy
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from okf import call
from okf.core import documents
from okf.core.context import Caller, Context, OpenVault
from okf.debug import suppress
from okf.errors import InvalidInput, OkfError, StorageError, suggest
from okf.format.meta import several
from okf.search.service import Search
from okf.store import config, places
from okf.store.config import NamedVault, Route, Sharing
from okf.store.keys import PERSONAL, PROJECT, Ref
from okf.store.store import Store

BRANCHES = "branches"

Failures = dict[str, Exception]  # by the name of the vault


class Registry:
    """The project's vault and those that the user's config names.

    Each is opened once, and watched while the project's is.
    """

    def __init__(self, home: OpenVault) -> None:
        self.home = home
        home.store.other_holders = self._holders
        self._open = {PROJECT: home}
        self._lock = threading.Lock()
        self._watches: list[ExitStack] = []
        self._hidden: set[str] = set()

    @cached_property
    def sharing(self) -> Sharing:
        return config.load_sharing()

    @cached_property
    def _roots(self) -> dict[str, Path]:
        return {name: root_of(named) for name, named in self.sharing.vaults.items()}

    def _holders(self, ref: Ref) -> list[str]:
        """Return the enabled vaults of the user config that have this memory."""
        with suppress(OkfError):
            enabled = (name for name, named in self.sharing.vaults.items() if not named.disabled)
            return [name for name in enabled if os.path.isfile(f"{self._roots[name]}/{places.VAULT_FOLDER}/{ref.path}")]
        return []

    def open(self, name: str) -> OpenVault:
        with self._lock:
            if name not in self._open or name in self._hidden:
                self._open[name] = self._open_named(name)
                if self._watches:
                    self._watches[0].enter_context(self._open[name].search.watching(None))
            return self._open[name]

    def personal(self) -> OpenVault | None:
        """Return the personal vault. It is None until something is stored in it, so that it costs nothing before."""
        named = self.sharing.vaults.get(PERSONAL)
        if not named or named.disabled or self._roots[PERSONAL] == self.home.store.project:
            return None
        return self.open(PERSONAL) if os.path.isdir(self._roots[PERSONAL] / places.VAULT_FOLDER) else None

    def limited(self, may_use: Callable[[str], bool], *, keeps_routes: bool) -> "Registry":
        """Return a registry for one caller of a server, to whom the other vaults do not exist.

        With `keeps_routes`, a route to one of those fails instead of being ignored.
        """
        whole = self.sharing
        roots = self._roots
        barred = {root for name, root in roots.items() if not may_use(name)}
        hidden = {name for name, root in roots.items() if root in barred}  # under any of its names
        default_scope = [name for name in whole.default_scope.split(",") if name not in hidden]
        scopes = {name: [one for one in members if one not in hidden] for name, members in whole.scopes.items()}
        scopes = {name: members for name, members in scopes.items() if members}
        default_scope = [name for name in default_scope if name in scopes or name not in whole.scopes]
        kept_routes = hidden if keeps_routes else {PERSONAL}  # A private note must not go to the project instead.
        view = copy.copy(self)
        view._hidden = hidden
        view.sharing = Sharing(
            vaults={name: named for name, named in whole.vaults.items() if name not in hidden},
            scopes=scopes,
            default_scope=",".join(default_scope) or PROJECT,
            routes=[route for route in whole.routes if route.vault not in hidden - kept_routes],
        )
        self.home.store.other_holders = lambda ref: []  # All callers share the store, and a hint would name a vault.
        return view

    def close(self) -> None:
        with self._lock:
            opened = list(self._open.values())
        for vault in opened:
            vault.search.close()
            vault.store.usage.close()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch each vault that is opened until the block ends."""
        with ExitStack() as stack:
            self._watches.append(stack)
            try:
                yield
            finally:
                self._watches.remove(stack)

    def holder(self, ref: Ref) -> OpenVault | None:
        """Return the first vault that has this memory, or once had it, among the project's and those that routes lead
        to.
        """
        if not self.sharing.routes:
            return None
        vaults, _ = self.scope("routed")
        for vault in vaults:
            if vault.store.find(ref.path):
                return vault
        return next((vault for vault in vaults if vault.store.history.kept(ref.path)), None)

    def destination(self, ref: Ref, tags: list[str]) -> str | None:
        """Return the vault of the first route that matches."""
        return next((route.vault for route in self.sharing.routes if _matches(route, ref, tags)), None)

    def scope(self, scope: object) -> tuple[list[OpenVault], Failures]:
        """Return the vaults of a scope, each once, and the errors of those that cannot be opened."""
        vaults: dict[Path, OpenVault] = {}
        failures: Failures = {}
        for name in self._members(scope):
            try:
                vault = self.open(name)
                if name != PROJECT and is_missing(vault.store.project):
                    raise StorageError(f"{vault.store.project} does not exist.")
                vaults.setdefault(vault.store.project, vault)
            except OkfError as error:
                failures[name] = error
        return list(vaults.values()), failures

    def vaults_with_branches(self, scope: object) -> list[str]:
        """Return the vaults of a scope that names `branches`.

        There are none if it does not, or if the config defines that name.
        """
        names = [name.strip() for given in several(scope) for name in str(given).split(",")]
        if BRANCHES not in names or BRANCHES in self.sharing.scopes or BRANCHES in self.sharing.vaults:
            return []
        return [PROJECT, *(name for name in names if name != BRANCHES)]

    def _members(self, scope: object) -> list[str]:
        """Return the names of the vaults in a scope, and refuse an unknown name."""
        sharing = self.sharing
        enabled = [name for name, named in sharing.vaults.items() if not named.disabled]
        routed = [name for name in enabled if any(route.vault == name for route in sharing.routes)]
        names = [name.strip() for given in several(scope) or [sharing.default_scope] for name in str(given).split(",")]
        # Only `all` has to ask the disk.
        used = [name for name in enabled if not _is_unused_personal(self._roots[name])] if "all" in names else []
        scopes = {**sharing.scopes, "all": [PROJECT, *used], "routed": [PROJECT, *routed]}
        members = [member for name in names for member in scopes.get(name, [name])]
        for name in members:
            if name == BRANCHES and name not in sharing.vaults:
                raise InvalidInput("Only a search takes the scope `branches`, and only by that name.")
            if name != PROJECT and name not in sharing.vaults:
                known = [*scopes, PROJECT, BRANCHES, *sharing.vaults]
                hint = suggest(name, known) or f" Use {', '.join(known)}."
                raise InvalidInput(f"No vault or scope is named {name!r}.{hint}")
        return list(dict.fromkeys(members))

    def _open_named(self, name: str) -> OpenVault:
        named = self.sharing.vaults.get(name)
        if name == PERSONAL and name in self._hidden:
            raise InvalidInput("The personal vault is not served here. Use it through a server of your own.")
        if named is None:
            hint = suggest(name, self.sharing.vaults) or " The user config names vaults; `okf vaults` lists them."
            raise InvalidInput(f"No vault is named {name!r}.{hint}")
        if named.disabled:
            raise InvalidInput(f"The vault {name!r} is disabled. Enable it in {places.config_file()}.")
        root = root_of(named)
        if not root.parent.is_dir() and not _is_unused_personal(root):
            raise StorageError(f"{root.parent} does not exist. Mend the path of the vault {name!r}.")
        store = Store(root, self.home.store.clock, name)
        return OpenVault(store, Search(store, self.home.search.progress), named.read_only or self.home.read_only)


def root_of(named: NamedVault) -> Path:
    """Return a named vault's project folder. A relative path is from the config file, never from the project."""
    return places.resolve_project(places.config_file().parent / os.path.expanduser(named.path))


def is_missing(root: Path) -> bool:
    return not root.is_dir() and not _is_unused_personal(root)


def _is_unused_personal(root: Path) -> bool:
    """Tell whether this is the personal vault before its first write, which makes its folder."""
    return not root.is_dir() and root == places.resolve_project(places.personal_folder())


def _matches(route: Route, ref: Ref, tags: list[str]) -> bool:
    """Tell whether a route applies: each kind of condition that it has must hold, by any of its patterns."""
    conditions = (
        ([pattern.casefold() for pattern in route.tags], [str(tag).casefold() for tag in tags]),
        (route.keys, [ref.key]),
        (route.namespaces, [ref.namespace]),
    )
    for patterns, values in conditions:
        if patterns and not any(fnmatchcase(value, pattern) for value in values for pattern in patterns):
            return False
    return True


@dataclass(frozen=True)
class Router:
    """Chooses the vault of a call. `Vault` and its parts ask once, and hand the context on."""

    registry: Registry
    caller: Caller
    chosen: OpenVault | None = None  # by name. No route or default scope then leads away from it.

    def __post_init__(self) -> None:
        self.caller.session.begin(self.registry.home.store.clock())

    def using(self, name: str) -> "Router":
        return replace(self, chosen=self.registry.open(name))

    def default(self) -> Context:
        """Route a call that names no memory."""
        return self._context(self.chosen or self.registry.home)

    def to_existing(self, ref: Ref) -> Context:
        """Route a call to the vault that has a memory."""
        return self._context(self.chosen or self.registry.holder(ref) or self.registry.home)

    def to_named(self, key: str, namespace: str | None) -> tuple[Context, Ref]:
        """Parse a key, or `namespace:key` as recall shows it, and route the call to the vault that has the memory."""
        documents.refuse_write(self.chosen or self.registry.home, key, namespace)
        ref = Ref.parse(key, namespace) if namespace else Ref.named(key, None)
        context = self.to_existing(ref)
        if self.caller.account:
            self.caller.account.check_reading(context.store, ref)
        return context, context.own(ref)

    def to_new(self, ref: Ref, tags: object = None) -> Context:
        """Route a write to the memory if it exists, else by the first route that matches.

        A key that is still to be made is empty.
        """
        if self.chosen:
            return self._context(self.chosen)
        holder = self.registry.holder(ref) if ref.key else None
        if holder and holder.store.find(ref.path):
            return self._context(holder)
        return self._context(self.registry.open(self.registry.destination(ref, several(tags)) or PROJECT))

    def to_scope(self, scope: object) -> tuple[list[Context], Failures]:
        """Route a read to each vault of a scope."""
        if self.chosen and not scope:
            return [self._context(self.chosen)], {}
        vaults, failures = self.registry.scope(scope)
        return [self._context(vault) for vault in vaults], failures

    def _context(self, vault: OpenVault) -> Context:
        if self.caller.account:
            call.act_for(self.caller.account.person)
        return Context(self.caller, vault, self.registry.home, None if self.chosen else self.registry)
