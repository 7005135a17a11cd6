"""Commands that set okf up, serve it and keep it in order."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from okf import config_editor
from okf.cli import client_help, params
from okf.cli.output import emit, notice, show, show_json, show_result, warn
from okf.clients import SETUP_TOOL_SETS, TOOLS_VARIABLE
from okf.debug import suppress
from okf.format import escape
from okf.store import git, places
from okf.store.places import VAULT_FOLDER
from okf.vault import Vault

if TYPE_CHECKING:
    from okf.reports import Finding
    from okf.types import Changes


# Commands that set okf up and report on it.


@click.command(cls=client_help.Command)
@click.argument("clients", nargs=-1, metavar="[CLIENT]...")
@click.option("--dry-run", is_flag=True, help="Say what would change.")
@click.option("--remove", is_flag=True, help="Take okf out of these files again.")
@click.option("--local-checkpoint", is_flag=True, help="Stop tracking committed work state and preferences.")
@click.option(
    "--approve/--no-approve", default=None, help="Let clients call okf's tools unasked. Default: yes, or as before."
)
@click.option(
    "--tools", type=click.Choice(SETUP_TOOL_SETS), help="The tools that clients get. Default: everyday, or as before."
)
@params.json_option
@params.with_vault()
def setup(vault: Vault, clients: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Connect {clients}.

    By default, the clients that are found. `git` as a CLIENT registers the merge driver, once in each clone.

    \b
    Example:
      okf setup claude-code git
    """
    edits = vault.setup(clients, **arguments)
    if as_json:
        show_json(edits)
    else:
        show_result(list(edits), "Nothing to change.")
        for note in edits.warnings:  # These are next steps, and nothing has gone wrong.
            notice(note, "yellow")
    if arguments["dry_run"]:
        notice("A dry run: nothing was changed.")


@click.command()
@click.option("--check", is_flag=True, help="Try the embedding provider, and each client's server and hooks.")
@params.json_option
@params.with_vault(writes=True, guarded=False)
def status(vault: Vault, check: bool, as_json: bool) -> None:
    """Show the vault's health, and the next step for whatever is missing.

    \b
    Example:
      okf status --check
    """
    emit(vault.status(check=check), as_json)


@click.command()
@click.argument("action", type=click.Choice(["get", "set", "unset"]), default="get", metavar="[get|set|unset]")
@click.argument("words", nargs=-1, metavar="[NAME [VALUE]]...")
@click.option("--check/--no-check", default=True, help="Try an embedding provider before saving it.")
@params.json_option
def config(action: str, words: tuple[str, ...], check: bool, as_json: bool) -> None:
    """Get or set the user config.

    \b
    Example:
      okf config set embedding.url http://localhost:11434/v1 embedding.model nomic-embed-text
    """
    if not _fits(action, len(words)):
        raise click.UsageError("Write: get [NAME], set NAME VALUE [NAME VALUE]..., or unset NAME...")
    if action == "get":
        emit(config_editor.get(*words), as_json, "Not set.")
        return
    if action == "unset":
        changes = dict.fromkeys(words)
    else:
        pairs = zip(words[::2], words[1::2], strict=True)
        changes = {name: config_editor.parse_value(name, text) for name, text in pairs}
    config_editor.update(changes, check=check)
    notice("Saved. Running servers read it when they next start.")


def _fits(action: str, word_count: int) -> bool:
    if action == "get":
        return word_count <= 1
    if action == "set":
        return word_count > 0 and word_count % 2 == 0
    return word_count > 0


# Commands that look after the vault and its index.

_COLOURS = {"error": "red", "warning": "yellow", "fixed": "green"}


def _short(path: Path) -> str:
    here = Path(os.getcwd()).resolve()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def _annotation(finding: "Finding", top: Path | None) -> str:
    """GitHub wants the path from the repository's root. Its log shows only the message, so that has the path too."""
    if top is not None and finding.path.is_relative_to(top):
        path = finding.path.relative_to(top).as_posix()
    else:
        path = _short(finding.path)
    command = "notice" if finding.severity == "fixed" else finding.severity
    return escape.workflow_command(
        command, f"{path}:{finding.line}: {finding.message}", file=path, line=str(finding.line)
    )


def _show_finding(finding: "Finding") -> None:
    place = escape.line(f"{_short(finding.path)}:{finding.line}: ")
    severity = (f"{finding.severity}: ", _COLOURS[finding.severity])
    show(place, severity, escape.line(finding.message))


