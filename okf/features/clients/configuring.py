"""Add okf to a client's files, or take it out: its MCP config, its approvals, its hooks and its instructions.

`own` is always the names of the settings that okf would write, but that are the user's. They are never changed.
"""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from okf.errors import OkfError
from okf.features.clients import instructions, record
from okf.features.clients.edits import Edits
from okf.features.clients.mcp_config import SERVER
from okf.features.clients.table import CLIENTS, Client


def configured(edits: Edits) -> list[str]:
    """The names of the clients that have okf as a server. A config that cannot be read has none."""
    found = []
    for name, client in CLIENTS.items():
        with suppress(OkfError):
            if _entry(edits, client):
                found.append(name)
    return found


def add(edits: Edits, name: str, *, approve: bool) -> None:
    client = CLIENTS[name]
    own = _own_settings(edits, name)
    _note_first_release(edits)
    edits.change(client.config.file_in(edits.project), partial(client.config.with_okf, approve=approve, own=own))
    edits.change(client.hooks.file, partial(client.hooks.added, own=own))
    for approval in client.approvals:
        if approval.name not in own:
            edits.change(approval.file, approval.added if approve else approval.removed)
    instructions.add(edits, client)
    edits.change(instructions.SHARED_FILE, instructions.with_advice)
    record.set_own_settings(edits, name, own or None)
    for file in (*_files(edits, client), instructions.SHARED_FILE):
        record.note_empty(edits, file)


def remove(edits: Edits, name: str) -> None:
    client = CLIENTS[name]
    own = _own_settings(edits, name)
    for approval in client.approvals:
        if approval.name not in own:
            edits.change(approval.file, approval.removed)
    edits.change(client.hooks.file, partial(client.hooks.removed, own=own))
    edits.change(client.config.file_in(edits.project), partial(client.config.without_okf, own=own))
    instructions.remove(edits, client)
    record.set_own_settings(edits, name, None)
    for file in _files(edits, client):
        record.restore_empty(edits, file)
    # The shared advice stays for as long as any client is set up.
    if not any(_is_set_up(edits, other) for other in configured(edits) if other != name):
        edits.change(instructions.SHARED_FILE, instructions.without_advice)
        record.restore_empty(edits, instructions.SHARED_FILE)


def refusal(edits: Edits, client: Client) -> str | None:
    """The user's setting by which okf's tools are not approved, although set-up has added what it can."""
    entry = _entry(edits, client)
    for name, value in client.config.approval.items():
        if entry.get(name) != value:
            written = json.dumps(entry.get(name), default=str)
            return f"`{name}` is {written:.80} in {client.config.file_in(edits.project)}"
    return client.refusal(edits.project, entry)


def approvals_left(edits: Edits, client: Client) -> list[str]:
    """The approvals of okf's tools that the client's files have, each with its file."""
    file = client.config.file_in(edits.project)
    in_entry = [f"`{name}` in {file}" for name in client.config.approvals_in(_entry(edits, client))]
    return in_entry + [
        f"`{item.item}` in {item.file}" for item in client.approvals if edits.read(item.file, item.is_in)
    ]


def settings_left(edits: Edits, client: Client) -> list[str]:
    """All that the client's files have about okf, each with its file."""
    server = [f"the `okf` server in {client.config.file_in(edits.project)}"] if _entry(edits, client) else []
    hooks = [f"okf hooks in {client.hooks.file}"] if edits.read(client.hooks.file, client.hooks.has_any) else []
    return server + approvals_left(edits, client) + hooks


def was_not_approved(edits: Edits, name: str) -> bool:
    """Whether an earlier set-up left the approval out on purpose. Release 0.1.0, with other hooks, never gave it."""
    client = CLIENTS[name]
    entry = _entry(edits, client)
    own = _own_settings(edits, name)
    is_decided = any(setting in entry for setting in client.config.approval) or any(
        item.name not in own and edits.read(item.file, item.is_in) for item in client.approvals
    )
    return bool(entry) and not is_decided and edits.read(client.hooks.file, client.hooks.is_written)


def is_current(project: Path, name: str) -> bool:
    """Whether `okf setup` would change none of the client's files."""
    edits = Edits(project)
    add(edits, name, approve=not was_not_approved(edits, name))
    return all(edit.action == "unchanged" or edit.path == record.FILE for edit in edits.apply(dry_run=True))


def _own_settings(edits: Edits, name: str) -> set[str]:
    """Before a set-up, all that is there. After it, what was recorded then, and what okf cannot have written."""
    client = CLIENTS[name]
    entry = _entry(edits, client)
    of_server = client.config.names_in(entry)
    approvals = {item.name for item in client.approvals if edits.read(item.file, item.is_in)}
    hooks = edits.read(client.hooks.file, client.hooks.written_by_hand)
    present = of_server | approvals | hooks
    if not _is_set_up(edits, name):
        return present
    own = present & (record.own_settings(edits, name) or set())
    if SERVER not in own and entry.get("command") != client.config.entry["command"]:
        own |= of_server
    if len(approvals) < len(client.approvals):  # okf writes them all at once.
        own |= approvals
    return own


def _is_set_up(edits: Edits, name: str) -> bool:
    client = CLIENTS[name]
    is_recorded = record.own_settings(edits, name) is not None
    return is_recorded or edits.read(client.hooks.file, client.hooks.is_written) or _is_of_first_release(edits, client)


def _is_of_first_release(edits: Edits, client: Client) -> bool:
    """Release 0.1.0 gave most clients only a plain entry, so its advice is the one sign that okf wrote that."""
    return instructions.is_of_first_release(edits) and _entry(edits, client) == client.config.entry


def _note_first_release(edits: Edits) -> None:
    """Record which clients release 0.1.0 set up, before its advice is replaced."""
    for name in configured(edits) if instructions.is_of_first_release(edits) else ():
        if _is_of_first_release(edits, CLIENTS[name]) and record.own_settings(edits, name) is None:
            record.set_own_settings(edits, name, set())


def _entry(edits: Edits, client: Client) -> dict[str, Any]:
    return edits.read(client.config.file_in(edits.project), client.config.okf_entry)


def _files(edits: Edits, client: Client) -> list[str]:
    """Those that set-up may change for this client alone."""
    names = [client.config.file_in(edits.project), client.hooks.file]
    if client.instructions_file and not edits.is_same_file(client.instructions_file, instructions.SHARED_FILE):
        names.append(client.instructions_file)
    return list(dict.fromkeys(names))
