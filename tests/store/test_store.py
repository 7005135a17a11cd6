import errno
import os
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

import okf
from okf.store import commit as store_commit
from okf.store import config, places
from okf.store.store import Store
from tests.support import commit, git, keys, linux_only, note, plant, symlink, tree


@pytest.fixture
def no_fsync():
    """Override the fixture of this name, so that these tests write as a user's okf does."""


def test_put_creates_updates_and_keeps_the_fields_not_given(vault, clock):
    first = vault.put("db/engine", "Postgres 15", tags=["infra"], title="Database")
    assert first.outcome == "created"
    assert first.path == vault.root / ".memory/default/db/engine.md"
    clock.advance(days=1)
    second = vault.put("db/engine.md", "Postgres 16")
    assert second.outcome == "updated"
    assert second.tags == ["infra"]
    assert second.title == "Database"
    assert second.updated == clock.now
    assert vault.put("db/engine", "Postgres 16", tags=[]).tags == []


def test_storing_the_same_again_writes_nothing(vault, clock, write):
    path = write("a", note("x", tags="one", stale_after="2030-01-01"))
    before = os.stat(path)
    assert vault.put("a", "x", tags=["one"], stale_after="2030-01-01T00:00:00Z").outcome == "unchanged"
    assert os.stat(path).st_ino == before.st_ino
    assert vault.history("a") == []


def test_trivial_edits_leave_generated_alone(vault, clock):
    made = vault.put("a", "x").updated
    clock.advance(days=1)
    assert vault.edit("a", add_tags=["t"], title="T", status="draft").updated == made


def test_new_content_clears_deprecation_and_expiry_and_says_so(vault):
    vault.put("a", "old", status="deprecated", stale_after="2020-01-01", fields={"superseded_by": "b.md"})
    assert vault.put("a", "old").status == "deprecated"
    stored = vault.put("a", "new")
    assert stored.status == "stable"
    assert stored.stale is False
    assert len(stored.warnings) == 2
    assert "superseded_by" not in stored.frontmatter


def test_guards(vault):
    first = vault.put("a", "one", create_only=True)
    vault.edit("a", append="two", if_revision=first.revision)
    for attempt in (
        lambda: vault.put("a", "x", create_only=True),
        lambda: vault.put("a", "x", if_revision=first.revision),
        lambda: vault.put("absent", "x", if_revision=first.revision),
        lambda: vault.edit("a", append="x", if_revision=first.revision),
        lambda: vault.delete("a", if_revision=first.revision),
    ):
        with pytest.raises(okf.Conflict):
            attempt()
    assert vault.get("a").content == "one\ntwo"


def test_replacements_all_apply_or_none(vault):
    vault.put("a", r"red red blue aaa")
    for old, cause in (("red", "2 times"), ("pink", "not in")):
        with pytest.raises(okf.InvalidInput, match=cause):
            vault.edit("a", replace=[("blue", "x"), (old, "y")], add_tags=["t"])
    with pytest.raises(okf.InvalidInput, match="2 times"):
        vault.edit("a", replace={"aa": "b"})
    assert vault.history("a") == []
    assert vault.edit("a", replace={"red": r"\1"}, replace_all=True).content == r"\1 \1 blue aaa"


def test_an_edit_cannot_break_dict_content(vault):
    vault.put("a", {"port": 5432})
    assert vault.edit("a", replace={"5432": "5433"}).content == {"port": 5433}
    for change in ({"append": "x"}, {"replace": {"5433": "oops"}}):
        with pytest.raises(okf.InvalidInput, match="dict"):
            vault.edit("a", **change)


@pytest.mark.parametrize(
    "key",
    [
        *("log", "a/Index", "../x", "/etc/x", "con", "a/NUL.txt", "a:b:c", "a.", ".hidden", "a\0", "", "a//b"),
        *("a\\b", "a/", "x" * 300, "a.md/b", "a.files/b", "a\nb", "\udcff", None),
    ],
)
def test_bad_keys_are_refused_with_a_reason(vault, key):
    for attempt in (lambda: vault.put(key, "x"), lambda: vault.get(key), lambda: vault.delete(key)):
        with pytest.raises(okf.InvalidInput, match="key"):
            attempt()
    assert tree(vault.root) == {}


