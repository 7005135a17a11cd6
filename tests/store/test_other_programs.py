"""Writes beside git, editors and the file system."""

import errno
import os
import stat
import sys
import threading
import types

import filelock
import pytest

import okf
from okf.store import commit as store_commit
from okf.store import files
from tests.stress import neighbours
from tests.support import commit, git, keys, linux_only, note, posix_only, tree


def test_git_clean_costs_no_acknowledged_append(tmp_path):
    result = neighbours.beside_git_clean(tmp_path / "clean", 60)
    assert result["acknowledged"] == 120
    assert result["lost"] == 0


@linux_only
@pytest.mark.parametrize("save", [neighbours.save_by_appending, neighbours.save_in_place, neighbours.save_by_renaming])
def test_no_save_of_an_editor_is_lost(project, save):
    assert neighbours.beside_an_editor(project, 40, save)["lost"] == 0


def just_before(monkeypatch, module, name, action):
    """Let another program act once, at the last moment before a step of a write."""
    real = getattr(module, name)

    def step(*arguments):
        monkeypatch.setattr(module, name, real)
        action()
        return real(*arguments)

    monkeypatch.setattr(module, name, step)


def test_an_edit_is_redone_on_top_of_a_save_that_came_while_it_waited_for_the_disk(vault, monkeypatch):
    path = vault.put("a", "one").path
    just_before(
        monkeypatch, store_commit, "read_saved", lambda: path.write_bytes(path.read_bytes().replace(b"one", b"ONE"))
    )
    stored = vault.edit("a", append="two")
    assert stored.content == "ONE\ntwo"
    assert stored.warnings == []


@pytest.fixture(params=["exchange", "hard link"])
def either_way(request, monkeypatch):
    if request.param == "hard link":
        monkeypatch.setattr(store_commit, "_exchange", lambda one, other: False)


def test_an_append_in_the_last_instant_is_carried_over(vault, monkeypatch, either_way):
    path = vault.put("a", "one").path
    just_before(monkeypatch, store_commit, "swap_in", lambda: neighbours.save_by_appending(path, "editor\n"))
    assert "Both changes are in it" in vault.edit("a", append="okf").warnings[0]
    assert vault.get("a").content == "one\nokf\neditor"


@pytest.mark.parametrize("verb", ["edit", "create", "delete"])
def test_a_save_in_the_last_instant_is_kept_and_reported(vault, write, monkeypatch, either_way, verb):
    vault.put("b" if verb == "create" else "a", "one")
    just_before(
        monkeypatch, store_commit, "swap_out" if verb == "delete" else "swap_in", lambda: write("a", note("editor"))
    )
    stored = vault.delete("a") if verb == "delete" else vault.put("a", "okf")
    (kept,) = [version.revision for version in vault.history("a") if version.reason == "overwritten"]
    assert kept in stored.warnings[0]
    for number in range(55):
        vault.put("a", str(number))
    assert vault.get("a", revision=kept).content == "editor"
    assert not list(vault.root.rglob(".okf-*"))


@linux_only
def test_a_save_that_is_under_way_is_waited_for(vault):
    path = vault.put("a", "one").path
    with open(path, "a") as editor:
        threading.Timer(0.05, lambda: (editor.write("editor\n"), editor.close())).start()
        vault.edit("a", append="okf")
    assert sorted(vault.get("a").content.split()) == ["editor", "okf", "one"]


def test_a_file_that_never_rests_is_an_error_and_no_loss(vault, monkeypatch):
    path, real = vault.put("a", "one").path, store_commit.read_saved

    def busy(target):
        neighbours.save_by_appending(path, "editor\n")
        return real(target)

    monkeypatch.setattr(store_commit, "read_saved", busy)
    with pytest.raises(okf.Conflict, match="Another program keeps changing"):
        vault.edit("a", append="okf")
    assert set(vault.get("a").content.split()) == {"one", "editor"}


def test_what_git_discards_comes_back(repo, vault):
    vault.put("tracked", "old")
    commit(repo)
    vault.put("tracked", "new")
    vault.put("untracked", "only", attachments=[{"data": b"1", "name": "x.bin"}])
    git(repo, "checkout", ".")
    git(repo, "clean", "-fd")
    assert vault.restore("tracked").content == "new"
    assert vault.restore("untracked").content == "only"
    assert vault.attachments.read("untracked", "x.bin").data == b"1"


@pytest.fixture
def two_branches(repo, vault):
    for branch, texts in (("main", ("main 1", "main 2")), ("topic/x", ("topic 1", "topic 2"))):
        git(repo, "switch", "-qC", branch)
        for text in texts:
            vault.put("a", text)
        commit(repo)
    vault.put("b", "only on the topic")
    commit(repo)
    git(repo, "switch", "-q", "main")


def test_restore_keeps_to_the_branch(vault, two_branches):
    restored = vault.restore("a")
    assert restored.content == "main 1"
    assert restored.warnings == []
    assert {version.branch for version in vault.history("a")} == {"main", "topic/x", None}


def test_restore_after_a_merge_gives_what_came_before_the_merged_text(repo, vault, two_branches):
    git(repo, "merge", "-q", "topic/x")
    assert vault.restore("a").content == "topic 1"


def test_restore_says_when_it_takes_another_branchs_text(vault, two_branches):
    with pytest.raises(okf.NotFound, match="from the branch topic/x"):
        vault.get("b")
    assert "from the branch topic/x" in vault.restore("b").warnings[0]


