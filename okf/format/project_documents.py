"""Read a project's own documents: what kind each is, its sections, and the status of decision records.

Documents are lessons, decision records, rule files, manuals and plans, in Markdown, reStructuredText or AsciiDoc.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from okf.format import cues, lessons, markdown, meta, rule_files
from okf.format.anchors import Anchor
from okf.format.cues import Cues
from okf.format.document import Document
from okf.format.meta import Fields
from okf.format.text import lazy_pattern, unix_lines

SUFFIXES = (".md", ".mdx", ".mdc", ".markdown", ".rst", ".adoc", ".txt", *rule_files.BARE_NAMES)
EXPORT_MARK = "<!-- Written by `okf export --rules`. Change the memories in .memory/, and run it again. -->"

# The folders in which agents and teams keep lessons. Those of a journal have many lessons in one file.
LESSON_FOLDER = lazy_pattern(
    r"(?i)(?:[^/]+/){0,3}?(?:\.serena/memories|learnings|lessons[-_]learn(?:ed|t)|post-?mortems"
    r"|(?:docs?|\.[\w-]+)/(?:solutions|lessons|learned|gotchas))/"
)
JOURNAL_FOLDER = lazy_pattern(r"(?i)(?:[^/]+/){0,2}?(?:\.jules|memory[-_]bank)/")
JOURNAL_FILE = lazy_pattern(r"(?i)(?:[^/]+/){0,2}(?:lessons(?:[-_]learn(?:ed|t))?|learnings|gotchas)\.md")
_DECISION_PATH = lazy_pattern(r"(?i)(?:^|/)(?:adrs?|decisions?|decision-records)/|(?:^|/)adr[-_]?\d")
_PLAN_PATH = lazy_pattern(r"(?i)(?:^|/)(?:plans?|brainstorms?|ideation|proposals|archived?)/")
_FOLDER_INDEX = lazy_pattern(r"(?i)(?:^|/)(?:readme|_?index|_?template)\.\w+$")
_ONLY_IMPORTS = lazy_pattern(r"(?:\s*+@\S++)++\s*")

_LONGEST_SECTION = 3_000  # characters
_LONGEST_LESSON = 60_000  # A longer one is taken as a journal.
_OWN_BLOCK = lazy_pattern(r"^<!-- okf:begin -->$.*?(?:<!-- okf:end -->|\Z)", re.DOTALL | re.MULTILINE)
# reStructuredText underlines a title, and may overline it too.
_UNDERLINED = lazy_pattern(
    r"(?m)(?:\A|(?<=\n\n))(?P<over>([=~^*#+`'\"-])\2{2,}\n)?(?P<title> ?\S.*)\n(?P<sign>[=~^*#+`'\"-])(?P=sign){2,} *$"
)
_ASCIIDOC = lazy_pattern(r"(?m)^(={1,6}) +(\S.*)$")
_HEADING_ID = lazy_pattern(r"\s*\{[^{}]*\}\s*$")
_RECORD_PATH = lazy_pattern(
    r"(?i)(?:^|/)(?:adrs?|decisions?|decision-records|rfcs?)/|(?:^|/)(?:adr[-_]?\d|\d{3,5}[-_])"
)
_LINE_START = r"^(?:_|[^\w\n]){0,12}+"  # the signs of a heading, a list or a table, or an emoji
_STATUS = lazy_pattern(rf"(?im){_LINE_START}status[\W_]{{1,200}}+(\w.{{0,300}})")
_STRUCK = lazy_pattern(r"~~[^~\n]{1,100}+~~")
_TABLE = lazy_pattern(r"(?m)^\|(.*)\n\|[-:| ]++\n\|(.*)")
_SUPERSEDED_BY = lazy_pattern(
    rf"(?im){_LINE_START}(?:status(?:_|[^\w\n]){{0,20}}+)?(?:super[sc]eded|replaced)[ _-]by([ \t:*_|]*+.{{1,300}})"
)
_SUPERSEDES = lazy_pattern(
    rf"(?im)(?:{_LINE_START}|accepted[,.;( ]++)(?:super[sc]edes|replaces)([ \t:*_|]*+.{{1,300}})"
)
_NUMBER = lazy_pattern(r"(?i)(?:[a-z]+[-_ .]|adr|rfc|[a-z]+(?=\d{3}))?(\d{1,5})(?!\d|-\d\d-\d\d)")  # not a date's year
_IN_PART = lazy_pattern(
    r"(?i)(?<!-)\b(?:part(?:s|ly|ial|ially)?|only|except|apart|sections?|portions?|mostly|largely|some)\b(?!-)"
)
_PARTLY_SUPERSEDED_BY = lazy_pattern(
    r"(?i)(?:(?:part(?:ly|ially)?|mostly|largely) (?:super[sc]eded|replaced)"
    r"|(?:super[sc]eded|replaced)\W{1,2}(?:in parts?|partly|partially)\W?) by(.{1,300})"
)
# What follows names records for another reason: "Supersedes ADR 2. See also ADR 5."
_ASIDE = lazy_pattern(r"(?i)[.,;(] ?(?:see|amends|extends|relate[sd]|keeps|builds|depends|but not|not)\b.*")
_DESCRIPTION = lazy_pattern(r"(?i)(?<=\d)(?::|,? which\b).*")
_LINK_TEXT = lazy_pattern(r"\[[^\[\]]*\](?=\()")
_RETIRED = ("superseded", "superceded", "deprecated", "obsolete", "replaced")
_UNDECIDED = ("proposed", "draft")


class Section(NamedTuple):
    """The text under one heading, or a piece of it if it is long."""

    heading: str
    trail: str  # the headings above it, and its own
    line: int  # of its text, from 1
    text: str


# A lesson is searched and recalled whole, and so is each section of a journal. The others are only searched.
Kind = Literal["lesson", "journal", "manual", "plan"]


class Outline(NamedTuple):
    """What is known of a document without reading it again."""

    title: str
    kind: Kind
    sections: int
    always_applies: bool  # It is a rule for every conversation.
    cues: dict[str, Cues]  # of the whole document under "", and of a journal's entries under their `section_name`
    status: str
    superseded_by: list[str]  # each a file's name, or the number of a decision record
    supersedes: list[str]
    partly_superseded_by: list[str]


class Parsed(NamedTuple):
    """A whole document."""

    outline: Outline
    fields: Fields
    sections: list[Section]  # A lesson has only one.


class _Heading(NamedTuple):
    start: int
    end: int
    level: int
    title: str


def read(path: str, data: bytes) -> Parsed:
    """Parse a document. What okf wrote there is left out, since the memories have it."""
    document = Document.parse(data)
    fields = {name: value for name, value in document.fields.items() if not str(name).startswith("x-okf-")}
    text = unix_lines(document.rest)
    if EXPORT_MARK in text or "\0" in text or _ONLY_IMPORTS.fullmatch(text):
        text = ""
    text = without_own_block(text)
    headings = list(_headings(path, text))
    # In a journal with no title, the first heading is only that of the first entry.
    is_titled = headings and (headings[0].level == 1 or all(one.level > headings[0].level for one in headings[1:]))
    own_title = meta.text(fields.get("title")) or (headings[0].title if is_titled else "")
    title = own_title or posixpath.basename(path)
    scope = rule_files.scope(path, fields)
    kind = _kind(path, fields, text, scope)
    sections = list(_sections(text, headings, title, first_line=document.line_at(0), is_titled=bool(own_title)))
    if kind == "lesson" and sections:
        whole = text.lstrip("\n")
        sections = [Section(title, title, document.line_at(0) + len(text) - len(whole), whole.rstrip())]
    found = {}
    if kind == "lesson" or scope.patterns:
        found[""] = cues.collect(path, fields, text, [Anchor(pattern) for pattern in scope.patterns])
    elif kind == "journal":
        for number, section in enumerate(sections):
            of_entry = cues.collect(path, {"title": section.heading}, section.text, [])
            found[section_name(number, section)] = of_entry and of_entry._replace(is_weak=True)
    known = {name: one for name, one in found.items() if one}
    status = _read_status(fields, text) if _RECORD_PATH.search(path) else (_stated_status(fields), [], [], [])
    return Parsed(Outline(title, kind, len(sections), scope.is_always, known, *status), fields, sections)


def without_own_block(text: str) -> str:
    """Blank the lines that `okf setup` wrote in an instructions file. The other lines keep their numbers."""
    return _OWN_BLOCK.sub(lambda block: "\n" * block[0].count("\n"), text)


def section_name(number: int, section: Section) -> str:
    """Name a section by its number, since headings repeat, and by its heading, since numbers shift."""
    return f"{number} {section.heading}"


def _kind(path: str, fields: Fields, text: str, scope: rule_files.Scope) -> Kind:
    """Tell what kind a document is, by its place and its frontmatter."""
    if JOURNAL_FOLDER.match(path) or JOURNAL_FILE.fullmatch(path):
        return "journal"
    if _PLAN_PATH.search(path) and not LESSON_FOLDER.match(path):
        return "plan"
    is_rule_on_request = rule_files.base_folder(path) is not None and not (scope.patterns or scope.is_always)
    is_filed_as_lesson = LESSON_FOLDER.match(path) or _DECISION_PATH.search(path) or is_rule_on_request
    if (is_filed_as_lesson and not _FOLDER_INDEX.search(path)) or lessons.situations(fields):
        return "lesson" if len(text) <= _LONGEST_LESSON else "journal"
    return "manual"


def _stated_status(fields: Fields) -> str:
    """Return `deprecated` for a document whose frontmatter says that it is retired, and else `stable`."""
    return "deprecated" if meta.text(fields.get("status")).lower().startswith(_RETIRED) else "stable"


def _headings(path: str, text: str) -> Iterator[_Heading]:
    """Yield a document's headings, in the syntax that its suffix names."""
    if path.lower().endswith((".rst", ".txt")):
        styles: list[tuple[str, bool]] = []  # A style's level is the order in which it first appears.
        for match in _UNDERLINED.finditer(text):
            style = match["sign"], bool(match["over"])
            if style not in styles:
                styles.append(style)
            yield _Heading(*match.span(), styles.index(style) + 1, match["title"].strip()[:200])
    elif path.lower().endswith(".adoc"):
        yield from (_Heading(*match.span(), len(match[1]), match[2][:200]) for match in _ASCIIDOC.finditer(text))
    else:
        for found in markdown.paragraphs(text):
            if found.title:
                yield _Heading(found.start, found.end, found.level, _HEADING_ID.sub("", found.title[:200]))


