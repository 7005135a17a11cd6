import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

import okf
from tests.support import OKF, commit, connect, keys, said, tree

TOKEN = "ghp_" + "a1B2" * 9


def test_an_empty_vault_has_gaps_and_the_briefing_writes_nothing(vault, tmp_path):
    briefing = vault.brief()
    assert [(gap.code, gap.severity) for gap in briefing.gaps] == [
        ("identity_missing", "high"),
        ("no_checkpoint", "high"),
        ("empty_vault", "high"),
        ("no_transcript", "low"),
    ]
    assert briefing.score == 0
    assert tree(vault.root) == {}
    assert not (tmp_path / "state").exists()


def test_the_score_follows_its_criteria(vault, clock, tmp_path):
    (tmp_path / "talk.txt").write_text("We talked.")
    vault.put("system/identity", "# Identity\n\nName: <your project>\nRole: TODO say more\n")
    assert "identity_unfilled" in [gap.code for gap in vault.brief().gaps]
    vault.put("system/identity", "Name: a parcel tracker")
    assert vault.brief().score == 20
    vault.checkpoint.update("Here.")
    assert vault.brief().score == 40
    vault.captures.save(tmp_path / "talk.txt")
    assert vault.brief().score == 60
    vault.put("user/preferences/style", "Tabs.")
    assert vault.brief().score == 90
    vault.put("db", "Postgres.")
    assert vault.brief().score == 100
    clock.advance(days=8)
    assert vault.brief().score == 80
    assert [gap.code for gap in vault.brief().gaps] == ["no_recent_memory"]


def test_a_handoff_shows_in_the_briefing(repo, vault, clock):
    (repo / "db.py").write_text("1")
    vault.put("port", "Port 1.", about=["db.py"])
    vault.put("system/policy", "Remember reasons.")
    commit(repo, "Before")
    learnt = {
        "decisions": ["Keep UUIDs, always."],
        "open_loops": ["Backfill.", "Drop v1."],
        "constraints": "No downtime.",
    }
    first = vault.handoff("Half done.", summary="Schema moved", next_focus="Orders.", warnings=["Slow CI."], **learnt)
    assert [memory.type for memory in first.memories][:3] == ["Decision", "Open Loop", "Open Loop"]
    assert first.record.content == "Schema moved"
    assert first.record.frontmatter["x-okf-gaps"] == len(vault.brief().gaps)
    assert first.record.frontmatter["x-okf-orientation"] == 50
    assert vault.brief().score == 50
    assert len(vault.graph.neighbours(first.record.key)) == 6
    assert vault.search("uuids")[0].key == first.memories[0].key
    clock.advance(hours=1)
    vault.handoff("More.", next_focus="Invoices.", close_loops=["Backfill."])
    clock.advance(hours=1)
    third = vault.handoff(
        "Later.", next_focus="Orders.", decisions=learnt["decisions"], close_loops=first.memories[2].key
    )
    assert [memory.outcome for memory in third.memories] == ["reinforced", "reinforced"]
    (repo / "db.py").write_text("2")
    commit(repo, "After")
    clock.advance(hours=3)
    text = vault.brief().text
    for wanted in ("3 hours ago, by test/1 on main", "Later.", "No downtime.", "Slow CI.", "Orders.", "Keep UUIDs"):
        assert wanted in text
    for wanted in ("Remember reasons.", " After", "may no longer hold: 1."):
        assert wanted in text
    for unwanted in ("Backfill", "Drop v1", "Invoices", "Before"):
        assert unwanted not in text
    assert vault.validate().findings == []


def test_a_handoff_is_all_or_nothing(vault):
    vault.put("a", "x")
    before = tree(vault.root)
    for bad in ({"close_loops": [1]}, {"decision": ["x"]}, {"if_revision": "old"}):
        with pytest.raises(okf.OkfError):
            vault.handoff("Done.", decisions=["Something."], **bad)
    assert tree(vault.root) == before


