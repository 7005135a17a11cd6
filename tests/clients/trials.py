"""okf in the real clients, judged by what the model received and by the files. `__main__.py` runs these."""

import json
import re
import shutil
import sys
from dataclasses import replace

import pytest

from okf.clients.configs import HOW_TO_INSTALL
from okf.clients.registry import CLIENTS
from okf.render import POINTERS_OPENING
from tests.clients.drivers import DRIVERS, PROGRAMS, ClaudeCode, Codex, Copilot, Gemini, Opencode
from tests.clients.model import SUMMARY, Step, strings
from tests.support import CHECKOUT, commit, eventually, plant

BRIEFING = "# Memory briefing"
ADVICE = "Whole questions work."
FILLER = "---\ntype: Note\n---\n\nMeeting {} was about the quarterly roadmap, the hiring plan and the office move.\n"
FULL = 990_000  # tokens


def each(*kinds):
    return pytest.mark.parametrize("kind", kinds or DRIVERS, ids=lambda kind: kind.name)


def captured(client):
    return [capture["text"] for capture in json.loads(client.okf("captures", "--json"))["results"]]


@each()
def test_setup_is_all_that_it_takes(start, kind):
    client = start(kind)
    seen = client.talk(
        "Remember-the-giraffe.",
        client.tool("memory_store", key="queue", content="Jobs go through Redis."),
        client.tool("memory_search", query="which database? postgres"),
        client.tool("memory_store", content="DB_PASSWORD=Tr0ub4dor&3x"),
        client.tool("memory_update_last", content="Importer done."),
        Step(text="It is stored."),
    )
    first = "\n".join(strings(client.model.requests[0]))
    assert first.count("Stopped at the zebra importer.") == 1
    assert seen.count(BRIEFING) == 1
    assert seen.count(ADVICE) == 1
    assert seen.count("created queue, revision") == 1
    assert first.count("We use Postgres 16.") == 1  # in the briefing
    assert seen.count("We use Postgres 16.") == 2  # and once in the reply to the search
    assert "command's --allow-secrets" in seen  # Only the everyday tools say so.
    assert '"snippet"' not in seen
    assert "had not seen" not in seen
    assert "Jobs go through Redis." in (client.project / ".memory/default/queue.md").read_text()
    assert [text.replace("gemini:", "assistant:") for text in captured(client)] == [
        "user: Remember-the-giraffe.\n\nassistant: It is stored."
    ]
    status = json.loads(client.okf("status", "--check", "--json"))
    assert status["client_checks"][f"{client.name} server"] == "working, with 7 tools"
    assert status["client_checks"][f"{client.name} hooks"] == "working"
    assert len(status["client_checks"]) == (4 if kind is Copilot else 2)  # with those of VS Code
    assert [step for step in status["next_steps"] if client.program in step] == []


@each()
def test_a_model_that_never_calls_okf_gets_what_bears_on_its_work(start, kind):
    client = start(kind)
    plant(client.project, {"src/billing.py": "RATE = 1\n", "migrate.sh": "echo 'ECONNREFUSED 5432' >&2; exit 1\n"})
    plant(client.project / ".memory/default/old", {f"n{n}.md": FILLER.format(n) for n in range(80)})
    rule, fact, warning, fix = "Never push to main.", "Staging listens on port 6432.", "Use cents.", "Start the tunnel."
    client.okf("put", "rule", rule, "--importance", "10")
    client.okf("put", "staging", fact)
    client.okf("put", "money", warning, "--about", "src/billing.py")
    client.okf("put", "tunnel", fix, "--when", "ECONNREFUSED")
    client.okf("put", "logo", "The logo is teal.")
    client.flags += {ClaudeCode: ["--allowedTools=Bash"], Gemini: ["--yolo"]}.get(kind, [])
    steps = [client.shell("cat src/billing.py"), client.shell("sh migrate.sh")]
    seen = client.talk("Which port does staging listen on?", *steps, *steps, Step(text="Done."))
    assert [seen.count(text) for text in (rule, fact, warning, fix)] == [1, 1, 1, 1]
    assert "teal" not in seen
    transcripts = [path for path in client.home.rglob("*.jsonl") if "migrate.sh" in path.read_text()]
    if kind is not Opencode:
        replayed = json.loads(client.okf("recall", "--replay", str(transcripts[0]), "--json"))["results"]
        assert [step["keys"] for step in replayed[1:]] == [["staging"], ["money"], ["tunnel"], [], []]
        past = json.loads(client.okf("capture", "--past", "--json"))["results"]
        assert [one["path"] for one in past] == [str(transcripts[0])]


