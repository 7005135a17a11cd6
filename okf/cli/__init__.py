"""The `okf` command: parse arguments, call the library, format the result."""

import io
import os
import sys
from typing import Any

import click

from okf.cli import (
    attachments,
    configure,
    continuity,
    curate,
    exchange,
    graph,
    hook,
    maintain,
    params,
    read,
    serve,
    team,
    write,
)
from okf.cli.output import notice
from okf.errors import OkfError
from okf.store.files import cause
from okf.version import __version__


class _Group(click.Group):
    """The one error handler."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        return super().resolve_command(ctx, params.shield_bullets(args))

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # The reader has all that it wants, as in `okf list | head -1`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except OkfError as error:
            notice(f"Error: {error}", "red")
        except OSError as error:
            notice(f"Error: {error.filename or 'input or output'}: {cause(error)}. Check it and try again.", "red")
        raise SystemExit(1)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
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


for _module in (read, write, curate, graph, attachments, continuity, hook, team, exchange, configure, maintain, serve):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
