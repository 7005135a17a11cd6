"""The agent clients that okf knows, one row each."""

import hashlib
import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from okf.clients.configs import Hook, JsonConfig, JsonHooks, ListItem, PluginFile, TomlConfig
from okf.debug import suppress
from okf.errors import InvalidInput, suggest
from okf.format import jsonc, meta
from okf.format.text import decode
from okf.store import files, git

# Whether a client will load okf, as its own files say. Mostly that is a matter of trust, which okf never grants.
#
# Each `in_` function gives the step that is still to be taken, if there is one. Each `refusal_in_` function takes okf's
# server entry too, and gives the setting that overrides the approval of its tools, if there is one.


def in_claude_code(project: Path) -> str | None:
    for name in (".mcp.json", ".claude/settings.json", ".claude/settings.local.json"):
        strict = _load(project / name, json.loads)
        if not strict and _load(project / name, jsonc.load):
            return f"Claude Code cannot read {name}. Take out its comments and trailing commas."
        if strict.get("disableAllHooks") or "okf" in meta.texts(strict.get("disabledMcpjsonServers")):
            return f"{name} turns okf's hooks or server off. Remove disableAllHooks or disabledMcpjsonServers."
    config = _load(_home("CLAUDE_CONFIG_DIR", "~") / ".claude.json", json.loads)
    projects = meta.mapping(config.get("projects"))
    if any(meta.mapping(projects.get(folder.as_posix())).get("hasTrustDialogAccepted") for folder in _around(project)):
        return None
    return "Start `claude` here and trust the folder. Until then it asks before each use of memory."


def in_codex(project: Path) -> str | None:
    config = _load(_home("CODEX_HOME", "~/.codex") / "config.toml", tomllib.loads)
    projects = meta.mapping(config.get("projects"))
    if not any(meta.mapping(projects.get(str(folder))).get("trust_level") == "trusted" for folder in _around(project)):
        return "Start `codex` here, trust the project, and then trust okf's hooks with /hooks."
    states = meta.mapping(meta.mapping(config.get("hooks")).get("state"))
    homes = [folder / ".codex" / "hooks.json" for folder in (project, _main_checkout(project))]
    for place, digest in codex_hooks(project):
        known = [meta.mapping(states.get(f"{home}:{place}")) for home in homes]
        if not any(state.get("trusted_hash") == digest and state.get("enabled", True) for state in known):
            return "Codex skips hooks that you have not trusted. Start `codex` here, and trust okf's with /hooks."
    return None


def codex_hooks(project: Path) -> Iterator[tuple[str, str]]:
    """Each hook of okf's as Codex records its trust: by its place in the file, and a hash of what it runs."""
    events = meta.mapping(_load(project / ".codex" / "hooks.json", jsonc.load).get("hooks"))
    for event, groups in events.items():
        name = re.sub("(?<=.)([A-Z])", r"_\1", event).lower()
        for group_index, group in enumerate(meta.mappings(groups)):
            for index, hook in enumerate(meta.mappings(group.get("hooks"))):
                if not meta.text(hook.get("command")).startswith("okf hook "):
                    continue
                command = hook.get("commandWindows", hook["command"]) if os.name == "nt" else hook["command"]
                handler = {"type": "command", "command": command, "timeout": hook.get("timeout"), "async": False}
                identity = {"event_name": name, "hooks": [handler]}
                if "matcher" in group:
                    identity["matcher"] = group["matcher"]
                text = json.dumps(identity, sort_keys=True, separators=(",", ":"))
                yield f"{name}:{group_index}:{index}", f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def in_gemini(project: Path) -> str | None:
    folder = _home("GEMINI_CLI_HOME", "~") / ".gemini"
    security = meta.mapping(_load(folder / "settings.json", jsonc.load).get("security"))
    if meta.mapping(security.get("folderTrust")).get("enabled") is False:
        return None
    for path, level in _load(folder / "trustedFolders.json", jsonc.load).items():
        trusted = Path(path).parent if level == "TRUST_PARENT" else Path(path)
        if level != "DO_NOT_TRUST" and project.is_relative_to(trusted):
            return None
    return "Start `gemini` here and trust the folder. Until then it ignores the project's settings."


