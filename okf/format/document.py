"""Parse a Markdown file with frontmatter, and edit it without touching its other bytes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import frontmatter
from frontmatter.default_handlers import YAMLHandler

from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import markdown, markers, schema, yaml12
from okf.format.meta import DEFAULT_TYPE, is_absent
from okf.format.text import Problem, decode, encode, lazy_pattern, unix_lines

MAX_FILE = 32 * 2**20  # bytes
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


_HANDLER = Handler()


def differs(one: bytes | None, other: bytes | None) -> bool:
    """Tell whether two files differ in more than carriage returns, which git may add.

    None stands for an absent file.
    """
    if one is None or other is None:
        return one != other
    return one.replace(b"\r", b"") != other.replace(b"\r", b"")


@dataclass(frozen=True)
class Document:
    """A Markdown file, held in pieces that join back into the same bytes.

    `damage` says why `fields` may be incomplete, which makes a change to them unsafe.
    """

    rest: str  # all that follows the frontmatter
    opening: str = ""  # the first `---` line; empty if there is no frontmatter
    header: str = ""  # the YAML
    closing: str = ""
    bom: bytes = b""
    fields: dict[str, Any] = field(default_factory=dict)
    damage: Problem | None = None
    conflict: Problem | None = None
    lossy: bool = False  # Some bytes could not be decoded, so the text cannot be written back.

    @staticmethod
    def parse(data: bytes) -> "Document":
        """Parse any bytes. This never raises: what is wrong with them is listed in `problems`."""
        text, bom, undecodable = decode(data)
        document = _split_frontmatter(text, bom)
        conflict = _find_conflict(document)
        if conflict:
            document = replace(document, conflict=conflict)
            in_header = not document.opening or conflict.line < document.line_at(0)
            if conflict.error and in_header:
                document = replace(document, damage=conflict)
        if undecodable:
            document = replace(document, damage=undecodable, lossy=True)
        return document

    @staticmethod
    def new(fields: Mapping[str, Any], body: str) -> "Document":
        """Build the document for a new file."""
        post = frontmatter.Post(body, _HANDLER)
        post.metadata.update(fields)  # As keywords, the keys `content` and `handler` would be refused.
        return _split_frontmatter(frontmatter.dumps(post), b"")

    @property
    def text(self) -> str:
        return self.opening + self.header + self.closing + self.rest

    @property
    def problems(self) -> list[Problem]:
        return [problem for problem in dict.fromkeys((self.damage, self.conflict)) if problem]

    @property
    def newline(self) -> str:
        """Return the line end that the file uses."""
        found = re.search(r"\r\n|\n", self.opening or self.rest)
        if found:
            return found[0]
        return "\r" if "\r" in self.text else "\n"

    @property
    def body(self) -> str:
        """Return the text after the frontmatter, without the blank line before it and the line end after it."""
        text = unix_lines(self.rest)
        if self.opening:
            text = text.removeprefix("\n")
        return text.removesuffix("\n")

    def to_bytes(self) -> bytes:
        """Encode the document as its file was encoded. Refuse one that is too large, or that could not be decoded."""
        if self.lossy:
            self._refuse_as_damaged()
        try:
            data = encode(self.text, self.bom)
        except UnicodeEncodeError:
            raise InvalidInput("The text is not valid Unicode (a lone surrogate). Send UTF-8.") from None
        if len(data) > MAX_FILE:
            raise InvalidInput(f"A memory is at most {MAX_FILE >> 20} MB. Split this one.")
        return data

    @cached_property
    def _nodes(self) -> yaml12.Node:
        return yaml12.parse(self.header)

    def line_at(self, offset: int) -> int:
        """Return the file's line number for an offset in `rest`."""
        return _last_line_number(self.opening + self.header + self.closing + self.rest[:offset])

    def line_of(self, *path: str | int) -> int:
        """Return the line of a frontmatter value, given by its keys and indexes, or of the nearest value around it."""
        if self.damage:
            return self.damage.line
        node = self._nodes
        offset = None
        for step in path:
            if isinstance(step, str) and step in node.pairs:
                key, node = node.pairs[step]
                offset = key.start
            elif isinstance(step, int) and step < len(node.items):
                node = node.items[step]
                offset = node.start
        return 1 if offset is None else _last_line_number(self.opening + self.header[:offset])

    def with_fields(self, changes: Mapping[str, Any]) -> "Document":
        """Return a copy with these top-level keys set. The value None removes a key."""
        wanted = {**self.fields, **changes}
        for name, value in changes.items():
            if value is None:
                del wanted[name]
        if yaml12.same(wanted, self.fields):
            return self
        if self.damage:
            self._refuse_as_damaged()
        try:
            header = yaml12.rewrite(self.header, wanted, self.newline)
            fields = _HANDLER.load(header)
        except yaml12.YamlError as error:
            names = ", ".join(changes)
            raise InvalidInput(f"Cannot change {names} safely: {error}. Edit the file by hand.") from None
        if self.opening:
            return replace(self, header=header, fields=fields)
        delimiter = "---" + self.newline
        rest = self.newline + self.rest if self.rest else ""
        return replace(self, opening=delimiter, header=header, closing=delimiter, rest=rest, fields=fields)

    def typed(self) -> "Document":
        """Return a copy with the default `type`, the one key that OKF requires, if that is missing and can be added."""
        if self.damage or not is_absent(self.fields.get("type")):
            return self
        return self.with_fields({"type": DEFAULT_TYPE})

    def with_body(self, body: str) -> "Document":
        """Return a copy with another body, written with the file's own line ends."""
        if body == self.body:
            return self
        if not body:
            return self.with_rest("")
        gap = "\n" if self.opening else ""
        return self.with_rest(f"{gap}{body}\n".replace("\n", self.newline))

    def with_rest(self, rest: str) -> "Document":
        """Return a copy in which exactly this text follows the frontmatter."""
        closing = self.closing
        if rest and closing and not closing.endswith(("\r", "\n")):
            closing += self.newline
        return replace(self, rest=rest, closing=closing)

    def _refuse_as_damaged(self) -> NoReturn:
        """Raise the error for a change to a damaged file."""
        line, message, _ = self.damage or Problem(1, "unreadable")
        raise InvalidInput(f"The file cannot be changed safely. Mend line {line} first: {message}.")


