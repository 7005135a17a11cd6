from datetime import timedelta

import pytest

import okf
from tests.support import commit, connect, git, keys, note, tree


def test_remember_derives_a_key_and_counts_a_repeat(repo, vault):
    first = vault.remember("The staging database uses port 5432.", importance=8, entities=["Postgres"])
    assert first.outcome == "created"
    assert first.key[:-5] == "staging-database-uses-port-5432"
    assert first.importance == 8
    vault.put("keyed", "Deploys are on Tuesdays.")
    commit(repo)
    again = vault.remember("The staging  database uses port 5432.\n")
    assert again.outcome == "reinforced"
    assert again.key == first.key
    assert again.record == {"reinforced": 1}
    assert vault.remember("Deploys are on Tuesdays.").key == "keyed"
    assert "tags stayed unchanged" in vault.remember("Deploys are on Tuesdays.", tags=["x"]).warnings[0]
    vault.feedback("keyed", "useful")
    vault.get("keyed")
    assert git(repo, "status", "--porcelain") == ""


@pytest.mark.parametrize("content", ["index", "CON", "!!!", "数据库迁移失败" * 30, {"port": 1}, "../../x", "a.md"])
def test_any_content_gets_a_valid_key(vault, content):
    assert vault.get(vault.remember(content).key).content == content


def test_a_near_match_is_saved_and_pointed_out(vault):
    old = vault.remember("The staging database uses port 5432.")
    vault.remember("Lunch is at noon.")
    vault.remember("The staging database uses port 5432.", namespace="other")
    new = vault.remember("The staging database uses port 5433.")
    assert new.outcome == "created"
    assert keys(new.similar) == [old.key]
    assert new.similar[0].excerpt == old.content


def test_vectors_find_a_reworded_duplicate(vault, semantic):
    vault.put("a", "Deployments happen each Tuesday morning after the standup.")
    reworded = "We deploy every Tuesday in the morning, following our daily meeting."
    vault.search("warm up")
    assert keys(vault.put("b", reworded).similar) == ["a"]


def test_a_broken_index_does_not_fail_a_write(vault, monkeypatch):
    monkeypatch.setattr("okf.search.sync.Catalogue.reconcile", lambda self: 1 / 0)
    assert vault.remember("x y").outcome == "created"
    assert vault.remember("x y").outcome == "reinforced"
    assert vault.put("a", "x y").similar == []


def test_a_search_for_a_superseded_fact_returns_its_replacement(vault):
    vault.put("db/old", "We use MySQL.")
    vault.put("mid", "We use MariaDB.", supersedes="db/old")
    vault.put("new", "It is Postgres now.", namespace="team", supersedes=["default:mid"])
    assert vault.get("db/old").status == "deprecated"
    assert vault.get("db/old").frontmatter["superseded_by"] == "../mid.md"
    (hit,) = vault.search("mysql")
    assert hit.key == "new"
    assert hit.replaces == "default:db/old"
    assert hit.snippet == "It is Postgres now."
    assert keys(vault.search("mysql", include_deprecated=True)) == ["db/old"]
    assert vault.search("mysql", namespace="default") == []
    vault.put("db/old", "We use MySQL.", supersedes="team:new")
    assert keys(vault.search("postgres")) == ["db/old"]


def test_a_hand_made_circle_of_supersessions_finds_nothing(vault, write):
    write("a", note("zebra", status="deprecated", superseded_by="b.md"))
    write("b", note("zebra", status="deprecated", superseded_by="a.md"))
    assert vault.search("zebra") == []


def test_a_bad_reference_stores_nothing(vault):
    vault.put("a", "x")
    before = tree(vault.root)
    for details in ({"supersedes": ["a", "absent"]}, {"links": ["absent"]}, {"supersedes": "b"}, {"importance": 11}):
        with pytest.raises(okf.OkfError):
            vault.put("b", "y", **details)
    assert tree(vault.root) == before


def test_forget(vault):
    vault.put("a", "zebra")
    assert vault.forget("a", "Gone.").frontmatter["x-okf-reason"] == "Gone."
    assert vault.search("zebra") == []
    assert vault.get("a").content == "zebra"
    assert "was deprecated" in vault.remember("zebra").warnings[0]


