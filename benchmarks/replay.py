"""Drives okf as a user and Claude Code do, through commands and hooks, so that any release can be measured."""

import json
import os
import re
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

POINTERS_HEADING = "These may apply"
# A quotation starts with a name in brackets. A Markdown link or a checkbox in a quoted text is not a name.
QUOTATION = re.compile(r'> \[(?![ x]\])(?![^\]]*\]\()(?:"(?P<quoted>[^"]+)"|(?P<bare>[^,\]]+))')


@dataclass
class Delivery:
    """What hooks put before the model. A memory is named by its key, and an adopted file by its path."""

    full: set[str]
    pointers: set[str]
    characters: int

    @classmethod
    def parse(cls, context: str) -> "Delivery":
        """Return the delivery that a hook's `additionalContext` holds."""
        delivery = cls(set(), set(), len(context))
        names = delivery.full
        for line in context.splitlines():
            if line.startswith(POINTERS_HEADING):
                names = delivery.pointers
            elif match := QUOTATION.match(line):
                names.add(re.sub(r":\d+$", "", match["quoted"] or match["bare"]))
        return delivery

    @property
    def names(self) -> set[str]:
        return self.full | self.pointers


class Project:
    """A working tree with its own home, state, cache and config, in which git and okf run as processes."""

    def __init__(self, scratch: Path, program: Path) -> None:
        self.root = scratch / "project"
        self.root.mkdir()
        self.program = program.absolute()
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(scratch),
            "OKF_SEMANTIC": "0",
            **{f"OKF_{kind}": str(scratch / kind) for kind in ("STATE_DIR", "CACHE_DIR", "CONFIG")},
            **{f"GIT_{role}_NAME": "Benchmark" for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": "benchmark@example.com" for role in ("AUTHOR", "COMMITTER")},
        }

    def git(self, *arguments: str) -> str:
        return self._run(["git", *arguments])

    def okf(self, *arguments: str) -> str:
        return self._run([str(self.program), *arguments])

    def clone(self, repository: Path) -> None:
        """Make the project a clone of `repository`, with no commit checked out."""
        self.git("clone", "--quiet", "--shared", "--no-checkout", str(repository.absolute()), ".")

    def check_out(self, commit: str) -> None:
        """Make the working tree that of `commit`, and keep the vault."""
        self.git("checkout", "--quiet", "--force", "--detach", commit)
        self.git("clean", "--quiet", "--force", "-d", "--exclude=/.memory")

    def hook(self, event: str, payload: dict[str, Any]) -> Delivery:
        """Return what the hook for `event` adds to the model's context."""
        output = self._run([str(self.program), "hook", event, "--json"], json.dumps(payload))
        reply = json.loads(output) if output.strip() else {}
        return Delivery.parse(reply.get("hookSpecificOutput", {}).get("additionalContext", ""))

    def _run(self, command: list[str], stdin: str = "") -> str:
        done = subprocess.run(command, input=stdin.encode(), capture_output=True, cwd=self.root, env=self.environment)
        # A hook exits with 0 even when it fails, and its silence would then be scored as a decision.
        if done.returncode or (command[1] == "hook" and done.stderr):
            sys.exit(f"{' '.join(command[:3])} failed: {done.stderr.decode(errors='replace')}")
        return done.stdout.decode(errors="replace")


class Conversation:
    """One conversation of Claude Code. Each method sends a step to its hook, and returns what the hook delivers."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.common = {"session_id": str(uuid4()), "cwd": str(project.root)}

    def start(self) -> Delivery:
        return self._send("session-start", hook_event_name="SessionStart", source="startup")

    def prompt(self, text: str) -> Delivery:
        return self._send("prompt", hook_event_name="UserPromptSubmit", prompt=text)

    def tool(self, name: str, arguments: dict[str, Any], response: dict[str, Any]) -> Delivery:
        return self._send(
            "tool", hook_event_name="PostToolUse", tool_name=name, tool_input=arguments, tool_response=response
        )

    def _send(self, event: str, **fields: Any) -> Delivery:
        return self.project.hook(event, self.common | fields)


@contextmanager
def temporary_project(program: Path) -> Iterator[Project]:
    with TemporaryDirectory(prefix="okf-replay-") as scratch:
        yield Project(Path(scratch).resolve(), program)


def add_options(parser: ArgumentParser) -> None:
    """Add the options that every replay has."""
    default = Path(sys.executable).with_name("okf")
    parser.add_argument("--okf", type=Path, default=default, metavar="PROGRAM", help="the okf to measure")
    parser.add_argument("--limit", type=int, metavar="N", help="replay only N tasks, evenly spaced")
    parser.add_argument("--verbose", action="store_true", help="show what came for each task, and what was missed")


def evenly_spaced(items: list[Any], limit: int | None) -> list[Any]:
    """Return at most `limit` of the items, in their order."""
    if limit is None or limit >= len(items):
        return items
    return [items[number * len(items) // limit] for number in range(limit)]


def average(values: Iterable[float]) -> str:
    """Return the mean as a table's cell, which is a dash if there are no values."""
    numbers = list(values)
    return f"{mean(numbers):.2f}" if numbers else "–"


def print_delivery(step: str, delivery: Delivery, relevant: set[str]) -> None:
    """Print a line for each text that came at `step`, with a plus if it is relevant and a minus if it is not."""
    for tier, names in (("in full", delivery.full), ("pointer", delivery.pointers)):
        for name in sorted(names):
            print(f"  {'+' if name in relevant else '-'} {tier}  {name}  ({step})")


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    """Print a Markdown table whose first column names the rows."""
    print(f"| | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")
