"""What the memory servers that okf replaces can do."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import okf
from okf.describe import describe
from okf.format import content
from okf.store.keys import portable_namespace, portable_ref
from tests.support import CHECKOUT, connect, keys, note, plant, tree

pytestmark = pytest.mark.anyio

CORE = ("--tools", "core")
ODD_KEYS = ("user:prefs", "user?prefs", "/agent/goal", "project/index", "log", ".env", "a//b", "nul", "x" * 300)


# Values that OKF does not allow


@pytest.mark.parametrize("flags", [(), CORE])
async def test_loose_values_are_stored_in_a_valid_form(project, vault, flags):
    loose = {
        "author": {"generated_by": "claude"},
        "review": {"verified": {"by": "alice"}},
        "source": {"sources": [{"title": "Handbook"}, {"title": "Wiki", "url": "https://example.com/w"}]},
        "status": {"status": "active"},
        "empty": {"content": ""},
    }
    async with connect(project, *flags) as agent:
        for key, arguments in loose.items():
            stored = await agent("memory_store", **{"key": key, "content": key} | arguments)
            assert stored["outcome"] == "created"
            assert "Warning:" in agent.text
            assert (
                await agent("memory_store", **{"key": key, "content": key} | arguments, if_revision=stored["revision"])
            )["outcome"] == "unchanged"
    assert vault.get("author").frontmatter["generated"]["by"] == "claude/unknown"
    assert vault.get("review").trust == "machine-confirmed"
    assert [one["resource"] for one in vault.get("source").frontmatter["sources"]] == [
        "Handbook",
        "https://example.com/w",
    ]
    assert vault.get("status").status == "stable"
    assert vault.get("empty").content == ""
    assert vault.validate().findings == []
    assert vault.review().counts["broken_links"] == 0


@pytest.mark.parametrize("name", ["alice", "human", "human:", "human: alice", ":human:alice", "/human:alice"])
def test_a_mended_name_is_never_a_persons(vault, name):
    assert vault.for_agent("agent/1").put("a", "x", verified={"by": name}).trust == "machine-confirmed"


async def test_empty_content_erases_a_text_only_where_it_is_meant_to(project, vault):
    vault.put("a", "Text.")
    async with connect(project) as agent:
        assert "if_revision" in await agent.refused("memory_store", key="a", content="", tags=["t"])
        await agent("memory_store", key="a", content="", attachments=[{"base64": "eA==", "name": "x.txt"}])
        await agent.refused("memory_store", content="")
    assert vault.get("a").content == "Text."
    async with connect(project, *CORE) as agent:
        await agent("memory_store", key="a", content="", status="done")
        assert "now empty" in agent.text
        assert "'done' is stored as stable" in agent.text
    assert vault.get("a").content == ""


# Names


@given(st.text(st.sampled_from("aé日 ./\\:?*\n-_%"), min_size=1, max_size=12) | st.text(min_size=1, max_size=900))
def test_any_name_becomes_a_portable_one_that_maps_to_itself(name):
    if not name.strip() or ".." in re.split(r"[/\\]", name):
        with pytest.raises(okf.InvalidInput):
            portable_ref(name, None)
        return
    ref = portable_ref(name, name)
    assert ref.is_portable()
    assert portable_ref(ref.key, ref.namespace) == ref


def test_the_manual_shows_the_real_names():
    page = (CHECKOUT / "docs/mcp-memory.md").read_text("utf-8")
    for key in ("user:prefs", "/agent/goal", "project/index"):
        assert f"| The key `{key}` | `{portable_ref(key, None).key}`" in page
    assert f"`{portable_namespace('team/backend')}`" in page


async def test_odd_names_work_in_every_call_and_stay_distinct(project, vault):
    names = [*ODD_KEYS, "user-prefs", "user/prefs", "agent/goal"]
    place = {"namespace": "team/backend", "project_root": str(project)}
    async with connect(project, *CORE) as agent:
        for key in names:
            assert (await agent("memory_store", key=key, content=f"zebra {key}", **place))["outcome"] == "created"
        await agent("memory_store", key="user:prefs", content="zebra elsewhere", namespace="team-backend")
        for key in names:
            memory = await agent("memory_retrieve", key=key, **place)
            assert memory["content"] == f"zebra {key}"
            again = await agent("memory_retrieve", key=memory["key"], namespace=memory["namespace"])
            assert again["revision"] == memory["revision"]
        assert len(await agent.found("zebra", limit=50, **place)) == len(names)
        assert len(await agent.found("zebra", limit=50, namespace="team/*")) == len(names) + 1
        await agent("memory_update_last", content="Half done.", **place)
        await agent("memory_get_last", **place)
        assert "Half done." in agent.text
        await agent("memory_store", key="new", content="x", supersedes=["user:prefs"], links=["/agent/goal"], **place)
        assert (await agent("memory_retrieve", key="user:prefs", **place))["status"] == "deprecated"
        assert vault.validate().errors == 0
        for key in names:
            assert (await agent("memory_delete", key=key, **place))["outcome"] == "deleted"
        assert "Invalid key" in await agent.refused("memory_store", key="../out", content="x")
        assert "Invalid namespace" in await agent.refused("memory_store", key="a", content="x", namespace="../out")
    async with connect(project) as agent:
        assert "Invalid key" in await agent.refused("memory_store", key="user:prefs", content="x")


async def test_documents_keep_their_names(repo, vault):
    plant(repo, {"docs/index.md": "# Guide\n\nZebras are striped.\n"})
    vault.adopt(["docs/*.md"])
    async with connect(repo, *CORE) as agent:
        assert "striped" in (await agent("memory_retrieve", key="docs/index.md"))["content"]
        assert "striped" in (await agent("memory_search", query="zebras", full=True))["results"][0]["content"]


async def test_the_importer_gives_the_names_that_the_tools_use(project, vault, tmp_path):
    def stored(key, namespace="default", **fields):
        return note(f"Of {key}.", key=json.dumps(key), namespace=namespace, **fields)

    files = {
        "agent/goal.md": stored("/agent/goal", sources="[{title: A book}]", generated="{by: claude}"),
        "project/index.md": stored("project/index"),
        "team/backend/prefs.md": stored("user:prefs", "team/backend"),
        "team/index.md": "# Team\n",
        "system/last_memory.md": stored("system/last_memory") + "See [the goal](/agent/goal.md).\n",
    }
    assert vault.exchange.import_from(plant(tmp_path / "memory", files)).created == 4
    assert vault.validate().findings == []
    assert len(vault.graph.relations("system/last_memory")) == 1
    async with connect(project, *CORE) as agent:
        for key, namespace in (("/agent/goal", None), ("project/index", None), ("user:prefs", "team/backend")):
            assert (await agent("memory_retrieve", key=key, namespace=namespace))["content"] == f"Of {key}."


# Replies


async def test_whole_documents_on_request(project, vault):
    text = "Zebra.\n\n" + "Filler words. " * 200 + "\n\nThe last line."
    vault.put("a", text, tags=["t"])
    vault.put("huge", "zebra " * 20_000)
    async with connect(project, *CORE) as agent:
        await agent("memory_search", query="zebra")
        assert "The last line." not in agent.text
        found = await agent("memory_search", query="zebra", full=True)
    assert "The last line." in agent.text
    assert "Only a snippet is shown of huge" in agent.text
    assert {hit["key"]: hit.get("content") for hit in found["results"]} == {"a": text, "huge": None}


async def test_a_missing_key_is_an_ordinary_reply(project):
    async with connect(project, *CORE) as agent:
        for tool in ("memory_retrieve", "memory_delete"):
            for key in ("absent", "user:absent"):
                assert (await agent(tool, key=key))["outcome"] == "not found"
                assert "not found" in agent.text


async def test_the_tags_find_the_checkpoint_whoever_wrote_it(project, vault):
    vault.checkpoint.update("Half done.")
    vault.put("release", "Shipped.", tags=["milestone"])
    async with connect(project, *CORE) as agent:
        for tag in ("last_memory", "checkpoint"):
            assert await agent.found("", tags=[tag]) == ["system/last_memory"]
        assert await agent.found("", tags=["milestone"]) == ["system/last_memory", "release"]
        assert await agent.found("shipped", tags=["milestone"]) == ["release"]
        assert await agent.found("", tags=["checkpoint", "milestone"], all_tags=True) == ["system/last_memory"]
        assert await agent.found("", tags=["checkpoint", "other"], all_tags=True) == []
        assert await agent.found("", tags=["checkpoint"], namespace="other") == []


async def test_lists_show_dates_and_retrievals_on_request(project, vault, cli):
    vault.put("a", "Zebra.")
    vault.get("a")
    vault.get("a")
    line = "updated 2026-06-30T14:00:00Z, retrieved x2"
    for command in (["list"], ["search", "zebra"]):
        assert line not in cli(*command).stdout
        assert line in cli(*command, "--details").stdout
    for flags in ((), CORE):
        async with connect(project, *flags) as agent:
            await agent("memory_search", details=True)
            assert line in agent.text


# Entities


async def test_entities_with_no_memory_are_related(project, vault):
    async with connect(project) as agent:
        await agent("memory_link", source="Alice", target="billing", type="owns")
        for name in ("Alice", "alice", "billing"):
            await agent("memory_graph", key=name)
            assert "Alice --owns--> billing" in agent.text
    assert vault.graph.link("ALICE", "Billing", type="owns").outcome == "unchanged"
    assert keys(vault.graph.neighbours("alice")) == ["billing"]
    assert len(vault.graph.backlinks("Billing")) == 1
    assert vault.validate().findings == []
    assert not any(vault.review().counts.values())
    vault.graph.reweight("alice", "Billing", 0.2)
    vault.graph.unlink("alice", "Billing")
    assert vault.graph.relations() == []


@pytest.mark.parametrize("name", ["Payments team", ".NET", "C++", "CI/CD", "std::map", "Acme Inc.", "index", "支払い"])
def test_an_entity_may_have_any_name(vault, name):
    vault.put("db/engine", "Postgres.")
    vault.graph.link(name, "db/engine", type="uses")
    vault.graph.link("Bob", name)
    assert len(vault.graph.entity(name).relations) == 2
    assert len(vault.graph.relations(name)) == 2
    assert len(vault.list()) == 3
    assert vault.validate().findings == []


def test_an_entity_is_in_the_briefing_once_it_has_a_text(vault):
    vault.graph.link("Alice", "billing", type="owns")
    vault.put("billing", "Billing runs nightly.")
    assert "Alice" not in vault.brief().text
    assert "Billing runs nightly." in vault.brief().text
    assert len(vault.graph.relations("billing")) == 1


def test_an_entity_that_has_a_memory_gets_no_second_one(vault):
    vault.put("people/as", "On call.", title="Alice Smith", entities=["Alice Smith"])
    vault.graph.link("alice smith", "billing", type="owns")
    assert describe(vault.graph.relations("billing")) == "people/as --owns--> billing (0.7)"


@pytest.mark.parametrize(
    ("target", "type", "cause"),
    [
        ("db/engin", "uses", "Did you mean 'db/engine'"),
        ("db/absent", "uses", "No memory"),
        ("team:absent", "uses", "No memory"),
        ("deplyo", "uses", "Did you mean 'deploy'"),
        ("rota", "uses", "in namespace 'team'"),
        ("gone", "uses", "Restore it"),
        ("absent", None, "give the link a type"),
    ],
)
def test_a_wrong_key_is_still_an_error(vault, target, type, cause):
    for key in ("db/engine", "deploy", "api", "gone"):
        vault.put(key, key)
    vault.put("rota", "x", namespace="team")
    vault.delete("gone")
    before = tree(vault.root)
    for source in ("api", "Alice") if type else ("api",):
        with pytest.raises(okf.NotFound, match=cause):
            vault.graph.link(source, target, type=type)
    assert tree(vault.root) == before


# Repeats


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The API uses a queue.", "the API uses a queue"),
        ("Staging  listens\ton port 5432", " Staging listens on port 5432.\n"),
        ("We write C++.", "We write C++"),
        ("数据库是主库，不要重启。", "数据库是主库，不要重启"),
    ],
)
def test_a_repeat_may_differ_in_spaces_a_full_stop_and_the_first_letter(vault, first, second):
    stored = vault.remember(first)
    again = vault.remember(second)
    assert again.outcome == "reinforced"
    assert again.key == stored.key
    assert again.content == first


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("In Ruby call save", "In Ruby call save!"),
        ("Leave with :q", "Leave with :q!"),
        ("不重试连接。", "不，重试连接。"),
        ("Do not merge, wait", "Do not merge wait"),
        ("End the line with x;", "End the line with x"),
        ("Restart the worker", "Restart a worker"),
        ("Run cd ..", "Run cd ."),
        ("We write C++", "We write C"),
        ("We write C#.", "We write C."),
        ("Wait 1.5 s", "Wait 15 s"),
        ("Wait 1,5 s", "Wait 15 s"),
        ("Needs x >= 3", "Needs x <= 3"),
        ("Needs x != 3", "Needs x = 3"),
        ("Run rm -f", "Run rm f"),
        ("Run git add .", "Run git add"),
        ("Run go test ./...", "Run go test ./"),
        ("We follow plan A", "We follow plan"),
        ("Plan A failed", "Plan failed"),
        ("Use plan a tomorrow", "Use plan tomorrow"),
        ("A few tests fail", "Few tests fail"),
        ("Edit .env", "Edit env"),
        ("It is safe?", "It is safe."),
        ("No, retries are safe", "No retries are safe"),
        ("Run `echo a, the b`", "Run `echo a b`"),
        ('Search for "the end"', 'Search for "end"'),
        ("Set DEBUG", "Set debug"),
        ("Offset is -5", "Offset is 5"),
        ("```\nx = 1,\n```", "```\nx = 1\n```"),
    ],
)
def test_texts_that_mean_something_else_are_both_kept(vault, first, second):
    vault.remember(first)
    assert vault.remember(second).outcome == "created"
    handed = vault.handoff("Done.", warnings=[first, second], namespace="other")
    assert [memory.outcome for memory in handed.memories] == ["created", "created"]


@given(st.text())
def test_any_text_has_a_wording(text):
    assert content.wording(text) in content.wordings_of_memory(text)


def test_the_exact_text_is_reinforced_before_a_near_one(vault):
    vault.put("a", "port is 1.")
    vault.put("b", "Port is 1")
    assert vault.remember("Port is 1").key == "b"
