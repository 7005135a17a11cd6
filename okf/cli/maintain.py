"""Commands that look after the vault and its index."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from okf.cli import params
from okf.cli.output import notice, show, show_json, warn
from okf.format import escape
from okf.store import git
from okf.store.places import VAULT_FOLDER
from okf.vault import Vault

if TYPE_CHECKING:
    from okf.reports import Finding
    from okf.types import Changes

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
