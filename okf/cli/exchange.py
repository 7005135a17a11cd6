"""Commands for import and export, the page, git and other vaults."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from okf.cli import params
from okf.cli.output import emit, notice, show, warn
from okf.types import FOLDER_FORMATS
from okf.vault import Vault

# Import and export


@click.command()
@click.argument("globs", nargs=-1, metavar="[GLOB]...")
@click.option("--dry-run", is_flag=True, help="Say what would change.")
@click.option("--remove", is_flag=True, help="Take these off the list again; with no GLOB, all.")
@params.json_option
@params.with_vault(writes=True, guarded=False)
def adopt(vault: Vault, globs: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Search and recall the project's own documents, where they are.

    By default, the decision records, guides, runbooks and rule files that are found. A GLOB is from the project's root.

    \b
    Example:
      okf adopt docs/ 'notes/*.md'
    """
    emit(vault.adopt(globs, **arguments), as_json, "No documents are adopted. Name a folder or a glob.")
    if arguments["dry_run"]:
        notice("A dry run: nothing was changed.")


@click.command("import")
@click.argument("source")
@click.option("--format", type=click.Choice(list(FOLDER_FORMATS)), help="Of a folder. Default: detected.")
@click.option("--overwrite", is_flag=True, help="Replace memories that exist with other content.")
@click.option("--dry-run", is_flag=True, help="Say what would happen.")
@params.namespace_option
@params.json_option
@params.with_vault(writes=True)
def import_(vault: Vault, as_json: bool, **arguments: Any) -> None:
    """Import a bundle, a Markdown file or folder, an mcp-memory store, or JSON Lines.

    An instructions file, such as CLAUDE.md or AGENTS.md, gives one memory for each rule, and is left as it is.

    JSON Lines are an export of okf or of the MCP memory server, or lines such as
    {"key": "db", "content": "We use Postgres.", "tags": ["storage"]}.

    \b
    Example:
      okf import ~/Obsidian/work -n notes --dry-run
    """
    done = vault.exchange.import_from(**arguments)
    emit(done, as_json)
    if not (done.created or done.updated or done.unchanged):
        notice("No memory was imported.")
        raise SystemExit(1)


@click.command()
@click.argument("target", required=False)
@click.option("--rules", is_flag=True, help="Write AGENTS.md and the clients' rule files, for use without okf.")
@click.option("--check", is_flag=True, help="With --rules: write nothing; exit 1 if a file is out of date.")
@params.namespace_for("Default: default for a bundle, all for JSON Lines.")
@params.json_option
@params.with_vault()
def export(vault: Vault, target: str | None, rules: bool, check: bool, namespace: str | None, as_json: bool) -> None:
    """Export a namespace as an OKF bundle (a folder or .zip), or everything as .jsonl.

    With - as TARGET, print JSON Lines.

    \b
    Example:
      okf export backup.jsonl
      okf export --rules --check
    """
    if rules == bool(target) or (rules and namespace) or (check and not rules):
        raise click.UsageError("Give a TARGET, or else --rules. --check goes with --rules, and -n with a TARGET.")
    if not target:
        outdated = vault.exchange.rules(check=check)
        emit(outdated, as_json, "The rule files are up to date.")
        if check and outdated:
            notice("These changes are due, and were not made. Run `okf export --rules`, and commit the result.")
            raise SystemExit(1)
    elif target == "-":
        warnings: list[str] = []
        sys.stdout.writelines(vault.exchange.lines(warnings, namespace=namespace))
        warn(warnings)
    else:
        emit(vault.exchange.export(target, namespace=namespace), as_json)


@click.command()
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if a file is out of date.")
@params.only_namespace_option
@params.json_option
@params.with_vault()
def toc(vault: Vault, check: bool, namespace: str | None, as_json: bool) -> None:
    """Write an index.md in every folder, and list those that changed.

    \b
    Example:
      okf toc --check
    """
    outdated = vault.exchange.toc(namespace=namespace, check=check)
    emit(outdated, as_json, "The listings are up to date.")
    if check and outdated:
        raise SystemExit(1)


