"""The MCP server's command."""

import click

from okf.cli import params
from okf.store import places


@click.command()
@click.option("--root", metavar="DIR", help="Serve only this project.")
@click.option("--vault", "name", metavar="NAME", help="Use this vault wherever a call names none.")
@click.option("--tools", type=click.Choice(["all", "core"]), default="all", help="core offers six tools.")
@click.option("--read-only", is_flag=True, help="Refuse every write.")
@click.option(
    "--structured/--no-structured",
    default=None,
    help="Add structured content to replies. Default: unless the client would show it to its model.",
)
@click.option("--http", is_flag=True, help="Serve streamable HTTP, for one project.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback: $OKF_TOKEN or --issuer.")
@click.option("--port", type=click.IntRange(0, 65_535), default=8765, show_default=True, help="With --http.")
@click.option("--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help="A name that clients reach it by.")
@click.option("--issuer", metavar="URL", help="With --http: take the access tokens of this identity provider.")
@click.option("--audience", metavar="URL", help="With --issuer: this server's public address, as tokens name it.")
def serve(
    root: str | None,
    name: str | None,
    tools: str,
    read_only: bool,
    structured: bool | None,
    http: bool,
    host: str,
    port: int,
    allowed_hosts: list[str],
    issuer: str | None,
    audience: str | None,
) -> None:
    """Run the MCP server, on standard input and output or on HTTP.

    \b
    Example:
      okf serve --root ~/code/shop
    """
    from okf.server.app import Server  # The MCP SDK is slow to load, and `okf --help` loads this module.

    verifier = None
    if issuer is not None or audience is not None:
        if not (http and issuer and audience):
            raise click.UsageError("Give --http, --issuer and --audience together.")
        from okf.server.oauth import Verifier

        verifier = Verifier(issuer, audience, params.named_vault(name))
    root = params.named_root(root)
    if http:  # A client from the network must not choose the project.
        root = str(places.resolve_project(root))
    server = Server(
        root,
        vault=params.named_vault(name),
        core_only=tools == "core",
        read_only=read_only,
        structured=structured,
        verifier=verifier,
    )
    with server.running():
        if http:
            from okf.server.http import serve  # Standard input and output need no web server.

            serve(server, host, port, allowed_hosts)
        else:
            server.run()
