"""The scope `branches`."""

import shlex

import pytest

import okf
from okf.search import branches
from tests.support import commit, git, note, plant


@pytest.fixture
def sibling(repo, vault, clock):
    vault.put("db", "We use Postgres 16.")
    vault.put("cache", "The cache is Redis.")
    commit(repo)
    git(repo, "worktree", "add", "-q", "-b", "task", repo.parent / "task")
    return okf.Vault(repo.parent / "task", clock=clock)


def found(vault, query="", **options):
    return sorted((hit.key, hit.origin or "") for hit in vault.search(query, scope="branches", **options))


def test_a_worktree_shows_what_it_added_or_changed_by_any_means(vault, sibling, cli):
    assert found(vault) == [("cache", ""), ("db", "")]
    sibling.put("db", "We use Postgres 17.")
    plant(sibling.root, {".memory/ops/-my note.md": note("Postgres needs a vacuum.")})
    origin = "worktree ../task on task"
    assert found(vault, "postgres") == [
        ("-my note", origin),
        ("db", ""),
        ("db", f"{origin}, in place of the version here"),
    ]
    (hit,) = vault.search("postgres", scope="branches", namespace="ops")
    cli(*shlex.split(hit.command)[1:])
    assert vault.get("-my note", namespace="ops").content == "Postgres needs a vacuum."


def test_an_unmerged_branch_brings_its_attachments_to_a_machine_with_no_history(repo, vault, sibling, tmp_path):
    sibling.put("plan", "Shard by customer.", attachments=[{"name": "a.txt", "data": b"Details"}])
    commit(sibling.root)
    git(tmp_path, "clone", "-q", repo, "clone")
    git(tmp_path / "clone", "branch", "-q", "task", "origin/task")
    clone = okf.Vault(tmp_path / "clone")
    (hit,) = clone.search("shard", scope="branches")
    assert hit.origin == "branch task"
    clone.restore(hit.key, hit.revision)
    assert clone.attachments.read("plan", "a.txt").data == b"Details"


def test_identical_memories_show_once(repo, vault, sibling, clock):
    git(repo, "worktree", "add", "-q", "-b", "third", repo.parent / "third")
    third = okf.Vault(repo.parent / "third", clock=clock)
    for number in range(30):
        sibling.put(f"same/{number}", f"Shard fact {number}.")
        vault.put(f"moved/{number}", f"Shard fact {number}.")
    sibling.put("one", "Shard by customer, with a long tail of other words.")
    clock.advance(days=1)
    third.put("two", "Shard by customer, with a long tail of other words.")
    hits = vault.search("shard", scope="branches", limit=100)
    assert len([hit for hit in hits if hit.origin]) == 1
    assert hits.total == 31


def test_what_was_deleted_or_changed_here_does_not_come_back(repo, vault, sibling, clock):
    (repo / ".memory/default/cache.md").unlink()
    vault.put("db", "We use MySQL.")
    for key in ("by-okf", "by-git", "edited"):
        sibling.put(key, f"Lesson {key}.")
    commit(sibling.root)
    commit(repo)
    git(repo, "merge", "-q", "--squash", "task")
    commit(repo)
    vault.delete("by-okf")
    git(repo, "rm", "-q", ".memory/default/by-git.md")
    vault.put("edited", "Corrected.")
    assert found(vault) == [("db", ""), ("edited", "")]
    git(repo, "worktree", "remove", sibling.root)
    assert found(vault) == [("db", ""), ("edited", "")]
    git(repo, "branch", "-qD", "task")
    assert found(vault) == [("db", ""), ("edited", "")]


def test_what_a_branch_deleted_itself_is_gone(repo, vault, sibling):
    sibling.put("wrong", "A wrong idea.")
    sibling.delete("wrong")
    sibling.put("right", "A first idea.")
    sibling.put("right", "A second idea.")
    git(repo, "worktree", "remove", "--force", sibling.root)
    (hit,) = vault.search("idea", scope="branches")
    assert hit.snippet == "A second idea."
    assert hit.origin == "branch task, never committed"


def test_a_purge_leaves_no_copy_and_it_does_not_come_back(repo, vault, sibling, tmp_path):
    sibling.put("leak", "The xylophone password.")
    commit(sibling.root)
    assert found(vault, "xylophone") == [("leak", "worktree ../task on task")]
    vault.search("xylophone")
    vault.delete("leak", purge=True)
    assert found(vault, "xylophone") == []
    assert vault.search("xylophone").warnings == []
    files = [path for name in ("cache", "state") for path in (tmp_path / name).rglob("*") if path.is_file()]
    assert not [path for path in files if b"xylophone" in path.read_bytes()]


def test_an_ordinary_search_points_to_a_better_answer(vault, sibling):
    sibling.put("pool", "The Postgres pool has twenty connections.")
    sibling.handoff("Looked at the cache.")
    hits = vault.search("postgres pool connections")
    assert [hit.key for hit in hits] == ["db"]
    assert hits.warnings == ["Search with the scope `branches` for a better answer: pool, in worktree ../task on task."]
    assert vault.search("cache").warnings == []
    assert vault.search("postgres 16").warnings == []


def test_other_worktrees_are_searched_only_without_a_good_hit(vault, sibling, monkeypatch):
    sibling.put("postgres", "Postgres, and more on Postgres.")
    searched = []
    monkeypatch.setattr(branches, "in_worktrees", lambda store: searched.append(store) or [])
    hits = vault.search("postgres")
    assert ([hit.key for hit in hits], hits.warnings, searched) == (["db"], [], [])
    assert ("postgres", "worktree ../task on task") in found(vault, "postgres")
    assert not vault.search("vacuum")
    assert searched


def test_a_namespace_that_only_another_branch_has_is_not_reported_as_missing(vault, sibling):
    sibling.put("vacuum", "Postgres needs a vacuum.", namespace="ops")
    hits = vault.search("postgres", scope="branches", namespace=["ops", "nowhere"])
    assert [hit.key for hit in hits] == ["vacuum"]
    assert hits.warnings == ["No namespace matches 'nowhere'."]


def test_track_records_are_shared(vault, sibling):
    sibling.feedback("db", "useful")
    assert vault.search("postgres")[0].record == {"useful": 1}


def test_searching_dirties_no_checkout(repo, vault, sibling):
    found(vault)
    assert git(repo, "status", "--porcelain", "--ignored") == ""
    assert git(sibling.root, "status", "--porcelain", "--ignored") == ""


def test_outside_git_it_says_so(vault):
    vault.put("db", "Postgres.")
    hits = vault.search("postgres", scope="branches")
    assert len(hits) == 1
    assert "not in a git repository" in hits.warnings[0]


def test_what_was_changed_by_hand_on_a_deleted_branch_stays_changed(repo, vault):
    vault.put("db", "Postgres.")
    commit(repo)
    git(repo, "switch", "-qc", "task")
    vault.put("wrong", "The limit is 5.")
    corrected = vault.put("corrected", "The limit is 7.").path
    commit(repo)
    git(repo, "rm", "-q", ".memory/default/wrong.md")
    corrected.write_text(corrected.read_text().replace("is 7", "is 9"))
    commit(repo)
    git(repo, "switch", "-q", "main")
    git(repo, "branch", "-qD", "task")
    (hit,) = vault.search("limit", scope="branches")
    assert vault.restore(hit.key, hit.revision).content == "The limit is 9."


def test_bringing_a_version_over_another_says_so(vault, sibling):
    theirs = sibling.put("db", "We use Postgres 17.")
    assert "replaced the text that was here" in vault.restore("db", theirs.revision).warnings[0]
