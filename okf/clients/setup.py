"""Connect clients to okf, and take okf out of their files again."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from okf.clients import SETUP_TOOL_SETS, TOOLS_VARIABLE, configs, diagnosis, instructions, merge_driver, registry
from okf.clients.configs import SERVER
from okf.clients.edits import Edits
from okf.clients.registry import CLIENTS, SHARED_FILE, Client
from okf.debug import suppress
from okf.errors import InvalidInput, OkfError
from okf.format import jsonc, meta
from okf.reports import Edit
from okf.store import git
from okf.store.store import Store
from okf.types import Results

# What a project had before `okf setup`, so that `--remove` leaves it, in whichever clone it is run.
#
# The file exists only where there is something to tell apart. It names settings, and never has their values.

RECORD_FILE = ".okf-setup.json"
_ABOUT = "What was here before `okf setup`, and stays after `okf setup --remove`. Commit it with the set-up."
_BOILERPLATE = ("version", "$schema")


def own_settings(edits: Edits, client: str) -> set[str] | None:
    """Read the recorded names of the user's own settings for a client. Return None if nothing is recorded."""
    names = _read_record(edits, "clients").get(client)
    return None if names is None else set(meta.texts(names))


def set_own_settings(edits: Edits, client: str, names: set[str] | None) -> None:
    """Record the names of the user's own settings for a client. None removes the record."""
    _write_record(edits, "clients", client, None if names is None else sorted(names))


def note_empty(edits: Edits, file: str) -> None:
    """Record a file that had nothing in it, or its empty lists and objects, if the edits have filled them."""
    before = edits.original(file)
    after = edits.text(file)
    noted = meta.mapping(_read_record(edits, "files").get(file))
    if before is None or before == after or "text" in noted:
        return
    if _is_bare(before):
        _write_record(edits, "files", file, {"text": before})
    elif file.endswith((".json", ".jsonc")):
        known = meta.mappings(noted.get("empty"))
        places = _empty_places(jsonc.load(before), [])
        filled = [{"path": path, "value": value} for path, value in places if configs.value_at(after, path)]
        new = [place for place in filled if place not in known]
        if new:
            _write_record(edits, "files", file, {"empty": known + new})


def restore_empty(edits: Edits, file: str) -> None:
    """Bring back what `note_empty` recorded, where a removal has taken it along."""
    noted = meta.mapping(_read_record(edits, "files").get(file))

    def with_places(text: str) -> str:
        for place in meta.mappings(noted.get("empty")):
            path = meta.texts(place.get("path"))
            if text and configs.value_at(text, path) is None:
                text = jsonc.put(text, [*path], [] if place.get("value") == [] else {})
        return text

    if noted:
        edits.change(file, with_places)
        text = noted.get("text")
        if isinstance(text, str) and _is_bare(text):
            edits.keep(file, text)
        _write_record(edits, "files", file, None)


def _is_bare(text: str) -> bool:
    """Tell whether a file's text has only empty lists and objects, and what a client requires of a new file."""
    with suppress(ValueError, RecursionError):
        return not text.strip() or all(name in _BOILERPLATE for name, _ in meta.leaves(json.loads(text)))
    return False


def _empty_places(value: Any, path: list[str]) -> Iterator[tuple[list[str], Any]]:
    """Yield the path and value of each empty list or object in a JSON value."""
    if value in ([], {}):
        yield path, value
    for name, inner in meta.mapping(value).items():
        yield from _empty_places(inner, [*path, name])


def _read_record(edits: Edits, name: str) -> dict[str, Any]:
    """Read one section of the record file."""
    try:
        return meta.mapping(configs.value_at(edits.text(RECORD_FILE), [name]))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"Cannot read {RECORD_FILE}: {error}. Mend it and run this again; nothing was changed."
        ) from None


def _write_record(edits: Edits, section: str, name: str, value: Any) -> None:
    """Set an entry of the record file, or remove it if the value is None. The file goes with its last entry."""

    def edit(text: str) -> str:
        if value is None:
            return configs.empty_if_bare(text, jsonc.remove(text, [section, name]), {"about": _ABOUT})
        return jsonc.put(configs.or_new_file(text, {"about": _ABOUT}), [section, name], value)

    if _read_record(edits, section).get(name) != value:
        edits.change(RECORD_FILE, edit)


