"""Answer a hook by a call of the library, in the hook's own process or in a running `okf serve` or `okf watch`."""

import json
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from okf import render
from okf.clients import payloads
from okf.clients.registry import Payload
from okf.debug import suppress
from okf.hooks import client, quiet
from okf.vault import Vault

_log = logging.getLogger("okf")


def run(vault: Vault, event: str, payload: Payload, *, once: bool) -> str | None:
    """Handle a start, a compaction, or the end of a turn or conversation. Return the text for the model, if any.

    With `once`, a briefing that the model has already is not repeated.
    """
    id = payloads.conversation_id(payload)
    conversation = vault._conversation(id, payloads.transcript(payload), payloads.client_name(payload))
    if event == "session-start":
        cause = payloads.start_cause(payload)
        return conversation.start(cause) if once else conversation.brief(cause)
    if event == "stop":
        conversation.end_turn()
    elif event == "pre-compact":
        conversation.before_compaction()
    else:
        conversation.end()
    return None


def before_tool(vault: Vault, payload: Payload) -> dict[str, Any] | None:
    """Check a tool call against the guards, and return the reply that stops it or reports a skipped guard, if any."""
    project = str(vault.root)
    stamp = None
    with suppress(OSError):
        stamp = quiet.stamp(project, list(vault._guard_folders()))
    conversation = vault._conversation(
        payloads.context_id(payload), None, payloads.client_name(payload), is_hurried=bool(client.unanswered)
    )
    verdict = conversation.before_tool(payloads.tool_call(vault.root, payload), can_ask=payloads.can_ask(payload))
    if stamp and not verdict.has_guards:
        with suppress(OSError):
            quiet.save(project, "guard", stamp)
    if verdict.stop:
        return payloads.stop_reply(verdict.stop.reason, payload, asks_user=verdict.stop.asks_user)
    return {"systemMessage": render.skipped_guard(verdict.skipped)} if verdict.skipped else None


def on_prompt_or_tool(vault: Vault, event: str, payload: Payload, send: Callable[[str], None]) -> bool:
    """Handle a prompt or a tool call: `send` the model what bears on it. Return whether anything was sent."""
    agent_event = payloads.agent_event(vault.root, event, payload)
    id = payloads.context_id(payload)
    conversation = vault._conversation(
        id, payloads.transcript(payload), payloads.client_name(payload), is_hurried=bool(client.unanswered)
    )
    return conversation.on_prompt_or_tool(agent_event, send, event_id=payloads.event_id(payload))


# The socket on which a process that has the index in memory answers hooks. `client.py` is the other end.


@contextmanager
def listening(vault: Vault) -> Iterator[None]:
    """Answer the vault's hooks for as long as the block runs. Where no socket can be made, hooks take the slow path."""
    folder = client.socket_folder()
    if not folder:
        yield
        return
    path = f"{folder}/{client.socket_prefix(str(vault.root))}{os.urandom(6).hex()}"
    with socket.socket(socket.AF_UNIX) as server:
        try:
            _remove_dead_sockets(folder)
            server.bind(f"{folder}/.{os.path.basename(path)}")
            server.listen(64)
            os.rename(server.getsockname(), path)  # Until it listens, another server would take it for dead.
        except OSError as error:
            _log.warning("Hooks cannot reach this process, and will be slower: %s", error)
        else:
            threading.Thread(target=_accept, args=[server, vault], daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                os.unlink(path)
                server.shutdown(socket.SHUT_RDWR)  # It ends the wait in `accept`.


def _remove_dead_sockets(folder: str) -> None:
    """Delete the sockets that killed servers have left behind."""
    for name in os.listdir(folder):
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.setblocking(False)
            try:
                if not name.startswith("."):
                    probe.connect(f"{folder}/{name}")
            except ConnectionRefusedError:
                os.unlink(f"{folder}/{name}")


def _accept(server: socket.socket, vault: Vault) -> None:
    """Answer each connection in a thread of its own, until the socket is shut down."""
    with suppress(OSError):
        while True:
            connection, _ = server.accept()
            threading.Thread(target=_answer, args=[connection, vault], daemon=True).start()


def _answer(connection: socket.socket, vault: Vault) -> None:
    """Answer one hook. On any fault, send nothing: the hook then does the work itself, and reports the fault."""
    with connection, connection.makefile("rb") as stream, suppress(Exception):
        connection.settimeout(client.SECONDS)
        identity, name, data = stream.read().split(b"\0", 2)
        if identity != quiet.identity(str(vault.root)):
            return
        event = name.decode()
        payload = client.parse(data)

        def send(text: str) -> None:
            connection.sendall(json.dumps(payloads.context_reply(text, event, payload)).encode() + b"\n\0")

        if event == "guard":
            reply = before_tool(vault, payload)
            connection.sendall(json.dumps(reply).encode() + b"\n\0" if reply else b"\0")
        elif not on_prompt_or_tool(vault, event, payload, send):
            connection.sendall(b"\0")
