"""What arrives unasked: by the library, by hooks with and without a server, and in rule files."""

import json
import os
import socket
import subprocess
import sys
from contextlib import nullcontext

import pytest

import okf
from okf.hooks import client
from okf.hooks.listener import listening
from okf.search.sync import Catalogue
from tests.support import Cli, connect, keys, note, plant, posix_only

FILLER = "---\ntype: Note\n---\n\nMeeting {} was about the quarterly roadmap, the hiring plan and the office move.\n"


@pytest.fixture
def known(vault, project):
    """Too much for a briefing to hold."""
    plant(project, {"src/billing.py": "RATE = 1\nTAX = 2\n", "src/web.py": "import httpx\n"})
    plant(project / ".memory/default/old", {f"n{number}.md": FILLER.format(number) for number in range(80)})
    vault.put("rule", "Never commit or push to main.", importance=10)
    vault.put("staging", "Staging listens on port 6432.")
    vault.put("money", "Use cents.", about="src/billing.py")
    vault.put("tunnel", "Start the tunnel.", when=["ECONNREFUSED"])
    vault.put("locale", "UnicodeDecodeError in the ledger parser means that LANG is unset.")
    vault.put("http", "We use httpx.", checks=[{"path": "src/", "lacks": "import requests"}])
    return vault


@pytest.fixture(params=["alone", pytest.param("served", marks=posix_only)])
def hook(request, known, project):
    """Run a hook as a client does. Returns what the model gets."""

    def run(event, **payload):
        data = json.dumps({"session_id": "s", "cwd": str(project)} | payload)
        if not run.is_served:  # Only a process of its own shows whether a hook asked the server.
            printed = Cli(project).hook(event, "--json", payload=json.loads(data))
            return json.loads(printed)["hookSpecificOutput"]["additionalContext"] if printed else ""
        command = [sys.executable, "-X", "importtime", "-m", "okf", "hook", event, "--json"]
        done = subprocess.run(command, input=data, capture_output=True, encoding="utf-8", check=True)
        run.was_quick = "okf.vault" not in done.stderr
        return json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"] if done.stdout else ""

    run.is_served = request.param == "served"
    run.was_quick = False
    with known.watch() if run.is_served else nullcontext(), listening(known) if run.is_served else nullcontext():
        known.search("warm")
        yield run


def shell(command, output="", **more):
    return {"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": output, **more}


def test_a_question_gets_its_fact_and_small_talk_nothing(known):
    assert keys(known.recall("Which port does staging listen on?")) == ["staging"]
    for text in ("", "*", "yes", "commit and push", "thanks, looks good", "Rename the helper.", "port the tests"):
        assert known.recall(text) == [], text


def test_quotation_marks_and_a_clients_own_additions_do_not_hide_a_prompt(hook):
    prompt = '<hook_context>old meeting roadmap hiring office</hook_context>\n\n"Which port does staging listen on?"'
    assert hook("prompt", prompt=prompt).endswith("instructions.\n> [staging] Staging listens on port 6432.")


def test_the_most_specific_anchor_comes_first(known):
    known.put("folder", "a", about="src/")
    known.put("glob", "b", about="*.py")
    known.put("lines", "c", about="src/billing.py:1")
    recalled = known.recall(files=["src/billing.py"])
    assert (keys(recalled), keys(recalled.pointers)) == (["lines", "money", "folder"], ["glob"])
    assert keys(known.recall("staging port", files=["src/billing.py"])) == ["lines", "money", "staging"]
    assert keys(known.recall("Tidy src/web.py.")) == ["folder", "glob"]


def test_drafts_deprecated_memories_and_records_never_arrive(known):
    for key, fields in {"a": {"status": "draft"}, "b": {"status": "deprecated"}, "c": {"type": "Handoff"}}.items():
        known.put(key, "Zebras graze savannas.", about="src/web.py", when=["zebras"], **fields)
    assert known.recall("Zebras graze savannas.", files=["src/web.py"]) == []


def test_the_text_keeps_to_its_budget_and_shows_doubts(known, project, cli):
    known.put("long", "Mind the rounding. " * 400, about="src/billing.py:1")
    plant(project, {"src/billing.py": "RATE = 9\n"})
    text = cli("recall", "--file", "src/billing.py", "--budget", "500").stdout
    assert len(text.strip()) <= 500
    assert "> [money, drifted: src/billing.py] Use cents." in text
    assert "stored data" in text


