"""Report a vault's health, and the next step for whatever is missing."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from okf.clients import diagnosis, merge_driver, setup
from okf.clients.edits import Edits
from okf.clients.registry import CLIENTS, installed_plugins
from okf.continuity import captures
from okf.continuity.sections import Survey
from okf.core import checkpoint, guards, lookup
from okf.core.context import Context
from okf.core.routing import Registry
from okf.debug import suppress
from okf.errors import InvalidInput, OkfError, StorageError
from okf.exchange import adopt
from okf.format import ownership
from okf.format.meta import CHECKPOINT_KEY
from okf.merge import branches
from okf.recall import rules
from okf.reports import Status
from okf.search import service
from okf.search.freshness import Freshness
from okf.search.values import EVERYTHING, Health
from okf.store import config, git, places, private
from okf.store.keys import DEFAULT_NAMESPACE, Ref
from okf.store.store import Store
from okf.types import Memory

# What a project already has that would make its vault useful on the first day.

_SHOWN = 5


def first_step_offers(store: Store) -> list[str]:
    """List what the project already has that okf could use, each with the command that takes it in."""
    lines = []
    with suppress(OkfError, OSError):
        globs = [] if store.has_documents() else [glob for glob in adopt.discover(store) if glob[0] != "!"]
        if globs:
            names = ", ".join(globs[:_SHOWN]) + (", …" if len(globs) > _SHOWN else "")
            lines.append(f"To search and recall the project's documents ({names}): okf adopt")
        lines += _import_offers(store)
        uncaptured = captures.uncaptured(store)
        if uncaptured:
            lines.append(f"To learn from past conversations ({len(uncaptured)}): okf learn")
    return lines


def _import_offers(store: Store) -> Iterator[str]:
    """Offer to import the notes that each client has taken on the project, unless the vault has them all."""
    for client in CLIENTS.values():
        if not client.find_notes:
            continue
        folder = client.find_notes(store.project)
        paths = list(folder.glob("*.md"))
        notes = [path for path in paths if path.name != "MEMORY.md"] or paths  # That one is the index of the others.
        if notes and not all(store.find(f"default/{path.name}") for path in notes):
            yield f"To import {client.title}'s own notes ({len(notes)}): okf import {shlex.quote(str(folder))}"


# The health of a vault, and the next step for whatever is missing.


class _Part(NamedTuple):
    """The state of one part, and the step that it needs, if any."""

    state: str
    step: str | None = None


def status(context: Context, registry: Registry, *, check: bool) -> Status:
    """Gather a vault's status. With `check`, also try the clients' commands and the embedding provider."""
    store = context.store
    account = context.caller.account
    has_checkpoint = checkpoint.find(context, Ref(DEFAULT_NAMESPACE, CHECKPOINT_KEY)) is not None
    has_captures = context.sees_captures and bool(captures.of_checkout(context.home.store))
    with context.search.snapshot(freshness=Freshness.MAY_BE_PARTIAL) as snapshot:
        health = snapshot.health()
        namespaces = dict(sorted(snapshot.count_by_namespace(EVERYTHING).items()))
        survey = Survey(snapshot, store, None)
        points, _ = survey.orientation(has_checkpoint=has_checkpoint, has_captures=has_captures)
        has_stale_export = rules.outdated(context, snapshot) is not None
    configured = setup.configured_clients(Edits(store.project))
    plugins = installed_plugins(store.project)
    ignored = [store.tracked.prefix + path for path in store.tracked.ignored() if not _is_local(store, path)]
    writable = not context.vault.read_only and places.is_writable(store.folder)
    driver = _merge_driver_state(context)
    index = _index_state(health, store.cache)
    embedding = _embedding_state(context, check=check)
    tried = diagnosis.Report()
    # An agent's call shows that its own server works.
    if check and (configured or plugins) and not context.caller.agent:
        tried = diagnosis.check(store.project, configured, plugins)

    steps: list[str | None] = []
    if not writable and not context.vault.read_only:
        steps.append(f"Make {store.folder} writable.")
    if not namespaces and not health.waiting:
        steps.append(branches.whereabouts(context) or 'Store a first memory: okf remember "..."')
    if not configured and not plugins:
        steps.append("Connect your agent: okf setup")
    steps += [*_setup_steps(store.project, configured), *tried.steps, *_verified_guard_steps(store)]
    if not survey.identity and not health.waiting:
        steps.append('Say what this project is: okf put system/identity "..."')
    if not has_checkpoint and not health.waiting:
        steps.append('Record where work stands: okf checkpoint "..."')
    if health.has_faulty_files:
        steps.append("Mend the files that were skipped or have faults: okf validate")
    if has_stale_export:
        steps.append(rules.STALE)
    steps.append(driver.step)
    if ignored:
        steps.append("Git ignores some memories. Find the rule: git check-ignore -v PATH")
    steps += [index.step, embedding.step or _config_fault()]
    deliveries = store.usage.deliveries()
    noisy_paths = [path for path, record in deliveries.items() if _is_noisy(record) and store.find(path)]
    noisy = sorted(Ref.of(path).name_from(DEFAULT_NAMESPACE) for path in noisy_paths)
    if noisy:
        steps.append("Narrow the anchors or triggers of the noisy memories: okf edit KEY --about PATH --when TEXT")

    return Status(
        root=store.project,
        actor=context.caller.actor,
        writable=writable and (account is None or account.has("write")),
        paused=context.is_paused,
        memories=sum(namespaces.values()) + health.waiting,
        namespaces=namespaces,
        index=index.state,
        watcher=health.watcher or "not running; each search checks the files",
        embedding=embedding.state,
        skipped=health.skipped,
        ignored_by_git=ignored,
        clients=configured,
        plugins=list(plugins),
        merge_driver=driver.state,
        vaults=lookup.describe_vaults(registry),
        scopes={name: list(members) for name, members in registry.sharing.scopes.items()},
        default_scope=registry.sharing.default_scope,
        identity=_start_of(survey.identity),
        policy=_start_of(survey.policy),
        state_folder=store.identity.shared,
        config_file=places.config_file(),
        next_steps=[step for step in steps if step],
        warnings=snapshot.warnings,
        client_checks=tried.outcomes,
        delivered=sum(record["delivered"] for record in deliveries.values()),
        noisy=noisy,
        subject=account.subject if account else None,
        role=account.role if account else None,
        orientation=sum(points.values()),
    )


def _is_local(store: Store, path: str) -> bool:
    """Tell whether git is meant to ignore a memory."""
    with suppress(StorageError):
        return ownership.is_work_path(path) or private.is_local(path, store.read_exact(path))
    return False


def _config_fault() -> str | None:
    """Return the step to take if the user's config cannot be loaded."""
    try:
        config.load()
    except InvalidInput as error:
        return f"No memory arrives unasked until the config is mended: {error}"
    return None


