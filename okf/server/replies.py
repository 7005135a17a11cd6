"""Results as compact text, with the same facts as structured content."""

import json
from typing import Any

from okf.format.fields import DEFAULT_TYPE, format_time
from okf.memory import Hit, Memory, Results, Stored, Summary, flags, label, to_json
from okf.server.toolkit import Reply
from okf.store.history import Version

_HIT_BUDGET = 280  # characters, so that ten hits and a warning stay under 3,000
_ALWAYS = frozenset({"key", "namespace", "title", "snippet", "score", "trust", "changed_since_review", "stale"})
_IN_HEADING = frozenset({"title", "tags", "status", "x-okf-content"})


def clip(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: max(length - 1, 0)].rstrip() + "…"


def heading(memory: Summary, title_length: int = 200) -> str:
    marks = flags(memory)
    title = "" if memory.title == memory.key.rpartition("/")[2] else f" | {clip(memory.title, title_length)}"
    return label(memory) + title + (f" [{', '.join(marks)}]" if marks else "")


def hit_data(hit: Hit) -> dict[str, Any]:
    usual = {"type": DEFAULT_TYPE, "status": "stable"}
    data = {name: value for name, value in to_json(hit).items() if name not in ("description", "revision")}
    return {name: value for name, value in data.items() if name in _ALWAYS or (value and value != usual.get(name))}


def hit_text(hit: Hit) -> str:
    first = heading(hit, 60)
    section = f"{clip(hit.heading, 30)}: " if hit.heading and hit.heading != hit.title else ""
    return f"{first}\n  {section}{clip(hit.snippet, max(_HIT_BUDGET - len(first) - len(section) - 4, 60))}"


def hits(results: Results[Hit]) -> Reply:
    text = "\n".join(map(hit_text, results)) or "No memories match."
    return Reply(text, {"results": list(map(hit_data, results)), "total": results.total, "warnings": results.warnings})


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
