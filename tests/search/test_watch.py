import errno
import os
import shutil
import subprocess

import pytest
from watchdog.observers.api import BaseObserver

import okf
from okf.search import watcher
from tests.support import OKF, commit, eventually, git, keys, note


@pytest.fixture
def events_only(monkeypatch):
    """Without the periodic scan, only events and the change marker can tell of a change."""
    monkeypatch.setattr(watcher.Watcher, "_sweep", lambda self: None)


def watching(vault):
    eventually(lambda: vault._router.default().search.engine().watcher._watched)
    vault.search("x")


def test_saves_of_every_style_are_seen(vault, write, events_only, tmp_path):
    path = write("a", note("one"))
    with vault.watch():
        watching(vault)
        write("a", note("two"))
        eventually(lambda: vault.search("two"))
        os.replace(write(".a", note("three")), path)
        eventually(lambda: vault.search("three"))
        path.rename(path.with_suffix(".md~"))
        write("a", note("four"))
        eventually(lambda: vault.search("four"))
        write("new/deep/b", note("five"))
        eventually(lambda: vault.search("five"))
        (path.parent / "new").rename(path.parent / "moved")
        eventually(lambda: keys(vault.search("five")) == ["moved/deep/b"])
        (path.parent / "moved").rename(tmp_path / "away")
        eventually(lambda: keys(vault.list()) == ["a"])


def test_a_branch_switch_that_removes_the_vault_does_not_end_the_watch(repo, vault, write, events_only):
    git(repo, "commit", "-q", "--allow-empty", "-m", "Start")
    git(repo, "switch", "-qc", "notes")
    write("a", note("zebra"))
    commit(repo)
    with vault.watch():
        for word in ("one", "two"):
            watching(vault)
            git(repo, "switch", "-qf", "main")
            eventually(lambda: not vault.list())
            git(repo, "switch", "-q", "notes")
            eventually(lambda: vault.search("zebra"))
            watching(vault)
            write("a", note(word))
            eventually(lambda word=word: vault.search(word))


def test_a_vault_replaced_at_once_is_watched_again(vault, write, events_only):
    write("a", note("one"))
    with vault.watch():
        watching(vault)
        shutil.rmtree(vault.root / ".memory")
        write("a", note("two"))
        eventually(lambda: vault.search("two"))
        write("a", note("three"))
        eventually(lambda: vault.search("three"))


def test_with_no_events_okf_writes_show_at_once_and_hand_edits_soon(vault, write, monkeypatch):
    monkeypatch.setattr(watcher.Watcher, "dispatch", lambda self, event: None)
    other = okf.Vault(vault.root)
    other.put("a", "start")
    with vault.watch():
        watching(vault)
        for number in range(20):
            other.put("a", f"word{number}x")
            assert keys(vault.search(f"word{number}x")) == ["a"]
        write("b", note("zebra"))
        eventually(lambda: vault.search("zebra"))


def test_when_watching_fails_search_stays_right_and_says_so(vault, write, monkeypatch):
    def refuse(self):
        raise OSError(errno.EMFILE, "inotify instance limit reached")

    monkeypatch.setattr(BaseObserver, "start", refuse)
    write("a", note("one"))
    with vault.watch():
        assert "inotify" in eventually(lambda: vault.search("one").warnings)[0]
        write("a", note("two"))
        assert keys(vault.search("two")) == ["a"]


def test_the_watch_command_reports_changes_and_commits_the_index(project, write, tmp_path):
    write("a", note("one"))
    with subprocess.Popen([*OKF, "watch"], cwd=project, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert "1 added" in child.stderr.readline() + child.stderr.readline()
            write("a", note("two"))
            assert "1 changed" in child.stderr.readline()
            eventually(lambda: list((tmp_path / "cache").rglob("segment-*")))
        finally:
            child.terminate()
