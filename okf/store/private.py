"""Keep work state and private memories out of git, by listing them in a `.gitignore` in their namespace's folder.

That file ignores itself, so hiding a memory changes no tracked file, and shows no key that was made from its text. It
also works if `git init` comes later.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from okf import call
from okf.debug import suppress
from okf.errors import StorageError
from okf.format import media, ownership, schema
from okf.format.document import Document
from okf.format.text import decode
from okf.store import files
from okf.store.keys import is_memory

_SIGNATURE = "# Written by okf."
_HEADER = [f"{_SIGNATURE} These memories are one person's, and stay on this machine.", "/.gitignore"]


def is_private(path: str, data: bytes | None) -> bool:
    """Tell whether a file is a memory that only its person may have."""
    if not data or not is_memory(path) or schema.PERSON not in decode(data).text:  # Parsing takes far longer.
        return False
    return ownership.is_private(path, Document.parse(data).fields)


def is_local(path: str, data: bytes | None) -> bool:
    """Tell whether a file is a memory that stays out of git: a private one, or work state."""
    if not data or not is_memory(path):
        return False
    if ownership.is_work_path(path):
        return True
    return schema.PERSON in decode(data).text and ownership.is_local(path, Document.parse(data).fields)


def hide(folder: Path, paths: Iterable[str]) -> dict[str, set[str]]:
    """Add memories to their namespaces' `.gitignore`, and return the earlier rules of each that has changed.

    Call this before they are written, so that git never sees them.
    """
    earlier = {}
    for namespace, lines in _rules_by_namespace(paths).items():
        listed = _read_rules(folder, namespace)
        if listed is None:
            obstacle = (
                f"okf keeps work state and memories about a person out of git by {folder / namespace}/.gitignore, "
                f"which is someone else's file. Move its rules to {folder}/.gitignore, and delete it."
            )
            if not lines <= ownership.WORK_RULES:
                raise StorageError(obstacle)
            call.warn(obstacle)  # Work state in git does less harm than a lost checkpoint.
        elif not lines <= listed:
            _write_rules(folder, namespace, listed | lines)
            earlier[namespace] = listed
    return earlier


def undo_hide(folder: Path, earlier: Mapping[str, set[str]]) -> None:
    """Put back the rules that `hide` returned, if the disk allows it. Rules that stay do no harm."""
    for namespace, lines in earlier.items():
        with suppress(StorageError):
            _write_rules(folder, namespace, lines)


def unhide(folder: Path, paths: Iterable[str]) -> None:
    """Remove memories from their namespaces' `.gitignore`, once they are gone or have become the team's."""
    listed_singly = [path for path in paths if not ownership.is_work_path(path)]
    for namespace, lines in _rules_by_namespace(listed_singly).items():
        listed = _read_rules(folder, namespace)
        if listed and listed & lines:
            _write_rules(folder, namespace, listed - lines)


def hidden(folder: Path) -> set[str]:
    """Return the paths that the `.gitignore` files keep out of git."""
    namespaces = [path.parent.name for path in folder.glob("*/.gitignore")]
    return {name + line.replace("\\", "") for name in namespaces for line in _read_rules(folder, name) or ()}


def among(contents: Mapping[str, bytes | None]) -> set[str]:
    """Pick the private memories out of some files, which are given by path."""
    return {path for path, data in contents.items() if is_private(path, data)}


def _rules_by_namespace(paths: Iterable[str]) -> dict[str, set[str]]:
    """Build the `.gitignore` lines for some memories and their attachment folders, grouped by namespace."""
    found: dict[str, set[str]] = defaultdict(set)
    for path in filter(is_memory, paths):
        namespace, _, inside = path.partition("/")
        if ownership.is_work_path(path):
            found[namespace] |= ownership.WORK_RULES
            continue
        for name in (inside, f"{media.folder(inside)}/"):
            found[namespace].add("/" + re.sub(r"([\[\]*?\\])", r"\\\1", name))
    return found


def _read_rules(folder: Path, namespace: str) -> set[str] | None:
    """Return the rules in a namespace's `.gitignore`, or None if okf did not write that file."""
    lines = decode(files.read_inside(folder, f"{namespace}/.gitignore") or b"").text.splitlines()
    return set(lines[len(_HEADER) :]) if not lines or lines[0].startswith(_SIGNATURE) else None


def _write_rules(folder: Path, namespace: str, lines: set[str]) -> None:
    """Write a namespace's `.gitignore`, or delete it if there are no rules."""
    target = folder / namespace / ".gitignore"
    with files.explained("write", target):
        if lines:
            files.write(target, "\n".join([*_HEADER, *sorted(lines), ""]).encode())
        else:
            files.delete(target)
            files.prune(target.parent, folder)
