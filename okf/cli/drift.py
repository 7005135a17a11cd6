"""The command that shows what the code has done to the memories."""

from typing import Any

import click

from okf.cli import params
from okf.cli.output import emit, notice, show, show_result, warn
from okf.cli.text import read_content
from okf.errors import OkfError
from okf.render import as_text
from okf.reports import Drift
from okf.types import Repair
from okf.vault import Vault


@click.command()
@click.option("--since", metavar="REV|DATE", help="Only what the changes since then break, touch or fall under.")
@click.option("--tracked-only", is_flag=True, help="With --since: leave out files that were never added to git.")
@click.option("--check", is_flag=True, help="Exit 1 if a memory is broken; with --since, by these changes.")
@click.option("--markdown", is_flag=True, help="Print Markdown for a pull request.")
@click.option("-i", "--interactive", is_flag=True, help="Keep, correct or retire each.")
@params.only_namespace_option
@params.json_option
@params.with_vault(writes=True)
def drift(vault: Vault, check: bool, markdown: bool, interactive: bool, as_json: bool, **arguments: Any) -> None:
    """Show the memories whose code has changed, or whose checks fail.

    \b
    Example:
      okf drift -i
      okf drift --since main --markdown --check
    """
    from okf.describe import as_markdown

    if interactive and (check or markdown or as_json):
        raise click.UsageError("-i goes without --check, --markdown and --json.")
    found = vault.drift(**arguments)
    if interactive:
        warn(found.warnings)
        _walk_through(vault, found)
    elif markdown and not as_json:
        show(as_markdown(found))
        warn(found.warnings)
    else:
        emit(found, as_json, "No memory is affected.")
    if check and any(one.is_broken for one in found):
        notice("Mend the code, or repair these memories with `okf drift -i`.")
        raise SystemExit(1)


def _walk_through(vault: Vault, found: list[Drift]) -> None:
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


def _repair(vault: Vault, drifts: list[Drift], choice: str) -> bool:
    """Whether it was repaired."""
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
            repair |= _replacements(vault, drifts)
        show_result(vault.repair([repair]))
    except OkfError as error:
        notice(f"Error: {error}", "red")
        if text:
            show(f"Your text was:\n{text}", err=True)
        return False
    return True


def _replacements(vault: Vault, drifts: list[Drift]) -> Any:
    """An anchor that is gone, or a check that fails, cannot be kept."""
    from okf.anchors import checks
    from okf.format import anchors

    fields = vault.get(drifts[0].key, namespace=drifts[0].namespace).frontmatter
    changes: dict[str, Any] = {}
    gone = [one.anchor for one in drifts if one.kind == "gone"]
    if gone:
        answers = {old: click.prompt(f"In place of {old} (- for nothing)") for old in gone}
        about = [answers.get(str(anchor), str(anchor)) for anchor in anchors.of(fields)]
        changes["about"] = [anchor for anchor in about if anchor != "-"]
    dropped = [
        one.anchor for one in drifts if one.kind == "failed_check" and click.confirm(f"Drop the check {one.anchor}?")
    ]
    if dropped:
        changes["checks"] = [check.entry() for check in checks.of(fields) if str(check) not in dropped]
    return changes
