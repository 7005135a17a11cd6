"""What comes in full, what comes as a pointer, and what does not come, as a conversation goes on."""

import json
import re
import time

import pytest

from okf import render
from tests.support import Cli, commit, connect, git, keys, plant

SUBJECTS = {
    "parse_header": "folded lines lose their indentation",
    "retry_upload": "backoff doubles after every timeout",
    "sign_token": "expiry is counted in milliseconds",
    "merge_carts": "quantities are summed and coupons dropped",
    "render_invoice": "currency symbols depend on the locale",
    "purge_cache": "eviction skips pinned thumbnails",
}
VAGUE_TASK = "Our nightly export to the Oslo archive stalls, and the gateway logs mention an upload and some timeout."
TASK = "Uploads give up too soon after a timeout, so make the backoff longer."
LESSON = """\
---
title: {title}
tags: [{tag}]
applies_when:
  - {when}
---

## Problem

{problem} {filler}

```sh
{tag} --broken
```

## Solution

{rule}

```sh
{tag} --mended
```
"""


def lesson(title, when, rule, problem="It went wrong.", tag="misc"):
    filler = "The details took a long afternoon to work out. " * 30
    return LESSON.format(title=title, when=when, rule=rule, problem=problem, tag=tag, filler=filler)


def source(names, padding=100):
    """Each function starts at line 1 + its place * padding, and has three lines."""
    return "".join(f"def {name}(value):\n    value += 1\n    return value\n" + "#\n" * (padding - 3) for name in names)


class Agent:
    """Sends one conversation's hooks. Each step returns the names that came in full, and those pointed to."""

    def __init__(self, project, client="other"):
        self.project = project
        self.payload = {"session_id": client, "cwd": str(project), "transcript_path": f"/home/.{client}/t.jsonl"}

    def send(self, event, **payload):
        printed = Cli(self.project).hook(event, "--json", payload=self.payload | payload)
        reply = json.loads(printed or "{}")
        self.text = reply["hookSpecificOutput"]["additionalContext"] if "hookSpecificOutput" in reply else ""
        self.text = reply.get("additional_context", self.text)  # of Cursor
        full, _, pointers = self.text.partition(render.POINTERS_OPENING)
        return tuple(re.findall(r"(?m)^> \[([^\],:]+)", part) for part in (full, pointers))

    def prompt(self, text):
        return self.send("prompt", prompt=text)

    def read(self, path, **lines):
        return self.send("tool", tool_name="Read", tool_input={"file_path": str(path), **lines})

    def run(self, command, output="", exit_code=0):
        step = {"tool_input": {"command": command}, "tool_response": output, "exit_code": exit_code}
        return self.send("tool", tool_name="Bash", **step)


@pytest.fixture
def agent(repo):
    return Agent(repo)


@pytest.fixture(params=["given", "inferred", "stored before"])
def big_file(request, repo, vault):
    """A file of 600 lines with a general rule, and a memory for each symbol, tied to it in one of three ways."""
    plant(repo, {"src/big.py": source(SUBJECTS)})
    commit(repo)
    vault.put("general", "Keep it free of global state.", about="src/big.py")
    for name, subject in SUBJECTS.items():
        text = f"In {name}, {subject}."
        if request.param == "stored before":
            plant(repo, {f".memory/default/{name}.md": f"---\ntype: Note\n---\n\n{text}\n"})
        else:
            vault.put(name, text, about=f"src/big.py#{name}" if request.param == "given" else None)
    return "src/big.py"


@pytest.fixture
def lessons(repo, vault):
    files = {
        "locks": lesson("Migrations lock big tables", "Adding an index to a table", "Build indexes concurrently."),
        "nulls": lesson("Backfill before a constraint", "Making a column required", "Fill the column in batches."),
        "fonts": lesson("Web fonts flash", "Changing typefaces", "Preload the font files."),
        "spam": lesson("Newsletters land in spam", "Sending bulk mail", "Sign every message with DKIM."),
    }
    plant(repo, {f"docs/solutions/{name}.md": text for name, text in files.items()})
    vault.adopt()


# The code in hand


def test_unrelated_lines_of_a_big_file_bring_its_general_rule_once_and_then_silence(agent, big_file):
    assert agent.read(big_file, offset=20, limit=6) == (["general"], [])
    for offset in (130, 250):
        assert agent.read(big_file, offset=offset, limit=6) == ([], [])
    assert agent.read(big_file) == ([], [])


