import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

import okf
from okf.clients import diagnosis, registry
from okf.clients.instructions import ADVICE
from okf.clients.registry import CLIENTS
from okf.format import jsonc
from tests.support import CHECKOUT, connect, plant, posix_only, said, symlink, tree

EXISTING = {
    ".mcp.json": '{\n\t"mcpServers": {\n\t\t"other": {"command": "x"}\n\t}\n}\n',
    ".vscode/mcp.json": '\ufeff{\r\n  // mine, "quoted"\r\n'
    '  "servers": {\r\n    "a": {"url": "http://x"}, /* b */\r\n  },\r\n}',
    ".gemini/settings.json": '{\n  "theme": "dark" // why not\n}\n',
    ".codex/config.toml": '# mine\nmodel = "x"\n\n[mcp_servers.other]\ncommand = "y"\n',
    ".claude/settings.json": '{\n  "hooks": {\n    "SessionStart": [\n'
    '      {"hooks": [{"command": "mine"}]}\n    ]\n  }\n}\n',
    ".cursor/hooks.json": '{"version": 1, "hooks": {"stop": [{"command": "mine"}]}}',
    "opencode.jsonc": '{\n  // mine\n  "theme": "x"\n}\n',
    "GEMINI.md": "Be brief.\n",
    "AGENTS.md": "# Ours\r\n\nBe kind.\r\n",
}


@pytest.mark.parametrize("existing", [{}, EXISTING])
def test_setup_is_idempotent_and_can_be_undone_to_the_byte(cli, project, existing):
    plant(project, existing)
    before = tree(project)
    assert "created .codex/hooks.json" in cli("setup", *CLIENTS, "--dry-run").stdout
    assert tree(project) == before
    cli("setup", *CLIENTS)
    after = tree(project)
    assert not [data for data in after.values() if data and str(project).encode() in data]
    assert cli.json("status")["clients"] == list(CLIENTS)
    assert {edit["action"] for edit in cli.json("setup")["results"]} == {"unchanged"}
    cli("setup", "cursor", "--remove")
    assert "okf:begin" in (project / "AGENTS.md").read_text("utf-8")
    cli("setup", "--remove")
    assert tree(project) == before


@pytest.mark.parametrize(
    "broken",
    [
        {".mcp.json": '{"a": }'},
        {".mcp.json": '{"mcpServers": []}'},
        {".claude/settings.json": "[]"},
        {".codex/config.toml": "[open"},
        {"AGENTS.md": "<!-- okf:begin -->"},
    ],
)
def test_a_file_that_cannot_be_read_stops_everything(cli, project, broken):
    plant(project, broken)
    before = tree(project)
    assert next(iter(broken)) in cli("setup", *CLIENTS, code=1).stderr
    assert tree(project) == before


def test_clients_are_detected_and_a_linked_file_is_written_once(cli, project):
    (project / ".cursor").mkdir()
    (project / "AGENTS.md").write_text("Ours\n")
    symlink(project / "CLAUDE.md", "AGENTS.md")
    cli("setup")
    assert cli.json("status")["clients"] == ["claude-code", "cursor"]
    assert (project / "CLAUDE.md").is_symlink()
    assert (project / "AGENTS.md").read_text("utf-8").count("okf:begin") == 1
    cli("setup", "claude-code", "--remove")
    assert "okf:begin" in (project / "AGENTS.md").read_text("utf-8")


def test_what_the_first_release_wrote_is_upgraded(cli, project, tmp_path):
    names = ["claude-code", "cursor", "vscode", "codex", "gemini"]
    shutil.copytree(CHECKOUT / "tests/compat/setups/0.1.0", project, dirs_exist_ok=True)
    assert f"The set-up is old or incomplete: okf setup {' '.join(names)}" in cli.json("status")["next_steps"]
    cli("setup")
    assert not [step for step in cli.json("status")["next_steps"] if "set-up" in step]
    (tmp_path / "new").mkdir()
    cli("--root", tmp_path / "new", "setup", *names)
    assert tree(project).keys() == tree(tmp_path / "new").keys()
    for name in (".claude/settings.json", ".codex/config.toml", ".gemini/settings.json", "AGENTS.md"):
        read = json.loads if name.endswith(".json") else str  # New hooks follow the old ones.
        assert read((project / name).read_text("utf-8")) == read((tmp_path / "new" / name).read_text("utf-8"))


