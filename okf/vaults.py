"""The vaults that the user's config names beside the project's, with their scopes and routes."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from okf import config, places
from okf.config import NamedVault, Route, Sharing
from okf.errors import InvalidInput, NotFound, OkfError, StorageError, suggest
from okf.memory import left_out, pooled_warnings
from okf.options import Names, several
from okf.search.lazy import LazyEngine
from okf.store.keys import PROJECT, Ref
from okf.store.store import Store
from okf.writing import Writer


@dataclass(frozen=True)
class VaultInfo:
    """`access` is `read-write`, `read-only`, `disabled` or `missing`."""

    name: str
    path: Path
    description: str
    access: str


class Registry:
    """Each vault is opened once, and watched while the project's is."""

    def __init__(self, home: Store, engine: LazyEngine) -> None:
        self._home = home
        home.other_holders = _holders
        self._open = {PROJECT: (home, engine)}
        self._lock = threading.Lock()
        self._watches: list[ExitStack] = []

    @cached_property
    def sharing(self) -> Sharing:
        return config.load_sharing()

    def list(self) -> list[VaultInfo]:
        found = [
            VaultInfo(PROJECT, self._home.project, "This project", _access(self._home.folder, self._home.read_only))
        ]
        for name, named in self.sharing.vaults.items():
            root = _root_of(named)
            access = (
                _access(root / places.VAULT_FOLDER, named.read_only or self._home.read_only)
                if root.is_dir()
                else "missing"
            )
            found.append(VaultInfo(name, root, named.description, "disabled" if named.disabled else access))
        return found

    def writer(self, base: Writer, name: str) -> Writer:
        """`base`, acting on another vault."""
        with self._lock:
            if name not in self._open:
                if name not in self.sharing.vaults:
                    hint = (
                        suggest(name, self.sharing.vaults) or " The user config names vaults; `okf vaults` lists them."
                    )
                    raise InvalidInput(f"No vault is named {name!r}.{hint}")
                if (named := self.sharing.vaults[name]).disabled:
                    raise InvalidInput(f"The vault {name!r} is disabled. Enable it in {places.config_file()}.")
                if not (root := _root_of(named)).parent.is_dir():
                    raise StorageError(f"{root.parent} does not exist. Mend the path of the vault {name!r}.")
                store = Store(root, self._home.clock, name, named.read_only or self._home.read_only)
                self._open[name] = store, self._open[PROJECT][1].for_store(store)
                if self._watches:
                    self._watches[0].enter_context(self._open[name][1]().watching(None))
        return replace(base, store=self._open[name][0], engine=self._open[name][1])

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._watches.append(stack)
            try:
                yield
            finally:
                self._watches.remove(stack)

    def holder(self, base: Writer, ref: Ref) -> Writer | None:
        """Of the project and the vaults that routes lead to, the first that has this memory, or once had it."""
        if not self.sharing.routes:
            return None
        writers = self.scope(base, "routed", [])
        present = (writer for writer in writers if writer.store.find(ref.path))
        return next(present, None) or next((w for w in writers if w.store.history.versions(ref.path)), None)

    def route(self, base: Writer, ref: Ref, tags: Names) -> Writer:
        """Where a write goes: to the memory if it exists, else by the first route that matches."""
        if ref.key and (holder := self.holder(base, ref)) and holder.store.find(ref.path):
            return holder
        return self.writer(base, self.destination(ref, tags) or PROJECT)

    def destination(self, ref: Ref, tags: Names) -> str | None:
        names = {str(tag).casefold() for tag in several(tags)}
        return next((route.vault for route in self.sharing.routes if _matches(route, ref, names)), None)

    def scope(self, base: Writer, scope: Names, failures: "Failures") -> "Writers":
        """The vaults of a scope, each once. Those that cannot be opened are told in `failures`."""
        sharing = self.sharing
        enabled = [PROJECT, *(name for name, named in sharing.vaults.items() if not named.disabled)]
        routed = [name for name in enabled if name == PROJECT or any(route.vault == name for route in sharing.routes)]
        scopes = {**sharing.scopes, "all": enabled, "routed": routed}
        asked = [part.strip() for name in several(scope) or [sharing.default_scope] for part in str(name).split(",")]
        writers: dict[Path, Writer] = {}
        for name in dict.fromkeys(member for part in asked for member in scopes.get(part, [part])):
            if name != PROJECT and name not in sharing.vaults:
                known = [*scopes, PROJECT, *sharing.vaults]
                raise InvalidInput(
                    f"No vault or scope is named {name!r}.{suggest(name, known) or ' Use ' + ', '.join(known) + '.'}"
                )
            try:
                writer = self.writer(base, name)
                if name != PROJECT and not writer.store.project.is_dir():
                    raise StorageError(f"{writer.store.project} does not exist.")
                writers.setdefault(writer.store.project, writer)
            except OkfError as error:
                failures.append(left_out(name, error))
        return [*writers.values()]


def _root_of(named: NamedVault) -> Path:
    """A relative path is from the config file, never from the project."""
    return places.resolve_project(places.config_file().parent / os.path.expanduser(named.path))


def _holders(ref: Ref) -> list[str]:
    """The enabled vaults of the user config that have a memory."""
    with suppress(OkfError):
        enabled = ((name, named) for name, named in config.load_sharing().vaults.items() if not named.disabled)
        return [name for name, named in enabled if os.path.isfile(_root_of(named) / places.VAULT_FOLDER / ref.path)]
    return []


Failures = list[str]
Writers = list[Writer]


@dataclass(frozen=True)
class Scoped:
    """A result for each vault of a scope, by name."""

    vaults: dict[str, Any]
    warnings: list[str]

    def single(self, scope: Names) -> Any:
        """Where no scope was asked for and one vault answered, its result alone."""
        if scope or len(self.vaults) != 1:
            return self
        (result,) = self.vaults.values()
        result.warnings[:] = self.warnings
        return result


def each(writers: Writers, ask: Callable[[Writer], Any], failures: Failures) -> Scoped:
    """Ask every vault. One that lacks what was asked for is passed over, unless all do."""
    results, absent = {}, None
    for writer in writers:
        try:
            results[writer.store.name] = ask(writer)
        except NotFound as error:
            absent = absent or error
        except (StorageError, OSError) as error:
            failures.append(left_out(writer.store.name, error))
    if absent and not results:
        raise absent
    return Scoped(results, pooled_warnings(results, failures))


def _access(folder: Path, read_only: bool) -> str:
    return "read-write" if not read_only and places.is_writable(folder) else "read-only"


def _matches(route: Route, ref: Ref, tags: set[str]) -> bool:
    """Every kind of condition that the route has must hold, by any of its patterns."""
    conditions = (
        ([tag.casefold() for tag in route.tags], tags),
        (route.keys, [ref.key]),
        (route.namespaces, [ref.namespace]),
    )
    return all(
        any(fnmatchcase(v, pattern) for v in values for pattern in patterns)
        for patterns, values in conditions
        if patterns
    )
