"""Split a text at its `---` lines, and read the YAML between them as far as it can be read."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import frontmatter
from frontmatter.default_handlers import YAMLHandler

from okf.debug import suppress
from okf.format import yaml12
from okf.format.text import Problem, last_line_number, lazy_pattern

MAX_FRONTMATTER = 2**20  # characters

_TOP_LEVEL_KEY = lazy_pattern(r"^(?=[^\s#-])", re.MULTILINE)

# Blank lines may come first, but four spaces would make it a code block.
_OPENING = r"\A\s*+(?<![ \t]{4})---[ \t]*(?:\r*\n|\r)"
_CLOSING = r"(?<=[\r\n])---[ \t]*(?:\r*\n|\r|\Z)"


class Handler(YAMLHandler):
    """okf's handler for python-frontmatter, whose own handler reads YAML 1.1 and strips the body.

    `detect` and `split` are inherited. With this boundary, they keep every character of the two parts.
    """

    FM_BOUNDARY: re.Pattern[str] = re.compile(f"{_OPENING}|{_CLOSING}")

    def opening(self, text: str) -> str:
        """Return the opening `---` line as it is written, which `split` drops."""
        found = self.FM_BOUNDARY.match(text)
        return found[0] if found else ""

    def load(self, fm: str, **kwargs: object) -> dict[str, Any]:
        if len(fm) > MAX_FRONTMATTER:
            raise yaml12.YamlError(0, f"longer than {MAX_FRONTMATTER:,} characters")
        value = yaml12.parse(fm).value
        if not isinstance(value, dict):
            raise yaml12.YamlError(0, "expected lines of `key: value`")
        return value

    def export(self, metadata: dict[str, object], **kwargs: object) -> str:
        return yaml12.dump(metadata)

    def format(self, post: frontmatter.Post, **kwargs: object) -> str:
        header = f"{self.START_DELIMITER}\n{self.export(post.metadata)}\n{self.END_DELIMITER}\n"
        return f"{header}\n{post.content}\n" if post.content else header


HANDLER = Handler()


class Parts(NamedTuple):
    """A text in four parts, which together are all of it, and the fields that were read from `header`."""

    opening: str
    header: str
    closing: str
    rest: str
    fields: dict[str, Any]
    damage: Problem | None = None


def join(fields: Mapping[str, Any], body: str) -> str:
    """Return the text of a new file."""
    post = frontmatter.Post(body, HANDLER)
    post.metadata.update(fields)  # As keywords, the keys `content` and `handler` would be refused.
    return frontmatter.dumps(post)


def split(text: str) -> Parts:
    """Split a text into frontmatter and the rest, and parse the frontmatter as far as it can be parsed."""
    if not HANDLER.detect(text):
        return Parts("", "", "", text, {})
    try:
        header, rest = HANDLER.split(text)
    except ValueError:
        unclosed = Problem(1, "the frontmatter has no closing line; add --- after its last key")
        return Parts("", "", "", text, {}, unclosed)
    opening = HANDLER.opening(text)
    closing = text[len(opening) + len(header) : len(text) - len(rest)]
    try:
        return Parts(opening, header, closing, rest, HANDLER.load(header))
    except yaml12.YamlError as error:
        return Parts(opening, header, closing, rest, _salvage_fields(header), _yaml_problem(error, opening, header))


def _yaml_problem(error: yaml12.YamlError, opening: str, header: str) -> Problem:
    """Describe a YAML error with its line in the file, and a remedy."""
    line_start = header.rfind("\n", 0, error.offset) + 1
    line = header[line_start:].partition("\n")[0]
    number = last_line_number(opening + header[: error.offset])
    return Problem(number, f"bad YAML ({error}); {_yaml_remedy(str(error), line)}")


def _yaml_remedy(fault: str, line: str) -> str:
    """Suggest how to mend a YAML error, from its message and its line's text."""
    if "duplicate" in fault:
        return "keep one"
    if re.search("nest| than ", fault):
        return "simplify it"
    if "\t" in line:
        return "indent with spaces, not tabs"
    return "quote a value that has : # [ or {"


def _salvage_fields(header: str) -> dict[str, Any]:
    """Parse each top-level key of damaged frontmatter by itself, so that one bad line does not hide the others."""
    fields: dict[str, Any] = {}
    for chunk in _TOP_LEVEL_KEY.split(header[: MAX_FRONTMATTER // 16]):
        fields.update(_salvage_key(chunk))
    return fields


def _salvage_key(chunk: str) -> dict[str, Any]:
    """Parse one top-level key as YAML, or if that fails, take its value as plain text."""
    may_have_aliases = "&" in chunk and "*" in chunk  # Many chunks could each expand to the limit.
    if not may_have_aliases:
        with suppress(yaml12.YamlError):
            return HANDLER.load(chunk.expandtabs(2))
    found = re.match(r"([\w-]+):\s(.*)", chunk, re.DOTALL)
    return {found[1]: " ".join(found[2].split())} if found else {}
