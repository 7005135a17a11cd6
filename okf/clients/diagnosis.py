"""Start each client's server and run its hooks, as the client would.

The project's files come from a clone, so only the commands that okf itself writes are run.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TextIO

from okf.clients import TOOLS_VARIABLE
from okf.clients.configs import Hook, JsonHooks, command_words
from okf.clients.edits import Edits
from okf.clients.registry import CLIENTS, Client
from okf.debug import suppress
from okf.errors import OkfError
from okf.format import meta
from okf.format.text import decode, is_utf8
from okf.render import BRIEFING_TITLE
from okf.store import files
from okf.version import __version__

_SECONDS = 60
_PROGRAM = "okf.exe" if sys.platform == "win32" else "okf"
_NOT_RUN = "not run, since its command is not one that okf writes"


@dataclass
class Report:
    """What became of each trial, and the steps that a person should take."""

    outcomes: dict[str, str] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)


class _Failed(Exception):
    """A server or a hook did not work."""


def program_on_path() -> str | None:
    """Find `okf` on the PATH, but never in the working directory, where Windows would look first."""
    folders = filter(os.path.isabs, os.get_exec_path())
    return next(filter(None, (shutil.which(os.path.join(folder, _PROGRAM)) for folder in folders)), None)


def wrong_program() -> str | None:
    """Return the step to take if `okf` on the PATH is not this okf."""
    program = program_on_path()
    if not program:
        return "`okf` is not on the PATH, where clients look for it. Install it with `uv tool install`."
    printed = ""
    with suppress(OSError, subprocess.SubprocessError):
        printed = _run([program, "--version"], None, "").stdout.strip()
    if printed == f"okf, version {__version__}":
        return None
    if printed.startswith("okf, version "):
        return f"Clients start {program}, which is {printed[:40]}. Upgrade it, or put this okf ahead of it on the PATH."
    return f"Clients start {program}, which is another program named okf. Put this okf ahead of it on the PATH."


def check(project: Path, names: list[str]) -> Report:
    """Try the server and the hooks of each of these clients."""
    report = Report()
    step = wrong_program()
    if step:
        report.steps.append(step)
        report.outcomes = dict.fromkeys(names, "cannot start okf")
        return report
    for name in names:
        trial = _Trial(project, CLIENTS[name])
        for part, run, command in (("server", trial.server, "serve"), ("hooks", trial.hooks, "hook session-start")):
            try:
                report.outcomes[f"{name} {part}"] = run()
            except (_Failed, OkfError, OSError, ValueError, subprocess.SubprocessError) as error:
                report.outcomes[f"{name} {part}"] = f"failing: {error}"
                report.steps.append(f"The {part} of {name} failed. Run `okf {command}` to see why, or reinstall okf.")
        report.steps += obstacles(project, CLIENTS[name])
        step = CLIENTS[name].trust_step(project) if shutil.which(CLIENTS[name].program) else None
        if step:
            report.steps.append(step)
    return report


def obstacles(project: Path, client: Client) -> list[str]:
    """List what keeps a client from loading files that okf itself can read."""
    steps = []
    config = client.config.file_in(project)
    for name in dict.fromkeys([config, client.hooks.file]):
        with suppress(OSError):
            data, _ = files.read(os.path.realpath(project / name))
            if not is_utf8(decode(data).bom):
                steps.append(f"Clients cannot read {name}. Save it as UTF-8.")
    if client.config.okf_entry(Edits(project).text(config)).get("enabled") is False:
        steps.append(f"okf's server is turned off in {config}. Remove its `enabled` setting.")
    return steps


@dataclass
class _Trial:
    """The trial of one client's set-up."""

    project: Path
    client: Client

    @cached_property
    def _files(self) -> Edits:
        return Edits(self.project)

    def server(self) -> str:
        """Start the configured server, and say whether it works."""
        config = self.client.config
        entry = config.okf_entry(self._files.text(config.file_in(self.project)))
        words = command_words(entry)
        if not _is_plain_serve(words):
            return _NOT_RUN
        arguments = [word.replace("${workspaceFolder}", str(self.project)) for word in words[1:]]
        # No other variable is taken from the entry, since one such as PYTHONPATH would run a clone's code.
        environment = os.environ | {TOOLS_VARIABLE: config.tools_in(entry)}
        tools = _count_tools([str(program_on_path()), *arguments], self.project, environment)
        return f"working, with {tools} tools"

    def hooks(self) -> str:
        """Run each configured hook, and say whether they work."""
        hooks = self.client.hooks
        text = self._files.text(hooks.file)
        if not isinstance(hooks, JsonHooks):
            if not text:
                return "missing"
            if hooks.added(text) == text != hooks.added(""):
                return "not run, since the plugin was changed by hand"
            self._run_hook(Hook("SessionStart", "session-start", timeout=_SECONDS))
            return "working"
        outcomes = {}
        for hook in hooks.hooks:
            found = next(hooks.find(text, hook), None)
            if not found:
                outcomes[hook.event] = "missing"
            elif not found.is_ours:
                outcomes[hook.event] = _NOT_RUN
            else:
                self._run_hook(hook)
        return "; ".join(f"{event} {outcome}" for event, outcome in outcomes.items()) or "working"

    def _run_hook(self, hook: Hook) -> None:
        """Run `okf hook` as a client would, and raise `_Failed` if it complains, or gives no briefing at a start.

        It runs without the `||` part that would hide its fault. It gets no conversation, so it leaves no state.
        """
        payload = {"hook_event_name": hook.event, "cwd": str(self.project)}
        done = _run([str(program_on_path()), "hook", hook.name, "--json"], self.project, json.dumps(payload))
        complaint = done.stderr.strip()
        with suppress(ValueError):
            complaint = meta.text(meta.mapping(json.loads(done.stdout)).get("systemMessage")) or complaint
        if complaint or done.returncode:
            raise _Failed(f"{hook.event}: {complaint[-300:] or f'exit code {done.returncode}'}")
        if hook.name == "session-start" and BRIEFING_TITLE not in done.stdout:
            raise _Failed(f"{hook.event} gave no briefing")


