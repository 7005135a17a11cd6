"""The command that shows what would arrive unasked."""

import click

from okf import render
from okf.cli import params
from okf.cli.output import notice, show, show_json, warn
from okf.format import escape
from okf.reports import Arrival
from okf.vault import Vault


@click.command()
@click.argument("text", nargs=-1)
@click.option("--file", "files", multiple=True, callback=params.project_paths, metavar="PATH", help="A file in hand.")
@click.option("--budget", default=2_000, metavar="CHARACTERS", show_default=True, help="The most to print.")
@click.option("--replay", metavar="TRANSCRIPT", help="Show what would have arrived at each step of a conversation.")
@params.json_option
@params.with_vault()
def recall(
    vault: Vault, text: tuple[str, ...], files: list[str] | None, budget: int, replay: str | None, as_json: bool
) -> None:
    """Show what would arrive unasked for a prompt or a file: often nothing.

    \b
    Example:
      okf recall "why does the import time out?" --file src/importer.py
      okf recall --replay conversation.jsonl
    """
    if bool(replay) == bool(text or files):
        raise click.UsageError("Give some TEXT or --file, or else --replay.")
    if replay:
        steps = vault.captures.replay(replay)
        show_json(steps) if as_json else _show_steps(steps)
        return
    hits = vault.recall(" ".join(text), files=files or (), budget=budget)
    if as_json:
        show_json(hits)
        return
    if hits:
        show(render.recalled_text(hits))
    warn(hits.warnings)


def _show_steps(steps: list[Arrival]) -> None:
    for step in steps:
        show(f"{step.step:>3} {escape.line(step.event)}")
        if step.text:
            show(f"      +{step.characters:,} characters: {escape.line(', '.join(step.keys)) or 'the briefing'}")
    spoken = sum(bool(step.text) for step in steps)
    notice(f"{sum(step.characters for step in steps):,} characters, at {spoken} of {len(steps)} steps.")
