"""A project keeps its local history wherever its folder goes, and shares it with its worktrees alone."""

import os
import shutil

import pytest

import okf
from okf.store import places
from tests.compat import releases
from tests.support import commit, git, keys, symlink


def with_history(folder, text="one"):
    vault = okf.Vault(folder)
    vault.put("a", text)
    vault.put("a", "present")
    return vault


def earlier(folder):
    vault = okf.Vault(folder)
    kept = [version for version in vault.history("a") if version.reason != "committed"]
    return [vault.get("a", revision=version.revision).content for version in kept]


@pytest.mark.parametrize("in_git", [False, True])
def test_a_move_takes_history_counts_and_captures_along(project, cli, tmp_path, in_git, monkeypatch):
    if in_git:
        git(project, "init", "-q")
    (tmp_path / "talk.txt").write_text("We talked.")
    for line in ("put a one", "put a present", "feedback a useful"):
        cli.process(*line.split())
    cli.process("capture", tmp_path / "talk.txt")
    monkeypatch.chdir(tmp_path)
    moved = project.rename(tmp_path / "first").rename(tmp_path / "second")
    assert earlier(moved) == ["one"]
    vault = okf.Vault(moved)
    assert vault.get("a").record["useful"] == 1
    assert vault.captures.get().text == "We talked."
    assert [path.name[:7] for path in (tmp_path / "state").glob("[!.]*")] == ["second-"]
    assert [path.name[:7] for path in (tmp_path / "cache").iterdir()] == ["second-"]


def test_a_repository_moved_to_another_disk_keeps_its_history(repo, tmp_path):
    with_history(repo)
    shutil.copytree(repo, tmp_path / "disk/project")
    repo.rename(tmp_path / "trash")
    assert earlier(tmp_path / "disk/project") == ["one"]


@pytest.mark.parametrize("moved", ["project", "parent"])
def test_a_link_at_the_old_path_is_no_copy(tmp_path, moved):
    old = tmp_path / "parent/project"
    old.mkdir(parents=True)
    git(old, "init", "-q")
    with_history(old)
    folder = old if moved == "project" else old.parent
    folder.rename(tmp_path / "new")
    symlink(folder, tmp_path / "new")
    assert earlier(old.resolve()) == earlier(old) == ["one"]


def test_a_project_inside_a_repository_can_be_renamed(repo):
    with_history(repo / "svc")
    with_history(repo / "other", "other")
    assert earlier((repo / "svc").rename(repo / "service")) == ["one"]
    assert earlier(repo / "other") == ["other"]


def test_git_init_changes_nothing(project, tmp_path):
    with_history(project)
    git(project, "init", "-q")
    assert earlier(project) == ["one"]


@pytest.mark.parametrize("how", ["copy", "clone"])
def test_a_copy_or_a_clone_takes_nothing_from_the_original(repo, tmp_path, how):
    with_history(repo)
    commit(repo)
    other = tmp_path / "other"
    if how == "copy":
        shutil.copytree(repo, other)
    else:
        git(tmp_path, "clone", "-q", repo, other)
    assert earlier(other) == []
    with_history(other, "other")
    assert earlier(repo.rename(tmp_path / "moved")) == ["one"]
    assert earlier(other) == ["other", "present"]


