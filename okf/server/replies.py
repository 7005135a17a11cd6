"""Write results as a tool's reply: compact text, and the same facts as structured content."""

import base64
import json
from typing import Any

from okf import render
from okf.core.attachments import AttachmentContent
from okf.describe import describe
from okf.errors import InvalidInput
from okf.format import escape, schema
from okf.format.meta import DEFAULT_TYPE
from okf.render import (
    clip,
    date_and_reads,
    explained,
    label,
    label_details,
    search_lead,
    to_json,
)
from okf.reports import Handoff
from okf.server.toolkit import Image, Reply
from okf.types import Hit, Hits, Memory, Results, Stored, Summary

_TEN_HITS = 2_880  # characters
_TITLE_LENGTH = 200
TEXT_BYTES = 40_000  # of a memory or an attachment, unless more are asked for
_DOCUMENT_CHARACTERS = 80_000  # of all the whole memories in one search's reply
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# The fields of a hit that are always given, those that never are, and the values that go without saying.
_ALWAYS = frozenset({"key", "namespace", "vault", "title", "snippet", "score", "trust", "stale"})
_NEVER = frozenset({"description", "revision", "updated"})
_USUAL = {"type": DEFAULT_TYPE, "status": "stable", "importance": 5}
_IN_HEADING = frozenset({"title", "tags", "status", schema.CONTENT, schema.DISPUTES, schema.GUARDS})


def heading(memory: Summary) -> str:
    """Return a memory's first line in a reply, in which a very long title is clipped."""
    return render.heading(memory, _TITLE_LENGTH)


def hit_data(hit: Hit) -> dict[str, Any]:
    """Return a hit's fields without the usual values, since a client may show them to its model."""
    data = {"revision": hit.revision} if hit.origin else {}  # to restore it by
    return data | {
        name: value
        for name, value in vars(hit).items()
        if name in _ALWAYS or (value and name not in _NEVER and value != _USUAL.get(name))
    }


def hit_text(hit: Hit, room: int) -> str:
    """Write a hit as two lines in about `room` characters. The title gives way to the snippet, but neither vanishes."""
    title_room = room - len(hit.key) - 100
    first = render.heading(hit, title_length=max(min(title_room, 70), 20))
    section = f"{clip(hit.heading, 30)}: " if hit.heading and hit.heading != hit.title else ""
    snippet_room = max(room - len(first) - 4, 20)
    text = f"{first}\n  {clip(escape.line(section + hit.snippet), snippet_room)}"
    text = "\n  ".join([text, *label_details(hit)])
    return f"{text}\n  {explained(hit)}" if hit.explanation else text


def hits(results: Hits, *, details: bool = False) -> Reply:
    """Reply with a search's hits, as snippets."""
    warnings = [clip(warning, 200) for warning in results.warnings]
    left = _TEN_HITS - sum(len(warning) + 10 for warning in warnings)  # Each warning gets a label and a line end.
    left -= len(search_lead(results) or "")
    room = left // min(max(len(results), 1), 10)
    entries = [Reply(hit_text(hit, room), hit_data(hit)) for hit in results]
    return _search_reply(results, entries, warnings, details=details)


