"""The library as a newcomer meets it: through imports, `help()` and plain values."""

import dataclasses
import inspect
import json
import os
import pickle
import pydoc
import re
import shutil
import subprocess
import sys
import threading
import typing

import pytest

import okf
from okf import reports, types
from okf.render import to_json
from tests.support import commit, eventually, keys, note, plant, tree

ENTRY_OBJECTS = ("Vault", "Attachments", "Captures", "Checkpoint", "Drafts", "Exchange", "Graph", "SessionControls")
METHODS = {
    f"{owner}.{name}": member
    for owner in ENTRY_OBJECTS
    for name, member in vars(getattr(okf, owner)).items()
    if inspect.isfunction(member) and not name.startswith("_")
}


def own_classes(annotation, found):
    """The classes of okf's that an annotation names, at any depth."""
    for part in (typing.get_origin(annotation), *typing.get_args(annotation)):
        for one in part if isinstance(part, list) else [part]:
            if one is not None:
                own_classes(one, found)
    if inspect.isclass(annotation) and annotation.__module__.startswith("okf") and annotation not in found:
        found.add(annotation)
        for inner in typing.get_type_hints(annotation).values():
            own_classes(inner, found)
    return found


def test_every_type_of_a_public_call_is_exported_and_frozen():
    found = set()
    for method in METHODS.values():
        for annotation in typing.get_type_hints(method).values():
            own_classes(annotation, found)
    assert {okf.Gap, okf.Similar, okf.Changes, okf.Details, okf.Session} <= found
    for kind in found:
        assert getattr(okf, kind.__name__) is kind
        assert not dataclasses.is_dataclass(kind) or kind.__dataclass_params__.frozen
    for module in (types, reports):
        classes = {name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__}
        assert {name for name in classes if inspect.isclass(getattr(module, name))} <= set(okf.__all__)


@pytest.mark.parametrize("name", METHODS)
def test_help_gives_every_argument_and_the_result(name):
    text = inspect.getdoc(METHODS[name])
    signature = inspect.signature(METHODS[name])
    for argument in list(signature.parameters)[1:]:
        assert f"\n    {argument}: " in text
    assert signature.return_annotation in (None, "None") or "\nReturns:\n" in text


def test_help_of_put_shows_the_shared_options_and_the_errors():
    text = pydoc.render_doc(okf.Vault.put, renderer=pydoc.plaintext)
    for option in okf.Details.__annotations__:
        assert text.count(f" {option}: ") >= 2  # in the signature, and among the arguments
    assert "Conflict: " in text


def test_results_pickle_and_need_no_files(repo, vault, tmp_path):
    vault.put("a", "Staging listens on port 5432.", attachments=[{"data": b"1", "name": "x.txt"}])
    commit(repo)
    (tmp_path / "talk.txt").write_text("Talk.")
    results = [
        vault.put("b", "Staging listens on port 5433.", links=["a"]),
        *(vault.get("a"), vault.list(), vault.search("staging", related=True), vault.history("a"), vault.changes()),
        *(vault.handoff("Done.", decisions=["Go."]), vault.brief(), vault.review(), vault.status(), vault.validate()),
        *(vault.graph.query(), vault.graph.entity("a"), vault.graph.neighbours("a"), vault.vaults(), vault.reindex()),
        *(vault.attachments.read("a", "x.txt"), vault.captures.save(tmp_path / "talk.txt"), vault.session.heartbeat()),
        *(vault.across(lambda one: one.list()), vault.exchange.export(tmp_path / "out.zip")),
        vault.delete("a", purge=True),
    ]
    shutil.rmtree(repo / ".memory")
    for result in results:
        assert to_json(pickle.loads(pickle.dumps(result))) == to_json(result)
    assert keys(results[0].similar) == ["a"]


def test_similar_lists_no_later_note(vault):
    first = vault.put("a", "Staging listens on port 5432.")
    vault.put("b", "Staging listens on port 5433.")
    assert first.similar == []


def test_in_a_large_vault_similar_knows_every_write_without_a_full_check(vault, project, monkeypatch):
    plant(project, {f".memory/default/{number}.md": note(f"word{number}") for number in range(250)})
    monkeypatch.setattr("okf.search.engine._LAG_FACTOR", 10**9)
    monkeypatch.setattr("okf.search.engine._MOST_LAG", 10**9)
    vault.put("first", "x")
    vault.search("x")
    okf.Vault(project).put("a", "Staging listens on port 5432.")
    scanned, real = [], vault._store.scan
    monkeypatch.setattr(vault._store, "scan", lambda under="": scanned.append(under) or real(under))
    assert keys(vault.put("b", "Staging listens on port 5433.").similar) == ["a"]
    assert "" not in scanned


def test_closing_stops_the_watcher_and_ends_the_pause(project):
    before = set(threading.enumerate())
    with okf.Vault(project) as vault:
        vault.put("a", "zebra")
        watch = vault.watch()
        watch.__enter__()
        vault.search("zebra")
        vault.session.pause()
    eventually(lambda: set(threading.enumerate()) <= before)
    assert vault.put("b", "zebra").outcome == "created"
    assert len(vault.search("zebra")) == 2
    watch.__exit__(None, None, None)


