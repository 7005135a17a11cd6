"""The `okf` command: parse arguments, call the library, format the result.

This module has the top-level group, which loads a command from the table in `commands` and reports every error.
"""

import errno
import io
import os
import sys
from typing import Any

import click

from okf.cli import commands, params
from okf.cli.output import notice, warn
from okf.errors import OkfError
from okf.store.files import cause
from okf.version import __version__


def _is_closed_pipe(error: OSError) -> bool:
    """Tell whether the error means that the reader of our output has gone. Windows reports that as EINVAL."""
    if sys.platform == "win32" and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)


def _prepare_streams() -> None:
    """Make standard output and error able to print any text, as UTF-8 where they are not a terminal."""
    for stream in (sys.stdout, sys.stderr):
        if not isinstance(stream, io.TextIOWrapper):
            continue
        if stream.isatty():
            stream.reconfigure(errors="backslashreplace")
        else:  # Windows would give a pipe its old code page, and change the line ends.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


class _Group(click.Group):
    """The top-level group. It loads a command only when it is needed, and turns each error into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(commands.MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return commands.load(cmd_name) if cmd_name in commands.MODULES else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args and args[0] not in commands.MODULES:  # click can suggest only a command that is loaded.
            self.commands = {name: commands.load(name) for name in commands.MODULES}
        return super().resolve_command(ctx, params.shield_bullets(args))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the common commands before the options, since a newcomer looks for the commands."""
        commands.write_list(formatter, commands.COMMON)
        click.Command.format_options(self, ctx, formatter)

    def invoke(self, ctx: click.Context) -> Any:
        _prepare_streams()
        try:
            return super().invoke(ctx)
        except OkfError as error:
            notice(f"Error: {error}", "red")
            warn(getattr(error, "__notes__", ()))
        except OSError as error:
            if _is_closed_pipe(error):  # The reader has all that it wants, as in `okf list | head -1`.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                ctx.exit(0)
            notice(f"Error: {error.filename or 'input or output'}: {cause(error)}. Check it and try again.", "red")
        raise SystemExit(1)


@click.group(
    cls=_Group,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`okf help --all` lists every command, and `okf help COMMAND` explains one.",
)
@click.option("--root", metavar="DIR", help="The project. Default: $OKF_ROOT, else found from here.")
@click.option("--vault", metavar="NAME", help="Work on a vault that the user config names.")
@click.version_option(__version__, prog_name="okf")
def main(root: str | None, vault: str | None) -> None:
    """Memory for coding agents, as Markdown files in .memory/ that a team can review and commit.

    \b
    Example:
      okf put db/engine "We use Postgres 16." -t infra
      okf search "which database do we use?"
    """