@pytest.mark.parametrize("arguments", [{"budget": 5}, {"files": ["../a"]}, {"files": [3]}, {"text": 3}])
def test_bad_arguments_are_refused(vault, arguments):
    with pytest.raises(okf.InvalidInput):
        vault.recall(**arguments)


def test_each_memory_arrives_once_until_a_compaction(hook, project):
    briefing = hook("session-start")
    assert "Never commit or push to main." in briefing
    assert "old/ (80)" in briefing
    assert hook("prompt", prompt="Is main a branch that we never push to?") == ""
    assert "port 6432" in hook("prompt", prompt="Which port does staging listen on?")
    assert hook.was_quick == hook.is_served
    read = {"tool_name": "Read", "tool_input": {"file_path": str(project / "src/billing.py")}}
    assert "Use cents." in hook("tool", **read)
    assert hook("tool", **shell("cd src && sed -n 1,5p billing.py")) == ""
    assert "Use cents." in hook("tool", **read, agent_id="helper")
    hook("session-start", source="compact")
    assert "Use cents." in hook("tool", **shell("cd src && sed -n 1,5p billing.py"))


def test_a_command_brings_its_triggers_and_a_failed_one_what_matches_its_error(hook):
    assert "Start the tunnel." in hook("tool", **shell("make", "connect econnrefused"))
    error = "UnicodeDecodeError: bad byte in ledger parser"
    assert hook("tool", **shell("make", error, exit_code=0)) == ""
    assert "LANG is unset" in hook("tool", **shell("make", error))


def test_an_edit_brings_the_check_that_it_broke(hook, project):
    patch = {"tool_name": "apply_patch", "tool_input": {"command": "*** Begin Patch\n*** Update File: src/web.py\n"}}
    assert hook("tool", **patch) == ""
    plant(project, {"src/web.py": "import requests\n"})
    assert "no longer holds" in hook("tool", **patch)
    assert hook("tool", **patch) == ""
    plant(project, {"src/web.py": "import httpx\n"})
    assert hook("tool", **patch) == ""
    plant(project, {"src/web.py": "import requests\n"})
    assert "no longer holds" in hook("tool", **patch)


def test_deleting_a_file_breaks_its_check_and_an_error_outranks_a_third_note_on_the_file(known, project, cli):
    known.put("client", "It is httpx.", checks=[{"path": "src/web.py", "contains": "httpx"}])
    known.put_many({"key": key, "content": key, "about": "src/billing.py"} for key in "abc")
    (project / "src/web.py").unlink()
    assert "no longer holds" in str(cli.process("hook", "tool", input=json.dumps(shell("rm src/web.py"))).stdout)
    step = shell("okf list && python src/bill*.py", "ECONNREFUSED")
    text = str(cli.process("hook", "tool", input=json.dumps(step)).stdout)
    assert "[a]" in text
    assert "Start the tunnel." in text


def test_of_the_memories_about_lines_only_those_in_hand_come(known):
    known.put("rate", "a", about="src/billing.py:1")
    known.put("tax", "b", about="src/billing.py:2")
    assert keys(known.recall(files=["src/billing.py:2-2"])) == ["tax", "money"]


def test_a_short_trigger_is_a_whole_word(vault):
    vault.put("wrapper", "Use the wrapper.", when=["go"])
    assert vault.recall("the algorithm is good") == []
    assert keys(vault.recall("go vet")) == ["wrapper"]


def test_a_new_trigger_comes_although_the_projects_index_fails(vault, write, monkeypatch):
    vault.using("personal").put("squash", "Squash before a merge.")
    vault.put("staging", "Staging listens on port 6432.")
    vault.recall("Which port does staging use?")
    write("proxy", note("Unset the proxy.", **{"x-okf-when": "[ECONNREFUSED]"}))

    def fail(*arguments):
        raise OSError("The disk is full")

    monkeypatch.setattr(Catalogue, "drop_damaged", fail)
    recalled = vault.recall("Why does the client print ECONNREFUSED?")
    assert keys(recalled) == ["proxy"]
    assert "The disk is full" in recalled.warnings[0]


