"""Commands that set okf up and report on it."""

from typing import Any

import click

from okf import config_editor
from okf.cli import params
from okf.cli.output import emit, notice, show_json, show_result
from okf.vault import Vault


@click.command()
@click.argument("clients", nargs=-1, metavar="[CLIENT]...")
@click.option("--dry-run", is_flag=True, help="Say what would change.")
@click.option("--remove", is_flag=True, help="Take okf out of these files again.")
@click.option("--local-checkpoint", is_flag=True, help="Keep work state and preferences out of commits.")
@click.option(
    "--approve/--no-approve", default=None, help="Let clients call okf's tools unasked. Default: yes, or as before."
)
@params.json_option
@params.with_vault()
def setup(vault: Vault, clients: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Connect claude-code, cursor, vscode, codex, gemini or opencode.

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
