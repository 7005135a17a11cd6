"""Tell whether a tool call would break a guard."""

import os
from functools import cached_property
from pathlib import Path, PurePosixPath

from okf.anchors import code, outlines, symbols
from okf.anchors.outline import Outline, Unreadable
from okf.clients.tool_calls import FileEdit, ToolCall
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import anchors
from okf.format.anchors import Anchor
from okf.format.guards import Guard
from okf.guards import patterns, shell, shell_edits
from okf.store import git


class Matcher:
    """One tool call, parsed once for all the guards that it is tested against."""

    def __init__(self, project: Path, tool_call: ToolCall) -> None:
        self._project = project
        self._call = tool_call

    def breaks(self, guard: Guard) -> bool:
        """Tell whether the call would break a guard. Raise `Unreadable` if a parser that this needs is missing."""
        if guard.kind == "command":
            return any(patterns.matches(guard.target, command.words) for command in self._commands if command.words)
        if not self._edits:
            return False
        target = Anchor(guard.target) if code.find(self._project, guard.target) else anchors.parse(guard.target)
        return self._changes(target) or self._changes_renamed(target)

    @cached_property
    def _commands(self) -> list[shell.Command]:
        return shell.simple_commands(self._call.command, self._call.folder) if self._call.command else []

    @cached_property
    def _edits(self) -> list[tuple[str, FileEdit]]:
        """The call's edits inside the project, each with its path from the project's root."""
        by_commands = [edit for command in self._commands for edit in shell_edits.of_command(command)]
        found = []
        for edit in (*self._call.edits, *by_commands):
            with suppress(InvalidInput, OSError, ValueError):
                # A subagent may work in another worktree, whose files are the same ones to a memory.
                root = git.same_project_in(edit.path.parent, self._project) or self._project
                found.append((code.relative(root, edit.path), edit))
        return found

    def _changes(self, target: Anchor) -> bool:
        """Tell whether any of the call's edits changes a file, a folder, a glob or a symbol."""
        for path, edit in self._edits:
            if os.path.isdir(edit.path) and self._folder_holds(path, target):
                return True
            if anchors.covers(target.path, path) and (not target.symbol or _changes_symbol(edit, target.symbol)):
                return True
        return False

    def _changes_renamed(self, target: Anchor) -> bool:
        """Tell whether the call changes a target under the path to which its file or folder was renamed.

        Asking git's history is slow, so that is done only if the path is gone and a file of its kind is edited.
        """
        suffixes = {PurePosixPath(path).suffix for path, _ in self._edits}
        if os.path.lexists(self._project / anchors.before_glob(target.path)):
            return False
        if target.kind != "area" and PurePosixPath(target.path).suffix not in suffixes:
            return False
        return self._changes(code.after_renames(self._project, target))

    def _folder_holds(self, folder: str, target: Anchor) -> bool:
        """Tell whether a folder that is removed or moved has any file of a target."""
        prefix = "" if folder == "." else f"{folder}/"
        if target.path.startswith(prefix) and os.path.lexists(self._project / target.path):
            return True
        return any(
            path.startswith(prefix) and anchors.covers(target.path, path) for path in code.listing(self._project)
        )


def _changes_symbol(edit: FileEdit, name: str) -> bool:
    """Tell whether an edit changes the lines of a symbol. An edit whose result is unknown counts as a change."""
    path = os.path.realpath(edit.path)
    file = code.find(Path(path).parent, os.path.basename(path))
    before = code.text(file) if file else None
    source = _source(outlines.of_text(path, before), before, name) if before else None
    if not before or not source:
        return False
    after = edit.result(before)
    if after is None or source not in after:
        return True
    # Its old lines are still there, but lines may have been added to its start or its end.
    with suppress(Unreadable):
        outline = symbols.outline(path, after)
        return not outline.unparsed and _source(outline, after, name) != source
    return False


def _source(outline: Outline, text: str, name: str) -> str:
    """Return the lines from a symbol's first definition to its last, or nothing if the text has no such symbol."""
    spans = [span for found in symbols.lookup(outline.symbols, name) for span in outline.symbols[found].spans]
    if not spans:
        return ""
    return "\n".join(text.split("\n")[min(spans)[0] - 1 : max(last for _, last in spans)]).strip()