def _is_noisy(record: dict[str, int]) -> bool:
    """Tell whether a memory keeps arriving, and is reported as irrelevant more often than as useful."""
    return record["delivered"] > 1 and record.get("irrelevant", 0) > record.get("useful", 0)


def _setup_steps(project: Path, names: list[str]) -> list[str]:
    """Return the step to take if the set-up of any of these clients is old or incomplete."""
    try:
        outdated = [name for name in names if not setup.is_current(project, name)]
        unguarded = [name for name in names if not setup.runs_guards(project, name)]
    except OkfError as error:
        return [str(error)]
    steps = [f"The set-up is old or incomplete: okf setup {' '.join(outdated)}"] if outdated else []
    if unguarded:
        steps.append(f"Guards stop nothing in {', '.join(unguarded)}, until the set-up has the hook for them.")
    for name in names:
        steps += diagnosis.losses(project, CLIENTS[name])
    return steps


def _verified_guard_steps(store: Store) -> Iterator[str]:
    """Yield a step for each verified guard that is still in force, although its memory has changed or gone."""
    for path in guards.changed_since_verified(store):
        yield (
            f"{Ref.of(path)} has changed or gone, and its guards hold as you verified them. "
            f"To accept the change, run {guards.how_to_lift(store, path)}."
        )


def _start_of(memory: Memory | None) -> str | None:
    """Return the start of a memory's text, on one line."""
    return " ".join(str(memory.content)[:300].split()) if memory else None


def _merge_driver_state(context: Context) -> _Part:
    """Report whether git merges memories with okf."""
    try:
        git.require(context.store.tracked.place)
    except git.NoRepository:
        return _Part("no git repository")
    except git.Failed as error:
        return _Part("git does not work here", str(error))
    if merge_driver.is_registered(context.store):
        return _Part("registered")
    return _Part("not registered", "Let git merge memories: okf setup git")


def _index_state(health: Health, cache: Path) -> _Part:
    """Report whether the index is current and saved."""
    if health.cache_fault:
        state = f"not saved, {health.in_memory} in memory: {health.cache_fault}"
        return _Part(state, "Make room for the index, or set OKF_CACHE_DIR to a writable folder.")
    if health.waiting:
        return _Part(f"being built; {health.saved} in {cache}, {health.waiting} to go")
    return _Part(f"current; {health.saved} saved in {cache}, {health.in_memory} not saved yet")


def _embedding_state(context: Context, *, check: bool) -> _Part:
    """Report whether semantic search works. With `check`, try the provider now."""
    try:
        settings = service.chosen_embedding()
    except InvalidInput as error:
        return _Part("unusable config", str(error))
    if settings is None:
        is_wanted = not config.semantic_is_off() and config.load().embedding.provider != "off"
        return _Part("off", "For semantic search, install the `semantic` extra." if is_wanted else None)
    if check:
        was_tried = True
        fault = service.try_embedding(settings)
    else:
        was_tried, fault = context.search.embedding_state()
    name = f"{settings.provider} {settings.model}"
    if fault:
        return _Part(f"{name}, failing: {fault}", "Mend the embedding provider: okf config")
    return _Part(f"{name}, working" if was_tried else f"{name}, not tried")
