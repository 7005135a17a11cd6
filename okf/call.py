"""What belongs to one public call, however deep the code that needs it: its warnings, and whether it was cancelled."""

import functools
import inspect
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from okf.errors import OkfError

T = TypeVar("T")

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
_memo: ContextVar[dict[Hashable, Any] | None] = ContextVar("memo", default=None)
_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)


class Cancelled(BaseException):
    """Nobody waits for the answer any more. It is no `Exception`, so that no handler of faults swallows it."""


def is_open() -> bool:
    return _warnings.get() is not None


def log(text: str) -> None:
    import logging  # A command seldom needs it, and it would add a twentieth to `okf get`.

    logging.getLogger("okf").warning("%s", text)


def warn(text: str) -> None:
    """Add to the warnings of the call that is under way."""
    collected = _warnings.get()
    if collected is None:
        log(text)
    else:
        collected.append(text)


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    token = _cancel.set(event)
    try:
        yield
    finally:
        _cancel.reset(token)


def remembered(key: Hashable, compute: Callable[[], T]) -> T:
    """A value that is worked out once in a call, such as the list of the project's files."""
    known = _memo.get()
    if known is None:
        return compute()
    if key not in known:
        known[key] = compute()
    value: T = known[key]
    return value


def act_for(person: str) -> None:
    """For the rest of the call, this person takes the place of git's user."""
    remembered("person", lambda: person)


def person() -> str | None:
    return (_memo.get() or {}).get("person")


def stop_if_cancelled() -> None:
    """Call this in waits and long loops, wherever stopping leaves nothing half done."""
    event = _cancel.get()
    if event is not None and event.is_set():
        raise Cancelled


def public(kind: type[T]) -> type[T]:
    """Make each public method of a class one call, whose warnings reach its result."""
    for name, member in list(vars(kind).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(kind, name, _collecting(member))
    return kind


def _collecting(method: Callable[..., Any]) -> Callable[..., Any]:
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
        _deliver(collected, result)
        return result

    return run


def _deliver(collected: list[str], result: object) -> None:
    """A result that has no list of warnings, such as a path, leaves them to the log."""
    warnings = getattr(result, "warnings", None)
    for text in dict.fromkeys(collected):
        if not isinstance(warnings, list):
            log(text)
        elif text not in warnings:
            warnings.append(text)
