"""Standard input and output for the SDK's transport, whose own takes three trips through a thread for each call."""

import asyncio
import os
import stat
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio


class _Lines:
    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader

    def __aiter__(self) -> "_Lines":
        return self

    async def __anext__(self) -> str:
        line = await self._reader.readline()
        if not line:
            raise StopAsyncIteration
        return line.decode(errors="replace")  # as the SDK does, so that a bad byte gets an error for a reply


class _Output:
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
        """Nothing is held back."""


def _are_own_pipes() -> bool:
    """The event loop can wait for no file, and must not make a terminal or the log's stream non-blocking."""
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
    """The arguments of the SDK's `stdio_server`. Where they are None, it opens the streams itself."""
    if not _are_own_pipes():
        yield None, None
        return
    wire_in, wire_out = os.dup(0), os.dup(1)
    # So that no library and no child process reads a request, or prints into a reply.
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
