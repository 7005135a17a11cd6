"""What a large vault brings into play: worker processes, partial answers, and the shortcuts of a search."""

import errno
import gc
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import okf
from okf.hooks import handler
from okf.search import bulk, clauses, engine, languages, sync, vectors
from okf.search import segments as search_segments
from okf.search.analysis import analyse
from okf.search.providers import unit
from okf.search.segments import SegmentCache
from okf.search.snippets import Finder
from okf.server import replies
from tests.support import OKF, connect, eventually, keys, linux_only, note, posix_only

MANY = 600
WORKERS = min(os.cpu_count(), 4)


@pytest.fixture
def large(vault, write, monkeypatch):
    """The limits are lowered, so that a few hundred notes take the paths of 100,000."""
    monkeypatch.setattr(sync, "_BULK_FROM", 300)
    monkeypatch.setattr(engine, "_MOST_UNREAD_TO_WAIT_FOR", 300)
    monkeypatch.setattr(engine, "_MOST_UNREAD_FOR_A_HOOK", 300)
    draw = random.Random(0)
    for number in range(MANY):
        words = " ".join(f"w{draw.randrange(30)}x" for _ in range(draw.randrange(1, 40)))
        write(f"n{number}", note(f"zebra {words}\n\n# Part\n\n{words} zebra", title=f"w{number % 30}x"))
    time.sleep(0.03)  # So that they are old enough for a segment.
    return vault


def segments(tmp_path):
    return list((tmp_path / "cache").rglob("segment-*"))


def commit_lock(vault):
    """Held, it stands for another process that is at work on the index."""
    return SegmentCache(vault._store.cache).committing(0)


def test_workers_build_the_index_that_one_process_would(large, tmp_path, monkeypatch):
    queries = ["zebra", "w1x w2x", '"w3x w4x"', "w1*"]
    by_workers = [large.search(query, limit=50) for query in queries]
    assert len(segments(tmp_path)) == WORKERS
    monkeypatch.setattr(sync, "_BULK_FROM", 10**6)
    monkeypatch.setenv("OKF_CACHE_DIR", str(tmp_path / "other"))
    alone = okf.Vault(large.root, clock=large._store.clock)
    assert [alone.search(query, limit=50) for query in queries] == by_workers


def test_progress_rises_to_the_total(large):
    steps = []
    okf.Vault(large.root, progress=lambda *step: steps.append(step)).reindex()
    done = [count for stage, count, total in steps if (stage, total) == ("Indexing", MANY)]
    assert done == sorted(done)
    assert done[-1] == MANY
    assert len(set(done)) > 3


@pytest.mark.parametrize("python", ["missing", "failing"])
def test_without_workers_the_process_indexes_by_itself(large, monkeypatch, tmp_path, python):
    (tmp_path / "failing").write_text("#!/bin/sh\necho rubbish; exit 1\n")
    (tmp_path / "failing").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / python))
    hits = large.search("zebra")
    assert hits.total == MANY
    assert hits.warnings == []


