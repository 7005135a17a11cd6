import json
import subprocess

import anyio
import jsonschema
import pytest

from tests.support import CHECKOUT, SERVE, connect, note

NODE = CHECKOUT / "tests" / "node"

pytestmark = pytest.mark.anyio

CORE = {
    "memory_get_last": "project_root namespace",
    "memory_update_last": "content project_root namespace summary",
    "memory_store": "key content project_root tags namespace concept_type title description resource status "
    "stale_after sources usage_window verified generated_by runtime parameters executor attester computation",
    "memory_retrieve": "key project_root namespace",
    "memory_search": "project_root query tags namespace limit",
    "memory_delete": "key project_root namespace",
}


async def test_the_tools_are_few_flat_and_annotated(project):
    async with connect(project, "--tools", "core") as agent:
        tools = {tool.name: tool for tool in (await agent.client.list_tools()).tools}
    assert tools.keys() == CORE.keys()
    for name, parameters in CORE.items():
        assert set(parameters.split()) <= tools[name].input_schema["properties"].keys()
    assert tools["memory_search"].annotations.read_only_hint
    assert tools["memory_delete"].annotations.destructive_hint
    async with connect(project) as agent:
        tools = (await agent.client.list_tools()).tools
        assert "memory_get_last" in agent.client.instructions
        assert len(agent.client.instructions.encode()) < 2048
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert len(tool.description.encode()) < 2048
    text = json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])
    assert len(tools) <= 14
    assert len(text) < 15_000
    assert "$ref" not in text
    assert not list(project.iterdir())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_second_server_finds_what_the_first_stored_and_a_hand_edit(project, vault, mode):
    async with connect(project, mode=mode, command=SERVE) as first, connect(project) as second:
        assert (await first("memory_get_last"))["checkpoint"] is None
        assert await second.found("postgres") == []
        stored = await first("memory_store", key="db/engine", content="We use Postgres.", title="Database")
        assert stored["outcome"] == "created"
        await first("memory_update_last", content="Half done.", summary="Schema")
        assert await second.found("which database?") == ["db/engine"]
        assert second.text == "db/engine | Database\n  We use Postgres."
        await second("memory_get_last")
        assert "Half done." in second.text
        memory = vault.get("db/engine")
        assert memory.frontmatter["generated"]["by"] == "test-client/1.2"
        memory.path.write_text(note("We use CockroachDB."))
        with anyio.fail_after(15):
            while await second.found("cockroachdb") != ["db/engine"]:
                await anyio.sleep(0.02)


async def test_edit_delete_restore_and_resources(project):
    async with connect(project, command=SERVE) as agent:
        first = await agent("memory_store", key="a b/c", content="one two", tags=["x"])
        await agent("memory_edit", key="a b/c", replace=[{"old": "two", "new": "2"}], fields={"title": "T"})
        assert "Read it again" in await agent.refused("memory_delete", key="a b/c", if_revision=first["revision"])
        (resource,) = (await agent.client.list_resources()).resources
        assert (await agent.client.read_resource(resource.uri)).contents[0].text.endswith("one 2")
        await agent("memory_delete", key="a b/c")
        assert "Restore" in await agent.refused("memory_retrieve", key="a b/c")
        assert len((await agent("memory_retrieve", key="a b/c", history=True))["results"]) == 2
        await agent("memory_edit", key="a b/c", restore="previous")
        assert (await agent("memory_retrieve", key="a b/c"))["title"] == "T"