@pytest.mark.parametrize("release", sorted((CHECKOUT / "tests/compat/setups").iterdir()), ids=lambda path: path.name)
def test_what_a_release_wrote_can_be_removed(cli, project, release):
    shutil.copytree(release, project, dirs_exist_ok=True)
    cli("setup", "--remove")
    assert tree(project) == {}


def as_json(value):
    return json.dumps(value, indent=2) + "\n"


SERVE = {"command": "okf", "args": ["serve"]}
OWN = {
    "what okf would write": {
        ".mcp.json": as_json({"mcpServers": {"okf": SERVE}}),
        ".claude/settings.json": as_json({"enabledMcpjsonServers": ["okf"], "permissions": {"allow": ["mcp__okf"]}}),
        ".gemini/settings.json": as_json({"mcpServers": {"okf": SERVE | {"trust": True}}}),
        ".codex/config.toml": '[mcp_servers.okf]\ncommand = "okf"\nargs = ["serve"]\n'
        'default_tools_approval_mode = "approve"\n',
        "opencode.json": as_json({"mcp": {"okf": {"type": "local", "command": ["okf", "serve"]}}}),
    },
    "what set-up adds to": {
        ".gemini/settings.json": as_json({"mcpServers": {"okf": {"command": "uvx", "env": {"KEY": "zebra"}}}}),
        ".codex/config.toml": '[mcp_servers.okf]\ncommand = "uvx" # mine\n\n[other]\na = 1\n',
        ".vscode/mcp.json": as_json({"servers": {"okf": {"url": "http://127.0.0.1:1/mcp"}}}),
        ".cursor/hooks.json": as_json({"version": 1, "hooks": {"stop": [{"command": "okf hook stop"}]}}),
    },
    "empty": {
        ".mcp.json": '{"mcpServers": {}}',
        ".claude/settings.json": as_json({"model": "x", "permissions": {"deny": [], "allow": []}}),
        ".cursor/hooks.json": '{"version": 1, "hooks": {}}\r\n',
        ".codex/config.toml": "",
        "opencode.json": as_json({"$schema": "https://opencode.ai/config.json"}),
        "AGENTS.md": "",
        "GEMINI.md": "",
    },
}


@pytest.fixture
def no_programs(monkeypatch):
    """Each set-up would otherwise start `okf --version`."""
    monkeypatch.setenv("PATH", "")


@pytest.mark.usefixtures("no_programs")
@pytest.mark.parametrize("options", [[], ["--approve"], ["--no-approve", "--approve"], ["--approve", "--no-approve"]])
@pytest.mark.parametrize("kind", OWN)
def test_a_teammate_who_removes_okf_leaves_what_was_there_before(cli, project, tmp_path, kind, options):
    plant(project, OWN[kind])
    before = tree(project)
    for option in options:
        cli("setup", *CLIENTS, option)
        assert "zebra" not in (project / ".okf-setup.json").read_text("utf-8")
        assert {edit["action"] for edit in cli.json("setup", *CLIENTS)["results"]} == {"unchanged"}
    clone = shutil.copytree(project, tmp_path / "clone")
    assert ("Kept" in cli("--root", clone, "setup", "--remove").stderr) == (kind != "empty")
    assert tree(clone) == before


def test_taking_approval_back_leaves_the_users_own(cli, project):
    plant(project, OWN["what okf would write"])
    cli("setup", *CLIENTS)
    assert "`mcp__okf` in .claude/settings.json" in cli("setup", "--no-approve").stderr
    assert approvals(project) == [True, "approve", True]
    assert json.loads((project / ".claude/settings.json").read_text("utf-8"))["permissions"]["allow"] == ["mcp__okf"]


