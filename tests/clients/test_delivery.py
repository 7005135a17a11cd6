"""A memory counts as delivered only if the client can have shown it. The payloads follow each vendor's reference."""

import json

import pytest

from okf.clients import events, payloads, transcripts
from tests.support import note, plant

FILLER = {f".memory/default/old/n{n}.md": note(f"Meeting {n} was about the office move.") for n in range(30)}
CHINESE = "提交之前必须运行全部测试。"


@pytest.fixture
def send(cli, project, tmp_path):
    """Send a hook a client's payload, and give the text that this client would read in the reply."""
    marks = {
        "claude-code": {"transcript_path": str(tmp_path / ".claude/t.jsonl")},
        "codex": {"transcript_path": str(tmp_path / "elsewhere/rollout-1.jsonl")},
        "gemini": {"transcript_path": str(tmp_path / ".gemini/t.jsonl")},
        "vscode": {"transcript_path": str(tmp_path / "workspaceStorage/t.jsonl")},
        "cursor": {"workspace_roots": [str(project)], "transcript_path": None},
        "copilot": {},
    }
    times = iter(range(1000))

    def send(client, hook, **more):
        payload = {"session_id": client, "cwd": str(project), **marks[client]}
        if client in ("gemini", "vscode", "copilot"):
            payload["timestamp"] = f"2026-05-04T10:00:00.{next(times):03}Z"
        reply = json.loads(cli.hook(hook, "--json", payload=payload | more) or "{}")
        assert "systemMessage" not in reply
        top_level_key = {"cursor": "additional_context", "copilot": "additionalContext"}.get(client)
        if top_level_key:
            return reply.get(top_level_key, "")
        return reply.get("hookSpecificOutput", {}).get("additionalContext", "")

    return send


def read(path):
    return {"tool_name": "Read", "tool_input": {"path": path}}


@pytest.mark.parametrize(
    ("client", "failure"),
    [
        ("copilot", {"tool_result": {"text_result_for_llm": "OUTPUT\n<shellId: 3 completed with exit code 2>"}}),
        ("vscode", {"tool_response": "OUTPUT\n\nCommand exited with code 2"}),
        ("cursor", {"tool_output": '{"exitCode": 2, "stdout": "OUTPUT"}'}),
        ("cursor", {"hook_event_name": "postToolUseFailure", "error_message": "OUTPUT", "failure_type": "error"}),
    ],
)
def test_a_failure_brings_its_memory_and_a_success_does_not(vault, project, send, client, failure):
    plant(project, FILLER)
    vault.put("ledger", "If the ledger is locked by the nightly backup, wait for it.")
    vault.search("ledger")
    call = {"tool_name": "Shell", "tool_input": {"command": "make migrate"}}
    failed = json.dumps(failure).replace("OUTPUT", "the ledger is locked by the nightly backup")
    passed = failed.replace(" 2", " 0").replace('"error"', '"permission_denied"')
    assert send(client, "tool", **call, **json.loads(passed)) == ""
    assert "wait for it" in send(client, "tool", **call, **json.loads(failed))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("apply_patch", {"input": "*** Begin Patch\n*** Update File: a.py\n@@\n-b = 1\n+b = 2\n*** End Patch"}),
        ("multi_replace_string_in_file", {"replacements": [{"filePath": "a.py", "newString": "b = 2"}]}),
        ("Edit", {"path": "a.py", "old_str": "b = 1", "new_str": "b = 2"}),
    ],
)
def test_the_edits_of_copilot_are_seen(project, tool, arguments):
    plant(project, {"a.py": "a = 1\nb = 2\n"})
    event = payloads.agent_event(project, "tool", {"tool_name": tool, "tool_input": arguments})
    assert (event.edited, event.lines) == (("a.py",), {"a.py": [(2, 2)]})


def test_copilots_transcript_is_found_by_its_id_and_can_be_replayed(vault, project, send, tmp_path):
    records = [
        {"type": "session.start", "data": {"context": {"cwd": str(project)}}},
        {"type": "user.message", "data": {"content": "Mind the giraffe."}},
        {
            "type": "tool.execution_start",
            "data": {"toolCallId": "1", "toolName": "bash", "arguments": {"command": "x"}},
        },
        {"type": "tool.execution_complete", "data": {"toolCallId": "1", "result": {"content": "Exit code 1"}}},
    ]
    text = "".join(f"{json.dumps(record)}\n" for record in records)
    plant(tmp_path, {"home/.copilot/session-state/copilot/events.jsonl": text})
    assert [past.client for past in vault.captures.past()] == ["copilot"]
    send("copilot", "session-end")
    assert vault.captures.get().text == "user: Mind the giraffe."
    assert [event.has_failed for _, event in events.StepReader(project).steps(records)] == [False, True]


