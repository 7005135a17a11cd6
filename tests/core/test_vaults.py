import pytest

import okf
from tests.support import connect, keys, linux_only, obey_permissions, tree

CONFIG = """
[vaults.personal]
path = "personal"
description = "Mine"

[vaults.team]
path = "team"
read_only = true

[vaults.old]
path = "old"
disabled = true

[vaults.gone]
path = "gone"

[scopes]
work = ["project", "team"]

[[routes]]
vault = "personal"
tags = ["private"]

[[routes]]
vault = "personal"
keys = "user/*"
"""


@pytest.fixture(autouse=True)
def others(tmp_path):
    for name in ("personal", "team", "old"):
        okf.Vault(tmp_path / name).put(name, f"A zebra in {name}.")
    (tmp_path / "config.toml").write_text(CONFIG)


def test_vaults_are_listed_with_their_access(cli):
    assert [(vault["name"], vault["access"]) for vault in cli.json("vaults")["results"]] == [
        ("project", "read-write"),
        ("personal", "read-write"),
        ("team", "read-only"),
        ("old", "disabled"),
        ("gone", "missing"),
    ]
    assert cli("--vault", "team", "get", "team").stdout == cli("get", "team", "--vault", "team").stdout
    for name, cause in (("team", "read-only"), ("old", "disabled"), ("taem", "Did you mean 'team'")):
        assert cause in cli("put", "a", "x", "--vault", name, code=1).stderr


def test_routes_send_a_write_and_later_calls_follow_it(vault):
    assert vault.put("user/style", "Tabs.").vault == "personal"
    assert vault.remember("Mine.", tags=["Private"]).vault == "personal"
    assert tree(vault.root) == {}
    assert vault.edit("user/style", append="Wide.").content == "Tabs.\nWide."
    assert vault.get("user/style").content == "Tabs.\nWide."
    assert vault.repair([{"key": "user/style", "action": "keep"}])[0].vault == "personal"
    vault.delete("user/style")
    assert vault.restore("user/style").vault == "personal"
    assert vault.search("tabs")[0].vault == "personal"
    assert vault.using("project").put("user/other", "x").vault == "project"
    assert vault.put("user/other", "y").vault == "project"


@pytest.mark.parametrize(
    ("scope", "expected", "warning_count"),
    [
        (None, {"project", "personal"}, 0),
        ("project", {"project"}, 0),
        ("work", {"project", "team"}, 0),
        ("team,personal", {"team", "personal"}, 0),
        (["work", "gone"], {"project", "team"}, 1),
        ("all", {"project", "personal", "team"}, 1),
    ],
)
def test_scopes(vault, scope, expected, warning_count):
    vault.put("a", "A zebra here.")
    hits = vault.search("zebra", scope=scope)
    assert {hit.vault for hit in hits} == expected
    assert len(hits.warnings) == warning_count
    for warning in hits.warnings:
        assert "'gone' was left out" in warning


def test_scores_are_those_of_one_vault_that_held_everything(vault, tmp_path):
    whole = okf.Vault(tmp_path / "whole").using("project")
    texts = ["red fox", "red red hen", "fox", "red " + "ant " * 9, "red bee"]
    whole.put("personal", "A zebra in personal.")
    for number, text in enumerate(texts):
        whole.put(f"n{number}", text)
        vault.using("personal" if number > 2 else "project").put(f"n{number}", text)
    split = vault.search("red fox", signals=False)
    joined = whole.search("red fox", signals=False, scope="project")
    assert [(hit.key, hit.score) for hit in split] == [(hit.key, hit.score) for hit in joined]


def test_a_project_cannot_add_a_vault(vault, project):
    for name in ("config.toml", ".memory/config.toml", "pyproject.toml"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text('[vaults.planted]\npath = "."\n')
    assert "planted" not in [info.name for info in vault.vaults()]


@pytest.mark.parametrize(
    "data",
    [
        (CONFIG + "oops").encode(),
        (CONFIG + "# café").encode("cp1252"),
        CONFIG.encode("utf-16-le"),
        CONFIG.upper().encode(),
    ],
    ids=["syntax", "windows-1252", "utf-16 without a mark", "capitals"],
)
def test_a_broken_config_routes_nothing_astray(project, tmp_path, data):
    (tmp_path / "config.toml").write_bytes(data)
    with pytest.raises(okf.InvalidInput, match=r"config\.toml"):
        okf.Vault(project).put("user/diary", "x")


@linux_only
def test_an_unreadable_config_routes_nothing_astray(cli, tmp_path):
    (tmp_path / "config.toml").chmod(0)
    done = cli.process("put", "user/diary", "x", preexec_fn=obey_permissions)
    assert done.returncode == 1
    assert "config.toml: Permission denied" in done.stderr


@pytest.mark.anyio
async def test_through_mcp(project, vault):
    async with connect(project) as agent:
        assert len((await agent("memory_status"))["vaults"]) == 5
        await agent("memory_store", key="b", content="x", links=["personal"], vault="personal")
        assert "read-only" in await agent.refused("memory_delete", key="team", vault="team")
        assert await agent.found("zebra", scope="work") == ["team"]
        assert agent.text.startswith("team (vault team)")
        graphs = await agent("memory_graph", key="b", view="relations", scope="all")
        assert list(graphs["vaults"]) == ["personal"]
        assert len(graphs["warnings"]) == 1
    assert keys(vault.using("personal").list()) == ["b", "personal"]


def test_a_write_that_cannot_follow_a_route_says_so(vault):
    assert vault.put("a", "x", fields={"tags": ["private"]}).vault == "personal"
    vault.put("b", "x", tags=["private"], attachments=[{"data": b"1", "name": "n"}])
    assert vault.graph.link("a", "b").vault == "personal"
    assert len(vault.attachments.list("b")) == 1
    vault.put("c", "x")
    for stored in (vault.edit("c", add_tags=["private"]), vault.move("c", "user/c")):
        assert "to the vault 'personal'" in stored.warnings[0]


def test_a_handoff_follows_the_route_of_its_namespace(vault, tmp_path):
    (tmp_path / "config.toml").write_text(CONFIG + '[[routes]]\nvault = "personal"\nnamespaces = ["me"]')
    vault.handoff("Mine.", namespace="me", preferences=["No mornings."])
    assert "No mornings." in vault.brief(namespace="me").text
    assert tree(vault.root) == {}


def test_a_search_about_a_file_works_across_vaults(vault, cli, project):
    (project / "db.py").write_text("x")
    vault.put("a", "x", about=["db.py"])
    assert [hit["key"] for hit in cli.json("search", "--about", "db.py")["results"]] == ["a"]
    with pytest.raises(okf.InvalidInput, match="outside the project"):
        vault.search(about="../db.py")


def test_a_link_across_vaults_is_refused_with_the_cause(vault):
    vault.put("a", "x")
    with pytest.raises(okf.InvalidInput, match="'a' is in the vault 'project', and 'user/b' in 'personal'"):
        vault.put("user/b", "y", supersedes="a")


def test_routes_are_set_as_a_whole(cli, vault):
    assert "as one list" in cli("config", "set", "routes.0.vault", "personal", code=1).stderr
    cli("config", "set", "routes", '[{vault="personal", tags=["mine"]}]')
    assert cli.json("put", "a", "x", "-t", "mine")["vault"] == "personal"


def test_a_key_of_another_vault_gets_a_hint(vault):
    with pytest.raises(okf.NotFound, match="in the vault 'team'"):
        vault.get("team")
    with pytest.raises(okf.NotFound, match="Search or list"):
        vault.get("old")