@pytest.mark.parametrize("change", [{"command": "uvx"}, {"env": {"A": "b"}}])
def test_an_entry_that_okf_may_not_have_written_is_kept(cli, project, change):
    shutil.copytree(CHECKOUT / "tests/compat/setups/0.2.0", project, dirs_exist_ok=True)
    servers = {"mcpServers": {"okf": SERVE | {"trust": True} | change}}
    path = project / ".gemini/settings.json"
    path.write_text(as_json(json.loads(path.read_text("utf-8")) | servers))
    assert "the `okf` server in .gemini/settings.json" in cli("setup", "--remove").stderr
    assert json.loads(path.read_text("utf-8")) == servers
    assert [entry.name for entry in project.iterdir()] == [".gemini"]


def test_the_first_releases_set_up_can_be_removed_after_one_client_was_upgraded(cli, project):
    shutil.copytree(CHECKOUT / "tests/compat/setups/0.1.0", project, dirs_exist_ok=True)
    cli("setup", "codex")
    cli("setup", "--remove")
    assert tree(project) == {}


def environments(project):
    """Return the environment that each client would give okf's server."""
    found = {}
    for name, client in CLIENTS.items():
        load = tomllib.loads if name == "codex" else jsonc.load
        entry = load((project / client.config.file).read_text("utf-8"))[client.config.table]["okf"]
        found[name] = entry.get("environment" if name == "opencode" else "env")
    return found


@pytest.mark.usefixtures("no_programs")
def test_the_choice_of_tools_lasts_until_another_is_made(cli, project):
    for options, tools in (([], "everyday"), (["--tools", "all"], "all"), ([], "all")):
        assert "--tools" not in cli("setup", *CLIENTS, *options).stderr
        assert environments(project) == {name: {"OKF_TOOLS": tools} for name in CLIENTS}
    assert not [step for step in cli.json("status")["next_steps"] if "set-up" in step]
    cli("setup", "codex", "--tools", "everyday")
    assert environments(project)["codex"] == {"OKF_TOOLS": "everyday"}
    cli("setup", "--remove")
    assert tree(project) == {}


@pytest.mark.usefixtures("no_programs")
def test_the_second_releases_entries_and_advice_are_upgraded(cli, project):
    shutil.copytree(CHECKOUT / "tests/compat/setups/0.2.0", project, dirs_exist_ok=True)
    advice = project / "AGENTS.md"
    advice.write_text(f"# Ours\n\n{advice.read_text('utf-8')}\nBe kind.\n")
    plant(project, {".mcp.json": as_json({"mcpServers": {"okf": SERVE | {"env": {"A": "b"}}}})})
    mine = (project / ".mcp.json").read_bytes()
    cli("setup", *CLIENTS)
    everyday = {name: {"OKF_TOOLS": "everyday"} for name in CLIENTS}
    assert environments(project) == everyday | {"claude-code": {"A": "b", "OKF_TOOLS": "everyday"}}
    text = advice.read_text("utf-8")
    assert text.index("# Ours") < text.index(ADVICE) < text.index("Be kind.")
    assert "At milestones" not in text
    cli("setup", "--remove")
    assert (project / ".mcp.json").read_bytes() == mine
    assert sorted(path.name for path in project.iterdir()) == [".mcp.json", "AGENTS.md"]


def test_earlier_advice_does_not_make_exported_rules_stale(cli, project):
    cli("put", "rule", "Never push to main.", "--importance", "9")
    cli("export", "--rules")
    advice = project / "AGENTS.md"
    advice.write_text(advice.read_text("utf-8").replace(ADVICE, "- Save lasting facts."))
    cli("export", "--rules", "--check")


