"""Ask an agent client one question, under the user's own login, with no tools, MCP servers or hooks.

The client runs in an empty folder outside the project, so it finds none of the clone's settings or instruction files.
`registry.py` has each client's arguments.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from okf.clients import PROJECT_VARIABLES, registry
from okf.clients.registry import Client, Headless
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import meta, secrets
from okf.store import files
from okf.store.endpoint import Fault, Timeout

_LONGEST_ERROR = 300  # characters
# These would lead a client, or a hook that an administrator enforces, back to the project or to a running conversation.
_HIDDEN_VARIABLES = (*PROJECT_VARIABLES, "OKF_ROOT", "CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "GIT_DIR", "GIT_WORK_TREE")
# A client adds a file to the prompt for `@path`, and a skill for `$name`. So it is given signs that only look the same.
_FULL_WIDTH = "\N{FULLWIDTH COMMERCIAL AT}\N{FULLWIDTH DOLLAR SIGN}"
_TO_INERT = str.maketrans("@$", _FULL_WIDTH)
_FROM_INERT = str.maketrans(_FULL_WIDTH, "@$")


class Failed(Fault):
    """The client ended with an error. Only its words tell whether that was for a login, or for what it was sent."""


class Outcome(NamedTuple):
    """How a client's process ended."""

    code: int
    output: str
    errors: str


def names() -> list[str]:
    """List the clients that okf can run."""
    return [name for name, client in registry.CLIENTS.items() if client.headless]


def candidates(project: Path) -> list[str]:
    """List the installed clients that okf can run. If the project uses some of them, list only those."""
    installed = [name for name in names() if _find_program(registry.CLIENTS[name], project)]
    used = registry.detect(project)
    return [name for name in installed if name in used] or installed


def _find_program(client: Client, project: Path) -> str | None:
    """Find a client's program on the PATH. Windows also looks in the current folder, where a clone could put one."""
    path = shutil.which(client.program)
    return path if path and os.path.isabs(path) and Path(path).parent != project else None


class Runner:
    """One installed client. It runs in `folder`, which is made for each question and then deleted."""

    def __init__(self, name: str, project: Path, folder: Path, *, model: str, timeout: float) -> None:
        ((self.name, client),) = registry.named([name]).items()
        if not client.headless:
            raise InvalidInput(f"okf cannot run {client.title}. Use {registry.in_words(names(), 'or')}.")
        program = _find_program(client, project)
        if not program:
            raise InvalidInput(
                f"Nothing was sent, since `{client.program}` is not on the PATH. Install {client.title}."
            )
        self.title = client.title
        self._client = client
        self._headless: Headless = client.headless
        self._program = program
        self._folder = Path(os.path.realpath(folder))
        self._model = [f"--model={model}"] if model else []
        self._timeout = timeout

    def ask(self, prompt: str) -> str:
        """Return the model's answer to a prompt. Raise `Fault` on failure."""
        try:
            arguments = [*self._headless.arguments, *self._prepare_folder(), *self._model]
            outcome = self._run(arguments, prompt.translate(_TO_INERT))
        finally:
            self._clean_up()
        return self._answer_in(outcome).translate(_FROM_INERT)

    def _prepare_folder(self) -> list[str]:
        """Make the folder with the client's settings, and return the arguments that depend on the user's set-up."""
        with files.explained("write in", self._folder):
            files.make_private_folder(self._folder)
            for name, text in self._headless.files.items():
                files.write(self._folder / name, text.encode(), durable=False)
            try:
                return self._headless.prepare(self._folder, self._output_of)
            except (ValueError, LookupError, TypeError):
                raise Fault("okf cannot turn off the tools of this version. Update both programs") from None

    def _output_of(self, *arguments: str) -> str:
        """Run a command of the client that asks no model, and return what it prints."""
        outcome = self._run(list(arguments), "")
        if outcome.code:
            raise Fault(_one_line(outcome.errors))
        return outcome.output

    def _clean_up(self) -> None:
        """Delete the folder, and any transcript that the client has saved of its run there."""
        for path in list(self._client.find_transcripts(self._folder)) if self._client.find_transcripts else ():
            files.discard(path)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, arguments: list[str], given: str) -> Outcome:
        """Run the client with `given` as its standard input. A timeout or an interrupt ends it, with its children."""
        environment = {name: value for name, value in os.environ.items() if name not in _HIDDEN_VARIABLES}
        environment |= {"PWD": str(self._folder), "NO_COLOR": "1", **self._headless.environment}
        try:
            process = subprocess.Popen(
                [self._program, *arguments],
                cwd=self._folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise Fault(f"it could not be started: {files.cause(error)}") from None
        with process:
            try:
                output, errors = process.communicate(given, timeout=self._timeout)
            except subprocess.TimeoutExpired:
                _kill_with_children(process)
                raise Timeout(
                    f"no answer in {self._timeout:g} s. Check that `{self._client.program}` works by itself; "
                    "`extraction.timeout` allows more"
                ) from None
            except BaseException:
                _kill_with_children(process)
                raise
        return Outcome(process.returncode, output, errors)

    def _answer_in(self, outcome: Outcome) -> str:
        """Take the answer from what a client printed, or raise `Fault` with the client's own words for its failure."""
        records = _json_objects(outcome.output) or _json_objects(outcome.errors)
        last = records[-1] if records else {}
        if last.get("stop_reason") == "refusal":
            raise Fault("the model refused to answer", is_of_input=True)
        if outcome.code or last.get("is_error") or last.get("error"):
            cause = meta.mapping(last.get("error")).get("message") or last.get("result") or outcome.errors
            cause = _one_line(meta.text(cause) or outcome.output) or f"it ended with the code {outcome.code}"
            raise Failed(f"{cause}. If you are not logged in, run `{self._headless.login}`")
        answers = [answer for answer in map(_answer_of, records) if answer]
        return answers[-1] if answers else ""


def _kill_with_children(process: "subprocess.Popen[str]") -> None:
    """Kill a process and all that it has started, since most clients are a script that starts the real program."""
    with suppress(OSError):
        if os.name == "nt":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def _json_objects(text: str) -> list[dict[str, Any]]:
    """Parse each JSON object that starts a line, alone or in a list. Other lines are a client's notices."""
    objects = []
    for start in re.finditer(r"(?m)^[{\[]", text):
        with suppress(ValueError, RecursionError):
            objects += meta.mappings(json.JSONDecoder().raw_decode(text, start.start())[0])
    return objects


def _answer_of(record: dict[str, Any]) -> str:
    """Return the model's words in a record: Claude Code's `result`, Gemini CLI's `response`, or a message of Codex."""
    item = meta.mapping(record.get("item"))
    message = item.get("text") if item.get("type") == "agent_message" else None
    return meta.text(record.get("result") or record.get("response") or message)


def _one_line(error: str) -> str:
    """Join the last lines of an error, where the cause is, without any secret that they repeat."""
    lines = secrets.redact(error).strip().splitlines()[-10:]
    while len(lines) > 1 and sum(map(len, lines)) > _LONGEST_ERROR:
        del lines[0]
    return " ".join(" ".join(lines).split())[:_LONGEST_ERROR].rstrip(".!")
