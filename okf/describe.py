"""Write any result as plain text, and the drift report as Markdown too."""

import json
from collections.abc import Sequence
from functools import singledispatch
from typing import Any

from okf.core.attachments import Attachment
from okf.format import escape, meta
from okf.render import (
    as_text,
    cut,
    describe_inferred,
    describe_similar,
    describe_stored,
    heading,
    label,
    titled,
    to_json,
)
from okf.reports import (
    Adoption,
    Briefing,
    Capture,
    Drift,
    Edit,
    Entity,
    Exported,
    Handoff,
    Heartbeat,
    Imported,
    MemoryChange,
    Page,
    PastConversation,
    Resolution,
    Review,
    Scoped,
    Status,
    VaultInfo,
    Version,
)
from okf.store.keys import Ref
from okf.types import Neighbour, Relation, Similar, Stored, Summary

# The report of `okf drift`, for a terminal or a model, and for a pull request.

_TEXT_LENGTH = 600
_DRIFT_LABELS = {"failed_check": "no longer holds", "gone": "drifted", "changed": "drifted", "unchecked": "cannot tell"}


def _excerpt(drift: Drift) -> str:
    """Return the start of a drifted memory's text."""
    return cut(as_text(drift.content).strip(), _TEXT_LENGTH, "…")


def as_plain_text(drift: Drift) -> str:
    """Write one finding of the drift report, with its commit and hunk."""
    cause = f"{_DRIFT_LABELS[drift.kind]}: {drift.cause}" if drift.kind in _DRIFT_LABELS else drift.cause
    lines = [f"{label(drift)}: {escape.line(cause)}", escape.quotation(_excerpt(drift))]
    if drift.commit:
        lines.append(f"  commit: {escape.line(drift.commit)}")
    if drift.hunk:
        lines += [f"  | {line}" for line in escape.block(drift.hunk).split("\n")]
    return "\n".join(filter(None, lines)) + "\n"


def as_markdown(found: Sequence[Drift]) -> str:
    """Write the drift report for a pull request, grouped by how badly each memory is affected."""
    others = [drift for drift in found if not drift.is_broken]
    groups = {
        "Broken": [drift for drift in found if drift.is_broken and drift.kind != "unchecked"],
        "Could not be checked": [drift for drift in found if drift.kind == "unchecked"],
        "Touched": [drift for drift in others if drift.kind in ("gone", "changed", "touched")],
        "Stale references": [drift for drift in others if drift.kind == "stale_reference"],
        "Applies here": [drift for drift in others if drift.kind == "under"],
        "New, and may contradict": [drift for drift in others if drift.kind == "contradicts"],
    }
    lines = ["## Memories and this change"]
    for title, group in groups.items():
        if group:
            lines += ["", f"### {title} ({len(group)})", ""]
            lines += [line for drift in group for line in _list_item(drift)]
    return "\n".join(lines if found else [*lines, "", "No memory is affected."])


def _list_item(drift: Drift) -> list[str]:
    """Write one finding as the lines of a Markdown list item."""
    name = escape.line(label(drift)).replace("`", "'")
    cause = f"No longer holds: {drift.cause}" if drift.kind == "failed_check" else drift.cause
    commit = f" ({drift.commit})" if drift.commit else ""
    lines = [f"- `{name}`: {escape.markdown(_excerpt(drift))}", f"  - {escape.markdown(cause + commit)}"]
    if drift.hunk:
        # Each line of a hunk starts with a sign, so only the fence's length has to keep it from closing early.
        rows = escape.block(drift.hunk).split("\n")
        fence = "`" * (max(row.count("`") for row in rows) + 3)
        lines += [f"    {row}" for row in (f"{fence}diff", *rows, fence)]
    return lines


# `describe` gives any result as plain text.

_LISTED_APART = ("client_checks", "next_steps", "warnings")  # of a status


@singledispatch
def describe(value: Any) -> str:
    """Write a result as plain text. A type that is not registered below is taken for a list of results."""
    lines = [describe(item) for item in value]
    if getattr(value, "total", 0) > len(value):
        lines.append(f"({len(value)} of {value.total})")
    return "\n".join(lines)


@describe.register
def _summary(memory: Summary) -> str:
    return heading(memory)


@describe.register
def _stored(stored: Stored) -> str:
    return describe_stored(stored)


@describe.register
def _similar(other: Similar) -> str:
    return describe_similar(other)


