"""Read the parts of a long lesson that an agent needs first: its rule, and when it applies."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from okf.format import markdown, meta, schema
from okf.format.meta import Fields
from okf.format.text import lazy_pattern, single_spaced

LONG = 1_000  # characters, above which a lesson is delivered as its title and its rule
SITUATION_FIELDS = ("applies_when", "read_when", "symptoms", "symptom", "problem")

_RULE_LENGTH = 450  # characters
_ENOUGH = 150  # A part of a rule that has this length needs no further paragraph.
_LEAST_PART = 100  # With less room, the second part of a rule is left out.
_MOST_READ = 30_000


def _names(words: str) -> re.Pattern[str]:
    """Return a pattern for a heading or a bold label that starts with one of some words."""
    return lazy_pattern(rf"(?i)\W*(?:\d+\W+)?(?:the |key |core |working |chosen )?(?:{words})s?\b(?! drivers)")


# Where people state a lesson's rule, the likeliest first. After a fix, or a finding, comes what to do next time.
_RULE_NAMES = [
    _names("tl;?dr|rule|statement|takeaway|lesson|learning|insight"),
    _names("guidance|decision|recommendation"),
    _names("solution|fix|resolution|workaround"),
    _names("summary|pattern"),
]
_NEXT_TIME_NAME = _names("prevention|action")
_SITUATION_NAME = lazy_pattern(r"(?i)\W*(?:when to (?:apply|use)|applies when|use when|symptoms?)\b")
_BOLD_LABEL = lazy_pattern(r"(?m)^(?:[-*] )?\*\*([^*\n]{1,40}?)(?::\*\*|\*\*:) *(.*(?:\n(?![-*\d]).+)*)")
_NOT_PROSE = lazy_pattern(rf"\s*(?:{markdown.FENCE_SIGNS}|\||<|!\[|\.\. |:\w+:|[-*_=]{{3}})|    |\t")
_CODE_OR_TABLE = lazy_pattern(rf"\n\s*(?:{markdown.FENCE_SIGNS}|\|)")
_LIST_ITEM = lazy_pattern(r"(?m)^\s*(?:[-*+]|\d+\.) +(?:\[[ x]\] )?")
_QUOTE_SIGN = lazy_pattern(r"(?m)^> ?")
_NUMBERING = lazy_pattern(r"(?i)^(?:step |fix )?\d+[.:)]? +")
_LINK = lazy_pattern(r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,500}\)")
_SENTENCES = lazy_pattern(r"(?s).*(?<!e\.g)(?<!i\.e)[.!?](?=\s)|.*[。！？]")


class _Part(NamedTuple):
    """A section, or the text after a bold label such as `**Rule:**`."""

    name: str
    blocks: list[str]  # its paragraphs, with an empty one for each code block or table
    subsections: list["_Part"]


def rule(fields: Fields, body: str) -> str:
    """Return a lesson's rule in a few whole sentences, or nothing if the lesson does not set one apart.

    The rule is the lesson's own description. Or it is the start of a section such as "Solution", and of "Prevention".
    """
    description = meta.text(fields.get("description"))
    if " " in description or not description.isascii():  # One word describes nothing.
        return _whole_sentences(description, _RULE_LENGTH)
    parts = list(_parts(body[:_MOST_READ]))

    def first_of(names: Iterable[re.Pattern[str]], length: int) -> str:
        texts = (_gist(part, length) for pattern in names for part in parts if pattern.match(part.name))
        return next(filter(None, texts), "")

    main = first_of(_RULE_NAMES, _RULE_LENGTH)
    room = _RULE_LENGTH - len(main)
    next_time = first_of([_NEXT_TIME_NAME], room) if room >= _LEAST_PART else ""
    is_whole = next_time.endswith((".", "!", "?", "。")) and next_time not in main
    return f"{main} {next_time}".strip() if is_whole or not main else main


def title(fields: Fields, body: str) -> str:
    """Return a lesson's title: the one in its frontmatter, or else the heading that opens it. It may have none."""
    first = next(markdown.paragraphs(body[:1_000]), None)
    return meta.text(fields.get("title")) or (first.title if first else None) or ""


