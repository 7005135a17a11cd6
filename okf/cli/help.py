"""The `okf help` command."""

import click

from okf.cli import commands
from okf.errors import suggest


@click.command("help")
@click.argument("name", metavar="[COMMAND]", required=False)
@click.option("-a", "--all", "list_all", is_flag=True, help="List every command.")
@click.pass_context
def help_(ctx: click.Context, name: str | None, list_all: bool) -> None:
    """Show the common commands, all of them, or the help of one.

    \b
    Example:
      okf help --all
      okf help search
    """
    root = ctx.find_root()
    if name and list_all:
        raise click.UsageError("Give a COMMAND, or else --all.")
    if name:
        if name not in commands.MODULES:
            raise click.UsageError(f"No such command {name!r}.{suggest(name, commands.MODULES)}")
        click.echo(click.Context(commands.load(name), parent=root, info_name=name).get_help())
    elif list_all:
        formatter = root.make_formatter()
        root.command.format_usage(root, formatter)
        commands.write_list(formatter, commands.MODULES)
        click.echo(formatter.getvalue(), nl=False)
    else:
        click.echo(root.get_help())
