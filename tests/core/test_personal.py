"""The vault that follows the user into every project."""

import pytest
from mcp import Client

import okf
from tests.server.test_accounts import with_token
from tests.server.test_http import serving
from tests.support import Agent, keys, tree

HABIT = "I squash fixup commits with git rebase --autosquash before pushing."


@pytest.fixture
def habit(vault):
    return vault.using("personal").put("squash", HABIT, when=["git push"], importance=10)


def test_it_costs_nothing_until_it_is_used(vault, tmp_path):
    vault.put("db", "Postgres.")
    assert [(one.name, one.access) for one in vault.vaults()][1] == ("personal", "read-write")
    assert "Personal" not in vault.brief().text
    for scope in ("all", "project,personal"):
        hits = vault.search("postgres", scope=scope)
        assert (keys(hits), hits.warnings) == (["db"], [])
    assert not (tmp_path / "data").exists()


def test_it_follows_the_user_and_stays_out_of_the_project(habit, vault, project, tmp_path):
    assert habit.path.is_relative_to(tmp_path / "data")
    (tmp_path / "other").mkdir()
    other = okf.Vault(tmp_path / "other")
    other.put("squash", "Squash is a sport.")
    text = other.brief().text
    assert "sport" in text
    assert HABIT in text.partition("## Personal (vault: personal)")[2]
    assert [(hit.vault, hit.key) for hit in other.recall("Now git push it")] == [("personal", "squash")]
    assert other.recall("Rename the variable") == []
    assert other.brief(task="Now git push it").text.count(HABIT) == 1
    assert {hit.vault for hit in other.search("squash", scope="all")} == {"project", "personal"}
    vault.put("rule", "Never force-push.", importance=10)
    vault.exchange.rules()
    assert "autosquash" not in str(tree(project))
    with pytest.raises(okf.InvalidInput, match="never exported"):
        vault.using("personal").exchange.rules()


def test_it_leaves_room_for_the_project(vault):
    vault.using("personal").put_many(
        {"key": f"p{n}", "content": f"Habit {n}. " + "More words. " * 35} for n in range(14)
    )
    vault.put_many({"key": f"f{n}", "content": f"Service {n} listens on its own port."} for n in range(12))
    assert vault.brief().text.count("listens on its own port") == 12


def test_a_search_with_no_good_hit_in_the_project_gives_its_hits(habit, vault, cli):
    vault.put("git", "We rebase.")
    hits = vault.search("rebase fixup commits autosquash")
    assert ([(hit.vault, hit.key) for hit in hits], hits.warnings) == ([("personal", "squash"), ("project", "git")], [])
    assert "squash (vault personal)" in cli("search", "autosquash").stdout
    assert keys(vault.search("rebase")) == keys(vault.search("")) == ["git"]
    assert vault.search("autosquash", scope="project") == vault.using("project").search("autosquash") == []
    assert vault.search("unheard", namespace="default").warnings == []


def test_a_search_leaves_it_out_when_it_is_disabled(habit, vault, tmp_path):
    (tmp_path / "config.toml").write_text("[vaults.personal]\ndisabled = true\n")
    assert okf.Vault(vault.root).search("autosquash") == []


def test_a_write_says_that_it_has_the_same_key(habit, vault):
    assert "The vault 'personal' has 'squash' too" in vault.put("squash", "Never squash.").warnings[0]


def test_a_hook_gives_it_once_and_says_whose_it_is(habit, vault, cli):
    vault.put("db", "Postgres.")
    event = {"session_id": "s", "prompt": "Now git push it", "cwd": str(vault.root)}
    first, second = (cli.hook("prompt", payload=event) for _ in range(2))
    assert "[squash, vault: personal]" in first
    assert second == ""


def test_list_brief_and_review_take_a_scope(habit, vault, cli):
    vault.put("db", "Postgres.")
    vault.using("personal").put("guess", "Perhaps.", status="draft")
    assert keys(vault.list()) == ["db"]
    assert keys(vault.list(scope="all")) == ["db", "guess", "squash"]
    page = vault.list(scope="all", offset=1, limit=1)
    assert (keys(page), page.total) == (["guess"], 3)
    assert "squash (vault personal)" in cli("list", "--scope", "all").stdout
    assert "guess (vault personal): Perhaps." in cli("review", "--scope", "all").stdout
    text = cli("brief", "--scope", "all", "--budget", "2000").stdout
    assert (text.count(HABIT), "Vault personal:" in text, len(text.strip()) <= 2000) == (1, True, True)
    assert HABIT not in vault.brief(scope="project").text


def test_the_config_can_turn_it_off_and_route_to_it(habit, project, tmp_path):
    (tmp_path / "config.toml").write_text('[[routes]]\nvault = "personal"\ntags = ["mine"]\n')
    assert okf.Vault(project).put("tabs", "Tabs.", tags=["mine"]).vault == "personal"
    (tmp_path / "config.toml").write_text("[vaults.personal]\ndisabled = true\n")
    assert HABIT not in okf.Vault(project).brief().text


@pytest.mark.anyio
async def test_it_is_not_served_to_those_who_share_a_token(habit, vault, project):
    vault.put("db", "Postgres.")
    with serving(project, OKF_TOKEN="t" * 16) as url:
        async with with_token(url, "t" * 16) as agent:
            await agent("memory_get_last", task="git push")
            assert "autosquash" not in agent.text
            assert await agent.found("squash", scope="all") == []
            assert "not served here" in await agent.refused("memory_retrieve", key="squash", vault="personal")
            assert "personal" not in await agent.refused("memory_retrieve", key="squash")
    with serving(project) as url:
        async with Client(url) as client:
            assert await Agent(client).found("squash", scope="all") == ["squash"]
