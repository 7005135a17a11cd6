import os
import sqlite3
import subprocess
from pathlib import Path

import pytest

import okf
from tests.support import OKF, commit, connect, eventually, git, keys, linux_only, posix_only, tree

FIRST, SECOND, THIRD = (f"The vault combination is {word}." for word in ("xylophone", "quagmire", "zeppelin"))
WORDS = (b"xylophon", b"quagmir", b"zeppelin")


def holders(tmp_path, *folders):
    """The files outside git's own that hold any version, stemmed or not."""
    paths = (path for folder in ("state", "cache", *folders) for path in (tmp_path / folder).rglob("*"))
    files = (path for path in paths if path.is_file() and ".git" not in path.parts)
    return [path for path in files if any(word in path.read_bytes() for word in WORDS)]


@pytest.fixture
def leaked(vault):
    vault.put("other", "Something else entirely.")
    vault.put("other", "Something else again.")
    vault.put("old/key", FIRST, attachments=[{"data": b"A xylophone.", "name": "a.txt"}])
    vault.put("old/key", f"{SECOND} [Other](../other.md)", attachments=[{"data": b"A quagmire.", "name": "a.txt"}])
    vault.feedback("old/key", "wrong", note="It is zeppelin.")
    vault.move("old/key", "safe")
    vault.put("safe", THIRD)
    return vault


def test_nothing_of_the_text_is_left(leaked, tmp_path):
    leaked.reindex()
    leaked.view()
    assert {path.relative_to(tmp_path).parts[0] for path in holders(tmp_path)} == {"state", "cache"}
    assert leaked.delete("safe", purge=True).outcome == "purged"
    assert holders(tmp_path, "project") == []
    for key in ("safe", "old/key"):
        with pytest.raises(okf.NotFound):
            leaked.restore(key)
    assert leaked.search("zeppelin") == []
    assert leaked.restore("other").content == "Something else entirely."


def test_a_memory_that_is_deleted_already_can_be_purged(leaked, tmp_path):
    leaked.delete("safe")
    leaked.delete("safe", purge=True)
    assert holders(tmp_path, "project") == []
    with pytest.raises(okf.NotFound):
        leaked.delete("safe", purge=True)


def test_a_key_renamed_by_hand_is_followed(vault, tmp_path):
    vault.put("a", FIRST)
    path = vault.put("a", SECOND).path
    path.rename(path.with_name("b.md"))
    vault.delete("b", purge=True)
    assert holders(tmp_path, "project") == []


def test_a_later_memory_under_the_earlier_key_keeps_its_history(leaked, tmp_path):
    leaked.put("old/key", "A new subject.")
    leaked.put("old/key", "More of it.")
    leaked.delete("safe", purge=True)
    assert holders(tmp_path, "project") == []
    assert leaked.restore("old/key").content == "A new subject."


def test_what_okf_cannot_remove_is_named(repo, vault, tmp_path):
    vault.put("unrelated", "Nothing to see here, really.")
    commit(repo)
    commits = []
    for step in (lambda: vault.put("a", FIRST), lambda: vault.move("a", "b"), lambda: vault.put("b", SECOND)):
        step()
        commit(repo)
        commits.insert(0, git(repo, "rev-parse", "--short=12", "HEAD").strip())
    git(repo, "worktree", "add", "-q", tmp_path / "second")
    okf.Vault(tmp_path / "second").view()
    vault.put("copy", f"As they say: {SECOND}")
    captures = []
    for text in (f"I said: {FIRST}", "I said nothing."):
        (tmp_path / "talk.txt").write_text(text)
        captures.append(vault.captures.save(tmp_path / "talk.txt").id)
    purged = vault.delete("b", purge=True)
    assert purged.commits == commits
    assert purged.captures == captures[:1]
    told = "\n".join(purged.warnings)
    for name in (*commits, captures[0], "default/copy.md", str(tmp_path / "second/.memory/default/b.md"), "git add"):
        assert name in told
    assert not list((tmp_path / "cache").rglob("view.html"))


def test_its_vectors_go_and_the_others_stay(leaked, semantic, tmp_path):
    def vectors():
        (path,) = (tmp_path / "cache/shared").glob("vectors-*.sqlite")
        connection = sqlite3.connect(path)
        found = {vector for (vector,) in connection.execute("SELECT vector FROM vectors")}
        connection.close()
        return found

    elsewhere = okf.Vault(tmp_path / "elsewhere")
    elsewhere.put("a", "Another project's note.")
    elsewhere.put("b", "Something else again.")
    # A file that has only just changed stays out of segments, and only a segment keeps its vectors in use.
    eventually(lambda: elsewhere.reindex() and not elsewhere._router.default().search.engine().catalogue.pending.racy)
    others = vectors()
    vault = okf.Vault(leaked.root)
    vault.reindex()
    ours = vectors() - others
    assert ours
    vault.delete("safe", purge=True)
    on_disk = b"".join(path.read_bytes() for path in (tmp_path / "cache/shared").glob("vectors-*"))
    assert not any(vector in on_disk for vector in ours)
    assert len(vectors()) == 2


def test_a_watching_process_does_not_write_it_again(leaked, tmp_path):
    server = okf.Vault(leaked.root)
    with server.watch():
        assert keys(server.search("zeppelin")) == ["safe"]
        leaked.delete("safe", purge=True)
        assert server.search("zeppelin") == []
        for number in range(40):
            leaked.put(f"n{number}", "More.")
        eventually(lambda: list((tmp_path / "cache").rglob("segment-*")))
    assert holders(tmp_path, "project") == []