@pytest.mark.parametrize("namespace", ["..", "a/b", ".git", "", "a*", "con"])
def test_bad_namespaces_are_refused(vault, namespace):
    with pytest.raises(okf.InvalidInput, match="namespace"):
        vault.put("a", "x", namespace=namespace)


def test_keys_that_differ_only_by_case_are_refused(vault, write):
    vault.put("db/engine", "x")
    write("db/ByHand", "x")
    for key, namespace in (("db/Engine", None), ("DB/other", None), ("a", "Default"), ("db/byhand", None)):
        with pytest.raises(okf.InvalidInput, match="only by case"):
            vault.put(key, "y", namespace=namespace)
    vault.delete("db/engine")
    assert vault.put("db/Engine", "y").outcome == "created"


@pytest.mark.parametrize("on_disk", ["NFC", "NFD"])
def test_both_unicode_forms_find_the_one_file(vault, write, on_disk):
    path = write(unicodedata.normalize(on_disk, "café/é"), note("x"))
    for form in ("NFC", "NFD"):
        key = unicodedata.normalize(form, "café/é")
        assert vault.put(key, form).outcome == "updated"
        assert vault.get(key).content == form
    assert list(vault.root.rglob("*.md")) == [path]
    assert keys(vault.list()) == ["café/é"]


def test_an_absent_key_gets_suggestions_and_no_fuzzy_match(vault):
    vault.put("plan-a", "x")
    for attempt in (lambda: vault.edit("plan-b", append="y"), lambda: vault.delete("plan-b")):
        with pytest.raises(okf.NotFound, match="Did you mean 'plan-a'"):
            attempt()
    with pytest.raises(okf.NotFound, match="is in namespace 'default'"):
        vault.get("plan-a", namespace="other")
    assert vault.get("plan-a").content == "x"


def test_history_and_restore(vault):
    first = vault.put("a", "one")
    vault.put("a", "two")
    assert vault.delete("a").outcome == "deleted"
    assert not (vault.root / ".memory/default").exists()
    assert [version.reason for version in vault.history("a")] == ["deleted", "replaced"]
    assert vault.get("a", revision=first.revision).content == "one"
    assert vault.restore("a").content == "two"
    assert vault.restore("a", first.revision).revision == first.revision
    assert vault.restore("a").content == "two"
    with pytest.raises(okf.NotFound):
        vault.restore("a", "../../x")


def test_history_keeps_the_last_fifty(vault):
    for number in range(55):
        vault.put("a", str(number))
    kept = [vault.get("a", revision=version.revision).content for version in vault.history("a")]
    assert kept == [str(number) for number in range(53, 3, -1)]


def test_without_a_state_folder_a_write_goes_on_with_a_warning(vault, tmp_path):
    (tmp_path / "state").write_text("a file in the way")
    vault.put("a", "one")
    assert "No history is kept" in vault.put("a", "two").warnings[0]
    assert vault.get("a").content == "two"


def test_a_delete_that_nothing_could_undo_is_refused(repo, vault, clock, tmp_path):
    vault.put("a", "one")
    vault.put("b", "x", attachments=[{"name": "log.txt", "data": b"kept"}])
    (history,) = (tmp_path / "state").glob("*/history")
    aside = history.rename(tmp_path / "aside")
    history.write_text("a file in the way")
    clock.advance(seconds=1)
    vault.put("a", "two")
    before = tree(repo / ".memory")
    revisions = {key: vault.get(key).revision for key in "ab"}
    for attempt in (
        lambda: vault.delete("a"),
        lambda: vault.edit("b", detach=["log.txt"]),
        lambda: vault.merge("b", ["a"], "Both.", revisions=revisions, delete_sources=True),
    ):
        with pytest.raises(okf.StorageError, match="nothing could bring it back"):
            attempt()
    assert tree(repo / ".memory") == before
    assert vault.move("b", "c").outcome == "moved"

    commit(repo)
    vault.delete("a")
    history.unlink()
    aside.rename(history)
    assert vault.restore("a").content == "two"


