import json
from itertools import count

import pytest

import okf


@pytest.fixture
def ana(project, clock):
    """The vault, as the person at this machine has it."""
    return okf.Vault(project, actor="human:ana", clock=clock)


@pytest.fixture
def ask(cli, project):
    """Put a tool call to the hook, and give its JSON. By default each call is in a new conversation."""
    numbers = count()

    def ask(tool_input, tool="Bash", **payload):
        if isinstance(tool_input, str):
            tool_input = {"command": tool_input}
        number = next(numbers)
        usual = {"session_id": f"s{number}", "cwd": str(project), "tool_use_id": f"call{number}"}
        call = {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": tool_input}
        printed = cli.hook("guard", payload=usual | call | payload)
        return json.loads(printed) if printed else None

    return ask


@pytest.fixture
def decide(ask):
    """As `ask`, but give only `deny`, `ask` or None."""

    def decide(*call, **payload):
        reply = ask(*call, **payload)
        return reply and reply["hookSpecificOutput"]["permissionDecision"]

    return decide
