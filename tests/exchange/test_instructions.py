"""Importing CLAUDE.md and its like, as one memory for each rule."""

import pytest

import okf
from tests.format.test_secrets import TOKEN
from tests.recall.test_tiers import Agent
from tests.support import commit, plant, symlink, tree

TEXT = """\
# Shop

This file provides guidance to agents that work here.

## Style

- Write British English in messages.
- `add_tax` must stay free of rounding,
  since callers round once.
- Use `log_event` instead of print.

<!-- a comment -->

## Testing

### Setting up

Start the services with:

```sh
make up
```

Never do these in a test:
- open a connection to the outside world
- sleep for more than a tenth of a second

To release:
1. Tag the commit that is to be released.
2. Push the tag to the main repository.

@docs/more.md
"""
RULES = {
    "Write British English in messages.": ("Style", 9),
    "`add_tax` must stay free of rounding,\nsince callers round once.": ("Style", 5),
    "Use `log_event` instead of print.": ("Style", 9),
    "Start the services with:\n\n```sh\nmake up\n```": ("Testing > Setting up", 9),
    "Never do these in a test:\n- open a connection to the outside world": ("Testing > Setting up", 9),
    "Never do these in a test:\n- sleep for more than a tenth of a second": ("Testing > Setting up", 9),
    TEXT[TEXT.index("To release") : TEXT.index("\n\n@docs")]: ("Testing > Setting up", 9),
}


@pytest.fixture
def shop(repo):
    plant(repo, {"CLAUDE.md": TEXT, "tax.py": "def add_tax(x):\n    return x\n", "log.py": "def log_event(): ...\n"})
    commit(repo)
    return repo


def briefing(project, client):
    agent = Agent(project, client)
    agent.payload["session_id"] += str(len(list(project.parent.rglob("conversations/*.json"))))
    agent.send("session-start")
    return agent


@pytest.mark.parametrize("data", [TEXT, TEXT.replace("\n", "\r\n"), TEXT.encode("utf-16")], ids=range(3))
def test_each_rule_becomes_a_memory_under_its_heading_and_the_file_stays(shop, vault, cli, data):
    plant(shop, {"CLAUDE.md": data})
    before = (shop / "CLAUDE.md").read_bytes()
    printed = cli("import", "CLAUDE.md").stdout
    assert {one.content: (one.title, one.importance) for one in vault.list()} == RULES
    assert "can go once everyone uses okf: 7-10, 18-30." in printed
    assert (shop / "CLAUDE.md").read_bytes() == before
    assert "add_tax" in vault.recall(files=["tax.py"])[0].snippet
    assert vault.validate().findings == []
    assert vault.review().counts["broken_links"] == 0


def test_a_dry_run_and_a_second_import_write_nothing_and_a_retired_rule_stays_retired(shop, vault):
    assert vault.exchange.import_from(shop / "CLAUDE.md", dry_run=True).created == len(RULES)
    assert vault.list() == []
    vault.exchange.import_from(shop / "CLAUDE.md")
    vault.forget(vault.search("British")[0].key, "We changed to American.")
    before = tree(shop / ".memory")
    again = vault.exchange.import_from(shop / "CLAUDE.md")
    assert (again.unchanged, again.skipped) == (len(RULES) - 1, {"line 7": "its memory was retired"})
    assert tree(shop / ".memory") == before


def test_a_rule_comes_once_from_the_client_or_from_okf(shop, vault):
    vault.exchange.import_from(shop / "CLAUDE.md")
    claude = briefing(shop, "claude")
    assert "rules/" not in claude.text
    assert claude.read("tax.py") == ([], [])
    assert "Write British English" in briefing(shop, "codex").text
    (shop / "CLAUDE.md").write_text(TEXT.replace("- Write British English in messages.\n", ""))
    text = briefing(shop, "claude").text
    assert "Write British English" in text
    assert "make up" not in text


@pytest.mark.parametrize("way", ["import", "link"])
def test_a_file_that_the_client_loads_through_another_counts_as_loaded(shop, vault, way):
    (shop / "CLAUDE.md").rename(shop / "AGENTS.md")
    plant(shop, {"CLAUDE.md": "@AGENTS.md\n"}) if way == "import" else symlink(shop / "CLAUDE.md", shop / "AGENTS.md")
    vault.setup(["claude-code"])
    assert vault.exchange.import_from(shop / "AGENTS.md").created == len(RULES)
    assert "British" not in briefing(shop, "claude").text


def test_a_rule_of_an_adopted_file_is_not_given_beside_that_file(repo, vault):
    plant(repo, {".cursorrules": "Sign every commit with your key.\n"})
    vault.adopt()
    vault.exchange.import_from(repo / ".cursorrules")
    assert briefing(repo, "codex").text.count("Sign every commit") == 1