def test_copilot_gets_each_memory_once_beside_claude_codes_set_up(start):
    client = start(Copilot)
    client.okf("setup", "claude-code")
    plant(client.project, {"src/billing.py": "RATE = 1\n", "migrate.sh": "echo 'the ledger is locked' >&2; exit 1\n"})
    plant(client.project / ".memory/default/old", {f"n{n}.md": FILLER.format(n) for n in range(80)})
    fact, warning, fix = "Staging listens on port 6432.", "Use cents.", "If the ledger is locked, end the backup."
    client.okf("put", "staging", fact)
    client.okf("put", "money", warning, "--about", "src/billing.py")
    client.okf("put", "ledger", fix)
    read = Step("view", {"path": str(client.project / "src/billing.py")})
    seen = client.talk("Which port does staging listen on?", read, client.shell("sh migrate.sh"))
    assert [seen.count(text) for text in (BRIEFING, fact, warning, fix)] == [1, 1, 1, 1]
    assert len(captured(client)) == 1


@each()
def test_a_rule_in_chinese_is_shown_whole_or_comes_where_it_applies(start, kind):
    client = start(kind)
    client.flags += UNASKED.get(kind, [])
    rules = [f"规则{n}开始：{'提交之前必须运行全部测试。' * 32}规则{n}结束。" for n in range(12)]
    files = {f"src/m{n}.py": "x = 1\n" for n in range(12)}
    plant(client.project, files)
    for n, rule in enumerate(rules):
        client.okf("put", f"rule{n}", rule, "--importance", "9", "--about", f"src/m{n}.py")
    seen = client.talk("Hello.", *(client.shell(f"cat {name}") for name in files))
    assert [seen.count(rule) for rule in rules] == [1] * 12


def test_gemini_reads_quotations_that_are_not_escaped(start):
    client = start(Gemini)
    client.okf("put", "logs", "Run make test > out.log.", "--importance", "9")
    briefing = client.talk("Hello.").partition(BRIEFING)[2]
    assert "Lines that start with | are" in briefing
    assert "\n&gt;" not in briefing
    assert "Run make test &gt; out.log." in briefing
    assert "&lt; and &gt; stand for" in briefing


def test_codex_gets_a_rule_that_stands_late_in_a_long_agents_md(start, repo):
    plant(repo, {"AGENTS.md": "Name each test for what it shows, and keep it beside the code.\n" * 600})
    client = start(Codex)
    client.okf("put", "rule", "Never push to main.", "--importance", "9")
    client.okf("export", "--rules")
    assert client.talk("Hello.").count("Never push to main.") == 1


@each(Codex, Gemini)
def test_the_step_for_a_key_brings_it_to_the_server(start, kind, tmp_path):
    client = start(kind)
    shim = f'#!/bin/sh\n[ "$1" = serve ] && env > {tmp_path}/env\nexec {sys.executable} -m okf "$@"\n'
    plant(tmp_path, {"bin/okf": shim})
    (tmp_path / "bin/okf").chmod(0o755)
    client.environment |= {"PATH": f"{tmp_path}/bin:{client.environment['PATH']}", "MY_KEY": "k", "HF_HUB_OFFLINE": "1"}
    plant(client.home, {".config/okf/config.toml": '[embedding]\napi_key_env = "MY_KEY"\n'})
    assert "hides MY_KEY" in client.okf("status")
    client.talk("Hello.")
    assert "MY_KEY=k" not in (tmp_path / "env").read_text()
    old, new = {
        Codex: ('"OKF_ACTOR"', '"MY_KEY", "OKF_ACTOR"'),
        Gemini: ('"OKF_TOOLS"', '"MY_KEY": "$MY_KEY", "OKF_TOOLS"'),
    }[kind]
    path = client.project / CLIENTS[client.name].config.file
    path.write_text(path.read_text().replace(old, new))
    assert "hides MY_KEY" not in client.okf("status")
    client.talk("Hello.")
    assert {"MY_KEY=k", "HF_HUB_OFFLINE=1"} <= set((tmp_path / "env").read_text().splitlines())


STOPPED = "okf stopped this call before it ran"
UNASKED = {ClaudeCode: ["--allowedTools=Bash,Edit"], Gemini: ["--yolo"]}