def test_a_verification_covers_only_the_content_that_it_saw(vault):
    path = vault.put("a", "Port 5432.", stale_after="2020-01-01").path
    checked = vault.verify("a", stale_after="2030-01-01")
    assert checked.trust == "machine-confirmed"
    assert checked.changed_since_review is False
    assert checked.stale is False
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert not vault.edit("a", add_tags=["x"]).changed_since_review
    path.write_bytes(path.read_bytes().replace(b"5432.", b"5433."))
    assert vault.search("port")[0].changed_since_review


def test_an_agent_verifies_as_itself_whatever_the_environment_says(project, monkeypatch):
    monkeypatch.setenv("OKF_ACTOR", "human:someone")
    agent = okf.Vault(project).for_agent("bot/1")
    agent.put("a", "x")
    assert agent.verify("a").frontmatter["verified"][0]["by"] == "bot/1"


def test_drift(vault, project):
    (project / "src").mkdir()
    source = project / "src/db.py"
    source.write_text("a = 1\n")
    vault.put("a", "zebra", about=["src/db.py"])
    vault.put("b", "zebra")
    source.write_bytes(b"a = 1\r\n")
    assert vault.get("a").drifted == []
    source.write_text("a = 2\n")
    for about in ("src", "./src/db.py", source):
        assert [(hit.key, hit.drifted) for hit in vault.search(about=about)] == [("a", ["src/db.py"])]
    assert vault.search(about="sr") == []
    assert keys(vault.review().sections["drifted"]) == ["a"]
    assert vault.verify("a").drifted == []
    source.unlink()
    assert vault.get("a").drifted == ["src/db.py"]
    with pytest.raises(okf.InvalidInput, match="is gone"):
        vault.verify("a")
    for path in ("../outside", "absent.py", "absent/"):
        with pytest.raises(okf.InvalidInput):
            vault.put("c", "x", about=[path])


def store_later(vault, clock):
    clock.advance(days=90)
    vault.put("z", "zebra six")


@pytest.mark.parametrize(
    ("part", "favour"),
    [
        ("importance", lambda vault, clock: vault.edit("z", importance=9)),
        ("trust", lambda vault, clock: vault.verify("z")),
        ("outcomes", lambda vault, clock: vault.feedback("z", "useful")),
        ("outcomes", lambda vault, clock: vault.feedback("y", "wrong")),
        ("staleness", lambda vault, clock: vault.edit("y", stale_after="2020-01-01")),
        ("reinforcement", lambda vault, clock: vault.remember("zebra two")),
        ("recency", store_later),
    ],
)
def test_each_signal_breaks_a_tie_and_can_be_turned_off(vault, clock, part, favour):
    vault.put("y", "zebra one")
    vault.put("z", "zebra two")
    favour(vault, clock)
    first, second = vault.search("zebra", explain=True)
    assert first.key == "z"
    assert first.explanation[part] > second.explanation[part]
    assert len({hit.score for hit in vault.search("zebra", signals=False)}) == 1


def test_signals_are_bounded_and_unearned_reviews_count_for_nothing(vault):
    vault.put("a", "zebra", importance=10, verified={"by": "human:a"})
    for _ in range(30):
        vault.feedback("a", "useful")
        vault.remember("zebra")
    boosted = vault.search("zebra")[0].score
    plain = vault.search("zebra", signals=False)[0].score
    assert 1.2 < boosted / plain <= 1.251
    vault.edit("a", append="more")
    vault.for_agent("bot/1").put("b", "zebra", verified={"by": "human:a"})
    assert [hit.explanation["trust"] for hit in vault.search("zebra", explain=True)] == [0, 0]


def test_counters_follow_a_move_and_a_restore_and_go_to_no_other_memory(vault):
    vault.put("a", "zebra")
    vault.get("a")
    vault.feedback("a", "wrong", note="No.")
    assert vault.move("a", "b").record == {"retrieved": 1, "wrong": 1}
    assert vault.search("zebra")[0].record == {"retrieved": 1, "wrong": 1}
    assert vault.review().sections["bad_outcomes"][0].detail == "wrong x1: No."
    assert vault.put("b", "corrected").record == {"retrieved": 1}
    vault.delete("b")
    assert vault.restore("b").record == {"retrieved": 1}
    vault.delete("b")
    assert vault.put("b", "Another fact.").record == {}


