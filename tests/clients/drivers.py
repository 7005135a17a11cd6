"""Run the pinned copy of each client against the scripted model, with an empty environment and a home of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from okf.clients import registry
from tests.clients.model import Model, Step, strings
from tests.support import plant

FOLDER = Path(__file__).parent
PROGRAMS = FOLDER / "node_modules" / ".bin"


class Driver:
    name: str  # as `okf setup` knows it
    program: str
    prefix: str  # of okf's tools

    def __init__(self, project, home):
        self.project = project
        self.home = home
        self.model = Model()
        path = [PROGRAMS, Path(sys.executable).parent, "/usr/bin", "/bin"]
        self.environment = {
            "HOME": str(home),
            "PATH": os.pathsep.join(map(str, path)),
            "LANG": "C.UTF-8",
            "OKF_SEMANTIC": "0",
            "OKF_SOCKET_DIR": os.environ["OKF_SOCKET_DIR"],
        }
        self.flags = []
        self.prepare()

    def prepare(self):
        """Point the client at the model, and trust the project as a person does at the first start."""
        raise NotImplementedError

    def arguments(self, prompt, *, resume):
        raise NotImplementedError

    def trust_hooks(self):
        """Only Codex asks for this apart from the project."""

    def shell(self, command):
        raise NotImplementedError

    def replace(self, path, old, new):
        """The steps that replace one line of a file with the client's own tools."""
        raise NotImplementedError

    def add_plugin(self, marketplace):
        raise NotImplementedError

    def tool(self, name, **arguments):
        return Step(self.prefix + name, arguments)

    def log_out(self):
        """Take the client's key away."""
        self.environment = {name: value for name, value in self.environment.items() if not name.endswith("_KEY")}

    def okf(self, *arguments, cwd=None, code=0):
        """Run the command as this user. Returns its output, or its errors if it is to fail."""
        command = [sys.executable, "-m", "okf", *arguments]
        done = subprocess.run(
            command,
            cwd=cwd or self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr
        return done.stderr if code else done.stdout

    def okf_at_terminal(self, *arguments):
        """Run the command as this user does by hand."""
        screen, terminal = os.openpty()
        command = [sys.executable, "-m", "okf", *arguments]
        subprocess.run(command, cwd=self.project, env=self.environment, stdin=terminal, stdout=terminal, check=True)
        os.close(screen)
        os.close(terminal)

    def run(self, *arguments, cwd=None):
        folder = cwd or self.project
        return subprocess.run(
            [PROGRAMS / self.program, *arguments],
            cwd=folder,
            env=self.environment | {"PWD": str(folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=240,
        )

    def talk(self, prompt, *steps, cwd=None, resume=False, flags=()):
        """One headless turn. Returns all the text of its last request: what the model has seen by the end."""
        self.model.steps = list(steps)
        self.model.requests = []
        self.done = self.run(*self.arguments(prompt, resume=resume), *self.flags, *flags, cwd=cwd)
        assert self.done.returncode == 0, self.done.stdout + self.done.stderr
        assert self.model.steps == [], self.done.stdout + self.done.stderr
        return "\n".join(strings(self.model.requests[-1:]))


class ClaudeCode(Driver):
    name = "claude-code"
    program = "claude"
    prefix = "mcp__okf__"

    def prepare(self):
        self.environment |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",
            # On a busy machine, its first request would not wait for the server and its instructions.
            "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "30000",
        }
        trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
        plant(self.home, {".claude.json": json.dumps({"projects": trusted})})

    def arguments(self, prompt, *, resume):
        return ["-p", prompt, "--continue"] if resume else ["-p", prompt]

    def shell(self, command):
        return Step("Bash", {"command": command})

    def replace(self, path, old, new):
        file = {"file_path": str(self.project / path)}
        return [Step("Read", file), Step("Edit", file | {"old_string": old, "new_string": new})]

    def add_plugin(self, marketplace):
        assert self.run("plugin", "marketplace", "add", marketplace).returncode == 0
        assert self.run("plugin", "install", "okf@okf").returncode == 0


class Codex(Driver):
    name = "codex"
    program = "codex"
    prefix = "mcp__okf__"

    def prepare(self):
        self.environment["MOCK_KEY"] = "dummy"
        config = f"""\
model_provider = "mock"
sandbox_mode = "workspace-write"

[sandbox_workspace_write]
exclude_slash_tmp = true  # The home of a test is there, and a real one cannot be written.

[model_providers.mock]
name = "mock"
base_url = "{self.model.url}/v1"
wire_api = "responses"
env_key = "MOCK_KEY"

[projects."{self.project}"]
trust_level = "trusted"
"""
        plant(self.home, {".codex/config.toml": config})

    def arguments(self, prompt, *, resume):
        return ["exec", "resume", "--last", prompt] if resume else ["exec", prompt]

    def trust_hooks(self):
        """As /hooks does. That Codex then runs them shows that okf reads its record of trust rightly."""
        with open(self.home / ".codex/config.toml", "a") as config:
            for place, digest in registry.codex_hooks(self.project):
                config.write(f'[hooks.state."{self.project}/.codex/hooks.json:{place}"]\ntrusted_hash = "{digest}"\n')

    def add_plugin(self, marketplace):
        assert self.run("plugin", "marketplace", "add", marketplace).returncode == 0
        assert self.run("plugin", "add", "okf@okf").returncode == 0
        self.flags = ["--dangerously-bypass-hook-trust"]

    def tool(self, name, **arguments):
        return Step("exec", f"text(await tools.{self.prefix}{name}({json.dumps(arguments)}))")

    def shell(self, command):
        return Step("exec", f"text(await tools.exec_command({json.dumps({'cmd': command, 'login': False})}))")

    def replace(self, path, old, new):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return [Step("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")]


class Gemini(Driver):
    name = "gemini"
    program = "gemini"
    prefix = "mcp_okf_"

    def prepare(self):
        self.environment |= {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": self.model.url}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        files = {
            ".gemini/settings.json": json.dumps(settings),
            ".gemini/trustedFolders.json": json.dumps({str(self.project): "TRUST_FOLDER"}),
        }
        plant(self.home, files)

    def arguments(self, prompt, *, resume):
        arguments = ["-m", "gemini-2.5-pro", "-p", prompt]
        return [*arguments, "--resume", "latest"] if resume else arguments

    def shell(self, command):
        return Step("run_shell_command", {"command": command})

    def replace(self, path, old, new):
        return [Step("replace", {"file_path": path, "instruction": "Change it", "old_string": old, "new_string": new})]

    def add_plugin(self, marketplace):
        assert self.run("extensions", "link", marketplace / "plugin", "--consent").returncode == 0


class Opencode(Driver):
    name = "opencode"
    program = "opencode"
    prefix = "okf_"

    def prepare(self):
        for name in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS"):
            self.environment[f"OPENCODE_DISABLE_{name}"] = "1"
        self.environment["npm_config_offline"] = "true"  # Before any plugin loads, it tries to fetch their types.
        provider = {"anthropic": {"options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}}}
        config = {"model": "anthropic/claude-sonnet-4-5", "provider": provider}
        plant(self.home, {".config/opencode/opencode.json": json.dumps(config)})

    def arguments(self, prompt, *, resume):
        return ["run", prompt, "--continue"] if resume else ["run", prompt]

    def shell(self, command):
        return Step("bash", {"command": command, "description": "Run it"})

    def replace(self, path, old, new):
        file = {"filePath": str(self.project / path)}
        return [Step("read", file), Step("edit", file | {"oldString": old, "newString": new})]


class Copilot(Driver):
    name = "copilot"
    program = "copilot"
    prefix = "okf-"

    def prepare(self):
        self.environment |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": self.model.url,
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }
        plant(self.home, {".copilot/config.json": json.dumps({"trustedFolders": [str(self.project)]})})
        self.flags = ["--allow-all-tools"]  # No file of a project can approve a tool.

    def arguments(self, prompt, *, resume):
        return ["-p", prompt, "--continue"] if resume else ["-p", prompt]

    def shell(self, command):
        return Step("bash", {"command": command, "description": "Run it"})

    def replace(self, path, old, new):
        file = {"path": str(self.project / path)}
        return [Step("view", file), Step("edit", file | {"old_str": old, "new_str": new})]

    def add_plugin(self, marketplace):
        assert self.run("plugin", "marketplace", "add", marketplace).returncode == 0
        assert self.run("plugin", "install", "okf@okf").returncode == 0


DRIVERS = (ClaudeCode, Codex, Gemini, Opencode, Copilot)
