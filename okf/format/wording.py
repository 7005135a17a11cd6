"""What two texts share if they differ only in punctuation or articles. In doubt, they differ."""

import re

from okf.format import content
from okf.format.patterns import lazy_pattern
from okf.format.text import nfc

_LONGEST = 2_000  # characters. A longer text is a repeat only if it is exact.
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")
# Code and quotations are single tokens, so that nothing inside them is dropped.
_TOKEN = lazy_pattern(r"""(?:`[^`]*`|"[^"]*"|(?<!\w)'[^']*'(?!\w)|\S)+""")
_LAST_MARK = lazy_pattern(r"""(?<=[\w)`"'%+#])[.,;:]\Z""")
_ENDING = lazy_pattern(r"""(?<=[\w)`"'%+#])(?:!+|\.{3}|…|[。！])\Z""")
_CJK_PAUSE = lazy_pattern(r"(?<=[^\W\d])[，、](?=[^\W\d])")
_WIDE_MARKS = lazy_pattern(r"[\s‘’“”…。！，、—–]+")
_LEFT_OUT = b"anthe .,;:!'\"\t\n\r\v\f\x1c\x1d\x1e\x1f"
_NEGATIONS = frozenset({"no", "not", "never", "don't"})
# Next to these, `a` is a name, or changes the meaning as in `a few`.
_LABELS = frozenset(
    {"plan", "option", "variant", "type", "class", "group", "team", "column", "table", "branch", "variable", "zone"}
)
_NO_NOUNS = frozenset(
    {"and", "or", "to", "is", "was", "has", "in", "on", "of", "for", "as", "if", "with", "from", "than", "then"}
    | {"before", "after", "first", "instead", "few", "little"}
)


def of(body: str) -> str:
    gist = content.gist(body)
    lines = gist.split("\n")
    has_code = "```" in gist or "~~~" in gist or any(line[:1].isspace() for line in lines)
    if has_code or len(gist) > _LONGEST:
        return gist
    return "\n".join(map(_of_line, lines))


def of_memory(body: str) -> set[str]:
    """With the reason that was given for it, and without."""
    return {of(text) for text in {content.gist(body), content.statement(body)}}


def outlines(body: str) -> set[str]:
    """Two memories that share a wording share one of these, which take far less time to work out.

    They lack case, spaces, punctuation, and the letters of `a`, `an` and `the`. So a match is only a candidate.
    """
    found = set()
    for text in {body, content.without_reason(body)}:
        plain = text if text.isascii() else _WIDE_MARKS.sub("", nfc(text))
        found.add(plain.casefold().encode(errors="replace").translate(None, _LEFT_OUT).decode())
    return found


def _of_line(line: str) -> str:
    plain = _CJK_PAUSE.sub("", _ENDING.sub("", line.translate(_PLAIN_QUOTES).rstrip()))
    tokens = _TOKEN.findall(plain)
    words = []
    starts_sentence = True
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        word = token.lower() if starts_sentence and _is_capitalised(token, after) else token
        if _is_article(before, word, after):
            continue  # The next word may be the one that starts the sentence in the other text.
        if word in ("—", "–") and before[-1:].isalpha() and after[:1].isalpha():
            continue
        bare = _LAST_MARK.sub("", word)
        words.append(word if after and bare.lower() in _NEGATIONS else bare)  # "No, retry" is not "No retry".
        starts_sentence = token.endswith((".", ";", ":"))
    return " ".join(words)


def _is_capitalised(token: str, after: str) -> bool:
    """As a sentence's first word is, unlike `URL`, `MySQL` or the name `B`."""
    if token == "A":
        return _is_article("", "a", after)
    return token[0].isupper() and token[1:].islower()


def _is_article(before: str, word: str, after: str) -> bool:
    if not re.match(r"""\w.|[\d`"']""", after):
        return False
    if word == "a":
        return before.lower() not in _LABELS and _LAST_MARK.sub("", after).lower() not in _NO_NOUNS
    return word in ("an", "the")
