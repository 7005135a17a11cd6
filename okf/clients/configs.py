"""Edit the files in which clients keep their servers, hooks and approvals."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from okf.clients import EVERYDAY, SETUP_TOOL_SETS, TOOLS_VARIABLE
from okf.format import jsonc, meta
from okf.format.text import lazy_pattern, parse_toml

# Small changes to a client's JSON settings. Text that cannot be read raises ValueError.


def value_at(text: str, path: Sequence[str]) -> Any:
    """Return the value at a path of keys, or None."""
    value = jsonc.load(jsonc.or_empty_object(text))
    for step in path:
        value = meta.mapping(value).get(step)
    return value


def or_new_file(text: str, boilerplate: Mapping[str, Any]) -> str:
    """Return the text, or if it is empty a new object with what the client requires of a file."""
    if text.strip():
        return text
    text = jsonc.or_empty_object(text)
    for name, value in boilerplate.items():
        text = jsonc.put(text, [name], value)
    return text


def empty_if_bare(before: str, after: str, boilerplate: Mapping[str, Any] | None = None) -> str:
    """Return the text after a removal, or nothing if only boilerplate is left, so that the file is deleted."""
    is_bare = "".join(after.split()) == "".join(or_new_file("", boilerplate or {}).split())
    return "" if after != before and is_bare else after


@dataclass(frozen=True)
class ListItem:
    """One string in a list of a JSON file."""

    file: str
    path: tuple[str, ...]  # of the list
    item: str

    @property
    def name(self) -> str:
        return f"{'.'.join(self.path)}: {self.item}"

    def is_in(self, text: str) -> bool:
        return self.item in meta.listed(value_at(text, self.path))

    def added(self, text: str) -> str:
        items = meta.listed(value_at(text, self.path))
        if self.item in items:
            return text
        return jsonc.put(jsonc.or_empty_object(text), [*self.path, len(items)], self.item)

    def removed(self, text: str) -> str:
        items = meta.listed(value_at(text, self.path))
        if self.item not in items:
            return text
        return empty_if_bare(text, jsonc.remove(text, [*self.path, items.index(self.item)]))


# okf's entry in a client's list of MCP servers. Text that cannot be read raises ValueError.
#
# Whatever an entry has already is the user's to keep: they may have changed how okf is started. It only gains what it
# lacks. `own` has the names, as `names_in` gives them, of what was the user's before the set-up.

SERVER = "server"  # the name of the entry itself among the user's own settings
# Codex starts a conversation without a server that takes over a second.
_WAIT_SETTING = "mcp_optional_startup_grace_ms"
_WAIT_LINE = f"{_WAIT_SETTING} = 30000  # Added by okf setup, so that its server is waited for.\n"
_EARLIER_WAIT_LINE = _WAIT_LINE.replace("30000", "15000")  # as release 0.2.0 wrote it


def command_words(entry: dict[str, Any]) -> list[str]:
    """Return the command line of a server's entry."""
    return [*meta.texts(entry.get("command")), *meta.texts(entry.get("args"))]


def _has_tools_option(entry: dict[str, Any]) -> bool:
    """Tell whether an entry's command chooses the tools, which overrides its environment."""
    return any(word.partition("=")[0] == "--tools" for word in command_words(entry))


