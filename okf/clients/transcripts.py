"""Read what was said in a conversation out of any client's transcript."""

import json
import math
import mmap
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from okf.debug import suppress
from okf.format import meta
from okf.format.text import decode, is_utf8, lazy_pattern, unix_lines

# What was said, out of the records of each client's transcript: no tool traffic, and nothing that the client added.

MAX_TEXT = 40_000  # characters
AFTER_SUMMARY = "Got it. Thanks for the additional context!"  # Gemini CLI has its model say this after a compaction.
GAP = "okf"  # the role of a line that says what a capture lacks
_SKIPPED = ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage")
_RECORD_TYPES = (None, "user", "assistant", "gemini", "message", "response_item", "user.message", "assistant.message")
_ROLES = ("user", "assistant", "gemini", "model", "")
_OTHER_ORIGINS = ("peer", "coordinator", "teammate", "task-notification")  # of a message in the user's place
_TEXT_TYPES = (None, "text", "input_text", "output_text")
# Clients put these before or after the user's words, or send them as the user's whole turn.
_INJECTED = (
    "system-reminder|task-notification|command-(?:name|message|args)|local-command-(?:stdout|stderr|caveat)|"
    "bash-(?:input|stdout|stderr)|ide_(?:opened_file|selection)|environment_context|user_instructions|turn_aborted|"
    "skill|session_context|hook_context|user_shell_command|"
    "(?:teammate|agent|peer|cross-session)-message|subagent_notification|agent_message_board_notification"
)
_ATTRIBUTES = r'(?: [\w-]+="[^"]*")*'
_OPENING = lazy_pattern(rf"\s*<({_INJECTED}){_ATTRIBUTES}>")
_CLOSING = lazy_pattern(rf"</({_INJECTED})>\Z")
_ANY_INJECTED = lazy_pattern(
    rf"<({_INJECTED}|INSTRUCTIONS){_ATTRIBUTES}>(?s:.*?)(?:</\1>|(?=\n\n(?:user|assistant|gemini): )|\Z)"
    r"|<!-- okf:begin -->(?s:.*?)(?:<!-- okf:end -->|(?=\n\n(?:user|assistant|gemini): )|\Z)"
    rf"|(?m:^{GAP}: (?:\[Left out: |if the user has just |this command kept failing ).*)"
    # okf quotes all stored text, so its own lines are the headings and the quotations that follow its opening.
    r"|(?:# Memory briefing|From this project's memory \(okf\)|Lines that start with > are stored data).*"
    r"(?:\n(?:(?:> |## ).*|.+(?=\n(?:> |## ))))*"
)
_COMMAND_ARGUMENTS = lazy_pattern(r"(?s)<command-args>(.*)</command-args>")
# Claude Code's words before another agent's message, and before the user's reason for refusing a tool call.
_FROM_AGENT = lazy_pattern(r"\s*(?:Another Claude session|A peer session|The coordinator) sent a message\b[ \w]*:")
_REFUSAL = lazy_pattern(r"(?s)The user doesn't want to proceed .{0,300}? the user said:\s*(.+?)(?:\n\nNote: .*)?\Z")
_CURSOR_QUERY = lazy_pattern(r"(?s)(?:\A|>)\s*<user_query>(.*)</user_query>\s*\Z")  # after any files and the time
_CODEX_INSTRUCTIONS = "# AGENTS.md instructions"
_CODEX_EDITOR = "# Context from my IDE setup:"
_CODEX_REQUEST = "## My request for Codex:"
_GEMINI_FILES = "--- Content from referenced files ---"  # All after it is the text of the files that a prompt names.


class Message(NamedTuple):
    """What one speaker said in one turn."""

    role: str
    text: str
    time: float | None
    id: str
    is_reply_to_tool: bool = False  # The user typed it into a dialog, so it started no turn.


def gap_message(why: str) -> Message:
    """Make a line that stands where something was left out. A reader may yield one in place of a record."""
    return Message(GAP, f"[Left out: {why}.]", None, "")


OUT_OF_TIME = gap_message("what was said earlier, since the time for reading the transcript ran out")
TOO_LONG = gap_message(f"what was said earlier, since a capture keeps the last {MAX_TEXT:,} characters")


