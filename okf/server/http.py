"""Streamable HTTP, behind checks of the Host, the Origin and a bearer token."""

import hmac
import ipaddress
import os
import secrets
import socket
import sys
from collections.abc import Sequence
from urllib.parse import urlsplit

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format.document import MAX_FILE
from okf.server import callers
from okf.server.app import Server
from okf.server.oauth import ScopeChallenges
from okf.store import config, files

TOKEN = "OKF_TOKEN"
_MIN_TOKEN_LENGTH = 16


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_loopback(host: str) -> bool:
    if _is_ip_address(host):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _host_name(url: str) -> str | None:
    """Return the host name in a URL, or None if the URL is malformed."""
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return None


class Guard:
    """Middleware that refuses a request with an unknown Host or Origin, or without the bearer token.

    A page in a browser can reach loopback, and can point a name of its own at it. Neither gets through.
    """

    def __init__(self, app: ASGIApp, names: Sequence[str], *, token: str, exposed: bool) -> None:
        self._app = app
        self._token = token
        self._exposed = exposed
        self._names = {name.lower() for name in names}
        if exposed:
            self._names.add(socket.gethostname().lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        if refusal:
            await refusal(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, headers: Headers) -> PlainTextResponse | None:
        """Return the response that refuses a request with these headers, or None if it may pass."""
        host = headers.get("host", "")
        if not self._allows_host(host):
            return PlainTextResponse("Unknown Host. Start the server with --allow-host for it.", 421)
        origin = headers.get("origin")
        if origin is not None and not self._allows_origin(origin, host):
            return PlainTextResponse("This Origin is not allowed.", 403)
        if self._token and not self._has_token(headers.get("authorization", "")):
            if "authorization" in headers:
                challenge = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
                return PlainTextResponse(f"The bearer token is not the server's {TOKEN}.", 401, challenge)
            return PlainTextResponse("A bearer token is required.", 401, {"WWW-Authenticate": "Bearer"})
        return None

    def _allows_host(self, host: str) -> bool:
        """Tell whether a Host header is allowed.

        A server beyond loopback allows any IP address, since nobody else can point an address at it as they can a name.
        """
        name = _host_name(f"//{host}")
        if name is None:
            return False
        return self._is_known(name) or (self._exposed and _is_ip_address(name))

    def _allows_origin(self, origin: str, host: str) -> bool:
        """Tell whether an Origin header names the request's own host, or another that is known."""
        if origin.partition("://")[2] == host:
            return True
        name = _host_name(origin)
        return name is not None and self._is_known(name)

    def _is_known(self, name: str) -> bool:
        """Tell whether a host name is loopback, or one that the server was started with."""
        return _is_loopback(name) or name in self._names

    def _has_token(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())


class SessionTracking:
    """Middleware that gives a cookie to a client with no session, and ends a session on its DELETE request."""

    def __init__(self, app: ASGIApp, sessions: callers.Sessions) -> None:
        self._app = app
        self._sessions = sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            request = Request(scope)
            session_id = request.headers.get("mcp-session-id")
            if session_id and request.method == "DELETE":
                self._sessions.disconnect(session_id)
            if not session_id and callers.COOKIE not in request.cookies:
                scope[callers.OFFERED_COOKIE] = cookie = secrets.token_hex(16)
                send = _setting_cookie(send, cookie)
        await self._app(scope, receive, send)


def _setting_cookie(send: Send, value: str) -> Send:
    """Wrap `send` so that the response sets the cookie which identifies the client."""

    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).append("set-cookie", f"{callers.COOKIE}={value}; HttpOnly; SameSite=Strict")
        await send(message)

    return send_with_cookie


def serve(server: Server, host: str, port: int, names: Sequence[str]) -> None:
    """Serve over HTTP until interrupted. `names` are the host names by which clients may reach the server."""
    token = os.environ.get(TOKEN, "").strip()
    exposed = not _is_loopback(host)
    if token or server.verifier:
        server.share()
    if server.verifier:
        if token:
            raise InvalidInput(f"With --issuer, every caller needs an account. Unset {TOKEN}.")
        names = [*names, _host_name(str(server.verifier.settings.resource_server_url)) or ""]
    elif (exposed or names) and len(token) < _MIN_TOKEN_LENGTH:
        raise InvalidInput(
            f"Serving beyond loopback needs a bearer token. Set {TOKEN} to {_MIN_TOKEN_LENGTH} or more characters."
        )
    elif token and config.load().access:
        raise InvalidInput(
            f"The config restricts vaults with [access], and {TOKEN} cannot tell callers apart. "
            "Use --issuer, or set OKF_CONFIG to a config with only the vaults that every caller may use."
        )
    # `Guard` takes the place of the SDK's checks, which cover only loopback.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app: ASGIApp = server.streamable_http_app(
        transport_security=unchecked,
        max_request_body_size=2 * MAX_FILE,
        host=host,
        session_idle_timeout=callers.IDLE_HOURS * 3_600,
    )
    if server.verifier:
        app = ScopeChallenges(app)
    is_ipv6 = ":" in host
    with files.explained("listen on", f"{host}:{port}"):
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    address = f"[{host}]" if is_ipv6 else host
    print(f"Serving http://{address}:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    guarded = Guard(SessionTracking(app, server.sessions), [*names, host], token=token, exposed=exposed)
    settings = uvicorn.Config(guarded, log_level="warning", timeout_graceful_shutdown=2)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(settings).run([listener])
