"""All that okf knows of each agent client, as one `Client` each.

To add a client, give it a section here and a line in `CLIENTS`. The rest of okf asks this module, and names no client.
A project variable, an instructions file or a rule folder also goes into the constants of `__init__.py`. Payloads, tool
calls and transcripts are read by their shape, whoever sent them. So `payloads.py`, `events.py` and `transcripts.py`
change only for a client that brings a new shape.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from okf.clients import transcripts
from okf.clients.configs import Hook, JsonConfig, JsonHooks, ListItem, PluginFile, TomlConfig
from okf.debug import suppress
from okf.errors import InvalidInput, suggest
from okf.format import jsonc, meta
from okf.format.text import decode, parse_toml
from okf.render import UNLIMITED, Room
from okf.store import files, git, places

SHARED_FILE = "AGENTS.md"  # the instructions that most clients read
SMALLEST_ROOM = Room(10_000, "bytes")  # of any client, and so assumed of one whose limit is not known

Payload = Mapping[str, Any]  # the JSON that a client sends to a hook


class RuleFiles(NamedTuple):
    """The files in which a client keeps rules that apply to some paths only."""

    folder: str
    suffix: str
    header: Callable[[list[str]], str]  # builds the frontmatter that applies a file to some globs


class Headless(NamedTuple):
    """How a client answers one question from standard input, with no tools, MCP servers, hooks or saved transcript."""

    arguments: tuple[str, ...]
    login: str  # the command by which a person logs in
    files: Mapping[str, str] = {}  # to put in the empty folder in which it runs
    environment: Mapping[str, str] = {}
    # Given that folder and a function that runs the client, returns the arguments that depend on the user's set-up.
    prepare: Callable[[Path, Callable[..., str]], list[str]] = lambda folder, run: []


class HookFormat(NamedTuple):
    """What a client sends to its hooks and where it reads their replies, by which `okf status --check` imitates it."""

    # Given the working folder and a folder for a transcript, returns the keys of every payload.
    common: Callable[[str, str], dict[str, Any]] = lambda folder, home: {"cwd": folder}
    shell_tool: str = "Bash"
    # Given an event and what a failed command printed, returns the keys that report it.
    result: Callable[[str, str], dict[str, Any]] = lambda event, output: {"tool_response": output}
    context_at: tuple[str, ...] = ("hookSpecificOutput", "additionalContext")
    decision_at: tuple[str, ...] = ("hookSpecificOutput", "permissionDecision")
    takes_plain_briefing: bool = False  # as the hook of release 0.1.0 prints it
    shells: tuple[str, ...] = ("sh",)  # It runs hooks in the user's if that is listed, or else in the first.


class Plugin(NamedTuple):
    """How a client loads okf's plugin. The names of files are relative to the plugin's folder."""

    find: Callable[[Path], Path | None]  # returns that folder, if the plugin is installed and enabled for a project
    config: JsonConfig
    hooks: JsonHooks
    trust_step: Callable[[], str | None] = lambda: None


def standard_reply(text: str, event: str) -> dict[str, Any]:
    """Build the JSON by which a hook gives text to the model in most clients. `event` is the client's name for it."""
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}


def standard_stop(reason: str, decision: str) -> dict[str, Any]:
    """Build the JSON by which a hook stops a tool call in most clients. `decision` is `deny` or `ask`."""
    output = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    if decision == "ask":  # The reason for a question is shown only to the user.
        output["additionalContext"] = reason
    return {"hookSpecificOutput": output}


class Client(NamedTuple):
    """One agent client. Paths are relative to the project's root."""

    # How it is recognised
    title: str  # its name in a sentence
    signs: tuple[str, ...]  # files and folders that show that a project uses it
    program: str  # the command that shows that it is installed
    mcp_name: str  # how it introduces itself to a server

    # What `okf setup` writes and checks
    config: JsonConfig | TomlConfig
    hooks: JsonHooks | PluginFile
    aliases: tuple[str, ...] = ()  # other names that `okf setup` takes
    includes: tuple[str, ...] = ()  # the clients that `okf setup` takes this name for as well
    approvals: tuple[ListItem, ...] = ()  # of okf's tools, beside any in `config`
    # Returns what a person must still do before the client loads okf. Mostly that is to trust it, which okf never does.
    trust_step: Callable[[Path], str | None] = lambda project: None
    obstacle: Callable[[Path], str | None] = lambda project: None  # names a setting that turns okf off
    plugin: Plugin | None = None
    # Given okf's server entry, returns the user's setting that overrides the approval of okf's tools.
    refusal: Callable[[Path, dict[str, Any]], str | None] = lambda project, entry: None
    # Given okf's server entry and a variable that holds a key, says how to pass it on, if the client would not.
    key_step: Callable[[dict[str, Any], str], str | None] = lambda entry, variable: None

    # Its hooks, and the replies that it takes
    hook_format: HookFormat = HookFormat()
    other_hooks: tuple[Hook, ...] = ()  # that okf answers, although `okf setup` does not write them
    reply: Callable[[str, str], dict[str, Any]] = standard_reply
    room: Room = SMALLEST_ROOM  # for the text of one reply. The client cuts the rest, or puts it into a file.
    escapes_angle_brackets: bool = False  # in that text
    ignored_hooks: tuple[str, ...] = ()  # whose text it never gives its model
    unawaited_hooks: tuple[str, ...] = ()  # whose text may come too late for its model
    stop: Callable[[str, str], dict[str, Any]] = standard_stop
    can_ask: bool = False  # A hook can have it ask the user about a tool call.
    is_sender: Callable[[Payload], bool] = lambda payload: False  # Tried in the order of `CLIENTS`.
    shell_variable: str | None = None  # is set in the shell in which its agent runs commands
    project_variable: str | None = None  # names the folder in which it was started
    session_variable: str | None = None  # names the conversation that set `project_variable`
    shows_structured: bool = False  # It gives its model a reply's structured content, beside the text or for it.

    # The files that it gives its model by itself
    instructions_file: str | None = None  # its own, if it does not always read AGENTS.md
    preferred_files: tuple[str, ...] = ()  # It reads AGENTS.md only if the project has none of these.
    instructions_setting: tuple[str, ...] = ()  # the setting in `config` that names files to read in place of its own
    other_instructions: tuple[str, ...] = ()  # the names of further files that it always loads
    importing_files: tuple[str, ...] = ()  # in which it follows `@path`
    instructions_room: Room = UNLIMITED  # It reads only this much of an instructions file.
    rule_files: RuleFiles | None = None

    # What it keeps outside the project
    transcript_folder: str | None = None  # a folder in the path of each of its transcripts
    find_transcripts: Callable[[Path], Iterable[Path]] | None = None  # of a project's past conversations
    transcript_of: Callable[[str], Path] | None = None  # given a conversation's id, if some payloads name no transcript
    find_notes: Callable[[Path], Path] | None = None  # the folder of the notes that it takes on a project

    headless: Headless | None = None  # for `okf learn`

    @property
    def can_approve(self) -> bool:
        """Whether the client's project files can approve okf's tools."""
        return bool(self.approvals or self.config.approval)