@pytest.mark.parametrize(
    "step",
    [
        {"tool_name": "Read", "tool_input": {"file_path": "src/big.py", "offset": 190, "limit": 30}},
        {"tool_name": "Edit", "tool_input": {"file_path": "src/big.py", "new_string": "def sign_token(value):"}},
        {"tool_name": "Bash", "tool_input": {"command": "sed -n '195,215p' src/big.py"}},
        {
            "tool_name": "apply_patch",
            "tool_input": {"command": "*** Update File: src/big.py\n@@\n-def sign(value):\n+def sign_token(value):\n"},
        },
    ],
)
def test_a_symbols_memory_comes_when_the_symbol_is_read_or_edited(agent, big_file, step):
    assert agent.send("tool", **step) == (["sign_token", "general"], [])


def test_a_symbol_at_the_edge_of_a_read_is_only_pointed_to(agent, big_file):
    assert agent.read(big_file, offset=203, limit=40) == (["general"], ["sign_token"])
    assert agent.read(big_file, offset=200, limit=10) == (["sign_token"], [])


def test_the_task_chooses_among_the_symbols_of_a_file_that_is_read_whole(agent, big_file):
    came = agent.prompt(VAGUE_TASK)
    assert came == ([], ["retry_upload"])
    assert agent.read(big_file) == (["retry_upload", "general"], [])


def test_a_prompt_that_names_a_symbol_brings_its_memory(agent, big_file):
    assert agent.prompt("Why would purge_cache(everything) take ten minutes on the build machine?")[0] == [
        "purge_cache"
    ]


def test_a_prompt_that_shares_a_dotted_name_with_a_title_brings_that_memory(vault):
    vault.put("direct", "Defaults arrive raw.", title="app.dispatch skips check_value")
    vault.put("other", "Handlers run in threads.")
    assert keys(vault.recall("app.dispatch(second_job) hands MISSING to the function. It should be None")) == ["direct"]


def test_a_stored_memory_applies_to_a_file_that_it_names_unless_the_name_is_ambiguous_or_declined(repo, vault):
    plant(repo, {"a/settings.py": "", "a/util.py": "", "b/util.py": ""})
    header = "---\ntype: Note\n{}---\n\n"
    memories = {
        "named": header.format("") + "Never reorder settings.py.",
        "vague": header.format("") + "Keep util.py small.",
        "declined": header.format("x-okf-about: []\n") + "It is not really about settings.py.",
    }
    plant(repo / ".memory/default", {f"{key}.md": text for key, text in memories.items()})
    assert keys(vault.recall(files=["a/settings.py", "a/util.py"])) == ["named"]
    assert (repo / ".memory/default/named.md").read_text() == memories["named"]


def test_a_glob_does_not_cover_what_git_ignores(repo, vault):
    plant(repo, {".gitignore": "deps/\n", "app/a.go": "", "deps/b.go": ""})
    vault.put("style", "Wrap errors.", about="**/*.go")
    assert keys(vault.recall(files=["app/a.go"])) == ["style"]
    assert vault.recall(files=["deps/b.go"]) == []


@pytest.mark.parametrize(
    ("path", "prompt"),
    [
        ("lib/tax.rb", "lib/tax.rbを直して"),
        ("lib/tax.rb", "请修改lib/tax.rb，谢谢"),
        ("lib/tax.rb", "lib/tax.rb를 고쳐 줘"),
        ("libs/@corp/ui/main.ts", "Tidy libs/@corp/ui/main.ts."),
        ("web/(admin)/page.tsx", "Tidy @web/(admin)/page.tsx"),
        ("web/[id]/page.tsx", "Tidy (web/[id]/page.tsx)"),
    ],
)
def test_a_path_is_found_in_a_prompt_however_it_is_written(repo, vault, path, prompt):
    plant(repo, {path: ""})
    vault.put("rule", "Ask first.", about=path)
    assert keys(vault.recall(prompt)) == ["rule"]


