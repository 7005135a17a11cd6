"""`okf drift --check` blames only the change in hand: in the action, under pre-commit, and in submodules."""

import os
import subprocess
import sys

import pytest
import yaml

import okf
from tests.support import CHECKOUT, commit, git, plant, posix_only

ZEROS = "0" * 40


@pytest.fixture
def limits(repo, vault):
    """A main with two memories, and a function that gives the constant of either a new value."""
    plant(repo, {"size.py": "SIZE = 1\n", "wait.py": "WAIT = 1\n"})
    vault.put("size", "The size is 1.", about="size.py#SIZE")
    vault.put("wait", "The wait is 1.", about="wait.py#WAIT")
    commit(repo, "Start")

    def change(name):
        plant(repo, {f"{name}.py": f"{name.upper()} = 2\n"})

    return change


def harmless_commit(repo, name="notes"):
    plant(repo, {f"{name}.txt": "Text\n"})
    commit(repo, f"Add {name}")
    return tip(repo)


def tip(repo):
    return git(repo, "rev-parse", "HEAD").strip()


def broken(found):
    return [(one.key, one.kind) for one in found if one.is_broken]


# The action


@pytest.fixture
def action(repo, tmp_path):
    """Run the action's script in a new clone, and return the keys for which it failed."""
    step = yaml.safe_load((CHECKOUT / "action.yml").read_text("utf-8"))["runs"]["steps"][-1]

    def run(branch, **event):
        clone = tmp_path / f"clone-{len(list(tmp_path.glob('clone-*')))}"
        summary = clone.with_name(f"summary-{clone.name}")
        git(tmp_path, "clone", "-q", "--branch", branch, repo.as_uri(), str(clone))
        variables = dict.fromkeys(step["env"], "") | {"ROOT": ".", "CHECK": "true", "DEFAULT_BRANCH": "main"} | event
        variables |= {"OKF_PROGRAM": "okf", "GITHUB_STEP_SUMMARY": str(summary), "GITHUB_REF": f"refs/heads/{branch}"}
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=clone, env=os.environ | variables, capture_output=True, text=True)
        assert "Error" not in done.stderr
        keys = [key for key in ("size", "wait") if f"- `{key}`" in summary.read_text("utf-8")]
        assert done.returncode == bool(keys), done.stderr
        return keys

    return run


@posix_only
def test_a_pull_request_is_not_blamed_for_what_main_did_meanwhile(repo, limits, action):
    git(repo, "switch", "-qc", "topic")
    limits("wait")
    head = harmless_commit(repo)
    git(repo, "switch", "-q", "main")
    limits("size")
    commit(repo)
    git(repo, "switch", "-qc", "merged")
    git(repo, "merge", "-q", "--no-edit", "topic")
    assert action("merged", PULL_HEAD=head, PULL_BASE="main") == ["wait"]
    assert action("topic", PULL_HEAD=head, PULL_BASE="main") == ["wait"]


@posix_only
def test_a_push_to_a_branch_is_blamed_for_its_own_commits(repo, limits, action):
    git(repo, "switch", "-qc", "topic")
    limits("wait")
    first = harmless_commit(repo)
    git(repo, "switch", "-q", "main")
    limits("size")
    commit(repo)
    git(repo, "switch", "-q", "topic")
    second = harmless_commit(repo, "more")
    assert action("topic", BEFORE=first) == []
    git(repo, "rebase", "-q", "main")
    assert action("topic", BEFORE=second) == ["wait"]
    assert action("topic", BEFORE=ZEROS) == ["wait"]
    git(repo, "reset", "-q", "--hard", second)
    git(repo, "merge", "-q", "--no-edit", "main")
    assert action("topic", BEFORE=second) == ["wait"]


@posix_only
def test_a_force_push_to_main_is_blamed_for_its_new_commits(repo, limits, action):
    limits("size")
    commit(repo)
    before = harmless_commit(repo)
    git(repo, "reset", "-q", "--hard", "HEAD~1")
    limits("wait")
    commit(repo)
    harmless_commit(repo, "more")
    assert action("main", BEFORE=before) == ["wait"]
    assert action("main", BEFORE="1" * 40) == []


# pre-commit


@pytest.fixture
def pre_commit(repo, limits, tmp_path, monkeypatch):
    """Configure the hook with the okf that is under test, and return a function that runs the real pre-commit."""
    pytest.importorskip("pre_commit")
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    hook = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text("utf-8"))[1]
    hook |= {"language": "system", "additional_dependencies": []}
    plant(repo, {".pre-commit-config.yaml": yaml.safe_dump({"repos": [{"repo": "local", "hooks": [hook]}]})})
    commit(repo)

    def run(*arguments):
        done = subprocess.run([sys.executable, "-m", "pre_commit", *arguments], cwd=repo, capture_output=True)
        keys = [key for key in ("size", "wait") if f"{key}: drifted" in done.stdout.decode()]
        assert done.returncode == bool(keys), done.stdout
        return keys

    return run


