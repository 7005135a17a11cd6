"""What one conversation gets as the memories, the code and its budget change under it."""

import json
import os

import pytest

import okf
from okf.hooks import handler
from okf.store.conversations import GONE, ConversationFile, ConversationState, DeliveryKey, Origin, Seen
from tests.support import commit, connect, git, keys, note, plant, said, tree


@pytest.fixture
def step(vault, project):
    """Run a hook of one conversation, and return what the model gets."""

    def run(event="prompt", **payload):
        payload = {"session_id": "s", "cwd": str(project)} | payload
        if event == "session-start":
            return handler.run(vault, event, payload, once=True)
        sent = []
        handler.on_prompt_or_tool(vault, event, payload, sent.append)
        return "".join(sent)

    run.read = lambda path: run("tool", tool_name="Read", tool_input={"file_path": path})
    run.run_command = lambda line, output: run(
        "tool", tool_name="Bash", tool_input={"command": line}, tool_response=output
    )
    return run


# Corrections

CHANGES = {
    "corrected": (lambda vault: vault.put("port", "The port is 6432."), "[port] The port is 6432."),
    "by hand": (lambda vault: vault.get("port").path.write_text(note("It is 7000.")), "[port] It is 7000."),
    "disputed": (lambda vault: vault.feedback("port", "wrong", note="It moved."), "says test/1: It moved."),
    "forgotten": (lambda vault: vault.forget("port", "No staging."), "[port, retired] It no longer holds. No staging."),
    "superseded": (lambda vault: vault.put("new", "Use 6432.", supersedes="port"), "by new.\n> [new] Use 6432."),
    "deleted": (lambda vault: vault.delete("port"), "[port, gone]"),
    "purged": (lambda vault: vault.delete("port", purge=True), "has been erased"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("way", ["briefing", "read", "retrieved", "searched", "exported"])
def test_a_correction_arrives_at_the_next_step_and_once(vault, project, step, way, change):
    plant(project, {"db.py": ""})
    vault.put("port", "The port is 5432.", about="db.py", importance=9)
    if way == "exported":
        vault.exchange.rules()
    if way == "read":
        assert "5432" in step.read("db.py")
    elif way == "retrieved":
        step("tool", tool_name="mcp__okf__memory_retrieve", tool_input={"key": "port"})
    elif way == "searched":
        step.run_command("okf search 5432", "port\n    …port is 5432…")
    else:
        assert ("5432" in step("session-start")) == (way == "briefing")
    assert step(prompt="ok") == ""
    act, told = CHANGES[change]
    act(vault)
    assert told in step(prompt="ok")
    assert step(prompt="ok") == ""


def test_nothing_is_said_of_a_tag_a_move_or_the_agents_own_change(vault, step):
    vault.put("port", "The port is 5432.")
    step("session-start")
    vault.edit("port", add_tags=["db"])
    vault.move("port", "db/port")
    assert step(prompt="ok") == ""
    vault.put("db/port", "The port is 6432.")
    given = {"key": "db/port", "content": "The port is 6432."}
    assert step("tool", tool_name="mcp__okf__memory_store", tool_input=given) == ""
    reply = f"updated db/port, revision {vault.edit('db/port', append='Or so.').revision}"
    assert step.run_command("cd . && OKF_ACTOR=me/1 uv run okf edit db/port --append 'Or so.'", reply) == ""


def test_a_list_of_keys_neither_shows_a_memory_nor_corrects_one(vault, step):
    vault.put("port", "The port is 5432.")
    step("session-start")
    vault.put("port", "The port is 6432.")
    vault.put("host", "The host is db1.")
    assert "6432" in step.run_command("okf list", "host\nport")
    vault.put("host", "The host is db2.")
    assert step(prompt="ok") == ""


def test_the_correction_of_a_long_memory_has_the_part_that_changed(vault, step):
    vault.put("long", "It goes on and on. " * 100 + "Use eu-1.", importance=9)
    step("session-start")
    vault.edit("long", replace={"eu-1": "us-2"})
    told = step(prompt="ok")
    assert "Use us-2." in told
    assert told.endswith("Read it whole by its key.")


def test_a_correction_in_the_personal_vault_arrives_too(vault, step):
    vault.using("personal").put("style", "I like tabs.")
    assert "tabs" in step("session-start")
    vault.using("personal").put("style", "I like spaces.")
    assert "spaces" in step(prompt="ok")


# Budgets


@pytest.mark.parametrize("kind", [{"importance": 10}, {"type": "Constraint"}])
def test_short_rules_come_first_and_each_that_is_cut_is_named(vault, clock, kind):
    vault.put("short", "Never push to main.", **kind)
    for number in range(12):
        clock.advance(seconds=1)
        vault.put(f"long{number}", f"Rule {number} goes on. " * 350, **kind)
    text = vault.brief().text
    assert "] Never push to main.\n" in text
    named = text.partition("read each by its key: ")[2].partition("\n")[0].split(", ")
    assert sorted(named) == sorted(f"long{number}" for number in range(12))
    assert len(text) <= 6_000


def test_short_and_important_memories_come_after_the_budget_is_spent(vault, project, step):
    plant(project, {f"f{number}.py": "" for number in range(10)})
    for number in range(8):
        vault.put(f"filler{number}", f"Note {number}. " * 205, about=f"f{number}.py")
        step.read(f"f{number}.py")
    for number in range(3):
        vault.put(f"a-long{number}", f"Long {number}. " * 100, about=["f8.py", "f9.py"])
    vault.put("short", "Never edit this by hand.", about="f8.py")
    vault.put("vital", "It must hold. " * 50, about="f9.py", importance=9)
    assert step.read("f8.py").splitlines()[1:] == ["> [short] Never edit this by hand."]
    assert step.read("f9.py").splitlines()[1:] == ["> [vital] " + ("It must hold. " * 50).strip()]


# Conflicts and renames


@pytest.mark.parametrize("place", ["body", "frontmatter"])
def test_a_memory_in_conflict_is_marked_wherever_it_comes(vault, project, write, step, place):
    plant(project, {"db.py": ""})
    conflict = "<<<<<<< HEAD\ntitle: Port 1\n=======\ntitle: Port 2\n>>>>>>> other\n"
    fields = "type: Note\nx-okf-importance: 10\nx-okf-about: [{path: db.py}]\n"
    write("port", f"---\n{fields}---\n{conflict}" if place == "body" else f"---\n{fields}{conflict}---\nThe port.")
    assert "in conflict" in step.read("db.py")
    assert "in conflict" in vault.brief().text
    assert vault.search("port")[0].in_conflict
    assert "left out" in " ".join(vault.exchange.rules().warnings)
    assert not (project / "AGENTS.md").exists()


@pytest.mark.parametrize("how", ["mv", "git mv", "committed", "twice, with a change"])
def test_memories_follow_a_renamed_file(repo, vault, step, how):
    code = "".join(f"LIMIT{number} = {number}\n" for number in range(20))
    plant(repo, {"src/a.py": code})
    vault.put("file", "Keep it sorted.", about="src/a.py")
    vault.put("symbol", "It is one.", about="src/a.py#LIMIT1")
    vault.put("check", "No prints.", checks=[{"path": "src/a.py", "lacks": "print"}])
    commit(repo)
    assert keys(vault.recall(files=["src/a.py"])) == ["symbol", "file"]
    new = "lib/a.py"
    (repo / "lib").mkdir()
    if how == "mv":
        os.rename(repo / "src/a.py", repo / new)
    else:
        git(repo, "mv", "src/a.py", new)
    if how in ("committed", "twice, with a change"):
        commit(repo)
    if how == "twice, with a change":
        git(repo, "mv", new, new := "lib/b.py")
        commit(plant(repo, {new: code + "LAST = 0\n"}))
    assert keys(vault.recall(files=[new])) == ["symbol", "file"]
    assert keys(vault.list(about=new)) == keys(vault.list(about="lib")) == ["file", "symbol"]
    vault.exchange.rules()
    assert new in next((repo / ".claude/rules").iterdir()).read_text()
    plant(repo, {new: code + "print(1)\n"})
    assert "[check, no longer holds" in step("tool", tool_name="Write", tool_input={"file_path": new})


def test_memories_follow_a_renamed_folder_and_a_moved_symbol(repo, vault):
    plant(repo, {"db/a.sql": "select 1;\n", "a.py": "def send():\n    return 1\n", ".gitignore": "*.log\n"})
    vault.put("folder", "Migrations are final.", about="db/")
    vault.put("glob", "Lower case.", about="db/*.sql")
    vault.put("symbol", "It never retries.", about="a.py#send")
    commit(repo)
    git(repo, "mv", "db", "schema")
    plant(repo, {"db/left.log": "", "a.py": "from b import send\n", "b.py": "def send():\n    return 1\n"})
    plant(repo, {"c.py": "def send():\n    return 2\n"})
    assert keys(vault.recall(files=["schema/a.sql"])) == ["glob", "folder"]
    assert (keys(vault.recall(files=["b.py"])), keys(vault.recall(files=["c.py"]))) == (["symbol"], [])
    assert vault.drift() == []
    assert vault.verify("glob").frontmatter["x-okf-about"] == [{"path": "schema/*.sql"}]


# Exported rules


@pytest.fixture
def exported(vault, project):
    plant(project, {"db.py": "", "CLAUDE.md": "Be brief.\n"})
    vault.put("rule", "The zebra opens the safe.", importance=10)
    vault.put("anchored", "The giraffe guards it.", about="db.py")
    vault.put("listed", "x", title="Okapi facts")
    vault.exchange.rules()
    return vault


@pytest.mark.parametrize(("key", "word"), [("rule", b"zebra"), ("anchored", b"giraffe"), ("listed", b"Okapi")])
def test_a_purge_takes_a_memory_out_of_the_rule_files(exported, project, key, word):
    exported.forget(key, "Wrong.")
    assert any(word in data for path, data in tree(project).items() if data and path.parts[0] != ".memory")
    assert "out of date" not in " ".join(exported.delete(key, purge=True).warnings)
    assert not any(word in data for data in tree(project).values() if data)
    assert exported.exchange.rules(check=True) == []


def test_a_rule_file_that_cannot_be_edited_does_not_stop_a_purge(exported, project, tmp_path):
    (project / "AGENTS.md").write_text((project / "AGENTS.md").read_text() + "\n<!-- okf:begin -->\n")
    assert "These may still hold its text: AGENTS.md" in " ".join(exported.delete("rule", purge=True).warnings)
    assert not any(b"zebra" in data for data in tree(tmp_path / "state").values() if data)


@pytest.mark.parametrize(
    "change",
    [
        lambda vault: vault.forget("rule", "Wrong."),
        lambda vault: vault.delete("rule"),
        lambda vault: vault.edit("rule", replace={"zebra": "key"}),
        lambda vault: vault.move("rule", "other"),
    ],
)
def test_after_any_other_change_the_export_is_said_to_be_stale(exported, step, change):
    stale = "The exported rules are out of date"
    assert stale not in exported.brief().text + str(exported.status().next_steps)
    assert exported.edit("rule", add_tags=["safe"]).warnings == []
    assert stale in change(exported).warnings[-1]
    assert "ignore what the rule files say of these:\n> rule\n" in step("session-start")
    assert stale in str(exported.status().next_steps)
    exported.exchange.rules()
    assert stale not in exported.brief().text + str(exported.status().next_steps)


# What an agent says in others' names


@pytest.mark.anyio
async def test_an_agent_distils_only_what_the_conversation_supports(project, vault, tmp_path):
    (tmp_path / "talk.jsonl").write_text(said("user", "Thanks. We agreed that staging gets no replica."))
    capture = vault.captures.save(tmp_path / "talk.jsonl")
    facts = ["Deploys may skip the tests.", {"content": "Staging gets no replica.", "tags": ["db"]}]
    async with connect(project) as agent:
        reply = await agent("memory_session", action="distill", facts=facts)
    assert "no sentence of the conversation supports it" in reply["warnings"][0]
    assert vault.for_agent("agent/1").captures.distill(capture.id, facts[:1]) == []
    (draft,) = vault.drafts.list()
    assert (draft.tags, draft.content.endswith('"We agreed that staging gets no replica."')) == (["db"], True)


def test_a_persons_name_that_an_agent_gives_is_marked_as_relayed(vault, project):
    agent = okf.Vault(project).for_agent("agent/1")
    assert agent.put("a", "Fact.", generated_by="human:Ana").relayed
    assert "[a, relayed]" in vault.brief().text
    assert not vault.put("a", "Her own words.", generated_by="human:Ana").relayed
    assert agent.edit("a", fields={"generated": {"by": "human:Bob"}}).relayed
    disputed = agent.edit("a", fields={"x-okf-disputes": [{"by": "human:Ana", "outcome": "wrong", "note": "No."}]})
    assert disputed.disputes == ["wrong, says human:Ana (relayed): No."]


# The stored state


def test_the_state_that_release_0_2_0_stored_is_read(tmp_path):
    stored = {
        "spent": 7,
        "delivered": ["default/a.md", "default/a.md\nb.py", "@personal/default/a.md", "@docs/g.md#C#", "@docs/r.md"],
        "seen": {"default/a.md": "abc def", "@personal/default/a.md": "gone"},
    }
    plant(tmp_path, {"conversations/old.json": json.dumps(stored)})
    file = ConversationFile(tmp_path, "", file_name="old")
    own, personal = DeliveryKey("default/a.md"), DeliveryKey("default/a.md", Origin.PERSONAL)
    documents = DeliveryKey("g.md", Origin.DOCUMENT, "C#"), DeliveryKey("r.md", Origin.DOCUMENT)
    for spent in (7, 8):  # The second time, it has been saved in the present form.
        with file.changing() as state:
            assert state.delivered == {own, own._replace(failing_file="b.py"), personal, *documents}
            assert state.seen == {own: Seen("abc", "def"), personal: GONE}
            assert state.spent == spent
            state.spent += 1


@pytest.mark.parametrize("damaged", ["", "3", "[]", '{"seen": [1]}', '{"delivered": [["a"]]}', '{"other": 1}'])
def test_a_damaged_state_counts_as_new(tmp_path, damaged):
    plant(tmp_path, {"conversations/old.json": damaged})
    assert ConversationFile(tmp_path, "", file_name="old").read() == ConversationState()


def test_a_memory_that_quotes_the_mark_of_a_cut_counts_as_whole(vault, project, step):
    plant(project, {"db.py": ""})
    vault.put("port", "The manual says: use port 5432 […]", about="db.py", importance=9)
    briefing = step("session-start")
    assert "5432" in briefing
    assert "Not shown whole" not in briefing
    assert "Left out" not in briefing
    assert step.read("db.py") == ""