# What several clients share

_SERVE = {"command": "okf", "args": ["serve"]}
_SERVE_WORKSPACE = {"command": "okf", "args": ["serve", "--root", "${workspaceFolder}"]}
_SESSION_START = Hook("SessionStart", "session-start", timeout=30)
_PRE_COMPACT = Hook("PreCompact", "pre-compact", timeout=10)
_PROMPT = Hook("UserPromptSubmit", "prompt", timeout=30)
_GUARD = Hook("PreToolUse", "guard", timeout=30)
_TOOL = Hook("PostToolUse", "tool", timeout=30)
_PLUGIN_ID = "okf@okf"
_PLUGIN_SERVERS = JsonConfig(".mcp.json", table="mcpServers", entry=_SERVE)
_SOME_TIME = "2026-01-01T00:00:00.000Z"
_FIRST_LINES = 50  # in which a transcript names its folder
_LONGEST_LINE = 2**20


def _user_folder(variable: str, default: str) -> Path:
    """Return the folder that an environment variable names, or else the default."""
    return Path(os.path.expanduser(os.environ.get(variable) or default))


def _main_checkout(project: Path) -> Path:
    """Return the project's folder in the main checkout. Outside a linked worktree, that is the project itself."""
    place = git.checkout_around(project)
    return place.main / project.relative_to(place.top) if place else project


def _covering_folders(project: Path) -> list[Path]:
    """List the folders whose trust covers the project."""
    main = _main_checkout(project)
    return [project, *project.parents, main, *main.parents]


