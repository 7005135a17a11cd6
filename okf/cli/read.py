"""Commands that read memories."""

import sys
from typing import TYPE_CHECKING, Any

import click

from okf import render
from okf.cli import params
from okf.cli.output import emit, notice, show, show_heading, show_json, show_result, warn
from okf.format import escape
from okf.render import NO_MATCH, as_text, date_and_reads, explained, label, label_details, labels, search_lead
from okf.types import Memory, Results
from okf.vault import Vault

if TYPE_CHECKING:
    from okf.reports import Arrival

_details_option = click.option("--details", is_flag=True, help="Show each one's date and count of retrievals.")


def show_memory(memory: Memory) -> None:
    """Print a memory. A terminal gets its heading too; a pipe gets the content alone, with labels on standard error."""
    memory_labels = labels(memory)
    if sys.stdout.isatty():
        show_heading(memory)
        show()
    elif memory_labels:
        show(f"{label(memory)}: {', '.join(memory_labels)}", err=True)
    for line in label_details(memory):
        notice(line, "yellow")
    replacement = memory.frontmatter.get("superseded_by")
    if memory.status == "deprecated" and replacement:
        notice(f"Superseded by {replacement}")
    show(as_text(memory.content))
    warn(memory.warnings)


@click.command()
@params.key_argument()
@params.namespace_option
@click.option("--revision", metavar="REV", help="An earlier version, from `okf history`.")
@click.option("--at", metavar="REV|DATE", help="The version in git at a revision or a date.")
@params.json_option
@params.with_vault()
def get(vault: Vault, as_json: bool, **arguments: Any) -> None:
    """Print a memory's content; with --json, its fields too.

    \b
    Example:
      okf get db/engine
    """
    memory = vault.get(**arguments)
    if as_json:
        show_json(memory)
    else:
        show_memory(memory)


@click.command()
@click.argument("query", nargs=-1)
@click.option("--limit", type=click.IntRange(1), default=10, show_default=True, help="The most results.")
@click.option("--scope", help="project, routed, all, branches, or names of vaults and scopes, with commas.")
@params.filter_options
@click.option("--include-deprecated", is_flag=True, help="Search deprecated memories too.")
@click.option("--mode", type=click.Choice(["keyword", "semantic", "hybrid"]), help="Default: hybrid if available.")
@click.option("--explain", is_flag=True, help="Show the parts of each score.")
@click.option("--signals/--no-signals", default=True, help="Let standing and track record adjust scores.")
@click.option("--related", is_flag=True, help="Add strongly linked neighbours.")
@click.option("--captures", is_flag=True, help="Search captured transcripts instead.")
@_details_option
@params.json_option
@params.with_vault()
def search(
    vault: Vault, query: tuple[str, ...], captures: bool, details: bool, as_json: bool, **arguments: Any
) -> None:
    """Find memories by a question, words, "a phrase" or a prefix*.

    With no query, show the newest. Put -- before a query that starts with a dash.

    \b
    Example:
      okf search "which database do we use?" -t infra
    """
    text = " ".join(query)
    hits = vault.captures.search(text, **arguments) if captures else vault.search(text, **arguments)
    if as_json:
        show_json(hits)
        return
    lead = search_lead(hits)
    if lead:
        notice(lead)
    for hit in hits:
        show_heading(hit)
        section = f"{escape.name(hit.heading)}: " if hit.heading else ""
        show("    ", (section, "dim"), escape.line(hit.snippet))
        for line in label_details(hit):
            show("    ", (line, "yellow"))
        if details:
            show("    ", (date_and_reads(hit), "dim"))
        if hit.explanation:
            show((f"    {explained(hit)}", "dim"))
    if hits.related:
        show(("Related:", "dim"))
        show_result(hits.related)
    _note_if_truncated(hits)
    warn(hits.warnings)


@click.command("list")
@click.option("--limit", type=click.IntRange(1), help="The most results. Default: all.")
@params.scope_option
@params.filter_options
@_details_option
@params.json_option
@params.with_vault()
def list_(vault: Vault, details: bool, as_json: bool, **arguments: Any) -> None:
    """List memories by namespace and key, deprecated ones included.

    \b
    Example:
      okf list --prefix db/ --stale
    """
    memories = vault.list(**arguments)
    if as_json:
        show_json(memories)
        return
    for memory in memories:
        show_heading(memory)
        if details:
            show("    ", (date_and_reads(memory), "dim"))
    if not memories:
        notice(NO_MATCH)
    _note_if_truncated(memories)
    warn(memories.warnings)


def _note_if_truncated(found: Results[Any]) -> None:
    """Say how many results there are in all, if the limit left some out."""
    if found.total > len(found):
        notice(f"{len(found)} of {found.total}. Raise --limit for more.", "dim")


@click.command()
@params.key_argument()
@params.namespace_option
@params.json_option
@params.with_vault()
def history(vault: Vault, as_json: bool, **arguments: Any) -> None:
    """List a memory's earlier versions and commits, newest first.

    The last 50 versions are kept on this machine, outside the project.

    \b
    Example:
      okf history db/engine
    """
    emit(vault.history(**arguments), as_json, "No earlier versions.")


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
    """Show what an agent would be given for a prompt or a file: in full, and as pointers.

    \b
    Example:
      okf recall "why does the import time out?" --file src/importer.py
      okf recall --replay conversation.jsonl
    """
    if bool(replay) == bool(text or files):
        raise click.UsageError("Give some TEXT or --file, or else --replay.")
    if replay:
        steps = vault.captures.replay(replay)
        if as_json:
            show_json(steps)
        else:
            _show_steps(steps)
        return
    hits = vault.recall(" ".join(text), files=files or (), budget=budget)
    if as_json:
        show_json(hits)
        return
    if hits or hits.pointers:
        show(render.recalled_text(hits, hits.pointers))
    warn(hits.warnings)


def _show_steps(steps: list["Arrival"]) -> None:
    """Print each step of a replayed conversation with what it would have added, and then the totals."""
    for step in steps:
        show(f"{step.step:>3} {escape.line(step.event)}")
        if step.text:
            show(f"      +{step.characters:,} characters: {escape.line(', '.join(step.keys)) or 'the briefing'}")
    steps_with_text = sum(bool(step.text) for step in steps)
    notice(f"{sum(step.characters for step in steps):,} characters, at {steps_with_text} of {len(steps)} steps.")
