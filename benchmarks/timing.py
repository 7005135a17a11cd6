"""Stopwatches. All times are in seconds."""

import math
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

_FEWEST = 3


def timed(action: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


async def each(action: Callable[[T], Awaitable[object]], items: Iterable[T], budget: float = math.inf) -> list[float]:
    """The time of the action for one item after another, until they or the budget run out."""
    times: list[float] = []
    for item in items:
        started = time.perf_counter()
        await action(item)
        times.append(time.perf_counter() - started)
        if len(times) >= _FEWEST and sum(times) > budget:
            break
    return times


def p95(times: list[float]) -> float:
    return sorted(times)[math.ceil(0.95 * len(times)) - 1]
