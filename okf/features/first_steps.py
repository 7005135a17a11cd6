"""What a project already has that would make its vault useful on the first day."""

import shlex
from contextlib import suppress

from okf.continuity import captures
from okf.errors import OkfError
from okf.features import adoption
from okf.store.store import Store

_SHOWN = 5


def offers(store: Store) -> list[str]:
    """A line for each, with its command."""
    lines = []
    with suppress(OkfError, OSError):
        globs = [] if store.has_documents() else [glob for glob in adoption.discover(store) if glob[0] != "!"]
        if globs:
            names = ", ".join(globs[:_SHOWN]) + (", …" if len(globs) > _SHOWN else "")
            lines.append(f"To search and recall the project's documents ({names}): okf adopt")
        folder = captures.claude_memory(store.project)
        notes = [path for path in folder.glob("*.md") if path.name != "MEMORY.md"] or list(folder.glob("*.md"))
        if notes and not all(store.find(f"default/{path.name}") for path in notes):
            lines.append(f"To import Claude Code's own notes ({len(notes)}): okf import {shlex.quote(str(folder))}")
        uncaptured = captures.uncaptured(store)
        if uncaptured:
            lines.append(f"To learn from past conversations ({len(uncaptured)}): okf capture --past")
    return lines