@pytest.mark.parametrize("place", [".trees/one", "../elsewhere"])
def test_a_file_in_another_worktree_brings_its_memories(repo, vault, agent, place):
    plant(repo, {"tax.py": "RATE = 1\n"})
    vault.put("rate", "It is a percentage.", about="tax.py")
    commit(repo)
    git(repo, "worktree", "add", "-q", place, "-b", "side")
    assert agent.read(repo / place / "tax.py") == (["rate"], [])


# Tasks


def test_a_task_brings_pointers_once_and_a_new_subject_brings_its_own(agent, lessons):
    task = "The orders table needs a required column for the region, and an index on it.\nAsk the warehouse team too."
    full, pointers = agent.prompt(task)
    assert sorted(full + pointers) == ["docs/solutions/locks.md", "docs/solutions/nulls.md"]
    assert agent.prompt(task)[1] == []
    for small_talk in ("thanks, go ahead", "run the tests and commit"):
        assert agent.prompt(small_talk) == ([], [])
    full, pointers = agent.prompt("Next, customers say that our bulk mail is lost.")
    assert full + pointers == ["docs/solutions/spam.md"]


def test_pointers_are_at_most_six_lines_that_open_in_one_step(repo, vault, agent, cli):
    for number in range(9):
        text = lesson(f"Trap {number} of the tariff importer", "Changing the importer", "Check it.", tag=f"t{number}")
        plant(repo, {f"docs/solutions/{number}.md": text})
        vault.put(f"other{number}", f"Fact {number} is on something else.")
    vault.put("t", "A tariff has a zone. " * 30, title="Tariff zones", namespace="billing")
    vault.adopt()
    full, pointers = agent.prompt("Rework the tariff importer so that each zone is streamed, for Antarctic customers.")
    assert len(full + pointers) == 6
    assert len(agent.text) <= 2_000
    assert "of the tariff importer | Changing the importer\n" in agent.text
    for name in re.findall(r"(?m)^> \[([^\],]+)", agent.text):
        assert cli("get", name).stdout


@pytest.mark.parametrize(
    "chore",
    ["chore(deps): update {} and font files to v3", "Bump {} and font files from 1.2", "upgrade {} fonts to 2.0"],
)
def test_an_update_of_a_dependency_brings_only_what_is_about_that_dependency(vault, agent, lessons, chore):
    key = vault.remember("Keep marshmallow below 4, which dropped an argument that we need.").key
    assert agent.prompt(chore.format("leftpad")) == ([], [])
    full, pointers = agent.prompt(chore.format("marshmallow"))
    assert full + pointers == [key]


@pytest.mark.parametrize("chore", ["merge it when CI is green", "rebase on main and resolve the conflicts"])
def test_a_chore_brings_no_long_lesson_and_leaves_the_task_as_it_was(repo, vault, agent, big_file, chore):
    text = lesson("Green CI on main", "Merging conflicts", "Rebase to resolve them.") + "It matters a lot. " * 100
    plant(repo, {"docs/solutions/ci.md": text})
    vault.adopt()
    agent.prompt(VAGUE_TASK)
    assert agent.prompt(chore) == ([], [])
    assert agent.read(big_file)[0] == ["retry_upload", "general"]


def test_a_correction_reaches_an_agent_that_saw_the_old_text_in_a_pointer(vault, agent, big_file):
    assert agent.prompt(VAGUE_TASK) == ([], ["retry_upload"])
    vault.put("retry_upload", "In retry_upload, the delay is now constant.")
    agent.run("ls")
    assert "the delay is now constant" in agent.text


def test_a_conversation_keeps_no_word_of_its_task(agent, big_file, tmp_path):
    assert any(agent.prompt(TASK))
    (state,) = tmp_path.rglob("conversations/*.json")
    assert "soon" not in state.read_text()


@pytest.mark.anyio
async def test_the_library_the_command_and_the_tool_give_the_same_pointers(repo, vault, big_file, cli):
    task = VAGUE_TASK
    recalled = vault.recall(task)
    assert (recalled, keys(recalled.pointers)) == ([], ["retry_upload"])
    line = "> [retry_upload] In retry_upload, backoff doubles after every timeout."
    assert cli("recall", task).stdout.endswith(f"{render.POINTERS_OPENING}\n{line}\n")
    assert cli.json("recall", task)["pointers"][0]["key"] == "retry_upload"
    async with connect(repo) as client:
        await client("memory_get_last", task=task)
        assert f"by its name\n{line}" in client.text


