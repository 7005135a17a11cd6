"""The committed hook commands, on what the real clients sent (`clients/recorded.json`) or are documented to send."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import okf
from okf.cli import main
from okf.clients.configs import HOW_TO_INSTALL
from okf.clients.registry import CLIENTS
from okf.clients.transcripts import AFTER_SUMMARY
from tests.support import CHECKOUT, commit, connect, git, hook_input, plant, posix_only, said

RECORDED = json.loads((CHECKOUT / "tests/clients/recorded.json").read_bytes())
COMMANDS = {hook.name: hook.command for name in ("gemini", "vscode") for hook in CLIENTS[name].hooks.hooks}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def codex(role, *texts):
    content = [{"type": "input_text", "text": text} for text in texts]
    return {"type": "response_item", "payload": {"type": "message", "role": role, "content": content}}


def gemini(id, role, text):
    return {"id": id, "type": role, "content": [{"text": text}]}


GEMINI_COMPACTION = [
    gemini("s", "user", "<state_snapshot>So far</state_snapshot>"),
    gemini("t", "gemini", AFTER_SUMMARY),
]
TRANSCRIPTS = {
    "claude-code": said("user", "<command-name>/model</command-name>\n<command-args></command-args>")
    + said("user", "Mind the giraffe.\n<system-reminder>Tasks: none</system-reminder>", uuid="u")
    + said("assistant", "Done.", uuid="a")
    + said("user", "Mind the giraffe.", uuid="u"),
    "codex": lines(
        codex("developer", "# Memory briefing"),
        codex("user", "# AGENTS.md instructions for x\n\nBe kind.", "<environment_context>x</environment_context>"),
        codex("user", "Mind the giraffe."),
        codex("assistant", "So far"),
        {"type": "compacted", "payload": {"message": "A summary:\nSo far"}},
        codex("assistant", "Done."),
    ),
    "gemini": lines(
        gemini("0", "user", "<session_context>x</session_context>"),
        gemini("1", "user", "<hook_context># Memory briefing</hook_context>\n\nMind the giraffe."),
        {"$set": {"lastUpdated": "2026-06-30T13:00:00Z"}},
        *GEMINI_COMPACTION,
        gemini("2", "user", "Mind the giraffe."),
        {"id": "3", "type": "gemini", "content": "Done."},
        {"id": "3", "type": "gemini", "content": "Done.", "toolCalls": []},
    ),
    "cursor": lines(
        {"role": "user", "message": {"content": [{"type": "text", "text": "Mind the giraffe."}]}},
        {"role": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}},
    ),
    "vscode": lines(
        {"type": "user.message", "data": {"content": "Mind the giraffe."}},
        {"type": "assistant.message", "data": {"content": "Done."}},
    ),
}


def spoken(vault):
    return [capture.text.replace("gemini:", "assistant:") for capture in vault.captures.list()]


@pytest.mark.parametrize("client", TRANSCRIPTS)
def test_a_capture_has_only_what_was_said_and_each_turn_once(vault, tmp_path, client):
    (tmp_path / "t.jsonl").write_text(TRANSCRIPTS[client])
    vault.captures.save(tmp_path / "t.jsonl")
    assert spoken(vault) == ["user: Mind the giraffe.\n\nassistant: Done."]


def test_a_tag_that_the_user_talks_about_is_kept(vault, tmp_path):
    text = "Why is <system-reminder>x</system-reminder> in the log?"
    (tmp_path / "t.jsonl").write_text(said("user", text))
    assert vault.captures.save(tmp_path / "t.jsonl").text == f"user: {text}"


@pytest.fixture
def hook(cli, project, tmp_path):
    """Run a hook, and give its JSON."""

    def hook(name, **payload):
        payload = {"session_id": "s", "cwd": str(project), "transcript_path": str(tmp_path / "t.jsonl")} | payload
        printed = cli.hook(name, "--json", payload=payload)
        return json.loads(printed) if printed else None

    return hook


def shell(command, payload, **variables):
    done = subprocess.run(
        ["/bin/sh", "-c", command], input=payload, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert done.stderr == ""
    return done.stdout


def twice_in_shells(name, payload):
    with ThreadPoolExecutor() as both:
        return list(both.map(shell, [COMMANDS[name]] * 2, [payload] * 2))


def twice_in_threads(name, payload, capfd):
    with hook_input(payload), ThreadPoolExecutor() as both:
        list(both.map(partial(main, standalone_mode=False), [["hook", name, "--json"]] * 2))
    printed = capfd.readouterr()
    assert printed.err == ""
    return printed.out.splitlines()


@posix_only
@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_recorded_events_with_each_hook_run_twice_at_once(vault, tmp_path, capfd, client):
    vault.checkpoint.update("Stopped at the zebra.")
    transcript = tmp_path / "t.jsonl"
    briefed_at = []
    for event in RECORDED[client]:
        payload = json.dumps(event["input"]).replace("PROJECT", str(vault.root)).replace("TRANSCRIPT", str(transcript))
        if event is RECORDED[client][0]:
            replies = twice_in_shells(event["hook"], payload)
        else:
            replies = twice_in_threads(event["hook"], payload, capfd)
        for reply in filter(None, replies):
            output = json.loads(reply)["hookSpecificOutput"]
            assert output["hookEventName"] == event["input"]["hook_event_name"]
            assert "Stopped at the zebra." in output["additionalContext"]
            briefed_at.append(event["input"].get("source", event["hook"]))
        transcript.write_text(TRANSCRIPTS[client].replace('": ', '":').replace(', "', ',"'))
    assert briefed_at == ["startup", "prompt" if client == "gemini" else "compact"]
    assert spoken(vault) == ["user: Mind the giraffe.\n\nassistant: Done."]


def test_recorded_events_of_copilot_with_each_hook_run_twice(vault, cli, tmp_path):
    vault.checkpoint.update("Stopped at the zebra.")
    transcript = tmp_path / "t.jsonl"
    transcript.write_text(TRANSCRIPTS["vscode"])
    replies = []
    for event in RECORDED["copilot"]:
        payload = json.dumps(event["input"]).replace("PROJECT", vault.root.as_posix())
        payload = json.loads(payload.replace("TRANSCRIPT", transcript.as_posix()))
        replies += [cli.hook(event["hook"], "--json", payload=payload) for _ in range(2)]
    (reply,) = filter(None, replies)
    assert "Stopped at the zebra." in json.loads(reply)["additionalContext"]
    assert spoken(vault) == ["user: Mind the giraffe.\n\nassistant: Done."]


def test_recorded_turns_of_opencode_make_one_capture(vault, cli):
    for event in RECORDED["opencode"]:
        payload = event["input"] | {"cwd": str(vault.root)}
        if event is RECORDED["opencode"][0]:
            printed = cli.process("hook", event["hook"], input=json.dumps(payload)).stdout
        else:
            printed = cli.hook(event["hook"], payload=payload)
        assert printed.startswith("# Memory briefing") == (event["hook"] == "session-start")
    (text,) = spoken(vault)
    assert text.count("Mind the giraffe.") == 1
    assert text.endswith("assistant: Done.")


def test_turns_that_replace_undone_ones_are_captured(vault, hook):
    one, two, redo = ({"role": "user", "content": str(n), "timestamp": f"2026-06-30T13:00:0{n}Z"} for n in (1, 2, 3))
    hook("stop", transcript_path=None, messages=[one, two])
    hook("stop", transcript_path=None, messages=[one, redo])
    assert spoken(vault) == ["user: 1\n\nuser: 2\n\nuser: 3"]


def test_cursor_is_briefed_in_its_own_form_and_again_after_a_compaction(vault, hook, project, tmp_path, monkeypatch):
    vault.checkpoint.update("Stopped at the zebra.")
    monkeypatch.chdir(tmp_path)
    cursor = {"session_id": None, "cwd": None, "conversation_id": "c", "workspace_roots": [str(project)]}
    assert "zebra" in hook("session-start", **cursor)["additional_context"]
    assert hook("tool", **cursor) is None
    assert hook("pre-compact", **cursor) is None
    assert "zebra" in hook("tool", **cursor)["additional_context"]
    assert hook("tool", **cursor) is None


def test_a_capture_at_each_turn_grows_until_it_is_distilled(vault, hook, tmp_path):
    for text in ("One.", "Two.", "Three."):
        with open(tmp_path / "t.jsonl", "a") as file:
            file.write(said("user", text))
        hook("stop")
        if text == "Two.":
            vault.captures.distill(vault.captures.get().id, [])
    assert spoken(vault) == ["user: Three.", "user: One.\n\nuser: Two."]


def test_a_resumed_conversation_is_briefed_only_if_it_lacks_the_checkpoint(vault, hook):
    assert hook("session-start", source="resume")
    assert hook("session-start", source="resume") is None
    vault.checkpoint.update("Someone went on.")
    assert hook("session-start", source="resume")
    assert hook("session-start", source="resume", timestamp="2026-06-30T14:00:00Z")
    assert hook("session-start", source="clear")


def test_without_json_the_briefing_is_plain_text_every_time(cli):
    for _ in range(2):
        assert cli.hook("session-start", payload={"session_id": "s"}).startswith("# Memory briefing")


def test_a_hook_is_silent_outside_a_project_and_tells_the_person_of_a_fault(hook, tmp_path):
    assert hook("session-start", cwd=str(tmp_path / "home")) is None
    assert "okf hook: Cannot read" in hook("session-end", transcript_path=str(tmp_path))["systemMessage"]


@posix_only
@pytest.mark.parametrize("other", [None, "#!/bin/sh\necho usage >&2; exit 2\n"])
def test_a_teammate_without_okf_gets_one_line_and_no_error(tmp_path, other):
    if other:
        plant(tmp_path, {"bin/okf": other})
        (tmp_path / "bin/okf").chmod(0o755)
    printed = "".join(shell(command, "{}", PATH=str(tmp_path / "bin")) for command in COMMANDS.values())
    assert json.loads(printed) == {"systemMessage": HOW_TO_INSTALL}


def test_hooks_use_the_project_in_which_the_client_was_started(repo, vault, hook, monkeypatch):
    vault.checkpoint.update("In the main checkout.")
    commit(repo)
    git(repo, "worktree", "add", "-q", ".claude/worktrees/w")
    okf.Vault(repo / ".claude/worktrees/w").checkpoint.update("In the worktree.")
    git(repo, "init", "-q", "vendor")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(repo))
    for folder, place in (("vendor", "main checkout"), (".claude/worktrees/w", "worktree")):
        reply = hook("session-start", cwd=str(repo / folder), session_id=folder)
        assert f"In the {place}." in reply["hookSpecificOutput"]["additionalContext"]


def test_the_empty_git_folder_of_a_sandbox_makes_no_second_vault(repo, monkeypatch):
    (repo / "src/.git").mkdir(parents=True)
    monkeypatch.chdir(repo / "src")
    assert okf.Vault().root == repo


def test_hooks_keep_to_a_project_inside_a_larger_repository(repo, hook, tmp_path, monkeypatch):
    okf.Vault(repo / "pkg").checkpoint.update("In the package.")
    git(tmp_path, "init", "-q", "stranger")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(repo / "pkg"))
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    assert "In the package." in str(hook("session-start", cwd=str(repo)))
    assert "In the package." in str(hook("session-start", cwd=str(tmp_path / "stranger"), source="compact"))
    assert "In the package." not in str(hook("session-start", cwd=str(tmp_path / "stranger"), session_id="nested"))


@pytest.mark.anyio
async def test_a_hooks_briefing_counts_as_read_unless_the_checkpoint_changed_since(project, vault, hook):
    vault.checkpoint.update("First.")
    async with connect(project, name="opencode") as one, connect(project, name="opencode") as other:
        hook("session-start")
        assert (await one("memory_update_last", content="Second."))["warnings"] == []
        vault.checkpoint.update("Pulled, with an old date.")
        hook("session-start", session_id="third")
        assert "had not seen" in (await other("memory_update_last", content="Third."))["warnings"][0]
    async with connect(project, name="my-script") as unbriefed:
        hook("session-start", session_id="fourth")
        assert "had not seen" in (await unbriefed("memory_update_last", content="Fourth."))["warnings"][0]
