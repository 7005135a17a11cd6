"""The quick way for a hook to an answer: ask the project's running server. It imports only the standard library."""

import _socket  # `socket` adds nothing that is needed, and takes a tenth of a hook's time to import.
import json
import os
import stat
import sys
import threading
import time
import zlib
from functools import cache

from okf.version import __version__

# Where a project's running server takes hooks, and how a hook asks it. Only the standard library is imported here.

SECONDS = 0.8  # that a hook waits for a server
# A server answers only for hooks that would use the same state and settings.
_SETTINGS = ("HOME", "OKF_STATE_DIR", "OKF_CONFIG", "XDG_STATE_HOME", "XDG_CONFIG_HOME")


def socket_folder() -> str | None:
    """Under /tmp, since a socket's path must be short. None if it is not this user's alone."""
    if sys.platform == "win32":
        return None
    path = f"/tmp/okf-{os.getuid()}"
    try:
        if not os.path.lexists(path):
            os.mkdir(path, 0o700)
        info = os.lstat(path)
    except OSError:
        return None
    return path if stat.S_ISDIR(info.st_mode) and info.st_uid == os.getuid() and not info.st_mode & 0o077 else None


def server_identity(project: str) -> bytes:
    return os.fsencode("\t".join([__version__, project, *(os.environ.get(name, "") for name in _SETTINGS)]))


def socket_prefix(project: str) -> str:
    """Of the names of a project's sockets. Each of its servers has one."""
    return f"{zlib.crc32(server_identity(project)):08x}-"


def ask_server(project: str, event: str, payload: bytes) -> bytes | None:
    """What the hook is to print. None if no server answered in time."""
    place = socket_folder()
    deadline = time.monotonic() + SECONDS
    start = socket_prefix(project)
    for name in os.listdir(place) if place else ():
        if name.startswith(start):
            reply = _exchange(
                f"{place}/{name}", b"\0".join([server_identity(project), event.encode(), payload]), deadline
            )
            if reply.endswith(b"\0"):  # Anything else was cut short.
                return reply[:-1]
    return None


def _exchange(path: str, request: bytes, deadline: float) -> bytes:
    connection = _socket.socket(_socket.AF_UNIX)
    reply = b""
    try:
        connection.settimeout(max(deadline - time.monotonic(), 0))
        connection.connect(path)
        connection.sendall(request)
        connection.shutdown(_socket.SHUT_WR)
        while not reply.endswith(b"\0"):
            connection.settimeout(max(deadline - time.monotonic(), 0))
            chunk = connection.recv(65_536)
            if not chunk:
                break
            reply += chunk
    except OSError:
        return b""
    finally:
        connection.close()
    return reply


# The client's side of a hook: the JSON that it sends, and the quick way to an answer.
#
# This runs at every tool call, so it imports only the standard library, and little of that.

FREQUENT = ("prompt", "tool")  # events
_INPUT_SECONDS = 0.4
_CHUNK = 65_536
_MOST_CHUNKS = 1_000


def answer_from_server(event: str) -> bool:
    """Print what the project's running server answers. False if there is none, or it did not answer in time."""
    try:
        project = _project(parse(read_input()))
        reply = ask_server(project, event, read_input()) if project else None
        if reply:
            sys.stdout.buffer.write(reply)
    except (OSError, ValueError):
        return False
    return reply is not None


def _project(payload: dict[str, object]) -> str | None:
    """In the plain cases. `events.project_of` knows the rest."""
    if os.environ.get("OKF_ROOT"):
        return os.path.realpath(os.environ["OKF_ROOT"])
    folder = payload.get("cwd")
    project = _project_around(folder if isinstance(folder, str) else ".")
    started = os.environ.get("CLAUDE_PROJECT_DIR")
    if not project or not started or os.path.isfile(f"{project}/.git"):  # The last is a worktree.
        return project
    return project if project == _project_around(started) else None


def _project_around(start: str) -> str | None:
    folder = os.path.realpath(start)
    while not any(os.path.lexists(f"{folder}/{sign}") for sign in (".memory", ".git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def parse(data: bytes) -> dict[str, object]:
    try:
        payload = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return payload if isinstance(payload, dict) else {}


def read_payload() -> dict[str, object]:
    data = read_input()
    read_input.cache_clear()
    return parse(data)


@cache
def read_input() -> bytes:
    """A client may leave standard input open, so it is read in a thread that is not waited for."""
    chunks: list[bytes] = []
    if sys.stdin and not sys.stdin.isatty():
        reader = threading.Thread(target=_drain, args=[chunks], daemon=True)
        reader.start()
        received = -1
        while reader.is_alive() and len(chunks) > received:  # for as long as more keeps coming
            received = len(chunks)
            reader.join(_INPUT_SECONDS)
    return b"".join(chunks)


def _drain(chunks: list[bytes]) -> None:
    try:
        for _ in range(_MOST_CHUNKS):
            chunk = os.read(sys.stdin.fileno(), _CHUNK)
            if not chunk:
                return
            chunks.append(chunk)
    except (OSError, ValueError):
        return
