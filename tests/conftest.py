import gc
import os
import shutil
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import settings

import okf
from okf.anchors import baseline, inference
from okf.clients import SHELL_VARIABLES, headless, registry
from tests.support import CHECKOUT, Cli, git

# These are read when their libraries are imported.
os.environ.update(HF_HUB_CACHE=str(CHECKOUT / ".model_cache"), HF_HOME=str(CHECKOUT / ".model_cache"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the `okf` command sets it
# Containers often set this. Each Python that a test starts would then compile okf and its libraries anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

OF_CLIENTS = (
    *("CLAUDE_PROJECT_DIR", "CLAUDE_CODE_SESSION_ID"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME"),
)
GIT_NEEDS = ("GIT_EXEC_PATH",)  # Some installations of git do not run without it.
# Without the last two sections, each commit would start a process for maintenance, and wait for the disk.
GIT_CONFIG = """\
[user]
name = Test User
email = test@example.com
[init]
defaultBranch = main
[maintenance]
auto = false
[core]
fsync = none
"""

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")


def pytest_itemcollected(item):
    if {"semantic", "browser", "screenshot"}.intersection(item.fixturenames):
        item.add_marker("optional")
    if "browser" in item.fixturenames:
        item.add_marker("browser")


def pytest_collection_finish():
    """Keep the garbage collector from going through the imported modules and the collected tests again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def no_fsync(monkeypatch):
    """Do not wait for the disk, since no test cuts the power. Other processes and test_store.py use the real fsync."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """Give the lookups of names all the time they need, so that a busy machine changes no result."""
    monkeypatch.setattr(inference, "TIME_LIMIT", 60)
    monkeypatch.setattr(baseline, "_SECONDS", 60)
    monkeypatch.setattr(baseline, "_WAIT_FOR_LABEL", 60)


@pytest.fixture(scope="session")
def path_without_clients(tmp_path_factory):
    """The PATH, where each folder with an agent client is replaced by one with links to its other programs."""
    clients = {registry.CLIENTS[name].program for name in headless.names()}
    folders = []
    for folder in map(Path, os.environ["PATH"].split(os.pathsep)):
        if not any(shutil.which(client, path=folder) for client in clients):
            folders.append(folder)
        elif os.name == "posix":
            folders.append(tmp_path_factory.mktemp("bin"))
            for program in folder.absolute().iterdir():
                if program.name not in clients:
                    (folders[-1] / program.name).symlink_to(program)
    return os.pathsep.join(map(str, folders))


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, path_without_clients):
    """No test reaches the user's own config, state, cache, git settings or agent clients."""
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text(GIT_CONFIG)
    inherited = [name for name in os.environ if name.startswith(("GIT_", "OKF_")) and name not in GIT_NEEDS]
    for name in (*inherited, *OF_CLIENTS, *SHELL_VARIABLES, "EMAIL", "VISUAL", "EDITOR", "NO_COLOR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "HOME": home,
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), path_without_clients]),
        "USERPROFILE": home,
        "GIT_CONFIG_NOSYSTEM": 1,
        "OKF_STATE_DIR": tmp_path / "state",
        "OKF_CACHE_DIR": tmp_path / "cache",
        "OKF_DATA_DIR": tmp_path / "data",
        "OKF_SOCKET_DIR": tmp_path.parent / "run",  # A socket's path must be short.
        "OKF_SEMANTIC": 0,
        "OKF_CONFIG": tmp_path / "config.toml",
    }.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture
def semantic(monkeypatch):
    """The real default model, downloaded once into the checkout's own cache folder."""
    pytest.importorskip("onnxruntime", reason="the `semantic` extra is not installed")
    monkeypatch.delenv("OKF_SEMANTIC", raising=False)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def repo(project):
    git(project, "init", "-q")
    return project


class Clock:
    now = datetime(2026, 6, 30, 14, 0, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def vault(project, clock):
    return okf.Vault(project, actor="test/1", clock=clock)


@pytest.fixture
def write(project):
    """Make a file in the vault by hand."""

    def write(key, data, namespace="default"):
        path = project / ".memory" / namespace / f"{key}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return write


@pytest.fixture
def cli(project, monkeypatch):
    monkeypatch.chdir(project)
    return Cli(project)


@pytest.fixture
def anyio_backend():
    return "asyncio"
