import anyio
import pytest

import okf
from okf.format import markers
from okf.format.document import Document
from okf.merge.memory import merge
from tests.support import Cli, commit, commit_with_work_state, connect, git, keys, note


def merged(base, ours, theirs, path="default/a.md"):
    data, clean = merge(path, base and base.encode(), ours.encode(), theirs.encode())
    return data.decode(), clean


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ("a\nb", "A\nb", "a\nB", "A\nB"),
        ("a", "a\nours", "a\ntheirs", "a\nours\ntheirs"),
        ("a", "a\n\n```\n1\n```", "a\n\n```\n2\n```", "a\n\n```\n1\n```\n\n```\n2\n```"),
        ("a", "A\nours", "A\ntheirs", "A\nours\ntheirs"),
        ("a", "a\nboth", "a\nboth\nmore", "a\nboth\nmore"),
        ("a\nb\nc", "a\nc", "a\nb\nC", "a\nC"),
        ("a", "a\n\n## X\nx", "a\nb", "a\nb\n\n## X\nx"),
        ("a", "a\nb\n\n## X\nx", "a\nc\n\n## Y\ny", "a\nb\nc\n\n## X\nx\n\n## Y\ny"),
        ("## A", "## A\n## X", "## A\n### Y", "## A\n### Y\n## X"),
        ("a", "a\n\nX\n---\nx", "a\nb", "a\nb\n\nX\n---\nx"),
        ("a", "a\n```\n# x\n```", "a\nb", "a\n```\n# x\n```\nb"),
        ("- a", "- a\n- b", "- a\n  - under a", "- a\n  - under a\n- b"),
        ("Never:\n- a", "Never:\n- a\nAlways:\n- b", "Never:\n- a\n- c", "Never:\n- a\n- c\nAlways:\n- b"),
        ("a", "a\nStaging has port 1.", "a\nProd has port 2.", "a\nStaging has port 1.\nProd has port 2."),
        ("a", "ours", "theirs", "<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs"),
        ("a\nb", "a", "a\nB", "a\n<<<<<<< ours\n=======\nB\n>>>>>>> theirs"),
        (None, "ours", "theirs", "<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs"),
    ],
)
def test_bodies(base, ours, theirs, expected):
    text, clean = merged(base and note(base), note(ours), note(theirs))
    assert text == note(expected)
    assert clean == ("<<<" not in expected)


def test_frontmatter_merges_by_key_and_keeps_both_sides_comments():
    base = note("x", title="T", tags="[a, b]", generated="{by: a/1, at: 2026-01-01}", sources="[{resource: r}]")
    ours = note(
        "x",
        title="T # mine",
        tags="[a, b, c]",
        generated="{by: b/1, at: 2026-03-01}",
        sources="[{resource: r, title: R}]",
    )
    theirs = note(
        "x",
        title="T",
        tags="[b, d]",
        generated="{by: c/1, at: 2026-02-01}",
        sources="[{resource: r}, {resource: s}]",
        status="draft # theirs",
    )
    text, clean = merged(base, ours.replace("\n", "\r\n"), theirs)
    assert clean is True
    assert "# mine\r\n" in text
    assert "# theirs\r\n" in text
    assert Document.parse(text.encode()).fields == {
        "type": "Note",
        "title": "T",
        "tags": ["b", "c", "d"],
        "generated": {"by": "b/1", "at": "2026-03-01"},
        "sources": [{"resource": "r", "title": "R"}, {"resource": "s"}],
        "status": "draft",
    }


def test_only_the_disputed_scalar_stays_a_conflict():
    text, clean = merged(
        note("x", title="T", tags="[a]"), note("x", title="O", tags="[a, b]"), note("x", title="H", tags="[a, c]")
    )
    assert clean is False
    assert "<<<<<<< ours\ntitle: O\n=======\ntitle: H\n>>>>>>> theirs\ntags: [a, b, c]\n" in text


def test_dict_content_merges_by_key(vault):
    versions = [vault.put("a", value).path.read_text() for value in ({"a": 1}, {"a": 1, "b": 2}, {"a": 1, "c": 3})]
    text, clean = merged(*versions)
    assert clean is True
    assert vault.rewrite("a", text.encode()).content == {"a": 1, "b": 2, "c": 3}