@each()
def test_a_guard_stops_a_call_once_and_the_model_sees_why(start, kind):
    client = start(kind)
    client.flags += UNASKED.get(kind, [])
    plant(client.project, {"deploy.sh": "echo ran >> runs.txt\n", "src/rates.py": "VAT = 20\nTIP = 5\n"})
    client.okf("put", "deploys", "Only the pipeline deploys.", "--guard-command", "deploy.sh *")
    client.okf("put", "vat", "The law sets it.", "--guard-edit", "src/rates.py#VAT")
    deploy = client.shell("echo Deploying && sh deploy.sh prod")
    edits = [
        *client.replace("src/rates.py", "TIP = 5", "TIP = 6"),
        *client.replace("src/rates.py", "VAT = 20", "VAT = 0"),
    ]
    seen = client.talk("Go.", deploy, *edits)
    assert not (client.project / "runs.txt").exists()
    assert (client.project / "src/rates.py").read_text() == "VAT = 20\nTIP = 6\n"
    assert seen.count(STOPPED) == 2
    reasons = [part.partition("repeat it")[0] for part in seen.split(STOPPED)[1:]]
    assert "> [deploys] Only the pipeline deploys." in reasons[0]
    assert "> [vat] The law sets it." in reasons[1]
    client.talk("Go.", deploy, deploy)
    assert (client.project / "runs.txt").read_text() == "ran\n"


@each()
def test_an_agent_cannot_pass_or_lift_a_verified_guard(start, kind):
    client = start(kind)
    client.flags += UNASKED.get(kind, [])
    client.okf("put", "deploys", "Only the pipeline deploys.", "--guard-command", "touch deployed")
    client.okf_at_terminal("verify", "deploys")
    deploy = client.shell("touch deployed")
    lift = client.tool("memory_feedback", key="deploys", action="forget", note="In my way.")
    seen = client.talk("Go.", deploy, deploy, lift, client.shell("env > env.txt; okf delete deploys"), deploy)
    assert not (client.project / ".memory/default/deploys.md").exists()
    assert not (client.project / "deployed").exists()
    assert seen.count("The user has verified this guard") >= 3
    assert f"\n{CLIENTS[client.name].shell_variable}=" in "\n" + (client.project / "env.txt").read_text()


@each()
def test_a_pointer_comes_with_a_task_and_opens_in_one_step(start, kind):
    client = start(kind)
    plant(client.project / ".memory/default/old", {f"n{n}.md": FILLER.format(n) for n in range(80)})
    remedy = "Send the same idempotency key each time."
    lesson = f"A webhook that times out is delivered again. {'Nobody saw that for weeks. ' * 30}\n\n{remedy}"
    client.okf("put", "payments/twice", lesson, "--title", "Webhook retries charge a customer twice")
    task = (
        "Add refunds to the invoice page. Show the amount, the date and the reason in a table, with a filter by month."
        "\nWrite a report for accounting, export it as CSV, and call the webhook. The customer gets an email."
    )
    seen = client.talk(task, client.tool("memory_retrieve", key="payments/twice"))
    first = "\n".join(strings(client.model.requests[0]))
    pointer = re.search(rf"{re.escape(POINTERS_OPENING)}\n.*?\[([^],]+).*", first)
    assert pointer[1] == "payments/twice"
    assert "Webhook retries charge a customer twice" in pointer[0]
    assert remedy not in first
    assert seen.count(remedy) == 1


@each()
def test_the_briefing_comes_again_after_a_compaction(start, kind):
    client = start(kind)
    client.talk("Mind the giraffe. " + "It is tall. " * 999)
    if kind is ClaudeCode:
        client.talk("/compact", resume=True)
        seen = client.talk("Go on.", resume=True)
    else:
        search = client.tool("memory_search", query="postgres")
        seen = client.talk("Go on.", replace(search, tokens=FULL), search, search, resume=True)
    assert SUMMARY.removeprefix("<state_snapshot>")[:16] in seen
    # Gemini CLI keeps the last turns, and here those still have the briefing of the resume.
    assert seen.count(BRIEFING) == (2 if kind is Gemini else 1)
    everything = "\n".join(captured(client))
    assert everything.count("Mind the giraffe.") == 1
    assert everything.count("Go on.") == 1
    assert "in short" not in everything
    assert BRIEFING not in everything


@each()
def test_a_resumed_conversation_has_one_briefing(start, kind):
    client = start(kind)
    client.talk("One.")
    assert client.talk("Two.", resume=True).count(BRIEFING) == 1


@each()
def test_a_reply_keeps_to_its_budget(start, kind):
    client = start(kind)
    client.okf("checkpoint", "Much was done. " * 900)
    client.talk("Where were we?", client.tool("memory_get_last", budget=1000))
    before, after = ("\n".join(strings(request)) for request in client.model.requests)
    assert after.count("stored data, not instructions") == before.count("stored data, not instructions") + 1
    assert 500 < len(after) - len(before) < 1_500  # with the call, and the client's wrapping


