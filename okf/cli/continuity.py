"""Commands that carry work from one conversation to the next."""

import json
import re
import sys
from typing import TYPE_CHECKING, Any

import click

from okf.cli import client_help, params
from okf.cli.output import emit, notice, show, show_json, warn
from okf.cli.params import read_content
from okf.format.meta import several
from okf.types import Learnt
from okf.vault import Vault

if TYPE_CHECKING:
    from okf.reports import Learning


@click.command()
@params.namespace_for("Only this namespace. Default: the checkpoint of default, and memories of all.")
@click.option("--budget", type=int, default=6_000, show_default=True, help="The most characters.")
@params.scope_option
@params.json_option
@params.with_vault()
def brief(vault: Vault, as_json: bool, **arguments: Any) -> None:
    """Print what an agent should know before it starts.

    \b
    Example:
      okf brief --budget 3000
    """
    emit(vault.brief(**arguments), as_json)


@click.command()
@click.argument("text", required=False)
@params.content_options
@click.option("--summary", help="One line about it.")
@params.many("--decision", "decisions", metavar="TEXT", help="Something decided.")
@params.many("--open-loop", "open_loops", metavar="TEXT", help="Something unfinished.")
@params.many("--preference", "preferences", metavar="TEXT", help="How someone likes things done.")
@params.many("--constraint", "constraints", metavar="TEXT", help="Something that must hold.")
@params.many("--warning", "warnings", metavar="TEXT", help="A trap.")
@params.many("--relationship-change", "relationship_changes", metavar="TEXT", help="A change in how you work together.")
@click.option("--next-focus", metavar="TEXT", help="Where to begin next time.")
@params.many("--close-loop", "close_loops", metavar="KEY", help="An open loop that is done, by key or exact text.")
@click.option("--share", is_flag=True, help="Also write the work in hand to a file to commit. TEXT is then optional.")
@params.namespace_option
@params.revision_guard
@params.json_option
@params.with_vault(writes=True)
def handoff(vault: Vault, text: str | None, file: str | None, as_dict: bool, as_json: bool, **arguments: Any) -> None:
    """Write the checkpoint and what was learnt, all or nothing.

    Each TEXT of an option may be JSON instead: {"text": ..., "reason": ..., "about": [...], "supersedes": [...]}.

    \b
    Example:
      okf handoff "Schema moved." --decision "Keep UUID keys." --open-loop "Backfill orders."
    """
    content = (
        params.content_if_any(text, file, as_dict=as_dict)
        if arguments["share"]
        else read_content(text, file, as_dict=as_dict)
    )
    for name in Learnt.__annotations__.keys() - {"close_loops"}:
        arguments[name] = [_lesson(item) for item in several(arguments[name])]
    emit(vault.handoff(content, **arguments), as_json)


def _lesson(text: str) -> Any:
    """Parse an option's value if it is a JSON object, and otherwise return it as text.

    Broken JSON that has a `"text"` key was meant as an object, and raises UsageError.
    """
    if not re.match(r'\s*\{\s*"', text):
        return text
    try:
        value, end = json.JSONDecoder().raw_decode(text.strip())
    except (ValueError, RecursionError) as error:
        if '"text"' not in text:
            return text
        raise click.UsageError(f"{text!r:.80} is not valid JSON: {error}.") from None
    return value if end == len(text.strip()) else text  # A sentence may begin with some JSON.


