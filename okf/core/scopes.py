"""What concerns several vaults at once: the list of them, and one question put to each."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from okf.core.context import Context
from okf.core.registry import Failures, Registry, is_missing, root_of
from okf.errors import NotFound, StorageError
from okf.store import places
from okf.store.keys import PROJECT
from okf.types import Scoped, VaultInfo


def describe_vaults(registry: Registry) -> list[VaultInfo]:
    home = registry.home
    access = "read-only" if home.read_only else _access(home.store.folder)
    found = [VaultInfo(PROJECT, home.store.project, "This project", access)]
    for name, named in registry.sharing.vaults.items():
        root = root_of(named)
        if named.disabled:
            access = "disabled"
        elif is_missing(root):
            access = "missing"
        elif named.read_only or home.read_only:
            access = "read-only"
        else:
            access = _access(root / places.VAULT_FOLDER)
        found.append(VaultInfo(name, root, named.description, access))
    return found


def _access(folder: Path) -> str:
    return "read-write" if places.is_writable(folder) else "read-only"


def ask_each(contexts: list[Context], failures: Failures, ask: Callable[[str], Any]) -> Scoped:
    """`ask` gets a vault's name. A vault that lacks what was asked for is passed over, unless all do."""
    results = {}
    failures = dict(failures)
    absent: list[NotFound] = []
    for context in contexts:
        name = context.store.name
        try:
            results[name] = ask(name)
        except NotFound as error:
            absent.append(error)
        except (StorageError, OSError) as error:
            failures[name] = error
    if absent and not results:
        raise absent[0]
    return Scoped(results, pooled_warnings({name: result.warnings for name, result in results.items()}, failures))


def pooled_warnings(by_vault: Mapping[str, list[str]], failures: Failures) -> list[str]:
    """A warning that not every vault has says whose it is."""
    pooled = [f"The vault {name!r} was left out: {error}" for name, error in failures.items()]
    for name, warnings in by_vault.items():
        for warning in warnings:
            is_shared = all(warning in others for others in by_vault.values())
            pooled.append(warning if is_shared else f"{name}: {warning}")
    return list(dict.fromkeys(pooled))
