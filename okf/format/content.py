"""Convert a memory's content to and from the body of its file, and tell when one text repeats another."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import markdown, schema
from okf.format.document import MAX_FILE
from okf.format.text import decode, lazy_pattern, nfc, unix_lines
from okf.types import Content

MAX_DEPTH = 64

_REASON = "\n\nReason: "
_QUOTE = lazy_pattern(r"\n\nFrom the (?:conversation|commit): ")


def to_body(content: Content) -> str:
    """Return the body that stores some content: text as it is, and a dict or a list as one fenced JSON block."""
    if isinstance(content, str):
        refuse_if_too_long(len(content))
        return unix_lines(content + "\n")[:-1]  # The file will end in a line end, which joins a final CR.
    if not isinstance(content, dict | list):
        raise InvalidInput(f"Content is text or a dict, not {type(content).__name__}.")
    try:
        refuse_if_too_long(len(json.dumps(content, ensure_ascii=False)))  # Without indents it is ten times as fast.
        text = json.dumps(content, indent=2, ensure_ascii=False)
        if _parse_json(text) != content:
            raise ValueError("it has a tuple, or a key that is not text")
    except InvalidInput:  # It is a ValueError too.
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The content would not come back equal ({error}). Use JSON values.") from None
    return markdown.json_block(text)


def refuse_if_too_long(characters: int) -> None:
    if characters > MAX_FILE:
        raise InvalidInput(f"A memory is at most {MAX_FILE >> 20} MB. Split this one.")


def from_body(fields: Mapping[str, Any], body: str) -> Content:
    """Return the content that a body stores. That is the text itself, unless it is marked as JSON and still parses."""
    if fields.get(schema.CONTENT) != "json":
        return body
    text = markdown.sole_json_block(body)
    if text is not None:
        with suppress(ValueError, RecursionError):
            return _parse_json(text)
    return body


def _parse_json(text: str) -> Content:
    """Parse a JSON object or list that any JSON reader would take. Raise ValueError for anything else."""
    value = json.loads(text)
    if not isinstance(value, dict | list):
        raise ValueError("it is not an object or a list")
    check(value)
    return value


def check(value: Any) -> None:
    """Raise ValueError if a value is nested too deeply, or has a number that is not finite.

    The depth that `json` itself allows depends on the version of Python.
    """
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [item for parent in level if isinstance(parent, dict | list) for item in _children(parent)]
        if not level:
            return
        if not all(math.isfinite(item) for item in level if isinstance(item, float)):
            raise ValueError("it has a number that is not finite")
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


def _children(parent: dict[str, Any] | list[Any]) -> Iterable[Any]:
    return parent.values() if isinstance(parent, dict) else parent


def is_broken(fields: Mapping[str, Any], body: str) -> bool:
    """Tell whether a body is marked as JSON, but does not parse."""
    return fields.get(schema.CONTENT) == "json" and isinstance(from_body(fields, body), str)


def from_input(data: bytes, name: str) -> str:
    """Decode the bytes of a file or a pipe as content, without the last line end. `name` is for errors."""
    if len(data) > MAX_FILE:
        raise InvalidInput(f"{name} is larger than {MAX_FILE >> 20} MB, the limit for a memory. Split it.")
    text, _, problem = decode(data)
    if problem:
        raise InvalidInput(f"{name}, line {problem.line}: {problem.message}.")
    if not text.strip():
        raise InvalidInput(f"{name} is empty. Give the text to store.")
    return unix_lines(text).removesuffix("\n")


def from_json(text: str) -> Content:
    """Parse content that a caller gave as JSON. Raise `InvalidInput` unless it is a usable object or list."""
    try:
        return _parse_json(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The content is not usable JSON ({error}). Mend it, or store it as text.") from None


def gist(body: str) -> str:
    """Return a body without the white space that an exact repeat of it may differ in."""
    return body.strip() if "\n" in body.strip() else " ".join(body.split())


def with_reason(text: str, reason: str) -> str:
    """Append a paragraph with the reason for a memory, if one is given."""
    return f"{text.rstrip()}{_REASON}{reason.strip()}" if reason.strip() else text


def statement(body: str) -> str:
    """Return the `gist` of a body without the reason or the quotation that was appended to it."""
    return gist(without_reason(body))


def without_reason(body: str) -> str:
    """Cut the appended reason or quotation off a body."""
    return _QUOTE.split(body.partition(_REASON)[0], maxsplit=1)[0]


def with_quote(text: str, quote: str, source: str = "conversation") -> str:
    """Append a paragraph that quotes the `conversation` or the `commit` from which a memory was taken."""
    return f'{text.rstrip()}\n\nFrom the {source}: "{quote}"'


def quote_in(body: str) -> str:
    """Return the quotation that `with_quote` appended to a body, or ""."""
    return "".join(_QUOTE.split(body, maxsplit=1)[1:]).strip().removeprefix('"').removesuffix('"')


# Comparing texts
#
# One text repeats another if they differ only in white space, a final full stop and the first letter's case. Any other
# sign may make another fact, as in `save!` and `save`, or "Do not merge, wait" without its comma.

# The dot of `git add .` or of `cd ..` is no full stop.
_FULL_STOP = lazy_pattern(r"""(?<=[\w)`"'’”%+#])[.。]\Z""")


def wording(body: str) -> str:
    """Return the form that a text shares with its repeats."""
    text = _FULL_STOP.sub("", nfc(gist(body)))
    return text[:1].lower() + text[1:]


def wordings_of_memory(body: str) -> set[str]:
    """Return a memory's wording with the reason that was given for it, and without."""
    return {wording(text) for text in {body, without_reason(body)}}