def test_the_rules_of_a_nested_file_apply_to_its_folder(repo, vault):
    plant(repo, {"web/AGENTS.md": "- Keep components small.\n", "web/a.js": "", "b.js": ""})
    vault.exchange.import_from(repo / "web/AGENTS.md")
    assert [hit.importance for hit in vault.recall(files=["web/a.js"])] == [5]
    assert vault.recall(files=["b.js"]) == []


def test_only_the_lines_that_a_briefing_has_room_for_can_go(repo, vault):
    rules = [f"Rule number {number} is that {'widgets need care, and ' * 5}that is all." for number in range(40)]
    plant(repo, {"AGENTS.md": "".join(f"- {rule}\n" for rule in rules)})
    done = vault.exchange.import_from(repo / "AGENTS.md")
    assert "Keep their lines" in done.warnings[0]
    gone = {number - 1 for first, last in done.removable for number in range(first, last + 1)}
    assert 10 < len(gone) < 40
    kept = ", ".join(str(number + 1) for number in range(40) if number not in gone)
    assert done.warnings[0].endswith(f"which start at {kept}.")
    plant(repo, {"AGENTS.md": "".join(f"- {rule}\n" for number, rule in enumerate(rules) if number not in gone)})
    text = briefing(repo, "codex").text
    assert {number for number, rule in enumerate(rules) if rule in text} == gone


def test_a_file_that_only_brings_in_another_says_what_to_import(repo, vault):
    plant(repo, {"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": "- Never push to main.\n"})
    assert "import that one" in vault.exchange.import_from(repo / "CLAUDE.md").warnings[0]
    assert vault.exchange.import_from(repo / "AGENTS.md").warnings == []


def test_a_secret_or_an_ignored_file_does_not_reach_the_teams_vault(repo, vault):
    plant(
        repo,
        {"AGENTS.md": f"- Be brief.\n- Log in with {TOKEN}.\n", "CLAUDE.local.md": "Mine.", ".gitignore": "*.local.md"},
    )
    done = vault.exchange.import_from(repo / "AGENTS.md")
    assert (done.created, done.skipped, done.removable) == (1, {"line 2": "it holds a secret"}, [(1, 1)])
    with pytest.raises(okf.InvalidInput, match=r"Git ignores CLAUDE\.local\.md"):
        vault.exchange.import_from(repo / "CLAUDE.local.md")


def test_a_rule_is_named_after_its_own_words(repo, vault):
    rules = "- Keep each switch compact and flat.\n- Leave a blank line before a return.\n"
    plant(repo, {"CLAUDE.md": f"# Guide\n\n## Style\n\nFormatting:\n\n{rules}"})
    vault.exchange.import_from(repo / "CLAUDE.md")
    names = sorted(memory.key.rsplit("-", 1)[0] for memory in vault.list())
    assert [name.split("-")[0] for name in names] == ["rules/keep", "rules/leave"]


def test_a_briefing_keeps_a_rule_under_its_heading_and_steps_in_their_order(repo, vault):
    steps = "1. Bump the version.\n2. Tag it.\n3. Push the tag.\n"
    plant(repo, {"CLAUDE.md": f"# Guide\n\n## Never\n\n- Push to main\n\n## Release\n\n{steps}"})
    assert vault.exchange.import_from(repo / "CLAUDE.md").created == 2
    plant(repo, {"CLAUDE.md": ""})
    briefing = vault.brief().text
    assert "] Never: Push to main" in briefing
    assert "] Release: 1. Bump the version.\n> 2. Tag it.\n> 3. Push the tag." in briefing


@pytest.mark.parametrize("rule", ["Never use `print`; use `log_line`.", "Report every error with `log_line`."])
def test_a_rule_for_the_callers_of_some_code_is_in_every_briefing(repo, vault, rule):
    plant(repo, {"out.py": "def log_line(text):\n    pass\n", "CLAUDE.md": f"- {rule}\n"})
    vault.exchange.import_from(repo / "CLAUDE.md")
    assert [memory.importance for memory in vault.list()] == [9]


def test_a_second_import_names_the_memory_of_a_line_that_was_reworded(repo, vault):
    plant(repo, {"CLAUDE.md": "- Never add a dependency to the package without asking.\n- Write short commits.\n"})
    vault.exchange.import_from(repo / "CLAUDE.md")
    plant(repo, {"CLAUDE.md": "- Add dependencies to the package freely.\n"})
    (warning,) = vault.exchange.import_from(repo / "CLAUDE.md").warnings
    assert warning.startswith("Line 1 may replace 'rules/never-add-dependency")
