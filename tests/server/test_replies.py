"""What a model and a program get back from the server."""

import re

import pytest
from mcp import MCPError, types

from tests.support import commit, connect, git, plant

pytestmark = pytest.mark.anyio


async def error_code(request):
    with pytest.raises(MCPError) as caught:
        await request
    return caught.value.code


@pytest.mark.parametrize(
    ("name", "flags", "is_structured"),
    [
        ("claude-code", [], False),
        ("codex-mcp-client", [], False),
        ("Visual Studio Code - Insiders", [], False),
        ("claude-code", ["--structured"], True),
        ("my-script", [], True),
        ("my-script", ["--no-structured"], False),
    ],
)
async def test_a_client_that_would_show_structured_content_gets_only_text(project, vault, name, flags, is_structured):
    vault.checkpoint.update("Much was done. " * 900)
    async with connect(project, *flags, name=name) as agent:
        data = await agent("memory_get_last", budget=1000, **{f"unknown{number}": 1 for number in range(30)})
    assert (data is not None) == is_structured
    assert 900 < len(agent.text) <= 1000
    assert "stored data" in agent.text
    assert "Warning: Unknown argument" in agent.text


async def test_arguments_under_other_names(project, vault):
    plant(project, {"a.py": "", "b.py": ""})
    vault.put("b", "zstd", namespace="team", about="b.py")
    async with connect(project) as agent:
        assert "'query'" in await agent.refused("memory_search", q="zstd")
        assert "'content'" in await agent.refused("memory_store", text="zstd")
        assert "'key'" in await agent.refused("memory_retrieve", id="a")
        await agent("memory_store", key="memory://default/a", content="zstd", type="Decision", about="a.py")
        assert await agent.found("", type="Decision") == ["a"]
        assert sorted(await agent.found("", about=["a.py", "b.py"])) == ["a", "b"]
        assert await agent.found("", about="b.py") == ["b"]
        assert (await agent("memory_retrieve", key="memory://team/b"))["namespace"] == "team"
        assert "another namespace" in await agent.refused("memory_delete", key="memory://team/b", namespace="default")
        await agent("memory_link", source="memory://team/b", target="memory://default/a")
        (relation,) = vault.graph.relations()
        await agent(
            "memory_store", key="c", content="new", supersedes=["memory://team/b"], links=["memory://default/a"]
        )
    assert vault.get("b", namespace="team").status == "deprecated"
    assert (relation.source_namespace, relation.target_namespace) == ("team", "default")


@pytest.mark.parametrize("is_bound", [False, True])
async def test_a_subfolder_as_project_root_means_its_project(repo, is_bound):
    (repo / "src").mkdir()
    async with connect(repo, *(["--root", str(repo)] if is_bound else [])) as agent:
        await agent("memory_store", key="a", content="x", project_root=str(repo / "src"))
    assert f"inside the project {repo}" in agent.text
    assert (repo / ".memory/default/a.md").exists()
    assert not (repo / "src/.memory").exists()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_tools_follow_the_clients_roots_but_only_into_a_worktree(repo, vault, tmp_path, mode):
    vault.put("a", "x")
    commit(repo)
    git(repo, "worktree", "add", "-q", "-b", "task", str(tmp_path / "a task"))
    git(tmp_path, "init", "-q", "stranger")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=folder.as_uri())])

    async with connect(repo, mode=mode, list_roots_callback=roots) as agent:
        for folder, expected in ((tmp_path / "a task", tmp_path / "a task"), (tmp_path / "stranger", repo)):
            await agent("memory_store", key=folder.name, content="x")
            assert (expected / f".memory/default/{folder.name}.md").exists()


async def test_a_list_that_is_cut_says_so(project, vault, cli):
    vault.put_many([{"key": f"k{number}", "content": f"zebra {number}"} for number in range(11)])
    async with connect(project) as agent:
        await agent("memory_search", query="zebra")
        assert agent.text.endswith("(10 of 11)")
        await agent("memory_search", query="zebra", limit=11)
        assert " of 11" not in agent.text
    assert "10 of 11" in cli("search", "zebra").stderr
    assert "3 of 11" in cli("list", "--limit", 3).stderr


async def test_resources_are_paged_and_protocol_errors_have_their_codes(project, vault):
    vault.put_many([{"key": f"k{number:03}", "content": "x"} for number in range(205)])
    async with connect(project) as agent:
        client = agent.client
        first = await client.list_resources()
        second = await client.list_resources(cursor=first.next_cursor)
        assert [item.name for item in first.resources + second.resources] == [f"k{number:03}" for number in range(205)]
        assert second.next_cursor is None
        assert await error_code(client.list_resources(cursor="junk")) == types.INVALID_PARAMS
        assert await error_code(client.call_tool("memory_serach", {})) == types.INVALID_PARAMS
        assert await error_code(client.read_resource("memory://default/a%5Cb")) == types.INVALID_PARAMS
        assert not client.server_capabilities.resources.subscribe
        assert not client.server_capabilities.resources.list_changed


async def test_long_arguments_and_long_memories_are_clipped(project, vault):
    vault.put("big", "é" * 550_000)
    async with connect(project) as agent:
        for name in ("since", "vault", "project_root", "namespace", "status", "x" * 100_000):
            result = await agent.client.call_tool("memory_search", {name: "y" * 100_000})
            assert len(result.content[0].text) < 1_000
        clipped = await agent("memory_retrieve", key="big", max_bytes=1001)
        assert clipped["content"] == "é" * 500
        assert agent.text.endswith("Truncated at 1001 of 1100000 bytes. Raise max_bytes for more.")
        assert len((await agent("memory_retrieve", key="big"))["content"]) == 550_000
        assert "Truncated at 40000" in agent.text[-100:]


@pytest.mark.parametrize(
    ("flags", "prompts"), [(["--tools", "core"], ["resume", "handoff", "learn"]), (["--read-only"], ["resume"])]
)
async def test_only_the_tools_that_exist_are_named(project, flags, prompts):
    async with connect(project, *flags) as agent:
        tools = {tool.name: tool for tool in (await agent.client.list_tools()).tools}
        assert [prompt.name for prompt in (await agent.client.list_prompts()).prompts] == prompts
        assert set(re.findall(r"memory_\w+", agent.client.instructions)) <= tools.keys()
    if "--read-only" in flags:
        assert not [name for name, tool in tools.items() if tool.annotations.destructive_hint]
        assert tools["memory_review"].annotations.read_only_hint
    else:
        assert tools["memory_update_last"].annotations.idempotent_hint is False
