"""okf's hooks in a client's settings. A command that the user has extended is theirs, and is left alone."""

import json
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from okf.features.clients import settings
from okf.format import jsonc, meta

HOW_TO_INSTALL = (
    "This project keeps agent memory with okf. To install it, get the source of okf-vault and run uv tool install . "
    "there. The okf on PyPI is another program."
)
_OURS = re.compile(r"okf hook [a-z-]+( --json)?( 2>/dev/null \|\| (true|echo '[^']*'))?")  # as any release wrote it
_PLUGIN_MARK = "// Written by `okf setup`"


class Hook(NamedTuple):
    event: str  # as the client names it
    name: str  # as `okf hook` does
    timeout: int  # in the client's unit

    @property
    def setting(self) -> str:
        """Its name in the record of the user's own settings."""
        return f"hooks.{self.event}"

    @property
    def bare_command(self) -> str:
        return f"okf hook {self.name} --json"

    @property
    def command(self) -> str:
        """It succeeds where okf is not installed, and where another program has its name."""
        otherwise = "true"
        if self.name == "session-start":
            otherwise = f"echo '{json.dumps({'systemMessage': HOW_TO_INSTALL})}'"
        return f"{self.bare_command} 2>/dev/null || {otherwise}"


class Found(NamedTuple):
    """A command in the settings that runs one of okf's hooks."""

    path: list[str | int]
    command: str
    timeout: Any
    is_alone: bool  # in its group

    @property
    def is_ours(self) -> bool:
        return _OURS.fullmatch(self.command) is not None


@dataclass(frozen=True)
class JsonHooks:
    file: str
    hooks: tuple[Hook, ...]
    grouped: bool = True  # Each event has groups of commands, as in Claude Code, and not the commands themselves.
    version: int | None = None  # of the file's format, if it must be stated
    windows_key: str | None = None  # for another command on Windows
    uses_powershell: bool = False  # on Windows, with no such key

    def has_any(self, text: str) -> bool:
        return any(True for hook in self.hooks for _ in self.find(text, hook))

    def is_written(self, text: str) -> bool:
        """Whether `okf setup` has written its hooks here, in any release after the first."""
        commands = {hook: [found.command for found in self.find(text, hook)] for hook in self.hooks}
        is_guarded = any(hook.command in found for hook, found in commands.items())
        is_bare = all(hook.bare_command in found for hook, found in commands.items())
        return is_guarded or (self.uses_powershell and is_bare)

    def written_by_hand(self, text: str) -> set[str]:
        """The settings whose command is one of okf's, but whose timeout is not."""
        pairs = ((hook, found) for hook in self.hooks for found in self.find(text, hook))
        return {hook.setting for hook, found in pairs if found.is_ours and found.timeout != hook.timeout}

    def added(self, text: str, own: Collection[str] = ()) -> str:
        text = settings.started(text, self._boilerplate)
        for hook in (hook for hook in self.hooks if hook.setting not in own):
            present = list(self.find(text, hook))
            for found in present:
                if found.is_ours and found.command not in self._accepted(hook):
                    text = jsonc.put(text, [*found.path, "command"], self._accepted(hook)[0])
            if not present:
                end = len(meta.listed(settings.value_at(text, ["hooks", hook.event])))
                entry = {"hooks": [self._entry(hook)]} if self.grouped else self._entry(hook)
                text = jsonc.put(text, ["hooks", hook.event, end], entry)
        return text

    def removed(self, original: str, own: Collection[str]) -> str:
        text = original
        for hook in (hook for hook in self.hooks if hook.setting not in own):
            ours = [found for found in self.find(text, hook) if found.is_ours]
            for found in reversed(ours):  # Removing one shifts those after it.
                text = jsonc.remove(text, found.path[:3] if found.is_alone else found.path)
        return settings.tidied(original, text, self._boilerplate)

    def find(self, text: str, hook: Hook) -> Iterator[Found]:
        for index, item in enumerate(meta.listed(settings.value_at(text, ["hooks", hook.event]))):
            entries = meta.listed(meta.mapping(item).get("hooks")) if self.grouped else [item]
            for number, entry in enumerate(entries):
                path: list[str | int] = ["hooks", hook.event, index]
                if self.grouped:
                    path += ["hooks", number]
                command = meta.text(meta.mapping(entry).get("command"))
                if f"okf hook {hook.name}" in command:
                    yield Found(path, command, entry.get("timeout"), is_alone=len(entries) == 1)

    @property
    def _boilerplate(self) -> dict[str, int]:
        return {"version": self.version} if self.version else {}

    def _accepted(self, hook: Hook) -> list[str]:
        """The first is the one to write. PowerShell cannot run the guard, so a team with Windows goes without."""
        if not self.uses_powershell:
            return [hook.command]
        return [hook.bare_command] if sys.platform == "win32" else [hook.command, hook.bare_command]

    def _entry(self, hook: Hook) -> dict[str, Any]:
        entry = {"type": "command", "command": self._accepted(hook)[0], "timeout": hook.timeout}
        if self.windows_key:
            entry[self.windows_key] = hook.bare_command
        return entry


@dataclass(frozen=True)
class PluginFile:
    """Hooks as a script. One whose first line was removed is the user's."""

    file: str
    source: str  # beside this module

    def has_any(self, text: str) -> bool:
        return bool(text.strip())

    def is_written(self, text: str) -> bool:
        return text.startswith(_PLUGIN_MARK)

    def written_by_hand(self, text: str) -> set[str]:
        return set()

    def added(self, text: str, own: Collection[str] = ()) -> str:
        if text and not text.startswith(_PLUGIN_MARK):
            return text
        script = Path(__file__).with_name(self.source).read_text(encoding="utf-8")
        return script.replace("HOW_TO_INSTALL", HOW_TO_INSTALL)

    def removed(self, text: str, own: Collection[str]) -> str:
        return "" if self.is_written(text) else text