def test_reads_create_nothing(vault, tmp_path):
    assert vault.search("x") == []
    assert vault.list() == []
    assert vault.checkpoint.get() is None
    assert vault.validate().findings == []
    with pytest.raises(okf.NotFound):
        vault.get("a")
    assert tree(vault.root) == {}


@pytest.mark.parametrize("link", ["default/a.md", "default", ".lock", ""])
def test_symlinks_are_not_followed(project, tmp_path, link):
    outside = tmp_path / "outside"
    (outside / "default").mkdir(parents=True)
    (outside / "default/a.md").write_text("secret")
    (outside / ".lock").write_text("precious")
    before = tree(outside)
    (project / ".memory" / link).parent.mkdir(parents=True, exist_ok=True)
    symlink(project / ".memory" / link, outside / link)
    with pytest.raises(okf.StorageError, match="symlink"):
        okf.Vault(project).put("a", "x")
    with pytest.raises(okf.OkfError):
        okf.Vault(project).get("a")
    if link.startswith("default"):
        hits = okf.Vault(project).search("secret")
        assert hits == []
        assert "symlink" in hits.warnings[0]
    assert tree(outside) == before
    assert (outside / ".lock").read_text("utf-8") == "precious"


@linux_only
def test_odd_files_are_ignored_or_reported(vault, write):
    write("a", note("zebra"))
    for ignored in (".obsidian/x", ".trash/a", ".#a", "index", "sub/log"):
        write(ignored, "zebra")
    folder = vault.root / ".memory/default"
    (folder / "a.md~").write_text("zebra")
    (folder / os.fsdecode(b"caf\xe9.md")).write_text("zebra")
    os.mkfifo(folder / "pipe.md")
    (folder.parent / "stray.md").write_text("zebra")
    hits = vault.search("zebra")
    assert keys(hits) == ["a"]
    assert [line.split()[0] for line in hits.warnings] == [r"default/caf\xe9.md", "default/pipe.md", "stray.md"]


def refuse_renames(monkeypatch, *, times):
    """As Windows does while another program has `a.md` open."""
    real_replace = os.replace
    attempts = []

    def replace(source, target):
        if str(target).endswith("a.md"):
            attempts.append(target)
            if len(attempts) <= times:
                raise PermissionError(errno.EACCES, "Access is denied")
        real_replace(source, target)

    monkeypatch.setattr(store_commit, "_exchange", lambda one, other: False)
    monkeypatch.setattr(os, "replace", replace)


def test_a_rename_that_is_refused_is_retried(vault, monkeypatch):
    vault.put("a", "old")
    refuse_renames(monkeypatch, times=2)
    assert vault.put("a", "new").content == "new"


def test_a_rename_that_is_always_refused_is_reported(vault, monkeypatch):
    vault.put("a", "old")
    refuse_renames(monkeypatch, times=99)
    before = tree(vault.root)
    with pytest.raises(okf.StorageError, match="holds it open"):
        vault.put("a", "new")
    assert tree(vault.root) == before
    assert vault.history("a") == []


def test_a_full_disk_leaves_the_vault_as_it_was(vault, monkeypatch):
    vault.put("a", "old")
    before = tree(vault.root)

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    for key in ("a", "new/folder/b"):
        with pytest.raises(okf.StorageError, match=r"no space left on device\. Free some space"):
            vault.put(key, "new")
    assert tree(vault.root) == before


def test_git_takes_a_key_in_an_ignored_folder_and_not_the_lock(repo, vault):
    (repo / ".gitignore").write_text("build/\n")
    vault.put("build/steps", "make")
    (repo / ".memory/.obsidian").mkdir()
    (repo / ".memory/.obsidian/app.json").write_text("{}")
    commit(repo)
    assert git(repo, "ls-files").split() == [".gitignore", ".memory/.gitignore", ".memory/default/build/steps.md"]


