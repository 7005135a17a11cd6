"""Stored text stays text: one function for each place where it is shown. Anyone may have written a memory."""

import json
import re
import shlex

from okf.format.text import lazy_pattern

_ESCAPE_SEQUENCES = lazy_pattern(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")
# Control codes, marks that reorder a line, and the tag characters that a model reads and a person cannot see.
_UNSEEN = lazy_pattern("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
_SURROGATES = lazy_pattern("[\ud800-\udfff]")
_BREAKS = lazy_pattern("\r\n?|[\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
# Characters of no width. The joiners shape emoji and some scripts, and so go only beside ASCII.
_NO_WIDTH = lazy_pattern(
    "[\xad\u034f\u180e\u200b\u200e\u200f\u2060-\u2064\ufeff]|(?<=[ -~])[\u200c\u200d]+|(?<=[A-Za-z-])[\ufe00-\ufe0f]+"
)
_PRINTABLE_BUT_SUSPECT = lazy_pattern("[［\u034f\ufe00-\ufe0f]")
_TRUST_MARK = r"(?:(?:human|machine)\W(?:reviewed|confirmed)|unverified)\s*[,\]］]"
_OTHER_MARK = (
    r"(?:relayed|changed since review|stale|draft|deprecated|disputed)\s*[,\]］]"
    r"|drifted:|owner:|no longer holds:|status:|replaces |(?:useful|irrelevant|misleading|wrong|reinforced) x\d"
)
# In a briefing, the trust mark follows a key.
_MARK_START = rf"(?:[^\[\]]{{0,200}}?,)?\s?{_TRUST_MARK}|{_OTHER_MARK}"
_LIKE_MARKS = lazy_pattern(rf"[\[［](?={_MARK_START})[^\[\]［］]{{0,400}}[\]］]?", re.IGNORECASE)

_MARKDOWN_SYNTAX = lazy_pattern(r"[\\\[\]<>`*~|$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
# A git host acts on these even after a backslash: it notifies people, closes issues and makes links.
_HOST_SYNTAX = lazy_pattern(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)|:(?=//|[\w+-]+:)|\bwww(?=\.)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "&#8203;"


def block(text: str) -> str:
    """For a terminal or a model: whole lines, with nothing that moves the cursor or hides text."""
    text = _BREAKS.sub("\n", _ESCAPE_SEQUENCES.sub("", text))
    return _SURROGATES.sub("?", _UNSEEN.sub("", text))


def line(text: str) -> str:
    """For a terminal or a model: part of one line. What looks like okf's marks loses that look."""
    if _is_plain(text):
        return text
    parts = _NO_WIDTH.sub("", block(text)).replace("\t", " ").split("\n")
    joined = parts[0] if len(parts) == 1 else " ".join(filter(None, map(str.strip, parts)))
    return _LIKE_MARKS.sub(lambda found: _escape_brackets(found[0]), joined)


def name(text: str) -> str:
    """Like `line`, for a key, title or tag. These stand right before the marks, so no word may open a bracket."""
    if _is_plain(text):
        return text
    if not text.isprintable():
        text = " ".join(block(text).split())
    text = _NO_WIDTH.sub("", text)
    return _quote(text) if re.search(r"(?<!\S)[\[［]", text) else line(text)


def mark_value(text: str) -> str:
    """Like `line`, for a path or a status inside a mark, where a comma would start another mark."""
    text = " ".join(block(text).split())
    return text if re.fullmatch(r"[\w./:@+#*-]+", text) else _quote(text)


def quotation(text: str, label: str = "") -> str:
    """For a model: every line starts with `>`, so that the text cannot end the quotation. `label` is okf's own."""
    lines = [line(part) for part in block(text).split("\n")]
    shown = [re.sub(r"^(\s*)([\[［])", r"\1\\\2", part) for part in lines if part.strip()]
    if label and lines[0].strip():
        shown[0] = f"{label} {lines[0]}"
    elif label:
        shown.insert(0, label)
    return "\n".join(f"> {part}" for part in shown)


def markdown(text: str) -> str:
    """For one line of Markdown, in a file or in a pull request."""
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(block(text).split()))
    return _HOST_SYNTAX.sub(lambda found: found[0] + _ZERO_WIDTH_SPACE, escaped)


def workflow_command(command: str, message: str, **properties: str) -> str:
    """A line that GitHub Actions obeys, such as `::error file=a.md::text`."""

    def data(text: str) -> str:
        return line(text).replace("%", "%25").replace("##[", "## [")  # `##[` starts a command anywhere in a line.

    def property_value(text: str) -> str:
        return data(text).replace(":", "%3A").replace(",", "%2C")

    listed = ",".join(f"{key}={property_value(value)}" for key, value in properties.items())
    return f"::{command} {listed}::{data(message)}"


def bash_completion(text: str, typed: str) -> str | None:
    """What replaces the word `typed` so that bash reads it as `text`. None if nothing safely can."""
    if not text.isprintable():
        return None
    if '"' in typed or "'" in typed[1:]:  # Bash would put our quotes inside the user's.
        return text if shlex.quote(text) == text else None
    return shlex.quote(text)


def _is_plain(text: str) -> bool:
    """True for most text. It has no bracket, and no character that is unseen."""
    return text.isprintable() and "[" not in text and (text.isascii() or not _PRINTABLE_BUT_SUSPECT.search(text))


def _quote(text: str) -> str:
    return _escape_brackets(json.dumps(text, ensure_ascii=False))


def _escape_brackets(text: str) -> str:
    """Doing this twice changes nothing."""
    return re.sub(r"\\?([\[\]［］])", r"\\\1", text)
