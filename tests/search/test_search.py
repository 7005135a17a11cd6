import os
import shutil
import time

import pytest

import okf
from tests.support import keys, note


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("Sam prefers vim", ["what editor does Sam prefer?", "Sam's", "pref*", '"prefers vim"', "“sam prefers”"]),
        ("We like C++, C#, R and Go; IT has 3", ["C++", "c#", "R", "Go", "IT", "3"]),
        ("call atomic_write_json()", ["atomic_write_json", "atomic", "json", "atomicWriteJson", "atomic_wr*"]),
        ("see getUserName", ["getUserName", "user", "getusername", "get_user_name"]),
        ("DEC-0054 in v1.2.3", ["DEC-0054", "0054", "v1.2.3", "1.2.3", "dec"]),
        ("edit src/a.py now", ["src/a.py", "a.py", "src"]),
        ("C++17 with S3Client on 2026-03-14", ["C++", "S3", "client", "14 March", "14th"]),
        ("数据库迁移失败", ["迁移", "库", '"迁移失败"', "数据库"]),
        ("डेटाबेस माइग्रेशन विफल", ["माइग्रेशन"]),
        ("การย้ายฐานข้อมูลล้มเหลว", ["ฐานข้อมูล"]),
        ("un café à Straße", ["cafe", "CAFÉ", "cafe\u0301", "strasse"]),
        ("the deployment is running", ["deploym*", "runn*", "deploy", "ran"]),
        ("to be or not to be", ['"not to be"', "to be"]),
    ],
)
def test_what_is_found(vault, text, queries):
    vault.put("target", text)
    vault.put("decoy", "lorem ipsum 移动 किताब")
    for _ in ("from the overlay or a segment", "from a segment"):
        for query in queries:
            assert keys(vault.search(query)) == ["target"], query
        time.sleep(0.03)  # A file that has only just changed stays out of segments.
        vault.reindex()


@pytest.mark.parametrize("query", ["what's \"C++", "NOT found", "a:b", "*", '""', "(", "\0", "\ud800", "a* *b **", "-"])
def test_no_query_is_a_syntax_error(vault, query):
    vault.put("a", "C++ not found")
    assert keys(vault.search(query)) in ([], ["a"])


def test_wholes_rank_above_their_parts(vault):
    vault.put("x1", "C++ builds")
    vault.put("x2", "C# builds")
    vault.put("x3", "write json, atomic")
    vault.put("x4", "atomic_write_json")
    assert keys(vault.search("C++")) == ["x1"]
    assert keys(vault.search("C# builds")) == ["x2", "x1"]
    assert keys(vault.search("atomic_write_json")) == ["x4", "x3"]


def test_a_phrase_is_required_and_in_order(vault):
    vault.put("a", "blue green deploy")
    vault.put("b", "green blue deploy", tags=["blue", "green"])
    assert keys(vault.search('"blue green" deploy')) == ["a"]


def test_every_meaningful_field_is_searched_and_boilerplate_is_not(vault):
    fields = {"title": "bravo", "description": "charlie", "tags": ["delta"], "type": "Echo", "resource": "x://golf"}
    vault.put("alpha", "text", **fields, fields={"owner": {"title": "hotel"}}, status="stable")
    vault.put("plain", {"india": "line\njuliet"})
    for word in ("alpha", "bravo", "charlie", "delta", "echo", "golf", "hotel"):
        assert keys(vault.search(word)) == ["alpha"]
    assert keys(vault.search("juliet")) == ["plain"]
    assert vault.search("charlie")[0].snippet == "charlie"
    assert vault.search("type stable agent memory generated test 2026 json default") == []


@pytest.mark.parametrize("filler", ["lorem ipsum dolor. ", "文字", "x"])
def test_the_snippet_is_around_a_word_deep_in_a_note(vault, filler):
    padding = filler * (20_000 // len(filler))
    vault.put("a", f"# Top\n\n{padding}\n\n## Deep\n\n{padding[:900]} the zebra grazes {padding[:900]}")
    (hit,) = vault.search("zebra")
    assert "zebra grazes" in hit.snippet
    assert hit.heading == "Deep"
    assert len(hit.snippet) < 250


def test_filters_apply_before_the_limit(vault, write):
    for number in range(600):
        write(f"n{number}", note("zebra zebra zebra", tags="[many]"), "A")
    write("weak", note("zebra " + "grass " * 200, tags="[few]"), "B")
    assert keys(vault.search("zebra", namespace="B")) == ["weak"]
    assert keys(vault.search("zebra", tags=["few"])) == ["weak"]
    assert vault.search("zebra", tags=["absent"]) == []
    assert vault.search("zebra").total == 601


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "abc"),
        ({"include_deprecated": True}, "abcd"),
        ({"status": "deprecated"}, "d"),
        ({"status": ["draft", "stable"]}, "abc"),
        ({"namespace": "team-*"}, "bc"),
        ({"namespace": ["default", "team-web"]}, "ab"),
        ({"tags": ["X", "y"]}, "ab"),
        ({"tags": ["x", "y"], "all_tags": True}, "a"),
        ({"tags": []}, "abc"),
        ({"type": "decision"}, "b"),
        ({"trust": "human-reviewed"}, "c"),
        ({"stale": True}, "c"),
        ({"stale": False}, "ab"),
        ({"prefix": "k/a"}, "a"),
        ({"since": "2026-07-01"}, "bc"),
        ({"since": "2026-07-01", "until": "2026-07-01"}, "b"),
        ({"fields": {"owner.team": "web"}}, "b"),
        ({"fields": {"tier": ["1", 2]}}, "ab"),
        ({"fields": {"stale_after": "2020-01-01"}}, "c"),
    ],
)
def test_filters(vault, clock, filters, expected):
    vault.put("k/a", "zebra", tags=["x", "y"], fields={"tier": 1})
    clock.advance(days=1)
    more = {"owner": {"team": "web"}, "tier": 2}
    vault.put("k/b", "zebra", namespace="team-web", tags=["y"], type="Decision", status="draft", fields=more)
    clock.advance(days=1)
    vault.put("k/c", "zebra", namespace="team-db", stale_after="2020-01-01", verified={"by": "human:a"})
    vault.put("k/d", "zebra", status="deprecated")
    assert sorted(keys(vault.search("zebra", **filters))) == [f"k/{name}" for name in expected]
    assert keys(vault.search(**filters))[-1] == f"k/{expected[0]}"  # newest first


