"""Parse a Markdown file with frontmatter, and edit it without touching its other bytes.

The YAML libraries are imported on first use, since most hooks parse no memory.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from okf.errors import InvalidInput
from okf.format import markdown, markers, schema
from okf.format.meta import DEFAULT_TYPE, is_absent
from okf.format.text import Problem, decode, encode, last_line_number, unix_lines

if TYPE_CHECKING:
    from okf.format.yaml12 import Node

MAX_FILE = 32 * 2**20  # bytes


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
        from okf.format import frontmatter

        return _split_frontmatter(frontmatter.join(fields, body), b"")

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
    def _nodes(self) -> "Node":
        from okf.format import yaml12

        return yaml12.parse(self.header)

    def line_at(self, offset: int) -> int:
        """Return the file's line number for an offset in `rest`."""
        return last_line_number(self.opening + self.header + self.closing + self.rest[:offset])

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
        return 1 if offset is None else last_line_number(self.opening + self.header[:offset])

    def with_fields(self, changes: Mapping[str, Any]) -> "Document":
        """Return a copy with these top-level keys set. The value None removes a key."""
        from okf.format import frontmatter, yaml12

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
            fields = frontmatter.HANDLER.load(header)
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


def _split_frontmatter(text: str, bom: bytes) -> Document:
    """Build a document from a decoded text."""
    from okf.format import frontmatter

    return Document(**frontmatter.split(text)._asdict(), bom=bom)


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
        return Problem(last_line_number(text[: starts[0]]), message)
    fenced = markdown.fenced_lines(text[body_start : starts[-1] + 1])
    line = 0
    position = body_start
    for start in starts:
        line += text.count("\n", position, start)
        position = start
        if line not in fenced:
            return Problem(last_line_number(text[:start]), message)
    return Problem(last_line_number(text[: starts[0]]), message, error=False)
