"""The committed hook commands, in each shell that a client may use. A shell that is not installed is skipped."""

import json
import os
import shutil
import subprocess

import pytest

from okf.clients import diagnosis, registry
from okf.clients.configs import HOW_TO_INSTALL
from tests.support import CHECKOUT, plant, posix_only

pytestmark = posix_only

POWERSHELL = ["pwsh", "-NoProfile", "-NonInteractive", "-Command"]
# How each client has a shell run a command, which stands in place of COMMAND.
WAYS = {
    "sh": ["sh", "-c", "COMMAND"],
    "bash": ["bash", "-c", "COMMAND"],
    "zsh": ["zsh", "-c", "COMMAND"],
    "powershell": [*POWERSHELL, "COMMAND"],
    "powershell-gemini": [*POWERSHELL, "COMMAND; if ($LASTEXITCODE -ne 0) { exit $LASTEXITCODE }"],
    "powershell-cursor": [*POWERSHELL, "[Console]::In.ReadToEnd() | & { $input | COMMAND }"],
}
PROGRAMS = {
    "present": 'echo noise >&2; read -r line; echo "$2 $line"',
    "absent": None,
    "another": "echo usage >&2; exit 2",
}
HOOKS = {hook.name: hook for hook in registry.all_hooks()}


def installed(shell):
    """Return a shell's path. PowerShell is slow to start, so it is used only if TEST_POWERSHELL is set."""
    if shell == "pwsh" and not os.environ.get("TEST_POWERSHELL"):
        pytest.skip("TEST_POWERSHELL is not set")
    return shutil.which(shell) or pytest.skip(f"{shell} is not installed")


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("way", WAYS)
def test_a_command_passes_the_payload_and_never_fails(tmp_path, way, program):
    shell, *arguments = WAYS[way]
    folder = tmp_path / "bin"
    if PROGRAMS[program]:
        plant(folder, {"okf": f"#!/bin/sh\n{PROGRAMS[program]}\n"})
        (folder / "okf").chmod(0o755)
    for name in ("session-start", "guard"):  # The others have the form of the second.
        done = subprocess.run(
            [installed(shell), *(word.replace("COMMAND", HOOKS[name].command) for word in arguments)],
            input='{"a": 1}\n',
            env=os.environ | {"PATH": f"{folder}:/usr/bin:/bin"},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        if program == "present":
            assert done.stdout == f'{name} {{"a": 1}}\n'
        elif name == "session-start" and (program == "absent" or shell != "pwsh"):
            assert json.loads(done.stdout) == {"systemMessage": HOW_TO_INSTALL}
        else:
            assert done.stdout == ""


def test_the_plugin_has_the_same_commands():
    for path in (CHECKOUT / "plugin/hooks").iterdir():
        commands = {group["hooks"][0]["command"] for (group,) in json.loads(path.read_bytes())["hooks"].values()}
        assert commands <= {hook.command for hook in HOOKS.values()}


def test_a_check_for_windows_runs_the_hooks_in_powershell(cli, monkeypatch):
    installed("pwsh")
    monkeypatch.setattr(diagnosis, "PLATFORM", "win32")
    cli("setup", "gemini")
    assert cli.json("status", "--check")["client_checks"]["gemini hooks"] == "working"
