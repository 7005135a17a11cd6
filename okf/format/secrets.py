"""Credentials in text: find them for the guard, and blank them out of captures."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from okf.errors import InvalidInput
from okf.format import secret_keys, secret_tokens, secret_values
from okf.format.escapes import Unescaped

# Too loose to refuse a write for, but a capture loses little by a false alarm.
_LIKELY = (
    r"(?i)(?:pass(?:w(?:or)?d|phrase)?|secret\w{0,20}|token|api[_-]?key|access[_-]?key|authorization)"
    r"(?:[\"']?[ \t]{0,3}[:=][ \t]{0,3}|(?<!pass) is )(?:(?:bearer|basic) )?"
    r"(?P<value>\"[^\"\n]{6,200}\"|'[^'\n]{6,200}'|[^\s\"']{6,2000})"
    r"|--(?:password|token|api-key) (?P<option>[^\s-]\S{3,2000})"
    r"|bearer (?P<bearer>[\w.~+/=-]{16,2000})"
)

_Finder = Callable[[str], Iterator[tuple[str, int, int]]]
# Where two start at one place, the earlier finder names the kind.
_FINDERS: list[_Finder] = [secret_keys.find, secret_tokens.find, secret_values.find]


class Secret(NamedTuple):
    kind: str
    start: int
    end: int


def find(text: str) -> list[Secret]:
    """In order of place, and without overlaps. Placeholders, hashes and UUIDs are not secrets."""
    return _merged(_search(text, _FINDERS))


def located(text: str, known: str = "") -> list[tuple[int, str]]:
    """The line and the kind of each secret that `known` does not hold already."""
    secrets = find(text)
    if not secrets:
        return []
    old = {known[secret.start : secret.end] for secret in find(known)}
    found = []
    line = 1
    position = 0
    for kind, start, end in secrets:
        line += text.count("\n", position, start)
        position = start
        if text[start:end] not in old:
            found.append((line, kind))
    return found


def refuse(text: str, where: str, known: str = "") -> None:
    """Raise `InvalidInput` for the first secret that `known` does not hold already."""
    found = located(text, known)
    if found:
        line, kind = found[0]
        raise InvalidInput(
            f"Line {line} of {where} holds a secret ({kind}), and memories get committed. "
            "Say where it is kept instead, or override with --allow-secrets (allow_secrets)."
        )


def redact(text: str) -> str:
    """Replace each secret, and each value that a name such as `token` announces, with its kind."""
    pieces = []
    position = 0
    for kind, start, end in _merged(_search(text, [*_FINDERS, _find_likely])):
        pieces += [text[position:start], f"[redacted {kind}]"]
        position = end
    return "".join(pieces) + text[position:]


def removed(text: str) -> str:
    """Return the text without its secrets."""
    for secret in reversed(find(text)):
        text = text[: secret.start] + text[secret.end :]
    return text


def _find_likely(text: str) -> Iterator[tuple[str, int, int]]:
    for match in re.finditer(_LIKELY, text):
        yield "secret", *match.span(match.lastgroup or 0)


def _search(text: str, finders: list[_Finder]) -> Iterator[Secret]:
    """Search the text as it is and unescaped, since what looks like an escape may be a part of the secret."""
    unescaped = Unescaped(text)
    for finder in finders:
        for kind, start, end in finder(text):
            yield Secret(kind, start, end)
        if unescaped.text == text:
            continue
        for kind, start, end in finder(unescaped.text):
            yield Secret(kind, *unescaped.original_span(start, end))


def _merged(secrets: Iterable[Secret]) -> list[Secret]:
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif secret.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=secret.end)
    return merged