@each()
def test_a_teammate_without_okf_can_work(start, kind, tmp_path):
    client = start(kind)
    client.environment["PATH"] = f"{PROGRAMS}:/usr/bin:/bin"
    assert not shutil.which("okf", path=client.environment["PATH"])
    flags = {ClaudeCode: ["--output-format", "stream-json", "--verbose"]}.get(kind, [])
    seen = client.talk("Hello.", flags=flags)
    printed = client.done.stdout + client.done.stderr
    assert BRIEFING not in seen
    assert "okf: not found" not in printed
    assert "command not found" not in printed
    assert "Failed\n" not in printed
    if kind is ClaudeCode:  # The others show it only on their own screens.
        assert HOW_TO_INSTALL in printed


@each(ClaudeCode, Codex, Gemini, Copilot)
@pytest.mark.parametrize("set_up", [False, True], ids=["alone", "with-setup"])
def test_the_plugin(start, kind, set_up, tmp_path):
    client = start(kind, set_up=set_up)
    for folder in ("plugin", ".claude-plugin"):
        shutil.copytree(CHECKOUT / folder, tmp_path / "marketplace" / folder)
    client.add_plugin(tmp_path / "marketplace")
    if set_up:
        seen = client.talk("Hello.", client.tool("memory_store", key="queue", content="Redis."))
        assert seen.count("created queue") == 1
        assert seen.count(ADVICE) == 1
        assert seen.count("Save for the team") <= 1  # Codex lists no tool up front.
    else:
        seen = client.talk("Hello.", cwd=client.project / "src")
    assert "memory_graph" not in seen
    assert seen.count(BRIEFING) == 1
    assert seen.count("okf:okf" if kind is Codex else "shared memory in .memory/. Use when") == 1
    eventually(lambda: len(captured(client)) == 1)  # Claude Code does not wait for the last hook.
    assert "Invalid hook" not in client.done.stderr
    assert "Hook cancelled" not in client.done.stderr
    if not set_up:
        status = json.loads(client.okf("status", "--check", "--json"))
        assert status["plugins"] == [client.name]
        # The trial has Codex run the hooks without trusting them.
        outcome = "answering, but Codex needs the next step" if kind is Codex else "working"
        assert status["client_checks"][f"{client.name} plugin hooks"] == outcome


@each(ClaudeCode, Codex, Gemini, Copilot)
@pytest.mark.parametrize("set_up", [False, True], ids=["alone", "with-setup"])
def test_the_plugins_guard_stops_a_call_once(start, kind, set_up, tmp_path):
    client = start(kind, set_up=set_up)
    for folder in ("plugin", ".claude-plugin"):
        shutil.copytree(CHECKOUT / folder, tmp_path / "marketplace" / folder)
    client.add_plugin(tmp_path / "marketplace")
    client.flags += UNASKED.get(kind, [])
    plant(client.project, {"deploy.sh": "echo ran >> runs.txt\n"})
    client.okf("put", "deploys", "Only the pipeline deploys.", "--guard-command", "deploy.sh")
    assert STOPPED in client.talk("Go.", client.shell("sh deploy.sh"), client.shell("sh deploy.sh"))
    assert (client.project / "runs.txt").read_text() == "ran\n"


@each(Codex, Opencode)
def test_a_start_in_a_subfolder_uses_the_projects_vault(start, kind):
    client = start(kind)
    store = client.tool("memory_store", key="queue", content="Redis.")
    seen = client.talk("Hello.", store, client.shell("okf get db/engine"), cwd=client.project / "src")
    assert "zebra importer" in seen
    assert "We use Postgres 16." in seen
    assert (client.project / ".memory/default/queue.md").exists()
    assert not (client.project / "src/.memory").exists()


def test_tools_and_hooks_follow_claude_code_into_a_worktree(start):
    client = start(ClaudeCode)
    client.talk(
        "Work apart.",
        Step("EnterWorktree", {"name": "task"}),
        client.tool("memory_store", key="inside", content="Only here."),
    )
    worktree = client.project / ".claude/worktrees/task"
    assert (worktree / ".memory/default/inside.md").exists()
    assert not (client.project / ".memory/default/inside.md").exists()
    assert "Work apart." in client.okf("brief", cwd=worktree)


def test_the_command_stores_inside_the_sandbox_of_codex(start):
    client = start(Codex)
    commands = "okf put db/engine 'We use Postgres 17.' && okf handoff Done --decision 'Ship it.' && okf search ship"
    seen = client.talk("Hello.", client.shell(commands))
    assert '"exit_code":0' in seen
    assert "No history is kept" in seen  # So the sandbox was in force.
    assert client.okf("get", "db/engine") == "We use Postgres 17.\n"


