"""Merges by real git that must not come out wrong, with the driver and with `okf resolve` in its place."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from okf.format import markers
from tests.stress import merges
from tests.support import commit, git, note, plant

SETTING = "merge.okf.driver"
PYTHON = shlex.quote(Path(sys.executable).as_posix())
COMMAND_OF_0_1_0 = (
    f"if test -x {PYTHON}; then {PYTHON} -P -m okf merge-driver %O %A %B %P; else git merge-file %A %O %B; fi"
)
TAGS = ["infrastructure", "storage", "production"]
TEMPLATE = "## Owner\nThe platform team.\n\n## Decision\n"


class Branches:
    """Commits on `main` and `other`, which part at the commit that `fork` makes."""

    def __init__(self, repo, vault, clock):
        self.repo, self.vault, self.clock = repo, vault, clock

    def fork(self):
        commit(self.repo)
        git(self.repo, "branch", "other")

    def on(self, branch, *steps):
        git(self.repo, "switch", "-q", branch)
        self.clock.advance(minutes=1)
        for step in steps:
            step()
        commit(self.repo, f"Work on {branch}")  # With one message, a squash could be the very commit that it copies.

    def edit(self, branch, key="a", **changes):
        self.on(branch, lambda: self.vault.edit(key, **changes))

    def both_append(self):
        self.vault.put("a", "Start.")
        self.fork()
        self.edit("other", append="Replicas are in eu-1.")
        self.edit("main", append="Backups run nightly.")

    def both_rewrite(self):
        self.vault.put("a", "Old.")
        self.fork()
        self.on("other", lambda: self.vault.put("a", "Theirs."))
        self.on("main", lambda: self.vault.put("a", "Ours."))

    def squash(self):
        self.on("main", lambda: git(self.repo, "merge", "--squash", "other"))

    def merge(self, into="main", *options):
        """Whether it is clean."""
        git(self.repo, "switch", "-q", into)
        command = ["git", "merge", "--no-edit", *options, "other" if into == "main" else "main"]
        return subprocess.run(command, cwd=self.repo, capture_output=True).returncode == 0

    def resolve(self):
        return all(result.outcome == "resolved" for result in self.vault.resolve())

    def text(self, key="a"):
        return (self.repo / f".memory/default/{key}.md").read_text()


@pytest.fixture
def plain(repo, vault, clock):
    return Branches(repo, vault, clock)


@pytest.fixture
def driven(plain, vault):
    vault.setup(["git"])
    return plain


@pytest.fixture(params=["driver", "resolve"])
def either(request):
    """A test merges, and then resolves, which must not settle what the driver refused."""
    return request.getfixturevalue("driven" if request.param == "driver" else "plain")


@pytest.mark.parametrize("into", ["main", "other"])
@pytest.mark.parametrize("template", ["", TEMPLATE], ids=["short", "template"])
def test_a_line_does_not_follow_a_rename_that_git_guessed(either, vault, template, into):
    vault.put("cache/redis", template + "Redis.", tags=TAGS)
    either.fork()
    either.edit("other", "cache/redis", append="No eviction.")
    either.on("main", lambda: vault.delete("cache/redis"), lambda: vault.put("db/ledger", template + "SQL.", tags=TAGS))
    ledger = either.text("db/ledger")
    assert not either.merge(into)
    assert "another key" in vault.resolve()[0].outcome
    assert ledger in markers.read(either.text("db/ledger"))[1:]


def test_a_deprecation_does_not_follow_a_rename_that_git_guessed(driven, vault, repo):
    vault.put("cache/redis", "Redis.", tags=TAGS)
    driven.fork()
    driven.on("other", lambda: vault.forget("cache/redis", "Gone."))
    driven.on("main", lambda: vault.delete("cache/redis"), lambda: vault.put("db/ledger", "SQL.", tags=TAGS))
    ledger = driven.text("db/ledger")
    assert not driven.merge()
    commit(repo)
    assert not driven.resolve()
    assert markers.read(driven.text("db/ledger"))[1] == ledger


def test_resolve_leaves_a_guessed_rename_that_was_committed_with_its_markers(plain, vault, repo):
    git(repo, "config", "merge.conflictStyle", "diff3")
    vault.put("cache/redis", "Redis.\nEnd.", tags=TAGS)
    plain.fork()
    plain.edit("other", "cache/redis", append="No eviction.")
    plain.on("main", lambda: vault.delete("cache/redis"), lambda: vault.put("db/ledger", "SQL.\nEnd.", tags=TAGS))
    plain.merge()
    commit(repo)
    assert "another key" in vault.resolve()[0].outcome


@pytest.mark.parametrize("into", ["main", "other"])
def test_changes_follow_a_true_move(either, vault, into):
    vault.put("x/c", "Linked.")
    vault.put("x/a", "Port 80.\nSee [c](c.md).\nEnd.", tags=TAGS)
    either.fork()
    either.edit("other", "x/a", replace={"80": "81"}, append="Theirs.")
    either.on("main", lambda: vault.move("x/a", "y/b"), lambda: vault.edit("y/b", append="Ours."))
    assert either.merge(into) or either.resolve()
    assert sorted(vault.get("y/b").content.split("\n")) == [
        "End.",
        "Ours.",
        "Port 81.",
        "See [c](../x/c.md).",
        "Theirs.",
    ]


@pytest.mark.parametrize("how", ["merge", "rebase", "cherry-pick", "stash", "pull"])
def test_a_rewrite_under_the_same_key_is_no_rename(driven, vault, repo, tmp_path, how):
    vault.put("a", "Old.", tags=["a"])
    driven.fork()
    driven.on("other", lambda: vault.put("a", "Entirely new."))
    driven.edit("main", add_tags=["b"])
    if how == "stash":
        git(repo, "switch", "-q", "--detach", "main~")
        vault.put("a", "Entirely new.")
        for command in (["stash"], ["switch", "main"], ["stash", "pop"]):
            git(repo, *command)
    elif how == "pull":
        git(repo, "clone", "-q", ".", tmp_path / "fork", "--branch", "other")
        git(repo, "branch", "-D", "other")
        git(repo, "pull", "--no-rebase", "--no-edit", tmp_path / "fork", "other")
    else:
        git(repo, how, "other")
    assert vault.get("a").content == "Entirely new."
    assert "b" in vault.get("a").tags


CORRECTIONS = {
    "reworded": {"replace": {"30 seconds": "60 seconds"}},
    "rewritten": {"replace": {"Backups run nightly.\nThe timeout is 30 seconds.": "Nothing is kept."}},
    "deleted": {"replace": {"\nThe timeout is 30 seconds.": ""}},
    "untagged": {"remove_tags": ["wrong"], "append": "More."},
}


@pytest.mark.parametrize("into", ["main", "other"])
@pytest.mark.parametrize("correction", CORRECTIONS)
def test_what_was_corrected_after_a_squash_does_not_return(either, vault, correction, into):
    vault.put("a", "Start.", tags=["db"])
    either.fork()
    either.edit("other", append="Backups run nightly.\nThe timeout is 30 seconds.", add_tags=["wrong"])
    either.squash()
    either.edit("other", **CORRECTIONS[correction])
    assert not either.merge(into)
    assert not either.resolve()


@pytest.mark.parametrize("into", ["main", "other"])
def test_a_correction_after_a_squash_is_seen_across_a_move(driven, vault, into, monkeypatch):
    vault.put("a", "A long enough text, so that git sees the move.")
    driven.fork()
    driven.edit("other", append="Backups run nightly.")
    driven.squash()
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")  # Git lists commits of one second in any order.
    driven.edit("other", replace={"Backups run nightly.": "Nothing is kept."})
    driven.on("other", lambda: vault.move("a", "b"))
    assert not driven.merge(into)
    assert "=======" in driven.text("b")


def test_a_key_deleted_after_a_squash_does_not_return(driven, vault):
    vault.put("a", {"kept": 1})
    driven.fork()
    driven.on("other", lambda: vault.put("a", {"kept": 1, "wrong": 2}))
    driven.squash()
    driven.on("other", lambda: vault.put("a", {"kept": 1, "right": 3}))
    assert not driven.merge()


@pytest.mark.parametrize("with_driver", [True, False])
def test_a_squash_is_not_resolved_from_committed_markers_either(plain, vault, repo, with_driver):
    if with_driver:
        vault.setup(["git"])
    git(repo, "config", "merge.conflictStyle", "diff3")
    vault.put("a", "Start.")
    plain.fork()
    plain.edit("other", append="Backups run nightly.")
    plain.squash()
    plain.edit("other", replace={"Backups run nightly.": "Nothing is kept."})
    plain.merge()
    commit(repo)
    assert not plain.resolve()


def test_a_further_append_after_a_squash_merges(driven, vault):
    vault.put("a", "Start.")
    driven.fork()
    driven.edit("other", append="First.")
    driven.squash()
    driven.edit("other", append="Second.")
    assert driven.merge("other")
    assert vault.get("a").content == "Start.\nFirst.\nSecond."


def test_a_branch_that_corrects_itself_can_be_rebased_and_reverted(driven, vault, repo):
    vault.put("a", "Start.\n\nEnd.")
    driven.fork()
    driven.edit("main", replace={"Start": "Begin"})
    driven.edit("other", append="Port 80.")
    driven.edit("other", replace={"80": "81"})
    driven.edit("other", add_tags=["net"], replace={"End": "Finish"})
    git(repo, "rebase", "main")
    assert vault.get("a").content == "Begin.\n\nFinish.\nPort 81."
    git(repo, "revert", "--no-edit", "HEAD~")
    assert vault.get("a").content == "Begin.\n\nFinish.\nPort 80."


@pytest.mark.parametrize("into", ["main", "other"])
def test_a_line_stays_under_its_heading(either, vault, into):
    vault.put("a", "## Staging\nOne node.")
    either.fork()
    either.edit("other", append="It may be wiped.")
    either.edit("main", append="\n## Production\nThree nodes.")
    assert either.merge(into) or either.resolve()
    assert vault.get("a").content == "## Staging\nOne node.\nIt may be wiped.\n\n## Production\nThree nodes."


def test_a_comment_on_their_tags_is_kept(either, write):
    write("a", note("x", tags="[a]"))
    either.fork()
    either.on("other", lambda: write("a", note("x", tags="[a, c]  # c is for the audit")))
    either.on("main", lambda: write("a", note("x", tags="[a, b]")))
    assert either.merge() or either.resolve()
    assert either.text() == note("x", tags="[a, b, c]  # c is for the audit")


@pytest.mark.parametrize("into", ["main", "other"])
@pytest.mark.parametrize("case", ["folder stays", "folder goes", "has attachments"])
def test_resolve_repairs_what_a_branch_added_beside_a_move(either, vault, repo, cli, case, into):
    linked = "z/c" if case == "folder goes" else "x/c"
    link = "../z/c.md" if case == "folder goes" else "c.md"
    vault.put(linked, "Linked.")
    earlier = [{"name": "old.txt", "data": b"old"}] if case == "has attachments" else []
    vault.put("x/a", "A long enough text, so that git sees the move.", attachments=earlier)
    either.fork()
    either.on(
        "other",
        lambda: vault.edit("x/a", append=f"See [c]({link}).", attachments=[{"name": "log.txt", "data": b"log"}]),
        lambda: vault.edit(linked, append="See [a](../x/a.md) and [[x/a]]."),
    )
    either.on("main", lambda: vault.move("x/a", "y/deep/b"))
    either.merge(into)
    # Where git has carried the new file along with the old ones, only the links are broken.
    assert "broken link to a.files/log.txt" in cli("validate", code=0 if earlier else 1).stdout
    cli("resolve")
    assert vault.attachments.read("y/deep/b", "log.txt").data == b"log"
    assert f"See [c](../../{linked}.md)." in vault.get("y/deep/b").content
    assert "See [a](../y/deep/b.md) and [[y/deep/b]]." in vault.get(linked).content
    assert vault.validate().findings == []
    assert git(repo, "ls-files", "--unmerged") == ""
    assert not (repo / ".memory/default/x/a.files").exists()
    assert vault.resolve() == []


def test_resolve_brings_an_attachment_along_when_a_move_keeps_the_file_name(either, vault):
    vault.put("db/a", "A long enough text, so that git sees the move.")
    either.fork()
    either.edit("other", "db/a", attachments=[{"name": "log.txt", "data": b"log"}])
    either.on("main", lambda: vault.move("db/a", "storage/a"))
    either.merge()
    vault.resolve()
    assert vault.attachments.read("storage/a", "log.txt").data == b"log"
    assert vault.validate().findings == []


def test_resolve_repairs_a_link_that_a_move_turned_to_another_memory(plain, vault):
    for key in ("x/a", "x/c", "y/c"):
        vault.put(key, f"This is {key}.")
    plain.fork()
    plain.edit("other", "x/a", append="See [c](c.md).")
    plain.on("main", lambda: vault.move("x/a", "y/b"))
    assert plain.merge()
    vault.resolve()
    assert "See [c](../x/c.md)." in vault.get("y/b").content
    plain.edit("main", "y/b", append="And [the other](c.md).")
    assert vault.resolve() == []


def test_resolve_does_not_turn_a_link_to_a_rename_that_git_guessed(plain, vault):
    vault.put("a", "Start.")
    vault.put("redis", "Redis.", tags=TAGS)
    plain.fork()
    plain.edit("other", append="See [it](redis.md).")
    plain.on("main", lambda: vault.delete("redis"), lambda: vault.put("ledger", "SQL.", tags=TAGS))
    assert plain.merge()
    assert vault.resolve() == []


def break_module(monkeypatch, tmp_path, name, code):
    """Every Python that git starts finds this in place of a module."""
    monkeypatch.setenv("PYTHONPATH", str(plant(tmp_path / "broken", {f"{name}.py": code})))


@pytest.mark.parametrize("code", ["raise ImportError", "import os; os._exit(137)"])
def test_git_merges_by_itself_when_the_driver_cannot_run(driven, vault, monkeypatch, tmp_path, code):
    driven.both_append()
    break_module(monkeypatch, tmp_path, "okf", code)
    assert not driven.merge()
    assert "Replicas are in eu-1.\n>>>>>>> other\n" in driven.text()
    assert driven.resolve()
    assert vault.get("a").content == "Start.\nBackups run nightly.\nReplicas are in eu-1."


@pytest.mark.parametrize("release", ["0.1.0", "present"])
def test_git_merges_by_itself_when_the_driver_fails_midway(driven, write, repo, monkeypatch, tmp_path, release):
    if release == "0.1.0":
        git(repo, "config", SETTING, COMMAND_OF_0_1_0)
    write("a", note("a\n\nb\n\nc"))
    driven.fork()
    driven.on("other", lambda: write("a", note("a\n\nb\n\nc\n\n# New")))
    driven.on("main", lambda: write("a", note("A\n\nb\n\nc")))
    break_module(monkeypatch, tmp_path, "markdown_it", "raise MemoryError")
    assert driven.merge()
    assert driven.text() == note("A\n\nb\n\nc\n\n# New")


def test_resolve_merges_from_the_index_when_a_driver_left_only_our_side(driven, vault, repo, monkeypatch, tmp_path):
    git(repo, "config", SETTING, COMMAND_OF_0_1_0)
    driven.both_append()
    break_module(monkeypatch, tmp_path, "okf", "raise ImportError")
    assert not driven.merge()
    assert driven.resolve()
    assert vault.get("a").content == "Start.\nBackups run nightly.\nReplicas are in eu-1."


def test_the_command_of_release_0_1_0_works_and_setup_upgrades_it(driven, vault, repo):
    git(repo, "config", SETTING, COMMAND_OF_0_1_0)
    driven.both_append()
    assert driven.merge()
    assert "Let git merge memories: okf setup git" in vault.status().next_steps
    vault.setup(["git"])
    assert vault.status().merge_driver == "registered"


@pytest.mark.parametrize("size", [3, 32])
def test_markers_of_any_size(either, repo, cli, size):
    plant(repo, {".gitattributes": f"*.md conflict-marker-size={size}\n"})
    either.both_rewrite()
    assert not either.merge()
    assert "unresolved git conflict" in cli("validate", code=1).stdout
    assert "choose between" in cli("resolve", code=1).stdout
    assert f"\n{'<' * size} ours\nOurs.\n{'=' * size}\nTheirs.\n{'>' * size} theirs\n" in either.text()


@pytest.mark.parametrize("style", ["diff3", "zdiff3"])
def test_the_base_is_shown_where_git_would_show_it(either, write, repo, style):
    git(repo, "config", "merge.conflictStyle", style)
    write("a", note("Old.", title="B"))
    either.fork()
    either.on("other", lambda: write("a", note("Theirs.", title="T")))
    either.on("main", lambda: write("a", note("Ours.", title="O")))
    assert not either.merge()
    assert not either.resolve()
    assert "Ours.\n||||||| base\nOld.\n=======\nTheirs.\n" in either.text()
    assert "title: O\n||||||| base\ntitle: B\n=======\ntitle: T\n" in either.text()


def test_git_tells_the_driver_nothing_of_a_strategy_option(driven, vault, repo):
    """The manual gives this way to take their side."""
    driven.both_rewrite()
    if not driven.merge("main", "-Xtheirs"):
        git(repo, "checkout", "--theirs", "--", ".memory")
    assert driven.text() == git(repo, "show", "other:.memory/default/a.md")


@pytest.mark.parametrize("start", [b"\0GITCRYPT\0", b"\xc3\x28\x9f"])
def test_bytes_that_are_not_text_never_merge_by_line(driven, vault, write, start):
    path = write("a", start + b"\n1\n2\n3\n")
    driven.fork()
    driven.on("other", lambda: write("a", start + b"\n1\n2\n3\ntheirs\n"))
    driven.on("main", lambda: write("a", start + b"\n1\n2\n3\nours\n"))
    assert not driven.merge()
    left = path.read_bytes()
    assert start + b"\n1\n2\n3\nours\n" in left
    assert "by hand" in vault.resolve()[0].outcome
    assert path.read_bytes() == left


def test_resolve_keeps_an_example_of_markers_and_the_line_ends_of_the_checkout(plain, vault, write, repo):
    git(repo, "config", "core.autocrlf", "true")
    example = "```\n<<<<<<< a\n1\n=======\n2\n>>>>>>> b\n```"
    path = write("a", note(example))
    plain.fork()
    plain.edit("other", append="Theirs.")
    plain.edit("main", append="Ours.")
    assert not plain.merge()
    assert plain.resolve()
    assert vault.get("a").content == f"{example}\nOurs.\nTheirs."
    assert b"Ours.\r\nTheirs.\r\n" in path.read_bytes()


@pytest.mark.parametrize("seed", range(2))
def test_random_merges(tmp_path, seed):
    git(tmp_path, "--version")  # It skips without git.
    conflicts, violations = merges.trial(tmp_path / "trial", [f"{seed}-{number}" for number in range(25)])
    assert [violation for violation in violations if violation.merger != "plain git"] == []
    assert conflicts.count("driver") < conflicts.count("plain git")