@click.command()
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Default: a file in the cache folder.")
@click.option("--serve", is_flag=True, help="Serve it live on loopback, to decide on drafts and findings.")
@click.option("--port", type=click.IntRange(0, 65_535), help="With --serve. Default: any free one.")
@click.option("--open/--no-open", "launch", default=None, help="Default: open it when run at a terminal.")
@params.only_namespace_option
@params.json_option
@params.with_vault()
def view(
    vault: Vault,
    output: Path | None,
    serve: bool,
    port: int | None,
    launch: bool | None,
    namespace: str | None,
    as_json: bool,
) -> None:
    """Write one self-contained page of the vault, or serve it live, and open it in a browser.

    \b
    Example:
      okf view -o memory.html
      okf view --serve
    """
    if (serve and output) or (port is not None and not serve):
        raise click.UsageError("--port goes with --serve, and --output without it.")

    def announce(name: str, place: str, address: str) -> None:
        """Print where the page is, under the JSON key `name`, and open `address` in a browser if that is wanted."""
        show(json.dumps({name: place}) if as_json else place)
        should_open = params.at_terminal() if launch is None else launch
        if should_open:
            import webbrowser  # It is slow to load, and `okf --help` loads this module.

            webbrowser.open(address)

    if serve:
        from okf.server import page

        page.serve(vault, namespace, port or 0, lambda url: announce("url", url, url))
    else:
        path = vault.view(output, namespace=namespace)
        announce("path", str(path), path.as_uri())


# Git and other vaults. Each command imports what it needs itself, since `okf --help` loads this module.


@click.command()
@click.option(
    "--since", metavar="REV|DATE", default="HEAD", show_default=True, help="A commit or a date to compare with."
)
@click.option("--markdown", is_flag=True, help="Print Markdown for a pull request.")
@params.only_namespace_option
@params.json_option
@params.with_vault()
def changes(vault: Vault, markdown: bool, as_json: bool, **arguments: Any) -> None:
    """List the memories added, changed, superseded and deleted.

    \b
    Example:
      okf changes --since main --markdown
    """
    from okf.merge.changes import as_markdown

    found = vault.changes(**arguments)
    if markdown and not as_json:
        show(as_markdown(found))
        warn(found.warnings)
    else:
        emit(found, as_json, "No changes.")


@click.command()
@params.json_option
@params.with_vault()
def resolve(vault: Vault, as_json: bool) -> None:
    """Merge memories that git left in conflict. Exit 1 if some need a person.

    Also repairs the links and attachments that one branch added while another moved the memory.

    \b
    Example:
      okf resolve && git commit --no-edit
    """
    results = vault.resolve()
    emit(results, as_json, "No conflicts.")
    if any(result.outcome != "resolved" for result in results):
        raise SystemExit(1)


@click.command("merge-driver", hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("files", nargs=3, type=click.Path())
@click.argument("path")
@click.argument("marker_size", type=click.IntRange(min=1), required=False)
def merge_driver(files: tuple[str, str, str], path: str, marker_size: int | None) -> None:
    """Git runs this, once `okf setup git` has registered it.

    A conflict exits with 1. With MARKER_SIZE it exits with 10, which tells it from a Python that cannot start.

    \b
    Example:
      okf merge-driver BASE OURS THEIRS PATH
    """
    from okf.merge import driver

    raise SystemExit(driver.run(*files, path, marker_size))


@click.command()
@params.json_option
@params.with_vault()
def vaults(vault: Vault, as_json: bool) -> None:
    """List the project's vault and those of the user config, with their access.

    \b
    Example:
      okf config set vaults.personal.path ~/memory && okf vaults
    """
    emit(vault.vaults(), as_json)
