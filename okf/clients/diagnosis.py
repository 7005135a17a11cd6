"""Start each client's server and run its hooks, as the client would.

The project's files come from a clone, so only the commands that okf itself writes are run.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from okf.clients import PROJECT_VARIABLES, TOOLS_VARIABLE, instructions
from okf.clients.configs import Found, Hook, JsonConfig, JsonHooks, PluginFile, TomlConfig, command_words, value_at
from okf.clients.edits import Edits
from okf.clients.registry import CLIENTS, Client
from okf.debug import suppress
from okf.errors import OkfError
from okf.format import meta
from okf.format.text import decode, is_utf8
from okf.render import BRIEFING_TITLE
from okf.store import config, files
from okf.version import __version__

PLATFORM = sys.platform  # on which clients choose their commands and their shell
_SECONDS = 60
_LEAST_SHARE_OF_TIMEOUT = 0.03  # of the one that okf writes. With less, a hook has under a second.
_AWAITED = ("session-start", "prompt", "guard", "tool")  # the hooks whose replies matter
_PROGRAM = "okf.exe" if sys.platform == "win32" else "okf"
_NOT_RUN = "not run, since its command is not one that okf writes"

# The one memory of the scratch project, and what must bring it
_MEMORY = "Renew the zebra certificate."
_ERROR = "ZebraCertificateExpired"
_GUARDED = "zebra-deploy"
_PLUGIN_SCRIPT_HOOKS = (
    Hook("SessionStart", "session-start", timeout=_SECONDS),
    Hook("UserPromptSubmit", "prompt", timeout=_SECONDS),
    Hook("PreToolUse", "guard", timeout=_SECONDS),
    Hook("PostToolUse", "tool", timeout=_SECONDS),
)


@dataclass
class Report:
    """What became of each trial, and the steps that a person should take."""

    outcomes: dict[str, str] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)


class _Failed(Exception):
    """A server or a hook did not work."""


class _Place(NamedTuple):
    """A project in which a hook is run, and the environment for it."""

    folder: Path
    environment: dict[str, str]


def program_on_path(name: str = _PROGRAM) -> str | None:
    """Find a program on the PATH, but never in the working directory, where Windows would look first."""
    return next(filter(None, (shutil.which(os.path.join(folder, name)) for folder in _absolute_path())), None)


def _absolute_path() -> list[str]:
    """List the folders of the PATH, without the relative ones, in which a clone could put a program."""
    return list(filter(os.path.isabs, os.get_exec_path()))


def _environment() -> dict[str, str]:
    """Return the environment for a trial. An actor of its own keeps the briefing from counting as read."""
    kept = {name: value for name, value in os.environ.items() if name not in PROJECT_VARIABLES}
    return kept | {"PATH": os.pathsep.join(_absolute_path()), "OKF_ACTOR": "process:okf-check"}


def wrong_program() -> str | None:
    """Return the step to take if `okf` on the PATH is not this okf."""
    program = program_on_path()
    if not program:
        return "`okf` is not on the PATH, where clients look for it. Install it with `uv tool install`."
    printed = ""
    with suppress(OSError, subprocess.SubprocessError):
        printed = _run([program, "--version"], _Place(Path.cwd(), _environment())).stdout.strip()
    if printed == f"okf, version {__version__}":
        return None
    if printed.startswith("okf, version "):
        return f"Clients start {program}, which is {printed[:40]}. Upgrade it, or put this okf ahead of it on the PATH."
    return f"Clients start {program}, which is another program named okf. Put this okf ahead of it on the PATH."


def check(project: Path, names: list[str], plugins: Mapping[str, Path]) -> Report:
    """Try the server and the hooks that these clients have from the project, and from the folders of their plugins."""
    report = Report()
    step = wrong_program()
    if step:
        report.steps.append(step)
        report.outcomes = dict.fromkeys([*names, *plugins], "cannot start okf")
        return report
    with tempfile.TemporaryDirectory(prefix="okf-check-", ignore_cleanup_errors=True) as folder:
        real = _Place(project, _environment())
        scratch = _scratch_project(Path(os.path.realpath(folder)))
        for name in names:
            client = CLIENTS[name]
            trust_step = client.trust_step(project) if shutil.which(client.program) else None
            trial = _Trial(client, client.config, client.hooks, Edits(project), real, scratch)
            _record(report, name, trial, [*obstacles(project, client), trust_step], "run `okf setup`")
        for name, plugin_folder in plugins.items():
            client = CLIENTS[name]
            plugin = client.plugin
            assert plugin, "Only a client that takes the plugin has a folder for it."
            trial = _Trial(client, plugin.config, plugin.hooks, Edits(plugin_folder), real, scratch)
            steps = [client.obstacle(project), plugin.trust_step()]
            _record(report, f"{name} plugin", trial, steps, "update the plugin")
    report.steps = list(dict.fromkeys(report.steps))
    return report


def _record(report: Report, name: str, trial: "_Trial", steps: list[str | None], renewal: str) -> None:
    """Run a trial, and add its outcomes to the report.

    While any of the `steps` is to be taken, nothing is working. `renewal` says how to get the client's files anew.
    """
    pending = [step for step in steps if step]
    working = f"answering, but {trial.client.title} needs the next step" if pending else "working"
    parts: list[tuple[str, Callable[[str], str], str]] = [
        ("server", trial.try_server, "Run `okf serve` to see why, or reinstall okf."),
        ("hooks", trial.try_hooks, "Run `okf setup` again or update the plugin, or reinstall okf."),
    ]
    for part, run, remedy in parts:
        try:
            outcome = report.outcomes[f"{name} {part}"] = run(working)
            if not outcome.startswith(working):
                report.steps.append(f"If you have changed okf's {part} by hand, undo that. Then {renewal}.")
        except (_Failed, OkfError, OSError, ValueError, subprocess.SubprocessError) as error:
            report.outcomes[f"{name} {part}"] = f"failing: {error}"
            report.steps.append(f"The {part} of {name} failed. {remedy}")
    report.steps += pending


def _scratch_project(folder: Path) -> _Place:
    """Make a project whose one memory must come at a prompt and after a command, and must stop another command.

    The real project may have no such memory. The user's config, state and personal vault are kept out of it.
    """
    project = folder / "project"
    (project / ".memory").mkdir(parents=True)
    (folder / "config.toml").touch()
    own_folders = {f"OKF_{kind}_DIR": str(folder / kind.lower()) for kind in ("STATE", "CACHE", "DATA")}
    environment = _environment() | own_folders | {"OKF_CONFIG": str(folder / "config.toml"), "OKF_SEMANTIC": "0"}
    environment.pop("OKF_ROOT", None)
    place = _Place(project, environment)
    with suppress(OSError, subprocess.SubprocessError):  # The hooks then fail, and say why.
        _run([str(program_on_path()), "put", "zebra", _MEMORY, "--when", _ERROR, "--guard-command", _GUARDED], place)
    return place


def obstacles(project: Path, client: Client) -> list[str]:
    """List what keeps a client from loading files that okf itself can read."""
    steps = []
    config_file = client.config.file_in(project)
    for name in dict.fromkeys([config_file, client.hooks.file]):
        with suppress(OSError):
            data, _ = files.read(os.path.realpath(project / name))
            if not is_utf8(decode(data).bom):
                steps.append(f"Clients cannot read {name}. Save it as UTF-8.")
    if client.config.okf_entry(Edits(project).text(config_file)).get("enabled") is False:
        steps.append(f"okf's server is turned off in {config_file}. Remove its `enabled` setting.")
    step = client.obstacle(project)
    return [*steps, step] if step else steps


def losses(project: Path, client: Client) -> list[str]:
    """List the steps to take where a client loads okf, but keeps the user's key from it or cuts its instructions."""
    edits = Edits(project)
    steps = []
    with suppress(OkfError, ValueError):
        steps.append(instructions.cut_off_step(edits, client))
        entry = client.config.okf_entry(edits.text(client.config.file_in(project)))
        variable = config.load().embedding.api_key_env
        if variable and "command" in entry:
            steps.append(client.key_step(entry, variable))
    return [step for step in steps if step]