@dataclass(frozen=True)
class _Config:
    """Where and how a client lists its MCP servers."""

    file: str  # from the project's root
    table: str  # the key under which the servers are
    entry: dict[str, Any]
    env_key: str = "env"  # the entry's key for the server's environment
    extras: dict[str, Any] = field(default_factory=dict)  # for an entry that starts a command
    earlier_extras: dict[str, Any] = field(default_factory=dict)  # as release 0.2.0 wrote them
    approval: dict[str, Any] = field(default_factory=dict)
    alternative: str | None = None  # the file to use if the project has it
    schema: str | None = None  # for a client that would otherwise add it, and so change the file

    def file_in(self, project: Path) -> str:
        """Return the name of the config file that this project uses."""
        if self.alternative and os.path.exists(project / self.alternative) and not os.path.exists(project / self.file):
            return self.alternative
        return self.file

    def _settings_to_add(self, entry: dict[str, Any], own: Collection[str], *, approve: bool) -> dict[str, Any]:
        """Return the extras, and with `approve` the approvals, that an entry lacks or has from an earlier release."""
        wanted = dict(self.extras) if "command" in entry else {}
        if approve:
            wanted |= self.approval
        outdated = {name for name, value in self.earlier_extras.items() if entry.get(name) == value and name not in own}
        return {name: value for name, value in wanted.items() if name not in entry or name in outdated}

    def approvals_in(self, entry: dict[str, Any]) -> list[str]:
        """List the approvals that an entry has."""
        return [name for name, value in self.approval.items() if entry.get(name) == value]

    def tools_in(self, entry: dict[str, Any]) -> str:
        """Return the set of tools that an entry's environment names, or an empty string."""
        return meta.text(meta.mapping(entry.get(self.env_key)).get(TOOLS_VARIABLE))

    def offers(self, entry: dict[str, Any], tools: str) -> bool:
        """Tell whether an entry's environment chooses this set of tools, and its command does not override that."""
        return self.tools_in(entry) == tools and not _has_tools_option(entry)

    def _tools_to_write(self, entry: dict[str, Any], asked: str | None, own: Collection[str]) -> str | None:
        """Return the set of tools to write into an entry's environment, or None to leave the environment alone.

        Unless a set was `asked` for, only an entry that runs `okf` itself and names no set gets one.
        """
        can_have_variable = "command" in entry and isinstance(entry.get(self.env_key, {}), dict)
        if not can_have_variable or TOOLS_VARIABLE in own or _has_tools_option(entry):
            return None
        if asked:
            return None if asked == self.tools_in(entry) else asked
        return EVERYDAY if command_words(entry)[:1] == ["okf"] and not self.tools_in(entry) else None

    def _has_our_tools(self, entry: dict[str, Any], own: Collection[str]) -> bool:
        """Tell whether set-up wrote the set of tools in an entry's environment."""
        return self.tools_in(entry) in SETUP_TOOL_SETS and TOOLS_VARIABLE not in own

    def names_in(self, entry: dict[str, Any]) -> set[str]:
        """Return `SERVER` if the entry exists, and the names of its settings that okf might have added."""
        names = {SERVER, *self._additions_in(entry)} if entry else set()
        if self.env_key in entry:
            names.add(self.env_key)
        if self.tools_in(entry):
            names.add(TOOLS_VARIABLE)
        return names

    def _additions_in(self, entry: dict[str, Any]) -> list[str]:
        """List an entry's settings that have the value which okf gives them, or once gave them."""
        written = [*self.extras.items(), *self.earlier_extras.items(), *self.approval.items()]
        return [name for name, value in written if entry.get(name) == value]

    def _is_ours(self, entry: dict[str, Any], own: Collection[str]) -> bool:
        """Tell whether okf wrote the entry, and nobody has changed it."""
        added = self._additions_in(entry)
        if self._has_our_tools(entry, own) and len(entry[self.env_key]) == 1:
            added.append(self.env_key)
        return SERVER not in own and {name: value for name, value in entry.items() if name not in added} == self.entry

    def _settings_to_remove(self, entry: dict[str, Any], own: Collection[str]) -> list[str]:
        """List what okf added to the user's own entry. For an entry changed after the set-up, that is unknown."""
        return [name for name in self._additions_in(entry) if name not in own] if SERVER in own else []