def test_a_second_hook_of_one_event_cannot_replace_what_the_first_sent(vault, send):
    for number in range(6):
        vault.put(f"fix{number}", f"Remedy {number}. {'Do it with care. ' * 40}", when="EZEBRA")
    prompt = {"prompt": "I get EZEBRA.", "timestamp": "2026-05-04T11:00:00Z"}
    assert "Remedy" in send("copilot", "prompt", **prompt)
    assert send("copilot", "prompt", **prompt) == ""
    assert "Remedy" in send("copilot", "prompt", prompt="I still get EZEBRA.")


def test_what_cursor_ignores_or_does_not_wait_for_can_still_come(vault, project, send):
    plant(project, {"a.py": ""})
    vault.put("money", "Use cents.", about="a.py", importance=9)
    assert "Use cents." in send("cursor", "session-start")
    assert send("cursor", "session-start") == ""  # from Claude Code's settings
    assert send("cursor", "prompt", prompt="Look at a.py.") == ""
    assert ["Use cents." in send("cursor", "tool", **read("a.py")) for _ in range(2)] == [True, False]
    vault.put("money", "Use mills.")
    assert send("cursor", "prompt", prompt="Go on.") == ""
    assert "Use mills." in send("cursor", "tool", **read("b.py"))


def test_cursors_wrapping_is_removed(cli, vault, project):
    wrapped = "<timestamp>Monday</timestamp>\n<user_query>\nMind the giraffe.\n</user_query>"
    assert transcripts.own_words(wrapped) == "Mind the giraffe."
    assert transcripts.own_words("What is <user_query>x</user_query>") == "What is <user_query>x</user_query>"
    payload = b"\xef\xbb\xbf" * 2 + json.dumps({"workspace_roots": [str(project)]}).encode()
    done = cli.process("hook", "session-start", "--json", input=payload.decode())
    assert "Memory briefing" in json.loads(done.stdout)["additional_context"]


def test_a_briefing_is_fitted_in_the_clients_own_unit(vault, project, send):
    rules = [f"{n}号：{CHINESE * 32}{n}号完。" for n in range(12)]
    for n, rule in enumerate(rules):
        plant(project, {f"m{n}.py": ""})
        vault.put(f"r{n}", rule, importance=9, about=f"m{n}.py")
    assert len(send("claude-code", "session-start").encode()) > 14_000
    briefing = send("codex", "session-start")
    assert 8_000 < len(briefing.encode()) <= 10_000
    later = "".join(send("codex", "tool", **read(f"m{n}.py")) for n in range(12))
    assert [(briefing + later).count(rule) for rule in rules] == [1] * 12


def test_corrections_and_a_new_briefing_wait_until_there_is_room(vault, send):
    for n in range(5):
        vault.put(f"r{n}", f"Old {n}.", importance=9)
    send("codex", "session-start")
    for n in range(5):
        vault.put(f"r{n}", f"New {n}. {CHINESE * 68}")
    send("codex", "pre-compact")
    texts = [send("codex", "tool", **read("a.py")) for _ in range(4)]
    assert max(len(text.encode()) for text in texts) <= 10_000
    corrections = "".join(text.partition("# Memory briefing")[0] for text in texts)
    assert [corrections.count(f"New {n}.") for n in range(5)] == [1] * 5
    assert "".join(texts).count("# Memory briefing") == 1


def test_gemini_gets_no_sign_that_it_would_escape_unexplained(vault, send):
    vault.put("rule", "Never push to main.", importance=9)
    briefing = send("gemini", "session-start")
    assert "\n| [rule" in briefing
    assert ">" not in briefing
    vault.put("logs", "Run make test > out.log.", when="EZEBRA")
    *_, memory, explanation = send("gemini", "prompt", prompt="EZEBRA").split("\n")
    assert memory == "| [logs] Run make test > out.log."
    assert "greater-than" in explanation


@pytest.mark.parametrize(
    ("client", "files", "is_briefed"),
    [
        ("codex", {"AGENTS.md": "Be kind.\n" * 3_000}, False),
        ("codex", {"AGENTS.md": b"Be kind.\r\n" * 3_300}, True),
        ("claude-code", {".claude/CLAUDE.md": "@../AGENTS.md\n"}, False),
        ("claude-code", {".claude/CLAUDE.md": "@AGENTS.md\n"}, True),
    ],
)
def test_an_exported_rule_is_briefed_only_if_the_client_does_not_read_it(
    vault, project, send, client, files, is_briefed
):
    plant(project, files)
    notes = vault.setup([client]).warnings
    vault.put("rule", "Never push to main.", importance=9)
    vault.exchange.rules()
    assert ("Never push to main." in send(client, "session-start")) == is_briefed
    assert any("first 32,768 bytes" in one for one in notes) == (is_briefed and client == "codex")
