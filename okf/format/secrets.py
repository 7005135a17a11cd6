"""Credentials in text: find them for the guard, and blank them out of captures."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from okf.errors import InvalidInput

ALLOWED = "x-okf-allow-secrets"

_W = "[A-Za-z0-9]"
_U = "[A-Za-z0-9_-]"
# Each pattern starts with a literal and has bounded repeats, so that a scan is quick and linear.
_TOKENS = {
    "AWS access key": r"A[KS]IA[0-9A-Z]{16}\b",
    "GitHub token": rf"g(?:h[pousr]_{_W}{{30,255}}|ithub_pat_\w{{40,255}})",
    "GitLab token": rf"gl(?:pat|rt|dt)-{_U}{{20,255}}",
    "Slack token": rf"x(?:ox[abeprs]|app)-\d{_U}{{10,255}}",
    "Slack webhook": rf"hooks\.slack\.com/services/T{_W}{{6,20}}/B{_W}{{6,20}}/{_W}{{20,60}}",
    "Stripe key": rf"[sr]k_(?:live|test)_{_W}{{20,255}}|whsec_{_W}{{30,255}}",
    "Anthropic key": rf"sk-ant-{_U}{{30,255}}",
    "OpenAI key": rf"sk-(?:(?:proj|svcacct|admin|or)-{_U}{{30,255}}|{_W}{{32,255}})",
    "Google API key": rf"AIza{_U}{{35}}|GOCSPX-{_U}{{24,40}}",
    "Hugging Face token": rf"hf_{_W}{{30,60}}",
    "npm token": rf"npm_{_W}{{36}}",
    "PyPI token": rf"pypi-AgE{_U}{{40,500}}",
    "SendGrid key": rf"SG\.{_U}{{20,24}}\.{_U}{{39,50}}",
    "DigitalOcean token": r"do[opr]_v1_[0-9a-f]{64}",
    "JSON Web Token": rf"eyJ{_U}{{10,1000}}+\.eyJ{_U}{{10,5000}}+\.{_U}{{16,1000}}",
}
_VALUES = {
    "password in a URL": r"://[^\s/:@?#]{0,100}+:(?!\d{1,5}[?#])(?P<value>[^\s/\"]{1,200})@[\w\[]",
    "AWS secret key": r"(?:secret_access_key|SECRET_ACCESS_KEY|SecretAccessKey)\W{1,6}(?P<value>[A-Za-z0-9/+]{40})",
    "Azure storage key": r"AccountKey=(?P<value>[A-Za-z0-9/+]{80,90})",
}
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[\s\"',>]|\\n|[\w-]{1,20}: [^\n\\]{0,80}){0,20}+"
    r"[A-Za-z0-9+/]{16}(?:[^-]|-(?!----)){0,20000}+(?:-----END[A-Z0-9 ]{0,40}-----)?"
)
# Too loose to refuse a write for, but a capture loses little by a false alarm.
_LIKELY = (
    r"(?i)(?:pass(?:w(?:or)?d|phrase)?|secret\w{0,20}|token|api[_-]?key|access[_-]?key|authorization)"
    r"(?:[\"']?[ \t]{0,3}[:=][ \t]{0,3}|(?<!pass) is )(?:(?:bearer|basic) )?"
    r"(?P<value>\"[^\"\n]{6,200}\"|'[^'\n]{6,200}'|[^\s\"']{6,2000})"
    r"|--(?:password|token|api-key) (?P<option>[^\s-]\S{3,2000})"
    r"|bearer (?P<bearer>[\w.~+/=-]{16,2000})"
)
_PLACEHOLDER_TOKEN = re.compile(r"(?i)example|placeholder|redacted|your[_-]|x{6}|0{10}")
_PLACEHOLDER_VALUE = re.compile(
    r"(?i)\$[A-Z_]\w*|\$[{(].*|%\w+%|%s|%\(.*|[<{\[(].*|[*x.…•_-]+|.*(?:example|placeholder|redacted|change_?me).*|your.*"
    r"|(?:my|db|the|api)?[_-]?(?:pass(?:wd|word)?|pwd?|secret|token|key)(?:[_-]here)?|postgres|guest|user"
)


class Secret(NamedTuple):
    kind: str
    start: int
    end: int


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(text)) for kind, text in ({"private key": _PRIVATE_KEY} | _TOKENS | _VALUES).items()]


def find(text: str) -> list[Secret]:
    """In order of place. Placeholders, hashes and UUIDs are not secrets."""
    return sorted(_find(text), key=lambda secret: secret.start)


def located(text: str, known: str = "") -> list[tuple[int, str]]:
    """The line and the kind of each secret that `known` does not hold already."""
    found, line, position = [], 1, 0
    for kind, start, end in find(text):
        line, position = line + text.count("\n", position, start), start
        if text[start:end] not in known:
            found.append((line, kind))
    return found


def refuse(text: str, where: str, known: str = "") -> None:
    for line, kind in located(text, known):
        raise InvalidInput(
            f"Line {line} of {where} holds a secret ({kind}), and memories get committed. "
            "Say where it is kept instead, or override with --allow-secrets (allow_secrets)."
        )


def _find(text: str) -> Iterator[Secret]:
    for kind, pattern in _patterns():
        for match in pattern.finditer(text):
            if kind in _VALUES:
                if not _PLACEHOLDER_VALUE.fullmatch(match["value"]):
                    yield Secret(kind, *match.span("value"))
            elif kind == "private key" or not (
                _is_inside_word(text, match.start()) or _PLACEHOLDER_TOKEN.search(match[0])
            ):
                yield Secret(kind, *match.span())


def _is_inside_word(text: str, at: int) -> bool:
    return text[at - 1 : at].isalnum() and text[at - 2 : at - 1] != "\\"


def redact(text: str) -> str:
    likely = (Secret("secret", *match.span(match.lastgroup or 0)) for match in re.finditer(_LIKELY, text))
    pieces, position = [], 0
    for kind, start, end in sorted([*_find(text), *likely], key=lambda secret: secret.start):
        if start >= position:
            pieces += [text[position:start], f"[redacted {kind}]"]
        position = max(position, end)
    return "".join(pieces) + text[position:]