# Add okf to a client's files, or take it out: its MCP config, its approvals, its hooks and its instructions.
#
# `own` is always the names of the settings that okf would write, but that are the user's. They are never changed.


def configured_clients(edits: Edits) -> list[str]:
    """List the clients that have okf as a server. A config that cannot be read counts as having none."""
    found = []
    for name, client in CLIENTS.items():
        with suppress(OkfError):
            if _server_entry(edits, client):
                found.append(name)
    return found


def add_client(edits: Edits, name: str, own: set[str], *, approve: bool, tools: str | None = None) -> None:
    """Plan the edits that connect a client: its server, hooks, approvals and advice.

    With `tools` None, an earlier choice of tools stays.
    """
    client = CLIENTS[name]
    _note_first_release(edits)
    with_server = partial(client.config.with_okf, approve=approve, tools=tools, own=own)
    edits.change(client.config.file_in(edits.project), with_server)
    edits.change(client.hooks.file, partial(client.hooks.added, own=own))
    for approval in client.approvals:
        if approval.name not in own:
            edits.change(approval.file, approval.added if approve else approval.removed)
    instructions.add(edits, client)
    edits.change(SHARED_FILE, instructions.with_advice)
    set_own_settings(edits, name, own or None)
    for file in (*_client_files(edits, client), SHARED_FILE):
        note_empty(edits, file)


def remove_client(edits: Edits, name: str, own: set[str], *, keeps_hooks: bool) -> None:
    """Plan the edits that take out of a client's files what okf put there, but for hooks that another client needs."""
    client = CLIENTS[name]
    for approval in client.approvals:
        if approval.name not in own:
            edits.change(approval.file, approval.removed)
    if not keeps_hooks:
        edits.change(client.hooks.file, partial(client.hooks.removed, own=own))
    edits.change(client.config.file_in(edits.project), partial(client.config.without_okf, own=own))
    instructions.remove(edits, client)
    set_own_settings(edits, name, None)
    for file in _client_files(edits, client):
        if not (keeps_hooks and file == client.hooks.file):
            restore_empty(edits, file)
    # The shared advice stays for as long as any client is set up.
    if not any(_is_set_up(edits, other) for other in configured_clients(edits) if other != name):
        edits.change(SHARED_FILE, instructions.without_advice)
        restore_empty(edits, SHARED_FILE)


def refusal(edits: Edits, client: Client) -> str | None:
    """Name the user's setting that keeps okf's tools from being approved, if there is one."""
    entry = _server_entry(edits, client)
    for name, value in client.config.approval.items():
        if entry.get(name) != value:
            written = json.dumps(entry.get(name), default=str)
            return f"`{name}` is {written:.80} in {client.config.file_in(edits.project)}"
    return client.refusal(edits.project, entry)


def approvals_left(edits: Edits, client: Client) -> list[str]:
    """List the approvals of okf's tools in the client's files, each with its file."""
    file = client.config.file_in(edits.project)
    in_entry = [f"`{name}` in {file}" for name in client.config.approvals_in(_server_entry(edits, client))]
    return in_entry + [
        f"`{item.item}` in {item.file}" for item in client.approvals if edits.read(item.file, item.is_in)
    ]


def settings_left(edits: Edits, client: Client, *, with_hooks: bool) -> list[str]:
    """List all that the client's files still have about okf, each with its file."""
    server = [f"the `okf` server in {client.config.file_in(edits.project)}"] if _server_entry(edits, client) else []
    has_hooks = with_hooks and edits.read(client.hooks.file, client.hooks.has_any)
    hooks = [f"okf hooks in {client.hooks.file}"] if has_hooks else []
    return server + approvals_left(edits, client) + hooks


def was_not_approved(edits: Edits, name: str) -> bool:
    """Tell whether an earlier set-up left the approval out on purpose. Release 0.1.0 never gave it."""
    client = CLIENTS[name]
    entry = _server_entry(edits, client)
    own = _users_settings(edits, name)
    is_decided = any(setting in entry for setting in client.config.approval) or any(
        item.name not in own and edits.read(item.file, item.is_in) for item in client.approvals
    )
    return bool(entry) and not is_decided and edits.read(client.hooks.file, client.hooks.is_written)


