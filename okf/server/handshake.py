"""Let a client fall back from `server/discover` to `initialize`, on standard input and output.

A client that gets no answer to `server/discover` in time takes the server for an older one, and sends `initialize`. A
server that starts slowly then finds both requests waiting. The SDK lets the first decide the protocol's version, and
refuses the second, which leaves the client with no tools. So here the second starts a new connection.
"""

from typing import Any, Self

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage

_Incoming = SessionMessage | Exception


async def serve(server: Server[Any], incoming: Any, outgoing: Any) -> None:
    """Serve a client on the streams of the SDK's `stdio_server`, until the client closes them."""
    requests = _Requests(incoming)
    options = server.create_initialization_options()
    async with incoming, outgoing:
        await server.run(requests, outgoing.clone(), options)  # The SDK closes the streams that it is given.
        if requests.fallback:
            await server.run(requests, outgoing.clone(), options)


class _Requests:
    """A client's messages. The stream ends early at an `initialize` that follows only `server/discover`.

    Reading on after that end gives the `initialize`, and then the rest.
    """

    def __init__(self, incoming: Any) -> None:
        self._incoming = incoming
        self._has_probed = False
        self._is_settled = False  # on a version of the protocol
        self.fallback: SessionMessage | None = None  # the `initialize` that is yet to be read

    async def receive(self) -> _Incoming:
        if self.fallback:
            fallback, self.fallback = self.fallback, None
            return fallback
        item: _Incoming = await self._incoming.receive()
        if self._is_settled or isinstance(item, Exception) or not isinstance(item.message, types.JSONRPCRequest):
            return item
        if item.message.method == "server/discover":
            self._has_probed = True
            return item
        self._is_settled = True
        if self._has_probed and item.message.method == "initialize":
            self.fallback = item
            raise anyio.EndOfStream
        return item

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _Incoming:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def aclose(self) -> None:
        """Do nothing, since a second connection may go on reading."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.aclose()