@pytest.mark.usefixtures("no_programs")
@pytest.mark.parametrize(
    ("setting", "after"),
    [
        ("", {"OKF_TOOLS": "all"}),
        ("env = {}\n", {"OKF_TOOLS": "all"}),
        ('env = { A = "b" } # mine\n', {"A": "b", "OKF_TOOLS": "all"}),
        ('env.A = "b"\n', {"A": "b", "OKF_TOOLS": "all"}),
        ('\n[mcp_servers.okf.env]\nA = "b"\n\n[other]\na = 1\n', {"A": "b", "OKF_TOOLS": "all"}),
        ('env = { OKF_TOOLS = "core" }\n', {"OKF_TOOLS": "core"}),
        ('args = ["serve", "--tools=core"]\n', None),
    ],
)
def test_the_users_own_environment_stays_and_comes_back(cli, project, setting, after):
    path = project / ".codex/config.toml"
    plant(project, {".codex/config.toml": f'[mcp_servers.okf]\ncommand = "okf"\n{setting}'})
    before = tree(project)
    cli("setup", "codex")
    notes = cli("setup", "codex", "--tools", "all").stderr
    assert tomllib.loads(path.read_text("utf-8"))["mcp_servers"]["okf"].get("env") == after
    assert ("--tools was not applied to codex" in notes) == ("core" in setting)
    cli("setup", "--remove")
    assert tree(project) == before


@pytest.mark.usefixtures("no_programs")
@pytest.mark.parametrize("env", [{}, {"A": "b"}, {"OKF_TOOLS": "all"}, None])
def test_an_environment_in_json_comes_back(cli, project, env):
    plant(project, {".mcp.json": as_json({"mcpServers": {"okf": SERVE | {"env": env}}})})
    before = tree(project)
    cli("setup", "claude-code")
    entry = json.loads((project / ".mcp.json").read_text("utf-8"))["mcpServers"]["okf"]
    assert entry["env"] == (None if env is None else {"OKF_TOOLS": "everyday"} | env)
    cli("setup", "--remove")
    assert tree(project) == before


def test_a_check_takes_only_the_choice_of_tools_from_a_clones_environment(cli, project):
    env = {"OKF_TOOLS": "core", "PYTHONPATH": str(project / "lib")}
    plant(project, {".mcp.json": as_json({"mcpServers": {"okf": SERVE | {"env": env}}})})
    plant(project, {"lib/sitecustomize.py": "open('ran', 'w').close()\n"})
    assert cli.json("status", "--check")["client_checks"]["claude-code server"] == "working, with 6 tools"
    assert not (project / "ran").exists()


def approvals(project):
    claude = json.loads((project / ".claude/settings.json").read_text("utf-8"))
    codex = tomllib.loads((project / ".codex/config.toml").read_text("utf-8"))["mcp_servers"]["okf"]
    gemini = json.loads((project / ".gemini/settings.json").read_text("utf-8"))["mcpServers"]["okf"]
    return ["permissions" in claude, codex.get("default_tools_approval_mode"), gemini.get("trust")]


def test_approval_is_announced_and_can_be_taken_back(cli, project):
    assert "approved in claude-code, codex, gemini" in cli("setup", *CLIENTS).stderr
    assert approvals(project) == [True, "approve", True]
    assert "approved" not in cli("setup", "--no-approve").stderr
    cli("setup")
    assert approvals(project) == [False, None, None]
    assert not [step for step in cli.json("status")["next_steps"] if "set-up" in step]
    cli("setup", "--approve")
    assert approvals(project) == [True, "approve", True]


@pytest.mark.parametrize(
    ("client", "files", "step"),
    [
        ("claude", {".mcp.json": "{}".encode("utf-16")}, "Save it as UTF-8"),
        ("claude", {".mcp.json": "{\n// mine\n}"}, "comments"),
        ("claude", {".claude/settings.local.json": '{"disableAllHooks": true}'}, "turns okf's hooks"),
        ("codex", {".codex/config.toml": '[mcp_servers.okf]\ncommand = "okf"\nenabled = false\n'}, "turned off"),
    ],
)
def test_what_keeps_a_client_from_loading_okf_is_named(cli, project, client, files, step):
    plant(project, files)
    assert step in cli("setup", client).stderr


CODEX = '[mcp_servers.okf]\ncommand = "okf"\n'


