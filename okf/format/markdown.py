"""Find the blocks of Markdown: code, paragraphs and headings. No other module should look for them by itself.

`scan` reads as CommonMark does, through markdown-it, and decides whatever changes a file or reports a fault.
`paragraphs` and `without_markup` go line by line. Search runs them on every note, where markdown-it is too slow.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from okf.format.text import lazy_pattern

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token


HEADING = "heading_open"
FENCE = "fence"
INDENTED_CODE = "code_block"

FENCE_SIGNS = "(?:```|~~~)"  # a pattern

_WINDOW = 2_000  # lines

_MAY_HOLD_CODE = lazy_pattern(rf"{FENCE_SIGNS}|^(?: {{4}}|\t)", re.MULTILINE)
# A heading, its underline, a fence, or HTML that may hide them.
_MAY_CHANGE_STRUCTURE = lazy_pattern(rf"[ \t]*+(?:#++\s|{FENCE_SIGNS}|=++\s*+$|-++\s*+$|<)")

_BULLET = lazy_pattern(r" *(?:[-*+]|\d{1,9}[.)]) +")
_COMMENT = lazy_pattern(r"<!--.*?(?:-->|\Z)|\{/\*.*?(?:\*/\}|\Z)", re.DOTALL)
_OPENING_FENCE = lazy_pattern(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_JSON_BLOCK = lazy_pattern(r"(`{3,})json[ \t]*\n(.*)\n\1", re.DOTALL)
_HEADING_LINE = lazy_pattern(r" {0,3}(#{1,6})[ \t]+(.*)")
_UNDERLINE = lazy_pattern(r" {0,3}(={3,}|-{3,})\s*$")
_MARKUP_LINE = lazy_pattern(rf"^ {{0,3}}(?:#{{1,6}}[ \t].*|{FENCE_SIGNS}.*|[-=|: ]{{3,}})$", re.MULTILINE)


class Block(NamedTuple):
    """A heading or a code block."""

    kind: str
    lines: range  # counted from 0
    is_nested: bool  # in a list or a quotation
    markup: str  # its signs, such as `##`, or the character of a heading's underline
    level: int = 0  # of a heading
    title: str = ""  # of a heading


class Paragraph(NamedTuple):
    """A span of characters. Only a heading has a title, signs and a level."""

    start: int
    end: int
    title: str | None = None
    markup: str = ""  # its signs, such as `##`, or the character of its underline

    @property
    def level(self) -> int:
        return 2 if self.markup == "-" else len(self.markup)


def scan(text: str) -> Iterator[Block]:
    """Yield the headings and code blocks of a text.

    The text is parsed a window at a time, since the tokens of a whole large note would take a hundred times its size.
    """
    # markdown-it would count a lone carriage return as a line end, and our callers do not.
    lines = text.replace("\r\n", "\n").replace("\r", " ").split("\n")
    start = 0
    while start < len(lines):
        tokens, length = _parse_window(lines, start)
        for number, token in enumerate(tokens):
            if token.type not in (HEADING, FENCE, INDENTED_CODE) or not token.map or token.map[0] >= length:
                continue
            span = range(start + token.map[0], start + token.map[1])
            block = Block(token.type, span, is_nested=token.level > 0, markup=token.markup)
            if token.type == HEADING:
                block = block._replace(level=int(token.tag[1]), title=tokens[number + 1].content)
            yield block
        start += length


def _parse_window(lines: list[str], start: int) -> tuple[list["Token"], int]:
    """Parse some lines from `start` on. Return their tokens, and the number of lines for which those are final."""
    size = _WINDOW
    while True:
        tokens = _parser().parse("\n".join(lines[start : start + size]))
        if start + size >= len(lines):
            return tokens, size
        # The last block may go on in the next window. If it is the only one, the window has to grow.
        last_start = max((token.map[0] for token in tokens if token.map and token.level == 0), default=size)
        if last_start > 0:
            return tokens, last_start
        size *= 4


@cache
def _parser() -> "MarkdownIt":
    """Return a markdown-it parser that finds blocks, and skips the markup inside them."""
    from markdown_it import MarkdownIt  # Most commands do without it, and it doubles the merge driver's start-up time.

    return MarkdownIt().disable(["inline", "text_join"])


class Chunk(NamedTuple):
    """A block at the top level of a text."""

    kind: str  # `heading`, `paragraph`, `code`, `list` or `numbered list`. A table or a quotation is a paragraph.
    lines: range  # counted from 0
    items: tuple[range, ...] = ()  # of a list
    level: int = 0  # of a heading
    title: str = ""  # of a heading


_CHUNK_KINDS = {FENCE: "code", INDENTED_CODE: "code"}
_CHUNK_KINDS |= {"bullet_list_open": "list", "ordered_list_open": "numbered list"}


def chunks(text: str) -> list[Chunk]:
    """List the top-level blocks of a text of moderate size, without its comments and rules. Its line ends are LF."""
    lines = text.split("\n")

    def span(token: "Token") -> range:
        start, end = token.map or (0, 0)
        while end > start and not lines[end - 1].strip():
            end -= 1
        return range(start, end)

    found: list[Chunk] = []
    tokens = _parser().parse(text)
    for number, token in enumerate(tokens):
        is_comment = token.type == "html_block" and not without_comments(token.content).strip()
        if token.type == "list_item_open" and token.level == 1 and found[-1].kind.endswith("list"):
            found[-1] = found[-1]._replace(items=(*found[-1].items, span(token)))
        elif token.type == HEADING and token.level == 0:
            found.append(Chunk("heading", span(token), level=int(token.tag[1]), title=tokens[number + 1].content))
        elif token.map and token.level == 0 and token.type != "hr" and not is_comment:
            found.append(Chunk(_CHUNK_KINDS.get(token.type, "paragraph"), span(token)))
    return found


def without_bullet(item: str) -> str:
    """Remove a list item's bullet or number, and the indent that it gives the item's other lines."""
    bullet = _BULLET.match(item)
    if not bullet:
        return item
    return re.sub(rf"(?m)^ {{1,{bullet.end()}}}", "", item[bullet.end() :])


def without_fenced_code(text: str) -> str:
    """Remove the lines of a text that are in fenced code blocks."""
    fenced = fenced_lines(text)
    return "\n".join(line for number, line in enumerate(text.split("\n")) if number not in fenced)


def code_lines(text: str) -> list[range]:
    """List the range of lines of each fenced or indented code block."""
    if not _MAY_HOLD_CODE.search(text):
        return []
    return [block.lines for block in scan(text) if block.kind != HEADING]


def fenced_lines(text: str) -> set[int]:
    """Return the numbers, from 0, of the lines that are in a fenced code block."""
    if not re.search(FENCE_SIGNS, text):
        return set()
    return {line for block in scan(text) if block.kind == FENCE for line in block.lines}


def json_block(text: str) -> str:
    """Put JSON in a fenced code block. No line of JSON starts with a backtick, so three always suffice."""
    return f"```json\n{text}\n```"


def sole_json_block(text: str) -> str | None:
    """Return the code in a text that is one fenced JSON block and nothing else, or None for any other text.

    Every read of a dict calls this, so it does without `scan`.
    """
    block = _JSON_BLOCK.fullmatch(text.strip())
    return block[2] if block else None


def final_json_block(text: str) -> str | None:
    """Return the code of the fenced JSON block that ends a text, or None if the text ends otherwise."""
    starts = [block.lines.start for block in scan(text) if block.kind == FENCE]
    if not starts:
        return None
    return sole_json_block("\n".join(text.split("\n")[starts[-1] :]))


def may_shape(lines: Iterable[str]) -> bool:
    """Tell whether adding or removing these lines could start or end a heading or a fence. Far cheaper than `scan`."""
    return any(map(_MAY_CHANGE_STRUCTURE.match, lines))


def paragraphs(text: str) -> Iterator[Paragraph]:
    """Yield the headings, and the runs of lines between blank ones. A fenced code block is never divided."""
    start = 0  # of the paragraph that is being read
    line_start = 0
    fence = ""
    for line in text.split("\n"):
        line_end = line_start + len(line)
        has_text_above = start < line_start
        if fence:
            if _closes_fence(fence, line):
                fence = ""
        elif opening := _OPENING_FENCE.match(line):
            fence = opening[1]
        elif has_text_above and _UNDERLINE.match(line) and text.find("\n", start) == line_start - 1:
            yield Paragraph(start, line_end, title=text[start:line_start].strip(), markup=line.strip()[0])
            start = line_end + 1
        else:
            heading = _HEADING_LINE.match(line)
            if heading or not line.strip():
                if has_text_above:
                    yield Paragraph(start, line_start - 1)
                if heading:
                    yield Paragraph(
                        line_start, line_end, title=heading[2].strip().removesuffix(" #"), markup=heading[1]
                    )
                start = line_end + 1
        line_start = line_end + 1
    if start < len(text):
        yield Paragraph(start, len(text))


def _closes_fence(fence: str, line: str) -> bool:
    """Tell whether a line closes the code block that `fence` opened."""
    signs = line.strip()
    return signs.startswith(fence) and not signs.strip(fence[0])


def without_markup(excerpt: str) -> str:
    """Remove the lines that are headings, fences or rules.

    An excerpt may begin inside a code block, so each line is judged alone.
    """
    if excerpt[:1].isalnum() and "\n" not in excerpt:  # The pattern would be tried at every character.
        return excerpt
    return _MARKUP_LINE.sub("", excerpt)


def without_comments(text: str) -> str:
    """Remove the comments of HTML and of MDX. One that is never closed runs to the end, as in a browser."""
    return _COMMENT.sub("", text)


# Outlines: under which headings each line stands, and whether it is in a code block

Place = tuple[str, ...]  # the headings above a line, from the outermost, and then the fence of its code block


class Outline(NamedTuple):
    """The structure of a file, as a merge needs it."""

    places: list[Place]  # of each line
    levels: dict[str, int]  # of each heading, by its first line


class Heading(NamedTuple):
    line: int  # from 0
    level: int
    title: str


def outline_headings(lines: list[str]) -> list[Heading]:
    """List the headings in a file's lines, except those in lists and quotations."""
    found = (block for block in _blocks_after_frontmatter(lines) if block.kind == HEADING and not block.is_nested)
    return [Heading(block.lines.start, block.level, block.title) for block in found]