def is_current(project: Path, name: str) -> bool:
    """Tell whether `okf setup` would change none of the client's files."""
    edits = Edits(project)
    add_client(edits, name, _users_settings(edits, name), approve=not was_not_approved(edits, name))
    return all(edit.action == "unchanged" or edit.path == RECORD_FILE for edit in edits.apply(dry_run=True))


def runs_guards(project: Path, name: str) -> bool:
    """Tell whether a client's files have the hook that checks a call against the guards before it runs."""
    hooks = CLIENTS[name].hooks
    return Edits(project).read(hooks.file, hooks.runs_guards)


def _users_settings(edits: Edits, name: str) -> set[str]:
    """Return the names of the settings about okf that are the user's own.

    Before a set-up, that is all that are there. After it, it is those recorded then, and any that okf cannot have
    written.
    """
    client = CLIENTS[name]
    entry = _server_entry(edits, client)
    of_server = client.config.names_in(entry)
    approvals = {item.name for item in client.approvals if edits.read(item.file, item.is_in)}
    hooks = edits.read(client.hooks.file, client.hooks.written_by_hand)
    present = of_server | approvals | hooks
    if not _is_set_up(edits, name):
        return present
    own = present & (own_settings(edits, name) or set())
    if SERVER not in own and entry.get("command") != client.config.entry["command"]:
        own |= of_server - {TOOLS_VARIABLE, client.config.env_key}
    if len(approvals) < len(client.approvals):  # okf writes them all at once.
        own |= approvals
    return own


def _is_set_up(edits: Edits, name: str) -> bool:
    """Tell whether `okf setup`, of any release, has connected this client."""
    client = CLIENTS[name]
    is_recorded = own_settings(edits, name) is not None
    return is_recorded or edits.read(client.hooks.file, client.hooks.is_written) or _is_of_first_release(edits, client)


def _is_of_first_release(edits: Edits, client: Client) -> bool:
    """Tell whether release 0.1.0 set the client up. It wrote only a plain entry, so its advice is the one sign."""
    return instructions.is_of_first_release(edits) and _server_entry(edits, client) == client.config.entry


def _note_first_release(edits: Edits) -> None:
    """Record which clients release 0.1.0 set up, before its advice is replaced."""
    for name in configured_clients(edits) if instructions.is_of_first_release(edits) else ():
        if _is_of_first_release(edits, CLIENTS[name]) and own_settings(edits, name) is None:
            set_own_settings(edits, name, set())


def _server_entry(edits: Edits, client: Client) -> dict[str, Any]:
    """Read okf's entry in the client's list of MCP servers."""
    return edits.read(client.config.file_in(edits.project), client.config.okf_entry)


def _client_files(edits: Edits, client: Client) -> list[str]:
    """List the files that set-up may change for this client alone."""
    names = [client.config.file_in(edits.project), client.hooks.file]
    if client.instructions_file and not edits.is_same_file(client.instructions_file, SHARED_FILE):
        names.append(client.instructions_file)
    return list(dict.fromkeys(names))


# `okf setup`


def set_up(
    store: Store,
    names: Sequence[str],
    *,
    dry_run: bool,
    remove: bool,
    local_checkpoint: bool,
    approve: bool | None,
    tools: str | None,
) -> Results[Edit]:
    """Connect the named clients, or the detected ones, or with `remove` disconnect them.

    The name `git` is the driver.
    """
    if tools is not None and tools not in SETUP_TOOL_SETS:
        raise InvalidInput(f"Unknown set of tools {tools!r:.80}. Use {' or '.join(SETUP_TOOL_SETS)}.")
    with_git = "git" in names or local_checkpoint
    if names or with_git:
        clients = registry.named(name for name in names if name != "git")
    elif remove:
        clients = CLIENTS
    else:
        clients = _detect_clients(store.project)
    clients = registry.with_included(clients)
    if with_git:
        git.require(store.tracked.place)
    if remove:
        return _remove(store, clients, with_git=with_git, dry_run=dry_run)
    return _add(
        store,
        clients,
        with_git=with_git,
        local_checkpoint=local_checkpoint,
        approve=approve,
        tools=tools,
        dry_run=dry_run,
    )