def test_a_review_does_not_come_to_cover_the_other_sides_text(vault, write):
    old = "{by: a/1, at: 2026-01-01}"
    new = "{by: a/1, at: 2026-02-01}"
    reviewed = note("x", generated=old, verified="[{by: human:a, at: 2026-03-01}]")
    write("a", merged(note("x", generated=old), reviewed, note("y", generated=new))[0])
    assert vault.get("a").trust == "unverified"
    assert vault.get("a").changed_since_review is True


def test_a_review_does_not_come_to_cover_the_other_sides_title(vault, write):
    reviewed = note("x", title="Old", verified="[{by: human:a, at: 2026-03-01}]")
    write("a", merged(note("x", title="Old"), reviewed, note("x", title="New"))[0])
    assert vault.get("a").changed_since_review


def test_checkpoints_merged_again_and_again_stay_flat_and_newest_first():
    def checkpoint(day):
        return note(f"Day {day}.", description=f"d{day}", generated=f"{{by: a/{day}, at: 2026-01-0{day}}}")

    path = "default/system/last_memory.md"
    first = merged(checkpoint(1), checkpoint(2), checkpoint(4), path)[0]
    text, clean = merged(checkpoint(1), checkpoint(3), first, path)
    document = Document.parse(text.encode())
    assert [line for line in document.body.splitlines() if line[:3] == "Day"] == ["Day 4.", "Day 3.", "Day 2."]
    assert clean is True
    assert document.fields["description"] == "d4"
    assert text.count("## Checkpoint of") == 3


def diverge(repo, vault, clock):
    vault.put("a", "one\ntwo", tags=["base"])
    vault.checkpoint.update("Start.")
    commit_with_work_state(repo)
    git(repo, "branch", "other")
    for branch, old in (("other", "two"), ("main", "one")):
        git(repo, "switch", "-q", branch)
        clock.advance(hours=1)
        vault.edit("a", replace={old: old.upper()}, append=branch, add_tags=[branch])
        vault.checkpoint.get()
        vault.checkpoint.update(f"Work on {branch}.")
        commit_with_work_state(repo)


def assert_whole(repo, vault):
    memory = vault.get("a")
    checkpoint = vault.checkpoint.get().content
    assert sorted(memory.content.split()) == ["ONE", "TWO", "main", "other"]
    assert sorted(memory.tags) == ["base", "main", "other"]
    assert checkpoint.index("Work on main.") < checkpoint.index("Work on other.")
    assert git(repo, "status", "--porcelain") == ""
    assert vault.validate().findings == []


@pytest.mark.parametrize("how", ["merge", "rebase", "worktree"])
def test_the_driver_under_real_git(repo, vault, cli, clock, how, tmp_path):
    assert cli.json("status")["merge_driver"] == "not registered"
    cli("setup", "git")
    assert cli.json("status")["merge_driver"] == "registered"
    diverge(repo, vault, clock)
    if how == "worktree":
        git(repo, "worktree", "add", "-q", tmp_path / "second", "other")
        repo = tmp_path / "second"
        git(repo, "merge", "--no-edit", "main")
    elif how == "merge":
        git(repo, "merge", "--no-edit", "other")
    else:
        git(repo, "rebase", "other")
    assert_whole(repo, okf.Vault(repo))


@pytest.mark.parametrize("committed", [False, True])
def test_resolve_does_the_same_without_the_driver(repo, vault, cli, clock, committed):
    diverge(repo, vault, clock)
    if committed:  # Then only the markers can tell the base.
        git(repo, "-c", "merge.conflictStyle=diff3", "merge", "other", check=False)
        commit(repo)
    else:
        git(repo, "merge", "other", check=False)
    assert cli("resolve").stdout.count("resolved") == 2
    if committed:
        git(repo, "add", "--update")
    git(repo, "commit", "-qm", "Merge")
    assert_whole(repo, vault)


def test_resolve_leaves_a_real_conflict_and_work_done_by_hand(repo, vault, cli):
    for branch, text in (("main", "base"), ("other", "theirs"), ("main", "ours")):
        if branch == "other":
            git(repo, "branch", branch)
        git(repo, "switch", "-q", branch, check=False)  # At first, main has no commit to switch to.
        paths = [vault.put(key, text).path for key in "ab"]
        commit(repo)
    git(repo, "merge", "other", check=False)
    paths[1].write_text(note("by hand"))
    assert "choose between" in cli("resolve", code=1).stdout
    assert vault.get("a").content.count("ours") == 2
    assert vault.get("b").content == "by hand"