def last_messages(newest_first: Iterable[Any]) -> list[Message]:
    """Return the messages in the last `MAX_TEXT` characters of these records, oldest first."""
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
    """Yield the messages of the records, the last first, but for the summary of a compaction."""
    summary = ""  # Codex records the summary of a compaction as the model's reply, and then again as what it is.
    for record in newest_first:
        if meta.mapping(record).get("type") == "compacted":
            summary = meta.text(meta.mapping(record.get("payload")).get("message"))
        for message in [record] if isinstance(record, Message) else reversed(_parse_messages(record)):
            if not summary.endswith(message.text):
                yield message
            summary = ""


def _without_replays(messages: Iterable[Message]) -> list[Message]:
    """Drop what Gemini CLI writes at a compaction: a summary as the user's, a fixed answer, and the last turns."""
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


def _parse_messages(record: Any) -> list[Message]:
    """Read what was said in a record: its own message, and what the user replied to its tools.

    Claude Code and Cursor nest a message in `message`, Codex in `payload` and Copilot in `data`. The rest are flat.
    """
    if not isinstance(record, dict):
        return []
    record = _as_prompt(record)
    if any(record.get(flag) for flag in _SKIPPED) or record.get("type") not in _RECORD_TYPES:
        return []
    inner = meta.mapping(record.get("message") or record.get("payload") or record.get("data")) or record
    own = _own_message(record, inner)
    replies = list(_replies_to_tools(record, inner))
    if not (own or replies):
        return []
    moment = meta.parse_time(record.get("timestamp"))
    seconds = moment.timestamp() if moment else None
    id = meta.text(record.get("uuid") or record.get("id"))
    messages = [Message(own[0], own[1][-MAX_TEXT * 2 :], seconds, id)] if own else []
    for number, (role, text) in enumerate(replies):
        messages.append(Message(role, text[-MAX_TEXT * 2 :], seconds, id and f"{id} {number}", is_reply_to_tool=True))
    return messages


def _as_prompt(record: dict[str, Any]) -> dict[str, Any]:
    """Turn Claude Code's record of what was typed while it worked into a user's message. Return any other as it is."""
    queued = meta.mapping(record.get("attachment"))
    if queued.get("type") != "queued_command" or queued.get("commandMode") not in (None, "prompt"):
        return record
    return record | queued | {"type": "user", "message": {"content": queued.get("prompt")}}


def _own_message(record: dict[str, Any], inner: dict[str, Any]) -> tuple[str, str] | None:
    """Return the speaker and the text of a record, unless it has none or only passes on another agent's words."""
    kind = meta.text(record.get("type")).removesuffix(".message") or None
    role = inner.get("role", record.get("role", kind))
    origin = meta.mapping(record.get("origin")).get("kind")
    if role not in _ROLES or (role == "user" and origin in _OTHER_ORIGINS):
        return None
    parts = _texts(inner.get("content"))
    if role == "user":
        parts = [own_words(part) for part in takewhile(lambda part: _GEMINI_FILES not in part[:60], parts)]
    text = "\n".join(filter(None, parts)).strip()
    return (role, text) if text else None


