"""Commands that look after the vault and its index."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from okf.cli import params
from okf.cli.output import notice, show, show_json, warn
from okf.places import VAULT_FOLDER
from okf.vault import Vault

if TYPE_CHECKING:
    from okf.search.catalogue import Changes
    from okf.validation import Finding

_COLOURS = {"error": "red", "warning": "yellow", "fixed": "green"}


def _short(path: Path) -> str:
    here = Path(os.getcwd()).resolve()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _annotation(finding: "Finding") -> str:
    """A workflow command of GitHub Actions."""
    path = re.sub("[%:,]", lambda found: f"%{ord(found[0]):02X}", Path(_short(finding.path)).as_posix())
    message = finding.message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    return f"::{finding.severity.replace('fixed', 'notice')} file={path},line={finding.line}::{message}"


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
@params.json_option
@click.option(
    "--format", "form", type=click.Choice(["text", "github"]), default="text", help="github: annotations for CI."
)
@params.place_options
def validate(
    root: str | None, vault_name: str | None, form: str, folder: Path | None, strict: bool, fix: bool, as_json: bool
) -> None:
    """Check the vault, or the OKF bundle in DIR. Exit 1 on errors.

    \b
    Example:
      okf validate --strict
    """
    report = params.open_vault(
        params.named_root(root) or (folder and folder.absolute().parent), None, vault_name
    ).validate(folder, fix=fix)
    if as_json:
        show_json(report)
    else:
        for finding in report.findings:
            if form == "github":
                show(_annotation(finding))
                continue
            severity = (f"{finding.severity}: ", _COLOURS[finding.severity])
            show(f"{_short(finding.path)}:{finding.line}: ", severity, finding.message)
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
    """Keep the index current as files change, until Ctrl-C.

    \b
    Example:
      okf watch
    """

    def report(changes: "Changes") -> None:
        counts = f"{changes.added} added, {changes.changed} changed, {changes.removed} removed"
        notice(f"{time.strftime('%H:%M:%S')} {counts}")
        warn(changes.warnings)

    with suppress(KeyboardInterrupt), vault.watch(report):
        notice(f"Watching {vault.root / VAULT_FOLDER}")
        while True:
            time.sleep(3600)
