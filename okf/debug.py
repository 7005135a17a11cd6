"""Ignore an expected error, in such a way that `OKF_DEBUG=1` shows it."""

import os
from types import TracebackType


class suppress:
    """Ignore the given exceptions as `contextlib.suppress` does, and log each one if `OKF_DEBUG` is 1."""

    def __init__(self, *kinds: type[BaseException]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, self._kinds):
            return False
        if traceback and os.environ.get("OKF_DEBUG") == "1":
            _log(error, traceback)
        return True


def _log(error: BaseException, traceback: TracebackType) -> None:
    """Log the error with the module and line that ignored it."""
    import logging  # A command seldom needs it, and it would add a twentieth to `okf get`.

    logging.basicConfig(format="%(name)s: %(message)s")  # This keeps the handlers of a program that has its own.
    logging.getLogger("okf").setLevel(logging.DEBUG)
    logger = logging.getLogger(traceback.tb_frame.f_globals["__name__"])
    logger.debug("line %d ignored %s: %s", traceback.tb_lineno, type(error).__name__, error)