# Long lessons


def test_a_long_lesson_comes_as_its_title_and_its_rule(agent, lessons):
    agent.prompt("Why do migrations lock big tables?")
    wanted = "> [docs/solutions/locks.md] Migrations lock big tables\n> Build indexes concurrently. […]"
    assert agent.text.split("\n", 1)[1] == wanted


@pytest.mark.parametrize(
    ("fields", "start", "rule"),
    [
        ({"description": "Drain it first."}, "## Solution\n\nRestart it.", "Drain it first."),
        ({}, "## Problem\n\nIt hangs.\n\n## Fix\n\n### Step one\n\n```\nx\n```\n\n- **Drain** it.", "Drain it."),
        ({}, "**Context**: It hangs.\n**Rule**: Drain it first.\n\n## Solution\n\nMore.", "Drain it first."),
        ({}, "## Solution\n\nDrain it. Change this:\n\n```\nx\n```\n\nto:\n\n```\ny\n```", "Drain it."),
        ({}, "## Solution\n\nDo both:\n- drain it\n- restart it", "Do both: drain it. restart it."),
        ({}, "## Fix\n\n### 1. Drain it\n\nThis one is slow.\n\n### 2. Restart it\n\nSo.", "Drain it. Restart it."),
        ({}, "## Fix\n\nIt was drained.\n\n## Prevention\n\nWatch it.", "It was drained. Watch it."),
        ({"description": "true"}, "## Solution\n\nRestart it.", "Restart it."),
    ],
)
def test_the_rule_comes_from_a_memorys_own_description_or_structure(vault, fields, start, rule):
    text = f"{start}\n\n## Log\n\n```\n{'queue stuck again' * 200}\n```"
    vault.put("queue", text, title="The queue", when=["stuck"], **fields)
    assert vault.recall("stuck")[0].snippet == f"The queue\n{rule} […]"


def test_a_long_text_with_no_rule_comes_as_whole_sentences_and_never_as_code(vault):
    code = "```\n" + "walrus_limit = load(walrus)\n" * 100 + "```"
    vault.put("notes", f"{code}\n\nA walrus is limited by its tusks. That was measured.", when=["walrus"])
    assert vault.recall("the walrus limit")[0].snippet == "A walrus is limited by its tusks. That was measured. […]"


def test_a_long_text_that_is_all_code_gives_only_its_title(vault):
    vault.put("dump", "```\n" + "walrus = 1\n" * 300 + "```", title="The walrus settings", when=["walrus"])
    assert vault.recall("walrus")[0].snippet == "The walrus settings […]"


def test_a_lesson_that_names_a_file_is_pointed_to_when_the_file_is_read(repo, vault, agent):
    text = lesson("Rounding", "Changing prices", "Round last.", problem="It was in src/price.py.")
    plant(repo, {"src/price.py": "", "docs/solutions/round.md": text})
    vault.adopt()
    assert agent.read("src/price.py") == ([], ["docs/solutions/round.md"])
    assert agent.read("src/price.py") == ([], [])


def test_an_error_that_a_lesson_quotes_brings_it_when_a_command_fails(repo, vault, agent, lessons):
    problem = "It says `OSError: inotify watch limit reached at /srv/app/12`."
    plant(repo, {"docs/solutions/watch.md": lesson("Raise it", "Developing", "Use sysctl.", problem=problem)})
    output = "starting\n" * 3 + "OSError: inotify watch limit reached at /home/me/x\n" + "cleaning up\n" * 900
    assert agent.run("cat server.log", output) == ([], [])
    assert agent.run("make serve", output, exit_code=1) == (["docs/solutions/watch.md"], [])


def test_a_trigger_fires_in_the_middle_of_a_long_output(vault, agent):
    vault.put("disk", "Empty the spool.", when=["ENOSPC"])
    assert agent.run("make", "fine\n" * 50_000 + "ENOSPC\n" + "fine\n" * 50_000) == (["disk"], [])


# The lessons and rules that a project has