@dataclass
class _Trial:
    """The trial of the server and the hooks that a client has from the project's files, or from the plugin's."""

    client: Client
    config: JsonConfig | TomlConfig
    hooks: JsonHooks | PluginFile
    files: Edits
    real: _Place
    scratch: _Place

    def try_server(self, working: str) -> str:
        """Start the configured server, and say how it fares. `working` is the word for success."""
        entry = self.config.okf_entry(self.files.text(self.config.file_in(self.files.project)))
        words = command_words(entry)
        if not _is_plain_serve(words):
            return _NOT_RUN if entry else "missing"
        arguments = [word.replace("${workspaceFolder}", str(self.real.folder)) for word in words[1:]]
        # No other variable is taken from the entry, since one such as PYTHONPATH would run a clone's code.
        environment = os.environ | {TOOLS_VARIABLE: self.config.tools_in(entry)}
        tools = _count_tools([str(program_on_path()), *arguments], self.real.folder, environment)
        return f"{working}, with {tools} tools"

    def try_hooks(self, working: str) -> str:
        """Run each configured hook, and say how they fare. `working` is the word for success."""
        text = self.files.text(self.hooks.file)
        if not isinstance(self.hooks, JsonHooks):
            if not text:
                return "missing"
            if self.hooks.added(text) == text != self.hooks.added(""):
                return "not run, since the plugin was changed by hand"
            for hook in _PLUGIN_SCRIPT_HOOKS:
                self._try_command(hook, _without_shell(hook))
            return working if self.hooks.runs_guards(text) else "the hook for guards is missing"
        outcomes = {}
        for hook in self.hooks.hooks:
            found = next(self.hooks.find(text, hook), None)
            outcomes[hook.event] = self._try_entry(self.hooks, found) if found else "missing"
        events: dict[str, list[str]] = {}
        for event, outcome in outcomes.items():
            if outcome:
                events.setdefault(outcome, []).append(event)
        return "; ".join(f"{', '.join(names)} {outcome}" for outcome, names in events.items()) or working

    def _try_entry(self, hooks: JsonHooks, found: Found) -> str | None:
        """Run an entry's whole command in the client's shell. Return why it was not run, or is not always, if so."""
        hook = found.hook
        commands = hooks.commands_on(PLATFORM, found)
        if not {hook.command, hook.earlier_command, hook.bare_command, f"okf hook {hook.name}"}.issuperset(commands):
            return _NOT_RUN
        for command in commands:
            self._try_command(hook, [*self._shell(), command])
        timeout = found.entry.get("timeout")
        if isinstance(timeout, int | float) and timeout < hook.timeout * _LEAST_SHARE_OF_TIMEOUT:
            return f"may be cut short, since its timeout is {timeout} where okf writes {hook.timeout}"
        if found.entry.get("async") is True and hook.name in _AWAITED:
            return "is not waited for, since it is async"
        if hooks.grouped and found.entry.get("type") != "command":
            return 'is skipped, since it lacks "type": "command"'
        return None if found.matcher in ("", "*", ".*") else f"runs only for {found.matcher!r:.80}"

    def _shell(self) -> list[str]:
        """Return the start of the command line by which the client has a shell run a hook."""
        if PLATFORM == "win32":
            names: tuple[str, ...] = ("pwsh.exe", "powershell.exe", "pwsh")
            options = ["-NoProfile", "-NonInteractive", "-Command"]
        else:
            names = self.client.hook_format.shells
            own = os.path.basename(os.environ.get("SHELL", ""))
            names = (own, *names) if own in names else names
            options = ["-c"]
        shell = next(filter(None, map(program_on_path, names)), None)
        if not shell:
            raise _Failed(f"{names[0]} is not on the PATH")
        return [shell, *options]

    def _try_command(self, hook: Hook, command: list[str]) -> None:
        """Send a command the client's payload, and raise `_Failed` unless the client would take its reply.

        The payload names no conversation, so the hook leaves no state.
        """
        place = self.real if hook.name == "session-start" else self.scratch
        payload = json.dumps(self._payload(hook, place.folder))
        fault = self._fault(hook, _run(command, place, payload))
        if fault:  # The whole command hides okf's own errors.
            cause = _run(_without_shell(hook), place, payload).stderr.strip()
            raise _Failed(f"{hook.event}: {(cause or fault)[-300:]}")

    def _payload(self, hook: Hook, folder: Path) -> dict[str, Any]:
        """Build what the client sends at an event, so that it calls for the scratch project's memory."""
        form = self.client.hook_format
        payload = {"hook_event_name": hook.event, **form.common(str(folder), str(self.scratch.folder.parent))}
        if hook.name == "prompt":
            payload["prompt"] = f"Why do I get {_ERROR}?"
        elif hook.name == "guard":
            payload |= {"tool_name": form.shell_tool, "tool_input": {"command": _GUARDED}}
        elif hook.name == "tool":
            payload |= {"tool_name": form.shell_tool, "tool_input": {"command": "make"}}
            payload |= form.result(hook.event, _ERROR)
        return payload

    def _fault(self, hook: Hook, done: subprocess.CompletedProcess[str]) -> str | None:
        """Say what is wrong with a hook's reply, if anything."""
        if done.returncode or done.stderr.strip():
            return done.stderr.strip() or f"exit code {done.returncode}"
        form = self.client.hook_format
        if form.takes_plain_briefing and done.stdout.startswith(f"# {BRIEFING_TITLE}"):
            return None
        try:
            complaint = meta.text(value_at(done.stdout, ["systemMessage"]))
            context = meta.text(value_at(done.stdout, form.context_at))
            decision = value_at(done.stdout, form.decision_at)
        except ValueError:
            return "its reply is not JSON"
        if complaint:
            return complaint
        if hook.name == "session-start" and BRIEFING_TITLE not in context:
            return f"{self.client.title} finds no briefing in its reply"
        if hook.name in ("prompt", "tool") and _MEMORY not in context:
            return f"{self.client.title} finds no memory in its reply"
        if hook.name == "guard" and decision != "deny":
            return f"its reply does not make {self.client.title} stop a guarded call"
        return None


def _without_shell(hook: Hook) -> list[str]:
    """Return the command line that runs a hook directly."""
    return [str(program_on_path()), "hook", hook.name, "--json"]


def _is_plain_serve(words: list[str]) -> bool:
    """Tell whether a command is `okf serve` with no option that chooses a folder, a vault or an address."""
    options = " ".join(words[2:])
    for harmless in ("--root ${workspaceFolder}", "--tools core", "--tools all", "--tools everyday", "--read-only"):
        options = options.replace(harmless, "")
    return words[:2] == ["okf", "serve"] and not options.strip()


def _run(command: list[str], place: _Place, given: str = "") -> subprocess.CompletedProcess[str]:
    """Run a command with this input, and capture its output."""
    return subprocess.run(
        command,
        cwd=place.folder,
        env=place.environment,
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
