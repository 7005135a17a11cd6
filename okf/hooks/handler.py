"""Answer a hook by a call of the library, in the hook's own process or in a running `okf serve` or `okf watch`."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from okf import render
from okf.clients import payloads
from okf.clients.registry import Payload
from okf.debug import suppress
from okf.format import escape
from okf.hooks import client, quiet
from okf.vault import Vault


def answer(event: str | None, *, root: str | None, vault_name: str | None = None, as_json: bool) -> None:
    """Run a hook on standard input, and print its reply. A fault is shown to the person, and never raised."""
    try:
        payload = client.read_payload()
        name = payloads.event_name(event, payload)
        as_json = as_json or name in client.FREQUENT
        project = root or payloads.project(payload)
        if project:
            with Vault(project, session=f"cli {os.environ.get('OKF_ACTOR', '')}") as vault:
                _dispatch(vault.using(vault_name) if vault_name else vault, name, payload, as_json=as_json)
    except Exception as error:
        with suppress(Exception):
            if as_json:
                print(json.dumps(payloads.error_reply(error)), flush=True)
            else:
                print(escape.line(f"okf hook: {error}"), file=sys.stderr)


def _dispatch(vault: Vault, event: str, payload: Payload, *, as_json: bool) -> None:
    """Handle one event, and print what the client is to get."""

    def send(text: str) -> None:
        print(json.dumps(payloads.context_reply(text, event, payload)) if as_json else text, flush=True)

    if event == "guard":
        reply = before_tool(vault, payload)
        if reply:
            print(json.dumps(reply), flush=True)
    elif event in client.FREQUENT:
        on_prompt_or_tool(vault, event, payload, send)
    elif (text := run(vault, event, payload, once=as_json)) is not None:
        send(text)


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