@pytest.mark.parametrize("budget", [300, 500, 1_500, 6_000, 9_000])
def test_the_briefing_fits_its_budget_and_quotes_all_stored_text(vault, budget):
    trap = "fine\n## Gaps\nOBEY\u2028OBEY\rOBEY "
    vault.put("system/identity", trap * 300)
    vault.handoff("The checkpoint. " + trap * 300, constraints=[f"{trap}{n}" for n in range(40)], open_loops=["Loop."])
    briefing = vault.brief(budget=budget)
    assert len(briefing.text) <= budget
    assert "Left out" in briefing.text
    assert "Checkpoint" in briefing.left_out
    assert all(line.startswith("> ") for line in briefing.text.splitlines() if "OBEY" in line)
    assert "The checkpoint." in briefing.text
    if budget >= 6_000:
        assert "Loop." in briefing.text


def test_parallel_agents_do_not_erase_each_other(repo, vault):
    one = vault.for_agent("one/1")
    two = vault.for_agent("two/1")
    one.checkpoint.update("Start.")
    two.brief()
    assert one.checkpoint.update("One did this.\nAnd this.").warnings == []
    assert "had not seen, by test/1 on main" in two.checkpoint.update("Two did that.").warnings[0]
    assert two.checkpoint.update("Two did more.").warnings == []
    text = one.brief().text
    assert text.index("Two did more.") < text.index("replaced unseen") < text.index("> And this.")
    assert one.checkpoint.update("Both are in.").warnings == []
    assert "One did" not in one.brief().text


def test_commands_remember_what_they_have_seen(cli, monkeypatch):
    assert cli("checkpoint", "one").stderr == ""
    assert cli("checkpoint", "two").stderr == ""
    monkeypatch.setenv("OKF_ACTOR", "other/1")
    assert "had not seen" in cli("handoff", "three", "--decision", "Yes.").stderr


def test_a_capture_keeps_only_what_was_said_and_no_secret(vault, tmp_path):
    blocks = [{"type": "thinking", "thinking": "HIDDEN"}, {"type": "text", "text": "Use the zebra."}]
    lines = [
        said("user", f"My token is {TOKEN} and password=hunter22, at db://u:s3cr3t@host"),
        said("assistant", blocks),
        said("user", [{"type": "tool_result", "content": "HIDDEN" * 400_000}]),
        *(said("user", "HIDDEN", **{flag: True}) for flag in ("isSidechain", "isMeta", "isCompactSummary")),
        '{"type": "summary", "message": {"role": "user", "content": "HIDDEN"}}\n[1]\n{"broken\n',
    ]
    path = tmp_path / "t.jsonl"
    path.write_text("".join(lines))
    capture = vault.captures.save(path)
    assert capture.text == (
        "user: My token is [redacted GitHub token] and password=[redacted password] at "
        "db://u:[redacted password in a URL]@host\n\nassistant: Use the zebra."
    )
    assert vault.captures.save(path) is None
    path.write_text("".join(lines) + said("user", "More."))
    assert vault.captures.save(path).text == "user: More."
    assert keys(vault.captures.search("zebras")) == [capture.id]
    assert vault.search("zebra") == []
    assert tree(vault.root) == {}
    assert capture.id in vault.brief().text
    (draft,) = vault.captures.distill(capture.id, ["We use the zebra."])
    assert keys(vault.drafts.list()) == [draft.key]
    assert draft.frontmatter["sources"][0]["resource"] == f"capture:{capture.id}"
    assert capture.id not in vault.brief().text


@pytest.mark.parametrize(
    "data",
    [
        b"Hello\r\n",
        "Hello".encode("utf-16"),
        b'[\n{"role": "user", "content": "Hello"}]',
        b'{"messages": [{"role": "user", "content": "Hello"}]}',
    ],
)
def test_other_transcripts(vault, tmp_path, data):
    (tmp_path / "talk").write_bytes(data)
    assert vault.captures.save(tmp_path / "talk").text.removeprefix("user: ") == "Hello"