@click.command()
@params.json_option
@params.with_vault(writes=True, guarded=False)
def init(vault: Vault, as_json: bool) -> None:
    """Create .memory/ in the project. The first `okf put` does this too.

    \b
    Example:
      okf --root ~/code/shop init
    """
    created = vault.init()
    if as_json:
        show_json({"path": vault.root / VAULT_FOLDER, "created": created})
    else:
        show(f"{'created' if created else 'found'} {vault.root / VAULT_FOLDER}")


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--fix", is_flag=True, help="Add missing frontmatter and types.")
@click.option("--staged", is_flag=True, help="Check what git would commit, in every vault of the repository.")
@params.json_option
@click.option(
    "--format", "form", type=click.Choice(["text", "github"]), default="text", help="github: annotations for CI."
)
@params.place_options
def validate(
    root: str | None,
    vault_name: str | None,
    folder: Path | None,
    strict: bool,
    fix: bool,
    staged: bool,
    form: str,
    as_json: bool,
) -> None:
    """Check the vault, or the OKF bundle in DIR. Exit 1 on errors.

    \b
    Example:
      okf validate --strict
    """
    project: str | Path | None = params.named_root(root)
    if not project and folder:  # A bundle can be checked outside any project.
        project = folder.absolute().parent
    vault = params.open_vault(project, name=vault_name)
    report = vault.validate(folder, fix=fix, staged=staged)
    if as_json:
        show_json(report)
    else:
        top = git.top(folder or vault.root) if form == "github" else None
        for finding in report.findings:
            if form == "github":
                show(_annotation(finding, top))
            else:
                _show_finding(finding)
        notice(f"Files: {report.checked}. Errors: {report.errors}. Warnings: {report.warnings}.")
    if report.errors or (strict and report.warnings):
        raise SystemExit(1)


@click.command()
@params.json_option
@params.with_vault()
def reindex(vault: Vault, as_json: bool) -> None:
    """Build the search index again from the files.

    \b
    Example:
      okf reindex
    """
    indexed = vault.reindex()
    if as_json:
        show_json(indexed)
    else:
        show(f"indexed {indexed.count} {'memory' if indexed.count == 1 else 'memories'}")
        warn(indexed.warnings)


@click.command()
@params.with_vault()
def watch(vault: Vault) -> None:
    """Keep the index current as files change, and answer hooks quickly, until Ctrl-C.

    \b
    Example:
      okf watch
    """

    from okf.hooks.listener import listening

    def report(changes: "Changes") -> None:
        counts = f"{changes.added} added, {changes.changed} changed, {changes.removed} removed"
        notice(f"{time.strftime('%H:%M:%S')} {counts}")
        warn(changes.warnings)

    with suppress(KeyboardInterrupt), vault.watch(report), listening(vault):
        notice(f"Watching {vault.root / VAULT_FOLDER}")
        while True:
            time.sleep(3600)


# The MCP server's command.


@click.command()
@click.option("--root", metavar="DIR", help="Serve only this project.")
@click.option("--vault", "name", metavar="NAME", help="Use this vault wherever a call names none.")
@click.option(
    "--tools",
    type=click.Choice(["all", "everyday", "core"]),
    default="all",
    envvar=TOOLS_VARIABLE,
    show_envvar=True,
    help="all has 14 tools, everyday 7 short ones, and core the 6 of mcp-memory.",
)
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
@click.option(
    "--audience",
    "audiences",
    multiple=True,
    metavar="URL",
    help="With --issuer: this server's public address. Repeat it for an ID that tokens name instead.",
)
@click.option("--scope-prefix", default="", metavar="TEXT", help="With --issuer: what it wants before a scope's name.")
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
    audiences: list[str],
    scope_prefix: str,
) -> None:
    """Run the MCP server, on standard input and output or on HTTP.

    \b
    Example:
      okf serve --root ~/code/shop
    """
    from okf.server.app import Server  # The MCP SDK is slow to load, and `okf --help` loads this module.

    verifier = None
    if issuer is not None or audiences or scope_prefix:
        if not (http and issuer and audiences):
            raise click.UsageError("Give --http, --issuer and --audience together.")
        from okf.server.oauth import Verifier

        verifier = Verifier(
            issuer, audiences, scope_prefix=scope_prefix, vault=params.named_vault(name), read_only=read_only
        )
    root = params.named_root(root)
    if http:  # A client from the network must not choose the project.
        root = str(places.resolve_project(root))
    server = Server(
        root,
        vault=params.named_vault(name),
        tools=tools,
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
