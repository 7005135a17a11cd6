"""A memory's content as the body of its file, and when one text repeats another."""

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

# Content as a body: text stays as it is, and a dict becomes one fenced JSON block.

MAX_DEPTH = 64

_REASON = "\n\nReason: "
_QUOTE = "\n\nFrom the conversation: "


def to_body(content: Content) -> str:
    if isinstance(content, str):
        refuse_if_too_long(len(content))
        return unix_lines(content + "\n")[:-1]  # As it will read back, with the file's last line end after it.
    if not isinstance(content, dict | list):
        raise InvalidInput(f"Content is text or a dict, not {type(content).__name__}.")
    try:
        refuse_if_too_long(len(json.dumps(content, ensure_ascii=False)))  # Without indents it is ten times as fast.
        text = json.dumps(content, indent=2, ensure_ascii=False)
        if _load(text) != content:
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
    """The stored value; the text itself where it is not marked as JSON or no longer parses."""
    if fields.get(schema.CONTENT) != "json":
        return body
    text = markdown.sole_json_block(body)
    if text is not None:
        with suppress(ValueError, RecursionError):
            return _load(text)
    return body


def _load(text: str) -> Content:
    """An object or a list that any JSON reader would take."""
    value = json.loads(text)
    if not isinstance(value, dict | list):
        raise ValueError("it is not an object or a list")
    check(value)
    return value


def check(value: Any) -> None:
    """Raises ValueError. How deep `json` itself goes depends on the version of Python."""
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
    return fields.get(schema.CONTENT) == "json" and isinstance(from_body(fields, body), str)


def from_input(data: bytes, name: str) -> str:
    """The text of a file or pipe, less its last line end."""
    if len(data) > MAX_FILE:
        raise InvalidInput(f"{name} is larger than {MAX_FILE >> 20} MB, the limit for a memory. Split it.")
    text, _, problem = decode(data)
    if problem:
        raise InvalidInput(f"{name}, line {problem.line}: {problem.message}.")
    if not text.strip():
        raise InvalidInput(f"{name} is empty. Give the text to store.")
    return unix_lines(text).removesuffix("\n")


def from_json(text: str) -> Content:
    try:
        return _load(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The content is not usable JSON ({error}). Mend it, or store it as text.") from None


def gist(body: str) -> str:
    """What two bodies share if one is an exact repeat of the other."""
    return body.strip() if "\n" in body.strip() else " ".join(body.split())


def with_reason(text: str, reason: str) -> str:
    return f"{text.rstrip()}{_REASON}{reason.strip()}" if reason.strip() else text


def statement(body: str) -> str:
    """Its gist, without the reason or the quotation that was given for it."""
    return gist(without_reason(body))


def without_reason(body: str) -> str:
    return body.partition(_REASON)[0].partition(_QUOTE)[0]


def with_quote(text: str, quote: str) -> str:
    return f'{text.rstrip()}{_QUOTE}"{quote}"'


def quote_in(body: str) -> str:
    return body.partition(_QUOTE)[2].strip().removeprefix('"').removesuffix('"')


# When one text repeats another: they differ only in white space, a final full stop and the first letter's case.
#
# Any other sign may make another fact, as in `save!` and `save`, or "Do not merge, wait" without its comma.

# The dot of `git add .` or of `cd ..` is no full stop.
_FULL_STOP = lazy_pattern(r"""(?<=[\w)`"'’”%+#])[.。]\Z""")


def wording(body: str) -> str:
    """Return the form that a text shares with its repeats."""
    text = _FULL_STOP.sub("", nfc(gist(body)))
    return text[:1].lower() + text[1:]


def wordings_of_memory(body: str) -> set[str]:
    """Return a memory's wording with the reason that was given for it, and without."""
    return {wording(text) for text in {body, without_reason(body)}}
