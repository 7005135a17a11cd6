"""Cancelled calls, exits, and faults of the index and the cache."""

import errno
import json
import logging
import os
import subprocess
import sys
import threading

import anyio
import pytest

import okf
from okf import call
from okf.search import entries, segments, similarity, sync, watcher
from tests.support import OKF, connect, eventually, keys, linux_only, note, plant, tree


@pytest.mark.anyio
@pytest.mark.parametrize("tool", ["memory_store", "memory_delete"])
async def test_a_cancelled_write_is_not_applied(vault, tool):
    vault.put("a", "old")
    arguments = {"key": "a", "content": "new"} if tool == "memory_store" else {"key": "a"}
    async with connect(vault.root) as agent:
        await agent("memory_retrieve", key="a")
        with vault._store.locked():
            with anyio.move_on_after(1):
                await agent(tool, **arguments)
            await agent("memory_retrieve", key="a")  # Its answer shows that the cancellation has arrived.
        await agent("memory_store", key="b", content="After it in the queue.")
    assert vault.get("a").content == "old"


def test_during_a_first_indexing_a_server_answers_and_exits_when_its_input_closes(project, tmp_path):
    """Had it gone on, its workers would have saved segments."""
    words = " ".join(f"word{number}" for number in range(400))
    plant(project, {f".memory/default/{number}.md": note(words) for number in range(5_100)})
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "memory_search", "arguments": {"query": "word1"}}},
        {"id": 3, "method": "tools/call", "params": {"name": "memory_retrieve", "arguments": {"key": "1"}}},
    ]
    with subprocess.Popen([*OKF, "serve"], cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write("".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages).encode())
        server.stdin.flush()
        replies = {reply["id"]: reply for reply in (json.loads(server.stdout.readline()) for _ in range(3))}
        assert "5,100 of 5,100 memories are not indexed yet" in replies[2]["result"]["content"][0]["text"]
        server.stdin.close()
        assert server.wait(120) == 0
    assert not list((tmp_path / "cache").rglob("segment-*"))


EXIT_WHILE_EMBEDDING = """
import sys, time, okf
vault = okf.Vault(sys.argv[1])
watch = vault.watch()
watch.__enter__()
while "have no vector" not in " ".join(vault.search("word").warnings):
    time.sleep(0.05)
time.sleep(0.2)
if sys.argv[2] == "closed":
    watch.__exit__(None, None, None)
"""


@pytest.mark.parametrize("how", ["closed", "left open"])
def test_a_program_exits_cleanly_while_the_watcher_embeds(project, semantic, how):
    plant(project, {f".memory/default/{number}.md": note(f"word {number} " * 60) for number in range(1_500)})
    done = subprocess.run([sys.executable, "-c", EXIT_WHILE_EMBEDDING, project, how], capture_output=True, timeout=200)
    assert done.returncode == 0, done.stderr


def stall(monkeypatch, owner, name, *, when):
    """Hold up a slow step. Returns the events of its being reached, and of its release."""
    reached = threading.Event()
    release = threading.Event()
    real = getattr(owner, name)

    def stalled(*arguments):
        if when(*arguments):
            reached.set()
            assert release.wait(30)
        return real(*arguments)

    monkeypatch.setattr(owner, name, stalled)
    return reached, release


def test_searches_answer_during_a_review_and_a_cancelled_one_stops(vault, monkeypatch):
    for key in "abc":
        vault.put(key, "zebra")
    reached, release = stall(monkeypatch, similarity, "terms_of", when=lambda text: True)
    cancel = threading.Event()
    outcome = []

    def review():
        try:
            with call.cancelled_by(cancel):
                outcome.append(vault.review())
        except call.Cancelled:
            outcome.append("stopped")

    thread = threading.Thread(target=review)
    thread.start()
    assert reached.wait(30)
    assert len(vault.search("zebra")) == 3
    cancel.set()
    release.set()
    thread.join()
    assert outcome == ["stopped"]


def test_searches_answer_while_a_large_note_is_indexed(vault, monkeypatch):
    vault.put("small", "zebra")
    reached, release = stall(monkeypatch, entries, "names", when=lambda note: note.path == "default/large.md")
    with vault.watch():
        vault.put("large", "Lorem ipsum dolor.\n\n" * 30_000 + "zebra [it](small.md)")
        assert reached.wait(30)
        hits = vault.search("zebra")
        assert keys(hits) == ["small"]
        assert "default/large.md" in hits.warnings[0]
        vault.move("small", "tiny")
        release.set()
        eventually(lambda: sorted(keys(vault.search("zebra"))) == ["large", "tiny"])
        assert vault.search("zebra").warnings == []
    assert vault.get("large").content.endswith("[it](tiny.md)")


@pytest.fixture
def broken_index(vault, monkeypatch):
    vault.put("a", "x")

    def fail(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(sync.Catalogue, "reconcile", fail)


def test_a_fault_of_the_index_costs_no_handoff_and_no_delete(vault, broken_index):
    done = vault.handoff("Half done.", decisions=["Go."])
    assert "without its orientation score" in done.warnings[0]
    assert vault.checkpoint.get().content == "Half done."
    assert vault.delete("a").outcome == "deleted"


def test_a_move_that_needs_the_index_fails_in_one_line_and_changes_nothing(vault, broken_index):
    before = tree(vault.root)
    with pytest.raises(okf.StorageError, match=r"^The search index failed .*okf reindex.*\.$"):
        vault.move("a", "b")
    assert tree(vault.root) == before


def test_the_index_is_saved_again_once_the_disk_has_room(vault, write, monkeypatch, tmp_path):
    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    write("a", note("zebra"))
    with vault.watch():
        with monkeypatch.context() as patch:
            patch.setattr(segments, "write", full)
            eventually(lambda: vault._router.default().search.engine().committer.fault)
            assert "no space left" in vault.status().index
            assert keys(vault.search("zebra")) == ["a"]
        eventually(lambda: list((tmp_path / "cache").rglob("segment-*")))
        eventually(lambda: vault.status().index.startswith("current"))


@linux_only
def test_a_folder_that_inotify_cannot_watch_gives_no_stale_hit(vault, write, monkeypatch):
    from watchdog.observers import inotify_c

    def limited(self, path, *arguments):
        if b"late" in os.fsencode(path):
            raise OSError(errno.ENOSPC, "inotify watch limit reached")
        return real(self, path, *arguments)

    real = inotify_c.InotifyFD.add_callback
    monkeypatch.setattr(inotify_c.InotifyFD, "add_callback", limited)
    monkeypatch.setattr(watcher.Watcher, "_sweep", lambda self: None)
    write("a", note("one"))
    with vault.watch():
        eventually(lambda: vault._router.default().search.engine().watcher._watched)
        write("late/b", note("two"))
        assert "inotify watch limit" in eventually(lambda: vault.search("two").warnings)[0]
        write("late/b", note("three"))
        assert keys(vault.search("three")) == ["late/b"]


def test_a_callback_that_raises_is_logged(vault, caplog):
    heard = []
    with caplog.at_level(logging.ERROR, "okf"), vault.watch(lambda changes: 1 / 0), vault.watch(heard.append):
        vault.put("a", "zebra")
        assert keys(vault.search("zebra")) == ["a"]
        eventually(lambda: heard)
    assert "ZeroDivisionError" in caplog.text
