"""Hold the state of one public call, for code at any depth: its warnings, its cached values, and its cancellation."""

import functools
import inspect
import threading
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from okf.errors import OkfError

T = TypeVar("T")

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
_memo: ContextVar[dict[Hashable, Any] | None] = ContextVar("memo", default=None)
_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)
_offered: ContextVar[Collection[str] | None] = ContextVar("offered", default=None)


class Cancelled(BaseException):
    """The caller no longer waits for the answer. This is no `Exception`, so that no error handler swallows it."""


def is_open() -> bool:
    """Tell whether a public call is under way in this context."""
    return _warnings.get() is not None


def log(text: str) -> None:
    """Log a warning that has no result to go into."""
    import logging  # A command seldom needs it, and it would add a twentieth to `okf get`.

    logging.getLogger("okf").warning("%s", text)


def warn(text: str) -> None:
    """Add a warning to the call that is under way, or log it if there is none."""
    collected = _warnings.get()
    if collected is None:
        log(text)
    else:
        collected.append(text)


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Let `event` cancel the calls that are made in the block."""
    token = _cancel.set(event)
    try:
        yield
    finally:
        _cancel.reset(token)


@contextmanager
def offering(parameters: Collection[str] | None) -> Iterator[None]:
    """Record, for the calls in the block, which parameters their caller was shown. None stands for all."""
    token = _offered.set(parameters)
    try:
        yield
    finally:
        _offered.reset(token)


def is_offered(parameter: str) -> bool:
    """Tell whether the caller was shown a parameter, so that an error or a warning may name it as the remedy."""
    offered = _offered.get()
    return offered is None or parameter in offered


def remembered(key: Hashable, compute: Callable[[], T]) -> T:
    """Return `compute()`, and cache it under `key` for the rest of the call. Outside a call, nothing is cached."""
    known = _memo.get()
    if known is None:
        return compute()
    if key not in known:
        known[key] = compute()
    value: T = known[key]
    return value


def act_for(person: str) -> None:
    """Let this person take the place of git's user for the rest of the call."""
    remembered("person", lambda: person)


def person() -> str | None:
    """Return the person that `act_for` named in this call, if any."""
    return (_memo.get() or {}).get("person")


def stop_if_cancelled() -> None:
    """Raise `Cancelled` if the call was cancelled. Use it in waits and long loops, where nothing is half done."""
    event = _cancel.get()
    if event is not None and event.is_set():
        raise Cancelled


def public(kind: type[T]) -> type[T]:
    """Decorate a class, so that each public method runs as one call and its warnings reach its result."""
    for name, member in list(vars(kind).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(kind, name, _as_call(member))
    return kind


def _as_call(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method so that it runs as a call. Inside another call, it joins that one."""

    @functools.wraps(method)
    def run(*arguments: Any, **keywords: Any) -> Any:
        if is_open():
            return method(*arguments, **keywords)
        collected: list[str] = []
        token = _warnings.set(collected)
        memo_token = _memo.set({})
        try:
            result = method(*arguments, **keywords)
        except OkfError as error:
            for text in dict.fromkeys(collected):
                error.add_note(text)
            raise
        finally:
            _warnings.reset(token)
            _memo.reset(memo_token)
        _attach_warnings(collected, result)
        return result

    return run


def _attach_warnings(collected: list[str], result: object) -> None:
    """Add a call's warnings to its result. Log them if the result has no list of warnings, as a path has none."""
    warnings = getattr(result, "warnings", None)
    for text in dict.fromkeys(collected):
        if not isinstance(warnings, list):
            log(text)
        elif text not in warnings:
            warnings.append(text)
