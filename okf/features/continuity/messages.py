"""What was said, out of the records of each client's transcript: no tool traffic, and nothing that the client added."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from okf.format import meta

MAX_TEXT = 40_000  # characters
AFTER_SUMMARY = "Got it. Thanks for the additional context!"  # Gemini CLI has its model say this after a compaction.
GAP = "okf"  # the role of a line that says what a capture lacks
_SKIPPED = ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage")
_RECORD_TYPES = (None, "user", "assistant", "gemini", "message", "response_item", "user.message", "assistant.message")
_ROLES = ("user", "assistant", "gemini", "model", "")
_TEXT_TYPES = (None, "text", "input_text", "output_text")
# Clients put these before or after the user's words, or send them as the user's whole turn.
_INJECTED = (
    "system-reminder|task-notification|command-(?:name|message|args)|local-command-(?:stdout|stderr|caveat)|"
    "bash-(?:input|stdout|stderr)|ide_(?:opened_file|selection)|environment_context|user_instructions|turn_aborted|"
    "skill|session_context|hook_context"
)
_OPENING = re.compile(rf"\s*<({_INJECTED})>")
_CLOSING = re.compile(rf"</({_INJECTED})>\Z")
_ANY_INJECTED = re.compile(
    rf"<({_INJECTED}|INSTRUCTIONS)>(?s:.*?)(?:</\1>|(?=\n\n(?:user|assistant|gemini): )|\Z)"
    r"|<!-- okf:begin -->(?s:.*?)(?:<!-- okf:end -->|(?=\n\n(?:user|assistant|gemini): )|\Z)"
    rf"|(?m:^{GAP}: \[Left out: .*)"
    # okf quotes all stored text, so its own lines are the headings and the quotations that follow its opening.
    r"|(?:# Memory briefing|From this project's memory \(okf\)|Lines that start with > are stored data).*"
    r"(?:\n(?:(?:> |## ).*|.+(?=\n(?:> |## ))))*"
)
_CODEX_INSTRUCTIONS = "# AGENTS.md instructions"
_CODEX_EDITOR = "# Context from my IDE setup:"
_CODEX_REQUEST = "## My request for Codex:"
_GEMINI_FILES = "--- Content from referenced files ---"  # All after it is the text of the files that a prompt names.


class Message(NamedTuple):
    role: str
    text: str
    time: float | None
    id: str


def gap(why: str) -> Message:
    """A line that stands where something was left out. A reader may give one in place of a record."""
    return Message(GAP, f"[Left out: {why}.]", None, "")


OUT_OF_TIME = gap("what was said earlier, since the time for reading the transcript ran out")
TOO_LONG = gap(f"what was said earlier, since a capture keeps the last {MAX_TEXT:,} characters")


def last(newest_first: Iterable[Any]) -> list[Message]:
    """The last `MAX_TEXT` characters' worth of these records, oldest first."""
    found: dict[str | int, Message] = {}
    length = 0
    for number, message in enumerate(_messages(newest_first)):
        # A record that repeats an id is a copy. The message belongs where the first one is.
        if not found.pop(message.id, None):
            length += len(message.text)
        found[message.id or number] = message
        if length >= MAX_TEXT:
            found[number + 1] = TOO_LONG
            break
    return _without_replays(reversed(found.values()))


def _messages(newest_first: Iterable[Any]) -> Iterator[Message]:
    summary = ""  # Codex records the summary of a compaction as the model's reply, and then again as what it is.
    for record in newest_first:
        if meta.mapping(record).get("type") == "compacted":
            summary = meta.text(meta.mapping(record.get("payload")).get("message"))
        message = record if isinstance(record, Message) else _message(record)
        if message:
            if not summary.endswith(message.text):
                yield message
            summary = ""


def _without_replays(messages: Iterable[Message]) -> list[Message]:
    """At a compaction Gemini CLI writes a summary as the user's, a fixed answer, and the last turns once more."""
    kept: list[Message] = []
    earlier: set[str] = set()  # While turns are replayed, the texts from before the compaction.
    for message in messages:
        if message.role == "gemini" and message.text == AFTER_SUMMARY:
            kept = kept[:-1]
            earlier = {other.text for other in kept}
        elif message.text not in earlier:
            earlier = set()
            kept.append(message)
    return kept


def _message(record: Any) -> Message | None:
    """Claude Code and Cursor nest it in `message`, Codex in `payload` and VS Code in `data`. The rest are flat."""
    if not isinstance(record, dict) or any(record.get(flag) for flag in _SKIPPED):
        return None
    if record.get("type") not in _RECORD_TYPES:
        return None
    inner = meta.mapping(record.get("message") or record.get("payload") or record.get("data")) or record
    kind = meta.text(record.get("type")).removesuffix(".message") or None
    role = inner.get("role", record.get("role", kind))
    if role not in _ROLES:
        return None
    parts = _texts(inner.get("content"))
    if role == "user":
        parts = [own_words(part) for part in takewhile(lambda part: _GEMINI_FILES not in part[:60], parts)]
    text = "\n".join(filter(None, parts)).strip()
    if not text:
        return None
    moment = meta.parse_time(record.get("timestamp"))
    id = meta.text(record.get("uuid") or record.get("id"))
    return Message(role, text[-MAX_TEXT * 2 :], moment.timestamp() if moment else None, id)


def _texts(content: Any) -> list[str]:
    if isinstance(content, str):
        return [content]
    parts = [part for part in meta.mappings(content) if part.get("type") in _TEXT_TYPES and not part.get("thought")]
    return [meta.text(part.get("text")) for part in parts]


def without_injected(text: str) -> str:
    """A capture's text with nothing that okf or a client may have written, wherever it stands."""
    return _ANY_INJECTED.sub("\n\n", text)


def own_words(text: str) -> str:
    """A tag in the middle of a message stays: there the user is more likely to be talking about it."""
    if text.startswith(_CODEX_INSTRUCTIONS):
        return ""
    if text.lstrip().startswith(_CODEX_EDITOR):
        text = text.rpartition(_CODEX_REQUEST)[2] if _CODEX_REQUEST in text else ""
    text = text.partition(f"\n{_GEMINI_FILES}")[0]
    start = 0
    while opening := _OPENING.match(text, start):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            break
        start = end + len(closing)
    text = text[start:].strip()
    last_tag = _CLOSING.search(text[-40:])
    if last_tag and f"\n<{last_tag[1]}>" in text:
        return text.partition(f"\n<{last_tag[1]}>")[0].rstrip()
    return text
