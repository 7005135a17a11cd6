"""Whether a client will load okf, as its own files say. Mostly that is a matter of trust, which okf never grants.

Each `in_` function gives the step that is still to be taken, if there is one. Each `refusal_in_` function takes okf's
server entry too, and gives the setting that overrides the approval of its tools, if there is one.
"""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from okf.format import jsonc, meta
from okf.format.text import decode
from okf.store import files, git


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
