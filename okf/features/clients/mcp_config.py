"""okf's entry in a client's list of MCP servers. Text that cannot be read raises ValueError.

Whatever an entry has already is the user's to keep: they may have changed how okf is started. It only gains what it
lacks. `own` has the names, as `names_in` gives them, of what was the user's before the set-up.
"""

import os
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from okf.features.clients import settings
from okf.format import jsonc, meta

SERVER = "server"  # the name of the entry itself among the user's own settings
# Codex starts a conversation without a server that takes over a second.
_WAIT_SETTING = "mcp_optional_startup_grace_ms"
_WAIT_LINE = f"{_WAIT_SETTING} = 15000  # Added by okf setup, so that its server is waited for.\n"


@dataclass(frozen=True)
class _Config:
    file: str  # from the project's root
    table: str  # the key under which the servers are
    entry: dict[str, Any]
    extras: dict[str, Any] = field(default_factory=dict)  # for an entry that starts a command
    approval: dict[str, Any] = field(default_factory=dict)
    alternative: str | None = None  # the file to use if the project has it
    schema: str | None = None  # for a client that would otherwise add it, and so change the file

    def file_in(self, project: Path) -> str:
        if self.alternative and os.path.exists(project / self.alternative) and not os.path.exists(project / self.file):
            return self.alternative
        return self.file

    def _lacking(self, entry: dict[str, Any], *, approve: bool) -> dict[str, Any]:
        wanted = dict(self.extras) if "command" in entry else {}
        if approve:
            wanted |= self.approval
        return {name: value for name, value in wanted.items() if name not in entry}

    def approvals_in(self, entry: dict[str, Any]) -> list[str]:
        return [name for name, value in self.approval.items() if entry.get(name) == value]

    def names_in(self, entry: dict[str, Any]) -> set[str]:
        """The names of an entry, and of those of its settings that okf might have added."""
        return {SERVER, *self._additions_in(entry)} if entry else set()

    def _additions_in(self, entry: dict[str, Any]) -> list[str]:
        return [name for name, value in (self.extras | self.approval).items() if entry.get(name) == value]

    def _is_ours(self, entry: dict[str, Any], own: Collection[str]) -> bool:
        """Whether okf wrote the entry, and nobody has changed it."""
        added = self._additions_in(entry)
        return SERVER not in own and {name: value for name, value in entry.items() if name not in added} == self.entry

    def _to_take_back(self, entry: dict[str, Any], own: Collection[str]) -> list[str]:
        """What okf added to the user's entry. Of one that was changed after the set-up, that is unknown."""
        return [name for name in self._additions_in(entry) if name not in own] if SERVER in own else []


class JsonConfig(_Config):
    def okf_entry(self, text: str) -> dict[str, Any]:
        return meta.mapping(settings.value_at(text, [self.table, "okf"]))

    def with_okf(self, text: str, *, approve: bool, own: Collection[str]) -> str:
        text = settings.started(text, self._boilerplate)
        if not self.okf_entry(text):
            text = jsonc.put(text, [self.table, "okf"], self.entry)
        entry = self.okf_entry(text)
        for name, value in self._lacking(entry, approve=approve).items():
            text = jsonc.put(text, [self.table, "okf", name], value)
        if not approve:
            for name in set(self.approvals_in(entry)).difference(own):
                text = jsonc.remove(text, [self.table, "okf", name])
        return text

    def without_okf(self, text: str, own: Collection[str]) -> str:
        entry = self.okf_entry(text)
        if self._is_ours(entry, own):
            return settings.tidied(text, jsonc.remove(text, [self.table, "okf"]), self._boilerplate)
        for name in self._to_take_back(entry, own):
            text = jsonc.remove(text, [self.table, "okf", name])
        return text

    @property
    def _boilerplate(self) -> dict[str, str]:
        return {"$schema": self.schema} if self.schema else {}


class TomlConfig(_Config):
    """Codex's. tomlkit is slow to load, so only a project that uses Codex imports it."""

    def okf_entry(self, text: str) -> dict[str, Any]:
        return meta.mapping(meta.mapping(tomllib.loads(text).get(self.table)).get("okf"))

    def with_okf(self, text: str, *, approve: bool, own: Collection[str]) -> str:
        if not self.okf_entry(text):
            text = self._with_entry(text)
        text = text.removesuffix("\n") + "\n"  # tomlkit would add a setting to an unfinished last line.
        entry = self.okf_entry(text)
        document, servers = self._parse(text)
        for name, value in self._lacking(entry, approve=approve).items():
            servers["okf"][name] = value
        if not approve:
            for name in set(self.approvals_in(entry)).difference(own):
                del servers["okf"][name]
        text = str(document.as_string())
        if _WAIT_SETTING in document:
            return text
        start = text.index("\n") + 1 if text.startswith("#:schema") else 0  # Editors read that only as the first line.
        return text[:start] + _WAIT_LINE + text[start:]

    def without_okf(self, text: str, own: Collection[str]) -> str:
        text = text.replace(_WAIT_LINE, "")
        entry = self.okf_entry(text)
        if not entry:
            return text
        document, servers = self._parse(text)
        if not self._is_ours(entry, own):
            for name in self._to_take_back(entry, own):
                del servers["okf"][name]
            return str(document.as_string())
        # Cutting the section out keeps the comments after it, which tomlkit would drop.
        cut = re.sub(rf"(?m)\n?^\[{self.table}\.okf]\n(?:\w+ = .*[^\[,\n]\n)+(?=(?:\s|#.*)*+(?:\[|\Z))", "", text)
        if cut != text and not self.okf_entry(cut):
            return cut
        del servers["okf"]
        changed = document.as_string().rstrip()
        return f"{changed}\n" if changed else ""

    def _with_entry(self, text: str) -> str:
        import tomlkit

        document, servers = self._parse(text)
        section = tomlkit.dumps({self.table: {"okf": self.entry}})
        kept = text.strip("\n")
        appended = f"{kept}\n\n{section}" if kept else section
        try:
            tomllib.loads(appended)
        except ValueError:  # An inline table cannot be extended by a header.
            servers["okf"] = self.entry
            return str(document.as_string())
        return appended

    def _parse(self, text: str) -> tuple[Any, dict[str, Any]]:
        """The editable document, and its table of servers."""
        import tomlkit

        document = tomlkit.parse(text)
        servers = document.get(self.table, {})
        if not isinstance(servers, dict):
            raise ValueError(f"{self.table} is not a table")
        return document, servers
