"""Escape stored text for each place where it is shown. Anyone may have written a memory, so it must stay mere text."""

import json
import re
import shlex

from okf.format.text import lazy_pattern

_ESCAPE_SEQUENCES = lazy_pattern(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")
# Control codes, marks that reorder a line, and the tag characters that a model reads and a person cannot see.
_INVISIBLE = lazy_pattern("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
_SURROGATES = lazy_pattern("[\ud800-\udfff]")
_BREAKS = lazy_pattern("\r\n?|[\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
# Characters of no width. The joiners shape emoji and some scripts, and so are removed only after ASCII.
_NO_WIDTH = lazy_pattern(
    "[\xad\u034f\u180e\u200b\u200e\u200f\u2060-\u2064\ufeff]|(?<=[ -~])[\u200c\u200d]+|(?<=[A-Za-z-])[\ufe00-\ufe0f]+"
)
_PRINTABLE_BUT_SUSPECT = lazy_pattern("[［\u034f\ufe00-\ufe0f]")
_TRUST_LABEL = r"(?:(?:human|machine)\W(?:reviewed|confirmed)|unverified)\s*[,\]］]"
_OTHER_LABEL = (
    r"(?:relayed|changed since review|stale|draft|deprecated|disputed)\s*[,\]］]"
    r"|drifted:|owner:|no longer holds:|status:|replaces |(?:useful|irrelevant|misleading|wrong|reinforced) x\d"
)
# In a briefing, the trust label follows a key.
_LABEL_START = rf"(?:[^\[\]]{{0,200}}?,)?\s?{_TRUST_LABEL}|{_OTHER_LABEL}"
_LIKE_LABELS = lazy_pattern(rf"[\[［](?={_LABEL_START})[^\[\]［］]{{0,400}}[\]］]?", re.IGNORECASE)

_MARKDOWN_SYNTAX = lazy_pattern(r"[\\\[\]<>`*~|$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
# A git host acts on these even after a backslash: it notifies people, closes issues and makes links.
_HOST_SYNTAX = lazy_pattern(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)|:(?=//|[\w+-]+:)|\bwww(?=\.)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "&#8203;"


def block(text: str) -> str:
    """Clean several lines for a terminal or a model, by removing whatever moves the cursor or hides text."""
    text = _BREAKS.sub("\n", _ESCAPE_SEQUENCES.sub("", text))
    return _SURROGATES.sub("?", _INVISIBLE.sub("", text))


def line(text: str) -> str:
    """Clean text as `block` does, and put it on one line. Escape whatever looks like one of okf's labels."""
    if _is_plain(text):
        return text
    parts = _NO_WIDTH.sub("", block(text)).replace("\t", " ").split("\n")
    joined = parts[0] if len(parts) == 1 else " ".join(filter(None, map(str.strip, parts)))
    return _LIKE_LABELS.sub(lambda found: _escape_brackets(found[0]), joined)


def name(text: str) -> str:
    """Clean a key, a title or a tag as `line` does.

    Quote one in which a word opens a bracket, since labels follow it.
    """
    if _is_plain(text):
        return text
    if not text.isprintable():
        text = " ".join(block(text).split())
    text = _NO_WIDTH.sub("", text)
    return _quote(text) if re.search(r"(?<!\S)[\[［]", text) else line(text)


def mark_value(text: str) -> str:
    """Clean a path or a status that stands inside a label. Quote one with a comma, which would start another label."""
    text = " ".join(block(text).split())
    return text if re.fullmatch(r"[\w./:@+#*-]+", text) else _quote(text)


def quotation(text: str, label: str = "") -> str:
    """Quote text for a model, with `>` before every line so that the text cannot end the quotation.

    `label` is okf's own text for the first line, and is not escaped.
    """
    lines = [line(part) for part in block(text).split("\n")]
    shown = [re.sub(r"^(\s*)([\[［])", r"\1\\\2", part) for part in lines if part.strip()]
    if label and lines[0].strip():
        shown[0] = f"{label} {lines[0]}"
    elif label:
        shown.insert(0, label)
    return "\n".join(f"> {part}" for part in shown)


def markdown(text: str) -> str:
    """Escape text for one line of Markdown, in a file or in a pull request."""
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(block(text).split()))
    return _HOST_SYNTAX.sub(lambda found: found[0] + _ZERO_WIDTH_SPACE, escaped)


def workflow_command(command: str, message: str, **properties: str) -> str:
    """Build a line that GitHub Actions obeys, such as `::error file=a.md::text`."""

    def data(text: str) -> str:
        return line(text).replace("%", "%25").replace("##[", "## [")  # `##[` starts a command anywhere in a line.

    def property_value(text: str) -> str:
        return data(text).replace(":", "%3A").replace(",", "%2C")

    listed = ",".join(f"{key}={property_value(value)}" for key, value in properties.items())
    return f"::{command} {listed}::{data(message)}"


def bash_completion(text: str, typed: str) -> str | None:
    """Return what must replace the word `typed` so that bash reads it as `text`, or None if nothing safely can."""
    if not text.isprintable():
        return None
    if '"' in typed or "'" in typed[1:]:  # Bash would put our quotes inside the user's.
        return text if shlex.quote(text) == text else None
    return shlex.quote(text)


def _is_plain(text: str) -> bool:
    """Tell quickly whether a text needs no cleaning, because it has no bracket and no invisible character."""
    return text.isprintable() and "[" not in text and (text.isascii() or not _PRINTABLE_BUT_SUSPECT.search(text))


def _quote(text: str) -> str:
    """Put a text in quotation marks, and escape its brackets."""
    return _escape_brackets(json.dumps(text, ensure_ascii=False))


def _escape_brackets(text: str) -> str:
    """Put a backslash before each square bracket that has none."""
    return re.sub(r"\\?([\[\]［］])", r"\\\1", text)
