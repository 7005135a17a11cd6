"""Repositories as people really have them: shallow, sparse, filtered, nested, and under hooks."""

import os
import shlex
import subprocess

import pytest
import yaml

import okf
from okf.store.store import Store
from tests.support import CHECKOUT, Cli, commit, git, note, plant, posix_only

TOKEN = "ghp_" + "q7Zr2Lk9Xw4Tb8Nc1Vd6Hs3Jm5Pf0GyaB3dE"


def changed(vault, *arguments):
    return [f"{change.kind} {change.key}" for change in vault.changes(*arguments)]


@pytest.fixture
def shallow(repo, vault, tmp_path):
    vault.put("base", "x")
    commit(repo)
    for branch in ("-cfeature", "main"):
        git(repo, "switch", "-q", branch)
        vault.put(branch.removeprefix("-c"), "x")
        commit(repo)
    git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", "-b", "feature", repo.as_uri(), "clone")
    return okf.Vault(tmp_path / "clone")


@pytest.mark.parametrize("since", ["origin/main", "HEAD~1", "2001-01-01"])
def test_a_shallow_clone_says_that_its_history_is_cut(shallow, since):
    with pytest.raises(okf.InvalidInput, match="git fetch --unshallow"):
        shallow.changes(since)


def test_a_shallow_clone_answers_what_it_can(shallow):
    shallow.put("new", "x")
    assert changed(shallow) == ["added new"]
    assert "--unshallow" in shallow.history("base").warnings[0]
    git(shallow.root, "fetch", "-q", "--unshallow")
    assert changed(shallow, "origin/main") == ["added feature", "added new"]


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [("PATH", "", "Git is not installed"), ("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1", "safe.directory")],
)
def test_a_git_that_does_not_work_is_named_as_the_cause(repo, vault, monkeypatch, variable, value, cause):
    vault.put("a", "x")
    commit(repo)
    name = git(repo, "rev-parse", "HEAD").strip()
    monkeypatch.setenv(variable, value)
    for attempt in (
        vault.changes,
        lambda: vault.setup(["git"]),
        lambda: vault.get("a", at="HEAD"),
        lambda: vault.restore("a", name),
        lambda: vault.validate(staged=True),
        vault.resolve,
    ):
        with pytest.raises(okf.StorageError, match=cause):
            attempt()
    assert cause in vault.history("a").warnings[0]
    assert cause in " ".join(vault.status().next_steps)
    assert vault.put("a", "y").warnings == []


def hook(repo, script):
    path = repo / ".git/hooks/pre-commit"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n", newline="\n")
    path.chmod(0o755)


@posix_only
def test_changes_inside_the_hook_of_a_worktree(repo, tmp_path):
    okf.Vault(repo / "sub").put("old", "x")
    commit(repo)
    git(repo, "worktree", "add", "-q", tmp_path / "second")
    okf.Vault(tmp_path / "second/sub").put("new", "y")
    hook(repo, f"okf --root sub changes > {shlex.quote(str(tmp_path / 'seen'))}")
    commit(tmp_path / "second")
    assert [line.partition(" [")[0] for line in (tmp_path / "seen").read_text("utf-8").splitlines()] == ["added new"]


def test_a_repository_kept_apart_from_its_files(project, vault, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "apart.git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(project))
    git(project, "init", "-q")
    vault.put("old", "x")
    commit(project)
    vault.put("new", "x")
    assert changed(vault) == ["added new"]


@pytest.fixture
def pre_commit(repo):
    definition, _ = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text("utf-8"))
    hook(repo, definition["entry"])

    def attempt(*arguments):
        return subprocess.run(["git", "commit", "-qm", "Try", *arguments], cwd=repo, capture_output=True, text=True)

    return attempt


@posix_only
def test_the_hook_stops_a_secret_in_any_vault_of_the_repository(repo, pre_commit):
    plant(repo, {"svc/.memory/default/a.md": note(TOKEN)})
    git(repo, "add", "-A")
    plant(repo, {"svc/.memory/default/a.md": note("Mended, and not staged.")})
    done = pre_commit()
    assert done.returncode == 1
    assert "svc/.memory/default/a.md:5: error: a secret" in done.stderr
    assert pre_commit("-a").returncode == 0
    plant(repo, {"svc/.memory/default/a.md": note(TOKEN)})
    assert pre_commit("-a").returncode == 1


