import http.client
import json
import os
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from functools import partial
from unittest import mock
from urllib.parse import urlsplit

import anyio
import pytest
from mcp import Client, types
from starlette.requests import Request

from okf.server.callers import Sessions
from tests.support import OKF, Agent, connect, tree, web_server


@contextmanager
def serving(project, *arguments, **variables):
    with mock.patch.dict(os.environ, variables), web_server(project, "serve", "--http", "--port", 0, *arguments) as url:
        yield url


@contextmanager
def serving_in_a_process(project, *arguments, **variables):
    command = [*OKF, "serve", "--http", "--port", "0", *arguments]
    with subprocess.Popen(command, cwd=project, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as child:
        drain = threading.Thread(target=child.stderr.read)
        try:
            url = child.stderr.readline().split()[1]
            drain.start()  # A full pipe would stop the server, and Windows has small ones.
            yield url
        finally:
            child.terminate()
            if drain.is_alive():
                drain.join()


def post(url, path, body, headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("POST", path, json.dumps(body), headers)
    with closing(connection), connection.getresponse() as response:
        return response, response.read()


def status(url, **headers):
    """Of a request that the guard lets through to a path that does not exist: 404."""
    return post(url, "/absent", {}, headers)[0].status


def call_without_cookies(url, tool, **arguments):
    about = {"protocolVersion": "2026-07-28", "clientCapabilities": {}, "clientInfo": {"name": "twin", "version": "1"}}
    params = {"name": tool, "arguments": arguments}
    params["_meta"] = {f"io.modelcontextprotocol/{name}": value for name, value in about.items()}
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": tool}
    _, body = post(url, "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, headers)
    return json.loads(body)["result"]


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "2026-07-28"])
async def test_clients_of_one_name_without_sessions_are_told_apart(project, vault, mode):
    vault.checkpoint.update("First.")
    twin = partial(Client, mode=mode, client_info=types.Implementation(name="twin", version="1"))
    with serving(project) as url:
        async with twin(url) as first, twin(url) as second:
            one, two = Agent(first), Agent(second)
            await one("memory_get_last")
            await two("memory_get_last")
            by_one = await one("memory_update_last", content="By one.")
            if mode == "auto":  # Otherwise both reads came before any cookie, and okf warns to be safe.
                assert by_one["warnings"] == []
            assert "had not seen" in (await two("memory_update_last", content="By two."))["warnings"][0]
        assert "By one." in vault.brief().text
        async with twin(url) as third:
            await Agent(third)("memory_session", action="pause")
            assert (await Agent(third)("memory_store", content="zebra"))["outcome"] == "paused"
        async with twin(url) as later:
            assert (await Agent(later)("memory_store", content="zebra"))["outcome"] == "created"


def test_clients_that_cannot_be_told_apart_lose_nothing_silently(project, vault):
    vault.checkpoint.update("First.")
    with serving(project) as url:
        call = partial(call_without_cookies, url)
        call("memory_get_last")
        call("memory_get_last")
        assert call("memory_update_last", content="By one.")["structuredContent"]["warnings"] == []
        assert "had not seen" in call("memory_update_last", content="By two.")["content"][0]["text"]
        call("memory_session", action="pause")
        refusal = call("memory_store", content="zebra")
        assert refusal["isError"]
        assert "cannot tell" in refusal["content"][0]["text"]


@pytest.mark.anyio
async def test_the_pause_of_an_idle_session_ends_with_it(vault, tmp_path):
    sessions = Sessions(idle_seconds=0.01)
    request = Request({"type": "http", "headers": [(b"mcp-session-id", b"1")]})
    vault.for_agent("a/1", sessions.of(request, "a/1")).session.pause()
    assert not any((tmp_path / "state").rglob("*.ended"))
    with anyio.fail_after(15):
        while not any((tmp_path / "state").rglob("*.ended")):
            await anyio.sleep(0.01)


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_http_is_bound_to_one_project_and_pauses_one_connection(project, tmp_path, mode):
    with serving(project) as url:
        assert url.startswith("http://127.0.0.1:")
        clients = [Client(url, mode=mode, client_info=types.Implementation(name=name, version="1")) for name in "ab"]
        async with clients[0], clients[1]:
            one = Agent(clients[0])
            two = Agent(clients[1])
            await one("memory_session", action="pause")
            assert (await one("memory_store", content="zebra"))["outcome"] == "paused"
            assert (await two("memory_store", content="zebra"))["outcome"] == "created"
            assert len(await one.found("zebra")) == 1
            assert "bound" in await one.refused("memory_search", project_root=str(tmp_path))
        # Only the legacy protocol says goodbye, which ends the pause.
        pause_has_ended = any((tmp_path / "state").rglob("*.ended"))
        assert pause_has_ended == (mode == "legacy")
        assert status(url) == 404
        assert status(url, Origin="http://localhost:3000") == 404
        assert status(url, Origin="http://localhost.invalid") == 403
        assert status(url, Origin="null") == 403
        assert status(url, Host="rebound.invalid") == 421


def test_a_token_is_required_beyond_loopback(project, cli):
    assert "OKF_TOKEN" in cli("serve", "--http", "--host", "0.0.0.0", code=1).stderr
    token = "correct-horse-battery"
    with serving_in_a_process(project, "--allow-host", "memory.invalid", OKF_TOKEN=token) as url:
        assert status(url) == 401
        wrong, _ = post(url, "/mcp", {}, {"Authorization": "Bearer wrong"})
        assert wrong.status == 401
        assert wrong.headers["WWW-Authenticate"] == 'Bearer error="invalid_token"'
        assert status(url, Authorization=f"Bearer {token}", Host="memory.invalid") == 404


def test_a_token_does_not_open_a_restricted_vault(cli, tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text('[vaults.payroll]\npath = "books"\n[access.payroll]\ngroups = ["finance"]\n')
    monkeypatch.setenv("OKF_TOKEN", "correct-horse-battery")
    assert "[access]" in cli("serve", "--http", "--port", "0", code=1).stderr


def test_a_port_that_is_taken_is_named_as_the_cause(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another port" in cli("serve", "--http", "--port", taken.getsockname()[1], code=1).stderr


@pytest.mark.anyio
async def test_read_only(project, vault):
    vault.put("a", "zebra", status="draft")
    before = tree(project)
    async with connect(project, "--read-only") as agent:
        assert "memory_store" not in [tool.name for tool in (await agent.client.list_tools()).tools]
        assert await agent.found("zebra") == ["a"]
        assert "read-only" in await agent.refused("memory_store", key="b", content="x")
        assert "read-only" in await agent.refused("memory_review", action="approve", key="a")
        assert "read-only" in await agent.refused("memory_feedback", action="wrong", key="a")
    assert tree(project) == before