def test_processes_and_threads_lose_no_append(vault):
    vault.put("a", "")
    code = "import okf, sys\nfor n in range(20): okf.Vault(sys.argv[1]).edit('a', append=f'{sys.argv[2]}{n}')"
    children = [subprocess.Popen([sys.executable, "-c", code, vault.root, name]) for name in "pq"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: vault.edit("a", append=f"t{number}"), range(20)))
    assert [child.wait() for child in children] == [0, 0]
    assert sorted(vault.get("a").content.split("\n")) == sorted(f"{name}{n}" for name in "pqt" for n in range(20))


def three_files(transaction):
    transaction.write("default/a.md", b"new a")
    transaction.write("default/b.md", b"new b")
    transaction.write("default/c.md", None)


def interrupted(vault, clock, monkeypatch, error):
    """Change three files, and fail just before the second rename."""
    for key in "abc":
        vault.put(key, "old")
    real = store_commit.swap_in

    def install(source, target):
        if target.name == "b.md":
            raise error
        return real(source, target)

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, okf.StorageError)):
        patch.setattr(store_commit, "swap_in", install)
        Store(vault.root, clock).change(three_files)


def test_the_next_reader_finishes_an_interrupted_transaction(vault, clock, monkeypatch):
    interrupted(vault, clock, monkeypatch, KeyboardInterrupt())
    assert vault.get("b").content == "new b"
    assert [memory.content for memory in vault.list()] == ["new a", "new b"]


def test_recovery_keeps_both_versions_of_a_file_that_changed_meanwhile(vault, clock, monkeypatch, write):
    interrupted(vault, clock, monkeypatch, KeyboardInterrupt())
    write("b", "by hand")
    memory = vault.get("b")
    assert memory.content == "by hand"
    assert "interrupted" in memory.warnings[0]
    assert vault.restore("b").content == "new b"


def test_a_transaction_that_fails_is_undone(vault, clock, monkeypatch):
    interrupted(vault, clock, monkeypatch, OSError(errno.EIO, "Input/output error"))
    assert [memory.content for memory in vault.list()] == ["old"] * 3


def test_checkpoints_are_per_namespace(vault):
    vault.checkpoint.update("Half done.", summary="Schema moved")
    vault.checkpoint.update({"step": 2}, namespace="web")
    memory = vault.checkpoint.get()
    assert memory.key == "system/last_memory"
    assert memory.type == "Checkpoint"
    assert memory.description == "Schema moved"
    assert vault.checkpoint.get(namespace="web").content == {"step": 2}
    assert vault.checkpoint.update("Half done.").outcome == "unchanged"
    assert vault.checkpoint.update("Done.").description is None


def test_a_conflicted_checkpoint_can_be_replaced(vault, write):
    write("system/last_memory", "---\n<<<<<<< a\ntitle: a\n=======\ntitle: b\n>>>>>>> b\n---\nold\n")
    assert "damaged" in vault.checkpoint.update("new").warnings[0]
    assert vault.restore("system/last_memory").content == "old"


def test_finding_the_project(tmp_path, monkeypatch):
    home = tmp_path / "home"
    deep = home / "outer/repo/src/deep"
    deep.mkdir(parents=True)
    (home / ".memory").mkdir()
    assert places.find_project(deep) == deep
    for marker in ("outer/.memory", "outer/repo/.git", "outer/repo/src/.memory"):
        plant(home / marker, {"HEAD": ""})
        assert places.find_project(deep) == (home / marker).parent
    monkeypatch.chdir(home)
    with pytest.raises(okf.InvalidInput, match="not a project"):
        okf.Vault()
    assert okf.Vault("~").root == home


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_a_faulty_config_matters_only_if_it_may_hold_vaults(tmp_path, monkeypatch, encoding):
    path = tmp_path / "faulty.toml"
    monkeypatch.setenv("OKF_CONFIG", str(path))
    path.write_text("[embedding] é", encoding=encoding)
    assert list(config.load_sharing().vaults) == ["personal"]
    path.write_text("[vaults.private] é", encoding=encoding)
    with pytest.raises(okf.InvalidInput, match="faulty"):
        config.load_sharing()
