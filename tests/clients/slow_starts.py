"""The real clients, with a server that is slow to start, as on a loaded machine. `__main__.py` runs these."""

import os
import shlex
import shutil
import sys

from tests.clients.drivers import ClaudeCode, Codex, Copilot, Gemini
from tests.clients.trials import each
from tests.support import CHECKOUT, plant

DELAY = 15  # seconds: longer than any client waits for an answer to `server/discover`


def delay_server(client):
    """Put an `okf` first on the client's PATH that waits before it serves. Hooks run at once."""
    script = f'#!/bin/sh\n[ "$1" = serve ] && sleep {DELAY}\nexec {shlex.quote(sys.executable)} -m okf "$@"\n'
    folder = client.home / "slow"
    plant(folder, {"okf": script})
    (folder / "okf").chmod(0o755)
    client.environment["PATH"] = f"{folder}{os.pathsep}{client.environment['PATH']}"


def add_plugin(client, marketplace):
    for folder in ("plugin", ".claude-plugin"):
        shutil.copytree(CHECKOUT / folder, marketplace / folder)
    client.add_plugin(marketplace)


@each()
def test_the_first_turn_can_store(start, kind):
    client = start(kind)
    delay_server(client)
    assert "created queue" in client.talk("Go.", client.tool("memory_store", key="queue", content="Redis."))


@each(ClaudeCode, Gemini, Copilot)
def test_the_first_turn_has_the_plugins_tools(start, kind, tmp_path):
    client = start(kind, set_up=False)
    add_plugin(client, tmp_path / "marketplace")
    delay_server(client)
    if kind is ClaudeCode:
        client.prefix = "mcp__plugin_okf_okf__"
    client.flags += {ClaudeCode: ["--allowedTools=mcp__plugin_okf_okf"], Gemini: ["--yolo"]}.get(kind, [])
    assert "created queue" in client.talk("Go.", client.tool("memory_store", key="queue", content="Redis."))


@each(Codex)
def test_codex_gets_the_plugins_tools_once_the_server_is_up(start, kind, tmp_path):
    client = start(kind, set_up=False)
    add_plugin(client, tmp_path / "marketplace")
    delay_server(client)
    waiting = [client.shell("sleep 8")] * 4
    seen = client.talk("Go.", *waiting, client.tool("memory_search", query="postgres"))
    assert seen.count("We use Postgres 16.") == 2  # in the briefing, and in the reply