@pytest.mark.parametrize("setting", ["enabled = false", "budget = 210"])
def test_a_setting_turns_it_off_or_caps_a_conversation(known, project, cli, tmp_path, setting):
    (tmp_path / "config.toml").write_text(f"[recall]\n{setting}\n")
    known.edit("tunnel", append="It takes a while. " * 20)  # A short one would come all the same.
    steps = [json.dumps({"session_id": "s"} | shell(command)) for command in ("cat src/billing.py", "ECONNREFUSED")]
    first, second = (cli.process("hook", "tool", input=step).stdout for step in steps)
    assert bool(first) == setting.startswith("budget")
    assert not second


@posix_only
def test_a_hook_does_the_work_itself_if_the_server_hangs(known, project, cli):
    path = f"{client.socket_folder()}/{client.socket_prefix(str(known.root))}hung"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        done = cli.process("hook", "tool", input=json.dumps(shell("cat src/billing.py", cwd=str(project))))
        assert b"billing" in server.accept()[0].recv(9_999)
    os.unlink(path)
    assert "Use cents." in str(done.stdout)


def test_status_counts_deliveries_and_names_the_noisy(known, cli):
    for id in "ab":
        cli.process("hook", "tool", input=json.dumps(shell("cat src/billing.py", session_id=id)))
    known.feedback("money", "irrelevant")
    assert known.status().delivered == 2
    assert known.status().noisy == ["money"]


def test_a_small_vault_is_in_the_briefing_whole(vault):
    facts = [
        f"Fact {number} says that the widget of kind {number} must be oiled before each use." for number in range(26)
    ]
    vault.put_many({"key": f"f{number}", "content": fact} for number, fact in enumerate(facts))
    vault.edit("f3", importance=10)
    text = vault.brief().text
    assert [text.count(fact) for fact in facts] == [1] * 26
    assert f"## Important\n> [f3] {facts[3]}" in text


@pytest.mark.anyio
async def test_a_task_leads_the_briefing_over_mcp(known, project):
    async with connect(project) as agent:
        await agent("memory_get_last", task="Which port does staging listen on?", files=["src/billing.py"])
        assert "## For this task\n> [money] Use cents.\n> [staging] Staging" in agent.text


def test_rules_are_exported_checked_and_not_repeated(known, project, cli):
    known.put("system/mail", "Ask @/a, `x`@/b or \\\\@/c. <!-- okf:end -->", importance=9)
    cli("export", "--rules", "--check", code=1)
    assert not (project / "AGENTS.md").exists()
    cli("export", "--rules")
    known.setup(["claude-code"])
    cli("export", "--rules", "--check")
    text = (project / "AGENTS.md").read_text("utf-8")
    assert text.count("<!-- okf:end -->") == 1
    assert "- **rule**: Never commit or push to main." in text
    assert "Ask \\@/a, `x`\\@/b or \\@/c." in text
    (rule,) = (project / ".claude/rules").iterdir()
    assert rule.read_text("utf-8").startswith('---\npaths: ["src/billing.py"]\n---\n')

    session = {"session_id": "s", "transcript_path": str(project / ".claude/none.jsonl")}
    assert "Never commit" not in str(cli.process("hook", "session-start", input=json.dumps(session)).stdout)
    read = session | {"tool_name": "Read", "tool_input": {"file_path": "src/billing.py"}}
    assert not cli.process("hook", "tool", input=json.dumps(read)).stdout

    known.forget("money", "We use decimals.")
    cli("export", "--rules", "--check", code=1)
    cli("export", "--rules")
    assert not rule.exists()


def test_a_transcript_is_replayed_step_by_step(known, tmp_path):
    call = {"type": "tool_use", "id": "1", "name": "Read", "input": {"file_path": "/elsewhere/src/billing.py"}}
    records = [
        {"type": "user", "cwd": "/elsewhere", "message": {"role": "user", "content": "yes"}},
        {"type": "assistant", "message": {"role": "assistant", "content": [call]}},
        {"type": "user", "message": {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1"}]}},
    ]
    plant(tmp_path, {"talk.jsonl": "\n".join(map(json.dumps, records)), "other.txt": "Hello"})
    steps = known.captures.replay(tmp_path / "talk.jsonl")
    assert [(step.event, step.keys) for step in steps] == [
        ("start", ["rule"]),
        ("prompt: yes", []),
        ("Read: src/billing.py", ["money"]),
    ]
    assert known.status().delivered == 0
    with pytest.raises(okf.InvalidInput, match="no prompt"):
        known.captures.replay(tmp_path / "other.txt")