def test_a_worker_runs_nothing_of_the_project(large, monkeypatch, tmp_path):
    (large.root / "numpy.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.chdir(large.root)
    assert large.search("zebra").total == MANY
    assert len(segments(tmp_path)) == WORKERS
    assert not (tmp_path / "ran").exists()


def test_a_worker_with_another_copy_of_okf_does_nothing(large, monkeypatch, tmp_path):
    monkeypatch.setattr(bulk, "__file__", __file__)
    assert large.search("zebra").total == MANY
    assert len(segments(tmp_path)) == 1


@pytest.mark.parametrize("count", [251, 12_501, 100_003])
@pytest.mark.parametrize("workers", [1, 4])
def test_every_file_is_in_one_share(count, workers):
    shares = bulk._shares(list(range(count)), workers)
    assert [file for share in shares for file in share] == list(range(count))
    assert max(map(len, shares)) <= 25_000
    assert len(shares) % workers == 0


def test_during_a_first_indexing_a_search_says_what_it_lacks_and_a_list_waits(large):
    listed = []
    with commit_lock(large), okf.Vault(large.root) as vault, vault.watch():
        assert vault.search("zebra") == []
        vault.put("fresh", "A zebra, stored meanwhile.")
        hits = vault.search("zebra")
        assert keys(hits) == ["fresh"]
        assert hits.warnings[0].startswith("Still indexing: 600 of 601 memories are not indexed yet")
        assert "600 of 601 memories are not indexed yet" in vault.brief().text
        lister = threading.Thread(target=lambda: listed.extend(vault.list()))
        lister.start()
        lister.join(0.5)
        assert lister.is_alive()
    lister.join(60)
    assert len(listed) == MANY + 1


def test_during_a_first_indexing_a_reply_leads_with_that(large, cli, monkeypatch):
    with commit_lock(large), large.watch():
        hits = large.search("zebra", namespace="default")
        assert hits.is_partial
        assert len(hits.warnings) == 1
        monkeypatch.setattr("okf.cli.params.Vault", lambda *given, **options: large)
        command = cli("search", "zebra").stderr
    for text in (command, replies.hits(hits).text, replies.documents(hits, [], details=False).text):
        assert text.startswith("okf is still indexing")
        assert "No memories" not in text


def test_a_large_vault_says_that_its_index_cannot_be_saved(large, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    hits = large.search("zebra")
    assert hits.total == MANY
    assert "The index was not saved" in hits.warnings[0]


def test_during_a_first_indexing_nothing_claims_that_a_memory_is_missing(large, write):
    write("tunnel", note("Start the tunnel.", **{"x-okf-when": "[ECONNREFUSED]"}))
    write("system/policy", note("Store every decision."))
    with commit_lock(large), large.watch():
        assert keys(large.recall("ECONNREFUSED")) == ["tunnel"]
        assert "not indexed yet" in large.recall("Which zebra is striped?").warnings[0]
        assert "Store every decision." in large.brief().text
        assert "may have been missed" in large.remember("Amounts are in cents.").warnings[0]
        assert large.remember("Amounts are in cents.").outcome == "reinforced"
        assert [gap.code for gap in large.brief().gaps] == ["no_checkpoint", "no_transcript"]
        status = large.status()
        assert status.memories == MANY + 3
        assert status.next_steps == ["Connect your agent: okf setup"]


def test_a_partial_briefing_is_given_again_once_it_is_whole(large, write):
    write("rule", note("Never push to main.", type="Constraint"))
    sent = []
    with ExitStack() as watch:
        with commit_lock(large):
            watch.enter_context(large.watch())
            conversation = large._conversation("one", [])
            assert "Never push" not in conversation.start("startup")
            assert not handler.on_prompt_or_tool(large, "prompt", {"session_id": "one", "prompt": "go on"}, sent.append)
        eventually(lambda: large.search("zebra").total == MANY, seconds=60)
        for _ in range(2):
            handler.on_prompt_or_tool(large, "prompt", {"session_id": "one", "prompt": "go on"}, sent.append)
    assert len(sent) == 1
    assert "Never push to main." in sent[0]


def test_segments_do_not_pile_up_when_many_files_change_again_and_again(large, write, tmp_path):
    for turn in range(4):
        for number in range(400):
            write(f"n{number}", note(f"zebra turn{turn}x"))
        time.sleep(0.03)
        assert large.search(f"turn{turn}x").total == 400
    assert len(segments(tmp_path)) <= 2 * WORKERS


def test_reindex_says_that_it_could_not_save(vault, tmp_path):
    vault.put("a", "x")
    vault.close()
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    (tmp_path / "cache").write_text("A file is in the way.")
    assert vault.reindex().warnings[0].startswith("The index was not saved: cannot write in")


@posix_only
def test_an_interrupted_bar_shows_the_cursor_again(project):
    import pty

    script = """
import time, okf
from okf.cli import main

def slow(vault):
    report = vault._router.default().search.progress
    report("Indexing", 0, 9)
    time.sleep(0.6)
    report("Indexing", 1, 9)
    raise KeyboardInterrupt

okf.Vault.reindex = slow
main(["reindex"])
"""
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", script], cwd=project, stderr=terminal, timeout=60)
    shown = os.read(screen, 10_000)
    os.close(terminal)
    os.close(screen)
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")


def test_a_list_that_waits_outlasts_an_emptied_index(large):
    listed = []
    with commit_lock(large), okf.Vault(large.root) as vault, vault.watch():
        lister = threading.Thread(target=lambda: listed.extend(vault.list()))
        lister.start()
        lister.join(0.5)
        vault._router.default().search.engine().forget()
        lister.join(0.3)
    lister.join(60)
    assert len(listed) == MANY


def test_a_callback_may_use_the_vault_when_many_files_come(large):
    counts = []
    with large.watch(lambda changes: counts.append(len(large.list()))):
        assert eventually(lambda: counts, seconds=60) == [MANY]


def test_a_process_that_holds_the_lock_and_does_nothing_is_not_waited_for(large, monkeypatch):
    monkeypatch.setattr(sync, "_LOCK_WAIT_SECONDS", 0.5)
    with commit_lock(large):
        assert large.search("zebra").total == MANY


@linux_only
def test_a_replaced_segment_is_closed_without_a_collection(vault, write, monkeypatch):
    monkeypatch.setattr(search_segments, "_HELD_OPEN_FROM", 1)
    counts = []
    gc.disable()
    try:
        for turn in range(8):
            for number in range(40):
                write(f"n{number}", note(f"zebra {turn} [next](n{number + 1}.md)"))
            time.sleep(0.03)
            assert vault.search("zebra", related=True).total == 40
            counts.append(len(os.listdir("/proc/self/fd")))
    finally:
        gc.enable()
    assert counts[-1] <= counts[1]


def test_a_segment_that_cannot_be_opened_now_is_not_deleted(large, monkeypatch, tmp_path):
    def exhausted(self, folder):
        raise OSError(errno.EMFILE, "Too many open files")

    large.search("zebra")
    monkeypatch.setattr(search_segments.SegmentFiles, "__init__", exhausted)
    assert SegmentCache(large._store.cache).load([]) == []
    assert len(segments(tmp_path)) == WORKERS


def test_a_watcher_finishes_with_the_changes_that_came_meanwhile(large, write):
    with ExitStack() as watch:
        with commit_lock(large):
            watch.enter_context(large.watch())
            assert large.search("zebra") == []
            write("n1", note("A giraffe now."))
            (large.root / ".memory/default/n2.md").unlink()
        eventually(lambda: large.search("zebra").total == MANY - 2, seconds=60)
        assert keys(large.search("giraffe")) == ["n1"]
        assert large.search("zebra").warnings == []


def test_a_hook_does_not_wait_for_a_large_vault_to_be_indexed(large, cli, tmp_path):
    text = cli("hook", "session-start", input="{}").stdout
    assert "600 of 600 memories are not indexed yet" in text
    assert segments(tmp_path) == []


@posix_only
@pytest.mark.parametrize("damage", ["shorter", "of the same size and date"])
def test_damage_to_an_index_that_is_in_use_is_mended(vault, write, tmp_path, monkeypatch, damage):
    monkeypatch.setattr(search_segments, "_HELD_OPEN_FROM", 1)
    for number in range(40):
        write(f"n{number}", note(f"zebra w{number}x"))
    time.sleep(0.03)
    vault.search("giraffe")
    (postings,) = (tmp_path / "cache").rglob("terms.hash")
    if damage == "shorter":
        postings.write_bytes(b"rubbish")
    else:
        before = postings.stat()
        time.sleep(0.03)  # The clock of a file system ticks slowly.
        postings.write_bytes(bytes(before.st_size))
        os.utime(postings, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert vault.search("zebra").total == 40


def test_the_passage_of_each_position_is_found(large):
    with large._router.default().search.engine().snapshot() as snapshot:
        table = snapshot.index.table
    sizes = set()
    for _ in ("at first", "after the table has grown"):
        positions = np.arange(table.positions)
        assert (table.passages_at(positions) == table["passage_start"].searchsorted(positions, "right") - 1).all()
        sizes.add(table.positions)
        large.put("later", "More words. " * 200)
    assert len(sizes) == 2


WORDS = """
    go went gone dying die studies study possibility possible ability hoping happy skies children child IT it Sam's
    don't won’t get_user getUserName get-user v4.12.7 2026-03-14 march 14th S3Client .NET C++ src/a_b.py (pools),
    generously news does café ugly a.b.c x'd.y userName name
""".split()  # noqa: SIM905


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=12), st.lists(st.sampled_from(WORDS), max_size=4))
def test_a_snippet_finds_every_word_that_has_a_term(words, asked):
    def terms_of(word):
        return {*analyse(word).terms, *(term for _, term in analyse(word).extras)}

    wanted = set().union(*map(terms_of, asked))
    found = Finder(dict.fromkeys(wanted, 1.0), ()).matches(" ".join(words))
    assert sorted(term for _, term in found) == sorted(term for word in words for term in terms_of(word) & wanted)


@given(st.lists(st.sampled_from(["the", "of", "and", "der", "und", "pool", "l'eau", "(la", "de", "IT"]), max_size=12))
def test_the_quick_test_for_english_agrees_with_the_full_one(words):
    text = " ".join(words)
    if languages._is_plainly_english(text):
        assert languages.detect(f"{text} ’") == ([], 0.0)  # The last mark is no word, and rules the quick test out.


def random_vectors(count, seed=0):
    return unit(np.random.default_rng(seed).standard_normal((count, 384), np.float32))


@pytest.mark.parametrize("has_numkong", sorted({vectors._HAS_NUMKONG, False}))
def test_bytes_keep_a_cosine_to_three_places(monkeypatch, has_numkong):
    monkeypatch.setattr(vectors, "_HAS_NUMKONG", has_numkong)
    exact = random_vectors(200)
    stored = vectors.Matrix()
    for part in np.split(exact, [1, 100]):
        stored.append(part, expected=len(part))
    assert abs(stored.dot(exact[7]) - exact @ exact[7]).max() < 0.003


def test_the_cache_of_vectors_drops_those_that_were_used_longest_ago(monkeypatch):
    def kept(digests):
        cache = vectors.VectorCache("model")
        cache.fetch(digests)
        return len(cache.slots)

    monkeypatch.setattr(vectors, "MOST_BYTES", 1_000_000)  # about 1,200 vectors
    for week in range(1, 21):
        monkeypatch.setattr(vectors, "_this_week", lambda week=week: week)
        first = week * 1_000
        vectors.VectorCache("model").add(range(first, first + 300), random_vectors(300))
        assert kept(range(1_000, 1_100)) == 100  # Each week, another project uses these.
    assert kept(range(2_000, 2_300)) == 0
    assert kept(range(20_000, 20_300)) == 300
    cache = vectors.VectorCache("model")
    assert cache.path.stat().st_size < 1_500_000


def test_the_cache_of_vectors_keeps_all_that_one_vault_needs(monkeypatch):
    monkeypatch.setattr(vectors, "MOST_BYTES", 100_000)
    vectors.VectorCache("model").add(range(500), random_vectors(500))
    later = vectors.VectorCache("model")
    later.fetch(range(500))
    assert len(later.slots) == 500


def test_the_vectors_of_a_model_that_nobody_uses_are_deleted():
    caches = [vectors.VectorCache(name) for name in ("old", "recent", "in use")]
    for cache, days in zip(caches, (100, 20, 100), strict=True):
        cache.add([1], random_vectors(1))
        cache.close()
        os.utime(cache.path, (time.time() - days * 86_400,) * 2)
    caches[2].delete_idle_files()
    assert [cache.path.exists() for cache in caches] == [False, True, True]


def test_under_a_watcher_a_long_duplicate_is_found_by_its_words(vault, semantic):
    text = " ".join(f"Step {number} of the release is checked by the pipeline." for number in range(9))
    vault.put("a", text)
    with vault.watch():
        eventually(lambda: vault.search("release").mode == "hybrid", seconds=120)
        assert keys(vault.put("b", f"{text} Then it ships.").similar) == ["a"]
        assert vault.put("c", "Roast the chicken slowly with lemons and garlic. " * 9).similar == []
        assert keys(vault.search("cooking poultry")) == ["c"]


@pytest.mark.parametrize("source", ["a pipe", "a file"])
def test_the_server_sends_a_reply_that_is_larger_than_a_pipe(vault, tmp_path, source):
    vault.put("a", "word " * 100_000)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "memory_retrieve", "arguments": {"key": "a"}}},
    ]
    with open(tmp_path / "replies", "wb") as file:
        output = subprocess.PIPE if source == "a pipe" else file
        with subprocess.Popen([*OKF, "serve"], cwd=vault.root, stdin=subprocess.PIPE, stdout=output) as server:
            server.stdin.write("".join(json.dumps({"jsonrpc": "2.0"} | one) + "\n" for one in messages).encode())
            server.stdin.flush()
            if server.stdout:
                lines = [server.stdout.readline(), server.stdout.readline()]
            else:
                eventually(lambda: (tmp_path / "replies").read_bytes().count(b"\n") == 2, seconds=60)
                lines = (tmp_path / "replies").read_bytes().splitlines()
            server.stdin.close()
    assert json.loads(lines[1])["result"]["structuredContent"]["content"] == "word " * 100_000


