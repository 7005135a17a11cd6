"""What is about a person stays on their machine."""

import pytest

import okf
from tests.support import commit, connect, git, keys, note, plant

REMARK = "Ana does not trust Bob's reviews"


def committed(repo):
    """Every name and text that `git add -A` takes."""
    git(repo, "add", "-A")
    return (git(repo, "diff", "--cached") + git(repo, "ls-files")).lower()


@pytest.mark.parametrize(
    "store",
    [
        lambda vault: vault.handoff("Done.", relationship_changes=REMARK),
        lambda vault: vault.handoff("Done.", preferences=REMARK, namespace="team"),
        lambda vault: vault.put("me/[trust]", REMARK, tags=["preference"]),
        lambda vault: vault.put("preferences/trust", REMARK, attachments=[{"name": "trust.txt", "data": b"trust"}]),
        lambda vault: vault.remember(REMARK, type="Preference"),
        lambda vault: vault.edit(vault.put("a", REMARK).key, add_tags=["preference"]),
        lambda vault: vault.put_many([{"key": "trust", "content": REMARK, "type": "Relationship Change"}]),
        lambda vault: vault.move(vault.put("a", REMARK, tags=["preference"]).key, "team:trust"),
        lambda vault: vault.restore(vault.delete(vault.remember(REMARK, tags=["preference"]).key).key),
        lambda vault: vault.merge(
            "trust", ["a"], REMARK, revisions={"a": vault.put("a", REMARK, tags=["preference"]).revision}
        ),
    ],
)
def test_git_gets_neither_its_text_nor_its_key(project, vault, store):
    vault.put("db", "We use Postgres.")
    store(vault)
    git(project, "init", "-q")
    vault.exchange.toc()
    vault.exchange.export(project / "bundle")
    vault.exchange.rules()
    assert "postgres" in committed(project)
    assert "trust" not in committed(project)
    assert REMARK in vault.brief().text
    assert vault.status().ignored_by_git == []


@pytest.mark.anyio
async def test_so_it_is_from_an_agent_and_after_an_import(repo, vault, tmp_path):
    async with connect(repo) as agent:
        await agent("memory_update_last", content="Done.", relationship_changes=[REMARK])
        assert "stays out of git" in agent.text
    assert "trust" not in committed(repo)
    vault.exchange.export(tmp_path / "backup.jsonl")
    git(tmp_path, "init", "-q", "other")
    other = okf.Vault(tmp_path / "other")
    other.exchange.import_from(tmp_path / "backup.jsonl")
    assert REMARK in other.brief().text
    assert "trust" not in committed(other.root)


def test_without_its_person_it_is_the_teams(repo, vault):
    vault.put("style", "We indent with tabs.", tags=["preference"])
    assert "tabs" not in committed(repo)
    vault.edit("style", fields={"x-okf-person": None})
    assert "tabs" in committed(repo)
    assert not (repo / ".memory/default/.gitignore").exists()


def test_one_that_an_earlier_release_committed_can_be_taken_out(repo, vault, write):
    write("me/style", note("I like tabs.", tags="[preference]", **{"x-okf-person": "Test User"}))
    commit(repo)
    assert "git rm --cached" in vault.edit("me/style", append="And short lines.").warnings[0]
    vault.setup(local_checkpoint=True)
    commit(repo)
    assert "style" not in git(repo, "ls-files")
    assert keys(vault.search("tabs")) == ["me/style"]


def test_someone_elses_ignore_file_is_left_alone(repo, vault):
    plant(repo, {".memory/default/.gitignore": "*.tmp\n"})
    with pytest.raises(okf.StorageError, match="someone else's file"):
        vault.remember(REMARK, type="Preference")
    assert vault.put("db", "We use Postgres.").outcome == "created"
    assert (repo / ".memory/default/.gitignore").read_text() == "*.tmp\n"
