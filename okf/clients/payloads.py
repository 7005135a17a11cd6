"""Read the JSON that a client sends to a hook, and build the JSON that it takes back."""

import json
import os
import re
import zlib
from pathlib import Path
from typing import Any

from okf import render
from okf.clients import events, registry, tool_calls, transcripts
from okf.clients.events import AgentEvent
from okf.clients.registry import CLIENTS, Payload
from okf.clients.tool_calls import ToolCall
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import escape, meta
from okf.store import git, places

EVENTS = ("session-start", "prompt", "guard", "tool", "stop", "pre-compact", "session-end")  # as `okf hook` names them


def event_name(given: str | None, payload: Payload) -> str:
    """Return okf's name for the event that the command line names, or else the payload, in any client's words."""
    given = given or _client_event(payload)
    names = {event: event for event in EVENTS} | {hook.event: hook.name for hook in registry.all_hooks()}
    for name, event in names.items():
        if name.replace("-", "").lower() == given.replace("-", "").lower():
            return event
    raise InvalidInput(f"unknown event {given!r:.80}. Use one of {', '.join(EVENTS)}.")


def _client_event(payload: Payload) -> str:
    """Return the client's own name for the event, or an empty string."""
    return meta.text(payload.get("hook_event_name") or payload.get("hookEventName"))


def client_name(payload: Payload) -> str | None:
    """Tell the client by the shape of its payload or the folder of its transcript, since few name themselves.

    The file from which the hook was run would not tell: Cursor and Copilot run Claude Code's hooks too.
    """
    for name, client in CLIENTS.items():
        if client.is_sender(payload):
            return name
    by_folder = {client.transcript_folder: name for name, client in CLIENTS.items()}
    folders = reversed(Path(meta.text(payload.get("transcript_path"))).parts)
    return next((by_folder[folder] for folder in folders if folder in by_folder), None)


def _sender(payload: Payload) -> registry.Client | None:
    return CLIENTS.get(client_name(payload) or "")


def conversation_id(payload: Payload) -> str:
    return meta.text(payload.get("session_id") or payload.get("conversation_id") or payload.get("sessionId"))


def context_id(payload: Payload) -> str:
    """Return the id of the model's context. A subagent has a context of its own, and no briefing."""
    return conversation_id(payload) + meta.text(payload.get("agent_id"))


def event_id(payload: Payload) -> str:
    """Return what all the hooks of one event have in common, or an empty string if the payload has no time."""
    return f"{zlib.crc32(ascii(payload).encode()):08x}" if "timestamp" in payload else ""


def transcript(payload: Payload) -> Path | list[Any]:
    """Return the transcript's path, or the records themselves from a client that keeps no file."""
    path = meta.text(payload.get("transcript_path"))
    if path:
        return Path(path).expanduser()
    client = _sender(payload)
    id = conversation_id(payload)
    if client and client.transcript_of and re.fullmatch(r"[\w-]+", id):
        return client.transcript_of(id)
    return meta.mappings(payload.get("messages"))


def start_cause(payload: Payload) -> str:
    """Return why the conversation starts, such as `startup`, `resume` or `compact`.

    Gemini CLI and Copilot resume without the briefing. So each of their resumes is a cause of its own, named by its
    time. As after any cause but `startup` and `resume`, the model then counts as having lost what it was given.
    """
    source = meta.text(payload.get("source"))
    if source in ("", "new"):
        return "startup"
    if source == "resume" and "timestamp" in payload:
        return f"startup at {payload['timestamp']}"
    return source


def project(payload: Payload) -> Path | None:
    """Return the conversation's project, or None outside any project, where the plugin's hooks run too."""
    try:
        return _find_project(payload)
    except InvalidInput:
        return None


def _find_project(payload: Payload) -> Path:
    """Find the project of the client's MCP server: where the client was started, in the checkout where it now is."""
    folders = meta.texts(payload.get("cwd")) or _workspace_roots(payload)
    folder = Path(os.path.realpath(folders[0])) if folders else None
    for client in CLIENTS.values():
        started_in = _variable(client.project_variable)
        if not folder or not started_in or not os.path.isdir(started_in):
            continue
        root = places.client_project(Path(started_in))
        moved = git.same_project_in(folder, root)
        if moved:
            return moved
        # The agent's shell may have gone into another repository. A client started from there inherits the variable.
        is_own_variable = _variable(client.session_variable) == conversation_id(payload)
        if is_own_variable or folder.is_relative_to(root):
            return root
    return places.client_project(folder)