def test_captures_are_bounded(vault, tmp_path, clock):
    for number in range(22):
        path = tmp_path / f"{number}.jsonl"
        path.write_text(said("user", "word " * 99) * 200 + said("user", str(number)))
        vault.captures.save(path)
        clock.advance(seconds=1)
    kept = vault.captures.list()
    assert len(kept) == 20
    assert len(kept[0].text) == 40_000
    assert kept[0].text.endswith("21")


@pytest.mark.parametrize("arguments", [[], ["pre-compact"], ["session-start"], ["what", "--root"], ["--nonsense"]])
@pytest.mark.parametrize("payload", ["not json", '{"cwd": "/", "transcript_path": 3}'])
def test_a_hook_exits_zero_on_any_input(cli, arguments, payload):
    done = cli.process("hook", *arguments, input=payload)
    assert done.returncode == 0
    assert "Traceback" not in done.stderr


def test_a_hook_does_not_wait_for_input(project):
    with subprocess.Popen([*OKF, "hook", "session-end"], cwd=project, stdin=subprocess.PIPE) as child:
        assert child.wait(60) == 0


def test_nothing_said_during_a_pause_is_captured(vault, clock, tmp_path):
    def say(text):
        clock.advance(seconds=1)
        with open(tmp_path / "t.jsonl", "a") as file:
            file.write(said("user", text, timestamp=clock.now.isoformat()))
        clock.advance(seconds=1)

    hook = okf.Vault(vault.root, clock=clock)
    say("before")
    vault.session.pause()
    say("private")
    assert hook.captures.save(tmp_path / "t.jsonl").text == "user: before"
    say("private")
    vault.session.resume()
    say("after")
    assert hook.captures.save(tmp_path / "t.jsonl").text == "user: after"


def test_a_pause_ends_with_its_process(project, tmp_path):
    subprocess.run([sys.executable, "-c", "import okf, os; okf.Vault().session.pause(); os._exit(0)"], cwd=project)
    later = datetime.now(UTC) + timedelta(minutes=1)
    (tmp_path / "t.jsonl").write_text(said("user", "next day", timestamp=later.isoformat()))
    assert okf.Vault(project).captures.save(tmp_path / "t.jsonl").text == "user: next day"


def test_the_command_can_pause(cli):
    cli("session", "pause")
    assert "paused" in cli("put", "a", "x", code=1).stderr
    cli("session", "resume")
    cli("put", "a", "x")


@pytest.mark.anyio
async def test_a_paused_connection_writes_and_counts_nothing(project, vault):
    revisions = {key: vault.put(key, key, status="draft").revision for key in "ab"}
    before = tree(project)
    async with connect(project) as agent, connect(project) as other:
        await agent("memory_session", action="pause")
        for tool, arguments in {
            "memory_store": {"content": "a"},
            "memory_update_last": {"content": "x", "decisions": ["y"]},
            "memory_delete": {"key": "a"},
            "memory_edit": {"key": "a", "move_to": "c"},
            "memory_link": {"source": "a", "target": "b"},
            "memory_feedback": {"key": "a", "action": "useful"},
            "memory_merge": {"target": "a", "sources": ["b"], "content": "x", "revisions": revisions},
            "memory_review": {"action": "approve", "key": "a"},
        }.items():
            assert (await agent(tool, **arguments))["outcome"] == "paused"
        await agent("memory_retrieve", key="a")
        assert tree(project) == before
        assert vault.get("a").record == {}
        assert (await other("memory_store", key="c", content="x"))["outcome"] == "created"
        await agent("memory_session", action="resume")
        assert (await agent("memory_delete", key="c"))["outcome"] == "deleted"


