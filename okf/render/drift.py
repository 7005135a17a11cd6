"""The report of `okf drift`, for a terminal or a model, and for a pull request."""

from collections.abc import Sequence

from okf.format import escape
from okf.render.values import as_text, label
from okf.reports import Drift

_TEXT_LENGTH = 600
_WORDS = {"failed_check": "no longer holds", "gone": "drifted", "changed": "drifted"}


def _excerpt(drift: Drift) -> str:
    text = as_text(drift.content).strip()
    return text if len(text) <= _TEXT_LENGTH else f"{text[:_TEXT_LENGTH]}…"


def as_plain_text(drift: Drift) -> str:
    cause = f"{_WORDS[drift.kind]}: {drift.cause}" if drift.kind in _WORDS else drift.cause
    lines = [f"{label(drift)}: {escape.line(cause)}", escape.quotation(_excerpt(drift))]
    if drift.commit:
        lines.append(f"  commit: {escape.line(drift.commit)}")
    if drift.hunk:
        lines += [f"  | {line}" for line in escape.block(drift.hunk).split("\n")]
    return "\n".join(filter(None, lines)) + "\n"


def as_markdown(found: Sequence[Drift]) -> str:
    others = [drift for drift in found if not drift.is_broken]
    groups = {
        "Broken": [drift for drift in found if drift.is_broken],
        "Touched": [drift for drift in others if drift.kind in ("changed", "touched")],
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