@describe.register
def _version(version: Version) -> str:
    detail = f"{version.size} bytes" if version.author is None else f"{version.author}: {version.subject}"
    if version.branch:
        detail += f", on {version.branch}"
    return escape.line(f"{version.revision}  {version.reason} {meta.format_time(version.time)}  {detail}")


@describe.register
def _attachment(attachment: Attachment) -> str:
    size = "missing" if attachment.size is None else f"{attachment.size} bytes"
    facts = f"{attachment.media_type}, {size}"
    if attachment.machine_made:
        facts += f"; machine-made {', '.join(attachment.machine_made)}"
    return escape.line(f"{attachment.name} ({facts}) {attachment.caption or ''}".rstrip())


@describe.register
def _relation(relation: Relation) -> str:
    source = Ref(relation.source_namespace, relation.source)
    target = Ref(relation.target_namespace, relation.target)
    return f"{label(source)} --{escape.name(relation.type)}--> {label(target)} ({relation.strength:g})"


@describe.register
def _neighbour(neighbour: Neighbour) -> str:
    return f"{'  ' * (neighbour.depth - 1)}{titled(neighbour)}: {describe(neighbour.via)}"


@describe.register
def _entity(entity: Entity) -> str:
    lines = []
    if entity.memory:
        lines.append(describe(entity.memory))
        lines.append(escape.quotation(as_text(entity.memory.content)[:2_000]))
    lines += [f"mentioned in {titled(node)}" for node in entity.mentions]
    lines += [describe(relation) for relation in entity.relations]
    return "\n".join(lines) or f"Nothing is known of {entity.name!r}."


@describe.register
def _page(page: Page) -> str:
    lines = [
        f"Memories: {page.total_nodes}. Edges: {page.total_relations}. Orphans: {page.orphans}. "
        f"Components: {page.components}, the largest of {page.largest_component}.",
        *map(describe, page.relations),
        *(f"{label(node)} has no links" for node in page.nodes if not node.links),
    ]
    if page.next_offset:
        lines.append(f"More from offset {page.next_offset}.")
    return "\n".join(lines)


@describe.register
def _review(review: Review) -> str:
    titles = {name: name.replace("_", " ") for name, items in review.sections.items() if items}
    counts = ", ".join(f"{title} {review.counts[name]}" for name, title in titles.items()) or "none"
    dismissed = f" Dismissed: {review.dismissed}." if review.dismissed else ""
    lines = [f"Memories reviewed: {review.memories}. Findings: {counts}.{dismissed}"]
    for name, title in titles.items():
        items = review.sections[name]
        shown = f"{len(items)} of " if len(items) < review.counts[name] else ""
        lines.append(f"{title.capitalize()} ({shown}{review.counts[name]}):")
        lines += [f"  {label(item)}: {escape.line(item.detail)} (id {item.id})" for item in items]
    return "\n".join(lines)


@describe.register
def _mapping(values: dict) -> str:  # type: ignore[type-arg]
    return "\n".join(escape.line(f"{name} = {_plain(value)}") for name, value in meta.leaves(values) if value != "")


@describe.register
def _plain(value: str | int | float) -> str:
    return escape.line(value) if isinstance(value, str) else json.dumps(value)


@describe.register
def _briefing(briefing: Briefing) -> str:
    return briefing.text


@describe.register
def _handoff(handoff: Handoff) -> str:
    lines = []
    for stored in (handoff.record, *handoff.memories):
        lines.append(f"{stored.outcome} {label(stored)}")
        lines += [f"  {line}" for line in describe_inferred(stored.inferred)]
        lines += [f"  {describe_similar(other)}" for other in stored.similar]
    if any(stored.type == "Decision" and stored.similar for stored in handoff.memories):
        lines.append("If a decision replaces another, give it again with `supersedes`. If both hold, link them.")
    lines += [f"closed {label(stored)}" for stored in handoff.closed]
    if handoff.shared:
        path = f".memory/{Ref(handoff.shared.namespace, handoff.shared.key).path}"
        lines.append(
            f"Shared in {escape.line(path)}. Commit it, and whoever checks out this branch is briefed with it."
        )
    return "\n".join([describe(handoff.checkpoint), *lines])


@describe.register
def _capture(capture: Capture) -> str:
    state = "distilled" if capture.distilled else "not distilled"
    return f"{capture.id}  {len(capture.text)} characters, {state}"