def _workspace_roots(payload: Payload) -> list[str]:
    """List an editor's root folders, beginning with the one that holds the tool call's file or folder."""
    values = meta.mapping(payload.get("tool_input")).values()
    paths = [Path(value) for value in values if isinstance(value, str) and os.path.isabs(value)]
    roots = meta.texts(payload.get("workspace_roots"))
    return sorted(roots, key=lambda root: not any(path.is_relative_to(root) for path in paths))


def _variable(name: str | None) -> str | None:
    """Return an environment variable's value, or None if it is unset or the client has no such variable."""
    return os.environ.get(name) if name else None


def agent_event(root: Path, event: str, payload: Payload) -> AgentEvent:
    """Read what the agent has just done out of the payload of a `prompt` or `tool` hook."""
    folder = root / meta.text(payload.get("cwd"))
    if event == "prompt":
        # Gemini CLI puts the briefing before the first prompt.
        return events.of_prompt(root, folder, transcripts.own_words(meta.text(payload.get("prompt"))))
    name = meta.text(payload.get("tool_name"))
    result = _tool_result(payload)
    has_failed = _has_failed(payload, result)
    return events.of_tool(root, folder, name, payload.get("tool_input"), result, has_failed=has_failed)


def _tool_result(payload: Payload) -> Any:
    """Return what a tool gave back, or its error. A call that was refused or interrupted has neither."""
    if _did_not_finish(payload):
        return None
    output = payload.get("tool_output")
    if isinstance(output, str):  # Cursor sends JSON as text.
        with suppress(ValueError, RecursionError):
            output = meta.mapping(json.loads(output)) or output
    for_model = meta.mapping(payload.get("tool_result")).get("text_result_for_llm")
    return payload.get("tool_response") or output or for_model or payload.get("error") or payload.get("error_message")


def _did_not_finish(payload: Payload) -> bool:
    return payload.get("failure_type") == "permission_denied" or payload.get("is_interrupt") is True


def tool_call(root: Path, payload: Payload) -> ToolCall:
    """Read what the agent is about to do out of the payload of a `guard` hook."""
    id = meta.text(payload.get("tool_use_id") or payload.get("timestamp"))  # Some have only the event's time.
    folder = root / meta.text(payload.get("cwd"))
    return tool_calls.read(id, folder, meta.text(payload.get("tool_name")), payload.get("tool_input"))


def _has_failed(payload: Payload, result: Any) -> bool | None:
    """Tell whether a tool call failed. Return None where only its output can tell, as in Codex."""
    response = meta.mapping(result)
    exit_code = payload.get("exit_code", response.get("exit_code", response.get("exitCode")))
    if isinstance(exit_code, int):
        return exit_code != 0
    if _client_event(payload) in ("PostToolUseFailure", "postToolUseFailure"):
        return not _did_not_finish(payload)
    # Only Claude Code sends `interrupted`, and it has the event above for failures.
    return False if "interrupted" in response else None


def context_reply(text: str, event: str, payload: Payload) -> dict[str, Any]:
    """Build the reply that gives `text` to the model, in the shape that the payload's sender takes."""
    name = _client_event(payload) or next(hook.event for hook in registry.all_hooks() if hook.name == event)
    client = _sender(payload)
    if not client:
        return registry.standard_reply(text, name)
    return client.reply(render.for_escaping_client(text) if client.escapes_angle_brackets else text, name)


def can_ask(payload: Payload) -> bool:
    """Tell whether the payload's sender is known to be able to ask the user. Some that cannot would run the call."""
    client = _sender(payload)
    return client is not None and client.can_ask


def stop_reply(reason: str, payload: Payload, *, asks_user: bool) -> dict[str, Any]:
    """Build the reply that refuses a tool call or has the user asked, in the shape that the payload's sender takes."""
    client = _sender(payload)
    stop = client.stop if client else registry.standard_stop
    return stop(reason, "ask" if asks_user else "deny")


def error_reply(error: Exception) -> dict[str, Any]:
    """Build the reply that shows a fault to the person, and not to the model."""
    return {"systemMessage": escape.line(f"okf hook: {error}")}
