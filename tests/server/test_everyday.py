"""The set of tools that `okf setup` chooses, and the hints that an agent gets with it."""

import ast
import json
import re

import pytest

from okf.clients.instructions import ADVICE
from okf.server.app import TOOL_SETS
from tests.support import CHECKOUT, connect, git, plant

pytestmark = pytest.mark.anyio

EVERYDAY = ("--tools", "everyday")
TOOL_NAMES = {tool.name for tool in TOOL_SETS["all"]}


async def schemas(agent):
    return {tool.name: tool.input_schema["properties"] for tool in (await agent.client.list_tools()).tools}


async def test_the_list_is_short_described_and_a_part_of_the_full_one(project):
    async with connect(project, *EVERYDAY) as agent, connect(project) as other:
        tools = (await agent.client.list_tools()).tools
        offered, full = await schemas(agent), await schemas(other)
    assert len(json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])) <= 5_200
    for name, parameters in offered.items():
        for parameter, schema in parameters.items():
            assert schema["description"]
            assert schema | {"description": ""} == full[name][parameter] | {"description": ""}
    assert all(schema.get("description") for schema in full["memory_store"].values())
    assert "about" in list(offered["memory_store"])[:3]
    assert "about" in list(full["memory_store"])[:3]


async def test_the_environment_chooses_the_set_unless_an_option_does(cli, project, monkeypatch):
    monkeypatch.setenv("OKF_TOOLS", "everyday")
    async with connect(project) as agent, connect(project, "--tools", "all") as other:
        assert len(await schemas(agent)) == 7
        assert len(await schemas(other)) == 14
    monkeypatch.setenv("OKF_TOOLS", "evryday")
    assert "OKF_TOOLS" in cli("serve", code=2).stderr


async def test_an_agent_can_store_find_correct_retire_and_hand_off(project, vault):
    plant(project, {"billing.py": "def round_total(cents):\n    return cents\n"})
    async with connect(project, *EVERYDAY) as agent:
        stored = await agent("memory_store", content="Call round_total once, before the tax.")
        key = stored["key"]
        assert await agent.found("", about="billing.py") == [key]
        await agent("memory_edit", key=key, replace=[{"old": "before", "new": "after"}])
        assert "after the tax" in (await agent("memory_retrieve", key=key))["content"]
        await agent("memory_store", key=key, content="Never call round_total twice.")
        assert vault.get(key).content.strip() == "Never call round_total twice."
        await agent("memory_feedback", key=key, action="forget", note="It is idempotent now.")
        assert await agent.found("round_total") == []
        await agent("memory_store", content="Never push to main.", importance=9)
        loop = (await agent("memory_update_last", content="Half done.", open_loops=["Backfill."]))["memories"][0]["key"]
        await agent("memory_get_last")
        assert "Never push to main." in agent.text.partition("## Important")[2]
        assert (await agent("memory_update_last", content="Done.", close_loops=[loop]))["closed"] == [loop]


async def test_a_parameter_of_the_full_set_still_works(project, vault):
    async with connect(project, *EVERYDAY) as agent:
        stored = await agent("memory_store", key="a", content="Use Redis.", tags=["queue"], namespace="ops")
        assert stored["warnings"] == []
        assert (await agent("memory_retrieve", key="ops:a"))["tags"] == ["queue"]


async def test_no_hint_names_what_the_agent_was_not_offered(repo, vault, tmp_path):
    git(repo, "commit", "-qm", "First", "--allow-empty")
    git(repo, "worktree", "add", "-q", "-b", "task", tmp_path / "task")
    plant(tmp_path / "task", {".memory/default/pool.md": "---\ntype: Note\n---\nThe zebra pool holds ten.\n"})
    vault.put("old", "Staging has no replica.", stale_after="2020-01-01")
    vault.put("long", "word word\n" * 5_000)
    vault.put("guess", "Staging is slow.", status="draft")
    calls = [
        ("memory_get_last", {"task": "Is staging slow?"}, "Drafts"),
        ("memory_search", {"query": "zebra pool"}, "okf search --scope branches"),
        ("memory_store", {"content": "DB_PASSWORD=Tr0ub4dor&3x"}, "--allow-secrets"),
        ("memory_store", {"key": "old", "content": ""}, "would erase"),
        ("memory_store", {"content": "x", "if_revison": "1"}, "Nothing was done"),
        ("memory_store", {"content": "x", "abuot": "a.py"}, "Did you mean 'about'"),
        ("memory_store", {"content": "Staging has no replica now."}, "may duplicate"),
        ("memory_retrieve", {"key": "long"}, "max_bytes"),
        ("memory_retrieve", {"key": "lonk"}, "long"),
        ("memory_edit", {"key": "long", "replace": [{"old": "word", "new": "x"}]}, "word"),
        ("memory_edit", {"key": "old"}, ""),
        ("memory_feedback", {"key": "old", "action": "verify"}, "okf verify --stale-after"),
        ("memory_feedback", {"key": "old", "action": "forget"}, ""),
        ("memory_update_last", {"content": "Half done.", "open_loops": ["Backfill."]}, "created"),
        ("memory_update_last", {"content": "Done.", "close_loops": ["Something else."]}, ""),
    ]
    async with connect(repo, *EVERYDAY) as agent, connect(repo) as other:
        offered, full = await schemas(agent), await schemas(other)
        texts = [agent.client.instructions, json.dumps(offered)]
        texts += [tool.description for tool in (await agent.client.list_tools()).tools]
        for prompt in (await agent.client.list_prompts()).prompts:
            texts.append((await agent.client.get_prompt(prompt.name)).messages[0].content.text)
        for name, arguments, expected in calls:
            texts.append((await agent.client.call_tool(name, arguments)).content[0].text)
            assert expected in texts[-1]
    texts.append((CHECKOUT / "plugin/skills/okf/SKILL.md").read_text("utf-8"))
    hidden = set(full).union(*full.values()) - set(offered).union(*offered.values())
    for text in texts:
        prose = re.sub(r"(?m)^stale_after: .*", "", text)  # A memory's own field is no hint.
        named = re.findall(r"\w+_\w+", prose) + re.findall(r"[`'](\w+)[`']", prose)
        assert not hidden.intersection(named), text[-500:]


def test_the_library_names_only_everyday_tools():
    """Hooks and briefings cannot know which set the client has."""
    hidden = TOOL_NAMES - {tool.name for tool in TOOL_SETS["everyday"]}
    for path in (CHECKOUT / "okf").rglob("*.py"):
        source = path.read_text("utf-8")
        if path.parent.name != "server" and any(name in source for name in hidden):
            strings = [str(node.value) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
            assert not hidden.intersection(re.findall(r"\w+", " ".join(strings))), path


async def test_the_advice_is_short_and_the_same_everywhere(cli, project):
    assert len(ADVICE) <= 1_100
    async with connect(project, *EVERYDAY) as agent:
        assert ADVICE in agent.client.instructions
    cli("setup", "codex")
    assert ADVICE in (project / "AGENTS.md").read_text("utf-8")
    assert ADVICE in (CHECKOUT / "plugin/skills/okf/SKILL.md").read_text("utf-8")