def test_a_local_checkpoint_stays_out_of_git_and_setup_can_be_undone(repo, vault, cli):
    vault.checkpoint.update("Mine.")
    commit_with_work_state(repo)
    cli("setup", "git", "--local-checkpoint")
    commit(repo)
    assert "last_memory" not in git(repo, "ls-files")
    assert vault.checkpoint.get().content == "Mine."
    cli("setup", "git", "--remove")
    git(repo, "add", "-A")
    assert git(repo, "diff", "--cached", "--name-status", "HEAD~1") == "D\t.memory/default/system/last_memory.md\n"
    assert "okf" not in git(repo, "config", "--local", "-l")


def test_history_and_changes_from_git(repo, vault, cli):
    for key in "abcde":
        vault.put(key, "old")
    commit(repo, "First")
    git(repo, "switch", "-qc", "feature")
    vault.put("a", "new")
    vault.put("f", "x", supersedes="b", title="[F]")
    commit(repo, "Second")
    vault.forget("c", "Gone.")
    vault.delete("d")
    commits = [version for version in vault.history("a") if version.reason == "committed"]
    assert [(version.subject, version.author) for version in commits] == [
        ("Second", "Test User"),
        ("First", "Test User"),
    ]
    assert cli("get", "a", "--at", "main").stdout == "old\n"
    assert cli("get", "d", "--at", "2099-01-01").stdout == "old\n"
    author = "[test/1, 2026-06-30T14:00:00Z]"
    assert cli("changes").stdout == f"deprecated c: Gone. {author}\ndeleted d {author}\n"
    lines = cli("changes", "--since", "main").stdout.splitlines()[:3]
    assert lines == [f"{change} {author}" for change in ("added f", "changed a", "superseded b: f")]
    assert {change.kind for change in vault.changes("2001-01-01")} == {"added"}
    assert "### Added (1)\n\n- `default/f`: \\[F\\]" in cli("changes", "--since", "main", "--markdown").stdout
    assert vault.restore("a", commits[1].revision).content == "old"
    for revision in ("absent", "--output=x"):
        assert "no revision" in cli("get", "a", f"--at={revision}", code=1).stderr
    assert git(repo, "rev-list", "--count", "HEAD") == "2\n"


@pytest.mark.anyio
async def test_two_clones_merge_with_no_manual_step(repo, vault, tmp_path):
    Cli(repo).process("setup", "git")
    vault.put("shared", "top\n\nmiddle\n\nbottom", tags=["base"])
    vault.checkpoint.update("Start.")
    commit_with_work_state(repo)
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "-q", repo, clone)
    Cli(clone).process("setup", "git")
    async with connect(repo, name="left") as left, connect(clone, name="right") as right:
        for agent, folder, name, old in ((left, repo, "left", "top"), (right, clone, "right", "bottom")):
            for number in range(50):
                await agent("memory_store", content=f"Fact {number} of the {name}hand side.")
            await agent("memory_edit", key="shared", replace=[{"old": old, "new": name}], add_tags=[name])
            await agent("memory_get_last")
            await agent("memory_update_last", content=f"The {name} is done.", decisions=[f"Go {name}."])
            commit_with_work_state(folder)
        git(clone, "pull", "-q", "--no-rebase", "--no-edit")
        git(repo, "pull", "-q", "--ff-only", clone, "main")
        for agent, word in ((left, "righthand"), (right, "lefthand")):
            with anyio.fail_after(15):
                while len(await agent.found(word, limit=100)) < 50:
                    await anyio.sleep(0.02)
            shared = await agent("memory_retrieve", key="shared")
            assert shared["content"] == "left\n\nmiddle\n\nright"
            assert sorted(shared["tags"]) == ["base", "left", "right"]
            await agent("memory_get_last")
            for text in ("The left is done.", "The right is done.", "Go left.", "Go right."):
                assert text in agent.text
    assert len(keys(vault.list())) == 106
    assert vault.validate().findings == []


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        ("a\nold\nb", "a\nnew1\nnew2\nb", "a\nold\nnew2\nb"),
        ("a\nport 80", "a\nNEW\nport 81", "a\nport 81"),
        ("a\n# Never\nx", "a", "a\n# Never\nx\ndrop the database"),
        ("# Never\nx\ny", "# Always\nx\ny", "# Never\nx\ny\ndrop the database"),
        ("Never\n===\nx\ny", "Always\n===\nx\ny", "Never\n===\nx\ny\ndrop the database"),
        ("# A\nx\ny\nz", "# A\nx\n# B\ny\nz", "# A\nx\ny\nz\nnew"),
        ("a\nb\nc", "```\na\nb\nc\n```", "a\nb\nprose\nc"),
        ("a\nb\nc", "a\nnew\nb\nc", "a\nb\nc\nnew"),
        ("x\na\nb\nc", "a\nb\nc\nx", "a\nb\nc"),
        ("- a\n- b", "- a", "- a\n- b\n  - under b"),
        ("a", "a\nThe timeout is 30 seconds.", "a\nThe timeout is 60 seconds."),
    ],
)
def test_neighbouring_changes_that_bear_on_each_other_conflict_and_each_side_stays_whole(base, ours, theirs):
    text, clean = merged(note(base), note(ours), note(theirs))
    assert clean is False
    _, our_side, their_side = markers.read(text)
    assert our_side == note(ours)
    assert their_side == note(theirs)


