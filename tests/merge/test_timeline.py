"""Who changed each memory, when and on which branch, as the page and `okf changes` tell it."""

from datetime import UTC, datetime

import pytest

import okf
from okf.merge.timeline import Timeline
from tests.support import commit, git


@pytest.fixture
def clock(clock):
    clock.now = datetime.now(UTC).replace(microsecond=0)  # Git dates its commits by the real clock.
    return clock


@pytest.fixture
def other(project, clock):
    return okf.Vault(project, actor="other/2", clock=clock)


def recent(vault, **options):
    return Timeline(vault._store, None, **options).recent(50)


def told(events):
    return [(event.kind, event.path.removeprefix("default/"), event.author.by, event.branch) for event in events]


def test_a_retirement_records_who_and_when_until_it_ends(vault, other, clock):
    vault.put("a", "Ants.")
    clock.advance(days=1)
    stamp = {"by": "other/2", "at": clock.now.strftime("%Y-%m-%dT%H:%M:%SZ")}
    retired = other.forget("a", "No.")
    assert (retired.frontmatter["x-okf-retired"], retired.frontmatter["generated"]["by"]) == (stamp, "test/1")
    assert vault.edit("a", add_tags=["t"]).frontmatter["x-okf-retired"] == stamp
    assert "x-okf-retired" not in vault.put("a", "Apes.").frontmatter
    other.put("b", "Bees.", supersedes="a", status="draft")
    assert vault.get("a").frontmatter["x-okf-retired"] == stamp
    vault.drafts.reject("b", "No.")
    assert "x-okf-retired" not in vault.get("a").frontmatter


def test_an_agent_does_not_retire_in_a_persons_name(project):
    vault = okf.Vault(project, actor="human:ana")
    vault.put("a", "Ants.")
    assert vault.for_agent("bot/1").forget("a", "No.").frontmatter["x-okf-retired"]["by"] == "bot/1"


def test_the_timeline_and_changes_agree_before_and_after_a_commit(repo, vault, other, clock, cli):
    clock.advance(hours=-1)
    for key in ("text", "tags", "retired", "gone"):
        vault.put(key, f"About {key}.")
    commit(repo)
    git(repo, "commit", "-q", "--amend", "--no-edit", f"--date={clock.now.isoformat()}")
    git(repo, "switch", "-qc", "work")
    for step in (
        lambda: other.put("text", "New."),
        lambda: other.edit("tags", add_tags=["t"]),
        lambda: other.forget("retired", "No."),
        lambda: other.delete("gone"),
        lambda: other.put("new", "Fresh."),
    ):
        clock.advance(minutes=1)
        step()
    kinds = {"new": "added", "gone": "deleted", "retired": "deprecated", "tags": "changed", "text": "changed"}
    expected = [(kind, f"{key}.md", "other/2", "work") for key, kind in kinds.items()]
    for is_committed in (False, True):
        events = recent(vault)
        assert told(events[:5]) == expected
        assert {event.author.by for event in events[5:]} == {"test/1"}
        assert [bool(event.commit) for event in events] == [is_committed] * 5 + [True] * 4
        by_changes = {f"default/{one.key}.md": (one.by, one.at) for one in vault.changes("main")}
        assert by_changes == {event.path: tuple(event.author) for event in events[:5]}
        if not is_committed:
            commit(repo)
    assert f"added new [other/2, {clock.now:%Y-%m-%dT%H:%M:%SZ}]" in cli("changes", "--since", "main").output
    assert "Fresh. — other/2, " in cli("changes", "--since", "main", "--markdown").output


def test_another_clone_knows_the_authors_and_the_merged_branch(repo, vault, other, tmp_path):
    for key in ("retired", "gone"):
        vault.put(key, f"About {key}.")
    commit(repo)
    git(repo, "switch", "-qc", "work")
    other.forget("retired", "No.")
    other.delete("gone")
    commit(repo)
    git(repo, "switch", "-q", "main")
    git(repo, "merge", "-q", "--no-ff", "--no-edit", "work")
    git(repo, "branch", "-qd", "work")
    git(repo, "switch", "-qc", "open")
    other.put("idea", "Not merged.")
    commit(repo)
    git(repo, "switch", "-q", "main")
    git(tmp_path, "clone", "-q", repo, "clone")
    clone = okf.Vault(tmp_path / "clone")
    events = recent(clone)
    assert set(told(events)) >= {
        ("deprecated", "retired.md", "other/2", "work"),
        ("deleted", "gone.md", "Test User", "work"),
        ("added", "idea.md", "other/2", "open"),
        ("added", "gone.md", "test/1", "main"),
    }
    for timeline in (events, recent(vault)):
        assert [event.path for event in timeline if not event.is_here] == ["default/idea.md"]
        assert len(timeline) == 5
    assert len(recent(clone, is_local=False)) == 4


@pytest.mark.parametrize("has_git", [True, False])
def test_each_uncommitted_step_is_told(project, vault, other, has_git):
    if has_git:
        git(project, "init", "-q")
    branch = "main" if has_git else None
    vault.put("a", "One.")
    other.verify("a")
    path = vault.get("a").path
    path.write_text(path.read_text().replace("One.", "Two."))
    other.edit("a", title="Title")
    vault.move("a", "b")
    vault.handoff("Work state is left out.")
    assert set(told(recent(vault))) == {
        ("moved", "b.md", "test/1", branch),
        ("changed", "a.md", "other/2", branch),
        ("changed", "a.md", None, branch),
        ("added", "a.md", "test/1", branch),
    }
    life = Timeline(vault._store, None).of_memory("default/b.md", 50)
    assert sorted(event.kind for event in life) == ["added", "changed", "changed", "moved", "verified"]
    other.delete("b")
    assert ("deleted", "b.md", "other/2", branch) in told(recent(vault))
    vault.put("c", "Three.").path.unlink()
    assert ("deleted", "c.md", None, branch) in told(recent(vault))


def test_a_purged_memory_is_not_told_of(repo, vault, clock):
    vault.put("a", "Private.")
    commit(repo)
    clock.advance(minutes=5)
    vault.delete("a", purge=True)
    assert recent(vault) == []


def test_a_deletion_that_was_amended_into_a_commit_is_still_the_agents(repo, vault, clock):
    vault.put("a", "Ants.")
    commit(repo)
    clock.advance(hours=-1)
    git(repo, "commit", "-q", "--allow-empty", "-m", "Tidy", f"--date={clock.now.isoformat()}")
    clock.advance(minutes=30)
    vault.delete("a")
    git(repo, "commit", "-qa", "--amend", "--no-edit")
    assert [event.author.by for event in recent(vault) if event.kind == "deleted"] == ["test/1"]


def test_a_write_that_was_amended_into_a_commit_is_listed_once(repo, vault, clock):
    clock.advance(hours=-1)
    vault.put("a", "Ants.")
    commit(repo)
    git(repo, "commit", "-q", "--amend", "--no-edit", f"--date={clock.now.isoformat()}")
    clock.advance(minutes=30)
    vault.put("b", "Bees.")
    git(repo, "add", "-A")
    git(repo, "commit", "-q", "--amend", "--no-edit")
    assert [(event.kind, event.path, bool(event.commit)) for event in recent(vault)] == [
        ("added", "default/b.md", True),
        ("added", "default/a.md", True),
    ]
