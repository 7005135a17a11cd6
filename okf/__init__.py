"""Memory for coding agents that a team can read, review and commit.

`Vault` is the one entry point: see `help(okf.Vault)`. The other names are what its methods take, return and raise.
Each is loaded on first use, so that `import okf` costs next to nothing.
"""

from importlib import import_module

from okf.errors import Conflict, InvalidInput, NotFound, OkfError, Paused, StorageError
from okf.version import __version__

TYPE_CHECKING = False  # Importing `typing` would slow every hook.

__all__ = [
    "Adoption",
    "Arrival",
    "Attachment",
    "AttachmentContent",
    "Attachments",
    "Batch",
    "Briefing",
    "Capture",
    "Captures",
    "Changes",
    "Checkpoint",
    "Conflict",
    "Content",
    "Details",
    "Drafts",
    "Drift",
    "Edit",
    "Entity",
    "Exchange",
    "Exported",
    "Extracted",
    "Fields",
    "Filters",
    "Finding",
    "Gap",
    "Graph",
    "Handoff",
    "Heartbeat",
    "Hit",
    "Hits",
    "Imported",
    "Indexed",
    "InvalidInput",
    "Item",
    "Learning",
    "Learnt",
    "Lesson",
    "Memory",
    "MemoryChange",
    "Names",
    "Neighbour",
    "Node",
    "NotFound",
    "OkfError",
    "Page",
    "PastConversation",
    "Paths",
    "Paused",
    "Progress",
    "Purged",
    "Recalled",
    "Record",
    "Relation",
    "Repair",
    "Report",
    "Resolution",
    "Results",
    "Review",
    "Scoped",
    "Session",
    "SessionControls",
    "Similar",
    "Status",
    "StorageError",
    "Stored",
    "Summary",
    "Uploads",
    "Vault",
    "VaultInfo",
    "Version",
    "__version__",
]

# Where the classes are that live with their subject. Any other name is in `okf.types` or else in `okf.reports`.
_MODULES = {
    "Vault": "okf.vault",
    "Session": "okf.core.context",
    "Attachment": "okf.core.attachments",
    "AttachmentContent": "okf.core.attachments",
    "Attachments": "okf.core.attachments",
    "Checkpoint": "okf.continuity.checkpoint",
    "Captures": "okf.continuity.api",
    "SessionControls": "okf.continuity.session",
    "Drafts": "okf.curation.verify",
    "Graph": "okf.curation.graph",
    "Exchange": "okf.exchange.api",
}

if TYPE_CHECKING:
    from okf.continuity.api import Captures
    from okf.continuity.checkpoint import Checkpoint
    from okf.continuity.session import SessionControls
    from okf.core.attachments import Attachment, AttachmentContent, Attachments
    from okf.core.context import Session
    from okf.curation.graph import Graph
    from okf.curation.verify import Drafts
    from okf.exchange.api import Exchange
    from okf.reports import *  # noqa: F403
    from okf.types import *  # noqa: F403
    from okf.vault import Vault
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'okf' has no attribute {name!r}")
        if name in _MODULES:
            return getattr(import_module(_MODULES[name]), name)
        return getattr(import_module("okf.types"), name, None) or getattr(import_module("okf.reports"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
