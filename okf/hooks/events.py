"""From the JSON that a client sends to a call of the library, and from the result to the JSON that it expects."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from okf.clients import events
from okf.clients.transcripts import own_words
from okf.errors import InvalidInput
from okf.format import escape, meta
from okf.store import git, places
from okf.vault import Vault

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