def test_a_branch_with_a_long_name_keeps_its_history(repo, vault):
    git(repo, "switch", "-qc", "ブランチ/" + "長い" * 20)
    vault.put("a", "one")
    vault.put("a", "two")
    restored = vault.restore("a")
    assert restored.content == "one"
    assert restored.warnings == []


def test_a_branch_older_than_the_vault_gets_no_lock_and_blocks_no_switch(repo, vault):
    git(repo, "commit", "-q", "--allow-empty", "-m", "Start")
    git(repo, "branch", "old")
    vault.put("a", "x")
    commit(repo)
    git(repo, "switch", "-q", "old")
    git(repo, "add", "-A")
    assert git(repo, "status", "--porcelain") == ""
    vault.put("b", "y")
    git(repo, "switch", "-q", "main")
    assert git(repo, "status", "--porcelain") == "?? .memory/default/b.md\n"


@posix_only
def test_a_write_locks_a_file_too_and_leaves_none(vault):
    path = vault.root / ".memory/.lock"
    with vault._store.locked(), pytest.raises(filelock.Timeout):
        filelock.FileLock(path).acquire(timeout=0)
    assert not path.exists()


@linux_only
def test_a_branch_whose_name_is_not_utf_8(repo, vault):
    git(repo, "switch", "-qc", os.fsdecode(b"caf\xe9"))
    vault.put("a", "one")
    vault.put("a", "two")
    assert vault.restore("a").warnings == []


@pytest.mark.parametrize("watched", [False, True])
@posix_only
def test_a_project_that_is_renamed_while_open_is_an_error(project, vault, watched):
    vault.put("a", "zebra")
    with vault.watch() if watched else threading.Lock():
        assert keys(vault.search("zebra")) == ["a"]
        project.rename(project.with_name("elsewhere"))
        for attempt in (lambda: vault.search("zebra"), lambda: vault.put("b", "x"), lambda: vault.get("a"), vault.init):
            with pytest.raises(okf.StorageError, match="was moved, renamed or deleted"):
                attempt()
    assert not project.exists()


CALLS = {
    "remember": lambda vault: vault.remember("A fact."),
    "handoff": lambda vault: vault.handoff("Done.", decisions=["Go."]),
    "search": lambda vault: vault.search("x"),
    "move": lambda vault: vault.move("a", "b"),
    "delete": lambda vault: vault.delete("a"),
    "feedback": lambda vault: vault.feedback("a", "useful"),
    "brief": lambda vault: vault.brief(),
    "graph": lambda vault: vault.graph.entity("a"),
    "attachments": lambda vault: vault.attachments.list("a"),
    "toc": lambda vault: vault.exchange.toc(),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_damaged_journal_is_told_of_by_every_call(vault, name):
    vault.put("a", "x")
    (vault.status().state_folder / "journal.json").write_text("{")
    assert sum("A damaged journal" in warning for warning in CALLS[name](vault).warnings) == 1
    assert vault.list().warnings == []


@pytest.mark.parametrize("arguments", [("get", "absent"), ("validate",), ("view",)])
def test_a_warning_survives_an_error_and_a_result_with_no_place_for_it(vault, cli, arguments):
    vault.put("a", "x")
    (vault.status().state_folder / "journal.json").write_text("{")
    assert "A damaged journal" in cli.process(*arguments).stderr


def test_a_handoff_is_saved_without_a_state_folder(vault, tmp_path):
    (tmp_path / "state").write_text("a file in the way")
    done = vault.handoff("Done.", decisions=["Keep UUID keys."])
    assert "OKF_STATE_DIR" in done.warnings[0]
    assert vault.get(done.memories[0].key).content == "Keep UUID keys."


def test_on_macos_a_write_reaches_the_platter(tmp_path, monkeypatch):
    asked = []
    fcntl = types.SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda descriptor, command: asked.append(command))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "fcntl", fcntl)
        patch.setattr(sys, "platform", "darwin")
        files.stage(tmp_path / "a", b"x")
    assert asked == [51]


def test_a_delete_waits_for_a_reader_as_on_windows(vault, monkeypatch):
    path, real, refusals = vault.put("a", "x").path, os.replace, []

    def replace(source, target):
        if source == path and len(refusals) < 2:
            refusals.append(source)
            raise PermissionError(errno.EACCES, "The file is in use by another process")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    assert vault.delete("a").outcome == "deleted"
    assert len(refusals) == 2
    assert not path.exists()


@posix_only
def test_the_state_the_cache_and_the_page_are_private(vault, tmp_path):
    vault.put("a", "x")
    page = vault.view()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    for folder in (page.parent, vault.status().state_folder):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("details", "limit"),
    [
        ({"content": "x", "tags": [f"t{number}" for number in range(300_000)]}, "1,048,576 characters"),
        ({"content": "x" * 40 * 2**20}, "32 MB"),
        ({"content": {"a": "x" * 40 * 2**20}}, "32 MB"),
    ],
    ids=["tags", "text", "dict"],
)
def test_too_much_is_refused_by_its_limit_before_any_work(vault, monkeypatch, details, limit):
    monkeypatch.setattr("okf.format.document.Document.new", None)
    for store in (lambda: vault.put("a", **details), lambda: vault.remember(**details)):
        with pytest.raises(okf.InvalidInput, match=limit):
            store()
    assert tree(vault.root) == {}