def test_two_projects_can_swap_places(tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    for folder in (one, two):
        git(tmp_path, "init", "-q", folder)
        with_history(folder, folder.name)
    one.rename(tmp_path / "aside")
    two.rename(one)
    (tmp_path / "aside").rename(two)
    assert earlier(one) == ["two"]
    assert earlier(two) == ["one"]


def test_a_fresh_clone_at_the_old_path_leaves_the_moved_project_its_history(repo, tmp_path):
    with_history(repo)
    commit(repo)
    moved = repo.rename(tmp_path / "moved")
    git(tmp_path, "clone", "-q", moved, repo)
    okf.Vault(repo).put("b", "x")
    assert earlier(moved) == ["one"]
    assert okf.Vault(moved).status().state_folder != okf.Vault(repo).status().state_folder


def test_files_that_a_clone_can_hold_choose_no_state_folder(repo, tmp_path):
    state = with_history(repo).status().state_folder
    hostile = tmp_path / "hostile"
    git(tmp_path, "init", "-q", hostile)
    shutil.copytree(repo / ".memory", hostile / ".memory")
    for folder in (hostile, hostile / ".memory"):
        shutil.copy(repo / ".git/okf-id", folder)
        shutil.copy(state / "project.json", folder)
        (folder / "commondir").write_text(str(repo / ".git"))
    git(hostile, "add", "-Af")
    commit(hostile)
    repo.rename(tmp_path / "away")
    git(tmp_path, "clone", "-q", hostile, tmp_path / "clone")
    assert earlier(tmp_path / "clone") == []
    assert state.is_dir()


@pytest.fixture
def worktree(repo, tmp_path):
    with_history(repo)
    commit(repo)
    git(repo, "worktree", "add", "-q", tmp_path / "second")
    return tmp_path / "second"


def test_an_archive_cannot_pose_as_a_worktree(repo, worktree, tmp_path):
    shutil.copytree(worktree, tmp_path / "copy")
    assert earlier(tmp_path / "copy") == []
    (tmp_path / "copy/.git").unlink()
    (tmp_path / "copy/.git").write_text(f"gitdir: {repo / '.git'}\n")
    assert earlier(tmp_path / "copy") == []
    assert earlier(repo) == ["one"]


def test_worktrees_share_history_and_counts(repo, worktree):
    main, second = okf.Vault(repo), okf.Vault(worktree)
    assert main.status().state_folder == second.status().state_folder
    second.put("dead-end", "It did not work.")
    second.feedback("a", "useful")
    git(repo, "worktree", "remove", "--force", worktree)
    assert main.get("a").record["useful"] == 1
    assert main.restore("dead-end").content == "It did not work."


def test_each_worktree_has_its_own_lock_journal_and_index(repo, worktree):
    main, second = okf.Vault(repo), okf.Vault(worktree)
    with main._store.locked():
        (main._store.state / "journal.json").write_text("{")
        assert second.put("b", "zebra").warnings == []
    assert keys(second.search("zebra")) == ["b"]
    hits = main.search("zebra")
    assert hits == []
    assert any("damaged journal" in warning for warning in hits.warnings)


def test_a_briefing_leaves_out_another_worktrees_conversation(repo, worktree, tmp_path):
    (tmp_path / "talk.txt").write_text("About the other task.")
    okf.Vault(worktree).captures.save(tmp_path / "talk.txt")
    assert "other task" in okf.Vault(worktree).brief().text
    assert "other task" not in okf.Vault(repo).brief().text
    assert len(okf.Vault(repo).captures.search("task")) == 1


def test_worktrees_of_a_bare_repository_share_history_even_after_a_move(repo, tmp_path):
    okf.Vault(repo).init()
    commit(repo)
    top = tmp_path / "top"
    git(tmp_path, "clone", "-q", "--bare", repo, top / "bare.git")
    for name in ("one", "two"):
        git(top / "bare.git", "worktree", "add", "-q", top / name)
    okf.Vault(top / "one").put("a", "From one.")
    moved = top.rename(tmp_path / "moved")
    git(moved / "bare.git", "worktree", "repair", moved / "one", moved / "two")
    assert okf.Vault(moved / "two").restore("a").content == "From one."


RELEASE = releases.FOLDER / "0.1.0"


def test_the_state_of_release_0_1_0_follows_a_move_once_it_has_been_opened(project, tmp_path):
    releases.install(RELEASE, project)
    before = releases.observe(project)
    moved = project.rename(tmp_path / "moved")
    vault = okf.Vault(moved)
    assert vault.restore("gone").content == before["deleted"][0]
    assert vault.get("new").record["wrong"] == 1


def test_the_state_that_release_0_1_0_kept_for_a_worktree_joins_the_repositorys(repo, worktree):
    releases.install(RELEASE, worktree)
    old_state = places.state_folder(worktree)
    second = releases.opened(worktree, "resting/1")
    assert not os.path.exists(old_state)
    assert second.session.paused
    assert second.get("moved").content == "Checked aloud."  # Its journal was finished, in its own checkout.
    assert second.get("new").record["wrong"] == 1
    assert "Staging has no replica" in second.captures.list()[0].text
    main = okf.Vault(repo)
    assert keys(main.list()) == ["a"]
    assert earlier(repo) == ["one"]
    assert main.restore("gone").content == "Deleted, and kept in history."


def test_a_backup_that_is_opened_first_does_not_keep_the_originals_history(repo, tmp_path):
    with_history(repo)
    shutil.copytree(repo, tmp_path / "backup")
    moved = repo.rename(tmp_path / "moved")
    assert earlier(tmp_path / "backup") == ["one"]  # It cannot be told from a move to another disk.
    for _ in range(2):
        assert earlier(moved) == ["one"]
        assert earlier(tmp_path / "backup") == []


@pytest.mark.parametrize("in_git", [False, True])
def test_another_project_at_the_old_path_shares_nothing(project, tmp_path, in_git):
    if in_git:
        git(project, "init", "-q")
    with_history(project)
    moved = project.rename(tmp_path / "moved")
    project.mkdir()
    if in_git:
        git(project, "init", "-q")
    with_history(project, "new")
    assert earlier(project) == ["new"]
    assert earlier(moved) == ["one"]


def test_a_repository_that_is_cloned_again_keeps_its_history(repo, tmp_path):
    git(repo, "commit", "-q", "--allow-empty", "-m", "Start")
    for attempt in range(2):
        git(tmp_path, "clone", "-q", repo, "clone")
        if attempt == 0:
            with_history(tmp_path / "clone")
            (tmp_path / "clone").rename(tmp_path / "trash")
    assert okf.Vault(tmp_path / "clone").restore("a").content == "present"


def test_detached_worktrees_restore_their_own_text(repo, tmp_path):
    git(repo, "commit", "-q", "--allow-empty", "-m", "Start")
    for name in ("one", "two"):
        git(repo, "worktree", "add", "-q", "--detach", tmp_path / name)
    for name, text in (("two", "two first"), ("two", "two second"), ("one", "one first")):
        okf.Vault(tmp_path / name).put("a", text)
    assert okf.Vault(tmp_path / "two").restore("a").content == "two first"