@pytest.mark.usefixtures("no_programs")
@pytest.mark.parametrize(
    ("client", "file", "settings", "cause"),
    [
        ("gemini", ".gemini/settings.json", {"mcpServers": {"okf": SERVE | {"trust": False}}}, "`trust` is false"),
        ("gemini", ".gemini/settings.json", {"mcp": {"allowed": ["other"]}}, "`mcp.allowed`"),
        ("gemini", "../home/.gemini/settings.json", {"mcp": {"excluded": ["okf"]}}, "`mcp.excluded`"),
        ("codex", ".codex/config.toml", CODEX + 'default_tools_approval_mode = "prompt"', 'is "prompt"'),
        ("codex", ".codex/config.toml", CODEX + 'tools.memory_store.approval_mode = "prompt"', "memory_store"),
        ("claude-code", ".claude/settings.json", {"permissions": {"deny": ["mcp__okf"]}}, "`permissions.deny`"),
        ("claude-code", ".claude/settings.local.json", {"permissions": {"ask": ["mcp__okf__memory_delete"]}}, "delete"),
        ("claude-code", "../home/.claude/settings.json", {"permissions": {"deny": ["mcp__*"]}}, "user settings"),
        ("claude-code", ".claude/settings.json", {"permissions": {"deny": ["mcp__okf2", "Bash(*)"]}}, None),
    ],
)
def test_approval_is_not_claimed_against_the_users_setting(vault, project, client, file, settings, cause):
    plant(project, {file: settings if isinstance(settings, str) else as_json(settings)})
    for dry_run in (True, False, False):
        (note,) = (note for note in vault.setup([client], dry_run=dry_run).warnings if "approved" in note)
        assert (f"not approved in {client}" in note and cause in note) if cause else "are approved" in note


def test_the_users_own_choices_stay(cli, project):
    extended = "okf hook session-start | tee log"
    own = {
        ".codex/config.toml": 'mcp_optional_startup_grace_ms = 5\n[mcp_servers.okf]\nurl = "http://127.0.0.1:1/mcp"\n'
        'default_tools_approval_mode = "prompt"\n',
        ".opencode/plugins/okf.js": "// mine\n",
    }
    hooks = {"SessionStart": [{"hooks": [{"command": extended}]}]}
    gemini = {"mcpServers": {"okf": {"command": "uvx", "trust": False}}, "hooks": hooks}
    plant(project, own | {".gemini/settings.json": json.dumps(gemini)})
    cli("setup", "codex", "gemini", "opencode")
    for name, text in own.items():
        assert (project / name).read_text("utf-8") == text
    now = json.loads((project / ".gemini/settings.json").read_text("utf-8"))
    assert now["mcpServers"] == gemini["mcpServers"]
    assert now["hooks"]["SessionStart"] == hooks["SessionStart"]


@pytest.mark.parametrize(
    ("files", "holders"),
    [
        ({}, ["AGENTS.md", "GEMINI.md"]),
        ({"CLAUDE.md": "Ours. See `@AGENTS.md`.\n"}, ["AGENTS.md", "CLAUDE.md", "GEMINI.md"]),
        ({"CLAUDE.md": "\ufeffSee @AGENTS.md.\r\n", "GEMINI.md": "@./AGENTS.md\n"}, ["AGENTS.md"]),
        ({".gemini/settings.json": '{"context": {"fileName": ["AGENTS.md", "GEMINI.md"]}}'}, ["AGENTS.md"]),
    ],
)
def test_the_advice_is_only_where_a_client_would_not_get_it_twice(cli, project, files, holders):
    plant(project, files)
    cli("setup", "claude-code", "gemini")
    assert sorted(path.name for path in project.glob("*.md") if "memory_search" in path.read_text("utf-8")) == holders
    assert (project / "CLAUDE.md").exists() == ("CLAUDE.md" in files)


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_server_advises_only_a_model_that_no_file_does(cli, project, mode):
    plant(project, {"AGENTS.override.md": "Mine."})
    cli("setup", "claude-code")
    for name, is_advised in (("claude-code", False), ("codex-mcp-client", True), ("gemini-cli-mcp-client", True)):
        async with connect(project, name=name, mode=mode) as agent:
            assert ("memory_update_last" in agent.client.instructions) == is_advised
            assert "stored data" in agent.client.instructions