async def test_arguments_as_clients_really_send_them(project, vault, write):
    async with connect(project, command=SERVE) as agent:
        for tags in ("a, b", '["a","b"]', ["a", "b"]):
            await agent("memory_store", key="k", content='{"x": 1}', tags=tags, namespace=None, title=None)
            assert vault.get("k").tags == ["a", "b"]
            assert vault.get("k").content == '{"x": 1}'
        await agent("memory_store", key="k", content="y", tags=[], title="", status="", if_revision="")
        assert vault.get("k").tags == ["a", "b"]
        await agent("memory_store", key="d", content={"x": 1}, sources='[{"resource": "r"}]')
        assert (await agent("memory_retrieve", key="d"))["content"] == {"x": 1}
        assert "'namespace'" in await agent.refused("memory_store", key="n", content="x", namesapce="work")
        assert "ignored" in (await agent("memory_search", limit="5", verbosity=1))["warnings"][0]
        assert "status should be" in await agent.refused("memory_store", key="n", content="x", status="done")
        assert "no content" in await agent.refused("memory_store", key="n")
        write("odd", note('```json\n{"a": "\\ud800"}\n```', **{"x-okf-content": "json"}))
        assert (await agent("memory_retrieve", key="odd"))["content"] == {"a": "?"}
        with anyio.fail_after(15):  # The watcher hears of a file written by hand a moment later.
            while len(await agent.found("")) != 3:
                await anyio.sleep(0.02)


async def test_an_agent_can_only_relay_a_persons_review(project, vault):
    async with connect(project, name="human:boss") as agent:
        await agent("memory_store", key="a", content="x", verified={"by": "human:a"})
        await agent("memory_search", query="x")
    assert "[human-reviewed, relayed]" in agent.text
    assert vault.get("a").frontmatter["verified"][0]["x-okf-relayed-by"] == "human-boss/1.2"


async def test_project_roots(project, tmp_path):
    other = tmp_path / "home" / "other"
    other.mkdir()
    async with connect(project, command=SERVE) as agent:
        await agent("memory_store", key="a", content="x", project_root="~/other")
        assert (other / ".memory/default/a.md").exists()
        assert "unexpanded" in await agent.refused("memory_search", project_root="${ROOT}")
        assert "absolute" in await agent.refused("memory_search", project_root="src")
        assert "not exist" in await agent.refused("memory_search", project_root=str(other / "no"))
    async with connect(other, "--root", str(project)) as agent:
        assert await agent.found("", project_root=str(project)) == []
        assert "bound" in await agent.refused("memory_search", project_root=str(other))


@pytest.mark.optional
@pytest.mark.skipif(not (NODE / "node_modules").is_dir(), reason="run `npm install --prefix tests/node` first")
def test_the_typescript_sdk_lists_and_calls_every_tool(project):
    done = subprocess.run(["node", NODE / "client.js"], cwd=project, capture_output=True, text=True, timeout=120)
    assert done.stderr == ""
    assert json.loads(done.stdout) == {"tools": 14, "uncalled": []}


async def test_edit_takes_the_names_of_store_and_errors_name_ignored_arguments(project, vault):
    vault.put("a", "x", importance=8)
    async with connect(project) as agent:
        await agent("memory_edit", key="a", fields={"importance": 3, "concept_type": "Howto"})
        assert "'stuff' was ignored" in await agent.refused("memory_store", key="b", stuff="y")
    memory = vault.get("a")
    assert memory.importance == 3
    assert memory.type == "Howto"
    assert "importance" not in memory.frontmatter


def test_a_client_that_gave_up_on_discover_gets_the_tools_through_initialize(project):
    client = {"name": "impatient", "version": "1"}
    about = {"protocolVersion": "2026-07-28", "clientCapabilities": {}, "clientInfo": client}
    envelope = {f"io.modelcontextprotocol/{name}": value for name, value in about.items()}
    introduction = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    with subprocess.Popen(SERVE, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(method, params, **identity):
            print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | identity), file=server.stdin)

        def ask(method, params):
            send(method, params, id=method)
            server.stdin.flush()
            return next(reply for reply in map(json.loads, server.stdout) if reply["id"] == method)["result"]

        send("server/discover", {"_meta": envelope}, id=1)
        send("notifications/cancelled", {"requestId": 1})
        assert ask("initialize", introduction)["protocolVersion"] == "2025-11-25"
        send("notifications/initialized", {})
        assert len(ask("tools/list", {})["tools"]) == 14
        ask("tools/call", {"name": "memory_store", "arguments": {"key": "a", "content": "Fact."}})
    assert server.returncode == 0
    assert "impatient/1" in (project / ".memory/default/a.md").read_text()