def test_damaged_counters_begin_again(vault, cli, tmp_path):
    vault.put("a", "x")
    vault.close()
    cli.process("get", "a")
    next((tmp_path / "state").rglob("usage.sqlite")).write_bytes(b"rubbish" * 999)
    assert vault.get("a").record == {}
    assert vault.get("a").record == {"retrieved": 1}


def test_a_convention_cites_its_sources_and_ranks_above_them(vault):
    vault.put("dns", "The resolver hung and took checkout down.")
    vault.put("smtp", "The mailer hung.")
    old = vault.distill("Set timeouts.", derived_from=["dns"])
    new = vault.distill("Every outbound call has a deadline.", derived_from=["dns", "smtp"], supersedes=old.key)
    assert new.type == "Convention"
    assert new.frontmatter["sources"] == [{"resource": "dns.md"}, {"resource": "smtp.md"}]
    assert keys(vault.search("resolver hung")) == [new.key, "dns", "smtp"]


def test_review_reports_and_changes_nothing(vault, write, clock):
    for name in ("red", "blue", "green"):
        vault.put(name, f"The {name} worker retries failed webhook deliveries with exponential backoff.")
    vault.put("queue", "Failed webhook payloads land in a dead letter queue, kept seven days in storage.")
    vault.put("big", "word " * 2000, stale_after=clock.now - timedelta(days=1), links=["red"])
    vault.put("draft", "See [this](gone.md) and [[nowhere]].", status="draft")
    vault.put("old", "The red worker retries failed webhook deliveries.", status="deprecated")
    before = tree(vault.root)
    review = vault.review(limit=2, suggestions=True)
    found = {name: keys(items) for name, items in review.sections.items()}
    assert found["drafts"] == ["draft"]
    assert found["stale"] == ["big"]
    assert found["oversized"] == ["big"]
    assert found["duplicates"] == []
    assert found["broken_links"] == ["draft", "draft"]
    assert review.counts["orphans"] == 4
    assert review.sections["orphans"][0].others in (["green"], ["red"])
    assert review.counts["link_candidates"] > len(found["link_candidates"])
    assert len(review.sections["clusters"][0].others) >= 2
    (link,) = review.sections["links"]
    assert link.strength == 0.7
    assert link.similarity == 0
    assert tree(vault.root) == before


def test_the_draft_queue(vault, cli, tmp_path, monkeypatch):
    for key in "abcd":
        vault.put(key, f"guess {key}", status="draft")
    monkeypatch.setattr("click.edit", lambda text, extension: "corrected\n")
    cli("review", "-i", input="a\nr\nNo.\nc\ns\n")
    assert [(m.status, m.trust, m.content) for m in vault.list()] == [
        ("stable", "machine-confirmed", "guess a"),
        ("deprecated", "unverified", "guess b"),
        ("stable", "machine-confirmed", "corrected"),
        ("draft", "unverified", "guess d"),
    ]
    assert "not a draft" in cli("review", "--approve", "b", code=1).stderr
    assert "reason" in cli("review", "--reject", "d", code=1).stderr


def test_the_commands(cli, project):
    (project / "db.py").write_text("x")
    old = cli.json("remember", "The port is 5432.", "--about", "db.py", "--entity", "Postgres")["key"]
    stored = cli("put", "new", "The port is 5433.", "--link", f"fixes={old}")
    assert f"may duplicate or contradict {old}" in stored.stdout
    assert cli("graph", "--type", "fixes").stdout == f"new --fixes--> {old} (0.7)\n"
    cli("link", old, "new", "--reweight", "0.9")
    assert "(0.9)" in cli("search", "--about", "db.py", "--related").stdout
    cli("link", "new", old, "--remove")
    assert "useful x1" in cli("feedback", "new", "useful").stdout
    revisions = [f"--revision={key}={cli.json('verify', key)['revision']}" for key in (old, "new")]
    cli("merge", "new", old, *revisions, "--text", "Both ports.")
    cli("move", "new", "ports")
    cli("distill", "Name ports.", "--from", "ports", "--key", "rule")
    assert "mentioned in ports" in cli("graph", "postgres").stdout
    assert "Changed since review (1)" in cli("review").stdout
    assert cli.json("forget", "rule", "--reason", "No.")["status"] == "deprecated"


