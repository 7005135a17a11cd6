"""Find the project and the session of each call."""

import asyncio
import os
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import anyio
from mcp import MCPError, types
from mcp.server.mcpserver import Context
from starlette.requests import Request

from okf.core.context import Session
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.hooks.listener import listening
from okf.store import git, places
from okf.vault import Vault

# Where the client is now. Claude Code keeps its server running when it enters a worktree, and changes its roots.

ROOTS_QUESTION = types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
_SESSIONLESS = "2026-07-28"  # From this version on, a server asks by answering a call with its question.
_SECONDS = 5


def can_change(context: Context[None, Any]) -> bool:
    """Tell whether the client reports its roots, and so may move to another folder."""
    capabilities = context.client_capabilities
    return bool(capabilities and capabilities.roots)


def must_ask(context: Context[None, Any]) -> bool:
    """Tell whether to answer with `ROOTS_QUESTION`. The client then repeats its call, with the roots."""
    return _is_sessionless(context) and context.input_responses is None


async def first_root(context: Context[None, Any]) -> Path | None:
    """Ask for the client's working directory. Any other roots are folders that were added to it."""
    answer: object = (context.input_responses or {}).get("roots")
    if not _is_sessionless(context):
        with anyio.move_on_after(_SECONDS), suppress(MCPError):
            answer = await context.session.send_request(types.ListRootsRequest(), types.ListRootsResult)
    if not isinstance(answer, types.ListRootsResult) or not answer.roots:
        return None
    return Path(url2pathname(urlsplit(str(answer.roots[0].uri)).path))


def _is_sessionless(context: Context[None, Any]) -> bool:
    """Tell whether the client speaks a version of MCP that has no sessions."""
    return (context.protocol_version or "") >= _SESSIONLESS


# Which vault a call means. Each open vault is watched, and answers its hooks.

_MAX_OPEN = 8


class _Watched:
    """An open vault that is watched and answers hooks.

    Watching starts in the background, since importing the search engine would hold up a first reply.
    """

    def __init__(self, root: Path, *, read_only: bool) -> None:
        self.vault = Vault(root, read_only=read_only)
        self.vault._watch_from_first_use()
        self._stack = ExitStack()
        self._stack.callback(self.vault.close)
        self._starting = threading.Thread(target=self._start, daemon=True)
        self._starting.start()

    def _start(self) -> None:
        self._stack.enter_context(self.vault.watch())
        self._stack.enter_context(listening(self.vault))

    def close(self) -> None:
        self._starting.join()
        self._stack.close()


class Projects:
    """The vaults that a server has open, and the choice of one for each call."""

    def __init__(self, bound: str | None, *, read_only: bool) -> None:
        self._read_only = read_only
        self.bound = _existing(places.resolve_project(bound)) if bound else None
        self.last_folder: Path | None = None  # where the client was at its last call
        self._open: dict[Path, _Watched] = {}  # the least recently used first
        self._lock = threading.Lock()

    @cached_property
    def default(self) -> Path:
        return self.bound or places.resolve_project(None)

    def has_other_checkouts(self) -> bool:
        """Tell whether the project has another worktree, into which the client may have gone."""
        try:
            return not self.bound and git.has_other_checkouts(self.default)
        except InvalidInput:
            return False

    def choose(self, named: str | None, folder: Path | None) -> tuple[Path, list[str]]:
        """Return the project for a call, and any warning. `named` is its `project_root`; the client is in `folder`."""
        self.last_folder = folder
        if not named or (self.bound and named == "."):
            moved = git.same_project_in(folder, self.default) if folder else None
            return moved or self.default, []
        given = places.resolve_project(named)
        if not os.path.isabs(os.path.expanduser(named)):
            raise InvalidInput(f"project_root {named!r} is not an absolute path. Give one, or leave it out.")
        root = self._project_around(given)
        if self.bound and root != self.bound:
            raise InvalidInput(f"This server is bound to {self.bound}. Leave project_root out.")
        if _existing(given) == root:
            return root, []
        return root, [f"project_root is inside the project {root}, whose memory was used."]

    def _project_around(self, folder: Path) -> Path:
        """Return the project that contains a folder, or else the folder itself."""
        if folder != self.bound:
            with suppress(InvalidInput):
                return places.find_project(folder)
        return folder

    def vault(self, root: Path) -> Vault:
        """Return a project's open vault. Opening one too many closes the least recently used."""
        oldest = None
        with self._lock:
            watched = self._open.pop(root, None) or _Watched(root, read_only=self._read_only)
            self._open[root] = watched
            if len(self._open) > _MAX_OPEN:
                oldest = self._open.pop(next(iter(self._open)))
        if oldest:
            oldest.close()
        return watched.vault

    def close(self) -> None:
        for watched in self._open.values():
            watched.close()


