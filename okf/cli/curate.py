"""Commands that keep memories true: verifying, retiring and merging them, reviews, drafts and drift."""

from typing import TYPE_CHECKING, Any

import click

from okf.cli import params
from okf.cli.output import emit, notice, show, show_result, warn
from okf.cli.params import read_content
from okf.cli.read import show_memory
from okf.errors import OkfError
from okf.render import as_text
from okf.store.places import VAULT_FOLDER
from okf.types import OUTCOMES, Content, Memory, Repair
from okf.vault import Vault

if TYPE_CHECKING:
    from okf.reports import Drift
    from okf.types import Repair

_write_options = params.together(
    params.namespace_option, params.revision_guard, params.json_option, params.with_vault(writes=True)
)


@click.command()
@params.key_argument()
@click.option("--reason", required=True, help="Why it no longer holds.")
@_write_options
def forget(vault: Vault, as_json: bool, **arguments: Any) -> None:
    """Deprecate a memory that nothing replaces. It stays readable.

    \b
    Example:
      okf forget db/pool --reason "The pooler was removed."
    """
    emit(vault.forget(**arguments), as_json)


@click.command()
@params.key_argument()
@params.key_argument("more", nargs=-1, metavar="[KEY]...")
@click.option("--stale-after", metavar="DATE", help="When it next needs checking.")
@click.option("--text", help="Correct it to this text first.")
@_write_options
def verify(
    vault: Vault,
    key: str,
    more: tuple[str, ...],
    text: str | None,
    if_revision: str | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Record that you have checked memories as they stand: all of them, or none.

    \b
    Example:
      okf verify db/engine --stale-after 2031-06-30
    """
    if more and (if_revision or text is not None):
        raise click.UsageError(f"{'--if-revision' if if_revision else '--text'} goes with one key.")
    if text is not None:
        repair: Repair = {"key": key, "action": "correct", "content": text, "if_revision": if_revision}
        emit(vault.repair([repair], **arguments), as_json)
    elif not more:
        emit(vault.verify(key, if_revision=if_revision, **arguments), as_json)
    else:
        emit(vault.repair([{"key": one, "action": "keep"} for one in (key, *more)], **arguments), as_json)


@click.command()
@params.key_argument()
@click.argument("outcome", type=click.Choice(OUTCOMES))
@click.option("--note", help="What happened.")
@params.namespace_option
@params.json_option
@params.with_vault(writes=True)
def feedback(vault: Vault, as_json: bool, **arguments: Any) -> None:
    """Report how a memory worked out. It is counted on this machine, outside git.

    The note of `wrong` or `stale` is also written in the memory's file, for the team.

    \b
    Example:
      okf feedback db/engine wrong --note "We are on 17 now."
    """
    emit(vault.feedback(**arguments), as_json)


@click.command()
@params.key_argument()
@click.argument("to")
@_write_options
def move(vault: Vault, as_json: bool, **arguments: Any) -> None:
    """Rename a memory and repair the links to it. TO may be NAMESPACE:KEY.

    \b
    Example:
      okf move db/engine storage/database
    """
    emit(vault.move(**arguments), as_json)


@click.command()
@params.key_argument("target")
@params.key_argument("sources", nargs=-1, required=True)
@click.option("--text", help="The merged text. Default: standard input.")
@params.content_options
@click.option(
    "--revision",
    "revisions",
    multiple=True,
    callback=params.assignments,
    metavar="KEY=REV",
    help="The revision that you read; for each source, and for the target if it exists.",
)
@click.option("--delete-sources", is_flag=True, help="Delete the sources instead of deprecating them.")
@params.namespace_option
@params.json_option
@params.with_vault(writes=True)
def merge(vault: Vault, text: str | None, file: str | None, as_dict: bool, as_json: bool, **arguments: Any) -> None:
    """Merge duplicates into TARGET, all or nothing.

    \b
    Example:
      okf merge db/ports db/port-a --revision db/port-a=3f2a9c01b7de --text "5432, and 5433 on staging."
    """
    arguments["revisions"] = dict(arguments["revisions"])
    content = read_content(text, file, as_dict=as_dict)
    emit(vault.merge(content=content, **arguments), as_json)


@click.command()
@click.argument("text", required=False)
@params.many("--from", "derived_from", metavar="KEY", required=True, help="A memory that it came from.")
@click.option("--key", help="Default: made from the text.")
@params.store_options
@params.with_vault(writes=True)
def distill(vault: Vault, text: str | None, file: str | None, as_dict: bool, as_json: bool, **details: Any) -> None:
    """Store a convention that cites the memories it came from, and ranks above them.

    \b
    Example:
      okf distill "Every outbound call has a timeout." --from incidents/dns --from incidents/smtp
    """
    content = read_content(text, file, as_dict=as_dict)
    emit(vault.distill(content, **details), as_json)


# Reviews and drafts


@click.command()
@click.option("-i", "--interactive", is_flag=True, help="As `okf drafts -i`.")
@click.option("--drafts", is_flag=True, help="As `okf drafts`.")
@click.option("--approve", metavar="KEY", help="As `okf drafts approve KEY`.")
@click.option("--text", help="With --approve: correct its text first.")
@click.option("--reject", metavar="KEY", help="As `okf drafts reject KEY`.")
@click.option("--reason", help="With --reject: why.")
@click.option("--dismiss", metavar="ID", help="Hide a finding from the team, until its memories change.")
@click.option("--suggestions", is_flag=True, help="Add orphans, links to make, clusters and long memories.")
@click.option("--limit", type=click.IntRange(1), default=10, show_default=True, help="The most findings of a kind.")
@params.scope_option
@params.only_namespace_option
@params.json_option
@params.with_vault(writes=True)
def review(
    vault: Vault,
    interactive: bool,
    drafts: bool,
    approve: str | None,
    text: str | None,
    reject: str | None,
    reason: str | None,
    dismiss: str | None,
    suggestions: bool,
    limit: int,
    scope: str | None,
    namespace: str | None,
    as_json: bool,
) -> None:
    """Report failed checks, disputes, drafts, drift and duplicates.

    \b
    Example:
      okf review
      okf review --dismiss 80b8-e9eb57a0
    """
    chosen = [option for option in (interactive, drafts, approve, reject, dismiss) if option]
    if len(chosen) > 1:
        raise click.UsageError("Give one of -i, --drafts, --approve, --reject and --dismiss.")
    if chosen and scope:
        raise click.UsageError("--scope is for the report. To decide in another vault, give --vault.")
    if approve:
        _run_drafts(vault, "approve", approve, content=text, namespace=namespace, as_json=as_json)
    elif reject:
        _run_drafts(vault, "reject", reject, reason=reason, namespace=namespace, as_json=as_json)
    elif dismiss:
        emit(vault.dismiss(dismiss, namespace=namespace), as_json)
    elif drafts:
        _run_drafts(vault, "list", namespace=namespace, as_json=as_json)
    elif interactive:
        _walk_through_drafts(vault, namespace)
    else:
        emit(vault.review(namespace=namespace, limit=limit, suggestions=suggestions, scope=scope), as_json)


@click.command()
@click.argument(
    "action", type=click.Choice(["list", "approve", "reject"]), default="list", metavar="[list|approve|reject]"
)
@params.key_argument(required=False)
@click.option("-i", "--interactive", is_flag=True, help="Show each draft, and ask what to do with it.")
@click.option("--limit", type=click.IntRange(1), help="The most drafts to list. Default: all.")
@click.option("--text", help="With approve: correct its text first.")
@params.content_options
@click.option("--reason", help="With reject: why.")
@params.namespace_for("Of KEY. Default: default; with no KEY, all.")
@params.revision_guard
@params.json_option
@params.with_vault(writes=True)
def drafts(
    vault: Vault,
    action: str,
    key: str | None,
    interactive: bool,
    limit: int | None,
    text: str | None,
    file: str | None,
    as_dict: bool,
    reason: str | None,
    namespace: str | None,
    if_revision: str | None,
    as_json: bool,
) -> None:
    """List the drafts, or approve or reject one.

    Approving makes a draft stable and verified. Rejecting deprecates it, and brings back whatever it had superseded.

    \b
    Example:
      okf drafts -i
      okf drafts approve guess-a1b2 --text "Staging uses port 5433."
      okf drafts reject guess-c3d4 --reason "Not what the code does."
    """
    is_corrected = text is not None or bool(file)
    if action == "list" and (key or if_revision):
        raise click.UsageError("KEY and --if-revision go with approve and reject.")
    if action != "list" and not key:
        raise click.UsageError(f"Give the KEY of the draft to {action}.")
    if action != "list" and (interactive or limit):
        raise click.UsageError("-i and --limit go without approve and reject.")
    if (is_corrected and action != "approve") or (as_dict and not is_corrected):
        raise click.UsageError("--text and --file go with approve, and --dict with one of them.")
    if (reason is not None) != (action == "reject"):
        raise click.UsageError("reject and --reason go together.")
    if interactive and as_json:
        raise click.UsageError("-i goes without --json.")
    if interactive:
        _walk_through_drafts(vault, namespace, limit)
        return
    _run_drafts(
        vault,
        action,
        key or "",
        content=read_content(text, file, as_dict=as_dict) if is_corrected else None,
        reason=reason,
        limit=limit,
        namespace=namespace,
        if_revision=if_revision,
        as_json=as_json,
    )


def _run_drafts(
    vault: Vault,
    action: str,
    key: str = "",
    *,
    content: Content | None = None,
    reason: str | None = None,
    limit: int | None = None,
    namespace: str | None,
    if_revision: str | None = None,
    as_json: bool = False,
) -> None:
    """List, approve or reject drafts, and print the result. `okf drafts` and `okf review` both come here."""
    if action == "approve":
        emit(vault.drafts.approve(key, content, namespace=namespace, if_revision=if_revision), as_json)
    elif action == "reject":
        emit(vault.drafts.reject(key, reason or "", namespace=namespace, if_revision=if_revision), as_json)
    else:
        emit(vault.drafts.list(namespace=namespace, limit=limit), as_json, "No drafts.")


def _walk_through_drafts(vault: Vault, namespace: str | None, limit: int | None = None) -> None:
    """Show each draft, and ask whether to approve, reject, correct or skip it."""
    choices = click.Choice(["a", "r", "c", "s", "q"])
    for draft in vault.drafts.list(namespace=namespace, limit=limit):
        show()
        show_memory(draft)
        choice = click.prompt("[a]pprove, [r]eject, [c]orrect, [s]kip, [q]uit", "s", type=choices, show_choices=False)
        if choice == "q":
            return
        try:
            _decide_on_draft(vault, draft, choice)
        except OkfError as error:
            notice(f"Error: {error}", "red")
    notice("No more drafts.")


def _decide_on_draft(vault: Vault, draft: Memory, choice: str) -> None:
    """Apply the letter that the user chose to a draft, provided that it is still at the revision that was shown."""
    guard: dict[str, Any] = {"namespace": draft.namespace, "if_revision": draft.revision}
    if choice == "a":
        show_result(vault.drafts.approve(draft.key, **guard))
    elif choice == "r":
        show_result(vault.drafts.reject(draft.key, click.prompt("Reason"), **guard))
    elif choice == "c":
        text = click.edit(as_text(draft.content), extension=".md")
        if text:
            content = read_content(text.rstrip("\n"), None, as_dict=not isinstance(draft.content, str))
            show_result(vault.drafts.approve(draft.key, content, **guard))


# Drift: memories whose code has changed


@click.command()
@click.option("--since", metavar="REV|DATE", help="Only what the changes since then break, touch or fall under.")
@click.option("--tracked-only", is_flag=True, help="With --since: leave out files that were never added to git.")
@click.option("--check", is_flag=True, help="Exit 1 if a memory is broken; with --since, by these changes.")
@click.option("--markdown", is_flag=True, help="Print Markdown for a pull request.")
@click.option("-i", "--interactive", is_flag=True, help="Keep, correct or retire each.")
@click.option("--pre-commit", is_flag=True, hidden=True)  # The hook `okf-drift` passes it, and then the files.
@click.argument("files", nargs=-1, metavar="")
@params.only_namespace_option
@params.json_option
@params.with_vault(writes=True)
def drift(
    vault: Vault,
    check: bool,
    markdown: bool,
    interactive: bool,
    pre_commit: bool,
    files: tuple[str, ...],
    as_json: bool,
    **arguments: Any,
) -> None:
    """Show the memories and instructions that the code has left behind.

    A memory is listed if its code has changed or its check fails. A line of CLAUDE.md, AGENTS.md, a rule file or an
    adopted lesson is listed if it cites a path or a symbol that is gone, which needs no set-up.

    \b
    Example:
      okf drift -i
      okf drift --since main --markdown --check
    """
    from okf.describe import as_markdown
    from okf.drift.code_change import since_for_pre_commit

    if interactive and (check or markdown or as_json):
        raise click.UsageError("-i goes without --check, --markdown and --json.")
    if files and not pre_commit:
        raise click.UsageError(f"Got unexpected extra argument ({files[0]}). For a revision, use --since.")
    if pre_commit:
        arguments["since"] = arguments["since"] or since_for_pre_commit(files)
        arguments["tracked_only"] = bool(arguments["since"])
    found = vault.drift(**arguments)
    if interactive:
        warn(found.warnings)
        _walk_through_drift(vault, found)
    elif markdown and not as_json:
        show(as_markdown(found))
        warn(found.warnings)
    else:
        has_vault = (vault.root / VAULT_FOLDER).exists()
        emit(found, as_json, "No memory is affected." if has_vault else "No stale references were found.")
    failing = {one.kind for one in found if one.is_broken} if check else set()
    if failing - {"unchecked"}:
        notice("Mend the code, or repair these memories with `okf drift -i`.")
    if "unchecked" in failing:
        notice("Where okf cannot tell, remove the obstacle, or give another anchor with `okf edit KEY --about`.")
    if failing:
        raise SystemExit(1)


def _walk_through_drift(vault: Vault, found: list["Drift"]) -> None:
    """Show each memory whose code changed or whose check fails, and ask whether to keep, correct or retire it."""
    by_memory: dict[tuple[str, str], list[Drift]] = {}
    for one in found:
        if one.kind in ("failed_check", "gone", "changed"):
            by_memory.setdefault((one.namespace, one.key), []).append(one)
    choices = click.Choice(["k", "c", "r", "s", "q"])
    for drifts in by_memory.values():
        show_result(drifts)
        while True:
            choice = click.prompt("[k]eep, [c]orrect, [r]etire, [s]kip, [q]uit", "s", type=choices, show_choices=False)
            if choice == "q":
                return
            if choice == "s" or _repair(vault, drifts, choice):
                break
    notice("No more memories to repair.")


def _repair(vault: Vault, drifts: list["Drift"], choice: str) -> bool:
    """Keep, correct or retire one memory, as the letter `choice` says. Return whether that succeeded."""
    first = drifts[0]
    repair = Repair(key=first.key, namespace=first.namespace, action="keep", if_revision=first.revision)
    text = None
    try:
        if choice == "r":
            repair |= {"action": "retire", "reason": click.prompt("Reason", first.cause)}
        if choice == "c":
            text = click.edit(as_text(first.content), extension=".md")
            if not text:
                notice("The text was not changed, so the memory stays marked.")
                return False
            content = read_content(text.rstrip("\n"), None, as_dict=not isinstance(first.content, str))
            repair |= {"action": "correct", "content": content}
        if choice != "r":
            repair |= _ask_for_new_anchors(vault, drifts, has_new_text="content" in repair)
        show_result(vault.repair([repair]))
    except OkfError as error:
        notice(f"Error: {error}", "red")
        if text:
            show(f"Your text was:\n{text}", err=True)
        return False
    return True


def _ask_for_new_anchors(vault: Vault, drifts: list["Drift"], *, has_new_text: bool) -> Any:
    """Ask what replaces each anchor that is gone, and whether to drop each failed check, since neither can be kept.

    Return the `about` and `checks` of the repair, where they change.
    """
    from okf.anchors import checks
    from okf.format import anchors

    fields = vault.get(drifts[0].key, namespace=drifts[0].namespace).frontmatter
    changes: dict[str, Any] = {}
    gone = [one.anchor for one in drifts if one.kind == "gone"]
    if gone and not (has_new_text and anchors.follow_text(fields)):
        answers = {old: click.prompt(f"In place of {old} (- for nothing)") for old in gone}
        about = [answers.get(str(anchor), str(anchor)) for anchor in anchors.of(fields)]
        changes["about"] = [anchor for anchor in about if anchor != "-"]
    failed = [one.anchor for one in drifts if one.kind == "failed_check"]
    dropped = [check for check in failed if click.confirm(f"Drop the check {check}?")]
    if dropped:
        changes["checks"] = [check.entry() for check in checks.of(fields) if str(check) not in dropped]
    return changes
