"""The recent text of a transcript, read from its end so that its size does not matter."""

import json
import math
import mmap
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from okf.features.continuity import messages
from okf.features.continuity.messages import MAX_TEXT, Message
from okf.format import meta
from okf.format.text import decode, is_utf8, unix_lines

HOOK_SECONDS = 1.2  # for reading; Codex gives the whole of its last hook three
_BLOCK = 2**20
_MAX_JSON = 64 * 2**20  # bytes of one line, or of a file that is one JSON document or is UTF-16
_WHOLE = 4 * 2**20  # bytes; a file up to this size is tried as one JSON document, however it starts
_HEAD = 4_096  # bytes in which a file or a line shows what it is
_DOCUMENT = re.compile(r'\s*(?:\[\s*\{|\{[ \t\r]*\n|\{[^\n]*"messages"\s*:\s*\[)')
# No JSON string has a bare quotation mark, so these never match what somebody wrote.
_TOOL_OUTPUT = re.compile(rb'"type": ?"(?:tool_result|(?:function|custom_tool)_call_output|tool\.execution_complete)"')
_GEMINI_SUMMARY_TAKEN = b'"type":"gemini","content":[{"text":"' + messages.AFTER_SUMMARY.encode()


def recent(path: Path, start: int, seconds: float = math.inf) -> tuple[list[Message], int]:
    """The last messages after byte `start`, oldest first, and the byte up to which the file was read.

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
                return [
                    messages.gap(f"all of it, since over {_MAX_JSON >> 20} MB is read only as lines of UTF-8")
                ], size
            text = _text_from(file, 0)
            records = _json_document(text)
            if records is None and not has_byte_lines:
                records = list(map(_record, text.split("\n"))) if first_character == "{" else [_plain_record(text)]
            if records is not None:
                return messages.last(reversed(records)), size
        if (has_byte_lines and first_character == "{") or path.suffix == ".jsonl":
            last, length = next(_lines_backwards(file, start, size))
            unfinished = length if length == len(last) and _record(last) is None else 0  # It may still be written.
            return messages.last(_records_backwards(file, start, size, seconds)), size - unfinished
        text = _text_from(file, max(start, size - MAX_TEXT * 5))  # A character has up to four bytes.
        if "\0" in text:  # binary data
            return [], size
        return messages.last([_plain_record(text)]), size


def records(path: Path) -> Iterator[Any]:
    """All of them, oldest first. A line that is no JSON gives None."""
    if not path.is_file():
        raise OSError("it is not a regular file")
    with open(path, "rb") as file:
        if path.stat().st_size > _WHOLE:
            yield from map(_record, file)
            return
        text = _text_from(file, 0)
    yield from _json_document(text) or map(_record, text.split("\n"))


def _text_from(file: BinaryIO, offset: int) -> str:
    """A bad byte is no reason to lose a capture. The offset itself may cut a character in two."""
    file.seek(offset)
    return unix_lines(decode(file.read()).text)


def _json_document(text: str) -> list[Any] | None:
    """The records of a text that is one JSON list, or one object with `messages`."""
    value = _record(text)
    records = meta.mapping(value).get("messages", value)
    return records if isinstance(records, list) else None


def _plain_record(text: str) -> dict[str, str]:
    return {"role": "", "content": text}


def _records_backwards(file: BinaryIO, start: int, end: int, seconds: float) -> Iterator[Any]:
    """Tool output is most of a long transcript, and is passed over without being parsed."""
    deadline = time.monotonic() + seconds
    for line, length in _lines_backwards(file, start, end):
        if not _is_tool_output(line):
            yield _record(line) if length == len(line) else messages.gap(f"a record of {length >> 20} MB")
        end -= length + 1
        if end > start and time.monotonic() > deadline:
            yield messages.OUT_OF_TIME
            return


def _is_tool_output(line: bytes) -> bool:
    """One with a `text` part is not, since Claude Code may put what the user typed beside a tool's result."""
    return _TOOL_OUTPUT.search(line, 0, _HEAD) is not None and b'"text"' not in line


def _lines_backwards(file: BinaryIO, start: int, end: int) -> Iterator[tuple[bytes, int]]:
    """Each line, with its length. Of one that is too long to parse, only the start is given."""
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


def _record(line: bytes | str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def was_compacted(path: Path, start: int) -> bool:
    """Whether Gemini CLI has replaced the conversation by a summary after byte `start`. No event of its says so."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return data.find(_GEMINI_SUMMARY_TAKEN, start) >= 0
    return False