class JsonConfig(_Config):
    """A list of servers in JSON, with or without comments."""

    def okf_entry(self, text: str) -> dict[str, Any]:
        return meta.mapping(value_at(text, [self.table, "okf"]))

    def with_okf(self, text: str, *, approve: bool, tools: str | None, own: Collection[str]) -> str:
        text = or_new_file(text, self._boilerplate)
        if not self.okf_entry(text):
            text = jsonc.put(text, [self.table, "okf"], self.entry)
        entry = self.okf_entry(text)
        chosen = self._tools_to_write(entry, tools, own)
        if chosen:
            text = jsonc.put(text, [self.table, "okf", self.env_key, TOOLS_VARIABLE], chosen)
        for name, value in self._settings_to_add(entry, own, approve=approve).items():
            text = jsonc.put(text, [self.table, "okf", name], value)
        if not approve:
            for name in set(self.approvals_in(entry)).difference(own):
                text = jsonc.remove(text, [self.table, "okf", name])
        return text

    def without_okf(self, text: str, own: Collection[str]) -> str:
        entry = self.okf_entry(text)
        if self._is_ours(entry, own):
            return empty_if_bare(text, jsonc.remove(text, [self.table, "okf"]), self._boilerplate)
        for name in self._settings_to_remove(entry, own):
            text = jsonc.remove(text, [self.table, "okf", name])
        if self._has_our_tools(entry, own):
            text = jsonc.remove(text, [self.table, "okf", self.env_key, TOOLS_VARIABLE])
        return text

    @property
    def _boilerplate(self) -> dict[str, str]:
        return {"$schema": self.schema} if self.schema else {}


class TomlConfig(_Config):
    """A list of servers in TOML, as Codex has. tomlkit is slow to load, so it is imported only for an edit."""

    def okf_entry(self, text: str) -> dict[str, Any]:
        return meta.mapping(meta.mapping(parse_toml(text).get(self.table)).get("okf"))

    def with_okf(self, text: str, *, approve: bool, tools: str | None, own: Collection[str]) -> str:
        if not self.okf_entry(text):
            text = self._with_entry(text)
        text = text.removesuffix("\n") + "\n"  # tomlkit would add a setting to an unfinished last line.
        entry = self.okf_entry(text)
        document, servers = self._parse(text)
        for name, value in self._settings_to_add(entry, own, approve=approve).items():
            servers["okf"][name] = value
        if not approve:
            for name in set(self.approvals_in(entry)).difference(own):
                del servers["okf"][name]
        chosen = self._tools_to_write(entry, tools, own)
        if chosen:
            self._set_tools(servers["okf"], chosen)
        text = str(document.as_string()).replace(_EARLIER_WAIT_LINE, _WAIT_LINE)
        if _WAIT_SETTING in document:
            return text
        start = text.index("\n") + 1 if text.startswith("#:schema") else 0  # Editors read that only as the first line.
        return text[:start] + _WAIT_LINE + text[start:]

    def without_okf(self, text: str, own: Collection[str]) -> str:
        text = text.replace(_WAIT_LINE, "").replace(_EARLIER_WAIT_LINE, "")
        entry = self.okf_entry(text)
        if not entry:
            return text
        document, servers = self._parse(text)
        if not self._is_ours(entry, own):
            for name in self._settings_to_remove(entry, own):
                del servers["okf"][name]
            if self._has_our_tools(entry, own):
                del servers["okf"][self.env_key][TOOLS_VARIABLE]
                if len(entry[self.env_key]) == 1 and self.env_key not in own:
                    del servers["okf"][self.env_key]
            return str(document.as_string())
        # Cutting the section out keeps the comments after it, which tomlkit would drop.
        cut = re.sub(rf"(?m)\n?^\[{self.table}\.okf]\n(?:\w+ = .*[^\[,\n]\n)+(?=(?:\s|#.*)*+(?:\[|\Z))", "", text)
        if cut != text and not self.okf_entry(cut):
            return cut
        del servers["okf"]
        changed = document.as_string().rstrip()
        return f"{changed}\n" if changed else ""

    def _set_tools(self, table: dict[str, Any], tools: str) -> None:
        """Name a set of tools in the environment of an editable entry. A new environment takes one line."""
        import tomlkit

        if self.env_key not in table:
            table[self.env_key] = tomlkit.inline_table()
        table[self.env_key][TOOLS_VARIABLE] = tools

    def _with_entry(self, text: str) -> str:
        """Add okf's entry, as a section at the end where TOML allows that."""
        import tomlkit

        document, servers = self._parse(text)
        section = tomlkit.dumps({self.table: {"okf": self.entry}})
        kept = text.strip("\n")
        appended = f"{kept}\n\n{section}" if kept else section
        try:
            parse_toml(appended)
        except ValueError:  # An inline table cannot be extended by a header.
            servers["okf"] = self.entry
            return str(document.as_string())
        return appended

    def _parse(self, text: str) -> tuple[Any, dict[str, Any]]:
        """Return the editable document, and its table of servers."""
        import tomlkit

        document = tomlkit.parse(text)
        servers = document.get(self.table, {})
        if not isinstance(servers, dict):
            raise ValueError(f"{self.table} is not a table")
        return document, servers


