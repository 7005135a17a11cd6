"""Keeps background threads out of native code while the program exits.

Python ends a daemon thread when it next asks for the interpreter. If C++ or Rust frames are on its stack, as inside
onnxruntime or the tokenizer, that aborts the process.
"""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from okf import call

_MOST_SECONDS = 10  # One passage takes milliseconds, and loading a model a second or two.

_changed = threading.Condition()
_inside = 0
_exiting_thread: threading.Thread | None = None


@contextmanager
def running() -> Iterator[None]:
    global _inside
    with _changed:
        if _exiting_thread not in (None, threading.current_thread()):
            raise call.Cancelled
        _inside += 1
    try:
        yield
    finally:
        with _changed:
            _inside -= 1
            _changed.notify_all()


@atexit.register
def _wait_for_threads() -> None:
    global _exiting_thread
    with _changed:
        _exiting_thread = threading.current_thread()
        _changed.wait_for(lambda: _inside == 0, _MOST_SECONDS)
