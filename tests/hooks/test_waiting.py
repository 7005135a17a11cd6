"""A hook does not wait for a server that is frozen or indexing, and a check does not read a large project again."""

import json
import socket
from pathlib import Path

import pytest
from filelock import FileLock

from okf.anchors import code, shortlist
from okf.hooks import client
from okf.store import conversations
from tests.recall.test_tiers import Agent
from tests.support import commit, git, note, plant, posix_only


@posix_only
def test_a_hook_whose_server_froze_with_the_lock_answers_by_itself(repo, vault, cli, tmp_path):
    vault.put("tunnel", "Start the tunnel.", when=["ECONNREFUSED"])
    payload = {"session_id": "s", "cwd": str(repo), "prompt": "I get ECONNREFUSED"}
    # With the usual wait for the lock, the hook would outlast the time that the test gives it.
    (tmp_path / "sitecustomize.py").write_text(f"import {conversations.__name__} as c\nc._WAIT_SECONDS = 1_000\n")
    cli.hook("session-start", "--json", payload=payload)
    (state,) = (tmp_path / "state").rglob("conversations/*.json")
    state.unlink()
    with socket.socket(socket.AF_UNIX) as frozen, FileLock(state.with_suffix(".lock")):
        frozen.bind(f"{client.socket_folder()}/{client.socket_prefix(str(repo))}frozen")
        frozen.listen()
        done = cli.process("hook", "prompt", "--json", input=json.dumps(payload), env={"PYTHONPATH": str(tmp_path)})
    assert "Start the tunnel." in done.stdout


def test_what_a_step_missed_during_indexing_comes_at_a_later_one(repo, vault, tmp_path, monkeypatch):
    monkeypatch.setattr("okf.search.sync._BULK_FROM", 20)
    vault.put("first", "The office moves in May.")
    index = vault._router.default().search.engine().catalogue.cache.folder
    index.mkdir(parents=True, exist_ok=True)
    notes = {f"n{number}.md": note(f"Meeting {number} was about hiring.") for number in range(30)}
    notes["z/staging.md"] = note("Staging listens on port 6432.")
    plant(repo / ".memory/default", notes)
    agent = Agent(repo)
    with FileLock(index / "commit.lock"):
        assert agent.prompt("Which port does staging listen on?") == ([], [])
    assert agent.run("ls") == (["z/staging"], [])
    assert not any("staging listen" in file.read_text() for file in (tmp_path / "state").rglob("conversations/*.json"))


@pytest.fixture
def reads(repo, vault, monkeypatch):
    """The names of the files that okf reads, in a project that counts as large."""
    monkeypatch.setattr(shortlist, "MANY", 10)
    plant(repo, {f"src/m{number}.py": "import httpx\n" for number in range(30)})
    commit(repo)
    vault.put("http", "We use httpx.", checks=[{"path": "src/**/*.py", "lacks": "import requests"}])
    names = set()
    text = code.text
    monkeypatch.setattr(code, "text", lambda file: names.add(Path(file.full).name) or text(file))
    return names


def test_an_edit_is_checked_in_its_own_file(repo, reads):
    plant(repo, {"src/m1.py": "import httpx as h\n"})
    Agent(repo).send("tool", tool_name="Edit", tool_input={"file_path": "src/m1.py"})
    assert reads == {"m1.py"}


def test_a_large_check_reads_only_changed_files_and_is_never_stale(repo, vault, reads):
    def failing():
        return [cause.partition(":")[0] for cause in vault.get("http").failed_checks]

    assert (failing(), reads) == ([], set())
    plant(repo, {"src/m7.py": "import requests\n"})
    assert failing() == ["src/m7.py"]
    commit(repo)
    assert failing() == ["src/m7.py"]
    git(repo, "rm", "-q", "src/m7.py")
    assert failing() == []
    plant(repo, {"src/new.py": "import requests\n", "other.py": "import requests\n"})
    assert failing() == ["src/new.py"]