# okf's hooks in a client's settings. A command that the user has extended is theirs, and is left alone.

HOW_TO_INSTALL = (
    "This project keeps agent memory with okf. To install it, get the source of okf-vault and run uv tool install . "
    "there. The okf on PyPI is another program."
)
_INSTALL_REPLY = json.dumps({"systemMessage": HOW_TO_INSTALL})
_EARLIER_COMMAND = lazy_pattern(r"okf hook [a-z-]+( --json)?( 2>/dev/null \|\| (true|echo '[^']*'))?")
_PLUGIN_MARK = "// Written by `okf setup`"


class Hook(NamedTuple):
    """One of a client's events, and the hook of okf that answers it."""

    event: str  # as the client names it
    name: str  # as `okf hook` does
    timeout: int  # in the client's unit

    @property
    def setting(self) -> str:
        """Its name in the record of the user's own settings."""
        return f"hooks.{self.event}"

    @property
    def bare_command(self) -> str:
        # With --json, a teammate's release 0.2.0 would show at every call that it does not know this hook.
        return "okf hook guard" if self.name == "guard" else f"okf hook {self.name} --json"

    @property
    def command(self) -> str:
        """The command to write, which means the same in sh, bash, zsh and PowerShell.

        It succeeds where okf is not installed, and where another program has its name. Copilot would otherwise refuse
        every tool call.
        """
        # - `okf` comes first, since Cursor on Windows pipes the payload into the line.
        # - PowerShell reads `${null-/dev/null}` as a variable that is not set, and so discards the errors too.
        # - PowerShell obeys a `trap` wherever it stands, here for a missing program. The others exit before it.
        # - zsh refuses a closing brace that is not in one word with its opening one.
        run = f"{self.bare_command} 2>${{null-/dev/null}}"
        if self.name != "session-start":
            return f"{run}; exit 0; trap {{exit}}"
        # Windows PowerShell cannot parse `||`, so that is quoted. It ends at `$(exit)`, which the others pass over.
        in_sh = f"eval test $? '= 0 || echo {json.dumps(_INSTALL_REPLY)}' $(exit)"
        return f"{run}; {in_sh}; exit 0; trap {{$(echo '{_INSTALL_REPLY}'; exit)}}"

    @property
    def earlier_command(self) -> str:
        """The command as release 0.2.0 wrote it, which PowerShell cannot run."""
        otherwise = f"echo '{_INSTALL_REPLY}'" if self.name == "session-start" else "true"
        return f"{self.bare_command} 2>/dev/null || {otherwise}"


class Found(NamedTuple):
    """An entry in the settings that runs one of okf's hooks."""

    hook: Hook
    path: list[str | int]
    entry: dict[str, Any]
    is_alone: bool  # in its group
    matcher: str  # the pattern to which the user has limited it

    @property
    def command(self) -> str:
        return meta.text(self.entry.get("command"))

    @property
    def is_ours(self) -> bool:
        """Whether some release of okf wrote the command."""
        return self.command == self.hook.command or _EARLIER_COMMAND.fullmatch(self.command) is not None


