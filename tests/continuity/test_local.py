"""Work state stays out of git, and survives what git does to ignored files."""

import os
import shutil

import pytest

import okf
from tests.support import CHECKOUT, commit, commit_with_work_state, git, keys, plant


def hand_off(vault, name):
    return vault.handoff(f"{name} is half done.", open_loops=f"Test {name}.", next_focus=f"Begin with {name}.")


def assert_briefed(vault, name):
    before = git(vault.root, "status", "--porcelain")
    briefing = vault.brief()
    assert f"> {name} is half done." in briefing.text
    assert f"Test {name}." in briefing.text.partition("## Open loops")[2].partition("\n## ")[0]
    assert f"Begin with {name}." in briefing.text
    assert "no_checkpoint" not in [gap.code for gap in briefing.gaps]
    assert git(vault.root, "status", "--porcelain") == before


@pytest.fixture
def started(repo, vault):
    vault.put("db", "We use Postgres 16.")
    commit(repo)
    return repo


@pytest.mark.parametrize("release", [None, "0.1.0", "0.2.0"])
def test_git_gets_only_what_lasts(repo, vault, tmp_path, release):
    if release:
        (repo / ".memory").mkdir()
        shutil.copy(CHECKOUT / f"tests/compat/releases/{release}/project/.memory/.gitignore", repo / ".memory")
    vault.put("handoffs/on-call", "The pager changes hands on Mondays.")
    old = vault.put("plan", "Exports are planned.")
    commit(repo)
    loop = {"text": "Write the export.", "supersedes": old.key}
    done = vault.handoff("Here.", open_loops=loop, next_focus="Go on.", decisions="Keep UUID keys.")
    vault.put("todo/flags", "Test the flags.", type="Open Loop", namespace="api")
    vault.exchange.toc()
    commit(repo)
    tracked = {path.removeprefix(".memory/default/") for path in git(repo, "ls-files", ".memory/*/*").split()}
    lasting = {"handoffs/on-call.md", "plan.md", f"{done.memories[0].key}.md"}
    assert tracked == {*lasting, "index.md", "handoffs/index.md", "decisions/index.md"}
    assert ".gitignore" not in git(repo, "show", "--name-only")
    assert "handoff" not in done.memories[0].path.read_text()
    assert vault.status().ignored_by_git == []

    git(tmp_path, "clone", "-q", repo, "clone")
    clone = okf.Vault(tmp_path / "clone")
    assert clone.validate().findings == []
    assert clone.review().counts["broken_links"] == 0
    assert clone.exchange.toc(check=True) == []


def test_two_branches_that_hand_off_merge_without_the_driver(started, vault):
    for name in ("search", "billing"):
        git(started, "switch", "-qc", name, "main")
        vault.handoff(f"{name} is done.", open_loops=f"Test {name}.", warnings=f"{name} is slow.")
        commit(started)
    git(started, "merge", "-q", "--no-edit", "search")
    assert len(git(started, "diff", "--name-only", "main").split()) == 2


def test_a_tracked_checkpoint_stays_tracked(started, vault):
    hand_off(vault, "search")
    commit_with_work_state(started)
    hand_off(vault, "billing")
    assert git(started, "status", "--porcelain") == " M .memory/default/system/last_memory.md\n"


@pytest.mark.parametrize("person", ["Ben Ode", "Test User"])
@pytest.mark.parametrize(
    "commands",
    [["switch -q old", "switch -q main"], ["merge -q old"], ["clean -qfdx"], ["switch -qc next", "clean -qfdx"]],
)
def test_git_cannot_take_work_state_away(started, vault, clock, tmp_path, person, commands):
    git(tmp_path, "clone", "-q", started, "other")
    other = okf.Vault(tmp_path / "other", clock=clock)
    git(other.root, "config", "user.name", person)
    other.checkpoint.update("Long ago.")
    commit_with_work_state(other.root)
    git(started, "fetch", "-q", other.root, "main:old")
    clock.advance(hours=1)
    path = hand_off(vault, "search").checkpoint.path
    for command in commands:
        git(started, *command.split())
    assert not path.exists() or "search" not in path.read_text()
    assert_briefed(vault, "search")
    assert "Long ago." not in vault.brief().text


