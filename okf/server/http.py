"""Streamable HTTP, behind checks of the Host, the Origin and a bearer token."""

import hmac
import ipaddress
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from okf.errors import InvalidInput
from okf.format.document import MAX_FILE
from okf.server.app import Server
from okf.store import files

TOKEN = "OKF_TOKEN"
_LEAST_TOKEN = 16


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Guard:
    """A page in a browser can reach loopback, and can point a name of its own at it. Neither gets through."""

    def __init__(self, app: ASGIApp, names: Sequence[str], token: str, exposed: bool) -> None:
        self._app, self._token, self._exposed = app, token, exposed
        self._names = {name.lower() for name in (*names, *([socket.gethostname()] if exposed else []))}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = scope["type"] != "lifespan" and self._refusal(Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> PlainTextResponse | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_known(f"//{host}", any_address=self._exposed):
            return PlainTextResponse("Unknown Host. Start the server with --allow-host for it.", 421)
        if origin is not None and origin.partition("://")[2] != host and not self._is_known(origin, any_address=False):
            return PlainTextResponse("This Origin is not allowed.", 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
        ):
            return PlainTextResponse("A bearer token is required.", 401, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_known(self, url: str, any_address: bool) -> bool:
        with suppress(ValueError):
            name = urlsplit(url).hostname or ""
            return _is_loopback(name) or name in self._names or (any_address and bool(ipaddress.ip_address(name)))
        return False


def serve(server: Server, host: str, port: int, names: Sequence[str]) -> None:
    token, exposed = os.environ.get(TOKEN, "").strip(), not _is_loopback(host)
    if (exposed or names) and len(token) < _LEAST_TOKEN:
        raise InvalidInput(
            f"Serving beyond loopback needs a bearer token. Set {TOKEN} to {_LEAST_TOKEN} or more characters."
        )
    ours = TransportSecuritySettings(enable_dns_rebinding_protection=False)  # The SDK's cover only loopback.
    app = server.streamable_http_app(transport_security=ours, max_request_body_size=2 * MAX_FILE, host=host)

    async def noting_goodbyes(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "DELETE" and (session := Headers(scope=scope).get("mcp-session-id")):
            server.disconnected(session)
        await app(scope, receive, send)

    with files.explained("listen on", f"{host}:{port}"):
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    print(
        f"Serving http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/mcp",
        file=sys.stderr,
        flush=True,
    )
    settings = uvicorn.Config(
        Guard(noting_goodbyes, [*names, host], token, exposed), log_level="warning", timeout_graceful_shutdown=2
    )
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(settings).run([listener])