def documents(results: Hits, found: list[Memory | None], *, details: bool) -> Reply:
    """Reply with each hit's whole memory. One that could not be read, or finds no room, keeps its snippet."""
    room = _DOCUMENT_CHARACTERS
    entries = []
    shortened = []
    for hit, one in zip(results, found, strict=True):
        text = _quoted_memory(one) if one else ""
        if one and len(text) <= room:
            room -= len(text)
            data = {"revision": one.revision, "content": one.content, "frontmatter": to_json(one.frontmatter)}
            entries.append(Reply(text, hit_data(hit) | data))
        else:
            shortened.append(label(hit))
            entries.append(Reply(hit_text(hit, _TEN_HITS // 10), hit_data(hit)))
    warnings = list(results.warnings)
    if shortened:
        warnings.append(f"Only a snippet is shown of {', '.join(shortened)}. Retrieve each to read it.")
    return _search_reply(results, entries, warnings, details=details)


def _search_reply(results: Hits, entries: list[Reply], warnings: list[str], *, details: bool) -> Reply:
    """Join the entries of a search's hits with its count, related memories and warnings."""
    if details:
        entries = [
            Reply(f"{entry.text}\n  {date_and_reads(hit)}", entry.data | {"updated": to_json(hit.updated)})
            for hit, entry in zip(results, entries, strict=True)
        ]
    text = "\n".join(filter(None, [search_lead(results), *(entry.text for entry in entries)]))
    data = {"results": [entry.data for entry in entries], "total": results.total, "mode": results.mode}
    if results.is_partial:  # First, since some clients show their model this in place of the text.
        data = {"is_partial": True, **data}
    if results.total > len(results):
        text += f"\n({len(results)} of {results.total})"
    if results.related:
        text += "".join(f"\nrelated: {describe(neighbour)}" for neighbour in results.related)
        data["related"] = to_json(results.related)
    return Reply(text, data | {"warnings": warnings})


def whole(found: Memory) -> str:
    """Write a whole memory. Its content comes last and unquoted, so that an edit can cite it exactly."""
    return f"{_header(found)}\n\n{escape.block(_compact(found.content))}"


def memory(found: Memory, max_bytes: int | None) -> Reply:
    """Reply with one memory. The text always has a limit; the structured content has one only with `max_bytes`."""
    limit = max_bytes or TEXT_BYTES
    content = _compact(found.content).encode(errors="replace")
    header = _header(found)
    if len(header) > TEXT_BYTES:
        header = f"{header[:TEXT_BYTES]} […the fields are cut]"
    shown = content[:limit].decode(errors="ignore")  # The limit may fall inside a character.
    data = to_json(found)
    notice = f"Truncated at {limit} of {len(content)} bytes. Raise max_bytes for more."
    if len(content) > limit and max_bytes:
        data |= {"content": shown, "truncated": True, "warnings": [*found.warnings, notice]}
    text = f"{header}\n\n{escape.block(shown)}"
    if len(content) > limit and not max_bytes:
        text += f"\nWarning: {notice}"
    return Reply(text, data)


def memories(found: Results[Memory], if_empty: str) -> Reply:
    """Reply with several whole memories."""
    return Reply("\n\n".join(map(_quoted_memory, found)) or if_empty, to_json(found))


def _quoted_memory(found: Memory) -> str:
    """Write a memory's header and its quoted content."""
    return f"{_header(found)}\n{escape.quotation(_compact(found.content))}"


def _header(found: Memory) -> str:
    """Write a memory's heading, revision and fields."""
    lines = [heading(found), *label_details(found), f"revision: {found.revision}"]
    if found.tags:
        lines.append(f"tags: {', '.join(map(escape.name, found.tags))}")
    for name, value in found.frontmatter.items():
        if name not in _IN_HEADING and value not in (None, DEFAULT_TYPE):
            lines.append(f"{escape.mark_value(name)}: {escape.line(_compact(value))}")
    return "\n".join(lines)


def stored(result: Stored) -> Reply:
    """Reply with the outcome of a write."""
    names = ("outcome", "key", "namespace", "vault", "revision", "similar", "inferred", "warnings")
    return Reply(describe(result), {name: to_json(getattr(result, name)) for name in names})


def several_stored(results: Results[Stored]) -> Reply:
    """Reply with the outcomes of several writes."""
    data = {"results": [stored(result).data for result in results], "warnings": results.warnings}
    return Reply(describe(results), data)


def handoff(result: Handoff) -> Reply:
    """Reply with what a handoff wrote and closed."""
    data = stored(result.checkpoint).data | {"record": result.record.key, "score": result.score}
    if result.shared:
        data["shared"] = result.shared.key
    names = ("key", "type", "outcome", "similar", "inferred")
    memories = [{name: to_json(getattr(item, name)) for name in names} for item in result.memories]
    return Reply(describe(result), data | {"memories": memories, "closed": [item.key for item in result.closed]})


def plain(result: Any, if_empty: str = "Nothing found.") -> Reply:
    """Reply with any other result."""
    return Reply(describe(result) or if_empty, to_json(result))


def is_whole_image(found: AttachmentContent) -> bool:
    """Tell whether an attachment can be sent as an image."""
    return found.media_type in _IMAGE_TYPES and not found.truncated


def attachment(found: AttachmentContent, form: str, limit: int) -> Reply:
    """Reply with an attachment as an image, as base64 or as text."""
    data = {name: getattr(found, name) for name in ("name", "media_type", "caption", "size")}
    encoded = base64.b64encode(found.data).decode()
    if form == "image":
        if not is_whole_image(found):
            raise InvalidInput(f"{describe(found)} is not an image of at most {limit} bytes. Read it as base64.")
        return Reply(describe(found), data | {"truncated": False}, Image(encoded, found.media_type))
    if form == "base64":
        value = encoded
        truncated = found.truncated
    elif found.text is None:
        raise InvalidInput(f"{describe(found)} has no text that can be read. Read it as base64.")
    else:
        value = found.text
        truncated = found.text_truncated
    warnings = [f"Truncated at {limit} bytes. Raise max_bytes for more."] if truncated else []
    data |= {form: value, "truncated": truncated, "warnings": warnings}
    return Reply(f"{describe(found)}\n\n{escape.block(value)}", data)


def _compact(value: Any) -> str:
    """Return text as it is, and any other value as JSON without spaces."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