@describe.register
def _heartbeat(beat: Heartbeat) -> str:
    lines = []
    if beat.paused:
        lines.append("Memory is paused.")
    if beat.nudge:
        lines.append(beat.nudge)
    lines += [f"Verify {describe(memory)}" for memory in beat.to_verify]
    if beat.reflection:
        lines.append(beat.reflection)
    return "\n".join(lines)


@describe.register
def _edit(edit: Edit) -> str:
    return escape.line(f"{edit.action} {edit.path}")


@describe.register
def _status(status: Status) -> str:
    values = {name: value for name, value in to_json(status).items() if name not in _LISTED_APART}
    if not status.role:
        del values["subject"], values["role"]
    if not status.plugins:
        del values["plugins"]
    values["orientation"] = f"{status.orientation}/100"
    values["vaults"] = [_vault_in_status(vault) for vault in status.vaults]
    lines = [f"{name.replace('_', ' ')}: {_status_value(value)}" for name, value in values.items()]
    lines += [f"{name}: {outcome}" for name, outcome in status.client_checks.items()]
    lines += [f"Next: {step}" for step in status.next_steps]
    return "\n".join(map(escape.line, lines))


def _status_value(value: Any) -> str:
    """Write one value of a status on a line."""
    if meta.is_absent(value):
        return "none"
    if isinstance(value, dict):
        return ", ".join(f"{name} ({item})" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(value)
    return _plain(value)


def _vault_in_status(vault: VaultInfo) -> str:
    text = f"{vault.name} ({vault.access})"
    return f"{text}: {vault.description}" if vault.description else text


@describe.register
def _vault(vault: VaultInfo) -> str:
    return f"{vault.name}  {vault.access}  {vault.path}  {vault.description}".rstrip()


@describe.register
def _scoped(scoped: Scoped) -> str:
    return "\n".join(f"Vault {name}:\n{describe(result) or 'Nothing found.'}" for name, result in scoped.vaults.items())


@describe.register
def _change(change: MemoryChange) -> str:
    text = f"{change.kind} {label(Ref(change.namespace, change.key))}"
    text = f"{text}: {escape.line(change.detail)}" if change.detail else text
    text = f"{text} ({escape.line('; '.join(change.claims))})" if change.claims else text
    author = [escape.mark_value(change.by)] if change.by else []
    author += [meta.format_time(change.at)] if change.at else []
    text = f"{text} [{', '.join(author)}]" if author else text
    return "\n  ".join([text, *map(describe_similar, change.similar)])


@describe.register
def _drift(drift: Drift) -> str:
    return as_plain_text(drift)


@describe.register
def _resolution(resolution: Resolution) -> str:
    return escape.line(f"{resolution.path}: {resolution.outcome}")


@describe.register
def _imported(done: Imported) -> str:
    counts = f"{done.created} created, {done.updated} updated, {done.unchanged} unchanged, {len(done.skipped)} skipped"
    verb = "Would import" if done.dry_run else "Imported"
    lines = [f"{verb} as {done.format}: {counts}; other files: {done.files}."]
    groups: dict[tuple[str, str], list[str]] = {}
    for path, changes in done.changed.items():
        for change in changes:
            groups.setdefault(("Changed", change), []).append(path)
    for path, reason in done.skipped.items():
        groups.setdefault(("Skipped", reason), []).append(path)
    lines += [f"{what} {len(paths)} ({why}): {_first_names(paths)}" for (what, why), paths in groups.items()]
    if done.removable:
        spans = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in done.removable)
        lines.append(f"These lines can go once everyone uses okf: {spans}. Until they do, no rule is given twice.")
    return "\n".join(map(escape.line, lines))


def _first_names(names: list[str]) -> str:
    """Join the first five names."""
    return ", ".join(names[:5]) + (", …" if len(names) > 5 else "")


@describe.register
def _adoption(adoption: Adoption) -> str:
    action = adoption.action
    if adoption.glob.startswith("!"):
        action = "no longer left out" if action == "removed" else "left out"
    return escape.line(f"{action} {adoption.glob.removeprefix('!')} (documents: {len(adoption.files)})")


@describe.register
def _transcript(past: PastConversation) -> str:
    outcome = f"captured as {past.capture}" if past.capture else "nothing new"
    return escape.line(f"{past.time:%Y-%m-%d %H:%M}  {past.client}  {outcome}  {past.path}")


@describe.register
def _exported(done: Exported) -> str:
    return f"Memories exported to {done.path}: {done.memories}."