@dataclass(frozen=True)
class JsonHooks:
    """A client's hooks, as commands in a JSON file."""

    file: str
    hooks: tuple[Hook, ...]
    grouped: bool = True  # Each event has groups of commands, as in Claude Code, and not the commands themselves.
    version: int | None = None  # of the file's format, if it must be stated
    # The keys of an entry that override its command on a platform, as `sys.platform` names that.
    override_keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    was_bare_on_windows: bool = False  # Release 0.2.0 wrote only bare commands there, for lack of such a key.

    def has_any(self, text: str) -> bool:
        return any(True for hook in self.hooks for _ in self.find(text, hook))

    def runs_guards(self, text: str) -> bool:
        return any(any(self.find(text, hook)) for hook in self.hooks if hook.name == "guard")

    def is_written(self, text: str) -> bool:
        """Tell whether `okf setup` has written its hooks here, in any release after the first."""
        present = [found for hook in self.hooks for found in self.find(text, hook)]
        if any(found.command in (found.hook.command, found.hook.earlier_command) for found in present):
            return True
        bare = {found.hook.name for found in present if found.command == found.hook.bare_command}
        # Release 0.2.0 had no hook for guards.
        return self.was_bare_on_windows and bare >= {hook.name for hook in self.hooks} - {"guard"}

    def written_by_hand(self, text: str) -> set[str]:
        """Return the names of the hooks whose command is one of okf's, but whose timeout is not."""
        ours = (found for hook in self.hooks for found in self.find(text, hook) if found.is_ours)
        return {found.hook.setting for found in ours if found.entry.get("timeout") != found.hook.timeout}

    def added(self, text: str, own: Collection[str] = ()) -> str:
        """Return the text with okf's hooks added or brought up to date, but for the user's `own`."""
        text = or_new_file(text, self._boilerplate)
        for hook in (hook for hook in self.hooks if hook.setting not in own):
            present = list(self.find(text, hook))
            for found in present:
                if found.is_ours:
                    text = self._updated(text, found)
            if not present:
                end = len(meta.listed(value_at(text, ["hooks", hook.event])))
                entry = {"type": "command", "command": hook.command, "timeout": hook.timeout}
                text = jsonc.put(text, ["hooks", hook.event, end], {"hooks": [entry]} if self.grouped else entry)
        return text

    def _updated(self, text: str, found: Found) -> str:
        """Return the text with the present command in place of those that an earlier release wrote."""
        if found.command != found.hook.command:
            text = jsonc.put(text, [*found.path, "command"], found.hook.command)
        for key in self.override_keys.get("win32", ()):
            if found.entry.get(key) == found.hook.bare_command:
                text = jsonc.remove(text, [*found.path, key])
        return text

    def commands_on(self, platform: str, found: Found) -> list[str]:
        """List the commands of an entry that a client may run on a platform."""
        overrides = [meta.text(found.entry.get(key)) for key in self.override_keys.get(platform, ())]
        commands = [override or found.command for override in overrides]
        return list(dict.fromkeys(commands)) or [found.command]

    def removed(self, original: str, own: Collection[str]) -> str:
        """Return the text without okf's hooks, but for the user's `own`."""
        text = original
        for hook in (hook for hook in self.hooks if hook.setting not in own):
            ours = [found for found in self.find(text, hook) if found.is_ours]
            for found in reversed(ours):  # Removing one shifts those after it.
                text = jsonc.remove(text, found.path[:3] if found.is_alone else found.path)
        return empty_if_bare(original, text, self._boilerplate)

    def find(self, text: str, hook: Hook) -> Iterator[Found]:
        """Yield each entry that runs this hook of okf."""
        for index, item in enumerate(meta.listed(value_at(text, ["hooks", hook.event]))):
            entries = meta.listed(meta.mapping(item).get("hooks")) if self.grouped else [item]
            for number, entry in enumerate(map(meta.mapping, entries)):
                path: list[str | int] = ["hooks", hook.event, index]
                if self.grouped:
                    path += ["hooks", number]
                if f"okf hook {hook.name}" in meta.text(entry.get("command")):
                    matcher = meta.text(item.get("matcher"))
                    yield Found(hook, path, entry, is_alone=len(entries) == 1, matcher=matcher)

    @property
    def _boilerplate(self) -> dict[str, int]:
        return {"version": self.version} if self.version else {}


@dataclass(frozen=True)
class PluginFile:
    """A client's hooks, as a script. A script whose first line was removed is the user's."""

    file: str
    source: str  # beside this module

    def has_any(self, text: str) -> bool:
        return bool(text.strip())

    def runs_guards(self, text: str) -> bool:
        return '"guard"' in text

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