def test_put_many_stores_what_a_loop_of_put_would(vault, tmp_path, clock):
    records = [
        {"key": "a", "content": "One.", "tags": ["t"], "title": "A"},
        {"key": "b", "content": {"x": 1}, "namespace": "ops", "links": ["default:a"], "importance": 8},
        {"key": "c", "content": "Three.", "supersedes": "a", "attachments": [{"data": b"1", "name": "x.bin"}]},
    ]
    other = okf.Vault(tmp_path / "other", actor="test/1", clock=clock)
    for record in records:
        other.put(**record)
    assert [stored.outcome for stored in vault.put_many(iter(records))] == ["created"] * 3
    assert tree(vault.root / ".memory") == tree(other.root / ".memory")
    again = vault.put_many([records[1], {"key": "c", "content": "New."}])
    assert [stored.outcome for stored in again] == ["unchanged", "updated"]
    assert vault.put_many([]) == []


def test_a_generator_may_reuse_its_dict(vault):
    def records():
        record = {}
        for key in "pq":
            record.update(key=key, content=key)
            yield record

    assert [stored.key for stored in vault.put_many(records())] == ["p", "q"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"key": "a", "content": "x"}\n{"key": "a", "content": "y"}', "^Line 2.*Line 1 has the same key"),
        ('{"key": "a", "content": "x"}\n{"key": "b", "content": "C:\\Users"}', "^Line 2, column 28, is not valid JSON"),
        ('{"key": "a", "content": "x",}', r"^Line 1, column \d+, is not valid JSON"),
    ],
)
def test_an_import_of_records_names_the_cause(vault, import_lines, text, cause):
    with pytest.raises(okf.InvalidInput, match=cause):
        import_lines(text)
    assert not (vault.root / ".memory/default/a.md").exists()


def test_a_record_may_name_a_later_one(vault):
    vault.put_many([{"key": "a", "content": "x", "links": ["b"], "supersedes": "b"}, {"key": "b", "content": "y"}])
    assert vault.get("b").status == "deprecated"
    assert vault.get("b").content == "y"
    assert vault.validate().findings == []


@pytest.mark.parametrize(
    ("bad", "error", "cause"),
    [
        ({"key": "b", "content": "x", "importance": 11}, okf.InvalidInput, "importance"),
        ({"key": "b", "content": "x", "titel": "x"}, okf.InvalidInput, "Did you mean 'title'"),
        ({"key": "b"}, okf.InvalidInput, "no content"),
        ({"key": "../b", "content": "x"}, okf.InvalidInput, "outside the vault"),
        ({"key": "A", "content": "x"}, okf.InvalidInput, "only by case"),
        ({"key": "there", "content": "x", "create_only": True}, okf.Conflict, "exists already"),
        ({"key": "b", "content": "x", "links": ["absent"]}, okf.NotFound, "absent"),
        ({"key": "a", "content": "y"}, okf.InvalidInput, "Record 1 has the same key"),
        ({"content": "x"}, okf.InvalidInput, "A record is a dict"),
        ("text", okf.InvalidInput, "A record is a dict"),
    ],
)
def test_one_faulty_record_is_named_and_nothing_is_written(vault, bad, error, cause):
    vault.put("there", "x")
    before = tree(vault.root)
    with pytest.raises(error, match=f"^Record 2.*{cause}"):
        vault.put_many([{"key": "a", "content": "x"}, bad])
    assert tree(vault.root) == before


def test_records_that_routes_divide_are_refused(project, tmp_path):
    (tmp_path / "config.toml").write_text('[vaults.own]\npath = "own"\n[[routes]]\nvault = "own"\ntags = ["own"]\n')
    vault = okf.Vault(project)
    private = {"key": "b", "content": "x", "tags": ["own"]}
    with pytest.raises(okf.InvalidInput, match=r"Record 2 \('b'\): It belongs in the vault 'own'"):
        vault.put_many([{"key": "a", "content": "x"}, private])
    assert vault.put_many([private])[0].vault == "own"


@pytest.fixture
def import_lines(vault, tmp_path):
    def run(*records, **options):
        lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
        (tmp_path / "in.jsonl").write_text("\n".join(lines))
        return vault.exchange.import_from(tmp_path / "in.jsonl", **options)

    return run


def test_records_are_imported_from_json_lines(vault, import_lines):
    records = [{"key": "a", "content": "One.", "links": ["b"]}, {"key": "b", "content": "Two.", "tags": ["t"]}]
    assert import_lines(*records, dry_run=True).created == 2
    assert vault.list() == []
    assert import_lines(*records).created == 2
    assert import_lines(*records).unchanged == 2
    changed = {"key": "a", "content": "New."}
    assert list(import_lines(changed).skipped) == ["default/a.md"]
    assert import_lines(changed, overwrite=True).updated == 1
    assert vault.get("a").content == "New."


def test_a_faulty_line_is_named_and_reaches_nothing_outside_the_project(vault, import_lines, tmp_path):
    (tmp_path / "private.txt").write_text("x")
    good = {"key": "a", "content": "x"}
    with pytest.raises(okf.InvalidInput, match=r"^Line 3"):
        import_lines(good, "", "{oops")
    with pytest.raises(okf.InvalidInput, match=r"^Line 2 .*outside the project"):
        import_lines(good, {"key": "b", "attachments": [str(tmp_path / "private.txt")]})
    assert vault.list() == []


def test_okf_debug_shows_an_ignored_error_and_where_it_was(project):
    code = "from okf.store import git; git.ask(__import__('pathlib').Path(), 'rev-parse', 'HEAD')"

    def stderr(**variables):
        environment = os.environ | variables
        return subprocess.run([sys.executable, "-c", code], cwd=project, env=environment, capture_output=True).stderr

    assert stderr() == b""
    assert re.match(rb"okf.store.git: line \d+ ignored NoRepository: ", stderr(OKF_DEBUG="1"))
