"""The agent clients that `okf setup` knows, one row each."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from okf.errors import InvalidInput, suggest
from okf.features.clients import trust
from okf.features.clients.hook_settings import Hook, JsonHooks, PluginFile
from okf.features.clients.mcp_config import JsonConfig, TomlConfig
from okf.features.clients.settings import ListItem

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
        trust_step=trust.in_claude_code,
        refusal=trust.refusal_in_claude_code,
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
        trust_step=trust.in_codex,
        refusal=trust.refusal_in_codex,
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
        trust_step=trust.in_gemini,
        refusal=trust.refusal_in_gemini,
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
