"""Which caller a request is from, so that a pause and a read checkpoint count for that caller alone.

Standard input and output are one caller. Over HTTP it is the session id, and where the protocol has none, a cookie.
Clients that keep no cookies, and have one name and address, cannot be told apart. With accounts, it is the person.
"""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from starlette.requests import Request

from okf.core.context import Session

COOKIE = "okf-client"
OFFERED_COOKIE = "okf.offered_cookie"  # in a request's scope: the one that its response will set
IDLE_HOURS = 8  # after which an HTTP session ends, and its pause with it


@dataclass
class _Entry:
    session: Session
    expiry: asyncio.TimerHandle | None = None
    requests: int = 0
    cookie: str | None = None  # of a shared one: what its last request was offered, or the request that paused it


class Sessions:
    """Use it from the event loop only."""

    def __init__(self, idle_seconds: float = IDLE_HOURS * 3_600) -> None:
        self._idle_seconds = idle_seconds
        self._stdio = Session()
        self._stdio.begin(datetime.now(UTC))
        self._entries: dict[str, _Entry] = {}

    def of(self, request: Request | None, actor: str) -> Session:
        if request is None:
            return self._stdio
        shared = f"shared {actor} {request.client.host if request.client else ''}"
        cookie = request.cookies.get(COOKIE)
        if "mcp-session-id" in request.headers:
            return self._use(f"id {request.headers['mcp-session-id']}").session
        if cookie:
            key = f"cookie {cookie} {actor}"
            if shared in self._entries and self._entries[shared].cookie == cookie:
                self._separate(shared, key)
            return self._use(key).session
        entry = self._use(shared)
        entry.session.is_shared = True
        if not entry.session.has_pause:
            entry.cookie = request.scope.get(OFFERED_COOKIE)
        return entry.session

    def of_person(self, subject: str) -> Session:
        session = self._use(f"person {subject}").session
        session.is_elsewhere = True
        return session

    def disconnect(self, session_id: str) -> None:
        self._end(f"id {session_id}")

    def close(self) -> None:
        self._stdio.resume()
        for key in list(self._entries):
            self._end(key)

    def _separate(self, shared: str, key: str) -> None:
        """A client's first request has no cookie. What it did then is its own, once it shows that it keeps one."""
        entry = self._entries[shared]
        nobody_else_used_it = entry.requests == 1
        if nobody_else_used_it or entry.session.has_pause:  # With a pause, the cookie is the pauser's.
            entry.session.is_shared = False
            self._entries[key] = self._entries.pop(shared)

    def _use(self, key: str) -> _Entry:
        entry = self._entries.setdefault(key, _Entry(Session()))
        entry.requests += 1
        if entry.expiry:
            entry.expiry.cancel()
        entry.expiry = asyncio.get_running_loop().call_later(self._idle_seconds, self._end, key)
        return entry

    def _end(self, key: str) -> None:
        entry = self._entries.pop(key, None)
        if entry:
            entry.session.resume()
