"""The errors that okf raises. Each message is one line that names the cause and the remedy."""

TYPE_CHECKING = False  # Importing `typing` or `collections` would slow every hook.
if TYPE_CHECKING:
    from collections.abc import Iterable


class OkfError(Exception):
    """The root of every error that okf raises on purpose."""


class NotFound(OkfError, LookupError):
    """No such memory or version."""


class InvalidInput(OkfError, ValueError):
    """A key, a value or an edit was refused. Nothing was written."""


class Conflict(OkfError):
    """The memory is not in the state that the caller expected. Nothing was written."""


class StorageError(OkfError):
    """A file could not be read or written."""


class Paused(OkfError):
    """Writes are paused. Nothing was written."""


def suggest(word: str, choices: "Iterable[str]") -> str:
    """Return " Did you mean ...?" with the closest choices, or nothing."""
    from difflib import get_close_matches

    by_case = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), by_case, n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(repr(by_case[name]) for name in close)}?" if close else ""


def printable(text: str) -> str:
    """Escape line breaks, control codes and undecodable bytes, for a name inside a message."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text).replace("\\udc", "\\x")