def _load_settings(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """Read a client's settings file. One that is missing or faulty counts as empty."""
    with suppress(OSError, ValueError, RecursionError):
        data, _ = files.read(os.path.realpath(path))
        return meta.mapping(parse(decode(data).text))
    return {}


def _hooks_turned_off(paths: Mapping[str, Path]) -> str | None:
    """Return the step to take if `disableAllHooks` is set. The first of these named files that has it decides."""
    for name, path in paths.items():
        value = _load_settings(path, jsonc.load).get("disableAllHooks")
        if value is not None:
            return f"{name} turns okf's hooks off. Remove disableAllHooks." if value else None
    return None


def _enables_plugin(paths: Iterable[Path]) -> bool:
    """Tell whether `enabledPlugins` has okf's. The first of these settings files that names it decides."""
    values = (meta.mapping(_load_settings(path, jsonc.load).get("enabledPlugins")).get(_PLUGIN_ID) for path in paths)
    return bool(next((value for value in values if value is not None), False))


def _starting_folder(transcript: Path) -> str:
    """Return the folder in which a transcript's conversation was started, or an empty string."""
    if not os.path.isfile(transcript):
        return ""
    with suppress(OSError), open(transcript, "rb") as file:
        lines = iter(lambda: file.readline(_LONGEST_LINE), b"")
        for line in islice(lines, _FIRST_LINES):
            with suppress(ValueError, RecursionError):
                record = meta.mapping(json.loads(line))
                folder = transcripts.folder_of(record)
                if folder:
                    return folder
    return ""


def _is_in_project(folder: str, project: Path) -> bool:
    """Tell whether a folder is the project or a subfolder, and not in another project inside it."""
    with suppress(InvalidInput, ValueError):
        place = Path(os.path.realpath(folder))
        if os.path.isabs(folder) and place.is_relative_to(project):
            between = (above for above in (place, *place.parents) if above != project and above.is_relative_to(project))
            return not any(map(places.is_project, between))
    return False


# Claude Code

_CLAUDE_SETTINGS = ".claude/settings.json"


_CLAUDE_HOOKS = (
    _SESSION_START,
    _PROMPT,
    _GUARD,
    _TOOL,
    Hook("PostToolUseFailure", "tool", timeout=30),
    _PRE_COMPACT,
    Hook("SessionEnd", "session-end", timeout=5),
)
_CLAUDE_PLUGIN_HOOKS = JsonHooks("hooks/claude.json", _CLAUDE_HOOKS)


def _claude_settings(project: Path) -> dict[str, Path]:
    """Return Claude Code's settings files by their names in a sentence. Each overrides those after it."""
    paths = {name: project / name for name in (".claude/settings.local.json", _CLAUDE_SETTINGS)}
    return paths | {"your user settings": _user_folder("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json"}


def _claude_obstacle(project: Path) -> str | None:
    """Return the step to take if Claude Code cannot read its files, or a setting turns okf off."""
    for name in (".mcp.json", ".claude/settings.json", ".claude/settings.local.json"):
        strict = _load_settings(project / name, json.loads)
        if not strict and _load_settings(project / name, jsonc.load):
            return f"Claude Code cannot read {name}. Take out its comments and trailing commas."
        if "okf" in meta.texts(strict.get("disabledMcpjsonServers")):
            return f"{name} turns okf's server off. Take okf out of disabledMcpjsonServers."
    for name, path in _claude_settings(project).items():
        for rule in meta.texts(meta.mapping(_load_settings(path, jsonc.load).get("permissions")).get("deny")):
            if fnmatchcase("mcp__okf", rule) or fnmatchcase("mcp__okf__memory_", rule):
                return f"Claude Code refuses okf's tools. Take {rule!r:.80} out of `permissions.deny` in {name}."
    return _hooks_turned_off(_claude_settings(project))


def _claude_plugin(project: Path) -> Path | None:
    """Return the folder of Claude Code's copy of the plugin, if that is enabled."""
    if not _enables_plugin(_claude_settings(project).values()):
        return None
    record = _user_folder("CLAUDE_CONFIG_DIR", "~/.claude") / "plugins/installed_plugins.json"
    for copy in meta.mappings(meta.mapping(_load_settings(record, json.loads).get("plugins")).get(_PLUGIN_ID)):
        if meta.text(copy.get("projectPath")) in ("", str(project)) and meta.text(copy.get("installPath")):
            return Path(copy["installPath"])
    return None


def _claude_result(event: str, output: str) -> dict[str, Any]:
    if event == "PostToolUseFailure":
        return {"error": f"Exit code 1\n{output}"}
    return {"tool_response": {"stdout": output, "stderr": "", "interrupted": False}}


def _claude_trust_step(project: Path) -> str | None:
    """Return what a person must do before Claude Code loads okf, if anything."""
    config = _load_settings(_user_folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json", json.loads)
    projects = meta.mapping(config.get("projects"))
    if any(
        meta.mapping(projects.get(folder.as_posix())).get("hasTrustDialogAccepted")
        for folder in _covering_folders(project)
    ):
        return None
    return "Start `claude` here and trust the folder. Until then it asks before each use of memory."


def _claude_refusal(project: Path, entry: dict[str, Any]) -> str | None:
    """Name the setting that makes Claude Code ask about okf's tools, or deny them, if there is one."""
    for name, path in _claude_settings(project).items():
        settings = _load_settings(path, jsonc.load)
        if "okf" in meta.texts(settings.get("disabledMcpjsonServers")):
            return f"`disabledMcpjsonServers` in {name} has okf"
        for kind in ("deny", "ask"):
            for rule in meta.texts(meta.mapping(settings.get("permissions")).get(kind)):
                if rule.partition("(")[0].split("__")[:2] == ["mcp", "okf"] or fnmatchcase("mcp__okf__memory_", rule):
                    return f"`permissions.{kind}` in {name} has {rule!r:.80}"
    return None


def _claude_transcripts(project: Path) -> Iterator[Path]:
    """Yield the project's transcripts of Claude Code.

    Two projects can share a folder name there, so the path that a transcript records decides.
    """
    name = _claude_folder_name(project)
    for path in _claude_projects().glob(f"{name[:200]}*/*.jsonl"):
        folder = _starting_folder(path)
        if _is_in_project(folder, project) if folder else path.parent.name == name:
            yield path


def _claude_notes(project: Path) -> Path:
    """Return the folder of Claude Code's own notes. It keeps one for a repository and all its worktrees."""
    checkout = git.checkout_around(project)
    roots = (project, checkout.main if checkout else project)
    folders = [_claude_projects() / _claude_folder_name(root) / "memory" for root in roots]
    return next((folder for folder in folders if folder.is_dir()), folders[0])


def _claude_projects() -> Path:
    """Return the folder in which Claude Code has a subfolder for each project."""
    return _user_folder("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"


def _claude_folder_name(folder: Path) -> str:
    """Return the name of Claude Code's subfolder for a project."""
    return re.sub(r"[^A-Za-z0-9]", "-", str(folder))


_CLAUDE_CODE = Client(
    title="Claude Code",
    config=JsonConfig(".mcp.json", table="mcpServers", entry=_SERVE),
    hooks=JsonHooks(_CLAUDE_SETTINGS, _CLAUDE_HOOKS),
    plugin=Plugin(_claude_plugin, _PLUGIN_SERVERS, _CLAUDE_PLUGIN_HOOKS),
    hook_format=HookFormat(
        common=lambda folder, home: {"cwd": folder, "transcript_path": f"{home}/.claude/none.jsonl"},
        result=_claude_result,
        takes_plain_briefing=True,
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
    trust_step=_claude_trust_step,
    obstacle=_claude_obstacle,
    refusal=_claude_refusal,
    project_variable="CLAUDE_PROJECT_DIR",
    session_variable="CLAUDE_CODE_SESSION_ID",
    shell_variable="CLAUDE_CODE_SESSION_ID",
    room=Room(10_000, "UTF-16 code units"),
    can_ask=True,
    other_instructions=("CLAUDE.local.md",),
    importing_files=("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
    rule_files=RuleFiles(".claude/rules", ".md", lambda globs: f"paths: {json.dumps(globs, ensure_ascii=False)}"),
    transcript_folder=".claude",
    find_transcripts=_claude_transcripts,
    find_notes=_claude_notes,
    # `--bare` would not use a subscription's login, and `--safe-mode` does.
    headless=Headless(
        (
            *("--print", "--output-format=json", "--safe-mode", "--tools=", "--strict-mcp-config"),
            *("--disable-slash-commands", "--no-session-persistence", "--system-prompt=Answer with JSON alone."),
        ),
        login="claude auth login",
    ),
)


# Cursor


def _cursor_result(event: str, output: str) -> dict[str, Any]:
    if event == "postToolUseFailure":
        return {"error_message": output, "failure_type": "error"}
    return {"tool_output": json.dumps({"exitCode": 1, "stdout": output})}


_CURSOR = Client(
    title="Cursor",
    config=JsonConfig(".cursor/mcp.json", table="mcpServers", entry=_SERVE_WORKSPACE),
    hooks=JsonHooks(
        ".cursor/hooks.json",
        (
            Hook("sessionStart", "session-start", timeout=30),
            Hook("preToolUse", "guard", timeout=30),
            Hook("postToolUse", "tool", timeout=30),
            Hook("postToolUseFailure", "tool", timeout=30),
            Hook("preCompact", "pre-compact", timeout=10),
            Hook("stop", "stop", timeout=10),
        ),
        grouped=False,
        version=1,
        was_bare_on_windows=True,
    ),
    hook_format=HookFormat(
        common=lambda folder, home: {"workspace_roots": [folder], "transcript_path": None},
        shell_tool="Shell",
        result=_cursor_result,
        context_at=("additional_context",),
        decision_at=("permission",),
    ),
    signs=(".cursor", ".cursorrules"),
    program="cursor",
    mcp_name="cursor-vscode",
    shows_structured=True,
    other_hooks=(Hook("beforeSubmitPrompt", "prompt", timeout=30),),
    reply=lambda text, event: {"additional_context": text},
    ignored_hooks=("prompt",),  # It runs the one of Claude Code's set-up all the same.
    unawaited_hooks=("session-start",),
    # It accepts the answer `ask` here, but then runs the call.
    stop=lambda reason, decision: {"permission": decision, "user_message": reason, "agent_message": reason},
    is_sender=lambda payload: "workspace_roots" in payload,
    shell_variable="CURSOR_AGENT",
    other_instructions=(".cursorrules",),
    rule_files=RuleFiles(".cursor/rules", ".mdc", lambda globs: f"globs: {','.join(globs)}\nalwaysApply: false"),
    transcript_folder=".cursor",
)


# GitHub Copilot: its CLI, and VS Code, which is moving to the CLI's runtime. Both run the hooks of one file.

_COPILOT_HOOKS = JsonHooks(
    ".github/hooks/okf.json",
    (_SESSION_START, _PROMPT, _GUARD, _TOOL, _PRE_COMPACT, Hook("Stop", "stop", timeout=10)),
    grouped=False,
    # The first of each pair is the CLI's, and the second VS Code's.
    override_keys={"win32": ("powershell", "windows"), "linux": ("bash", "linux"), "darwin": ("bash", "osx")},
)


def _copilot_reply(text: str, event: str) -> dict[str, Any]:
    """Build a reply for both of Copilot's runtimes. The CLI's reads only the top level, and VS Code's own the rest."""
    return {"additionalContext": text} | standard_reply(text, event)


def _copilot_home() -> Path:
    return _user_folder("COPILOT_HOME", "~/.copilot")


def _copilot_trust_step(project: Path) -> str | None:
    """Return what a person must do before Copilot CLI loads okf, if anything."""
    trusted = meta.texts(_load_settings(_copilot_home() / "config.json", jsonc.load).get("trustedFolders"))
    if any(str(folder) in trusted for folder in _covering_folders(project)):
        return None
    return "Start `copilot` here and trust the folder. Until then it ignores the project's hooks and servers."


def _copilot_obstacle(project: Path) -> str | None:
    """Return the step to take if a setting turns Copilot CLI's hooks off."""
    names = (".github/copilot/settings.local.json", ".github/copilot/settings.json")
    settings = {name: project / name for name in names} | {"your user settings": _copilot_home() / "settings.json"}
    return _hooks_turned_off({_COPILOT_HOOKS.file: project / _COPILOT_HOOKS.file}) or _hooks_turned_off(settings)


def _copilot_plugin(project: Path) -> Path | None:
    """Return the folder from which Copilot CLI loads the plugin, if that is enabled. It copies no local one."""
    path = _copilot_home() / "settings.json"
    if not _enables_plugin([path]):
        return None
    marketplace = meta.mapping(meta.mapping(_load_settings(path, jsonc.load).get("extraKnownMarketplaces")).get("okf"))
    clone = meta.text(meta.mapping(marketplace.get("source")).get("path"))
    return Path(clone, "plugin") if clone else _copilot_home() / "installed-plugins/okf/okf"


def _copilot_result(event: str, output: str) -> dict[str, Any]:
    if event == "PostToolUseFailure":
        return {"error": output}
    text = f"{output}\n<shellId: 0 completed with exit code 1>"
    return {"tool_result": {"result_type": "success", "text_result_for_llm": text}}


def _copilot_transcripts(project: Path) -> Iterator[Path]:
    """Yield the project's transcripts of Copilot CLI."""
    for path in _copilot_home().glob("session-state/*/events.jsonl"):
        if _is_in_project(_starting_folder(path), project):
            yield path


_COPILOT = Client(
    title="Copilot CLI",
    config=JsonConfig(".github/mcp.json", table="mcpServers", entry=_SERVE),
    hooks=_COPILOT_HOOKS,
    signs=(".github/copilot-instructions.md", ".github/copilot", ".github/mcp.json"),
    program="copilot",
    mcp_name="copilot-cli",
    aliases=("copilot-cli", "github-copilot"),
    includes=("vscode",),
    trust_step=_copilot_trust_step,
    obstacle=_copilot_obstacle,
    plugin=Plugin(_copilot_plugin, _PLUGIN_SERVERS, _CLAUDE_PLUGIN_HOOKS),
    hook_format=HookFormat(
        common=lambda folder, home: {"cwd": folder, "timestamp": _SOME_TIME},
        result=_copilot_result,
        context_at=("additionalContext",),
        shells=("bash",),
    ),
    reply=_copilot_reply,
    room=Room(10_240, "UTF-16 code units"),
    can_ask=True,
    is_sender=lambda payload: "timestamp" in payload and "transcript_path" not in payload,
    shell_variable="COPILOT_CLI",
    shows_structured=True,
    other_instructions=("copilot-instructions.md", "CLAUDE.md", "GEMINI.md"),
    transcript_folder="session-state",
    find_transcripts=_copilot_transcripts,
    transcript_of=lambda id: _copilot_home() / "session-state" / id / "events.jsonl",
)

_VSCODE = Client(
    title="VS Code",
    config=JsonConfig(".vscode/mcp.json", table="servers", entry={"type": "stdio", **_SERVE_WORKSPACE}),
    hooks=_COPILOT_HOOKS,
    signs=(".vscode",),
    program="code",
    mcp_name="Visual Studio Code",
    aliases=("vs-code", "code"),
    hook_format=HookFormat(
        common=lambda folder, home: {
            "cwd": folder,
            "timestamp": _SOME_TIME,
            "transcript_path": f"{home}/workspaceStorage/none.jsonl",
        },
        shell_tool="run_in_terminal",
    ),
    reply=_copilot_reply,
    can_ask=True,
    shell_variable="COPILOT_AGENT",
    shows_structured=True,
    other_instructions=("copilot-instructions.md",),
    rule_files=RuleFiles(
        ".github/instructions",
        ".instructions.md",
        lambda globs: f"applyTo: {json.dumps(','.join(globs), ensure_ascii=False)}",
    ),
    transcript_folder="workspaceStorage",
)


# Codex

# Codex passes a server only the variables that are named. Without these, it would use other folders than the hooks.
_VARIABLES_OF_0_2 = [
    *("OKF_ACTOR", "OKF_CACHE_DIR", "OKF_CONFIG", "OKF_ROOT", "OKF_SEMANTIC", "OKF_STATE_DIR"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "HF_HOME", "HF_HUB_CACHE"),
]
PASSED_VARIABLES = [*_VARIABLES_OF_0_2, "OKF_DATA_DIR", "OKF_DEBUG", "OKF_SOCKET_DIR", "HF_ENDPOINT", "HF_HUB_OFFLINE"]


# Codex allows no more time at the end.
_CODEX_HOOKS = (_SESSION_START, _PROMPT, _GUARD, _TOOL, _PRE_COMPACT, Hook("SessionEnd", "session-end", timeout=3))
_CODEX_TRUST_HOOKS = "Codex skips hooks that you have not trusted. Start `codex` here, and trust okf's with /hooks."


def _codex_user_config() -> dict[str, Any]:
    return _load_settings(_user_folder("CODEX_HOME", "~/.codex") / "config.toml", parse_toml)


def _codex_obstacle(project: Path) -> str | None:
    """Return the step to take if a setting turns Codex's hooks off. The project's overrides the user's."""
    own = _load_settings(project / ".codex/config.toml", parse_toml)
    for name, settings in ((".codex/config.toml", own), ("your user config", _codex_user_config())):
        is_enabled = meta.mapping(settings.get("features")).get("hooks")
        if is_enabled is not None:
            return None if is_enabled else f"Codex runs no hooks. Remove `features.hooks` from {name}."
    return None


def _codex_plugin(project: Path) -> Path | None:
    """Return the folder of Codex's newest copy of the plugin, if that is enabled."""
    if not meta.mapping(meta.mapping(_codex_user_config().get("plugins")).get(_PLUGIN_ID)).get("enabled"):
        return None
    copies = _user_folder("CODEX_HOME", "~/.codex").glob("plugins/cache/okf/okf/*/")
    return max(copies, key=os.path.getmtime, default=None)


def _codex_plugin_trust_step() -> str | None:
    """Return the step to take if the user has trusted none of the plugin's hooks."""
    states = meta.mapping(meta.mapping(_codex_user_config().get("hooks")).get("state"))
    return None if any(place.startswith(f"{_PLUGIN_ID}:") for place in states) else _CODEX_TRUST_HOOKS


def _codex_trust_step(project: Path) -> str | None:
    """Return what a person must do before Codex loads okf and runs its hooks, if anything."""
    config = _codex_user_config()
    projects = meta.mapping(config.get("projects"))
    if not any(
        meta.mapping(projects.get(str(folder))).get("trust_level") == "trusted" for folder in _covering_folders(project)
    ):
        return "Start `codex` here, trust the project, and then trust okf's hooks with /hooks."
    states = meta.mapping(meta.mapping(config.get("hooks")).get("state"))
    homes = [folder / ".codex" / "hooks.json" for folder in (project, _main_checkout(project))]
    for place, digest in codex_hooks(project):
        known = [meta.mapping(states.get(f"{home}:{place}")) for home in homes]
        if not any(state.get("trusted_hash") == digest and state.get("enabled", True) for state in known):
            return _CODEX_TRUST_HOOKS
    return None


def codex_hooks(project: Path) -> Iterator[tuple[str, str]]:
    """Yield each of okf's hooks as Codex records its trust: its place in the file, and a hash of what it runs."""
    events = meta.mapping(_load_settings(project / ".codex" / "hooks.json", jsonc.load).get("hooks"))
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


def _codex_refusal(project: Path, entry: dict[str, Any]) -> str | None:
    """Name the setting that makes Codex ask about okf's tools, or turns them off, if there is one."""
    for tool, settings in meta.mapping(entry.get("tools")).items():
        if meta.mapping(settings).get("approval_mode", "approve") != "approve":
            return f"{tool!r:.80} has its own `approval_mode` in .codex/config.toml"
    return "`enabled` is false in .codex/config.toml" if entry.get("enabled") is False else None


def _codex_key_step(entry: dict[str, Any], variable: str) -> str | None:
    """Say how to pass a variable to okf's server, unless Codex does so already."""
    if variable in meta.texts(entry.get("env_vars")) or variable in meta.mapping(entry.get("env")):
        return None
    return f'Codex hides {variable} from okf\'s server. Add "{variable}" to `env_vars` in .codex/config.toml.'


def _codex_transcripts(project: Path) -> Iterator[Path]:
    """Yield the project's transcripts of Codex, archived ones included."""
    for folder in ("sessions", "archived_sessions"):
        for path in (_user_folder("CODEX_HOME", "~/.codex") / folder).rglob("rollout-*.jsonl"):
            if _is_in_project(_starting_folder(path), project):
                yield path


def _codex_without_tools(folder: Path, run: Callable[..., str]) -> list[str]:
    """Return the arguments that turn off the user's MCP servers, and the tools that Codex's list of models grants.

    Codex has no switch for either. Ignoring the user's config would also ignore their choice of provider.
    """
    config = _codex_user_config()
    servers = ",".join(
        f"{json.dumps(name, ensure_ascii=False)}={{enabled=false}}" for name in meta.mapping(config.get("mcp_servers"))
    )
    no_tools = dict.fromkeys(("tool_mode", "multi_agent_version", "apply_patch_tool_type"))
    no_tools |= {"experimental_supported_tools": [], "supports_search_tool": False}
    models = [model | no_tools for model in json.loads(run("debug", "models"))["models"]]
    catalog = folder / "models.json"
    files.write(catalog, json.dumps({"models": models}).encode(), durable=False)
    return [f"--config=mcp_servers={{{servers}}}", f"--config=model_catalog_json={catalog}"]


_CODEX_FEATURES = (
    *("apps", "browser_use", "code_mode", "code_mode_only", "computer_use", "goals", "hooks", "image_generation"),
    *("memories", "multi_agent", "multi_agent_v2", "plugins", "request_permissions_tool", "shell_snapshot"),
    *(
        "shell_tool",
        "sleep_tool",
        "standalone_web_search",
        "token_budget",
        "tool_suggest",
        "unified_exec",
        "view_image",
    ),
)
_CODEX_HEADLESS_SETTINGS = (
    *(f"features.{name}=false" for name in _CODEX_FEATURES),
    *("tools.experimental_request_user_input.enabled=false", "tools.update_plan.enabled=false", "web_search=disabled"),
    *("skills.include_instructions=false", "project_doc_max_bytes=0", "project_root_markers=[]", "notify=[]"),
)

_CODEX = Client(
    title="Codex",
    config=TomlConfig(
        ".codex/config.toml",
        table="mcp_servers",
        entry=_SERVE,
        extras={"env_vars": PASSED_VARIABLES},
        earlier_extras={"env_vars": _VARIABLES_OF_0_2},
        approval={"default_tools_approval_mode": "approve"},
    ),
    hooks=JsonHooks(".codex/hooks.json", _CODEX_HOOKS, override_keys={"win32": ("commandWindows",)}),
    plugin=Plugin(
        _codex_plugin, _PLUGIN_SERVERS, JsonHooks("hooks/codex.json", _CODEX_HOOKS), _codex_plugin_trust_step
    ),
    hook_format=HookFormat(
        common=lambda folder, home: {"cwd": folder, "transcript_path": f"{home}/.codex/rollout-none.jsonl"},
        takes_plain_briefing=True,
        shells=("sh", "bash", "zsh"),
    ),
    signs=(".codex",),
    program="codex",
    mcp_name="codex-mcp-client",
    can_ask=False,  # It takes the answer `ask` for a fault of the hook, and runs the call.
    is_sender=lambda payload: Path(meta.text(payload.get("transcript_path"))).name.startswith("rollout-"),
    shell_variable="CODEX_THREAD_ID",
    preferred_files=("AGENTS.override.md",),
    shows_structured=True,
    trust_step=_codex_trust_step,
    obstacle=_codex_obstacle,
    refusal=_codex_refusal,
    key_step=_codex_key_step,
    room=Room(10_000, "bytes"),
    instructions_room=Room(32_768, "bytes"),
    transcript_folder=".codex",
    find_transcripts=_codex_transcripts,
    headless=Headless(
        (
            *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only"),
            *(f"--config={setting}" for setting in _CODEX_HEADLESS_SETTINGS),
        ),
        login="codex login",
        prepare=_codex_without_tools,
    ),
)


# Gemini CLI


# Its PreCompress comes before every request, and no event follows a compaction.
_GEMINI_HOOKS = (
    Hook("SessionStart", "session-start", timeout=30_000),
    Hook("BeforeAgent", "prompt", timeout=30_000),
    Hook("BeforeTool", "guard", timeout=30_000),
    Hook("AfterTool", "tool", timeout=30_000),
    Hook("SessionEnd", "session-end", timeout=10_000),
)


def _gemini_settings(project: Path) -> dict[str, Path]:
    """Return Gemini CLI's settings files by their names in a sentence. The first overrides the second."""
    return {
        ".gemini/settings.json": project / ".gemini/settings.json",
        "your user settings": _user_folder("GEMINI_CLI_HOME", "~") / ".gemini/settings.json",
    }


def _gemini_obstacle(project: Path) -> str | None:
    """Return the step to take if a setting turns Gemini CLI's hooks off, or keeps okf's server out."""
    for name, path in _gemini_settings(project).items():
        disabled = meta.texts(meta.mapping(_load_settings(path, jsonc.load).get("hooksConfig")).get("disabled"))
        if any(command.startswith("okf hook ") for command in disabled):
            return f"Gemini CLI skips a hook of okf. Take it out of `hooksConfig.disabled` in {name}."
    for name, path in _gemini_settings(project).items():
        is_enabled = meta.mapping(_load_settings(path, jsonc.load).get("hooksConfig")).get("enabled")
        if is_enabled is False:
            return f"{name} turns okf's hooks off. Remove `hooksConfig.enabled`."
        if is_enabled:
            break
    refusal = _gemini_refusal(project, {})
    return f"Gemini CLI does not start okf's server, since {refusal}." if refusal else None


def _gemini_plugin(project: Path) -> Path | None:
    """Return the folder from which Gemini CLI loads the plugin, unless the last rule for the project disables it."""
    extensions = _user_folder("GEMINI_CLI_HOME", "~") / ".gemini/extensions"
    enablement = meta.mapping(_load_settings(extensions / "extension-enablement.json", json.loads).get("okf"))
    rules = [one for one in meta.texts(enablement.get("overrides")) if fnmatchcase(f"{project}/", one.lstrip("!"))]
    if not (extensions / "okf").is_dir() or (rules and rules[-1].startswith("!")):
        return None
    origin = _load_settings(extensions / "okf/.gemini-extension-install.json", json.loads)
    return Path(meta.text(origin.get("source"))) if origin.get("type") == "link" else extensions / "okf"


def _gemini_trust_step(project: Path) -> str | None:
    """Return what a person must do before Gemini CLI loads okf, if anything."""
    folder = _user_folder("GEMINI_CLI_HOME", "~") / ".gemini"
    security = meta.mapping(_load_settings(folder / "settings.json", jsonc.load).get("security"))
    if meta.mapping(security.get("folderTrust")).get("enabled") is False:
        return None
    for path, level in _load_settings(folder / "trustedFolders.json", jsonc.load).items():
        trusted = Path(path).parent if level == "TRUST_PARENT" else Path(path)
        if level != "DO_NOT_TRUST" and project.is_relative_to(trusted):
            return None
    return "Start `gemini` here and trust the folder. Until then it ignores the project's settings."


def _gemini_refusal(project: Path, entry: dict[str, Any]) -> str | None:
    """Name the setting that keeps Gemini CLI from using okf's server, if there is one."""
    paths = _gemini_settings(project)
    servers = {name: meta.mapping(_load_settings(path, jsonc.load).get("mcp")) for name, path in paths.items()}
    for name, settings in servers.items():
        if "okf" in meta.texts(settings.get("excluded")):
            return f"`mcp.excluded` in {name} has okf"
    for name, settings in servers.items():
        if settings.get("allowed"):  # The project's list replaces the user's.
            return None if "okf" in meta.texts(settings["allowed"]) else f"`mcp.allowed` in {name} lacks okf"
    return None


def _gemini_key_step(entry: dict[str, Any], variable: str) -> str | None:
    """Say how to pass a variable to okf's server, if Gemini CLI would take it for a secret and remove it."""
    looks_secret = re.search("(?i)KEY|TOKEN|SECRET|PASSW|AUTH|CRED|PRIVATE|CERT", variable)
    if not looks_secret or variable in meta.mapping(entry.get("env")):
        return None
    setting = f'"{variable}": "${variable}"'
    return f"Gemini CLI hides {variable} from okf's server. Add {setting} to its `env` in .gemini/settings.json."


def _gemini_transcripts(project: Path) -> Iterator[Path]:
    """Yield the project's transcripts of Gemini CLI.

    A project's folder there names its root in a file. Earlier versions named the folder by a hash of the root.
    """
    for folder in (_user_folder("GEMINI_CLI_HOME", "~") / ".gemini/tmp").glob("*/"):
        root = ""
        with suppress(OSError):
            root = os.fsdecode((folder / ".project_root").read_bytes()).strip()
        if _is_in_project(root, project) or folder.name == hashlib.sha256(os.fsencode(project)).hexdigest():
            yield from folder.glob("chats/session-*.json*")


_GEMINI_HEADLESS_SETTINGS = {
    "tools": {"core": [], "discoveryCommand": ""},
    "hooksConfig": {"enabled": False},
    "skills": {"enabled": False},
    "experimental": {"enableAgents": False, "autoMemory": False},
    "context": {"fileName": "none", "includeDirectoryTree": False},
}

_GEMINI = Client(
    title="Gemini CLI",
    config=JsonConfig(".gemini/settings.json", table="mcpServers", entry=_SERVE, approval={"trust": True}),
    hooks=JsonHooks(".gemini/settings.json", _GEMINI_HOOKS, was_bare_on_windows=True),
    plugin=Plugin(
        _gemini_plugin,
        JsonConfig("gemini-extension.json", table="mcpServers", entry=_SERVE),
        JsonHooks("hooks/hooks.json", _GEMINI_HOOKS),
    ),
    hook_format=HookFormat(
        common=lambda folder, home: {
            "cwd": folder,
            "timestamp": _SOME_TIME,
            "transcript_path": f"{home}/.gemini/none.jsonl",
        },
        shell_tool="run_shell_command",
        result=lambda event, output: {"tool_response": {"llmContent": f"Output: {output}\nExit Code: 1"}},
        decision_at=("decision",),
        shells=("bash",),
    ),
    signs=(".gemini", "GEMINI.md"),
    program="gemini",
    mcp_name="gemini-cli-mcp-client",
    aliases=("gemini-cli",),
    stop=lambda reason, decision: {"decision": decision, "reason": reason},
    can_ask=False,  # The answer `ask` would also put to the user a call that their own policy denies.
    is_sender=lambda payload: payload.get("hook_event_name") in ("BeforeAgent", "BeforeTool", "AfterTool"),
    shell_variable="GEMINI_CLI",
    instructions_file="GEMINI.md",
    trust_step=_gemini_trust_step,
    obstacle=_gemini_obstacle,
    refusal=_gemini_refusal,
    key_step=_gemini_key_step,
    room=UNLIMITED,
    escapes_angle_brackets=True,
    instructions_setting=("context", "fileName"),
    importing_files=("GEMINI.md",),
    transcript_folder=".gemini",
    find_transcripts=_gemini_transcripts,
    # It takes an empty list for all servers, so one is named that does not exist. It always saves a transcript.
    headless=Headless(
        ("--output-format=json", "--extensions=none", "--allowed-mcp-server-names=none"),
        login="gemini",
        files={".gemini/settings.json": json.dumps(_GEMINI_HEADLESS_SETTINGS), "system.md": "Answer with JSON alone."},
        environment={"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SYSTEM_MD": "system.md"},
    ),
)


# opencode

_OPENCODE = Client(
    title="opencode",
    config=JsonConfig(
        "opencode.json",
        table="mcp",
        entry={"type": "local", "command": ["okf", "serve"]},
        env_key="environment",
        alternative="opencode.jsonc",
        schema="https://opencode.ai/config.json",
    ),
    hooks=PluginFile(".opencode/plugins/okf.js", source="opencode.js"),
    hook_format=HookFormat(common=lambda folder, home: {"client": "opencode", "cwd": folder}, shell_tool="bash"),
    signs=(".opencode", "opencode.json", "opencode.jsonc"),
    program="opencode",
    mcp_name="opencode",
    room=UNLIMITED,
    is_sender=lambda payload: payload.get("client") == "opencode",
    shell_variable="OPENCODE",
)


# The table, and questions about it

# The first client gives the defaults: the rule files of a project that uses no client, and the names of events.
CLIENTS = {
    "claude-code": _CLAUDE_CODE,
    "cursor": _CURSOR,
    "vscode": _VSCODE,
    "codex": _CODEX,
    "gemini": _GEMINI,
    "opencode": _OPENCODE,
    "copilot": _COPILOT,
}


def named(names: Iterable[str]) -> dict[str, Client]:
    """Look up clients by name or alias. Return each once, in the order given."""
    return {name: CLIENTS[name] for name in (_canonical_name(given.lower()) for given in names)}


def with_included(clients: dict[str, Client]) -> dict[str, Client]:
    """Return these clients, and those that are set up along with them."""
    return clients | named(name for client in clients.values() for name in client.includes)


def _canonical_name(given: str) -> str:
    """Return the key in `CLIENTS` for a name or alias, or raise InvalidInput."""
    for name, client in CLIENTS.items():
        if given == name or given in client.aliases:
            return name
    hint = suggest(given, CLIENTS) or f" Use {', '.join(CLIENTS)} or git."
    raise InvalidInput(f"Unknown client {given!r}.{hint}")


def introduced_as(mcp_name: str) -> Client | None:
    """Find the client that gives this name to an MCP server.

    An edition may follow the name, as in `Visual Studio Code - Insiders`.
    """
    name = mcp_name.partition(" - ")[0]
    return next((client for client in CLIENTS.values() if client.mcp_name == name), None)


def room_for(name: str | None, hook: str) -> Room:
    """Return how much of a hook's text the named client gives its model."""
    client = CLIENTS.get(name or "")
    if not client:
        return SMALLEST_ROOM
    return Room(0) if hook in client.ignored_hooks else client.room


def awaits(name: str | None, hook: str) -> bool:
    """Tell whether the named client waits for a hook's text before it asks its model."""
    return name not in CLIENTS or hook not in CLIENTS[name].unawaited_hooks


def detect(project: Path) -> dict[str, Client]:
    """Return the clients whose files the project has, or failing that, those that are installed."""
    used = [name for name, client in CLIENTS.items() if any((project / sign).exists() for sign in client.signs)]
    return named(used or [name for name, client in CLIENTS.items() if shutil.which(client.program)])


def installed_plugins(project: Path) -> dict[str, Path]:
    """Return the folder of okf's plugin for each client that would load it in this project."""
    folders = {name: client.plugin.find(project) for name, client in CLIENTS.items() if client.plugin}
    return {name: folder for name, folder in folders.items() if folder}


def instruction_files() -> list[str]:
    """List the files that may hold okf's advice: AGENTS.md, and each client's own."""
    return [SHARED_FILE, *(client.instructions_file for client in CLIENTS.values() if client.instructions_file)]


def always_loaded_files() -> set[str]:
    """Return the names of the files that some client gives its model in every conversation."""
    return {*instruction_files(), *(name for client in CLIENTS.values() for name in client.other_instructions)}


def all_rule_files() -> list[RuleFiles]:
    """List the kinds of rule file of all clients."""
    return [client.rule_files for client in CLIENTS.values() if client.rule_files]


def rule_files_in_use(project: Path) -> list[RuleFiles]:
    """List the kinds of rule file of the clients whose files the project has. Without any, give the first kind."""
    used = []
    for client in CLIENTS.values():
        kind = client.rule_files
        if kind and any((project / sign).exists() for sign in (*client.signs, kind.folder)):
            used.append(kind)
    return used or all_rule_files()[:1]


def all_hooks() -> Iterator[Hook]:
    """Yield the hooks of all clients. A plugin is left out, since it calls each hook by okf's own name."""
    for client in CLIENTS.values():
        if isinstance(client.hooks, JsonHooks):
            yield from client.hooks.hooks
        yield from client.other_hooks


def titles_with_transcripts() -> list[str]:
    """List the titles of the clients whose past conversations okf can find."""
    return [client.title for client in CLIENTS.values() if client.find_transcripts]


def in_words(names: Iterable[str], conjunction: str) -> str:
    """Join two or more names for a sentence, as in `a, b or c`."""
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}"