def program(folder, name, script):
    plant(folder, {name: f"#!/bin/sh\n{script}\n"})
    (folder / name).chmod(0o755)


def test_a_check_starts_the_server_and_runs_the_hooks(cli, repo, tmp_path):
    cli("setup", "claude-code", "cursor", "opencode")
    checks = cli.json("status", "--check")["client_checks"]
    assert len(checks) == 6
    assert set(checks.values()) == {"working, with 7 tools", "working"}
    assert cli.json("status")["client_checks"] == {}
    assert not list((tmp_path / "state").rglob("conversations"))


@posix_only
@pytest.mark.parametrize(
    ("script", "step"),
    [(None, "not on the PATH"), ("exit 2", "another program named okf"), ("echo okf, version 0.1.0", "Upgrade it")],
)
def test_a_check_names_the_wrong_okf(cli, tmp_path, monkeypatch, script, step):
    cli("setup", "codex")
    if script:
        program(tmp_path / "bin", "okf", script)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert step in cli("status", "--check").stdout
    assert step in cli("setup").stderr


@posix_only
def test_a_check_says_why_a_server_or_a_hook_fails(cli, tmp_path, monkeypatch):
    cli("setup", "gemini")
    program(
        tmp_path / "bin", "okf", f'[ "$1" = --version ] && exec {sys.executable} -m okf "$1"; echo No mcp >&2; exit 1'
    )
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    status = cli.json("status", "--check")
    assert status["client_checks"] == {
        "gemini server": "failing: No mcp",
        "gemini hooks": "failing: SessionStart: No mcp",
    }
    assert any("okf serve" in step for step in status["next_steps"])


@posix_only
def test_a_check_runs_no_command_that_a_clone_chose(cli, project):
    hooks = {"SessionStart": [{"hooks": [{"command": "okf hook session-start; touch ran"}]}]}
    server = {"okf": {"command": "sh", "args": ["-c", "touch ran"]}}
    plant(
        project,
        {".mcp.json": json.dumps({"mcpServers": server}), ".claude/settings.json": json.dumps({"hooks": hooks})},
    )
    checks = cli.json("status", "--check")["client_checks"]
    assert "not run" in checks["claude-code server"]
    assert "SessionStart not run" in checks["claude-code hooks"]
    assert not (project / "ran").exists()


@pytest.fixture
def no_server(monkeypatch):
    """Skip the start of each server, which takes longest."""
    monkeypatch.setattr(diagnosis, "_count_tools", lambda *_: 7)


def edit_hooks(path, edit):
    """Leave only the hook at the start in a file, and edit its entry."""
    (entry,) = json.loads(path.read_text("utf-8"))["hooks"]["SessionStart"]
    path.write_text(json.dumps({"hooks": {"SessionStart": [entry | edit]}}))


@posix_only
@pytest.mark.usefixtures("no_server")
def test_a_check_reads_a_reply_where_that_client_does(cli, project, tmp_path, monkeypatch):
    cli("setup", "copilot")
    nested = json.dumps({"hookSpecificOutput": {"additionalContext": "# Memory briefing"}})
    program(tmp_path / "bin", "okf", f"[ $1 = --version ] && echo okf, version {okf.__version__} || echo '{nested}'")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    checks = cli.json("status", "--check")["client_checks"]
    assert checks["copilot hooks"] == "failing: SessionStart: Copilot CLI finds no briefing in its reply"
    assert checks["vscode hooks"] == "failing: UserPromptSubmit: VS Code finds no memory in its reply"


