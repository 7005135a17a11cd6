"""The agent whose edit puts a memory in doubt is asked to settle it."""

import pytest

from okf.continuity import settling
from tests.recall.test_tiers import Agent
from tests.support import commit, connect, git, note, plant

pytest.importorskip("ast_grep_py", reason="the `symbols` extra is not installed")

ASKED = "the edits so far changed code"
LEFT = "they are not settled: pool."
TEXT = "POOL_SIZE is 5, the most that staging allows."


@pytest.fixture(params=["inferred", "given", "none"])
def agent(request, repo, vault):
    plant(repo, {"db.py": "POOL_SIZE = 5\n\n\ndef ping():\n    return 1\n"})
    if request.param == "none":
        plant(repo, {".memory/default/pool.md": note(TEXT)})
    else:
        vault.put("pool", TEXT, about="db.py#POOL_SIZE" if request.param == "given" else None)
    commit(repo, "Start")
    return Agent(repo)


def edit(agent, old, new):
    path = agent.project / "db.py"
    path.write_text(path.read_text().replace(old, new))
    agent.send("tool", tool_name="Edit", tool_input={"file_path": str(path), "old_string": old, "new_string": new})
    return agent.text


def committed(agent):
    commit(agent.project)
    agent.run("git add -A && git commit -m 'Widen the pool'")
    return agent.text


def test_the_editor_is_told_at_once_and_once(agent):
    assert ASKED not in edit(agent, "return 1", "return 2")
    told = edit(agent, "= 5", "= 9")
    assert told.count(TEXT) == 1
    assert all(part in told for part in (ASKED, "> -POOL_SIZE = 5\n> +POOL_SIZE = 9", "verify", "undo it"))
    assert edit(agent, "= 9", "= 10") == ""


def test_a_removal_in_the_shell_is_told_too(agent):
    (agent.project / "db.py").unlink()
    agent.run("rm db.py")
    assert ASKED in agent.text and "db.py is gone" in agent.text


def test_a_removal_by_a_tool_is_told_too(agent):
    (agent.project / "db.py").unlink()
    agent.send("tool", tool_name="Delete", tool_input={"file_path": str(agent.project / "db.py")})
    assert ASKED in agent.text and "db.py is gone" in agent.text


def test_a_mark_from_earlier_commits_is_not_the_editors(agent, repo):
    plant(repo, {"db.py": "POOL_SIZE = 9\n\n\ndef ping():\n    return 1\n"})
    commit(repo)
    assert ASKED not in edit(agent, "return 1", "return 2")


@pytest.mark.parametrize("branch", ["main", "wider"])
def test_what_is_left_is_named_at_a_commit_and_at_a_handoff(agent, repo, vault, branch):
    git(repo, "checkout", "-qB", branch)
    edit(agent, "= 5", "= 9")
    assert LEFT in committed(agent)
    assert LEFT in " ".join(vault.handoff("Half done.").warnings)
    assert LEFT in " ".join(vault.checkpoint.update("Nearly done.").warnings)


def test_undoing_the_edit_settles_it(agent):
    edit(agent, "= 5", "= 9")
    edit(agent, "= 9", "= 5")
    edit(agent, "return 1", "return 2")
    assert committed(agent) == ""


@pytest.mark.anyio
@pytest.mark.parametrize(
    "answer",
    [{"action": "verify"}, {"action": "correct", "content": "POOL_SIZE is 9."}, {"action": "forget", "note": "Gone."}],
)
async def test_one_call_of_an_everyday_tool_settles_it(agent, repo, vault, answer):
    edit(agent, "= 5", "= 9")
    async with connect(repo, "--tools", "everyday") as tools:
        await tools("memory_feedback", key="pool", **answer)
    assert "not settled" not in committed(agent)
    assert list(vault.drift()) == []


def test_one_command_corrects_it(agent, cli, vault):
    edit(agent, "= 5", "= 9")
    cli("verify", "pool", "--text", "POOL_SIZE is 9.")
    assert (vault.get("pool").content, vault.get("pool").drifted) == ("POOL_SIZE is 9.", [])


def test_a_correction_that_the_commit_leaves_out_is_named(agent, repo, vault):
    edit(agent, "= 5", "= 9")
    vault.repair([{"key": "pool", "action": "correct", "content": "POOL_SIZE is 9."}])
    git(repo, "commit", "-qm", "Widen the pool", "db.py")
    agent.run("git commit -m 'Widen the pool' db.py")
    assert "The commit lacks the changes to these memories: pool." in agent.text


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("timeout 60 /usr/bin/git commit -m x", True),
        ('if true; then git -c user.name="A B" commit; fi', True),
        ('grep -r "git commit" .', False),
    ],
)
def test_a_commit_is_told_from_a_mention_of_one(command, expected):
    assert settling.is_commit(command) is expected