def test_sources_that_share_a_resource_are_all_kept():
    two = "{resource: r, title: a}, {resource: r, title: b}"
    text, _ = merged(*(note("x", sources=f"[{two}{more}]") for more in ("", ", {title: c}", ", {title: d}")))
    assert [source["title"] for source in Document.parse(text.encode()).fields["sources"]] == list("abcd")


def test_resolve_keeps_a_line_deleted_by_hand(repo, vault, cli):
    vault.put("a", "drop me\n1\n2\n3\n4")
    commit(repo)
    git(repo, "branch", "other")
    for branch in ("other", "main"):
        git(repo, "switch", "-q", branch)
        path = vault.edit("a", append=branch).path
        commit(repo)
    git(repo, "merge", "other", check=False)
    path.write_text(path.read_text().replace("drop me\n", ""))
    cli("resolve")
    assert vault.get("a").content == "1\n2\n3\n4\nmain\nother"


def test_a_local_checkpoint_survives_a_checkout_of_an_older_commit(repo, vault, cli):
    vault.checkpoint.update("Shared.")
    commit_with_work_state(repo)
    cli("setup", "git", "--local-checkpoint")
    commit(repo)
    vault.checkpoint.update("Mine.")
    for revision in ("HEAD~1", "main"):
        git(repo, "checkout", "-q", revision)
    assert vault.restore("system/last_memory").content == "Mine."


def test_a_merged_checkpoint_has_the_branch_of_its_later_author():
    base, ours, theirs = (
        note(f"Day {day}.", generated=f"{{by: a/{day}, at: 2026-01-0{day}}}", **{"x-okf-branch": branch})
        for day, branch in ((1, "main"), (3, "main"), (2, "feature"))
    )
    fields = Document.parse(merged(base, ours, theirs, "default/system/last_memory.md")[0].encode()).fields
    assert fields["generated"]["by"] == "a/3"
    assert fields["x-okf-branch"] == "main"


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ("[a]", "[a, b] # mine", "[a, c] # why c", "[a, b, c] # mine # why c"),
        ("[a] # old", "[a, b] # old", "[a, c] # new", "[a, b, c] # new"),
        ("[a] # old", "[a, b] # old", "[a, c]", "[a, b, c]"),
        ("[a]", "[a, b]", "[a, 'c #1']", "[a, b, 'c #1']"),
        ("\n- a", "\n- b\n- a # mine", "\n- a # theirs\n- c", "\n- b\n- a # mine # theirs\n- c"),
        ("[a]", "[a, b]", "[a, c]\n# last", "[a, b, c]\n# last"),
    ],
)
def test_comments_on_a_field_that_both_sides_changed(base, ours, theirs, expected):
    text, clean = merged(note("x", tags=base), note("x", tags=ours), note("x", tags=theirs))
    assert text == note("x", tags=expected)
    assert clean is True


def test_without_a_base_a_deprecation_on_one_side_is_a_conflict():
    _, clean = merged(None, note("x"), note("x", status="deprecated"))
    assert clean is False


def test_a_long_note_with_changes_all_over_merges():
    base = [f"Line {number} of a long note." for number in range(30_000)]

    def edited(*remainders):
        return note("\n".join(line.upper() if n % 10 in remainders else line for n, line in enumerate(base)))

    text, clean = merged(edited(), edited(0), edited(5))
    assert clean
    assert text.splitlines() == edited(0, 5).splitlines()