@posix_only
def test_the_hook_checks_only_what_is_committed(repo, vault, pre_commit):
    vault.put("a", "See [it](scratch.md).")
    git(repo, "add", "-A")
    plant(repo, {".memory/default/scratch.md": f"No frontmatter, and {TOKEN}"})
    done = pre_commit()
    assert done.returncode == 0
    assert "broken link to scratch.md" in done.stderr


def test_annotations_name_the_file_from_the_repositorys_root(repo):
    plant(repo, {"svc/.memory/default/a.md": "Bare.", "svc/src/x.py": "", "docs/x": ""})
    for folder, arguments in (("svc/src", ()), ("svc", ()), ("docs", ("--root", "../svc")), ("docs", ("../svc",))):
        done = Cli(repo / folder).process("validate", "--format", "github", *arguments)
        path = "svc/.memory/default/a.md"
        assert done.stdout.startswith(f"::error file={path},line=1::{path}:1: no frontmatter")


def test_a_memory_that_allows_secrets_allows_them_in_its_attachments(vault):
    vault.allowing_secrets().put("a", "x", attachments=[{"data": TOKEN.encode(), "name": "env.txt"}])
    assert "x-okf-allow-secrets" in vault.validate().findings[0].message
    vault.edit("a", fields={"x-okf-allow-secrets": True})
    assert vault.validate().findings == []


def test_a_sparse_checkout_neither_deletes_nor_overwrites(repo, vault):
    vault.put("here", "x")
    vault.put("away/a", "Committed.")
    commit(repo)
    git(repo, "sparse-checkout", "set", "--no-cone", "/*", "!/.memory/default/away/")
    assert changed(vault) == []
    for create_only in (True, False):
        with pytest.raises(okf.Conflict, match="sparse checkout"):
            vault.put("away/a", "New.", create_only=create_only)
    for attempt in (lambda: vault.get("away/a"), lambda: vault.delete("away/a", purge=True)):
        with pytest.raises(okf.NotFound, match="sparse checkout"):
            attempt()
    assert vault.put("new", "x").outcome == "created"
    git(repo, "sparse-checkout", "disable")
    assert vault.get("away/a").content == "Committed."


@posix_only
def test_committed_text_is_read_through_gits_filters(repo):
    git(repo, "config", "filter.code.clean", "base64")
    git(repo, "config", "filter.code.smudge", "base64 --decode")
    (repo / ".gitattributes").write_text("svc/.memory/**/*.md filter=code\n")
    vault = okf.Vault(repo / "svc")
    paths = [vault.put(key, "Plain text.").path for key in ("a", "b c")]
    commit(repo)
    assert "Plain" not in git(repo, "show", "HEAD:svc/.memory/default/a.md")
    os.utime(paths[0], (0, 0))
    vault.forget("b c", "Gone.")
    assert changed(vault) == ["deprecated b c"]
    assert vault.validate(staged=True).findings == []
    assert vault.restore("b c", git(repo, "rev-parse", "HEAD").strip()).content == "Plain text."


def test_a_vault_that_is_a_submodule_uses_its_own_repository(repo, vault, tmp_path):
    git(tmp_path, "init", "-q", "notes")
    commit(plant(tmp_path / "notes", {"default/a.md": note("One.")}), "First")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", (tmp_path / "notes").as_uri(), ".memory")
    commit(repo)
    vault.setup(["git"])
    assert "merge.okf.driver" in git(repo / ".memory", "config", "--local", "-l")
    assert "merge.okf.driver" not in git(repo, "config", "--local", "-l")
    assert vault.status().merge_driver == "registered"
    assert [version.subject for version in vault.history("a")] == ["First"]
    vault.put("a", "Two.")
    assert changed(vault) == ["changed a"]
    assert vault.get("a", at="HEAD").content == "One."


def test_changes_reads_only_what_changed(repo, vault, monkeypatch):
    commit(plant(repo, {f".memory/default/{number}.md": note("x") for number in range(50)}))
    vault.put("7", "y")
    read, real = [], Store.read_exact
    monkeypatch.setattr(Store, "read_exact", lambda store, path: read.append(path) or real(store, path))
    assert changed(vault) == ["changed 7"]
    assert read == ["default/7.md"]


def test_a_pipe_gets_utf_8_whatever_the_code_page(vault, cli):
    vault.checkpoint.update("移行は半分 😀")
    for arguments in (("get", "system/last_memory"), ("hook", "session-start"), ("list", "--json")):
        assert "移行は半分 😀" in cli.process(*arguments, env={"PYTHONIOENCODING": "cp1252"}).stdout
