"""Read the parts of a long lesson that an agent needs first: its rule, and when it applies."""

from collections.abc import Iterable, Iterator

from okf.format import markdown, meta, schema
from okf.format.meta import Fields
from okf.format.text import lazy_pattern, single_spaced

LONG = 1_000  # characters, above which a lesson is delivered as its title and its rule
SITUATION_FIELDS = ("applies_when", "read_when", "symptoms", "symptom", "problem")

_RULE_LENGTH = 450  # characters
_ENOUGH = 150  # A rule of this length needs no further paragraph.
_MOST_READ = 30_000
# The headings and bold labels under which people state a lesson's rule, the likeliest first.
_RULE_NAMES = [
    lazy_pattern(rf"(?i)\W*(?:\d+\W+)?(?:the |key |core |working |chosen )?(?:{names})s?\b(?! drivers)")
    for names in (
        r"tl;?dr|rule|statement|takeaway|lesson|learning|insight",
        r"guidance|decision|recommendation|action",
        r"solution|fix|resolution|workaround",
        r"prevention|summary|pattern",
    )
]
_SITUATION_NAME = lazy_pattern(r"(?i)\W*(?:when to (?:apply|use)|applies when|use when|symptoms?)\b")
_BOLD_LABEL = lazy_pattern(r"(?m)^(?:[-*] )?\*\*([^*\n]{1,40}?)(?::\*\*|\*\*:) *(.*)")
_NOT_PROSE = lazy_pattern(rf"\s*(?:{markdown.FENCE_SIGNS}|\||<|!\[|\.\. |:\w+:|[-*_=]{{3}})|    |\t")
_FENCE = lazy_pattern(rf"\n\s*{markdown.FENCE_SIGNS}")
_LIST_SIGN = lazy_pattern(r"(?m)^\s*(?:[-*+>]|\d+\.) +")
_LINK = lazy_pattern(r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,500}\)")
_SENTENCES = lazy_pattern(r"(?s).*[.!?](?=\s)|.*[。！？]")


def rule(fields: Fields, body: str) -> str:
    """Return a lesson's rule in a few whole sentences, or nothing if the lesson does not set one apart.

    The rule is the lesson's own description, or else the prose that opens a section such as "Solution".
    """
    description = meta.text(fields.get("description"))
    if description:
        return _whole_sentences(description)
    parts = list(_named_parts(body[:_MOST_READ]))
    for names in _RULE_NAMES:
        for name, paragraphs in parts:
            if paragraphs and names.match(name):
                return _join(paragraphs)
    return ""


def title(fields: Fields, body: str) -> str:
    """Return a lesson's title: the one in its frontmatter, or else the heading that opens it. It may have none."""
    first = next(markdown.paragraphs(body[:1_000]), None)
    return meta.text(fields.get("title")) or (first.title if first else None) or ""


def opening(body: str, offset: int = 0) -> str:
    """Return the first sentences of a text's prose, from the paragraph at an offset. Code and tables are left out."""
    following = (one for one in markdown.paragraphs(body[: offset + _MOST_READ]) if one.end > offset)
    paragraphs = (_prose(body, one) for one in following if one.title is None)
    return _join(filter(None, paragraphs), enough=_RULE_LENGTH)


def situations(fields: Fields) -> list[str]:
    """List the situations in which a lesson's frontmatter says that it applies."""
    return [text for name in (*SITUATION_FIELDS, schema.WHEN) for text in meta.texts(fields.get(name))]


def when(fields: Fields, body: str) -> str:
    """Say in one line when a lesson applies: by its frontmatter, or by a section such as "When to apply"."""
    stated = [*situations(fields), meta.text(fields.get("description"))][0]
    if stated:
        return single_spaced(stated)
    for name, paragraphs in _named_parts(body[:_MOST_READ]):
        if paragraphs and _SITUATION_NAME.match(name):
            lines = (line for paragraph in paragraphs for line in paragraph.split("\n"))
            return _plain(next((line for line in lines if not line.endswith(":")), ""))
    return ""


def _named_parts(body: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each heading with the prose under it, and each bold label, as in `**Rule:** text`, with its line."""
    for heading, paragraphs in _sections(body):
        yield heading, paragraphs
        for paragraph in paragraphs:
            for label, text in _BOLD_LABEL.findall(paragraph):
                yield label, [text] if text else []


def _sections(body: str) -> list[tuple[str, list[str]]]:
    """List each heading with its paragraphs of prose, those of its subsections included.

    The first entry has no heading, and holds what comes before any. The document's title holds no subsection.
    """
    sections: list[tuple[str, list[str]]] = [("", [])]
    open_sections = [(0, sections[0][1])]
    for paragraph in markdown.paragraphs(body):
        level = paragraph.level
        if paragraph.title is not None:
            sections.append((paragraph.title if level > 1 else "", []))
            open_sections = [one for one in open_sections if 1 < one[0] < level] + [(level, sections[-1][1])]
        elif prose := _prose(body, paragraph):
            for _, paragraphs in open_sections:
                paragraphs.append(prose)
    return sections


def _prose(body: str, paragraph: markdown.Paragraph) -> str:
    """Return a paragraph's text up to any code block in it, or nothing if it is code, a table or other markup."""
    text = body[paragraph.start : paragraph.end]
    return "" if _NOT_PROSE.match(text) else _FENCE.split(text)[0].rstrip()


def _join(paragraphs: Iterable[str], *, enough: int = _ENOUGH) -> str:
    """Join the first paragraphs until they have `enough` characters, and cut the result after a sentence."""
    text = ""
    for paragraph in paragraphs:
        text = f"{text} {_plain(paragraph)}".strip()
        if len(text) >= enough and not text.endswith(":"):
            break
    return _whole_sentences(text)


def _plain(text: str) -> str:
    """Put Markdown on one line, without its list signs, bold type and the targets of its links."""
    return single_spaced(_LINK.sub(r"\1", _LIST_SIGN.sub("", text[:2_000])).replace("**", ""))


def _whole_sentences(text: str) -> str:
    """Shorten a text to the length of a rule, after a sentence if one ends there, and else after a word."""
    text = single_spaced(text)
    if len(text) <= _RULE_LENGTH:
        return text
    sentences = _SENTENCES.match(text[: _RULE_LENGTH + 1])
    return sentences[0] if sentences else text[:_RULE_LENGTH].rsplit(" ", 1)[0]