def _existing(root: Path) -> Path:
    """Return a project root, or raise InvalidInput if it is not a folder."""
    if not os.path.isdir(root):
        raise InvalidInput(f"The project root {root} does not exist. Give an existing folder.")
    return root


# Which caller a request is from, so that a pause and a read checkpoint count for that caller alone.
#
# Standard input and output are one caller. Over HTTP it is the session id, and where the protocol has none, a cookie.
# Clients that keep no cookies, and have one name and address, cannot be told apart. With accounts, it is the person.

COOKIE = "okf-client"
OFFERED_COOKIE = "okf.offered_cookie"  # in a request's scope: the one that its response will set
IDLE_HOURS = 8  # after which an HTTP session ends, and its pause with it


@dataclass
class _Entry:
    """A session, and what decides when it ends."""

    session: Session
    expiry: asyncio.TimerHandle | None = None
    requests: int = 0
    cookie: str | None = None  # of a shared one: what its last request was offered, or the request that paused it


class Sessions:
    """The sessions of a server's callers. Use it from the event loop only."""

    def __init__(self, idle_seconds: float = IDLE_HOURS * 3_600) -> None:
        self._idle_seconds = idle_seconds
        self._stdio = Session()
        self._stdio.begin(datetime.now(UTC))
        self._entries: dict[str, _Entry] = {}

    def of(self, request: Request | None, actor: str) -> Session:
        """Return the session of an HTTP request, or without one the session of standard input."""
        if request is None:
            return self._stdio
        shared = f"shared {actor} {request.client.host if request.client else ''}"
        cookie = request.cookies.get(COOKIE)
        if "mcp-session-id" in request.headers:
            return self._touch(f"id {request.headers['mcp-session-id']}").session
        if cookie:
            key = f"cookie {cookie} {actor}"
            if shared in self._entries and self._entries[shared].cookie == cookie:
                self._split_from_shared(shared, key)
            return self._touch(key).session
        entry = self._touch(shared)
        entry.session.is_shared = True
        if not entry.session.has_pause:
            entry.cookie = request.scope.get(OFFERED_COOKIE)
        return entry.session

    def of_person(self, subject: str) -> Session:
        """Return the session of a person with an account."""
        session = self._touch(f"person {subject}").session
        session.is_elsewhere = True
        return session

    def disconnect(self, session_id: str) -> None:
        self._end(f"id {session_id}")

    def close(self) -> None:
        self._stdio.resume()
        for key in list(self._entries):
            self._end(key)

    def _split_from_shared(self, shared: str, key: str) -> None:
        """Give a client the shared session that its first request used, now that it is known to keep a cookie."""
        entry = self._entries[shared]
        nobody_else_used_it = entry.requests == 1
        if nobody_else_used_it or entry.session.has_pause:  # With a pause, the cookie is the pauser's.
            entry.session.is_shared = False
            self._entries[key] = self._entries.pop(shared)

    def _touch(self, key: str) -> _Entry:
        """Return a session's entry, new if need be, and restart its idle timer."""
        entry = self._entries.setdefault(key, _Entry(Session()))
        entry.requests += 1
        if entry.expiry:
            entry.expiry.cancel()
        entry.expiry = asyncio.get_running_loop().call_later(self._idle_seconds, self._end, key)
        return entry

    def _end(self, key: str) -> None:
        """End a session, and its pause with it."""
        entry = self._entries.pop(key, None)
        if entry:
            entry.session.resume()
