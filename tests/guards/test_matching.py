"""Which commands and edits a guard stops."""

import shutil
import subprocess

import pytest

from tests.support import commit, git, plant

COMMANDS = {
    "git commit --no-verify": (["git commit -m x --no-verify"], ['git commit -m "--no-verify"']),
    "pytest": (
        [
            *("pytest", "pytest -q -x", "pytest -n 2", "pytest -n auto", "cd a && pytest", "make; pytest | tail -5"),
            *("(pytest)", "echo $(pytest)", 'echo "`pytest`"', "A=$(pytest)", "CI=1 pytest", "env -u A B=1 pytest"),
            *("sudo -u ci time pytest", "timeout -k 5 60 pytest", "bash -lc 'cd a && pytest'", ".venv/bin/pytest"),
            *("uv run --with x pytest", "python3 -m pytest", "pytest 2>&1 >log", "py'test'", "eval pytest"),
            *("if true; then pytest; fi", "for n in 1 2; do pytest; done", "bash <<'E'\npytest\nE", "time (pytest)"),
            *("cat <<E >f\nx\nE\npytest", "cat <<E && pytest\nx\nE", "cat <<E\n$(pytest)\nE", "! pytest &"),
        ],
        [
            *("pytest tests/test_a.py", "pytest -q tests/test_a.py", "pytest -k login", "pytest >log tests/a.py"),
            *("echo pytest", "git commit -m 'x && pytest'", 'echo "a; pytest"', "cat <<E\npytest\nE", "# pytest"),
            *("cat <<'E'\n$(pytest)\nE", "pytest --version", "command -v pytest", "pip install pytest", "pytest-watch"),
            *("python -c pytest", "uv run --with pytest ruff", "echo '$(pytest)'", "A=pytest", "'", "sudo"),
        ],
    ),
    "git push * main": (
        ["git push origin main", "git push origin main --force", "git push -f origin main", "git -C a push up main"],
        ["git push origin maintenance", "git push", "git push main feature", "git pull origin main", "git log main"],
    ),
    "git push --force": (
        ["git push --force", "git push origin feature --force"],
        ["git push origin feature", "git push --force-with-lease", "git commit -m --force"],
    ),
    "rm -rf *": (["rm -rf a", "rm -fr a", "rm -r -f a b", "ls | xargs -n 1 rm -rfv"], ["rm -r a", "rm -f rf"]),
    "pip install *": (["pip install", "pip3 install a", "python -m pip install a b"], ["pip list", "uv pip install a"]),
    "./deploy.sh prod*": (["sh scripts/deploy.sh production"], ["cat deploy.sh", "./deploy.sh staging"]),
    "pytest tests": (["pytest ./tests/"], ["pytest tests/unit"]),
    "curl 'a?[b]'": (["curl 'a?[b]'"], ["curl axb"]),
}


@pytest.mark.parametrize("pattern", COMMANDS)
def test_a_pattern_matches_simple_commands_and_no_text_inside_them(vault, decide, pattern):
    vault.put("rule", "Do not.", guards=[{"command": pattern}])
    stopped, passed = COMMANDS[pattern]
    assert [line for line in (*stopped, *passed) if decide(line)] == stopped


def test_a_command_may_come_as_a_list_of_words(vault, decide):
    vault.put("rule", "Do not.", guards=[{"command": "make"}])
    assert decide({"command": ["bash", "-lc", "true && make"]}, "shell")
    assert not decide({"command": ["echo", "true && make"]}, "shell")


SOURCE = """\
LIMIT = 3


class Client:
    def close(self):
        log()
        return 1

    def send(self):
        log()
        return 1
"""
SEND = "def send(self):\n        log()"


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def edit(old, new, **more):
    return {"file_path": "src/a.py", "old_string": old, "new_string": new, **more}