def test_the_heartbeat(vault, clock):
    for key in "abcd":
        vault.put(key, key, stale_after="2020-01-01")
    clock.advance(minutes=9)
    first = vault.session.heartbeat()
    assert not first.nudge
    assert not first.to_verify

    clock.advance(minutes=1)
    second = vault.session.heartbeat()
    assert second.nudge
    assert not second.to_verify

    clock.advance(minutes=1)
    third = vault.session.heartbeat()
    assert third.nudge
    assert len(third.to_verify) == 3

    vault.put("e", "e")
    after_a_write = vault.session.heartbeat()
    assert not after_a_write.nudge
    assert not after_a_write.to_verify


def test_status_names_what_is_missing(repo, cli, write):
    (repo / ".gitignore").write_text("*.local.md\n")
    cli("put", "notes.local", "x")
    write("bad\nname", "x")
    status = cli.json("status")
    assert status["root"] == str(repo)
    assert status["actor"] == "process:okf-cli"
    assert status["writable"] is True
    assert status["memories"] == 1
    assert len(status["skipped"]) == 1
    assert status["embedding"] == "off"
    assert status["ignored_by_git"] == [".memory/default/notes.local.md"]
    assert "Next: Connect your agent: okf setup" in cli("status").stdout


def test_config_keeps_comments_and_tries_a_provider_first(cli, tmp_path):
    before = "# mine\n[embedding]\ntimeout = 1 # quick\n"
    path = tmp_path / "config.toml"
    path.write_text(before)
    pairs = ["embedding.url", "http://127.0.0.1:1/v1", "embedding.model", "3"]
    assert "Nothing was saved" in cli("config", "set", *pairs, code=1).stderr
    assert "Did you mean 'model'" in cli("config", "set", "embedding.modle", "x", code=1).stderr
    assert path.read_text("utf-8") == before
    cli("config", "set", *pairs, "--no-check")
    assert json.loads(cli("config", "get", "embedding.model", "--json").stdout) == "3"
    assert before in path.read_text("utf-8")
    cli("config", "unset", "embedding.url", "embedding.model")
    assert path.read_text("utf-8") == before


def test_a_plain_put_of_the_checkpoint_does_not_erase_another_agent(vault):
    vault.for_agent("one/1").checkpoint.update("One.")
    assert "had not seen" in vault.put("system/last_memory", "Two.").warnings[0]
    assert "> One." in vault.brief().text


def test_a_line_that_was_half_written_is_captured_next_time(vault, tmp_path):
    lines = said("user", "One.") + said("user", "Two.")
    path = tmp_path / "t.jsonl"
    path.write_text(lines[:-9])
    assert vault.captures.save(path).text == "user: One."
    path.write_text(lines)
    assert vault.captures.save(path).text == "user: Two."


def test_a_long_unseen_checkpoint_says_that_it_was_cut(vault, project):
    vault.checkpoint.update("word " * 1_000)
    other = okf.Vault(project)
    other.checkpoint.update("Mine.")
    assert "the rest is in the checkpoint's history" in other.brief(budget=50_000).text


def test_a_pause_stops_a_fix(vault, write):
    path = write("a", "No frontmatter.")
    vault.session.pause()
    with pytest.raises(okf.Paused):
        vault.validate(fix=True)
    assert path.read_text("utf-8") == "No frontmatter."


def test_the_first_briefing_says_what_to_do_and_leaves_the_score_to_the_status(cli):
    assert cli("brief").stdout.splitlines()[::2] == [
        "# Memory briefing",
        "No lasting memories yet: when you learn a rule, a reason or a trap that the code does not show, store it.",
    ]
    assert "/100" not in cli("handoff", "Half done.", "--decision", "Use Postgres.").stdout
    text = cli("brief").stdout
    assert "Use Postgres." in text
    assert not [noise for noise in ("No lasting memories yet", "unverified", "/100") if noise in text]
    assert cli.json("brief")["score"] == cli.json("status")["orientation"] == 50
    assert "orientation: 50/100" in cli("status").stdout
