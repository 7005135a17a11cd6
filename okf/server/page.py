"""Serve the live page of `okf view --serve`, on loopback and behind the token in its link."""

import base64
import hmac
import json
import secrets
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from okf.debug import suppress
from okf.errors import Conflict, InvalidInput, NotFound, OkfError
from okf.format.document import MAX_FILE
from okf.store import files
from okf.vault import Vault
from okf.view.editing import Refused
from okf.view.live import Answer, Board

_HOST = "127.0.0.1"
_STATUSES = {Conflict: 409, NotFound: 404, InvalidInput: 400}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class App:
    """The ASGI application: the page at `/`, and the board's methods under `/api/`.

    Every request needs the token, since any page in the browser and any other user of the machine can reach loopback.
    """

    def __init__(self, board: Board, port: int, token: str) -> None:
        self._board = board
        self._token = token
        self._hosts = (f"{_HOST}:{port}", f"localhost:{port}")
        lists = (board.changes, board.memories, board.findings, board.graph, board.recall, board.files)
        details = (board.version, board.overview, board.memory, board.history, board.sides, board.moved)
        self._calls: dict[str, Callable[[dict[str, Any]], Answer]] = {
            f"/api/{one.__name__}": one for one in (*lists, *details, board.act, board.undo)
        }
        self._calls["/api/file"] = self._file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        response = self._refusal(request) or await self._answer(request)
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        """Return the response that refuses a request with a wrong Host, Origin or token, or None if it may pass."""
        host = request.headers.get("host")
        if host not in self._hosts:
            return PlainTextResponse("Unknown Host.", 421)
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("This Origin is not allowed.", 403)
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = bearer or request.query_params.get("token", "")
        if not hmac.compare_digest(given.encode(), self._token.encode()):
            return PlainTextResponse("Open the link that `okf view --serve` printed.", 401)
        return None

    async def _answer(self, request: Request) -> Response:
        """Answer an allowed request with the page, or with the JSON of a call or of its error."""
        path = request.scope["path"]
        if path == "/" and request.method == "GET":
            return HTMLResponse(self._board.html())
        if path not in self._calls or request.method != "POST":
            return PlainTextResponse("Not found.", 404)
        if int(request.headers.get("content-length", 4 * MAX_FILE)) > 2 * MAX_FILE:
            return _json_response({"error": "The request is too large, or does not state its length."}, 413)
        try:
            answer = await run_in_threadpool(self._calls[path], _parse_request(await request.body()))
        except OkfError as error:
            status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
            fields = error.fields if isinstance(error, Refused) else {}
            return _json_response({"error": str(error), "fields": fields}, status)
        return _json_response({"value": answer.value, "warnings": answer.warnings, "remarks": answer.remarks})

    def _file(self, request: dict[str, Any]) -> Answer:
        """Return a file of the vault as base64 in JSON, so that no browser ever opens it as a page of this origin."""
        return Answer(base64.b64encode(self._board.file(str(request.get("path")))).decode())


def _parse_request(body: bytes) -> dict[str, Any]:
    """Parse the body of an API call, which must be a JSON object."""
    with suppress(ValueError, RecursionError):
        value = json.loads(body)
        if isinstance(value, dict) and all(isinstance(value.get(name, 0), int) for name in ("limit", "number")):
            return value
    raise InvalidInput("The request is not a JSON object of the expected shape.")


def _json_response(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")


def serve(vault: Vault, namespace: str | None, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve the page until interrupted. `on_ready` is called with its link."""
    with files.explained("listen on", f"{_HOST}:{port}"):
        listener = socket.create_server((_HOST, port))
    with listener:
        board = vault._board(namespace)
        port = listener.getsockname()[1]
        token = secrets.token_urlsafe(24)
        app = App(board, port, token)
        settings = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2)
        with vault.watch(lambda changes: board.changed()), suppress(KeyboardInterrupt):
            board.graph({})  # Wait here for the watcher and for resolved links, so that the page need not.
            on_ready(f"http://{_HOST}:{port}/?token={token}")
            uvicorn.Server(settings).run([listener])
