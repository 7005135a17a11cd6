"""`okf setup`"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from okf.errors import InvalidInput
from okf.memory import Results
from okf.setup import clients
from okf.setup.edits import Edit, Edits


def set_up(project: Path, names: Sequence[str], *, dry_run: bool, remove: bool) -> Results[Edit]:
    edits, warnings = Edits(project), []
    chosen = clients.named(names)
    if not names:
        chosen = list(clients.CLIENTS) if remove else clients.detect(project)
        if not chosen:
            raise InvalidInput(f"No agent client was found. Name one: {', '.join(clients.CLIENTS)}.")
    for name in chosen:
        clients.configure(edits, name, remove)
    if not remove and not shutil.which("okf"):
        warnings.append("`okf` is not on the PATH, where clients look for it. Install it with `uv tool install`.")
    if not remove and "codex" in chosen:
        warnings.append("Codex reads .codex/config.toml only in a project that you have marked as trusted.")
    done = edits.apply(dry_run=dry_run)
    return Results([edit for edit in done if not remove or edit.action != "unchanged"], warnings)
