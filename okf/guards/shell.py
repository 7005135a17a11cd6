"""Split a shell's command line into its simple commands, with tree-sitter's grammar for bash."""

import os
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from okf.anchors.outline import Unreadable
from okf.guards.patterns import is_option, program_name

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
# The programs that run the rest of their line, each with those of its options that take a value.
_WRAPPERS = {
    "bundle exec": "",
    "command": "",
    "env": "-u -C --unset --chdir",
    "exec": "-a",
    "nice": "-n",
    "nohup": "",
    "npx": "-p --package",
    "pnpm exec": "",
    "poetry run": "",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g -h -p -C -D --user --group",
    "time": "-f -o",
    "timeout": "-k -s --kill-after --signal",
    "uv run": "-p --python --with --extra --group --project --directory --package --env-file",
    "uvx": "-p --python --with --from",
    "xargs": "-I -n -P -L -d -a",
}
_PYTHON = re.compile(r"python[\d.]*")
_ASSIGNMENT = re.compile(r"\w+=")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_OWN_SHELL = ("subshell", "command_substitution", "process_substitution")  # A `cd` in these ends with them.
_LONGEST = 1_000_000  # characters


class Output(NamedTuple):
    """A file into which a command's output is redirected."""

    name: str
    is_appended: bool


class Command(NamedTuple):
    """One simple command, without its variable prefixes."""

    words: list[str]  # without their quotation marks. A bare redirection has none.
    folder: Path  # in which it runs
    outputs: list[Output]
    input: str | None  # the text of its here-document


def simple_commands(line: str, folder: Path) -> list[Command]:
    """List the commands that a line would run in a folder, or raise `Unreadable`.

    A wrapped command is listed both with and without each wrapper, so `sudo make` gives `sudo make` and `make`.
    """
    try:
        from ast_grep_py import SgRoot
    except ImportError:
        raise Unreadable("okf has no shell parser here, which the `symbols` extra builds") from None
    if len(line) > _LONGEST:
        raise Unreadable("the command is too long to parse")
    reader = _Reader(folder)
    reader.read(SgRoot(line.encode(errors="replace").decode(), "bash").root(), [])
    return reader.commands


class _Reader:
    """Collects the commands of a syntax tree in the order in which they run, and follows `cd`."""

    def __init__(self, folder: Path) -> None:
        self.commands: list[Command] = []
        self._folder = folder

    def read(self, node: "SgNode", redirects: list["SgNode"]) -> None:
        """Collect the commands at and below a node. `redirects` belong to the last of its parts."""
        parts = [child for child in node.children() if child.is_named()]
        own = [part for part in parts if part.kind() in _REDIRECTS]
        others = [part for part in parts if part.kind() not in _REDIRECTS]
        folder = self._folder
        if node.kind() == "command":
            self._read_command(others, own + redirects)
        elif node.kind() == "redirected_statement" and others:
            self.read(others[0], own + redirects)
        elif node.kind() in ("list", "pipeline", "negated_command") and parts:
            for part in parts[:-1]:
                self.read(part, [])
            self.read(parts[-1], redirects)
        else:
            if own or redirects:
                self._read_command([], own + redirects)
            for part in others:
                self.read(part, [])
        if node.kind() in _OWN_SHELL:
            self._folder = folder

    def _read_command(self, parts: list["SgNode"], redirects: list["SgNode"]) -> None:
        """Collect one simple command, after those that are substituted into its words."""
        # The grammar puts all that follows `<<EOF` on its line inside that redirection.
        redirects += [inner for one in redirects for inner in one.children() if inner.kind() in _REDIRECTS]
        words = [_unquoted(part) for part in parts if part.kind() not in ("variable_assignment", "subshell")]
        outputs = []
        text = None
        for redirect in redirects:
            if redirect.kind() == "file_redirect":
                # The grammar also takes the arguments after a redirection for its destinations.
                names = list(map(_unquoted, redirect.field_children("destination")))
                operator = next(child.text() for child in redirect.children() if not child.is_named())
                words += names[1:]
                if names and operator in (">", ">>", "&>", "&>>", ">|"):
                    outputs.append(Output(names[0], is_appended=operator.endswith(">>")))
            elif redirect.kind() == "heredoc_redirect":
                text = "".join(child.text() for child in redirect.children() if child.kind() == "heredoc_body")
        for part in parts:
            self.read(part, [])
        self.commands += _unwrapped(Command(words, self._folder, outputs, text))
        if words[:1] in (["cd"], ["pushd"]) and len(words) > 1:
            self._folder /= os.path.expanduser(words[-1])
        for redirect in redirects:
            for child in redirect.children():
                if child.kind() not in _REDIRECTS:
                    self.read(child, [])


def _unquoted(word: "SgNode") -> str:
    """Return a word as the command receives it, except that variables and substitutions stay as they are written."""
    try:
        return " ".join(shlex.split(word.text()))
    except ValueError:
        return word.text()


def _unwrapped(command: Command) -> Iterator[Command]:
    """Yield a command, and then the commands that it runs if it is a wrapper or a shell."""
    yield command
    if not command.words:
        return
    program = program_name(command.words[0])
    arguments = command.words[1:]
    script = _script(program, arguments, command.input)
    if script:
        yield from simple_commands(script, command.folder)
        return
    inner = _wrapped_words(program, arguments)
    if inner:
        yield from _unwrapped(command._replace(words=inner, outputs=[]))


def _script(program: str, arguments: list[str], input: str | None) -> str | None:
    """Return the command line that `eval` or a shell is given to run, as in `bash -lc 'make'`."""
    if program == "eval":
        return " ".join(arguments)
    if program not in _SHELLS:
        return None
    for option, following in pairwise(arguments):
        if re.fullmatch(r"-[a-z]*c[a-z]*", option):
            return following
    return input if all(map(is_option, arguments)) else None


def _wrapped_words(program: str, arguments: list[str]) -> list[str]:
    """Return the words of the command that a wrapper runs, or none if the program is no wrapper."""
    if _PYTHON.fullmatch(program) or program in _SHELLS:  # These run a script, or with `-m` a module.
        return [] if arguments[:1] in (["-c"], ["-n"]) else _after_options(arguments, ["-o", "-W", "-X"])
    if arguments and f"{program} {arguments[0]}" in _WRAPPERS:
        program = f"{program} {arguments[0]}"
        arguments = arguments[1:]
    if program not in _WRAPPERS or (program == "command" and arguments[:1] in (["-v"], ["-V"])):
        return []
    words = _after_options(arguments, _WRAPPERS[program].split())
    return words[1:] if program == "timeout" else words  # Its first argument is the time.


def _after_options(arguments: list[str], with_value: list[str]) -> list[str]:
    """Drop the options and the assignments of variables with which some arguments start."""
    start = 0
    while start < len(arguments) and (is_option(arguments[start]) or _ASSIGNMENT.match(arguments[start])):
        start += 2 if arguments[start] in with_value else 1
    return arguments[start:]