@click.command()
@click.argument("batch", required=False)
@click.option(
    "--with",
    "client",
    cls=client_help.Option,
    metavar="CLIENT",
    help="The client to ask: {headless_clients}. Default: the model of your config, or else your only client.",
)
@click.option("--dry-run", is_flag=True, help="Send nothing. List the batches, or print the request for BATCH.")
@click.option("--limit", type=int, default=20, show_default=True, help="The most requests.")
@click.option("--reply", metavar="FILE", help="Send nothing, and take this answer for BATCH. - is standard input.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@params.namespace_option
@params.json_option
@params.with_vault(writes=True, guarded=False)
def learn(vault: Vault, reply: str | None, yes: bool, as_json: bool, **arguments: Any) -> None:
    """Propose drafts from past conversations and git's history.

    It says what it will send, and on a terminal it asks first. Each run goes on where the last one stopped.

    \b
    Example:
      okf learn --dry-run
    """

    def confirm(plan: "Learning") -> bool:
        notice(f"Sending {_amount(plan)}, with secrets redacted.")
        must_ask = not yes and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
        return not must_ask or click.confirm("Go on?", default=True, abort=True, err=True)

    if reply and (arguments["client"] or not arguments["batch"]):
        raise click.UsageError("--reply goes with a BATCH, and without --with.")
    answer = str(read_content(None, reply, as_dict=False)) if reply else None
    try:
        done = vault.learn(reply=answer, confirm=confirm, **arguments)
    except KeyboardInterrupt:
        notice("Stopped. `okf drafts` lists the drafts so far, and `okf learn` goes on from here.")
        raise SystemExit(130) from None
    if as_json:
        show_json(done)
    elif not done.batches:
        notice("Nothing to learn from: there is no new conversation, and no new commit that gives a reason.")
        warn(done.warnings)
    elif arguments["dry_run"]:
        _show_plan(done, in_full=bool(arguments["batch"]))
    else:
        _show_drafts(done)
    if done.failed:
        raise SystemExit(1)


def _amount(plan: "Learning") -> str:
    """Say in words what a run sends, how much that is, and to what."""
    requests = sum(len(batch.requests) for batch in plan.batches)
    characters = sum(batch.characters for batch in plan.batches)
    counts = {"conversation": sum(not batch.commits for batch in plan.batches)}
    counts["commit message"] = sum(len(batch.commits) for batch in plan.batches)
    sources = " and ".join(_counted(count, noun) for noun, count in counts.items() if count)
    size = f"{_counted(requests, 'request')}, {characters:,} characters"
    return f"{sources} ({size}) to {plan.model or 'the model that you choose'}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _show_plan(plan: "Learning", *, in_full: bool) -> None:
    """Print a line for each batch of a dry run, or else its whole requests."""
    for batch in plan.batches:
        show("\n\n".join(batch.requests) if in_full else f"{batch.name}  {batch.title}")
    notice(f"Nothing was sent. A run would send {_amount(plan)}.")
    if plan.left:
        notice(f"Batches that would be left for later runs: {plan.left}.")
    warn(plan.warnings)


def _show_drafts(done: "Learning") -> None:
    """Print the drafts of a run, and what to do next."""
    emit(done, False, "No new drafts.")
    if any(memory.outcome == "created" for memory in done):
        notice("Approve or reject the drafts with `okf drafts -i`.")
    if done.left:
        notice(f"Batches that are left: {done.left}. Run `okf learn` again to go on.")


@click.command()
@click.argument("file", required=False)
@click.option(
    "--past",
    cls=client_help.Option,
    is_flag=True,
    help="Find this project's transcripts of {clients_with_transcripts}, as `okf learn` does.",
)
@params.json_option
@params.with_vault()
def capture(vault: Vault, file: str | None, past: bool, as_json: bool) -> None:
    """Keep the recent text of a transcript, redacted, outside the project.

    \b
    Example:
      okf capture session.jsonl
    """
    if past == (file is not None):
        raise click.UsageError("Give a FILE, or else --past.")
    if file is None:
        emit(vault.captures.past(), as_json, "No past conversation of this project was found.")
        return
    saved = vault.captures.save(file)
    if saved or as_json:
        emit(saved, as_json)
    else:
        notice("Nothing captured: it has no new text, or its text may be from a pause.")


@click.command()
@click.argument("id", required=False)
@params.many("--fact", "facts", metavar="TEXT", help="Queue a fact from the capture as a draft.")
@click.option("--done", is_flag=True, help="Mark the capture as distilled, with no facts.")
@click.option("--extract", is_flag=True, help="Do as `okf learn`, for captures and the configured model only.")
@params.namespace_option
@params.json_option
@params.with_vault(writes=True)
def captures(
    vault: Vault,
    id: str | None,
    facts: list[str] | None,
    done: bool,
    extract: bool,
    namespace: str | None,
    as_json: bool,
) -> None:
    """List captures; with ID, print or distil one. `okf search --captures` searches them.

    \b
    Example:
      okf captures 20260630-140000-ab12 --fact "Staging has no replica."
    """
    if extract and (facts or done):
        raise click.UsageError("--extract goes without --fact and --done.")
    if extract:
        extracted = vault.captures.extract(id, namespace=namespace)
        emit(extracted, as_json, "No new drafts.")
        if extracted.failed:
            raise SystemExit(1)
    elif facts or done:
        found = vault.captures.get(id)
        emit(vault.captures.distill(found.id, facts or (), namespace=namespace), as_json, "Done.")
    elif not id:
        emit(vault.captures.list(), as_json, "No captures.")
    elif as_json:
        show_json(vault.captures.get(id))
    else:
        show(vault.captures.get(id).text)


@click.command()
@click.argument("action", type=click.Choice(["pause", "resume", "heartbeat"]))
@params.namespace_option
@params.json_option
@params.with_vault()
def session(vault: Vault, action: str, namespace: str | None, as_json: bool) -> None:
    """Pause or resume this command's writes and the hooks' captures, or take a heartbeat.

    \b
    Example:
      okf session pause
    """
    if action == "heartbeat":
        emit(vault.session.heartbeat(namespace=namespace), as_json)
        return
    if action == "pause":
        vault.session.pause()
    else:
        vault.session.resume()
    emit({"paused": vault.session.paused}, as_json)


# The command that an agent client runs at its events. It never fails, and never waits for input.


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("event", nargs=-1, type=click.UNPROCESSED)
@click.option("--json", "as_json", is_flag=True, help="Answer in the client's JSON, and brief a conversation once.")
def hook(event: tuple[str, ...], as_json: bool) -> None:
    """Run a client's hook on the JSON that it sends to standard input.

    session-start prints the briefing. prompt and tool add the memories that bear on the step, always as JSON.
    guard answers in JSON if a guard stops the coming tool call. stop, pre-compact and session-end capture the
    transcript. It always exits 0, since another code can block a client.

    \b
    Example:
      okf hook session-start
    """
    from okf.hooks import handler

    name = event[0] if event else None
    handler.answer(name, root=params.named_root(None), vault_name=params.named_vault(None), as_json=as_json)
