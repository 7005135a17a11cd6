"""Commands for git and for other vaults. Each imports its own feature, since `okf --help` loads this module."""

from typing import Any

import click

from okf.cli import params
from okf.cli.output import emit, show, warn
from okf.vault import Vault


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
