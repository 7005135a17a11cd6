"""Memory for coding agents that a team can read, review and commit."""

from okf.errors import Conflict, InvalidInput, NotFound, OkfError, StorageError
from okf.memory import Hit, Memory, Results, Stored
from okf.session import Paused
from okf.vault import Vault
from okf.version import __version__

__all__ = [
    "Conflict",
    "Hit",
    "InvalidInput",
    "Memory",
    "NotFound",
    "OkfError",
    "Paused",
    "Results",
    "StorageError",
    "Stored",
    "Vault",
    "__version__",
]
