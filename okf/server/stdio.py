"""Faster standard input and output for the SDK's stdio transport.

The SDK's own streams take three trips through a thread for each call. These use the event loop instead, which saves
about 0.35 ms of processor time a call: a fifth of a `memory_retrieve`.
"""

import asyncio
import os
import stat
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio


class _Lines:
    """The lines of standard input, as text."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader

    def __aiter__(self) -> "_Lines":
        return self

    async def __anext__(self) -> str:
        line = await self._reader.readline()
        if not line:
            raise StopAsyncIteration
        return line.decode(errors="replace")  # As in the SDK, so that a bad byte is answered with an error.


class _Output:
    """Standard output, written without blocking the event loop."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    async def write(self, text: str) -> None:
        rest = memoryview(text.encode())
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._descriptor)

    async def flush(self) -> None:
        """Do nothing, since `write` keeps no buffer."""


def _are_own_pipes() -> bool:
    """Tell whether standard input and output are pipes or sockets that may be made non-blocking.

    The event loop cannot wait for a regular file. A terminal, or a stream that the log shares, must stay blocking.
    """
    if sys.platform == "win32":
        return False
    try:
        stdin, stdout, stderr = map(os.fstat, (0, 1, 2))
    except OSError:
        return False
    are_pipes = all(stat.S_ISFIFO(info.st_mode) or stat.S_ISSOCK(info.st_mode) for info in (stdin, stdout))
    return are_pipes and not os.path.samestat(stdout, stderr)


@asynccontextmanager
async def streams() -> AsyncIterator[tuple[Any, Any]]:
    """Yield the two streams to pass to the SDK's `stdio_server`, or None for each where it must open its own."""
    if not _are_own_pipes():
        yield None, None
        return
    wire_in, wire_out = os.dup(0), os.dup(1)
    # Point descriptors 0 and 1 elsewhere, so that no library or child process reads a request or prints into a reply.
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    os.set_blocking(wire_out, False)
    reader = asyncio.StreamReader(limit=sys.maxsize)
    with open(wire_in, "rb", buffering=0) as pipe:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
        try:
            yield _Lines(reader), _Output(wire_out)
        finally:
            transport.close()
