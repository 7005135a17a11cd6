"""The MCP server's command."""

import click

from okf.cli import params


@click.command()
@click.option("--root", metavar="DIR", help="Serve only this project.")
@click.option("--tools", type=click.Choice(["all", "core"]), default="all", help="core offers six tools.")
def serve(root: str | None, tools: str) -> None:
    """Run the MCP server on standard input and output.

    \b
    Example:
      okf serve --root ~/code/shop
    """
    from okf.server import Server

    Server(params.named_root(root), core_only=tools == "core").serve()