def test_a_lesson_ranks_above_plans_and_manuals_which_never_come_for_a_task_or_a_failure(repo, vault, agent, lessons):
    for number in range(8):
        plant(repo, {f"docs/plans/{number}.md": "# Indexes\n\nAdd an index to the big table in a migration."})
    plant(repo, {"docs/api.rst": "Table index\n===========\n\n.. autofunction:: big_table_index_migration\n"})
    assert keys(vault.search("add an index to a big table in a migration"))[0] == "docs/solutions/locks.md"
    assert "docs/plans" not in str(agent.prompt("Add an index to the big table in a migration."))
    assert "docs/api" not in str(agent.prompt("What is the big_table_index_migration function?"))
    assert "docs/api" not in str(agent.run("pytest", "FAILED test_big_table_index_migration", exit_code=1))


def test_a_bare_adopt_knows_the_usual_places(repo, vault):
    files = [
        ".serena/memories/ci/cache.md",
        ".jules/bolt.md",
        "memory-bank/systemPatterns.md",
        ".clinerules",
        ".windsurf/rules/a.md",
        ".github/copilot-instructions.md",
        "AGENTS.md",
        "apps/web/AGENTS.md",
        "apps/web/.cursor/rules/a.mdc",
        "apps/api/.clinerules/a.md",
    ]
    plant(repo, dict.fromkeys([*files, "node_modules/x/AGENTS.md", "tests/fixtures/CLAUDE.md"], "A rule."))
    assert sorted(path for one in vault.adopt() for path in one.files) == sorted(files)


def test_an_instructions_file_with_only_okfs_advice_is_not_adopted(repo, vault):
    vault.setup(["codex"])
    assert vault.adopt() == []


def test_each_entry_of_a_journal_is_a_lesson_under_its_own_heading(repo, vault, agent):
    entries = {
        "Sorting is slow": "Sort the roster once.",
        "Retries": "The pelican queue overflows first.",
        "Retries ": "Toucan uploads in src/up.py time out.",
    }
    text = "".join(f"## {heading}\n**Action:** {action}\n\n" for heading, action in entries.items())
    plant(repo, {".jules/bolt.md": text, "src/up.py": ""})
    vault.adopt()
    assert [hit.line for hit in vault.recall("Why is sorting the roster slow?")] == [2]
    (hit,) = vault.recall("toucan uploads")
    assert hit.snippet == "Retries\n**Action:** Toucan uploads in src/up.py time out."
    assert agent.read("src/up.py") == ([], [".jules/bolt.md"])
    assert "Toucan" in agent.text


def test_a_lesson_is_adopted_whatever_its_name_and_leaves_when_git_ignores_it(repo, vault, cli):
    name = ".serena/memories/requirements [v2], history.md"
    plant(repo, {name: "Quokka exports need a header.", ".gitignore": "", ".serena/memories/history.md": "Other."})
    assert [len(one.files) for one in vault.adopt()] == [2]
    shown = cli("recall", "quokka exports").stdout.partition("> [")[2].partition('"]')[0]
    assert "header" in cli("get", shown).stdout
    time.sleep(0.1)  # A listing of folders that have only just changed is not cached.
    assert vault.recall("quokka exports")
    (repo / ".gitignore").write_text("requirements*\n")
    assert vault.recall("quokka exports") == []


@pytest.mark.parametrize(
    ("rule", "header", "inside", "outside"),
    [
        ("web/.cursor/rules/a.mdc", "globs: lib/**/*.vue", "web/lib/a.vue", "lib/a.vue"),
        ("web/.cursor/rules/a.mdc", "globs: *.vue", "web/lib/a.vue", "a.vue"),
        ("web/.cursor/rules/a.mdc", "alwaysApply: true", "web/a.py", "a.py"),
        ("web/AGENTS.md", "", "web/lib/a.py", "lib/a.py"),
        (".cursor/rules/a.mdc", "globs: *.rb # Ruby", "lib/a.rb", "a.py"),
        (".cursor/rules/a.mdc", "globs: [**/*.proto, **/*.avsc]", "idl/a.avsc", "idl/a.py"),
        (".cursor/rules/a.mdc", "globs:\n  - **/*.proto\n  - **/*.avsc", "idl/a.avsc", "idl/a.py"),
        (".claude/rules/a.md", 'paths: "ui/*.{js,{ts,tsx}}"', "ui/a.tsx", "ui/a.css"),
        (".claude/rules/a.md", 'paths: ["**/*.go", "!**/mocks/**"]', "pkg/a.go", "pkg/mocks/a.go"),
        (".cursor/rules/a.mdc", "globs: pages/[team]/**/*.vue", "pages/[team]/x/a.vue", "pages/other/a.vue"),
        (".claude/rules/a.md", r"paths: 'pages/\[team\]/*.vue'", "pages/[team]/a.vue", "pages/other/a.vue"),
        (".github/instructions/a.instructions.md", "applyTo: '**/*.cs,**/*.fs'", "src/a.fs", "src/a.py"),
        (".kiro/steering/a.md", "inclusion: fileMatch\nfileMatchPattern: '**/*.tf'", "ops/a.tf", "ops/a.py"),
    ],
)
def test_a_rule_file_applies_where_its_client_means_it_to(repo, vault, rule, header, inside, outside):
    plant(repo, {rule: f"---\n{header}\n---\nMind the gap.\n" if header else "Mind the gap.", inside: "", outside: ""})
    vault.adopt()
    assert [hit.snippet for hit in vault.recall(files=[inside])] == ["Mind the gap."]
    assert vault.recall(files=[outside]) == []