@posix_only
@pytest.mark.parametrize(("answer", "code"), [(b"n\n", 1), (b"y\n", 0)])
def test_it_asks_at_a_terminal(leaked, answer, code):
    ours, theirs = os.openpty()
    os.write(ours, answer)
    done = subprocess.run([*OKF, "delete", "safe", "--purge"], cwd=leaked.root, stdin=theirs, capture_output=True)
    os.close(ours)
    os.close(theirs)
    assert b"Nothing undoes this" in done.stderr
    assert done.returncode == code
    assert ("safe" in keys(leaked.list())) == bool(code)


@pytest.mark.anyio
async def test_an_agent_cannot_purge(leaked):
    with pytest.raises(okf.InvalidInput, match="agent cannot purge"):
        leaked.for_agent("a/1").delete("safe", purge=True)
    async with connect(leaked.root) as agent:
        assert "purge" not in str((await agent.client.list_tools()).tools)
        await agent("memory_delete", key="safe", purge=True)
    assert leaked.restore("safe").content == THIRD


def test_another_memory_that_once_had_the_same_text_keeps_its_history(vault):
    for key in ("billing", "auth"):
        vault.put(key, f"All about {key}.")
        vault.put(key, "Obsolete.")
    vault.delete("billing")
    vault.delete("auth", purge=True)
    assert vault.restore("billing").content == "All about billing."


def test_a_memory_that_had_the_earlier_key_before_keeps_its_history(vault, tmp_path):
    vault.put("db", "The first subject.")
    vault.delete("db")
    vault.put("db", FIRST)
    vault.move("db", "leak")
    vault.delete("leak", purge=True)
    assert holders(tmp_path, "project") == []
    assert vault.restore("db").content == "The first subject."


def test_versions_that_only_the_earlier_key_still_has_go_too(vault, tmp_path):
    vault.put("a", FIRST)
    vault.move("a", "b")
    vault.move("b", "c")
    for number in range(60):
        vault.put("c", str(number))
    vault.delete("c", purge=True)
    assert holders(tmp_path, "project") == []


def test_a_move_that_left_no_record_is_followed(leaked, tmp_path):
    for path in (tmp_path / "state").rglob("*"):
        if path.name in ("path", "moves"):
            path.unlink()
    leaked.delete("safe", purge=True)
    assert holders(tmp_path, "project") == []


def test_an_attachment_that_a_deleted_memory_had_too_stays(vault):
    for key in "xy":
        vault.put(key, f"About {key}.", attachments=[{"data": b"shared", "name": "a.bin"}])
    vault.delete("x")
    vault.delete("y", purge=True)
    vault.restore("x")
    assert vault.attachments.read("x", "a.bin").data == b"shared"


def test_its_entry_in_the_listing_goes(vault, tmp_path):
    vault.put("other", "y")
    vault.put("a", "x", title="xylophone", description=SECOND)
    vault.exchange.toc()
    vault.delete("a", purge=True)
    assert holders(tmp_path, "project") == []
    assert vault.exchange.toc(check=True) == []


def test_a_key_that_was_renamed_and_edited_by_hand_is_named(vault):
    path = vault.put("a", FIRST).path
    path.with_name("b.md").write_bytes(path.read_bytes() + b"More.\n")
    path.unlink()
    assert "Earlier versions of these hold its text too: default/a.md" in vault.delete("b", purge=True).warnings[0]


def test_copies_in_other_memories_are_named_and_a_template_is_not(vault):
    for number in range(6):
        vault.put(f"note{number}", f"Status: accepted by the team\nNote {number}.")
    vault.put("tidied", f"Copy: {FIRST}")
    vault.put("tidied", "Clean.")
    vault.put("quoting", f"Login: {FIRST.lower()}")
    vault.put("a", f"Status: accepted by the team\n{FIRST}")
    vault.put("linking", "x", links=["a"])
    in_files, in_history = vault.delete("a", purge=True).warnings
    assert in_files.endswith(": default/linking.md, default/quoting.md.")
    assert "default/tidied.md" in in_history
    assert "note" not in in_history


def test_it_says_when_the_key_had_held_another_memory(vault):
    vault.put("a", "The first.")
    vault.delete("a")
    vault.put("a", FIRST)
    assert "an earlier, deleted memory" in vault.delete("a", purge=True).warnings[0]


def test_an_item_of_a_handoff_leaves_no_word_in_its_record(vault, project, tmp_path):
    handed = vault.handoff("Done.", decisions=["The zebra opens the safe.", "Keep UUID keys."])
    vault._conversation("s", None).start("startup")
    vault.delete(handed.memories[0].key, purge=True)
    for folder in (project, tmp_path / "state"):
        assert [path for path, data in tree(folder).items() if b"zebra" in (data or b"")] == []
    assert [link["type"] for link in vault.get(handed.record.key).frontmatter["x-okf-links"]] == ["decisions"]


@linux_only
def test_a_running_server_lets_go_of_the_erased_index(vault, cli, tmp_path, monkeypatch):
    def held():
        targets = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
        return [target for target in targets if target.startswith(str(tmp_path / "cache")) and "segment-" in target]

    monkeypatch.setattr("okf.search.segments._HELD_OPEN_FROM", 0)  # Only the files of a large index are held open.
    vault.put("other", "It stays.")
    vault.put("leak", "The zebra opens the safe.")
    with vault.watch():
        eventually(held)
        assert cli.process("delete", "leak", "--purge").returncode == 0
        eventually(lambda: not any(target.endswith("(deleted)") for target in held()))
        assert vault.search("zebra") == []