@pytest.mark.parametrize("bad", [{"status": "x"}, {"trust": "x"}, {"since": "soon"}, {"limit": 0}, {"tag": "x"}])
def test_bad_filters_are_refused(vault, bad):
    with pytest.raises(okf.InvalidInput):
        vault.search("x", **bad)


def test_a_file_named_in_decomposed_unicode_goes_by_its_composed_name(vault, write):
    write("cafe\u0301", note("zebra"), "e\u0301quipe")
    write("menu", note("[it](../\u00e9quipe/caf\u00e9.md)"))
    for _ in ("from the overlay or a segment", "from a segment"):
        assert keys(vault.search("zebra", namespace="\u00e9quipe", prefix="caf\u00e9")) == ["caf\u00e9"]
        assert keys(vault.search("zebra", namespace="e\u0301quipe", prefix="cafe\u0301")) == ["caf\u00e9"]
        assert [relation.target for relation in vault.graph.relations("menu")] == ["caf\u00e9"]
        time.sleep(0.03)
        vault.reindex()


def test_an_escaped_lone_surrogate_can_be_indexed_and_filtered_by(vault, write):
    write("a", note("zebra", title='"x\\ud800"'))
    assert keys(vault.search("zebra")) == ["a"]
    assert vault.search("zebra", tags="\ud800") == []


def test_changes_that_keep_the_size_and_time_are_seen(vault, write, tmp_path):
    path = write("a", note("apple"))
    older = shutil.copy2(path, tmp_path / "older.md")
    for word in ["lemon", "melon"] * 10:
        before = os.stat(path)
        vault.search("x")
        write("a", note(word))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert keys(vault.search(word)) == ["a"]
    shutil.copy2(older, path)
    assert keys(okf.Vault(vault.root).search("apple")) == ["a"]
    path.unlink()
    assert vault.search("apple") == []
    assert okf.Vault(vault.root).search("apple") == []


def write_many(write, count, word="zebra"):
    for number in range(count):
        write(f"{word}/{number}", note(f"{word} number {number}"))
    time.sleep(0.03)  # So that they are old enough for a segment.


@pytest.mark.parametrize("pattern", ["terms.hash", "notes.hash", "*.npz", "*.txt"])
def test_a_damaged_index_is_rebuilt(vault, write, tmp_path, pattern):
    write_many(write, 5)
    vault.search("zebra")
    damaged = list((tmp_path / "cache").rglob(pattern))
    for path in damaged:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    hits = okf.Vault(vault.root).search("zebra")
    assert damaged
    assert len(hits) == 5
    assert hits.warnings == []


def test_a_second_process_reads_the_index_and_not_the_files(vault, write):
    write_many(write, 40)
    vault.search("zebra")
    write("new", note("zebra"))
    totals = []
    other = okf.Vault(vault.root, progress=lambda stage, done, total: totals.append(total))
    assert other.search("zebra").total == 41
    assert set(totals) == {1}


def test_segments_are_merged_and_results_stay_whole(vault, write, tmp_path):
    for batch in range(8):
        write_many(write, 40, f"w{batch}x")
        write("w0x/0", note(f"number changed{batch}"))
        assert vault.search("number").total == 40 * (batch + 1)
    assert len(list((tmp_path / "cache").rglob("segment-*"))) <= 4
    assert okf.Vault(vault.root).search("number", limit=400) == vault.search("number", limit=400)


def test_search_works_when_the_cache_is_deleted_or_unwritable(vault, write, tmp_path):
    write_many(write, 40)
    vault.search("zebra")
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("a file in the way")
    write_many(write, 40, "okapi")
    assert vault.search("number").total == 80
    assert okf.Vault(vault.root).search("number").total == 80


def test_a_symbol_is_found_as_an_emoji_is(vault, write):
    symbols = "§¶†©™°±€→≤№✓"
    for number, symbol in enumerate(symbols):
        write(f"n{number}", note(f"See Acme{symbol} and more."))
    for number, symbol in enumerate(symbols):
        (hit,) = vault.search(symbol)
        assert (hit.key, symbol in hit.snippet) == (f"n{number}", True)
    assert keys(vault.search("what is §?")) == ["n0"]
    assert keys(vault.search("acme €"))[0] == "n7"
    assert "n4" in keys(vault.search("acme", limit=20))


def test_a_symbol_that_only_joins_words_changes_no_ranking(vault, write):
    write("arrows", note("Draft → review → done, © us."))
    write("move", note("We moved from MySQL to Postgres."))
    for query, plain in (("mysql → postgres", "mysql postgres"), ("│ mysql ©\n│ postgres", "mysql\npostgres")):
        assert [(hit.key, hit.score) for hit in vault.search(query)] == [("move", vault.search(plain)[0].score)]