def test_the_hook_checks_what_pre_commit_asks_for(repo, vault, limits, pre_commit):
    limits("size")
    commit(repo)
    limits("wait")
    commit(repo)
    vault.put("other", "Staged.")
    git(repo, "add", "-A")
    assert pre_commit("run") == []
    assert pre_commit("run", "--all-files") == ["size", "wait"]
    assert pre_commit("run", "--from-ref", "HEAD~1", "--to-ref", "HEAD") == ["wait"]


@posix_only
def test_a_merge_is_blamed_only_for_what_neither_side_broke(repo, vault, limits, pre_commit):
    limits("size")
    git(repo, "branch", "topic")
    vault.put("other", "A new memory.")
    commit(repo)
    git(repo, "switch", "-q", "topic")
    before = harmless_commit(repo)
    pre_commit("install", "-t", "pre-commit", "-t", "pre-merge-commit")
    git(repo, "merge", "-q", "--no-edit", "main")
    git(repo, "reset", "-q", "--hard", before)
    git(repo, "merge", "-q", "--no-commit", "main")
    limits("wait")
    git(repo, "add", "-A")
    assert pre_commit("run") == ["wait"]
    assert broken(vault.drift("main")) == [("wait", "changed")]
    git(repo, "checkout", "HEAD", "wait.py")
    git(repo, "commit", "-q", "--no-edit")


def test_an_argument_is_refused_outside_the_hook(cli):
    assert "use --since" in cli("drift", "main", code=2).output


# What okf cannot see


@pytest.mark.parametrize("text", ["SIZE = 2\n" + "# padding\n" * 220_000, "SIZE = = (2\n"], ids=["large", "damaged"])
def test_a_symbol_that_cannot_be_read_fails_the_change_that_touches_it(repo, vault, cli, limits, text):
    plant(repo, {"size.py": text})
    assert "size: cannot tell" in cli("drift", "--since", "HEAD", "--check", code=1).stdout
    assert [one.kind for one in vault.drift("HEAD")] == ["unchecked"]
    assert "### Could not be checked (1)" in cli("drift", "--check", "--markdown", code=1).stdout
    commit(repo)
    harmless_commit(repo)
    cli("drift", "--since", "HEAD~1", "--check")


@pytest.fixture
def submodule(repo, vault, tmp_path):
    """A submodule with memories about it, whose last update changed one of two functions and added a call."""
    library = tmp_path / "library"
    text = "def first():\n    return 1\n\ndef second():\n    return 2\n"
    plant(library, {"steps.py": text})
    git(library, "init", "-q")
    commit(library)
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "vendor/lib")
    git(repo, "config", "submodule.vendor/lib.ignore", "all")
    vault.put("area", "It is vendored.", about=["vendor/", "vendor/lib/*.py"])
    vault.put("first", "It is 1.", about="vendor/lib/steps.py#first")
    vault.put("second", "It is 2.", about="vendor/lib/steps.py#second")
    vault.put("pure", "It prints nothing.", checks=[{"path": "vendor/lib/", "lacks": "print("}])
    vault.put("own", "We print nothing.", checks=[{"path": "*.py", "lacks": "print("}])
    commit(repo)
    plant(repo, {"vendor/lib/steps.py": text.replace("1", "print(3)")})
    commit(repo / "vendor/lib")
    git(repo, "add", "--force", "vendor/lib")
    harmless_commit(repo)


def test_an_update_of_a_submodule_is_blamed_for_its_code(repo, vault, submodule):
    assert broken(vault.drift("HEAD~1")) == [("pure", "failed_check"), ("first", "changed")]
    assert list(vault.drift("HEAD")) == []


def test_a_submodule_that_is_not_checked_out_is_unknown(repo, vault, submodule):
    git(repo, "submodule", "deinit", "-q", "-f", "vendor/lib")
    found = vault.drift()
    assert list(found) == []
    assert "the submodule vendor/lib is not checked out" in found.warnings[0]
    assert broken(vault.drift("HEAD~1")) == [("first", "unchecked"), ("second", "unchecked")]


def test_a_sparse_clone_is_told_how_to_get_the_memories(repo, cli, limits, tmp_path):
    git(tmp_path, "clone", "-q", "--sparse", str(repo), "sparse")
    for command in ("status", "brief", "drift"):
        output = cli("--root", tmp_path / "sparse", command).output
        assert "git sparse-checkout add .memory" in output
        assert "Switch to it" not in output
    git(tmp_path / "sparse", "sparse-checkout", "add", ".memory")
    assert not okf.Vault(tmp_path / "sparse").drift().warnings
