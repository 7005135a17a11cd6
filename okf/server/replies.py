"""Results as compact text, with the same facts as structured content."""

import json
from typing import Any

from okf.format.fields import DEFAULT_TYPE, format_time
from okf.memory import Hit, Hits, Memory, Results, Stored, Summary, explained, flags, label, to_json
from okf.server.toolkit import Reply
from okf.store.history import Version

_TEN_HITS = 2_900  # characters
_ALWAYS = frozenset({"key", "namespace", "title", "snippet", "score", "trust", "stale"})
_IN_HEADING = frozenset({"title", "tags", "status", "x-okf-content"})


def clip(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: max(length - 1, 0)].rstrip() + "…"


def heading(memory: Summary, title_length: int = 200) -> str:
    marks = flags(memory)
    title = "" if memory.title == memory.key.rpartition("/")[2] else f" | {clip(memory.title, title_length)}"
    return label(memory) + title + (f" [{', '.join(marks)}]" if marks else "")


def hit_data(hit: Hit) -> dict[str, Any]:
    """Usual values are left out, since some clients show the model this rather than the text."""
    usual = {"type": DEFAULT_TYPE, "status": "stable"}
    shown = ((name, value) for name, value in vars(hit).items() if name not in ("description", "revision", "updated"))
    return {name: value for name, value in shown if name in _ALWAYS or (value and value != usual.get(name))}


def hit_text(hit: Hit, room: int) -> str:
    first = heading(hit, max(min(room - len(hit.key) - 100, 70), 20))
    section = f"{clip(hit.heading, 30)}: " if hit.heading and hit.heading != hit.title else ""
    text = f"{first}\n  {clip(section + hit.snippet, max(room - len(first) - 4, 20))}"
    return f"{text}\n  {explained(hit)}" if hit.explanation else text


def hits(results: Hits) -> Reply:
    warnings = [clip(warning, 200) for warning in results.warnings]
    room = (_TEN_HITS - sum(len(warning) + 10 for warning in warnings)) // min(max(len(results), 1), 10)
    text = "\n".join(hit_text(hit, room) for hit in results) or "No memories match."
    data = {"results": list(map(hit_data, results)), "total": results.total, "mode": results.mode}
    return Reply(text, data | {"warnings": warnings})


def memory(found: Memory) -> Reply:
    lines = [heading(found), f"revision: {found.revision}"]
    if found.tags:
        lines.append(f"tags: {', '.join(found.tags)}")
    for name, value in found.frontmatter.items():
        if name not in _IN_HEADING and value not in (None, DEFAULT_TYPE):
            lines.append(f"{name}: {_compact(value)}")
    return Reply("\n".join([*lines, "", _compact(found.content)]), to_json(found))


def stored(result: Stored) -> Reply:
    data = {name: getattr(result, name) for name in ("outcome", "key", "namespace", "revision", "warnings")}
    return Reply(f"{result.outcome} {label(result)}, revision {result.revision}", data)


def versions(results: Results[Version]) -> Reply:
    lines = [f"{version.revision} {version.reason} {format_time(version.time)}" for version in results]
    return Reply("\n".join(lines) or "No earlier versions.", to_json(results))


def _compact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