def opening(body: str, offset: int = 0) -> str:
    """Return the first sentences of a text's prose, from the paragraph at an offset. Code and tables are left out."""
    following = (one for one in markdown.paragraphs(body[: offset + _MOST_READ]) if one.end > offset)
    blocks = [block for one in following if one.title is None for block in _blocks(body, one)]
    return _join(blocks, _RULE_LENGTH, enough=_RULE_LENGTH)


def situations(fields: Fields) -> list[str]:
    """List the situations in which a lesson's frontmatter says that it applies."""
    return [text for name in (*SITUATION_FIELDS, schema.WHEN) for text in meta.texts(fields.get(name))]


def when(fields: Fields, body: str) -> str:
    """Say in one line when a lesson applies: by its frontmatter, or by a section such as "When to apply"."""
    stated = [*situations(fields), meta.text(fields.get("description"))][0]
    if stated:
        return single_spaced(stated)
    for part in _parts(body[:_MOST_READ]):
        if _SITUATION_NAME.match(part.name):
            items = (_plain(item) for block in part.blocks for item in _LIST_ITEM.split(block))
            return next((item for item in items if item and not item.endswith(":")), "")
    return ""


def _parts(body: str) -> Iterator[_Part]:
    """Yield each section of a text, and each bold label in it. The document's own title names no section."""
    sections = [_Part("", [], [])]
    above: list[tuple[int, _Part]] = []  # the open sections, with their levels
    for paragraph in markdown.paragraphs(body):
        if paragraph.title is None:
            sections[-1].blocks.extend(_blocks(body, paragraph))
            continue
        sections.append(_Part(paragraph.title if paragraph.level > 1 else "", [], []))
        above = [(level, part) for level, part in above if level < paragraph.level]
        if above:
            above[-1][1].subsections.append(sections[-1])
        above.append((paragraph.level, sections[-1]))
    for section in sections:
        yield section
        for block in section.blocks:
            yield from (_Part(label, [text], []) for label, text in _BOLD_LABEL.findall(block))


def _blocks(body: str, paragraph: markdown.Paragraph) -> list[str]:
    """Return a paragraph's prose, and an empty block for code, a table or other markup that it is or ends in."""
    text = body[paragraph.start : paragraph.end]
    if _NOT_PROSE.match(text):
        return [""]
    prose, *rest = _CODE_OR_TABLE.split(text, maxsplit=1)
    return [prose.rstrip(), ""] if rest else [prose.rstrip()]


def _gist(part: _Part, length: int) -> str:
    """Return the start of a part's own prose. If that says little, its subsections' headings say the rest."""
    text = _join(part.blocks, length)
    if len(text) >= _ENOUGH or not part.subsections:
        return text
    if len(part.subsections) == 1:
        more = _join(part.subsections[0].blocks, length)
    else:
        more = " ".join(_as_sentence(_NUMBERING.sub("", _plain(one.name))) for one in part.subsections)
    return _whole_sentences(f"{text} {more}", length)


def _join(blocks: list[str], length: int, *, enough: int = _ENOUGH) -> str:
    """Join the first paragraphs until they have `enough` characters, and cut them to `length` after a sentence.

    They end at the first code block or table, since what follows it leans on it.
    """
    text = ""
    for block in blocks:
        if not block and text:
            break
        first, *items = map(_plain, _LIST_ITEM.split(block[:2_000]))
        text = " ".join(filter(None, [text, first, *map(_as_sentence, items)]))
        if len(text) >= enough and not text.endswith(":"):
            break
    if text.endswith(":"):  # It led up to what was left out.
        earlier = _SENTENCES.match(text)
        text = earlier[0] if earlier else f"{text[:-1]}." if len(text) >= _LEAST_PART // 2 else ""
    return _whole_sentences(text, length)


def _plain(text: str) -> str:
    """Put Markdown on one line, without its quotation signs, bold type and the targets of its links."""
    return single_spaced(_LINK.sub(r"\1", _QUOTE_SIGN.sub("", text)).replace("**", ""))


def _as_sentence(item: str) -> str:
    """End a list's item or a heading with a full stop, so that it does not run into the next."""
    return item if not item or item[-1] in ".!?:;。" else f"{item}."


def _whole_sentences(text: str, length: int) -> str:
    """Shorten a text to a length, after a sentence if one ends there, and else after a word."""
    text = single_spaced(text)
    if len(text) <= length:
        return text
    sentences = _SENTENCES.match(text[: length + 1])
    return sentences[0] if sentences else text[:length].rsplit(" ", 1)[0]
