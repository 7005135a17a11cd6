"""Answer hooks: from the JSON that a client sends to a call of the library, and back."""

import json
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from okf.clients import events
from okf.clients.transcripts import own_words
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import escape, meta
from okf.hooks import client
from okf.store import git, places
from okf.vault import Vault

# From the JSON that a client sends to a call of the library, and from the result to the JSON that it expects.

Payload = Mapping[str, Any]

# Each event, and the names that clients have for it. The first is Claude Code's.
EVENTS = {
    "session-start": ("SessionStart",),
    "prompt": ("UserPromptSubmit", "BeforeAgent", "beforeSubmitPrompt"),
    "tool": ("PostToolUse", "PostToolUseFailure", "AfterTool"),
    "stop": ("Stop",),
    "pre-compact": ("PreCompact",),
    "session-end": ("SessionEnd",),
}
_TRANSCRIPT_FOLDERS = {
    ".claude": "claude-code",
    ".codex": "codex",
    ".gemini": "gemini",
    ".cursor": "cursor",
    "workspaceStorage": "vscode",
}


def event_of(given: str | None, payload: Payload) -> str:
    given = given or _client_event(payload)
    for event, names in EVENTS.items():
        if given.replace("-", "").lower() in (name.replace("-", "").lower() for name in (event, *names)):
            return event
    raise InvalidInput(f"unknown event {given!r:.80}. Use one of {', '.join(EVENTS)}.")


def project_of(payload: Payload) -> Path | None:
    """None outside any project, where the plugin's hooks run too."""
    try:
        return _project(payload)
    except InvalidInput:
        return None


def _project(payload: Payload) -> Path:
    """The project that the client's MCP server has: where the client was started, in the checkout where it now is."""
    folders = meta.texts(payload.get("cwd")) or meta.texts(payload.get("workspace_roots"))
    folder = Path(os.path.realpath(folders[0])) if folders else None
    started = os.environ.get("CLAUDE_PROJECT_DIR")
    if not folder or not started or not os.path.isdir(started):
        return places.client_project(folder)
    project = places.client_project(Path(started))
    moved = git.same_project_in(folder, project)
    if moved:
        return moved
    # The agent's shell may have gone into another repository. A client started from there inherits the variable.
    is_own_variable = os.environ.get("CLAUDE_CODE_SESSION_ID") == _conversation_id(payload)
    return project if is_own_variable or folder.is_relative_to(project) else places.client_project(folder)


def run(vault: Vault, event: str, payload: Payload, *, once: bool) -> str | None:
    """Returns the text for the model, if there is any. With `once`, a briefing that the model has is not repeated."""
    conversation = vault._conversation(_conversation_id(payload), _transcript(payload), _client(payload))
    cause = _cause(payload)
    if event == "session-start":
        return conversation.start(cause) if once else conversation.brief(cause)
    if event == "stop":
        conversation.end_turn()
    elif event == "pre-compact":
        conversation.compacting()
    else:
        conversation.end()
    return None


def carry_on(vault: Vault, event: str, payload: Payload, send: Callable[[str], None]) -> bool:
    """At a prompt or after a tool: `send` the model what bears on it. False if there is nothing."""
    folder = vault.root / meta.text(payload.get("cwd"))
    if event == "prompt":
        prompt = own_words(meta.text(payload.get("prompt")))  # Gemini CLI puts the briefing before the first.
        occasion = events.of_prompt(vault.root, folder, prompt)
    else:
        name = meta.text(payload.get("tool_name"))
        result = payload.get("tool_response") or payload.get("tool_output") or payload.get("error")
        given = payload.get("tool_input")
        occasion = events.of_tool(vault.root, folder, name, given, result, has_failed=_has_failed(payload))
    # A subagent has a context of its own, and no briefing.
    id = _conversation_id(payload) + meta.text(payload.get("agent_id"))
    return vault._conversation(id, _transcript(payload), _client(payload)).carry_on(occasion, send)


def _has_failed(payload: Payload) -> bool | None:
    """None where only the output can tell, as in Codex."""
    response = meta.mapping(payload.get("tool_response"))
    exit_code = payload.get("exit_code", response.get("exit_code", response.get("exitCode")))
    if isinstance(exit_code, int):
        return exit_code != 0
    if _client_event(payload) == "PostToolUseFailure":
        return True
    return False if "interrupted" in response else None  # Claude Code has that other event for failures.


def _transcript(payload: Payload) -> Path | list[Any]:
    path = meta.text(payload.get("transcript_path"))
    return Path(path).expanduser() if path else meta.mappings(payload.get("messages"))


def _client(payload: Payload) -> str | None:
    """No client names itself to a hook, but each keeps its transcripts in a folder of its own."""
    folders = reversed(Path(meta.text(payload.get("transcript_path"))).parts)
    return next((_TRANSCRIPT_FOLDERS[name] for name in folders if name in _TRANSCRIPT_FOLDERS), None)


def context_reply(text: str, event: str, payload: Payload) -> dict[str, Any]:
    if "workspace_roots" in payload:  # Cursor
        return {"additional_context": text}
    name = _client_event(payload) or EVENTS[event][0]
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}


def error_reply(error: Exception) -> dict[str, Any]:
    """Clients show this to the person, and not to the model."""
    return {"systemMessage": escape.line(f"okf hook: {error}")}


def _conversation_id(payload: Payload) -> str:
    return meta.text(payload.get("session_id") or payload.get("conversation_id") or payload.get("sessionId"))


def _cause(payload: Payload) -> str:
    """Gemini CLI resumes without what hooks had added. So each of its resumes, known by its time, is a new start."""
    source = meta.text(payload.get("source")) or "startup"
    if source == "resume" and "timestamp" in payload:
        return f"startup at {payload['timestamp']}"
    return source


def _client_event(payload: Payload) -> str:
    return meta.text(payload.get("hook_event_name") or payload.get("hookEventName"))


# Answer hooks from a process that has the index in memory: `okf serve` or `okf watch`.

_log = logging.getLogger("okf")


@contextmanager
def listening(vault: Vault) -> Iterator[None]:
    """Where there can be no socket, hooks take the slow path."""
    place = client.socket_folder()
    if not place:
        yield
        return
    path = f"{place}/{client.socket_prefix(str(vault.root))}{os.urandom(6).hex()}"
    with socket.socket(socket.AF_UNIX) as server:
        try:
            _drop_dead(place)
            server.bind(f"{place}/.{os.path.basename(path)}")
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


def _drop_dead(place: str) -> None:
    """A server that was killed has left its socket."""
    for name in os.listdir(place):
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.setblocking(False)
            try:
                if not name.startswith("."):
                    probe.connect(f"{place}/{name}")
            except ConnectionRefusedError:
                os.unlink(f"{place}/{name}")


def _accept(server: socket.socket, vault: Vault) -> None:
    with suppress(OSError):
        while True:
            connection, _ = server.accept()
            threading.Thread(target=_answer, args=[connection, vault], daemon=True).start()


def _answer(connection: socket.socket, vault: Vault) -> None:
    """On any fault the hook gets no answer. It then does the work itself, and reports the fault."""
    with connection, connection.makefile("rb") as stream, suppress(Exception):
        connection.settimeout(client.SECONDS)
        identity, name, data = stream.read().split(b"\0", 2)
        if identity != client.server_identity(str(vault.root)):
            return
        event = name.decode()
        payload = client.parse(data)

        def send(text: str) -> None:
            connection.sendall(json.dumps(context_reply(text, event, payload)).encode() + b"\n\0")

        if not carry_on(vault, event, payload, send):
            connection.sendall(b"\0")