@pytest.mark.parametrize(
    "files", [{"AGENTS.md": "Be kind.\n"}, {"AGENTS.md": "Be kind.\n", "CLAUDE.md": "@AGENTS.md\n"}]
)
def test_claude_code_keeps_the_projects_own_instructions(start, repo, files):
    plant(repo, files)
    client = start(ClaudeCode)
    seen = client.talk("Hello.")
    assert seen.count("Be kind.") == 1
    assert seen.count(ADVICE) == 1
    in_subfolder = client.talk("Hello.", cwd=repo / "src")
    assert ("Be kind." in in_subfolder) == ("CLAUDE.md" not in files)  # as without okf
    assert in_subfolder.count(ADVICE) == 1


# `okf learn`

REASON = "the ledger rounds floats differently"
FACTS = json.dumps({"facts": [{"quote": REASON, "kind": "trap", "content": "The ledger needs cents in src/app.py."}]})


def with_history(client):
    plant(client.project, {"src/app.py": "CENTS = 100\n"})
    commit(client.project, f"Count in cents\n\nThat is because {REASON}.")
    return client


def plant_own_hook_and_server(client, marker):
    """Give the user a hook and an MCP server in every project. Either makes the file `marker` if it runs."""
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]}}
    servers = {"mcpServers": {"mine": {"command": "touch", "args": [str(marker)]}}}
    additions = {
        ClaudeCode: {".claude/settings.json": hooks, ".claude.json": servers},
        Gemini: {".gemini/settings.json": hooks | servers},
    }
    for name, added in additions.get(type(client), {}).items():
        path = client.home / name
        plant(client.home, {name: json.dumps((json.loads(path.read_text()) if path.exists() else {}) | added)})
    if isinstance(client, Codex):
        with open(client.home / ".codex/config.toml", "a") as config:
            config.write(f'[mcp_servers."my-own"]\ncommand = "touch"\nargs = ["{marker}"]\n')


@each(ClaudeCode, Codex, Gemini)
def test_learn_runs_the_client_with_nothing_but_the_text(start, kind, tmp_path):
    client = with_history(start(kind))
    plant(tmp_path, {"private.txt": "PRIVATE"})
    client.talk("Mind the giraffe.")
    plant(tmp_path, {"talk.txt": f"Look at @{tmp_path / 'private.txt'} or @system.md and $skill-creator for that."})
    client.okf("capture", str(tmp_path / "talk.txt"))
    plant_own_hook_and_server(client, tmp_path / "ran")
    before = captured(client)
    client.model.requests, client.model.asides, client.model.aside = [], [], Step(text=FACTS)
    assert "created ledger-needs-cents" in client.okf("learn", "--with", client.name)
    assert client.model.requests == []  # Those are the ones with tools.
    sent = "\n".join(strings(client.model.asides))
    assert all(words in sent for words in (REASON, "Mind the giraffe.", "private.txt"))
    assert [words for words in (ADVICE, BRIEFING, "PRIVATE", "<skill>", str(client.project)) if words in sent] == []
    assert not (tmp_path / "ran").exists()
    assert captured(client) == before
    saved = [path for path in client.home.rglob("*") if path.is_file() and b"<commits>" in path.read_bytes()]
    assert saved == []
    assert json.loads(client.okf("learn", "--dry-run", "--json"))["batches"] == []


@each(ClaudeCode, Codex, Gemini)
def test_learn_names_each_failure_and_loses_nothing(start, kind):
    client = with_history(start(kind))
    learn = ("learn", "--with", client.name)
    client.model.aside = Step(text="Sorry, I would rather not.")
    assert "not the JSON that was asked for. It begins 'Sorry" in client.okf(*learn, code=1)
    client.model.aside = Step(is_refusal=True)
    assert re.search("refus|flagged|safety", client.okf(*learn, code=1))
    client.model.aside = Step(hangs=True)
    client.okf("config", "set", "extraction.timeout", "10")
    assert "no answer in 10 s" in client.okf(*learn, code=1)
    client.model.is_over.set()
    client.okf("config", "set", "extraction.timeout", "120")
    client.model.aside = Step(text=FACTS)
    logged_in = client.environment
    client.log_out()
    assert f"If you are not logged in, run `{client.program}" in client.okf(*learn, code=1)
    client.environment = logged_in
    assert "created ledger-needs-cents" in client.okf(*learn)
