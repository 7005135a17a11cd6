"""An index.md is shared between okf and the people who write in it."""

import pytest

import okf
from tests.support import commit, note

ENTRIES = "* [Ant](ant.md)\n* [Bee](bee.md)\n"


@pytest.fixture
def index(vault):
    vault.put("a/ant", "x", title="Ant")
    vault.put("a/bee", "x", title="Bee")
    vault.exchange.toc()
    return vault.root / ".memory/default/a/index.md"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "* [Runbook](https://example.com/run)\n"),
        ("", "* [Elsewhere](../b/c.md)\n* [Log](log.md)\n- [Planned](planned.md)\n"),
        ("", "* [Start with this](ant.md) - it explains the rest\n"),
        ("", "\nAsk Ana first.\n\n## Old\n\n* [Bee](bee.md)\n"),
        ("", "\n```\n# Memories\n* [Gone](gone.md)\n```\n"),
        ("# Insects\n\nSmall ones only.\n\n", ""),
    ],
)
def test_what_a_person_wrote_stays_while_entries_come_and_go(vault, index, tmp_path, before, after, newline):
    index.write_text(f"{before}# Memories\n\n{ENTRIES}{after}", newline=newline)
    assert vault.exchange.toc() == []
    vault.delete("a/bee")
    vault.edit("a/ant", title="Red ant")
    vault.put("a/cat", "x", title="Cat")
    vault.exchange.export(tmp_path / "out")
    assert vault.exchange.toc() == ["default/a/index.md"]
    for text in (index.read_text(), (tmp_path / "out/a/index.md").read_text()):
        assert text.startswith(f"{before}# Memories\n\n")
        assert after in text
        assert text.replace(after, "").endswith("# Memories\n\n* [Cat](cat.md)\n* [Red ant](ant.md)\n")
    assert vault.exchange.toc(check=True) == []


def test_a_remark_on_an_entry_stays(vault, index):
    index.write_text("# Memories\n\n* [Ant](ant.md) - read this first\n* [Bee](bee.md)\n  It stings.\n")
    vault.edit("a/bee", status="deprecated")
    vault.exchange.toc()
    assert "* [Ant](ant.md) - read this first\n" in index.read_text()
    assert index.read_text().endswith("# Deprecated\n\n* [Bee](bee.md)\n  It stings.\n")


def test_an_index_outlives_its_memories_only_if_a_person_wrote_in_it(vault, index):
    index.write_text(index.read_text() + "* [Runbook](https://example.com)\n")
    vault.move("a/ant", "b/ant")
    vault.delete("a/bee")
    vault.exchange.toc()
    assert index.read_text() == "# Memories\n\n* [Runbook](https://example.com)\n"
    vault.delete("b/ant")
    assert "default/b/index.md" in vault.exchange.toc()
    assert not (index.parent.parent / "b/index.md").exists()


def test_an_entry_follows_its_memory_to_another_key(vault, index):
    vault.put("a/cat", "x")
    vault.exchange.toc()
    vault.move("a/cat", "a/dog")
    vault.move("a/dog", "a/eel")
    vault.exchange.toc()
    assert index.read_text() == f"# Memories\n\n{ENTRIES}* [eel](eel.md)\n"


def test_entries_follow_changes_that_this_machine_has_no_history_of(repo, write):
    vault = okf.Vault(repo)
    for field in ("description: Long ago", "tags: none", "title: Committed", "title: Not committed"):
        index = write("a", f"---\ntype: Note\n{field}\n---\nx").with_name("index.md")
        if field != "title: Not committed":
            commit(repo)
        vault.exchange.toc()
        assert index.read_text().count("* [") == 1
    write("b", note("x")).with_name("a.md").unlink()
    vault.exchange.toc()
    assert index.read_text().endswith("# Memories\n\n* [b](b.md)\n")


def test_a_log_and_an_index_in_conflict_are_left_alone(vault, index, write, tmp_path):
    log = write("log", "# Log\n\n## 2026-01-02\n\n* We began.\n")
    conflict = f"# Memories\n\n<<<<<<< ours\n{ENTRIES}=======\n>>>>>>> theirs\n"
    index.write_text(conflict)
    assert "conflict" in vault.exchange.toc().warnings[0]
    assert index.read_text() == conflict
    vault.exchange.export(tmp_path / "out")
    assert (tmp_path / "out/a/index.md").read_text() == f"# Memories\n\n{ENTRIES}"
    assert "We began." in log.read_text()
    assert (tmp_path / "out/log.md").read_text() == log.read_text()


def test_a_note_named_index_is_left_alone_if_it_only_quotes_a_heading_of_okf(vault, write):
    text = "How our listings begin:\n\n```\n# Memories\n```\n"
    path = write("index", text)
    vault.put("a", "x")
    assert "looks like a note" in vault.exchange.toc().warnings[0]
    assert path.read_text() == text