def test_work_state_survives_the_pull_that_stops_tracking_it(started, vault, tmp_path):
    hand_off(vault, "search")
    commit_with_work_state(started)
    git(tmp_path, "clone", "-q", started, "other")
    okf.Vault(tmp_path / "other").setup(local_checkpoint=True)
    commit(tmp_path / "other")
    git(started, "pull", "-q", tmp_path / "other", "main")
    assert keys(vault.list()) == ["db"]
    assert_briefed(vault, "search")


def test_a_loop_that_git_deleted_can_be_closed_and_shared(started, vault, clock):
    key = hand_off(vault, "search").memories[0].key
    clock.advance(hours=1)
    hand_off(vault, "billing")
    git(started, "clean", "-qfdx")
    done = vault.handoff("Done.", close_loops="Test search.", share=True)
    assert keys(done.closed) == [key]
    assert "Test search." not in vault.brief().text
    assert done.shared.frontmatter["x-okf-open-loops"] == ["Test billing."]
    assert done.shared.frontmatter["x-okf-next-focus"] == "Begin with billing."


def test_what_okf_deleted_or_restored_stays_so(started, vault, clock):
    first = hand_off(vault, "search")
    clock.advance(hours=1)
    second = hand_off(vault, "billing")
    vault.restore("system/last_memory", first.checkpoint.revision)
    assert "search is half done." in vault.brief().text
    for memory in (second.checkpoint, *second.memories):
        vault.delete(memory.key)
    git(started, "clean", "-qfdx")
    assert "billing" not in vault.brief().text
    assert "half done" not in vault.brief().text


def test_a_new_branch_gets_nothing_from_an_earlier_one_of_its_name(started, vault, clock, tmp_path):
    git(started, "switch", "-qc", "fix")
    hand_off(vault, "search")
    for version in tmp_path.rglob("*-written@fix"):  # Git's reflog counts whole seconds.
        os.utime(version, (0, 0))
    git(started, "switch", "-q", "main")
    git(started, "branch", "-qd", "fix")
    git(started, "switch", "-qc", "fix")
    assert "half done" not in vault.brief().text
    clock.advance(hours=1)
    hand_off(vault, "billing")
    assert_briefed(vault, "billing")


def test_a_checkout_from_before_the_vault_says_so_although_work_state_stays(repo, vault):
    plant(repo, {"a.py": "1"})
    commit(repo)
    git(repo, "branch", "old")
    vault.handoff("Here.", decisions="Keep UUID keys.")
    commit(repo)
    git(repo, "switch", "-q", "old")
    assert git(repo, "status", "--porcelain") == ""
    assert "but the branch main has" in vault.brief().text
    assert "but the branch main has" in vault.search("uuid").warnings[0]


def test_someone_elses_ignore_file_does_not_cost_the_checkpoint(started, vault):
    plant(started, {".memory/default/.gitignore": "*.tmp\n"})
    assert "someone else's file" in hand_off(vault, "search").warnings[0]
    assert_briefed(vault, "search")


def test_decisions_of_one_handoff_stand_together_in_a_clone(started, vault, tmp_path):
    vault.handoff("Here.", decisions=["Encode uses UTF-8.", "Decode uses UTF-8."])
    commit(started)
    git(tmp_path, "clone", "-q", started, "clone")
    assert "revers" not in okf.Vault(tmp_path / "clone").brief().text


def test_sharing_with_no_text_shares_the_present_checkpoint(repo, cli):
    plant(repo, {"README.md": "A project."})
    commit(repo)
    assert "Give the checkpoint's text" in cli("handoff", "--share", code=1).stderr
    cli("handoff", "The export works.")
    cli("handoff", "--share")
    (shared,) = (repo / ".memory/default/shared-work").iterdir()
    assert "The export works." in shared.read_text()