def _detect_clients(project: Path) -> dict[str, Client]:
    """Find the clients that the project uses, or raise InvalidInput."""
    clients = registry.detect(project)
    if not clients:
        raise InvalidInput(f"No agent client was found. Name one: {', '.join(CLIENTS)}.")
    return clients


def _add(
    store: Store,
    clients: dict[str, Client],
    *,
    with_git: bool,
    local_checkpoint: bool,
    approve: bool | None,
    tools: str | None,
    dry_run: bool,
) -> Results[Edit]:
    """Connect the clients and perhaps git. Return the edits, with notes on what a person must still do."""
    edits = Edits(store.project)
    if with_git:
        merge_driver.add_to_files(edits)
    refusals = {}
    own = {name: _users_settings(edits, name) for name in clients}  # Read first, since clients may share a file.
    for name, client in clients.items():
        is_approved = not was_not_approved(edits, name) if approve is None else approve
        add_client(edits, name, own[name], approve=is_approved, tools=tools)
        if is_approved and client.can_approve:
            refusals[name] = refusal(edits, client)
    done = edits.apply(dry_run=dry_run)
    if with_git:
        done.append(merge_driver.register(store, dry_run=dry_run))
    untracked = merge_driver.untrack_work_state(store, dry_run=dry_run) if local_checkpoint else []

    warnings = _setup_notes(store.project, clients, refusals) if clients else []
    if tools:
        warnings += _tools_not_chosen(edits, clients, tools)
    if approve is False:
        warnings += _kept_warning([one for client in clients.values() for one in approvals_left(edits, client)])
    if untracked:
        warnings.append(
            "Once this is committed, a pull removes these files from other clones. `okf restore KEY` brings one back."
        )
    return Results(done + untracked, warnings)


def _setup_notes(project: Path, clients: dict[str, Client], refusals: dict[str, str | None]) -> list[str]:
    """List what a person should know or must still do. `refusals` has each client in which approval was wanted."""
    approved = [name for name, why in refusals.items() if not why]
    notes = [diagnosis.wrong_program()]
    if approved:
        notes.append(f"okf's tools are approved in {', '.join(approved)}. To be asked instead, add --no-approve.")
    notes += [f"okf's tools are not approved in {name}: {why}." for name, why in refusals.items() if why]
    for client in clients.values():
        notes += [*diagnosis.obstacles(project, client), *diagnosis.losses(project, client), client.trust_step(project)]
    return [note for note in notes if note]


def _tools_not_chosen(edits: Edits, clients: dict[str, Client], tools: str) -> list[str]:
    """Warn of each client in which the user's own server entry decides the tools, so that set-up could not."""
    return [
        f"--tools was not applied to {name}, since your own `okf` entry in {client.config.file_in(edits.project)} "
        "decides that. Change it there."
        for name, client in clients.items()
        if not client.config.offers(_server_entry(edits, client), tools)
    ]


def _remove(store: Store, clients: dict[str, Client], *, with_git: bool, dry_run: bool) -> Results[Edit]:
    """Disconnect the clients and perhaps git, and return the files that changed."""
    edits = Edits(store.project)
    if with_git:
        merge_driver.remove_from_files(edits)
    own = {name: _users_settings(edits, name) for name in clients}  # Read first, since clients may share a file.
    needed = {CLIENTS[name].hooks.file for name in configured_clients(edits) if name not in clients}
    for name, client in clients.items():
        remove_client(edits, name, own[name], keeps_hooks=client.hooks.file in needed)
    left = []
    for client in clients.values():
        left += settings_left(edits, client, with_hooks=client.hooks.file not in needed)
    done = edits.apply(dry_run=dry_run)
    if with_git:
        done.append(merge_driver.unregister(store, dry_run=dry_run))
    return Results([edit for edit in done if edit.action != "unchanged"], _kept_warning(left))


def _kept_warning(left: list[str]) -> list[str]:
    """Warn of the settings that were left because they may be the user's."""
    if not left:
        return []
    return [
        f"Kept, since it is yours or may be: {'; '.join(dict.fromkeys(left))}. Take out by hand what you do not want."
    ]