def _sections(
    text: str, headings: list[_Heading], title: str, *, first_line: int, is_titled: bool
) -> Iterator[Section]:
    """Yield the sections of a text. What comes before the first heading goes under the document's title."""
    above: list[_Heading] = []
    line = first_line
    counted = 0
    starts = [*(heading.start for heading in headings), len(text)]
    for heading, end in zip([_Heading(0, 0, 0, title), *headings], starts, strict=True):
        above = [*(other for other in above if other.level < heading.level), heading]
        trail = " > ".join(dict.fromkeys(other.title for other in above if other.level or is_titled)) or title
        for start, piece in _split_section(text, heading.end, end):
            line += text.count("\n", counted, start)
            counted = start
            yield Section(heading.title, trail, line, piece)


def _split_section(text: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    """Yield the offset and the text of each piece of a section.

    A long section is cut between paragraphs, so that its length gives it no advantage in a search.
    """
    while start < end:
        stop = end
        if end - start > _LONGEST_SECTION:
            gap = text.rfind("\n\n", start + _LONGEST_SECTION // 3, start + _LONGEST_SECTION)
            line_end = text.rfind("\n", start + _LONGEST_SECTION // 3, start + _LONGEST_SECTION)
            if gap > 0:
                stop = gap
            elif line_end > 0:
                stop = line_end
            else:
                stop = start + _LONGEST_SECTION
        piece = text[start:stop].lstrip("\n")
        if piece.strip():
            yield stop - len(piece), piece.rstrip()
        start = stop


def _read_status(fields: Fields, text: str) -> tuple[str, list[str], list[str], list[str]]:
    """Return a decision record's status, the records that replace it, those it replaces, and those replacing a part."""
    names = ("status", "superseded_by", "superseded-by", "superseded by", "supersedes")
    stated = [f"{name}: {value}" for name in names for value in meta.texts(fields.get(name))]
    start = _STRUCK.sub("", text[:3_000])
    for header, row in _TABLE.findall(start):
        cells = zip(header.split("|"), row.split("|"), strict=False)
        stated += [f"{name}: {value}" for name, value in cells if value.strip() and name.strip(" *").lower() in names]
    opening = "\n".join([*stated, start])
    successors = [match[1] for match in _SUPERSEDED_BY.finditer(opening)]
    superseded_by = [name for text in successors for name in _full_references(text)]
    supersedes = [name for match in _SUPERSEDES.finditer(opening) for name in _full_references(match[1])]
    mentioned = (name for text in (*successors, *_PARTLY_SUPERSEDED_BY.findall(opening)) for name in _references(text))
    partly = [name for name in mentioned if name not in superseded_by]
    status = _STATUS.search(opening)
    word = status[1].lower() if status else ""
    if superseded_by or (word.startswith(_RETIRED) and not _is_partial(word)):
        return "deprecated", superseded_by, supersedes, partly
    if word.startswith(_UNDECIDED):
        return "draft", [], [], partly
    if word.startswith("rejected"):
        return "rejected", [], [], partly
    return "stable", [], supersedes, partly


def _full_references(text: str) -> list[str]:
    """List the records that a statement names as replaced, or as replacing, in full."""
    clauses = re.split(r";(?=.*\d)|, and ", _ASIDE.sub("", text))
    return [name for clause in clauses if not _is_partial(clause) for name in _references(clause)]


def _is_partial(text: str) -> bool:
    """Tell whether a statement applies only in part. Words in the other record's title or description do not count."""
    return _IN_PART.search(_DESCRIPTION.sub("", _LINK_TEXT.sub("", text))) is not None


def _references(text: str) -> list[str]:
    """List the records that a text refers to: by their file names, or else by their numbers."""
    files = [word for word in re.findall(r"[\w.%-]+", text) if word.lower().endswith(SUFFIXES)]
    numbers = re.findall(r"(?i)\b(?:adr|rfc|decision)[ #_-]{0,2}(\d{1,5})\b", text)
    # A bare number counts only as the whole value, or as a title's. "Replaces 3 cron jobs" is prose.
    numbers = numbers or re.findall(r"^\W*+(\d{1,5})(?:\W*+$|[.:-] ?\D)", text)
    return files or [str(int(number)) for number in numbers]


def is_named(path: str, reference: str) -> bool:
    """Tell whether a reference, which is a file's name or a record's number, means the document at `path`."""
    name = posixpath.basename(path)
    number = _NUMBER.match(name)
    return reference.replace("%20", " ") == name or (number is not None and reference == str(int(number[1])))