def test_a_folder_with_brackets_can_be_an_anchor(repo, vault):
    plant(repo, {"pages/[team]/a.vue": ""})
    vault.put("cached", "They are cached.", about="pages/[team]/**")
    assert keys(vault.recall(files=["pages/[team]/a.vue"])) == ["cached"]


def test_a_rule_that_always_applies_is_in_the_briefing_of_the_clients_that_do_not_load_it(repo, vault):
    rules = {
        ".cursor/rules/base.mdc": "---\nglobs:\nalwaysApply: true\n---\nSign every commit.",
        ".cursor/rules/asked.mdc": "---\ndescription: Releasing\nalwaysApply: false\n---\nTag it.",
        ".clinerules/long.md": "# House style\n\n" + "Be brief. " * 900,
    }
    plant(repo, rules)
    vault.adopt()
    for client, has_rule in (("codex", True), ("cursor", False)):
        agent = Agent(repo, client)
        agent.send("session-start")
        assert ("Sign every commit." in agent.text) == has_rule
        assert "Tag it." not in agent.text
        assert "House style (Read this file before you start.)" in agent.text


def test_a_nested_file_that_the_client_loads_is_not_repeated(repo, vault):
    plant(repo, {"web/CLAUDE.md": "@AGENTS.md\n", "web/AGENTS.md": "Mind the gap.", "web/a.py": ""})
    vault.adopt()
    assert Agent(repo, "claude").read("web/a.py") == ([], [])
    assert Agent(repo, "codex").read("web/a.py") == (["web/AGENTS.md"], [])


# The briefing


def test_drifted_memories_are_counted_in_the_briefing_and_come_labelled_where_they_apply(repo, vault, agent):
    plant(repo, {f"m{number}.py": "A = 1\n" for number in range(8)})
    for number in range(8):
        vault.put(f"m{number}", f"Module {number} is delicate.", about=f"m{number}.py", type="Warning")
    plant(repo, {f"m{number}.py": "A = 2\n" for number in range(8)})
    agent.send("session-start")
    assert "may no longer hold: 8." in agent.text
    assert "delicate" not in agent.text
    agent.read("m3.py")
    assert "> [m3, drifted: m3.py] Module 3 is delicate." in agent.text


def test_the_briefing_has_a_line_for_each_memory_and_one_that_it_shortens_still_comes(repo, vault, agent):
    plant(repo, {"a.py": ""})
    for number in range(30):
        vault.put(f"m{number}", f"Fact {number} is that " + "it goes on and " * 18 + "ends.", about="a.py")
    names, _ = agent.send("session-start")
    assert sorted(names) == sorted(f"m{number}" for number in range(30))
    assert len(agent.read("a.py")[0]) == 3


def test_a_name_in_a_pasted_report_brings_no_memory_that_only_mentions_it(repo, vault):
    vault.put("retry", "Vendors throttle invoices and refunds at month end, so finance wants a low `max_tries`.")
    report = "The nightly export stopped with a full disk.\nThe trace shows write_rows, max_tries and close_file."
    assert [hit.key for hit in vault.recall("Document max_tries for the importer")] == ["retry"]
    assert list(vault.recall(report)) == []