PRINTING_SERVER = """
from okf.__main__ import main
from okf.server import replies

plain = replies.plain
replies.plain = lambda *arguments: print("stray", flush=True) or plain(*arguments)
main()
"""


@pytest.mark.anyio
async def test_what_a_library_prints_does_not_reach_the_client(vault):
    faults = []

    async def note_fault(message):
        faults.append(message)

    command = (sys.executable, "-c", PRINTING_SERVER, "serve")
    async with connect(vault.root, command=command, message_handler=note_fault) as agent:
        await agent("memory_get_last")
    assert faults == []


@pytest.mark.parametrize("within", [0, 3, 8, 9, 16])
@pytest.mark.parametrize(("rare", "common"), [(0, 50), (50, 70), (300, 400), (120, 2_000)])
def test_near_positions_are_found_however_common_the_terms(rare, common, within, monkeypatch):
    monkeypatch.setattr(clauses, "_MANY_POSITIONS", 100)
    draw = np.random.default_rng(0)
    these = np.sort(draw.choice(30 * common, rare, replace=False))
    those = np.sort(draw.choice(25 * common, common, replace=False))  # It ends sooner.
    others = set(those.tolist())
    expected = [at for at in these.tolist() if others.intersection(range(at - within, at + within + 1))]
    assert clauses.are_near(these, those, within=within).tolist() == expected
    assert clauses.are_near(those, these, within=within).tolist() == expected


@pytest.mark.parametrize("large_from", [1, 2**20])
def test_a_segment_gives_back_its_terms_and_notes(vault, write, monkeypatch, large_from):
    monkeypatch.setattr(search_segments, "_HELD_OPEN_FROM", large_from)
    write("a", note("zebra 猫 giraffe zebra"))
    time.sleep(0.03)
    vault.search("zebra")
    (segment,) = SegmentCache(vault._store.cache).load([])
    assert {term: segment.count(term) for term in ("zebra", "猫", "lion")} == {"zebra": 2, "猫": 1, "lion": 0}
    assert np.diff(segment.positions("zebra")).tolist() == [3]
    assert segment.positions("lion").tolist() == []
    assert segment.stored(0).note.body.strip() == "zebra 猫 giraffe zebra"


def test_a_prefix_of_too_many_words_says_that_it_was_cut(vault, write):
    write("many", note(" ".join(f"err{number}x" for number in range(1_000, 1_600))))
    write("last", note("errormessage"))
    cut = "Over 500 words start with 'err', and only the shortest were searched. Give more letters."
    assert vault.search("err*").warnings == [cut]
    assert vault.search("err*", prefix="last").warnings == [cut]
    assert vault.search("erro*").warnings == []
