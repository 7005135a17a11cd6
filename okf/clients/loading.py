"""Tell which of a project's files a client gives its model by itself, so that okf does not repeat them."""

import os
import posixpath
import re
from pathlib import Path

from okf.anchors import code
from okf.clients import instructions
from okf.clients.edits import Edits
from okf.clients.registry import SHARED_FILE, Client
from okf.debug import suppress
from okf.errors import OkfError
from okf.format import rule_files

_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")
_MOST_IMPORTS = 100  # of one file


def is_loaded_by(client: Client | None, project: Path, path: str) -> bool:
    """Tell whether a client loads a file, always or for the files that it applies to. Any client loads AGENTS.md."""
    if not client:
        return _is_same_file(project, path, SHARED_FILE)
    folder = rule_files.base_folder(path) or ""
    name = path.removeprefix(folder)
    if client.rule_files and name.startswith(f"{client.rule_files.folder}/"):
        return True
    if posixpath.basename(name) in client.other_instructions or (folder and name == client.instructions_file):
        return True
    loaded = _imported_files(project, client, folder)
    with suppress(OkfError, ValueError, RecursionError):
        loaded.update(instructions.loaded_files(Edits(project), client))
    return any(_is_same_file(project, path, other) for other in loaded) and _is_read_whole(client, project, path)


def _is_read_whole(client: Client, project: Path, path: str) -> bool:
    """Tell whether an instructions file is short enough for the client to read all of it."""
    file = code.find(project, path)
    return not file or client.instructions_room.holds(code.text(file) or "")


def _is_same_file(project: Path, path: str, other: str) -> bool:
    """Tell whether two paths name one file. CLAUDE.md is often a link to AGENTS.md."""
    return os.path.realpath(project / path) == os.path.realpath(project / other)


def _imported_files(project: Path, client: Client, folder: str) -> set[str]:
    """Find the files that the client's instructions, at the root or in a folder, bring in with `@path`."""
    pending = [*client.importing_files, *(folder + name for name in client.importing_files)]
    found = set()
    while pending:
        path = pending.pop()
        file = code.find(project, path)
        if file and path not in found:
            found.add(path)
            names = _IMPORT.findall(code.text(file) or "")[:_MOST_IMPORTS]
            pending += [posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names]
    return found
