"""Find the files that a simple command would change: by a redirection, or as one of the usual programs for that."""

import glob
import os
import re
import subprocess
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from okf.clients import tool_calls
from okf.clients.tool_calls import FileEdit
from okf.debug import suppress
from okf.guards.patterns import is_option, program_name
from okf.guards.shell import Command

_MOST_MATCHES = 10_000  # of one glob
_SED_SECONDS = 1
_SED_IN_PLACE = re.compile(r"-[Enrsuz]*i.*|--in-place.*")
_PERL_IN_PLACE = re.compile(r"-[0-9alnpw]*i.*")


def of_command(command: Command) -> Iterator[FileEdit]:
    """Yield an edit for each file or folder that a command would write, move or remove."""
    for output in command.outputs:
        printed = command.input if command.words == ["cat"] else None
        yield from _written(_paths(command, [output.name]), printed, is_appended=output.is_appended)
    if not command.words:
        return
    program = program_name(command.words[0])
    arguments = command.words[1:]
    if program == "git" and arguments[:1] in (["rm"], ["mv"]) and "--cached" not in arguments:
        program, *arguments = arguments
    operands = [word for word in arguments if not is_option(word)]
    if program in ("rm", "unlink", "truncate"):
        yield from map(FileEdit, _paths(command, operands))
    elif program in ("mv", "cp") and len(operands) > 1:
        sources = _paths(command, operands[:-1])
        target = command.folder / os.path.expanduser(operands[-1])
        yield from map(FileEdit, [target / source.name for source in sources] if target.is_dir() else [target])
        if program == "mv":
            yield from map(FileEdit, sources)
    elif program == "tee":
        is_appended = "-a" in arguments or "--append" in arguments
        yield from _written(_paths(command, operands), command.input, is_appended=is_appended)
    elif program in ("sed", "gsed") and any(map(_SED_IN_PLACE.fullmatch, arguments)):
        yield from _sed_edits(command)
    elif program == "perl" and any(map(_PERL_IN_PLACE.fullmatch, arguments)):
        yield from (FileEdit(path) for path in _paths(command, operands) if os.path.isfile(path))
    elif program == "apply_patch":
        yield from tool_calls.patch_edits(command.folder, command.input or "\n".join(operands))


def _paths(command: Command, names: list[str]) -> list[Path]:
    """Resolve the names of files in a command, with its globs expanded."""
    paths = []
    for name in map(os.path.expanduser, filter(None, names)):
        matches = list(islice(glob.iglob(name, root_dir=command.folder), _MOST_MATCHES))
        paths += [command.folder / match for match in matches or [name]]
    return paths


def _written(paths: list[Path], text: str | None, *, is_appended: bool) -> Iterator[FileEdit]:
    """Yield the edits that put a text into some files, or after what they have. The text is None if it is unknown."""
    for path in paths:
        if is_appended:
            yield FileEdit(path, lambda before: before + (text or ""))
        else:
            yield FileEdit(path, lambda before: text)


def _sed_edits(command: Command) -> Iterator[FileEdit]:
    """Yield the edits of a `sed -i` command."""
    flags = []
    scripts = []
    operands = []
    words = iter(command.words[1:])
    for word in words:
        if word == "--expression" or re.fullmatch(r"-[Enrsuz]*e", word):
            scripts.append(next(words, ""))
        elif word.startswith("--expression="):
            scripts.append(word.partition("=")[2])
        elif word and not is_option(word):  # On macOS, an empty word follows `-i`.
            operands.append(word)
        short = re.match(r"-([Enrz]+)", "-E" if word == "--regexp-extended" else word)
        if short:
            flags.append(short[0])
    scripts = scripts or operands[:1]
    options = [*flags, *(f"--expression={script}" for script in scripts)]
    # A script in a file is not read, and one with a variable is not what sed will get.
    is_known = "-f" not in command.words and not any(re.search(r"\$[{(A-Z]", script) for script in scripts)
    for path in filter(os.path.isfile, _paths(command, operands)):
        yield FileEdit(path, partial(_run_sed, options)) if is_known else FileEdit(path)


def _run_sed(options: list[str], text: str) -> str | None:
    """Return what GNU sed makes of a text, or None if that cannot be found out.

    With `--sandbox`, a script can neither touch a file nor run a program. Other seds refuse that option.
    """
    if os.name == "posix":
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            command = ["sed", "--sandbox", *options]
            done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=_SED_SECONDS, check=True)
            return done.stdout.decode()
    return None
