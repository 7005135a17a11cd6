"""What a reader should know before relying on a memory."""

from okf.format import escape, meta
from okf.types import OUTCOMES, Summary

_NOTE_LENGTH = 300


def marks(memory: Summary) -> list[str]:
    """What a reader should know before relying on a memory. Being unverified is the default, and unsaid."""
    found = []
    if memory.unmerged:
        found.append("from someone's unmerged branch")
    if memory.in_conflict:
        found.append("in conflict after a merge")
    if memory.owner:
        found.append(f"owner: {escape.mark_value(memory.owner)}")
    if memory.status not in meta.STATUSES:
        found.append(f"status: {escape.mark_value(memory.status)}")
    elif memory.status != "stable":
        found.append(memory.status)
    if memory.trust != "unverified":
        found.append(memory.trust)
    if memory.relayed:
        found.append("relayed")
    if memory.changed_since_review:
        found.append("changed since review")
    if memory.stale:
        found.append("stale")
    if memory.failed_checks:
        found.append(f"no longer holds: {_unquoted(memory.failed_checks[0])}")
    if memory.disputes:
        found.append("disputed")
    if memory.drifted:
        found.append(f"drifted: {' '.join(map(escape.mark_value, memory.drifted[:3]))}")
    if memory.record:
        found += [f"{name} x{memory.record[name]}" for name in (*OUTCOMES, "reinforced") if name in memory.record]
    replaces = getattr(memory, "replaces", None)  # Only a hit has it.
    if replaces:
        found.append(f"replaces {escape.mark_value(replaces)}")
    return found


def explanations(memory: Summary) -> list[str]:
    """A line for each mark that a reader can act on only by knowing more."""
    lines = [f"No longer holds: {cause}" for cause in memory.failed_checks[1:3]]
    lines += [f"Reported {dispute[:_NOTE_LENGTH]}" for dispute in memory.disputes[-2:]]
    if memory.drift_cause:
        lines.append(f"Drift: {memory.drift_cause}")
    origin = getattr(memory, "origin", None)  # Only a hit has it.
    if origin:
        lines.append(f"From {origin}. To bring it here: {getattr(memory, 'command', '')}")
    return list(map(escape.line, lines))


def _unquoted(cause: str) -> str:
    """A mark's value is quoted as a whole, and backslashes before inner quotation marks would be hard to read."""
    return escape.mark_value(cause.replace('"', "'"))
