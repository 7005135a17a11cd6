"""The fast path of a hook: read the client's JSON, and ask the project's running server for the answer.

This runs at every tool call, so it imports only a little of the standard library, and that as late as it can.
"""

import _thread  # `threading` adds nothing that is needed, and is slow to import.
import os
import stat
import sys
import time
import zlib

from okf.clients import PROJECT_VARIABLES
from okf.hooks import quiet

# Finding a project's running server, and asking it

SECONDS = 0.6  # that a hook waits for a server
unanswered: set[str] = set()  # the sockets that took this hook's request, and gave no answer in time


def socket_folder() -> str | None:
    """Return the folder of the servers' sockets, or None if it is not this user's alone.

    `OKF_SOCKET_DIR` names it. By default it is under /tmp, since a socket's path must be short.
    """
    if sys.platform == "win32":
        return None
    path = os.environ.get("OKF_SOCKET_DIR") or f"/tmp/okf-{os.getuid()}"
    path = os.path.abspath(os.path.expanduser(path))
    try:
        if not os.path.lexists(path):
            os.mkdir(path, 0o700)
        info = os.lstat(path)
    except OSError:
        return None
    is_private = info.st_uid == os.getuid() and not info.st_mode & 0o077
    return path if stat.S_ISDIR(info.st_mode) and is_private else None


def socket_prefix(project: str) -> str:
    """Return how the names of a project's sockets start. Each of its servers has one socket."""
    return f"{zlib.crc32(quiet.identity(project)):08x}-"


def ask_server(project: str, event: str, payload: bytes) -> bytes | None:
    """Return what the hook is to print, or None if no server answered in time."""
    folder = socket_folder()
    if not folder:
        return None
    deadline = time.monotonic() + SECONDS
    prefix = socket_prefix(project)
    request = b"\0".join([quiet.identity(project), event.encode(), payload])
    for name in os.listdir(folder):
        if name.startswith(prefix):
            reply = _exchange(f"{folder}/{name}", request, deadline)
            if reply.endswith(b"\0"):  # Anything else was cut short.
                return reply[:-1]
    return None


def _exchange(path: str, request: bytes, deadline: float) -> bytes:
    """Send a request to a socket, and read the reply up to its closing NUL. On a fault, return nothing."""
    import _socket  # `socket` adds nothing that is needed, and takes a tenth of a hook's time to import.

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
    except OSError as error:
        if isinstance(error, TimeoutError | BlockingIOError):
            unanswered.add(path)
        return b""
    finally:
        connection.close()
    return reply


# Reading the hook's input, and answering it through the server

FREQUENT = ("prompt", "guard", "tool")  # the events that a server is asked to answer
_INPUT_SECONDS = 0.4
_CHUNK = 65_536
_MOST_CHUNKS = 1_000
_input: list[bytes] = []  # all of standard input, once it has been read


def answer_quickly(event: str) -> bool:
    """Answer a hook that has nothing to do, or print what the project's running server answers.

    Return False if the hook must do the work itself.
    """
    try:
        folder = _working_folder(read_input())
        if not folder and _has_several_roots(read_input()):
            return False
        project = _project(folder or ".")
        if project and quiet.holds(project, event):
            return True
        if not project and event == "guard" and folder and _is_outside_projects(folder):
            return True
        reply = ask_server(project, event, read_input()) if project else None
        if reply:
            sys.stdout.buffer.write(reply)
    except (OSError, ValueError):
        return False
    return reply is not None


def _working_folder(data: bytes) -> str:
    """Return the payload's `cwd`, or nothing. Importing `json` is slow, so a plain value is cut out of the bytes."""
    before, _, after = data.partition(b'"cwd":')
    opening, _, rest = after.partition(b'"')
    value = rest.partition(b'"')[0]
    is_at_top_level = before.count(b"{") == 1
    if value and is_at_top_level and not opening.strip() and b"\\" not in value:
        return value.decode()
    folder = parse(data).get("cwd")
    return folder if isinstance(folder, str) else ""


def _has_several_roots(data: bytes) -> bool:
    """Tell whether the payload is from an editor with several folders open, among which the call's paths choose."""
    roots = parse(data).get("workspace_roots")
    return isinstance(roots, list) and len(roots) > 1


def _is_outside_projects(folder: str) -> bool:
    """Tell whether neither a folder nor the one in which the client was started is in a project."""
    return not any(map(_project_around, [folder, *filter(None, map(os.environ.get, PROJECT_VARIABLES))]))


def _project(folder: str) -> str | None:
    """Find the hook's project in the plain cases. Return None for the rest, which `payloads.project` knows."""
    if os.environ.get("OKF_ROOT"):
        return os.path.realpath(os.environ["OKF_ROOT"])
    project = _project_around(folder)
    if not project or os.path.isfile(f"{project}/.git"):  # In a worktree, `.git` is a file.
        return project
    started_in = filter(None, map(os.environ.get, PROJECT_VARIABLES))
    return project if all(_project_around(start) == project for start in started_in) else None


def _project_around(start: str) -> str | None:
    """Return the nearest folder at or above `start` that has a vault or a `.git`."""
    folder = os.path.realpath(start)
    while not any(os.path.lexists(f"{folder}/{sign}") for sign in (".memory", ".git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def parse(data: bytes) -> dict[str, object]:
    """Parse a payload. Anything but a JSON object counts as an empty one."""
    import json

    try:
        payload = json.loads(data.lstrip(b"\xef\xbb\xbf"))  # On Windows, Cursor sends up to two byte order marks.
    except (ValueError, RecursionError):
        return {}
    return payload if isinstance(payload, dict) else {}


def read_payload() -> dict[str, object]:
    """Parse standard input, which the fast path may have read already."""
    data = read_input()
    _input.clear()
    return parse(data)


def read_input() -> bytes:
    """Read standard input once.

    A client may leave it open, so a thread reads it, and is given up once nothing more comes.
    """
    if _input:
        return _input[0]
    chunks: list[bytes] = []
    if sys.stdin and not sys.stdin.isatty():
        reading = _thread.allocate_lock()
        reading.acquire()
        _thread.start_new_thread(_drain, (chunks, reading))
        received = 0
        while not reading.acquire(timeout=_INPUT_SECONDS) and len(chunks) > received:  # while more keeps coming
            received = len(chunks)
    data = b"".join(chunks)
    _input[:] = [data]
    return data


def _drain(chunks: list[bytes], reading: _thread.LockType) -> None:
    """Append standard input to `chunks` until it ends or the limit is reached, and then release the lock."""
    try:
        for _ in range(_MOST_CHUNKS):
            chunk = os.read(sys.stdin.fileno(), _CHUNK)
            if not chunk:
                return
            chunks.append(chunk)
    except (OSError, ValueError):
        return
    finally:
        reading.release()
