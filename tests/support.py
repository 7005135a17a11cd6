"""Helpers for the tests. The MCP SDK is imported where it is used, since the stress trials' processes need none."""

import ctypes
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    asynccontextmanager,
    chdir,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from pathlib import Path
from unittest import mock

import anyio
import pytest
from click.testing import CliRunner

from okf.cli import main
from okf.errors import InvalidInput
from okf.format.ownership import is_work_path

CHECKOUT = Path(__file__).parent.parent
DATA = CHECKOUT.parent / "shared" / "data"
OKF = [sys.executable, "-m", "okf"]
SERVE = (*OKF, "serve")

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the sample data in ../shared/data is absent")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux")
posix_only = pytest.mark.skipif(os.name != "posix", reason="relies on POSIX")


class Cli:
    def __init__(self, project):
        self.project = project

    def __call__(self, *arguments, code=0, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, input=None):
        return json.loads(self(*arguments, "--json", input=input).stdout)

    def hook(self, *arguments, payload):
        """Run `okf hook` in this process, and return what it prints."""
        with hook_input(json.dumps(payload)):
            return self("hook", *arguments).stdout

    def process(self, *arguments, env=None, **settings):
        settings.setdefault("input", "")
        return subprocess.run(
            [*OKF, *map(str, arguments)],
            cwd=self.project,
            env=os.environ | (env or {}),
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            **settings,
        )


def hook_input(text):
    """Give hooks in this process their payload. They read a file descriptor, which click's runner does not replace."""
    return mock.patch("okf.hooks.client.read_input", return_value=text.encode())


def obey_permissions():
    """For `preexec_fn`: root gives up the capabilities that let it ignore file modes."""
    if os.geteuid() == 0:
        for capability in (1, 2):  # CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH
            assert ctypes.CDLL(None).prctl(24, capability, 0, 0, 0) == 0  # PR_CAPBSET_DROP


def symlink(link, target):
    with suppress(OSError):
        link.symlink_to(target)
    if not link.is_symlink():
        pytest.skip("this system makes no symlinks")


def git(folder, *arguments, check=True):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout


def commit(folder, message="Change"):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)


def commit_with_work_state(folder, message="Change"):
    """Commit the checkpoint, loops, foci and records too, as release 0.2.0 did. From then on git tracks them."""
    ignored = git(folder, "ls-files", "--others", "--ignored", "--exclude-standard", ".memory").splitlines()
    git(folder, "add", "--force", "--", *(path for path in ignored if is_work_path(path.removeprefix(".memory/"))))
    commit(folder, message)


def keys(results):
    return [result.key for result in results]


def plant(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def tree(folder):
    """Every path under a folder, with the bytes of each file but the lock."""
    paths = (path for path in folder.rglob("*") if path.name != ".lock")
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in paths}


def eventually(check, seconds=15):
    """Wait for a background effect. The bound catches a hang; speed is for the benchmarks."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def note(body, **fields):
    lines = "".join(f"{name}: {value}\n" for name, value in {"type": "Note", **fields}.items())
    return f"---\n{lines}---\n\n{body}\n"


class Agent:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        self.text = result.content[0].text
        self.content = result.content
        assert not result.is_error, self.text
        return result.structured_content

    async def refused(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    async def found(self, query, **arguments):
        return [hit["key"] for hit in (await self("memory_search", query=query, **arguments))["results"]]


def _build_server(arguments):
    """Return the server that `okf serve` builds from these arguments, without running it."""
    from okf.server import Server

    with (
        mock.patch.object(Server, "running", nullcontext),
        mock.patch.object(Server, "run", autospec=True) as run,
    ):
        main(["serve", *map(str, arguments)], standalone_mode=False)
    server = run.call_args.args[0]
    with suppress(InvalidInput):
        _ = server._projects.default  # Found now, since a second server may change the working directory.
    return server


class _SocketWriter:
    def __init__(self, end):
        self.end = end

    def write(self, text):
        with suppress(BrokenPipeError):  # A last notification may still be on its way when the connection closes.
            self.end.sendall(text.encode())

    def flush(self):
        pass


@asynccontextmanager
async def _json_lines(end):
    """Carry MCP messages as lines of JSON over one end of a socket pair. The SDK's stdio suits either side."""
    from mcp.server.stdio import stdio_server

    with end, end.makefile("r", encoding="utf-8") as incoming:
        async with stdio_server(anyio.wrap_file(incoming), anyio.wrap_file(_SocketWriter(end))) as streams:
            try:
                yield streams
            finally:
                await streams[1].aclose()
                end.shutdown(socket.SHUT_WR)


@asynccontextmanager
async def _server_in_thread(project, arguments):
    """Run `okf serve` in a thread of this process, with an event loop of its own. Yield the client's streams."""
    from okf.server import handshake

    async def serve():
        async with _json_lines(server_end) as streams:
            with server.running():
                await handshake.serve(server._lowlevel_server, *streams)

    with chdir(project), ThreadPoolExecutor(1) as thread:
        server = _build_server(arguments)
        client_end, server_end = socket.socketpair()
        served = thread.submit(anyio.run, serve)
        async with _json_lines(client_end) as streams:
            yield streams
        served.result()


@asynccontextmanager
async def connect(project, *arguments, name="test-client", mode="auto", command=None, **settings):
    """Connect a real MCP client to `okf serve` with these arguments, and yield an `Agent`.

    The server runs in this process, since starting Python and the SDK takes a second. It shares the test's environment
    and patches, and `project` is the working directory meanwhile. With `command=SERVE` it is a process of its own.
    """
    from mcp import Client, StdioServerParameters, types

    if command:
        server = StdioServerParameters(
            command=command[0], args=[*command[1:], *arguments], env=dict(os.environ), cwd=project
        )
    else:
        server = _server_in_thread(project, arguments)
    info = types.Implementation(name=name, version="1.2")
    async with Client(server, client_info=info, mode=mode, read_timeout_seconds=120, **settings) as client:
        yield Agent(client)


@contextmanager
def web_server(project, *arguments):
    """Run an `okf` command that serves HTTP in a thread of this process, and yield the address that it prints.

    As with `connect`, the server shares the test's environment, and `project` is the working directory meanwhile.
    """
    import uvicorn

    servers = []

    class RecordedServer(uvicorn.Server):
        def __init__(self, config):
            super().__init__(config)
            servers.append(self)

    printed = io.StringIO()
    with chdir(project), ThreadPoolExecutor(1) as thread:
        with mock.patch("uvicorn.Server", RecordedServer), redirect_stdout(printed), redirect_stderr(printed):
            served = thread.submit(main, list(map(str, arguments)), standalone_mode=False)
            eventually(lambda: servers or served.done(), seconds=120)
        assert servers, served.exception() or printed.getvalue()
        try:
            yield re.search(r"http://\S+", printed.getvalue())[0]
        finally:
            servers[0].should_exit = True
        served.result()


def said(role, content, **more):
    """A line of a Claude Code transcript."""
    record = {"type": role, "timestamp": "2026-06-30T13:00:00Z", "message": {"role": role, "content": content}}
    return json.dumps(record | more) + "\n"
