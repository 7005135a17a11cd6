"""Read what a tool does out of any client's arguments for it: the command that it runs, or its edits."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from okf.format import meta
from okf.format.text import lazy_pattern, unix_lines

_CHANGING_TOOL = lazy_pattern(r"(?i)edit|write|patch|replace|create|delete")
_PATH_KEYS = ("file_path", "filePath", "notebook_path", "path", "files")
_PATCH_START = "*** Begin Patch"
_PATCH_SECTION = lazy_pattern(r"(?m)^\*\*\* (Update|Add|Delete) File: (.+)\n?")
_PATCH_MOVE = lazy_pattern(r"(?m)^\*\*\* Move to: (.+)$")


class FileEdit(NamedTuple):
    """A change to one file, or the removal of a file or a folder."""

    path: Path
    # Given the file's text, returns the text after the edit. It returns None if the file goes, or its text is unknown.
    result: Callable[[str], str | None] = lambda before: None


class ToolCall(NamedTuple):
    """A call that has not run yet."""

    id: str  # the same for all the hooks that the client runs for this call. It is empty if the client gives none.
    folder: Path  # in which the command runs
    command: str = ""
    edits: tuple[FileEdit, ...] = ()


def read(id: str, folder: Path, name: str, given: Any) -> ToolCall:
    """Describe a call of the tool `name` with these arguments. One that only reads has no command and no edits."""
    arguments = meta.mapping(given)
    folder = working_folder(folder, arguments)
    words = arguments.get("command") or arguments.get("cmd")
    command = shlex.join(map(str, words)) if isinstance(words, list) else meta.text(words)
    patch = given if isinstance(given, str) else _string(arguments, "patchText", "input", "command") or ""
    if patch.lstrip().startswith(_PATCH_START):
        return ToolCall(id, folder, edits=tuple(patch_edits(folder, patch)))
    if changes_files(name, command):
        parts = meta.mappings(arguments.get("replacements")) or [arguments]
        return ToolCall(id, folder, edits=tuple(edit for part in parts for edit in _tool_edits(folder, part)))
    return ToolCall(id, folder, command)


def working_folder(folder: Path, arguments: Mapping[str, Any]) -> Path:
    """Return the folder in which a call runs, which its arguments may give relative to `folder`."""
    return folder / meta.text(
        arguments.get("workdir") or arguments.get("dir_path") or arguments.get("working_directory")
    )


def changes_files(name: str, command: str = "") -> bool:
    """Tell whether a call writes, edits or deletes files. Some editing tools only show one, given `view`."""
    return _CHANGING_TOOL.search(name) is not None and command != "view"


def new_text(edit: Mapping[str, Any]) -> str | None:
    """Return the text that one replacement puts in, or None if the arguments describe no replacement."""
    return _string(edit, "new_string", "newString", "new_str")


def _string(arguments: Mapping[str, Any], *names: str) -> str | None:
    """Return the first of these arguments that is a text, with its spaces as they are."""
    return next((unix_lines(arguments[name]) for name in names if isinstance(arguments.get(name), str)), None)


def _tool_edits(folder: Path, arguments: Mapping[str, Any]) -> Iterator[FileEdit]:
    """Yield an edit for each file that the arguments of an editing tool name."""
    for key in _PATH_KEYS:
        for name in meta.texts(arguments.get(key)):
            yield FileEdit(folder / name, partial(_after_tool, arguments))


def _after_tool(arguments: Mapping[str, Any], text: str) -> str | None:
    """Return a file's text after a tool has written it or replaced parts of it, or None for any other tool."""
    whole = _string(arguments, "content", "contents", "file_text")
    if whole is not None:
        return whole
    for edit in meta.mappings(arguments.get("edits")) or [dict(arguments)]:
        old = _string(edit, "old_string", "oldString", "old_str")
        new = new_text(edit)
        if old is None or new is None:
            return None
        is_everywhere = any(edit.get(name) for name in ("replace_all", "replaceAll", "allow_multiple"))
        text = _replaced(text, old, new, is_everywhere=is_everywhere)
    return text


def _replaced(text: str, old: str, new: str, *, is_everywhere: bool) -> str:
    """Replace a part of a text. Where it does not occur exactly, its spacing may differ, as some clients allow."""
    if not old:
        return new
    if old in text or not old.strip():
        return text.replace(old, new, -1 if is_everywhere else 1)
    loosely = r"\s+".join(map(re.escape, old.split()))
    return re.sub(loosely, lambda _: new.strip(), text, count=0 if is_everywhere else 1)


# The patches of the tool `apply_patch`


def patch_edits(folder: Path, patch: str) -> Iterator[FileEdit]:
    """Yield an edit for each file that a patch adds, updates, moves or deletes."""
    _, *parts = _PATCH_SECTION.split(patch)
    for action, name, section in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        path = folder / name.strip()
        move = _PATCH_MOVE.search(section)
        if move:
            yield from (FileEdit(path), FileEdit(folder / move[1].strip()))
        elif action == "Delete":
            yield FileEdit(path)
        else:
            yield FileEdit(path, partial(_after_patch, section, is_new=action == "Add"))


def patched_paths(text: str) -> list[str]:
    """List the files that a patch names, as it spells them. Any other text names none."""
    changed = [name for _, name in _PATCH_SECTION.findall(text)]
    move_targets = _PATCH_MOVE.findall(text)
    return [name.strip() for name in changed + move_targets if name.strip()]


def _after_patch(section: str, text: str, *, is_new: bool) -> str:
    """Apply one file's section of a patch to its text. A hunk that does not fit is left out, as the tool would fail."""
    lines = [] if is_new else text.removesuffix("\n").split("\n")
    position = 0
    for hunk in re.split(r"(?m)^(?=@@)", section):
        rows = [row or " " for row in hunk.rstrip("\n").split("\n") if not row.startswith("***")] if hunk else []
        heading = rows.pop(0)[2:].strip() if rows and rows[0].startswith("@@") else ""
        found = _find_lines(lines, [heading], position) if heading else None
        if found is not None:
            position = found
        old = [row[1:] for row in rows if row[0] != "+"]
        new = [row[1:] for row in rows if row[0] != "-"]
        start = _find_lines(lines, old, position) if old else len(lines)
        if rows and start is not None:
            lines[start : start + len(old)] = new
            position = start + len(new)
    return "\n".join(lines) + "\n"


def _find_lines(lines: list[str], wanted: list[str], start: int) -> int | None:
    """Return the first index from `start` at which the wanted lines stand: exactly, or else with other indentation."""
    for trim in (str.rstrip, str.strip):
        trimmed = list(map(trim, lines))
        sought = list(map(trim, wanted))
        for index in range(start, len(lines)):
            if trimmed[index : index + len(sought)] == sought:
                return index
    return None