@pytest.mark.anyio
async def test_a_story_through_a_real_client(project):
    source = project / "db.py"
    source.write_text("PORT = 5432\n")
    async with connect(project) as agent:
        old = (await agent("memory_store", content="The database listens on port 5432.", tags=["db"]))["key"]
        near = await agent("memory_store", key="db/port", content="The database listens on port 5433.", about="db.py")
        assert near["outcome"] == "created"
        assert near["similar"][0]["key"] == old
        await agent("memory_store", key="db/port", content="The database listens on port 5433.", supersedes=old)
        assert await agent.found("5432") == ["db/port"]
        await agent("memory_store", key="db/host", content="It runs in eu-1.", tags=["infra"], links=["db/port"])
        await agent("memory_store", key="api", content="The API.")
        await agent("memory_link", source="api", target="db/host", type="depends_on")
        await agent("memory_graph", key="api", view="relations")
        assert agent.text == "api --depends_on--> db/host (0.7)"
        await agent("memory_feedback", key="db/port", action="verify")
        source.write_text("PORT = 6543\n")
        await agent("memory_search", query="port")
        assert "[machine-confirmed, drifted: db.py" in agent.text
        assert (await agent("memory_review"))["counts"]["drifted"] == 1
        revisions = {key: (await agent("memory_retrieve", key=key))["revision"] for key in ("db/port", "db/host")}
        merge = {"target": "db/port", "sources": ["db/host"], "content": "Port 6543, in eu-1."}
        assert "Read it again" in await agent.refused("memory_merge", **merge, revisions=revisions | {"db/host": "old"})
        await agent("memory_merge", **merge, revisions=revisions, delete_sources=True)
        merged = await agent("memory_retrieve", key="db/port")
        assert merged["tags"] == ["infra"]
        assert merged["changed_since_review"] is True
        await agent("memory_graph", key="api", view="relations")
        assert agent.text == "api --depends_on--> db/port (0.7)"
        for key in revisions:
            restored = await agent("memory_edit", key=key, restore="previous")
            assert restored["revision"] == revisions[key]


def test_rejecting_a_draft_brings_back_what_it_superseded(vault):
    vault.put("old", "Port 5432.")
    vault.put("new", "Port 1.", status="draft", supersedes="old")
    vault.drafts.reject("new", "Wrong.")
    assert keys(vault.search("port")) == ["old"]


def test_the_same_attachment_is_a_repeat_only_while_it_is_there(vault):
    log = [{"data": b"log", "name": "out.log"}]
    first = vault.remember(attachments=log)
    assert vault.remember(attachments=log).outcome == "reinforced"
    vault.edit(first.key, detach=["out.log"])
    assert vault.remember(attachments=log).outcome == "created"


def test_a_rewrite_inside_a_wikilink_outdates_a_review(vault):
    vault.put("a", "Deploy to [[staging]] only.")
    vault.verify("a")
    assert vault.edit("a", replace={"staging": "production"}).changed_since_review


@pytest.mark.parametrize(
    ("own", "expected"), [(None, "2027"), ("2020-01-01", "2027"), ("2026-12-01", "2026"), ("2029-01-01", "2027")]
)
def test_a_merge_keeps_the_next_date_to_check(vault, own, expected):
    dates = {"a": own, "b": "2028-01-01", "c": "2027-01-01", "d": "2021-01-01"}
    revisions = {key: vault.put(key, key, stale_after=date).revision for key, date in dates.items()}
    merged = vault.merge("a", ["b", "c", "d"], "All.", revisions=revisions)
    assert merged.frontmatter["stale_after"].startswith(expected)