def _last_line_number(before: str) -> int:
    """Return the number of the line at which a text ends."""
    return unix_lines(before).count("\n") + 1


def _split_frontmatter(text: str, bom: bytes) -> Document:
    """Split a text into frontmatter and the rest, and parse the frontmatter as far as it can be parsed."""
    if not _HANDLER.detect(text):
        return Document(text, bom=bom)
    try:
        header, rest = _HANDLER.split(text)
    except ValueError:
        unclosed = Problem(1, "the frontmatter has no closing line; add --- after its last key")
        return Document(text, bom=bom, damage=unclosed)
    opening = _HANDLER.opening(text)
    closing = text[len(opening) + len(header) : len(text) - len(rest)]
    damage = None
    try:
        fields = _HANDLER.load(header)
    except yaml12.YamlError as error:
        fields = _salvage_fields(header)
        damage = _yaml_problem(error, opening, header)
    return Document(rest, opening, header, closing, bom=bom, fields=fields, damage=damage)


def _yaml_problem(error: yaml12.YamlError, opening: str, header: str) -> Problem:
    """Describe a YAML error with its line in the file, and a remedy."""
    line_start = header.rfind("\n", 0, error.offset) + 1
    line = header[line_start:].partition("\n")[0]
    number = _last_line_number(opening + header[: error.offset])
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
            return _HANDLER.load(chunk.expandtabs(2))
    found = re.match(r"([\w-]+):\s(.*)", chunk, re.DOTALL)
    return {found[1]: " ".join(found[2].split())} if found else {}


def _find_conflict(document: Document) -> Problem | None:
    """Find the first unresolved git conflict. One in a code block may be an example, and so is only advice."""
    text = document.text
    starts = sorted(conflict.start for conflict in markers.find(text))
    if not starts:
        return None
    message = "unresolved git conflict; keep one side"
    body_start = len(text) - len(document.rest)
    # A JSON body is one code block, and holds no examples.
    if starts[0] < body_start or schema.CONTENT in document.fields:
        return Problem(_last_line_number(text[: starts[0]]), message)
    fenced = markdown.fenced_lines(text[body_start : starts[-1] + 1])
    line = 0
    position = body_start
    for start in starts:
        line += text.count("\n", position, start)
        position = start
        if line not in fenced:
            return Problem(_last_line_number(text[:start]), message)
    return Problem(_last_line_number(text[: starts[0]]), message, error=False)