def _is_plain_serve(words: list[str]) -> bool:
    """Tell whether a command is `okf serve` with no option that chooses a folder, a vault or an address."""
    options = " ".join(words[2:])
    for harmless in ("--root ${workspaceFolder}", "--tools core", "--tools all", "--tools everyday", "--read-only"):
        options = options.replace(harmless, "")
    return words[:2] == ["okf", "serve"] and not options.strip()


def _run(command: list[str], folder: Path | None, given: str) -> subprocess.CompletedProcess[str]:
    """Run a command with this input, and capture its output."""
    return subprocess.run(
        command,
        cwd=folder,
        # An actor of its own keeps the briefing from counting as read.
        env=os.environ | {"OKF_ACTOR": "process:okf-check"},
        input=given,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_SECONDS,
    )


def _count_tools(command: list[str], folder: Path, environment: dict[str, str]) -> int:
    """Start a server, and count the tools that it lists. If it fails, report the last line of its errors."""
    import anyio
    import mcp  # It is slow to load, and only `okf status --check` comes here.

    server = mcp.StdioServerParameters(command=command[0], args=command[1:], cwd=folder, env=environment)

    async def count(errors: TextIO) -> int:
        with anyio.fail_after(_SECONDS):
            async with mcp.Client(mcp.stdio_client(server, errors)) as client:
                return len((await client.list_tools()).tools)

    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
        try:
            return anyio.run(count, errors)
        except (ExceptionGroup, mcp.MCPError, TimeoutError):
            errors.seek(0)
            last_line = errors.read().strip().rpartition("\n")[2]
            raise _Failed(last_line[-300:] or "it gave no answer") from None
