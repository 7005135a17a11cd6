"""When an agent is reminded to store something, and when it is left alone."""

import pytest

from okf.continuity.nudges import AFTER_FIX, AFTER_RULE
from tests.recall.test_tiers import Agent

RULE = "Add the export button. We never call the database from a view, by the way."


@pytest.fixture
def agent(repo, vault):
    return Agent(repo)


def said(agent, prompt):
    agent.prompt(prompt)
    return agent.text


def ran(agent, *commands, exit_code=0):
    for command in commands:
        agent.run(command, "output", exit_code)
    return agent.text


@pytest.mark.parametrize(
    "prompt",
    [
        RULE,
        "No, use the session fixture for that.",
        "That’s not how we name migrations.",
        "From now on, keep imports sorted.",
        "fix the typo, and always run make fmt before you commit",
        "Don't edit schema.sql by hand, it is generated.",
    ],
)
def test_a_rule_or_a_correction_brings_one_line(agent, prompt):
    assert said(agent, prompt) == AFTER_RULE


@pytest.mark.parametrize(
    "prompt",
    [
        "The spinner never stops, and the save always fails. Why?",
        "Never mind, do the second one.",
        "Rename the helper, but don't change its behaviour.",
        'The log says "Never call this from a thread". Find out who does.',
        "Explain this:\n```\n# Always close the handle.\n```",
        "no, the other file",
        "Is main a branch that we never push to?",
    ],
)
def test_an_ordinary_prompt_brings_none(agent, prompt):
    assert said(agent, prompt) == ""


def test_a_command_that_kept_failing_and_now_passes_brings_one_line(agent):
    assert ran(agent, "cd api && pytest -x tests/a.py", "pytest -q tests/a.py 2>&1 | tail", exit_code=1) == ""
    assert ran(agent, "pytest tests/b.py") == ""
    assert ran(agent, "TZ=UTC pytest tests/a.py") == AFTER_FIX
    assert ran(agent, "pytest tests/a.py") == ""


@pytest.mark.parametrize("failures", [["make"], ["grep x a.py", "grep x a.py"]])
def test_one_failure_or_a_search_that_found_nothing_brings_none(agent, failures):
    ran(agent, *failures, exit_code=1)
    assert ran(agent, failures[0]) == ""


def test_it_is_silent_if_the_agent_has_stored_since(agent, vault):
    ran(agent, "make", "make", exit_code=1)
    vault.remember("Never call the database from a view.")
    assert ran(agent, "make") == ""
    assert AFTER_RULE not in said(agent, "We never call the database from a view.")


def test_it_comes_at_most_twice_even_across_a_compaction(agent):
    assert [said(agent, RULE) for _ in range(2)] == [AFTER_RULE] * 2
    agent.send("session-start", source="compact")
    assert said(agent, RULE) == ""


def test_it_is_silent_while_memory_is_paused_or_recall_is_off(agent, cli, tmp_path):
    cli("session", "pause")
    assert said(agent, RULE) == ""
    cli("session", "resume")
    (tmp_path / "config.toml").write_text("[recall]\nenabled = false\n")
    assert said(agent, RULE) == ""
