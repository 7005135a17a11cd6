"""`okf status --check` does not call a set-up working when the client would get nothing, and odd payloads are read."""

import json

import pytest

import okf
from okf.clients import diagnosis
from okf.clients.registry import CLIENTS
from tests.recall.test_tiers import Agent
from tests.support import git, plant, posix_only


@pytest.mark.parametrize(
    ("client", "files", "named"),
    [
        ("claude-code", {".claude/settings.json": '{"permissions": {"deny": ["mcp__okf"]}}'}, "permissions.deny"),
        ("codex", {".codex/config.toml": "[features]\nhooks = false\n"}, "features.hooks"),
        ("gemini", {".gemini/settings.json": '{"hooksConfig": {"disabled": ["okf hook tool"]}}'}, "disabled"),
    ],
)
def test_a_setting_that_shuts_okf_out_is_named(project, client, files, named):
    assert diagnosis.obstacles(project, CLIENTS[client]) == []
    plant(project, files)
    assert named in diagnosis.obstacles(project, CLIENTS[client])[0]


@posix_only
@pytest.mark.parametrize(
    ("edit", "outcome"),
    [({"timeout": 30}, "may be cut short"), ({"async": True}, "is not waited for"), ({"type": ""}, "is skipped")],
)
def test_an_entry_that_keeps_the_reply_from_the_client_is_not_working(cli, project, monkeypatch, edit, outcome):
    cli("setup", "gemini")
    monkeypatch.setattr(diagnosis, "_count_tools", lambda *_: 7)
    path = project / ".gemini/settings.json"
    settings = json.loads(path.read_text("utf-8"))
    (entry,) = settings["hooks"]["SessionStart"][0]["hooks"]
    path.write_text(json.dumps(settings | {"hooks": {"SessionStart": [{"hooks": [entry | edit]}]}}))
    assert cli.json("status", "--check")["client_checks"]["gemini hooks"].startswith(f"SessionStart {outcome}")


def test_a_call_in_the_second_root_of_a_workspace_meets_that_projects_guards(repo, cli, tmp_path):
    git(tmp_path, "init", "-q", "second")
    second = str(tmp_path / "second")
    okf.Vault(second).put("rule", "Never force a push.", guards=[{"command": "git push --force"}])

    def reply(folder):
        given = {"command": "git push --force", "working_directory": folder}
        payload = {"workspace_roots": [str(repo), second], "tool_name": "Shell", "tool_input": given}
        return cli.process("hook", "guard", input=json.dumps(payload)).stdout

    assert reply(str(repo)) == ""
    assert "Never force a push." in reply(second)


def test_an_editor_with_a_command_and_any_tools_error_bring_their_memories(repo, vault):
    plant(repo, {"pay.py": "total = 1\n"})
    vault.put("cents", "Amounts are in cents.", about="pay.py")
    vault.put("renew", "Renew the certificate.", when=["ZebraExpired"])
    agent = Agent(repo)
    edit = {"command": "str_replace", "path": "pay.py", "old_str": "2", "new_str": "1"}
    assert agent.send("tool", tool_name="str_replace_editor", tool_input=edit) == (["cents"], [])
    failure = {"hook_event_name": "PostToolUseFailure", "tool_input": {"sql": "x"}, "error": "ZebraExpired"}
    assert agent.send("tool", tool_name="mcp__db__query", **failure) == (["renew"], [])


@posix_only
def test_a_missing_hook_is_not_taken_for_the_users_own_change(cli, project, monkeypatch):
    cli("setup", "gemini")
    monkeypatch.setattr(diagnosis, "_count_tools", lambda *_: 7)
    path = project / ".gemini/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | {"hooks": {}}))
    steps = diagnosis.check(project, ["gemini"], {}).steps
    assert steps == ["If you have changed okf's hooks by hand, undo that. Then run `okf setup`."]
