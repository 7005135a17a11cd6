"""A Markdown file with frontmatter, held in pieces that join back into the same bytes."""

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

# Our handler for python-frontmatter, whose own reads YAML 1.1 and strips the body.

MAX_FRONTMATTER = 2**20

# Blank lines may come first, but four spaces would make it a code block.
_OPENING = r"\A\s*+(?<![ \t]{4})---[ \t]*(?:\r*\n|\r)"
_CLOSING = r"(?<=[\r\n])---[ \t]*(?:\r*\n|\r|\Z)"


class Handler(YAMLHandler):
    """`detect` and `split` are the library's. With this boundary, they keep every character of the two parts."""

    FM_BOUNDARY: re.Pattern[str] = re.compile(f"{_OPENING}|{_CLOSING}")

    def opening(self, text: str) -> str:
        """The opening line as it is written, which `split` drops."""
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


# A Markdown file with frontmatter, held in pieces that join back into the same bytes.

MAX_FILE = 32 * 2**20

_TOP_LEVEL_KEY = lazy_pattern(r"^(?=[^\s#-])", re.MULTILINE)


_HANDLER = Handler()


def differs(one: bytes | None, other: bytes | None) -> bool:
    """Carriage returns aside, since git may add them. None stands for an absent file."""
    if one is None or other is None:
        return one != other
    return one.replace(b"\r", b"") != other.replace(b"\r", b"")


@dataclass(frozen=True)
class Document:
    """`damage` says why `fields` may be incomplete, which makes a change to them unsafe."""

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
        """Read any bytes. What is wrong with them goes in `problems`."""
        text, bom, undecodable = decode(data)
        document = _split(text, bom)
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
        post = frontmatter.Post(body, _HANDLER)
        post.metadata.update(fields)  # As keywords, the keys `content` and `handler` would be refused.
        return _split(frontmatter.dumps(post), b"")

    @property
    def text(self) -> str:
        return self.opening + self.header + self.closing + self.rest

    @property
    def problems(self) -> list[Problem]:
        return [problem for problem in dict.fromkeys((self.damage, self.conflict)) if problem]

    @property
    def newline(self) -> str:
        found = re.search(r"\r\n|\n", self.opening or self.rest)
        if found:
            return found[0]
        return "\r" if "\r" in self.text else "\n"

    @property
    def body(self) -> str:
        """The text after the frontmatter, less the blank line before it and the line end after it."""
        text = unix_lines(self.rest)
        if self.opening:
            text = text.removeprefix("\n")
        return text.removesuffix("\n")

    def to_bytes(self) -> bytes:
        if self.lossy:
            self._refuse()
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
        """The file's line number for an offset in `rest`."""
        return _line(self.opening + self.header + self.closing + self.rest[:offset])

    def line_of(self, *path: str | int) -> int:
        """The line of a frontmatter value, or of the nearest thing around it."""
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
        return 1 if offset is None else _line(self.opening + self.header[:offset])

    def with_fields(self, changes: Mapping[str, Any]) -> "Document":
        """Set top-level keys; None removes one."""
        wanted = {**self.fields, **changes}
        for name, value in changes.items():
            if value is None:
                del wanted[name]
        if yaml12.same(wanted, self.fields):
            return self
        if self.damage:
            self._refuse()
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
        """With the one key that OKF requires, where it can be added."""
        if self.damage or not is_absent(self.fields.get("type")):
            return self
        return self.with_fields({"type": DEFAULT_TYPE})

    def with_body(self, body: str) -> "Document":
        if body == self.body:
            return self
        if not body:
            return self.with_rest("")
        gap = "\n" if self.opening else ""
        return self.with_rest(f"{gap}{body}\n".replace("\n", self.newline))

    def with_rest(self, rest: str) -> "Document":
        closing = self.closing
        if rest and closing and not closing.endswith(("\r", "\n")):
            closing += self.newline
        return replace(self, rest=rest, closing=closing)

    def _refuse(self) -> NoReturn:
        line, message, _ = self.damage or Problem(1, "unreadable")
        raise InvalidInput(f"The file cannot be changed safely. Mend line {line} first: {message}.")


def _line(before: str) -> int:
    return unix_lines(before).count("\n") + 1


def _split(text: str, bom: bytes) -> Document:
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
        fields = _salvage(header)
        damage = _yaml_problem(error, opening, header)
    return Document(rest, opening, header, closing, bom=bom, fields=fields, damage=damage)


def _yaml_problem(error: yaml12.YamlError, opening: str, header: str) -> Problem:
    line_start = header.rfind("\n", 0, error.offset) + 1
    line = header[line_start:].partition("\n")[0]
    number = _line(opening + header[: error.offset])
    return Problem(number, f"bad YAML ({error}); {_remedy(str(error), line)}")


def _remedy(fault: str, line: str) -> str:
    if "duplicate" in fault:
        return "keep one"
    if re.search("nest| than ", fault):
        return "simplify it"
    if "\t" in line:
        return "indent with spaces, not tabs"
    return "quote a value that has : # [ or {"


def _salvage(header: str) -> dict[str, Any]:
    """Read each top-level key by itself, so that one bad line does not hide the tags or the status."""
    fields: dict[str, Any] = {}
    for chunk in _TOP_LEVEL_KEY.split(header[: MAX_FRONTMATTER // 16]):
        fields.update(_salvage_key(chunk))
    return fields


def _salvage_key(chunk: str) -> dict[str, Any]:
    """As YAML if it can be read so, else with the value as plain text."""
    may_have_aliases = "&" in chunk and "*" in chunk  # Many chunks could each expand to the limit.
    if not may_have_aliases:
        with suppress(yaml12.YamlError):
            return _HANDLER.load(chunk.expandtabs(2))
    found = re.match(r"([\w-]+):\s(.*)", chunk, re.DOTALL)
    return {found[1]: " ".join(found[2].split())} if found else {}


def _find_conflict(document: Document) -> Problem | None:
    """Markers inside a code block may be an example, so they are only advice."""
    text = document.text
    starts = sorted(conflict.start for conflict in markers.find(text))
    if not starts:
        return None
    message = "unresolved git conflict; keep one side"
    body_start = len(text) - len(document.rest)
    # A JSON body is one code block, and holds no examples.
    if starts[0] < body_start or schema.CONTENT in document.fields:
        return Problem(_line(text[: starts[0]]), message)
    fenced = markdown.fenced_lines(text[body_start : starts[-1] + 1])
    line = 0
    position = body_start
    for start in starts:
        line += text.count("\n", position, start)
        position = start
        if line not in fenced:
            return Problem(_line(text[:start]), message)
    return Problem(_line(text[: starts[0]]), message, error=False)