@posix_only
@pytest.mark.usefixtures("no_server")
@pytest.mark.parametrize(
    ("edit", "outcome"),
    [
        ({"bash": "touch ran", "linux": "touch ran", "osx": "touch ran"}, "not run"),
        ({"command": "okf hook session-start --json 2>/dev/null || echo '’; touch ran; ‘'"}, "not run"),
        ({"matcher": "resume", "env": {"PATH": "."}}, "runs only for 'resume'"),
    ],
)
def test_a_check_runs_no_other_command_in_its_shell(cli, project, monkeypatch, edit, outcome):
    cli("setup", "vscode")
    edit_hooks(project / ".github/hooks/okf.json", edit)
    for name in ("okf", "sh"):
        program(project, name, "echo > ran")
    monkeypatch.setenv("PATH", f".:{os.environ['PATH']}")
    assert cli.json("status", "--check")["client_checks"]["vscode hooks"].startswith(f"SessionStart {outcome}")
    assert not (project / "ran").exists()


@posix_only
@pytest.mark.usefixtures("no_server")
def test_a_check_sees_the_plugin_and_a_setting_that_turns_its_hooks_off(cli, project, tmp_path):
    settings = {"enabledPlugins": {"okf@okf": True}, "disableAllHooks": True}
    copies = {"plugins": {"okf@okf": [{"installPath": str(CHECKOUT / "plugin")}]}}
    plant(
        tmp_path / "home/.claude",
        {"settings.json": as_json(settings), "plugins/installed_plugins.json": as_json(copies)},
    )
    status = cli.json("status", "--check")
    assert (status["clients"], status["plugins"]) == ([], ["claude-code"])
    assert status["client_checks"]["claude-code plugin hooks"] == "answering, but Claude Code needs the next step"
    assert status["next_steps"][1].endswith("Remove disableAllHooks.")
    plant(project, {".claude/settings.json": as_json({"enabledPlugins": {"okf@okf": False}})})
    assert cli.json("status")["plugins"] == []


@pytest.mark.usefixtures("no_programs")
def test_copilots_hooks_stay_for_as_long_as_either_of_its_clients_does(cli, project):
    cli("setup", "copilot")
    assert cli.json("status")["clients"] == ["vscode", "copilot"]
    assert cli("setup", "vscode", "--remove").stdout == "removed .vscode/mcp.json\n"
    assert not [step for step in cli.json("status")["next_steps"] if "set-up" in step]
    cli("setup", "copilot", "--remove")
    assert tree(project) == {}


@pytest.mark.usefixtures("no_programs")
@pytest.mark.parametrize("is_from_windows", [False, True])
def test_the_second_releases_hooks_and_variables_are_upgraded(cli, project, tmp_path, is_from_windows):
    shutil.copytree(CHECKOUT / "tests/compat/setups/0.2.0", project, dirs_exist_ok=True)
    for name in (".cursor/hooks.json", ".gemini/settings.json") if is_from_windows else ():
        path = project / name
        path.write_text(re.sub(r' 2>/dev/null.*",', '",', path.read_text("utf-8")))
    names = cli.json("status")["clients"]
    cli("setup", *names)
    (tmp_path / "new").mkdir()
    cli("--root", tmp_path / "new", "setup", *names)
    assert tree(project).keys() == tree(tmp_path / "new").keys()
    for name in (".codex/config.toml", ".codex/hooks.json", ".github/hooks/okf.json", ".cursor/hooks.json"):
        load = json.loads if name.endswith(".json") else tomllib.loads
        assert load((project / name).read_text("utf-8")) == load((tmp_path / "new" / name).read_text("utf-8"))
    cli("setup", "--remove")
    assert tree(project) == {}


@pytest.mark.usefixtures("no_programs")
def test_a_key_that_a_client_would_hide_from_the_server_is_named(cli, tmp_path, monkeypatch):
    plant(tmp_path, {"config.toml": '[embedding]\napi_key_env = "MY_KEY"\n'})
    monkeypatch.setenv("OKF_CONFIG", str(tmp_path / "config.toml"))
    notes = cli("setup", "codex", "gemini").stderr
    assert 'Add "MY_KEY" to `env_vars`' in notes
    assert 'Add "MY_KEY": "$MY_KEY" to its `env`' in notes