def _blocks_after_frontmatter(lines: list[str]) -> Iterator[Block]:
    """Yield the headings and code blocks in a file's lines, and pass over its frontmatter."""
    skipped = _frontmatter_length(lines)
    return scan("\n" * skipped + "".join(lines[skipped:]))


def read_outline(lines: list[str]) -> Outline:
    """Work out under which headings, and in which code block, each of a file's lines stands."""
    places: list[Place] = []
    levels: dict[str, int] = {}
    above: dict[int, str] = {}  # the open headings, by level
    place: Place = ()
    for block in _blocks_after_frontmatter(lines):
        is_heading = block.kind == HEADING and not block.is_nested
        if not is_heading and block.kind != FENCE:
            continue
        start = block.lines.start
        places += [place] * (start - len(places))
        if is_heading:
            levels[lines[start]] = block.level
            above = {level: heading for level, heading in above.items() if level < block.level}
            places += [tuple(above.values())] * len(block.lines)
            above[block.level] = "".join(lines[start : block.lines.stop])
            place = tuple(above.values())
        else:
            places += [(*place, lines[start])] * len(block.lines)
    places += [place] * (len(lines) - len(places))
    return Outline(places, levels)


def _frontmatter_length(lines: list[str]) -> int:
    """Count the lines of frontmatter. Markdown would take its comments for headings, and its end for an underline."""
    if lines[:1] == ["---\n"] and "---\n" in lines[1:]:
        return lines.index("---\n", 1) + 1
    return 0