IN_SEND = patch(
    "*** Update File: src/a.py", "@@     def send(self):", "         log()", "-        return 1", "+        0"
)
CHANGE_THE_SYMBOL = [
    (edit(SEND, f"{SEND}; wait()"), "Edit"),
    (edit("return 1", "return 2", replace_all=True), "Edit"),
    (edit(f"{SEND}\n        return 1", f"{SEND}\n        return 1\n        more()"), "Edit"),
    (edit("    def send", "    @cache\n    def send"), "Edit"),
    (edit("def send(self):\n  log()", "def send(self):\n  pass"), "replace"),
    ({"file_path": "src/a.py", "edits": [edit("3", "4"), edit("send", "post")]}, "MultiEdit"),
    ({"filePath": "src/a.py", "oldString": "send", "newString": "post"}, "edit"),
    ({"file_path": "src/a.py", "content": "LIMIT = 3\n"}, "Write"),
    ({"patchText": IN_SEND}, "apply_patch"),
    (IN_SEND, "apply_patch"),
    (patch("*** Delete File: src/a.py"), "apply_patch"),
    (f"apply_patch <<'E'\n{IN_SEND}\nE", "Bash"),
    *((line, "Bash") for line in ("rm src/a.py", "rm -rf src", "rm src/*.py", "git rm src/a.py", "mv src/a.py b.py")),
    *((line, "Bash") for line in ("cd src && echo x > a.py", "> src/a.py", "ls | tee src/a.py", "cp new/a.py src")),
    *((line, "Bash") for line in ("sed -i 's/send/post/' src/a.py", "perl -pi -e s/a/b/ src/a.py")),
]
CHANGE_THE_REST = [
    (edit("LIMIT = 3", "LIMIT = 4\nOTHER = 5"), "Edit"),
    (edit("LIMIT = 3", "LIMIT = ("), "Edit"),
    (edit("return 1\n\n    def send", "return 2\n\n    def send"), "Edit"),
    ({"file_path": "src/a.py", "content": SOURCE.replace("3", "4")}, "write_file"),
    (IN_SEND.replace("send", "close"), "apply_patch"),
    ("echo 'X = 1' >> src/a.py", "Bash"),
    (f"cat > src/a.py <<'E'\n{SOURCE.replace('3', '4')}E", "Bash"),
]
CHANGE_NOTHING = [
    ({"file_path": "src/a.py"}, "Read"),
    ({"command": "view", "path": "src/a.py"}, "str_replace_editor"),
    ({"file_path": "new/a.py", "content": "src/a.py"}, "Write"),
    ({"file_path": "../src/a.py", "content": ""}, "Write"),
    *((line, "Bash") for line in ("cat src/a.py > b.py", "sed -n 1,5p src/a.py", "cp src/a.py b.py", "wc < src/a.py")),
    *((line, "Bash") for line in ("echo 'rm src/a.py'", "(cd src); rm a.py", "mv new/b.py .", "rm -r new")),
]


@pytest.mark.parametrize("target", ["src/a.py#send", "src/a.py", "src", "src/*.py"])
def test_an_edit_is_stopped_only_if_it_changes_the_target(vault, project, decide, target):
    plant(project, {"src/a.py": SOURCE, "new/a.py": "", "new/b.py": ""})
    vault.put("rule", "Leave it alone.", guards=[{"edit": target}])
    stopped = [call for call in (*CHANGE_THE_SYMBOL, *CHANGE_THE_REST, *CHANGE_NOTHING) if decide(*call)]
    assert stopped == CHANGE_THE_SYMBOL + ([] if "#" in target else CHANGE_THE_REST)


def test_sed_is_tried_on_a_copy_and_can_touch_nothing(vault, project, decide):
    if not shutil.which("sed") or subprocess.run(["sed", "--sandbox", "p"], input=b"", capture_output=True).returncode:
        pytest.skip("GNU sed is not installed")
    plant(project, {"src/a.py": SOURCE})
    vault.put("rule", "Leave it alone.", guards=[{"edit": "src/a.py#send"}])
    assert not decide("sed -i 's/LIMIT = 3/LIMIT = 4/' src/a.py")
    assert not decide("sed -E -i.bak -e '6s/(log)/\\1s/' -e 2d src/a.py")
    assert decide("sed -i '10d' src/a.py")
    assert decide('sed -i "s/$OLD/x/" src/a.py')
    assert decide("sed -i 'w copy.txt' src/a.py")
    assert not (project / "copy.txt").exists()
    assert (project / "src/a.py").read_text() == SOURCE


def test_a_guard_stops_a_file_from_being_made(vault, decide):
    assert "No file matches" in vault.put("rule", "No lock files.", guards=[{"edit": "*.lock"}]).warnings[0]
    assert decide({"file_path": "a/b.lock", "content": ""}, "Write")


def test_a_guard_follows_a_rename_and_holds_in_a_worktree(repo, vault, decide):
    plant(repo, {"src/a.py": SOURCE})
    vault.put("rule", "Leave it alone.", guards=[{"edit": "src/a.py#send"}])
    commit(repo)
    git(repo, "worktree", "add", "-q", "../other")
    assert decide(edit("send", "post", file_path=str(repo.parent / "other/src/a.py")), "Edit")
    git(repo, "mv", "src/a.py", "src/b.py")
    commit(repo)
    assert decide(edit("send", "post", file_path="src/b.py"), "Edit")
    assert not decide(edit("close", "end", file_path="src/b.py"), "Edit")
