"""Runs the library's blocking calls in threads, and tells them when nobody waits any more."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from okf import call
from okf.errors import OkfError

T = TypeVar("T")

_QUICK = 0.02  # seconds for which the event loop itself waits. Waking it would add a tenth to most calls.
_threads = ThreadPoolExecutor(40, thread_name_prefix="okf-call")


async def run(function: Callable[[], T]) -> T:
    """If the request is cancelled, a write that has not begun never does, and long reading stops."""
    abandoned = threading.Event()

    def work() -> T:
        try:
            with call.cancelled_by(abandoned):
                call.stop_if_cancelled()
                return function()
        except call.Cancelled:
            raise OkfError("The call was cancelled. Nothing was written.") from None

    future = _threads.submit(work)
    try:
        with suppress(TimeoutError):
            return future.result(_QUICK)
        return await asyncio.wrap_future(future)
    finally:
        abandoned.set()