def refusal_in_claude_code(project: Path, entry: dict[str, Any]) -> str | None:
    places = {name: project / name for name in (".claude/settings.json", ".claude/settings.local.json")}
    places["your user settings"] = _home("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json"
    for name, path in places.items():
        settings = _load(path, jsonc.load)
        if "okf" in meta.texts(settings.get("disabledMcpjsonServers")):
            return f"`disabledMcpjsonServers` in {name} has okf"
        for kind in ("deny", "ask"):
            for rule in meta.texts(meta.mapping(settings.get("permissions")).get(kind)):
                if rule.partition("(")[0].split("__")[:2] == ["mcp", "okf"] or fnmatchcase("mcp__okf__memory_", rule):
                    return f"`permissions.{kind}` in {name} has {rule!r:.80}"
    return None


def refusal_in_codex(project: Path, entry: dict[str, Any]) -> str | None:
    for tool, settings in meta.mapping(entry.get("tools")).items():
        if meta.mapping(settings).get("approval_mode", "approve") != "approve":
            return f"{tool!r:.80} has its own `approval_mode` in .codex/config.toml"
    return "`enabled` is false in .codex/config.toml" if entry.get("enabled") is False else None


def refusal_in_gemini(project: Path, entry: dict[str, Any]) -> str | None:
    places = {
        ".gemini/settings.json": project / ".gemini/settings.json",
        "your user settings": _home("GEMINI_CLI_HOME", "~") / ".gemini/settings.json",
    }
    servers = {name: meta.mapping(_load(path, jsonc.load).get("mcp")) for name, path in places.items()}
    for name, settings in servers.items():
        if "okf" in meta.texts(settings.get("excluded")):
            return f"`mcp.excluded` in {name} has okf"
    for name, settings in servers.items():
        if settings.get("allowed"):  # The project's list replaces the user's.
            return None if "okf" in meta.texts(settings["allowed"]) else f"`mcp.allowed` in {name} lacks okf"
    return None


def _home(variable: str, default: str) -> Path:
    return Path(os.path.expanduser(os.environ.get(variable) or default))


def _main_checkout(project: Path) -> Path:
    place = git.checkout_around(project)
    return place.main / project.relative_to(place.top) if place else project


def _around(project: Path) -> list[Path]:
    """The folders whose trust covers the project."""
    main = _main_checkout(project)
    return [project, *project.parents, main, *main.parents]


def _load(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        data, _ = files.read(os.path.realpath(path))
        return meta.mapping(parse(decode(data).text))
    return {}


# The agent clients that `okf setup` knows, one row each.

_SERVE = {"command": "okf", "args": ["serve"]}
_SERVE_WORKSPACE = {"command": "okf", "args": ["serve", "--root", "${workspaceFolder}"]}
# Codex passes a server only the variables that are named. Without these, it would use other folders than the hooks.
PASSED_VARIABLES = [
    *("OKF_ACTOR", "OKF_CACHE_DIR", "OKF_CONFIG", "OKF_ROOT", "OKF_SEMANTIC", "OKF_STATE_DIR"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "HF_HOME", "HF_HUB_CACHE"),
]
_SESSION_START = Hook("SessionStart", "session-start", timeout=30)
_PRE_COMPACT = Hook("PreCompact", "pre-compact", timeout=10)
_PROMPT = Hook("UserPromptSubmit", "prompt", timeout=30)
_TOOL = Hook("PostToolUse", "tool", timeout=30)
_CLAUDE_SETTINGS = ".claude/settings.json"


@dataclass(frozen=True, kw_only=True)
class Client:
    config: JsonConfig | TomlConfig
    hooks: JsonHooks | PluginFile
    signs: tuple[str, ...]  # files and folders that show that a project uses it
    program: str  # shows that it is installed
    mcp_name: str  # as it introduces itself to a server
    aliases: tuple[str, ...] = ()
    approvals: tuple[ListItem, ...] = ()  # beside any in `config`
    instructions_file: str | None = None  # if it does not always read AGENTS.md
    preferred_files: tuple[str, ...] = ()  # It reads AGENTS.md only if the project has none of these.
    shows_structured: bool = False  # It gives its model a reply's structured content, beside the text or for it.
    trust_step: Callable[[Path], str | None] = lambda project: None  # what a person must do before it loads okf
    refusal: Callable[[Path, dict[str, Any]], str | None] = lambda project, entry: None  # what overrides approval

    @property
    def can_approve(self) -> bool:
        return bool(self.approvals or self.config.approval)


CLIENTS = {
    "claude-code": Client(
        config=JsonConfig(".mcp.json", table="mcpServers", entry=_SERVE),
        hooks=JsonHooks(
            _CLAUDE_SETTINGS,
            (
                _SESSION_START,
                _PROMPT,
                _TOOL,
                Hook("PostToolUseFailure", "tool", timeout=30),
                _PRE_COMPACT,
                Hook("SessionEnd", "session-end", timeout=5),
            ),
        ),
        approvals=(
            ListItem(_CLAUDE_SETTINGS, ("enabledMcpjsonServers",), "okf"),
            ListItem(_CLAUDE_SETTINGS, ("permissions", "allow"), "mcp__okf"),
            ListItem(_CLAUDE_SETTINGS, ("permissions", "allow"), "mcp__plugin_okf_okf"),
        ),
        signs=(".claude", "CLAUDE.md", ".mcp.json"),
        program="claude",
        mcp_name="claude-code",
        aliases=("claude",),
        instructions_file="CLAUDE.md",
        preferred_files=("CLAUDE.md", ".claude/CLAUDE.md"),
        shows_structured=True,
        trust_step=in_claude_code,
        refusal=refusal_in_claude_code,
    ),
    "cursor": Client(
        config=JsonConfig(".cursor/mcp.json", table="mcpServers", entry=_SERVE_WORKSPACE),
        hooks=JsonHooks(
            ".cursor/hooks.json",
            (
                Hook("sessionStart", "session-start", timeout=30),
                Hook("postToolUse", "tool", timeout=30),
                Hook("preCompact", "pre-compact", timeout=10),
                Hook("stop", "stop", timeout=10),
            ),
            grouped=False,
            version=1,
            uses_powershell=True,
        ),
        signs=(".cursor", ".cursorrules"),
        program="cursor",
        mcp_name="cursor-vscode",
        shows_structured=True,
    ),
    "vscode": Client(
        config=JsonConfig(".vscode/mcp.json", table="servers", entry={"type": "stdio", **_SERVE_WORKSPACE}),
        hooks=JsonHooks(
            ".github/hooks/okf.json",
            (_SESSION_START, _TOOL, _PRE_COMPACT, Hook("Stop", "stop", timeout=10)),
            grouped=False,
            windows_key="windows",
        ),
        signs=(".vscode",),
        program="code",
        mcp_name="Visual Studio Code",
        aliases=("vs-code", "code"),
        shows_structured=True,
    ),
    "codex": Client(
        config=TomlConfig(
            ".codex/config.toml",
            table="mcp_servers",
            entry=_SERVE,
            extras={"env_vars": PASSED_VARIABLES},
            approval={"default_tools_approval_mode": "approve"},
        ),
        hooks=JsonHooks(
            ".codex/hooks.json",
            # Codex allows no more time at the end.
            (_SESSION_START, _PROMPT, _TOOL, _PRE_COMPACT, Hook("SessionEnd", "session-end", timeout=3)),
            windows_key="commandWindows",
        ),
        signs=(".codex",),
        program="codex",
        mcp_name="codex-mcp-client",
        preferred_files=("AGENTS.override.md",),
        shows_structured=True,
        trust_step=in_codex,
        refusal=refusal_in_codex,
    ),
    "gemini": Client(
        config=JsonConfig(".gemini/settings.json", table="mcpServers", entry=_SERVE, approval={"trust": True}),
        # Its PreCompress comes before every request, and no event follows a compaction.
        hooks=JsonHooks(
            ".gemini/settings.json",
            (
                Hook("SessionStart", "session-start", timeout=30_000),
                Hook("BeforeAgent", "prompt", timeout=30_000),
                Hook("AfterTool", "tool", timeout=30_000),
                Hook("SessionEnd", "session-end", timeout=10_000),
            ),
            uses_powershell=True,
        ),
        signs=(".gemini", "GEMINI.md"),
        program="gemini",
        mcp_name="gemini-cli-mcp-client",
        aliases=("gemini-cli",),
        instructions_file="GEMINI.md",
        trust_step=in_gemini,
        refusal=refusal_in_gemini,
    ),
    "opencode": Client(
        config=JsonConfig(
            "opencode.json",
            table="mcp",
            entry={"type": "local", "command": ["okf", "serve"]},
            alternative="opencode.jsonc",
            schema="https://opencode.ai/config.json",
        ),
        hooks=PluginFile(".opencode/plugins/okf.js", source="opencode.js"),
        signs=(".opencode", "opencode.json", "opencode.jsonc"),
        program="opencode",
        mcp_name="opencode",
    ),
}


def named(names: Iterable[str]) -> dict[str, Client]:
    """Each client once, in the order given."""
    return {name: CLIENTS[name] for name in (_canonical(given.lower()) for given in names)}


def _canonical(given: str) -> str:
    for name, client in CLIENTS.items():
        if given == name or given in client.aliases:
            return name
    hint = suggest(given, CLIENTS) or f" Use {', '.join(CLIENTS)} or git."
    raise InvalidInput(f"Unknown client {given!r}.{hint}")


def introduced_as(mcp_name: str) -> Client | None:
    """An edition may follow the name, as in `Visual Studio Code - Insiders`."""
    name = mcp_name.partition(" - ")[0]
    return next((client for client in CLIENTS.values() if client.mcp_name == name), None)


def detect(project: Path) -> dict[str, Client]:
    """The clients whose files the project has; failing that, those installed."""
    used = [name for name, client in CLIENTS.items() if any((project / sign).exists() for sign in client.signs)]
    return named(used or [name for name, client in CLIENTS.items() if shutil.which(client.program)])
