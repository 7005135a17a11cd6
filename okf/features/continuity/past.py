"""Finding this project's transcripts in the folders where Claude Code, Codex and Gemini CLI keep them."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from okf import call
from okf.core.context import Context
from okf.errors import InvalidInput, StorageError
from okf.features.continuity import captures
from okf.format import meta
from okf.reports import PastConversation
from okf.store import git, places
from okf.store.store import Store
from okf.types import Results

_FIRST_LINES = 50  # in which a transcript names its folder
_LONGEST_LINE = 2**20


def capture_all(context: Context) -> Results[PastConversation]:
    context.require_unpaused()
    store = context.home.store
    found = find(store.project)
    if len(found) > captures.MAX_PAST:
        call.warn(f"Only the newest {captures.MAX_PAST} of {len(found)} conversations were read.")
    found = found[: captures.MAX_PAST]
    earlier = captures.every(store)
    done = []
    for number, one in enumerate(found):
        context.search.progress("Capturing", number, len(found))
        try:
            capture = captures.save_past(store, one.path, one.time, earlier)
        except StorageError as error:
            call.warn(str(error))
            continue
        earlier += filter(None, [capture])
        done.append(replace(one, capture=capture.id if capture else None))
    context.search.progress("Capturing", len(found), len(found))
    captures.trim(store, captures.every(store))
    return Results(done)


def uncaptured(store: Store) -> list[PastConversation]:
    """Nothing once they have been captured, since the hooks then take each new one."""
    kept = captures.every(store)
    known = {capture.reached[0] for capture in kept}
    return (
        [] if any(one.is_past for one in kept) else [one for one in find(store.project) if str(one.path) not in known]
    )


def find(project: Path) -> list[PastConversation]:
    """Newest first."""
    found = []
    for client, paths in (("claude-code", _claude(project)), ("codex", _codex(project)), ("gemini", _gemini(project))):
        for path in paths:
            with suppress(OSError):
                found.append(PastConversation(client, path, datetime.fromtimestamp(int(path.stat().st_mtime), UTC)))
    return sorted(found, key=lambda one: (one.time, one.path), reverse=True)


def claude_memory(project: Path) -> Path:
    """Claude Code keeps one such folder for a repository and all its worktrees."""
    own = git.checkout_around(project)
    folders = [_claude_projects() / _claude_name(top) / "memory" for top in (project, own.main if own else project)]
    return next((folder for folder in folders if folder.is_dir()), folders[0])


def _home(variable: str, name: str) -> Path:
    return Path(os.environ.get(variable) or os.path.expanduser(f"~/{name}"))


def _claude_projects() -> Path:
    return _home("CLAUDE_CONFIG_DIR", ".claude") / "projects"


def _claude_name(folder: Path) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", str(folder))


def _claude(project: Path) -> Iterator[Path]:
    """Different folders can have one name there, so the transcript itself decides."""
    name = _claude_name(project)
    for path in _claude_projects().glob(f"{name[:200]}*/*.jsonl"):
        folder = _folder_of(path)
        if _belongs(folder, project) if folder else path.parent.name == name:
            yield path


def _codex(project: Path) -> Iterator[Path]:
    for folder in ("sessions", "archived_sessions"):
        for path in (_home("CODEX_HOME", ".codex") / folder).rglob("rollout-*.jsonl"):
            if _belongs(_folder_of(path), project):
                yield path


def _gemini(project: Path) -> Iterator[Path]:
    """A project's folder there names its root in a file. Earlier versions named the folder by a hash of the root."""
    for folder in (_home("GEMINI_CLI_HOME", "") / ".gemini/tmp").glob("*/"):
        root = ""
        with suppress(OSError):
            root = os.fsdecode((folder / ".project_root").read_bytes()).strip()
        if _belongs(root, project) or folder.name == hashlib.sha256(os.fsencode(project)).hexdigest():
            yield from folder.glob("chats/session-*.json*")


def _folder_of(transcript: Path) -> str:
    """Where the client was started."""
    with suppress(OSError):
        if transcript.is_file():
            with open(transcript, "rb") as file:
                for line in islice(iter(lambda: file.readline(_LONGEST_LINE), b""), _FIRST_LINES):
                    with suppress(ValueError, RecursionError):
                        record = meta.mapping(json.loads(line))
                        folder = meta.text(record.get("cwd") or meta.mapping(record.get("payload")).get("cwd"))
                        if folder:
                            return folder
    return ""


def _belongs(folder: str, project: Path) -> bool:
    """It may be a subfolder, but not another project inside this one."""
    with suppress(InvalidInput, ValueError):
        place = Path(os.path.realpath(folder))
        if os.path.isabs(folder) and place.is_relative_to(project):
            between = (above for above in (place, *place.parents) if above != project and above.is_relative_to(project))
            return not any(map(places.is_project, between))
    return False