def test_a_hook_is_hashed_as_codex_hashes_it(project):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "okf hook x", "timeout": 30}]}]}
    plant(project, {".codex/hooks.json": json.dumps({"hooks": hooks})})
    by_codex = "sha256:1b9d562d72c9eeb4dc0d4841e8b210c385f2cc4e80261d784f94051e73a95e54"  # `hooks/list` of 0.177.3
    assert list(registry.codex_hooks(project)) == [("session_start:0:0", by_codex)]


def test_codex_is_asked_to_trust_the_project_and_then_each_hook(cli, project, tmp_path):
    assert "trust the project" in cli("setup", "codex").stderr
    config = f"[projects.'{project}']\ntrust_level = 'trusted'\n"
    plant(tmp_path / "home", {".codex/config.toml": config})
    assert "skips hooks" in cli("setup").stderr
    for place, digest in registry.codex_hooks(project):
        config += f"[hooks.state.'{project / '.codex/hooks.json'}:{place}']\ntrusted_hash = '{digest}'\n"
    plant(tmp_path / "home", {".codex/config.toml": config})
    assert "trust" not in cli("setup").stderr
    hooks = project / ".codex/hooks.json"
    hooks.write_text(hooks.read_text("utf-8").replace("30", "31"))
    assert "skips hooks" in cli("setup").stderr


@posix_only
@pytest.mark.anyio
async def test_from_an_empty_repository_to_the_next_briefing(repo, cli, tmp_path):
    cli("setup", *CLIENTS)
    started = []
    for name, client in CLIENTS.items():
        load = tomllib.loads if client.config.file.endswith(".toml") else jsonc.load
        settings = load((repo / client.config.file).read_text("utf-8"))
        entry = settings[client.config.table]["okf"]
        words = [entry["command"], *entry["args"]] if "args" in entry else entry["command"]
        command = [word.replace("${workspaceFolder}", str(repo)) for word in words]
        if command in started:  # One real process shows that this command works.
            connection = connect(repo, *command[command.index("serve") + 1 :], name=f"like-{name}")
        else:
            connection = connect(repo, command=command, name=f"like-{name}")
            started.append(command)
        async with connection as agent:
            await agent("memory_get_last")
            done = await agent("memory_update_last", content=f"{name} was here.", decisions=[f"Chose {name}, at last."])
            assert done["warnings"] == []
    (tmp_path / "t.jsonl").write_text(said("user", "Mind the zebra."))
    printed = {}
    hooks = json.loads((repo / ".claude/settings.json").read_text("utf-8"))["hooks"]
    for event, (group,) in hooks.items():
        payload = {
            "session_id": "s",
            "transcript_path": str(tmp_path / "t.jsonl"),
            "cwd": str(repo),
            "hook_event_name": event,
        }
        command = group["hooks"][0]["command"]
        done = subprocess.run(
            command, shell=True, input=json.dumps(payload), cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0
        assert done.stderr == ""
        printed[event] = done.stdout
    assert f"{name} was here." in printed["SessionStart"]
    assert printed["PreCompact"] == ""
    async with connect(repo) as agent:
        await agent("memory_get_last")
        for wanted in (
            f"by like-{name}/1.2 on main",
            "Mind the zebra.",
            *(f"Chose {name}, at last." for name in CLIENTS),
        ):
            assert wanted in agent.text
        await agent("memory_session", action="read_capture")
        await agent("memory_session", action="distill", facts=["There is a zebra."])
        assert (await agent("memory_review", action="drafts"))["results"][0]["content"].startswith("There is a zebra.")
        names = [prompt.name for prompt in (await agent.client.list_prompts()).prompts]
        assert names == ["resume", "handoff", "learn", "distill", "organise"]
        assert "memory_get_last" in (await agent.client.get_prompt("resume")).messages[0].content.text


def test_the_help_names_every_client(cli):
    text = cli("setup", "--help").stdout
    for name in CLIENTS:
        assert name in text


def test_only_the_named_clients_files_are_reported(vault):
    vault.setup(["gemini"])
    report = [(edit.path, edit.action) for edit in vault.setup(["cursor"])]
    assert report == [(".cursor/mcp.json", "created"), (".cursor/hooks.json", "created"), ("AGENTS.md", "unchanged")]
