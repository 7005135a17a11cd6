import difflib
import shutil

import okf
from tests.support import CHECKOUT, DATA, commit, git, needs_data, note


def test_findings_name_the_file_and_line(cli, write):
    write("bare", "Just text\n")
    write("date", note("x", title="t", stale_after="2026-02-30"))
    write("links", note("[a](date.md) [b](/gone%20away.md) `[c](code.md)`\n\n```\n[d](code.md)\n```\n[e](https://x)"))
    write("old", note("x", stale_after="2020-01-01", sources="\n  - resource: a\n  - title: b"))
    write("sub/index", note("# Listing"))
    write("log", "## yesterday\n* x\n")
    assert [line.removeprefix(".memory/default/") for line in cli("validate", code=1).stdout.splitlines()] == [
        "bare.md:1: error: no frontmatter; `okf validate --fix` adds it",
        "date.md:4: error: stale_after should be a date such as 2026-06-30 or 2026-06-30T14:00:00Z, not '2026-02-30'",
        "links.md:5: warning: broken link to /gone%20away.md",
        "log.md:1: error: a log heading should be `## YYYY-MM-DD`",
        "old.md:3: warning: stale since 2020-01-01",
        "old.md:6: error: sources.1.resource is required",
        "sub/index.md:1: error: only the root index.md may have frontmatter; if this is a note, rename it",
    ]


def test_warnings_fail_only_when_strict(cli, write):
    write("a", note("[b](b.md)"))
    assert cli.json("validate")["warnings"] == 1
    cli("validate", "--strict", code=1)


def test_a_heading_in_a_code_block_is_no_log_entry(vault, write):
    write("log", "## 2026-02-01\n\n```\n## an example\n```\n\n## 2026-01-01\n")
    assert vault.validate().findings == []


def test_fix_adds_only_what_is_missing(cli, write, vault):
    bare = write("bare", "zebra\r\n")
    untyped = write("untyped", "---\ntitle: T # c\n---\nzebra")
    assert len(vault.search("zebra")) == 2
    assert cli("validate", "--fix").stdout.count("fixed") == 2
    assert bare.read_bytes() == b"---\r\ntype: Agent Memory\r\n---\r\n\r\nzebra\r\n"
    assert untyped.read_text("utf-8") == "---\ntitle: T # c\ntype: Agent Memory\n---\nzebra"
    assert len(vault.history("bare")) == 1


def test_any_bundle_can_be_checked_and_fixed(cli, tmp_path):
    bundle = tmp_path / "bundle"
    bundle.mkdir()
    (bundle / "a.md").write_text("[self](/a.md)")
    assert f"{bundle.as_posix()}/a.md:1: error" in cli("validate", bundle, code=1).stdout
    cli("validate", bundle, "--fix", "--strict")
    assert [path.name for path in bundle.iterdir()] == ["a.md"]
    assert "not a folder" in cli("validate", tmp_path / "absent", code=1).stderr


def test_the_example_vault_is_valid_and_answers_the_readmes_question():
    vault = okf.Vault(CHECKOUT / "examples" / "vault")
    assert vault.validate().findings == []
    assert vault.search("which database do we use?")[0].key == "db/engine"


@needs_data
def test_the_official_bundles(repo, vault):
    shutil.copytree(DATA / "okf-bundles", repo / ".memory", copy_function=shutil.copyfile)
    for folder in (repo / ".memory", *repo.glob(".memory/**/")):
        folder.chmod(0o755)
    commit(repo)
    memories = vault.list()
    assert len(memories) == 53
    assert memories.warnings == []
    assert vault.validate().errors == 0
    assert len(vault.list(status="deprecated")) == 2
    for memory in memories:
        assert vault.get(memory.key, namespace=memory.namespace) == memory
        for asked in (False, True):
            hits = vault.search(memory.title, namespace=memory.namespace, include_deprecated=asked)
            assert (memory.key in [hit.key for hit in hits]) == (asked or memory.status != "deprecated")
    assert git(repo, "status", "--porcelain", "--ignored") == ""
    for memory in memories:
        before = memory.path.read_text("utf-8").splitlines()
        tagged = vault.edit(memory.key, namespace=memory.namespace, add_tags=["extra"])
        after = memory.path.read_text("utf-8").splitlines()
        changed = [line for line in difflib.ndiff(before, after) if line[0] in "+-"]
        assert tagged.tags == [*memory.tags, "extra"]
        assert all(line[2:].startswith(("tags:", "- extra")) for line in changed)


def test_fix_leaves_a_project_without_a_vault_alone(repo, cli):
    (repo / "README.md").write_text("Hello")
    assert "no vault" in cli("validate", ".", "--fix", code=1).stderr
    assert (repo / "README.md").read_text("utf-8") == "Hello"