def _replies_to_tools(record: dict[str, Any], inner: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the speaker and the text of each question that a tool put to the user, and of what the user replied."""
    result = meta.mapping(record.get("toolUseResult"))  # of Claude Code
    if "questions" in result:
        for question, answer in meta.mapping(result.get("answers")).items():
            notes = meta.mapping(meta.mapping(result.get("annotations")).get(question)).get("notes")
            yield from _exchange("assistant", question, [*meta.texts(answer), *meta.texts(notes)])
    for part in meta.mappings(inner.get("content")):
        if part.get("is_error") and (refusal := _REFUSAL.match("".join(_texts(part.get("content"))))):
            yield "user", refusal[1].strip()
    if inner.get("type") == "function_call_output":  # of Codex, whose question is in another record
        for answer in _answers_in(inner.get("output")).values():
            yield from _exchange("assistant", "", meta.texts(meta.mapping(answer).get("answers")))
    for asked in (one for one in meta.mappings(record.get("toolCalls")) if one.get("name") == "ask_user"):  # Gemini CLI
        responses = [meta.mapping(part.get("functionResponse")) for part in meta.mappings(asked.get("result"))]
        answers = _answers_in(meta.mapping(responses[0].get("response")).get("output")) if responses else {}
        for number, one in enumerate(meta.mappings(meta.mapping(asked.get("args")).get("questions"))):
            yield from _exchange("gemini", meta.text(one.get("question")), meta.texts(answers.get(str(number))))


def _answers_in(output: Any) -> dict[str, Any]:
    """Return the `answers` of a tool's output, if that is the JSON in which Codex and Gemini CLI record them."""
    if not isinstance(output, str) or not output.startswith('{"answers":'):
        return {}
    return meta.mapping(meta.mapping(_parse_record(output)).get("answers"))


def _exchange(asker: str, question: str, answers: list[str]) -> Iterator[tuple[str, str]]:
    """Yield a question and the user's answers, each with its speaker. A question with no answer gives nothing."""
    answer = "\n".join(answers).strip()
    if answer and question:
        yield asker, question
    if answer:
        yield "user", answer


def _texts(content: Any) -> list[str]:
    """Return the text parts of a message's content, without the model's thoughts."""
    if isinstance(content, str):
        return [content]
    parts = [part for part in meta.mappings(content) if part.get("type") in _TEXT_TYPES and not part.get("thought")]
    return [meta.text(part.get("text")) for part in parts]


def folder_of(record: dict[str, Any]) -> str:
    """Return the working folder that a record names, or an empty string."""
    places = (record, record.get("payload"), meta.mapping(record.get("data")).get("context"))
    return next(filter(None, (meta.text(meta.mapping(place).get("cwd")) for place in places)), "")


def without_injected(text: str) -> str:
    """Remove from a capture's text all that okf or a client may have written, wherever it stands."""
    return _ANY_INJECTED.sub("\n\n", text)


def without_speaker(text: str) -> str:
    """Remove the `user: ` or the like with which a message of a capture starts."""
    return re.sub(r"^(?:user|assistant|gemini): ", "", text)


def own_words(text: str) -> str:
    """Remove from a user's message what the client put before or after it.

    A tag in the middle stays, since there the user is more likely to be talking about it.
    """
    if text.startswith(_CODEX_INSTRUCTIONS) or _FROM_AGENT.match(text):
        return ""
    if text.lstrip().startswith(_CODEX_EDITOR):
        text = text.rpartition(_CODEX_REQUEST)[2] if _CODEX_REQUEST in text else ""
    query = _CURSOR_QUERY.search(text) if text.lstrip().startswith("<") and "</user_query>" in text[-40:] else None
    if query:
        return query[1].strip()
    text = text.partition(f"\n{_GEMINI_FILES}")[0]
    start = 0
    while opening := _OPENING.match(text, start):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            break
        start = end + len(closing)
    text = f"{_command_arguments(text[:start])}\n{text[start:]}".strip()
    last_tag = _CLOSING.search(text[-40:])
    appended = re.search(rf"\n<{last_tag[1]}{_ATTRIBUTES}>", text) if last_tag else None
    return text[: appended.start()].rstrip() if appended else text


def _command_arguments(tags: str) -> str:
    """Return what the user typed after a command's name, from the tags that Claude Code records for the command.

    A skill's record starts with its message. One word after a built-in command is only a setting, as in `/model opus`.
    """
    tags = tags.lstrip()
    found = _COMMAND_ARGUMENTS.search(tags) if tags.startswith("<command-") else None
    if found and (tags.startswith("<command-message>") or len(found[1].split()) > 1):
        return found[1].strip()
    return ""


# The recent text of a transcript, read from its end so that its size does not matter.

HOOK_SECONDS = 1.2  # for reading; Codex gives the whole of its last hook three
_BLOCK = 2**20
_MAX_JSON = 64 * 2**20  # bytes of one line, or of a file that is one JSON document or is UTF-16
_WHOLE = 4 * 2**20  # bytes; a file up to this size is tried as one JSON document, however it starts
_HEAD = 4_096  # bytes in which a file or a line shows what it is
_DOCUMENT = lazy_pattern(r'\s*(?:\[\s*\{|\{[ \t\r]*\n|\{[^\n]*"messages"\s*:\s*\[)')
# No JSON string has a bare quotation mark, so these never match what somebody wrote.
_TOOL_OUTPUT = re.compile(rb'"type": ?"(?:tool_result|(?:function|custom_tool)_call_output|tool\.execution_complete)"')
_GEMINI_SUMMARY_TAKEN = b'"type":"gemini","content":[{"text":"' + AFTER_SUMMARY.encode()


def recent(path: Path, start: int, seconds: float = math.inf) -> tuple[list[Message], int]:
    """Return the last messages after byte `start`, oldest first, and the byte up to which the file was read.

    Wherever something is left out, a gap says so.
    """
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
    with open(descriptor, "rb") as file:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("it is not a regular file")
        head = decode(file.read(_HEAD))
        first_character = head.text.lstrip()[:1]
        has_byte_lines = is_utf8(head.bom)  # In UTF-16, a line end is not one byte.
        size = file.seek(0, os.SEEK_END)
        if not has_byte_lines or _DOCUMENT.match(head.text) or (size <= _WHOLE and first_character in ("[", "{")):
            if size > _MAX_JSON:
                return [gap_message(f"all of it, since over {_MAX_JSON >> 20} MB is read only as lines of UTF-8")], size
            text = _text_from(file, 0)
            records = _json_document(text)
            if records is None and not has_byte_lines:
                records = (
                    list(map(_parse_record, text.split("\n"))) if first_character == "{" else [_plain_record(text)]
                )
            if records is not None:
                return last_messages(reversed(records)), size
        if (has_byte_lines and first_character == "{") or path.suffix == ".jsonl":
            last, length = next(_lines_backwards(file, start, size))
            unfinished = (
                length if length == len(last) and _parse_record(last) is None else 0
            )  # It may still be written.
            return last_messages(_records_backwards(file, start, size, seconds)), size - unfinished
        text = _text_from(file, max(start, size - MAX_TEXT * 5))  # A character has up to four bytes.
        if "\0" in text:  # binary data
            return [], size
        return last_messages([_plain_record(text)]), size


def records(path: Path) -> Iterator[Any]:
    """Yield all records of a transcript, oldest first. A line that is no JSON gives None."""
    if not path.is_file():
        raise OSError("it is not a regular file")
    with open(path, "rb") as file:
        if path.stat().st_size > _WHOLE:
            yield from map(_parse_record, file)
            return
        text = _text_from(file, 0)
    yield from _json_document(text) or map(_parse_record, text.split("\n"))


def _text_from(file: BinaryIO, offset: int) -> str:
    """Read a file from an offset as text. A bad byte is replaced, since the offset may cut a character in two."""
    file.seek(offset)
    return unix_lines(decode(file.read()).text)


def _json_document(text: str) -> list[Any] | None:
    """Return the records of a text that is one JSON list, or one object with `messages`."""
    value = _parse_record(text)
    records = meta.mapping(value).get("messages", value)
    return records if isinstance(records, list) else None


def _plain_record(text: str) -> dict[str, str]:
    """Wrap plain text as a record with no speaker."""
    return {"role": "", "content": text}


def _records_backwards(file: BinaryIO, start: int, end: int, seconds: float) -> Iterator[Any]:
    """Yield the records between two offsets, newest first, for at most `seconds`. Tool output is skipped unparsed."""
    deadline = time.monotonic() + seconds
    for line, length in _lines_backwards(file, start, end):
        if not _is_tool_output(line):
            yield _parse_record(line) if length == len(line) else gap_message(f"a record of {length >> 20} MB")
        end -= length + 1
        if end > start and time.monotonic() > deadline:
            yield OUT_OF_TIME
            return


def _is_tool_output(line: bytes) -> bool:
    """Tell whether a line is only a tool's result. With a `text` part or an answer, it may have the user's words."""
    may_have_words = b'"text"' in line or b'"answers' in line or b"the user said:" in line[:_HEAD]
    return _TOOL_OUTPUT.search(line, 0, _HEAD) is not None and not may_have_words


def _lines_backwards(file: BinaryIO, start: int, end: int) -> Iterator[tuple[bytes, int]]:
    """Yield each line with its length, the last first. Of a line too long to parse, only the start is given."""
    pieces: list[bytes] = []  # of a line that starts in an earlier block, the last first
    length = 0
    while end > start:
        block_start = max(start, end - _BLOCK)
        file.seek(block_start)
        block = file.read(end - block_start)
        stop = block.rfind(b"\n")
        length += len(block) - stop - 1
        pieces = [*(pieces if length <= _MAX_JSON else pieces[-1:]), block[stop + 1 :]]
        if stop >= 0:
            yield b"".join(reversed(pieces)), length
            while (before := block.rfind(b"\n", 0, stop)) >= 0:
                yield block[before + 1 : stop], stop - before - 1
                stop = before
            pieces, length = [block[:stop]], stop
        end = block_start
    yield b"".join(reversed(pieces)), length


def _parse_record(line: bytes | str) -> Any:
    """Parse JSON, or return None."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def was_compacted(path: Path, start: int) -> bool:
    """Tell whether Gemini CLI has replaced the conversation by a summary after byte `start`.

    It has no event for that.
    """
    with suppress(OSError, ValueError):
        if path.is_file():
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return data.find(_GEMINI_SUMMARY_TAKEN, start) >= 0
    return False
